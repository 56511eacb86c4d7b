//! `Server` on loopback sockets.

use std::net::SocketAddr;
use std::sync::{Mutex, mpsc};

use lockstep_client::{Client, Frame, Game, Options, Playback, Save};
use lockstep_proto::replay::Replay;
use lockstep_server::{
    KickError, RefereeError, RefusalReason, SecretKey, Server, ServerError, load_or_create_key,
};

use crate::player::{LAST_SUM, Player, Sum, finish, play_to, play_until, quick_config};

fn bind(address: &str) -> Server {
    Server::bind(address.parse().unwrap(), quick_config(), &SecretKey::from_secret([1; 32]))
        .unwrap()
}

#[test]
fn a_match_is_played_over_ipv6() {
    let server = bind("[::1]:0").spawn().unwrap();
    finish(&mut Player::pair(server.local_addr(), "arena"), 30);
    assert_eq!(server.handle().stats().matches_started, 1);
}

#[tokio::test]
async fn it_runs_as_a_task_until_it_is_drained() {
    let server = bind("127.0.0.1:0");
    let (address, handle) = (server.local_addr(), server.handle());
    let task = tokio::spawn(server.run());
    tokio::task::spawn_blocking(move || {
        let mut lobby = [Player::join(address, "arena")];
        play_until(&mut lobby, Player::is_answered);
        handle.drain();
        play_until(&mut lobby, Player::has_ended);
        assert_eq!(lobby[0].refusal.as_ref().unwrap().reason, RefusalReason::Draining);
    })
    .await
    .unwrap();
    task.await.unwrap().unwrap();
}

#[test]
fn a_taken_address_is_named() {
    let server = bind("127.0.0.1:0");
    let address: SocketAddr = server.local_addr();
    let error =
        Server::bind(address, quick_config(), &SecretKey::from_secret([1; 32])).unwrap_err();
    assert!(matches!(error, ServerError::Bind { .. }));
    assert!(error.to_string().contains(&address.to_string()));
}

#[test]
fn a_stop_flushes_the_replay_and_interrupts_the_referee() {
    let (dir, (report, results)) = (tempfile::tempdir().unwrap(), mpsc::channel());
    let server = bind("127.0.0.1:0").record_replays(dir.path()).unwrap();
    let server = server
        .referee(|_| Some(Sum::default()), move |it| report.send(it).unwrap())
        .spawn()
        .unwrap();
    let mut players = Player::pair(server.local_addr(), "../../arena");
    play_to(&mut players, 40);
    drop(server);

    let result = results.try_recv().unwrap();
    let file = std::fs::read(dir.path().join(format!("{}.replay", result.setup.info.id))).unwrap();
    let replay = Replay::parse(&file).unwrap();
    assert!(replay.is_cut_short() && replay.end_frame() > Frame::ZERO);
    assert_eq!((result.frame, result.state), (replay.end_frame(), Err(RefereeError::Interrupted)));
}

#[test]
fn after_a_restart_a_match_whose_replay_is_finished_is_not_revived() {
    let (dir, key) = (tempfile::tempdir().unwrap(), SecretKey::from_secret([1; 32]));
    let start = |address| {
        let mut config = quick_config();
        (config.limits.link_timeout_ms, config.session.seat_hold_ms) = (1000, 0);
        Server::bind(address, config, &key).unwrap().record_replays(&dir).unwrap().spawn().unwrap()
    };
    let first = start("127.0.0.1:0".parse().unwrap());
    let address = first.local_addr();
    let mut players = Player::pair(address, "arena");
    play_to(&mut players, 20);
    // Both games hang until the match has ended without them, and the relay has restarted.
    crate::player::wait_until(|| first.handle().stats().matches_ended == 1);
    drop(first);

    let _second = start(address);
    play_until(&mut players, Player::has_ended);
    for player in players {
        assert_eq!(player.refusal.unwrap().reason, RefusalReason::MatchOver);
    }
}

#[test]
fn after_a_restart_the_referee_plays_the_match_from_its_start() {
    let (first, (report, results)) = (bind("127.0.0.1:0").spawn().unwrap(), mpsc::channel());
    let address = first.local_addr();
    let mut players = Player::pair(address, "arena");
    play_to(&mut players, 60);
    drop(first);

    let second = bind(&address.to_string())
        .referee(|_| Some(Sum::default()), move |it| report.send(it).unwrap());
    let _second = second.spawn().unwrap();
    finish(&mut players, 60);
    let result = results.recv().unwrap();
    assert!(result.setup.recovered && result.frame >= Frame(120));
    assert_eq!(result.state.unwrap().frames, result.frame.0);
}

#[test]
fn a_declining_stuck_or_panicking_referee_costs_no_match_and_no_other_referee() {
    let (report, results) = mpsc::channel();
    let (release, stuck) = mpsc::channel::<()>();
    let stuck = Mutex::new(stuck);
    let new_game = move |setup: &lockstep_server::MatchSetup| match setup.game_version.as_str() {
        "declined" => None,
        "stuck" => stuck.lock().unwrap().recv().ok().map(|()| Sum::default()),
        "panics" => Some(Sum { panics_at: Some(Frame(5)), ..Sum::default() }),
        _ => Some(Sum::default()),
    };
    let server =
        bind("127.0.0.1:0").referee(new_game, move |it| report.send(it).unwrap()).spawn().unwrap();
    for key in ["declined", "stuck", "panics", "sound"] {
        let options = Options::default().players(1).game_version(key);
        finish(&mut [Player::new(Client::join(server.local_addr(), key, options))], 30);
    }

    let mut done: Vec<_> =
        results.iter().take(2).map(|it| (it.setup.session_key, it.state.map(|_| ()))).collect();
    done.sort_by(|a, b| a.0.cmp(&b.0));
    assert_eq!(done, [("panics".into(), Err(RefereeError::Panicked)), ("sound".into(), Ok(()))]);
    release.send(()).unwrap();
    let late = results.recv().unwrap();
    assert_eq!(late.state.unwrap().frames, late.frame.0);
}

#[test]
fn a_backend_kicks_a_player_and_gets_the_outcome_which_the_referee_and_the_replay_confirm() {
    let dir = tempfile::tempdir().unwrap();
    let ((report, outcomes), (judge, results)) = (mpsc::channel(), mpsc::channel());
    let server = bind("127.0.0.1:0")
        .referee(|_| Some(Sum::default()), move |it| judge.send(it).unwrap())
        .report_outcomes(move |end| report.send((end.setup.info.id, end.outcome)).unwrap());
    let server = server.unwrap().record_replays(dir.path()).unwrap().spawn().unwrap();
    let map = Save::of(&Sum { frames: LAST_SUM - 300, ..Sum::default() });
    let join = |_| {
        Client::join(
            server.local_addr(),
            "arena",
            Options::default().players(3).start_from(map.clone()),
        )
    };
    let mut players = [(); 3].map(join).map(Player::new);
    play_to(&mut players, 10);

    let (id, slot) =
        (players[2].client.match_info().unwrap().id, players[2].client.slot().unwrap());
    server.handle().kick(id, slot).unwrap();
    assert!(matches!(server.handle().kick(id, slot), Err(KickError::NoSuchPlayer)));
    play_until(&mut players, Player::has_ended);
    assert_eq!(players[2].refusal.as_ref().unwrap().reason, RefusalReason::Kicked);

    let (ended, Some(outcome)) = outcomes.recv().unwrap() else { panic!("there is no outcome") };
    assert_eq!((ended, outcome.frame, outcome.agreed.len()), (id, Frame(300), 2));
    assert_eq!(Some(&outcome.bytes[..]), players[0].client.outcome());
    assert_eq!(results.recv().unwrap().state.unwrap().outcome().unwrap(), outcome.bytes);

    drop(server);
    let file = dir
        .path()
        .read_dir()
        .unwrap()
        .flatten()
        .map(|it| it.path())
        .find(|it| it.extension().is_some_and(|it| it == "replay"));
    let replay = Replay::parse(&std::fs::read(file.unwrap()).unwrap()).unwrap();
    assert_eq!(replay.outcome(), Some(&outcome));
    let mut game = Sum::default();
    Playback::new(replay, &mut game).unwrap().verify(&mut game).unwrap();
    assert_eq!(game, players[0].game);
}

#[test]
fn a_key_file_is_created_once_and_privately() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("server.key");
    let keys: Vec<_> = std::thread::scope(|scope| {
        let racers =
            [(); 4].map(|()| scope.spawn(|| load_or_create_key(&path).unwrap().public_key()));
        racers.map(|racer| racer.join().unwrap()).into()
    });
    assert!(keys.iter().all(|key| *key == keys[0]));
    assert_ne!(load_or_create_key(dir.path().join("other.key")).unwrap().public_key(), keys[0]);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);
}

#[test]
fn the_key_file_format_is_pinned_and_a_bad_file_is_kept_and_not_quoted() {
    let text = std::fs::read_to_string(crate::fixture("v1.key")).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let load = |text: &str| {
        std::fs::write(&file, text).unwrap();
        let key = load_or_create_key(&file);
        assert_eq!(std::fs::read_to_string(&file).unwrap(), text);
        key.map(|key| key.public_key()).map_err(|error| error.to_string())
    };
    let expected = SecretKey::from_secret(std::array::from_fn(|at| at as u8)).public_key();
    assert_eq!(load(&text), Ok(expected));
    assert_eq!(load(&format!("\u{feff}{}\r\n\r\n", text.trim())), Ok(expected));
    for (bad, why) in [
        ("", "holds no key"),
        (&text[..60], "64 hexadecimal"),
        (&text.replace("v1", "v2"), "later release"),
    ] {
        let error = load(bad).unwrap_err();
        assert!(error.contains(why) && !error.contains("0a0b0c"), "{error}");
    }
}
