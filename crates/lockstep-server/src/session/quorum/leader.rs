//! Keeps a leader's roll true to the roster and to the standby, one change at a time.

use super::{Quorum, Role};
use crate::context::Context;
use crate::moves::{Roll, Seats, Term, ToPeer};
use crate::session::seats::{Roster, Seat};

#[derive(Debug, Clone, Default)]
pub(super) struct Leader {
    /// The match has ended, and its result waits until the session is pinned.
    pub(super) would_end: bool,
}

impl Quorum {
    /// Settles the change that is under way if enough seats have it, and begins the next.
    pub(super) fn lead(&mut self, cx: &mut Context, roster: &Roster, present: &Seats) {
        let Role::Leader(Leader { would_end }) = self.role else { return };
        if self.term.settle(|seat| self.notices.has_receipt(seat) || self.finished.contains(&seat))
        {
            let Term { series, id, order, .. } = self.term;
            cx.moves.standby.send(&ToPeer::Settled { series, id, order }, &cx.seal_key);
            self.announce();
        }
        if self.may_go_on() && (self.term.former.is_none() || self.term.is_unpinning()) {
            let roll = if would_end { Roll::default() } else { self.wanted_roll(cx, roster) };
            if roll != self.term.roll && roll.has_half(|seat| present.contains(&seat)) {
                let replaced = std::mem::replace(&mut self.term.roll, roll);
                self.term.former.get_or_insert(replaced);
                self.announce();
            }
        }
    }

    fn wanted_roll(&self, cx: &Context, roster: &Roster) -> Roll {
        let contact = cx.moves.standby.contact();
        let Some(contact) = contact.filter(|it| self.notices.can_players_follow(roster, it)) else {
            return Roll::default();
        };
        let mut seats: Seats = roster.seats().iter().filter_map(Seat::id).collect();
        // After a takeover, a seat is nobody's until its player shows its token.
        if seats.len() < roster.seats().len() {
            if self.term.roll.is_pinned() {
                return Roll::default();
            }
            seats.extend(self.term.roll.seats.difference(&self.finished));
        }
        // A newcomer gets its say once it has something to say it with.
        if self.term.standby().is_some() {
            seats.retain(|&seat| {
                self.term.roll.seats.contains(&seat) || self.notices.has_pledge(seat)
            });
        }
        if seats.is_empty() {
            return self.term.roll.clone();
        }
        Roll { seats, standby: Some(contact.boot) }
    }
}
