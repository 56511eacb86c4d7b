//! What a path does for rollbacks, the prediction cap and the input delay.

use lockstep_client::{AdaptiveDelayOptions, DirectPath};
use lockstep_testkit::{Conditions, Cut, Site};
use lockstep_tests::{Order, millis, secs};

use super::{direct, neighbours, pair, states, work};
use crate::story::{finish_with, substitute};

#[test]
fn inputs_and_commands_that_come_within_the_delay_are_never_guessed() {
    for (local_players, substitutes) in [(1, false), (1, true), (2, false)] {
        let (mut sim, peers) =
            neighbours([direct(), direct().local_players(local_players)], |session| {
                session.players_per_session = 1 + local_players as u8;
                session.input_delay_frames = 3;
                if substitutes {
                    substitute(session);
                }
            });
        sim.run(secs(6));
        let work = work(&mut sim, peers[0], secs(10));
        assert!(work.frames >= 599 && work.run_again == 0, "{work:?}");
        finish_with(&mut sim, peers);
    }
}

#[test]
fn the_prediction_cap_counts_from_the_hints() {
    let [with, without] = [true, false].map(|on| {
        let options = direct().direct_paths(on).max_prediction_frames(2);
        let (mut sim, peers) = neighbours([options.clone(), options], |_| {});
        sim.run(secs(3));
        work(&mut sim, peers[0], secs(10)).frames
    });
    assert!(with >= 599 && without < 400, "{with}, {without}");
}

#[test]
fn hints_carry_a_game_half_a_second_past_the_relay_and_confirm_nothing() {
    let (mut sim, peers) = pair();
    sim.run(secs(6));
    for peer in peers {
        sim[peer].set_cut(Site::First, Cut::Both);
    }
    sim.run(millis(200));
    let confirmed = sim[peers[0]].client().confirmed_frame();
    sim.run(secs(3));
    let client = sim[peers[0]].client();
    assert_eq!(client.confirmed_frame(), confirmed);
    assert!(
        (37..=39).contains(&client.frame().since(confirmed)),
        "{} after {confirmed}",
        client.frame()
    );
    finish_with(&mut sim, peers);
}

#[test]
fn a_game_that_does_not_predict_runs_on_no_hint_and_still_gives_its_own() {
    let (mut sim, peers @ [strict, _]) =
        neighbours([direct().max_prediction_frames(0), direct()], |_| {});
    sim.run(secs(8));
    assert_eq!(states(&sim, peers), [DirectPath::Open; 2]);
    assert_eq!(sim[strict].client().monitor().engine.saves, 0);
    finish_with(&mut sim, peers);
}

#[test]
fn the_adaptive_delay_follows_the_paths_while_there_is_one_to_everyone() {
    let (mut sim, peers) = neighbours(
        [(); 3].map(|()| direct().adaptive_input_delay(AdaptiveDelayOptions::default())),
        |_| {},
    );
    sim.run(secs(6));
    assert_eq!(sim[peers[0]].client().monitor().input_delay_frames, 3);
    sim[peers[2]].set_direct_conditions(Conditions::default().cut());
    sim.run(secs(8));
    assert_eq!(sim[peers[0]].client().monitor().input_delay_frames, 8);
}

#[test]
fn a_game_that_does_not_predict_gains_nothing_so_the_others_keep_their_delay() {
    let options =
        direct().max_prediction_frames(0).adaptive_input_delay(AdaptiveDelayOptions::default());
    let (mut sim, peers @ [one, _]) =
        neighbours([options.clone(), options.max_prediction_frames(8)], |_| {});
    sim.run(secs(10));
    assert_eq!(sim[peers[1]].client().monitor().input_delay_frames, 8);
    assert_eq!(sim[one].client().monitor().input_delay_frames, 3);

    let (mut sim, peers) = neighbours([(); 2].map(|()| direct().max_prediction_frames(0)), |_| {});
    sim.run(secs(3));
    assert_eq!(states(&sim, peers), [DirectPath::Slow; 2]);
}

#[test]
fn a_command_too_large_for_a_hint_comes_through_the_relay_and_the_hints_go_on() {
    let (mut sim, peers @ [one, other]) =
        neighbours([direct(), direct()], |it| it.input_delay_frames = 3);
    sim.run(secs(15));
    sim[other].send_command(&Order { number: 1, padding: vec![7; 3000] }).unwrap();
    assert!(work(&mut sim, one, secs(1)).run_again > 0);
    assert_eq!(work(&mut sim, one, secs(3)).run_again, 0);
    finish_with(&mut sim, peers);
}
