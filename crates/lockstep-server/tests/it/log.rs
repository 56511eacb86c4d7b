//! The real program with a log that takes nothing.

use std::io::{self, Write};

use crate::player::{Player, finish};
use crate::process::Process;

fn hosts_a_match_and_stops(mut server: Process) {
    finish(&mut Player::pair(server.address, "arena"), 30);
    assert_eq!(server.get("/healthz").0, 200);
    server.terminate();
    assert!(server.exits_cleanly());
}

#[test]
fn a_closed_log_costs_no_match() {
    let mut server = Process::start(&[]);
    server.close_log();
    hosts_a_match_and_stops(server);
}

#[test]
fn a_log_that_nobody_reads_costs_no_match_and_holds_up_no_exit() {
    let (log, mut filler) = io::pipe().unwrap();
    let server = Process::start_logging_to((log, filler.try_clone().unwrap()), "127.0.0.1:0", &[]);
    // It fills the pipe, and ends when that closes.
    std::thread::spawn(move || while filler.write_all(b".").is_ok() {});
    hosts_a_match_and_stops(server);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_changes_no_exit_code() {
    for (setting, code) in [("session.seat_hold_ms=0", 0), ("session.zzz=0", 1)] {
        let mut command = crate::process::program(&["--print-config", "--set", setting]);
        let output = command.stderr(std::fs::File::create("/dev/full").unwrap()).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{setting}");
    }
}
