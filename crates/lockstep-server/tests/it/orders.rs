//! The admin routes that end a match and kick a player.

use lockstep_client::{Client, Options, RefusalReason};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::fixture;
use crate::player::{Player, finish, play_to, play_until};
use crate::process::{Process, program, run};
use crate::results::{Endpoint, ok, start_in};

const SECRET: &str = "an-example-secret-of-32-bytes-or-more";

fn file_with(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn post(server: &Process, path: &str, authorization: &str) -> u16 {
    server.request(&format!("POST {path} HTTP/1.0\r\nAuthorization: {authorization}")).0
}

fn order(server: &Process, path: &str) -> u16 {
    post(server, path, &format!("Bearer {SECRET}"))
}

fn session_of(player: &Player) -> String {
    format!("/sessions/{}", player.client.match_info().unwrap().id)
}

#[test]
fn an_operator_kicks_a_player_and_ends_the_match_which_has_a_result() {
    let (home, endpoint) = (tempfile::tempdir().unwrap(), Endpoint::new(ok));
    std::fs::write(home.path().join("admin"), format!("\u{feff}{SECRET}\r\n\r\n")).unwrap();
    let server =
        start_in(home.path(), &["--admin-secret-file", "admin", "--result-url", &endpoint.url]);
    let join =
        |()| Player::new(Client::join(server.address, "arena", Options::default().players(3)));
    let mut players = [(); 3].map(join);
    play_to(&mut players, 10);
    let session = session_of(&players[0]);

    let kick = format!("{session}/slots/{}/kick", players[2].client.slot().unwrap().index());
    assert_eq!([order(&server, &kick), order(&server, &kick)], [200, 404]);
    play_until(&mut players[2..], Player::has_ended);
    assert_eq!(players[2].refusal.as_ref().unwrap().reason, RefusalReason::Kicked);
    let frame = players[0].client.frame().0 + 30;
    play_to(&mut players[..2], frame);

    assert_eq!(order(&server, &format!("{session}/end")), 200);
    play_until(&mut players, Player::has_ended);
    let result = endpoint.requests(1)[0].json();
    assert!(session.ends_with(result["id"].as_str().unwrap()));
    assert_eq!(result["outcome"], Value::Null);
    assert_eq!(order(&server, &format!("{session}/end")), 404);
}

#[test]
fn without_the_secret_or_with_a_bad_order_the_match_goes_on() {
    let secret = file_with(SECRET);
    let guarded = ["--admin-secret-file", secret.path().to_str().unwrap()];
    for (args, status) in [(&guarded[..], 401), (&[], 403)] {
        let server = Process::start(args);
        let mut players = Player::pair(server.address, "arena");
        play_to(&mut players, 10);
        let session = session_of(&players[0]);
        let wrong = [&SECRET[1..], &format!("{SECRET}x"), ""].map(|it| format!("Bearer {it}"));
        for path in [format!("{session}/end"), format!("{session}/slots/0/kick")] {
            for shown in
                wrong.iter().map(String::as_str).chain([SECRET, &format!("Basic {SECRET}")])
            {
                assert_eq!(post(&server, &path, shown), status, "{shown}");
            }
            assert_eq!(server.request(&format!("POST {path} HTTP/1.0")).0, status);
        }
        for (path, expected) in [
            (format!("{session}0/end"), 400),
            (format!("{session}/slots/128/kick"), 400),
            (format!("{session}/slots/ada/kick"), 400),
            (format!("{session}/slots/127/kick"), 404),
            (format!("/sessions/{:032}/end", 0), 404),
            (format!("/sessions/{:032}/slots/0/kick", 0), 404),
        ] {
            assert_eq!(
                order(&server, &path),
                if args.is_empty() { 403 } else { expected },
                "{path}"
            );
        }
        finish(&mut players, 30);
    }
}

#[test]
fn a_match_that_is_being_recovered_takes_no_order_yet() {
    let (secret, key) = (file_with(SECRET), fixture("v1.key"));
    let patient = "--set=session.recovery_wait_ms=60000";
    let args =
        ["--admin-secret-file", secret.path().to_str().unwrap(), "--key-file", &key, patient];
    let server = Process::start(&args);
    let address = server.address.to_string();
    let mut players = Player::pair(server.address, "arena");
    play_to(&mut players, 10);
    drop(server);

    let server = Process::start_at(&address, &args);
    play_until(&mut players[..1], |_| server.get("/sessions").1.contains("recovering"));
    for route in ["end", "slots/0/kick"] {
        assert_eq!(order(&server, &format!("{}/{route}", session_of(&players[0]))), 409);
    }
}

#[test]
fn a_secret_that_is_short_or_fits_no_header_is_refused_and_not_quoted() {
    for (text, why) in [("hush", "at least 32"), (&format!("hush\n{SECRET}"), "one word")] {
        let (secret, mut command) = (file_with(text), program(&["--listen", "127.0.0.1:0"]));
        let error = run(command.arg("--admin-secret-file").arg(secret.path())).unwrap_err();
        assert!(error.contains(why) && !error.contains("hush"), "{error}");
    }
}
