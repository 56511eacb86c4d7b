//! The transport of a browser, which joins the dialer to the browser's carriers.

use std::fmt;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use js_sys::Uint8Array;
use send_wrapper::SendWrapper;
use wasm_bindgen::JsValue;
use web_time::Instant;

use super::inbox::Inbox;
use super::message_of;
use super::question::{Fetch, failure};
use super::relay_url::RelayUrl;
use super::web_socket::Socket;
use super::web_transport::{self, Session};
use crate::transport::dialer::{Browser, CertificateHash, Dialer, Failure, Pipe, PipeState};
use crate::{Carrier, Transport};

/// Talks to one relay from a browser: by WebTransport, or by a WebSocket where the browser or the network
/// has none. A carrier that closes, or is silent for 1.5 s, is replaced.
///
/// [`Client::join`](crate::Client::join) makes one. It must stay on the thread that made it.
pub struct BrowserTransport {
    dialer: SendWrapper<Dialer<RelayUrl>>,
    url: String,
    origin: Instant,
}

impl BrowserTransport {
    /// Starts to connect to the relay's `--web-listen`. The URL starts with `https` for a relay or a proxy
    /// with a certificate, and with `http` for a relay without. `wss` and `ws` ask for a WebSocket alone.
    ///
    /// # Errors
    /// If `url` is no such URL, or is one that this page may not use.
    pub fn connect(url: &str) -> io::Result<Self> {
        let dialer = SendWrapper::new(Dialer::new(RelayUrl::parse(url)?));
        Ok(Self { dialer, url: url.trim().into(), origin: Instant::now() })
    }
}

impl Transport for BrowserTransport {
    fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    fn send(&mut self, datagram: &[u8]) {
        let now = self.now();
        self.dialer.send(now, datagram);
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let datagram = self.dialer.receive()?;
        let len = datagram.len().min(buffer.len());
        buffer[..len].copy_from_slice(&datagram[..len]);
        Some(len)
    }

    fn max_datagram_bytes(&self) -> usize {
        Carrier::WebTransport.max_datagram_bytes()
    }

    fn current_carrier(&self) -> Option<Carrier> {
        self.dialer.current_carrier()
    }

    fn unreachable_cause(&self) -> Option<io::Error> {
        self.dialer.unreachable_cause()
    }

    fn relay_address(&self) -> Option<String> {
        Some(self.url.clone())
    }

    fn connect_to_relay(&self, address: &str) -> io::Result<Box<dyn Transport>> {
        // A page that has asked for a WebSocket alone gets one there too.
        let is_socket_only = !RelayUrl::parse(&self.url)?.allows_web_transport;
        let url = if is_socket_only { &RelayUrl::parse(address)?.web_socket() } else { address };
        Ok(Box::new(Self::connect(url)?))
    }
}

impl fmt::Debug for BrowserTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BrowserTransport")
            .field("carrier", &self.current_carrier())
            .finish_non_exhaustive()
    }
}

impl Browser for RelayUrl {
    type Question = Fetch;
    type Pipe = BrowserPipe;

    fn has_web_transport(&self) -> bool {
        self.allows_web_transport && web_transport::is_available()
    }

    fn ask(&self) -> Fetch {
        Fetch::start(self.clone())
    }

    fn open_web_transport(&self, hashes: &[CertificateHash]) -> BrowserPipe {
        BrowserPipe::open(Carrier::WebTransport, |inbox| {
            Session::open(&self.web_transport(), hashes, inbox).map(Outlet::Session)
        })
    }

    fn open_web_socket(&self) -> BrowserPipe {
        BrowserPipe::open(Carrier::WebSocket, |inbox| {
            Socket::open(&self.web_socket(), inbox).map(Outlet::Socket)
        })
    }

    fn unreachable(&self, cause: &str) -> Failure {
        failure(self, ErrorKind::NotConnected, cause)
    }
}

pub(super) struct BrowserPipe {
    carrier: Carrier,
    inbox: Rc<Inbox>,
    /// None if the browser has refused to make one.
    outlet: Option<Outlet>,
}

enum Outlet {
    Session(Session),
    Socket(Socket),
}

impl BrowserPipe {
    fn open(carrier: Carrier, open: impl FnOnce(&Rc<Inbox>) -> Result<Outlet, JsValue>) -> Self {
        let inbox = Rc::<Inbox>::default();
        let close = |error: &JsValue| inbox.set_state(PipeState::Closed(message_of(error)));
        let outlet = open(&inbox).inspect_err(close).ok();
        Self { carrier, inbox, outlet }
    }
}

impl Pipe for BrowserPipe {
    fn carrier(&self) -> Carrier {
        self.carrier
    }

    fn state(&self) -> PipeState {
        self.inbox.state()
    }

    fn send(&self, datagram: &[u8]) {
        match &self.outlet {
            Some(Outlet::Session(session)) => session.send(&Uint8Array::from(datagram)),
            Some(Outlet::Socket(socket)) => socket.send(&Uint8Array::from(datagram)),
            None => {}
        }
    }

    fn receive(&self) -> Option<Vec<u8>> {
        self.inbox.pop()
    }
}
