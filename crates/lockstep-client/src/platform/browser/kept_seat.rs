//! Carries a seat's token across a reload, in the tab's `sessionStorage`.
//!
//! The token is stored only as the page goes away, and the next page takes it out. A tab that is
//! duplicated gets a copy of the storage, and must become a new player and not take this one's seat.

use std::cell::RefCell;
use std::rc::Rc;

use gloo_events::EventListener;

use crate::SeatToken;

const PREFIX: &str = "lockstep-seat:";

pub(super) struct KeptSeat {
    token: Rc<RefCell<Option<SeatToken>>>,
    _listeners: [EventListener; 2],
}

impl KeptSeat {
    /// Also returns the token that the page before has left. None in a worker, and where the user has
    /// turned storage off.
    pub(super) fn open(session_key: &str) -> Option<(Self, Option<SeatToken>)> {
        let window = web_sys::window()?;
        let (storage, name) = (window.session_storage().ok()??, format!("{PREFIX}{session_key}"));
        let inherited = storage.get_item(&name).ok()?.and_then(|text| text.parse().ok());
        let forget = {
            let (storage, name) = (storage.clone(), name.clone());
            move || _ = storage.remove_item(&name)
        };
        forget();

        let token = Rc::new(RefCell::new(inherited.clone()));
        let current = token.clone();
        let on_hide = EventListener::new(&window, "pagehide", move |_| {
            if let Some(token) = current.borrow().as_ref().map(SeatToken::to_text) {
                let _ = storage.set_item(&name, &token);
            }
        });
        // The browser may bring the same page back, as its Back button does.
        let on_show = EventListener::new(&window, "pageshow", move |_| forget());
        Some((Self { token, _listeners: [on_hide, on_show] }, inherited))
    }

    pub(super) fn keep(&self, token: Option<&SeatToken>) {
        if self.token.borrow().as_ref() != token {
            self.token.replace(token.cloned());
        }
    }
}
