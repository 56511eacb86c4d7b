//! Carries a seat's token across a reload, in the tab's `sessionStorage`.
//!
//! The token is stored only when its page or its client goes away, and the next client takes it out. A tab
//! that is duplicated gets a copy of the storage, and must become a new player and not take this one's seat.

use std::cell::RefCell;
use std::rc::Rc;

use gloo_events::EventListener;
use web_sys::Storage;

use crate::SeatToken;

const PREFIX: &str = "lockstep-seat:";

pub(super) struct KeptSeat {
    item: Rc<Item>,
    _listeners: [EventListener; 2],
}

struct Item {
    storage: Storage,
    name: String,
    token: RefCell<Option<SeatToken>>,
}

impl Item {
    fn store(&self) {
        if let Some(token) = self.token.borrow().as_ref() {
            let _ = self.storage.set_item(&self.name, &token.to_text());
        }
    }

    fn remove(&self) {
        let _ = self.storage.remove_item(&self.name);
    }
}

impl KeptSeat {
    /// Also returns the token that the client before has left. None in a worker, and where the user has
    /// turned storage off.
    pub(super) fn open(session_key: &str) -> Option<(Self, Option<SeatToken>)> {
        let window = web_sys::window()?;
        let (storage, name) = (window.session_storage().ok()??, format!("{PREFIX}{session_key}"));
        let inherited = storage.get_item(&name).ok()?.and_then(|text| text.parse().ok());
        let item = Rc::new(Item { storage, name, token: RefCell::new(inherited.clone()) });
        item.remove();

        let (hidden, shown) = (item.clone(), item.clone());
        let on_hide = EventListener::new(&window, "pagehide", move |_| hidden.store());
        // The browser may bring the same page back, as its Back button does.
        let on_show = EventListener::new(&window, "pageshow", move |_| shown.remove());
        Some((Self { item, _listeners: [on_hide, on_show] }, inherited))
    }

    pub(super) fn keep(&self, token: Option<&SeatToken>) {
        if self.item.token.borrow().as_ref() != token {
            self.item.token.replace(token.cloned());
        }
    }
}

impl Drop for KeptSeat {
    fn drop(&mut self) {
        self.item.store();
    }
}
