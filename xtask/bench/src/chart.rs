//! Draws each figure that has a target as a share of that target.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::report::Figure;

const WIDTH: i32 = 900;
const ROW: i32 = 22;
const TOP: i32 = 40;
const BARS_START: i32 = 500;
/// The length of a bar that just meets its target. None is drawn over twice as long.
const TARGET_WIDTH: f64 = 170.0;
const MET: RGBColor = RGBColor(0x2b, 0x7b, 0xba);
const MISSED: RGBColor = RGBColor(0xd9, 0x5f, 0x02);

pub fn draw(figures: &[Figure], path: &Path) -> Result<()> {
    let rows: Vec<_> =
        figures.iter().filter_map(|it| Some((it, it.target.filter(|&it| it > 0.0)?))).collect();
    let bottom = TOP + ROW * rows.len() as i32;
    let area = SVGBackend::new(path, (WIDTH as u32, (bottom + ROW / 2) as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    let font = |side| TextStyle::from(("sans-serif", 16)).pos(Pos::new(side, VPos::Center));
    let x = |share: f64| BARS_START + (share.min(2.0) * TARGET_WIDTH) as i32;

    let title = "Measured, as a share of the target (shorter is better)";
    area.draw_text(title, &font(HPos::Right), (BARS_START - 10, TOP / 2))?;
    area.draw_text("target", &font(HPos::Center), (x(1.0), TOP / 2))?;
    area.draw(&PathElement::new([(x(1.0), TOP - 8), (x(1.0), bottom)], BLACK))?;
    for (row, (figure, target)) in (0..).zip(rows) {
        let (share, y) = (figure.value / target, TOP + ROW * row + ROW / 2);
        let colour = if share <= 1.0 { MET } else { MISSED };
        let label = format!("{}: {}", figure.case, figure.name);
        area.draw_text(&label, &font(HPos::Right), (BARS_START - 10, y))?;
        area.draw(&Rectangle::new([(BARS_START, y - 7), (x(share), y + 7)], colour.filled()))?;
        area.draw_text(&format!("{:.0}%", share * 100.0), &font(HPos::Right), (WIDTH - 10, y))?;
    }
    Ok(area.present()?)
}
