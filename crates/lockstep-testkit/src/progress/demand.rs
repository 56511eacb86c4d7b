//! What is demanded for one member while the faults last, and whether a window has met it.

use std::time::Duration;

use lockstep_client::{Event, Frame, Game, Pacing, Phase, Status};

use super::WINDOW;
use super::fitness::{Fitness, turnaround};
use super::scene::{Member, Scene};
use crate::Violation;

/// A member in live play is at most this far behind the relay, beside what its path and the input
/// delay account for.
const LIVE_LAG: Duration = Duration::from_secs(2);
const LIVE_LAG_FRAMES: u32 = 16;
const FULL_SPEED_PERCENT: u32 = 90;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Demand {
    /// The relay has let it in.
    Admitted,
    /// The match moves, and the member moves with it.
    Live,
    /// No player is left, and the spectator has seen every frame and has been told.
    SawTheStop,
    /// Most of its frames have its own input.
    InputCounts,
    /// The commands that it had sent when the watch began have been published.
    CommandsRun,
    FullSpeed,
    /// Its input delay is no longer than the paths need, and no shorter than the session's.
    RightDelay,
}

/// What one window showed of a member.
#[derive(Debug, Clone, Copy)]
pub(super) struct Window {
    /// Where the member and its match were at the start.
    pub(super) confirmed: Frame,
    pub(super) complete: Frame,
    /// How many of its commands are overdue at the end.
    pub(super) waiting_commands: usize,
}

impl Demand {
    pub(super) const ALL: [Self; 7] = [
        Self::Admitted,
        Self::Live,
        Self::SawTheStop,
        Self::InputCounts,
        Self::CommandsRun,
        Self::FullSpeed,
        Self::RightDelay,
    ];

    /// How many windows in a row must meet it. One could fall between two long stalls.
    pub(super) fn windows(self) -> u32 {
        if self == Self::FullSpeed { 3 } else { 1 }
    }

    pub(super) fn applies<G: Game>(self, scene: &Scene<'_, G>, member: &Member<'_, G>) -> bool {
        let (fitness, plays) = (member.fitness, !member.peer.client.is_spectating());
        match self {
            // A spectator cannot get in while no player brings the match back after a crash.
            Self::Admitted => fitness >= Fitness::Able && (plays || scene.has_started),
            Self::Live => fitness >= Fitness::Able && scene.can_advance(),
            Self::SawTheStop => {
                fitness >= Fitness::Able && scene.has_started && scene.players().next().is_none()
            }
            Self::InputCounts | Self::CommandsRun => {
                plays && fitness >= Fitness::Sound && scene.can_advance()
            }
            Self::FullSpeed => plays && fitness == Fitness::Swift && scene.can_run_at_full_speed(),
            Self::RightDelay => {
                Self::FullSpeed.applies(scene, member) && scene.highest_delay(member).is_some()
            }
        }
    }

    pub(super) fn judge<G: Game>(
        self,
        scene: &Scene<'_, G>,
        member: &Member<'_, G>,
        window: Window,
    ) -> Result<(), Violation> {
        let (peer, client) = (member.id, &member.peer.client);
        let ran = client.confirmed_frame().since(window.confirmed);
        let stuck = || {
            let state = format!("the match is at {}; {:?}", scene.complete(), client.monitor());
            Violation::Stuck { peer, state }
        };
        let require = |holds: bool, violation| if holds { Ok(()) } else { Err(violation) };
        match self {
            Self::Admitted => match client.phase() {
                Phase::Connecting | Phase::Reconnecting => Err(stuck()),
                _ => Ok(()),
            },
            Self::Live => (ran > 0 && is_live(scene, member)).then_some(()).ok_or_else(stuck),
            Self::SawTheStop => {
                let has_all = client.confirmed_frame() >= scene.complete();
                (has_all && knows_of_stop(member)).then_some(()).ok_or_else(stuck)
            }
            Self::InputCounts => {
                let percent = own_input_percent(scene, member, window.complete);
                require(percent >= 50, Violation::InputIgnored { peer, percent })
            }
            Self::CommandsRun => {
                let commands = window.waiting_commands;
                require(commands == 0, Violation::CommandsHeld { peer, commands })
            }
            Self::FullSpeed => {
                let rate = client.monitor().rate.unwrap_or(scene.rules.sim_rate_hz);
                let percent = (ran + 1) * 100 / rate.frames_in(WINDOW);
                require(percent >= FULL_SPEED_PERCENT, Violation::Slowed { peer, percent })
            }
            Self::RightDelay => {
                let follows_session = scene.rules.pacing == Pacing::RunAhead
                    || client.choices().input_delay_frames.is_none();
                let lowest = if follows_session { scene.rules.first_delay_frames() } else { 0 };
                let right = lowest..=scene.highest_delay(member).unwrap_or(u32::MAX);
                let frames = client.monitor().input_delay_frames;
                require(right.contains(&frames), Violation::WrongDelay { peer, frames })
            }
        }
    }
}

fn is_live<G: Game>(scene: &Scene<'_, G>, Member { peer, .. }: &Member<'_, G>) -> bool {
    let delay_ms = scene.config.session.spectator_delay_ms;
    let delay =
        Duration::from_millis(if peer.client.is_spectating() { delay_ms.into() } else { 0 });
    let lag = LIVE_LAG + delay + turnaround(peer) + peer.conditions.longest_queue();
    let players = peer.client.monitor().players;
    let longest_delay = players.iter().map(|it| it.input_delay_frames).max().unwrap_or(0);
    peer.client.phase() == Phase::Running
        && scene.complete().since(peer.client.confirmed_frame())
            <= scene.rules.sim_rate_hz.frames_covering(lag) + LIVE_LAG_FRAMES + longest_delay
}

fn knows_of_stop<G: Game>(member: &Member<'_, G>) -> bool {
    let mut news = member.peer.events().iter().rev().filter_map(|(_, event)| match event {
        Event::PlayStopped => Some(true),
        Event::PlayResumed => Some(false),
        _ => None,
    });
    news.next().unwrap_or(false)
}

/// The share of the frames since `from` on which the member's own input was published.
fn own_input_percent<G: Game>(scene: &Scene<'_, G>, member: &Member<'_, G>, from: Frame) -> u32 {
    let Some(history) = scene.history else { return 0 };
    let (until, seat) = (history.complete(), member.peer.client.slot());
    let (from, mut own) = (from.max(history.start()).min(until), 0);
    history.reader(from).read(history, until, |slot, _, input| {
        own += u32::from(Some(slot) == seat && input.status() == Status::Present);
    });
    own * 100 / until.since(from).max(1)
}
