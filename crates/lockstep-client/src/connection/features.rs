//! The client's side of the agreement on features.

use lockstep_proto::Refusal;
use lockstep_proto::wire::{FeatureSets, Features};

#[derive(Debug)]
pub(crate) struct Negotiation {
    supported: Features,
    /// What the client would open a session with. Once it is in one, that session's.
    required: Features,
    /// What the relay has said on the current link.
    relay: Option<FeatureSets>,
}

impl Negotiation {
    pub(super) fn new(required: Features, can_move: bool) -> Self {
        let lacking = if can_move { Features::NONE } else { Features::MOVES };
        Self { supported: Features(Features::SUPPORTED.0 & !lacking.0), required, relay: None }
    }

    /// Returns what to say on a new link. It may lead to another release of the relay than the last.
    pub(super) fn begin(&mut self) -> FeatureSets {
        self.relay = None;
        FeatureSets { supported: self.supported, required: self.required }
    }

    pub(crate) fn hear(&mut self, relay: FeatureSets) {
        self.relay = Some(relay);
    }

    /// After the welcome, whether the session has a board.
    pub(crate) fn has_board(&self) -> bool {
        self.required.has_board()
    }

    /// After the welcome, whether the relay is of the first release, which says nothing of features.
    pub(crate) fn is_first_release(&self) -> bool {
        self.relay.is_none()
    }

    /// The welcome has come, so the relay has said all that it will. The session's features are kept,
    /// since this client may be the one that opens a lost lobby again.
    pub(crate) fn conclude(&mut self) -> Result<(), Refusal> {
        let relay = self.relay.unwrap_or_default();
        self.required.check_relay(relay.supported)?;
        self.required = relay.required;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FEATURE: Features = Features(1 << 40);
    const RELAY: FeatureSets = FeatureSets { supported: FEATURE, required: FEATURE };

    #[test]
    fn a_silent_relay_will_do_unless_a_feature_is_required() {
        assert_eq!(Negotiation::new(Features::NONE, true).conclude(), Ok(()));
        let refusal = Negotiation::new(FEATURE, true).conclude().unwrap_err();
        assert_eq!(refusal.detail, "the relay lacks feature 40; its operator must update it");
    }

    #[test]
    fn a_joiner_asks_every_later_relay_for_the_features_of_its_session() {
        let mut negotiation = Negotiation::new(Features::NONE, true);
        negotiation.hear(RELAY);
        negotiation.conclude().unwrap();

        assert_eq!(negotiation.begin().required, FEATURE);
        assert!(negotiation.conclude().is_err());
        negotiation.hear(RELAY);
        assert_eq!(negotiation.conclude(), Ok(()));
    }
}
