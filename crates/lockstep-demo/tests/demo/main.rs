//! The demo's game on virtual time, and its program as real processes against the server's.

mod arena;
mod bot;
mod guide;
mod life;
mod orders;
mod playback;
mod process;
mod replay;
mod saves;
mod survival;
