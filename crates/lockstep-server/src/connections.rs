//! The table of connections: finds a link by its ID, sends on it, and says when it has gone.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use lockstep_core::{Slot, Time};
use lockstep_link::{ConnectionId, Link};
use lockstep_proto::wire::ToClient;
use lockstep_proto::{Refusal, RefusalReason};
use slab::Slab;

use crate::context::{TransferLimit, TransferPermit};
use crate::timers::Timers;

/// An ID's low bits are its place in the table. The rest are random, to tell successors apart.
const INDEX_BITS: u32 = 17;
pub(crate) const MAX_CONNECTIONS: u32 = 1 << INDEX_BITS;
/// A client may send this much of its rate at once, as it does after an outage.
const BYTE_BURST: Duration = Duration::from_secs(1);

/// A session's place in the relay's table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct SessionId(pub(crate) usize);

/// A connection's place in a session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Member {
    pub(crate) connection: ConnectionId,
    /// The lowest slot of a player's seat; none for a spectator.
    pub(crate) seat: Option<Slot>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Visitor { until: Time },
    Member(SessionId, Member),
    Closing,
}

/// A member's connection has ended.
#[derive(Debug)]
pub(crate) struct Departure {
    pub(crate) session: SessionId,
    pub(crate) member: Member,
    /// It was refused for good, so there is no point in holding its seat.
    pub(crate) expelled: bool,
}

/// Whether the relay is waiting for a transfer from a client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Upload {
    None,
    Asked,
    Declined,
}

#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) link: Link,
    pub(crate) role: Role,
    pub(crate) upload: Upload,
    network: IpAddr,
    /// When what it has sent would have arrived at the allowed rate.
    paid_until: Time,
}

impl Connection {
    /// Counts `bytes` against the client's rate, and returns false if it is past it.
    pub(crate) fn charge(&mut self, now: Time, bytes: u64, per_second: u32) -> bool {
        let cost = Duration::from_micros(bytes * 1_000_000 / u64::from(per_second.max(1)));
        self.paid_until = self.paid_until.max(now) + cost;
        self.paid_until <= now + BYTE_BURST
    }
}

/// What one address holds.
#[derive(Debug, Default)]
struct Network {
    connections: u32,
    /// None before its first transfer.
    transfers: Option<TransferLimit>,
}

#[derive(Debug)]
pub(crate) struct Connections {
    table: Slab<Connection>,
    per_network: HashMap<IpAddr, Network>,
    timers: Timers,
    max_backlog_bytes: usize,
    encoded: Vec<u8>,
    pub(crate) departures: VecDeque<Departure>,
    pub(crate) refusals: HashMap<RefusalReason, u64>,
}

/// What counts as one client's address: an IPv4 address, or an IPv6 /64.
pub(crate) fn network_of(address: SocketAddr) -> IpAddr {
    match address.ip().to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip => ip,
    }
}

fn index_of(id: ConnectionId) -> usize {
    (id.bits() % MAX_CONNECTIONS) as usize
}

impl Connections {
    pub(crate) fn new(max_backlog_bytes: usize) -> Self {
        Self {
            table: Slab::new(),
            per_network: HashMap::new(),
            timers: Timers::default(),
            max_backlog_bytes,
            encoded: Vec::new(),
            departures: VecDeque::new(),
            refusals: HashMap::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.table.len()
    }

    pub(crate) fn count_in(&self, network: IpAddr) -> u32 {
        self.per_network.get(&network).map_or(0, |it| it.connections)
    }

    /// Counts a transfer against the connection's address, unless that has its `share` running.
    pub(crate) fn permit_transfer(
        &mut self,
        id: ConnectionId,
        share: usize,
    ) -> Option<TransferPermit> {
        let connection = self.table.get(index_of(id)).filter(|it| it.link.id() == id)?;
        let transfers = &mut self.per_network.get_mut(&connection.network)?.transfers;
        transfers.get_or_insert_with(|| TransferLimit::new(share)).acquire()
    }

    /// The ID for the link that is inserted next.
    pub(crate) fn next_id(&self, random: u32) -> ConnectionId {
        ConnectionId::new(random << INDEX_BITS | self.table.vacant_key() as u32)
    }

    pub(crate) fn insert(&mut self, link: Link, role: Role) {
        let network = network_of(link.address());
        self.per_network.entry(network).or_default().connections += 1;
        let key = self.table.insert(Connection {
            link,
            role,
            upload: Upload::None,
            network,
            paid_until: Time::ZERO,
        });
        self.timers.wake(key);
    }

    pub(crate) fn link(&self, id: ConnectionId) -> Option<&Link> {
        self.table.get(index_of(id)).map(|it| &it.link).filter(|link| link.id() == id)
    }

    /// The connection, which will be polled soon since it may be about to change.
    pub(crate) fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        let connection = self.table.get_mut(index_of(id)).filter(|it| it.link.id() == id)?;
        self.timers.wake(index_of(id));
        Some(connection)
    }

    /// Sends `message` at once.
    pub(crate) fn tell(&mut self, to: ConnectionId, message: &ToClient<'_>) {
        self.queue([to], message);
        self.flush(to);
    }

    /// Sends `message` to each at once.
    pub(crate) fn announce(
        &mut self,
        to: impl IntoIterator<Item = ConnectionId> + Clone,
        message: &ToClient<'_>,
    ) {
        self.queue(to.clone(), message);
        to.into_iter().for_each(|id| self.flush(id));
    }

    /// Encodes `message` once, and has it leave with each one's next datagram.
    pub(crate) fn queue(
        &mut self,
        to: impl IntoIterator<Item = ConnectionId>,
        message: &ToClient<'_>,
    ) {
        self.encoded.clear();
        message.encode(&mut self.encoded);
        for id in to {
            let Some(connection) = self.table.get_mut(index_of(id)).filter(|it| it.link.id() == id)
            else {
                continue;
            };
            if connection.link.backlog_bytes() <= self.max_backlog_bytes {
                connection.link.send(&self.encoded);
            }
            if connection.link.backlog_bytes() > self.max_backlog_bytes
                && connection.role != Role::Closing
            {
                // It may now miss messages, so it must not see later ones.
                let detail = format!("more than {} bytes were waiting", self.max_backlog_bytes);
                let encoded = std::mem::take(&mut self.encoded);
                let last_heard = connection.link.last_heard();
                self.refuse(last_heard, id, Refusal::new(RefusalReason::Backlog, detail));
                self.encoded = encoded;
            }
        }
    }

    pub(crate) fn flush(&mut self, id: ConnectionId) {
        if let Some(connection) = self.get_mut(id) {
            connection.link.flush();
        }
    }

    /// Tells the client why, and closes its link.
    pub(crate) fn refuse(&mut self, now: Time, id: ConnectionId, refusal: Refusal) {
        let reason = refusal.reason;
        let Some(connection) = self.get_mut(id).filter(|it| it.role != Role::Closing) else {
            return;
        };
        tracing::debug!(address = %connection.link.address(), %reason, "refused a client");
        connection.link.send(&ToClient::Refused { refusal }.to_vec());
        *self.refusals.entry(reason).or_default() += 1;
        // These two leave a player free to come back with the token.
        let expelled =
            !matches!(reason, RefusalReason::Backlog | RefusalReason::HistoryUnavailable);
        self.end(now, id, expelled);
    }

    /// Closes a link once its queued messages have arrived.
    pub(crate) fn close(&mut self, now: Time, id: ConnectionId) {
        self.end(now, id, false);
    }

    pub(crate) fn deadline(&self) -> Time {
        if self.departures.is_empty() { self.timers.deadline() } else { Time::ZERO }
    }

    pub(crate) fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> Option<SocketAddr> {
        while let Some(key) = self.timers.next_ready(now) {
            let Some(Connection { link, role, .. }) = self.table.get_mut(key) else { continue };
            let destination = link.poll_transmit(now, out);
            let (id, deadline) = (link.id(), link.deadline());
            if link.close_reason().is_some() {
                self.end(now, id, false);
                self.remove(key);
            } else if matches!(*role, Role::Visitor { until } if until <= now) {
                self.refuse(
                    now,
                    id,
                    Refusal::new(RefusalReason::JoinTimeout, "no session was asked for"),
                );
            } else if deadline <= now {
                self.timers.wake(key);
            } else {
                self.timers.wake_by(key, deadline);
            }
            if destination.is_some() {
                return destination;
            }
        }
        None
    }

    fn end(&mut self, now: Time, id: ConnectionId, expelled: bool) {
        let Some(connection) = self.get_mut(id) else { return };
        connection.link.close(now);
        if let Role::Member(session, member) =
            std::mem::replace(&mut connection.role, Role::Closing)
        {
            self.departures.push_back(Departure { session, member, expelled });
        }
    }

    fn remove(&mut self, key: usize) {
        let network = self.table.remove(key).network;
        match self.per_network.get_mut(&network) {
            Some(Network { connections: count @ 2.., .. }) => *count -= 1,
            _ => _ = self.per_network.remove(&network),
        }
    }
}
