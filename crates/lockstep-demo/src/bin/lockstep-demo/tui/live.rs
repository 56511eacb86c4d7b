//! A match that is being played or watched.

use anyhow::Result;
use lockstep_client::{Client, Phase};
use lockstep_demo::{Arena, Pilot};
use lockstep_testkit::ImpairedHandle;
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;

use super::floor::Floor;
use super::host::Host;
use super::panel::Panel;
use super::steering::Steering;
use super::{Keys, Scene};
use crate::connect::Network;

const LATENCY_STEP_MS: u32 = 20;
const MAX_LATENCY_MS: u32 = 1000;
const LOSS_STEP_PERCENT: u32 = 5;

#[derive(Debug)]
pub(super) struct Live {
    pub(super) client: Client<Arena>,
    arena: Arena,
    steering: Steering,
    /// The bots of an offline match, which play every slot but the first. Empty online.
    pilots: Vec<Pilot>,
    network: Network,
    /// Each client's simulated network, which is kept equal to `network`. Empty offline.
    paths: Vec<ImpairedHandle>,
    host: Option<Host>,
    panel: Panel,
}

impl Live {
    pub(super) fn new(
        client: Client<Arena>,
        network: Network,
        paths: Vec<ImpairedHandle>,
        host: Option<Host>,
    ) -> Self {
        let (arena, steering, pilots, panel) = Default::default();
        Self { client, arena, steering, pilots, network, paths, host, panel }
    }

    fn run_frames(&mut self) -> Result<()> {
        let Self { client, arena, pilots, .. } = self;
        let mut inputs = vec![self.steering.held];
        let rate = client.match_info().map(|info| info.rules.sim_rate_hz);
        pilots.extend((pilots.len() + 1..client.slots().len()).map(|seed| Pilot::new(seed as u64)));
        for (slot, pilot) in client.slots().iter().skip(1).zip(pilots) {
            inputs.push(pilot.steer(arena, slot, client.frame()));
            if let Some(command) =
                rate.and_then(|rate| pilot.command(arena, slot, client.frame(), rate))
            {
                client.send_command_as(slot, &command)?;
            }
        }
        client.run_frames_with(arena, &inputs, |_, pass| self.panel.note_pass(pass))?;
        Ok(())
    }

    fn throw(&mut self) {
        let player = self.client.slot().and_then(|slot| self.arena.players().get(slot.index()));
        if let Some(player) = player
            && let Err(error) = self.client.send_command(&self.steering.throw(player.cell))
        {
            self.panel.log(self.client.frame(), error.to_string());
        }
    }
}

impl Scene for Live {
    fn update(&mut self) -> Result<()> {
        // Only a client that has joined knows its slots.
        self.client.poll()?;
        if self.client.phase() != Phase::Connecting {
            self.run_frames()?;
            self.host.iter_mut().for_each(Host::play);
        }
        while let Some(event) = self.client.next_event() {
            self.panel.note_event(self.client.frame(), &event);
        }
        Ok(())
    }

    fn press(&mut self, key: KeyCode) -> Result<()> {
        let Network { latency, loss, .. } = &mut self.network;
        match key {
            KeyCode::Char(' ') => self.throw(),
            KeyCode::Char('+' | '=') => {
                *latency = latency.saturating_add(LATENCY_STEP_MS).min(MAX_LATENCY_MS)
            }
            KeyCode::Char('-' | '_') => *latency = latency.saturating_sub(LATENCY_STEP_MS),
            KeyCode::Char('>' | '.') => *loss = (*loss + LOSS_STEP_PERCENT).min(100),
            KeyCode::Char('<' | ',') => *loss = loss.saturating_sub(LOSS_STEP_PERCENT),
            KeyCode::Char('f') => self.host.iter_mut().for_each(|host| host.is_frozen ^= true),
            key => self.steering.press(key),
        }
        self.paths.iter().for_each(|path| path.set(self.network.conditions()));
        Ok(())
    }

    fn floor(&self) -> Floor<'_> {
        Floor { arena: &self.arena, own: self.client.slot() }
    }

    fn draw_panel(&self, frame: &mut Frame<'_>, area: Rect) {
        let network = Some(self.network).filter(|_| !self.paths.is_empty());
        self.panel.draw(frame, area, &self.client.monitor(), &self.arena, network);
    }

    fn keys(&self) -> [Keys; 2] {
        let (mut game, mut network) = (Keys::new(), Keys::new());
        if !self.client.is_spectating() {
            game.extend([("←↑↓→ wasd", "move"), ("x", "stop"), ("space", "throw a bomb")]);
        }
        game.push(("q", "quit"));
        if !self.paths.is_empty() {
            network.extend([("- +", "latency"), ("< >", "loss")]);
        }
        let freeze =
            |host: &Host| ("f", if host.is_frozen { "thaw the bot" } else { "freeze a bot" });
        network.extend(self.host.as_ref().map(freeze));
        [game, network]
    }
}
