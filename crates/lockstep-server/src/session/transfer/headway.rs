//! Notices a member that gets the history no faster than the match adds to it, and so would catch up
//! for ever.

use std::time::Duration;

use lockstep_core::{Frame, Time};
use lockstep_proto::Refusal;
use lockstep_proto::history::History;

use crate::connections::too_slow;

/// The two rates are compared over this long, so that a passing trouble does not decide.
const SPAN: Duration = Duration::from_secs(20);
/// A link's own headers take more than this, so a smaller stream is never what overloads a path.
const LIGHT_BYTES_PER_SECOND: u64 = 2000;

/// What has happened while a member was being sent history. Its waits in the queue are left out, and so are
/// its silences.
#[derive(Debug, Default)]
pub(super) struct Headway {
    time: Duration,
    new_frames: u32,
    delivered_bytes: u64,
    /// The time, and the end of the history, at the last look. None after a pause.
    last: Option<(Time, Frame)>,
}

impl Headway {
    pub(super) fn pause(&mut self) {
        self.last = None;
    }

    pub(super) fn note_delivered(&mut self, bytes: usize) {
        self.delivered_bytes += bytes as u64;
    }

    /// The member is being served, and may see the frames before `end`.
    pub(super) fn check(
        &mut self,
        now: Time,
        history: &History,
        end: Frame,
    ) -> Result<(), Refusal> {
        if let Some((then, earlier_end)) = self.last.replace((now, end)) {
            self.time += now.since(then);
            self.new_frames += end.since(earlier_end);
        }
        if self.time < SPAN {
            return Ok(());
        }
        let Self { time, new_frames, delivered_bytes, .. } = std::mem::take(self);
        let new_bytes = match new_frames {
            0 => return Ok(()),
            frames => history.excerpt(end - frames, end).len() as u64,
        };
        // The live stream is a little larger than the same frames in a parcel.
        let is_gaining = delivered_bytes > new_bytes + new_bytes / 32;
        if is_gaining || new_bytes < LIGHT_BYTES_PER_SECOND * time.as_secs() {
            return Ok(());
        }
        Err(too_slow("transfer", new_bytes / time.as_secs(), delivered_bytes / time.as_secs()))
    }
}
