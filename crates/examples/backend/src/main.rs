//! Serves the example backend. `docs/fleet.md` says how to try it.

use anyhow::{Context, Result, bail};
use tokio::net::TcpListener;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [address, kubernetes, ticket_secret, result_secret] = &args[..] else {
        bail!("usage: backend LISTEN_ADDRESS KUBERNETES_URL TICKET_SECRET_FILE RESULT_SECRET_FILE");
    };
    let routes = backend::routes(kubernetes, &read(ticket_secret)?, &read(result_secret)?)?;
    let listener = TcpListener::bind(address).await.context("cannot listen")?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}

/// Reads a secret as a relay does.
fn read(path: &str) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"))?;
    Ok(text.trim_start_matches('\u{feff}').trim().into())
}
