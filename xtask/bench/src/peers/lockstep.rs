//! A lockstep client, with encryption.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use lockstep_client::{Client, Entry, Event, Monitor, Options, Transport};

use super::{MAX_PREDICTION_FRAMES, Peer, Work};
use crate::game::{Input, Kind, Mix, Rules};
use crate::port::{Address, Port, RELAY, address_of, socket_address};
use crate::world::Setup;

/// A call that was interrupted must not seem to end after the next has begun.
const MAX_CALL: Duration = Duration::from_millis(16);

struct Socket {
    port: Port,
    seed: u64,
    /// For a game with a cost: the virtual time of the current call, and when it really began.
    call: Option<Cell<(Duration, Instant)>>,
}

impl Transport for Socket {
    /// Within a call it runs on with real time, as any real clock does, so the client can time the game.
    fn now(&self) -> Duration {
        let now = instant::get();
        let Some(call) = &self.call else { return now };
        if call.get().0 != now {
            call.set((now, Instant::now()));
            return now;
        }
        now + call.get().1.elapsed().min(MAX_CALL)
    }

    fn send(&mut self, datagram: &[u8]) {
        self.port.lock().outgoing.push(RELAY, |out| out.extend_from_slice(datagram));
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        self.receive_with_source(buffer).map(|(len, _)| len)
    }

    fn direct_addresses(&mut self) -> Option<Vec<SocketAddr>> {
        Some(Vec::new())
    }

    fn send_to_player(&mut self, to: SocketAddr, datagram: &[u8]) {
        self.port.lock().outgoing.push(address_of(to), |out| out.extend_from_slice(datagram));
    }

    fn receive_with_source(&mut self, buffer: &mut [u8]) -> Option<(usize, Option<SocketAddr>)> {
        let mut queues = self.port.lock();
        let (from, datagram) = queues.incoming.pop()?;
        buffer[..datagram.len()].copy_from_slice(datagram);
        Some((datagram.len(), (from != RELAY).then(|| socket_address(from))))
    }

    fn entropy(&mut self) -> io::Result<[u8; 32]> {
        let mut entropy = [0; 32];
        fastrand::Rng::with_seed(self.seed).fill(&mut entropy);
        Ok(entropy)
    }
}

pub struct Member<R: Rules = ()> {
    client: Client<Mix<R>>,
    game: Mix<R>,
    delay_frames: u32,
}

impl<R: Rules> Member<R> {
    pub fn new(setup: &Setup, address: Address, port: Port) -> Result<Self> {
        let session = address / setup.players;
        let key = session.to_string();
        let entry = if session < setup.sessions { Entry::Join(&key) } else { Entry::Spectate("0") };
        let options = Options::default()
            .max_prediction_frames(MAX_PREDICTION_FRAMES)
            .direct_paths(setup.direct_loss.is_some());
        let call = (setup.game != Kind::Free).then(|| Cell::new((Duration::MAX, Instant::now())));
        let client =
            Client::with_transport(Socket { port, seed: address as u64, call }, entry, options)?;
        Ok(Self { client, game: Mix::new(setup.players), delay_frames: setup.delay_frames.into() })
    }

    pub fn stalled_frames(&self) -> u64 {
        self.client.monitor().stalled_frames
    }
}

impl<R: Rules> Peer for Member<R> {
    fn connect(&mut self) -> Result<bool> {
        self.client.poll()?;
        Ok(self.client.match_info().is_some())
    }

    fn tick(&mut self, input: Input) -> Result<u32> {
        let frames = self.client.run_frames(&mut self.game, input)?;
        for event in self.client.events() {
            if let Event::Desync { .. } | Event::ResyncRequired { .. } = event {
                bail!("lockstep: {event:?}");
            }
        }
        Ok(frames)
    }

    fn is_late(&self) -> bool {
        self.client.interpolation() >= 1.0
    }

    fn work(&self) -> Work {
        let Monitor { engine, input_delay_frames, .. } = self.client.monitor();
        assert!(input_delay_frames <= self.delay_frames, "more delay would be an unfair advantage");
        Work {
            saves: engine.saves,
            loads: engine.rollbacks,
            resimulated_frames: engine.resimulated_frames + engine.lead_in_frames,
        }
    }
}
