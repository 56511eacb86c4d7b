//! What a client has from its start to its end, whichever match it is in. Only the files that connect
//! the parts take this. They hand each part the pieces that it needs.

use lockstep_core::Time;

use crate::connection::{Request, Uplink};
use crate::event::Events;
use crate::options::Options;
use crate::replay::Recorder;

pub(crate) struct Context {
    /// The transport's time in the current call.
    pub(crate) now: Time,
    pub(crate) options: Options,
    pub(crate) request: Request,
    pub(crate) uplink: Uplink,
    pub(crate) events: Events,
    pub(crate) recorder: Option<Recorder>,
}
