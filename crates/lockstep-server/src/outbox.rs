//! What the parts of a session may do with connections, in three grades: look at a link, send
//! messages, and run transfers. A part takes the lowest grade that its job needs.
//!
//! No grade has a call that closes a connection. A part that finds a member at fault returns a
//! refusal, and the session acts on it.

use std::sync::Arc;
use std::time::Duration;

use lockstep_core::Time;
use lockstep_link::{ConnectionId, Link};
use lockstep_proto::limits::LINK_SILENCE;
use lockstep_proto::wire::{Features, ToClient};

use crate::connections::{Claim, Place};

/// A link that loses this much is sent to sooner.
const LOSSY_PERCENT: u8 = 2;

/// Looks at links.
pub(crate) trait Links {
    /// None once the connection has ended.
    fn link(&self, id: ConnectionId) -> Option<&Link>;

    /// Whether the connection is open, and its client has said that it has `features`.
    fn supports(&self, id: ConnectionId, features: Features) -> bool;

    /// Whether the connection is open, and has not fallen silent.
    fn is_heard(&self, id: ConnectionId, now: Time) -> bool {
        self.link(id).is_some_and(|link| now < link.last_heard() + LINK_SILENCE)
    }

    /// Whether it is heard, and its client has not stopped hearing the relay.
    fn is_in_touch(&self, id: ConnectionId, now: Time) -> bool {
        let answers = |link: &Link| {
            now < link.last_answered() + LINK_SILENCE + link.round_trip().high().unwrap_or_default()
        };
        self.is_heard(id, now) && self.link(id).is_some_and(answers)
    }

    /// The typical round trip, once it has been measured.
    fn round_trip(&self, id: ConnectionId) -> Option<Duration> {
        self.link(id)?.round_trip().median()
    }
}

/// Sends on the live lane. Whatever is sent to a connection that has ended is dropped.
pub(crate) trait Outbox: Links {
    /// Encodes `message` once, and has it leave with each one's next datagram. A member whose
    /// backlog this takes past the relay's limit is sent no more, and is refused.
    fn queue(&mut self, to: impl IntoIterator<Item = ConnectionId>, message: &ToClient<'_>);

    /// Has what is queued leave now.
    fn flush(&mut self, id: ConnectionId);

    /// Sets the longest gap between datagrams.
    fn set_pace(&mut self, id: ConnectionId, pace: Duration);

    /// Sends `message` at once.
    fn tell(&mut self, to: ConnectionId, message: &ToClient<'_>) {
        self.announce([to], message);
    }

    /// Sends `message` to each at once.
    fn announce(
        &mut self,
        to: impl IntoIterator<Item = ConnectionId> + Clone,
        message: &ToClient<'_>,
    ) {
        self.queue(to.clone(), message);
        for id in to {
            self.flush(id);
        }
    }
}

/// Sends and receives on the transfer lane, which carries one parcel at a time in each direction.
pub(crate) trait TransferLanes: Outbox {
    /// Joins the relay's queue for a transfer with a member. None if the member has gone.
    fn queue_up(&mut self, now: Time, id: ConnectionId, claim: Claim) -> Option<Place>;

    /// Starts to send a parcel, in place of any that is being sent.
    fn start_download(&mut self, to: ConnectionId, chunk_bytes: usize, parcel: Arc<[u8]>);

    fn cancel_download(&mut self, to: ConnectionId);

    /// Whether a parcel from the client is awaited.
    fn is_uploading(&self, from: ConnectionId) -> bool;

    /// Lets the client send one parcel.
    fn start_upload(&mut self, from: ConnectionId, max_bytes: usize);

    /// The awaited parcel. It has failed if it was declined or too large, or the connection is closing.
    fn take_upload(&mut self, from: ConnectionId) -> Attempt<Vec<u8>>;

    /// Stops waiting for the parcel.
    fn end_upload(&mut self, from: ConnectionId);
}

/// How far something that takes time has got.
#[derive(Debug)]
pub(crate) enum Attempt<T> {
    Pending,
    Failed,
    Done(T),
}

pub(crate) fn is_lossy(link: &Link) -> bool {
    link.loss_percent() >= LOSSY_PERCENT
}
