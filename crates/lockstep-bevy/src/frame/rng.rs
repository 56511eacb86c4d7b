//! The random numbers of a match.

use std::convert::Infallible;

use bevy_ecs::prelude::*;
use rand_core::{Rng, SeedableRng, TryRng};
use rand_pcg::Pcg32;
use serde::{Deserialize, Serialize};

/// A generator that is seeded for each match, and is part of the state. It gives the same numbers on every
/// machine and in every release. The methods of `rand` 0.10 work on it too.
#[derive(Resource, Debug, Clone, Serialize, Deserialize)]
pub struct MatchRng(Pcg32);

impl MatchRng {
    pub(super) fn new(seed: u64) -> Self {
        Self(Pcg32::seed_from_u64(seed))
    }

    /// A number from 0 to one less than `bound`, or 0 if that is 0.
    pub fn below(&mut self, bound: u32) -> u32 {
        ((u128::from(self.0.next_u64()) * u128::from(bound)) >> 64) as u32
    }

    /// A number from 0 up to, but not including, 1.
    pub fn fraction(&mut self) -> f32 {
        const STEPS: u32 = 1 << f32::MANTISSA_DIGITS;
        self.below(STEPS) as f32 / STEPS as f32
    }
}

impl TryRng for MatchRng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.0.try_next_u32()
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.0.try_next_u64()
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0.try_fill_bytes(bytes)
    }
}
