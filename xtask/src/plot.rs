//! Draws how the input delay follows a latency that steps up and down, from simulated matches.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use lockstep_client::Pacing;
use lockstep_testkit::Conditions;
use lockstep_tests::{millis, players};
use plotters::prelude::*;

use crate::shell;

/// Both players' round trip to the relay, and for how long, in milliseconds.
const STEPS: [(u32, u64); 7] =
    [(40, 6000), (400, 500), (40, 7500), (120, 10_000), (250, 10_000), (80, 14_000), (40, 12_000)];
const SAMPLE: Duration = Duration::from_millis(100);
const FONT: (&str, u32) = ("sans-serif", 16);
const GREY: RGBColor = RGBColor(150, 150, 150);
const BLUE: RGBColor = RGBColor(0, 114, 178);
const ORANGE: RGBColor = RGBColor(213, 94, 0);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The SVG file to write, in place of docs/images/delay.svg
    #[arg(long)]
    out: Option<PathBuf>,
}

/// Milliseconds against seconds, with points only where the value changes.
#[derive(Debug, Default)]
struct Line(Vec<(f64, f64)>);

impl Line {
    fn extend_to(&mut self, time: Duration, value: Duration) {
        let (x, y) = (time.as_secs_f64(), value.as_secs_f64() * 1000.0);
        match self.0.as_mut_slice() {
            [.., (end, last)] if *last == y => *end = x,
            _ => self.0.extend([(self.0.last().map_or(0.0, |point| point.0), y), (x, y)]),
        }
    }
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let (mut round_trip, mut end) = (Line::default(), Duration::ZERO);
    for (ms, duration_ms) in STEPS {
        end += millis(duration_ms);
        round_trip.extend_to(end, millis(ms.into()));
    }
    let lines = [
        ("round trip of each player", GREY, round_trip),
        ("delay under run-ahead", BLUE, delay(Pacing::RunAhead)?),
        ("delay under rollback, per player", ORANGE, delay(Pacing::Rollback)?),
    ];
    let svg = draw(end, lines)?;
    let out = args.out.clone().unwrap_or_else(|| shell::root().join("docs/images/delay.svg"));
    std::fs::write(&out, svg).with_context(|| format!("cannot write {}", out.display()))
}

/// One player's input delay during a match over [`STEPS`].
fn delay(pacing: Pacing) -> anyhow::Result<Line> {
    let (mut sim, peers) = players([STEPS[0].0; 2], |session| {
        session.pacing = pacing;
        session.per_player_delay = pacing == Pacing::Rollback;
    });
    for peer in peers {
        sim[peer].set_call_interval(millis(1));
    }
    sim.run(millis(3000));

    let (mut line, start) = (Line::default(), sim.now());
    for (ms, duration_ms) in STEPS {
        for peer in peers {
            sim[peer].set_conditions(Conditions::round_trip_ms(ms));
        }
        let end = sim.now() + millis(duration_ms);
        while sim.now() < end {
            sim.run(SAMPLE);
            let frames = sim[peers[0]].client().monitor().input_delay_frames;
            line.extend_to(sim.now() - start, pacing.default_rate().duration_of(frames));
        }
    }
    sim.finish()?;
    Ok(line)
}

fn draw(end: Duration, lines: [(&str, RGBColor, Line); 3]) -> anyhow::Result<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (880, 380)).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(60)
            .build_cartesian_2d(0.0..end.as_secs_f64(), 0.0..420.0)?;
        let whole = |value: &f64| format!("{value:.0}");
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GREY.mix(0.2))
            .label_style(FONT)
            .x_label_formatter(&whole)
            .y_label_formatter(&whole)
            .x_desc("seconds")
            .y_desc("milliseconds")
            .draw()?;
        for (name, colour, line) in lines {
            let style = colour.stroke_width(2);
            chart
                .draw_series(LineSeries::new(line.0, style))?
                .label(name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        let mut legend = chart.configure_series_labels();
        legend.position(SeriesLabelPosition::UpperRight).background_style(WHITE);
        legend.label_font(FONT).draw()?;
        area.present()?;
    }
    Ok(svg)
}
