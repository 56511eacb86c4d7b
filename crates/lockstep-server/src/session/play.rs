//! The parts that a match has only while it is played: they take the players' inputs, substitute the
//! late ones, keep the pace, and wait for the end.

use std::time::Duration;

use lockstep_core::{Anchor, Frame, Rate, Slot, Time};
use lockstep_link::ConnectionId;
use lockstep_proto::history::History;
use lockstep_proto::wire::ToClient;
use lockstep_proto::{DirectiveLog, Pacing, Refusal, Rules};

use super::current_match::{InPlay, Match};
use super::ending::{Ending, Verdict};
use super::inputs::{Substitution, Validator, vacancies};
use super::pacing::{Health, Pace, Tempo};
use super::seats::{Part, PerPlayer, Roster, Seat};
use crate::context::Context;
use crate::outbox::Outbox;

const TUNING_INTERVAL: Duration = Duration::from_millis(200);
/// After a pause or a change of speed, the delays get this long to follow before anyone is substituted.
const TEMPO_RESPITE: Duration = Duration::from_millis(500);
/// Once enough players are back, the others get this long before they are substituted.
const RETURN_RESPITE: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct Play {
    validators: PerPlayer<Validator>,
    /// None if the match waits for late players.
    substitution: Option<Substitution>,
    pace: Pace,
    health: Health,
    pub(super) ending: Ending,
    allows_drop_in: bool,
    next_tuning: Time,
    /// How many seats were playing at the last poll.
    seats: usize,
}

impl Play {
    /// Starts the clock at `start`. Nobody is substituted before `respite_until`.
    pub(super) fn new(
        cx: &Context,
        current: &Match,
        start: Anchor,
        tempo: Tempo,
        respite_until: Time,
    ) -> Self {
        let (config, rules) = (&cx.config.session, current.rules());
        Self {
            validators: PerPlayer::new(rules.players()),
            substitution: substitution(cx, rules, tempo, respite_until),
            pace: Pace::new(config, rules, start, tempo, current.directives()),
            health: Health::new(start.at, rules.players()),
            ending: Ending::new(rules.players(), current.info().policy().drop_in),
            allows_drop_in: current.info().policy().drop_in,
            next_tuning: cx.now,
            seats: 0,
        }
    }

    /// None while the match goes on.
    pub(super) fn poll_end(
        &mut self,
        now: Time,
        roster: &Roster,
        history: &History,
    ) -> Option<Verdict> {
        let runs_from =
            if self.tempo().paused_at.is_some() { Time::NEVER } else { self.pace.clock().at };
        self.ending.poll(now, roster, history, runs_from)
    }

    /// The frames before this are due by the shared clock. None under run-ahead, which has no such clock.
    pub(super) fn frames_due(&self, now: Time, rules: &Rules) -> Option<Frame> {
        let due = self.pace.clock().frames_due(now, rate_of(rules, self.tempo()));
        (rules.pacing != Pacing::RunAhead).then_some(due)
    }

    fn tempo(&self) -> Tempo {
        self.pace.tempo()
    }

    /// Pauses, goes on or changes the speed, if `tempo` is not the one in force.
    pub(super) fn follow_tempo(
        &mut self,
        cx: &mut Context,
        roster: &Roster,
        rules: &Rules,
        tempo: Tempo,
    ) {
        if tempo == self.tempo() {
            return;
        }
        self.pace.set_tempo(cx.now, &mut cx.connections, roster, tempo);
        if tempo.paused_at.is_none() {
            self.substitution =
                substitution(cx, rules, tempo, cx.now.max(self.pace.clock().at) + TEMPO_RESPITE);
        }
    }

    /// Tells a member what it needs to play along: the directives so far, and the clock.
    pub(super) fn greet(&self, out: &mut impl Outbox, to: ConnectionId, directives: &DirectiveLog) {
        for directive in directives.iter() {
            out.queue([to], &directive.to_message());
        }
        out.tell(to, &ToClient::Clock { anchor: self.pace.clock() });
    }

    /// Most players are away, perhaps at another relay. Frames that went on without them here would be lost.
    pub(super) fn suspend_substitution(&mut self, now: Time) {
        if let Some(substitution) = &mut self.substitution {
            substitution.extend_respite(now + RETURN_RESPITE);
        }
    }

    /// A datagram has come from a player.
    pub(super) fn hear_player(&mut self, now: Time) {
        if let Some(substitution) = &mut self.substitution {
            substitution.hear(now);
        }
    }

    /// A player starts its stream of inputs at `frame`.
    pub(super) fn seek(
        &mut self,
        roster: &Roster,
        current: &Match,
        seat: Slot,
        frame: Frame,
    ) -> Result<(), Refusal> {
        let Some(Seat { player: Some(player), slots, part: Part::Playing, .. }) = roster.seat(seat)
        else {
            return Ok(());
        };
        let new = || Validator::new(*slots, current.rules());
        self.validators.get_or_insert_with(player, new).seek(frame, current.history())
    }

    /// Takes a player's batch, and returns whether it had any new frame.
    pub(super) fn receive_inputs(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        roster: &Roster,
        InPlay { rules, publisher, players, .. }: InPlay<'_>,
        seat: Slot,
        batch: &[u8],
    ) -> Result<bool, Refusal> {
        let Some(Seat { player: Some(player), slots, part: Part::Playing, .. }) = roster.seat(seat)
        else {
            return Ok(false);
        };
        let validator =
            self.validators.get_or_insert_with(player, || Validator::new(*slots, rules));
        let before = validator.end();
        let limit = self.pace.stamp_limit(now, rules, publisher.history());
        validator.receive(batch, limit, rules, publisher)?;

        // In this order, a stall of the whole match is not taken for the time that inputs need.
        self.pace.note_progress(now, out, roster, publisher.history());
        self.pace.note_inputs(now, player, validator.end());
        if let Some(substitution) = &mut self.substitution
            && self.pace.is_delay_capped(rules, player)
        {
            substitution.end_streak_if_in_time(now, self.pace.clock(), seat, validator.end());
        }
        players.limit_batch(out, roster, publisher);
        Ok(validator.end() > before)
    }

    /// A player's client sends no more, as after a leave. Call this while it still has its seat.
    pub(super) fn take_leave(&mut self, roster: &Roster, parts: InPlay<'_>, seat: Slot) {
        let player =
            roster.seat(seat).filter(|it| it.part == Part::Playing).and_then(|it| it.player);
        if let Some(validator) = player.and_then(|it| self.validators.get_mut(&it)) {
            validator.publish_late_commands(parts.publisher);
        }
    }

    /// Publishes the substitutes and vacant frames that are due, and returns when to look again.
    pub(super) fn poll(&mut self, cx: &mut Context, roster: &Roster, parts: InPlay<'_>) -> Time {
        let (now, out, publisher) = (cx.now, &mut cx.connections, parts.publisher);
        // A seat that has been released may be the one that everyone was waiting for.
        let seats = roster.playing().count();
        if seats < self.seats {
            self.pace.note_progress(now, out, roster, publisher.history());
        }
        self.seats = seats;
        if self.allows_drop_in {
            vacancies::fill(out, roster, rate_of(parts.rules, self.tempo()), publisher);
        }
        let Some(substitution) = &mut self.substitution else { return Time::NEVER };
        let count = &mut cx.stats.substituted_frames;
        substitution.poll(now, out, &self.pace, roster, publisher, count)
    }

    /// Tunes the delays, and reports on the players, when it is time to.
    pub(super) fn tick(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        roster: &Roster,
        parts: InPlay<'_>,
    ) {
        let history = parts.publisher.history();
        if now >= self.next_tuning {
            self.next_tuning = now + TUNING_INTERVAL;
            let max_hold = self.pace.tune(now, out, parts.rules, roster, history, parts.directives);
            if let Some(max_hold) = max_hold {
                parts.players.set_max_hold(max_hold);
            }
        }
        self.health.tick(now, out, roster, history, self.pace.slowed_by());
    }
}

fn rate_of(rules: &Rules, tempo: Tempo) -> Rate {
    rules.sim_rate_hz.at_speed(tempo.speed_percent)
}

/// None if the match waits for late players.
fn substitution(
    cx: &Context,
    rules: &Rules,
    tempo: Tempo,
    respite_until: Time,
) -> Option<Substitution> {
    let max_per_tick = cx.config.session.max_substitutions_per_tick;
    rules.substitutes().then(|| {
        Substitution::new(cx.now, respite_until, rules, rate_of(rules, tempo), max_per_tick)
    })
}
