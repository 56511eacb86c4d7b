//! The state of the save that a match starts from. Every member keeps it: to start and to resync
//! from, and to give to a relay that lacks it.

use std::sync::Arc;

use lockstep_core::Checksum;
use lockstep_proto::MatchInfo;

#[derive(Debug, Default)]
pub(crate) struct Origin(Option<(Checksum, Arc<[u8]>)>);

impl Origin {
    pub(crate) fn keep(&mut self, state: Arc<[u8]>) {
        self.0 = Some((Checksum::of(&state), state));
    }

    pub(super) fn checksum(&self) -> Option<Checksum> {
        self.0.as_ref().map(|(checksum, _)| *checksum)
    }

    /// The state that this match starts from, if it has one and that has arrived.
    pub(crate) fn of(&self, info: &MatchInfo) -> Option<&[u8]> {
        let (wanted, (checksum, state)) = (info.setup.as_ref()?.origin?, self.0.as_ref()?);
        (wanted.checksum == *checksum).then_some(state)
    }

    /// Whether the match cannot start here before a state has arrived.
    pub(crate) fn is_lacking_for(&self, info: &MatchInfo) -> bool {
        info.starts_from_save() && self.of(info).is_none()
    }
}
