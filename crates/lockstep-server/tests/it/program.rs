//! The real program under real clients.

use std::fs;

use lockstep_client::{Client, Frame, Options, RefusalReason};
use lockstep_proto::replay::Replay;
use serde_json::Value;

use crate::fixture;
use crate::player::{Player, finish, play_to, play_until, wait_until};
use crate::process::{Process, program, run};

#[test]
fn the_admin_routes_show_a_match_but_not_its_key() {
    let server = Process::start(&[]);
    let mut players = Player::pair(server.address, "hush-hush");
    play_to(&mut players, 20);

    assert_eq!(
        (server.get("/healthz").0, server.get("/readyz").0, server.get("/").0),
        (200, 200, 404)
    );
    assert_eq!(server.metric("lockstep_connections"), 2);
    assert_eq!(server.metric("lockstep_matches_started_total"), 1);
    let (_, list) = server.get("/sessions");
    let session = &serde_json::from_str::<Value>(&list).unwrap()[0];
    assert_eq!(session["id"], players[0].client.match_info().unwrap().id.to_string());
    assert_eq!((&session["phase"], &session["connected_players"]), (&"running".into(), &2.into()));
    assert!(!(list + &server.get("/metrics").1).contains("hush"));
}

#[test]
fn a_minted_ticket_and_the_printed_key_get_a_client_in() {
    let (secret, key) = (tempfile::NamedTempFile::new().unwrap(), fixture("v1.key"));
    fs::write(&secret, "\u{feff}an example secret of 32 bytes or more\r\n").unwrap();
    let secret = secret.path().to_str().unwrap();
    let server = Process::start(&["--ticket-secret-file", secret, "--key-file", &key]);
    assert!(server.start_log.contains("tickets are required"), "{}", server.start_log);
    assert!(Process::start(&[]).start_log.contains("anyone can join"));
    let mint =
        ["mint-ticket", "--ticket-secret-file", secret, "--session", "arena", "--identity", "ada"];
    let public_key = run(&mut program(&["public-key", "--key-file", &key])).unwrap();
    let options = Options::default()
        .ticket(run(&mut program(&mint)).unwrap())
        .server_key(public_key.parse().unwrap());

    let mut players = [
        Player::new(Client::join(server.address, "arena", options)),
        Player::join(server.address, "arena"),
    ];
    play_until(&mut players, Player::is_answered);
    assert_eq!(
        players.map(|it| it.refusal.map(|it| it.reason)),
        [None, Some(RefusalReason::BadTicket)]
    );
    assert_eq!(server.metric("lockstep_refusals_total{reason=\"bad-ticket\"}"), 1);
    let config = run(&mut program(&["--print-config", "--ticket-secret-file", secret])).unwrap();
    assert!(!config.contains("secret"));
}

#[test]
fn a_match_that_outlives_a_crash_has_one_whole_replay() {
    let dir = tempfile::tempdir().unwrap();
    let args = ["--replay-dir", dir.path().to_str().unwrap(), "--key-file", &fixture("v1.key")];
    let server = Process::start(&args);
    let address = server.address.to_string();
    let mut players = Player::pair(server.address, "arena");
    play_to(&mut players, 150);
    let path = dir.path().join(format!("{}.replay", players[0].client.match_info().unwrap().id));
    let read = || Replay::parse(&fs::read(&path).ok()?).ok();
    wait_until(|| read().is_some_and(|replay| replay.end_frame() > Frame::ZERO));
    drop(server);

    let server = Process::start_at(&address, &args);
    finish(&mut players, 150);
    wait_until(|| read().is_some_and(|replay| !replay.is_cut_short()));

    let replay = read().unwrap();
    assert_eq!(server.metric("lockstep_matches_recovered_total"), 1);
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
    assert!(replay.first_frame() == Frame::ZERO && replay.end_frame() >= Frame(300));
    let checkpoints = replay.checkpoints();
    assert!(checkpoints[0].frame < Frame(150) && checkpoints.last().unwrap().frame > Frame(200));
    assert!(checkpoints.iter().all(|it| players[0].checksums[&it.frame] == it.checksum));
}

#[test]
fn a_replay_is_described_without_the_game() {
    let describe = |name| run(&mut program(&["describe-replay", &fixture(name)]));
    assert_eq!(
        describe("v1.replay").unwrap(),
        fs::read_to_string(fixture("v1.replay.txt")).unwrap()
    );
    assert!(describe("v1.toml").unwrap_err().contains("not a lockstep replay"));
}

#[test]
fn an_unusable_path_is_named_at_the_start() {
    let under_a_file = fixture("v1.key/below");
    for flag in ["--replay-dir", "--key-file", "--ticket-secret-file", "--config"] {
        let error =
            run(&mut program(&["--listen", "127.0.0.1:0", flag, &under_a_file])).unwrap_err();
        assert!(error.contains("below"), "{error}");
    }
}

#[cfg(unix)]
#[test]
fn sigterm_lets_a_match_finish_and_its_players_reconnect() {
    let dir = tempfile::tempdir().unwrap();
    let server = Process::start(&["--replay-dir", dir.path().to_str().unwrap()]);
    let mut players = Player::pair(server.address, "hush-hush");
    play_to(&mut players, 30);
    server.terminate();
    wait_until(|| server.get("/readyz").0 == 503);
    assert_eq!(server.get("/healthz").0, 200);

    let mut newcomer = [Player::join(server.address, "other")];
    play_until(&mut newcomer, Player::has_ended);
    assert_eq!(newcomer[0].refusal.as_ref().unwrap().reason, RefusalReason::Draining);

    let [stays, crashes] = players;
    let token = crashes.client.token().unwrap().clone();
    crashes.client.disconnect();
    let mut players =
        [stays, Player::new(Client::resume(server.address, &token, Options::default()))];
    finish(&mut players, 100);

    let log = server.wait();
    assert!(log.contains("match ended") && !log.contains("before the drain is over"), "{log}");
    assert!(!log.contains("hush"), "{log}");
    let file = fs::read_dir(&dir).unwrap().next().unwrap().unwrap().path();
    assert!(!Replay::parse(&fs::read(file).unwrap()).unwrap().is_cut_short());
}

#[cfg(unix)]
#[test]
fn a_drain_ends_at_its_deadline_or_at_a_second_signal() {
    for (timeout, second_signal) in [("0", false), ("600", true)] {
        let server = Process::start(&["--drain-timeout-secs", timeout]);
        let mut players = Player::pair(server.address, "arena");
        play_to(&mut players, 10);
        server.terminate();
        if second_signal {
            wait_until(|| server.get("/readyz").0 == 503);
            server.terminate();
        }
        assert!(server.wait().contains("before the drain is over"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn junk_from_a_thousand_ports_costs_no_match_no_memory_and_no_log() {
    use std::collections::HashSet;
    use std::net::UdpSocket;

    use rand_chacha::ChaCha8Rng;
    use rand_chacha::rand_core::{Rng, SeedableRng};

    let server = Process::start(&[]);
    let mut players = Player::pair(server.address, "arena");
    play_to(&mut players, 20);
    let dropped = || server.metric("lockstep_datagrams_dropped_total");
    let before_kb = server.memory_kb("VmRSS");

    // Besides its junk, each port opens ten handshakes that it never follows up.
    let (sink, mut hello) = (UdpSocket::bind("127.0.0.1:0").unwrap(), vec![0; 1500]);
    Player::join(sink.local_addr().unwrap(), "arena").step();
    let len = sink.recv(&mut hello).unwrap();
    hello.truncate(len);

    let (mut rng, mut ports, mut junk) = (ChaCha8Rng::seed_from_u64(6), HashSet::new(), [0; 1500]);
    while ports.len() < 1000 {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        if !ports.insert(socket.local_addr().unwrap().port()) {
            continue;
        }
        (0..10).for_each(|_| _ = socket.send_to(&hello, server.address).unwrap());
        // The kernel may drop some, so the port goes on until the relay has counted its hundred.
        let mut send = |count| {
            for _ in 0..count {
                let junk = &mut junk[..rng.next_u32() as usize % 1500];
                rng.fill_bytes(junk);
                socket.send_to(junk, server.address).unwrap();
            }
        };
        send(100);
        wait_until(|| {
            let missing = (100 * ports.len() as u64).saturating_sub(dropped());
            send(missing);
            missing == 0
        });
        players.iter_mut().for_each(Player::step);
    }
    finish(&mut players, 60);

    let (growth_kb, dropped) = (server.memory_kb("VmHWM").saturating_sub(before_kb), dropped());
    println!(
        "the relay counted {dropped} junk datagrams; its RSS of {before_kb} kB grew by at most {growth_kb} kB"
    );
    assert!(growth_kb < 20_000 && dropped >= 100_000);
    server.terminate();
    assert!(server.wait().lines().count() < 10);
}

#[cfg(not(feature = "web"))]
#[test]
fn a_build_that_cannot_serve_browsers_says_how_to_get_one() {
    let args = ["--listen", "127.0.0.1:0", "--web-listen", "127.0.0.1:0"];
    let error = run(&mut program(&args)).unwrap_err();
    assert!(error.contains("build it with `--features web`"), "{error}");
}
