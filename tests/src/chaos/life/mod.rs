//! The second half of a seed: the whole life of a session with a roster. Its members do at random all
//! that it allows, among the usual faults. Once the network has healed, the session must still work:
//! its lobby starts, its pause ends, and its match ends with one outcome for all.

mod deeds;
mod demands;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use deeds::Said;
use lockstep_client::{
    Chat, Entry, Error, Event, Kicks, MatchId, Options, Phase, RefusalReason, Save, Slot, Who,
};
use lockstep_testkit::{PeerId, Rng, Sim, Violation};

use super::Failure;
use super::faults::Faults;
use super::plan::{Plan, Style};
use super::setup::{self, CONNECT_TIMEOUT};
use super::watched::Watched;
use crate::{millis, secs};

/// The most members that a seed has at once, which keeps it quick.
const MAX_MEMBERS: usize = 9;

/// A seed's sessions, and what their members have done.
struct Life<'a> {
    sim: &'a mut Sim<Watched>,
    plan: &'a Plan,
    rng: Rng,
    story: &'a mut Vec<String>,
    /// What every player of the first session is given.
    options: Options,
    /// The key and the options of a second session, which goes on from a save.
    resumed: Option<Options>,
    /// The slots that somebody has tried to kick.
    kicks: BTreeSet<(MatchId, Slot)>,
    /// The players who have said that they are not ready.
    unready: BTreeSet<PeerId>,
    /// When each player last said that it is ready, or wants a rematch.
    readied_at: BTreeMap<PeerId, Duration>,
    /// When a host last called for a start.
    start_called_at: Option<Duration>,
    said: Vec<Said>,
}

pub(super) fn disturb(
    sim: &mut Sim<Watched>,
    plan: &Plan,
    mut rng: Rng,
    story: &mut Vec<String>,
) -> Result<(), Failure> {
    let (options, mut faults) = (draw_options(plan, &mut rng), Faults::new(plan, &mut rng));
    let mut life = Life {
        sim,
        plan,
        rng,
        story,
        options,
        resumed: None,
        kicks: BTreeSet::new(),
        unready: BTreeSet::new(),
        readied_at: BTreeMap::new(),
        start_called_at: None,
        said: Vec::new(),
    };
    let players = plan.config.session.players_per_session;
    let missing = if life.rng.one_in(2) { 0 } else { life.rng.below(players.into()) };
    for _ in missing..players.into() {
        life.add_player(plan.keys[0], life.options.clone());
    }
    let fault_odds = if plan.style == Style::Tidy { 10 } else { 4 };
    for _ in 0..12 + life.rng.below(20) {
        let wait = life.rng.pick(&[0, 30, 300, 1000]);
        life.sim.run(millis(life.rng.below(wait + 1).into()));
        let now = life.sim.now();
        let line = if life.rng.one_in(fault_odds) {
            faults.strike(life.sim, &mut life.rng)
        } else {
            life.act()
        };
        life.story.extend(line.map(|line| format!("{now:9.3?} {line}")));
    }
    life.sim.run(secs(1));
    faults.restart_the_killed(life.sim, &mut life.rng, life.story);
    life.tell("everything heals");
    life.finish()?;
    life.demand_a_working_session()
}

fn draw_options(plan: &Plan, rng: &mut Rng) -> Options {
    let who = |rng: &mut Rng| rng.pick(&[Who::Anyone, Who::Anyone, Who::Host]);
    let mut options = Options::default()
        .connect_timeout(CONNECT_TIMEOUT)
        .max_resyncs(u32::MAX)
        .lobby(rng.one_in(2))
        .chat(rng.pick(&[Chat::Players, Chat::Everyone]))
        .pauses(who(rng), rng.pick(&[1, 100, 100]), secs(rng.pick(&[2, 40, 600])))
        .speed_changes(who(rng))
        .kicks(rng.pick(&[Kicks::Nobody, Kicks::Host, Kicks::Majority, Kicks::HostOrMajority]))
        .drop_in(rng.one_in(2))
        .rematch(!rng.one_in(4));
    if rng.one_in(6) {
        options = options.countdown(secs(2));
    }
    if rng.one_in(6) {
        options = options.start_from(Save::of(&plan.shape.game()));
    }
    options
}

impl Life<'_> {
    fn tell(&mut self, line: impl std::fmt::Display) {
        self.story.push(format!("{:9.3?} {line}", self.sim.now()));
    }

    /// The peers that are still in a session, or on their way in.
    fn members(&self) -> Vec<PeerId> {
        let is_in = |id: &PeerId| {
            self.sim[*id].is_active() && self.sim[*id].client().phase() != Phase::Leaving
        };
        self.sim.peers().filter(is_in).collect()
    }

    fn add_player(&mut self, key: &str, options: Options) -> PeerId {
        let Self { sim, plan, rng, .. } = self;
        let mut options = options.player_data(format!("player {}", sim.peers().count()));
        if plan.style == Style::Rough {
            if rng.one_in(8) && plan.config.session.players_per_session > 2 {
                options = options.local_players(2);
            }
            if rng.one_in(4) {
                options = options.max_prediction_frames(rng.pick(&[0, 8, 20]));
            }
        }
        let path = setup::conditions(plan, rng);
        let id = setup::enter(sim, plan, Entry::Join(key), path, options);
        self.tell(format_args!("{id} joins {key}: {path:?}"));
        id
    }

    /// Heals the network and checks the invariants. A peer may have ended only with an error that its
    /// faults or the other members' deeds account for.
    fn finish(&mut self) -> Result<(), Failure> {
        while let Err(violation) = self.sim.finish() {
            let excuse = match violation {
                Violation::Failed { peer, .. } => {
                    self.sim.excuse(&violation).or(self.excuse(peer)).map(|it| (peer, it))
                }
                _ => None,
            };
            let Some((peer, excuse)) = excuse else {
                return Err(Failure::of(&violation, self.sim));
            };
            self.tell(format_args!("{violation}; excused because {excuse}"));
            self.sim[peer].take_error();
        }
        Ok(())
    }

    /// When any member first saw a match end.
    fn first_end(&self) -> Option<Duration> {
        let events = self.sim.peers().flat_map(|id| self.sim[id].events());
        events.filter(|it| matches!(it.1, Event::MatchEnded { .. })).map(|it| it.0).min()
    }

    fn excuse(&self, peer: PeerId) -> Option<&'static str> {
        let Some(Error::Refused(refusal)) = self.sim[peer].error() else { return None };
        let client = self.sim[peer].client();
        let ended_at = self.sim[peer]
            .events()
            .iter()
            .rfind(|it| matches!(it.1, Event::MatchEnded { .. }))
            .map(|it| it.0);
        // A process that was never let in does not know its slots, and one in a lobby may have lost them.
        let is_own = |&(id, slot): &(MatchId, Slot)| {
            client.match_info().is_none_or(|info| {
                // One that has seen the end has a seat in the next lobby already.
                let is_its_match = info.id == id || client.outcome().is_some();
                info.players().count() == 0 || (is_its_match && client.slots().contains(slot))
            })
        };
        let was_target = self.kicks.iter().any(is_own);
        let was_hurried = ended_at > self.readied_at.get(&peer).copied()
            && self.start_called_at > self.first_end();
        match refusal.reason {
            RefusalReason::Kicked if was_target => Some("it was kicked"),
            RefusalReason::LoadTimeout if self.unready.contains(&peer) => {
                Some("it was not ready when its match started")
            }
            RefusalReason::LoadTimeout if was_hurried => {
                Some("it had not agreed to the rematch that the host started")
            }
            RefusalReason::SessionFull if client.match_info().is_none() => {
                Some("it came to a session without room")
            }
            _ => None,
        }
    }
}
