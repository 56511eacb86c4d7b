//! Delivers parcels to members, one at a time to each, as the relay's queue gives them turns.
//!
//! Every state of the running match leaves the relay through here. One for a spectator waits until the
//! broadcast delay has released its frame. All who wait share the newest snapshot that they may have,
//! and a parcel of history is made only when it leaves, so waiting takes no memory.

use std::collections::BTreeMap;
use std::time::Duration;

use lockstep_core::{Frame, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::{Refusal, RefusalReason, Rules};

use super::headway::Headway;
use super::lane::{Download, End, Wait};
use super::order::{Delivered, Purpose, StateParcel};
use super::supply::Supply;
use crate::member::Member;
use crate::outbox::{Links, TransferLanes};

/// A member keeps its place in the queue for this many parcels, so that it does not wait again after
/// its snapshot. Later ones go to the back, so that it cannot keep a turn for ever.
const PARCELS_PER_PLACE: u32 = 4;
/// After a parcel, a member has this long to ask for the next before the time counts as its own.
const ANSWER_TIME: Duration = Duration::from_secs(3);

/// What a member is to be sent.
#[derive(Debug)]
pub(super) enum Content {
    State(Purpose, StateParcel),
    /// As much of the history from this frame on as the member may see when it leaves.
    History(Frame),
}

impl Content {
    fn purpose(&self) -> Purpose {
        match self {
            Self::State(purpose, _) => *purpose,
            Self::History(_) => Purpose::CatchUp,
        }
    }

    fn snapshot_mut(&mut self) -> Option<&mut StateParcel> {
        match self {
            Self::State(Purpose::CatchUp | Purpose::Heal, state) => Some(state),
            _ => None,
        }
    }
}

/// What has become of a member's parcel.
#[derive(Debug)]
pub(super) enum News {
    SnapshotStarted,
    /// A parcel that it needed to catch up has arrived.
    Delivered(Delivered),
    /// The frames that it was to start with were dropped while it waited.
    HistoryGone,
    Refused(Refusal),
}

#[derive(Debug)]
struct Running {
    content: Content,
    download: Download,
    /// False once the member has asked for something else, so that it is not started again.
    is_wanted: bool,
}

#[derive(Debug, Clone, Copy)]
struct Answer {
    due: Time,
    is_to_history: bool,
}

#[derive(Debug)]
struct Recipient {
    member: Member,
    waiting: Vec<Content>,
    wait: Wait,
    running: Option<Running>,
    waiting_since: Time,
    /// How many more parcels it may queue for as if it had been waiting all that time.
    parcels_in_place: u32,
    /// Set for a while after a parcel, which the member answers by asking for what follows.
    answer: Option<Answer>,
    headway: Headway,
}

#[derive(Debug)]
pub(super) struct Queue {
    chunk_bytes: usize,
    recipients: BTreeMap<ConnectionId, Recipient>,
}

impl Queue {
    pub(super) fn new(rules: &Rules) -> Self {
        Self { chunk_bytes: rules.snapshot_chunk_bytes as usize, recipients: BTreeMap::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.recipients.is_empty()
    }

    /// Gives a member its place while its state is still being fetched. The state then leaves before
    /// later uploads start, so that states do not pile up in the relay.
    pub(super) fn expect(&mut self, now: Time, member: Member) {
        self.recipient(now, member);
    }

    /// Queues a parcel. Unless it is a desync report, it replaces any that waits for the same purpose.
    pub(super) fn push(&mut self, now: Time, to: Member, content: Content) {
        if content.purpose() != Purpose::DesyncReport {
            self.cancel(to, content.purpose());
        }
        self.recipient(now, to).waiting.push(content);
    }

    /// Drops what waits to go to `member` for `purpose`. A parcel that has left runs to its end, or a
    /// member could have the relay make one with every message.
    pub(super) fn cancel(&mut self, member: Member, purpose: Purpose) {
        let Some(recipient) = self.recipients.get_mut(&member.connection) else { return };
        recipient.waiting.retain(|content| content.purpose() != purpose);
        if let Some(running) = &mut recipient.running {
            running.is_wanted &= running.content.purpose() != purpose;
        }
    }

    pub(super) fn forget(&mut self, member: Member) {
        self.recipients.remove(&member.connection);
    }

    /// Forgets the members who have nothing on its way, unless more `is_coming` for them.
    pub(super) fn drop_finished(&mut self, is_coming: impl Fn(Member) -> bool) {
        self.recipients
            .retain(|_, it| it.running.is_some() || !it.waiting.is_empty() || is_coming(it.member));
    }

    /// Whether a parcel that is to bring the member up to date is on its way.
    pub(super) fn is_sending_catch_up(&self, connection: ConnectionId) -> bool {
        let running = self.recipients.get(&connection).and_then(|it| it.running.as_ref());
        running.is_some_and(|running| running.content.purpose() == Purpose::CatchUp)
    }

    /// Whether a parcel that the member needs to play waits, moves or has only just arrived. One that
    /// crawls does not count, or a member could hold its match up for days.
    pub(super) fn is_serving(&self, connection: ConnectionId) -> bool {
        self.recipients.get(&connection).is_some_and(|it| {
            let mut contents = it.waiting.iter().chain(it.running.as_ref().map(|it| &it.content));
            let is_needed = contents.any(|it| it.purpose() != Purpose::DesyncReport);
            let is_crawling = it.running.as_ref().is_some_and(|it| it.download.is_crawling());
            (it.answer.is_some() || is_needed) && !is_crawling
        })
    }

    /// Moves every member's parcels on. `supply` is needed only while some member is catching up.
    pub(super) fn poll(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        supply: Option<&Supply<'_>>,
        spectator_frontier: Frame,
    ) -> Vec<(Member, News)> {
        let mut news = Vec::new();
        self.share_newest_snapshot(|member, _| member.seat.is_some());
        self.share_newest_snapshot(|member, at| member.seat.is_none() && at <= spectator_frontier);
        self.share_newest_snapshot(|member, at| member.seat.is_none() && at > spectator_frontier);
        for recipient in self.recipients.values_mut() {
            let member = recipient.member;
            let limit = if member.seat.is_some() { Frame::MAX } else { spectator_frontier };
            let mut tell = |it| news.push((member, it));
            recipient.follow_download(now, lanes, &mut tell);
            recipient.start_next(now, lanes, supply, limit, self.chunk_bytes, &mut tell);
            if let Some(Err(refusal)) = supply.map(|it| recipient.check_headway(now, lanes, it)) {
                tell(News::Refused(refusal));
            }
        }
        news
    }

    fn recipient(&mut self, now: Time, member: Member) -> &mut Recipient {
        self.recipients.entry(member.connection).or_insert_with(|| Recipient {
            member,
            waiting: Vec::new(),
            wait: Wait::default(),
            running: None,
            waiting_since: now,
            parcels_in_place: PARCELS_PER_PLACE,
            answer: None,
            headway: Headway::default(),
        })
    }

    /// Replaces the waiting snapshots that `filter` picks, by member and frame, with the newest of them.
    fn share_newest_snapshot(&mut self, filter: impl Fn(Member, Frame) -> bool) {
        let mut newest: Option<StateParcel> = None;
        // The first pass finds it, and the second reaches those that came before it.
        for _ in 0..2 {
            for Recipient { member, waiting, .. } in self.recipients.values_mut() {
                let states = waiting.iter_mut().filter_map(Content::snapshot_mut);
                for state in states.filter(|state| filter(*member, state.frame)) {
                    match &newest {
                        Some(newest) if newest.frame > state.frame => *state = newest.clone(),
                        Some(newest) if newest.frame == state.frame => {}
                        _ => newest = Some(state.clone()),
                    }
                }
            }
        }
    }
}

impl Recipient {
    fn follow_download(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        tell: &mut impl FnMut(News),
    ) {
        self.answer.take_if(|answer| now >= answer.due);
        let Some(mut running) = self.running.take() else { return };
        let is_history = matches!(running.content, Content::History(_));
        let before = running.download.done_bytes();
        let end = running.download.poll(now, lanes);
        let bytes = running.download.done_bytes();
        self.headway.note_delivered(if is_history { bytes - before } else { 0 });
        match end {
            None => self.running = Some(running),
            Some(End::Delivered) => {
                if running.content.purpose() == Purpose::CatchUp {
                    self.answer =
                        Some(Answer { due: now + ANSWER_TIME, is_to_history: is_history });
                    let history = Delivered::History { bytes };
                    tell(News::Delivered(if is_history { history } else { Delivered::Snapshot }));
                }
                self.parcels_in_place = self.parcels_in_place.saturating_sub(1);
            }
            Some(End::Recalled { was_crawling }) => {
                self.waiting.extend(running.is_wanted.then_some(running.content));
                if was_crawling {
                    self.parcels_in_place = 0;
                }
            }
            Some(End::Stuck) => {
                let refusal = Refusal::new(RefusalReason::Backlog, "a transfer made no progress");
                tell(News::Refused(refusal));
            }
        }
    }

    /// Queues for the most urgent parcel that may leave, and starts it when its turn has come. A state
    /// may leave if its frame is not past `limit`.
    fn start_next(
        &mut self,
        now: Time,
        lanes: &mut impl TransferLanes,
        supply: Option<&Supply<'_>>,
        limit: Frame,
        chunk_bytes: usize,
        tell: &mut impl FnMut(News),
    ) {
        let may_leave = |content: &Content| match content {
            Content::State(_, state) => state.frame <= limit,
            Content::History(_) => supply.is_some(),
        };
        let able = self.waiting.iter().enumerate().filter(|(_, content)| may_leave(content));
        let next = able.map(|(index, it)| (it.purpose().rank(self.member), index)).min();
        let Some((rank, index)) = next.filter(|_| self.running.is_none()) else {
            self.wait = Wait::default();
            return;
        };
        let (to, since) = (
            self.member.connection,
            if self.parcels_in_place > 0 { self.waiting_since } else { now },
        );
        let Some(place) = self.wait.take_turn(now, lanes, to, rank, since) else { return };

        let content = self.waiting.remove(index);
        let parcel = match &content {
            Content::State(_, state) => Some(state.bytes.clone()),
            Content::History(from) => supply.and_then(|it| it.parcel(self.member, *from)),
        };
        let Some(parcel) = parcel else { return tell(News::HistoryGone) };
        if matches!(content, Content::State(Purpose::CatchUp | Purpose::Heal, _)) {
            tell(News::SnapshotStarted);
        }
        let download = Download::start(now, lanes, place, to, chunk_bytes, parcel);
        self.running = Some(Running { content, download, is_wanted: true });
    }

    fn check_headway(
        &mut self,
        now: Time,
        links: &impl Links,
        supply: &Supply<'_>,
    ) -> Result<(), Refusal> {
        let is_served = match &self.running {
            Some(running) => matches!(running.content, Content::History(_)),
            None => self.answer.is_some_and(|it| it.is_to_history) && self.waiting.is_empty(),
        };
        // A member that is not listening says nothing about its link.
        if is_served && links.is_heard(self.member.connection, now) {
            return self.headway.check(now, supply.history, supply.end_for(self.member));
        }
        self.headway.pause();
        Ok(())
    }
}
