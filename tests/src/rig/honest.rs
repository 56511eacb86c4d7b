//! A real client that plays [`Tally`] in a rig.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lockstep_client::{Client, Entry, Error, Event, MAX_DATAGRAM_BYTES, Options, Transport};
use lockstep_core::Time;
use lockstep_testkit::Rng;

use crate::{Order, Tally};

/// A client, its game and its player.
#[derive(Debug)]
pub struct Honest {
    /// The client.
    pub client: Client<Tally>,
    /// The game.
    pub game: Tally,
    /// Why the client has failed, if it has.
    pub error: Option<Error>,
    /// Its events, apart from the checksums, which never stop coming.
    pub events: Vec<Event>,
    held: [u8; 4],
    rng: Rng,
    wires: Arc<Mutex<Wires>>,
}

/// Datagrams are held by value, so that one side's memory is never freed by the other.
type Queue = VecDeque<([u8; MAX_DATAGRAM_BYTES], usize)>;

#[derive(Debug, Default)]
struct Wires {
    now: Duration,
    inbox: Queue,
    outbox: Queue,
}

struct Port(Arc<Mutex<Wires>>, [u8; 32]);

impl Honest {
    pub(super) fn new(entry: Entry<'_>, options: Options, mut rng: Rng) -> Self {
        let (inbox, outbox) = (Queue::with_capacity(16), Queue::with_capacity(16));
        let wires = Arc::new(Mutex::new(Wires { now: Duration::ZERO, inbox, outbox }));
        let port = Port(Arc::clone(&wires), super::entropy(&mut rng));
        let client = Client::with_transport(port, entry, options).unwrap();
        let (game, error, events, held) = Default::default();
        Self { client, game, error, events, held, rng, wires }
    }

    pub(super) fn run(&mut self, now: Time) {
        self.wires.lock().unwrap().now = now.since(Time::ZERO);
        match self.client.run_frames(&mut self.game, self.held) {
            Ok(0) => {}
            Ok(_) => self.play(),
            Err(error) => self.error = Some(error),
        }
        self.events.extend(self.client.events().filter(|it| !matches!(it, Event::Checksum { .. })));
    }

    pub(super) fn deliver(&self, datagram: &[u8]) {
        push(&mut self.wires.lock().unwrap().inbox, datagram);
    }

    pub(super) fn take_sent(&self, mut each: impl FnMut(&[u8])) {
        self.wires.lock().unwrap().outbox.drain(..).for_each(|(bytes, len)| each(&bytes[..len]));
    }

    /// Acts as often as [`play`](crate::play) does.
    fn play(&mut self) {
        let number = self.rng.below(u32::MAX);
        if self.rng.one_in(30) {
            _ = self.client.send_command(&Order { number, padding: Vec::new() });
        }
        if self.rng.one_in(8) {
            self.held = number.to_le_bytes();
        }
    }
}

impl Transport for Port {
    fn now(&self) -> Duration {
        self.0.lock().unwrap().now
    }

    fn send(&mut self, datagram: &[u8]) {
        push(&mut self.0.lock().unwrap().outbox, datagram);
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let (bytes, len) = self.0.lock().unwrap().inbox.pop_front()?;
        buffer[..len].copy_from_slice(&bytes[..len]);
        Some(len)
    }

    fn entropy(&mut self) -> io::Result<[u8; 32]> {
        Ok(self.1)
    }
}

fn push(queue: &mut Queue, datagram: &[u8]) {
    let mut bytes = [0; MAX_DATAGRAM_BYTES];
    bytes[..datagram.len()].copy_from_slice(datagram);
    queue.push_back((bytes, datagram.len()));
}
