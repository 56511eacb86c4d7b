//! What a test can do to a peer's path, machine and game.

use std::time::Duration;

use lockstep_client::Game;

use super::{Peer, PeerId};
use crate::{Conditions, Site};

/// What is lost between a peer and one relay.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cut {
    /// Nothing but what the peer's [`Conditions`] lose.
    #[default]
    None,
    /// All that the peer sends.
    Uplink,
    /// All that the relay sends.
    Downlink,
    /// Everything.
    Both,
}

impl Cut {
    pub(crate) fn lets_up(self) -> bool {
        matches!(self, Self::None | Self::Downlink)
    }

    pub(crate) fn lets_down(self) -> bool {
        matches!(self, Self::None | Self::Uplink)
    }
}

impl<G: Game> Peer<G> {
    /// The path to the relay.
    pub fn conditions(&self) -> Conditions {
        self.conditions
    }

    /// Changes the path to the relay, for datagrams sent from now on.
    pub fn set_conditions(&mut self, conditions: Conditions) -> &mut Self {
        self.conditions = conditions;
        self
    }

    /// Cuts the peer off from one relay, or heals that.
    pub fn set_cut(&mut self, site: Site, cut: Cut) -> &mut Self {
        self.cuts[site as usize] = cut;
        self
    }

    /// Sets the time between calls to the client, by the peer's own clock.
    pub fn set_call_interval(&mut self, interval: Duration) -> &mut Self {
        self.machine.call_interval = interval;
        self
    }

    /// Makes each call up to this much late, without moving the calls after it.
    pub fn set_call_jitter(&mut self, jitter: Duration) -> &mut Self {
        self.machine.call_jitter = jitter;
        self
    }

    /// Sets whether the game runs frames. One that does not still calls [`Client::poll`](lockstep_client::Client::poll), as a game
    /// does in a menu or while it loads.
    pub fn set_runs_frames(&mut self, runs_frames: bool) -> &mut Self {
        self.runs_frames = runs_frames;
        self
    }

    /// Sets how long the machine takes to run one frame. The client's clock moves on by that much
    /// with each frame, also inside a call.
    pub fn set_frame_cost(&mut self, cost: Duration) -> &mut Self {
        self.port.wires().frame_cost = cost;
        self
    }

    /// Sets how long the machine takes to save the game, and to load it.
    pub fn set_copy_cost(&mut self, cost: Duration) -> &mut Self {
        self.port.wires().copy_cost = cost;
        self
    }

    /// Sets how long the game draws after each call, before it can make the next.
    pub fn set_draw_cost(&mut self, cost: Duration) -> &mut Self {
        self.machine.draw_cost = cost;
        self
    }

    /// Makes the clock run fast, or if negative slow, by this many parts in a million, up to 10%.
    pub fn set_clock_drift_ppm(&mut self, ppm: i32) -> &mut Self {
        self.port.wires().drift_ppm = ppm.clamp(-100_000, 100_000).into();
        self
    }

    /// Sets whether the peer resyncs by itself, in place of [`Options::auto_resync`](lockstep_client::Options::auto_resync).
    pub fn set_resyncs(&mut self, resyncs: bool) -> &mut Self {
        self.client.set_auto_resync(resyncs);
        self
    }

    /// No peer acts on an event.
    #[doc(hidden)]
    pub fn ignore_events(&mut self) -> &mut Self {
        self
    }

    /// Puts the next call to the client off by `duration`. Its clock runs on, and datagrams wait in
    /// its socket.
    pub fn freeze(&mut self, duration: Duration) {
        self.machine.freeze += duration;
    }

    /// Puts the machine to sleep for `duration`, in place of its next call. Its clock stands still,
    /// as a monotonic one does on Linux and macOS, and what is sent to it meanwhile is lost.
    pub fn suspend(&mut self, duration: Duration) {
        self.machine.sleep += duration;
    }

    /// Drops the client in place of its next call. It sends what it can at once, and nothing later.
    pub fn quit(&mut self) {
        self.is_quitting = true;
    }

    /// Stops the process without a word. [`Sim::restart`](crate::Sim::restart) starts another.
    pub fn kill(&mut self) {
        self.is_killed = true;
    }

    /// Goes on from another address. What is sent to the old one is lost.
    pub fn change_address(&mut self) {
        self.address.set_port(self.address.port().wrapping_add(1));
    }

    /// Goes on from the IP address that `other` started with, on a port of its own, as behind one
    /// router. Before the peer's first call, the relay never sees another address.
    pub fn share_address_with(&mut self, other: PeerId) -> &mut Self {
        self.neighbour = Some(other);
        self.address.set_ip(other.home().ip());
        self
    }

    /// Changes the game behind the engine's back, so that a desync is expected of this peer. A
    /// rollback may undo the change, unless it is to a flag that `Clone` and serde leave alone.
    ///
    /// A change to the serialized state excuses the states that follow from it, until the next
    /// resync. Any other change excuses all of this peer's later states.
    pub fn corrupt(&mut self, change: impl FnOnce(&mut G)) {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        self.game.write_state(&mut before);
        change(&mut self.game);
        self.game.write_state(&mut after);
        // A resync from the start goes back to the state at frame 0, with any change made to that.
        if before == after || self.is_at_start() {
            self.record.flawed_from.get_or_insert(self.record.stretches.len() - 1);
        } else {
            self.record.stretch_mut().corrupted_at.push(self.client.frame());
        }
    }
}
