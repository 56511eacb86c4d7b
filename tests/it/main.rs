//! Scenarios with the real client, link and relay on a simulated network, one file per capability.

mod client_calls;
mod desyncs;
mod fault_simulation;
mod hostile;
mod reconnect;
mod recording;
mod relay_crash;
mod relay_limits;
mod session_limits;
mod sessions;
mod snapshots;
mod spectators;
mod story;
mod whole_match;
