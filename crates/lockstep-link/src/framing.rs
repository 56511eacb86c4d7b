//! Drives laminar without its sockets, and shows it only the headers that a lane expects.

use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Instant;

use laminar::{Config, Connection, ConnectionMessenger, Packet, SocketEvent, VirtualConnection};

pub(crate) const UNRELIABLE_HEADER_BYTES: usize = 5;
/// To laminar an address is only a label.
pub(crate) const LABEL: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0));

/// Bytes 2 to 4 of a header: a whole packet (never a fragment), its delivery and its ordering.
pub(crate) const UNRELIABLE: [u8; 3] = [0, 0, 0];
pub(crate) const RELIABLE_UNORDERED: [u8; 3] = [0, 1, 0];
pub(crate) const RELIABLE_ORDERED: [u8; 3] = [0, 1, 2];

/// One laminar connection, which takes about 2 MB.
#[derive(Debug)]
pub(crate) struct Laminar {
    connection: Box<VirtualConnection>,
    config: Config,
    /// laminar wants an `Instant`, and only the system clock can make one. Its timers never run
    /// here, so one reading serves for good and changes no output.
    instant: Instant,
}

struct Messenger<'a, F> {
    config: &'a Config,
    /// Gets the bytes to send, or the payloads received.
    output: F,
}

impl<F: FnMut(&[u8])> ConnectionMessenger<SocketEvent> for Messenger<'_, F> {
    fn config(&self) -> &Config {
        self.config
    }

    fn send_event(&mut self, _: &SocketAddr, event: SocketEvent) {
        if let SocketEvent::Packet(packet) = event {
            (self.output)(packet.payload());
        }
    }

    fn send_packet(&mut self, _: &SocketAddr, bytes: &[u8]) {
        (self.output)(bytes);
    }
}

impl Laminar {
    pub(crate) fn new() -> Self {
        let (config, instant) = (Config::default(), Instant::now());
        let messenger = &mut Messenger { config: &config, output: |_: &[u8]| {} };
        let connection = Box::new(VirtualConnection::create_connection(messenger, LABEL, instant));
        Self { connection, config, instant }
    }

    pub(crate) fn send(&mut self, packet: Packet, output: impl FnMut(&[u8])) {
        let messenger = &mut Messenger { config: &self.config, output };
        self.connection.process_event(messenger, packet, self.instant);
    }

    pub(crate) fn receive(&mut self, bytes: &[u8], output: impl FnMut(&[u8])) {
        let messenger = &mut Messenger { config: &self.config, output };
        self.connection.process_packet(messenger, bytes, self.instant);
    }
}

pub(crate) fn has_type(bytes: &[u8], expected: [u8; 3]) -> bool {
    bytes.get(2..5) == Some(&expected)
}

thread_local! {
    /// Unreliable packets keep no state per peer, so one connection serves a thread's links.
    static SHARED: RefCell<Laminar> = RefCell::new(Laminar::new());
}

/// Calls `output` with `payload` as an unreliable packet.
pub(crate) fn frame(payload: Vec<u8>, output: impl FnMut(&[u8])) {
    SHARED.with_borrow_mut(|laminar| laminar.send(Packet::unreliable(LABEL, payload), output));
}

/// Calls `output` with the payload of `bytes`, if they are an unreliable packet.
pub(crate) fn unframe(bytes: &[u8], output: impl FnMut(&[u8])) {
    if has_type(bytes, UNRELIABLE) {
        SHARED.with_borrow_mut(|laminar| laminar.receive(bytes, output));
    }
}
