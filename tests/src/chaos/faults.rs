//! What can go wrong in a seed's match.

use lockstep_client::Phase;
use lockstep_testkit::{PeerId, Rng, Sim};

use super::direct::Trouble;
use super::hardships::Hardship;
use super::partitions::Mishap;
use super::plan::{Plan, Style};
use super::setup::{add_spectator, conditions};
use super::watched::Watched;
use crate::{Order, millis};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fault {
    NewPath,
    Outage,
    Freeze,
    SlowMachine,
    NewAddress,
    NewDelay,
    LargeCommands,
    Kill,
    Leave,
    Spectator,
    Corruption,
    RelayPause,
    RelayCrash,
    Wide(Hardship),
    Between(Mishap),
    Direct(Trouble),
}

#[derive(Debug)]
pub(super) struct Faults<'a> {
    plan: &'a Plan,
    /// Each seed uses only some kinds of fault, so that those kinds often overlap.
    menu: Vec<Fault>,
    killed: Vec<PeerId>,
}

impl<'a> Faults<'a> {
    pub(super) fn new(plan: &'a Plan, rng: &mut Rng) -> Self {
        use Fault::*;
        let all = [
            Outage,
            Freeze,
            SlowMachine,
            NewAddress,
            NewDelay,
            LargeCommands,
            Kill,
            Leave,
            Spectator,
            Corruption,
            RelayPause,
            RelayCrash,
        ];
        let wide: Vec<_> = all.into_iter().chain(Hardship::ALL.map(Wide)).collect();
        let mut menu: Vec<_> = match plan.style {
            Style::Plain => all.into_iter().filter(|_| rng.one_in(2)).chain([NewPath]).collect(),
            Style::Rough => wide.into_iter().filter(|_| rng.one_in(4)).chain([NewPath]).collect(),
            Style::Tidy => (0..3).map(|_| rng.pick(&wide)).collect(),
        };
        if plan.has_standby {
            menu.retain(|&fault| fault != RelayCrash && fault != RelayPause);
            let mishaps = Vec::from_iter((0..3).map(|_| Between(rng.pick(&Mishap::ALL))));
            // They are at least half of the faults.
            menu.extend(mishaps.iter().cycle().take(menu.len().max(mishaps.len())));
        }
        if plan.direct_seed.is_some() {
            let troubles = Vec::from_iter(
                (0..menu.len().div_ceil(2)).map(|_| Direct(rng.pick(&Trouble::ALL))),
            );
            menu.extend(troubles);
        }
        Self { plan, menu, killed: Vec::new() }
    }

    /// How many faults the seed has.
    pub(super) fn count(&self, rng: &mut Rng) -> u32 {
        match self.plan.style {
            _ if self.plan.has_standby => 2 + rng.below(8),
            Style::Plain => 4 + rng.below(16),
            Style::Rough if !self.plan.is_crowded() => 3 + rng.below(8),
            _ => 1 + rng.below(4),
        }
    }

    /// Applies one fault, and returns a line for the story.
    pub(super) fn strike(&mut self, sim: &mut Sim<Watched>, rng: &mut Rng) -> Option<String> {
        if let Some(dead) = self.killed.pop_if(|_| rng.one_in(2)) {
            return Some(format!("{dead} starts again as {}", sim.restart(dead)));
        }
        let present: Vec<_> = sim
            .peers()
            .filter(|&id| sim[id].is_active() && sim[id].client().phase() != Phase::Leaving)
            .collect();
        let id = *present.get(rng.below(present.len() as u32) as usize)?;
        let is_playing = sim[id].client().is_running() && sim[id].client().token().is_some();
        let duration = millis(rng.pick(&[50, 200, 700, 3000, 7000]));

        let fault = rng.pick(&self.menu);
        match fault {
            Fault::NewPath => _ = sim[id].set_conditions(conditions(self.plan, rng)),
            Fault::Outage => {
                let path = sim[id].conditions();
                sim[id].set_conditions(rng.pick(&[
                    path.cut(),
                    path.uplink_cut(),
                    path.downlink_cut(),
                ]));
                // Half of the outages last until the path next changes, and so overlap other faults.
                if rng.one_in(2) {
                    sim.run(duration);
                    sim[id].set_conditions(path);
                }
            }
            Fault::Freeze => sim[id].freeze(duration),
            Fault::SlowMachine => _ = sim[id].set_frame_cost(millis(rng.below(25).into())),
            Fault::NewAddress => sim[id].change_address(),
            Fault::NewDelay => sim[id].client_mut().set_input_delay_frames(rng.below(10)),
            Fault::LargeCommands => {
                for _ in 0..=rng.below(4) {
                    let order = Order {
                        number: rng.below(u32::MAX),
                        padding: vec![7; rng.pick(&[0, 300, 5000])],
                    };
                    let _refused_unless_playing = sim[id].send_command(&order);
                }
            }
            Fault::Kill if is_playing => {
                sim[id].kill();
                self.killed.push(id);
            }
            Fault::Leave if is_playing || sim[id].client().is_spectating() => {
                sim[id].client_mut().leave()
            }
            Fault::Spectator => {
                return Some(format!("{} comes to watch", add_spectator(sim, self.plan, rng)));
            }
            Fault::Corruption if sim[id].client().is_running() => {
                let noise = u64::from(rng.below(u32::MAX));
                sim[id].corrupt(|game| game.tally.mix ^= noise | 1);
            }
            Fault::RelayPause => sim.pause_relay(duration),
            Fault::RelayCrash => {
                sim.crash_relay();
                sim.run(duration);
                sim.restart_relay();
            }
            Fault::Wide(hardship) => {
                let figures = hardship.strike(sim, id, self.plan, rng)?;
                return Some(format!("{hardship:?} of {id}, {figures}"));
            }
            Fault::Between(mishap) => {
                return Some(format!("{mishap:?} of {}", mishap.strike(sim, rng)));
            }
            Fault::Direct(trouble) => {
                return Some(format!(
                    "{trouble:?} of {id}, {}",
                    trouble.strike(sim, id, self.plan, rng)
                ));
            }
            _ => return None,
        }
        let is_on_path = matches!(fault, Fault::NewPath | Fault::Outage);
        let path = if is_on_path { format!(", {:?}", sim[id].conditions()) } else { String::new() };
        Some(format!("{fault:?} of {id}, {duration:?}{path}"))
    }

    /// Restarts most of the killed players. The seats of the others run out.
    pub(super) fn restart_the_killed(
        &mut self,
        sim: &mut Sim<Watched>,
        rng: &mut Rng,
        story: &mut Vec<String>,
    ) {
        for dead in self.killed.drain(..).filter(|_| !rng.one_in(8)) {
            story.push(format!("{dead} starts again as {}", sim.restart(dead)));
        }
    }
}
