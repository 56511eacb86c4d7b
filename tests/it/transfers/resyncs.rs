//! A member that needs a state gets one, and a member whose state differs is told, also while the
//! players are split, slow to vote, or just back from a restart.

use lockstep_client::{Checksum, Event, Frame, Options, Phase};
use lockstep_core::{Checkpoint, SlotInput};
use lockstep_proto::wire::{ToClient, ToRelay};
use lockstep_testkit::{Conditions, Sim};
use lockstep_tests::rig::{KEY, Rig, join_request, spectate_request};
use lockstep_tests::{Tally, millis, players, secs};

use crate::story::*;

#[test]
fn a_process_that_takes_a_seat_over_during_an_even_split_is_told_of_it_once() {
    let (mut sim, [odd, old]) = players([40; 2], |_| {});
    sim.run(secs(2));
    diverge(&mut sim, odd);
    sim.run(secs(3));
    let new = sim.restart(old);
    sim.run(secs(5));
    sim[new].set_conditions(path().cut());
    sim.run(secs(6));
    finish_with(&mut sim, [odd, new]);
    for peer in [odd, new] {
        assert_eq!(count!(sim[peer], Event::Desync { blamed, .. } if blamed.is_empty()), 1);
    }
}

#[test]
fn a_halted_player_who_joined_through_a_snapshot_is_healed_during_an_even_split() {
    // Soon after the split there is still an agreed state to be had. Later there is only the history.
    for seconds in [2, 12] {
        let (mut sim, [odd]) = players([40], |session| {
            (session.players_per_session, session.snapshot_late_join) = (2, true);
            substitute(session);
        });
        let old = sim.join_with(path(), Options::default().server_authoritative_local_input(false));
        sim.run(secs(8));
        let new = sim.restart(old);
        sim.run(secs(2));
        diverge(&mut sim, odd);
        sim.run(secs(seconds));

        // The relay substitutes inputs that the player has run, which halts it.
        sim[new].set_conditions(path().uplink_cut());
        sim.run(millis(400));
        sim[new].set_conditions(path());
        sim.run(secs(4));
        assert!(count!(sim[new], Event::ResyncRequired { .. }) > 0);
        assert_eq!((sim[new].client().phase(), sim[new].error().is_none()), (Phase::Running, true));
        assert!(sim[new].game().commands[0] < FLAW);
    }
}

#[test]
fn a_spectator_that_diverges_between_its_snapshot_and_the_live_stream_is_healed() {
    let (mut sim, _) = padded_players::<2>(200_000, |it| it.session.checksum_interval_frames = 10);
    sim.run(secs(8));
    let watcher = sim.spectate(Conditions::round_trip_ms(600).bytes_per_second(20_000));
    sim[watcher].set_frame_cost(millis(4));
    let has_snapshot =
        |sim: &Sim<Tally>| count!(sim[watcher], Event::ResumedFromSnapshot { .. }) > 0;
    sim.run_until(secs(30), has_snapshot)
        .unwrap_or_else(|| panic!("{:?}", sim[watcher].events().last()));
    sim[watcher].corrupt(|game| game.commands[0] += FLAW);
    sim.run(secs(2));
    sim[watcher].set_conditions(path());
    sim.run(secs(8));
    assert_eq!(count!(sim[watcher], Event::ResyncRequired { .. }), 1);
    assert_eq!(
        (sim[watcher].client().phase(), sim[watcher].error().is_none()),
        (Phase::Running, true)
    );
    assert!(sim[watcher].game().commands[0] < FLAW);
}

#[test]
fn a_delayed_spectator_is_not_held_to_checksums_that_were_outvoted_meanwhile() {
    let (mut sim, [first, second, odd]) = players([40; 3], |session| {
        (session.snapshot_late_join, session.spectator_delay_ms) = (true, 10_000);
        substitute(session);
    });
    sim.run(millis(300));
    let watcher = sim.spectate(path());
    sim.run(secs(3));
    [first, second].into_iter().for_each(|it| _ = sim[it].set_conditions(path().cut()));
    sim.run(secs(1));
    diverge(&mut sim, odd);
    sim.run(secs(5));
    [first, second].into_iter().for_each(|it| _ = sim[it].set_conditions(path()));
    sim.run(secs(20));
    assert_eq!(count!(sim[odd], Event::ResumedFromSnapshot { .. }), 1);
    assert_eq!(count!(sim[watcher], Event::ResyncRequired { .. }), 0);
    finish_with(&mut sim, [watcher]);
}

#[test]
fn with_a_checksum_on_every_frame_a_state_is_agreed_while_half_the_players_do_not_vote() {
    let (mut sim, [_, _, dead, idle]) = players([40; 4], |session| {
        (session.sim_rate_hz, session.checksum_interval_frames) = (120.try_into().ok(), 1);
        (session.snapshot_late_join, session.history_limit_frames) = (true, 600);
        substitute(session);
    });
    sim.run(secs(2));
    sim[dead].kill();
    sim[idle].set_runs_frames(false);
    sim.run(secs(10));
    let watcher = sim.spectate(path());
    until_running(&mut sim, watcher, secs(3));
    assert_eq!(count!(sim[watcher], Event::ResumedFromSnapshot { .. }), 1);
}

#[test]
fn a_lone_player_who_plays_on_through_a_crash_supplies_a_snapshot_after_it() {
    let (mut sim, [player]) = players([40], |session| {
        (session.snapshot_late_join, session.history_limit_frames) = (true, 600);
    });
    sim.run(secs(6));
    sim.crash_relay();
    sim.run(secs(7));
    sim.restart_relay();
    sim.run(millis(3300));
    let watcher = sim.spectate(path());
    until_running(&mut sim, watcher, secs(3));
    finish_with(&mut sim, [player, watcher]);
}

/// A client of the first release repeats its latest vote on a new link before it sends its inputs.
#[test]
fn a_vote_that_comes_before_its_frames_counts_once_they_have_come() {
    let mut rig = Rig::new(|config| {
        (config.session.players_per_session, config.session.snapshot_late_join) = (1, true);
    });
    let player = rig.request(&join_request(KEY, 1));
    rig[player].send(&ToRelay::Ready);
    rig.run(secs(1));
    let checkpoint = Checkpoint { frame: Frame(60), checksum: Checksum::of(b"state") };
    rig[player].send(&ToRelay::Checksum { checkpoint });
    rig[player].send_inputs(0, &vec![SlotInput::default(); 60]);
    rig.run(millis(100));
    rig.request(&spectate_request(KEY, Frame::ZERO));
    rig.run(millis(100));
    assert!(rig[player].messages().any(|it| it == ToClient::SendState { frame: Frame(60) }));
}

#[test]
fn a_spectator_reconnects_when_a_restart_lies_further_back_than_the_history_limit() {
    let (mut sim, _) = players([40; 2], |session| session.history_limit_frames = 600);
    sim.run(secs(2));
    sim.restart_relay();
    sim.run(secs(2));
    let watcher = sim.spectate(path());
    sim.run(secs(16));
    sim[watcher].set_conditions(path().cut());
    sim.run(secs(6));
    finish_with(&mut sim, [watcher]);
    assert_eq!(count!(sim[watcher], Event::Reconnected), 1);
}

#[test]
fn a_healed_player_is_not_blamed_again_when_its_word_of_that_is_lost_with_its_link() {
    for cut_after_ms in (0..200).step_by(20) {
        let (mut sim, [odd, ..]) = players([40; 3], |it| it.snapshot_late_join = true);
        sim.run(secs(2));
        diverge(&mut sim, odd);
        sim.run_until(secs(5), |sim| count!(sim[odd], Event::Desync { .. }) == 1).unwrap();
        sim.run(millis(cut_after_ms));
        sim[odd].set_conditions(path().uplink_cut());
        sim.run(secs(6));
        sim[odd].set_conditions(path());
        sim.run(secs(6));
        assert_eq!(count!(sim[odd], Event::ResumedFromSnapshot { .. }), 1, "{cut_after_ms} ms");
    }
}
