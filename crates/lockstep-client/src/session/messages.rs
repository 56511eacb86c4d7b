//! Gets messages outside the simulation to the game once each, in their sender's order.
//!
//! A link or the relay can fail with a message on its way. So a sender says its latest ones again on
//! each new link, the relay does the same, and a receiver drops those that it has had.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::{SlotSet, Time};
use lockstep_proto::session::{Request, Voice};
use lockstep_proto::wire::Rest;

use crate::connection::Uplink;

/// A message is kept this long after it was sent, in case the relay crashes before passing it on.
const KEPT: Duration = Duration::from_secs(3);
/// The most that are kept. While the client is reconnecting, further ones are denied.
pub(super) const MAX_KEPT: usize = 64;
/// Past this many senders, the one who has been silent longest is forgotten.
const MAX_VOICES: usize = 1024;

#[derive(Debug)]
struct Outgoing {
    number: u32,
    to: Option<SlotSet>,
    bytes: Vec<u8>,
    /// When it was sent on the current link, and the link's mark behind it.
    sent: Option<(Time, u64)>,
}

#[derive(Debug, Default)]
pub(super) struct Messages {
    outgoing: VecDeque<Outgoing>,
    last_number: u32,
    /// Each sender's latest number.
    heard: VecDeque<(Voice, u32)>,
}

impl Messages {
    pub(super) fn is_full(&self) -> bool {
        self.outgoing.len() >= MAX_KEPT
    }

    pub(super) fn queue(&mut self, to: Option<SlotSet>, bytes: &[u8]) {
        self.last_number += 1;
        self.outgoing.push_back(Outgoing {
            number: self.last_number,
            to,
            bytes: bytes.into(),
            sent: None,
        });
    }

    /// Has all that is kept sent again.
    pub(super) fn begin_link(&mut self) {
        for message in &mut self.outgoing {
            message.sent = None;
        }
    }

    /// Sends what has not been sent, and drops what the relay has had for long enough.
    pub(super) fn send(&mut self, now: Time, uplink: &mut Uplink) {
        for Outgoing { number, to, bytes, sent } in
            self.outgoing.iter_mut().filter(|it| it.sent.is_none())
        {
            uplink.ask(&Request::Say { number: *number, to: *to, bytes: Rest(bytes) });
            *sent = Some((now, uplink.link().map_or(0, |link| link.mark())));
        }
        let is_safe = |(at, mark): (Time, u64)| match uplink.link() {
            Some(link) => link.is_delivered(mark) && link.last_heard() >= at + KEPT,
            None => uplink.online().is_none(),
        };
        while self.outgoing.pop_front_if(|it| it.sent.is_some_and(is_safe)).is_some() {}
    }

    /// Notes a message that has come, and returns whether it is new.
    pub(super) fn is_new(&mut self, voice: Voice, number: u32) -> bool {
        if self.heard.iter().any(|&(known, latest)| known == voice && latest >= number) {
            return false;
        }
        self.heard.retain(|&(known, _)| known != voice);
        self.heard.truncate(MAX_VOICES - 1);
        self.heard.push_front((voice, number));
        true
    }
}
