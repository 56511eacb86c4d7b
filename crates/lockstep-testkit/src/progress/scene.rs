//! One match and its members at one moment, and what their paths and machines allow together.

use std::time::Duration;

use lockstep_client::{Event, Frame, Game, Pacing, Phase, Slot, SlotSet, Status};
use lockstep_proto::Rules;
use lockstep_proto::history::History;
use lockstep_server::Config;

use super::fitness::{Fitness, MAX_RUN_AHEAD_FRAMES, turnaround};
use crate::conditions::Direction;
use crate::{Peer, PeerId};

// The checker has its own copy of the product's times, so that a change there cannot widen its limits.

/// The time for clients to reconnect, for clocks to be set and for delays to adjust.
const ADJUSTING_TIME: Duration = Duration::from_secs(10);
/// Some of that is counted in frames, which matters at a low rate.
const ADJUSTING_FRAMES: u32 = 200;
/// A restarted relay waits this many times `recovery_wait_ms` for a minority of the players.
const MINORITY_WAITS: u32 = 3;
/// The exchanges, one after another, that bring a member from a handshake to live play.
const EXCHANGES: u32 = 30;
/// A transfer moves at least this many chunks in a round trip, or this share of a thinner path.
const CHUNKS_PER_ROUND_TRIP: u32 = 16;
const BANDWIDTH_DIVISOR: u32 = 4;
/// A game whose frames cost nothing catches up by at least this many in a call.
const FRAMES_PER_CALL: u32 = 32;
/// The inputs of this many frames show how large the stream is.
const SAMPLE_FRAMES: u32 = 64;

pub(super) struct Member<'a, G: Game> {
    pub(super) id: PeerId,
    pub(super) peer: &'a Peer<G>,
    pub(super) fitness: Fitness,
}

pub(super) struct Scene<'a, G: Game> {
    pub(super) config: &'a Config,
    pub(super) rules: &'a Rules,
    /// What the relay holds, if it has the session.
    pub(super) history: Option<&'a History>,
    pub(super) has_started: bool,
    /// Those who are still in the match.
    pub(super) members: Vec<Member<'a, G>>,
}

impl<G: Game> Scene<'_, G> {
    pub(super) fn complete(&self) -> Frame {
        self.history.map_or(Frame::ZERO, History::complete)
    }

    /// Whether the match has the players to go on: all of them, or with substitution any one.
    pub(super) fn can_advance(&self) -> bool {
        let able = self.slots(|it| it >= Fitness::Able);
        let goes_on_without = self.rules.substitutes() && self.has_started;
        !able.is_empty() && (goes_on_without || (self.open_slots() - able).is_empty())
    }

    /// Whether no player gives the others a reason to wait. With substitution an absent one does not.
    pub(super) fn can_run_at_full_speed(&self) -> bool {
        let (swift, rules) = (self.slots(|it| it == Fitness::Swift), self.rules);
        let present = self.slots(|it| it > Fitness::Absent);
        let awaited = if rules.substitutes() { present } else { self.open_slots() };
        let players = || self.players().filter(|it| it.fitness == Fitness::Swift);
        let longest = players().map(|it| turnaround(it.peer)).max().unwrap_or_default();
        let trip = rules.sim_rate_hz.frames_covering(longest) + 2;
        let is_hidden = match rules.pacing {
            Pacing::RunAhead => trip <= MAX_RUN_AHEAD_FRAMES,
            _ => players().all(|it| trip <= it.peer.client.monitor().max_prediction_frames),
        };
        self.can_advance()
            && (awaited - swift).is_empty()
            && is_hidden
            && trip <= rules.max_frames_ahead / 2
    }

    /// The most input delay that the paths account for, unless a loss or a queue makes that unknown.
    pub(super) fn highest_delay(&self, member: &Member<'_, G>) -> Option<u32> {
        let is_shared = self.rules.pacing == Pacing::RunAhead;
        let mut longest = Duration::ZERO;
        for other in self.players().filter(|it| is_shared || it.id == member.id) {
            if other.fitness != Fitness::Swift {
                return None;
            }
            longest = longest.max(turnaround(other.peer));
        }
        let trip = self.rules.sim_rate_hz.frames_covering(longest) + 4;
        let needed = trip * (125 + self.rules.run_ahead_slack_percent) / 100;
        let chosen = member.peer.client.choices().input_delay_frames.unwrap_or(0);
        Some(needed + chosen.max(self.rules.first_delay_frames()))
    }

    /// How long the members may take for all that can be outstanding, with `command_bytes` waiting.
    pub(super) fn allowance(&self, command_bytes: usize) -> Duration {
        let ms = |ms: u32| Duration::from_millis(ms.into());
        let Config { session, limits, .. } = self.config;
        let history_bytes = self.history.map_or(0, History::size_bytes);
        let turns = self.members.len().div_ceil(limits.max_concurrent_transfers as usize);
        let bytes = (2 * self.state_bytes() + history_bytes) * turns + command_bytes;
        // Anyone whom the relay hears may be the one that a state comes from.
        let heard = self.members.iter().filter(|it| !it.peer.conditions.is_cut());
        let slowest = heard.map(|it| self.time_to_catch_up(it.peer, bytes)).max();
        ADJUSTING_TIME
            + self.rules.sim_rate_hz.duration_of(ADJUSTING_FRAMES)
            + ms(limits.link_timeout_ms)
            + ms(session.recovery_wait_ms) * MINORITY_WAITS
            + ms(session.start_delay_ms)
            + ms(session.spectator_delay_ms)
            + Duration::from_secs(command_bytes as u64) / self.rules.commands.bytes_per_second
            + slowest.unwrap_or_default()
    }

    fn time_to_catch_up(&self, peer: &Peer<G>, bytes: usize) -> Duration {
        let (path, machine) = (&peer.conditions, &peer.machine);
        let exchange = turnaround(peer) * (1 + path.loss_percent / 5);
        let windows = bytes as u32 / (self.rules.snapshot_chunk_bytes * CHUNKS_PER_ROUND_TRIP);
        let thinnest = [Direction::Up, Direction::Down].map(|it| path.bandwidth(it));
        let on_the_wire = thinnest.into_iter().flatten().min().map_or(Duration::ZERO, |rate| {
            Duration::from_secs(bytes as u64) * BANDWIDTH_DIVISOR / rate
        });
        let per_frame = machine.frame_cost() * 3 + machine.longest_gap() / FRAMES_PER_CALL;
        exchange * (EXCHANGES + windows) + on_the_wire + per_frame * self.complete().0
    }

    fn state_bytes(&self) -> usize {
        let furthest = self.members.iter().max_by_key(|it| it.peer.client.frame());
        let mut state = Vec::new();
        if let Some(member) = furthest {
            member.peer.game().write_state(&mut state);
        }
        state.len()
    }

    pub(super) fn players(&self) -> impl Iterator<Item = &Member<'_, G>> {
        self.members.iter().filter(|it| !it.peer.client.is_spectating())
    }

    fn slots(&self, has: impl Fn(Fitness) -> bool) -> SlotSet {
        let players = self.players().filter(|it| has(it.fitness));
        players.flat_map(|it| it.peer.client.slots()).collect()
    }

    fn open_slots(&self) -> SlotSet {
        let is_gone = |slot| self.history.is_some_and(|it| it.track(slot).is_gone());
        Slot::all(self.rules.players()).filter(|&slot| !is_gone(slot)).collect()
    }
}

/// Whether the game itself keeps its client from playing: it loads, or has chosen not to be healed.
pub(super) fn is_held_by_its_game<G: Game>(peer: &Peer<G>) -> bool {
    let mut events = peer.events()[peer.record.stretch().first_event..].iter();
    let is_halted = !peer.client.choices().auto_resync
        && events.any(|it| matches!(it.1, Event::ResyncRequired { .. }));
    is_halted || crate::healing::is_loading(peer) || peer.client.phase() == Phase::Leaving
}

/// The mean size of a present slot's input in the latest frames. One that repeats costs next to nothing.
pub(super) fn input_bytes_per_frame(history: &History) -> u32 {
    let until = history.complete();
    let from = (until - SAMPLE_FRAMES).max(history.start()).min(until);
    let (mut previous, mut bytes, mut count) = (Vec::new(), 0, 0);
    history.reader(from).read(history, until, |_, _, input| {
        if input.status() == Status::Present {
            count += 1;
            bytes += if previous == input.held() { 0 } else { input.held().len() as u32 };
            input.held().clone_into(&mut previous);
        }
    });
    1 + bytes / count.max(1)
}
