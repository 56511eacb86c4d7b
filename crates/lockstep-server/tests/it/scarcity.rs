//! The real program, short of file descriptors.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use lockstep_client::Frame;
use lockstep_proto::replay::Replay;

use crate::player::{PATIENCE, Player, finish, play_to, wait_until};
use crate::process::Process;

/// Waits until the one replay in `dir` is finished, and returns the frames that it has.
fn whole_replay(dir: &Path) -> std::ops::Range<Frame> {
    let read = || {
        let path = fs::read_dir(dir).unwrap().next()?.unwrap().path();
        Replay::parse(&fs::read(path).unwrap()).ok().filter(|it| !it.is_cut_short())
    };
    wait_until(|| read().is_some());
    read().map(|replay| replay.first_frame()..replay.end_frame()).unwrap()
}

#[test]
fn more_idle_admin_connections_than_descriptors_cost_no_probe_and_no_replay() {
    let dir = tempfile::tempdir().unwrap();
    let server = Process::start(&["--replay-dir", dir.path().to_str().unwrap()]);
    server.limit("nofile", 100);
    let mut players = Player::pair(server.address, "arena");
    play_to(&mut players, 20);

    let idle: Vec<_> = (0..120).map(|_| TcpStream::connect(server.admin).unwrap()).collect();
    assert_eq!(server.get("/healthz").0, 200);
    assert!(server.open_descriptors() < 60);
    finish(&mut players, 120);
    assert!(whole_replay(dir.path()).end >= Frame(140));
    assert_eq!(server.metric("lockstep_replays_failed_total"), 0);
    drop(idle);
}

#[test]
fn an_admin_connection_that_never_finishes_its_request_is_closed() {
    let server = Process::start(&[]);
    let streams = ["", "GET /healthz HTTP/1.1\r\nHost: "].map(|sent| {
        let mut stream = TcpStream::connect(server.admin).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(sent.as_bytes()).unwrap();
        stream
    });
    for mut stream in streams {
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_replay_outlasts_a_time_without_descriptors() {
    let dir = tempfile::tempdir().unwrap();
    let server = Process::start(&["--replay-dir", dir.path().to_str().unwrap()]);
    let mut players = Player::pair(server.address, "arena");
    play_to(&mut players, 20);

    server.limit("nofile", 3);
    finish(&mut players, 120);
    server.limit("nofile", 100);
    let frames = whole_replay(dir.path());
    assert!(frames.start == Frame::ZERO && frames.end >= Frame(140));
    assert_eq!(server.metric("lockstep_replays_failed_total"), 0);
}
