//! Decides who gets a connection.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::{Listener, SecretKey};
use lockstep_proto::RefusalReason;
use lockstep_proto::limits::MAX_VISITOR_BYTES;
use lockstep_proto::wire::PROTOCOL_VERSION;
use rand_chacha::rand_core::Rng;

use super::Received;
use crate::config::millis;
use crate::connections::{Role, network_of};
use crate::context::Context;

#[derive(Debug)]
pub(super) struct Gate {
    listener: Listener,
    handshakes: Handshakes,
    crowded_until: Time,
}

/// A client that is turned away asks again within this time.
const RETRY_TIME: Duration = Duration::from_secs(1);

/// The handshakes of the current second.
#[derive(Debug, Default)]
struct Handshakes {
    until: Time,
    total: u32,
    per_network: HashMap<IpAddr, u32>,
}

impl Gate {
    pub(super) fn new(key: &SecretKey, rng: &mut impl Rng) -> Self {
        let mut entropy = [0; 32];
        rng.fill_bytes(&mut entropy);
        Self {
            listener: Listener::new(key, PROTOCOL_VERSION, entropy),
            handshakes: Handshakes::default(),
            crowded_until: Time::ZERO,
        }
    }

    /// Whether clients are waiting to get in, because too many have come at once.
    pub(super) fn is_crowded(&self, now: Time) -> bool {
        now < self.crowded_until
    }

    /// Takes a datagram that belongs to no link, and returns the reply to it and what it was.
    pub(super) fn receive(
        &mut self,
        cx: &mut Context,
        from: SocketAddr,
        datagram: &[u8],
    ) -> Option<(Vec<u8>, Received)> {
        let (reply, link) = self.listener.receive(cx.now, from, datagram, || {
            match self.handshakes.admit(cx, network_of(from)) {
                Ok(()) => Ok(cx.connections.next_id(cx.rng.next_u32())),
                Err(reason) => {
                    if reason == RefusalReason::TooManyHandshakes {
                        self.crowded_until = cx.now + RETRY_TIME;
                    }
                    cx.connections.count_refusal(reason);
                    Err(reason.code())
                }
            }
        })?;
        let Some(mut link) = link else { return Some((reply, Received::Request)) };
        let limits = &cx.config.limits;
        link.set_timeout(millis(limits.link_timeout_ms));
        link.set_max_message_bytes(MAX_VISITOR_BYTES);
        let until = cx.now + millis(limits.join_timeout_ms);
        cx.connections.insert(link, Role::Visitor { until });
        cx.stats.handshakes += 1;
        Some((reply, Received::NewLink))
    }
}

impl Handshakes {
    fn admit(&mut self, cx: &Context, network: IpAddr) -> Result<(), RefusalReason> {
        let limits = &cx.config.limits;
        if cx.connections.len() >= limits.max_connections as usize {
            return Err(RefusalReason::TooManyConnections);
        }
        if cx.connections.count_in(network) >= limits.max_connections_per_address {
            return Err(RefusalReason::TooManyFromAddress);
        }
        if cx.now >= self.until {
            *self = Self { until: cx.now + Duration::from_secs(1), ..Self::default() };
        }
        let from_network = self.per_network.get(&network).copied().unwrap_or(0);
        let limit = limits.max_handshakes_per_second;
        if self.total >= limit || from_network >= limit.div_ceil(2) {
            return Err(RefusalReason::TooManyHandshakes);
        }
        self.total += 1;
        self.per_network.insert(network, from_network + 1);
        Ok(())
    }
}
