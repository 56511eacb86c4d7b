//! The shared clock, and frames as time.

use std::time::Duration;

use lockstep_core::{Anchor, Frame, MedianFilter, Rate, SharedClock, Time};
use proptest::prelude::*;

use crate::{at_ms, ms, random};

/// The worst error from second 10 to 120, with a probe every 100 ms that takes 30 ms plus jitter
/// each way, and now and then 500 ms more. Every reading must follow the last by 95 to 105%.
fn worst_error(drift_ppm: i64, jitter_ms: u64) -> Duration {
    let remote = |local: Time| {
        let drift = local.as_micros() as i64 * drift_ppm / 1_000_000;
        Time::from_micros((local.as_micros() + 7_000_000_000).strict_add_signed(drift))
    };
    let (mut clock, mut worst, mut last) = (SharedClock::default(), Duration::ZERO, None);
    for tick in 100..12_000 {
        let now = at_ms(10 * tick);
        if tick % 10 == 0 {
            let way = |seed| ms(30) + Duration::from_micros(random(seed, jitter_ms * 1000 + 1));
            let spike = ms(if random(tick + 2, 20) == 0 { 500 } else { 0 });
            let (out, back) = (way(tick), way(tick + 1) + spike);
            clock.observe(now, remote(now - back), out + back);
        }
        let reading = clock.read(now).unwrap();
        if let Some(last) = last.replace(reading) {
            assert!((9500..=10_500).contains(&reading.since(last).as_micros()));
        }
        if tick >= 1000 {
            worst = worst.max(reading.since(remote(now))).max(remote(now).since(reading));
        }
    }
    worst
}

#[test]
fn the_clock_stays_within_half_a_frame_under_jitter_spikes_and_drift() {
    for drift_ppm in [0, 10_000, -10_000] {
        let (calm, jittery) = (worst_error(drift_ppm, 0), worst_error(drift_ppm, 20));
        println!("{drift_ppm} ppm: off by {calm:?}, and by {jittery:?} with 20 ms of jitter");
        assert!(calm < ms(1) && jittery < ms(8));
    }
}

#[test]
fn the_clock_steps_at_the_first_sample_after_either_machine_has_slept() {
    for slept_ms in [200, 2000, 3_600_000, -200, -2000] {
        let mut clock = SharedClock::default();
        for tick in 0..100 {
            clock.observe(at_ms(100 * tick), at_ms(100 * tick + 4980), ms(40));
            clock.read_or_step(at_ms(100 * tick));
        }
        let remote_ms = 15_000_u64.strict_add_signed(slept_ms);
        clock.observe(at_ms(10_000), at_ms(remote_ms - 20), ms(40));
        assert_eq!(clock.read_or_step(at_ms(10_000)), Some(at_ms(remote_ms)));
    }
}

#[test]
fn a_correction_slews_at_five_percent_however_often_the_clock_is_read() {
    for gap_micros in [1, 39, 15_625] {
        let mut clock = SharedClock::default();
        assert_eq!(clock.read(at_ms(0)), None);
        clock.observe(at_ms(0), at_ms(1000), ms(200));
        assert_eq!(clock.read(at_ms(0)), Some(at_ms(1100)));
        clock.observe(at_ms(0), at_ms(1000), ms(0));
        assert_eq!(clock.estimate(at_ms(0)), Some(at_ms(1000)));
        let readings =
            (0..1_000_000).step_by(gap_micros).map(|it| clock.read(Time::from_micros(it)));
        assert!(readings.is_sorted());
        assert_eq!(clock.read(at_ms(1000)), Some(at_ms(2050)));
        assert_eq!(clock.read(at_ms(3000)), Some(at_ms(4000)));
    }
}

#[test]
fn a_median_ignores_a_spike_and_follows_a_change_after_eight_samples() {
    let mut filter = MedianFilter::default();
    assert_eq!(filter.median(), None);
    (0..15).for_each(|_| filter.push(ms(40)));
    (0..7).for_each(|_| filter.push(ms(800)));
    assert_eq!(filter.high(), Some(ms(40)));
    filter.push(ms(800));
    assert_eq!(filter.median(), Some(ms(800)));
}

#[test]
fn the_high_value_does_not_overshoot_in_the_middle_of_a_change() {
    let mut filter = MedianFilter::default();
    for sample in [[250; 7], [40; 7]].join(&145) {
        filter.push(ms(sample));
    }
    assert_eq!((filter.median(), filter.high()), (Some(ms(145)), Some(ms(250))));
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn a_frame_becomes_due_on_exactly_its_microsecond(hz in 5..=240u32, frame in 0..2_000_000u32) {
        let anchor = Anchor { frame: Frame(1_000_000), at: at_ms(1 << 30) };
        let (rate, frame) = (Rate::new(hz), Frame(frame));
        let due = anchor.due(frame, rate);
        prop_assert_eq!(anchor.frames_due(due, rate), frame + 1);
        prop_assert_eq!(anchor.frames_due(due - Duration::from_micros(1), rate), frame);
    }

    #[test]
    fn no_measurement_can_make_the_clock_panic(
        samples in prop::collection::vec((0..3000u64, any::<[u64; 2]>(), 0..64u32), 1..20),
    ) {
        let (mut clock, mut now, mut last) = (SharedClock::default(), Time::ZERO, None);
        for (wait, [remote, round_trip], shift) in samples {
            now += ms(wait);
            clock.observe(now, Time::from_micros(remote >> shift), Duration::from_micros(round_trip >> shift));
            prop_assert!(clock.read(now) >= last);
            last = clock.read(now);
        }
    }
}

#[test]
fn the_filter_gives_what_sorting_its_latest_samples_gives() {
    let lower_median = |mut values: Vec<u64>| {
        values.sort_unstable();
        values[(values.len() - 1) / 2]
    };
    for spread in [3, 1000] {
        let (mut filter, mut samples) = (MedianFilter::default(), Vec::new());
        for seed in 0..300 {
            samples.insert(0, crate::random(seed, spread));
            samples.truncate(15);
            filter.push(ms(samples[0]));
            let median = lower_median(samples.clone());
            let deviation = lower_median(samples.iter().map(|it| it.abs_diff(median)).collect());
            let high = (median + 3 * deviation).min(*samples.iter().max().unwrap());
            assert_eq!(
                (filter.median(), filter.deviation(), filter.high()),
                (Some(ms(median)), ms(deviation), Some(ms(high)))
            );
        }
    }
}
