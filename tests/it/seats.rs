//! Only a player's own fault costs its seat, and a seat whose holder is gone is still freed.

use lockstep_client::{Entry, Frame, Options, RefusalReason as Why};
use lockstep_proto::wire::{Need, ToClient, ToRelay};
use lockstep_server::SessionConfig;
use lockstep_tests::rig::{KEY, RawId, Rig, join_request};
use lockstep_tests::{millis, secs};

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
        let (mut sim, peers @ [_, slow]) = lockstep_tests::players([20, 300], |session| {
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
