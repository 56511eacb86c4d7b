//! What can go wrong between two relays and their clients.

use lockstep_testkit::{Cut, Rng, Sim, Site};

use super::watched::Watched;
use crate::millis;

const SITES: [Site; 2] = [Site::First, Site::Second];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mishap {
    /// A relay dies, and may stay dead.
    Death,
    /// A relay drains, and exits once it is empty.
    PlannedMove,
    Restart,
    Pause,
    /// Each peer is on the side of one relay.
    Split,
    /// Any path may be cut, in either direction.
    Tangle,
    Healing,
}

impl Mishap {
    pub(super) const ALL: [Self; 7] = [
        Self::Death,
        Self::PlannedMove,
        Self::Restart,
        Self::Pause,
        Self::Split,
        Self::Tangle,
        Self::Healing,
    ];

    /// Returns what it has done, for the story.
    pub(super) fn strike(self, sim: &mut Sim<Watched>, rng: &mut Rng) -> String {
        let is_busy = |site| sim.relay_at(site).is_some_and(|it| it.stats().sessions > 0);
        let busy = SITES.into_iter().find(|&site| is_busy(site)).filter(|_| !rng.one_in(4));
        let site = busy.unwrap_or_else(|| rng.pick(&SITES));
        let duration = millis(rng.pick(&[0, 100, 600, 1200, 3000, 7000]));
        let mut what = format!("{site:?}");
        match self {
            Self::Death => sim.crash_relay_at(site),
            Self::PlannedMove => sim.drain_relay_at(site),
            Self::Restart => {
                let dead = SITES.into_iter().find(|&it| sim.relay_at(it).is_none());
                sim.restart_relay_at(dead.unwrap_or(site));
                what = format!("{:?}", dead.unwrap_or(site));
            }
            Self::Pause => sim.pause_relay_at(site, duration),
            Self::Split => {
                let are_apart = !rng.one_in(3);
                let side = || rng.pick(&[[Cut::Both, Cut::None], [Cut::None, Cut::Both]]);
                what = cut(sim, [are_apart; 2], side);
            }
            Self::Tangle => {
                let cuts = [Cut::None, Cut::None, Cut::None, Cut::Both, Cut::Uplink, Cut::Downlink];
                what =
                    cut(sim, [rng.one_in(3), rng.one_in(3)], || [(); 2].map(|()| rng.pick(&cuts)));
            }
            Self::Healing => what = cut(sim, [false; 2], || [Cut::None; 2]),
        }
        sim.run(duration);
        let is_empty = sim.relay_at(site).is_some_and(|it| it.stats().sessions == 0);
        if self == Self::PlannedMove && is_empty {
            sim.crash_relay_at(site);
        }
        format!("{what}, then {duration:?}")
    }
}

fn cut(sim: &mut Sim<Watched>, relays: [bool; 2], mut draw: impl FnMut() -> [Cut; 2]) -> String {
    let cuts = Vec::from_iter(sim.peers().map(|_| draw()));
    for (at, site) in SITES.into_iter().enumerate() {
        sim.cut_relay_at(site, relays[at]);
        for (peer, cuts) in sim.peers().zip(&cuts) {
            sim[peer].set_cut(site, cuts[at]);
        }
    }
    format!("the relays {relays:?} and the peers {cuts:?}")
}
