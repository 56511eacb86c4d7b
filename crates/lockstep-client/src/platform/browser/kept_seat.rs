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

fn storage() -> Option<Storage> {
    web_sys::window()?.session_storage().ok()?
}

impl KeptSeat {
    /// Takes over from the client that has left this token, if one has.
    pub(super) fn holding(token: &SeatToken) -> Option<Self> {
        let (storage, text) = (storage()?, Some(token.to_text()));
        let mut names = (0..storage.length().ok()?).filter_map(|at| storage.key(at).ok()?);
        let holds_it = |name: &String| storage.get_item(name).is_ok_and(|it| it == text);
        let name = names.find(|name| name.starts_with(PREFIX) && holds_it(name))?;
        Some(Self::open(name.strip_prefix(PREFIX)?)?.0)
    }

    /// Also returns the token that the client before has left. None in a worker, and where the user has
    /// turned storage off.
    pub(super) fn open(session_key: &str) -> Option<(Self, Option<SeatToken>)> {
        let (window, storage) = (web_sys::window()?, storage()?);
        let name = format!("{PREFIX}{session_key}");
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
