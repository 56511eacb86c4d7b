//! One match between real processes on loopback: a relay and bots, each of either build.
//!
//! A scenario acts and then waits for a condition, so a slow machine only makes it take longer.
//! Every wait also fails as soon as a process fails or two checksums differ.

use std::fs;
use std::ops::Index;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use lockstep_client::{Frame, Pacing, Replay};

use super::build::Build;
use crate::e2e::verdict::ensure_same_checksums;
use crate::process::Process;

/// Only a match that is stuck makes one wait take this long.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Matches run fast, to be over soon. A restarted relay waits for every player, however slow.
const SESSION: &str = "\
[session]
sim_rate_hz = 120
start_delay_ms = 100
checksum_interval_frames = 30
recovery_wait_ms = 60000
";
/// A path bad enough for rollbacks, resent inputs and a change of the run-ahead.
const BOT: &str = "bot --session compat --latency 40 --jitter 5 --loss 2";
const RELAY: &str =
    "--config config.toml --key-file server.key --replay-dir replays --log-format json";

/// A bot of a [`LiveMatch`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct BotId(usize);

/// Dropping it kills its processes.
#[derive(Debug)]
pub(super) struct LiveMatch {
    folder: PathBuf,
    /// The relay's.
    address: String,
    relay: Option<Process>,
    /// By [`BotId`]. A bot that was killed is `None`.
    bots: Vec<Option<Process>>,
}

impl LiveMatch {
    /// Starts a relay in `folder`, which is new. `settings` are more lines for its `[session]`.
    pub(super) fn host(
        folder: &Path,
        relay: &Build,
        pacing: Pacing,
        settings: &[&str],
    ) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let config = format!("{SESSION}pacing = \"{pacing}\"\n{}\n", settings.join("\n"));
        fs::write(folder.join("config.toml"), config)?;
        let address = "127.0.0.1:0".into();
        let mut live = Self { folder: folder.into(), address, relay: None, bots: Vec::new() };
        live.replace_relay(relay)?;
        Ok(live)
    }

    /// Kills the relay, and starts `build`'s with the same address, key file and replay folder.
    pub(super) fn replace_relay(&mut self, build: &Build) -> Result<()> {
        self.relay = None;
        let mut command = build.relay();
        command.args(RELAY.split(' ')).args(["--listen", &self.address]);
        let name = format!("{}-relay", build.name);
        self.relay = Some(Process::start(name, &mut command, &self.folder)?);
        self.address = self
            .wait_for("the relay to listen", |it| it.relay.as_ref()?.address().map(String::from))?;
        Ok(())
    }

    /// Starts a bot that leaves at `last_frame`. `flags` are split at spaces.
    pub(super) fn add_bot(
        &mut self,
        build: &Build,
        last_frame: Frame,
        flags: &str,
    ) -> Result<BotId> {
        let id = self.bots.len();
        let args = format!("{BOT} --server {} --seed {id} --frames {last_frame}", self.address);
        let mut command = build.demo();
        command.args(args.split(' ')).args(flags.split_whitespace());
        let name = format!("{}-bot-{id}", build.name);
        self.bots.push(Some(Process::start(name, &mut command, &self.folder)?));
        Ok(BotId(id))
    }

    pub(super) fn kill(&mut self, bot: BotId) {
        self.bots[bot.0] = None;
    }

    /// The bots that have not been killed.
    pub(super) fn bots(&self) -> impl Iterator<Item = &Process> {
        self.bots.iter().flatten()
    }

    /// Waits until every bot has a checksum for one frame that is at least `frames` past the
    /// latest so far, and returns that frame.
    pub(super) fn play_on(&mut self, frames: u32) -> Result<Frame> {
        self.poll()?;
        let goal = self.bots().map(Process::frame).max().unwrap_or_default() + frames;
        self.wait_for(&format!("every bot to reach frame {goal}"), |it| {
            let checksums: Vec<_> = it.bots().map(Process::checksums).collect();
            let mut frames = checksums.first()?.range(goal..).map(|(&frame, _)| frame);
            frames.find(|frame| checksums.iter().all(|bot| bot.contains_key(frame)))
        })
    }

    /// Waits until the relay has written a replay from frame 0 that `is_ready`, and returns its path.
    pub(super) fn wait_for_replay(
        &mut self,
        is_ready: impl Fn(&Replay) -> bool,
    ) -> Result<PathBuf> {
        self.wait_for("a replay from the relay that today's crates can read", |it| {
            let mut paths =
                it.folder.join("replays").read_dir().ok()?.flatten().map(|it| it.path());
            let path = paths.find(|path| path.extension().is_some_and(|it| it == "replay"))?;
            let replay = Replay::parse(&fs::read(&path).ok()?).ok()?;
            (replay.first_frame() == Frame::ZERO && is_ready(&replay)).then_some(path)
        })
    }

    /// Has `build`'s demo play a replay, which must give the bots' checksums up to `frame`.
    pub(super) fn verify_replay(&mut self, build: &Build, path: &Path, frame: Frame) -> Result<()> {
        let name = format!("verify-{}", path.file_stem().unwrap_or_default().display());
        let mut command = build.demo();
        command.args(["replay", "--verify"]).arg(path);
        // As one of the bots, it is polled and has its checksums compared with theirs.
        let demo = BotId(self.bots.len());
        self.bots.push(Some(Process::start(name, &mut command, &self.folder)?));
        self.wait_until("the replay to be verified", |it| it[demo].has_exited())?;
        let (name, end) = (&self[demo].name, self[demo].frame());
        ensure!(end >= frame, "{name} ends at frame {end}, before frame {frame}");
        self.kill(demo);
        Ok(())
    }

    pub(super) fn wait_until(&mut self, what: &str, is_so: impl Fn(&Self) -> bool) -> Result<()> {
        self.wait_for(what, |it| is_so(it).then_some(()))
    }

    /// Waits until `find` finds something. `what` completes "waiting for".
    pub(super) fn wait_for<T>(
        &mut self,
        what: &str,
        find: impl Fn(&Self) -> Option<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            self.poll().with_context(|| format!("while waiting for {what}"))?;
            if let Some(found) = find(self) {
                return Ok(found);
            }
            if Instant::now() > deadline {
                let bots: Vec<_> = self
                    .bots()
                    .map(|bot| format!("{} at frame {}", bot.name, bot.frame()))
                    .collect();
                bail!("gave up waiting for {what} after {PATIENCE:?}, with [{}]", bots.join(", "));
            }
            sleep(POLL_INTERVAL);
        }
    }

    fn poll(&mut self) -> Result<()> {
        for process in self.relay.iter_mut().chain(self.bots.iter_mut().flatten()) {
            process.poll()?;
        }
        ensure_same_checksums(&self.bots().map(Process::checksums).collect::<Vec<_>>())?;
        for bot in self.bots() {
            if let Some(desync) = bot.events("desync").next() {
                bail!("the relay told {} of a desync: {desync}", bot.name);
            }
        }
        Ok(())
    }
}

impl Index<BotId> for LiveMatch {
    type Output = Process;

    fn index(&self, bot: BotId) -> &Process {
        self.bots[bot.0].as_ref().expect("a scenario does not ask about a bot that it has killed")
    }
}
