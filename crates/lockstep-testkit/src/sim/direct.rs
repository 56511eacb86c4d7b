//! Takes a datagram from one player to another.

use lockstep_client::Game;

use super::Sim;
use crate::direct::Flight;

impl<G: Game> Sim<G> {
    /// A datagram is halfway, and goes on to whichever peer it reaches.
    pub(super) fn land(&mut self, flight: Flight) {
        let network = self[flight.sender].address.ip();
        let mut peers = self.peers.iter_mut();
        if let Some(peer) = peers.find(|it| it.is_reached_by(&flight, it.address.ip() == network)) {
            peer.deliver_direct(self.now, flight);
        }
    }
}
