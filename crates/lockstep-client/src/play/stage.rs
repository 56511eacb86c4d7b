//! How far a client has got into its match.

/// Two things must happen before a client can play: the match starts, and the client's history
/// reaches the live stream. They come in either order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// Neither has happened.
    Welcomed,
    /// The client follows the stream of a match that has not started.
    Lobby,
    /// The match runs, and the client is fetching it. It does not know yet where its own input goes on.
    Fetching,
    /// Both have happened. This lasts across reconnects.
    Playing,
}

impl Stage {
    pub(super) fn has_started(self) -> bool {
        matches!(self, Self::Fetching | Self::Playing)
    }

    pub(super) fn has_reached_stream(self) -> bool {
        matches!(self, Self::Lobby | Self::Playing)
    }

    pub(super) fn start(&mut self) {
        *self = if self.has_reached_stream() { Self::Playing } else { Self::Fetching };
    }

    pub(super) fn reach_stream(&mut self) {
        *self = if self.has_started() { Self::Playing } else { Self::Lobby };
    }

    pub(super) fn discard_history(&mut self) {
        *self = if self.has_started() { Self::Fetching } else { Self::Welcomed };
    }
}
