//! Tells the Agones sidecar that the relay is ready and healthy, and how much room it has. It only
//! watches the relay, so nothing that the sidecar does can reach a match.

mod reporter;
mod rooms;
mod sidecar;
mod state;

use std::time::Duration;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use lockstep_server::{Handle, ResultMonitor};
use reporter::Reporter;
use sidecar::Sidecar;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::{info, warn};

/// How often health is sent, and the counter is read.
const PERIOD: Duration = Duration::from_secs(1);
/// Agones also notices that the process has ended, so the relay need not insist.
const SHUTDOWN_ATTEMPTS: usize = 3;
const SHUTDOWN_PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Agones")]
pub(crate) struct AgonesArgs {
    /// Report readiness, health and free rooms to the Agones sidecar
    #[arg(long, env = "LOCKSTEP_AGONES", value_parser = BoolishValueParser::new())]
    agones: bool,

    /// How long a room stays allocated while nobody joins it
    #[arg(
        long,
        env = "LOCKSTEP_ALLOCATION_TIMEOUT_SECS",
        value_name = "SECONDS",
        default_value_t = 60,
        value_parser = clap::value_parser!(u32).range(1..)
    )]
    allocation_timeout_secs: u32,
}

/// The tasks that report to the sidecar.
pub(crate) struct Agones {
    sidecar: Sidecar,
    tasks: JoinSet<()>,
}

impl Agones {
    /// None without `--agones`. The sidecar need not be up yet.
    pub(crate) fn start(
        args: &AgonesArgs,
        server: Handle,
        results: Option<ResultMonitor>,
        max_sessions: u32,
    ) -> Result<Option<Self>> {
        if !args.agones {
            return Ok(None);
        }
        let sidecar = Sidecar::from_environment()?;
        info!(sidecar = %sidecar.address(), "reporting to Agones");
        let timeout = Duration::from_secs(args.allocation_timeout_secs.into());
        let reporter =
            Reporter::new(sidecar.clone(), server.clone(), results, max_sessions, timeout);
        // Health has a task of its own, so that a route that hangs cannot get the relay killed.
        let mut tasks = JoinSet::new();
        tasks.spawn(report_health(sidecar.clone(), server));
        tasks.spawn(reporter.run());
        Ok(Some(Self { sidecar, tasks }))
    }

    /// Has Agones remove this game server.
    pub(crate) async fn shut_down(mut self) {
        self.tasks.shutdown().await;
        let mut trouble = Trouble::with("shutdown");
        for _ in 0..SHUTDOWN_ATTEMPTS {
            if trouble.note(self.sidecar.post("shutdown").await).is_some() {
                return;
            }
            sleep(SHUTDOWN_PAUSE).await;
        }
    }
}

async fn report_health(sidecar: Sidecar, server: Handle) {
    let mut trouble = Trouble::with("health");
    loop {
        // This takes the relay's lock, so a relay that is stuck falls silent.
        let _ = server.stats();
        trouble.note(sidecar.post("health").await);
        sleep(PERIOD).await;
    }
}

/// Logs when one kind of report begins to fail, and when it works again.
struct Trouble {
    report: &'static str,
    is_failing: bool,
}

impl Trouble {
    fn with(report: &'static str) -> Self {
        Self { report, is_failing: false }
    }

    fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        let report = self.report;
        match (&outcome, self.is_failing) {
            (Err(cause), false) => {
                warn!(report, cause = format!("{cause:#}"), "cannot report to the Agones sidecar");
            }
            (Ok(_), true) => info!(report, "the Agones sidecar answers"),
            _ => {}
        }
        self.is_failing = outcome.is_err();
        outcome.ok()
    }
}
