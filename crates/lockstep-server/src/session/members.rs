//! A session's players and spectators: lets them in, keeps their tokens fresh, and sees them out.

use std::collections::BTreeMap;

use lockstep_core::{Frame, Slot, SlotInput, SlotSet, Status, Time};
use lockstep_link::{ConnectionId, MAX_MESSAGE_BYTES};
use lockstep_proto::history::History;
use lockstep_proto::wire::{ClientId, Secret, ToClient};
use lockstep_proto::{Refusal, RefusalReason};

use super::audience::Audience;
use super::catch_up::CatchUp;
use super::courier::Courier;
use super::feed::Feed;
use super::roster::{Holder, Player, Roster};
use crate::config::millis;
use crate::connections::{Member, Role, SessionId};
use crate::context::Context;
use crate::token::{BootId, Charter, Claims};

#[derive(Debug, Default)]
pub(super) struct Members {
    pub(super) roster: Roster,
    /// Whom the join ticket of each slot's latest holder named. It outlasts the seat.
    pub(super) identities: BTreeMap<Slot, String>,
    pub(super) audience: Audience,
    pub(super) catch_up: CatchUp,
    pub(super) courier: Courier,
    /// None until the match runs.
    announced_away: Option<SlotSet>,
}

impl Members {
    pub(super) fn connections(&self) -> impl Iterator<Item = ConnectionId> + Clone {
        self.roster.connections().chain(self.audience.connections())
    }

    pub(super) fn is_seated(&self, identity: &String) -> bool {
        self.roster.seats().iter().any(|seat| self.identities.get(&seat.name) == Some(identity))
    }

    /// Notes who holds `slots`, and returns whether that is news.
    pub(super) fn identify(&mut self, slots: SlotSet, identity: &str) -> bool {
        let is_new = slots.iter().any(|slot| !self.identities.contains_key(&slot));
        self.identities.extend(slots.iter().map(|slot| (slot, identity.into())));
        is_new
    }

    /// Makes a visitor a member. A player's seat must exist, and have no other connection.
    pub(super) fn welcome(
        &mut self,
        cx: &mut Context,
        session: SessionId,
        charter: &Charter,
        member: Member,
    ) {
        let Some(connection) = cx.connections.get_mut(member.connection) else { return };
        connection.role = Role::Member(session, member);
        let rules = &charter.info.rules;
        let slots = match member.seat.and_then(|name| self.roster.get_mut(name)) {
            Some(seat) => {
                connection.link.set_max_message_bytes(MAX_MESSAGE_BYTES);
                connection.link.set_pace(rules.sim_rate_hz.period() * 3 / 2);
                seat.player = Some(Box::new(Player::new(member.connection, seat.slots, rules)));
                seat.last_active = cx.now;
                seat.slots
            }
            None => {
                self.audience.add(member.connection);
                SlotSet::EMPTY
            }
        };
        cx.connections
            .tell(member.connection, &ToClient::Welcome { info: charter.info.clone(), slots });
        if let Some(away) = self.announced_away {
            cx.connections.tell(member.connection, &ToClient::Away { slots: away - slots });
        }
    }

    /// Finds the seat that `claims` name, and checks that `client` may have it.
    pub(super) fn find_claimed(
        &self,
        claims: &Claims,
        client: ClientId,
        takes_over: bool,
    ) -> Result<Slot, Refusal> {
        let seat = claims.slots.first().and_then(|name| self.roster.get(name));
        match seat.map(|seat| (seat.name, seat.holder)) {
            Some((name, Some(holder)))
                if holder.id == claims.seat && (takes_over || holder.client == client) =>
            {
                Ok(name)
            }
            Some((_, Some(holder))) if holder.id == claims.seat => Err(replaced()),
            Some((name, None))
                if (claims.slots - self.roster.slots(|seat| seat.holder.is_none())).is_empty() =>
            {
                Ok(name)
            }
            _ => Err(Refusal::new(RefusalReason::SeatReleased, "the seat is no longer held")),
        }
    }

    /// After a restart, each slot whose player has not returned is held as a seat of its own.
    pub(super) fn hold_unclaimed(&mut self, cx: &Context, slots: SlotSet) {
        for slot in (slots - self.roster.slots(|_| true)).iter() {
            self.roster.add(cx.now, slot.into(), None);
        }
    }

    /// Gives the seat that [`Members::find_claimed`] found to `holder`, and closes its old connection.
    pub(super) fn hand_over(
        &mut self,
        cx: &mut Context,
        slots: SlotSet,
        holder: Holder,
        feed: &mut Feed,
    ) {
        let mut ready = false;
        for seat in slots.iter().filter_map(|slot| self.roster.remove(slot)) {
            ready |= seat.ready;
            match seat.connection() {
                Some(old) if seat.holder == Some(holder) => cx.connections.close(cx.now, old),
                Some(old) => cx.connections.refuse(cx.now, old, replaced()),
                None => {}
            }
        }
        // Slots that were held apart may have been substituted for different lengths.
        let end =
            slots.iter().map(|slot| feed.history().track(slot).end()).max().unwrap_or_default();
        for slot in slots.iter() {
            let track = feed.history().track(slot);
            let input = SlotInput::new(Status::Substituted, track.last().held());
            track.end().until(end).for_each(|_| feed.publish(slot, &input));
        }
        let name = self.roster.add(cx.now, slots, Some(holder));
        self.roster.get_mut(name).into_iter().for_each(|seat| seat.ready = ready);
    }

    /// Forgets a connection. Returns the seat that it has left empty, if any.
    pub(super) fn see_out(&mut self, cx: &Context, member: Member) -> Option<Slot> {
        self.catch_up.forget(member);
        self.courier.forget(member.connection);
        self.audience.remove(member.connection);
        let seat = self
            .roster
            .get_mut(member.seat?)
            .filter(|seat| seat.connection() == Some(member.connection))?;
        (seat.player, seat.last_active) = (None, cx.now);
        Some(seat.name)
    }

    /// Takes a member off the live stream.
    pub(super) fn unsubscribe(&mut self, member: Member) {
        self.audience.unsubscribe(member.connection);
        if let Some(player) = self.player_mut(member) {
            player.outlet = None;
        }
    }

    pub(super) fn player_mut(&mut self, member: Member) -> Option<&mut Player> {
        self.roster.get_mut(member.seat?)?.player.as_deref_mut()
    }

    pub(super) fn announce_away(&mut self, cx: &mut Context, players: usize) {
        let slots = Slot::all(players).collect::<SlotSet>()
            - self.roster.slots(|seat| seat.player.is_some());
        if self.announced_away.replace(slots) != Some(slots) {
            cx.connections.announce(self.connections(), &ToClient::Away { slots });
        }
    }

    /// The seats that have been away, or connected but not playing, for as long as one is held.
    pub(super) fn expired(
        &mut self,
        cx: &Context,
        charter: &Charter,
        history: &History,
    ) -> SlotSet {
        let (complete, leading_end): (Frame, Frame) =
            (history.complete(), self.roster.leading_end(history));
        for seat in self.roster.seats_mut() {
            let track = seat.track(history);
            let is_missed = track.last().status() != Status::Present
                || (track.end() == complete && complete < leading_end);
            // A download counts only where it stalls nobody, or asking for more would hold the match up.
            let is_downloading =
                |it| charter.info.rules.substitutes() && self.courier.is_serving(it);
            if seat.connection().is_some_and(|it| !is_missed || is_downloading(it)) {
                seat.last_active = cx.now;
            }
        }
        self.roster.names(|seat| {
            cx.now >= seat.last_active + millis(charter.info.rules.seat_hold_ms)
                && seat.last_active < cx.now
        })
    }

    /// Makes every token due for renewal.
    pub(super) fn expire_tokens(&mut self) {
        let players = self.roster.seats_mut().iter_mut().filter_map(|seat| seat.player.as_mut());
        players.for_each(|player| player.renew_token_at = Time::ZERO);
    }

    pub(super) fn renew_tokens(&mut self, cx: &mut Context, charter: &Charter, boot: BootId) {
        let lifetime_ms = cx.config.limits.token_lifetime_ms;
        for seat in self.roster.seats_mut() {
            let (Some(player), Some(holder)) = (&mut seat.player, seat.holder) else { continue };
            if cx.now >= player.renew_token_at {
                player.renew_token_at = cx.now + millis(lifetime_ms / 2);
                let expires_unix_ms = cx.unix_ms() + u64::from(lifetime_ms);
                let claims = Claims {
                    charter: charter.clone(),
                    seat: holder.id,
                    slots: seat.slots,
                    identity: self.identities.get(&seat.name).cloned(),
                    boot,
                    expires_unix_ms,
                };
                cx.connections.tell(
                    player.connection,
                    &ToClient::Token { token: Secret(&cx.token_key.sign(&claims)) },
                );
            }
        }
    }
}

fn replaced() -> Refusal {
    Refusal::new(RefusalReason::Replaced, "another client has taken the seat with its token")
}
