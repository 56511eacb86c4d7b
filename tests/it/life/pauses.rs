//! Pauses and changes of speed.

use lockstep_client::DenialReason::{NotAllowed, NotNow, OutOfRange, TooOften};
use lockstep_client::{MarkerKind, Who};
use lockstep_testkit::Conditions;
use lockstep_tests::millis;

use super::*;
use crate::story::{count, finish_with, substitute, under_both_pacings};

fn pausable() -> Options {
    Options::default().pauses(Who::Anyone, 100, secs(600)).speed_changes(Who::Anyone)
}

#[track_caller]
fn assert_stopped_alike(sim: &Sim<Contest>, peers: &[PeerId]) -> Frame {
    let frame = sim[peers[0]].client().paused().unwrap().frame;
    for &peer in peers {
        let client = sim[peer].client();
        assert_eq!(
            (client.phase(), client.frame(), client.confirmed_frame()),
            (Phase::Paused, frame, frame),
            "{peer}"
        );
        assert!(sim[peer].game() == sim[peers[0]].game());
    }
    frame
}

#[test]
fn everyone_stops_on_one_frame_with_one_state_whoever_asks() {
    under_both_pacings(|pacing| {
        let (mut sim, players) = playing::<3>(pacing, pausable(), substitute);
        let watcher = sim.spectate(path());
        // The others predict past where this player's inputs end, and have to go back.
        sim[players[2]].set_conditions(Conditions::round_trip_ms(250).loss_percent(5));
        let all = [&players[..], &[watcher]].concat();
        for asker in players {
            sim.run(secs(3));
            sim[asker].client_mut().pause().unwrap();
            sim.run(secs(5));
            let (stop, slot) = (assert_stopped_alike(&sim, &all), sim[asker].client().slot());
            for &peer in &all {
                assert_eq!(
                    count!(sim[peer], Event::Paused { frame, by, .. } if (*frame, Some(*by)) == (stop, slot)),
                    1
                );
            }
            sim[players[0]].client_mut().unpause().unwrap();
        }
        finish_with(&mut sim, all);
        assert_eq!(count!(sim[watcher], Event::PlayStopped), 0);
        assert_eq!(replay(&sim, match_id(&sim, watcher)).markers().len(), 6);
    });
}

#[test]
fn a_lone_player_stops_at_the_pauses_frame_although_nobody_holds_it_back() {
    let (mut sim, [ada]) = playing(Pacing::Rollback, pausable(), |_| {});
    sim[ada].set_conditions(Conditions::round_trip_ms(400)).client_mut().pause().unwrap();
    sim.run(secs(2));
    assert_stopped_alike(&sim, &[ada]);
}

#[test]
fn commands_given_in_a_pause_run_after_it_and_nobody_races_or_is_substituted() {
    under_both_pacings(|pacing| {
        let (mut sim, [ada, bo]) = playing(pacing, pausable(), substitute);
        sim[ada].client_mut().pause().unwrap();
        sim.run(secs(20));
        sim[bo].send_command(&Order { number: 1, padding: vec![0; 100] }).unwrap();
        sim.run(secs(1));
        let stop = assert_stopped_alike(&sim, &[ada, bo]);

        sim[bo].client_mut().unpause().unwrap();
        sim.run(secs(1));
        let (ran, hz) = (sim[ada].client().frame().since(stop), pacing.default_rate().hz());
        assert!((hz * 3 / 4..=hz).contains(&ran), "{ran}");
        assert_eq!(
            (sim[ada].game().tally.padding_run, &sim[ada].game().tally.substituted),
            (100, &vec![0, 0])
        );
        finish_with(&mut sim, [ada, bo]);
        assert_eq!(count!(sim[ada], Event::FellBehind { .. }), 0);
    });
}

#[test]
fn a_pause_outlasts_the_seat_hold_and_a_relay_crash() {
    under_both_pacings(|pacing| {
        let (mut sim, [ada, bo]) = playing(pacing, pausable(), |it| it.seat_hold_ms = 5000);
        sim[bo].set_conditions(path().cut());
        sim.run(secs(1));
        sim[ada].client_mut().pause().unwrap();
        sim.run(secs(30));
        assert_eq!(count!(sim[ada], Event::Paused { .. }), 1);
        sim.restart_relay();
        sim.run(secs(30));
        sim[bo].set_conditions(path());
        let watcher = sim.spectate(path());
        sim.run(secs(5));
        assert_stopped_alike(&sim, &[ada, bo, watcher]);
        let remaining = sim[bo].client().paused().unwrap().remaining;
        assert!((secs(534)..secs(536)).contains(&remaining), "{remaining:?}");

        sim[bo].client_mut().unpause().unwrap();
        finish_with(&mut sim, [ada, bo, watcher]);
    });
}

#[test]
fn the_session_says_who_may_pause_how_often_and_for_how_long() {
    let (mut sim, [ada, bo]) =
        playing(Pacing::Rollback, Options::default().pauses(Who::Host, 1, secs(4)), |_| {});
    assert_denied(sim[bo].client_mut().pause(), NotAllowed, "only the host");
    assert_denied(sim[ada].client_mut().unpause(), NotNow, "not paused");
    assert_denied(sim[ada].client_mut().set_speed_percent(50), NotAllowed, "nobody");
    sim[ada].client_mut().pause().unwrap();
    sim.run(secs(1));
    assert_denied(sim[bo].client_mut().unpause(), NotAllowed, "only the host");
    let took = until_all(&mut sim, &[ada, bo], Phase::Running, secs(4));
    assert!(took >= secs(3), "{took:?}");
    assert_eq!(count!(sim[bo], Event::Unpaused { by: None, .. }), 1);

    sim.restart_relay();
    finish_with(&mut sim, [ada, bo]);
    assert_denied(sim[ada].client_mut().pause(), TooOften, "pause 1 times");
}

#[test]
fn everyone_plays_at_the_speed_that_is_set_also_after_a_restart() {
    under_both_pacings(|pacing| {
        let (mut sim, [ada, bo]) = playing(pacing, pausable(), |_| {});
        let watcher = sim.spectate(path());
        assert_denied(
            sim[ada].client_mut().set_speed_percent(401),
            OutOfRange,
            "from 25% to 400%, not 401%",
        );
        for percent in [400, 25, 150] {
            sim[bo].client_mut().set_speed_percent(percent).unwrap();
            sim.run(millis(200));
            if percent == 150 {
                sim.restart_relay();
            }
            sim.run(secs(5));
            let before = [ada, bo, watcher].map(|it| (it, sim[it].client().frame()));
            sim.run(secs(10));
            let expected = pacing.default_rate().hz() * percent / 10;
            for (peer, frame) in before {
                let ran = sim[peer].client().frame().since(frame);
                assert!(ran.abs_diff(expected) <= expected / 25, "{peer} ran {ran} of {expected}");
            }
        }
        finish_with(&mut sim, [ada, bo, watcher]);
        let replay = replay(&sim, match_id(&sim, ada));
        assert!(matches!(replay.markers()[0].kind, MarkerKind::SpeedChanged { percent: 400, .. }));
        let first = replay.markers()[0].frame;
        assert_eq!(
            count!(sim[ada], Event::SpeedChanged { frame, percent: 400, .. } if *frame == first),
            1
        );
    });
}

#[test]
fn a_delayed_spectator_sees_a_pause_and_a_higher_speed_no_sooner_than_the_delay() {
    let (mut sim, [ada, bo]) =
        playing(Pacing::Rollback, pausable(), |it| it.spectator_delay_ms = 4000);
    let watcher = sim.spectate(path());
    sim[ada].client_mut().set_speed_percent(400).unwrap();
    sim.run(secs(6));
    sim[ada].client_mut().pause().unwrap();
    let took = until(&mut sim, secs(5), |sim| sim[watcher].client().paused().is_some());
    assert!(took >= secs(4), "{took:?}");
    sim.run(secs(1));
    assert_stopped_alike(&sim, &[ada, bo, watcher]);
    sim.check().unwrap();
}

#[test]
fn a_pause_does_not_cut_a_countdown_short() {
    under_both_pacings(|pacing| {
        let (mut sim, [ada, bo]) = playing(pacing, pausable().countdown(secs(10)), |_| {});
        sim[ada].client_mut().pause().unwrap();
        sim.run(secs(1));
        sim[ada].client_mut().unpause().unwrap();
        sim.run(secs(3));
        assert!(
            sim[bo].client().frame() == Frame::ZERO && sim[bo].client().countdown() > Some(secs(2))
        );
        sim.run(secs(3));
        finish_with(&mut sim, [ada, bo]);
    });
}

#[test]
fn the_phase_is_paused_only_once_the_game_has_stopped() {
    under_both_pacings(|pacing| {
        let (mut sim, [ada, bo]) = playing(pacing, pausable(), |_| {});
        sim[ada].set_conditions(Conditions::round_trip_ms(250));
        sim.run(secs(3));
        sim[ada].client_mut().pause().unwrap();
        until_all(&mut sim, &[bo], Phase::Paused, secs(1));
        assert_stopped_alike(&sim, &[bo]);
        until_all(&mut sim, &[ada], Phase::Paused, secs(1));
        assert_stopped_alike(&sim, &[ada, bo]);
    });
}
