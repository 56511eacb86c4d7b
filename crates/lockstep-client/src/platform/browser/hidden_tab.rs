//! Keeps a game's loop running in a hidden tab, which gets no animation frames and one timer a second.
//!
//! A worker's timer runs on there. So the page's `requestAnimationFrame` is wrapped, and while the browser
//! gives no frames, the worker's messages call whoever has asked for one.

use std::cell::{Cell, LazyCell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use gloo_events::EventListener;
use js_sys::{Array, Function};
use wasm_bindgen::prelude::*;
use web_sys::{Blob, BlobPropertyBag, Url, Window, Worker};
use web_time::Instant;

use super::{get, set};

const WORKER: &str = "setInterval(() => postMessage(0), 16)";
/// A page that counts as visible may get no frames either, or one a second, as when it is covered.
const MAX_FRAME_WAIT: Duration = Duration::from_millis(500);
/// How long to wait instead, for [`THROTTLED_TIME`] after a frame has taken longer than that.
const THROTTLED_FRAME_WAIT: Duration = Duration::from_millis(25);
const THROTTLED_TIME: Duration = Duration::from_secs(1);
/// The worker's messages pile up behind a slow frame. Those that come this soon after it are skipped.
const MIN_REST: Duration = Duration::from_millis(2);

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = reportError)]
    fn report_error(error: &JsValue);
    #[wasm_bindgen(js_namespace = performance, js_name = now)]
    fn page_time_ms() -> f64;
}

thread_local! {
    /// The wrappers stay for good, since the page may have kept them. Without a worker they change nothing.
    static FRAMES: LazyCell<Option<Rc<Frames>>> = LazyCell::new(|| web_sys::window().map(Frames::wrap));
    /// All the page's clients share one.
    static RUNNING: RefCell<Weak<FrameSource>> = const { RefCell::new(Weak::new()) };
}

/// Gives a hidden page frames, until it is dropped.
pub(super) struct FrameSource {
    worker: Worker,
    script_url: String,
    _listener: EventListener,
}

impl FrameSource {
    /// None in a worker, which needs none, and on a page that may not start one.
    pub(super) fn shared() -> Option<Rc<Self>> {
        let source = RUNNING.with_borrow(Weak::upgrade).or_else(|| {
            let frames = FRAMES.with(|frames| (**frames).clone())?;
            Self::start(frames).ok().map(Rc::new)
        })?;
        RUNNING.set(Rc::downgrade(&source));
        Some(source)
    }

    fn start(frames: Rc<Frames>) -> Result<Self, JsValue> {
        let options = BlobPropertyBag::new();
        options.set_type("text/javascript");
        let script =
            Blob::new_with_str_sequence_and_options(&Array::of1(&WORKER.into()), &options)?;
        let script_url = Url::create_object_url_with_blob(&script)?;
        let worker = Worker::new(&script_url)?;
        let listener = EventListener::new(&worker, "message", move |_| frames.stand_in());
        Ok(Self { worker, script_url, _listener: listener })
    }
}

impl Drop for FrameSource {
    fn drop(&mut self) {
        self.worker.terminate();
        let _ = Url::revoke_object_url(&self.script_url);
    }
}

/// The page's requests for a frame. Each is also with the browser, and runs from whichever comes first.
struct Frames {
    window: Window,
    browser_request: Function,
    browser_cancel: Function,
    /// By the browser's IDs, which only rise.
    waiting: RefCell<BTreeMap<u32, Function>>,
    /// A request of our own, made before the page's, which tells when the browser is about to run those.
    on_frame: Closure<dyn Fn()>,
    waiting_since: Cell<Option<Instant>>,
    throttled_until: Cell<Instant>,
    rested_at: Cell<Instant>,
}

impl Frames {
    fn wrap(window: Window) -> Rc<Self> {
        let frames = Rc::new_cyclic(|frames: &Weak<Self>| {
            let frames = frames.clone();
            Self {
                browser_request: get(&window, "requestAnimationFrame").unchecked_into(),
                browser_cancel: get(&window, "cancelAnimationFrame").unchecked_into(),
                window,
                waiting: RefCell::default(),
                on_frame: Closure::new(move || {
                    if let Some(frames) = frames.upgrade() {
                        frames.note_frame();
                    }
                }),
                waiting_since: Cell::new(None),
                throttled_until: Cell::new(Instant::now()),
                rested_at: Cell::new(Instant::now()),
            }
        });
        let (asked, cancelled) = (frames.clone(), frames.clone());
        let request =
            Closure::<dyn Fn(Function) -> _>::new(move |callback| asked.request(callback));
        let cancel = Closure::<dyn Fn(u32)>::new(move |id| _ = cancelled.cancel(id));
        set(&frames.window, "requestAnimationFrame", request.into_js_value());
        set(&frames.window, "cancelAnimationFrame", cancel.into_js_value());
        frames
    }

    fn request(&self, callback: Function) -> Result<JsValue, JsValue> {
        if self.waiting_since.get().is_none() {
            self.browser_request.call1(&self.window, self.on_frame.as_ref())?;
            self.waiting_since.set(Some(Instant::now()));
        }
        let id = self.browser_request.call1(&self.window, &callback)?;
        self.waiting.borrow_mut().extend(id.as_f64().map(|id| (id as u32, callback)));
        Ok(id)
    }

    fn cancel(&self, id: u32) -> Option<Function> {
        let _ = self.browser_cancel.call1(&self.window, &id.into());
        self.waiting.borrow_mut().remove(&id)
    }

    fn note_frame(&self) {
        self.waiting.borrow_mut().clear();
        if self.has_waited(MAX_FRAME_WAIT) {
            self.throttled_until.set(Instant::now() + THROTTLED_TIME);
        }
        self.waiting_since.set(None);
    }

    fn has_waited(&self, time: Duration) -> bool {
        self.waiting_since.get().is_some_and(|since| since.elapsed() > time)
    }

    fn stand_in(&self) {
        let is_hidden = self.window.document().is_some_and(|it| it.hidden());
        let is_throttled = Instant::now() < self.throttled_until.get();
        let patience = if is_throttled { THROTTLED_FRAME_WAIT } else { MAX_FRAME_WAIT };
        if !(is_hidden || self.has_waited(patience)) || Instant::now() < self.rested_at.get() {
            return;
        }
        // A callback may cancel a later one, and those that it requests are for the next frame.
        let (ids, time) =
            (Vec::from_iter(self.waiting.borrow().keys().copied()), page_time_ms().into());
        for callback in ids.into_iter().filter_map(|id| self.cancel(id)) {
            if let Err(error) = callback.call1(&JsValue::UNDEFINED, &time) {
                report_error(&error);
            }
        }
        self.rested_at.set(Instant::now() + MIN_REST);
    }
}
