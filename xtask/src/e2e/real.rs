//! A match over real UDP on loopback: the server on its thread, and all the bots on this one.

use std::net::Ipv4Addr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::ProgressBar;
use lockstep_client::{Client, Entry, Frame, UdpTransport};
use lockstep_demo::Bot;
use lockstep_server::{Config, Server, random_key};
use lockstep_testkit::Impaired;

use super::Args;
use super::report::{Report, Row, STALL_LIMIT};

const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub(super) fn play(args: &Args, config: Config, progress: &ProgressBar) -> Result<Report> {
    let mut report = Report::new(&config, args.last_frame());
    let server = Server::bind((Ipv4Addr::LOCALHOST, 0).into(), config, &random_key()?)?.spawn()?;
    let new_game = args.game_maker();
    let join = |seed| -> Result<_> {
        let transport =
            Impaired::new(UdpTransport::connect(server.local_addr())?, args.conditions(), seed);
        let client =
            Client::with_transport(transport, Entry::Join("e2e"), lockstep_demo::options())?;
        Ok((Bot::new(client, new_game(), seed, args.last_frame()), Vec::new()))
    };
    let mut bots = (0..args.clients.into())
        .map(|index| join(args.seed_of(index)))
        .collect::<Result<Vec<_>>>()?;

    let (mut confirmed, mut moved_at) = (Frame::ZERO, Instant::now());
    while confirmed < args.last_frame()
        && moved_at.elapsed() < STALL_LIMIT
        && report.failure.is_none()
    {
        for (bot, events) in &mut bots {
            if let Err(error) = bot.play() {
                report.failure = Some(error.into());
            }
            events.extend(std::iter::from_fn(|| bot.next_event()));
        }
        let slowest =
            bots.iter().map(|(bot, _)| bot.client().confirmed_frame()).min().unwrap_or_default();
        if slowest > confirmed {
            (confirmed, moved_at) = (slowest, Instant::now());
            progress.set_position(confirmed.0.into());
        }
        sleep(POLL_INTERVAL);
    }

    for (bot, events) in &bots {
        report.add(Row::new(bot.client(), events, bot.commands_sent(), bot.commands_executed()));
    }
    Ok(report)
}
