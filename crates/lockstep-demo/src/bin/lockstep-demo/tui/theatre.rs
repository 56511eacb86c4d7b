//! A recorded match, which can be paused, sped up and wound both ways.

use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_client::{Frame, Marker, MarkerKind, Playback, PlaybackError, Rate, Slot};
use lockstep_demo::Round;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{LineGauge, Paragraph};

use super::floor::Floor;
use super::panel::{figure, frame_block, score_line};
use super::{Keys, Scene};
use lockstep_demo::printable;

const JUMP: Duration = Duration::from_secs(5);
const MAX_SPEED: u32 = 16;

#[derive(Debug)]
pub(crate) struct Theatre {
    playback: Playback<Round>,
    round: Round,
    speed: u32,
    /// When the next frame is due; none while paused.
    next_step: Option<Instant>,
    /// The first checksum that was not as recorded.
    mismatch: Option<Frame>,
}

impl Theatre {
    pub(crate) fn new(playback: Playback<Round>, round: Round) -> Self {
        Self { playback, round, speed: 1, next_step: Some(Instant::now()), mismatch: None }
    }

    fn rate(&self) -> Rate {
        self.playback.replay().match_info().rules.sim_rate_hz
    }

    fn pause_at(&mut self, frame: Frame) -> Result<()> {
        self.next_step = None;
        self.seek(frame)
    }

    /// A match that desynced is worth watching, so a mismatch is only noted.
    fn seek(&mut self, target: Frame) -> Result<()> {
        loop {
            match self.playback.seek(&mut self.round, target) {
                Err(PlaybackError::Mismatch { frame, .. }) => {
                    self.mismatch = self.mismatch.or(Some(frame))
                }
                outcome => return Ok(outcome?),
            }
        }
    }
}

impl Scene for Theatre {
    fn update(&mut self) -> Result<()> {
        let Some(due) = self.next_step.filter(|&due| due <= Instant::now()) else { return Ok(()) };
        self.next_step = Some(due + self.rate().period());
        self.seek(self.playback.frame() + self.speed)
    }

    fn press(&mut self, key: KeyCode) -> Result<()> {
        let (frame, jump) = (self.playback.frame(), self.rate().frames_in(JUMP));
        match key {
            KeyCode::Char(' ') => self.next_step = self.next_step.is_none().then(Instant::now),
            KeyCode::Char('+' | '=') => self.speed = (self.speed * 2).min(MAX_SPEED),
            KeyCode::Char('-' | '_') => self.speed = self.speed.div_ceil(2),
            KeyCode::Char('<' | ',') => self.pause_at(frame - 1)?,
            KeyCode::Char('>' | '.') => self.pause_at(frame + 1)?,
            KeyCode::Left => self.seek(frame - jump)?,
            KeyCode::Right => self.seek(frame + jump)?,
            KeyCode::Home => self.seek(Frame::ZERO)?,
            KeyCode::End => self.seek(Frame::MAX)?,
            _ => {}
        }
        Ok(())
    }

    fn draw_floor(&self, frame: &mut ratatui::Frame<'_>, area: Rect) {
        frame.render_widget(Floor { arena: self.round.arena(), own: None }, area);
    }

    fn draw_panel(&self, frame: &mut ratatui::Frame<'_>, area: Rect) {
        let (replay, at) = (self.playback.replay(), self.playback.frame());
        let (first, end) = (replay.first_frame(), replay.end_frame());
        let mut lines = vec![
            figure("frame", format!("{at} of {end}")),
            figure("speed", self.next_step.map_or("paused".into(), |_| format!("{}x", self.speed))),
            figure(
                "verified",
                format!(
                    "{} of {} checksums",
                    self.playback.verified_checksums(),
                    replay.checkpoints().len()
                ),
            ),
        ];
        lines.extend(
            self.mismatch.map(|frame| Line::from(format!("desync at frame {frame}")).red()),
        );
        lines.extend(
            replay.is_cut_short().then(|| Line::from("the recording was cut short").yellow()),
        );
        let winner = replay.outcome().and_then(|outcome| Round::winner(&outcome.bytes));
        lines.extend(winner.map(|slot| figure("winner", format!("P{slot}"))));
        lines.extend([Line::default(), Line::from("slot paint").dim()]);
        let arena = self.round.arena();
        lines.extend(Slot::all(arena.players().len()).map(|slot| score_line(slot, arena)));
        lines.push(Line::default());
        let passed = replay.markers().iter().rev().filter(|marker| marker.frame <= at);
        lines.extend(passed.filter_map(marker_line).take(area.height.into()));

        let block = frame_block(format!(
            "replay, {} at {} Hz",
            replay.match_info().rules.pacing,
            self.rate().hz()
        ));
        let [gauge, text] = block
            .inner(area)
            .layout(&Layout::vertical([Constraint::Length(2), Constraint::Fill(1)]));
        let ratio = f64::from(at.since(first)) / f64::from(end.since(first).max(1));
        let styled = LineGauge::default()
            .filled_style(Style::new().cyan())
            .unfilled_style(Style::new().dark_gray());
        frame.render_widget(block, area);
        frame.render_widget(styled.ratio(ratio), gauge);
        frame.render_widget(Paragraph::new(lines), text);
    }

    fn keys(&self) -> [Keys; 2] {
        [
            vec![("space", "pause"), ("- +", "speed"), ("q", "quit")],
            vec![("← →", "5 seconds"), ("< >", "one frame"), ("home end", "either end")],
        ]
    }
}

fn marker_line(marker: &Marker) -> Option<Line<'static>> {
    let text = match &marker.kind {
        MarkerKind::Paused { by, .. } => format!("P{by} has paused"),
        MarkerKind::Unpaused { .. } => "the pause is over".into(),
        MarkerKind::SpeedChanged { percent, .. } => format!("the speed is {percent}%"),
        MarkerKind::PlayerKicked { slots, .. } => format!("P{} was kicked", slots.first()?),
        MarkerKind::Message { from, bytes, .. } => format!("P{from}: {}", printable(bytes)),
        _ => return None,
    };
    Some(Line::from_iter([format!("{:>5} ", marker.frame).dim(), text.into()]))
}
