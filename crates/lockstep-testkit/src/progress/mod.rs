//! Judges progress while the faults last. Each member gets the demands that its own path and machine
//! justify, and each demand must be met within the time that what is outstanding can account for.

mod demand;
pub(crate) mod fitness;
mod scene;

use std::collections::BTreeMap;
use std::time::Duration;

use demand::{Demand, Window};
use fitness::{Fitness, Load};
use lockstep_client::{Frame, Game, MatchId, Slot};
use lockstep_proto::Rules;
use lockstep_proto::history::History;
use lockstep_server::SessionPhase;
use scene::{Member, Scene};

use crate::host::Host;
use crate::transcript::Transcript;
use crate::{Peer, PeerId, Violation};

/// Progress is measured over this long.
pub(crate) const WINDOW: Duration = Duration::from_secs(2);

/// All of a simulation that the watch looks at.
pub(crate) struct World<'a, G: Game> {
    pub(crate) now: Duration,
    pub(crate) host: &'a Host,
    pub(crate) peers: &'a [Peer<G>],
    pub(crate) transcripts: &'a BTreeMap<MatchId, Transcript>,
}

/// Follows every match from one window to the next.
#[derive(Debug)]
pub(crate) struct Watch {
    /// By peer: how many commands it had sent when the watch began.
    commands_due: Vec<usize>,
    /// By peer: its confirmed frame and its count of commands at the start of the window.
    marks: Vec<(Frame, usize)>,
    matches: BTreeMap<MatchId, MatchWatch>,
}

#[derive(Debug, Default)]
struct MatchWatch {
    /// The most so far, so that a stall does not make the stream look small.
    slot_bytes_per_second: u32,
    complete: Frame,
    /// The demands start anew whenever this changes.
    cast: Vec<(PeerId, Fitness)>,
    /// For each demand, since when it has applied and how many windows in a row have met it.
    goals: BTreeMap<(PeerId, Demand), (Duration, u32)>,
    /// It is fixed when the demands start, so that a growing history does not put the end off for ever.
    allowance: Duration,
}

impl Watch {
    pub(crate) fn new<G: Game>(world: &World<'_, G>) -> Self {
        let commands_due = world.peers.iter().map(|it| it.record.commands.len()).collect();
        Self { commands_due, marks: marks(world), matches: BTreeMap::new() }
    }

    /// Judges the window that has just passed, and returns whether every demand has been met.
    pub(crate) fn judge<G: Game>(&mut self, world: &World<'_, G>) -> Result<bool, Violation> {
        let mut casts: BTreeMap<MatchId, Vec<PeerId>> = BTreeMap::new();
        for (index, peer) in world.peers.iter().enumerate().filter(|(_, it)| it.is_active()) {
            if let Some(id) = match_of(world, peer) {
                casts.entry(id).or_default().push(PeerId(index));
            }
        }
        let mut is_done =
            !world.peers.iter().any(|it| it.is_active() && it.machine.is_paused(world.now));
        // Nothing is demanded of a match that its own players hold back, or have sped up.
        let is_steered = |peer: &Peer<G>| {
            let client = &peer.client;
            client.roster().is_some()
                && (!client.is_running()
                    || client.paused().is_some()
                    || client.speed_percent() != 100)
        };
        casts.retain(|_, cast| !cast.iter().any(|it| is_steered(&world.peers[it.0])));
        for (id, cast) in casts {
            is_done &= self.judge_match(world, id, &cast)?;
        }
        self.marks = marks(world);
        Ok(is_done)
    }

    fn judge_match<G: Game>(
        &mut self,
        world: &World<'_, G>,
        id: MatchId,
        cast: &[PeerId],
    ) -> Result<bool, Violation> {
        let sent = cast
            .iter()
            .flat_map(|it| world.peers[it.0].record.commands.iter().skip(self.marks[it.0].1));
        let command_bytes = sent.map(|it| it.bytes.len() as u32).sum();
        let watch = self.matches.entry(id).or_default();
        let Some(scene) = watch.scene(world, id, cast, command_bytes) else { return Ok(true) };
        let published = Published::of(world, id);
        let waiting = |it: &Member<'_, G>| published.lacks(it.peer, self.commands_due[it.id.0]);

        let cast: Vec<_> = scene.members.iter().map(|it| (it.id, it.fitness)).collect();
        let window_start = std::mem::replace(&mut watch.complete, scene.complete());
        if cast != watch.cast {
            let bytes = scene.members.iter().flat_map(waiting).sum();
            (watch.cast, watch.allowance) = (cast, scene.allowance(bytes));
            watch.goals.clear();
            return Ok(false);
        }
        let mut is_done = true;
        for member in &scene.members {
            let window = Window {
                confirmed: self.marks[member.id.0].0,
                complete: window_start,
                waiting_commands: waiting(member).len(),
            };
            for demand in Demand::ALL {
                if !demand.applies(&scene, member) {
                    watch.goals.remove(&(member.id, demand));
                    continue;
                }
                let (since, met) = watch.goals.entry((member.id, demand)).or_insert((world.now, 0));
                if *met < demand.windows() {
                    match demand.judge(&scene, member, window) {
                        Ok(()) => *met += 1,
                        Err(violation) if world.now > *since + watch.allowance => {
                            return Err(violation);
                        }
                        Err(_) => *met = 0,
                    }
                }
                is_done &= *met >= demand.windows();
            }
        }
        Ok(is_done)
    }
}

impl MatchWatch {
    /// The match as it is now. Its players have sent `command_bytes` in the window.
    fn scene<'a, G: Game>(
        &mut self,
        world: &World<'a, G>,
        id: MatchId,
        cast: &[PeerId],
        command_bytes: u32,
    ) -> Option<Scene<'a, G>> {
        let (config, relay) = (&world.host.config, world.host.relays().next()?);
        let mut infos = world.peers.iter().filter_map(|it| it.client.match_info());
        let (rules, history) = (&infos.find(|it| it.id == id)?.rules, relay.history(id));
        let inputs = history.map_or(0, |it| slot_bytes_per_second(it, rules));
        let commands = command_bytes / rules.players() as u32 / WINDOW.as_secs() as u32;
        self.slot_bytes_per_second = self.slot_bytes_per_second.max(inputs + commands);

        let (session, slot_bytes_per_second) = (&config.session, self.slot_bytes_per_second);
        let member = |&id: &PeerId| {
            let peer = &world.peers[id.0];
            let own = Fitness::of(peer, world.now, Load { session, rules, slot_bytes_per_second });
            let is_held = scene::is_held_by_its_game(peer);
            let fitness = match (peer.runs_frames, is_held) {
                (false, _) => Fitness::Absent,
                (true, true) => own.min(Fitness::Weak),
                (true, false) => own,
            };
            Member { id, peer, fitness }
        };
        let has_started =
            relay.sessions().any(|it| it.id == id && it.phase == SessionPhase::Running);
        Some(Scene {
            config,
            rules,
            history,
            has_started,
            members: cast.iter().map(member).collect(),
        })
    }
}

/// The size of one slot's inputs in the latest frames.
pub(crate) fn slot_bytes_per_second(history: &History, rules: &Rules) -> u32 {
    scene::input_bytes_per_frame(history) * rules.sim_rate_hz.hz()
}

fn marks<G: Game>(world: &World<'_, G>) -> Vec<(Frame, usize)> {
    world.peers.iter().map(|it| (it.client.confirmed_frame(), it.record.commands.len())).collect()
}

/// The peer's match. One that has not been let in is counted to that of a peer with its key.
fn match_of<G: Game>(world: &World<'_, G>, peer: &Peer<G>) -> Option<MatchId> {
    let others = world.peers.iter().rev().filter(|it| it.key == peer.key);
    std::iter::once(peer).chain(others).find_map(|it| Some(it.client.match_info()?.id))
}

/// How often each command has been published in a match.
#[derive(Debug, Default)]
struct Published(BTreeMap<(Slot, Vec<u8>), usize>);

impl Published {
    fn of<G: Game>(world: &World<'_, G>, id: MatchId) -> Self {
        let mut counts = BTreeMap::new();
        let history = world.transcripts.get(&id).and_then(|it| world.host.whole_history(it).ok());
        if let Some(history) = &history {
            history.reader(history.start()).read(
                history,
                History::end(history),
                |slot, _, input| {
                    for (_, bytes) in input.commands() {
                        *counts.entry((slot, bytes.to_vec())).or_default() += 1;
                    }
                },
            );
        }
        Self(counts)
    }

    /// The sizes of those among the peer's first `count` commands that have not been published.
    fn lacks<G: Game>(&self, peer: &Peer<G>, count: usize) -> Vec<usize> {
        let mut sent: BTreeMap<_, usize> = BTreeMap::new();
        let lacking = peer.record.commands.iter().take(count).filter(|command| {
            let key = (command.slot, command.bytes.clone());
            let published = self.0.get(&key).copied().unwrap_or(0);
            let times = sent.entry(key).or_default();
            *times += 1;
            *times > published
        });
        lacking.map(|command| command.bytes.len()).collect()
    }
}
