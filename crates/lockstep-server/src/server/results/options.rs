//! Where results are posted, and where they wait.

use std::fmt;
use std::path::PathBuf;

use super::ResultSecret;

/// What [`Server::post_results`](crate::Server::post_results) needs.
#[derive(Clone)]
#[must_use]
pub struct ResultOptions {
    pub(super) url: String,
    pub(super) secret: ResultSecret,
    pub(super) queue_dir: Option<PathBuf>,
}

impl ResultOptions {
    /// Posts to `url`, and signs with `secret`. An `https` URL needs the feature `results-https`, and a
    /// certificate that the system trusts.
    pub fn new(url: impl Into<String>, secret: ResultSecret) -> Self {
        Self { url: url.into(), secret, queue_dir: None }
    }

    /// Keeps each result in this directory until the endpoint has taken it, so that it outlives a
    /// restart. The directory is created if it is missing. By default results wait only in memory.
    pub fn queue_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.queue_dir = Some(dir.into());
        self
    }
}

/// The URL is left out, since it may hold a token.
impl fmt::Debug for ResultOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResultOptions").field("queue_dir", &self.queue_dir).finish_non_exhaustive()
    }
}
