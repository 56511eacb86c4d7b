//! The life of a match between real processes that lose 5% of their datagrams: its lobby, a pause, a
//! newcomer, its end and a rematch.

use std::time::Duration;

use serde_json::{Value, json};

use crate::process::{
    Process, Relay, assert_commands_ran_once, assert_in_sync, play_on_and_quit, verify,
};

/// Waits until the bot's lobby has exactly these players, all of them ready.
fn wait_for_lobby(bot: &mut Process, players: &[(u32, &str)]) -> Value {
    let player = |(slot, name): &(u32, &str)| json!({"slot": slot, "name": name, "ready": true});
    let players: Value = players.iter().map(player).collect();
    bot.find("lobby", |line| line["players"] == players)
}

#[test]
fn a_lobby_of_four_starts_with_two_after_a_kick() {
    let relay = Relay::start(&["players_per_session = 4"]);
    let mut ada = relay.player("ada", "--lobby");
    let [bo, mut cy] = ["bo", "cy"].map(|name| relay.player(name, ""));
    assert_eq!(wait_for_lobby(&mut ada, &[(0, "ada"), (1, "bo"), (2, "cy")])["host"], 0);
    cy.order("start");
    assert!(cy.first("order_refused")["detail"].as_str().unwrap().contains("only the host"));

    ada.order("kick 1");
    let bo = bo.finish();
    bo.failed_with("kicked");
    assert_eq!(bo.only("refused")["reason"], "kicked");
    assert!(bo.all("started").is_empty());
    wait_for_lobby(&mut cy, &[(0, "ada"), (2, "cy")]);
    ada.order("start");

    for bot in play_on_and_quit([ada, cy], &json!(120)) {
        let counts = bot.only("summary")["commands_executed"].as_array().unwrap();
        let has_played: Vec<_> = counts.iter().map(|count| count != 0).collect();
        assert_eq!(has_played, [true, false, true, false]);
    }
}

#[test]
fn a_pause_outlasts_the_seat_hold_and_a_relay_crash() {
    const SEAT_HOLD: Duration = Duration::from_secs(2);
    let hold = format!("seat_hold_ms = {}", SEAT_HOLD.as_millis());
    let mut relay =
        Relay::start(&["players_per_session = 3", &hold, "[limits]", "link_timeout_ms = 1000"]);
    let [mut ada, mut bo] = ["ada", "bo"].map(|name| relay.player(name, ""));
    let mut cy = relay.player("cy", "--resume-file seat");
    bo.wait_for_frame(120);
    bo.order("pause");
    let paused = bo.first("paused");
    assert_eq!(paused["slot"], 1);
    assert_eq!([ada.first("paused"), cy.first("paused")], [paused.clone(), paused.clone()]);

    drop(cy);
    ada.find("peer_left", |line| line["slot"] == 2);
    std::thread::sleep(SEAT_HOLD + SEAT_HOLD / 4);
    relay.kill();
    ada.wait_for("reconnecting");
    relay.restart();
    ada.wait_for("reconnected");
    let mut cy = relay.player("cy", "--resume-file seat");
    assert_eq!(cy.first("joined")["slot"], 2);
    assert_eq!(cy.first("paused"), paused);
    ada.order("unpause");

    let unpaused = json!({"event": "unpaused", "frame": paused["frame"], "slot": 0});
    for bot in play_on_and_quit([ada, bo, cy], &paused["frame"]) {
        assert_eq!((bot.only("paused"), bot.only("unpaused")), (&paused, &unpaused));
    }
}

#[test]
fn a_third_player_takes_the_slot_that_a_second_has_left() {
    let relay = Relay::start(&[]);
    let mut ada = relay.player("ada", "--drop-in");
    let bo = relay.player("bo", "--frames 240").finish().succeeded();
    let released = ada.first("seat_released");

    let mut cy = relay.player("cy", "");
    let joined = ada.first("player_joined");
    assert_eq!((&joined["slot"], &joined["name"]), (&json!(1), &json!("cy")));
    assert!(joined["frame"].as_u64() > released["frame"].as_u64());
    assert_eq!(cy.first("player_joined"), joined);

    let [ada, cy] = play_on_and_quit([ada, cy], &json!(joined["frame"].as_u64().unwrap() + 240));
    assert_eq!(ada.only("player_joined"), &joined);
    let executed = ada.only("summary")["commands_executed"][1].as_u64();
    assert!(executed > bo.only("summary")["commands_sent"].as_u64(), "the newcomer did not play");
    assert_eq!(verify(&relay.replay()).succeeded().checksums()[&240], bo.checksums()[&240]);
    assert_in_sync(&[ada, bo, cy]);
}

#[test]
fn a_rematch_keeps_its_slots() {
    let relay = Relay::start(&["players_per_session = 3"]);
    let ada = relay.player("ada", "--ends-at 300 --record own.replay");
    let mut bots = [ada, relay.player("bo", ""), relay.player("cy", "")];
    let first = bots.each_mut().map(|bot| bot.wait_for("match_ended"));
    bots.iter_mut().rev().for_each(|bot| bot.order("rematch"));
    let second = bots.each_mut().map(|bot| bot.wait_for("match_ended"));
    bots.iter_mut().for_each(|bot| bot.order("quit"));
    let bots = bots.map(|bot| bot.finish().succeeded());

    for (slot, bot) in bots.iter().enumerate() {
        assert_eq!(bot.all("joined"), [&json!({"event": "joined", "slot": slot}); 2]);
        assert_eq!(bot.all("match_ended"), [&first[0], &second[0]]);
        assert_eq!(bot.all("checksum"), bots[0].all("checksum"));
        assert_commands_ran_once(bot);
    }
    let checksums = bots[0].all("checksum");
    let [one, two] = ["own.replay", "own-2.replay"].map(|it| verify(&relay.path(it)).succeeded());
    assert_eq!([one.all("checksum"), two.all("checksum")].concat(), checksums);
    assert_ne!(one.checksums()[&60], two.checksums()[&60], "the seed is not new");
    assert_eq!([one.only("match_ended"), two.only("match_ended")], [&first[0], &second[0]]);
}

#[test]
fn bots_without_orders_exit_at_the_end_that_the_creator_set() {
    let relay = Relay::start(&[]);
    let mut creator = relay.bot("--ends-at 300 --loss 5");
    creator.wait_for("joined");
    let joiner = relay.bot("--frames 100000 --seed 1 --loss 5");

    let bots = [creator, joiner].map(|bot| bot.finish().succeeded());
    assert_in_sync(&bots);
    let ended = bots[0].only("match_ended");
    assert!(ended["frame"] == 300 && matches!(ended["outcome"].as_u64(), Some(0 | 1)), "{ended}");
    assert_eq!(bots[1].only("match_ended"), ended);
    assert_eq!(verify(&relay.replay()).succeeded().only("match_ended"), ended);
}
