//! The outcome, and the rematch.

use lockstep_client::DenialReason::NotNow;
use lockstep_client::{Kicks, Playback, SlotSet, Who};
use lockstep_testkit::Conditions;
use lockstep_tests::millis;

use super::*;
use crate::story::{count, finish_with, substitute, under_both_pacings};

fn slots<const N: usize>(indexes: [usize; N]) -> SlotSet {
    indexes.map(Slot::new).into_iter().collect()
}

fn again() -> Options {
    Options::default().rematch(true)
}

#[test]
fn all_end_on_one_frame_with_one_outcome_although_one_quits_and_one_has_crashed() {
    under_both_pacings(|pacing| {
        let mut sim =
            relay(pacing, |it| (it.players_per_session, it.spectator_delay_ms) = (4, 2000));
        let [ada, bo, cy, di] = [(); 4].map(|()| {
            let peer = sim.join(path());
            sim.run(millis(300));
            peer
        });
        let watcher = sim.spectate(path());
        // Its inputs get out, and it never sees the end.
        sim[di].client_mut().set_input_delay_frames(30);
        sim[di].set_conditions(Conditions::round_trip_ms(200));
        sim.run(secs(5));
        sim[bo].send_command(&WIN).unwrap();
        until(&mut sim, secs(1), |sim| !ends(sim, cy).is_empty());
        sim[cy].quit();
        sim[di].kill();
        sim.run(secs(6));

        let (id, end) = (match_id(&sim, ada), ends(&sim, cy)[0].0);
        for peer in [ada, bo, watcher] {
            assert_eq!(
                (ends(&sim, peer), sim[peer].client().frame()),
                (vec![(end, Some(vec![1]))], end)
            );
            assert_eq!(
                (sim[peer].client().phase(), sim[peer].client().outcome()),
                (Phase::Ended, Some(&[1][..]))
            );
        }
        let outcome = sim.outcome(id).unwrap();
        assert_eq!(
            (outcome.frame, &*outcome.bytes, outcome.agreed, outcome.disputed),
            (end, &[1][..], slots([0, 1, 2]), slots([]))
        );
        let (replay, mut game) = (replay(&sim, id), Contest::default());
        assert_eq!(
            (replay.end_frame(), replay.outcome(), replay.is_cut_short()),
            (end, Some(outcome), false)
        );
        let mut playback = Playback::new(replay, &mut game).unwrap();
        playback.verify(&mut game).unwrap();
        assert_eq!((playback.frame(), game.outcome()), (end, Some(vec![1])));
        sim.finish().unwrap();
    });
}

#[test]
fn a_player_who_was_cut_off_at_the_end_comes_back_to_see_it() {
    let (mut sim, [ada, bo]) = playing(Pacing::Rollback, Options::default(), substitute);
    sim[bo].set_conditions(path().cut());
    sim[ada].send_command(&WIN).unwrap();
    sim.run(secs(10));
    assert_eq!(sim.outcome(match_id(&sim, ada)).unwrap().agreed, slots([0]));
    sim.finish().unwrap();
    assert_eq!(ends(&sim, bo), ends(&sim, ada));
}

#[test]
fn a_false_outcome_ends_nothing_for_the_others_and_is_reported_as_disputed() {
    let (mut sim, [ada, bo, cy]) = playing(Pacing::RunAhead, Options::default(), |_| {});
    sim[cy].corrupt(|game| game.winner = Some(Slot::new(2)));
    sim.run(secs(10));
    until_all(&mut sim, &[ada, bo], Phase::Running, secs(0));
    sim[bo].send_command(&WIN).unwrap();
    sim.run(secs(1));
    let outcome = sim.outcome(match_id(&sim, ada)).unwrap();
    assert_eq!(
        (&*outcome.bytes, outcome.agreed, outcome.disputed),
        (&[1][..], slots([0, 1]), slots([2]))
    );
}

#[test]
fn a_rematch_keeps_connections_slots_and_spectators_and_has_a_new_seed_and_replay() {
    under_both_pacings(|pacing| {
        let mut sim = relay(pacing, |it| it.spectator_delay_ms = 6000);
        let [ada, bo] = gather(&mut sim, &again().lobby(true));
        let watcher = sim.spectate(path());
        sim[ada].client_mut().choose_slot(Slot::new(1)).unwrap();
        sim.run(secs(1));
        sim[ada].client_mut().start_match().unwrap();
        let mut infos = Vec::new();
        for winner in [ada, bo] {
            sim.run(secs(2));
            assert_denied(sim[ada].client_mut().rematch(), NotNow, "has not ended");
            infos.push(sim[ada].client().match_info().unwrap().clone());
            sim[winner].send_command(&WIN).unwrap();
            until_all(&mut sim, &[ada, bo], Phase::Over, secs(1));
            sim.run(secs(1));
            assert!(sim[ada].client().roster().unwrap().players.iter().all(|it| !it.is_ready));
            sim[bo].client_mut().rematch().unwrap();
            sim.run(secs(1));
            until_all(&mut sim, &[ada, bo], Phase::Lobby, secs(0));
            assert!(sim[ada].client().is_host() && sim[ada].client().outcome().is_some());
            sim[ada].client_mut().rematch().unwrap();
        }
        sim.run(secs(15));
        finish_with(&mut sim, [ada, bo, watcher]);

        assert!(infos[0].id != infos[1].id && infos[0].seed != infos[1].seed);
        let winners = infos.iter().map(|it| replay(&sim, it.id).outcome().unwrap().bytes[0]);
        assert_eq!(winners.collect::<Vec<_>>(), [1, 0]);
        assert_eq!(ends(&sim, watcher), ends(&sim, ada));
        assert_eq!(
            (sim[watcher].game().lineup(), sim[watcher].game().starts),
            (vec![(0, "Bo"), (1, "Ada")], 1)
        );
        assert_eq!(sim.relay().unwrap().stats().handshakes, 3);
    });
}

#[test]
fn a_newcomer_between_two_matches_takes_the_slot_of_a_player_who_has_left() {
    let (mut sim, [ada, bo]) = playing(Pacing::Rollback, again(), |_| {});
    sim[ada].send_command(&WIN).unwrap();
    sim.run(secs(1));
    let early = join(&mut sim, "Cy", &again());
    assert_eq!((sim[early].is_active(), sim[ada].client().phase()), (false, Phase::Over));
    sim[ada].client_mut().leave();
    sim.run(secs(1));
    let cy = join(&mut sim, "Cy", &again());
    sim[bo].client_mut().rematch().unwrap();
    finish_with(&mut sim, [bo, cy]);
    assert_eq!(sim[cy].game().lineup(), [(0, "Cy"), (1, "Bo")]);
}

#[test]
fn a_rematch_survives_a_restart_of_the_relay_or_of_a_player_at_any_moment() {
    for delay_ms in [0, 30, 60, 90, 120, 200, 700] {
        for is_after_the_call in [false, true] {
            let (mut sim, [ada, bo]) = playing(Pacing::Rollback, again(), |_| {});
            let watcher = sim.spectate(path());
            sim.run(secs(1));
            sim[ada].send_command(&WIN).unwrap();
            if is_after_the_call {
                sim.run(secs(1));
                sim[ada].client_mut().rematch().unwrap();
            }
            sim.run(millis(delay_ms));
            sim.restart_relay();
            sim.run(secs(8));
            let bo = sim.restart(bo);
            sim.run(secs(2));
            // A new process is ready in any lobby, so the match may have started already.
            for peer in [ada, bo] {
                sim[peer]
                    .client_mut()
                    .rematch()
                    .unwrap_or_else(|_| assert!(sim[peer].client().is_running()));
            }
            finish_with(&mut sim, [ada, bo, watcher]);
            assert_eq!(
                (count!(sim[ada], Event::Started), sim[bo].game().lineup()),
                (2, vec![(0, "Ada"), (1, "Bo")])
            );
        }
    }
}

#[test]
fn members_who_do_not_play_again_end_without_an_error() {
    let (mut sim, [ada, bo]) =
        playing(Pacing::Rollback, again(), |it| it.lobby_timeout_ms = 10_000);
    let watcher = sim.spectate(path());
    sim[ada].send_command(&WIN).unwrap();
    let took = until_all(&mut sim, &[ada, bo, watcher], Phase::Ended, secs(45));
    assert!(took >= secs(10), "{took:?}");
    sim.finish().unwrap();
    assert_eq!(sim.relay().unwrap().stats().sessions, 0);
}

#[test]
fn a_false_outcome_in_a_countdown_or_a_pause_ends_nothing_and_takes_its_players_say() {
    let options =
        Options::default().countdown(secs(8)).pauses(Who::Anyone, 9, secs(60)).kicks(Kicks::Host);
    for is_paused in [false, true] {
        let (mut sim, [ada, bo]) = playing(Pacing::RunAhead, options.clone().rematch(true), |_| {});
        if is_paused {
            sim.run(secs(7));
            sim[ada].client_mut().pause().unwrap();
            sim.run(secs(1));
        }
        sim[ada].corrupt(|game| game.winner = Some(Slot::new(0)));
        sim.run(secs(12));
        assert_denied(
            sim[ada].client_mut().kick(Slot::new(1)),
            NotNow,
            "has ended for this player",
        );
        assert_eq!(sim[bo].client_mut().unpause().is_ok(), is_paused);
        sim.run(secs(5));
        assert_eq!((sim[bo].client().phase(), sim[bo].client().is_host()), (Phase::Running, true));
    }
}

#[test]
fn newcomers_who_report_an_outcome_and_go_neither_end_the_match_nor_use_its_slots_up() {
    let options = Options::default().drop_in(true).players(3).lobby(true);
    let mut sim = relay(Pacing::RunAhead, |_| {});
    let ada = join(&mut sim, "Ada", &options);
    sim[ada].client_mut().start_match().unwrap();
    for _ in 0..4 {
        let liar = join(&mut sim, "Bo", &options);
        until_all(&mut sim, &[liar], Phase::Running, secs(5));
        sim.run(secs(1));
        sim[liar].corrupt(|game| game.winner = Some(Slot::new(1)));
        until_all(&mut sim, &[liar], Phase::Ended, secs(1));
    }
    sim.run(secs(5));
    sim[ada].send_command(&WIN).unwrap();
    sim.run(secs(1));
    let outcome = sim.outcome(match_id(&sim, ada)).unwrap();
    assert_eq!((outcome.agreed, outcome.disputed), (slots([0]), slots([])));
}

#[test]
fn a_draining_relay_denies_a_rematch_and_does_not_wait_for_one() {
    let (mut sim, [ada, bo]) = playing(Pacing::Rollback, again(), |_| {});
    sim.drain_relay();
    sim[ada].send_command(&WIN).unwrap();
    sim.run(secs(1));
    sim[bo].client_mut().rematch().unwrap();
    sim.run(secs(1));
    assert_eq!(
        count!(sim[bo], Event::Denied { denial, .. } if denial.detail.contains("shutting down")),
        1
    );
    until_all(&mut sim, &[ada, bo], Phase::Ended, secs(31));
    sim.finish().unwrap();
}

#[test]
fn a_ready_button_that_is_pressed_after_the_end_counts_for_the_rematch() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let peers: [_; 2] = gather(&mut sim, &again().wait_for_ready(true));
    for winner in peers {
        peers.iter().for_each(|&it| sim[it].client_mut().set_ready());
        until_all(&mut sim, &peers, Phase::Running, secs(3));
        sim.run(secs(1));
        sim[winner].send_command(&WIN).unwrap();
        until_all(&mut sim, &peers, Phase::Over, secs(1));
        sim[winner].client_mut().rematch().unwrap();
    }
    sim.run(secs(3));
    until_all(&mut sim, &peers, Phase::Lobby, secs(0));
}
