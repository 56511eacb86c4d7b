//! Sessions keep coming until the relay refuses them, and those that run must not suffer. Every input is a
//! change, as with analog sticks, so that the relay's core fills before the generator's.

use std::time::Duration;

use anyhow::{Result, ensure};
use lockstep_server::{RefusalReason, ServerThread};

use super::MAX_CLIENTS;
use super::load::spawn_relay;
use crate::crowd::Crowd;
use crate::game::Script;
use crate::machine::on_two_cores;
use crate::report::Report;
use crate::world::Setup;

const PLAYERS: usize = 4;
const SESSIONS_PER_SECOND: usize = 10;
/// Sessions go on coming for this long after the first has been refused.
const OVERLOADED_SECONDS: usize = 10;

pub fn run(report: &mut Report) -> Result<()> {
    let setup = Setup { sessions: MAX_CLIENTS / PLAYERS, ..Setup::new(PLAYERS) };
    on_two_cores(|| spawn_relay(&setup), |relay| fill(&relay, setup, report))
}

fn fill(relay: &ServerThread, setup: Setup, report: &mut Report) -> Result<()> {
    let mut crowd = Crowd::new(relay.local_addr(), setup, Script::analog)?;
    let (mut stalled, mut missed, mut busy) = (0.0_f64, 0.0_f64, 0.0);
    let mut first_refused_at = None;
    for second in 0..setup.sessions / SESSIONS_PER_SECOND {
        crowd.add_sessions(SESSIONS_PER_SECOND)?;
        let played = crowd.play_for(Duration::from_secs(1))?;
        stalled = stalled.max(played.stalled_percent());
        missed = missed.max(played.missed_calls_percent());
        busy = 100.0 * played.traffic.server_time.as_secs_f64();
        if crowd.refusals().next().is_some()
            && second >= *first_refused_at.get_or_insert(second) + OVERLOADED_SECONDS
        {
            break;
        }
    }
    ensure!(first_refused_at.is_some(), "the relay has refused nobody");
    for refusal in crowd.refusals() {
        ensure!(refusal.reason == RefusalReason::TooManySessions, "the relay refused ({refusal})");
    }

    report.case(format!("{SESSIONS_PER_SECOND} more sessions a second"));
    report.note("clients that play", crowd.playing() as f64, "");
    report.note("clients that were refused", crowd.refusals().count() as f64, "");
    report.note("share of the relay's core, in the last second", busy, "%");
    report.check("calls missed, in the worst second", missed, "%", 1.0);
    report.check("stalled frames, in the worst second", stalled, "%", 0.1);
    Ok(())
}
