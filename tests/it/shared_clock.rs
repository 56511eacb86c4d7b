//! Under rollback, players keep to the relay's clock whatever their own clocks and timers do.

use std::time::Duration;

use lockstep_client::{Pacing, Rate};
use lockstep_testkit::{PeerId, Sim};
use lockstep_tests::{Tally, millis, players, secs};

use crate::gauge::{call_at, measure};

/// The most frames that any two of `peers` are apart during `duration`.
fn widest_gap(sim: &mut Sim<Tally>, peers: &[PeerId], duration: Duration) -> u32 {
    let (end, mut widest) = (sim.now() + duration, 0);
    while sim.now() < end {
        sim.run(millis(37));
        let frames = || peers.iter().map(|&peer| sim[peer].client().frame());
        widest = widest.max(frames().max().unwrap().since(frames().min().unwrap()));
    }
    widest
}

#[test]
fn drifting_clocks_and_unequal_render_rates_keep_step_and_share_the_rollbacks() {
    for hz in [10, 30, 60, 120] {
        // A path that needs the same prediction at every rate: about 4 frames, of the 8 allowed.
        let (mut sim, peers @ [fast, slow]) = players([4000 / hz; 2], |session| {
            session.sim_rate_hz = Some(Rate::new(hz));
            session.input_delay_frames = 0;
        });
        sim[fast].set_clock_drift_ppm(10_000).set_call_interval(secs(1) / 55);
        sim[slow].set_clock_drift_ppm(-10_000).set_call_interval(secs(1) / 240);
        sim.run(secs(10));

        let readings = measure(&mut sim, peers, secs(120));
        let gap = widest_gap(&mut sim, &peers, secs(10));
        let depths = readings.map(|it| it.resimulated_frames as f64 / it.rollbacks as f64);
        println!("{hz} Hz: at most {gap} frames apart, rollbacks {depths:.1?} deep");
        // The slower renderer runs several frames in a call, so the two can be that far apart.
        assert!(gap <= hz.div_ceil(55), "{hz} Hz: {gap} frames apart");
        assert!((depths[0] - depths[1]).abs() <= hz.div_ceil(55).into(), "{hz} Hz: {depths:?}");
        assert!(readings.iter().all(|it| it.is_smooth() && it.stalled_frames == 0), "{readings:?}");
        sim.finish().unwrap();
    }
}

#[test]
fn a_coarse_sleep_causes_no_drift() {
    for pacing in [Pacing::Rollback, Pacing::RunAhead] {
        let (mut sim, peers) = players([40; 2], |session| session.pacing = pacing);
        // A sleep of one frame takes one or two ticks of such a timer.
        sim[peers[0]].set_call_interval(Duration::from_micros(15_600));
        sim[peers[1]].set_call_interval(Duration::from_micros(31_200));
        sim.run(secs(10));

        for reading in measure(&mut sim, peers, secs(120)) {
            let expected = pacing.default_rate().hz() * 120;
            assert!(reading.frames.abs_diff(expected) <= 3, "{pacing}: {reading:?}");
        }
        sim.finish().unwrap();
    }
}

#[test]
fn after_the_whole_match_has_stalled_play_resumes_at_normal_speed() {
    type Stall = fn(&mut Sim<Tally>, PeerId);
    let stalls: [(&str, Stall); 3] = [
        ("a frozen player", |sim, peer| sim[peer].freeze(secs(3))),
        ("a paused relay", |sim, _| sim.pause_relay(secs(3))),
        ("everyone frozen", |sim, _| sim.peers().for_each(|peer| sim[peer].freeze(secs(3)))),
    ];
    for pacing in [Pacing::Rollback, Pacing::RunAhead] {
        for (cause, stall) in stalls {
            let (mut sim, peers) = players([20, 60, 100], |session| session.pacing = pacing);
            call_at(&mut sim, 144);
            sim.run(secs(5));
            stall(&mut sim, peers[1]);
            sim.run(millis(2900));

            // Allow for the frames that were on their way when the match stopped.
            let limit = pacing.default_rate().hz() * 2 + 12;
            let resumed = measure(&mut sim, peers, millis(2100)).map(|it| it.frames);
            println!("{pacing}, {cause}: {resumed:?} frames in the first 2 s");
            let is_normal = |frames: &u32| (limit - 40..=limit).contains(frames);
            assert!(resumed.iter().all(is_normal), "{pacing}, {cause}: {resumed:?}");
            let later = measure(&mut sim, peers, secs(5));
            assert!(later.iter().all(|it| it.is_smooth()), "{pacing}, {cause}: {later:?}");
            sim.finish().unwrap();
        }
    }
}

#[test]
fn a_hitch_on_one_machine_is_made_up_without_slowing_the_others() {
    let (mut sim, peers @ [hitching, _]) = players([30; 2], |_| {});
    sim.run(secs(3));
    sim[hitching].freeze(millis(100));

    for reading in measure(&mut sim, peers, secs(2)) {
        assert!(reading.frames.abs_diff(120) <= 1 && reading.stalled_frames == 0, "{reading:?}");
    }
    sim.finish().unwrap();
}

#[test]
fn a_lone_player_who_has_played_on_through_an_outage_does_not_wait_for_the_clock() {
    let (mut sim, [lone, other]) = players([100; 2], |_| {});
    sim.run(secs(2));
    sim[other].client_mut().leave();
    sim.run(secs(2));
    let path = sim[lone].conditions();
    sim[lone].set_conditions(path.cut());
    sim.run(secs(7));
    sim[lone].set_conditions(path);
    sim.run(secs(2));
    let before = sim[lone].client().frame();
    sim.run(secs(1));
    let ran = sim[lone].client().frame().since(before);
    assert!((58..=62).contains(&ran), "{ran}");
}
