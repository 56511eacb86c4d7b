//! The real program, run to its end or kept serving.

use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command};

use serde_json::Value;

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_lockstep-server");

pub(crate) fn program(args: &[&str]) -> Command {
    command_without_settings(PROGRAM, args)
}

/// It inherits none of the relay's variables from the shell that runs the tests.
pub(crate) fn command_without_settings(executable: &str, args: &[&str]) -> Command {
    let mut command = Command::new(executable);
    for (name, _) in
        std::env::vars_os().filter(|it| it.0.to_string_lossy().starts_with("LOCKSTEP_"))
    {
        command.env_remove(name);
    }
    command.args(args);
    command
}

/// Standard output on success, and standard error on failure.
pub(crate) fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// A serving process, which is killed when this is dropped.
pub(crate) struct Process {
    pub(crate) address: SocketAddr,
    pub(crate) admin: SocketAddr,
    #[cfg_attr(not(feature = "web"), expect(dead_code))]
    pub(crate) web: Option<SocketAddr>,
    /// What it has logged until it listened.
    pub(crate) start_log: String,
    child: Child,
    #[cfg_attr(not(unix), expect(dead_code, reason = "it keeps the pipe open"))]
    log: BufReader<PipeReader>,
}

impl Process {
    pub(crate) fn start(args: &[&str]) -> Self {
        Self::start_at("127.0.0.1:0", args)
    }

    pub(crate) fn start_at(address: &str, args: &[&str]) -> Self {
        Self::start_logging_to(std::io::pipe().unwrap(), address, args)
    }

    pub(crate) fn start_with(command: Command) -> Self {
        Self::spawn(command, std::io::pipe().unwrap(), "127.0.0.1:0")
    }

    pub(crate) fn start_logging_to(
        pipe: (PipeReader, PipeWriter),
        address: &str,
        args: &[&str],
    ) -> Self {
        Self::spawn(program(args), pipe, address)
    }

    fn spawn(mut command: Command, (log, stderr): (PipeReader, PipeWriter), address: &str) -> Self {
        let child = command
            .args(["--listen", address, "--admin-listen", "127.0.0.1:0", "--log-format", "json"])
            .env("LOCKSTEP_SESSION_START_DELAY_MS", "20")
            .env("LOCKSTEP_SESSION_SIM_RATE_HZ", "120")
            .env("LOCKSTEP_SESSION_CHECKSUM_INTERVAL_FRAMES", "10")
            .stderr(stderr)
            .spawn()
            .unwrap();
        let serves_web = command.get_args().any(|it| it == "--web-listen");
        // It holds the pipe open, which would hide the program's end.
        drop(command);
        let (mut log, mut start_log) = (BufReader::new(log), String::new());
        let mut logged = |field: &str| {
            let mut lines = log.by_ref().lines().map(Result::unwrap);
            let address = lines.find_map(|line| {
                start_log += &format!("{line}\n");
                serde_json::from_str::<Value>(&line).expect(&line)[field].as_str()?.parse().ok()
            });
            address.expect("the program ended before it listened")
        };
        let web = serves_web.then(|| logged("web_address"));
        let (admin, address) = (logged("admin_address"), logged("address"));
        Self { address, admin, web, start_log, child, log }
    }

    /// Reads the log up to a line that has `text`.
    #[cfg(unix)]
    pub(crate) fn await_log(&mut self, text: &str) {
        let mut lines = self.log.by_ref().lines().map(Result::unwrap);
        assert!(self.start_log.contains(text) || lines.any(|line| line.contains(text)));
    }

    /// Closes the reading end of the program's standard error.
    #[cfg(unix)]
    pub(crate) fn close_log(&mut self) {
        self.log = BufReader::new(std::io::pipe().unwrap().0);
    }

    /// The status and the body of an admin route.
    pub(crate) fn get(&self, path: &str) -> (u16, String) {
        self.request(&format!("GET {path} HTTP/1.0"))
    }

    /// The same for a request with this head.
    pub(crate) fn request(&self, head: &str) -> (u16, String) {
        let (mut stream, mut response) = (TcpStream::connect(self.admin).unwrap(), String::new());
        stream.set_read_timeout(Some(crate::player::PATIENCE)).unwrap();
        write!(stream, "{head}\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
    }

    pub(crate) fn metric(&self, name: &str) -> u64 {
        let (_, text) = self.get("/metrics");
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.expect(name).parse().unwrap()
    }

    #[cfg(unix)]
    pub(crate) fn terminate(&self) {
        let kill = format!("kill -TERM {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Waits for the exit without reading the log, and returns whether it was clean.
    #[cfg(unix)]
    pub(crate) fn exits_cleanly(&mut self) -> bool {
        crate::player::wait_until(|| self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().success()
    }

    /// Waits for a clean exit, and returns what was logged after the start.
    #[cfg(unix)]
    pub(crate) fn wait(mut self) -> String {
        let is_clean = self.exits_cleanly();
        let log = std::io::read_to_string(&mut self.log).unwrap();
        assert!(is_clean, "{log}");
        log
    }

    /// Sets one of the process's soft limits, as `prlimit` names it.
    #[cfg(target_os = "linux")]
    pub(crate) fn limit(&self, resource: &str, value: impl std::fmt::Display) {
        let args = [format!("--pid={}", self.child.id()), format!("--{resource}={value}:")];
        run(Command::new("prlimit").args(args)).unwrap();
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn open_descriptors(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap().count()
    }

    /// A figure in kB from the kernel's account of the process.
    #[cfg(target_os = "linux")]
    pub(crate) fn memory_kb(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
