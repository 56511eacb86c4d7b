//! A game's backend: it allocates a room through Agones, mints the players' tickets, and takes the result.
//!
//! A real one checks who is asking for a match, and keeps the results in a database.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Request, StatusCode, header};
use axum::routing::post;
use axum::{Json, Router};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use lockstep_server::{Ticket, TicketRole, TicketSecret};
use serde_json::{Value, json};
use standardwebhooks::Webhook;

const ALLOCATION: &str = include_str!("../../../../docs/deploy/agones/allocation.yaml");
const ALLOCATIONS: &str = "apis/allocation.agones.dev/v1/namespaces/default/gameserverallocations";
const ALLOCATION_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// As long as a relay keeps a room for players who have yet to come.
const TICKET_LIFETIME: Duration = Duration::from_secs(60);

struct Backend {
    kubernetes: String,
    tickets: TicketSecret,
    webhook: Webhook,
    /// By the match's ID.
    results: Mutex<HashMap<String, Value>>,
}

/// The backend's routes. `kubernetes` is the URL of `kubectl proxy`, and the secrets are the relays'.
///
/// # Errors
/// If a secret cannot be used.
pub fn routes(kubernetes: &str, ticket_secret: &str, result_secret: &str) -> Result<Router> {
    let backend = Backend {
        kubernetes: kubernetes.trim_end_matches('/').into(),
        tickets: TicketSecret::new(ticket_secret.as_bytes())?,
        webhook: Webhook::new(result_secret).context("the result secret is no base64")?,
        results: Mutex::default(),
    };
    Ok(Router::new()
        .route("/matches", post(make_match))
        .route("/results", post(take_result).get(list_results))
        .with_state(Arc::new(backend)))
}

/// Takes the players' identities, and answers with all that their games need to join.
async fn make_match(
    State(backend): State<Arc<Backend>>,
    Json(players): Json<Vec<String>>,
) -> Result<Json<Value>, (StatusCode, String)> {
    let seat = async {
        let relay =
            tokio::time::timeout(ALLOCATION_TIMEOUT, allocate(&backend.kubernetes)).await??;
        let mut random = [0; 16];
        getrandom::fill(&mut random)?;
        let (session, expires) = (hex::encode(random), SystemTime::now() + TICKET_LIFETIME);
        let mint =
            |name| backend.tickets.mint(&Ticket::new(&session, name, TicketRole::Player, expires));
        let tickets: BTreeMap<_, _> = players.iter().map(|name| (name, mint(name))).collect();
        anyhow::Ok(Json(json!({ "relay": relay, "session": session, "tickets": tickets })))
    };
    seat.await.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}\n")))
}

/// Takes a room, and returns its relay's address.
async fn allocate(kubernetes: &str) -> Result<String> {
    let request = Request::post(format!("{kubernetes}/{ALLOCATIONS}"))
        .header(header::CONTENT_TYPE, "application/yaml")
        .header(header::ACCEPT, "application/json")
        .body(Body::from(ALLOCATION))?;
    let answer = Client::builder(TokioExecutor::new()).build_http().request(request).await?;
    ensure!(answer.status().is_success(), "Kubernetes answered {}", answer.status());
    let answer = axum::body::to_bytes(Body::new(answer.into_body()), MAX_ANSWER_BYTES).await?;
    let status = &serde_json::from_slice::<Value>(&answer)?["status"];
    ensure!(status["state"] == "Allocated", "no relay has a free room: {}", status["state"]);
    let host = status["address"].as_str().context("the allocation has no address")?;
    let port = &status["ports"][0]["port"];
    Ok(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
}

async fn take_result(
    State(backend): State<Arc<Backend>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<(), StatusCode> {
    backend.webhook.verify(&body, &headers).map_err(|_| StatusCode::UNAUTHORIZED)?;
    let result: Value = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let id = result["id"].as_str().ok_or(StatusCode::BAD_REQUEST)?.to_owned();
    // A result may come twice. The first one stands, and each is answered with 200.
    backend.results.lock().expect("no holder panics").entry(id).or_insert(result);
    Ok(())
}

async fn list_results(State(backend): State<Arc<Backend>>) -> Json<Vec<Value>> {
    Json(backend.results.lock().expect("no holder panics").values().cloned().collect())
}
