//! What a client asks of the page that it runs in.

use std::rc::Rc;

use send_wrapper::SendWrapper;

use super::get;
use super::hidden_tab::FrameSource;
use super::kept_seat::KeptSeat;
use crate::{Entry, Options, SeatToken};

pub(crate) struct Page(SendWrapper<Parts>);

struct Parts {
    seat: Option<KeptSeat>,
    _frames: Option<Rc<FrameSource>>,
}

impl Page {
    /// Adds to `options` the seat that the page had before a reload.
    pub(crate) fn enter(entry: Entry<'_>, options: &mut Options) -> Self {
        let (seat, inherited) = match entry {
            Entry::Join(key) => KeptSeat::open(key).unzip(),
            Entry::Resume(token) => (KeptSeat::holding(token), None),
            Entry::Spectate(_) | Entry::Offline => (None, None),
        };
        options.inherited_seat = options.inherited_seat.take().or(inherited.flatten());
        let needs_frames = options.play_while_hidden && !matches!(entry, Entry::Offline);
        Self(SendWrapper::new(Parts {
            seat,
            _frames: needs_frames.then(FrameSource::shared).flatten(),
        }))
    }

    /// `token` is what a reload would take the seat back with.
    pub(crate) fn update(&mut self, token: Option<&SeatToken>, has_ended: bool) {
        if let Some(seat) = &self.0.seat {
            seat.keep(token);
        }
        if has_ended {
            *self.0 = Parts { seat: None, _frames: None };
        }
    }

    /// Whether the page is going away. An engine may drop its whole world then, as Bevy does.
    pub(crate) fn is_unloading() -> bool {
        get(&get(&js_sys::global(), "event"), "type") == "pagehide"
    }
}
