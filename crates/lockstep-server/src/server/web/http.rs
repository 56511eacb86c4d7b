//! The TCP port. Each connection makes one request, on any path: for a WebSocket, or else for the hashes
//! of the relay's certificate.

use std::borrow::Cow;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime;
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use super::admission::{Permit, Stage};
use super::{Web, web_socket};

/// Room for the cookies that a browser sends along.
const MAX_REQUEST_BYTES: usize = 32 << 10;
/// The pause after the system has refused a connection, which keeps a lasting error from using a core.
const ERROR_PAUSE: Duration = Duration::from_millis(20);

/// A WebSocket that has been granted.
struct Granted<S> {
    stream: S,
    real: SocketAddr,
    permit: Permit,
}

/// Runs until its runtime ends. That runtime also gets the open WebSockets.
pub(super) async fn serve(web: Arc<Web>, listener: TcpListener, handshakes: runtime::Handle) {
    let tls = TlsAcceptor::from(Arc::new(web.certificates.tls_config(b"http/1.1")));
    let tls = web.certificates.is_from_files.then_some(tls);
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(ERROR_PAUSE).await;
            continue;
        };
        let from = Some(peer).filter(|peer| !web.access.is_proxy(peer.ip()));
        let Ok(half_open) = web.admission.admit(Stage::HalfOpen, from) else { continue };
        let (web, tls, own_runtime) = (Arc::clone(&web), tls.clone(), runtime::Handle::current());
        handshakes.spawn(async move {
            let granted = tokio::time::timeout(web.timeout, shake_hands(&web, tls, stream, peer));
            if let Ok(Some(Granted { stream, real, permit })) = granted.await {
                own_runtime.spawn(web_socket::carry(web, stream, real, permit));
            }
            drop(half_open);
        });
    }
}

/// A caller's failure concerns only that caller, so no cause is kept.
async fn shake_hands(
    web: &Web,
    tls: Option<TlsAcceptor>,
    stream: TcpStream,
    peer: SocketAddr,
) -> Option<Granted<Upgraded>> {
    // A system that lacks one of these options still carries the datagrams.
    let _ = keep_buffers_short(&stream);
    match tls {
        Some(tls) => take_request(web, tls.accept(stream).await.ok()?, peer).await,
        None => take_request(web, stream, peer).await,
    }
}

/// What the system has taken cannot be dropped when it is stale, and it would take megabytes.
fn keep_buffers_short(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(stream).set_send_buffer_size(256 << 10)?;
    #[cfg(target_os = "linux")]
    SockRef::from(stream).set_tcp_notsent_lowat(8 << 10)?;
    Ok(())
}

async fn take_request(
    web: &Web,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: SocketAddr,
) -> Option<Granted<Upgraded>> {
    let granted = OnceLock::new();
    let service = service_fn(|request| {
        let (response, grant) = answer(web, request, peer);
        if let Some(grant) = grant {
            _ = granted.set(grant);
        }
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let connection = http1::Builder::new()
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    connection.with_upgrades().await.ok()?;
    let Granted { stream, real, permit } = granted.into_inner()?;
    Some(Granted { stream: stream.await.ok()?, real, permit })
}

fn answer(
    web: &Web,
    mut request: Request<Incoming>,
    peer: SocketAddr,
) -> (Response<String>, Option<Granted<OnUpgrade>>) {
    let refuse = |status, cause: &str| (json(status, format!(r#"{{"refusal":"{cause}"}}"#)), None);
    let headers = request.headers();
    let switch = create_response_with_body(&request, String::new).ok();
    let origin = headers.get(header::ORIGIN).map(text_of);
    // The hashes are no secret, so a program that names no origin may ask for them.
    if (origin.is_some() || switch.is_some()) && !web.access.admits(origin.as_deref()) {
        return refuse(StatusCode::FORBIDDEN, "origin");
    }
    let forwarded_for: Vec<_> = headers.get_all("x-forwarded-for").iter().map(text_of).collect();
    let real = web.access.real_address(peer, forwarded_for.iter().map(AsRef::as_ref));
    // A browser that only asks learns of a limit here. A carrier that fails would not tell it.
    match (web.admission.admit(Stage::Open, Some(real)), switch) {
        (Err(reason), _) => refuse(StatusCode::SERVICE_UNAVAILABLE, reason.name()),
        (Ok(permit), Some(switch)) => {
            (switch, Some(Granted { stream: hyper::upgrade::on(&mut request), real, permit }))
        }
        (Ok(_), None) => {
            let hashes = web.certificates.hashes();
            (json(StatusCode::OK, format!(r#"{{"certificate_hashes":{hashes:?}}}"#)), None)
        }
    }
}

/// A proxy appends to the line that the browser's side has sent, so a bad byte must not spoil the rest.
pub(super) fn text_of(value: &HeaderValue) -> Cow<'_, str> {
    String::from_utf8_lossy(value.as_bytes())
}

/// Every page may read the answer, so that one which is refused can say why.
fn json(status: StatusCode, body: String) -> Response<String> {
    let response = Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, "application/json")
        .header(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")
        .header(header::CACHE_CONTROL, "no-store")
        .header(header::CONNECTION, "close");
    response.body(body).expect("the headers are valid")
}
