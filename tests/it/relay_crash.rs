//! The relay is killed and started again, and the players bring the match back.

use std::time::Duration;

use lockstep_client::{Event, Frame, Options, Phase, RefusalReason};
use lockstep_proto::replay::Replay;
use lockstep_testkit::{PeerId, Sim};
use lockstep_tests::{Tally, millis, players, secs};

use crate::story::*;

/// After this long, all that the old relay sent has arrived and been run.
const IN_FLIGHT: Duration = millis(250);

/// Restarts the relay after `downtime`, and returns how long `peers` then take to play on. They must
/// confirm a few frames more than they held, since some inputs were stamped before the crash.
fn crash(sim: &mut Sim<Tally>, downtime: Duration, peers: &[PeerId]) -> Duration {
    sim.crash_relay();
    sim.run(downtime);
    sim.restart_relay();
    sim.run(IN_FLIGHT);
    let held = peers.iter().map(|&peer| confirmed(&sim[peer])).max().unwrap();
    let took =
        sim.run_until(secs(10), |sim| peers.iter().all(|&it| confirmed(&sim[it]) > held + 3));
    IN_FLIGHT + took.unwrap_or_else(|| panic!("play does not resume: {sim:#?}"))
}

fn assert_undisturbed(sim: &Sim<Tally>, peers: &[PeerId]) {
    for &peer in peers {
        assert_eq!(count!(sim[peer], Event::ResyncRequired { .. } | Event::Desync { .. }), 0);
    }
}

#[test]
fn play_resumes_within_3_s_and_keeps_all_that_was_confirmed() {
    under_both_pacings(|pacing| {
        for (grace, downtime) in [(0, 0), (0, 10_000), (12, 200), (12, 10_000)] {
            let (mut sim, peers) = players([20, 60, 100, 140], |session| {
                (session.pacing, session.input_substitution_grace_frames) = (pacing, grace);
            });
            sim[peers[1]].set_conditions(path().loss_percent(10));
            sim.run(secs(8));
            let took = crash(&mut sim, millis(downtime), &peers);
            println!("{took:?}");
            assert!(took < secs(3));
            assert_eq!(sim.relay().unwrap().stats().matches_recovered, 1);
            finish_with(&mut sim, peers);
            assert_undisturbed(&sim, &peers);
        }
    });
}

#[test]
fn play_resumes_within_3_s_without_a_player_who_does_not_return() {
    under_both_pacings(|pacing| {
        let (mut sim, [a, b, dead]) = players([40; 3], |session| {
            session.pacing = pacing;
            substitute(session);
        });
        sim.run(secs(5));
        sim[dead].kill();
        let took = crash(&mut sim, secs(1), &[a, b]);
        println!("{took:?}");
        assert!(took < secs(3));
        assert_eq!(count!(sim[a], Event::PeerLeft { .. }), 1);

        let revived = sim.restart(dead);
        finish_with(&mut sim, [a, b, revived]);
    });
}

#[test]
fn a_seat_that_was_given_up_is_not_waited_for_and_stays_released() {
    let (mut sim, [a, b, quitter]) = players([40; 3], |_| {});
    sim.run(secs(2));
    sim[quitter].client_mut().leave();
    sim.run(secs(10));
    assert!(crash(&mut sim, secs(1), &[a, b]) < secs(1));
    let ghost = sim.restart(quitter);
    sim.run(secs(1));
    assert_eq!(refusal(&sim[ghost]), Some(RefusalReason::SeatReleased));
    finish_with(&mut sim, [a, b]);
}

#[test]
fn a_late_returner_whose_history_fits_carries_on() {
    under_both_pacings(|pacing| {
        let (mut sim, peers @ [a, b, late]) = players([40; 3], |session| {
            session.pacing = pacing;
            substitute(session);
        });
        sim.run(secs(5));
        sim[late].set_conditions(path().cut());
        sim.run(secs(1));
        crash(&mut sim, secs(1), &[a, b]);
        sim.run(secs(5));
        finish_with(&mut sim, peers);
        assert_undisturbed(&sim, &peers);
    });
}

#[test]
fn a_late_returner_who_alone_held_the_last_frames_is_told_and_resyncs() {
    under_both_pacings(|pacing| {
        for snapshots in [false, true] {
            let (mut sim, peers @ [a, b, late]) = players([40; 3], |session| {
                (session.pacing, session.snapshot_late_join) = (pacing, snapshots);
                substitute(session);
            });
            sim.run(secs(5));
            [a, b].into_iter().for_each(|peer| _ = sim[peer].set_conditions(path().cut()));
            sim.run(secs(2));
            assert!(confirmed(&sim[late]) > confirmed(&sim[a]) + 30);

            sim[late].set_conditions(path().cut());
            [a, b].into_iter().for_each(|peer| _ = sim[peer].set_conditions(path()));
            crash(&mut sim, secs(1), &[a, b]);
            sim.run(secs(5));
            sim.finish().unwrap();
            assert!(peers.iter().all(|&peer| sim[peer].client().phase() == Phase::Running));
            // One that is far enough behind gets a snapshot before its frames are compared.
            let was_told = count!(sim[late], Event::ResyncRequired { .. }) == 1;
            let from_snapshot = count!(sim[late], Event::ResumedFromSnapshot { .. });
            let from_start = count!(sim[late], Event::ResumedFromStart);
            assert!(if snapshots { from_snapshot == 1 } else { was_told && from_start == 1 });
            assert_undisturbed(&sim, &[a, b]);
        }
    });
}

#[test]
fn spectators_carry_on_and_a_new_one_gets_the_match_from_its_start() {
    under_both_pacings(|pacing| {
        for delay in [0, 8000] {
            let (mut sim, peers) = players([60; 2], |session| {
                (session.pacing, session.spectator_delay_ms) = (pacing, delay);
            });
            sim.run(secs(1));
            let old = sim.spectate(path().with_round_trip_ms(10));
            sim.run(secs(14));
            crash(&mut sim, secs(1), &peers);
            let new = sim.spectate(path());
            finish_with(&mut sim, [old, new]);
            assert_undisturbed(&sim, &[old, new]);
            assert_eq!(count!(sim[new], Event::Checksum { frame: Frame(60), .. }), 1);
        }
    });
}

#[test]
fn the_new_relay_alone_records_the_whole_match() {
    under_both_pacings(|pacing| {
        let (mut sim, peers) = players([40; 3], |session| session.pacing = pacing);
        sim.run(secs(30));
        let id = sim[peers[0]].client().match_info().unwrap().id;
        let header = Replay::parse(sim.replay(id).unwrap()).unwrap();
        let mut file = Vec::new();
        lockstep_proto::replay::Record::Header {
            info: header.match_info().clone(),
            game_version: "",
        }
        .append_to(&mut file);
        let written_before = sim.replay(id).unwrap().len();

        crash(&mut sim, secs(1), &peers);
        finish_with(&mut sim, peers);
        peers.into_iter().for_each(|peer| sim[peer].client_mut().leave());
        sim.run(secs(1));
        file.extend(&sim.replay(id).unwrap()[written_before..]);
        for file in [&file, sim.replay(id).unwrap()] {
            let replay = crate::recording::verify(file);
            assert!(!replay.is_cut_short() && replay.first_frame() == Frame::ZERO);
            assert!(replay.end_frame() >= confirmed(&sim[peers[0]]));
        }
        sim.check().unwrap();
    });
}

#[test]
fn the_new_relay_gets_only_as_much_history_as_the_players_keep() {
    let (mut sim, []) = players([], |session| {
        (session.players_per_session, session.sim_rate_hz) = (2, 240.try_into().ok());
    });
    let options = Options::default().max_history_bytes(1000).max_prediction_frames(32);
    let peers = [(); 2].map(|()| sim.join_with(path(), options.clone().max_frames_per_call(8)));
    sim.run(secs(30));
    crash(&mut sim, secs(1), &peers);
    finish_with(&mut sim, peers);
    let history = sim.relay().unwrap().history(sim[peers[0]].client().match_info().unwrap().id);
    assert!((2000..3500).contains(&history.unwrap().start().0), "{}", history.unwrap().start());
}

#[test]
fn a_lobby_forms_again_and_takes_a_newcomer_meanwhile() {
    for newcomer_after in [0, 1000, 5000] {
        let (mut sim, [a, b]) = players([40; 2], |session| session.players_per_session = 3);
        sim.run(secs(2));
        sim.restart_relay();
        sim.run(millis(newcomer_after));
        let newcomer = sim.join(path());
        sim.run(secs(5));
        assert!([a, b, newcomer].iter().all(|&it| sim[it].client().is_running()), "{sim:#?}");
        finish_with(&mut sim, [a, b, newcomer]);
    }
}

#[test]
fn a_crash_at_any_moment_of_the_start_loses_nobody() {
    under_both_pacings(|pacing| {
        for at in (0..900).step_by(60) {
            println!("at {at} ms");
            let (mut sim, peers) = players([20, 100], |session| session.pacing = pacing);
            sim.run(millis(at));
            sim.restart_relay();
            finish_with(&mut sim, peers);
        }
    });
}

#[test]
fn a_second_crash_at_any_moment_of_the_recovery_loses_nothing() {
    under_both_pacings(|pacing| {
        for gap in [550, 700, 850, 1000, 1200, 4000] {
            println!("after {gap} ms");
            let (mut sim, peers) = players([20, 60, 100], |session| session.pacing = pacing);
            sim.run(secs(6));
            sim.restart_relay();
            sim.run(millis(gap));
            assert!(crash(&mut sim, Duration::ZERO, &peers) < secs(3));
            finish_with(&mut sim, peers);
            assert_undisturbed(&sim, &peers);
        }
    });
}

#[test]
fn a_token_from_an_earlier_match_under_the_same_key_does_not_disturb_the_current_one() {
    let (mut sim, old) = players([40; 2], |_| {});
    sim.run(secs(2));
    old.into_iter().for_each(|peer| sim[peer].client_mut().leave());
    sim.run(secs(1));
    let current = [(); 2].map(|()| sim.join(path()));
    sim.run(secs(3));

    sim.restart_relay();
    let ghost = sim.restart(old[0]);
    sim.run(secs(4));
    assert_eq!(refusal(&sim[ghost]), Some(RefusalReason::MatchOver));
    let watcher = sim.spectate(path());
    sim.run(secs(4));
    assert_eq!(sim[watcher].client().phase(), Phase::Running, "{:?}", sim[watcher]);
    finish_with(&mut sim, current);
}

#[test]
fn a_lone_returner_with_an_old_history_waits_longer_for_the_majority() {
    let (mut sim, peers @ [first, second, stale]) = players([40; 3], substitute);
    sim.run(secs(5));
    sim[stale].set_conditions(path().cut());
    sim.run(secs(20));
    let held = confirmed(&sim[first]);
    sim.restart_relay();
    sim[stale].set_conditions(path());
    [first, second].into_iter().for_each(|it| sim[it].freeze(secs(4)));
    sim.run(secs(6));
    assert!(confirmed(&sim[first]) > held);
    finish_with(&mut sim, peers);
    assert_eq!(count!(sim[first], Event::ResyncRequired { .. }), 0);
}

#[test]
fn the_whole_history_survives_an_outage_at_any_moment_of_the_recovery() {
    for (at_ms, outage) in (500..1100).step_by(50).flat_map(|at| [(at, secs(6)), (at, secs(9))]) {
        let (mut sim, peers @ [other, old]) = players([60; 2], |_| {});
        sim.run(secs(15));
        sim.restart_relay();
        sim.run(millis(at_ms));
        peers.into_iter().for_each(|it| _ = sim[it].set_conditions(path().cut()));
        sim.run(outage);
        peers.into_iter().for_each(|it| _ = sim[it].set_conditions(path()));
        sim.run(secs(5));
        let new = sim.restart(old);
        finish_with(&mut sim, [other, new]);
    }
}
