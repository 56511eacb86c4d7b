//! Replaces the input of a player who is late, so that the others need not wait.
//!
//! Lateness is measured against the time at which the relay last heard any player, and not against
//! the present. So a relay that is paused or cut off starts to substitute nobody.

use std::time::Duration;

use lockstep_core::{Anchor, Frame, Rate, Slot, SlotInput, Status, Time};
use lockstep_proto::history::History;
use lockstep_proto::{InputSubstitution, Pacing, Rules};

use super::held_up::HeldUp;
use super::publisher::Publisher;
use crate::outbox::Links;
use crate::session::pacing::Pace;
use crate::session::seats::{Roster, Seat};

/// Players send at least this often. If all are silent for longer, it is the relay that was cut off.
const MIN_OUTAGE_FRAMES: u32 = 3;
/// At a high rate a game still sends only when it is called, which may be 30 times a second.
const MIN_OUTAGE: Duration = Duration::from_millis(35);
/// After an outage players may have to reconnect, and get at most this long to do so.
const MAX_RESPITE: Duration = Duration::from_secs(1);
/// Without a shared clock, substitutes may get this far ahead of real time, and no further.
const MAX_LEAD_FRAMES: u32 = 128;

#[derive(Debug)]
pub(crate) struct Substitution {
    pacing: Pacing,
    rate: Rate,
    grace_frames: u32,
    kind: InputSubstitution,
    max_per_tick: u32,
    /// When any player was last heard.
    heard: Time,
    /// Nobody is substituted before this time.
    respite_until: Time,
    /// Ticks are a frame long, and numbered from the relay's start.
    tick: u64,
    /// By seat.
    seats: Vec<Lateness>,
    held_up: HeldUp,
    input: SlotInput,
}

/// What is known of one seat's lateness. It outlasts the seat's connection.
#[derive(Debug, Clone, Copy, Default)]
struct Lateness {
    /// Under run-ahead: the seat's next frame, and since when the grace for it has run.
    awaited: Option<Anchor>,
    /// While it is being substituted: the first frame of that streak, and when it became late.
    streak: Option<Anchor>,
    written_in_tick: u32,
}

impl Substitution {
    /// Substitutes nobody before `respite_until`. Frames pass at `rate`.
    pub(crate) fn new(
        now: Time,
        respite_until: Time,
        rules: &Rules,
        rate: Rate,
        max_per_tick: u32,
    ) -> Self {
        Self {
            pacing: rules.pacing,
            rate,
            grace_frames: rules.input_substitution_grace_frames,
            kind: rules.input_substitution,
            max_per_tick,
            heard: now,
            respite_until,
            tick: 0,
            seats: vec![Lateness::default(); rules.players()],
            held_up: HeldUp::new(rules.players()),
            input: SlotInput::default(),
        }
    }

    /// Substitutes nobody before `time`.
    pub(crate) fn extend_respite(&mut self, time: Time) {
        self.respite_until = self.respite_until.max(time);
    }

    /// A player's datagram has arrived. If that ends an outage, the other players get time to be
    /// heard too.
    pub(crate) fn hear(&mut self, now: Time) {
        let silence = now.since(self.heard);
        self.heard = now;
        let usual_gap = self.rate.duration_of((self.grace_frames / 2).max(MIN_OUTAGE_FRAMES));
        if silence > usual_gap.max(MIN_OUTAGE) {
            self.respite_until = self.respite_until.max(now + (silence / 2).min(MAX_RESPITE));
            for awaited in self.seats.iter_mut().filter_map(|seat| seat.awaited.as_mut()) {
                awaited.at += silence / 2;
            }
        }
    }

    /// A player who can have no more delay has sent the inputs before `end`. If they are within the grace, its
    /// streak is over. A streak that has outrun the grace would keep the player out for good.
    pub(crate) fn end_streak_if_in_time(
        &mut self,
        now: Time,
        clock: Anchor,
        seat: Slot,
        end: Frame,
    ) {
        if end + self.grace_frames > clock.frames_due(now, self.rate) {
            self.seats[seat.index()].streak = None;
        }
    }

    /// Publishes the substitutes that are due, adds their number to `count`, and returns when to look
    /// again if nothing arrives.
    pub(crate) fn poll(
        &mut self,
        now: Time,
        links: &impl Links,
        pace: &Pace,
        roster: &Roster,
        publisher: &mut Publisher,
        count: &mut u64,
    ) -> Time {
        if now < self.respite_until {
            return self.respite_until;
        }
        self.begin_tick(now);
        let clock = pace.clock();
        if let Some(period) = pace.longest_period() {
            self.held_up.excuse_until(self.respite_until.max(clock.at));
            self.held_up.update(self.heard, period, roster, publisher.history());
        }
        // Nobody is late for a frame that nobody has, or that lies behind a pause.
        let leading_end = roster.leading_end(publisher.history()).min(pace.tempo().stop());
        let present_end = present_end(roster, publisher.history());
        let mut deadline = Time::NEVER;
        for seat in roster.playing() {
            let (index, history) = (seat.name.index(), publisher.history());
            let end = seat.track(history).end();
            if seat.track(history).last().status() != Status::Substituted {
                self.seats[index].streak = None;
            }
            if end >= leading_end {
                continue;
            }
            let (first_not_late, became_late_at) = match self.pacing {
                Pacing::RunAhead => {
                    (self.late_in_lockstep(now, links, seat, present_end, history), now)
                }
                _ => (
                    self.late_by_clock(now, clock, seat),
                    clock.due(end + self.grace_frames, self.rate),
                ),
            };
            let lateness = &mut self.seats[index];
            let allowed = self.max_per_tick.saturating_sub(lateness.written_in_tick);
            let frames = first_not_late.min(leading_end).since(end).min(allowed);
            if frames > 0 {
                lateness.streak.get_or_insert(Anchor { frame: end, at: became_late_at });
                lateness.written_in_tick += frames;
                *count += u64::from(frames) * seat.slots.len() as u64;
                self.publish(seat, frames, publisher);
            }
            // A streak of substitutes goes on at an even pace, and does not wait for the others' next datagram.
            let next = end + frames;
            if let Some(streak) = self.seats[index].streak.filter(|_| next < leading_end) {
                let due = streak.due(next, self.rate).max(clock.due(next, self.rate));
                deadline = deadline.min(if due > now { due } else { now + self.rate.period() / 2 });
            }
        }
        deadline
    }

    fn begin_tick(&mut self, now: Time) {
        let tick = now.as_micros() / self.rate.period().as_micros() as u64;
        if tick != self.tick {
            self.tick = tick;
            for seat in &mut self.seats {
                seat.written_in_tick = 0;
            }
        }
    }

    /// Under rollback, the first frame for which `seat` is not late. A frame is late once the clock
    /// is the grace past it.
    fn late_by_clock(&self, now: Time, clock: Anchor, seat: &Seat) -> Frame {
        let past_grace = clock.frames_due(self.heard, self.rate) - self.grace_frames;
        let Some(streak) = self.seats[seat.name.index()].streak else { return past_grace };
        // A streak keeps its pace even if the clock is moved back. Otherwise the others would have to
        // wait out this seat's grace again.
        let in_streak = streak.frames_due(now, self.rate).min(clock.frames_due(now, self.rate));
        in_streak.max(past_grace)
    }

    /// Under run-ahead, the first frame for which `seat` is not late. The grace runs from when
    /// another player's input for the frame arrived, and is shorter for a seat that has held the match
    /// up lately. Nobody is late while the players still have frames to run, however far one of them
    /// has got ahead. A streak keeps up with the present players.
    fn late_in_lockstep(
        &mut self,
        now: Time,
        links: &impl Links,
        seat: &Seat,
        present_end: Frame,
        history: &History,
    ) -> Frame {
        let (end, lateness) = (seat.track(history).end(), &mut self.seats[seat.name.index()]);
        let grace = self.rate.duration_of(self.grace_frames);
        if let Some(streak) = lateness.streak {
            self.held_up.note_substituted(seat.name, grace);
            return present_end.min(streak.frames_due(self.heard, self.rate) + MAX_LEAD_FRAMES);
        }
        lateness.awaited.take_if(|awaited| awaited.frame != end);
        let since = &mut lateness.awaited.get_or_insert(Anchor { frame: end, at: now }).at;
        let link = seat.connection().and_then(|connection| links.link(connection));
        // Another seat is further behind, and this one may only be waiting for it. So its grace
        // starts again whenever it is heard.
        if end > history.complete() {
            *since = link.map_or(*since, |link| link.last_heard().max(*since));
            return end;
        }
        // A player who is still heard may be waiting for the inputs that have just been published.
        // Its answer to them takes a round trip, which is added to the grace.
        let speaking = link.filter(|link| link.last_heard() > *since);
        let round_trip = speaking.and_then(|link| link.round_trip().median()).unwrap_or_default();
        let waited = self.heard.since(*since).max(self.held_up.by(seat.name));
        let is_late = self.held_up.is_stalled(self.heard) && waited >= grace + round_trip;
        end + u32::from(is_late)
    }

    fn publish(&mut self, seat: &Seat, frames: u32, publisher: &mut Publisher) {
        for slot in seat.slots.iter() {
            let held = match self.kind {
                InputSubstitution::Neutral => &[],
                _ => publisher.history().track(slot).last().held(),
            };
            self.input.set(Status::Substituted, held);
            for _ in 0..frames {
                publisher.publish(slot, &self.input);
            }
        }
    }
}

/// How far all the players who are not being substituted have got.
fn present_end(roster: &Roster, history: &History) -> Frame {
    let tracks = roster.playing().map(|seat| seat.track(history));
    let present = tracks.filter(|track| track.last().status() == Status::Present);
    present.map(|track| track.end()).min().unwrap_or_default()
}
