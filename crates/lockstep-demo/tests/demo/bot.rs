//! Whole matches between the server's program and bots, and the ways that a bot fails.

use crate::process::{
    Finished, Relay, assert_commands_ran_once, assert_in_sync, finish_together, verify,
};

fn four_bots_finish_a_match(pacing: &str) -> Vec<Finished> {
    let relay = Relay::start(&["players_per_session = 4", &format!("pacing = {pacing:?}")]);
    let mut bots = relay.bots(3, "--frames 600 --latency 10 --loss 2");
    bots.push(relay.bot("--frames 600 --record own.replay"));
    let bots = finish_together(bots, 600);
    assert_in_sync(&bots);
    for bot in &bots {
        assert_eq!(bot.checksums().len(), 10);
        assert_eq!(bot.only("joined")["slot"], bot.only("summary")["slot"]);
        assert_eq!(bot.all("started").len(), 1);
        assert_commands_ran_once(bot);
    }
    for replay in [relay.path("own.replay"), relay.replay()] {
        assert_eq!(verify(&replay).succeeded().checksums()[&600], bots[0].checksums()[&600]);
    }
    bots
}

#[test]
fn four_bots_finish_a_rollback_match() {
    let bots = four_bots_finish_a_match("rollback");
    assert!(bots.iter().any(|bot| bot.only("summary")["rollbacks"] != 0));
}

#[test]
fn four_bots_finish_a_run_ahead_match_without_a_rollback() {
    for bot in four_bots_finish_a_match("run-ahead") {
        assert_eq!(bot.only("summary")["rollbacks"], 0);
        assert_eq!(bot.all("run_ahead")[0]["frame"], 0);
    }
}

#[test]
fn only_the_bots_that_ask_for_it_open_a_direct_path() {
    let relay = Relay::start(&["players_per_session = 3"]);
    let bots = ["--direct", "--direct", ""].map(|flag| relay.bot(&format!("--frames 120 {flag}")));
    let bots = finish_together(bots, 120);
    assert_in_sync(&bots);
    for (bot, other) in [(&bots[0], &bots[1]), (&bots[1], &bots[0])] {
        let first = &bot.all("direct_path")[0];
        assert!(first["up"] == true && first["slot"] == other.only("joined")["slot"], "{first}");
    }
    assert!(bots[2].all("direct_path").is_empty());
}

#[test]
fn a_refused_bot_gives_the_reason_and_fails() {
    let bot = Relay::start(&[]).bot("--frames 60 --spectate").finish();
    bot.failed_with("no-such-session");
    assert_eq!(bot.only("refused")["reason"], "no-such-session");
}

#[test]
fn the_token_of_a_finished_match_is_replaced_by_joining() {
    let mut relay = Relay::start(&[]);
    let play = |relay: &Relay| {
        let bots = ["a", "b"].map(|file| relay.bot(&format!("--frames 60 --resume-file {file}")));
        for bot in finish_together(bots, 60) {
            assert!(bot.all("refused").is_empty());
            assert_eq!(bot.only("joined")["slot"], bot.only("summary")["slot"]);
        }
        std::fs::read(relay.path("a")).unwrap()
    };
    let (first, second) = (play(&relay), play(&relay));
    assert_ne!(first, second);
    // A restarted relay lets the bots in before it finds that the match is over.
    relay.kill();
    relay.restart();
    assert_ne!(second, play(&relay));
}

#[test]
fn a_file_that_holds_no_token_is_left_alone() {
    let relay = Relay::start(&[]);
    relay.bot("--frames 60 --resume-file config.toml").finish().failed_with("not a seat token");
    assert!(std::fs::read(relay.path("config.toml")).unwrap().starts_with(b"[session]"));
}

#[test]
#[cfg(unix)]
fn a_resume_file_that_never_ends_is_refused() {
    let relay = Relay::start(&[]);
    relay.bot("--frames 60 --resume-file /dev/zero").finish().failed_with("limit of 1 MiB");
}

#[test]
fn bots_with_minted_tickets_play_where_one_without_is_refused() {
    let relay = Relay::requiring_tickets();
    assert_eq!(relay.bot("--frames 60").finish().only("refused")["reason"], "bad-ticket");
    let bots =
        ["ada", "bo"].map(|it| relay.bot(&format!("--frames 60 --ticket {}", relay.mint(it))));
    finish_together(bots, 60);
}
