//! The JSON of a result. Backends read it, so a field may be added but never changed.

use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use lockstep_core::{Slot, SlotSet};
use lockstep_proto::{MatchId, Outcome};
use serde::{Serialize, Serializer};

use crate::MatchSetup;
use crate::server::referees::Finding;

#[derive(Serialize)]
pub(super) struct Body {
    #[serde(serialize_with = "as_text")]
    pub(super) id: MatchId,
    session: String,
    game_version: String,
    /// In Unix seconds.
    ended_at: u64,
    /// By slot.
    identities: Vec<Option<String>>,
    /// In hexadecimal.
    outcome: Option<String>,
    frame: Option<u32>,
    agreed: Vec<usize>,
    disputed: Vec<usize>,
    from_save: bool,
    recovered: bool,
    refereed: bool,
}

impl Body {
    /// The result by the players' word.
    pub(super) fn new(setup: &MatchSetup, outcome: Option<&Outcome>, now: SystemTime) -> Self {
        let numbers = |slots: SlotSet| slots.iter().map(Slot::index).collect();
        let slots = Slot::all(setup.info.rules.players());
        Self {
            id: setup.info.id,
            session: setup.session_key.clone(),
            game_version: setup.game_version.clone(),
            ended_at: unix_seconds(now),
            identities: slots.map(|slot| setup.identities.get(&slot).cloned()).collect(),
            outcome: outcome.map(|it| hex::encode(&it.bytes)),
            frame: outcome.map(|it| it.frame.0),
            agreed: outcome.map(|it| numbers(it.agreed)).unwrap_or_default(),
            disputed: outcome.map(|it| numbers(it.disputed)).unwrap_or_default(),
            from_save: setup.info.starts_from_save(),
            recovered: setup.recovered,
            refereed: false,
        }
    }

    /// Puts the referee's outcome in place of the players'. If they differ, those who had agreed now
    /// dispute it. The relay has not kept what the others reported, so they are in neither list.
    pub(super) fn apply(&mut self, finding: Finding) {
        let frame = finding.outcome.is_some().then_some(finding.frame.0);
        let outcome = finding.outcome.map(hex::encode);
        if (frame, &outcome) != (self.frame, &self.outcome) {
            self.disputed = std::mem::take(&mut self.agreed);
        }
        (self.frame, self.outcome, self.refereed) = (frame, outcome, true);
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("strings and numbers can be written as JSON")
    }
}

pub(super) fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

fn as_text<S: Serializer>(id: &MatchId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}

/// Whoever knows a session's key can join it, so the key is left out.
impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("id", &self.id).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use lockstep_core::Frame;

    use super::*;
    use crate::RelayEvent;

    /// Slot 0 has reported `01` on frame 300, and slot 1 something else.
    fn disputed() -> Body {
        let RelayEvent::MatchStarted { mut setup } = RelayEvent::started(MatchId(0xa1)) else {
            unreachable!()
        };
        let slots: Vec<_> = Slot::all(2).collect();
        setup.identities.insert(slots[0], "ada \"\n".into());
        let outcome = Outcome::new(Frame(300), vec![1], slots[0].into(), slots[1].into());
        Body::new(&setup, Some(&outcome), UNIX_EPOCH + Duration::from_secs(1_900_000_000))
    }

    #[test]
    fn it_is_written_as_in_the_first_format() {
        let file = include_str!("../../../tests/fixtures/v1.result");
        assert_eq!(Some(&*disputed().to_json()), file.lines().nth(1));
    }

    #[test]
    fn a_referee_confirms_or_overrules_the_players() {
        let judged = |frame, outcome: Option<u8>| {
            let mut body = disputed();
            body.apply(Finding { frame: Frame(frame), outcome: outcome.map(|it| vec![it]) });
            assert!(body.refereed);
            (body.frame, body.outcome, body.agreed, body.disputed)
        };
        assert_eq!(judged(300, Some(1)), (Some(300), Some("01".into()), vec![0], vec![1]));
        assert_eq!(judged(300, Some(2)), (Some(300), Some("02".into()), vec![], vec![0]));
        assert_eq!(judged(290, Some(1)), (Some(290), Some("01".into()), vec![], vec![0]));
        assert_eq!(judged(310, None), (None, None, vec![], vec![0]));
    }
}
