//! Real programs with `--standby`.
#![cfg(unix)]

use std::path::Path;

use lockstep_client::{Event, Frame, Replay};

use crate::player::{Player, finish, play_to, play_until, wait_until};
use crate::process::{Process, program, run};

fn relay(dir: &Path, key: &str, more: &[&str]) -> Process {
    let (key, replays) = (dir.join(key), dir.join("replays"));
    let files = ["--key-file", key.to_str().unwrap(), "--replay-dir", replays.to_str().unwrap()];
    Process::start(&[&files, more].concat())
}

fn has_standby(player: &Player) -> bool {
    player.client.token().is_some_and(|it| it.to_text().starts_with("lockstep-seat-2:"))
}

#[test]
fn a_match_and_its_replay_go_on_at_the_standby_after_either_signal() {
    for is_killed in [true, false] {
        let dir = tempfile::tempdir().unwrap();
        let standby = relay(dir.path(), "key", &[]);
        let name = format!("localhost:{}", standby.address.port());
        let first = relay(dir.path(), "key", &["--standby", &name]);
        wait_until(|| first.metric("lockstep_standby_ready") == 1);
        let mut players = Player::pair(first.address, "moving");
        play_to(&mut players, 120);
        assert!(players.iter().all(has_standby));

        let first = (!is_killed).then_some(first).inspect(Process::terminate);
        let address = standby.address.to_string();
        play_until(&mut players, |player| {
            player
                .events
                .iter()
                .any(|it| matches!(it, Event::RelayChanged { address: to, .. } if *to == address))
        });
        finish(&mut players, 120);
        if let Some(log) = first.map(Process::wait) {
            assert!(
                log.contains("moved to another relay") && !log.contains("match ended"),
                "{log}"
            );
        }
        assert_eq!(standby.metric("lockstep_sessions_moved_in_total"), 1);

        let id = players[0].client.match_info().unwrap().id;
        let path = dir.path().join(format!("replays/{id}.replay"));
        let read = || Replay::parse(&std::fs::read(&path).unwrap()).unwrap();
        wait_until(|| !read().is_cut_short());
        let history = read().history().cloned().unwrap();
        assert_eq!(history.start(), Frame::ZERO);
        assert!(history.complete() >= players[0].client.confirmed_frame());
    }
}

#[test]
fn a_standby_that_cannot_stand_by_is_logged_and_the_drain_is_as_ever() {
    let dir = tempfile::tempdir().unwrap();
    let other_key = relay(dir.path(), "other", &[]);
    let full = relay(dir.path(), "key", &["--set", "limits.max_sessions=1"]);
    let mut occupant = [Player::join(full.address, "taken")];
    play_until(&mut occupant, Player::is_answered);
    let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    for (address, cause) in [
        (other_key.address, "has another key"),
        (full.address, "is full"),
        (silent.local_addr().unwrap(), "does not answer"),
    ] {
        let mut first = relay(dir.path(), "key", &["--standby", &address.to_string()]);
        first.await_log(cause);
        let mut players = Player::pair(first.address, "staying");
        play_to(&mut players, 30);
        first.terminate();
        finish(&mut players, 60);
        assert!(first.wait().contains("match ended"));
        occupant[0].step();
    }
}

#[test]
fn a_standby_that_clients_could_not_use_is_refused_with_the_cause() {
    for (args, cause) in [
        (&["--standby", "127.0.0.1:7777"][..], "--key-file"),
        (&["--key-file", "k", "--standby", "relay2"], "a host and a UDP port"),
        (&["--key-file", "k", "--standby", "0.0.0.0:7777"], "an address that they can reach"),
        (
            &["--key-file", "k", "--standby", "127.0.0.1:1", "--standby-web-url", "relay2"],
            "a URL like",
        ),
    ] {
        let error = run(&mut program(args)).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
