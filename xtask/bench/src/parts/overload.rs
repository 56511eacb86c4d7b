//! Sessions keep coming until the relay refuses them, and those that run must not suffer. One core cannot
//! make more load than another can relay, so the relay shares its own with a thread that is always busy.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use lockstep_server::{RefusalReason, ServerThread};

use super::MAX_CLIENTS;
use super::load::spawn_relay;
use crate::crowd::Crowd;
use crate::machine::on_two_cores;
use crate::report::Report;
use crate::world::Setup;

const PLAYERS: usize = 4;
const SESSIONS_PER_SECOND: usize = 10;
/// Sessions go on coming for this long after the first has been refused.
const OVERLOADED_SECONDS: usize = 10;

pub fn run(report: &mut Report) -> Result<()> {
    let setup = Setup { sessions: MAX_CLIENTS / PLAYERS, ..Setup::new(PLAYERS) };
    let spawn = || Ok((spawn_relay(&setup)?, spawn_rival()));
    on_two_cores(spawn, |(relay, _rival)| fill(&relay, setup, report))
}

/// Starts a thread that is busy until the result is dropped.
fn spawn_rival() -> Arc<()> {
    let rival = Arc::new(());
    let alive = Arc::downgrade(&rival);
    thread::spawn(move || while alive.strong_count() > 0 {});
    rival
}

fn fill(relay: &ServerThread, setup: Setup, report: &mut Report) -> Result<()> {
    let mut crowd = Crowd::new(relay.local_addr(), setup)?;
    let (mut stalled, mut missed, mut first_refused_at) = (0.0_f64, 0.0_f64, None);
    for second in 0..setup.sessions / SESSIONS_PER_SECOND {
        crowd.add_sessions(SESSIONS_PER_SECOND)?;
        let played = crowd.play_for(Duration::from_secs(1))?;
        stalled = stalled.max(played.stalled_percent());
        missed = missed.max(played.missed_calls_percent());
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

    report.case(format!("{SESSIONS_PER_SECOND} more sessions a second, on a shared core"));
    report.note("clients that play", crowd.playing() as f64, "");
    report.note("clients that were refused", crowd.refusals().count() as f64, "");
    report.note("calls that the generator missed, at worst", missed, "%");
    report.check("stalled frames, in the worst second", stalled, "%", 0.1);
    Ok(())
}
