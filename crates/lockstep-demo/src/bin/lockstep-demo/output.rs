//! The JSON lines on standard output. Scripts rely on every name here. All else goes to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use lockstep_client::{Checksum, Event, Frame, Slot};
use lockstep_demo::Arena;
use serde::Serialize;

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that fails.
pub(crate) fn remark(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

#[derive(Debug, Serialize)]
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
            Event::Desync { frame, blamed, .. } => {
                Self::Desync { frame, slots: blamed.iter().collect() }
            }
            Event::DesyncReport { report, .. } => Self::DesyncReport {
                frame: report.frame,
                differences: report
                    .differences::<Arena>()
                    .iter()
                    .map(ToString::to_string)
                    .collect(),
            },
            Event::ResyncRequired { frame, .. } => Self::ResyncRequired { frame },
            Event::ResyncFailed => Self::ResyncFailed,
            Event::ResumedFromSnapshot { frame, .. } => Self::ResumedFromSnapshot { frame },
            Event::ResumedFromStart => Self::ResumedFromStart,
            Event::MatchEnded { frame, .. } => Self::MatchEnded { frame },
            _ => return None,
        })
    }

    /// Standard output is flushed at the end of each line.
    pub(crate) fn print(&self) -> Result<()> {
        writeln!(io::stdout(), "{}", serde_json::to_string(self)?)
            .context("cannot write to standard output")
    }
}
