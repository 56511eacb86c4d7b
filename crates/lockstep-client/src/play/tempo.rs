//! Follows the pauses on the board, and tells the game of each change that the board shows.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::{Frame, Time};
use lockstep_proto::{Marker, MarkerKind};

use crate::Event;
use crate::event::Events;

/// The game is told of a pause when it has reached the pause's frame, or after this long.
const MAX_PAUSE_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Tempo {
    paused_at: Option<Frame>,
    /// The end of the inputs that were sent before this client asked for a pause. The relay will pause
    /// there, so the game must not run on while it waits for the answer.
    asked_at: Option<Frame>,
    /// The markers that the game has not been told of, each with the time when it came.
    untold: VecDeque<(Time, Marker)>,
}

impl Tempo {
    pub(super) fn is_paused(&self) -> bool {
        self.paused_at.is_some()
    }

    /// Whether there is a pause, and the game has been told of it.
    pub(super) fn has_stopped(&self) -> bool {
        let is_pause =
            |(_, marker): &(Time, Marker)| matches!(marker.kind, MarkerKind::Paused { .. });
        self.is_paused() && !self.untold.iter().any(is_pause)
    }

    /// The frame that the game must not run, for now.
    pub(super) fn stop(&self) -> Option<Frame> {
        self.paused_at.or(self.asked_at)
    }

    pub(super) fn note_request(&mut self, frame: Frame) {
        self.asked_at.get_or_insert(frame);
    }

    /// The request for a pause has been granted or denied, or was lost with its link.
    pub(super) fn settle_request(&mut self) {
        self.asked_at = None;
    }

    /// Takes the frame of a board's pause, and returns whether a pause has ended.
    pub(super) fn follow(&mut self, paused_at: Option<Frame>) -> bool {
        let has_resumed = self.is_paused() && paused_at.is_none();
        self.paused_at = paused_at;
        has_resumed
    }

    pub(super) fn note(&mut self, now: Time, marker: Marker) {
        self.untold.push_back((now, marker));
    }

    /// Tells the game what is due, now that it has `confirmed` so many frames.
    pub(super) fn tell(&mut self, now: Time, confirmed: Frame, events: &mut Events) {
        while let Some((since, Marker { frame, kind, .. })) = self.untold.front() {
            let (frame, is_last) = (*frame, self.untold.len() == 1);
            match *kind {
                MarkerKind::Paused { .. }
                    if is_last && confirmed < frame && now < *since + MAX_PAUSE_WAIT =>
                {
                    return;
                }
                MarkerKind::Paused { by, .. } => events.push(Event::Paused { frame, by }),
                MarkerKind::Unpaused { by, .. } => events.push(Event::Unpaused { frame, by }),
                MarkerKind::SpeedChanged { percent, .. } => {
                    events.push(Event::SpeedChanged { frame, percent })
                }
                MarkerKind::PlayerKicked { slots, .. } => {
                    events.push(Event::PlayerKicked { slots })
                }
                _ => {}
            }
            self.untold.pop_front();
        }
    }
}
