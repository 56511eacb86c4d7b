//! A WebSocket, with one datagram in each binary message.

use std::rc::Rc;

use gloo_events::EventListener;
use js_sys::Uint8Array;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{BinaryType, MessageEvent, WebSocket};

use super::inbox::Inbox;
use crate::transport::dialer::PipeState;

/// With this much unsent, a datagram would be stale by its turn, so it is dropped.
const MAX_UNSENT_BYTES: u32 = 128 << 10;

pub(super) struct Socket {
    socket: WebSocket,
    _listeners: [EventListener; 3],
}

impl Socket {
    pub(super) fn open(url: &str, inbox: &Rc<Inbox>) -> Result<Self, JsValue> {
        let socket = WebSocket::new(url)?;
        socket.set_binary_type(BinaryType::Arraybuffer);
        let [opened, filled, closed] = [(); 3].map(|()| inbox.clone());
        let listeners = [
            EventListener::new(&socket, "open", move |_| opened.set_state(PipeState::Open)),
            EventListener::new(&socket, "message", move |event| {
                let data = event.unchecked_ref::<MessageEvent>().data();
                if data.is_object() {
                    filled.push(&Uint8Array::new(&data));
                }
            }),
            EventListener::new(&socket, "close", move |_| {
                let cause = "closed; a proxy in front of the relay must pass WebSockets on";
                closed.set_state(PipeState::Closed(cause.into()));
            }),
        ];
        Ok(Self { socket, _listeners: listeners })
    }

    pub(super) fn send(&self, datagram: &Uint8Array) {
        if self.socket.buffered_amount() < MAX_UNSENT_BYTES {
            let _ = self.socket.send_with_js_u8_array(datagram);
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = self.socket.close();
    }
}
