//! What a client attaches to its game while it runs frames.

use core::fmt;

use super::NoteSink;

/// What the engine asks of a game.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum Work {
    Frame,
    Save,
    Load,
}

/// Times a game's [`Work`].
#[doc(hidden)]
pub trait Stopwatch {
    /// Some work begins.
    fn start(&self);

    /// That work has ended.
    fn stop(&self, work: Work);
}

/// The default has none.
#[derive(Clone, Copy, Default)]
#[doc(hidden)]
pub struct Hooks<'a> {
    pub stopwatch: Option<&'a dyn Stopwatch>,
    pub notes: Option<NoteSink<'a>>,
}

impl Hooks<'_> {
    pub(super) fn time<T>(self, work: Work, run: impl FnOnce() -> T) -> T {
        let Some(stopwatch) = self.stopwatch else { return run() };
        stopwatch.start();
        let result = run();
        stopwatch.stop(work);
        result
    }
}

impl fmt::Debug for Hooks<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks").finish_non_exhaustive()
    }
}
