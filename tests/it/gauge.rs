//! Measures how a match runs over a stretch of time.

use std::time::Duration;

use lockstep_client::{Game, Monitor};
use lockstep_testkit::{PeerId, Sim};

/// What one peer did during a [`measure`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) frames: u32,
    pub(crate) stalled_frames: u64,
    pub(crate) rollbacks: u64,
    pub(crate) resimulated_frames: u64,
    /// The frames run, as a share of what the session's rate allows.
    pub(crate) speed_percent: f64,
    pub(crate) sent_per_second: f64,
    pub(crate) received_per_second: f64,
    pub(crate) lowest_delay: u32,
    pub(crate) highest_delay: u32,
}

impl Reading {
    pub(crate) fn stalled_percent(&self) -> f64 {
        100.0 * self.stalled_frames as f64 / f64::from(self.frames.max(1))
    }

    /// Under 0.5% of the frames stalled, at the session's rate to within 1%.
    pub(crate) fn is_smooth(&self) -> bool {
        self.stalled_percent() < 0.5 && (99.0..=101.0).contains(&self.speed_percent)
    }
}

/// Runs for `duration`, and returns a reading for each of `peers`.
pub(crate) fn measure<G: Game, const N: usize>(
    sim: &mut Sim<G>,
    peers: [PeerId; N],
    duration: Duration,
) -> [Reading; N] {
    const SAMPLE: Duration = Duration::from_millis(100);
    let monitors = |sim: &Sim<G>| peers.map(|peer| sim[peer].client().monitor());
    let mut samples: Vec<[Monitor; N]> = vec![monitors(sim)];
    let end = sim.now() + duration;
    while sim.now() < end {
        sim.run(SAMPLE.min(end - sim.now()));
        samples.push(monitors(sim));
    }

    let seconds = duration.as_secs_f64();
    std::array::from_fn(|index| {
        let (first, last) = (&samples[0][index], &samples[samples.len() - 1][index]);
        let delays = || samples.iter().map(|sample| sample[index].input_delay_frames);
        let rate = sim[peers[index]].client().match_info().unwrap().rules.sim_rate_hz;
        let frames = last.frame.since(first.frame);
        let (before, after) = (first.network, last.network);
        Reading {
            frames,
            stalled_frames: last.stalled_frames - first.stalled_frames,
            rollbacks: last.engine.rollbacks - first.engine.rollbacks,
            resimulated_frames: last.engine.resimulated_frames - first.engine.resimulated_frames,
            speed_percent: 100.0 * f64::from(frames) / (f64::from(rate.hz()) * seconds),
            sent_per_second: (after.datagrams_sent - before.datagrams_sent) as f64 / seconds,
            received_per_second: (after.datagrams_received - before.datagrams_received) as f64
                / seconds,
            lowest_delay: delays().min().unwrap(),
            highest_delay: delays().max().unwrap(),
        }
    })
}

/// Has every peer call its client this many times a second.
pub(crate) fn call_at<G: Game>(sim: &mut Sim<G>, calls_per_second: u32) {
    for peer in sim.peers() {
        sim[peer].set_call_interval(Duration::from_secs(1) / calls_per_second);
    }
}

pub(crate) fn delay<G: Game>(sim: &Sim<G>, peer: PeerId) -> u32 {
    sim[peer].client().monitor().input_delay_frames
}

pub(crate) fn set_round_trip_ms<G: Game>(sim: &mut Sim<G>, peer: PeerId, ms: u32) {
    let conditions = sim[peer].conditions().with_round_trip_ms(ms);
    sim[peer].set_conditions(conditions);
}
