//! What each client saw of a match, as a table and as a verdict.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use comfy_table::{CellAlignment, Table, presets};
use lockstep_client::{Checksum, Client, Event, Frame, Monitor, Slot};
use lockstep_demo::Flawed;
use lockstep_server::Config;

use super::verdict::{ensure_commands_ran_once, ensure_same_checksums};

/// A match that confirms no frame for this long has failed.
pub(super) const STALL_LIMIT: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub(super) struct Row {
    slot: Option<Slot>,
    monitor: Monitor,
    checksums: BTreeMap<Frame, Checksum>,
    desync: Option<Frame>,
    commands_sent: u32,
    commands_executed: Vec<u32>,
}

impl Row {
    pub(super) fn new<'a>(
        client: &Client<Flawed>,
        events: impl IntoIterator<Item = &'a Event>,
        commands_sent: u32,
        commands_executed: Vec<u32>,
    ) -> Self {
        let (mut checksums, mut desync) = (BTreeMap::new(), None);
        for event in events {
            match *event {
                Event::Checksum { frame, checksum, .. } => checksums.extend([(frame, checksum)]),
                Event::Desync { frame, .. } => desync = desync.or(Some(frame)),
                _ => {}
            }
        }
        Self {
            slot: client.slot(),
            monitor: client.monitor(),
            checksums,
            desync,
            commands_sent,
            commands_executed,
        }
    }
}

#[derive(Debug)]
pub(super) struct Report {
    last_frame: Frame,
    checksum_frames: Vec<Frame>,
    /// By slot.
    rows: Vec<Row>,
    /// What went wrong that the rows do not show.
    pub(super) failure: Option<anyhow::Error>,
}

impl Report {
    pub(super) fn new(config: &Config, last_frame: Frame) -> Self {
        let frames = (0..=last_frame.0).step_by(config.session.checksum_interval_frames as usize);
        Self {
            last_frame,
            checksum_frames: frames.skip(1).map(Frame).collect(),
            rows: Vec::new(),
            failure: None,
        }
    }

    pub(super) fn add(&mut self, row: Row) {
        self.rows.insert(self.rows.partition_point(|other| other.slot < row.slot), row);
    }

    pub(super) fn table(&self) -> Table {
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        table.set_header([
            "slot",
            "frames",
            "rollbacks",
            "stalls",
            "delay",
            "bytes out",
            "bytes in",
            "final checksum",
        ]);
        for Row { slot, monitor, checksums, .. } in &self.rows {
            let checksum = self.checksum_frames.last().and_then(|frame| checksums.get(frame));
            table.add_row([
                slot.map_or("-".into(), |slot| slot.to_string()),
                monitor.confirmed_frame.to_string(),
                monitor.engine.rollbacks.to_string(),
                monitor.stalled_frames.to_string(),
                monitor.input_delay_frames.to_string(),
                monitor.network.bytes_sent.to_string(),
                monitor.network.bytes_received.to_string(),
                checksum.map_or("-".into(), ToString::to_string),
            ]);
        }
        table.column_iter_mut().for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        table
    }

    /// Fails on any disagreement, and otherwise returns how many checksums each client has.
    pub(super) fn judge(self) -> Result<usize> {
        self.failure.map_or(Ok(()), Err)?;
        ensure_same_checksums(self.rows.iter().map(|row| &row.checksums))?;
        for frame in &self.checksum_frames {
            let is_reached = self.rows.iter().all(|row| row.checksums.contains_key(frame));
            ensure!(is_reached, "the match stalled before frame {frame}");
        }
        for (slot, row) in self.rows.iter().enumerate() {
            let confirmed = row.monitor.confirmed_frame;
            ensure!(confirmed >= self.last_frame, "slot {slot} stalled at frame {confirmed}");
            if let Some(frame) = row.desync {
                bail!("the server reported a desync at frame {frame}");
            }
        }
        let sent: Vec<_> = self.rows.iter().map(|row| row.commands_sent).collect();
        ensure_commands_ran_once(&sent, self.rows.iter().map(|row| &row.commands_executed))?;
        Ok(self.checksum_frames.len())
    }
}
