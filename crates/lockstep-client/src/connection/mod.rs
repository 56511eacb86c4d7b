//! The way to the relay: the link, what is asked for on it, and what lasts only as long as it does.

mod download;
mod features;
mod link_state;
mod offline;
mod online;
mod request;
mod standby;
mod uplink;
mod upload;

pub(crate) use download::{Arrival, Download};
pub(crate) use link_state::{InputStream, LinkState};
#[cfg(test)]
pub(crate) use online::Online;
pub(crate) use request::{Position, Request};
pub(crate) use standby::{Errand, Place};
pub(crate) use uplink::Uplink;
