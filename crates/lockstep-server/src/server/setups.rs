//! Remembers who plays each running match, for those who report its end.

use std::collections::HashMap;

use lockstep_proto::{MatchId, Outcome};

use crate::{MatchSetup, RelayEvent};

#[derive(Debug, Default)]
pub(super) struct Setups(HashMap<MatchId, MatchSetup>);

impl Setups {
    /// Takes the relay's next event. If that ends a match, it returns the match and its outcome.
    pub(super) fn handle(&mut self, event: &RelayEvent) -> Option<(MatchSetup, Option<Outcome>)> {
        let id = event.match_id();
        match event {
            RelayEvent::MatchStarted { setup } => _ = self.0.insert(id, setup.clone()),
            RelayEvent::Identified { slots, identity, .. } => {
                let setup = self.0.get_mut(&id)?;
                setup.identities.extend(slots.iter().map(|slot| (slot, identity.clone())));
            }
            RelayEvent::MatchEnded { outcome, .. } => {
                return Some((self.0.remove(&id)?, outcome.clone()));
            }
            RelayEvent::MatchMoved { .. } => _ = self.0.remove(&id),
            _ => {}
        }
        None
    }
}
