//! Records a match while it is played, and plays a recorded one back.

mod clip;
mod keyframes;
mod playback;
mod recorder;
mod recording;

pub(crate) use clip::clip;
pub use playback::{Playback, PlaybackError};
pub(crate) use recorder::{Recorder, Source};
pub(crate) use recording::{Chunk, ReplayWriter};
pub use recording::{Recording, ReplayBuffer};
