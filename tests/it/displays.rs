//! A game whose display refreshes at about the match's rate runs one frame a refresh.

use std::time::Duration;

use lockstep_client::{Entry, Options, Pacing, Rate};
use lockstep_testkit::{Conditions, PeerId, Sim};
use lockstep_tests::{Tally, millis, secs, sim};

use crate::story::under_both_pacings;

/// Each peer's display has the next rate of its pair.
const DISPLAYS_HZ: [[f64; 2]; 4] = [[59.94; 2], [60.0; 2], [60.05; 2], [59.94, 60.05]];

/// What one peer has drawn.
#[derive(Debug, Default)]
struct Drawn {
    calls: u32,
    /// The calls that ran no frame, or more than one.
    uneven_calls: u32,
    /// How far the motion from one call to the next has been from one frame, with interpolation.
    worst_step_error: f64,
}

/// Watches the calls of every peer for a minute.
fn watch(sim: &mut Sim<Tally>) -> Vec<Drawn> {
    let position = |sim: &Sim<Tally>, peer: PeerId| {
        let client = sim[peer].client();
        assert!((0.0..=1.0).contains(&client.interpolation()));
        (client.frame(), f64::from(client.interpolation()), sim.now())
    };
    let mut last = Vec::from_iter(sim.peers().map(|peer| position(sim, peer)));
    let mut drawn = Vec::from_iter(sim.peers().map(|_| Drawn::default()));
    for _ in 0..15_000 {
        sim.run(millis(4));
        for ((peer, last), drawn) in sim.peers().zip(&mut last).zip(&mut drawn) {
            let (frame, share, now) = position(sim, peer);
            if (frame, share) == (last.0, last.1) {
                continue;
            }
            // A call that moved nothing shows only in the time that has passed.
            let calls = ((now - last.2).as_secs_f64() * 60.0).round().max(1.0) as u32;
            let frames = frame.since(last.0);
            drawn.calls += calls;
            drawn.uneven_calls += calls - 1 + u32::from(frames != 1);
            let error = f64::from(frames) + share - last.1 - f64::from(calls);
            drawn.worst_step_error = drawn.worst_step_error.max(error.abs());
            *last = (frame, share, now);
        }
    }
    drawn
}

/// Plays a match at 60 Hz with a spectator, beside an offline game. All calls are up to 1 ms late.
fn check(pacing: Pacing, players: u8, paths: impl IntoIterator<Item = Conditions>) {
    let (mut worst_percent, mut worst_step_error) = (0_f64, 0_f64);
    let cases = paths.into_iter().flat_map(|path| DISPLAYS_HZ.map(|displays| (path, displays)));
    // Each seed starts the calls at other moments of a frame.
    for (seed, (path, displays_hz)) in (0..).zip(cases) {
        let mut sim = sim(seed, |session| {
            (session.pacing, session.players_per_session) = (pacing, players);
            session.sim_rate_hz = Some(Rate::new(60));
        });
        for _ in 0..players {
            sim.join(path);
        }
        sim.run(millis(300));
        sim.spectate(path);
        sim.enter(Entry::Offline, path, Options::default());
        for (peer, hz) in sim.peers().zip(displays_hz.into_iter().cycle()) {
            let refresh = Duration::from_secs_f64(1.0 / hz);
            sim[peer].set_call_interval(refresh).set_call_jitter(millis(1));
        }
        sim.run(secs(10));

        for (peer, drawn) in sim.peers().zip(watch(&mut sim)) {
            let percent = 100.0 * f64::from(drawn.uneven_calls) / f64::from(drawn.calls);
            let is_even = drawn.calls > 3590 && percent <= 0.3 && drawn.worst_step_error < 0.2;
            assert!(is_even, "{peer} at {displays_hz:?} Hz on {path:?}: {drawn:?}");
            worst_percent = worst_percent.max(percent);
            worst_step_error = worst_step_error.max(drawn.worst_step_error);
        }
    }
    println!("at worst {worst_percent:.2}% uneven calls, and a step {worst_step_error:.2} off");
}

#[test]
fn two_players_a_spectator_and_an_offline_game_run_one_frame_a_refresh() {
    under_both_pacings(|pacing| check(pacing, 2, [10, 40, 80, 125].map(Conditions::round_trip_ms)));
}

#[test]
fn four_players_on_paths_with_jitter_run_one_frame_a_refresh() {
    let path = |ms| Conditions::round_trip_ms(ms).jitter_ms(5);
    under_both_pacings(|pacing| check(pacing, 4, [25, 100].map(path)));
}
