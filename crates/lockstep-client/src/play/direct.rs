//! A match's part in direct paths: says when they are wanted, and gives them what they need of it.

use std::net::SocketAddr;

use lockstep_core::Time;
use lockstep_proto::{Game, Pacing};

use super::Match;
use crate::Transport;
use crate::context::Context;

impl<G: Game> Match<G> {
    /// Takes a datagram from another player.
    pub(crate) fn receive_direct(&mut self, now: Time, from: SocketAddr, datagram: &[u8]) {
        self.paths.receive(now, from, datagram, &self.info.rules);
    }

    /// Asks for the paths that are wanted, and sends what is due on them. Without prediction, a hint is of no use.
    pub(crate) fn transmit_direct(
        &mut self,
        cx: &mut Context,
        transport: &mut dyn Transport,
        buffer: &mut Vec<u8>,
    ) {
        if self.info.rules.pacing == Pacing::RunAhead {
            return;
        }
        if self.can_send() && self.has_slots_in_play() && !self.has_ended() {
            self.paths.ask(cx.now, &mut cx.uplink, transport);
        }
        self.paths.transmit(cx.now, transport, buffer);
    }

    /// The client plays no more in this match.
    pub(crate) fn close_paths(&mut self, cx: &mut Context) {
        self.paths.close_all();
        self.paths.announce(&mut cx.events);
    }
}
