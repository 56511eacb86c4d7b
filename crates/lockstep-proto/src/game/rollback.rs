//! The ways to save a game for a rollback.

use alloc::vec::Vec;

use crate::State;

pub(super) const READS_ITS_OWN: &str = "a game must be able to read the state that it wrote";

type AsBytes<Saved> = fn(&Saved) -> &[u8];

/// A way to save and load the game `G`. Implement it for a cheaper copy than the ready-made ones.
pub trait Rollback<G> {
    /// A saved state.
    type Saved;

    /// Whether the game may be saved at all. If not, it never predicts.
    const ENABLED: bool = true;

    /// Exchanges the game's state with a saved one, if that can be done without a copy. A game whose
    /// copies are costly then needs fewer of them.
    const SWAP: Option<fn(&mut G, &mut Self::Saved)> = None;

    /// Gives the bytes of a saved state, if that is as [`State::write_state`] gives it.
    #[doc(hidden)]
    const AS_BYTES: Option<AsBytes<Self::Saved>> = None;

    /// Copies the state. `reuse` is an old copy, whose memory the new one may take over.
    fn save(game: &G, reuse: Option<Self::Saved>) -> Self::Saved;

    /// Returns to a saved state.
    fn load(game: &mut G, saved: &Self::Saved);
}

/// Rolls back with `Clone`, without serializing. Frames may run on a clone, so that must be a whole game.
#[derive(Debug)]
pub enum ByClone {}

impl<G: Clone> Rollback<G> for ByClone {
    type Saved = G;
    const SWAP: Option<fn(&mut G, &mut G)> = Some(core::mem::swap);

    fn save(game: &G, reuse: Option<G>) -> G {
        let Some(mut saved) = reuse else { return game.clone() };
        saved.clone_from(game);
        saved
    }

    fn load(game: &mut G, saved: &G) {
        game.clone_from(saved);
    }
}

/// Rolls back through [`State`], for a game that is not `Clone`.
#[derive(Debug)]
pub enum ByBytes {}

impl<G: State> Rollback<G> for ByBytes {
    type Saved = Vec<u8>;
    const AS_BYTES: Option<AsBytes<Vec<u8>>> = Some(Vec::as_slice);

    fn save(game: &G, reuse: Option<Vec<u8>>) -> Vec<u8> {
        let mut saved = reuse.unwrap_or_default();
        saved.clear();
        game.write_state(&mut saved);
        saved
    }

    fn load(game: &mut G, saved: &Vec<u8>) {
        game.read_state(saved).expect(READS_ITS_OWN);
    }
}

/// Never rolls back: the game runs confirmed frames only, whatever the options say.
#[derive(Debug)]
pub enum NoRollback {}

impl<G> Rollback<G> for NoRollback {
    type Saved = ();
    const ENABLED: bool = false;

    fn save(_: &G, _: Option<()>) {}

    fn load(_: &mut G, (): &()) {}
}
