//! The screen before a match: who is there and who is ready, with the host's start and kick.

use lockstep_client::{Client, Denial, Phase, Player, Roster, Slot};
use lockstep_demo::Round;
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Row, Table, TableState};

use super::Keys;
use super::chat::Chat;
use super::names::label;
use super::panel::frame_block;

/// More slots than this scroll.
const MAX_SLOT_ROWS: usize = 8;
const COLUMN_WIDTHS: [u16; 4] = [16, 7, 9, 4];

#[derive(Debug, Default)]
pub(super) struct Lobby {
    /// The slot that the host would kick.
    selected: usize,
    has_entered: bool,
}

impl Lobby {
    /// The roster, while the lobby is what to show. That includes the countdown.
    pub(super) fn roster(client: &Client<Round>) -> Option<Roster> {
        let is_waiting = client.phase() == Phase::Lobby && !client.is_running();
        client.roster().filter(|_| is_waiting || client.countdown().is_some())
    }

    /// Someone who comes into a lobby that waits for its host is not ready until they say so.
    pub(super) fn enter(&mut self, client: &mut Client<Round>) {
        let Some(roster) = client.roster().filter(|_| !self.has_entered) else { return };
        self.has_entered = true;
        let waits_for_host = client.match_info().is_some_and(|info| info.policy().lobby);
        let has_started = client.match_info().is_some_and(|info| info.players().next().is_some());
        if waits_for_host && !has_started && !roster.is_starting {
            client.set_unready();
        }
    }

    pub(super) fn press(
        &mut self,
        key: KeyCode,
        client: &mut Client<Round>,
        roster: &Roster,
    ) -> Result<(), Denial> {
        match key {
            KeyCode::Char('r') if is_ready(roster) => client.set_unready(),
            KeyCode::Char('r') => client.set_ready(),
            KeyCode::Enter => client.start_match()?,
            KeyCode::Char('k') if client.is_host() => client.kick(Slot::new(self.selected))?,
            KeyCode::Up => self.selected = self.selected.saturating_sub(1),
            KeyCode::Down if self.selected + 1 < slots(client) => self.selected += 1,
            _ => {}
        }
        Ok(())
    }

    pub(super) fn keys(client: &Client<Round>, roster: &Roster) -> Keys {
        let mut keys = Keys::new();
        if client.is_spectating() || client.is_running() {
            return keys;
        }
        keys.push(("r", if is_ready(roster) { "not ready" } else { "ready" }));
        if client.is_host() {
            keys.extend([("enter", "start"), ("↑↓", "choose"), ("k", "kick")]);
        }
        keys
    }

    pub(super) fn draw(
        &self,
        frame: &mut Frame<'_>,
        area: Rect,
        client: &Client<Round>,
        roster: &Roster,
        chat: &Chat,
    ) {
        let block = frame_block("lockstep: lobby".into());
        let table_rows = 1 + slots(client).min(MAX_SLOT_ROWS) as u16;
        let rows = [Constraint::Length(table_rows), Constraint::Length(1), Constraint::Fill(1)];
        let [top, middle, bottom] = block.inner(area).layout(&Layout::vertical(rows).spacing(1));
        let row = |slot| match roster.players.iter().find(|player| player.slot == slot) {
            Some(player) => player_row(player, roster),
            None => Row::new([format!("P{slot} (empty)")]).dim(),
        };
        let table = Table::new(Slot::all(slots(client)).map(row), COLUMN_WIDTHS)
            .header(Row::new(["player", "   ping"]).dim())
            .highlight_symbol(">");
        let selected = (client.is_host() && !client.is_running()).then_some(self.selected);
        frame.render_widget(block, area);
        frame.render_stateful_widget(table, top, &mut TableState::new().with_selected(selected));
        frame.render_widget(Line::from(status(client, roster)).bold(), middle);
        chat.draw(frame, bottom, false);
    }
}

fn slots(client: &Client<Round>) -> usize {
    client.match_info().map_or(0, |info| info.rules.players())
}

fn is_ready(roster: &Roster) -> bool {
    roster.players.iter().any(|player| player.is_local && player.is_ready)
}

fn player_row(player: &Player, roster: &Roster) -> Row<'static> {
    let ping = format!("{:>4} ms", player.round_trip.as_millis());
    let state = match player {
        Player { is_connected: false, .. } => "away".red(),
        Player { is_ready: true, .. } => "ready".green(),
        _ => "not ready".dim(),
    };
    let name = label(player.slot, &player.data);
    let name = if player.is_local { name.bold().underlined() } else { name };
    let host = if roster.host == Some(player.slot) { "host" } else { "" };
    Row::new([name, ping.into(), state, host.into()])
}

fn status(client: &Client<Round>, roster: &Roster) -> String {
    if let Some(countdown) = client.countdown() {
        return format!("The match starts in {}", countdown.as_secs() + 1);
    }
    let is_first_match = client.outcome().is_none();
    let waits_for_host = is_first_match && client.match_info().is_some_and(|it| it.policy().lobby);
    let is_full = roster.players.len() == slots(client);
    let text = if roster.is_starting || (is_full && !waits_for_host) {
        "Starting once everyone is ready"
    } else if client.is_host() {
        "Start when your players are here"
    } else if waits_for_host {
        "Waiting for the host to start"
    } else {
        "Waiting for players, or for the host"
    };
    text.into()
}
