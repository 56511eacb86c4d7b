//! The run-ahead that the relay chooses, beside the lowest fixed one that is smooth on the same path.
//!
//! Smooth means that under 0.5% of the frames stall, at 99% of the speed or more. Stalls alone would
//! pass a run-ahead that is too short, since clients avoid them by braking up to 9% of the speed away.

use std::collections::BTreeMap;

use lockstep_client::Pacing;
use lockstep_testkit::Conditions;
use lockstep_tests::{secs, sim};

use crate::gauge::{Reading, call_at, measure};

#[derive(Debug, Clone, Copy)]
struct Network {
    players: u8,
    /// If not, only the first player has the round trip, and the others are at 10 ms.
    is_equal: bool,
    calls_per_second: u32,
    jitter_ms: u32,
    loss_percent: u32,
}

const CLEAN: Network =
    Network { players: 2, is_equal: true, calls_per_second: 1000, jitter_ms: 0, loss_percent: 0 };
/// What `cargo xtask e2e` plays on, at 60 ms.
const E2E: Network =
    Network { players: 4, calls_per_second: 60, jitter_ms: 5, loss_percent: 2, ..CLEAN };
/// Each with the step between its round trips.
const SWEEP: [(Network, usize); 7] = [
    (Network { is_equal: false, ..CLEAN }, 5),
    (CLEAN, 5),
    (Network { calls_per_second: 60, ..CLEAN }, 5),
    (Network { calls_per_second: 30, ..CLEAN }, 5),
    (Network { calls_per_second: 250, jitter_ms: 20, ..CLEAN }, 15),
    (Network { calls_per_second: 250, loss_percent: 5, ..CLEAN }, 15),
    (E2E, 15),
];

#[derive(Debug, Clone, Copy)]
struct Case {
    network: Network,
    round_trip_ms: u32,
    seed: u64,
}

impl Case {
    fn at(network: Network, round_trip_ms: u32) -> Self {
        Self { network, round_trip_ms, seed: round_trip_ms.into() }
    }

    /// The players' readings over 8 s, once the match has settled.
    fn play(self, fixed_frames: Option<u32>) -> Vec<Reading> {
        let Network { players, is_equal, calls_per_second, jitter_ms, loss_percent } = self.network;
        let mut sim = sim(self.seed, |session| {
            (session.pacing, session.players_per_session) = (Pacing::RunAhead, players);
            if let Some(frames) = fixed_frames {
                (session.min_run_ahead_frames, session.is_run_ahead_fixed) = (frames, true);
            }
        });
        let peers = Vec::from_iter((0..players).map(|index| {
            let ms = if is_equal || index == 0 { self.round_trip_ms } else { 10 };
            sim.join(Conditions::round_trip_ms(ms).jitter_ms(jitter_ms).loss_percent(loss_percent))
        }));
        call_at(&mut sim, calls_per_second);
        sim.run(secs(7));

        let readings = match peers[..] {
            [a, b] => measure(&mut sim, [a, b], secs(8)).to_vec(),
            [a, b, c, d] => measure(&mut sim, [a, b, c, d], secs(8)).to_vec(),
            _ => unreachable!(),
        };
        if let Some(frames) = fixed_frames {
            let is_fixed = |it: &Reading| (it.lowest_delay, it.highest_delay) == (frames, frames);
            assert!(readings.iter().all(is_fixed), "{self:?}: {readings:?}");
        }
        readings
    }

    /// The highest delay that any player had, in a match that must be smooth.
    fn chosen_frames(self) -> u32 {
        let readings = self.play(None);
        assert!(readings.iter().all(Reading::is_smooth), "{self:?}: {readings:?}");
        readings.iter().map(|it| it.highest_delay).max().unwrap()
    }

    fn is_smooth_at(self, frames: u32) -> bool {
        self.play(Some(frames)).iter().all(Reading::is_smooth)
    }

    fn check(self) {
        let chosen = self.chosen_frames();
        assert!(chosen <= 2 || !self.is_smooth_at(chosen - 2), "{self:?}: {chosen} frames");
    }

    /// The chosen run-ahead, the lowest that is smooth, and the lowest that stalls under 0.5%.
    fn compare(self) -> [u32; 3] {
        let chosen = self.chosen_frames();
        let (mut smooth, mut unstalled) = (None, chosen);
        for frames in (1..=chosen).rev() {
            let readings = self.play(Some(frames));
            if readings.iter().all(Reading::is_smooth) {
                smooth = Some(frames);
            }
            if readings.iter().all(|it| it.stalled_percent() < 0.5) {
                unstalled = frames;
            } else if frames + 2 <= chosen {
                break;
            }
        }
        let smooth = smooth.or_else(|| (chosen + 1..=64).find(|&it| self.is_smooth_at(it)));
        [chosen, smooth.unwrap(), unstalled]
    }
}

fn e2e_cases(seeds: u64) -> impl Iterator<Item = Case> {
    (1..=seeds).map(|seed| Case { seed, ..Case::at(E2E, 60) })
}

#[test]
fn two_frames_less_would_not_be_smooth_on_the_path_of_the_end_to_end_test() {
    e2e_cases(5).for_each(Case::check);
}

#[test]
fn two_frames_less_would_not_be_smooth_at_usual_round_trips() {
    for (network, _) in SWEEP {
        for round_trip_ms in [25, 55, 70, 130, 175] {
            Case::at(network, round_trip_ms).check();
        }
    }
}

#[test]
#[ignore = "takes minutes"]
fn over_the_whole_sweep_the_run_ahead_is_seldom_two_frames_above_the_lowest() {
    let (mut cases, mut misses) = (0, 0);
    for (network, step_ms) in SWEEP {
        let (mut above_smooth, mut above_unstalled) = (BTreeMap::new(), 0);
        for round_trip_ms in (10..=400).step_by(step_ms) {
            let [chosen, smooth, unstalled] = Case::at(network, round_trip_ms).compare();
            *above_smooth.entry(i64::from(chosen) - i64::from(smooth)).or_insert(0) += 1;
            above_unstalled = above_unstalled.max(chosen - unstalled);
            cases += 1;
            if chosen > smooth + 1 {
                misses += 1;
                println!("{round_trip_ms} ms: {chosen} frames, where {smooth} are smooth");
            }
        }
        println!("{network:?}: cases by frames above the lowest smooth one {above_smooth:?}");
        println!("  at most {above_unstalled} above the lowest that stalls under 0.5%");
    }
    let e2e = Vec::from_iter(e2e_cases(20).map(Case::compare));
    println!("60 ms, as chosen, smooth and unstalled: {e2e:?}");
    assert!(misses * 20 <= cases, "{misses} of {cases}");
}
