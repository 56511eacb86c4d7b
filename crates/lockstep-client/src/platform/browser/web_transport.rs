//! WebTransport's datagrams. The bindings are here because web-sys has its own behind a flag that every
//! game would have to set.

use std::rc::Rc;

use js_sys::{Array, Function, Object, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::{
    ReadableStream, ReadableStreamDefaultReader, WritableStream, WritableStreamDefaultWriter,
};

use super::inbox::Inbox;
use super::{get, message_of, set};
use crate::transport::dialer::{CertificateHash, PipeState};

/// How many datagrams the browser may hold in each direction. Its default can be as low as one.
const BUFFERED_DATAGRAMS: u32 = 256;
/// The browser drops a datagram that it could not send in this time. The link has resent it by then.
const MAX_AGE_MS: u32 = 500;
/// How long a closed session stays, so that the client's goodbye leaves.
const LINGER_MS: u32 = 200;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    type WebTransport;

    #[wasm_bindgen(constructor, catch)]
    fn new(url: &str, options: &Object) -> Result<WebTransport, JsValue>;
    #[wasm_bindgen(method, getter)]
    fn ready(this: &WebTransport) -> Promise;
    #[wasm_bindgen(method, getter)]
    fn closed(this: &WebTransport) -> Promise;
    #[wasm_bindgen(method, getter)]
    fn datagrams(this: &WebTransport) -> JsValue;
    #[wasm_bindgen(method, catch)]
    fn close(this: &WebTransport) -> Result<(), JsValue>;

    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &JsValue, ms: u32);
}

thread_local! {
    /// Handles a promise's rejection, which the browser would otherwise report as an error of the page.
    static IGNORE: Closure<dyn FnMut(JsValue)> = Closure::new(drop::<JsValue>);
}

/// Only a page from `https` or from the machine itself has it.
pub(super) fn is_available() -> bool {
    get(&js_sys::global(), "WebTransport").is_function()
}

pub(super) struct Session {
    transport: WebTransport,
    writer: WritableStreamDefaultWriter,
}

impl Session {
    pub(super) fn open(
        url: &str,
        hashes: &[CertificateHash],
        inbox: &Rc<Inbox>,
    ) -> Result<Self, JsValue> {
        let transport = WebTransport::new(url, &options(hashes))?;
        let (watched, inbox) = (transport.clone(), inbox.clone());
        let (closed, closed_inbox) = (JsFuture::from(transport.closed()), inbox.clone());
        spawn_local(async move { note_end(&closed_inbox, closed.await.map(drop)) });
        spawn_local(async move { note_end(&inbox, read(&watched, &inbox).await) });
        Ok(Self { writer: writer_of(&transport.datagrams())?, transport })
    }

    pub(super) fn send(&self, datagram: &Uint8Array) {
        if self.writer.desired_size().is_ok_and(|room| room > Some(-f64::from(BUFFERED_DATAGRAMS)))
        {
            IGNORE.with(|ignore| _ = self.writer.write_with_chunk(datagram).catch(ignore));
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let transport = self.transport.clone();
        set_timeout(&Closure::once_into_js(move || _ = transport.close()), LINGER_MS);
    }
}

fn options(hashes: &[CertificateHash]) -> Object {
    let options = Object::new();
    set(&options, "congestionControl", "low-latency");
    set(&options, "requireUnreliable", true);
    if !hashes.is_empty() {
        let pin = |hash: &CertificateHash| {
            let pin = Object::new();
            set(&pin, "algorithm", "sha-256");
            set(&pin, "value", Uint8Array::from(&hash[..]));
            pin
        };
        set(&options, "serverCertificateHashes", hashes.iter().map(pin).collect::<Array>());
    }
    options
}

/// The standard has renamed these parts, and browsers differ in which names they know.
fn writer_of(datagrams: &JsValue) -> Result<WritableStreamDefaultWriter, JsValue> {
    for (name, older_name) in [
        ("incomingMaxBufferedDatagrams", "incomingHighWaterMark"),
        ("outgoingMaxBufferedDatagrams", "outgoingHighWaterMark"),
    ] {
        let known = if get(datagrams, name).is_undefined() { older_name } else { name };
        set(datagrams, known, BUFFERED_DATAGRAMS);
    }
    set(datagrams, "outgoingMaxAge", MAX_AGE_MS);
    let writable = match get(datagrams, "createWritable").dyn_ref::<Function>() {
        Some(create) => create.call0(datagrams)?,
        None => get(datagrams, "writable"),
    };
    writable.unchecked_into::<WritableStream>().get_writer()
}

async fn read(transport: &WebTransport, inbox: &Inbox) -> Result<(), JsValue> {
    JsFuture::from(transport.ready()).await?;
    let readable: ReadableStream = get(&transport.datagrams(), "readable").unchecked_into();
    let reader = ReadableStreamDefaultReader::new(&readable)?;
    inbox.set_state(PipeState::Open);
    while let Ok(datagram) = get(&JsFuture::from(reader.read()).await?, "value").dyn_into() {
        inbox.push(&datagram);
    }
    Ok(())
}

fn note_end(inbox: &Inbox, outcome: Result<(), JsValue>) {
    let cause = outcome.map_or_else(|error| message_of(&error), |()| "closed".into());
    inbox.set_state(PipeState::Closed(cause));
}
