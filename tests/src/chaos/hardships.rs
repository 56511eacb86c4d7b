//! The faults that only wide seeds have. Most of them last, so that progress is judged under them.

use std::time::Duration;

use lockstep_client::Phase;
use lockstep_testkit::{Conditions, PeerId, Rng, Sim};

use super::plan::Plan;
use super::setup;
use super::watched::Watched;
use crate::{Order, millis, secs};

/// What an order needs beside its padding.
const ORDER_BYTES: u32 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Hardship {
    Suspend,
    ThinPath,
    NarrowPath,
    FarOutage,
    BetterPath,
    LargestCommands,
    Trickle,
    UnevenCalls,
    NoFrames,
    NobodyRunsFrames,
    LongRelayPause,
    RelayStall,
    LateRestart,
    Quit,
    Audience,
}

impl Hardship {
    pub(super) const ALL: [Self; 15] = [
        Self::Suspend,
        Self::ThinPath,
        Self::NarrowPath,
        Self::FarOutage,
        Self::BetterPath,
        Self::LargestCommands,
        Self::Trickle,
        Self::UnevenCalls,
        Self::NoFrames,
        Self::NobodyRunsFrames,
        Self::LongRelayPause,
        Self::RelayStall,
        Self::LateRestart,
        Self::Quit,
        Self::Audience,
    ];

    /// Applies the fault to the peer `id`, and returns its figures for the story.
    pub(super) fn strike(
        self,
        sim: &mut Sim<Watched>,
        id: PeerId,
        plan: &Plan,
        rng: &mut Rng,
    ) -> Option<String> {
        let is_playing = sim[id].client().is_running() && sim[id].client().token().is_some();
        let duration = secs(rng.pick(&[2, 4, 7, 20])).min(plan.longest_fault());
        let path = sim[id].conditions();
        match self {
            Self::Suspend => sim[id].suspend(duration),
            Self::ThinPath => _ = sim[id].set_conditions(thin(path, rng)),
            Self::NarrowPath => {
                sim[id].set_conditions(path.max_datagram_bytes(rng.pick(&[600, 900, 1100])));
                cut_off(sim, id, secs(3));
            }
            Self::FarOutage => {
                sim[id].set_conditions(path.with_round_trip_ms(rng.pick(&[150, 400, 400])));
                cut_off(sim, id, duration.max(secs(7)));
            }
            Self::BetterPath => {
                sim[id].set_conditions(Conditions::round_trip_ms(700));
                sim.run(secs(5));
                cut_off(sim, id, duration.min(secs(7)));
                sim[id].set_conditions(Conditions::round_trip_ms(30)).change_address();
            }
            Self::LargestCommands => {
                if rng.one_in(2) {
                    sim[id].set_conditions(path.bytes_per_second(32_000));
                }
                let bytes = plan.config.session.max_command_bytes - ORDER_BYTES;
                for _ in 0..2 {
                    let (number, padding) = (rng.below(u32::MAX), vec![7; bytes as usize]);
                    let _refused_unless_playing = sim[id].send_command(&Order { number, padding });
                }
            }
            Self::Trickle => _ = sim[id].set_call_interval(secs(rng.pick(&[1, 2, 3]))),
            Self::UnevenCalls => {
                let (interval, jitter) = rng.pick(&[(16, 30), (50, 0), (100, 0), (100, 100)]);
                sim[id].set_call_interval(millis(interval)).set_call_jitter(millis(jitter));
                return Some(format!("every {interval} ms, up to {jitter} ms late"));
            }
            Self::NoFrames => _ = sim[id].set_runs_frames(false),
            Self::NobodyRunsFrames => {
                for runs_frames in [false, true] {
                    for peer in sim.peers() {
                        sim[peer].set_runs_frames(runs_frames);
                    }
                    sim.run(if runs_frames { Duration::ZERO } else { duration });
                }
            }
            Self::LongRelayPause => sim.pause_relay(duration),
            Self::RelayStall => sim.stall_relay(duration),
            Self::LateRestart if is_playing && sim.now() < secs(60) => {
                sim.run(if rng.one_in(2) { plan.longest_fault() } else { duration });
                let is_in = sim[id].is_active() && sim[id].client().phase() != Phase::Leaving;
                return is_in.then(|| format!("at {:.3?}, as {}", sim.now(), sim.restart(id)));
            }
            Self::Quit if is_playing => sim[id].quit(),
            Self::Audience => {
                let audience = [(); 3].map(|()| setup::add_spectator(sim, plan, rng));
                return Some(format!("{audience:?}"));
            }
            _ => return None,
        }
        Some(format!("{duration:?}, {:?}", sim[id].conditions()))
    }
}

fn thin(path: Conditions, rng: &mut Rng) -> Conditions {
    let rates = [16_000, 32_000, 64_000, 250_000];
    path.uplink_bytes_per_second(rng.pick(&rates))
        .downlink_bytes_per_second(rng.pick(&rates[1..]))
        .queue_ms(rng.pick(&[100, 500, 1000]))
}

fn cut_off(sim: &mut Sim<Watched>, id: PeerId, duration: Duration) {
    let path = sim[id].conditions();
    sim[id].set_conditions(path.cut());
    sim.run(duration);
    sim[id].set_conditions(path);
}
