//! The last frames and commands of a match reach everyone.

use lockstep_client::{Event, Frame, Pacing, Phase};
use lockstep_testkit::{Conditions, PeerId, Sim};
use lockstep_tests::{Order, Tally, millis, secs};

use crate::recording::{Tape, verify};
use crate::story::*;

const WIN_BYTES: usize = 3;

fn pair(seed: u64, pacing: Pacing, paths: [Conditions; 2]) -> (Sim<Tally>, [PeerId; 2]) {
    let mut sim = lockstep_tests::sim(seed, |session| session.pacing = pacing);
    let peers = paths.map(|conditions| sim.join(conditions));
    (sim, peers)
}

fn send_win(sim: &mut Sim<Tally>, peer: PeerId) {
    sim[peer].send_command(&Order { number: 0, padding: vec![0; WIN_BYTES] }).unwrap();
}

fn has_won(sim: &Sim<Tally>, peer: PeerId) -> bool {
    sim[peer].game().padding_run == WIN_BYTES
}

/// Has `winner` win, and returns the frame after the win, once it sees that confirmed.
fn win(sim: &mut Sim<Tally>, winner: PeerId) -> Frame {
    send_win(sim, winner);
    while !has_won(sim, winner) {
        sim.run(millis(1));
    }
    let frame = sim[winner].client().frame();
    while confirmed(&sim[winner]) < frame {
        sim.run(millis(1));
    }
    frame
}

#[test]
fn a_frame_that_the_winner_saw_confirmed_is_in_its_replay() {
    under_both_pacings(|pacing| {
        for seed in 0..20 {
            let (mut sim, [winner, _]) =
                pair(seed, pacing, [120, 30].map(Conditions::round_trip_ms));
            let tape = Tape::start(&mut sim, winner, usize::MAX);
            sim.run(secs(3));
            let frame = win(&mut sim, winner);

            let (outcome, file) = tape.stop(&mut sim);
            outcome.unwrap();
            assert!(verify(&file).end_frame() >= frame, "seed {seed}");
        }
    });
}

#[test]
fn the_loser_sees_the_win_even_if_the_winner_drops_its_client_on_a_lossy_path() {
    let lossy = |ms| Conditions::round_trip_ms(ms).loss_percent(5).loss_bursts(6);
    for seed in 0..200 {
        let (mut sim, [winner, loser]) = pair(seed, Pacing::Rollback, [120, 30].map(lossy));
        until_running(&mut sim, winner, secs(10));
        sim.run(secs(1));
        let frame = win(&mut sim, winner);
        sim[winner].quit();

        let took = sim.run_until(secs(2), |sim| confirmed(&sim[loser]) >= frame);
        assert!(took.is_some() && has_won(&sim, loser), "seed {seed}");
    }
}

#[test]
fn the_last_commands_of_a_player_who_leaves_while_it_reconnects_run() {
    under_both_pacings(|pacing| {
        let (mut sim, [leaver, other]) = pair(1, pacing, [path(); 2]);
        sim.run(secs(3));
        sim[leaver].set_conditions(path().cut());
        sim.run(secs(6));
        send_win(&mut sim, leaver);
        sim[leaver].set_conditions(path()).client_mut().leave();
        assert_eq!(sim[leaver].client().phase(), Phase::Leaving);

        sim.run(secs(3));
        assert_eq!(sim[leaver].client().phase(), Phase::Ended);
        assert!(has_won(&sim, other));
        assert_eq!(releases(&sim[other]).len(), 1);
        sim.finish().unwrap();
    });
}

#[test]
fn a_leave_waits_for_a_link_only_while_its_game_calls() {
    let (mut sim, [leaver, other]) = pair(1, Pacing::Rollback, [path(); 2]);
    sim.run(secs(3));
    sim[leaver].set_conditions(path().cut());
    sim.run(secs(6));
    send_win(&mut sim, leaver);
    sim[leaver].set_conditions(path()).client_mut().leave();
    sim[leaver].freeze(secs(4));

    sim.run(secs(8));
    assert!(has_won(&sim, other));
}

#[test]
fn a_player_who_leaves_and_stays_cut_off_ends_within_4_s() {
    let (mut sim, [leaver, _]) = pair(1, Pacing::Rollback, [path(); 2]);
    sim.run(secs(3));
    sim[leaver].set_conditions(path().cut());
    sim.run(secs(1));
    send_win(&mut sim, leaver);
    sim[leaver].client_mut().leave();
    sim.run(millis(4100));
    assert_eq!(sim[leaver].client().phase(), Phase::Ended);
    assert!(sim[leaver].error().is_none());
}

#[test]
fn the_last_commands_of_a_player_who_leaves_while_it_is_substituted_run() {
    under_both_pacings(|pacing| {
        let (mut sim, [leaver, other]) = lockstep_tests::players([40; 2], |session| {
            session.pacing = pacing;
            substitute(session);
        });
        sim.run(secs(3));
        sim[leaver].set_conditions(Conditions::round_trip_ms(900));
        sim.run(millis(400));
        send_win(&mut sim, leaver);
        sim[leaver].client_mut().leave();
        sim.run(secs(3));
        assert!(has_won(&sim, other) && sim[other].game().substituted.iter().any(|&it| it > 0));
        sim.finish().unwrap();
    });
}

#[test]
fn a_game_that_handles_no_event_heals_and_loses_no_command_when_a_crash_drops_its_last_frames() {
    under_both_pacings(|pacing| {
        let (mut sim, peers @ [early, late]) = pair(1, pacing, [path(); 2]);
        sim[late].ignore_events();
        sim.run(secs(5));
        sim[early].set_conditions(path().downlink_cut());
        send_win(&mut sim, late);
        sim.run(millis(100));
        sim.crash_relay();
        sim.run(millis(50));
        sim[late].set_conditions(path().cut());
        sim[early].set_conditions(path());
        sim.restart_relay();
        sim.run(secs(3));
        sim[late].set_conditions(path());

        sim.run(secs(5));
        assert_eq!(count!(sim[late], Event::ResumedFromStart), 1);
        assert!(peers.iter().all(|&peer| has_won(&sim, peer)));
        finish_with(&mut sim, peers);
    });
}

#[test]
fn a_player_takes_part_again_at_once_when_a_crash_has_lost_many_of_its_frames() {
    under_both_pacings(|pacing| {
        let (mut sim, peers @ [early, late]) = lockstep_tests::players([40; 2], |session| {
            session.pacing = pacing;
            substitute(session);
        });
        sim.run(secs(3));
        sim[early].set_conditions(path().cut());
        sim.run(secs(20));
        sim[late].set_conditions(path().cut());
        sim.restart_relay();
        sim[early].set_conditions(path());
        sim.run(secs(4));
        sim[late].set_conditions(path());
        sim.run(secs(3));

        assert_eq!(count!(sim[late], Event::ResumedFromStart), 1);
        let substituted = |sim: &Sim<Tally>| sim[early].game().substituted.clone();
        let before = substituted(&sim);
        sim.run(secs(2));
        assert_eq!(substituted(&sim), before);
        finish_with(&mut sim, peers);
    });
}

#[test]
fn a_game_that_has_opted_out_is_not_resynced() {
    let options = lockstep_client::Options::default().auto_resync(false);
    let mut sim = lockstep_tests::sim(1, |session| session.players_per_session = 3);
    let [flawed, _, _] = [(); 3].map(|()| sim.join_with(path(), options.clone()));
    sim[flawed].ignore_events();
    sim.run(secs(3));
    diverge(&mut sim, flawed);
    sim.run(secs(5));
    assert_eq!(count!(sim[flawed], Event::Desync { .. }), 1);
    assert_eq!(count!(sim[flawed], Event::ResumedFromStart), 0);
}
