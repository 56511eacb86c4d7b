//! The way to the relay: the link, what is asked for on it, and what lasts only as long as it does.

mod admission;
mod download;
mod features;
mod knocker;
mod link_state;
mod offline;
mod online;
mod refusals;
mod uplink;
mod upload;
mod whereabouts;

use std::time::Duration;

pub(crate) use admission::{Admission, Position};
pub(crate) use download::{Arrival, Download};
pub(crate) use knocker::Errand;
pub(crate) use link_state::{InputStream, LinkState};
pub(crate) use online::Online;
use rand_chacha::rand_core::Rng;
pub(crate) use uplink::Uplink;
pub(crate) use whereabouts::Place;

/// The pause after a relay has turned an attempt away.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// New secret random bytes.
fn entropy_from(rng: &mut impl Rng) -> [u8; 32] {
    let mut entropy = [0; 32];
    rng.fill_bytes(&mut entropy);
    entropy
}
