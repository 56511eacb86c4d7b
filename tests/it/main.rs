//! Scenarios with the real client, link and relay on a simulated network, one file per capability.

mod client_calls;
mod command_pair;
mod costs;
mod desyncs;
mod fault_simulation;
mod frame_loop;
mod gauge;
mod holdup;
mod hostile;
mod input_delay;
mod prediction;
mod reconnect;
mod recording;
mod reference;
mod relay_crash;
mod relay_limits;
mod run_ahead;
mod session_limits;
mod sessions;
mod shared_clock;
mod snapshots;
mod spectators;
mod story;
mod substitution;
mod whole_match;
mod wire_pin;
