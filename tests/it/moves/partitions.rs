//! However the players and the relays are cut apart, a match has at most one result.

use lockstep_client::{Entry, Options, RefusalReason};
use lockstep_testkit::Cut;

use super::*;
use crate::story::{refusal, releases};

fn part_relays(sim: &mut Sim<Tally>, is_cut: bool) {
    [Site::First, Site::Second].into_iter().for_each(|site| sim.cut_relay_at(site, is_cut));
}

/// Substitutes, and seats that are held for 20 s.
fn brisk(config: &mut Config) {
    substitute(&mut config.session);
    config.session.seat_hold_ms = 20_000;
}

#[test]
fn the_minority_is_told_and_rejoins() {
    under_both_pacings(|pacing| {
        for are_relays_apart in [false, true] {
            let (mut sim, [ada, bo, cy]) = playing(pacing, brisk);
            part_relays(&mut sim, are_relays_apart);
            [ada, bo].into_iter().for_each(|peer| _ = sim[peer].set_cut(Site::First, Cut::Both));
            sim.run(secs(5));
            for peer in [ada, bo, cy] {
                assert_eq!(moves(&sim, peer), [Site::Second], "{peer}");
                assert_eq!(sim[peer].client().phase(), Phase::Running, "{peer}");
            }
            assert_eq!(results_after_leaving(&mut sim, &[ada, bo, cy]), [Site::Second]);
        }
    });
}

#[test]
fn a_minority_that_is_cut_off_with_its_relay_stops_and_gets_no_result() {
    let (mut sim, [ada, bo, cy]) = playing(Pacing::Rollback, brisk);
    part_relays(&mut sim, true);
    [ada, bo].into_iter().for_each(|peer| _ = sim[peer].set_cut(Site::First, Cut::Both));
    sim[cy].set_cut(Site::Second, Cut::Both);
    sim.run(secs(1));
    let stopped_at = confirmed(&sim[cy]);
    sim.run(secs(30));
    assert_eq!(confirmed(&sim[cy]), stopped_at);
    assert_eq!(refusal(&sim[cy]), Some(RefusalReason::NoMajority));
    assert_eq!(releases(&sim[ada]).len(), 1);
    assert_eq!(results_after_leaving(&mut sim, &[ada, bo]), [Site::Second]);
}

#[test]
fn an_even_split_leaves_the_match_where_it_is() {
    let (mut sim, [ada, bo, cy, di]) = playing(Pacing::Rollback, brisk);
    part_relays(&mut sim, true);
    [ada, bo].into_iter().for_each(|peer| _ = sim[peer].set_cut(Site::First, Cut::Both));
    assert!(longest_pause(&mut sim, &[cy, di], secs(10)) < millis(500));
    assert_eq!(sessions_at(&sim, Site::Second), 0);
    finish_with(&mut sim, [ada, bo, cy, di]);
    assert_eq!(results_after_leaving(&mut sim, &[ada, bo, cy, di]), [Site::First]);
}

#[test]
fn one_players_outage_moves_nothing() {
    let (mut sim, [ada, bo]) = playing(Pacing::Rollback, |_| {});
    sim[bo].set_cut(Site::First, Cut::Both);
    sim.run(secs(8));
    sim[bo].set_cut(Site::First, Cut::None);
    sim.run(secs(1));
    assert_eq!((moves(&sim, bo), sim[bo].client().phase()), (vec![], Phase::Running));
    assert_eq!(count!(sim[ada], Event::Reconnecting), 0);
}

#[test]
fn a_relay_that_wakes_up_late_reports_nothing() {
    let (mut sim, players) = playing::<2>(Pacing::Rollback, brisk);
    sim.pause_relay(secs(40));
    assert!(longest_pause(&mut sim, &players, secs(45)) < secs(3));
    assert_eq!(sessions_at(&sim, Site::First), 0);
    assert_eq!(results_after_leaving(&mut sim, &players), [Site::Second]);
}

#[test]
fn the_last_player_plays_on_once_the_standby_has_said_that_the_others_are_not_there() {
    for has_restarted in [false, true] {
        let (mut sim, [ada, bo, cy]) = playing(Pacing::Rollback, brisk);
        [bo, cy].into_iter().for_each(|peer| sim[peer].kill());
        if has_restarted {
            sim.restart_relay();
        }
        assert!(longest_pause(&mut sim, &[ada], secs(30)) < secs(8));
        assert_eq!(releases(&sim[ada]).len(), 2);
        assert_eq!(results_after_leaving(&mut sim, &[ada]), [Site::First]);
    }
}

#[test]
fn a_majority_that_comes_after_that_cannot_take_the_match_over() {
    let (mut sim, [ada, bo, cy]) = playing(Pacing::Rollback, brisk);
    [bo, cy].into_iter().for_each(|peer| _ = sim[peer].set_conditions(path().cut()));
    sim.run(secs(6));
    for peer in [bo, cy] {
        sim[peer].set_conditions(path()).set_cut(Site::First, Cut::Both);
    }
    sim.run(secs(6));
    assert_eq!((sessions_at(&sim, Site::Second), moves(&sim, bo)), (0, vec![]));
    finish_with(&mut sim, [ada, bo, cy]);
}

#[test]
fn a_match_that_everyone_has_vanished_from_still_has_its_result() {
    let (mut sim, players) = playing::<2>(Pacing::Rollback, brisk);
    players.into_iter().for_each(|peer| sim[peer].kill());
    sim.run(secs(30));
    assert_eq!(Vec::from_iter(sim.results(match_of(&sim, players[0]))), [Site::First]);
}

#[test]
fn a_pledge_from_when_its_holder_was_alone_in_the_lobby_moves_nothing() {
    let mut sim = relays(Pacing::Rollback, 2, |_| {});
    let ada = sim.join(path());
    sim.run(secs(1));
    // This process keeps that pledge, while a second one takes the seat and plays.
    sim[ada].set_conditions(path().cut());
    let token = sim[ada].client().token().unwrap().clone();
    let players = [sim.enter(Entry::Resume(&token), path(), Options::default()), sim.join(path())];
    sim.run(secs(3));
    sim[ada].set_conditions(path()).set_cut(Site::First, Cut::Both);
    assert!(longest_pause(&mut sim, &players, secs(10)) < millis(50));
    assert_eq!((sessions_at(&sim, Site::Second), moves(&sim, ada)), (0, vec![]));
}

#[test]
fn a_restarted_relay_does_not_take_up_a_match_that_has_moved() {
    let (mut sim, [ada, bo, cy]) = playing(Pacing::Rollback, brisk);
    sim[cy].set_cut(Site::Second, Cut::Both);
    sim.crash_relay();
    sim.run(secs(4));
    sim.restart_relay();
    sim.run(secs(40));
    assert_eq!(sim.relay().unwrap().stats().matches_recovered, 0);
    assert_eq!(refusal(&sim[cy]), Some(RefusalReason::Moved));
    assert_eq!(results_after_leaving(&mut sim, &[ada, bo]), [Site::Second]);
}

#[test]
fn a_spectator_is_shown_no_frame_that_the_players_have_left_behind() {
    let (mut sim, players) = playing::<2>(Pacing::Rollback, brisk);
    let spectator = sim.spectate(path());
    sim.run(secs(2));
    // The relay hears their inputs and their goodbyes, and they hear nothing of it.
    part_relays(&mut sim, true);
    players.into_iter().for_each(|peer| _ = sim[peer].set_cut(Site::First, Cut::Downlink));
    sim.run(secs(1));
    let held = players.map(|peer| confirmed(&sim[peer])).into_iter().max().unwrap();
    sim[spectator].set_cut(Site::Second, Cut::Both);
    sim.run(secs(3));
    assert_eq!(moves(&sim, players[0]), [Site::Second]);
    assert!(confirmed(&sim[spectator]) <= held, "{:?} is past {held:?}", sim[spectator]);
}

#[test]
fn a_spectator_that_is_sent_on_hears_that_the_standby_has_lost_the_match() {
    let (mut sim, players) = playing::<2>(Pacing::Rollback, |_| {});
    let spectator = sim.spectate(path());
    sim.run(secs(2));
    sim[spectator].set_cut(Site::Second, Cut::Both);
    players.into_iter().for_each(|peer| _ = sim[peer].set_cut(Site::First, Cut::Both));
    sim.run(secs(5));
    assert_eq!(moves(&sim, players[0]), [Site::Second]);
    players.into_iter().for_each(|peer| sim[peer].kill());
    sim.restart_relay_at(Site::Second);
    sim[spectator].set_cut(Site::Second, Cut::None);
    sim.run(secs(30));
    assert_eq!(refusal(&sim[spectator]), Some(RefusalReason::MatchOver));
}

#[test]
fn a_game_that_calls_once_a_second_follows_its_match() {
    let (mut sim, [_, _, slow]) = playing(Pacing::Rollback, brisk);
    sim[slow].set_call_interval(secs(1));
    sim.crash_relay();
    sim.run(secs(12));
    assert_eq!(moves(&sim, slow), [Site::Second]);
}

#[test]
fn a_relay_that_misses_most_players_brings_nobody_up_to_date() {
    let (mut sim, [ada, bo, cy]) = playing(Pacing::Rollback, brisk);
    part_relays(&mut sim, true);
    [ada, bo].into_iter().for_each(|peer| _ = sim[peer].set_cut(Site::First, Cut::Both));
    sim[cy].set_cut(Site::Second, Cut::Both);
    sim.run(secs(1));
    let restarted = sim.restart(cy);
    sim[restarted].set_cut(Site::Second, Cut::Both);
    sim.run(secs(3));
    assert_eq!(confirmed(&sim[restarted]).0, 0);
    sim[restarted].set_cut(Site::Second, Cut::None);
    sim.run(secs(4));
    assert_eq!(sim[restarted].client().phase(), Phase::Running);
    assert_eq!(count!(sim[restarted], Event::ResyncRequired { .. }), 0);
}
