//! The matches that a release and today's code must be able to play together.

use std::path::Path;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use lockstep_client::{Frame, Pacing};
use serde_json::{Value, from_value};

use super::build::Build;
use super::live_match::{BotId, LiveMatch};
use crate::e2e::verdict::ensure_commands_ran_once;
use crate::process::Process;

/// The length of a match that is played to its end. It is a frame with a checksum.
const LAST_FRAME: Frame = Frame(420);
/// The last frame of a bot that is to be killed, so that its match never ends before its scenario.
const FAR_OFF: Frame = Frame(100_000);
/// How far a match must move on to show that it is running.
const STRETCH_FRAMES: u32 = 60;

/// What the scenarios under one pacing have in common.
struct Scenarios<'a> {
    old: &'a Build,
    new: &'a Build,
    pacing: Pacing,
    folder: &'a Path,
}

/// Plays every scenario under both pacings. Each leaves its files in a subfolder of `folder`.
pub(super) fn play_all(old: &Build, new: &Build, folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("cannot clear {}", folder.display()))?;
    }
    // A match spends most of its time waiting for the clock, so the pacings run side by side.
    thread::scope(|scope| {
        let threads = [Pacing::Rollback, Pacing::RunAhead]
            .map(|pacing| scope.spawn(move || Scenarios { old, new, pacing, folder }.play()));
        threads.into_iter().try_for_each(|thread| thread.join().expect("a scenario panicked"))
    })
}

impl Scenarios<'_> {
    fn play(&self) -> Result<()> {
        let Self { old, new, .. } = *self;
        let four_players = ["players_per_session = 4"];
        let with_substitutes =
            ["snapshot_late_join = true", "input_substitution_grace_frames = 60"];
        for relay in [old, new] {
            self.run("whole-match", relay, &four_players, |live| self.whole_match(live))?;
            self.run("late-spectators", relay, &four_players, |live| self.late_spectators(live))?;
            for (from, to) in [(old, new), (new, old)] {
                let name = format!("{}-seat-to-{}-bot", from.name, to.name);
                self.run(&name, relay, &with_substitutes, |live| hand_over(live, from, to))?;
            }
        }
        self.run("roster", new, &four_players, |live| self.roster(live))?;
        self.run("upgrade", old, &four_players, |live| self.upgrade(live))
    }

    fn run(
        &self,
        name: &str,
        relay: &Build,
        settings: &[&str],
        scenario: impl FnOnce(&mut LiveMatch) -> Result<()>,
    ) -> Result<()> {
        let name = format!("{}/{}-relay/{name}", self.pacing, relay.name);
        let folder = self.folder.join(&name);
        LiveMatch::host(&folder, relay, self.pacing, settings)
            .and_then(|mut live| scenario(&mut live))
            .with_context(|| format!("{name} (logs in {})", folder.display()))?;
        println!("ok: {name}");
        Ok(())
    }

    /// Old and new players play to the end. Every command runs once, and today's demo verifies the
    /// replays that the relay and an old player have recorded.
    fn whole_match(&self, live: &mut LiveMatch) -> Result<()> {
        live.add_bot(self.old, LAST_FRAME, "--record old-bot.replay")?;
        for build in [self.new, self.old, self.new] {
            live.add_bot(build, LAST_FRAME, "")?;
        }
        live.wait_until("the bots to finish", |it| it.bots().all(Process::has_exited))?;

        let mut summaries = Vec::new();
        for bot in live.bots() {
            ensure!(bot.frame() == LAST_FRAME, "{} left at frame {}", bot.name, bot.frame());
            summaries.push(bot.events("summary").next().context("a bot printed no summary")?);
        }
        summaries.sort_by_key(|summary| summary["slot"].as_u64());
        let column = |field: &str| summaries.iter().map(|it| it[field].clone()).collect::<Value>();
        let sent: Vec<u32> = from_value(column("commands_sent"))?;
        let ran: Vec<Vec<u32>> = from_value(column("commands_executed"))?;
        ensure!(!sent.contains(&0), "a slot sent no command: {sent:?}");
        ensure_commands_ran_once(&sent, &ran)?;

        let relays_replay = live.wait_for_replay(|replay| !replay.is_cut_short())?;
        live.verify_replay(self.new, &relays_replay, LAST_FRAME)?;
        // A player's recording may stop a few frames short of the last one that it confirmed.
        live.verify_replay(self.new, Path::new("old-bot.replay"), LAST_FRAME - STRETCH_FRAMES)
    }

    /// An old and a new spectator join a running match, and catch up from its history.
    fn late_spectators(&self, live: &mut LiveMatch) -> Result<()> {
        self.start_mixed_match(live)?;
        self.add_late_spectators(live).map(drop)
    }

    /// An old player is told plainly why it cannot enter a session with a roster.
    fn roster(&self, live: &mut LiveMatch) -> Result<()> {
        let host = live.add_bot(self.new, FAR_OFF, "--lobby")?;
        live.wait_until("the host to join", |it| it[host].count("joined") > 0)?;
        let old = live.add_bot(self.old, FAR_OFF, "")?;
        let ending = live.wait_until("the old bot to exit", |it| it[old].has_exited());
        let said =
            format!("{:#}", ending.err().context("the old bot has exited without an error")?);
        ensure!(
            said.contains("`rosters`; update the game"),
            "the old bot was not told why: {said}"
        );
        Ok(())
    }

    /// The old relay is killed in mid-match, and the new one rebuilds the match from its players.
    fn upgrade(&self, live: &mut LiveMatch) -> Result<()> {
        self.start_mixed_match(live)?;
        live.replace_relay(self.new)?;
        live.wait_until("the players to reconnect", |it| {
            it.bots().all(|bot| bot.count("reconnected") > 0)
        })?;
        live.play_on(STRETCH_FRAMES)?;
        for bot in live.bots() {
            ensure!(bot.count("joined") == 1, "{} lost its seat, and joined anew", bot.name);
        }

        // The spectators and the replay both need the frames from before the upgrade.
        let frame = self.add_late_spectators(live)?;
        let replay = live.wait_for_replay(|replay| replay.end_frame() > frame)?;
        live.verify_replay(self.new, &replay, frame)
    }

    /// Seats two old and two new players, and lets them play. Under run-ahead they play until the
    /// relay has changed the run-ahead, which all must do at the same frame.
    fn start_mixed_match(&self, live: &mut LiveMatch) -> Result<()> {
        for build in [self.old, self.new, self.old, self.new] {
            live.add_bot(build, FAR_OFF, "")?;
        }
        if self.pacing == Pacing::RunAhead {
            let changes: Vec<_> = live.wait_for("the run-ahead to change", |it| {
                // The first event gives the value that the match starts with.
                it.bots().map(|bot| bot.events("run_ahead").nth(1).cloned()).collect()
            })?;
            let are_same = changes.iter().all(|change| *change == changes[0]);
            ensure!(
                are_same,
                "the players changed the run-ahead differently: {}",
                Value::from(changes)
            );
        }
        live.play_on(2 * STRETCH_FRAMES).map(drop)
    }

    /// Returns a frame on which the spectators have agreed with the players.
    fn add_late_spectators(&self, live: &mut LiveMatch) -> Result<Frame> {
        for build in [self.old, self.new] {
            live.add_bot(build, FAR_OFF, "--spectate")?;
        }
        live.play_on(STRETCH_FRAMES)
    }
}

/// Both players are of the build `from`, so any snapshot is that build's. A spectator of the build
/// `to` starts from one. Then a player is killed, the relay fills in for it, and a bot of the build
/// `to` takes its seat with its token.
fn hand_over(live: &mut LiveMatch, from: &Build, to: &Build) -> Result<()> {
    // The padding makes a snapshot take many datagrams.
    let leaver = live.add_bot(from, FAR_OFF, "--state-bytes 20000 --resume-file seat.token")?;
    let stayer = live.add_bot(from, FAR_OFF, "--state-bytes 20000")?;
    live.play_on(2 * STRETCH_FRAMES)?;
    add_bot_by_snapshot(live, to, "--spectate")?;

    let slot = slot_of(&live[leaver])?;
    live.kill(leaver);
    live.play_on(2 * STRETCH_FRAMES)?;
    let heir = add_bot_by_snapshot(live, to, "--resume-file seat.token")?;
    let taken = slot_of(&live[heir])?;
    ensure!(taken == slot, "the token of slot {slot} gave slot {taken}");
    live.wait_until("the seat to be played again", |it| it[stayer].count("peer_returned") > 0)?;
    live.play_on(STRETCH_FRAMES).map(drop)
}

fn add_bot_by_snapshot(live: &mut LiveMatch, build: &Build, flags: &str) -> Result<BotId> {
    let id = live.add_bot(build, FAR_OFF, flags)?;
    live.play_on(STRETCH_FRAMES)?;
    let bot = &live[id];
    ensure!(bot.count("resumed_from_snapshot") > 0, "{} got no snapshot", bot.name);
    Ok(id)
}

fn slot_of(bot: &Process) -> Result<u64> {
    let slot = bot.events("joined").last().and_then(|joined| joined["slot"].as_u64());
    slot.with_context(|| format!("{} has no seat", bot.name))
}
