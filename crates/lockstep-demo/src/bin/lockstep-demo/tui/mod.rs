//! The terminal: its loop and its layout. A [`Scene`] is what it shows.

mod chat;
mod floor;
mod host;
pub(crate) mod launch;
mod live;
mod lobby;
mod names;
mod overlay;
mod panel;
mod steering;
mod theatre;

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use floor::Floor;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Wrap};
use ratatui::{DefaultTerminal, Frame};
use signal_hook::consts::SIGTERM;
pub(crate) use theatre::Theatre;

use crate::connect::POLL_INTERVAL;
use lockstep_demo::printable;

const DRAW_INTERVAL: Duration = Duration::from_millis(16);
const MIN_COLUMNS: u16 = 80;
const MIN_ROWS: u16 = 24;
const MAX_PANEL_COLUMNS: u16 = 44;

/// Keys, each with what it does.
type Keys = Vec<(&'static str, &'static str)>;

/// A match on the screen, live or recorded.
pub(crate) trait Scene {
    /// Runs whatever is due.
    fn update(&mut self) -> Result<()>;
    fn press(&mut self, key: KeyCode) -> Result<()>;
    fn draw_floor(&self, frame: &mut Frame<'_>, area: Rect);
    fn draw_panel(&self, frame: &mut Frame<'_>, area: Rect);
    fn keys(&self) -> [Keys; 2];

    /// The message that is being typed. While there is one, every key is pressed as it was typed.
    fn draft(&self) -> Option<&str> {
        None
    }
}

/// Refuses to draw into a pipe or a file.
fn ensure_terminal() -> Result<()> {
    ensure!(
        io::stdout().is_terminal(),
        "this needs a terminal; `bot` and `replay --verify` run without one"
    );
    Ok(())
}

/// Shows `scene` until the player quits. The terminal is restored however that ends.
pub(crate) fn show(scene: &mut impl Scene) -> Result<()> {
    ensure_terminal()?;
    let is_stopped = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGTERM, Arc::clone(&is_stopped))?;
    let outcome = run(&mut ratatui::try_init()?, scene, &is_stopped);
    ratatui::restore();
    outcome
}

fn run(
    terminal: &mut DefaultTerminal,
    scene: &mut impl Scene,
    is_stopped: &AtomicBool,
) -> Result<()> {
    let mut next_draw = Instant::now();
    while !is_stopped.load(Ordering::Relaxed) {
        if event::poll(POLL_INTERVAL)?
            && let Some(key) = event::read()?.as_key_press_event()
        {
            match key.code {
                KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => break,
                code if scene.draft().is_some() => scene.press(code)?,
                KeyCode::Char('q' | 'Q') | KeyCode::Esc => break,
                KeyCode::Char(letter) => scene.press(KeyCode::Char(letter.to_ascii_lowercase()))?,
                code => scene.press(code)?,
            }
        }
        scene.update()?;
        if Instant::now() >= next_draw {
            next_draw = Instant::now() + DRAW_INTERVAL;
            terminal.draw(|frame| draw(frame, scene))?;
        }
    }
    Ok(())
}

fn draw(frame: &mut Frame<'_>, scene: &impl Scene) {
    let area = frame.area();
    if area.width < MIN_COLUMNS || area.height < MIN_ROWS {
        let text = format!("The demo needs {MIN_COLUMNS} columns and {MIN_ROWS} rows. q quits.");
        return frame.render_widget(Paragraph::new(text).wrap(Wrap { trim: true }), area);
    }
    let [top, help] = area.layout(&Layout::vertical([Floor::ROWS, 2].map(Constraint::Length)));
    let [floor, panel] = top.layout(&Layout::horizontal([
        Constraint::Length(Floor::COLUMNS),
        Constraint::Max(MAX_PANEL_COLUMNS),
    ]));
    scene.draw_floor(frame, floor);
    scene.draw_panel(frame, panel);

    let line = |keys: Keys| -> Line<'_> {
        keys.into_iter()
            .flat_map(|(key, action)| [format!(" {key} ").bold(), format!("{action}  ").dim()])
            .collect()
    };
    let lines = match scene.draft() {
        Some(draft) => [
            Line::from_iter([" say: ".bold(), printable(draft).into(), " ".reversed()]),
            line(vec![("enter", "send"), ("esc", "cancel")]),
        ],
        None => scene.keys().map(line),
    };
    frame.render_widget(Paragraph::new(Vec::from(lines)), help);
}
