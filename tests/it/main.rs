//! Scenarios with the real client, link and relay on a simulated network, one file per capability.

mod fault_simulation;
mod whole_match;
