//! Helpers for scenarios in which peers join, leave and fail.

use std::sync::Arc;
use std::time::Duration;

use lockstep_client::{Error, Event, Frame, Game, Pacing, Phase, RefusalReason, Slot};
use lockstep_server::{Config, SessionConfig};
use lockstep_testkit::{Conditions, Peer, PeerId, Rng, Sim};
use lockstep_tests::{Tally, events, play, secs};

/// What [`diverge`] adds to the first count of commands.
pub(crate) const FLAW: u32 = 1_000_000;

/// The times at which a peer has had events that match a pattern.
macro_rules! times {
    ($peer:expr, $pattern:pat $(if $guard:expr)?) => {
        $peer
            .events()
            .iter()
            .filter(|(_, event)| matches!(event, $pattern $(if $guard)?))
            .map(|(time, _)| *time)
            .collect::<Vec<_>>()
    };
}

/// How many of a peer's events match a pattern.
macro_rules! count {
    ($($arguments:tt)+) => { $crate::story::times!($($arguments)+).len() };
}

pub(crate) use {count, times};

pub(crate) fn under_both_pacings(story: impl Fn(Pacing)) {
    for pacing in [Pacing::Rollback, Pacing::RunAhead] {
        println!("under {pacing}");
        story(pacing);
    }
}

/// An ordinary path to the relay.
pub(crate) fn path() -> Conditions {
    Conditions::round_trip_ms(40)
}

/// Lets the others play on when one player falls silent.
pub(crate) fn substitute(session: &mut SessionConfig) {
    session.input_substitution_grace_frames = 12;
}

/// A session of `N` players with snapshots on, whose state has `bytes` that do not compress.
pub(crate) fn padded_players<const N: usize>(
    bytes: usize,
    change: impl FnOnce(&mut Config),
) -> (Sim<Tally>, [PeerId; N]) {
    let mut config = Config::default();
    config.session.players_per_session = N as u8;
    config.session.snapshot_late_join = true;
    change(&mut config);
    let mut rng = Rng::new(1);
    let padding = Arc::new((0..bytes).map(|_| rng.below(256) as u8).collect());
    let game = Tally { padding, ..Tally::default() };
    let mut sim = Sim::new(1, config, move || game.clone(), play);
    let peers = [(); N].map(|()| sim.join(path()));
    (sim, peers)
}

/// Runs until a peer plays or watches the live match, and returns how long that took.
#[track_caller]
pub(crate) fn until_running<G: Game>(sim: &mut Sim<G>, peer: PeerId, limit: Duration) -> Duration {
    let took = sim.run_until(limit, |sim| sim[peer].client().phase() == Phase::Running);
    took.unwrap_or_else(|| panic!("{:?} is not running after {limit:?}", sim[peer]))
}

/// Corrupts a peer's state, again if a rollback undoes it, until the flaw has been confirmed.
pub(crate) fn diverge(sim: &mut Sim<Tally>, peer: PeerId) {
    diverge_by(sim, peer, |game| game);
}

/// [`diverge`] for a game that has a [`Tally`] in it.
pub(crate) fn diverge_by<G: Game + Clone>(
    sim: &mut Sim<G>,
    peer: PeerId,
    tally: fn(&mut G) -> &mut Tally,
) {
    let is_flawed = |sim: &Sim<G>| tally(&mut sim[peer].game().clone()).commands[0] >= FLAW;
    while !is_flawed(sim) {
        let frame = sim[peer].client().frame();
        sim[peer].corrupt(|game| tally(game).commands[0] += FLAW);
        sim.run_until(secs(5), |sim| confirmed(&sim[peer]) > frame).unwrap();
    }
}

pub(crate) fn confirmed<G: Game>(peer: &Peer<G>) -> Frame {
    peer.client().confirmed_frame()
}

pub(crate) fn slot<G: Game>(peer: &Peer<G>) -> Slot {
    peer.client().slot().unwrap()
}

/// Why the relay turned a peer away. The event, the error and the printed text must all say so.
pub(crate) fn refusal<G: Game>(peer: &Peer<G>) -> Option<RefusalReason> {
    let Some(error @ Error::Refused(refusal)) = peer.error() else { return None };
    assert_eq!(count!(peer, Event::Refused { refusal: told, .. } if told == refusal), 1);
    assert!(refusal.detail.contains(' '), "{refusal:?} has no sentence");
    assert!(error.to_string().contains(&format!("{}: {}", refusal.reason, refusal.detail)));
    assert_eq!(peer.client().phase(), Phase::Ended);
    Some(refusal.reason)
}

/// The seats that a peer has seen released, each with its frame.
pub(crate) fn releases<G: Game>(peer: &Peer<G>) -> Vec<(Slot, Frame)> {
    events(peer, |event| match *event {
        Event::SeatReleased { slot, frame, .. } => Some((slot, frame)),
        _ => None,
    })
}

/// Finishes the simulation, in which these peers must still be in the match. Others may have failed.
#[track_caller]
pub(crate) fn finish_with<G: Game>(sim: &mut Sim<G>, peers: impl IntoIterator<Item = PeerId>) {
    let peers = Vec::from_iter(peers);
    for other in Vec::from_iter(sim.peers().filter(|peer| !peers.contains(peer))) {
        sim[other].take_error();
    }
    sim.finish().unwrap();
    for peer in peers {
        assert_eq!(sim[peer].client().phase(), Phase::Running, "{peer}: {:?}", sim[peer]);
    }
}
