//! Serves browsers: WebTransport on a UDP port, and WebSockets on the TCP port of the same number.
//!
//! The *web thread* moves the datagrams of both carriers to and from the relay's [`Gateway`]. The
//! *handshake thread* does TCP's TLS and HTTP. Neither holds the relay's lock.

mod access;
mod admission;
mod certificate;
mod http;
mod options;
mod pipes;
mod web_socket;
mod web_transport;

use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use access::Access;
use admission::Admission;
use certificate::{Certificates, Source};
pub use options::WebOptions;
use pipes::Pipes;
use socket2::{Domain, Protocol, Type};
use tokio::runtime::{self, Runtime};
use tokio::sync::{mpsc, oneshot};

use super::ServerError;
use super::gateway::{Addressed, Gateway, JoinOnDrop, WebCounts};
use crate::Limits;
use crate::config::millis;

/// How many of the relay's turns may wait for the web thread.
const MAX_BATCHES: usize = 1024;
const TCP_BACKLOG: i32 = 1024;
/// How often port 0 is tried, since the TCP port that it gives may be taken for UDP.
const PORT_TRIES: usize = 16;
/// How long a stopping server lets QUIC tell its browsers.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(50);
const MIN_TIMEOUT: Duration = Duration::from_secs(1);

/// What the tasks of both carriers share.
#[derive(Debug)]
struct Web {
    access: Access,
    admission: Arc<Admission>,
    certificates: Arc<Certificates>,
    pipes: Pipes,
    counts: Arc<WebCounts>,
    /// How long a connection may take to open, and then may be without a link.
    timeout: Duration,
}

/// Returns the address that was bound, and the relay's way to the browsers.
pub(super) fn start(
    address: SocketAddr,
    options: WebOptions,
    limits: &Limits,
    counts: Arc<WebCounts>,
) -> Result<(SocketAddr, Gateway), ServerError> {
    let access = Access::new(&options, Arc::clone(&counts))?;
    let (source, certificates) = Source::open(options.certificate_files)?;
    let (tcp, udp) = bind(address).map_err(|cause| ServerError::Bind { address, cause })?;
    let address = tcp.local_addr()?;
    source.keep_current(Arc::downgrade(&certificates))?;
    let (to_relay, incoming) = mpsc::channel(1);
    let (pipes, arrivals) = Pipes::new();
    let (outgoing, from_relay) = mpsc::channel(MAX_BATCHES);
    let web = Arc::new(Web {
        access,
        admission: Arc::new(Admission::new(limits, Arc::clone(&counts))),
        certificates,
        pipes,
        counts: Arc::clone(&counts),
        timeout: millis(limits.join_timeout_ms).max(MIN_TIMEOUT),
    });

    // A runtime must not be dropped inside another, which the caller may be in. So it is made on its thread.
    let (report, started) = std::sync::mpsc::channel();
    let thread =
        std::thread::Builder::new().name("lockstep-web".into()).spawn(
            move || match WebThread::open(&web, tcp, udp) {
                Ok(thread) => {
                    let _ = report.send(Ok(()));
                    thread.runtime.spawn(arrivals.pass_on(to_relay));
                    thread.run(web, from_relay);
                }
                Err(error) => _ = report.send(Err(error)),
            },
        )?;
    let gateway = Gateway {
        incoming,
        outgoing,
        arrived: Vec::new(),
        batch: Vec::new(),
        counts,
        _thread: JoinOnDrop(Some(thread)),
    };
    started.recv().map_err(io::Error::other)??;
    Ok((address, gateway))
}

struct WebThread {
    endpoint: quinn::Endpoint,
    _handshakes: HandshakeThread,
    runtime: Runtime,
}

impl WebThread {
    fn open(web: &Arc<Web>, tcp: TcpListener, udp: UdpSocket) -> io::Result<Self> {
        let (runtime, handshakes) = (new_runtime()?, HandshakeThread::start()?);
        let _inside = runtime.enter();
        let listener = tokio::net::TcpListener::from_std(tcp)?;
        let endpoint = web_transport::endpoint(web, udp)?;
        tokio::spawn(http::serve(Arc::clone(web), listener, handshakes.runtime.clone()));
        tokio::spawn(web_transport::serve(Arc::clone(web), endpoint.clone()));
        Ok(Self { endpoint, _handshakes: handshakes, runtime })
    }

    /// Runs until the relay has stopped.
    fn run(self, web: Arc<Web>, from_relay: mpsc::Receiver<Vec<Addressed>>) {
        self.runtime.block_on(async {
            let _ = tokio::spawn(async move { web.pipes.send_all(from_relay).await }).await;
            self.endpoint.close(0_u8.into(), b"");
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.endpoint.wait_idle()).await;
        });
    }
}

fn new_runtime() -> io::Result<Runtime> {
    runtime::Builder::new_current_thread().enable_all().build()
}

/// Dropping it ends its tasks.
struct HandshakeThread {
    runtime: runtime::Handle,
    _stop: oneshot::Sender<()>,
}

impl HandshakeThread {
    fn start() -> io::Result<Self> {
        let (runtime, (stop, stopped)) = (new_runtime()?, oneshot::channel());
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("lockstep-tls".into());
        thread.spawn(move || _ = runtime.block_on(stopped))?;
        Ok(Self { runtime: handle, _stop: stop })
    }
}

fn bind(address: SocketAddr) -> io::Result<(TcpListener, UdpSocket)> {
    let both = || {
        let tcp = bind_tcp(address)?;
        let udp = super::socket::bind(tcp.local_addr()?)?;
        Ok((tcp, udp))
    };
    let retries = if address.port() == 0 { PORT_TRIES } else { 0 };
    (0..retries).find_map(|_| both().ok()).map_or_else(both, Ok)
}

/// `[::]` takes IPv4 too.
fn bind_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket =
        socket2::Socket::new(Domain::for_address(address), Type::STREAM, Some(Protocol::TCP))?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // A restarted relay must not wait for its old connections to time out. On Windows it need not, and
    // there this option would let two programs share the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(TCP_BACKLOG)?;
    Ok(socket.into())
}
