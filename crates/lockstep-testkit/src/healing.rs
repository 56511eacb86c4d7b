//! What counts as full speed once the network has healed, and how long a match may take to get there.

use std::time::Duration;

use lockstep_client::{Event, Frame, Game, MatchInfo, Pacing, Phase, Status};

use crate::check::excuses::{LOBBY_HOLD, RETURN_WINDOW};
use crate::host::Host;
use crate::{Conditions, Peer};

/// What every path is healed to, and how often every client is then called.
const ROUND_TRIP_MS: u32 = 4;
const CALL_INTERVAL: Duration = Duration::from_millis(4);
/// Calls this far apart cost less, and are enough for games that can wait a few times as long for input.
const LAZY_CALL_INTERVAL: Duration = Duration::from_millis(16);
/// A game with neither input delay nor prediction needs a round trip for each frame. Above this rate it
/// gets a path without latency, and calls this often.
const EAGER_RATE_HZ: u32 = 100;
const EAGER_CALL_INTERVAL: Duration = Duration::from_millis(1);
/// Speed is measured over this long.
pub(crate) const WINDOW: Duration = Duration::from_secs(2);

// The checker has its own copy of the product's times, so that a change there cannot widen its limits.

/// The time for clients to reconnect and for their delays to adjust.
const RECONNECT_TIME: Duration = Duration::from_secs(5);
/// A restarted relay waits this many times `recovery_wait_ms` for a minority of the players.
const MINORITY_WAITS: u32 = 3;
/// A state gets from a donor to a joiner over healed paths at no less than this rate.
const STATE_BYTES_PER_SECOND: f64 = 500_000.0;
/// A client that has lost the relay tries this much longer than its seat is held.
const RECONNECT_MARGIN: Duration = Duration::from_secs(10);
/// A lowered rate is held for this long, and then rises by a tenth at each of these steps.
const RATE_HOLD: Duration = Duration::from_secs(15 + 6);
const RATE_STEP: Duration = Duration::from_secs(3);
/// Checksums that are further apart than this are not waited for.
const MAX_CHECKSUM_WAIT: Duration = Duration::from_secs(60);

/// The path, and the time between calls, with which every match can run at full speed.
pub(crate) fn path_and_calls<G: Game>(peers: &[Peer<G>]) -> (Conditions, Duration) {
    let can_wait = |peer: &Peer<G>| {
        let (client, monitor) = (peer.client(), peer.client().monitor());
        let Some(MatchInfo { rules, .. }) = client.match_info() else { return false };
        let frames = match rules.pacing {
            Pacing::RunAhead => rules.max_frames_ahead.min(64) / 2,
            _ => monitor.max_prediction_frames,
        };
        client.choices().max_frames_per_call.is_none()
            && client.speed_percent() <= 100
            && (client.is_spectating()
                || rules.sim_rate_hz.duration_of(frames) >= LAZY_CALL_INTERVAL * 6)
    };
    let cannot_wait = |peer: &Peer<G>| {
        let (client, monitor) = (peer.client(), peer.client().monitor());
        client.match_info().is_some_and(|MatchInfo { rules, .. }| {
            !client.is_spectating()
                && rules.sim_rate_hz.at_speed(client.speed_percent()).hz() > EAGER_RATE_HZ
                && monitor.max_prediction_frames == 0
                && monitor.input_delay_frames.min(rules.first_delay_frames()) == 0
        })
    };
    let mut active = peers.iter().filter(|peer| peer.is_active());
    if active.clone().any(cannot_wait) {
        return (Conditions::round_trip_ms(0), EAGER_CALL_INTERVAL);
    }
    let interval = if active.all(can_wait) { LAZY_CALL_INTERVAL } else { CALL_INTERVAL };
    (Conditions::round_trip_ms(ROUND_TRIP_MS), interval)
}

/// Where a peer stood at the start of a window.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Mark {
    is_active: bool,
    is_awake: bool,
    phase: Phase,
    confirmed: Frame,
}

impl Mark {
    pub(crate) fn of<G: Game>(peer: &Peer<G>, now: Duration) -> Self {
        let client = peer.client();
        Self {
            is_active: peer.is_active(),
            is_awake: !peer.machine.is_paused(now),
            phase: client.phase(),
            confirmed: client.confirmed_frame(),
        }
    }

    /// Whether the peer has run the whole window at nearly its rate, or had a cause to end before it.
    pub(crate) fn is_settled<G: Game>(self, peer: &Peer<G>) -> bool {
        if !self.is_active {
            return has_cause_to_end(peer);
        }
        let Some(info) = peer.client().match_info().filter(|_| self.is_awake) else { return false };
        let monitor = peer.client().monitor();
        // A newcomer's first frame is published well ahead of the match.
        let is_present =
            monitor.players.iter().all(|it| !it.is_local || it.status == Status::Present)
                && peer.record.first_input.is_none_or(|first| first <= self.confirmed);
        let (ran, speed) =
            (monitor.confirmed_frame.since(self.confirmed), peer.client().speed_percent());
        if self.phase == monitor.phase && is_waiting_by_choice(peer) {
            return true;
        }
        (self.phase, monitor.phase) == (Phase::Running, Phase::Running)
            && is_present
            && ran + 1 >= info.rules.sim_rate_hz.at_speed(speed).frames_in(WINDOW) * 19 / 20
    }
}

/// Whether only the players can move the peer's session on: it is paused, or between two matches, or in
/// a lobby that waits for its host or for a player to be ready.
pub(crate) fn is_waiting_by_choice<G: Game>(peer: &Peer<G>) -> bool {
    let client = peer.client();
    let (Some(roster), Some(info)) = (client.roster(), client.match_info()) else { return false };
    let is_all_there = roster.players.iter().all(|it| it.is_connected);
    match client.phase() {
        Phase::Paused | Phase::Over => true,
        Phase::Lobby => {
            let is_full = roster.players.len() == info.rules.players();
            let is_due = roster.is_starting || (is_full && !info.policy().lobby);
            is_all_there && !(is_due && roster.players.iter().all(|it| it.is_ready))
        }
        _ => false,
    }
}

/// Whether the test ended the peer, or it reported an error or the match's end. Those are checked apart.
fn has_cause_to_end<G: Game>(peer: &Peer<G>) -> bool {
    let saw_the_end = peer.events().iter().any(|(_, it)| matches!(it, Event::MatchEnded { .. }));
    peer.is_killed || peer.record.leave.is_some() || peer.record.has_failed || saw_the_end
}

/// How long full speed must last: two windows, so that what was under way in the first is confirmed,
/// and long enough for a corrupted peer to reach a checksum.
pub(crate) fn settling_time<G: Game>(peers: &[Peer<G>]) -> Duration {
    let corrupted = peers.iter().filter(|peer| peer.record.is_corrupted());
    let rules = corrupted.filter_map(|peer| Some(&peer.client().match_info()?.rules));
    let intervals = rules.map(|it| it.sim_rate_hz.duration_of(it.checksum_interval_frames));
    WINDOW + intervals.filter(|&it| it <= MAX_CHECKSUM_WAIT).fold(WINDOW, Duration::max)
}

/// How long the session's limit on bytes still holds a peer's commands back.
pub(crate) fn command_time<G: Game>(peer: &Peer<G>) -> Duration {
    let client = peer.client();
    let Some(MatchInfo { rules, .. }) = client.match_info().filter(|_| peer.is_active()) else {
        return Duration::ZERO;
    };
    let second = Duration::from_secs(1);
    let last_frame = peer.record.commands.iter().fold(Frame::ZERO, |free_from, command| {
        let time = second * command.bytes.len() as u32 / rules.commands.bytes_per_second.max(1);
        free_from.max(command.published) + rules.sim_rate_hz.frames_in(time)
    });
    rules.sim_rate_hz.at_speed(client.speed_percent()).duration_of(last_frame.since(client.frame()))
}

/// How long the peers may take to reach full speed, for what is outstanding now. The match had
/// `frames` when the network healed.
pub(crate) fn allowance<G: Game>(host: &Host, peers: &[Peer<G>], frames: u32) -> Duration {
    let ms = |ms: u32| Duration::from_millis(ms.into());
    let (config, session) = (&host.config, &host.config.session);
    let active = peers.iter().filter(|peer| peer.is_active());
    let own = active.map(|peer| {
        let loading = if is_loading(peer) { ms(session.load_timeout_ms) } else { Duration::ZERO };
        let delay = if peer.client().is_spectating() { session.spectator_delay_ms } else { 0 };
        // After a crash, one who holds nothing of its match waits for a player who does.
        let is_empty_handed = peer.client().is_spectating() || !peer.client().is_running();
        let returning = if is_empty_handed && (host.has_restarted() || host.has_second()) {
            RETURN_WINDOW
        } else {
            Duration::ZERO
        };
        let has_roster = peer.client().roster().is_some();
        let held =
            if has_roster && !peer.client().is_running() { LOBBY_HOLD } else { Duration::ZERO };
        loading
            + held
            + returning
            + ms(delay)
            + catch_up_time(peer, frames)
            + speed_up_time(peer)
            + wait_for_seats(host, peer, peers)
    });
    RECONNECT_TIME
        + ms(config.limits.link_timeout_ms)
        + ms(session.recovery_wait_ms) * MINORITY_WAITS
        + ms(session.start_delay_ms)
        + own.max().unwrap_or_default()
}

pub(crate) fn is_loading<G: Game>(peer: &Peer<G>) -> bool {
    peer.client().phase() == Phase::Lobby
        && peer.events().iter().any(|(_, it)| matches!(it, Event::WaitingForLoad { .. }))
}

/// The time to fetch a state, and to run the match from its start at 250 frames a second.
fn catch_up_time<G: Game>(peer: &Peer<G>, frames: u32) -> Duration {
    let mut state = Vec::new();
    peer.game().write_state(&mut state);
    CALL_INTERVAL * frames + Duration::from_secs_f64(state.len() as f64 / STATE_BYTES_PER_SECOND)
}

/// The time for a match that has slowed down for one machine to return to its rate.
fn speed_up_time<G: Game>(peer: &Peer<G>) -> Duration {
    let (Some(info), Some(rate)) = (peer.client().match_info(), peer.client().monitor().rate)
    else {
        return Duration::ZERO;
    };
    let rates = std::iter::successors(Some(rate.hz()), |hz| Some((hz * 11 / 10).max(hz + 1)));
    match rates.take_while(|&hz| hz < info.rules.sim_rate_hz.hz()).count() {
        0 => Duration::ZERO,
        steps => RATE_HOLD + RATE_STEP * steps as u32,
    }
}

/// The time for a seat to run out, if the peer has to wait for one that no process plays any more.
fn wait_for_seats<G: Game>(host: &Host, peer: &Peer<G>, peers: &[Peer<G>]) -> Duration {
    let Some(info) = peer.client().match_info().filter(|_| peer.client().is_running()) else {
        return Duration::ZERO;
    };
    let members = peers.iter().filter(|it| it.is_active() && it.record.leave.is_none());
    let members = members.filter(|it| it.client().match_info().is_some_and(|it| it.id == info.id));
    let played: Vec<_> = members.flat_map(|it| it.client().slots()).collect();
    let slots = peer.client().monitor().players;
    let is_held = slots.iter().any(|it| it.status != Status::Gone && !played.contains(&it.slot));
    let hold = Duration::from_millis(info.rules.seat_hold_ms.into());
    // With substitution, the match goes on for as long as anyone plays, unless it may be at another relay.
    if is_held && host.has_second() {
        hold.max(RETURN_WINDOW) + RECONNECT_MARGIN
    } else if is_held && (!info.rules.substitutes() || played.is_empty()) {
        hold + RECONNECT_MARGIN
    } else {
        Duration::ZERO
    }
}
