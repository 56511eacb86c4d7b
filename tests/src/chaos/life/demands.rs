//! What a session must still do once its network has healed, whatever has happened to it.

use std::collections::BTreeMap;

use lockstep_client::{Chat, Event, MatchId, Phase, SlotSet};
use lockstep_testkit::{PeerId, Sim};

use super::Life;
use crate::chaos::Failure;
use crate::chaos::watched::Watched;
use crate::{events, secs};

impl Life<'_> {
    pub(super) fn demand_a_working_session(&mut self) -> Result<(), Failure> {
        self.tell("every session is to be played");
        // A new host, the end of a pause, the match's end, a rematch and a start may follow one another.
        for _ in 0..6 {
            if self.members().iter().all(|&id| self.sim[id].client().phase() == Phase::Running) {
                break;
            }
            self.urge_on();
            self.finish()?;
        }
        let matches = self.matches();
        for members in matches.values() {
            // A host may just have been succeeded, which spectators see only after the broadcast delay.
            self.sim.run_until(secs(2), |sim| demand_one_view(sim, members).is_ok());
            demand_one_view(self.sim, members)?;
            for &id in members {
                self.say(id, None).map_err(|denial| Failure::new("Denied", denial))?;
            }
        }
        self.tell("every match is to end");
        self.sim.run(secs(2));
        for members in matches.values() {
            members.iter().any(|&id| self.call_last_round(id));
        }
        let has_ended = |phase| matches!(phase, Phase::Over | Phase::Ended);
        self.sim.run_until(secs(30), |sim| {
            matches.values().flatten().all(|&id| has_ended(sim[id].client().phase()))
        });
        self.finish()?;
        matches.iter().try_for_each(|(&id, members)| self.demand_one_end(id, members))?;
        self.demand_messages()
    }

    /// Has every player do what moves its session on. All but one of these calls are denied.
    fn urge_on(&mut self) {
        for id in self.players() {
            self.readied_at.insert(id, self.sim.now());
            let client = self.sim[id].client_mut();
            client.set_ready();
            let _ = (client.rematch(), client.start_match(), client.unpause());
        }
        self.sim.run(secs(1));
    }

    /// The members of each match that has a player.
    fn matches(&self) -> BTreeMap<MatchId, Vec<PeerId>> {
        let mut matches: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for id in self.members() {
            if let Some(match_id) = self.match_of(id) {
                matches.entry(match_id).or_default().push(id);
            }
        }
        matches
            .retain(|_, members| members.iter().any(|&id| !self.sim[id].client().is_spectating()));
        matches
    }

    /// All the members have ended with what the relay reports, and every player has agreed to that or
    /// has come too late to a majority's end.
    fn demand_one_end(&self, id: MatchId, members: &[PeerId]) -> Result<(), Failure> {
        let fail = |detail: String| Err(Failure::new("End", detail));
        let Some(outcome) = self.sim.outcome(id) else {
            return fail(format!("match {id} has no outcome"));
        };
        // `finish` has judged the error of a spectator that has ended without a state.
        let has_state = |id: &&PeerId| {
            let failures =
                events(&self.sim[**id], |it| matches!(it, Event::ResyncFailed).then_some(()));
            failures.is_empty() || !self.sim[**id].client().is_spectating()
        };
        for &member in members.iter().filter(has_state) {
            let ends = events(&self.sim[member], |event| match event {
                Event::MatchEnded { frame, outcome, .. } => Some((*frame, outcome.clone())),
                _ => None,
            });
            if ends.last() != Some(&(outcome.frame, Some(outcome.bytes.clone()))) {
                return fail(format!(
                    "{member} has ended with {ends:?}, and the relay with {outcome:?}"
                ));
            }
        }
        let players: SlotSet =
            members.iter().flat_map(|&it| self.sim[it].client().slots()).collect();
        if outcome.agreed == players {
            Ok(())
        } else {
            fail(format!("{players:?} played, and the relay has {outcome:?}"))
        }
    }

    /// No member has had a message twice, out of its sender's order, or that was not for it. One to all
    /// has reached those who stayed in its match, unless its sender or the relay has died with it.
    fn demand_messages(&self) -> Result<(), Failure> {
        let has_crashed =
            self.plan.has_standby || self.story.iter().any(|line| line.contains("RelayCrash"));
        for id in self.sim.peers() {
            let heard = events(&self.sim[id], |event| match event {
                Event::Message { bytes, .. } => {
                    String::from_utf8_lossy(bytes).parse::<usize>().ok()
                }
                _ => None,
            });
            let client = self.sim[id].client();
            let fail = |index: usize, what: &str| {
                Err(Failure::new(
                    "Message",
                    format!("{id} {what} message {index}: {:?}", self.said[index]),
                ))
            };
            for (at, &index) in heard.iter().enumerate() {
                let (said, earlier) = (&self.said[index], &heard[..at]);
                let is_out_of_turn =
                    earlier.iter().any(|&it| it >= index && self.said[it].sender == said.sender);
                let is_private = said.to.is_some() && client.is_spectating();
                if is_out_of_turn
                    || is_private
                    || said.sender == id
                    || !self.may_reach(said.sender, id)
                {
                    return fail(index, "should not have had");
                }
            }
            for (index, said) in self.said.iter().enumerate() {
                let has_stayed =
                    |id| self.members().contains(&id) && self.match_of(id) == said.match_id;
                let is_due = said.to.is_none()
                    && said.hearers.contains(&id)
                    && self.may_reach(said.sender, id)
                    && has_stayed(id)
                    && has_stayed(said.sender);
                if is_due && !has_crashed && !heard.contains(&index) {
                    return fail(index, "has missed");
                }
            }
        }
        Ok(())
    }

    fn may_reach(&self, sender: PeerId, hearer: PeerId) -> bool {
        let [sender, hearer] = [sender, hearer].map(|id| self.sim[id].client());
        !sender.is_spectating()
            || hearer.is_spectating()
            || sender.match_info().is_some_and(|it| it.policy().chat == Chat::Everyone)
    }
}

/// All the members play or watch, and have the same players, host, settings and speed.
fn demand_one_view(sim: &Sim<Watched>, members: &[PeerId]) -> Result<(), Failure> {
    let view = |id: PeerId| {
        let client = sim[id].client();
        let roster = client.roster().map(|it| {
            (it.host, Vec::from_iter(it.players.into_iter().map(|it| (it.slot, it.data))))
        });
        (client.phase(), roster, client.match_info(), client.speed_percent())
    };
    let first = view(members[0]);
    match members.iter().find(|&&id| view(id) != first || first.0 != Phase::Running) {
        Some(&id) => Err(Failure::new(
            "View",
            format!("{id} has {:?}, and {} has {first:?}", view(id), members[0]),
        )),
        None => Ok(()),
    }
}
