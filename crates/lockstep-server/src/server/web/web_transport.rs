//! The UDP port: QUIC, with one WebTransport session on each connection, and only datagrams in that.

use std::any::Any;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Instant;

use hyper::{StatusCode, header};
use quinn::congestion::{Controller, ControllerFactory};
use quinn::crypto::rustls::QuicServerConfig;
use quinn::{Endpoint, EndpointConfig, Incoming, ServerConfig, TokioRuntime, TransportConfig};
use tokio::sync::Mutex;
use web_transport_quinn::{Request, Session};

use super::Web;
use super::admission::{Permit, Stage};
use super::http::text_of;
use super::pipes::Outlet;
use crate::MAX_DATAGRAM_BYTES;

/// The most that waits in each direction of a connection. Past it, the oldest datagram is dropped.
const QUEUE_BYTES: usize = 64 << 10;
/// The most that HTTP/3's own streams may have unread.
const STREAM_BYTES: u32 = 32 << 10;
/// quinn does a handshake's cryptography on the thread that moves the browsers' datagrams. So the next
/// handshake waits this many times as long as the last has taken.
const HANDSHAKE_REST: u32 = 4;
/// Connections that wait for their address to be checked, or for their turn.
const MAX_INCOMING: usize = 2048;

pub(super) fn endpoint(web: &Web, socket: UdpSocket) -> io::Result<Endpoint> {
    let mut transport = TransportConfig::default();
    transport
        .datagram_send_buffer_size(QUEUE_BYTES)
        .datagram_receive_buffer_size(Some(QUEUE_BYTES))
        .receive_window(STREAM_BYTES.into())
        .stream_receive_window(STREAM_BYTES.into())
        .max_concurrent_bidi_streams(4_u8.into())
        .max_concurrent_uni_streams(8_u8.into())
        .mtu_discovery_config(None)
        .congestion_controller_factory(Arc::new(FixedWindow));
    let tls = QuicServerConfig::try_from(web.certificates.tls_config(b"h3"));
    let mut config = ServerConfig::with_crypto(Arc::new(tls.map_err(io::Error::other)?));
    config.transport_config(Arc::new(transport));
    config.max_incoming(MAX_INCOMING).incoming_buffer_size(8 * MAX_DATAGRAM_BYTES as u64);
    Endpoint::new(EndpointConfig::default(), Some(config), socket, Arc::new(TokioRuntime))
}

/// Runs until the endpoint is closed.
pub(super) async fn serve(web: Arc<Web>, endpoint: Endpoint) {
    let turn = Arc::new(Mutex::new(()));
    while let Some(incoming) = endpoint.accept().await {
        // No limit may count an address before it is proved.
        if !incoming.remote_address_validated() {
            let _ = incoming.retry();
            continue;
        }
        // A connection may claim another address later, so this one stands for it throughout.
        let real = incoming.remote_address();
        let Ok(half_open) = web.admission.admit(Stage::HalfOpen, Some(real)) else {
            incoming.refuse();
            continue;
        };
        let (web, turn) = (Arc::clone(&web), Arc::clone(&turn));
        tokio::spawn(async move {
            let opened =
                tokio::time::timeout(web.timeout, shake_hands(&web, incoming, real, &turn)).await;
            drop(half_open);
            if let Ok(Some((session, _permit))) = opened {
                carry(&web, &session, real).await;
                quinn::Connection::close(&session, 0_u8.into(), b"");
            }
        });
    }
}

/// A caller's failure concerns only that caller, so no cause is kept.
async fn shake_hands(
    web: &Web,
    incoming: Incoming,
    real: SocketAddr,
    turn: &Mutex<()>,
) -> Option<(Session, Permit)> {
    let own_turn = turn.lock().await;
    let (start, connecting) = (Instant::now(), incoming.accept());
    tokio::time::sleep(start.elapsed() * HANDSHAKE_REST).await;
    drop(own_turn);

    let request = Request::accept(connecting.ok()?.await.ok()?).await.ok()?;
    if !web.access.admits(request.headers.get(header::ORIGIN).map(text_of).as_deref()) {
        request.reject(StatusCode::FORBIDDEN).await.ok()?;
        return None;
    }
    let Ok(permit) = web.admission.admit(Stage::Open, Some(real)) else {
        request.reject(StatusCode::SERVICE_UNAVAILABLE).await.ok()?;
        return None;
    };
    let session = request.ok().await.ok()?;
    // The library keeps what it cannot parse on the session's stream, so streams get no more credit.
    session.set_receive_window(0_u8.into());
    Some((session, permit))
}

async fn carry(web: &Web, session: &Session, real: SocketAddr) {
    let pipe = web.pipes.open(real, Outlet::WebTransport(Box::new(session.clone())));
    let receive = async {
        while let Ok(datagram) = session.read_datagram().await {
            pipe.deliver(&datagram).await;
        }
    };
    tokio::select! {
        biased;
        () = receive => {}
        () = pipe.unused_for(web.timeout) => {}
    }
}

/// Leaves congestion to the link, as on UDP. A second controller beneath it would take the path's random
/// loss for congestion, and queue the match's inputs behind a snapshot.
#[derive(Debug, Clone)]
struct FixedWindow;

impl Controller for FixedWindow {
    fn on_congestion_event(&mut self, _: Instant, _: Instant, _: bool, _: u64) {}

    fn on_mtu_update(&mut self, _: u16) {}

    fn window(&self) -> u64 {
        1 << 20
    }

    fn initial_window(&self) -> u64 {
        self.window()
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(Self)
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

impl ControllerFactory for FixedWindow {
    fn build(self: Arc<Self>, _: Instant, _: u16) -> Box<dyn Controller> {
        Box::new(Self)
    }
}
