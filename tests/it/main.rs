//! Scenarios with the real client, link and relay on a simulated network, one file per capability.

mod whole_match;
