//! The relay's queue of transfers, and the snapshots that it keeps for those who wait.

use std::sync::Arc;

use lockstep_client::{Entry, Event, Frame, Options, Phase};
use lockstep_testkit::{PeerId, Rng, Sim};
use lockstep_tests::rig::{KEY, Rig, spectate_request};
use lockstep_tests::{Tally, events, millis, players, secs};

use crate::story::*;

fn enter(sim: &mut Sim<Tally>, entry: Entry<'_>) -> PeerId {
    sim.enter(entry, path(), Options::default())
}

#[test]
fn a_player_is_back_within_10_s_while_200_spectators_of_another_match_download() {
    let (mut sim, _) = padded_players::<1>(2 << 20, |it| substitute(&mut it.session));
    let two = || Options::default().players(2);
    let [_, returner] = [(); 2].map(|()| sim.enter(Entry::Join("other"), path(), two()));
    sim.run(secs(2));
    sim[returner].set_conditions(path().cut());
    for _ in 0..200 {
        let spectator = sim.spectate(path().bytes_per_second(20_000));
        sim[spectator].set_call_interval(millis(100));
    }
    sim.run(secs(8));
    assert_eq!(sim.relay().unwrap().stats().transfers, 16);

    sim[returner].set_conditions(path());
    let has_resumed = |sim: &Sim<Tally>| {
        count!(sim[returner], Event::ResumedFromSnapshot { .. }) == 1
            && sim[returner].client().phase() == Phase::Running
    };
    let took = sim.run_until(secs(10), has_resumed);
    println!("{took:?}");
    assert!(took.is_some());
}

#[test]
fn a_crowd_at_one_match_keeps_no_spectator_from_another() {
    let (mut sim, _) = padded_players::<1>(100_000, |it| it.limits.max_concurrent_transfers = 4);
    enter(&mut sim, Entry::Join("other"));
    sim.run(secs(2));
    let crowd = [(); 10].map(|()| sim.spectate(path().bytes_per_second(20_000)));
    sim.run(secs(1));
    let watcher = enter(&mut sim, Entry::Spectate("other"));
    until_running(&mut sim, watcher, secs(3));

    // The one whose turn it took starts again, and nobody is left out.
    for spectator in crowd {
        until_running(&mut sim, spectator, secs(30));
        assert_eq!(count!(sim[spectator], Event::ResumedFromSnapshot { .. }), 1);
    }
    sim.check().unwrap();
}

#[test]
fn with_a_single_turn_every_upload_and_download_gets_it() {
    let (mut sim, [_, _, old, odd, _]) = padded_players(50_000, |config| {
        config.limits.max_concurrent_transfers = 1;
        substitute(&mut config.session);
    });
    sim.run(secs(3));
    diverge(&mut sim, odd);
    let joiners = [sim.spectate(path()), sim.restart(old), sim.spectate(path())];
    let has_too_many = |sim: &Sim<Tally>| sim.relay().unwrap().stats().transfers > 1;
    assert_eq!(sim.run_until(secs(8), has_too_many), None);

    for peer in joiners.into_iter().chain([odd]) {
        assert_eq!(count!(sim[peer], Event::ResumedFromSnapshot { .. }), 1);
        assert_eq!(sim[peer].client().phase(), Phase::Running);
    }
    assert_eq!(count!(sim[odd], Event::DesyncReport { .. }), 1);
    sim.finish().unwrap();
}

/// The most memory in use while 200 spectators come over 40 s, none of whom takes its snapshot.
fn memory_for_a_crowd(state_bytes: usize, delay_ms: u32) -> u64 {
    let mut rig = Rig::new(|config| {
        config.limits.max_concurrent_transfers = 2;
        (config.session.players_per_session, config.session.snapshot_late_join) = (1, true);
        config.session.spectator_delay_ms = delay_ms;
    });
    rig.enter(Entry::Join(KEY), Options::default());
    let mut rng = Rng::new(1);
    rig.honest[0].game.padding = Arc::new((0..state_bytes).map(|_| rng.below(256) as u8).collect());
    rig.run(secs(10));
    let memory = allocation_counter::measure(|| {
        for _ in 0..40 {
            (0..5).for_each(|_| _ = rig.request(&spectate_request(KEY, Frame::ZERO)));
            rig.run(secs(1));
        }
    });
    assert!(rig.relay.stats().snapshots >= 2);
    memory.bytes_max
}

#[test]
fn a_crowd_shares_a_few_copies_of_a_snapshot() {
    const STATE_BYTES: usize = 200_000;
    // Four kept, one for each turn, and the copies made while an upload is packed and checked.
    const MAX_COPIES: u64 = 4 + 2 + 4;
    let without_states = memory_for_a_crowd(0, 0);
    for delay_ms in [0, 15_000] {
        let copies =
            (memory_for_a_crowd(STATE_BYTES, delay_ms) - without_states) / STATE_BYTES as u64;
        println!("{copies} copies");
        assert!(copies <= MAX_COPIES);
    }
}

#[test]
fn a_player_with_slow_frames_resumes_as_quickly_after_a_spectators_snapshot_as_without() {
    let [alone, after_spectator] = [false, true].map(|is_watched| {
        let (mut sim, [_, old]) = players([40; 2], |session| {
            session.snapshot_late_join = true;
            substitute(session);
        });
        sim.run(secs(10));
        if is_watched {
            sim.spectate(path());
        }
        sim.run(millis(4800));
        let new = sim.restart(old);
        sim[new].set_frame_cost(millis(8));
        until_running(&mut sim, new, secs(10))
    });
    println!("{alone:?} and {after_spectator:?}");
    assert!(after_spectator <= alone + millis(50) && after_spectator <= millis(700));
}

#[test]
fn a_spectator_that_resyncs_gets_no_snapshot_from_before_the_difference() {
    for delay_ms in [0, 1500] {
        let (mut sim, _) = players([40; 2], |session| {
            (session.snapshot_late_join, session.checksum_interval_frames) = (true, 10);
            session.spectator_delay_ms = delay_ms;
        });
        sim.run(secs(3));
        let watcher = sim.spectate(path());
        until_running(&mut sim, watcher, secs(3));
        diverge(&mut sim, watcher);
        sim.run(secs(3));

        let frames = events(&sim[watcher], |event| match *event {
            Event::ResyncRequired { frame, .. } | Event::ResumedFromSnapshot { frame, .. } => {
                Some(frame)
            }
            _ => None,
        });
        assert!(frames.len() == 3 && frames.is_sorted(), "{frames:?}");
        finish_with(&mut sim, [watcher]);
    }
}
