//! The bot's orders as people type them, those that are refused, and hostile names and chat.

use serde_json::{Value, json};

use crate::process::{Process, Relay, finish_together, play_on_and_quit, verify};

#[track_caller]
fn assert_refused(bot: &mut Process, order: &str, cause: &str) {
    bot.order(order);
    let line = bot.wait_for("order_refused");
    assert!(order.starts_with(line["order"].as_str().unwrap()), "{line}");
    assert!(line["detail"].as_str().unwrap().contains(cause), "{line}");
}

#[test]
fn orders_are_taken_as_typed_and_show_in_the_replay() {
    let relay = Relay::start(&[]);
    let [mut ada, mut bo] = ["ada", "bo"].map(|name| relay.player(name, ""));
    ada.wait_for_frame(60);
    ada.type_bytes(b"\xef\xbb\xbf\r\n  \r\n SAY  Hello  there \r\nSpeed\t200%\r\n");
    assert_eq!(bo.first("chat"), json!({"event": "chat", "slot": 0, "text": "Hello  there"}));
    let speed = bo.first("speed");
    assert_eq!(speed["percent"], 200);

    let [ada, _] = play_on_and_quit([ada, bo], &speed["frame"]);
    assert_eq!(ada.only("speed"), &speed);
    assert_eq!([ada.all("chat"), ada.all("order_refused")].concat(), [] as [&Value; 0]);
    let replay = verify(&relay.replay()).succeeded();
    assert_eq!(replay.only("speed"), &speed);
    assert_eq!(replay.only("chat")["text"], "Hello  there");
}

#[test]
fn an_early_order_waits_for_the_session_and_the_end_of_input_stops_nothing() {
    let relay = Relay::start(&[]);
    let mut bot = relay.bot("--control --lobby --frames 120 --loss 5");
    bot.type_bytes(b"start");
    bot.close_input();
    assert!(finish_together([bot], 120)[0].all("order_refused").is_empty());
}

#[test]
fn a_refused_order_names_its_cause_and_the_bot_plays_on() {
    let relay = Relay::start(&[]);
    let mut ada = relay.player("ada", "--latency 50");
    assert_refused(&mut ada, "pause", "not running");
    assert_refused(&mut ada, "save early", "has not started");
    let bo = relay.player("bo", "");
    ada.wait_for_frame(60);
    for (order, cause) in [
        ("dance", "no such order"),
        ("quit now", "takes nothing"),
        ("say", "needs a text"),
        (&format!("say {}", "a".repeat(2000)), "the limit is 1024"),
        (&format!("say {}", "a".repeat(20_000)), "at most 8192 bytes"),
        ("speed fast", "whole percentage"),
        ("speed 1000", "from 25% to 400%"),
        ("kick 200", "a slot's number"),
        ("kick 0", "cannot kick itself"),
        ("start", "has started"),
        ("unpause", "not paused"),
        ("rematch", "has not ended"),
        ("save missing/file", "missing"),
    ] {
        assert_refused(&mut ada, order, cause);
    }
    // The second leaves before the first is granted, so it is the relay that denies it.
    ada.order("pause\nPAUSE");
    assert_eq!(ada.wait_for("order_refused")["order"], "PAUSE");
    let paused = ada.first("paused");
    ada.order("unpause");
    play_on_and_quit([ada, bo], &paused["frame"]);
}

#[test]
fn a_session_without_new_flags_has_no_roster_and_refuses_orders() {
    let relay = Relay::start(&[]);
    let mut plain = relay.bot("--frames 100000");
    plain.wait_for("joined");
    let mut bo = relay.player("bo", "");
    bo.wait_for_frame(60);
    assert_refused(&mut bo, "pause", "has not allowed");
    bo.order("quit");
    assert!(bo.finish().succeeded().all("lobby").is_empty());
}

#[test]
#[cfg(unix)]
fn hostile_names_and_chat_stay_text() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let relay = Relay::start(&[]);
    let mut ada = relay.player("ada", "--lobby");
    let name = b"\"}\n{\x1b[2J\xff\xc2\x9b";
    let mut eve = relay.bot_with([&b"--control"[..], b"--name", name].map(OsStr::from_bytes));
    eve.type_bytes(b"say \x1b]0;x\x07\r\x00\xe2\x80\xae\xc3\xa9\\\n\x1b[2J\n");

    let lobby = ada.find("lobby", |line| line["players"][1].is_object());
    assert_eq!(lobby["players"][1]["name"], "\"}�{�[2J��");
    assert_eq!(ada.first("chat")["text"], "�]0;x����é\\");
    assert_eq!(eve.first("order_refused")["order"], "�[2J");
}
