//! `lockstep-demo bot`: plays without a screen, and prints what happens.

mod args;
mod control;
mod order;
mod report;
mod resume_file;
mod stdin;

use std::thread::sleep;

use anyhow::{Context, Result};
pub(crate) use args::Args;
use control::Control;
use lockstep_client::{Entry, Frame, Phase};
use lockstep_demo::{Bot, Flawed};
use report::Report;
use resume_file::StaleToken;

use crate::connect::{self, POLL_INTERVAL};
use crate::output::remark;
use crate::recordings::Recordings;

pub(crate) fn run(args: &Args) -> Result<()> {
    let mut control = args.control.then(Control::start).transpose()?;
    let path = args.resume_file.as_deref().filter(|_| !args.remote.spectate);
    if let Some(token) = path.map(resume_file::read).transpose()?.flatten() {
        match attend(args, Entry::Resume(&token), control.as_mut()) {
            Err(error) if error.is::<StaleToken>() => {
                remark(format_args!("note: {error:#}; joining anew"))
            }
            outcome => return outcome,
        }
    }
    attend(args, args.remote.entry(), control.as_mut())
}

/// Enters a session, plays in it, and leaves.
fn attend(args: &Args, entry: Entry<'_>, mut control: Option<&mut Control>) -> Result<()> {
    let Args { remote, network, seed, .. } = args;
    let (mut client, _) = network.connect(&remote.server, entry, args.options()?, *seed)?;
    let mut recordings = Recordings::start(&mut client, remote.record.as_ref())?;
    let game = args.desync_at.map(|frame| Flawed::at(Frame(frame), *seed as u32));
    let mut bot = Bot::new(client, game.unwrap_or_default(), *seed, args.last_frame());

    let is_resuming = matches!(entry, Entry::Resume(_));
    let outcome = play(args, &mut bot, control.as_deref_mut(), &mut recordings, is_resuming);
    let summary = report::summary(&bot);
    let left = connect::leave(bot.client_mut(), recordings);
    outcome.and(control.map_or(Ok(()), Control::finish_saving))?;
    summary.print().and(left)
}

fn play(
    args: &Args,
    bot: &mut Bot,
    mut control: Option<&mut Control>,
    recordings: &mut Recordings,
    mut is_resuming: bool,
) -> Result<()> {
    let mut report = Report::default();
    loop {
        let outcome = bot.play();
        if let Err(error) = &outcome
            && is_resuming
            && StaleToken::explains(error)
        {
            return outcome.context(StaleToken);
        }
        // A restarted relay accepts a token before it knows whether the match still exists, so a
        // resuming bot prints nothing until its match runs or it has a roster.
        is_resuming = is_resuming && !bot.client().is_running() && bot.client().roster().is_none();
        let is_over = outcome.is_err() || is_finished(args, bot);
        if !is_resuming || is_over {
            report.print_events(args, bot, control.as_deref())?;
        }
        if is_over {
            return Ok(outcome?);
        }
        recordings.follow(bot.client_mut())?;
        if let Some(control) = &mut control
            && control.obey(bot)?.is_break()
        {
            return Ok(());
        }
        sleep(POLL_INTERVAL);
    }
}

/// Only a bot that takes orders stays for a rematch.
fn is_finished(args: &Args, bot: &Bot) -> bool {
    let has_ended = bot.client().outcome().is_some() || bot.client().phase() == Phase::Over;
    bot.is_done()
        || (has_ended && !args.control)
        || matches!(bot.client().phase(), Phase::Leaving | Phase::Ended)
}
