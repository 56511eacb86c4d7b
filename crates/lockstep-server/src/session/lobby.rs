//! Before the match: waits for the seats to fill, or for the host to start without some, and then for
//! the players to load.

use std::time::Duration;

use lockstep_core::{SlotSet, Time};
use lockstep_proto::session::{Board, SeatId, Stage};
use lockstep_proto::wire::ToClient;
use lockstep_proto::{Refusal, RefusalReason};

use super::attendance::Attendance;
use super::seats::{Roster, Seat};
use crate::config::{SessionConfig, millis};
use crate::outbox::Outbox;
use crate::refusals::everyone_left;

/// Nobody is announced to be loading before this long. Even a player who is ready at once takes a
/// round trip to say so.
const QUIET_LOADING: Duration = Duration::from_secs(1);
/// Links time out while the relay is stopped. Their players get this long afterwards to be back.
const RESPITE: Duration = Duration::from_secs(5);
/// In a session with a board, a seat has a place and perhaps the host's part, so it is held this long.
const BOARD_HOLD: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub(super) struct Lobby {
    slots: usize,
    has_board: bool,
    timeout: Duration,
    fills_by: Time,
    load_timeout: Duration,
    /// None while the lobby waits for more players, or for the host.
    loading: Option<Loading>,
    /// The seats that are held without a link, and until when.
    held: Vec<(Option<SeatId>, Time)>,
    respite_until: Time,
    /// The match does not start before this time.
    earliest_start: Time,
    attendance: Attendance,
    /// A player has come to it from another relay.
    pub(super) has_stray: bool,
}

#[derive(Debug)]
struct Loading {
    since: Time,
    announced: SlotSet,
}

#[derive(Debug)]
pub(super) enum Verdict {
    Wait,
    /// These seats have been held for long enough.
    Release(SlotSet),
    /// Start without the seats that are not ready.
    Start,
    Abandon(Refusal),
}

impl Lobby {
    pub(super) fn new(now: Time, config: &SessionConfig, slots: usize, has_board: bool) -> Self {
        let timeout = millis(config.lobby_timeout_ms);
        Self {
            slots,
            has_board,
            timeout,
            fills_by: now + timeout,
            load_timeout: millis(config.load_timeout_ms),
            loading: None,
            held: Vec::new(),
            respite_until: now,
            earliest_start: now,
            attendance: Attendance::default(),
            has_stray: false,
        }
    }

    pub(super) fn is_filling(&self) -> bool {
        self.loading.is_none()
    }

    /// A seat has lost its link. Returns whether it is held, as it is if loading or the relay may be
    /// the cause.
    pub(super) fn hold(&mut self, now: Time, seat: &Seat) -> bool {
        let until = if seat.is_loading() { now + self.load_timeout } else { self.respite_until };
        let until = if self.has_board { until.max(now + BOARD_HOLD) } else { until };
        self.held.retain(|&(id, _)| id != seat.id());
        self.held.push((seat.id(), until));
        now < until
    }

    /// The lobby is from before a restart. Until this time, a player may yet show that it had started.
    pub(super) fn wait_until(&mut self, time: Time) {
        self.earliest_start = time;
    }

    /// Whether it is from before a restart, and a player may yet bring a later board.
    pub(super) fn awaits_returns(&self, now: Time) -> bool {
        now < self.earliest_start
    }

    /// A player has done something in the lobby, so its time starts again.
    pub(super) fn note_activity(&mut self, now: Time) {
        self.fills_by = now + self.timeout;
    }

    /// The relay has not run for `duration`, up to `now`.
    pub(super) fn postpone(&mut self, now: Time, duration: Duration) {
        self.respite_until = now + RESPITE;
        for (_, until) in &mut self.held {
            *until += duration;
        }
        self.fills_by += duration;
        if self.earliest_start + duration > now {
            self.earliest_start += duration;
        }
        if let Some(loading) = &mut self.loading {
            loading.since += duration;
        }
    }

    /// Tells the members who is there, when it is time to.
    pub(super) fn tick(&mut self, now: Time, out: &mut impl Outbox, roster: &Roster) {
        self.attendance.tick(now, out, roster, self.slots);
    }

    /// Nobody can start while the relay `lacks_save`, unless the time to load is up.
    pub(super) fn poll(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        roster: &Roster,
        board: Option<&Board>,
        lacks_save: bool,
    ) -> Verdict {
        let (taken, wanted) = (roster.taken().len(), self.slots);
        if taken == 0 {
            return Verdict::Abandon(everyone_left());
        }
        let slots =
            roster.slots(|seat| !seat.is_ready() || (self.has_board && seat.player.is_none()));
        let is_due = match board {
            None => taken == wanted,
            Some(board) if board.stage == Stage::Starting => true,
            // Nobody is hurried into a rematch.
            Some(board) => {
                taken == wanted
                    && board.starts_when_full()
                    && (slots.is_empty() || !board.is_rematch)
            }
        };
        let overdue = self.overdue(now, roster, is_due);
        if !overdue.is_empty() {
            return Verdict::Release(overdue);
        }
        if !is_due {
            self.loading = None;
            if now < self.fills_by {
                return Verdict::Wait;
            }
            let detail = match board {
                Some(board) if board.is_rematch || !board.starts_when_full() => {
                    "the match was not started".into()
                }
                _ => format!("only {taken} of {wanted} players came"),
            };
            return Verdict::Abandon(Refusal::new(RefusalReason::LobbyTimeout, detail));
        }
        let loading = self.loading.get_or_insert(Loading { since: now, announced: SlotSet::EMPTY });
        let waited = now.since(loading.since);
        if (slots.is_empty() && !lacks_save && now >= self.earliest_start)
            || waited >= self.load_timeout
        {
            return Verdict::Start;
        }
        if waited >= QUIET_LOADING && slots != loading.announced && !slots.is_empty() {
            loading.announced = slots;
            out.announce(roster.player_connections(), &ToClient::Loading { slots });
        }
        Verdict::Wait
    }

    /// The seats that have been held for long enough. Once the start `is_due`, all who are loading have
    /// one deadline instead.
    fn overdue(&mut self, now: Time, roster: &Roster, is_due: bool) -> SlotSet {
        let away = roster.seats().iter().filter(|seat| seat.player.is_none());
        self.held.retain(|&(id, _)| away.clone().any(|seat| seat.id() == id));
        let mut overdue = SlotSet::EMPTY;
        for seat in away {
            match self.held.iter().find(|(id, _)| *id == seat.id()) {
                // It is from a board, and its player has yet to come.
                None => _ = self.hold(now, seat),
                Some(&(_, until)) if now >= until && !(is_due && seat.is_loading()) => {
                    overdue = overdue | seat.name.into();
                }
                Some(_) => {}
            }
        }
        overdue
    }
}
