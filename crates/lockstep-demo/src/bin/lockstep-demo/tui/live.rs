//! A session that is being played or watched: its lobby, its matches and what comes between them.

use anyhow::Result;
use lockstep_client::{Client, Denial, Event, Phase, Policy, Who};
use lockstep_demo::{Arena, Pilot, Round};
use lockstep_testkit::ImpairedHandle;
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::Stylize;

use super::chat::Chat;
use super::floor::Floor;
use super::host::Host;
use super::lobby::Lobby;
use super::names::label_in;
use super::panel::Panel;
use super::steering::Steering;
use super::{Keys, Scene, overlay};
use crate::connect::Network;
use crate::recordings::Recordings;

const LATENCY_STEP_MS: u32 = 20;
const MAX_LATENCY_MS: u32 = 1000;
const LOSS_STEP_PERCENT: u32 = 5;

#[derive(Debug)]
pub(super) struct Live {
    pub(super) client: Client<Round>,
    pub(super) recordings: Recordings,
    round: Round,
    steering: Steering,
    /// The bots of an offline match, which play every slot but the first. Empty online.
    pilots: Vec<Pilot>,
    network: Network,
    /// Each client's simulated network, which is kept equal to `network`. Empty offline.
    paths: Vec<ImpairedHandle>,
    host: Option<Host>,
    panel: Panel,
    lobby: Lobby,
    chat: Chat,
}

impl Live {
    pub(super) fn new(
        client: Client<Round>,
        network: Network,
        paths: Vec<ImpairedHandle>,
        host: Option<Host>,
    ) -> Self {
        let (recordings, round, steering, pilots, panel, lobby, chat) = Default::default();
        Self {
            client,
            recordings,
            round,
            steering,
            pilots,
            network,
            paths,
            host,
            panel,
            lobby,
            chat,
        }
    }

    fn run_frames(&mut self) -> Result<()> {
        let Self { client, round, pilots, .. } = self;
        let arena = round.arena();
        let mut inputs = vec![self.steering.held];
        let info = client.match_info().filter(|_| client.phase() == Phase::Running);
        let rate = info.map(|info| info.rules.sim_rate_hz);
        pilots.extend((pilots.len() + 1..client.slots().len()).map(|seed| Pilot::new(seed as u64)));
        for (slot, pilot) in client.slots().iter().skip(1).zip(pilots) {
            inputs.push(pilot.steer(arena, slot, client.frame()));
            if let Some(command) =
                rate.and_then(|rate| pilot.command(arena, slot, client.frame(), rate))
            {
                client.send_command_as(slot, &command)?;
            }
        }
        client.run_frames_with(round, &inputs, |_, pass| self.panel.note_pass(pass))?;
        Ok(())
    }

    fn throw(&mut self) {
        let player =
            self.client.slot().and_then(|slot| self.round.arena().players().get(slot.index()));
        if let Some(player) = player
            && let Err(error) = self.client.send_command(&self.steering.throw(player.cell))
        {
            self.panel.log(self.client.frame(), error.to_string());
        }
    }

    fn policy(&self) -> Policy {
        self.client.match_info().map(|info| info.policy()).unwrap_or_default()
    }

    fn has_chat(&self) -> bool {
        self.policy().chat != lockstep_client::Chat::Off
    }

    fn handle(&mut self, event: &Event) {
        self.panel.note_event(self.client.frame(), event);
        let label = |slot| label_in(self.client.roster().as_ref(), slot);
        match event {
            // A rematch counts its frames from the start again.
            Event::Joined { .. } => (self.pilots, self.steering, self.panel) = Default::default(),
            Event::RosterChanged => self.lobby.enter(&mut self.client),
            Event::Message { from, bytes, .. } => {
                self.chat.hear(from.map_or("spectator".dim(), label), bytes)
            }
            Event::PlayerKicked { slots, .. } => {
                slots.iter().for_each(|slot| self.chat.notice(format_args!("P{slot} was kicked")))
            }
            // A player who is slower to call the rematch reads this in its lobby.
            Event::MatchEnded { outcome: Some(outcome), .. } => {
                if let Some(slot) = Round::winner(outcome) {
                    self.chat.notice(format_args!("{} has won", label(slot)));
                }
            }
            Event::Denied { denial, .. } => self.chat.notice(&denial.detail),
            _ => {}
        }
    }

    fn act_or_explain(&mut self, key: KeyCode) {
        if let Err(denial) = self.act(key) {
            self.chat.notice(denial.detail);
        }
    }

    /// Acts on a key for the chat, the lobby or the match.
    fn act(&mut self, key: KeyCode) -> Result<(), Denial> {
        if self.chat.draft.is_some() {
            return self.chat.type_key(key).map_or(Ok(()), |text| self.say(&text));
        }
        match (key, Lobby::roster(&self.client)) {
            (KeyCode::Char('t'), _) if self.has_chat() => self.chat.draft = Some(String::new()),
            (key, Some(roster)) if !self.client.is_running() => {
                self.lobby.press(key, &mut self.client, &roster)?
            }
            (KeyCode::Char('r'), _) if self.client.phase() == Phase::Over => {
                self.client.rematch()?
            }
            (KeyCode::Char('p'), _) if self.client.paused().is_some() => self.client.unpause()?,
            (KeyCode::Char('p'), _) => self.client.pause()?,
            (KeyCode::Char(' '), _) => self.throw(),
            (key, _) => self.steering.press(key),
        }
        Ok(())
    }

    fn say(&mut self, text: &str) -> Result<(), Denial> {
        self.client.send_message(text)?;
        let own = self.client.slot().map(|slot| label_in(self.client.roster().as_ref(), slot));
        self.chat.hear(own.unwrap_or("you".dim()), text.as_bytes());
        Ok(())
    }

    fn match_keys(&self) -> Keys {
        match self.client.phase() {
            _ if self.client.is_spectating() => Keys::new(),
            Phase::Over => vec![("r", "rematch")],
            Phase::Paused => vec![("p", "go on")],
            _ => {
                let mut keys = vec![("←↑↓→ wasd", "move"), ("x", "stop"), ("space", "bomb")];
                keys.extend((self.policy().pause_by != Who::Nobody).then_some(("p", "pause")));
                keys
            }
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
            self.handle(&event);
        }
        self.recordings.follow(&mut self.client)
    }

    fn press(&mut self, key: KeyCode) -> Result<()> {
        let Network { latency, loss, .. } = &mut self.network;
        match key {
            key if self.chat.draft.is_some() => self.act_or_explain(key),
            KeyCode::Char('+' | '=') => {
                *latency = latency.saturating_add(LATENCY_STEP_MS).min(MAX_LATENCY_MS)
            }
            KeyCode::Char('-' | '_') => *latency = latency.saturating_sub(LATENCY_STEP_MS),
            KeyCode::Char('>' | '.') => *loss = (*loss + LOSS_STEP_PERCENT).min(100),
            KeyCode::Char('<' | ',') => *loss = loss.saturating_sub(LOSS_STEP_PERCENT),
            KeyCode::Char('f') => self.host.iter_mut().for_each(|host| host.is_frozen ^= true),
            key => self.act_or_explain(key),
        }
        self.paths.iter().for_each(|path| path.set(self.network.conditions()));
        Ok(())
    }

    fn draw_floor(&self, frame: &mut Frame<'_>, area: Rect) {
        let Self { client, round, chat, .. } = self;
        if let Some(roster) = Lobby::roster(client) {
            return self.lobby.draw(frame, area, client, &roster, chat);
        }
        frame.render_widget(Floor { arena: round.arena(), own: client.slot() }, area);
        overlay::draw(frame, area, client, round, chat);
    }

    fn draw_panel(&self, frame: &mut Frame<'_>, area: Rect) {
        let network = Some(self.network).filter(|_| !self.paths.is_empty());
        // The lobby of a rematch does not show the last match's paint.
        let blank = Lobby::roster(&self.client).map(|_| Arena::default());
        let arena = blank.as_ref().unwrap_or(self.round.arena());
        self.panel.draw(frame, area, &self.client.monitor(), arena, network);
    }

    fn keys(&self) -> [Keys; 2] {
        let mut network = Keys::new();
        let mut game = match Lobby::roster(&self.client) {
            Some(roster) => Lobby::keys(&self.client, &roster),
            None => self.match_keys(),
        };
        game.extend(self.has_chat().then_some(("t", "talk")));
        game.push(("q", "quit"));
        if !self.paths.is_empty() {
            network.extend([("- +", "latency"), ("< >", "loss")]);
        }
        let freeze =
            |host: &Host| ("f", if host.is_frozen { "thaw the bot" } else { "freeze a bot" });
        network.extend(self.host.as_ref().map(freeze));
        [game, network]
    }

    fn draft(&self) -> Option<&str> {
        self.chat.draft.as_deref()
    }
}
