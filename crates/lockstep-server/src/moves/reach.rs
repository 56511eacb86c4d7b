//! Which of a standby's addresses a client can go to.

use lockstep_link::{Carrier, ConnectionId};
use lockstep_proto::wire::Features;

use super::Contact;
use crate::carriers::carrier_of;
use crate::outbox::Links;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Its release or its transport cannot follow a session.
    None,
    Udp,
    Web,
}

impl Reach {
    pub(crate) fn of(links: &impl Links, client: ConnectionId) -> Self {
        match links.link(client).map(|link| carrier_of(link.address())) {
            _ if !links.supports(client, Features::MOVES) => Self::None,
            Some(Carrier::Udp) => Self::Udp,
            _ => Self::Web,
        }
    }

    pub(crate) fn address(self, standby: &Contact) -> Option<&str> {
        match self {
            Self::None => None,
            Self::Udp => Some(&standby.address),
            Self::Web => standby.web_url.as_deref(),
        }
    }
}
