//! Carries messages to and from the relay, or for an offline game a stand-in.

use lockstep_core::Time;
use lockstep_link::Link;
use lockstep_proto::session::Request;
use lockstep_proto::wire::{Rest, ToRelay};
use rand_chacha::ChaCha20Rng;

use super::offline::Offline;
use super::online::Online;
use crate::{Entry, Error, Options, SeatToken, Transport};

#[derive(Debug)]
pub(crate) enum Uplink {
    Online(Box<Online>),
    Offline(Box<Offline>),
}

impl Uplink {
    pub(crate) fn new(
        entry: Entry<'_>,
        options: &Options,
        transport: &dyn Transport,
        rng: ChaCha20Rng,
    ) -> Result<Self, Error> {
        let (server_key, token) = match entry {
            Entry::Offline => return Ok(Self::Offline(Box::new(Offline::new(options, rng)?))),
            Entry::Resume(token) => (options.server_key.or(Some(token.server_key)), Some(token)),
            Entry::Join(_) => (options.server_key, options.inherited_seat.as_ref()),
            Entry::Spectate(_) => (options.server_key, None),
        };
        let mut online = Online::new(server_key, transport.max_datagram_bytes(), rng);
        if let Some(SeatToken { server_key, forwarding: Some(forwarding), .. }) = token
            && let Some(first) = transport.relay_address()
        {
            online.whereabouts.follow(*server_key, forwarding, &first);
        }
        Ok(Self::Online(Box::new(online)))
    }

    pub(crate) fn online(&self) -> Option<&Online> {
        if let Self::Online(online) = self { Some(online) } else { None }
    }

    pub(crate) fn online_mut(&mut self) -> Option<&mut Online> {
        if let Self::Online(online) = self { Some(online) } else { None }
    }

    pub(crate) fn link(&self) -> Option<&Link> {
        self.online()?.link()
    }

    pub(crate) fn link_mut(&mut self) -> Option<&mut Link> {
        self.online_mut()?.link_mut()
    }

    /// Whether the relay has been heard lately.
    pub(crate) fn is_alive(&self, now: Time) -> bool {
        self.online().is_none_or(|online| online.is_alive(now))
    }

    /// Has `message` leave with the next datagram. Without a link it is dropped, since whatever
    /// still matters is said again on the next one.
    pub(crate) fn queue(&mut self, message: &ToRelay<'_>) {
        match self {
            Self::Online(online) => online.queue(message),
            Self::Offline(offline) => offline.answer(message),
        }
    }

    /// Sends `message` at once.
    pub(crate) fn tell(&mut self, message: &ToRelay<'_>) {
        self.queue(message);
        if let Some(link) = self.link_mut() {
            link.flush();
        }
    }

    /// Sends `request` at once.
    pub(crate) fn ask(&mut self, request: &Request<'_>) {
        self.tell(&ToRelay::Request { request: Rest(&request.to_vec()) });
    }

    /// Gives an offline game's stand-in the time.
    pub(crate) fn pass_time(&mut self, now: Time) {
        if let Self::Offline(offline) = self {
            offline.pass_time(now);
        }
    }

    /// The best estimate of the relay's time, once there is one.
    pub(crate) fn estimate_relay_time(&self, now: Time) -> Option<Time> {
        self.online().map_or(Some(now), |online| online.estimate_relay_time(now))
    }

    /// Replaces `out` by the relay's next message, and returns whether there was one.
    pub(crate) fn next_message(&mut self, out: &mut Vec<u8>) -> Result<bool, Error> {
        match self {
            Self::Online(online) => online.next_message(out),
            Self::Offline(offline) => Ok(offline.next_message(out)),
        }
    }

    /// The relay's time, once it is known. While `may_jump` says so of the best estimate, it is that.
    /// After that it speeds up or slows down to follow the estimate, and jumps only if it is far off.
    pub(crate) fn relay_time(
        &mut self,
        now: Time,
        may_jump: impl FnOnce(Time) -> bool,
    ) -> Option<Time> {
        let Some(clock) = self.online_mut().map(Online::relay_clock) else { return Some(now) };
        let estimate = clock.estimate(now)?;
        if may_jump(estimate) { Some(estimate) } else { clock.read_or_step(now) }
    }
}
