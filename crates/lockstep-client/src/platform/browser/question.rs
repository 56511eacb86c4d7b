//! Asks a relay over HTTP whether it takes this page, and for its certificate's hashes.

use std::cell::Cell;
use std::io::ErrorKind;
use std::rc::Rc;

use js_sys::{Array, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::{AbortController, AbortSignal, RequestInit, RequestMode, Response};

use super::relay_url::{RelayUrl, page_origin};
use super::{get, message_of};
use crate::transport::dialer::{CertificateHash, Failure, Question};

type Answer = Result<Vec<CertificateHash>, Failure>;

#[wasm_bindgen]
extern "C" {
    /// The global one, which a worker has too.
    fn fetch(url: &str, init: &RequestInit) -> Promise;
}

/// Dropping it gives the request up, so that unanswered ones do not pile up in the browser.
pub(super) struct Fetch {
    answer: Rc<Cell<Option<Answer>>>,
    abort: Option<AbortController>,
}

impl Fetch {
    pub(super) fn start(url: RelayUrl) -> Self {
        let (answer, abort) = (Rc::new(Cell::new(None)), AbortController::new().ok());
        let (slot, signal) = (answer.clone(), abort.as_ref().map(AbortController::signal));
        spawn_local(async move { slot.set(Some(ask(&url, signal.as_ref()).await)) });
        Self { answer, abort }
    }
}

impl Question for Fetch {
    fn take_answer(&mut self) -> Option<Answer> {
        self.answer.take()
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        if let Some(abort) = &self.abort {
            abort.abort();
        }
    }
}

pub(super) fn failure(url: &RelayUrl, kind: ErrorKind, cause: &str) -> Failure {
    Failure { kind, detail: format!("cannot reach the relay at {}: {cause}", url.given) }
}

async fn ask(url: &RelayUrl, signal: Option<&AbortSignal>) -> Answer {
    let fail = |cause: &str| failure(url, ErrorKind::NotConnected, cause);
    // This is no reason to give up at once, since a proxy answers so while its relay restarts.
    let no_relay = |what: &str| {
        fail(&format!("something answers there{what}, but it is not a relay's --web-listen"))
    };
    let response = match post(url, RequestMode::Cors, signal).await {
        Ok(response) => response,
        Err(_) if post(url, RequestMode::NoCors, signal).await.is_ok() => return Err(no_relay("")),
        Err(error) => {
            let also = if url.is_secure {
                "that it has a certificate which this browser trusts for that name"
            } else {
                "that it has no certificate, which would need https"
            };
            return Err(fail(&format!(
                "the browser cannot connect ({}); check the URL, that the relay runs with \
                 --web-listen, and {also}",
                message_of(&error)
            )));
        }
    };
    let status = || no_relay(&format!(" with the HTTP status {}", response.status()));
    let body =
        JsFuture::from(response.json().map_err(|_| status())?).await.map_err(|_| status())?;
    match get(&body, "refusal").as_string().as_deref() {
        None => hashes_of(&body).ok_or_else(status),
        Some("origin") => {
            let cause =
                format!("it does not allow pages from {}; see its --web-origin", page_origin());
            Err(failure(url, ErrorKind::PermissionDenied, &cause))
        }
        Some(limit) => Err(fail(&format!("it is at one of its limits ({limit:.40?})"))),
    }
}

/// A POST, because only that has the page's origin even where the relay's is the same.
async fn post(
    url: &RelayUrl,
    mode: RequestMode,
    signal: Option<&AbortSignal>,
) -> Result<Response, JsValue> {
    let init = RequestInit::new();
    init.set_method("POST");
    init.set_mode(mode);
    init.set_signal(signal);
    Ok(JsFuture::from(fetch(&url.http(), &init)).await?.unchecked_into())
}

fn hashes_of(body: &JsValue) -> Option<Vec<CertificateHash>> {
    let hashes: Array = get(body, "certificate_hashes").dyn_into().ok()?;
    hashes.iter().map(|hash| hex::FromHex::from_hex(hash.as_string()?).ok()).collect()
}
