//! The fault simulation: one seed chooses a match and everything that goes wrong in it. The
//! invariants must hold throughout. The match must make progress while the faults last, and run at
//! full speed once they have healed.

mod direct;
mod faults;
mod hardships;
mod life;
mod partitions;
mod plan;
mod setup;
mod watched;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use faults::Faults;
use lockstep_client::{Error, Event};
use lockstep_testkit::{Rng, Sim, Violation};
use plan::{Plan, Style};
use watched::Watched;

use crate::{millis, secs};

/// The seeds that have failed in the past, one a line.
const CORPUS: &str = include_str!("../../corpus.txt");

/// The seeds from this one on play one small session with the basic faults. What they draw never
/// changes, so those in the corpus keep their meaning.
const FIRST_PLAIN_SEED: u64 = 1_000_000_000;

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
    pub failure: Option<Failure>,
}

/// How a seed failed.
#[derive(Debug, Clone)]
pub struct Failure {
    /// The violation's name, with the error's if a peer failed: `Diverged`, `Failed(MatchOver)`.
    pub kind: String,
    /// The violation in words.
    pub detail: String,
}

impl Failure {
    fn new(kind: impl ToString, detail: impl ToString) -> Self {
        Self { kind: kind.to_string(), detail: detail.to_string() }
    }

    fn of(violation: &Violation, sim: &Sim<Watched>) -> Self {
        let kind = match violation {
            Violation::Diverged { .. } => "Diverged",
            Violation::FalseDesync { .. } => "FalseDesync",
            Violation::HistoryChanged(_) => "HistoryChanged",
            Violation::Commands { .. } => "Commands",
            Violation::Disagreement { .. } => "Disagreement",
            Violation::Replay(_) => "Replay",
            Violation::Stuck { .. } => "Stuck",
            Violation::InputIgnored { .. } => "InputIgnored",
            Violation::CommandsHeld { .. } => "CommandsHeld",
            Violation::Slowed { .. } => "Slowed",
            Violation::WrongDelay { .. } => "WrongDelay",
            Violation::Expelled { .. } => "Expelled",
            Violation::NotFinal { .. } => "NotFinal",
            Violation::WrongOutcome { .. } => "WrongOutcome",
            Violation::TwoResults { .. } => "TwoResults",
            Violation::SeenEarly { .. } => "SeenEarly",
            Violation::Effect { .. } => "Effect",
            Violation::Failed { peer, .. } => &match sim[*peer].error() {
                Some(Error::Refused(refusal)) => format!("Failed({:?})", refusal.reason),
                Some(error @ (Error::Unreachable | Error::ResyncFailed)) => {
                    format!("Failed({error:?})")
                }
                _ => "Failed".into(),
            },
            _ => "Other",
        };
        Self::new(kind, violation)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.detail)
    }
}

/// Runs one seed. Unless it is a plain one, that is a match, the life of a session, one of the two on two
/// relays, and then any of the three with direct paths.
#[must_use]
pub fn run(seed: u64) -> Run {
    if let Some(seed) = seed.checked_sub(FIRST_PLAIN_SEED) {
        return play(seed, Plan::plain, disturb);
    }
    let mut run = play(seed, Plan::wide, disturb);
    let others: [(_, Draw, Disturb); 3] = [
        ("the life of a session", Plan::life, life::disturb),
        ("two relays", Plan::moves, disturb_either),
        ("direct paths", Plan::direct, direct::disturb),
    ];
    for (title, plan, disturb) in others {
        if run.failure.is_none() {
            let Run { story, failure } = play(seed, plan, disturb);
            run.story.push(title.into());
            run.story.extend(story);
            run.failure = failure;
        }
    }
    run
}

type Draw = fn(&mut Rng) -> Plan;
type Disturb = fn(&mut Sim<Watched>, &Plan, Rng, &mut Vec<String>) -> Result<(), Failure>;

fn play(seed: u64, plan: Draw, disturb: Disturb) -> Run {
    let mut rng = Rng::new(seed);
    let mut plan = plan(&mut rng);
    plan.cost_seed = (plan.style != Style::Plain).then_some(!seed << 16);
    let mut story = vec![format!("{plan:?}")];
    let (shape, game) = (plan.shape, plan.shape.game());
    let mut sim =
        Sim::new(seed, plan.config.clone(), move || game.twin(), move |turn| shape.play(turn));
    if plan.has_standby {
        sim.add_standby();
    }

    let outcome = catch_unwind(AssertUnwindSafe(|| disturb(&mut sim, &plan, rng, &mut story)));
    let failure =
        outcome.unwrap_or_else(|_| Err(Failure::new("Panic", "see the message above"))).err();
    for id in sim.peers() {
        let events =
            sim[id].events().iter().filter(|(_, it)| !matches!(it, Event::Checksum { .. }));
        story.extend(events.map(|(time, event)| format!("{time:9.3?} {id}: {event:?}")));
    }
    story.extend(sim.peers().map(|id| format!("{id}: {:?}, {:?}", sim[id], sim[id].conditions())));
    Run { story, failure }
}

fn disturb(
    sim: &mut Sim<Watched>,
    plan: &Plan,
    mut rng: Rng,
    story: &mut Vec<String>,
) -> Result<(), Failure> {
    for key in plan.keys {
        setup::seat_players(sim, plan, key, &mut rng, story);
    }
    let is_wide = plan.style != Style::Plain;
    if plan.style == Style::Tidy {
        sim.run(secs(2));
    }
    let mut faults = Faults::new(plan, &mut rng);
    for _ in 0..faults.count(&mut rng) {
        sim.run(millis(rng.below(2000).into()));
        let now = sim.now();
        story.extend(faults.strike(sim, &mut rng).map(|fault| format!("{now:9.3?} {fault}")));
    }
    sim.run(secs(1));
    faults.restart_the_killed(sim, &mut rng, story);
    let mut outcome = Ok(());
    if is_wide && !plan.has_standby {
        story.push(format!("{:9.3?} the faults stay as they are", sim.now()));
        outcome = sim.check_progress();
    }
    if outcome.is_ok() {
        story.push(format!("{:9.3?} everything heals", sim.now()));
        outcome = finish(sim, story);
    }
    story.push(format!("{:9.3?} the end", sim.now()));
    for id in sim.peers() {
        if let Some(frame) = sim[id].game().moved_input(sim[id].client().slots()) {
            let detail =
                format!("{id} proposed another input for frame {frame} than was published");
            return Err(Failure::new("MovedInput", detail));
        }
    }
    outcome.map_err(|violation| Failure::of(&violation, sim))
}

/// A session's life, or a match that must have its one result once its last players have left.
fn disturb_either(
    sim: &mut Sim<Watched>,
    plan: &Plan,
    rng: Rng,
    story: &mut Vec<String>,
) -> Result<(), Failure> {
    if plan.shape.has_life {
        return life::disturb(sim, plan, rng, story);
    }
    disturb(sim, plan, rng, story)?;
    let is_playing = |&id: &_| {
        sim[id].is_active() && sim[id].client().is_running() && sim[id].client().slot().is_some()
    };
    let players = Vec::from_iter(sim.peers().filter(is_playing));
    let matches =
        Vec::from_iter(players.iter().filter_map(|&id| Some(sim[id].client().match_info()?.id)));
    players.into_iter().for_each(|id| sim[id].client_mut().leave());
    let limit = millis(plan.config.session.seat_hold_ms.into()) + secs(10);
    let has_ended = |sim: &Sim<_>| matches.iter().all(|&id| sim.results(id).next().is_some());
    sim.run_until(limit, has_ended).ok_or_else(|| Failure::new("End", "a match has no result"))?;
    sim.check().map_err(|violation| Failure::of(&violation, sim))
}

/// Finishes the match, in which a peer may have ended only with an error that its faults account for.
fn finish(sim: &mut Sim<Watched>, story: &mut Vec<String>) -> Result<(), Violation> {
    while let Err(violation) = sim.finish() {
        let Some(excuse) = sim.excuse(&violation) else { return Err(violation) };
        story.push(format!("{violation}; excused because {excuse}"));
        match violation {
            Violation::Failed { peer, .. } => _ = sim[peer].take_error(),
            Violation::Stuck { peer, .. } => sim[peer].client_mut().leave(),
            _ => return Err(violation),
        }
    }
    Ok(())
}
