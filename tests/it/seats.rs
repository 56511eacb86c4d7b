//! Only a player's own fault costs its seat, and a seat whose holder is gone is still freed.

use lockstep_client::{Entry, Event, Frame, MatchId, Options, Phase, RefusalReason as Why, Slot};
use lockstep_proto::wire::{Need, ToClient, ToRelay};
use lockstep_server::{Preset, SessionConfig};
use lockstep_testkit::{Conditions, PeerId, Sim};
use lockstep_tests::rig::{KEY, RawId, Rig, join_request};
use lockstep_tests::{Tally, millis, play, players, secs, sim};

use crate::story::*;

/// A match of an honest player and one who sends no input, with a seat hold of 5 s.
fn beside_an_honest_player(change: impl FnOnce(&mut SessionConfig)) -> (Rig, RawId) {
    let mut rig = Rig::new(|config| {
        config.session.seat_hold_ms = 5000;
        change(&mut config.session);
    });
    rig.enter(Entry::Join(KEY), Options::default());
    let player = rig.request(&join_request(KEY, 1));
    rig[player].send(&ToRelay::Ready);
    rig.run(secs(1));
    (rig, player)
}

/// The words with which the relay has taken a player's seat, if it has.
fn why_released(rig: &Rig, player: RawId) -> Option<String> {
    rig[player].messages().find_map(|message| match message {
        ToClient::Refused { refusal } if refusal.reason == Why::SeatReleased => {
            Some(refusal.detail)
        }
        _ => None,
    })
}

#[test]
fn a_player_who_is_connected_but_does_not_play_loses_the_seat() {
    for grace in [0, 12] {
        let (mut rig, idler) =
            beside_an_honest_player(|it| it.input_substitution_grace_frames = grace);
        rig.run(secs(3));
        assert_eq!(why_released(&rig, idler), None);
        rig.run(secs(4));
        assert!(why_released(&rig, idler).unwrap().contains("sent no input"));
    }
}

#[test]
fn a_game_keeps_its_seat_for_as_long_as_it_gains_on_the_match() {
    for (frames_a_second, is_kept) in [(62, true), (58, false)] {
        let (mut rig, player) = beside_an_honest_player(substitute);
        rig.run(secs(1));
        for second in 0..20 {
            rig[player].send(&ToRelay::CatchingUp { frame: Frame(second * frames_a_second) });
            rig.run(secs(1));
        }
        let why = why_released(&rig, player);
        assert!(if is_kept { why.is_none() } else { why.unwrap().contains("too slow") });
    }
}

#[test]
fn a_player_whose_inputs_never_come_in_time_is_told_so() {
    let (mut rig, player) = beside_an_honest_player(substitute);
    for frame in 0..8 {
        rig[player].send_inputs(frame, &[Default::default()]);
        rig.run(secs(1));
    }
    assert!(why_released(&rig, player).unwrap().contains("too late"));
}

#[test]
fn starting_over_again_and_again_does_not_hold_a_match_up_for_ever() {
    let (mut rig, player) = beside_an_honest_player(|_| {});
    for _ in 0..30 {
        rig[player].send(&ToRelay::Follow { from: Frame::ZERO, need: Need::Quickest });
        rig.run(millis(500));
    }
    assert!(why_released(&rig, player).is_some());
}

#[test]
fn a_hold_of_zero_does_not_expel_a_player_who_is_awaited_for_a_moment() {
    under_both_pacings(|pacing| {
        let (mut sim, peers @ [_, slow]) = players([20, 300], |session| {
            (session.pacing, session.seat_hold_ms) = (pacing, 0);
        });
        sim.run(secs(5));
        sim[slow].freeze(secs(1));
        sim.run(secs(5));
        finish_with(&mut sim, peers);
    });
}

#[test]
fn a_download_that_the_others_wait_for_keeps_the_seat() {
    let (mut sim, [other, old]) = padded_players(600_000, |it| it.session.seat_hold_ms = 15_000);
    sim.run(secs(5));
    sim[old].set_conditions(path().bytes_per_second(20_000));
    let new = sim.restart(old);
    assert!(until_running(&mut sim, new, secs(60)) > secs(30));
    finish_with(&mut sim, [other, new]);
}

/// A full session of a preset, whose players are at 20 ms, 120 ms and so on.
fn preset_match(seed: u64, preset: Preset, hold_ms: u32) -> (Sim<Tally>, Vec<PeerId>) {
    let mut config = lockstep_server::Config::from(preset);
    config.session.seat_hold_ms = hold_ms;
    let round_trips = (0..config.session.players_per_session).map(|it| 20 + 100 * u32::from(it));
    let mut sim = Sim::new(seed, config, Tally::default, play);
    let peers = round_trips.map(|ms| sim.join(Conditions::round_trip_ms(ms))).collect();
    sim.run(secs(4));
    (sim, peers)
}

#[test]
fn nobody_is_expelled_from_a_match_in_which_nobody_runs_frames() {
    for preset in [Preset::Fighting, Preset::Action, Preset::Strategy] {
        let (mut sim, peers) = preset_match(1, preset, 15_000);
        for &peer in &peers {
            sim[peer].set_runs_frames(false);
            sim.run(millis(100));
        }
        sim.run(secs(180));
        for &peer in &peers {
            sim[peer].set_runs_frames(true);
        }
        finish_with(&mut sim, peers);
    }
}

#[test]
fn a_stopped_relay_expels_nobody() {
    for (seed, stop) in (1..).zip([Sim::pause_relay, Sim::stall_relay].repeat(3)) {
        let preset = if seed > 4 { Preset::Action } else { Preset::Fighting };
        let (mut sim, peers) = preset_match(seed, preset, 15_000);
        stop(&mut sim, secs(20));
        sim.run(secs(25));
        finish_with(&mut sim, peers);
    }
}

#[test]
fn a_seat_is_not_charged_while_the_others_are_away_too() {
    let (mut sim, [first, second]) = players([40; 2], |it| it.seat_hold_ms = 15_000);
    sim.run(secs(3));
    sim[first].kill();
    sim.run(secs(10));
    sim[second].kill();
    sim.run(secs(15));
    let returners = [first, second].map(|peer| sim.restart(peer));
    finish_with(&mut sim, returners);
}

#[test]
fn a_dead_players_seat_is_freed_while_the_others_only_poll() {
    let (mut sim, [other, dead]) = players([40; 2], |it| it.seat_hold_ms = 10_000);
    sim.run(secs(3));
    sim[dead].kill();
    sim[other].set_runs_frames(false);
    sim.run(secs(16));
    let late = sim.restart(dead);
    sim.run(secs(1));
    assert_eq!(refusal(&sim[late]), Some(Why::SeatReleased));
    sim[other].set_runs_frames(true);
    finish_with(&mut sim, [other]);
}

/// Adds a player whose game loads the match, and runs until it knows which.
fn join_to_load(sim: &mut Sim<Tally>) -> PeerId {
    let peer = sim.join_with(path(), Options::default().wait_for_ready(true));
    sim.run_until(secs(1), |sim| sim[peer].client().match_info().is_some()).unwrap();
    peer
}

/// Has a game block for some seconds, and say that it is ready as soon as it runs again.
fn load(sim: &mut Sim<Tally>, peer: PeerId, seconds: u64) {
    sim[peer].freeze(secs(seconds));
    sim.run(millis(20));
    sim[peer].client_mut().set_ready();
}

fn place(sim: &Sim<Tally>, peer: PeerId) -> (MatchId, Slot) {
    (sim[peer].client().match_info().unwrap().id, slot(&sim[peer]))
}

#[test]
fn games_that_block_to_load_get_the_match_that_they_loaded() {
    for second_comes_after in [0, 10] {
        let mut sim = sim(1, |_| {});
        let first = join_to_load(&mut sim);
        load(&mut sim, first, 20);
        sim.run(secs(second_comes_after));
        let second = join_to_load(&mut sim);
        load(&mut sim, second, 12);
        let loaded = [first, second].map(|peer| place(&sim, peer));
        sim.run(secs(22));
        finish_with(&mut sim, [first, second]);
        assert_eq!([first, second].map(|peer| place(&sim, peer)), loaded);
    }
}

#[test]
fn games_that_block_past_the_load_timeout_are_told_so() {
    for comers in [1, 2] {
        let mut sim = sim(1, |it| it.load_timeout_ms = 10_000);
        let peers = Vec::from_iter((0..comers).map(|_| join_to_load(&mut sim)));
        for &peer in &peers {
            load(&mut sim, peer, 20);
        }
        sim.run(secs(22));
        assert!(peers.iter().all(|&peer| refusal(&sim[peer]) == Some(Why::LoadTimeout)));
    }
}

#[test]
fn a_game_that_hangs_up_while_it_loads_frees_its_slot_at_once() {
    let mut rig = Rig::new(|_| {});
    let [_host, quitter] = [1, 2].map(|client| rig.request(&join_request(KEY, client)));
    rig[quitter].send(&ToRelay::Loading);
    rig.run(millis(100));
    rig.hang_up(quitter);
    let heir = rig.request(&join_request(KEY, 3));
    assert!(rig[heir].token().is_some());
}

#[test]
fn a_game_does_not_claim_to_have_loaded_a_match_that_replaces_its_own() {
    let mut sim = sim(1, |_| {});
    let loader = join_to_load(&mut sim);
    load(&mut sim, loader, 1);
    sim.run(secs(2));
    sim.restart_relay();
    sim.run(secs(5));
    let other = sim.join(path());
    sim.run(secs(3));
    assert_eq!(count!(sim[loader], Event::Joined { .. }), 2);
    assert_eq!(sim[loader].client().phase(), Phase::Lobby);
    sim[loader].client_mut().set_ready();
    finish_with(&mut sim, [loader, other]);
}

#[test]
fn the_time_in_the_lobby_does_not_count_against_a_seat() {
    let (mut sim, [a, b]) = players([120, 20], |session| {
        (session.players_per_session, session.seat_hold_ms) = (3, 5000);
    });
    sim.run(secs(20));
    sim[a].freeze(secs(2));
    let third = sim.join(path());
    sim.run(secs(5));
    finish_with(&mut sim, [a, b, third]);
    assert_eq!(count!(sim[b], Event::SeatReleased { .. }), 0);
}

#[test]
fn a_lobby_outlasts_a_stopped_relay() {
    let (mut sim, [a, b]) = players([120, 20], |session| {
        (session.players_per_session, session.lobby_timeout_ms) = (3, 15_000);
    });
    sim.run(secs(1));
    sim.pause_relay(secs(20));
    sim.run(secs(23));
    let third = sim.join(path());
    finish_with(&mut sim, [a, b, third]);
    assert!([a, b].iter().all(|&peer| count!(sim[peer], Event::Joined { .. }) == 1));
}

#[test]
fn after_a_restart_a_lobby_quitters_token_does_not_take_its_successors_seat() {
    // The quitter comes first. The successor comes with the others, or long after the match goes on.
    for successor_is_late in [false, true] {
        let (mut sim, [host, quitter]) = players([40; 2], |it| it.players_per_session = 3);
        sim.run(secs(1));
        sim[quitter].client_mut().leave();
        sim.run(secs(1));
        let heir = sim.join(path());
        sim.run(secs(1));
        let third = sim.join(path());
        sim.run(secs(3));
        assert_eq!(slot(&sim[heir]), slot(&sim[quitter]));

        sim.restart_relay();
        sim[heir].freeze(secs(if successor_is_late { 8 } else { 0 }));
        let ghost = sim.restart(quitter);
        sim.run(secs(2));
        assert_eq!(refusal(&sim[ghost]), Some(Why::SeatReleased));
        let second_try = sim.restart(quitter);
        sim.run(secs(2));
        assert_eq!(refusal(&sim[second_try]), Some(Why::SeatReleased));
        finish_with(&mut sim, [host, heir, third]);
    }
}

#[test]
fn a_spectator_does_not_get_the_connection_that_an_absent_player_needs() {
    let (mut sim, peers @ [away, _]) = padded_players(0, |it| it.limits.max_connections = 3);
    sim.run(secs(2));
    sim[away].set_conditions(path().cut());
    sim.run(secs(7));
    let first = sim.spectate(path());
    sim.run(secs(1));
    let second = sim.spectate(path());
    sim.run(secs(3));
    assert_eq!(refusal(&sim[first]), None);
    assert_eq!(refusal(&sim[second]), Some(Why::TooManyConnections));

    sim[away].set_conditions(path());
    finish_with(&mut sim, peers);
}

#[test]
fn a_player_who_sleeps_through_the_start_and_the_seat_hold_is_told_that_its_seat_ran_out() {
    let mut sim = lockstep_tests::sim(1, |session| session.seat_hold_ms = 5000);
    let sleeper = sim.join(path());
    sim.run(secs(1));
    sim[sleeper].suspend(secs(20));
    sim.join(path());
    sim.run(secs(25));
    assert_eq!(count!(sim[sleeper], Event::Started), 0);
    assert_eq!(refusal(&sim[sleeper]), Some(Why::SeatReleased));
}

#[test]
fn a_download_that_only_crawls_does_not_hold_a_match_up_for_ever() {
    let (mut sim, [old, other]) = padded_players(2_000_000, |it| it.session.seat_hold_ms = 20_000);
    sim.run(secs(3));
    let returner = sim.restart(old);
    sim.run(secs(1));
    sim[returner].set_conditions(path().downlink_bytes_per_second(800));
    let is_released = |sim: &Sim<Tally>| !releases(&sim[other]).is_empty();
    assert!(sim.run_until(secs(120), is_released).is_some());
}

#[test]
fn a_seats_time_stands_still_while_the_only_other_player_restarts() {
    let (mut sim, [idle, mut other]) = players([40; 2], |it| it.seat_hold_ms = 5000);
    sim.run(secs(3));
    sim[idle].set_runs_frames(false);
    for _ in 0..3 {
        sim[other].kill();
        sim.run(millis(1200));
        other = sim.restart(other);
        sim.run(millis(1400));
    }
    assert_eq!(refusal(&sim[idle]), None);
    sim.run(secs(7));
    assert_eq!(refusal(&sim[idle]), Some(Why::SeatReleased));
}
