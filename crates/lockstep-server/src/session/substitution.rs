//! Writes inputs for players who are late, so that the others need not wait.

use std::time::Duration;

use lockstep_core::{Anchor, Frame, SlotInput, Status, Time};
use lockstep_proto::history::History;
use lockstep_proto::{InputSubstitution, Pacing, Rules};

use super::feed::Feed;
use super::roster::{Roster, Seat};
use crate::context::Context;

/// Players send at least this often, so a longer silence from all of them is the relay's own.
const MIN_DEAF_FRAMES: u32 = 3;
/// After a long silence players may have to reconnect, and get this long to do so.
const MAX_CALM: Duration = Duration::from_secs(1);
/// Without a shared clock, substitutes may get this far ahead of real time, and no further.
const MAX_LEAD_FRAMES: u32 = 128;

#[derive(Debug)]
pub(super) struct Substitution {
    /// When any player was last heard. Lateness is judged by this and not by the clock, so a relay
    /// that is paused or cut off blames nobody.
    heard: Time,
    calm_until: Time,
    /// By slot, under run-ahead: its next frame, and since when the grace for that has counted.
    awaited: Vec<Option<Anchor>>,
    /// By slot: where the current run of substitutes began.
    runs: Vec<Option<Anchor>>,
    /// Ticks are a frame long, and numbered from the relay's start.
    tick: u32,
    /// By slot: the substitutes written in this tick.
    written: Vec<u32>,
    input: SlotInput,
}

impl Substitution {
    /// Substitutes nothing before `calm_until`.
    pub(super) fn new(now: Time, calm_until: Time, rules: &Rules) -> Self {
        Self {
            heard: now,
            calm_until,
            awaited: vec![None; rules.players()],
            runs: vec![None; rules.players()],
            tick: 0,
            written: vec![0; rules.players()],
            input: SlotInput::default(),
        }
    }

    /// A player's datagram has arrived. After a silence, the others' get time to arrive too.
    pub(super) fn hear(&mut self, now: Time, rules: &Rules) {
        let (rate, grace) = (rules.sim_rate_hz, rules.input_substitution_grace_frames);
        let silence = now.since(self.heard);
        self.heard = now;
        if silence > rate.duration_of((grace / 2).max(MIN_DEAF_FRAMES)) {
            self.calm_until = self.calm_until.max(now + (silence / 2).min(MAX_CALM));
            self.awaited.iter_mut().flatten().for_each(|awaited| awaited.at += silence / 2);
        }
    }

    /// Writes the substitutes that are due, and returns when to look again if nothing arrives.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context,
        clock: Anchor,
        rules: &Rules,
        roster: &Roster,
        feed: &mut Feed,
    ) -> Time {
        if cx.now < self.calm_until {
            return self.calm_until;
        }
        let (rate, mut deadline) = (rules.sim_rate_hz, Time::NEVER);
        let tick = (cx.now.as_micros() / rate.period().as_micros() as u64) as u32;
        if std::mem::replace(&mut self.tick, tick) != tick {
            self.written.fill(0);
        }
        // Nobody is late for a frame that nobody has.
        let leading_end = roster.leading_end(feed.history());
        let present_end = present_end(roster, feed.history());
        for seat in roster.seats() {
            let track = seat.track(feed.history());
            let (index, end) = (seat.name.index(), track.end());
            self.runs[index] =
                self.runs[index].filter(|_| track.last().status() == Status::Substituted);
            if end == leading_end {
                continue;
            }
            let due = match rules.pacing {
                Pacing::RunAhead => {
                    self.due_in_lockstep(cx, rules, seat, present_end, feed.history())
                }
                _ => self.due_by_clock(cx.now, clock, rules, seat),
            };
            let allowed =
                cx.config.session.max_substitutions_per_tick.saturating_sub(self.written[index]);
            let frames = due.min(leading_end).since(end).min(allowed);
            if frames > 0 {
                let late_at = match rules.pacing {
                    Pacing::RunAhead => cx.now,
                    _ => clock.due(end + rules.input_substitution_grace_frames, rate),
                };
                self.runs[index].get_or_insert(Anchor { frame: end, at: late_at });
                self.written[index] += frames;
                cx.stats.substituted_frames += u64::from(frames) * seat.slots.len() as u64;
                self.write(seat, frames, rules.input_substitution, feed);
            }
            // A run goes on evenly, whenever the others' datagrams happen to arrive.
            if let Some(run) = self.runs[index].filter(|_| end + frames < leading_end) {
                let next = run.due(end + frames, rate).max(clock.due(end + frames, rate));
                deadline =
                    deadline.min(if next > cx.now { next } else { cx.now + rate.period() / 2 });
            }
        }
        deadline
    }

    /// A frame is late once the clock is the grace past it. A run that has begun keeps its pace even
    /// if the clock slips, so the seat gets no new grace.
    fn due_by_clock(&self, now: Time, clock: Anchor, rules: &Rules, seat: &Seat) -> Frame {
        let rate = rules.sim_rate_hz;
        let continued = self.runs[seat.name.index()]
            .map_or(Frame::ZERO, |run| run.frames_due(now, rate).min(clock.frames_due(now, rate)));
        continued.max(clock.frames_due(self.heard, rate) - rules.input_substitution_grace_frames)
    }

    /// The grace counts from when another player's input for the frame arrived. Once a run has begun,
    /// it follows the present players.
    fn due_in_lockstep(
        &mut self,
        cx: &Context,
        rules: &Rules,
        seat: &Seat,
        present_end: Frame,
        history: &History,
    ) -> Frame {
        let (rate, end) = (rules.sim_rate_hz, seat.track(history).end());
        if let Some(run) = self.runs[seat.name.index()] {
            return present_end.min(run.frames_due(self.heard, rate) + MAX_LEAD_FRAMES);
        }
        let awaited = &mut self.awaited[seat.name.index()];
        awaited.take_if(|awaited| awaited.frame != end);
        let since = &mut awaited.get_or_insert(Anchor { frame: end, at: cx.now }).at;
        let link = seat.connection().and_then(|connection| cx.connections.link(connection));
        // A seat that is not the last may be waiting for one that is, for as long as it is heard.
        if end > history.complete() {
            *since = link.map_or(*since, |link| link.last_heard().max(*since));
            return end;
        }
        // One that is heard may be waiting for the others, whose inputs it answers a round trip later.
        let speaking = link.filter(|link| link.last_heard() > *since);
        let round_trip = speaking.and_then(|link| link.round_trip().median()).unwrap_or_default();
        let grace = rate.duration_of(rules.input_substitution_grace_frames);
        if self.heard >= *since + grace + round_trip { end + 1 } else { end }
    }

    fn write(&mut self, seat: &Seat, frames: u32, kind: InputSubstitution, feed: &mut Feed) {
        for slot in seat.slots.iter() {
            let last = feed.history().track(slot).last().held();
            self.input.set(
                Status::Substituted,
                if kind == InputSubstitution::Neutral { &[] } else { last },
            );
            (0..frames).for_each(|_| feed.publish(slot, &self.input));
        }
    }
}

/// How far all the players who are not being substituted have got.
fn present_end(roster: &Roster, history: &History) -> Frame {
    let tracks = roster.seats().iter().map(|seat| seat.track(history));
    tracks
        .filter(|track| track.last().status() == Status::Present)
        .map(|track| track.end())
        .min()
        .unwrap_or_default()
}
