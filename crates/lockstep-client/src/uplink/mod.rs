//! The way to the relay: a connection, or for an offline game a stand-in.

mod connection;
mod loopback;

pub(crate) use connection::Connection;
use lockstep_core::Time;
use lockstep_link::{ConnectError, Link, PublicKey};
use lockstep_proto::wire::ToRelay;
pub(crate) use loopback::Loopback;

use crate::{Error, NetworkStats};

#[derive(Debug)]
pub(crate) enum Uplink {
    Online { connection: Box<Connection>, encoded: Vec<u8> },
    Offline(Loopback),
}

impl Uplink {
    pub(crate) fn online(connection: Connection) -> Self {
        Self::Online { connection: Box::new(connection), encoded: Vec::new() }
    }

    pub(crate) fn is_offline(&self) -> bool {
        matches!(self, Self::Offline(_))
    }

    pub(crate) fn link(&self) -> Option<&Link> {
        self.connection()?.link.as_ref()
    }

    pub(crate) fn link_mut(&mut self) -> Option<&mut Link> {
        self.connection_mut()?.link.as_mut()
    }

    pub(crate) fn server_key(&self) -> Option<PublicKey> {
        self.connection()?.server_key
    }

    /// Has `message` leave with the next datagram. Without a link it is dropped, since whatever
    /// still matters is said again on the next one.
    pub(crate) fn queue(&mut self, message: &ToRelay<'_>) {
        match self {
            Self::Online { connection, encoded } => {
                encoded.clear();
                message.encode(encoded);
                connection.link.iter_mut().for_each(|link| link.send(encoded));
            }
            Self::Offline(loopback) => loopback.answer(message),
        }
    }

    /// Sends `message` at once.
    pub(crate) fn tell(&mut self, message: &ToRelay<'_>) {
        self.queue(message);
        self.link_mut().into_iter().for_each(Link::flush);
    }

    /// Replaces `out` by the relay's next message, if there is one.
    pub(crate) fn next_message(&mut self, out: &mut Vec<u8>) -> Result<bool, Error> {
        if let Self::Offline(loopback) = self {
            return Ok(loopback.replies.pop_front().map(|reply| *out = reply).is_some());
        }
        let Some(link) = self.link_mut() else { return Ok(false) };
        let message = link.next_message().map_err(Error::protocol)?;
        Ok(message.map(|message| message.clone_into(out)).is_some())
    }

    /// The relay's time. While `may_jump`, it is the best estimate; after that it only slews.
    pub(crate) fn relay_time(
        &mut self,
        now: Time,
        may_jump: impl FnOnce(Time) -> bool,
    ) -> Option<Time> {
        let Some(Connection { clock, .. }) = self.connection_mut() else { return Some(now) };
        let estimate = clock.estimate(now)?;
        if may_jump(estimate) { Some(estimate) } else { clock.read(now) }
    }

    /// Takes a datagram, and returns whether it has opened a new link.
    pub(crate) fn receive(&mut self, now: Time, datagram: &[u8]) -> Result<bool, ConnectError> {
        self.connection_mut().map_or(Ok(false), |connection| connection.receive(now, datagram))
    }

    /// Reconnects if need be, and returns whether the link is alive.
    pub(crate) fn maintain(&mut self, now: Time) -> bool {
        self.connection_mut().is_none_or(|connection| connection.maintain(now))
    }

    pub(crate) fn retry(&mut self, now: Time) {
        self.connection_mut().into_iter().for_each(|connection| connection.retry(now));
    }

    /// Closes the link for good, once what is queued has arrived.
    pub(crate) fn close(&mut self, now: Time) {
        self.connection_mut().into_iter().for_each(|connection| connection.close(now));
    }

    pub(crate) fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> bool {
        self.connection_mut().and_then(|connection| connection.poll_transmit(now, out)).is_some()
    }

    pub(crate) fn stats(&self) -> NetworkStats {
        self.connection().map(Connection::stats).unwrap_or_default()
    }

    fn connection(&self) -> Option<&Connection> {
        if let Self::Online { connection, .. } = self { Some(connection) } else { None }
    }

    fn connection_mut(&mut self) -> Option<&mut Connection> {
        if let Self::Online { connection, .. } = self { Some(connection) } else { None }
    }
}
