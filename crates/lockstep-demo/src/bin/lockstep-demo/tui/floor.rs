//! Draws the arena. A cell is two characters wide, which makes it about square.

use lockstep_client::Slot;
use lockstep_demo::{Arena, Cell};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::widgets::{Block, BorderType, Widget};

/// Each slot's figure and paint, among the 256 colours that ordinary terminals have.
const PALETTE: [(u8, u8); 8] =
    [(51, 24), (210, 88), (120, 22), (221, 94), (213, 54), (111, 18), (252, 240), (190, 58)];
const BARE: Color = Color::Indexed(233);
const INK: Color = Color::Indexed(16);
const WHITE: Color = Color::Indexed(231);
const GOLD: Color = Color::Indexed(226);

pub(super) fn figure_colour(slot: Slot) -> Color {
    Color::Indexed(PALETTE[slot.index() % PALETTE.len()].0)
}

fn paint_colour(slot: Slot) -> Color {
    Color::Indexed(PALETTE[slot.index() % PALETTE.len()].1)
}

#[derive(Debug)]
pub(crate) struct Floor<'a> {
    pub(super) arena: &'a Arena,
    /// The slot that the keyboard steers.
    pub(super) own: Option<Slot>,
}

impl Floor<'_> {
    pub(super) const COLUMNS: u16 = Cell::COLUMNS as u16 * 2 + 2;
    pub(super) const ROWS: u16 = Cell::ROWS as u16 + 2;

    fn ground(&self, cell: Cell) -> (&'static str, Style) {
        let style = Style::new().bg(self.arena.paint(cell).map_or(BARE, paint_colour));
        let bomb = self.arena.bombs().iter().rfind(|bomb| bomb.reaches(cell));
        match bomb.map(|bomb| (bomb, style.fg(figure_colour(bomb.owner)))) {
            _ if cell == self.arena.star() && !self.arena.players().is_empty() => {
                ("**", Style::new().fg(INK).bg(GOLD).bold())
            }
            Some((bomb, style)) if bomb.has_burst() => ("▒▒", style),
            Some((bomb, style)) if bomb.cell == cell => ("()", style.bold()),
            Some((_, style)) => ("··", style),
            None => ("  ", style),
        }
    }
}

impl Widget for Floor<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let block =
            Block::bordered().border_type(BorderType::Rounded).title(" lockstep: paint the floor ");
        let inner = block.inner(area);
        block.render(area, buffer);
        let mut put = |cell: Cell, text: &str, style| {
            buffer.set_stringn(
                inner.x + u16::from(cell.x) * 2,
                inner.y + u16::from(cell.y),
                text,
                2,
                style,
            );
        };
        for cell in Cell::all() {
            let (text, style) = self.ground(cell);
            put(cell, text, style);
        }
        let players = self.arena.players();
        for (slot, player) in Slot::all(players.len()).zip(players).filter(|(_, it)| !it.is_gone) {
            let is_own = Some(slot) == self.own;
            let label = match slot.index() {
                _ if player.is_away => "zz".into(),
                _ if player.stun_frames > 0 => "xx".into(),
                _ if is_own => "ME".into(),
                index @ ..10 => format!("P{index}"),
                index => format!("{:02}", index % 100),
            };
            let colour = if is_own { WHITE } else { figure_colour(slot) };
            put(player.cell, &label, Style::new().fg(INK).bg(colour).bold());
        }
    }
}
