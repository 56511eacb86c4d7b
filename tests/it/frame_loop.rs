//! A call to run frames: how many it runs, how it reads input, and how it works offline.

use lockstep_client::{ByClone, Entry, Game, Options, Pacing, Step};
use lockstep_server::Config;
use lockstep_testkit::{Conditions, PeerId, Sim};
use lockstep_tests::{Tally, millis, players, secs, sim};
use serde::{Deserialize, Serialize};

use crate::gauge::{call_at, measure};

/// The most frames that one call ran, during a second.
fn longest_call(sim: &mut Sim<Tally>, peer: PeerId) -> u32 {
    let calls = (0..1000).map(|_| {
        let before = sim[peer].client().frame();
        sim.run(millis(1));
        sim[peer].client().frame().since(before)
    });
    calls.max().unwrap()
}

#[test]
fn a_call_runs_as_many_frames_as_the_game_allows_or_else_for_a_limited_time() {
    let capped = |frames| Options::default().max_frames_per_call(frames);
    for (options, frame_cost, limit) in [
        (capped(4), 0, 4),
        (capped(9), 0, 9),
        (Options::default(), 1, 10),
        (Options::default(), 8, 4),
    ] {
        let mut sim = sim(1, |session| session.input_substitution_grace_frames = 10);
        let late = sim.join_with(Conditions::round_trip_ms(40), options);
        sim.join(Conditions::round_trip_ms(40));
        sim.run(secs(3));
        sim[late].set_frame_cost(millis(frame_cost)).freeze(secs(3));
        sim.run(millis(2900));

        assert_eq!(longest_call(&mut sim, late), limit);
        sim.finish().unwrap();
    }
}

#[test]
fn frame_plus_interpolation_moves_evenly_with_time() {
    for pacing in [Pacing::Rollback, Pacing::RunAhead] {
        let (mut sim, [peer, _]) = players([40; 2], |session| session.pacing = pacing);
        call_at(&mut sim, 250);
        sim.run(secs(6));

        let per_call = f64::from(pacing.default_rate().hz()) / 250.0;
        let drawn = |sim: &Sim<Tally>| {
            let client = sim[peer].client();
            assert!((0.0..=1.0).contains(&client.interpolation()));
            f64::from(client.frame().0) + f64::from(client.interpolation())
        };
        for _ in 0..500 {
            let before = drawn(&sim);
            sim.run(millis(4));
            let moved = drawn(&sim) - before;
            assert!((moved / per_call - 1.0).abs() < 0.1, "{pacing}: {moved} of {per_call}");
        }

        sim.pause_relay(secs(1));
        sim.run(millis(900));
        assert_eq!(sim[peer].client().interpolation(), 1.0, "a stalled game shows its last frame");
        sim.finish().unwrap();
    }
}

/// Counts the frames on which a button was down.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Presses(u32);

impl Game for Presses {
    type Input = bool;
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.0 += step.inputs().iter().filter(|&&is_down| is_down).count() as u32;
    }

    fn merge_inputs(older: bool, newer: bool) -> bool {
        older || newer
    }
}

#[test]
fn a_tap_between_two_frames_counts_once_even_while_the_delay_changes() {
    let mut sim = Sim::new(1, Config::default(), Presses::default, |_| false);
    let [tapper, other] = [(); 2].map(|()| sim.join(Conditions::round_trip_ms(40)));
    call_at(&mut sim, 240);
    sim.run(secs(2));

    for delay_frames in [2, 2, 8, 8, 1, 5, 0, 3].repeat(5) {
        sim[tapper].client_mut().set_input_delay_frames(delay_frames);
        // One more rendered frame, in which no simulated one is due.
        let mut game = sim[tapper].game().clone();
        assert_eq!(sim[tapper].client_mut().run_frames(&mut game, true).unwrap(), 0);
        sim.run(millis(210));
    }
    sim.finish().unwrap();
    assert_eq!((sim[tapper].game().0, sim[other].game().0), (40, 40));
}

#[test]
fn a_tap_in_the_lobby_or_the_countdown_does_not_reach_the_match() {
    let mut sim = Sim::new(1, Config::default(), Presses::default, |_| false);
    let tapper = sim.join(Conditions::round_trip_ms(40));
    let tap = |sim: &mut Sim<Presses>| {
        assert_eq!(sim[tapper].client_mut().run_frames(&mut Presses(0), true).unwrap(), 0);
    };
    sim.run(secs(1));
    tap(&mut sim);
    sim.join(Conditions::round_trip_ms(40));
    sim.run_until(secs(2), |sim| sim[tapper].client().is_running()).unwrap();
    tap(&mut sim);
    sim.finish().unwrap();
    assert_eq!(sim[tapper].game().0, 0);
}

#[test]
fn an_offline_game_runs_at_its_rate_without_delay_or_saves() {
    for (hz, calls_per_second) in [(60, 60), (60, 25), (60, 1000), (30, 144), (120, 60)] {
        let mut sim = sim(1, |_| {});
        let options = Options::default().local_players(2).sim_rate_hz(hz);
        let peer = sim.enter(Entry::Offline, Conditions::default().cut(), options);
        call_at(&mut sim, calls_per_second);
        sim.run(secs(1));

        let [reading] = measure(&mut sim, [peer], secs(20));
        assert!(reading.frames.abs_diff(hz * 20) <= 2, "{hz} Hz: {reading:?}");
        assert_eq!((reading.highest_delay, reading.stalled_frames), (0, 0));
        assert_eq!(sim[peer].client().monitor().engine.saves, 0);
        assert!(sim[peer].game().commands.iter().all(|&commands| commands > 5));

        sim[peer].freeze(secs(10));
        let [paused] = measure(&mut sim, [peer], secs(12));
        assert!(paused.frames <= hz * 2 + 8, "a pause is not made up: {paused:?}");
        sim.finish().unwrap();
    }
}

#[test]
fn three_players_on_one_couch_play_a_fourth_at_full_speed() {
    for pacing in [Pacing::Rollback, Pacing::RunAhead] {
        let mut sim = sim(1, |session| (session.pacing, session.players_per_session) = (pacing, 4));
        let path = Conditions::round_trip_ms(60);
        let peers = [sim.join_with(path, Options::default().local_players(3)), sim.join(path)];
        sim.run(secs(6));

        let readings = measure(&mut sim, peers, secs(10));
        assert!(readings.iter().all(|it| it.is_smooth()), "{pacing}: {readings:?}");
        assert_eq!(peers.map(|peer| sim[peer].client().slots().len()), [3, 1]);
        assert!(sim[peers[1]].game().commands.iter().all(|&commands| commands > 10));
        sim.finish().unwrap();
    }
}

#[test]
fn a_stall_that_ends_by_a_seats_release_is_not_made_up_in_fast_forward() {
    for calls in [60, 144] {
        let (mut sim, [survivor, dead]) = players([100; 2], |it| it.seat_hold_ms = 15_000);
        call_at(&mut sim, calls);
        sim.run(secs(5));
        sim[dead].kill();
        sim.run(secs(2));
        let stalled_at = sim[survivor].client().frame();
        sim.run_until(secs(30), |sim| sim[survivor].client().frame() > stalled_at).unwrap();
        for _ in 0..20 {
            let [tenth] = measure(&mut sim, [survivor], millis(100));
            assert!((4..=12).contains(&tenth.frames), "{} frames in 100 ms", tenth.frames);
        }
    }
}
