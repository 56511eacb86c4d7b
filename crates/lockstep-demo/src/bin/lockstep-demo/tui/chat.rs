//! The players' messages and the demo's own notices, and the message that is being typed.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Clear;

use lockstep_demo::printable;

const MAX_MESSAGES: usize = 32;
/// A draft fits on the smallest terminal's last line.
const MAX_DRAFT_LETTERS: usize = 72;
/// How long a message covers the floor of a running match.
const FRESH_FOR: Duration = Duration::from_secs(6);

#[derive(Debug, Default)]
pub(super) struct Chat {
    /// Oldest first.
    messages: VecDeque<(Instant, Line<'static>)>,
    pub(super) draft: Option<String>,
}

impl Chat {
    pub(super) fn hear(&mut self, sender: Span<'static>, bytes: &[u8]) {
        self.push(Line::from_iter([sender, ": ".into(), printable(bytes).into()]));
    }

    pub(super) fn notice(&mut self, text: impl ToString) {
        self.push(printable(text.to_string()).yellow().into());
    }

    /// Edits the draft, and returns it once it is to be sent.
    pub(super) fn type_key(&mut self, key: KeyCode) -> Option<String> {
        let draft = self.draft.as_mut()?;
        match key {
            KeyCode::Enter => return self.draft.take().filter(|it| !it.trim().is_empty()),
            KeyCode::Esc => self.draft = None,
            KeyCode::Backspace => _ = draft.pop(),
            KeyCode::Char(letter) if draft.chars().count() < MAX_DRAFT_LETTERS => {
                draft.push(letter)
            }
            _ => {}
        }
        None
    }

    /// Draws the latest messages from the bottom of `area` up, and leaves the other rows as they are.
    pub(super) fn draw(&self, frame: &mut Frame<'_>, area: Rect, is_only_fresh: bool) {
        let shown =
            self.messages.iter().filter(|(at, _)| !is_only_fresh || at.elapsed() < FRESH_FOR);
        let rows = shown.rev().flat_map(|(_, line)| wrap(line, area.width).into_iter().rev());
        for (row, place) in rows.zip(area.rows().rev()) {
            frame.render_widget(Clear, place);
            frame.render_widget(row, place);
        }
    }

    fn push(&mut self, line: Line<'static>) {
        if self.messages.len() == MAX_MESSAGES {
            self.messages.pop_front();
        }
        self.messages.push_back((Instant::now(), line));
    }
}

/// Breaks a line into rows, between words where it can. Later rows are indented, so that no message can
/// pass for two.
fn wrap<'a>(line: &'a Line<'_>, columns: u16) -> Vec<Line<'a>> {
    const INDENT: &str = "  ";
    let letters = line.styled_graphemes(Style::new()).map(|it| Span::styled(it.symbol, it.style));
    let letters: Vec<_> = letters.collect();
    let (columns, mut rows, mut row) = (usize::from(columns), Vec::new(), Line::default());
    for word in letters.split_inclusive(|letter| letter.content == " ") {
        let width: usize = word.iter().map(Span::width).sum();
        let fits_a_row = INDENT.len() + width <= columns;
        for piece in word.chunks(if fits_a_row { word.len() } else { 1 }) {
            if row.width() + piece.iter().map(Span::width).sum::<usize>() > columns {
                rows.push(std::mem::replace(&mut row, INDENT.into()));
            }
            row.spans.extend_from_slice(piece);
        }
    }
    rows.push(row);
    rows
}

#[cfg(test)]
mod tests {
    use lockstep_client::Slot;
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;

    use super::*;
    use crate::tui::names::label;

    #[test]
    fn hostile_names_and_messages_stay_text_in_their_rows() {
        let mut chat = Chat::default();
        chat.hear(label(Slot::new(1), b"\x1b[2J\xff"), "a\r\nP0: \u{9b}31m\u{202e}b".as_bytes());
        let mut terminal = Terminal::new(TestBackend::new(16, 3)).unwrap();
        terminal.draw(|frame| chat.draw(frame, frame.area(), false)).unwrap();

        let cells = terminal.backend().buffer().content().chunks(16);
        let rows: Vec<String> =
            cells.map(|row| row.iter().map(|it| it.symbol()).collect()).collect();
        assert_eq!(rows, ["                ", "P1 �[2J�:       ", "  a��P0: �31m�b "]);
    }
}
