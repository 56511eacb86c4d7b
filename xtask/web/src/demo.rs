//! `cargo xtask web`: the demo's site, a relay and bots in one process.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use axum::routing::{get, post};
use axum::{Json, Router};
use lockstep_client::InputSubstitution;
use lockstep_server::{Config, Preset, Server, ServerThread, WebOptions, random_key};
use tower_http::services::ServeDir;

use crate::bots;
use crate::site::{self, Site};

const PLAYERS: u8 = 6;
const SEAT_HOLD_MS: u32 = 20_000;
const LOBBY_TIMEOUT_MS: u32 = 3_600_000;

#[derive(Debug, clap::Args)]
pub struct Args {
    host: IpAddr,
    port: u16,
    udp_port: u16,
}

pub fn run(root: &Path, args: &Args) -> Result<()> {
    ensure!(!args.host.is_unspecified(), "--host must be an address that a browser can call");
    let site = Site::demo(root)?;
    let listener = site::listen((args.host, args.port).into()).context("choose another --port")?;
    let page = listener.local_addr()?;
    let (relay, routes) =
        start(&site, (args.host, args.udp_port).into()).context("choose another --udp-port")?;
    let _server = site::serve(listener, routes);
    println!(
        "The demo is at http://{page}/ (its wasm has {} kB under gzip).",
        site.wasm_bytes / 1000
    );
    println!("Once you are in its lobby, a terminal can join too, and press r to be ready:");
    println!(
        "    cargo run -p lockstep-demo -- join --server {} --name Terminal",
        relay.local_addr()
    );
    println!("Ctrl-C stops it.");
    Ok(relay.join()?)
}

/// Starts a relay on `address`, and returns it with the routes of a site that uses it.
pub fn start(site: &Site, address: SocketAddr) -> Result<(ServerThread, Router)> {
    let mut config = Config::from(Preset::Action);
    config.session.players_per_session = PLAYERS;
    config.session.input_substitution = InputSubstitution::Neutral;
    config.session.seat_hold_ms = SEAT_HOLD_MS;
    config.session.lobby_timeout_ms = LOBBY_TIMEOUT_MS;
    let relay = Server::bind(address, config, &random_key()?)?
        .serve_web((address.ip(), 0).into(), WebOptions::default())?
        .spawn()?;

    let url = format!("http://{}", relay.web_addr().context("the relay serves no browsers")?);
    let about = serde_json::json!({ "relay": url, "hasBots": true });
    let bots = bots::spawn(relay.local_addr());
    let routes = Router::new()
        .route("/site.json", get(async move || Json(about)))
        .route("/bots", post(async move |key: String| _ = bots.try_send(key)))
        .fallback_service(ServeDir::new(&site.folder));
    Ok((relay, routes))
}
