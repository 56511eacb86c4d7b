//! The client's side of a move: it takes what its relay says of a standby, knocks there, and goes over when it
//! is called.

use std::time::Duration;

use lockstep_core::Time;
use lockstep_proto::limits::RETURN_WINDOW;
use lockstep_proto::wire::{ToClient, ToRelay};
use lockstep_proto::{Game, RefusalReason};

use super::State;
use crate::Event;
use crate::connection::{Admission, Errand, Online};
use crate::context::Context;
use crate::play::Match;

/// A relay that has a session calls one who knocks for it within this time.
const CALL_WAIT: Duration = Duration::from_secs(5);

impl<G: Game> State<G> {
    /// Takes what the relay says of where the session may move.
    pub(super) fn handle_notice(&self, cx: &mut Context, message: &ToClient<'_>) {
        let Some(online) = cx.uplink.online_mut() else { return };
        let (key, whereabouts, knocker) =
            (online.server_key(), &mut online.whereabouts, &mut online.knocker);
        let is_welcome = self.last_match().is_some_and(Match::is_welcome);
        match *message {
            ToClient::Pledge { sealed, .. } => {
                whereabouts.keep_pledge(sealed.0);
                knocker.owe_knock();
            }
            ToClient::Promise { sealed, .. } => {
                let is_new = whereabouts.keep_promise(sealed.0);
                if is_new {
                    knocker.owe_knock();
                }
            }
            // A relay that turns the client away knows less of its session than the last that let it in.
            ToClient::Standby { .. } if !is_welcome && whereabouts.other().is_some() => return,
            ToClient::Standby { address } => {
                let is_new = whereabouts.set_other(key, address);
                if is_new {
                    knocker.start_over();
                }
            }
            ToClient::Urge { is_urged } => knocker.set_urged(is_urged),
            _ => {}
        }
        keep_forwarding(cx);
        if let ToClient::Pledge { number, .. } | ToClient::Promise { number, .. } = *message {
            cx.uplink.tell(&ToRelay::Receipt { number });
        }
    }

    /// Takes a datagram from the other relay, and returns whether the client has moved there.
    pub(crate) fn handle_standby_datagram(&mut self, cx: &mut Context, datagram: &[u8]) -> bool {
        let online = cx.uplink.online_mut();
        let Some(is_takeover) = online.and_then(|it| it.receive_from_standby(cx.now, datagram))
        else {
            return false;
        };
        self.begin_link(cx);
        keep_forwarding(cx);
        if let Some(current) = self.followed().filter(|_| is_takeover) {
            current.offer_unasked(&mut cx.uplink);
        }
        true
    }

    /// Looks for the session at the other relay, if there is one and there is cause to.
    pub(super) fn knock(&mut self, cx: &mut Context) {
        let is_alive = cx.uplink.is_alive(cx.now);
        let Some(online) = cx.uplink.online_mut().filter(|it| it.whereabouts.other().is_some())
        else {
            return;
        };
        let current = self.last_match();
        let is_present =
            current.is_some_and(|it| (is_alive && it.is_welcome()) || it.needs_no_relay());
        let is_holder = cx.admission.is_holder(&cx.session, current.is_some_and(Match::has_frames));
        let id = current.map(|it| it.info().id);
        online.knock(cx.now, Errand { id, is_holder, is_absent: !is_present });
    }
}

/// Chooses where to ask next, after a refusal that is worth another try. `has_started` is none if the client never got in.
pub(super) fn reroute(
    now: Time,
    online: &mut Online,
    admission: &Admission,
    reason: RefusalReason,
    has_started: Option<bool>,
) {
    let is_vacant = reason == RefusalReason::NoSuchSession && has_started == Some(false);
    if is_vacant && online.whereabouts.note_vacancy() {
        online.knocker.start_over();
    }
    let sent_on_for = admission.refusals.duration_of(RefusalReason::Moved, now);
    if admission.is_to_watch() && has_started == Some(true) && sent_on_for >= RETURN_WINDOW {
        // No player has brought its match to the other relay, which can now say that it is over.
        online.go_over_uncalled();
    } else if admission.token().is_none() {
        // A knock for a seat that it has given up must not get it called away from where the others ask for new ones.
        if online.whereabouts.has_pledge() {
            online.knocker.hang_up(now);
        }
        online.forget_pledge();
    } else if reason == RefusalReason::Moved && has_started.is_none() {
        online.whereabouts.go_over_if_lost();
    } else if has_started == Some(false) && sent_on_for >= CALL_WAIT {
        // Its lobby is no longer at the other relay either, where the others may have opened a new one.
        online.go_over_uncalled();
    }
}

fn keep_forwarding(cx: &mut Context) {
    if cx.admission.keep_forwarding(cx.uplink.online().and_then(|it| it.whereabouts.forwarding())) {
        cx.events.push(Event::TokenIssued);
    }
}
