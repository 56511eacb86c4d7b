//! A match between real processes outlives a killed bot, a killed server and a desync, and takes a
//! spectator in late. Nobody is substituted, so a slow machine only makes these take longer.

use serde_json::json;

use crate::process::{Relay, assert_commands_ran_once, assert_in_sync, finish_together, verify};

#[test]
fn a_killed_bot_takes_its_seat_back() {
    let relay = Relay::start(&["players_per_session = 3"]);
    let mut bots = relay.bots(2, "--frames 900");
    let mut victim = relay.bot("--frames 900 --resume-file seat");
    let joined = victim.wait_for("joined");
    victim.wait_for_frame(240);
    drop(victim);

    bots.push(relay.bot("--frames 900 --resume-file seat"));
    let bots = finish_together(bots, 900);
    assert_in_sync(&bots);
    assert_eq!(bots[2].only("joined"), &joined);
    bots[..2].iter().for_each(assert_commands_ran_once);
}

#[test]
fn a_spectator_joins_late_through_a_large_snapshot_over_a_lossy_link() {
    let relay = Relay::start(&["snapshot_late_join = true"]);
    // The players stay for as long as the transfer may take.
    let mut players = relay.bots(2, "--frames 100000 --state-bytes 1048576");
    players[0].wait_for_frame(300);

    let mut spectator = relay.bot("--frames 100000 --spectate --loss 5");
    assert_eq!(spectator.wait_for("joined")["slot"], json!(null));
    assert!(spectator.wait_for("resumed_from_snapshot")["frame"].as_u64() > Some(0));
    spectator.wait_for("checksum");
    let checksum = spectator.wait_for("checksum");
    let theirs = std::iter::repeat_with(|| players[1].wait_for("checksum"))
        .find(|it| it["frame"] == checksum["frame"]);
    assert_eq!(theirs, Some(checksum));
}

#[test]
fn a_match_and_its_replay_outlive_a_killed_server() {
    let mut relay = Relay::start(&["players_per_session = 3"]);
    let mut bots = relay.bots(3, "--frames 900");
    bots[0].wait_for_frame(300);
    relay.kill();
    bots[0].wait_for("reconnecting");
    relay.restart();

    let bots = finish_together(bots, 900);
    assert_in_sync(&bots);
    bots.iter().for_each(assert_commands_ran_once);
    assert!(bots.iter().all(|bot| bot.all("joined").len() == 1));
    let replay = verify(&relay.replay()).succeeded();
    assert!(bots[0].checksums().iter().all(|(frame, value)| replay.checksums()[frame] == *value));
}

#[test]
fn a_desync_is_named_and_healed() {
    let relay = Relay::start(&["players_per_session = 3", "snapshot_late_join = true"]);
    let mut bots = relay.bots(2, "--frames 1200");
    bots.push(relay.bot("--frames 1200 --desync-at 200"));

    let bots = finish_together(bots, 1200);
    let culprit = &bots[2].only("joined")["slot"];
    for bot in &bots {
        assert_eq!(
            bot.all("desync")[0],
            &json!({"event": "desync", "frame": 240, "slots": [culprit]})
        );
        assert_commands_ran_once(bot);
    }
    assert!(bots[2].only("resumed_from_snapshot")["frame"].as_u64() >= Some(240));
}
