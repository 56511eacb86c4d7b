//! Delays that follow the network.

use lockstep_core::{AdaptiveDelay, AdaptiveDelayOptions, Damper, Frame, Rate};

use crate::{at_ms, ms};

#[test]
fn adaptive_delay_steps_once_an_interval_to_the_round_trip_plus_a_margin() {
    let mut delay = AdaptiveDelay::new(AdaptiveDelayOptions::default(), Rate::new(60), 2);
    let mut steps = vec![(0, 2)];
    for frame in 0..400 {
        let frames = delay.update(Frame(frame), ms(if frame < 200 { 51 } else { 33 }));
        if frames != steps.last().unwrap().1 {
            steps.push((frame, frames));
        }
    }
    assert_eq!(steps, [(0, 2), (30, 3), (60, 4), (90, 5), (200, 4), (230, 3)]);
}

#[test]
fn adaptive_delay_keeps_to_its_bounds() {
    let mut options = AdaptiveDelayOptions::default();
    (options.min_frames, options.max_frames, options.adjust_interval_frames) = (3, 6, 0);
    for (round_trip, expected) in [(0, 3), (u64::MAX, 6)] {
        let mut delay = AdaptiveDelay::new(options, Rate::new(60), 4);
        let delays: Vec<_> =
            (0..20).map(|frame| delay.update(Frame(frame), ms(round_trip))).collect();
        assert_eq!(delays[2..], [expected; 18]);
    }
}

#[test]
fn a_damper_rises_at_once_and_is_back_within_five_seconds_without_swinging() {
    let mut damper = Damper::new(4);
    assert_eq!(damper.update(at_ms(0), 64), 64);
    let delays: Vec<_> = (0..=12).map(|tick| damper.update(at_ms(500 * tick), 4)).collect();
    assert_eq!(delays, [64, 64, 64, 64, 34, 19, 11, 7, 5, 4, 4, 4, 4]);
}

#[test]
fn a_damper_holds_still_while_the_need_keeps_returning() {
    let mut damper = Damper::new(6);
    assert!(
        (0..600).all(|tick| damper.update(at_ms(100 * tick), 5 + u32::from(tick % 15 == 0)) == 6)
    );
}
