//! What a game notes for its players to see and hear, apart from its state.

use alloc::vec::Vec;
use core::panic::RefUnwindSafe;

use lockstep_core::{Checksum, Frame};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Game, codec};

/// A game with effects: sounds, sparks and the like, which [`Game::advance`] notes with
/// [`Step::emit`](crate::Step::emit). The client reports each once, however often its frame is run.
///
/// Later releases add only methods that have a default.
pub trait Effects: Game {
    /// What can happen. It never leaves the machine, but has the same limits on serde as an input.
    type Effect: Serialize + DeserializeOwned;

    /// What makes two runs of an effect the same one. The default is all of it. Leave out whatever a
    /// correction can change a little, such as a place or a force; or it will be cancelled, and come anew.
    fn effect_key(effect: &Self::Effect) -> impl Serialize {
        effect
    }
}

/// An effect as one run of a frame has noted it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[doc(hidden)]
pub struct Note {
    pub frame: Frame,
    pub key: Checksum,
    /// It is not reported before it is confirmed.
    pub waits: bool,
    pub bytes: Vec<u8>,
}

impl Note {
    pub(super) fn new<G: Effects>(frame: Frame, effect: &G::Effect, waits: bool) -> Self {
        let mut bytes = Vec::new();
        codec::put(&G::effect_key(effect), &mut bytes);
        let key = Checksum::of(&bytes);
        bytes.clear();
        codec::put(effect, &mut bytes);
        Self { frame, key, waits, bytes }
    }

    /// The effect.
    ///
    /// # Panics
    /// If its type cannot be read without field names, which no input can cause.
    #[must_use]
    pub fn read<G: Effects>(&self) -> G::Effect {
        codec::whole_state(&self.bytes).unwrap_or_else(|error| {
            let name = core::any::type_name::<G::Effect>();
            panic!("{name} cannot be read back ({error}); `serde(tag)` and `serde(untagged)` are usual causes")
        })
    }
}

/// Takes notes. Its bounds let a game share its [`Step`](crate::Step) between threads.
#[doc(hidden)]
pub type NoteSink<'a> = &'a (dyn Fn(Note) + Sync + RefUnwindSafe);
