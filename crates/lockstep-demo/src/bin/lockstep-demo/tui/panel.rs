//! The panel beside a live match: the client's monitor, the recent rollbacks and the latest events.

use std::collections::VecDeque;

use lockstep_client::{
    DirectPath, Event, Frame, Holdup, Monitor, Pacing, Pass, Phase, PlayerStats, Slot, Status,
};
use lockstep_demo::Arena;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, RenderDirection, Sparkline};

use super::floor::figure_colour;
use crate::connect::Network;

/// Each bar of the graph is the deepest rollback among this many frames.
const BAR_FRAMES: u32 = 6;
const MAX_BARS: usize = 64;
const MAX_LOG_LINES: usize = 16;
const MAX_PLAYER_LINES: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Panel {
    /// Newest first, like `log`.
    bars: VecDeque<u64>,
    /// The frames run again since the last new one.
    depth: u64,
    log: VecDeque<(Frame, String)>,
}

impl Panel {
    pub(super) fn note_pass(&mut self, pass: Pass) {
        if pass.resimulated {
            self.depth += 1;
        } else {
            self.depth = 0;
            if pass.frame.0.is_multiple_of(BAR_FRAMES) {
                self.bars.push_front(0);
                self.bars.truncate(MAX_BARS);
            }
        }
        if let Some(bar) = self.bars.front_mut() {
            *bar = self.depth.max(*bar);
        }
    }

    pub(super) fn note_event(&mut self, frame: Frame, event: &Event) {
        let text = match event {
            Event::Started => "the match is on".into(),
            Event::RunAheadChanged { run_ahead_frames, .. } => {
                format!("run-ahead is {run_ahead_frames}")
            }
            Event::PeerLeft { slot, .. } => format!("P{slot} is away"),
            Event::PeerReturned { slot, .. } => format!("P{slot} is back"),
            Event::SeatReleased { slot, .. } => format!("P{slot} has left"),
            Event::Reconnecting => "the relay is silent".into(),
            Event::Reconnected => "reconnected".into(),
            Event::RelayChanged { .. } => "moved to another relay".into(),
            Event::DirectPathChanged { slot, path: DirectPath::Open, .. } => {
                format!("P{slot} is direct")
            }
            Event::DirectPathChanged { slot, .. } => format!("P{slot} is relayed"),
            Event::Desync { frame, .. } => format!("desync at {frame}"),
            Event::ResumedFromSnapshot { frame, .. } => format!("snapshot of {frame}"),
            Event::ResyncFailed => "the resync failed".into(),
            Event::PlayerJoined { slot, .. } => format!("P{slot} has joined"),
            Event::Paused { by, .. } => format!("P{by} has paused"),
            Event::Unpaused { .. } => "the pause is over".into(),
            Event::SpeedChanged { percent, .. } => format!("the speed is {percent}%"),
            Event::MatchEnded { .. } => "the match is over".into(),
            _ => return,
        };
        self.log(frame, text);
    }

    pub(super) fn log(&mut self, frame: Frame, text: String) {
        self.log.push_front((frame, text));
        self.log.truncate(MAX_LOG_LINES);
    }

    /// `network` is `None` in an offline match.
    pub(super) fn draw(
        &self,
        frame: &mut ratatui::Frame<'_>,
        area: Rect,
        monitor: &Monitor,
        arena: &Arena,
        network: Option<Network>,
    ) {
        let pacing = monitor.run_ahead_frames.map_or(Pacing::Rollback, |_| Pacing::RunAhead);
        let block = frame_block(match (network, monitor.phase) {
            (None, _) => "offline".into(),
            (_, Phase::Connecting) => "connecting".into(),
            (_, Phase::Lobby) => "waiting for players".into(),
            (_, Phase::CatchingUp) => "catching up".into(),
            (_, Phase::Reconnecting) => "reconnecting".into(),
            (_, Phase::Paused) => "paused".into(),
            (_, Phase::Over) => "over".into(),
            (_, Phase::Leaving | Phase::Ended) => "ended".into(),
            _ => format!("{pacing} at {} Hz", monitor.rate.map_or(0, |rate| rate.hz())),
        });
        let figures = figures(monitor, network);
        let mut rest = vec![Line::from("slot paint    trip delay").dim()];
        rest.extend(
            monitor
                .players
                .iter()
                .take(MAX_PLAYER_LINES)
                .map(|it| player_line(it, arena, monitor.phase)),
        );
        rest.push(Line::default());
        rest.extend(
            self.log
                .iter()
                .map(|(frame, text)| Line::from_iter([format!("{frame:>5} ").dim(), text.into()])),
        );

        let rows =
            [Constraint::Length(figures.len() as u16), Constraint::Length(2), Constraint::Fill(1)];
        let [top, graph, bottom] = block.inner(area).layout(&Layout::vertical(rows));
        let bars =
            Sparkline::default().data(&self.bars).max(monitor.max_prediction_frames.max(1).into());
        frame.render_widget(block, area);
        frame.render_widget(Paragraph::new(figures), top);
        frame.render_widget(
            bars.direction(RenderDirection::RightToLeft).fg(Color::Indexed(215)),
            graph,
        );
        frame.render_widget(Paragraph::new(rest), bottom);
    }
}

pub(super) fn frame_block(title: String) -> Block<'static> {
    Block::bordered()
        .border_type(BorderType::Rounded)
        .padding(Padding::horizontal(1))
        .title(format!(" {title} "))
}

pub(super) fn figure(name: &str, value: impl ToString) -> Line<'static> {
    Line::from_iter([format!("{name:<11}").dim(), value.to_string().into()])
}

pub(super) fn score_line(slot: Slot, arena: &Arena) -> Line<'static> {
    Line::from(format!("P{:<3} {:>5}", slot.index(), arena.score(slot)).fg(figure_colour(slot)))
}

fn figures(monitor: &Monitor, network: Option<Network>) -> Vec<Line<'static>> {
    let Monitor { engine, network: link, last_checkpoint, .. } = monitor;
    let trip = link
        .round_trip
        .map(|trip| format!("{} ms, {}% loss", trip.as_millis(), link.incoming_loss_percent));
    vec![
        figure("frame", monitor.frame),
        figure("confirmed", monitor.confirmed_frame),
        figure("checksum", last_checkpoint.map_or("-".into(), |it| it.checksum.to_string())),
        figure(
            "simulated",
            network.map_or("-".into(), |it| format!("{} ms, {}% loss", it.latency, it.loss)),
        ),
        figure("measured", trip.unwrap_or("-".into())),
        figure("delay", format!("{} frames", monitor.input_delay_frames)),
        figure("stalled", format!("{} frames", monitor.stalled_frames)),
        figure(
            "rollback",
            format!("{} deep, {} in all", engine.last_rollback_frames, engine.rollbacks),
        ),
    ]
}

fn player_line(player: &PlayerStats, arena: &Arena, phase: Phase) -> Line<'static> {
    let state = match player.status {
        // The relay closes every slot at the end, although its player may stay for a rematch.
        _ if phase == Phase::Over && player.is_connected => "",
        _ if phase == Phase::Lobby && !player.is_connected => "",
        Status::Gone => "gone",
        _ if !player.is_connected => "away",
        Status::Substituted => "late",
        _ if player.holdup != Holdup::None => player.holdup.name(),
        _ if player.is_local => "here",
        _ if player.direct_round_trip.is_some() => "p2p",
        _ => "",
    };
    let trip = player.direct_round_trip.unwrap_or(player.round_trip);
    let (trip_ms, delay) = (trip.as_millis(), player.input_delay_frames);
    score_line(player.slot, arena) + Span::from(format!(" {trip_ms:>4} ms {delay:>5} {state}"))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use lockstep_client::{Checkpoint, Checksum};
    use lockstep_testkit::{Conditions, Config, Sim};
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;

    use super::*;
    use crate::tui::{Floor, MIN_COLUMNS};

    #[test]
    fn the_panel_shows_the_monitor() {
        let mut sim = Sim::new(1, Config::default(), Arena::default, |_| Default::default());
        let [peer, _] = [(); 2].map(|()| sim.join(Conditions::round_trip_ms(40)));
        sim.run(Duration::from_secs(3));
        let (mut monitor, arena) = (sim[peer].client().monitor(), sim[peer].game());
        (monitor.frame, monitor.confirmed_frame) = (Frame(1234), Frame(1229));
        (monitor.input_delay_frames, monitor.engine.last_rollback_frames) = (3, 7);
        monitor.network.round_trip = Some(Duration::from_millis(81));
        monitor.players[1].round_trip = Duration::from_millis(142);
        let checksum = Checksum(0x0123_4567_89ab_cdef);
        monitor.last_checkpoint = Some(Checkpoint { frame: Frame(1200), checksum });

        // The room that the panel gets in the smallest terminal.
        let (columns, rows) = (MIN_COLUMNS - Floor::COLUMNS, Floor::ROWS);
        let mut terminal = Terminal::new(TestBackend::new(columns, rows)).unwrap();
        let network = Some(Network::default());
        terminal.draw(|it| Panel::default().draw(it, it.area(), &monitor, arena, network)).unwrap();

        let screen = terminal.backend().to_string();
        let words = screen.split_whitespace().collect::<Vec<_>>().join(" ");
        for shown in [
            "frame 1234",
            "confirmed 1229",
            "delay 3 frames",
            "rollback 7 deep",
            "measured 81 ms",
            "142 ms",
            "checksum 0123456789abcdef",
        ] {
            assert!(words.contains(shown), "no {shown:?} in\n{screen}");
        }
    }
}
