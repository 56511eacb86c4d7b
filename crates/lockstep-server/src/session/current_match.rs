//! The match that a session holds: its history, and the parts that stream, check and hand it out.
//!
//! It exists from the lobby on, since members learn its ID and seed when they join, and it lasts until
//! its spectators have seen the end. Taking inputs in between is the job of `play`.

use lockstep_core::{Checkpoint, Checksum, Frame, Slot, SlotSet, Time};
use lockstep_proto::history::History;
use lockstep_proto::session::Board;
use lockstep_proto::wire::{List, Need, ToClient};
use lockstep_proto::{DirectiveLog, MatchInfo, Refusal, Rules};

use super::checksums::{self, Finding, Vote};
use super::inputs::{Broadcast, PlayerStream, Publisher, Retention, SpectatorStream};
use super::restore::{Restored, Splice};
use super::seats::Roster;
use super::transfer::{CatchUpEnd, Request, Snapshots, Sources, Supply, Transfers};
use crate::config::Config;
use crate::context::Context;
use crate::member::Member;
use crate::outbox::Outbox;

/// How far a member has got in a match, and how it would like to get the rest.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Position {
    /// The first frame that it lacks.
    pub(crate) from: Frame,
    pub(crate) need: Need,
    /// Its earlier frames may have come from the relay before a restart.
    pub(crate) may_predate_restart: bool,
}

impl Position {
    /// That of a member who has nothing.
    pub(crate) const START: Self =
        Self { from: Frame::ZERO, need: Need::Quickest, may_predate_restart: false };
}

/// What a match's referee has to say.
#[derive(Debug, Clone, Copy)]
pub(crate) enum RefereeNews<'a> {
    Following(bool),
    Checkpoint(Checkpoint),
    State(Frame, Option<&'a [u8]>),
}

/// The pieces of a match that change while it is played.
pub(super) struct InPlay<'a> {
    pub(super) rules: &'a Rules,
    pub(super) publisher: &'a mut Publisher,
    pub(super) directives: &'a mut DirectiveLog,
    pub(super) players: &'a mut PlayerStream,
}

#[derive(Debug)]
pub(super) struct Match {
    info: MatchInfo,
    publisher: Publisher,
    directives: DirectiveLog,
    players: PlayerStream,
    broadcast: Broadcast,
    spectators: SpectatorStream,
    retention: Retention,
    vote: Vote,
    transfers: Transfers,
    /// None unless it was taken up after a restart.
    restored: Option<Restored>,
}

impl Match {
    pub(super) fn new(config: &Config, info: MatchInfo) -> Self {
        let history = History::starting_at(info.first_frame(), info.rules.players());
        Self {
            players: PlayerStream::new(&info.rules, &history),
            publisher: Publisher::new(history, info.policy().drop_in),
            directives: DirectiveLog::default(),
            broadcast: Broadcast::new(&config.session, &info),
            spectators: SpectatorStream::new(info.first_frame()),
            retention: Retention::new(config, &info),
            vote: Vote::new(&config.session, &info.rules),
            transfers: Transfers::new(&config.session, &info),
            restored: None,
            info,
        }
    }

    /// Goes on from the history that the players have brought back after a restart.
    pub(super) fn restore(&mut self, cx: &Context, splice: Splice) {
        let restored = Restored::new(cx.now, &cx.config, self.rules(), &splice);
        self.transfers.rewind(|member, from| restored.resend_from(member, from));
        self.players = PlayerStream::new(self.rules(), &splice.history);
        self.publisher = Publisher::new(splice.history, self.info.policy().drop_in);
        self.directives = splice.directives;
        self.restored = Some(restored);
    }

    pub(super) fn info(&self) -> &MatchInfo {
        &self.info
    }

    /// Takes the settings and the first players from the board.
    pub(super) fn describe(&mut self, board: &Board) {
        board.describe(&mut self.info);
    }

    pub(super) fn rules(&self) -> &Rules {
        &self.info.rules
    }

    pub(super) fn history(&self) -> &History {
        self.publisher.history()
    }

    pub(super) fn directives(&self) -> &DirectiveLog {
        &self.directives
    }

    pub(super) fn vote(&mut self) -> &mut Vote {
        &mut self.vote
    }

    pub(super) fn transfers(&self) -> &Transfers {
        &self.transfers
    }

    /// After a restart, the slots whose players offered their histories.
    pub(super) fn restored_from(&self) -> Option<SlotSet> {
        self.restored.as_ref().map(Restored::witnesses)
    }

    pub(super) fn in_play(&mut self) -> InPlay<'_> {
        let Self { info, publisher, directives, players, .. } = self;
        InPlay { rules: &info.rules, publisher, directives, players }
    }

    /// Whether a member that lacks the frames from `from` on can be brought up to date.
    pub(super) fn check_supply(
        &self,
        cx: &Context,
        roster: &Roster,
        from: Frame,
    ) -> Result<(), Refusal> {
        self.supply(cx, roster, self.rules(), self.history()).check(from)
    }

    /// Takes a member off the live stream, if it is on it, and brings it up to date from `position`.
    pub(super) fn follow(&mut self, roster: &Roster, member: Member, position: Position) {
        let position = Position { from: position.from.max(self.info.first_frame()), ..position };
        let has_followed = self.spectators.unsubscribe(member.connection);
        if let Some(player) = member.seat.and_then(|seat| roster.player(seat)) {
            self.players.unsubscribe(player);
        }
        let from = match &self.restored {
            Some(it) if position.may_predate_restart => it.resend_from(member, position.from),
            _ => position.from,
        };
        let request =
            Request { from, holds_until: position.from, need: position.need, has_followed };
        self.transfers.follow(member, request);
    }

    /// Drops all that was meant for a member who has gone.
    pub(super) fn forget(&mut self, member: Member) {
        self.spectators.unsubscribe(member.connection);
        self.transfers.forget(member);
        if member.seat.is_some() {
            self.broadcast.note_departure(self.history().complete());
        }
    }

    /// Counts a player's checksum, unless it is of a frame that cannot have one.
    pub(super) fn cast(&mut self, now: Time, roster: &Roster, seat: Slot, checkpoint: Checkpoint) {
        let (frame, rules) = (checkpoint.frame, self.rules());
        if frame == Frame::ZERO || !frame.0.is_multiple_of(rules.checksum_interval_frames) {
            return;
        }
        if frame <= self.history().complete() {
            self.vote.cast(now, Some(seat), checkpoint, roster);
        } else if !rules.substitutes() {
            // A player who trusts its own input may vote before it has sent that again on a new link.
            self.vote.keep_early(seat, checkpoint);
        }
    }

    pub(super) fn hear_trace(
        &mut self,
        member: Member,
        frame: Frame,
        checksums: List<'_, Checksum>,
    ) {
        self.transfers.hear_trace(member, frame, checksums);
    }

    pub(super) fn hear_referee(&mut self, now: Time, roster: &Roster, news: RefereeNews<'_>) {
        match news {
            RefereeNews::Following(is_refereed) => self.vote.set_refereed(is_refereed),
            RefereeNews::Checkpoint(checkpoint) => self.vote.cast(now, None, checkpoint, roster),
            RefereeNews::State(frame, state) => self.transfers.hear_referee(frame, state),
        }
    }

    /// A member asks for an agreed state in place of its own.
    pub(super) fn heal(&mut self, out: &mut impl Outbox, member: Member) {
        let at_least = member.seat.and_then(|seat| self.vote.healing_from(seat));
        match at_least.filter(|_| self.rules().snapshot_late_join) {
            Some(at_least) => self.transfers.heal(member, at_least),
            None => out.tell(member.connection, &ToClient::CannotHeal),
        }
    }

    /// Lets spectators see the frames that are past the broadcast delay. Unless this copy `is_sure` to go on,
    /// its players may have left for another relay, without the frames that they have not acknowledged.
    pub(super) fn broadcast(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        roster: &Roster,
        paused_at: Option<Frame>,
        is_sure: bool,
    ) {
        self.players.collect_receipts(out, roster);
        let history = self.publisher.history();
        let is_attended = !history.is_over()
            && roster.players().any(|it| !self.transfers.is_behind(it.connection));
        if !is_sure {
            self.broadcast.doubt_departure();
        }
        let until =
            self.broadcast.advance(now, self.players.acknowledged(history), is_attended, paused_at);
        self.spectators.advance(out, roster, history, until);
        self.spectators.set_stopped(out, roster, self.broadcast.has_stopped(now));
    }

    /// Records the newest frames if it `may_record`, and drops the oldest that nobody needs. Both wait for a backfill.
    pub(super) fn keep_history(&mut self, cx: &mut Context, may_record: bool) {
        if self.is_backfilling() {
            return;
        }
        if may_record {
            let until = self.settled();
            self.retention.record(cx.now, &mut cx.events, self.publisher.history(), until);
        }
        let wanted = self.transfers.oldest_wanted().unwrap_or(Frame::MAX);
        self.retention.trim(self.publisher.past_mut(), wanted, self.spectators.frontier());
    }

    /// Records all that some player is known to hold, without waiting for the next interval.
    pub(super) fn record_now(&mut self, cx: &mut Context) {
        let until = self.settled();
        self.retention.record_now(&mut cx.events, self.publisher.history(), until);
    }

    /// The match has ended. No more votes will come, so the last ballots are counted as they are.
    pub(super) fn finish(&mut self, cx: &mut Context, roster: &Roster) {
        self.publisher.close(self.publisher.open_slots());
        self.vote.set_refereed(false);
        self.vote.close_overdue(cx.now, roster);
        self.announce_findings(cx, roster);
        self.record_now(cx);
    }

    /// Sends whatever is due, and returns when the players' stream next is.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context,
        roster: &Roster,
        may_serve: &dyn Fn(Member) -> bool,
    ) -> Time {
        let (now, out) = (cx.now, &mut cx.connections);
        let deadline = self.players.poll(now, out, &self.info.rules, roster, &mut self.publisher);
        if let Some(restored) = &mut self.restored
            && restored.backfill(now, out, roster, self.publisher.past_mut())
        {
            self.spectators.forget_place();
        }
        self.vote.cast_early(now, self.history().complete(), roster);
        self.announce_findings(cx, roster);
        if !self.transfers.is_idle() {
            self.poll_transfers(cx, roster, may_serve);
        }
        deadline
    }

    fn announce_findings(&mut self, cx: &mut Context, roster: &Roster) {
        while let Some(finding) = self.vote.next_finding() {
            let (out, id) = (&mut cx.connections, self.info.id);
            checksums::announce(out, &mut cx.events, roster, &self.vote, id, finding);
            match finding {
                // While nobody knows who is right, one side agrees with itself if the other is late.
                Finding::Agreed(_) if self.vote.is_split() => {}
                Finding::Agreed(checkpoint) => self.spectators.note_agreed(checkpoint),
                Finding::Desync { sides, blamed } => {
                    cx.stats.desyncs += 1;
                    self.spectators.retract_agreed();
                    if !blamed.is_empty() {
                        self.spectators.note_agreed(sides[0].checkpoint);
                    }
                    self.transfers.exchange(cx.now, &mut cx.connections, roster, sides);
                }
                Finding::StillSplit(_) => {}
            }
        }
    }

    fn poll_transfers(
        &mut self,
        cx: &mut Context,
        roster: &Roster,
        may_serve: &dyn Fn(Member) -> bool,
    ) {
        let (rules, history) = (&self.info.rules, self.publisher.history());
        let supply =
            self.transfers.is_anyone_behind().then(|| self.supply(cx, roster, rules, history));
        let sources = Sources {
            supply,
            roster,
            vote: &self.vote,
            spectator_frontier: self.spectators.frontier(),
            may_serve,
        };
        let out = &mut cx.connections;
        let (ends, snapshots) = self.transfers.poll(cx.now, out, &mut cx.events, &sources);
        cx.stats.snapshots += snapshots;
        for ending in ends {
            match ending {
                CatchUpEnd::Ready(Member { seat: Some(seat), .. }, excerpt) => {
                    self.players.subscribe(out, roster, &mut self.publisher, seat, &excerpt);
                }
                CatchUpEnd::Ready(spectator, excerpt) => {
                    self.spectators.subscribe(out, spectator.connection, &excerpt);
                }
                CatchUpEnd::Refused(connection, refusal) => out.refuse(cx.now, connection, refusal),
            }
        }
    }

    /// `rules` and `history` are the match's own. They are passed in so that the result borrows no more.
    fn supply<'a>(
        &self,
        cx: &Context,
        roster: &Roster,
        rules: &'a Rules,
        history: &'a History,
    ) -> Supply<'a> {
        let awaits_votes = self.restored.as_ref().is_some_and(|it| it.awaits_votes(cx.now));
        let snapshots = match self.vote.latest_agreed() {
            _ if !rules.snapshot_late_join => Snapshots::None,
            Some(side) => Snapshots::At {
                frame: side.checkpoint.frame,
                is_doubtful: !side.has_referee && side.seats.len() * 2 < roster.seats().len(),
            },
            None if awaits_votes => Snapshots::Soon,
            None => Snapshots::None,
        };
        Supply {
            history,
            rules,
            first_frame: self.info.first_frame(),
            snapshots,
            spectator_frontier: self.spectators.frontier(),
            is_backfilling: self
                .restored
                .as_ref()
                .is_some_and(|it| it.expects_older_frames(cx.now)),
            history_limit_frames: cx.config.session.history_limit_frames,
            max_backlog_bytes: cx.config.limits.max_backlog_bytes as usize,
        }
    }

    /// The frames before this are with some player, or may have been confirmed by one who has gone.
    fn settled(&self) -> Frame {
        self.broadcast.end(self.players.acknowledged(self.history()))
    }

    fn is_backfilling(&self) -> bool {
        self.restored.as_ref().is_some_and(Restored::is_backfilling)
    }
}
