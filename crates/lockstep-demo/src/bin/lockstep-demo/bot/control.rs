//! Carries out the orders on standard input, one after the other, and says which were refused.

use std::ops::ControlFlow;
use std::sync::mpsc::Receiver;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use lockstep_client::{Action, Denial, DenialReason};
use lockstep_demo::Bot;

use super::order::{MAX_ORDER_BYTES, Order};
use super::stdin::{self, Typed};
use crate::output::Line;

/// An order waits this long for the bot to get in, or back in, so that it can be piped in early.
const CONNECTION_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Control {
    lines: Receiver<Typed>,
    /// An order that waits for the connection. Later ones wait behind it.
    held: Option<Typed>,
    /// A save on its way to the disk, which ends in a line to print. Later orders wait for it too.
    saving: Option<JoinHandle<Line>>,
    /// The latest order of each kind, for a denial that comes from the relay.
    asked: Vec<(Action, String)>,
}

impl Control {
    pub(super) fn start() -> Result<Self> {
        let lines = stdin::lines().context("cannot read standard input")?;
        Ok(Self { lines, held: None, saving: None, asked: Vec::new() })
    }

    /// Carries out the next order, if there is one. It breaks on `quit`.
    pub(super) fn obey(&mut self, bot: &mut Bot) -> Result<ControlFlow<()>> {
        if self.saving.as_ref().is_some_and(|saving| !saving.is_finished()) {
            return Ok(ControlFlow::Continue(()));
        }
        self.finish_saving()?;
        if let Some(typed) = self.held.take().or_else(|| self.lines.try_recv().ok()) {
            match self.carry_out(bot, &typed) {
                Ok(flow) => return Ok(flow),
                Err(error) if may_wait(&typed, &error) => self.held = Some(typed),
                Err(error) => Line::order_refused(&typed.text, error).print()?,
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Waits for a save that is being written, and prints how that went.
    pub(super) fn finish_saving(&mut self) -> Result<()> {
        let Some(saving) = self.saving.take() else { return Ok(()) };
        saving.join().map_err(|_| anyhow!("the thread that writes the save panicked"))?.print()
    }

    /// The line for an order that the client let through, and the relay did not.
    pub(super) fn refusal(&self, denial: &Denial) -> Line {
        let asked = self.asked.iter().find(|(action, _)| *action == denial.action);
        Line::order_refused(asked.map_or(denial.action.name(), |(_, text)| text), denial)
    }

    fn carry_out(&mut self, bot: &mut Bot, typed: &Typed) -> Result<ControlFlow<()>> {
        ensure!(!typed.is_cut, "an order has at most {MAX_ORDER_BYTES} bytes");
        let order: Order = typed.text.parse()?;
        let (action, client) = (order.action(), bot.client_mut());
        match order {
            Order::Start => client.start_match()?,
            Order::Say(text) => client.send_message(text)?,
            Order::Pause => client.pause()?,
            Order::Unpause => client.unpause()?,
            Order::Speed(percent) => client.set_speed_percent(percent)?,
            Order::Kick(slot) => client.kick(slot)?,
            Order::Rematch => client.rematch()?,
            Order::Quit => return Ok(ControlFlow::Break(())),
            Order::Save(path) => {
                let (save, text) = (bot.save()?, typed.text.clone());
                self.saving =
                    Some(thread::Builder::new().spawn(move || match save.write(path) {
                        Ok(()) => Line::Saved { frame: save.frame() },
                        Err(error) => Line::order_refused(&text, error),
                    })?);
            }
        }
        if let Some(action) = action {
            self.asked.retain(|(earlier, _)| *earlier != action);
            self.asked.push((action, typed.text.clone()));
        }
        Ok(ControlFlow::Continue(()))
    }
}

fn may_wait(typed: &Typed, error: &anyhow::Error) -> bool {
    let reason = error.downcast_ref::<Denial>().map(|denial| denial.reason);
    reason == Some(DenialReason::NotConnected) && typed.at.elapsed() < CONNECTION_WAIT
}
