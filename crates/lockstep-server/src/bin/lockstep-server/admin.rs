//! The admin server: HTTP for probes, metrics, the list of sessions and an operator's orders.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use lockstep_server::{Handle, Pacing, ResultMonitor, SessionPhase, SessionSummary};
use serde::Serialize;
use tokio::net::TcpListener;

use crate::orders::{self, AdminSecret};
use crate::{http, metrics};

/// Serves until the runtime ends.
pub(crate) async fn spawn(
    address: SocketAddr,
    server: Handle,
    results: Option<ResultMonitor>,
    secret: Option<AdminSecret>,
) -> Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address} for --admin-listen"))?;
    tracing::info!(admin_address = %listener.local_addr()?, "serving admin routes");
    let routes = Router::new()
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/metrics", get(|server| scrape(server, results)))
        .route("/sessions", get(sessions))
        .merge(orders::routes(secret))
        .with_state(server);
    tokio::spawn(http::serve(listener, routes));
    Ok(())
}

/// Reading the statistics takes the relay's lock, so a relay that is stuck does not answer.
async fn health(State(server): State<Handle>) -> &'static str {
    let _ = server.stats();
    "ok\n"
}

async fn readiness(State(server): State<Handle>) -> (StatusCode, &'static str) {
    if server.is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
    }
}

async fn scrape(State(server): State<Handle>, results: Option<ResultMonitor>) -> impl IntoResponse {
    let results = results.map(|it| it.stats()).unwrap_or_default();
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render(&server, results))
}

async fn sessions(State(server): State<Handle>) -> Json<Vec<Session>> {
    Json(server.sessions().into_iter().map(Session::from).collect())
}

#[derive(Debug, Serialize)]
struct Session {
    id: String,
    phase: SessionPhase,
    pacing: Pacing,
    players: usize,
    connected_players: usize,
    spectators: usize,
    frame: u32,
    history_bytes: usize,
}

impl From<SessionSummary> for Session {
    fn from(summary: SessionSummary) -> Self {
        Self {
            id: summary.id.to_string(),
            phase: summary.phase,
            pacing: summary.pacing,
            players: summary.players,
            connected_players: summary.connected_players,
            spectators: summary.spectators,
            frame: summary.frame.0,
            history_bytes: summary.history_bytes,
        }
    }
}
