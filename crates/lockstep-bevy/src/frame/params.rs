//! What the systems of a simulation are given, and what they give back.

use std::fmt;
use std::ops::{Deref, Index};
use std::sync::{Mutex, PoisonError};

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use lockstep_client::{Frame, MatchInfo, Slot, Status, Step};
use serde::{Deserialize, Serialize};

use crate::{BevyGame, WorldGame};

/// The frame that is running. Outside the simulation, it is the one that ran last.
#[derive(Resource, Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CurrentFrame(pub Frame);

/// The match's players, seed, settings and rules, from [`StartMatch`](crate::StartMatch) on.
#[derive(Resource, Debug, Clone)]
pub struct CurrentMatch(pub(super) MatchInfo);

impl Deref for CurrentMatch {
    type Target = MatchInfo;

    fn deref(&self) -> &MatchInfo {
        &self.0
    }
}

/// The simulation inserts this to end the match. It holds the [outcome](lockstep_client::Game::outcome): at
/// most 1,024 opaque bytes, such as the winner's slot.
///
/// A rollback can take it away again. The end is certain in
/// [`SessionPhase::Over`](crate::SessionPhase::Over) or [`Ended`](crate::SessionPhase::Ended).
#[derive(Resource, Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GameOver(pub Vec<u8>);

/// Every player's part in the frame that is running. Index it by a [`Slot`] for what that player holds.
#[derive(Resource)]
pub struct Inputs<G: BevyGame> {
    held: Vec<(G::Input, Status)>,
    neutral: G::Input,
    commands: Vec<(Slot, G::Command)>,
    joined: Vec<(Slot, Vec<u8>)>,
}

impl<G: BevyGame> Inputs<G> {
    /// What each slot holds, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Slot, &G::Input)> {
        Slot::all(self.held.len()).zip(self.held.iter().map(|(input, _)| input))
    }

    /// Whether a slot's player is present, substituted or gone.
    #[must_use]
    pub fn status(&self, slot: Slot) -> Status {
        self.held.get(slot.index()).map_or(Status::Gone, |(_, status)| *status)
    }

    /// The frame's commands, by slot, and within a slot in the order sent.
    pub fn commands(&self) -> impl Iterator<Item = (Slot, &G::Command)> {
        self.commands.iter().map(|(slot, command)| (*slot, command))
    }

    /// The newcomers who drop in on this frame, each with its player data.
    pub fn joined(&self) -> impl Iterator<Item = (Slot, &[u8])> {
        self.joined.iter().map(|(slot, data)| (*slot, data.as_slice()))
    }

    pub(super) fn fill(&mut self, step: &Step<'_, WorldGame<G>>) {
        self.held.clear();
        self.held.extend(step.inputs().iter().cloned().zip(step.slots().map(|it| step.status(it))));
        step.commands().clone_into(&mut self.commands);
        self.joined = step.joined().map(|(slot, data)| (slot, data.into())).collect();
    }
}

/// A slot that the match does not have, as one from a save may be, holds the neutral input.
impl<G: BevyGame> Index<Slot> for Inputs<G> {
    type Output = G::Input;

    fn index(&self, slot: Slot) -> &G::Input {
        self.held.get(slot.index()).map_or(&self.neutral, |(input, _)| input)
    }
}

impl<G: BevyGame> Default for Inputs<G> {
    fn default() -> Self {
        let neutral = G::Input::default();
        Self { held: Vec::new(), neutral, commands: Vec::new(), joined: Vec::new() }
    }
}

impl<G: BevyGame> fmt::Debug for Inputs<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inputs").field("slots", &self.held.len()).finish_non_exhaustive()
    }
}

/// Notes a sound, a spark or the like in [`Simulate`](crate::Simulate). It comes out once, as an [`Effect`](crate::Effect),
/// however often its frame is run. Leave `Entity` values out of it, since a rollback can change them.
#[derive(SystemParam)]
pub struct EffectWriter<'w, G: BevyGame> {
    emitted: Res<'w, Emitted<G>>,
}

impl<G: BevyGame> EffectWriter<'_, G> {
    /// As [`Step::emit`].
    pub fn emit(&self, effect: G::Effect) {
        self.emitted.push(effect, false);
    }

    /// As [`Step::emit_when_confirmed`].
    pub fn emit_when_confirmed(&self, effect: G::Effect) {
        self.emitted.push(effect, true);
    }
}

impl<G: BevyGame> fmt::Debug for EffectWriter<'_, G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EffectWriter").finish_non_exhaustive()
    }
}

/// The frame's effects, each with whether it waits to be confirmed. Their order does not matter, so the
/// lock lets Bevy see no conflict between two systems that note some.
#[derive(Resource)]
pub(super) struct Emitted<G: BevyGame>(Mutex<Vec<(G::Effect, bool)>>);

impl<G: BevyGame> Emitted<G> {
    fn push(&self, effect: G::Effect, waits: bool) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push((effect, waits));
    }

    pub(super) fn take(&self) -> Vec<(G::Effect, bool)> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<G: BevyGame> Default for Emitted<G> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
