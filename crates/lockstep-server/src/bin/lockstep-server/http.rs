//! Serves HTTP within limits, so that idle or slow callers can neither keep a probe waiting nor use up
//! the file descriptors that the relay needs.

use std::collections::VecDeque;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// One more connection closes the oldest. If it had to wait instead, idle ones would hold up a probe.
const MAX_CONNECTIONS: usize = 32;
/// How long a connection has to send its one request and take the answer.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
/// The pause after the system has refused a connection, which keeps a lasting error from using a core.
const ERROR_PAUSE: Duration = Duration::from_millis(20);

/// Serves until the runtime ends.
pub(crate) async fn serve(listener: TcpListener, routes: Router) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let accepted = listener.accept().await;
        open.retain(|connection| !connection.is_finished());
        match accepted {
            Ok((stream, _)) => {
                if open.len() >= MAX_CONNECTIONS {
                    close_oldest(&mut open).await;
                }
                open.push_back(tokio::spawn(answer(stream, routes.clone())));
                // A request that has arrived is answered before a crowd behind it can push it out.
                tokio::task::yield_now().await;
            }
            // The process is most likely out of descriptors.
            Err(_) => {
                tokio::time::sleep(ERROR_PAUSE).await;
                close_oldest(&mut open).await;
            }
        }
    }
}

/// Returns once its descriptor is free.
async fn close_oldest(open: &mut VecDeque<JoinHandle<()>>) {
    if let Some(oldest) = open.pop_front() {
        oldest.abort();
        let _ = oldest.await;
    }
}

async fn answer(stream: TcpStream, routes: Router) {
    let connection = http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    // A caller's failure concerns only that caller.
    let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
}
