//! One end of a link, handshake included, with keys that follow from a seed.

use std::net::SocketAddr;

use lockstep_core::Time;
use lockstep_link::{ConnectionId, Connector, Link, Listener, SecretKey};
use lockstep_proto::wire::{PROTOCOL_VERSION, Parcel};

use super::recording::RELAY;

const CHUNK_BYTES: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Client,
    Relay,
}

/// All that a link can carry.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Said {
    Message(Vec<u8>),
    Parcel(Vec<u8>),
    Goodbye,
}

impl Said {
    pub(super) fn message(&self) -> Option<&[u8]> {
        if let Self::Message(bytes) = self { Some(bytes) } else { None }
    }

    /// `recode` decodes a message, and encodes it again.
    pub(super) fn assert_same_bytes(&self, recode: impl Fn(&[u8]) -> Option<Vec<u8>>) {
        match self {
            Self::Message(bytes) => assert_eq!(recode(bytes).as_ref(), Some(bytes)),
            Self::Parcel(bytes) => {
                assert_eq!(&Parcel::decode(bytes).unwrap().unwrap().to_vec(), bytes)
            }
            Self::Goodbye => {}
        }
    }
}

pub(super) struct End {
    pub(super) side: Side,
    pub(super) link: Option<Link>,
    /// Datagrams for its link that did not open.
    pub(super) rejected: usize,
    connector: Option<Connector>,
    listener: Option<Listener>,
    replies: Vec<(SocketAddr, Vec<u8>)>,
    unsent: Vec<Said>,
    has_heard_goodbye: bool,
}

impl End {
    /// It connects once it has something to say.
    pub(super) fn client(seed: u8) -> Self {
        let connector = Connector::new(RELAY, PROTOCOL_VERSION, None, [seed; 32]);
        Self { connector: Some(connector), ..Self::new(Side::Client) }
    }

    pub(super) fn relay(seed: u8) -> Self {
        let listener =
            Listener::new(&SecretKey::from_secret([1; 32]), PROTOCOL_VERSION, [seed; 32]);
        Self { listener: Some(listener), ..Self::new(Side::Relay) }
    }

    fn new(side: Side) -> Self {
        Self {
            side,
            link: None,
            rejected: 0,
            connector: None,
            listener: None,
            replies: Vec::new(),
            unsent: Vec::new(),
            has_heard_goodbye: false,
        }
    }

    pub(super) fn say(&mut self, said: Said) {
        self.unsent.push(said);
    }

    pub(super) fn receive(&mut self, now: Time, from: SocketAddr, datagram: &[u8]) -> Vec<Said> {
        let Some(link) = self.link.as_mut().filter(|_| ConnectionId::of(datagram).is_some()) else {
            self.shake_hands(now, from, datagram);
            return Vec::new();
        };
        link.allow_transfers(Some(1 << 20));
        self.rejected += usize::from(!link.receive(now, from, datagram));
        let mut heard = Vec::new();
        while let Some(message) = link.next_message().unwrap() {
            heard.push(Said::Message(message.into()));
        }
        heard.extend(link.take_transfer().map(|parcel| Said::Parcel(parcel.unwrap())));
        if link.close_reason() == Some(lockstep_link::CloseReason::Goodbye)
            && !self.has_heard_goodbye
        {
            self.has_heard_goodbye = true;
            heard.push(Said::Goodbye);
        }
        heard
    }

    pub(super) fn transmit(&mut self, now: Time) -> Vec<(SocketAddr, Vec<u8>)> {
        let (mut datagrams, mut datagram) = (std::mem::take(&mut self.replies), Vec::new());
        if let Some(link) = &mut self.link {
            for said in self.unsent.drain(..) {
                match said {
                    Said::Message(bytes) => link.send(&bytes),
                    Said::Parcel(bytes) => link.start_transfer(&bytes, CHUNK_BYTES),
                    Said::Goodbye => link.close(now),
                }
                link.flush();
            }
            while let Some(to) = link.poll_transmit(now, &mut datagram) {
                datagrams.push((to, datagram.clone()));
            }
        } else if let Some(connector) = self.connector.as_mut().filter(|_| !self.unsent.is_empty())
        {
            datagrams.extend(connector.poll_transmit(now, &mut datagram).map(|to| (to, datagram)));
        }
        datagrams
    }

    fn shake_hands(&mut self, now: Time, from: SocketAddr, datagram: &[u8]) {
        let admit = || Ok(ConnectionId::new(0x1234_5678));
        if let Some(outcome) = self.connector.as_mut().and_then(|it| it.receive(now, datagram)) {
            self.link = Some(outcome.unwrap().0);
        } else if let Some((reply, link)) =
            self.listener.as_mut().and_then(|it| it.receive(now, from, datagram, admit))
        {
            self.replies.push((from, reply));
            self.link = self.link.take().or(link);
        }
    }
}
