//! A standby that cannot take a match costs that match nothing, and nor does a client that cannot follow.

use lockstep_client::{Entry, Options, RefusalReason};

use lockstep_testkit::{Cut, EndMatchError};

use super::*;
use crate::story::refusal;

#[test]
fn with_a_standby_that_is_down_a_drain_lets_the_match_finish() {
    for down_for in [Duration::ZERO, secs(5)] {
        let (mut sim, players) = playing::<2>(Pacing::Rollback, |_| {});
        sim.crash_relay_at(Site::Second);
        sim.run(down_for);
        sim.drain_relay();
        assert!(longest_pause(&mut sim, &players, secs(15)) < millis(50));
        assert!(!sim.relay().unwrap().stats().is_standby_ready);
        assert_eq!(results_after_leaving(&mut sim, &players), [Site::First]);
    }
}

#[test]
fn a_standby_that_comes_up_during_a_drain_gets_the_match() {
    let (mut sim, players) = playing::<2>(Pacing::Rollback, |_| {});
    sim.crash_relay_at(Site::Second);
    sim.run(secs(5));
    sim.drain_relay();
    sim.restart_relay_at(Site::Second);
    assert!(longest_pause(&mut sim, &players, secs(5)) < millis(500));
    assert_eq!(moves(&sim, players[0]), [Site::Second]);
}

#[test]
fn with_a_standby_that_is_down_a_lone_player_recovers_as_without_one() {
    let (mut sim, [ada, bo]) = playing(Pacing::Rollback, |it| substitute(&mut it.session));
    sim.crash_relay_at(Site::Second);
    sim.run(secs(5));
    sim[bo].kill();
    sim.restart_relay();
    assert!(longest_pause(&mut sim, &[ada], secs(10)) < secs(4));
}

#[test]
fn a_match_comes_back_to_its_draining_relay_if_the_standby_dies_in_mid_move() {
    let (mut sim, players) = playing::<2>(Pacing::Rollback, |_| {});
    sim.drain_relay();
    let is_called = |sim: &Sim<Tally>| {
        players.iter().all(|&it| sim[it].client().phase() == Phase::Reconnecting)
    };
    sim.run_until(secs(1), is_called).unwrap();
    sim.crash_relay_at(Site::Second);
    assert_eq!(sim.run_until(secs(10), |sim| sim.relay().unwrap().is_drained()), None);
    assert!(longest_pause(&mut sim, &players, secs(1)) < millis(50));
    assert_eq!(results_after_leaving(&mut sim, &players), [Site::First]);
    assert!(sim.relay().unwrap().is_drained());
}

#[test]
fn a_match_that_the_operator_ends_has_its_result_though_the_standby_has_just_died() {
    let (mut sim, players) = playing::<2>(Pacing::Rollback, |_| {});
    let id = match_of(&sim, players[0]);
    sim.crash_relay_at(Site::Second);
    sim.end_match(id).unwrap();
    sim.run(millis(500));
    assert_eq!(Vec::from_iter(sim.results(id)), [Site::First]);
    assert_eq!(players.map(|it| refusal(&sim[it])), [Some(RefusalReason::MatchOver); 2]);
}

#[test]
fn a_client_that_cannot_follow_still_brings_its_match_back_after_a_restart() {
    let mut sim = Sim::new(1, Config::default(), Tally::default, play);
    let ada = sim.join(path());
    sim[ada].freeze(secs(1));
    sim.add_standby();
    let bo = sim.join(path());
    sim.run(secs(4));
    assert!(sim[bo].client().token().unwrap().to_text().starts_with("lockstep-seat-2:"));
    sim.restart_relay();
    let again = sim.restart(bo);
    sim.run(secs(20));
    finish_with(&mut sim, [ada, again]);
}

#[test]
fn a_standby_with_room_for_one_more_takes_one_and_the_other_plays_on_undisturbed() {
    let mut sim = relays(Pacing::Rollback, 2, |it| it.limits.max_sessions = 2);
    let pair = |sim: &mut Sim<Tally>, key| {
        let pair = [(); 2].map(|()| sim.enter(Entry::Join(key), path(), Options::default()));
        sim.run(secs(3));
        pair
    };
    pair(&mut sim, "early");
    sim.drain_relay();
    sim.run(secs(2));
    sim.restart_relay();
    let pairs = ["left", "right"].map(|key| pair(&mut sim, key));
    sim.drain_relay();
    sim.run(secs(15));
    assert_eq!([Site::First, Site::Second].map(|it| sessions_at(&sim, it)), [1, 2]);
    let stayed = pairs.into_iter().find(|it| moves(&sim, it[0]).is_empty()).unwrap();
    assert_eq!(stayed.map(|peer| count!(sim[peer], Event::Reconnecting)), [0, 0]);
}

#[test]
fn a_session_with_a_client_that_cannot_follow_is_drained_as_ever() {
    let mut sim = Sim::new(1, Config::default(), Tally::default, play);
    let (ada, waiting) =
        (sim.join(path()), sim.enter(Entry::Join("other"), path(), Options::default()));
    sim.add_standby();
    let bo = sim.join(path());
    sim.run(secs(4));
    sim.drain_relay();
    assert!(longest_pause(&mut sim, &[ada, bo], secs(15)) < millis(50));
    assert_eq!(refusal(&sim[waiting]), Some(RefusalReason::Draining));
    assert_eq!(results_after_leaving(&mut sim, &[ada, bo]), [Site::First]);
}

#[test]
fn an_order_to_end_is_refused_while_the_players_may_be_at_the_standby() {
    let (mut sim, players) = playing::<2>(Pacing::Rollback, |_| {});
    let id = match_of(&sim, players[0]);
    for player in players {
        sim[player].set_cut(Site::First, Cut::Both);
    }
    sim.run(millis(700));
    assert_eq!(sim.end_match(id), Err(EndMatchError::Recovering));
}
