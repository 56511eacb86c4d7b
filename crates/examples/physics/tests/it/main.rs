//! The yard by itself, in matches full of faults, and in a desync's report.

mod desync;
mod faults;
mod first_frame;
mod rules;

use lockstep_testkit::Rng;
use physics::Pad;

/// A player who moves the sticks about three times a second.
fn wander(held: Pad, rng: &mut Rng) -> Pad {
    if rng.one_in(20) { Pad::from(rng.below(u32::MAX).to_le_bytes()) } else { held }
}
