//! What a client has from its start to its end, whichever match it is in. Only the files that connect
//! the parts take this. They hand each part the pieces that it needs.

use lockstep_core::Time;
use lockstep_proto::{Marker, Refusal};

use crate::connection::{Admission, Uplink};
use crate::event::Events;
use crate::options::Options;
use crate::presentation::EffectQueue;
use crate::replay::Recorder;
use crate::session::Session;
use crate::{Error, Event};

pub(crate) struct Context {
    /// The transport's time in the current call.
    pub(crate) now: Time,
    pub(crate) options: Options,
    pub(crate) admission: Admission,
    pub(crate) uplink: Uplink,
    pub(crate) events: Events,
    pub(crate) effects: EffectQueue,
    pub(crate) session: Session,
    pub(crate) recorder: Option<Recorder>,
    /// What the last match ended with, until another starts.
    pub(crate) outcome: Option<Vec<u8>>,
}

impl Context {
    /// A refusal is both an event and the error that the client ends with.
    pub(crate) fn refused(&mut self, refusal: Refusal) -> Error {
        self.events.push(Event::Refused { refusal: refusal.clone() });
        Error::Refused(refusal)
    }

    /// Adds a marker to the replay, if there is one.
    pub(crate) fn record(&mut self, marker: &Marker) {
        if let Some(recorder) = &mut self.recorder {
            recorder.mark(marker);
        }
    }
}
