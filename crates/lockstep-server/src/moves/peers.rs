//! The relays that have this one as their standby.

use std::collections::BTreeMap;

use lockstep_core::Time;
use lockstep_link::ConnectionId;

use super::WebPort;
use crate::outbox::Links;
use crate::token::BootId;

#[derive(Debug, Default)]
pub(crate) struct Peers {
    links: BTreeMap<u64, ConnectionId>,
    /// What they are told of this relay's port for browsers.
    pub(crate) web: Option<WebPort>,
}

impl Peers {
    pub(crate) fn note(&mut self, links: &impl Links, boot: BootId, connection: ConnectionId) {
        if self.links.insert(boot.0, connection).is_none() {
            self.links.retain(|_, &mut id| links.link(id).is_some());
        }
    }

    /// Whether that run of a relay is heard to go on, so that its matches are not to be recovered here.
    pub(crate) fn is_running(&self, now: Time, links: &impl Links, boot: BootId) -> bool {
        self.links.get(&boot.0).is_some_and(|&id| links.is_heard(id, now))
    }
}
