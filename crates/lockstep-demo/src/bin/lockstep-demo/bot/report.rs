//! Prints what happens to a bot.

use anyhow::Result;
use lockstep_client::Event;
use lockstep_demo::Bot;

use super::control::Control;
use super::{Args, resume_file};
use crate::output::Line;

#[derive(Debug, Default)]
pub(super) struct Report {
    /// The last `lobby` line. A roster also changes in ways that the line does not show.
    lobby: Option<Line>,
}

impl Report {
    /// Stores any new token, and then prints the events. In that order, a script that has seen `started`
    /// can kill the bot and still find its token.
    pub(super) fn print_events(
        &mut self,
        args: &Args,
        bot: &mut Bot,
        control: Option<&Control>,
    ) -> Result<()> {
        let events: Vec<_> = std::iter::from_fn(|| bot.next_event()).collect();
        if let (Some(path), Some(token)) = (&args.resume_file, bot.client().token())
            && events.contains(&Event::TokenIssued)
        {
            resume_file::write(path, token)?;
        }
        for event in events {
            if matches!(event, Event::Joined { .. }) {
                self.lobby = None;
            }
            let line = match event {
                Event::Checksum { frame, .. } if frame > args.last_frame() => None,
                Event::Denied { denial, .. } => control.map(|control| control.refusal(&denial)),
                Event::RosterChanged => {
                    self.print_lobby(bot)?;
                    None
                }
                event => Line::of(event),
            };
            if let Some(line) = line {
                line.print()?;
            }
        }
        Ok(())
    }

    fn print_lobby(&mut self, bot: &Bot) -> Result<()> {
        let line = bot.client().roster().as_ref().map(Line::lobby);
        match line.filter(|line| self.lobby.as_ref() != Some(line)) {
            Some(line) => self.lobby.insert(line).print(),
            None => Ok(()),
        }
    }
}

pub(super) fn summary(bot: &Bot) -> Line {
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
