//! `lockstep-demo bot`: plays without a screen, and prints what happens.

mod resume_file;

use std::fmt;
use std::path::PathBuf;
use std::thread::sleep;

use anyhow::{Context, Result};
use clap::value_parser;
use lockstep_client::{Entry, Error, Event, Frame, Phase, RefusalReason};
use lockstep_demo::{Bot, Flawed, MAX_PADDING_BYTES, padding_settings};

use crate::connect::{self, Network, POLL_INTERVAL, Remote};
use crate::output::{Line, remark};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    remote: Remote,

    /// Leave once this frame is confirmed
    #[arg(long, value_name = "N")]
    frames: u32,

    /// Seeds the bot's play, and its simulated network
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Keep the seat's token here. A new process with the same file takes the seat back
    #[arg(long, value_name = "FILE")]
    resume_file: Option<PathBuf>,

    /// Pad the state with bytes that do not compress. The session's creator decides for everyone
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u32).range(..=i64::from(MAX_PADDING_BYTES)))]
    state_bytes: u32,

    /// Corrupt the bot's own state at this frame
    #[arg(long, value_name = "FRAME")]
    desync_at: Option<u32>,

    #[command(flatten)]
    network: Network,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let path = args.resume_file.as_deref().filter(|_| !args.remote.spectate);
    if let Some(token) = path.map(resume_file::read).transpose()?.flatten() {
        match attend(args, Entry::Resume(&token)) {
            Err(error) if error.is::<StaleToken>() => {
                remark(format_args!("note: {error:#}; joining anew"))
            }
            outcome => return outcome,
        }
    }
    attend(args, args.remote.entry())
}

/// The stored token's seat no longer exists.
#[derive(Debug)]
struct StaleToken;

impl StaleToken {
    /// Whether `error` means that the seat is gone. A wrong key does: the relay has then been
    /// restarted without its key file, and has lost its matches.
    fn explains(error: &Error) -> bool {
        use RefusalReason::{MatchOver, SeatReleased};
        match error {
            Error::Refused(refusal) => matches!(refusal.reason, MatchOver | SeatReleased),
            error => matches!(error, Error::WrongServerKey(_)),
        }
    }
}

impl fmt::Display for StaleToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the stored seat is gone")
    }
}

/// Enters a match, plays it, and leaves.
fn attend(args: &Args, entry: Entry<'_>) -> Result<()> {
    let Args { remote, network, seed, .. } = args;
    // The bot decides for itself when a resync can help.
    let options = remote.options().auto_resync(false).settings(padding_settings(args.state_bytes));
    let (mut client, _) = network.connect(&remote.server, entry, options, *seed)?;
    let recording = connect::record(&mut client, remote.record.as_ref())?;
    let game = args.desync_at.map(|frame| Flawed::at(Frame(frame), *seed as u32));
    let mut bot = Bot::new(client, game.unwrap_or_default(), *seed, Frame(args.frames));

    let outcome = play(args, &mut bot, matches!(entry, Entry::Resume(_)));
    let summary = summary(&bot);
    let left = connect::leave(bot.client_mut(), recording);
    outcome?;
    summary.print().and(left)
}

fn play(args: &Args, bot: &mut Bot, mut is_resuming: bool) -> Result<()> {
    loop {
        let outcome = bot.play();
        if let Err(error) = &outcome
            && is_resuming
            && StaleToken::explains(error)
        {
            return outcome.context(StaleToken);
        }
        is_resuming &= !bot.client().is_running();
        let is_over = outcome.is_err()
            || bot.is_done()
            || matches!(bot.client().phase(), Phase::Leaving | Phase::Ended);
        // A restarted relay accepts a token before it knows whether the match still exists, so a
        // resuming bot prints nothing until its match runs.
        if !is_resuming || is_over {
            report(args, bot)?;
        }
        if is_over {
            return Ok(outcome.map(drop)?);
        }
        sleep(POLL_INTERVAL);
    }
}

/// Stores any new token, and then prints the events. In that order, a script that has seen `started`
/// can kill the bot and still find its token.
fn report(args: &Args, bot: &mut Bot) -> Result<()> {
    let events: Vec<_> = std::iter::from_fn(|| bot.next_event()).collect();
    if let (Some(path), Some(token)) = (&args.resume_file, bot.client().token())
        && events.contains(&Event::TokenIssued)
    {
        resume_file::write(path, token)?;
    }
    let is_wanted =
        |line: &Line| !matches!(line, Line::Checksum { frame, .. } if frame.0 > args.frames);
    events.into_iter().filter_map(Line::of).filter(is_wanted).try_for_each(|line| line.print())
}

fn summary(bot: &Bot) -> Line {
    let monitor = bot.client().monitor();
    Line::Summary {
        slot: bot.client().slot(),
        confirmed_frame: monitor.confirmed_frame,
        stalled_frames: monitor.stalled_frames,
        rollbacks: monitor.engine.rollbacks,
        input_delay: monitor.input_delay_frames,
        commands_sent: bot.commands_sent(),
        commands_executed: bot.commands_executed(),
        bytes_sent: monitor.network.bytes_sent,
        bytes_received: monitor.network.bytes_received,
    }
}
