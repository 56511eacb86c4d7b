//! Keeps the game server `Allocated` while the relay is in use, and `Ready` while it is not. A fleet that
//! shrinks removes only those that are `Ready`.

use std::time::Duration;

use lockstep_server::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// Agones waits to hear that the relay is ready.
    Scheduled,
    Ready,
    Allocated,
    /// On its way between those, or on its way out.
    Other,
}

impl State {
    pub(super) fn named(name: &str) -> Self {
        match name {
            "Scheduled" => Self::Scheduled,
            "Ready" => Self::Ready,
            "Allocated" => Self::Allocated,
            _ => Self::Other,
        }
    }
}

pub(super) struct Usage {
    /// How long the relay stays `Allocated` while it is idle. Players may be on their way to a room that
    /// the counter has missed.
    patience: Duration,
    idle_since: Option<Time>,
}

impl Usage {
    pub(super) fn new(patience: Duration) -> Self {
        Self { patience, idle_since: None }
    }

    /// The sidecar's route that puts the state right, if it is wrong.
    pub(super) fn route_to_call(
        &mut self,
        now: Time,
        state: State,
        is_in_use: bool,
    ) -> Option<&'static str> {
        let idle_since = self.idle_since.take().unwrap_or(now);
        match (state, is_in_use) {
            (State::Scheduled, _) => Some("ready"),
            (State::Ready, true) => Some("allocate"),
            (State::Allocated, false) if now >= idle_since + self.patience => Some("ready"),
            (State::Allocated, false) => {
                self.idle_since = Some(idle_since);
                None
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::State::{Allocated, Other, Ready, Scheduled};
    use super::*;

    #[test]
    fn only_a_relay_that_has_been_idle_for_a_whole_timeout_is_given_back() {
        let mut usage = Usage::new(Duration::from_secs(60));
        for (second, state, is_in_use, route) in [
            (0, Scheduled, false, Some("ready")),
            (1, Other, true, None),
            (2, Ready, false, None),
            (100, Allocated, false, None),
            (159, Allocated, false, None),
            (160, Allocated, true, None),
            (161, Allocated, false, None),
            (220, Allocated, false, None),
            (221, Allocated, false, Some("ready")),
            (222, Allocated, false, None),
            (223, Ready, true, Some("allocate")),
        ] {
            let now = Time::ZERO + Duration::from_secs(second);
            assert_eq!(usage.route_to_call(now, state, is_in_use), route, "at {second} s");
        }
    }
}
