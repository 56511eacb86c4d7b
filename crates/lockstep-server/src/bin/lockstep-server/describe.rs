//! Says what a replay holds, without the game.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use lockstep_core::{Frame, Status};
use lockstep_proto::history::History;
use lockstep_proto::replay::Replay;
use lockstep_server::files;

/// What one slot did in the match.
#[derive(Debug, Clone, Default)]
struct Tally {
    played: u32,
    substituted: u32,
    commands: usize,
    left_at: Option<Frame>,
}

pub(crate) fn describe(path: &Path) -> Result<String> {
    let read = || -> Result<_> { Ok(Replay::parse(&files::read_replay(path)?)?) };
    let replay = read().with_context(|| format!("cannot read {path:?}"))?;
    let (info, rules) = (replay.match_info(), &replay.match_info().rules);
    let (first, end) = (replay.first_frame(), replay.end_frame());
    let seconds = rules.sim_rate_hz.duration_of(end.since(first)).as_secs_f64();

    let mut out = String::new();
    writeln!(out, "match         {}", info.id)?;
    writeln!(out, "game version  {:?}", replay.game_version())?;
    writeln!(out, "pacing        {} at {}", rules.pacing, rules.sim_rate_hz)?;
    writeln!(out, "seed          {}", info.seed)?;
    writeln!(out, "settings      {} bytes", info.settings.len())?;
    writeln!(out, "frames        {first} to {end} ({seconds:.1} s)")?;
    writeln!(out, "checksums     {}", replay.checkpoints().len())?;
    if let Some(last) = replay.checkpoints().last() {
        writeln!(out, "last checksum {} at frame {}", last.checksum, last.frame)?;
    }
    writeln!(out, "ending        {}", if replay.is_cut_short() { "cut short" } else { "whole" })?;
    writeln!(out, "\nslot   played  substituted  commands  left at")?;
    for (slot, tally) in replay.history().map(tally).unwrap_or_default().into_iter().enumerate() {
        let Tally { played, substituted, commands, left_at } = tally;
        let left_at = left_at.map_or("-".into(), |frame| frame.to_string());
        writeln!(out, "{slot:>4} {played:>8} {substituted:>12} {commands:>9} {left_at:>8}")?;
    }
    Ok(out)
}

fn tally(history: &History) -> Vec<Tally> {
    let mut tallies = vec![Tally::default(); history.tracks().len()];
    history.reader(history.start()).read(history, history.complete(), |slot, frame, input| {
        let tally = &mut tallies[slot.index()];
        tally.commands += input.commands().count();
        match input.status() {
            Status::Present => tally.played += 1,
            Status::Gone => tally.left_at = Some(frame),
            _ => tally.substituted += 1,
        }
    });
    tallies
}
