//! A client that is only a link, and sends whatever a test tells it to.

use std::net::SocketAddr;

use lockstep_core::{Frame, SlotInput, Time};
use lockstep_link::{ConnectError, Connector, Link};
use lockstep_proto::RefusalReason;
use lockstep_proto::history::BatchWriter;
use lockstep_proto::wire::{
    ClientId, Need, PROTOCOL_VERSION, Rest, Secret, ToClient, ToRelay, Wishes,
};

/// One end of a link, with all that the relay has sent on it.
#[derive(Debug)]
pub struct Raw {
    /// None if the handshake was denied.
    pub link: Option<Link>,
    /// It goes on sending, but hears nothing, and so acknowledges nothing.
    pub is_deaf: bool,
    /// The relay's messages so far, encoded.
    pub inbox: Vec<Vec<u8>>,
    pub(super) address: SocketAddr,
    connector: Option<Connector>,
    denial: Option<RefusalReason>,
}

impl Raw {
    pub(super) fn new(address: SocketAddr, entropy: [u8; 32]) -> Self {
        // A rig has one relay, so the address that a link sends to is only a label.
        let connector = Some(Connector::new(address, PROTOCOL_VERSION, None, entropy));
        Self { link: None, is_deaf: false, inbox: Vec::new(), address, connector, denial: None }
    }

    /// Sends `message`.
    pub fn send(&mut self, message: &ToRelay<'_>) {
        self.send_bytes(&message.to_vec());
    }

    /// Sends any bytes as a message.
    pub fn send_bytes(&mut self, message: &[u8]) {
        if let Some(link) = &mut self.link {
            link.send(message);
            link.flush();
        }
    }

    /// Sends one slot's `inputs` in one batch, as the frames from `frame` on.
    pub fn send_inputs(&mut self, frame: u32, inputs: &[SlotInput]) {
        self.send(&ToRelay::Seek { frame: Frame(frame) });
        self.send(&ToRelay::Inputs { batch: Rest(&batch(inputs)) });
    }

    /// The relay's messages so far.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = ToClient<'_>> {
        self.inbox.iter().filter_map(|bytes| ToClient::decode(bytes).unwrap())
    }

    /// Why the relay turned the client away, if it has.
    #[must_use]
    pub fn refusal(&self) -> Option<RefusalReason> {
        self.denial.or(self.messages().find_map(|message| match message {
            ToClient::Refused { refusal } => Some(refusal.reason),
            _ => None,
        }))
    }

    /// The newest seat token.
    #[must_use]
    pub fn token(&self) -> Option<Vec<u8>> {
        self.messages().rev().find_map(|message| match message {
            ToClient::Token { token } => Some(token.0.to_vec()),
            _ => None,
        })
    }

    pub(super) fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> bool {
        let on_link = self.link.as_mut().and_then(|link| link.poll_transmit(now, out));
        on_link.or_else(|| self.connector.as_mut()?.poll_transmit(now, out)).is_some()
    }

    pub(super) fn receive(&mut self, now: Time, datagram: &[u8]) {
        if let Some(link) = self.link.as_mut().filter(|_| !self.is_deaf) {
            link.receive(now, self.address, datagram);
            while let Some(message) = link.next_message().unwrap() {
                self.inbox.push(message.into());
            }
        }
        match self.connector.as_mut().and_then(|it| it.receive(now, datagram)) {
            None => return,
            Some(Ok((link, _))) => self.link = Some(link),
            Some(Err(ConnectError::Denied(code))) => self.denial = RefusalReason::from_code(code),
            Some(Err(error)) => panic!("the handshake failed: {error}"),
        }
        self.connector = None;
    }
}

/// One slot's `inputs` as the first batch of a stream.
#[must_use]
pub fn batch(inputs: &[SlotInput]) -> Vec<u8> {
    let (mut writer, mut batch) = (BatchWriter::new(1), Vec::new());
    inputs.iter().for_each(|input| writer.push(0, input));
    writer.finish(&mut batch);
    batch
}

/// Asks for one seat in the session `key`. Requests with the same `client` get the same seat.
#[must_use]
pub fn join_request(key: &str, client: u64) -> ToRelay<'_> {
    ToRelay::Join {
        key,
        game_version: "",
        ticket: Secret(&[]),
        client: ClientId(client),
        local_players: 1,
        wishes: Wishes::default(),
        settings: &[],
    }
}

/// Asks to watch the session `key` from the frame `from`.
#[must_use]
pub fn spectate_request(key: &str, from: Frame) -> ToRelay<'_> {
    let (ticket, need) = (Secret(&[]), Need::Quickest);
    ToRelay::Spectate { key, game_version: "", ticket, watching: None, from, need }
}

/// Asks, as a new process would, for the seat of `token` and the frames from `from` on.
#[must_use]
pub fn resume_request(token: &[u8], from: Frame) -> ToRelay<'_> {
    let (token, client, need) = (Secret(token), ClientId(0), Need::Quickest);
    ToRelay::Resume { token, game_version: "", client, takes_over: true, from, need }
}
