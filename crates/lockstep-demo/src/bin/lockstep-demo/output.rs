//! The JSON lines on standard output. Scripts rely on every name here. All else goes to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use lockstep_client::{Checksum, DirectPath, Event, Frame, Marker, MarkerKind, Roster, Slot};
use lockstep_demo::Round;
use serde::Serialize;

use lockstep_demo::printable;

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that fails.
pub(crate) fn remark(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// One player of a `lobby` line.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct LobbyPlayer {
    slot: Slot,
    name: String,
    ready: bool,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Line {
    Joined {
        slot: Option<Slot>,
    },
    Refused {
        reason: &'static str,
        detail: String,
    },
    Started,
    Checksum {
        frame: Frame,
        value: String,
    },
    RunAhead {
        frame: Frame,
        frames: u32,
    },
    PeerLeft {
        slot: Slot,
    },
    PeerReturned {
        slot: Slot,
    },
    SeatReleased {
        slot: Slot,
        frame: Frame,
    },
    Reconnecting,
    Reconnected,
    RelayChanged {
        address: String,
    },
    DirectPath {
        slot: Slot,
        up: bool,
    },
    Desync {
        frame: Frame,
        slots: Vec<Slot>,
    },
    DesyncReport {
        frame: Frame,
        differences: Vec<String>,
    },
    ResyncRequired {
        frame: Frame,
    },
    ResyncFailed,
    ResumedFromSnapshot {
        frame: Frame,
    },
    ResumedFromStart,
    MatchEnded {
        frame: Frame,
        outcome: Option<Slot>,
    },
    Lobby {
        players: Vec<LobbyPlayer>,
        host: Option<Slot>,
    },
    Chat {
        /// Only a replay's messages have one.
        #[serde(skip_serializing_if = "Option::is_none")]
        frame: Option<Frame>,
        slot: Option<Slot>,
        text: String,
    },
    Paused {
        frame: Frame,
        slot: Slot,
    },
    Unpaused {
        frame: Frame,
        slot: Option<Slot>,
    },
    Speed {
        frame: Frame,
        percent: u32,
    },
    Kicked {
        frame: Frame,
        slots: Vec<Slot>,
    },
    PlayerJoined {
        slot: Slot,
        frame: Frame,
        name: String,
    },
    Saved {
        frame: Frame,
    },
    OrderRefused {
        order: String,
        detail: String,
    },
    Summary {
        slot: Option<Slot>,
        confirmed_frame: Frame,
        stalled_frames: u64,
        rollbacks: u64,
        input_delay: u32,
        commands_sent: u32,
        commands_executed: Vec<u32>,
        bytes_sent: u64,
        bytes_received: u64,
    },
    Verified {
        first_frame: Frame,
        end_frame: Frame,
        checksums: usize,
        cut_short: bool,
    },
}

impl Line {
    pub(crate) fn checksum(frame: Frame, checksum: Checksum) -> Self {
        Self::Checksum { frame, value: checksum.to_string() }
    }

    pub(crate) fn match_ended(frame: Frame, outcome: Option<&[u8]>) -> Self {
        Self::MatchEnded { frame, outcome: outcome.and_then(Round::winner) }
    }

    pub(crate) fn lobby(roster: &Roster) -> Self {
        let players = roster.players.iter().map(|player| LobbyPlayer {
            slot: player.slot,
            name: printable(&player.data),
            ready: player.is_ready,
        });
        Self::Lobby { players: players.collect(), host: roster.host }
    }

    pub(crate) fn order_refused(order: &str, detail: impl Display) -> Self {
        Self::OrderRefused { order: printable(order), detail: printable(format!("{detail:#}")) }
    }

    /// The line for a replay's marker, if it has one.
    pub(crate) fn of_marker(marker: &Marker) -> Option<Self> {
        let frame = marker.frame;
        Some(match marker.kind {
            MarkerKind::Paused { by, .. } => Self::Paused { frame, slot: by },
            MarkerKind::Unpaused { by, .. } => Self::Unpaused { frame, slot: by },
            MarkerKind::SpeedChanged { percent, .. } => Self::Speed { frame, percent },
            MarkerKind::PlayerKicked { slots, .. } => {
                Self::Kicked { frame, slots: slots.iter().collect() }
            }
            MarkerKind::Message { from, ref bytes, .. } => {
                Self::Chat { frame: Some(frame), slot: Some(from), text: printable(bytes) }
            }
            _ => return None,
        })
    }

    /// The line for an event, if it has one.
    pub(crate) fn of(event: Event) -> Option<Self> {
        Some(match event {
            Event::Joined { slot, .. } => Self::Joined { slot },
            Event::Refused { refusal, .. } => {
                Self::Refused { reason: refusal.reason.name(), detail: refusal.detail }
            }
            Event::Started => Self::Started,
            Event::Checksum { frame, checksum, .. } => Self::checksum(frame, checksum),
            Event::RunAheadChanged { frame, run_ahead_frames, .. } => {
                Self::RunAhead { frame, frames: run_ahead_frames }
            }
            Event::PeerLeft { slot, .. } => Self::PeerLeft { slot },
            Event::PeerReturned { slot, .. } => Self::PeerReturned { slot },
            Event::SeatReleased { slot, frame, .. } => Self::SeatReleased { slot, frame },
            Event::Reconnecting => Self::Reconnecting,
            Event::Reconnected => Self::Reconnected,
            Event::RelayChanged { address, .. } => Self::RelayChanged { address },
            Event::DirectPathChanged { slot, path, .. } => {
                Self::DirectPath { slot, up: path == DirectPath::Open }
            }
            Event::Desync { frame, blamed, .. } => {
                Self::Desync { frame, slots: blamed.iter().collect() }
            }
            Event::DesyncReport { report, .. } => Self::DesyncReport {
                frame: report.frame,
                differences: report
                    .differences::<Round>()
                    .iter()
                    .map(ToString::to_string)
                    .collect(),
            },
            Event::ResyncRequired { frame, .. } => Self::ResyncRequired { frame },
            Event::ResyncFailed => Self::ResyncFailed,
            Event::ResumedFromSnapshot { frame, .. } => Self::ResumedFromSnapshot { frame },
            Event::ResumedFromStart => Self::ResumedFromStart,
            Event::MatchEnded { frame, outcome, .. } => {
                Self::match_ended(frame, outcome.as_deref())
            }
            Event::Message { from, bytes, .. } => {
                Self::Chat { frame: None, slot: from, text: printable(bytes) }
            }
            Event::Paused { frame, by, .. } => Self::Paused { frame, slot: by },
            Event::Unpaused { frame, by, .. } => Self::Unpaused { frame, slot: by },
            Event::SpeedChanged { frame, percent, .. } => Self::Speed { frame, percent },
            Event::PlayerJoined { slot, frame, data, .. } => {
                Self::PlayerJoined { slot, frame, name: printable(data) }
            }
            _ => return None,
        })
    }

    /// Standard output is flushed at the end of each line.
    pub(crate) fn print(&self) -> Result<()> {
        writeln!(io::stdout(), "{}", serde_json::to_string(self)?)
            .context("cannot write to standard output")
    }
}
