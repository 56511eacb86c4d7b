//! Plays matches between real bots behind Linux routers, and checks which of them open a direct path.
//!
//! It runs itself again in new user, network and mount namespaces. So it needs no root, reaches no real
//! network, and leaves nothing behind.

mod network;

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lockstep_client::Frame;
use network::{Homes, Network};

use crate::compat::Build;
use crate::process::Process;
use crate::shell;

const LAST_FRAME: Frame = Frame(360);
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Each case's name, where its two players are, and whether they are to open a path.
const CASES: [(&str, Homes, bool); 5] = [
    ("masquerade", Homes::USUAL, true),
    ("no-firewall", Homes { have_firewalls: false, ..Homes::USUAL }, true),
    ("random-ports", Homes { randomize_ports: true, ..Homes::USUAL }, false),
    ("ipv6", Homes { randomize_ports: true, have_ipv6: true, ..Homes::USUAL }, true),
    ("one-home", Homes { randomize_ports: true, are_one: true, ..Homes::USUAL }, true),
];

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The process is in the new namespaces, which are not the network namespace named here
    #[arg(long, hide = true)]
    left: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let namespace = fs::read_link("/proc/self/ns/net").context("this check needs Linux")?;
    let Some(left) = &args.left else {
        Build::of_today()?;
        let mut again = shell::command("unshare", "--map-root-user --net --mount");
        return shell::run(
            again.arg(std::env::current_exe()?).args(["nat", "--left"]).arg(namespace),
        );
    };
    ensure!(*left != namespace, "the check has no network namespace of its own");
    network::prepare()?;

    let folder = shell::root().join("target/nat");
    fs::create_dir_all(&folder)?;
    let matches = CASES.iter().map(|&(name, homes, _)| start(name, homes, &folder));
    for (mut processes, (name, _, opens)) in
        matches.collect::<Result<Vec<_>>>()?.into_iter().zip(CASES)
    {
        check(&mut processes, opens)
            .with_context(|| format!("{name}: see the logs in target/nat"))?;
        println!(
            "{name}: {}",
            if opens { "a direct path opened" } else { "played through the relay" }
        );
    }
    Ok(())
}

/// Returns the relay, and then the two bots.
fn start(name: &str, homes: Homes, folder: &Path) -> Result<[Process; 3]> {
    let (network, build) = (Network::new(name, homes)?, Build::as_built_today());
    let mut relay = network.on_internet(&build.relay());
    relay.args(["--listen", network::RELAY, "--log-format", "json"]);
    let bot = |player: usize| {
        let mut bot = network.at_home(player, &build.demo());
        let args = format!(
            "bot --direct --server {} --seed {player} --frames {LAST_FRAME}",
            network::RELAY
        );
        Process::start(format!("{name}-bot-{player}"), bot.args(args.split(' ')), folder)
    };
    Ok([Process::start(format!("{name}-relay"), &mut relay, folder)?, bot(0)?, bot(1)?])
}

fn check(processes: &mut [Process; 3], opens: bool) -> Result<()> {
    let started = Instant::now();
    while !processes[1..].iter().all(Process::has_exited) {
        ensure!(started.elapsed() < TIME_LIMIT, "the match has not ended in {TIME_LIMIT:?}");
        sleep(Duration::from_millis(20));
        processes.iter_mut().try_for_each(Process::poll)?;
    }
    let [_, one, other] = processes;
    ensure!(one.checksums() == other.checksums(), "the bots' checksums differ");
    for bot in [one, other] {
        ensure!(bot.frame() == LAST_FRAME, "{} has ended on frame {}", bot.name, bot.frame());
        let paths = bot.events("direct_path").filter(|line| line["up"] == true).count();
        ensure!((paths > 0) == opens, "{} has opened {paths} paths", bot.name);
    }
    Ok(())
}
