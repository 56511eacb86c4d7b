//! Gets a snapshot from those who have its state, for the members who have ordered one.

use lockstep_core::{Frame, SlotSet, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::MatchInfo;
use lockstep_proto::wire::{Parcel, Rest};

use super::Sources;
use super::cache::{Cache, Horizon};
use super::order::{Order, Purpose, StateParcel};
use super::search::{Found, Limits, Search};
use crate::config::SessionConfig;
use crate::connections::Rank;
use crate::member::Member;
use crate::outbox::{Attempt, TransferLanes};
use crate::report::Events;
use crate::session::checksums::Side;

/// A member's state, or none if there is none to be had.
#[derive(Debug)]
pub(super) struct Fetched {
    pub(super) member: Member,
    pub(super) purpose: Purpose,
    pub(super) state: Option<StateParcel>,
}

#[derive(Debug)]
pub(super) struct StateFetch {
    limits: Limits,
    orders: Vec<Order>,
    /// One search serves all the orders.
    search: Option<Search>,
    cache: Cache,
}

impl StateFetch {
    pub(super) fn new(config: &SessionConfig, info: &MatchInfo) -> Self {
        Self {
            limits: Limits::new(config, info),
            orders: Vec::new(),
            search: None,
            cache: Cache::new(info.rules.sim_rate_hz),
        }
    }

    /// Takes an order, in place of any that its member has for the same purpose.
    pub(super) fn order(&mut self, order: Order) {
        self.cancel(|other| (other.member, other.purpose) == (order.member, order.purpose));
        self.orders.push(order);
    }

    pub(super) fn cancel(&mut self, filter: impl Fn(&Order) -> bool) {
        self.orders.retain(|order| !filter(order));
    }

    pub(super) fn has_order(&self, connection: ConnectionId) -> bool {
        self.orders.iter().any(|order| order.member.connection == connection)
    }

    /// The frame of the oldest snapshot that is being handed out or fetched.
    pub(super) fn snapshot_frame(&self) -> Option<Frame> {
        let fetching = self.search.as_ref().and_then(Search::running_frame);
        self.cache.oldest_frame().into_iter().chain(fetching).min()
    }

    /// The players' states differ from `frame` on.
    pub(super) fn distrust(&mut self, frame: Frame) {
        self.cache.distrust(frame);
    }

    pub(super) fn hear_referee(&mut self, frame: Frame, state: Option<&[u8]>) {
        if let Some(search) = &mut self.search {
            search.hear_referee(frame, state);
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.search.is_none() && self.orders.is_empty() && self.cache.oldest_frame().is_none()
    }

    /// Moves the search on, and returns what has been settled.
    pub(super) fn poll(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        events: &mut Events,
        &Sources { roster, vote, spectator_frontier, .. }: &Sources<'_>,
    ) -> Vec<Fetched> {
        let mut fetched = Vec::new();
        self.cache.expire(now, spectator_frontier);
        if self.search.is_none() && self.orders.is_empty() {
            return fetched;
        }
        let agreed = vote.latest_agreed();
        let horizon = Horizon { agreed: agreed.map(|it| it.checkpoint.frame), spectator_frontier };
        self.serve_from_cache(horizon, &mut fetched);

        // An upload that has begun is seen to its end, even if nobody waits for it any more.
        let wanted = agreed.and_then(|side| self.without_those_in_need(side));
        let ranks = self.orders.iter().map(|order| order.purpose.rank(order.member));
        let rank = ranks.min().unwrap_or(Rank::Background);
        let search = self.search.get_or_insert_with(|| Search::new(now, self.limits));
        // Those who have waited for a search take what there is, however the match has moved on.
        let last_resort = Horizon { agreed: None, ..horizon };
        match search.poll(now, lanes, events, roster, wanted, rank) {
            Attempt::Pending => return fetched,
            Attempt::Failed => {
                self.serve_from_cache(last_resort, &mut fetched);
                fetched.extend(self.orders.drain(..).map(|order| settle(order, None)));
            }
            Attempt::Done(Found { checkpoint, compressed, upload_time, .. }) => {
                let parcel = Parcel::Snapshot { checkpoint, state: Rest(&compressed) };
                let state = StateParcel { frame: checkpoint.frame, bytes: parcel.to_vec().into() };
                self.cache.keep(now, state, upload_time, spectator_frontier);
                self.serve_from_cache(last_resort, &mut fetched);
            }
        }
        self.search = None;
        fetched
    }

    fn serve_from_cache(&mut self, horizon: Horizon, fetched: &mut Vec<Fetched>) {
        self.orders.retain(|order| {
            let Some(state) = self.cache.serve(order, horizon) else { return true };
            fetched.push(settle(*order, Some(state)));
            false
        });
    }

    /// The seats to ask for the agreed state of `side`, if that would serve an order. Each new donor is
    /// asked for the newest, since it may no longer hold an older one. Nobody who needs a state is asked
    /// for one.
    fn without_those_in_need(&self, side: Side) -> Option<Side> {
        let in_need: SlotSet = self.orders.iter().filter_map(|order| order.member.seat).collect();
        let serves = self.orders.iter().any(|order| order.at_least <= side.checkpoint.frame);
        serves.then_some(Side { seats: side.seats - in_need, ..side })
    }
}

fn settle(Order { member, purpose, .. }: Order, state: Option<StateParcel>) -> Fetched {
    Fetched { member, purpose, state }
}
