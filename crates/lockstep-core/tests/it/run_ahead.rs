//! The governor, the pacer and the metrics, and why each of their oddities is there.

use std::time::Duration;

use lockstep_core::run_ahead::{
    Decision, FrameMetrics, Governor, Pacer, PlayerMetrics, RunAheadCommand, grouping_interval,
    splice,
};
use lockstep_core::{CommandId, Frame, Rate, Slot, Time};

use crate::{at_ms, ms};

const RATE: Rate = Rate::new(70);

fn decide(governor: &Governor, current: Rate, latencies_ms: &[u32], rates: &[u32]) -> Decision {
    let metrics = |(slot, (&latency, &logic_rate_hz)): (Slot, (&u32, &u32))| {
        PlayerMetrics::new(slot, ms(latency.into()), logic_rate_hz)
    };
    let players: Vec<_> = Slot::all(128).zip(latencies_ms.iter().zip(rates)).map(metrics).collect();
    governor.decide(current, &players)
}

fn with_low_floor() -> Governor {
    let mut governor = Governor::new(RATE);
    governor.min_rate = Rate::MIN;
    governor
}

/// The expected values were computed with exact fractions.
#[test]
fn the_governor_gives_every_row_of_the_table() {
    let rows: Vec<_> = include_str!("governor.csv").lines().skip(1).collect();
    assert_eq!(rows.len(), 21);
    for row in rows {
        let numbers = |cell: &str| cell.split(' ').map(|number| number.parse().unwrap()).collect();
        let cells: Vec<Vec<u32>> = row.split(',').map(numbers).collect();
        let [session, min, current, slack, expected @ ..] = &cells[2..].concat()[..] else {
            panic!("{row} is too short");
        };
        let mut governor = Governor::new(Rate::new(*session));
        (governor.min_rate, governor.slack_percent) = (Rate::new(*min), *slack);
        let got = decide(&governor, Rate::new(*current), &cells[0], &cells[1]);
        let grouping = grouping_interval(got.run_ahead_frames, got.rate).as_millis() as u32;
        let slowest = got.slowest.index() as u32;
        let got = [got.run_ahead_frames, got.rate.hz(), slowest, got.slowest_rate.hz(), grouping];
        assert_eq!(got, expected, "{row}");
    }
}

#[test]
fn the_minimum_run_ahead_is_the_lag_before_any_measurement_and_on_loopback() {
    let mut governor = Governor::new(RATE);
    for floor in [governor.min_run_ahead_frames, 4] {
        governor.min_run_ahead_frames = floor;
        assert_eq!(governor.decide(RATE, &[]).run_ahead_frames, floor);
        assert_eq!(decide(&governor, RATE, &[15, 15], &[70, 70]).run_ahead_frames, floor);
    }
    assert_eq!(Governor::new(RATE).min_run_ahead_frames, 2);
}

#[test]
fn the_latency_is_the_mean_of_the_two_worst_measured() {
    let frames = |ms: &[u32]| decide(&Governor::new(RATE), RATE, ms, &[70; 4]).run_ahead_frames;
    assert_eq!(frames(&[20, 500, 5, 20]), frames(&[260, 260]));
    assert_eq!(frames(&[0, 500, 0]), frames(&[500, 500, 20]));
    assert!(frames(&[20, 500]) < frames(&[500, 500]));
}

#[test]
fn by_default_the_sessions_rate_is_both_floor_and_cap() {
    for reported in [0, 20, 69, 70, 144, u32::MAX] {
        let decision = decide(&Governor::new(RATE), RATE, &[50, 50], &[reported; 2]);
        assert_eq!((decision.rate, decision.slowest_rate), (RATE, RATE));
    }
}

/// The command lists of a healthy player and of the slowest one, spliced.
fn spliced_pair(change_copy: impl FnOnce(&mut RunAheadCommand)) -> Vec<RunAheadCommand> {
    let decision = decide(&with_low_floor(), RATE, &[50, 50], &[70, 40]);
    let [others, mut slowest] = decision.commands(CommandId(u32::MAX), Frame(90));
    assert_eq!((others.rate.hz(), slowest.rate.hz()), (40, 44));
    change_copy(&mut slowest);
    splice([[slowest], [others]])
}

#[test]
fn the_pair_of_commands_splices_into_one() {
    let rates: Vec<_> = spliced_pair(|_| {}).iter().map(|command| command.rate.hz()).collect();
    assert_eq!(rates, [40]);
}

#[test]
fn with_distinct_ids_a_splice_would_gain_a_phantom_command() {
    assert_eq!(spliced_pair(|copy| copy.id = copy.id + 1).len(), 2);
}

#[test]
fn the_networks_rate_is_the_only_rate_whatever_the_render_rate() {
    for render_micros in [1000, 4167, 15_600, 18_182] {
        let (mut pacer, mut metrics) =
            (Pacer::new(Time::ZERO, RATE, 4, 10), FrameMetrics::new(Time::ZERO));
        let mut reports = Vec::new();
        for (start, rate) in [(0, RATE), (10_000_000, Rate::new(30))] {
            pacer.set(4, rate);
            for now in (start..start + 10_000_000).step_by(render_micros).map(Time::from_micros) {
                while now >= pacer.deadline() {
                    metrics.tick(pacer.tick(now, Some(3)));
                }
            }
            reports.push(metrics.report(Time::from_micros(start + 10_000_000), Rate::MIN));
        }
        assert_eq!(reports, [70, 30]);
    }
}

#[test]
fn a_thin_cushion_lengthens_frames_by_a_tenth_for_as_long_as_it_is_recent() {
    let mut pacer = Pacer::new(Time::ZERO, Rate::new(50), 20, 10);
    let frames = [None, Some(2), Some(1), Some(9), None, Some(9)].map(|cushion| {
        let now = pacer.deadline();
        (pacer.tick(now, cushion), pacer.deadline().since(now))
    });
    let (plain, slugged) = ((false, ms(20)), (true, ms(22)));
    assert_eq!(frames, [plain, plain, slugged, slugged, slugged, plain]);
}

#[test]
fn lateness_is_made_up_for_two_periods_and_forgiven_beyond() {
    for (late, next) in [(40, 20), (41, 41), (5000, 5000)] {
        let mut pacer = Pacer::new(Time::ZERO, Rate::new(50), 2, 10);
        pacer.tick(at_ms(late), None);
        assert_eq!(pacer.deadline(), at_ms(next));
    }
}

#[test]
fn a_self_slug_hides_from_one_report_only() {
    let mut metrics = FrameMetrics::new(Time::ZERO);
    (0..50).for_each(|frame| metrics.tick(frame == 7));
    assert_eq!(metrics.report(at_ms(1000), RATE), 70);
    (0..50).for_each(|_| metrics.tick(false));
    assert_eq!(metrics.report(at_ms(2000), RATE), 50);
}

/// The match's rate after each of 60 reports. For each report's 70 frames, `disturb` gives the
/// time that one of them takes on the slowest machine, and the cushion there.
fn rates_over_time(
    disturb: impl Fn(u32) -> (Duration, u32),
    stall_frames: u32,
    report: impl Fn(&mut FrameMetrics, Time, Rate) -> u32,
) -> Vec<u32> {
    let (governor, mut now, mut rate) = (with_low_floor(), Time::ZERO, RATE);
    let mut pacer = Pacer::new(now, rate, 8, 10);
    let mut metrics = FrameMetrics::new(now);
    let window = |index| {
        let (cost, cushion) = disturb(index);
        now += rate.period() * stall_frames;
        for _ in 0..70 {
            metrics.tick(pacer.tick(now, Some(cushion)));
            now = (now + cost).max(pacer.deadline());
        }
        let hz = report(&mut metrics, now, rate);
        let decision = decide(&governor, rate, &[100, 100], &[hz, 70]);
        rate = decision.rate;
        // A player without cushion waits on the others, so its own higher rate gains it nothing.
        pacer.set(8, if cushion == 0 { rate } else { decision.slowest_rate });
        rate.hz()
    };
    (0..60).map(window).collect()
}

/// A player who is out of cushion brakes on every frame, and stalls for 7 between reports. The brake
/// alone, at 9%, would stay inside the tenth that the governor overlooks.
fn starved(report: impl Fn(&mut FrameMetrics, Time, Rate) -> u32) -> Vec<u32> {
    rates_over_time(|_| (Duration::ZERO, 0), 7, report)
}

#[test]
fn a_player_that_keeps_braking_does_not_slow_the_match() {
    assert_eq!(starved(FrameMetrics::report), [70; 60]);
}

#[test]
fn without_the_substitution_braking_would_ratchet_the_rate_down() {
    let rates = starved(|metrics, now, _| {
        std::mem::replace(metrics, FrameMetrics::new(now)).measured_hz(now)
    });
    assert_eq!(rates[..7], [59, 50, 42, 35, 30, 25, 21]);
    // It never recovers, and stops only because a tenth of 21 Hz rounds in its favour.
    assert_eq!(rates[7..], [21; 53]);
}

#[test]
fn a_match_slows_to_its_slowest_machine_and_speeds_up_again() {
    let slow_at_first = |report| (ms(if report < 20 { 25 } else { 1 }), 4);
    let rates = rates_over_time(slow_at_first, 0, FrameMetrics::report);
    assert_eq!((rates[19], rates[30], rates[59]), (40, 70, 70));
}
