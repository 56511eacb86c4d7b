//! A browser, which has no sockets, threads or files, and which hides and reloads its pages.

mod hidden_tab;
mod inbox;
mod kept_seat;
mod page;
mod question;
mod relay_url;
mod transport;
mod web_socket;
mod web_transport;
mod writing;

pub(crate) use std::fmt::Display as RelayAddress;
use std::fs::File;
use std::io;
use std::path::Path;

use js_sys::Reflect;
pub(crate) use page::Page;
pub use transport::BrowserTransport;
use wasm_bindgen::JsValue;
pub(crate) use web_time::Instant;
pub(crate) use writing::{ChunkSink, Writing, start_writing};

pub(crate) fn connect(relay: impl RelayAddress) -> io::Result<BrowserTransport> {
    BrowserTransport::connect(&relay.to_string())
}

pub(crate) fn replace_file(_: &Path, _: &[u8]) -> io::Result<()> {
    Err(no_files())
}

pub(crate) fn open_file(_: &Path) -> io::Result<File> {
    Err(no_files())
}

fn no_files() -> io::Error {
    let advice = "a browser has no files; use `Save::to_bytes` and `Save::parse`";
    io::Error::new(io::ErrorKind::Unsupported, advice)
}

/// A property, or `undefined`.
fn get(object: &JsValue, name: &str) -> JsValue {
    Reflect::get(object, &name.into()).unwrap_or(JsValue::UNDEFINED)
}

/// Sets a property, unless the browser does not allow that.
fn set(object: &JsValue, name: &str, value: impl Into<JsValue>) {
    let _ = Reflect::set(object, &name.into(), &value.into());
}

/// The words of an exception.
fn message_of(error: &JsValue) -> String {
    get(error, "message").as_string().unwrap_or_else(|| "the browser gives no cause".into())
}
