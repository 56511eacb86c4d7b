//! What a player reports of itself.

use std::collections::BTreeMap;

use lockstep_client::{Client, Error, Event, Game, Phase};
use serde::{Deserialize, Serialize};

/// What a player has seen since it was started.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Status {
    /// Whether it is in live play.
    pub is_running: bool,
    /// Its slot.
    pub slot: Option<usize>,
    /// Its confirmed frame.
    pub frame: u32,
    /// The name of its carrier.
    pub carrier: Option<String>,
    /// By frame, in hexadecimal.
    pub checksums: BTreeMap<u32, String>,
    /// How many commands its game has run for each slot.
    pub commands_run: Vec<u32>,
    /// How many snapshots it has been given.
    pub snapshots: u32,
    /// How often it has lost the relay.
    pub reconnects: u32,
    /// How often another player has lost its connection.
    pub peers_lost: u32,
    /// Its longest round trip so far.
    pub peak_round_trip_ms: u64,
    /// The bytes of its datagrams.
    pub bytes_sent: u64,
    /// The error that it has ended with, or a desync.
    pub error: Option<String>,
}

impl Status {
    pub(crate) fn note_event(&mut self, event: &Event) {
        match event {
            Event::Checksum { frame, checksum, .. } => {
                self.checksums.insert(frame.0, checksum.to_string());
            }
            Event::ResumedFromSnapshot { .. } => self.snapshots += 1,
            Event::Reconnecting => self.reconnects += 1,
            Event::PeerLeft { .. } => self.peers_lost += 1,
            Event::Desync { .. } => self.error = Some(format!("{event:?}")),
            _ => {}
        }
    }

    pub(crate) fn note_client<G: Game>(&mut self, client: &Client<G>, error: Option<&Error>) {
        let monitor = client.monitor();
        self.is_running = monitor.phase == Phase::Running;
        self.slot = client.slot().map(|slot| slot.index());
        self.frame = monitor.confirmed_frame.0;
        self.carrier = monitor.network.carrier.map(|carrier| carrier.to_string());
        let round_trip_ms = monitor.network.round_trip.unwrap_or_default().as_millis() as u64;
        self.peak_round_trip_ms = self.peak_round_trip_ms.max(round_trip_ms);
        self.bytes_sent = monitor.network.bytes_sent;
        self.error = self.error.take().or(error.map(Error::to_string));
    }
}

/// An input that changes every few frames, and at other times for each slot.
pub(crate) fn input_of<G: Game>(client: &Client<G>) -> u8 {
    (client.frame().0 / (7 + client.slot().map_or(0, |slot| slot.index() as u32))) as u8
}
