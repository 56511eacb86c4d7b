//! Runs the server until a signal has drained or stopped it.

use std::time::Duration;

use anyhow::Result;
use lockstep_server::{Config, Handle, ResultMonitor, Server, load_or_create_key, random_key};
use tracing::{info, warn};

use crate::agones::Agones;
use crate::args::Args;
use crate::orders::AdminSecret;
use crate::signals::Signals;
use crate::{admin, results, secrets, tickets};

const RESULTS_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// The relay runs on a thread of its own. This thread handles the signals, the admin routes and Agones.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn serve(args: &Args, mut config: Config) -> Result<()> {
    let key = args.key_file.as_ref().map_or_else(random_key, load_or_create_key)?;
    config.ticket_secret =
        args.ticket_secret_file.as_deref().map(tickets::read_secret).transpose()?;
    let tickets_required = config.ticket_secret.is_some();
    if tickets_required {
        info!(tickets_required, "join tickets are required");
    } else {
        info!(tickets_required, "join tickets are not required, so anyone can join");
    }
    let admin_secret = args.admin_secret_file.as_deref().map(AdminSecret::read).transpose()?;
    if admin_secret.is_some() && args.admin_listen.is_none() {
        warn!("without --admin-listen, there are no admin routes for --admin-secret-file");
    }
    for path in
        [&args.key_file, &args.ticket_secret_file, &args.admin_secret_file].into_iter().flatten()
    {
        secrets::warn_if_public(path);
    }
    let result_secret = results::secret(args, &key)?;
    args.web.allow_descriptors(&config.limits);
    let max_sessions = config.limits.max_sessions;
    let mut server = args.web.apply(Server::bind(args.listen, config, &key)?)?;
    // Until here a signal ends the program, which may be waiting for a pipe that nobody writes to.
    let signals = Signals::new()?;
    if let Some(dir) = &args.replay_dir {
        server = server.record_replays(dir)?;
    }
    let server = results::apply(args, result_secret, server)?;
    let results = server.result_monitor();
    if let Some(address) = args.admin_listen {
        admin::spawn(address, server.handle(), results.clone(), admin_secret).await?;
    }
    let agones = Agones::start(&args.agones, server.handle(), results.clone(), max_sessions)?;
    let server = server.spawn()?;
    args.standby.watch(server.handle(), server.local_addr());
    info!(address = %server.local_addr(), public_key = %key.public_key(), "listening");
    if args.key_file.is_none() {
        warn!("without --key-file, no match outlives a restart and no client can pin the key");
    }

    let timeout = Duration::from_secs(args.drain_timeout_secs.into());
    let handle = server.handle();
    let finished = async {
        handle.stopped().await;
        // Agones removes the pod, and its files, so there is no next run to post what is left.
        if let Some(results) = results.filter(|_| agones.is_some()) {
            let _ = tokio::time::timeout(timeout, all_posted(&results)).await;
        }
    };
    tokio::select! {
        () = finished => {}
        () = shut_down(&handle, signals, timeout) => {}
    }
    let outcome = server.join();
    if let Some(agones) = agones {
        agones.shut_down().await;
    }
    outcome?;
    info!("stopped");
    Ok(())
}

async fn all_posted(results: &ResultMonitor) {
    while results.stats().waiting > 0 {
        tokio::time::sleep(RESULTS_CHECK_INTERVAL).await;
    }
}

async fn shut_down(server: &Handle, mut signals: Signals, timeout: Duration) {
    signals.next().await;
    server.drain();
    info!(sessions = server.stats().sessions, ?timeout, "draining; a second signal stops at once");
    let _ = tokio::time::timeout(timeout, signals.next()).await;
    warn!(sessions = server.stats().sessions, "stopping before the drain is over");
    server.stop();
}
