//! What is drawn over the floor of a live match: the time left, a pause, the winner and the chat.

use std::cmp::Reverse;

use lockstep_client::{Client, Phase, Slot};
use lockstep_demo::{Arena, Round};
use ratatui::Frame;
use ratatui::layout::{Constraint, Margin, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Clear, Paragraph};

use super::chat::Chat;
use super::names::label_in;
use super::panel::frame_block;

const BANNER_COLUMNS: u16 = 32;
const CHAT_ROWS: u16 = 4;
const MAX_SCORE_LINES: usize = 8;

pub(super) fn draw(
    frame: &mut Frame<'_>,
    area: Rect,
    client: &Client<Round>,
    round: &Round,
    chat: &Chat,
) {
    if let (Some(frames), Some(info)) = (round.frames_left(), client.match_info()) {
        let seconds = frames.div_ceil(info.rules.sim_rate_hz.hz());
        let time = Line::from(format!(" {} ", clock(seconds.into()))).right_aligned();
        frame.render_widget(time, area.inner(Margin::new(2, 0)));
    }
    let floor = area.inner(Margin::new(1, 1));
    let banner = result(client, round.arena()).or_else(|| pause(client));
    let bottom = Rect { y: floor.bottom() - CHAT_ROWS, height: CHAT_ROWS, ..floor };
    chat.draw(frame, bottom, banner.is_none() && chat.draft.is_none());
    if let Some((title, lines)) = banner {
        let rows = Constraint::Length(lines.len() as u16 + 2);
        let place = floor.centered(Constraint::Length(BANNER_COLUMNS), rows);
        frame.render_widget(Clear, place);
        frame.render_widget(Paragraph::new(lines).block(frame_block(title.into())), place);
    }
}

/// A box in the middle of the floor: its title and its lines.
type Banner = (&'static str, Vec<Line<'static>>);

fn pause(client: &Client<Round>) -> Option<Banner> {
    let pause = client.paused()?;
    let by = Line::from_iter(["by ".into(), label_in(client.roster().as_ref(), pause.by)]);
    let time = format!("for at most {}", clock(pause.remaining.as_secs()));
    Some(("paused", vec![by, time.dim().into()]))
}

fn result(client: &Client<Round>, arena: &Arena) -> Option<Banner> {
    let is_over = matches!(client.phase(), Phase::Over | Phase::Leaving | Phase::Ended);
    let winner = client.outcome().filter(|_| is_over).and_then(Round::winner)?;
    let roster = client.roster();
    let label = |slot| label_in(roster.as_ref(), slot);
    let mut slots: Vec<_> = Slot::all(arena.players().len())
        .filter(|&slot| arena.score(slot) > 0 || !arena.players()[slot.index()].is_gone)
        .collect();
    slots.sort_by_key(|&slot| Reverse(arena.score(slot)));
    let score =
        |&slot| Line::from_iter([format!("{:>3}  ", arena.score(slot)).into(), label(slot)]);
    let mut lines = vec![Line::from_iter([label(winner), " wins".into()]).bold(), Line::default()];
    lines.extend(slots.iter().take(MAX_SCORE_LINES).map(score));
    Some(("the match is over", lines))
}

fn clock(seconds: u64) -> String {
    format!("{}:{:02}", seconds / 60, seconds % 60)
}
