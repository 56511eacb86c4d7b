//! The table of connections: finds a link by its ID, sends on it, and says when it has gone.

mod backlog;
mod turns;

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use backlog::Backlog;
pub(crate) use backlog::too_slow;
use lockstep_core::Time;
use lockstep_link::{Carrier, ConnectionId, Link};
use lockstep_proto::wire::{FeatureSets, Features, ToClient};
use lockstep_proto::{MatchId, Refusal, RefusalReason};
use slab::Slab;
use turns::Turns;
pub(crate) use turns::{Claim, Direction, Place, Rank};

use crate::carriers::{PerCarrier, carrier_of};
use crate::member::{Member, SessionId};
use crate::moves::Pledge;
use crate::outbox::{Attempt, Links, Outbox, TransferLanes};
use crate::timers::Timers;

/// An ID's low bits are its place in the table. The rest are random, to tell successors apart.
const INDEX_BITS: u32 = 17;
pub(crate) const MAX_CONNECTIONS: u32 = 1 << INDEX_BITS;
/// A client may send this much of its rate at once, as it does after an outage.
const BYTE_BURST: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It has not been let into a session.
    Visitor {
        /// When it must have asked for one.
        until: Time,
    },
    Member(SessionId, Member),
    /// Another relay with the same key.
    Peer,
    Closing,
}

/// What a visitor has said before its request.
#[derive(Debug, Default)]
pub(crate) struct Visit {
    /// The first release says nothing of them.
    pub(crate) features: Option<FeatureSets>,
    /// The whole message, or nothing.
    pub(crate) introduction: Vec<u8>,
    pub(crate) pledge: Option<Box<Pledge>>,
    /// The match that it has first knocked for.
    pub(crate) knocked_for: Option<MatchId>,
    /// It has followed a session here from another relay.
    pub(crate) has_strayed: bool,
}

/// A member's connection has ended.
#[derive(Debug)]
pub(crate) struct Departure {
    pub(crate) session: SessionId,
    pub(crate) member: Member,
    pub(crate) parting: Parting,
}

/// Who may come back once a connection has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Parting {
    /// The client may reconnect.
    ForNow,
    /// The client ends, but its game may take the seat back with the token.
    ClientEnds,
    /// It was refused for good, so there is no point in holding its seat.
    Expelled,
}

/// Whether the relay is waiting for a transfer from a client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Upload {
    None,
    Asked,
    Declined,
}

#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) link: Link,
    pub(crate) role: Role,
    pub(crate) visit: Visit,
    /// What its release can do.
    pub(crate) features: Features,
    upload: Upload,
    backlog: Backlog,
    network: IpAddr,
    /// The one that it is counted under.
    carrier: Carrier,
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

#[derive(Debug)]
pub(crate) struct Connections {
    table: Slab<Connection>,
    /// How many connections each address has.
    per_network: HashMap<IpAddr, u32>,
    pub(crate) per_carrier: PerCarrier,
    turns: Turns,
    timers: Timers,
    max_backlog_bytes: usize,
    encoded: Vec<u8>,
    departures: VecDeque<Departure>,
    refusals: HashMap<RefusalReason, u64>,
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
    pub(crate) fn new(max_backlog_bytes: usize, max_transfers: usize) -> Self {
        Self {
            table: Slab::new(),
            per_network: HashMap::new(),
            per_carrier: PerCarrier::default(),
            turns: Turns::new(max_transfers),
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

    /// How many there are without those that are being closed.
    pub(crate) fn staying(&self) -> usize {
        self.table.iter().filter(|(_, it)| it.role != Role::Closing).count()
    }

    pub(crate) fn count_in(&self, network: IpAddr) -> u32 {
        self.per_network.get(&network).copied().unwrap_or(0)
    }

    pub(crate) fn running_transfers(&self) -> usize {
        self.turns.running()
    }

    /// How many clients have been refused, by reason.
    pub(crate) fn refusals(&self) -> &HashMap<RefusalReason, u64> {
        &self.refusals
    }

    pub(crate) fn count_refusal(&mut self, reason: RefusalReason) {
        *self.refusals.entry(reason).or_default() += 1;
    }

    pub(crate) fn next_departure(&mut self) -> Option<Departure> {
        self.departures.pop_front()
    }

    /// The ID for the link that is inserted next.
    pub(crate) fn next_id(&self, random: u32) -> ConnectionId {
        ConnectionId::new(random << INDEX_BITS | self.table.vacant_key() as u32)
    }

    pub(crate) fn insert(&mut self, mut link: Link, role: Role) {
        let (network, carrier) = (network_of(link.address()), carrier_of(link.address()));
        link.set_max_datagram_bytes(carrier.max_datagram_bytes());
        self.per_carrier.of(carrier).connections += 1;
        *self.per_network.entry(network).or_default() += 1;
        let key = self.table.insert(Connection {
            link,
            role,
            visit: Visit::default(),
            features: Features::NONE,
            upload: Upload::None,
            backlog: Backlog::default(),
            network,
            carrier,
            paid_until: Time::ZERO,
        });
        self.timers.wake(key);
    }

    /// The connection, which will be polled soon since it may be about to change.
    pub(crate) fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        let connection = self.table.get_mut(index_of(id)).filter(|it| it.link.id() == id)?;
        self.timers.wake(index_of(id));
        Some(connection)
    }

    pub(crate) fn role(&self, id: ConnectionId) -> Option<Role> {
        self.get(id).map(|it| it.role)
    }

    /// The client does not have the parcel that it was asked for.
    pub(crate) fn decline_upload(&mut self, id: ConnectionId) {
        if let Some(connection) = self.get_mut(id).filter(|it| it.upload == Upload::Asked) {
            connection.upload = Upload::Declined;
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
        self.count_refusal(reason);
        let parting = match reason {
            RefusalReason::Backlog => Parting::ForNow,
            RefusalReason::HistoryUnavailable | RefusalReason::TooSlow => Parting::ClientEnds,
            _ => Parting::Expelled,
        };
        self.end(now, id, parting);
    }

    /// Closes a link once its queued messages have arrived.
    pub(crate) fn close(&mut self, now: Time, id: ConnectionId) {
        self.end(now, id, Parting::ForNow);
    }

    pub(crate) fn deadline(&self) -> Time {
        if self.departures.is_empty() { self.timers.deadline() } else { Time::ZERO }
    }

    pub(crate) fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> Option<SocketAddr> {
        self.turns.poll(now);
        while let Some(key) = self.timers.next_ready(now) {
            let Some(Connection { link, role, backlog, carrier, .. }) = self.table.get_mut(key)
            else {
                continue;
            };
            // A browser's link moves from one carrier to the other.
            if carrier_of(link.address()) != *carrier {
                self.per_carrier.of(*carrier).connections -= 1;
                *carrier = carrier_of(link.address());
                self.per_carrier.of(*carrier).connections += 1;
            }
            let destination = link.poll_transmit(now, out);
            let (id, deadline) = (link.id(), link.deadline());
            if link.close_reason().is_some() {
                self.end(now, id, Parting::ForNow);
                self.remove(key);
            } else if matches!(*role, Role::Visitor { until, .. } if until <= now) {
                self.refuse(
                    now,
                    id,
                    Refusal::new(RefusalReason::JoinTimeout, "no session was asked for"),
                );
            } else if *role != Role::Closing
                && let Some(refusal) = backlog.poll(now, link, self.max_backlog_bytes)
            {
                self.refuse(now, id, refusal);
            } else if deadline <= now {
                self.timers.wake(key);
            } else {
                self.timers.wake_at(key, deadline);
            }
            if destination.is_some() {
                return destination;
            }
        }
        None
    }

    fn get(&self, id: ConnectionId) -> Option<&Connection> {
        self.table.get(index_of(id)).filter(|it| it.link.id() == id)
    }

    fn end(&mut self, now: Time, id: ConnectionId, parting: Parting) {
        let Some(connection) = self.get_mut(id) else { return };
        connection.link.close(now);
        let role = connection.role;
        connection.role = Role::Closing;
        if let Role::Member(session, member) = role {
            self.departures.push_back(Departure { session, member, parting });
        }
    }

    fn remove(&mut self, key: usize) {
        let Connection { network, carrier, .. } = self.table.remove(key);
        self.per_carrier.of(carrier).connections -= 1;
        match self.per_network.get_mut(&network) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.per_network.remove(&network),
        }
    }
}

impl Links for Connections {
    fn link(&self, id: ConnectionId) -> Option<&Link> {
        self.get(id).map(|it| &it.link)
    }

    fn supports(&self, id: ConnectionId, features: Features) -> bool {
        self.get(id).is_some_and(|it| it.features.has(features))
    }
}

impl Outbox for Connections {
    fn queue(&mut self, to: impl IntoIterator<Item = ConnectionId>, message: &ToClient<'_>) {
        self.encoded.clear();
        message.encode(&mut self.encoded);
        for id in to {
            let connection = self.table.get_mut(index_of(id)).filter(|it| it.link.id() == id);
            let Some(Connection { link, backlog, .. }) = connection else { continue };
            if backlog.send(link, &self.encoded, self.max_backlog_bytes) {
                self.timers.wake(index_of(id));
            }
        }
    }

    fn flush(&mut self, id: ConnectionId) {
        if let Some(connection) = self.get_mut(id) {
            connection.link.flush();
        }
    }

    fn set_pace(&mut self, id: ConnectionId, pace: Duration) {
        if let Some(connection) = self.get_mut(id) {
            connection.link.set_pace(pace);
        }
    }
}

impl TransferLanes for Connections {
    fn queue_up(&mut self, now: Time, id: ConnectionId, claim: Claim) -> Option<Place> {
        let &Connection { role: Role::Member(session, _), network, .. } = self.get(id)? else {
            return None;
        };
        Some(self.turns.enter(now, session, network, claim))
    }

    fn start_download(&mut self, to: ConnectionId, chunk_bytes: usize, parcel: Arc<[u8]>) {
        if let Some(connection) = self.get_mut(to) {
            connection.link.start_shared_transfer(parcel, chunk_bytes);
        }
    }

    fn cancel_download(&mut self, to: ConnectionId) {
        if let Some(connection) = self.get_mut(to) {
            connection.link.cancel_transfer();
        }
    }

    fn is_uploading(&self, from: ConnectionId) -> bool {
        self.get(from).is_some_and(|it| it.upload != Upload::None)
    }

    fn start_upload(&mut self, from: ConnectionId, max_bytes: usize) {
        if let Some(connection) = self.get_mut(from) {
            connection.upload = Upload::Asked;
            connection.link.allow_transfers(Some(max_bytes));
        }
    }

    fn take_upload(&mut self, from: ConnectionId) -> Attempt<Vec<u8>> {
        let Some(connection) = self.get_mut(from) else { return Attempt::Failed };
        let may_come = connection.upload == Upload::Asked && connection.role != Role::Closing;
        match connection.link.take_transfer() {
            Some(Ok(parcel)) => Attempt::Done(parcel),
            None if may_come => Attempt::Pending,
            _ => Attempt::Failed,
        }
    }

    fn end_upload(&mut self, from: ConnectionId) {
        if let Some(connection) = self.get_mut(from) {
            connection.upload = Upload::None;
            connection.link.allow_transfers(None);
        }
    }
}
