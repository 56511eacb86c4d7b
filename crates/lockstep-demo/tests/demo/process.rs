//! Runs the server and the demo as child processes, and reads what they print.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// Only a process that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(90);
const PLAY_ON_FRAMES: u64 = 180;
const CHECKSUM_INTERVAL_FRAMES: u64 = 60;
const SECRET_FILE: &str = "ticket.secret";

/// The server's program, beside the demo's. Selected like this, it has the features that
/// `cargo test --workspace` gave it, so it is not built again.
static SERVER: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args("build --quiet --workspace --bin lockstep-server --test demo".split(' '));
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // ring would be built again if it saw the variables that describe this test's package.
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    assert!(cargo.status().unwrap().success(), "the server does not build");
    Path::new(env!("CARGO_BIN_EXE_lockstep-demo")).with_file_name("lockstep-server")
});

/// A child that prints JSON lines. Dropping it kills it.
pub(crate) struct Process {
    child: Child,
    incoming: Receiver<String>,
    lines: Vec<Value>,
    deadline: Instant,
}

impl Process {
    fn new(child: Child, output: impl Read + Send + 'static) -> Self {
        let (sender, incoming) = mpsc::channel();
        std::thread::spawn(move || {
            BufReader::new(output)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self { child, incoming, lines: Vec::new(), deadline: Instant::now() + PATIENCE }
    }

    fn demo(configure: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lockstep-demo"));
        configure(&mut command).stdin(Stdio::piped());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stdout = child.stdout.take().unwrap();
        Self::new(child, stdout)
    }

    /// Waits for the next line that `is_wanted`, or else for the end of the output.
    fn read_until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Option<Value> {
        loop {
            let text = match self
                .incoming
                .recv_timeout(self.deadline.saturating_duration_since(Instant::now()))
            {
                Err(RecvTimeoutError::Timeout) => {
                    panic!("the process hangs after {:?}", self.lines)
                }
                text => text.ok()?,
            };
            let line: Value =
                serde_json::from_str(&text).unwrap_or_else(|_| panic!("{text:?} is not JSON"));
            self.lines.push(line.clone());
            if is_wanted(&line) {
                return Some(line);
            }
        }
    }

    pub(crate) fn wait_for(&mut self, event: &str) -> Value {
        self.read_until(|line| line["event"] == event)
            .unwrap_or_else(|| panic!("no {event} in {:?}", self.lines))
    }

    pub(crate) fn wait_for_frame(&mut self, frame: u64) {
        while self.wait_for("checksum")["frame"].as_u64() < Some(frame) {}
    }

    /// The first line of this `event` that `is_wanted`, whether it has come already or is yet to.
    pub(crate) fn find(&mut self, event: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let is_wanted = |line: &Value| line["event"] == event && is_wanted(line);
        let earlier = self.lines.iter().find(|line| is_wanted(line)).cloned();
        earlier
            .or_else(|| self.read_until(is_wanted))
            .unwrap_or_else(|| panic!("no such {event} in {:?}", self.lines))
    }

    /// The first line of this `event`, whether it has come already or is yet to.
    pub(crate) fn first(&mut self, event: &str) -> Value {
        self.find(event, |_| true)
    }

    pub(crate) fn order(&mut self, line: &str) {
        self.type_bytes(format!("{line}\n").as_bytes());
    }

    pub(crate) fn type_bytes(&mut self, bytes: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub(crate) fn close_input(&mut self) {
        self.child.stdin = None;
    }

    pub(crate) fn finish(mut self) -> Finished {
        self.read_until(|_| false);
        let stderr = std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap();
        Finished {
            code: self.child.wait().unwrap().code(),
            lines: std::mem::take(&mut self.lines),
            stderr,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    code: Option<i32>,
    lines: Vec<Value>,
    pub(crate) stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn succeeded(self) -> Self {
        assert!(self.code == Some(0), "{self:?}");
        self
    }

    #[track_caller]
    pub(crate) fn failed_with(&self, cause: &str) {
        assert!(self.code == Some(1) && self.stderr.contains(cause), "{self:?}");
    }

    pub(crate) fn all(&self, event: &str) -> Vec<&Value> {
        self.lines.iter().filter(|line| line["event"] == event).collect()
    }

    #[track_caller]
    pub(crate) fn only(&self, event: &str) -> &Value {
        let [line] = self.all(event)[..] else { panic!("not one {event} in {self:?}") };
        line
    }

    /// The latest checksum for each frame.
    pub(crate) fn checksums(&self) -> BTreeMap<u64, &str> {
        let lines = self.all("checksum").into_iter();
        lines
            .map(|line| (line["frame"].as_u64().unwrap(), line["value"].as_str().unwrap()))
            .collect()
    }
}

/// The server's program on a loopback port, with a folder for its files and its bots'.
pub(crate) struct Relay {
    process: Option<Process>,
    address: String,
    folder: TempDir,
}

impl Relay {
    /// `session` has lines of the `[session]` table. Matches run at 240 Hz, to be over soon.
    pub(crate) fn start(session: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let config =
            format!("[session]\nsim_rate_hz = 240\nstart_delay_ms = 100\n{}", session.join("\n"));
        std::fs::write(folder.path().join("config.toml"), config).unwrap();
        let mut relay = Self { process: None, address: "127.0.0.1:0".into(), folder };
        relay.restart();
        relay
    }

    pub(crate) fn requiring_tickets() -> Self {
        let mut relay = Self::start(&[]);
        relay.kill();
        std::fs::write(relay.path(SECRET_FILE), "an example secret of 32 bytes or more").unwrap();
        relay.restart();
        relay
    }

    /// A player's ticket for the bots' session.
    pub(crate) fn mint(&self, identity: &str) -> String {
        let mut command = Command::new(&*SERVER);
        command.current_dir(&self.folder).args([
            "mint-ticket",
            "--ticket-secret-file",
            SECRET_FILE,
        ]);
        let output = command.args(["--session", "test", "--identity", identity]).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) fn kill(&mut self) {
        self.process = None;
    }

    pub(crate) fn restart(&mut self) {
        let mut command = Command::new(&*SERVER);
        command.current_dir(&self.folder).args(["--listen", &self.address, "--log-format", "json"]);
        command.args([
            "--config",
            "config.toml",
            "--key-file",
            "server.key",
            "--replay-dir",
            "replays",
        ]);
        if self.path(SECRET_FILE).exists() {
            command.args(["--ticket-secret-file", SECRET_FILE]);
        }
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let log = child.stderr.take().unwrap();
        let mut process = Process::new(child, log);
        let line = process.read_until(|line| line["message"] == "listening").unwrap();
        self.address = line["address"].as_str().unwrap().into();
        self.process = Some(process);
    }

    /// A bot in this relay's folder, with `flags` split at spaces.
    pub(crate) fn bot(&self, flags: &str) -> Process {
        self.bot_with(flags.split_whitespace())
    }

    /// A bot that takes orders and loses 5% of its datagrams. It is in the session once this returns.
    pub(crate) fn player(&self, name: &str, flags: &str) -> Process {
        let seed: u32 = name.bytes().map(u32::from).sum();
        let mut bot = self.bot(&format!("--control --loss 5 --name {name} --seed {seed} {flags}"));
        bot.wait_for("joined");
        bot
    }

    pub(crate) fn bot_with(&self, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Process {
        let fixed = ["bot", "--server", &self.address, "--session", "test"];
        Process::demo(|command| command.current_dir(&self.folder).args(fixed).args(flags))
    }

    /// One bot per seed.
    pub(crate) fn bots(&self, count: u32, flags: &str) -> Vec<Process> {
        (0..count).map(|seed| self.bot(&format!("--seed {seed} {flags}"))).collect()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Waits until the one replay in the folder has been finished.
    pub(crate) fn replay(&self) -> PathBuf {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let paths: Vec<_> =
                self.path("replays").read_dir().unwrap().map(|it| it.unwrap().path()).collect();
            let [path] = &paths[..] else { panic!("not one replay in {paths:?}") };
            if lockstep_client::Replay::parse(&std::fs::read(path).unwrap())
                .is_ok_and(|it| !it.is_cut_short())
            {
                return path.clone();
            }
            assert!(Instant::now() < deadline, "the replay was never finished");
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

pub(crate) fn verify(replay: &Path) -> Finished {
    Process::demo(|command| command.arg("replay").arg(replay).arg("--verify")).finish()
}

/// Waits for the bots, all of which must succeed and end on the same checksum at `last_frame`.
pub(crate) fn finish_together(
    bots: impl IntoIterator<Item = Process>,
    last_frame: u64,
) -> Vec<Finished> {
    let bots: Vec<_> = bots.into_iter().map(|bot| bot.finish().succeeded()).collect();
    for bot in &bots {
        assert_eq!(
            bot.checksums().pop_last(),
            Some((last_frame, bots[0].checksums()[&last_frame]))
        );
        assert_eq!(
            bot.only("summary")["commands_executed"],
            bots[0].only("summary")["commands_executed"]
        );
    }
    bots
}

/// Has the bots quit once all have a checksum for a frame some way past `frame`. They must succeed, and
/// be in sync.
pub(crate) fn play_on_and_quit<const N: usize>(
    mut bots: [Process; N],
    frame: &Value,
) -> [Finished; N] {
    let goal =
        (frame.as_u64().unwrap() + PLAY_ON_FRAMES).next_multiple_of(CHECKSUM_INTERVAL_FRAMES);
    for bot in &mut bots {
        bot.find("checksum", |line| line["frame"] == goal);
    }
    bots.iter_mut().for_each(|bot| bot.order("quit"));
    let bots = bots.map(|bot| bot.finish().succeeded());
    assert_in_sync(&bots);
    bots
}

/// No bot has a checksum that another contradicts, or was told of a desync.
pub(crate) fn assert_in_sync(bots: &[Finished]) {
    let mut agreed = BTreeMap::new();
    for bot in bots {
        assert_eq!(bot.all("desync"), [] as [&Value; 0]);
        for (frame, checksum) in bot.checksums() {
            assert_eq!(*agreed.entry(frame).or_insert(checksum), checksum, "frame {frame}");
        }
    }
}

/// The game counted every command that this player sent, and no more.
pub(crate) fn assert_commands_ran_once(bot: &Finished) {
    let summary = bot.only("summary");
    let slot = summary["slot"].as_u64().unwrap() as usize;
    assert!(summary["commands_sent"].as_u64() > Some(0), "{summary}");
    assert_eq!(summary["commands_executed"][slot], summary["commands_sent"]);
}
