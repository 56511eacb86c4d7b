//! Each violation fires, and `finish` waits as long as it must and no longer.

use lockstep_client::{Checkpoint, Checksum, MatchId, Options, Pacing, Rate, Slot, SlotSet, Who};
use lockstep_core::{SlotInput, Status};
use lockstep_proto::Outcome;
use lockstep_proto::history::History;
use lockstep_proto::replay::Record;

use super::*;
use crate::Site;
use crate::record::Spans;
use crate::transcript::Report;

#[test]
fn a_game_that_is_not_deterministic_has_diverged() {
    let mut sim = new_sim(3, Some(1), |_| {});
    let [_, odd, _] = [(); 3].map(|()| sim.join(path()));
    sim.run(secs(1));
    assert_eq!(sim.check(), Err(Violation::Diverged { peer: odd, frame: Frame(1) }));
    assert_fails!(sim, Violation::Diverged { peer, frame: Frame(1) } if peer == odd);
}

#[test]
fn a_spectator_that_asks_for_a_resync_has_diverged_all_the_same() {
    let mut sim = new_sim(1, Some(1), with_snapshots);
    sim.join(path());
    sim.run(millis(300));
    let odd = sim.spectate(path());
    sim.run(secs(5));
    assert!(has_event(&sim, odd, |it| matches!(it, Event::ResyncRequired { .. })));
    assert_fails!(sim, Violation::Diverged { peer, .. } if peer == odd);
}

#[test]
fn blaming_a_sound_player_or_a_sound_frame_is_a_false_desync() {
    for blames_another in [true, false] {
        let (mut sim, [sound, _, odd]) = playing(|_| {});
        corrupt(&mut sim, odd);
        sim.finish().unwrap();
        let slots = sim[sound].client().slots();
        for event in events_mut(&mut sim, sound) {
            match event {
                Event::Desync { blamed, .. } if blames_another => *blamed = slots,
                Event::Desync { frame, .. } => *frame = Frame(60),
                _ => {}
            }
        }
        assert_fails!(sim, Violation::FalseDesync { .. });
    }
}

#[test]
fn publishing_another_input_for_a_frame_changes_the_history() {
    let (mut sim, [_]) = playing(|_| {});
    let mut other = History::new(1);
    other.push(Slot::new(0), &SlotInput::new(Status::Present, &[1, 2, 3]));
    sim.transcripts.values_mut().for_each(|it| it.latest_mut().extend(&other));
    assert_fails!(sim, Violation::HistoryChanged(_));
}

#[test]
fn a_command_that_nobody_sent_is_noticed() {
    let (mut sim, [a, _]) = playing(|_| {});
    sim[a].client_mut().send_command(&vec![1]).unwrap();
    assert_fails!(sim, Violation::Commands { sent: 0, ran: 1, .. });
}

#[test]
fn commands_that_run_out_of_order_are_noticed_at_once() {
    let (mut sim, [a, _]) = playing(|_| {});
    (1..=2).for_each(|number| sim[a].send_command(&vec![number]).unwrap());
    sim.run(secs(1));
    sim.check().unwrap();
    sim[a].record.commands.reverse();
    assert!(matches!(sim.check(), Err(Violation::Commands { sent: 2, ran: 2, .. })));
}

#[test]
fn a_leave_or_an_end_on_another_frame_is_a_disagreement() {
    for moves_the_end in [false, true] {
        let (mut sim, [player]) = playing(|_| {});
        let spectator = sim.spectate(path());
        sim.run(secs(2));
        sim[player].client_mut().leave();
        sim.finish().unwrap();
        for event in events_mut(&mut sim, spectator) {
            match event {
                Event::MatchEnded { frame, .. } if moves_the_end => *frame = *frame - 1,
                Event::SeatReleased { frame, .. } if !moves_the_end => *frame += 1,
                _ => {}
            }
        }
        assert_fails!(sim, Violation::Disagreement { peer, .. } if peer == spectator);
    }
}

#[test]
fn a_run_ahead_change_on_another_frame_is_a_disagreement() {
    let (mut sim, [a, _]) = playing(|session| session.pacing = Pacing::RunAhead);
    sim.finish().unwrap();
    for event in events_mut(&mut sim, a) {
        if let Event::RunAheadChanged { frame, .. } = event {
            *frame += 1;
        }
    }
    assert_fails!(sim, Violation::Disagreement { .. });
}

#[test]
fn a_player_who_is_refused_has_failed_until_the_test_takes_the_error() {
    let (mut sim, [_, _]) = playing(|_| {});
    let extra = sim.join(path());
    assert_fails!(sim, Violation::Failed { peer, .. } if peer == extra);
    sim[extra].take_error().unwrap();
    sim.finish().unwrap();
}

#[test]
fn a_replay_that_is_damaged_or_has_a_checksum_that_nobody_had_is_wrong() {
    let damages: [fn(&mut Vec<u8>); 2] = [
        |replay| *replay.last_mut().unwrap() ^= 0x80,
        |replay| {
            let checkpoint = Checkpoint { frame: Frame(60), checksum: Checksum(1) };
            Record::Checksum { checkpoint }.append_to(replay);
        },
    ];
    for damage in damages {
        let (mut sim, [_, _]) = playing(|_| {});
        sim.transcripts.values_mut().for_each(|it| damage(&mut it.replay));
        assert_fails!(sim, Violation::Replay(_));
    }
}

#[test]
fn a_seat_that_is_lost_before_its_players_own_fault_has_lasted_is_an_expulsion() {
    let (mut sim, [_, away]) = playing(|session| session.seat_hold_ms = 10_000);
    sim[away].set_conditions(path().cut());
    sim.run(secs(20));
    sim.check().unwrap();
    sim[away].record.unfit = Spans::default();
    sim[away].record.unfit.add(secs(3), secs(7));
    assert_eq!(sim.check(), Err(Violation::Expelled { peer: away }));
}

#[test]
fn running_no_frames_costs_a_seat_only_while_another_player_waits() {
    let (mut sim, [other, idle]) = playing(|session| session.seat_hold_ms = 10_000);
    sim[idle].set_runs_frames(false);
    sim.run(secs(20));
    sim.check().unwrap();
    sim[other].record.idle.add(secs(3), secs(20));
    assert_eq!(sim.check(), Err(Violation::Expelled { peer: idle }));
}

#[test]
fn a_confirmed_frame_that_the_relay_has_not_published_is_not_final() {
    let (mut sim, [_, _]) = playing(|_| {});
    sim.check().unwrap();
    let [id] = Vec::from_iter(sim.transcripts.keys().copied())[..] else { panic!() };
    // For a moment, the checker sees nothing more being published.
    sim.transcripts.values_mut().for_each(|it| it.info.id = MatchId(0));
    sim.run(millis(200));
    sim.transcripts.values_mut().for_each(|it| it.info.id = id);
    assert!(matches!(sim.check(), Err(Violation::NotFinal { .. })));
}

#[test]
fn a_confirmed_frame_that_the_replay_lacks_is_not_final() {
    let (mut sim, [player]) = playing(|_| {});
    sim[player].client_mut().leave();
    sim.finish().unwrap();
    let frame = sim[player].client().confirmed_frame();
    sim.transcripts.values_mut().for_each(|it| it.latest_mut().recorded_until = frame - 1);
    assert_eq!(sim.check(), Err(Violation::NotFinal { peer: player, frame }));
}

#[test]
fn a_confirmed_frame_that_the_players_own_replay_lacks_is_not_final() {
    let (mut sim, [player, _]) = playing(|_| {});
    sim[player].record_replay().unwrap();
    sim.run(secs(1));
    sim[player].client_mut().leave();
    sim.finish().unwrap();
    let frame = sim[player].client().confirmed_frame();
    assert!(sim[player].record.replay_end.replace(frame - 1) >= Some(frame));
    assert_eq!(sim.check(), Err(Violation::NotFinal { peer: player, frame }));
}

#[test]
fn a_spectator_that_is_nearer_than_the_broadcast_delay_has_seen_early() {
    let (mut sim, [_, _]) = playing(|session| session.spectator_delay_ms = 2000);
    let spectator = sim.spectate(path());
    sim.run(secs(5));
    sim.check().unwrap();
    sim.host.config.session.spectator_delay_ms = 2500;
    sim.run(secs(1));
    assert!(matches!(sim.check(), Err(Violation::SeenEarly { peer, .. }) if peer == spectator));
}

#[test]
fn a_lobby_that_never_fills_is_stuck_within_30_s() {
    let mut sim = new_sim(2, None, |_| {});
    let alone = sim.join(path());
    assert_fails!(sim, Violation::Stuck { peer, .. } if peer == alone);
    assert!(sim.now() < secs(30), "{:?}", sim.now());
}

#[test]
fn a_game_that_never_resyncs_is_stuck_within_30_s() {
    let (mut sim, [_, _]) = playing(|_| {});
    let spectator = sim.spectate(path());
    sim.run(secs(2));
    sim[spectator].set_resyncs(false);
    corrupt(&mut sim, spectator);
    let start = sim.now();
    assert_fails!(sim, Violation::Stuck { peer, .. } if peer == spectator);
    assert!(sim.now() - start < secs(30), "{:?}", sim.now());
}

#[test]
fn a_peer_that_ends_without_a_cause_is_stuck() {
    let (mut sim, [_, _]) = playing(|_| {});
    let quitter = sim.spectate(path());
    sim.run(secs(1));
    sim[quitter].client_mut().leave();
    sim.finish().unwrap();
    sim[quitter].record.leave = None;
    assert_fails!(sim, Violation::Stuck { peer, .. } if peer == quitter);
}

#[test]
fn finish_waits_for_a_freeze_a_pause_a_held_seat_and_a_loading_player() {
    let (mut sim, [a, b, dead]) = playing(|_| {});
    sim[a].freeze(secs(50));
    sim.finish().unwrap();
    sim.pause_relay(secs(50));
    sim.finish().unwrap();
    sim[dead].kill();
    sim.finish().unwrap();
    assert!(has_event(&sim, b, |it| matches!(it, Event::SeatReleased { .. })));

    let mut sim = new_sim(2, None, |_| {});
    sim.join(path());
    let loading = sim.join_with(path(), Options::default().wait_for_ready(true));
    assert_fails!(sim, Violation::Failed { peer, .. } if peer == loading);
}

#[test]
fn at_a_low_rate_a_corrupted_peer_has_until_its_next_checksum_to_be_told() {
    for (hz, interval) in [(5, 60), (10, 60), (10, 10_000)] {
        let (mut sim, [_, _, odd]) = playing(|session| {
            (session.sim_rate_hz, session.checksum_interval_frames) =
                (Some(Rate::new(hz)), interval);
        });
        corrupt(&mut sim, odd);
        sim.finish().unwrap();
        assert_eq!(has_event(&sim, odd, |it| matches!(it, Event::Desync { .. })), interval == 60);
    }
}

#[test]
fn an_outcome_that_the_game_does_not_have_is_wrong() {
    let (mut sim, [a, _]) = playing(|_| {});
    let outcome = Outcome::new(Frame(60), vec![1], sim[a].client().slots(), SlotSet::EMPTY);
    sim.transcripts.values_mut().for_each(|it| it.outcome = Some(outcome.clone()));
    assert_fails!(sim, Violation::WrongOutcome { frame: Frame(60) });
}

#[test]
fn a_second_result_is_caught() {
    let mut sim = new_sim(2, None, |_| {});
    sim.add_standby();
    let players = [(); 2].map(|()| sim.join(path()));
    sim.run(secs(4));
    players.into_iter().for_each(|it| sim[it].client_mut().leave());
    sim.finish().unwrap();
    let results = &mut sim.transcripts.values_mut().next().unwrap().results;
    results.push(Report { site: Site::Second, outcome: None, ..results[0] });
    assert_fails!(sim, Violation::TwoResults { .. });
}

#[test]
fn a_pause_an_arrival_or_an_end_on_another_frame_is_a_disagreement() {
    let options = Options::default().lobby(true).drop_in(true).pauses(Who::Host, 1, secs(1));
    for kind in 0..3 {
        let mut sim = new_sim(2, None, |_| {});
        let (host, watcher) = (sim.join_with(path(), options.clone()), sim.spectate(path()));
        sim.run(secs(1));
        sim[host].client_mut().start_match().unwrap();
        sim.run(secs(2));
        sim[host].client_mut().pause().unwrap();
        let newcomer = sim.join(path());
        sim.run(secs(5));
        [host, newcomer].into_iter().for_each(|it| sim[it].client_mut().leave());
        sim.finish().unwrap();
        for event in events_mut(&mut sim, watcher) {
            if let (0, Event::Paused { frame, .. })
            | (1, Event::PlayerJoined { frame, .. })
            | (2, Event::MatchEnded { frame, .. }) = (kind, event)
            {
                *frame += 1;
            }
        }
        assert_fails!(sim, Violation::Disagreement { peer, .. } if peer == watcher);
    }
}
