//! The fault simulation: one seed chooses a match and everything that goes wrong in it. The
//! invariants must hold throughout, and once the network heals the match must run at full speed.

mod faults;
mod setup;

use std::panic::{AssertUnwindSafe, catch_unwind};

use faults::Faults;
use lockstep_client::{Error, Event, Phase, RefusalReason};
use lockstep_server::Config;
use lockstep_testkit::{Peer, Rng, Sim, Violation};

use crate::{Tally, millis, play, secs};

/// The seeds that have failed in the past, one a line.
const CORPUS: &str = include_str!("../../corpus.txt");

/// The seeds of the corpus.
pub fn corpus() -> impl Iterator<Item = u64> {
    CORPUS.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.trim().parse().ok())
}

/// What a seed did, and whether it passed.
#[derive(Debug)]
pub struct Run {
    /// The setup, the faults and every peer's events, line by line.
    pub story: Vec<String>,
    /// What went wrong.
    pub failure: Option<String>,
}

/// Runs one seed.
#[must_use]
pub fn run(seed: u64) -> Run {
    let mut rng = Rng::new(seed);
    let config = setup::config(&mut rng);
    let mut story = vec![format!("{:?}", config.session)];
    let mut sim = Sim::new(seed, config.clone(), Tally::default, play);

    let outcome = catch_unwind(AssertUnwindSafe(|| disturb(&mut sim, &config, rng, &mut story)));
    let failure = outcome.unwrap_or_else(|_| Err("a panic".into())).err();
    for id in sim.peers() {
        let events =
            sim[id].events().iter().filter(|(_, it)| !matches!(it, Event::Checksum { .. }));
        story.extend(events.map(|(time, event)| format!("{time:9.3?} {id}: {event:?}")));
    }
    story.extend(sim.peers().map(|id| format!("{id}: {:?}", sim[id])));
    Run { story, failure }
}

fn disturb(
    sim: &mut Sim<Tally>,
    config: &Config,
    mut rng: Rng,
    story: &mut Vec<String>,
) -> Result<(), String> {
    setup::seat_players(sim, &config.session, &mut rng, story);
    let mut faults = Faults::new(&mut rng);
    for _ in 0..4 + rng.below(16) {
        sim.run(millis(rng.below(2000).into()));
        let now = sim.now();
        story.extend(faults.strike(sim, &mut rng).map(|fault| format!("{now:9.3?} {fault}")));
    }
    sim.run(secs(1));
    faults.restart_the_killed(sim, &mut rng, story);
    while let Err(violation) = sim.finish() {
        match violation {
            Violation::Stuck { peer, .. }
                if sim[peer].client().phase() == Phase::Lobby
                    && faults.may_have_lost_the_match() =>
            {
                sim[peer].client_mut().leave()
            }
            Violation::Failed { peer, .. } if is_explained(&sim[peer], config, &faults) => {
                story.extend(
                    sim[peer]
                        .take_error()
                        .map(|error| format!("{peer} ended, with cause: {error}")),
                );
            }
            violation => return Err(violation.to_string()),
        }
    }
    // The oracle trusts the history, so it cannot tell that an input has slipped to another frame.
    let slipped = sim.peers().find(|&id| sim[id].client().monitor().engine.altered_proposals > 0);
    slipped.map_or(Ok(()), |id| Err(format!("an input of {id} was published on another frame")))
}

/// Whether what was done to the match can account for the error that a peer has ended with.
fn is_explained(peer: &Peer<Tally>, config: &Config, faults: &Faults) -> bool {
    let Some(error) = peer.error() else { return false };
    let may_lack_history =
        config.session.history_limit_frames > 0 || faults.may_have_lost_the_match();
    let saw_no_start = peer.events().iter().all(|(_, event)| *event != Event::Started);
    match error {
        // A spectator cannot follow players most of whom are corrupted.
        Error::ResyncFailed => may_lack_history || faults.corruptions > 0,
        Error::Refused(refusal) => match refusal.reason {
            RefusalReason::HistoryUnavailable => may_lack_history,
            // A lobby closes when all its players have timed out, and turns its spectators away.
            RefusalReason::MatchOver if saw_no_start && peer.client().is_spectating() => {
                faults.absences > 0
            }
            RefusalReason::MatchOver => faults.may_have_lost_the_match(),
            RefusalReason::LobbyTimeout => saw_no_start && faults.may_have_lost_the_match(),
            RefusalReason::NoSuchSession => true,
            _ => false,
        },
        Error::Unreachable => faults.absences > 0,
        _ => false,
    }
}
