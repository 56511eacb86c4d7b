//! All that differs between the versions of Bevy.

#[cfg(not(feature = "bevy-0-20"))]
pub(crate) use v0_19::*;
#[cfg(feature = "bevy-0-20")]
pub(crate) use v0_20::*;

#[cfg(not(feature = "bevy-0-20"))]
mod v0_19 {
    use bevy_ecs::prelude::*;
    use bevy_ecs::query::{Access, ComponentIdSet, FilteredAccessSet};

    /// What a system may touch.
    pub(crate) fn access_of<S: System + ?Sized>(
        system: &mut S,
        world: &mut World,
    ) -> FilteredAccessSet {
        let mut access = system.initialize(world);
        if system.is_exclusive() {
            access.read_all();
        }
        access
    }

    /// None if it reads everything, or all but some.
    pub(crate) fn components_read(access: &Access) -> Option<&ComponentIdSet> {
        access.try_reads_and_writes().ok()
    }
}

#[cfg(feature = "bevy-0-20")]
mod v0_20 {
    use bevy_ecs::prelude::*;
    use bevy_ecs::query::{Access, ComponentIdSet, FilteredAccessSet};

    pub(crate) fn access_of<S: System + ?Sized>(
        system: &mut S,
        world: &mut World,
    ) -> FilteredAccessSet {
        system.initialize(world).to_filtered_access_set().into_owned()
    }

    pub(crate) fn components_read(access: &Access) -> Option<&ComponentIdSet> {
        access.reads().as_finite_set()
    }
}
