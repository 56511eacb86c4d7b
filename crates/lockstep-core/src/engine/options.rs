//! An engine's options, and its counts.

/// How the engine guesses held input that has not arrived. Commands are never guessed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Prediction {
    /// The player still holds what they held.
    #[default]
    RepeatLast,
    /// The player holds nothing.
    Neutral,
    /// The game's own `predict` decides.
    Game,
}

/// How an [`Engine`](super::Engine) behaves.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct EngineOptions {
    /// The most frames run past the last confirmed one before the engine stalls. Each costs a saved
    /// state. With 0 it runs confirmed frames only, and never saves or loads. Default 8, at most
    /// [`Engine::WINDOW_FRAMES`](super::Engine::WINDOW_FRAMES).
    pub max_prediction_frames: u32,
    /// How missing input is guessed. Default: repeat the last.
    pub prediction: Prediction,
    /// The frames between checksums, each of which serializes the state; 0 for none. Default 60.
    pub checksum_interval_frames: u32,
    /// How many confirmed checksum states stay available to
    /// [`Engine::state_at`](super::Engine::state_at). Default 4.
    pub kept_states: usize,
    /// How many of those are also kept as saved states, if the engine may predict. Default 0.
    #[doc(hidden)]
    pub kept_copies: usize,
    /// A proposal counts as a guess until the relay's version is provided, so that the engine can
    /// always roll back to an override. The engine then predicts about a round trip further.
    /// Default off.
    pub server_authoritative_local_input: bool,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            max_prediction_frames: 8,
            prediction: Prediction::default(),
            checksum_interval_frames: 60,
            kept_states: 4,
            kept_copies: 0,
            server_authoritative_local_input: false,
        }
    }
}

/// What an [`Engine`](super::Engine) has done so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EngineStats {
    /// Rollbacks, each of which loads one state.
    pub rollbacks: u64,
    /// Frames that were run again, from a wrong guess on.
    pub resimulated_frames: u64,
    /// Frames that were run again only to get from a saved state to a wrong guess. No callback sees them.
    pub lead_in_frames: u64,
    /// States saved for rollbacks. The state of a checksum is saved apart from these.
    pub saves: u64,
    /// The depth of the latest rollback.
    pub last_rollback_frames: u32,
    /// The depth of the deepest rollback.
    pub max_rollback_frames: u32,
}
