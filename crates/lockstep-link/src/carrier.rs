//! What a link's datagrams travel on.

use std::fmt;

use crate::MAX_DATAGRAM_BYTES;

/// Browsers drop a larger WebTransport datagram without a word. A WebSocket keeps to the same size, so
/// that a link can move between the two.
const MAX_WEB_DATAGRAM_BYTES: usize = 1024;

/// What carries a client's datagrams to its relay. They are the same on each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Carrier {
    /// UDP, from a native client.
    Udp,
    /// WebTransport's datagrams, from a browser.
    WebTransport,
    /// A WebSocket, from a browser. It runs on TCP, where one lost packet holds up those behind it.
    WebSocket,
}

impl Carrier {
    /// Its name in metrics and logs.
    #[must_use]
    pub const fn name(self) -> &'static str {
        match self {
            Self::Udp => "udp",
            Self::WebTransport => "webtransport",
            Self::WebSocket => "websocket",
        }
    }

    /// The size of the largest datagram that a link sends on it.
    #[must_use]
    pub const fn max_datagram_bytes(self) -> usize {
        match self {
            Self::Udp => MAX_DATAGRAM_BYTES,
            Self::WebTransport | Self::WebSocket => MAX_WEB_DATAGRAM_BYTES,
        }
    }
}

impl fmt::Display for Carrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
