//! Strict lockstep: the run-ahead follows the network, and the match keeps its rate.

use lockstep_client::{Event, Frame, Game, Holdup, NoRollback, Options, Pacing, Rate, Step};
use lockstep_server::{Config, SessionConfig};
use lockstep_testkit::{Conditions, Peer, Sim};
use lockstep_tests::{Tally, events, millis, players, secs, sim};
use serde::{Deserialize, Serialize};

use crate::gauge::{call_at, delay, measure, set_round_trip_ms};
use crate::story::substitute;

const RATE_HZ: u32 = 70;

fn run_ahead(session: &mut SessionConfig) {
    session.pacing = Pacing::RunAhead;
}

/// ⌈1.1 × the path from one player through the relay to the other⌉, in frames.
fn ideal_run_ahead([a, b]: [u32; 2]) -> u32 {
    ((a + b) * RATE_HZ * 11).div_ceil(2 * 1000 * 10)
}

fn changes(peer: &Peer<Tally>) -> Vec<(Frame, u32)> {
    events(peer, |event| match *event {
        Event::RunAheadChanged { frame, run_ahead_frames, .. } => Some((frame, run_ahead_frames)),
        _ => None,
    })
}

/// Two players, at every round trip from 10 to 400 ms.
#[derive(Debug, Clone, Copy)]
struct Sweep {
    step_ms: usize,
    /// If not, the second player stays at 10 ms.
    both: bool,
    calls_per_second: u32,
    jitter_ms: u32,
    loss_percent: u32,
}

impl Sweep {
    const FINE: Self =
        Self { step_ms: 5, both: true, calls_per_second: 1000, jitter_ms: 0, loss_percent: 0 };
    const COARSE: Self = Self { step_ms: 15, calls_per_second: 250, ..Self::FINE };

    /// Once settled, play must be smooth, with at most `spare_frames` more than the ideal run-ahead.
    fn check(self, spare_frames: u32) {
        let (mut stalled, mut speed, mut spare) = (0_f64, 100_f64, 0);
        for ms in (10..=400).step_by(self.step_ms) {
            let round_trips = [ms, if self.both { ms } else { 10 }];
            let mut sim = sim(ms.into(), run_ahead);
            let peers = round_trips.map(|ms| {
                let path = Conditions::round_trip_ms(ms);
                sim.join(path.jitter_ms(self.jitter_ms).loss_percent(self.loss_percent))
            });
            call_at(&mut sim, self.calls_per_second);
            sim.run(secs(7));

            for reading in measure(&mut sim, peers, secs(8)) {
                let above = reading.highest_delay.saturating_sub(ideal_run_ahead(round_trips));
                assert!(reading.is_smooth() && above <= spare_frames, "{ms} ms: {reading:?}");
                stalled = stalled.max(reading.stalled_percent());
                speed = speed.min(reading.speed_percent);
                spare = spare.max(above);
            }
            sim.finish().unwrap();
        }
        println!(
            "{self:?}: at worst {stalled:.2}% stalled, {speed:.1}% speed, {spare} frames spare"
        );
    }
}

#[test]
fn a_sweep_of_one_round_trip_is_smooth_within_two_frames_of_the_path() {
    Sweep { both: false, ..Sweep::FINE }.check(2);
}

#[test]
fn a_sweep_of_both_round_trips_is_smooth_within_two_frames_of_the_path() {
    Sweep::FINE.check(2);
}

#[test]
fn a_sweep_at_60_calls_a_second_is_smooth() {
    Sweep { calls_per_second: 60, ..Sweep::FINE }.check(3);
}

#[test]
fn a_sweep_at_30_calls_a_second_is_smooth() {
    Sweep { calls_per_second: 30, ..Sweep::FINE }.check(5);
}

#[test]
fn a_sweep_with_jitter_is_smooth() {
    Sweep { jitter_ms: 20, ..Sweep::COARSE }.check(6);
}

#[test]
fn a_sweep_with_loss_is_smooth() {
    Sweep { loss_percent: 5, ..Sweep::COARSE }.check(4);
}

#[test]
fn on_loopback_the_run_ahead_is_two() {
    let (mut sim, peers) = players([0, 0], run_ahead);
    call_at(&mut sim, 1000);
    sim.run(secs(1));

    let readings = measure(&mut sim, peers, secs(10));
    assert!(readings.iter().all(|it| it.is_smooth()), "{readings:?}");
    assert_eq!(changes(&sim[peers[0]]), [(Frame::ZERO, 2)]);
    sim.finish().unwrap();
}

#[test]
fn a_spike_barely_moves_the_delay_and_a_long_rise_is_followed_up_and_down() {
    let (mut sim, peers @ [troubled, _]) = players([40, 40], run_ahead);
    call_at(&mut sim, 1000);
    sim.run(secs(8));
    let usual = delay(&sim, troubled);

    set_round_trip_ms(&mut sim, troubled, 800);
    let [during, _] = measure(&mut sim, peers, millis(800));
    set_round_trip_ms(&mut sim, troubled, 40);
    let [after, _] = measure(&mut sim, peers, secs(10));
    let after_spike = during.highest_delay.max(after.highest_delay);
    assert!(after_spike <= usual + 1, "from {usual} to {after_spike}");

    set_round_trip_ms(&mut sim, troubled, 250);
    let enough = ideal_run_ahead([250, 40]);
    let rise = sim.run_until(secs(3), |sim| delay(sim, troubled) >= enough).unwrap();
    sim.run(secs(5) - rise);
    let [raised, _] = measure(&mut sim, peers, secs(15));
    assert!(raised.is_smooth() && raised.highest_delay <= enough + 2, "{raised:?}");

    set_round_trip_ms(&mut sim, troubled, 40);
    let before_fall = changes(&sim[troubled]).len() - 1;
    let fall = sim.run_until(secs(10), |sim| delay(sim, troubled) <= usual + 1).unwrap();
    sim.run(secs(10));
    let steps = &changes(&sim[troubled])[before_fall..];
    assert!(steps.is_sorted_by(|a, b| a.1 > b.1), "it swings: {steps:?}");
    assert_eq!(delay(&sim, troubled), usual);
    println!(
        "usual {usual}, after a spike {after_spike}, up to {} in {rise:?}, back in {fall:?}",
        raised.highest_delay
    );
    sim.finish().unwrap();
}

#[test]
fn the_delay_is_back_within_ten_seconds_of_the_largest_rise() {
    let (mut sim, peers @ [first, _]) = players([20, 20], run_ahead);
    call_at(&mut sim, 250);
    sim.run(secs(8));
    let usual = delay(&sim, first);

    peers.into_iter().for_each(|peer| set_round_trip_ms(&mut sim, peer, 850));
    sim.run(secs(20));
    assert_eq!(delay(&sim, first), 64);

    peers.into_iter().for_each(|peer| set_round_trip_ms(&mut sim, peer, 20));
    let fall = sim.run_until(secs(10), |sim| delay(sim, first) <= usual + 1).unwrap();
    println!("from 64 back to {usual} in {fall:?}");
    sim.finish().unwrap();
}

#[test]
fn the_run_ahead_changes_on_one_frame_everywhere() {
    let (mut sim, peers) = players([10, 80, 150], run_ahead);
    sim.run(secs(1));
    let spectator = sim.spectate(Conditions::round_trip_ms(40));
    for ms in [300, 20, 200] {
        sim.run(secs(7));
        sim[peers[1]].set_conditions(Conditions::round_trip_ms(ms).jitter_ms(5).loss_percent(5));
    }
    sim.run(secs(7));
    sim.finish().unwrap();
    sim.run(secs(10));

    let expected = changes(&sim[peers[0]]);
    assert!(expected.len() > 6, "{expected:?}");
    for peer in [peers[1], peers[2], spectator] {
        assert_eq!(changes(&sim[peer]), expected, "{peer}");
    }
}

#[test]
fn the_render_rate_does_not_change_the_simulations_rate() {
    let (mut sim, peers) = players([40; 4], run_ahead);
    for (peer, fps) in peers.into_iter().zip([24, 60, 144, 500]) {
        sim[peer].set_call_interval(secs(1) / fps);
    }
    sim.run(secs(6));

    let readings = measure(&mut sim, peers, secs(20));
    assert!(readings.iter().all(|it| it.is_smooth()), "{readings:?}");
    sim.finish().unwrap();
}

#[test]
fn spare_cushion_is_spent_on_fewer_packets() {
    let packets_per_second = |round_trip_ms, min_run_ahead_frames| {
        let (mut sim, peers) = players([round_trip_ms; 2], |session| {
            run_ahead(session);
            session.min_run_ahead_frames = min_run_ahead_frames;
        });
        call_at(&mut sim, 1000);
        sim.run(secs(6));
        let [reading, _] = measure(&mut sim, peers, secs(10));
        assert!(reading.is_smooth(), "{reading:?}");
        sim.finish().unwrap();
        let (sent, received) = (reading.sent_per_second, reading.received_per_second);
        let frames = reading.highest_delay;
        println!("{round_trip_ms} ms, run-ahead {frames}: {sent:.0} sent, {received:.0} received");
        sent.max(received).round()
    };
    assert_eq!(packets_per_second(40, 2), 70.0);
    assert!(packets_per_second(100, 10) <= 36.0);
    assert!(packets_per_second(40, 8) <= 24.0);
    assert!(packets_per_second(40, 14) <= 15.0);
}

/// A game that cannot be copied.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Empire {
    gold: u64,
}

impl Game for Empire {
    type Input = u32;
    type Command = u32;
    type Rollback = NoRollback;

    fn advance(&mut self, step: &Step<'_, Self>) {
        let orders = step.commands().iter().map(|(_, order)| order);
        for &amount in step.inputs().iter().chain(orders) {
            self.gold = self.gold.wrapping_mul(31).wrapping_add(amount.into());
        }
    }
}

#[test]
fn a_game_that_is_not_clone_runs_at_the_true_path_and_is_never_saved() {
    // Each seed starts the two players' ticks at other moments of a frame.
    for seed in 0..8 {
        let mut config = Config::default();
        run_ahead(&mut config.session);
        let mut sim = Sim::new(seed, config, Empire::default, |turn| {
            turn.send_command(&turn.frame().0);
            turn.rng().below(4)
        });
        let eager = Options::default().max_prediction_frames(8);
        let path = Conditions::round_trip_ms(100);
        let peers = [sim.join(path), sim.join_with(path, eager)];
        call_at(&mut sim, RATE_HZ);
        sim.run(secs(6));

        for (peer, reading) in peers.into_iter().zip(measure(&mut sim, peers, secs(10))) {
            assert!(reading.is_smooth(), "{reading:?}");
            assert!(reading.highest_delay <= ideal_run_ahead([100, 100]) + 3, "{reading:?}");
            let engine = sim[peer].client().monitor().engine;
            assert_eq!((engine.saves, engine.rollbacks), (0, 0));
        }
        sim.finish().unwrap();
    }
}

#[test]
fn with_prediction_run_ahead_covers_the_latency_and_rollback_the_spikes() {
    let play = |max_prediction_frames| {
        let mut sim = sim(1, run_ahead);
        let options = Options::default().max_prediction_frames(max_prediction_frames);
        let path = Conditions::round_trip_ms(80);
        let peers = [(); 2].map(|()| sim.join_with(path, options.clone()));
        call_at(&mut sim, 250);
        sim.run(secs(6));
        let [calm, _] = measure(&mut sim, peers, secs(5));

        let before = sim[peers[0]].client().monitor();
        for _ in 0..10 {
            sim[peers[1]].set_conditions(path.cut());
            sim.run(millis(120));
            sim[peers[1]].set_conditions(path);
            sim.run(secs(2));
        }
        let after = sim[peers[0]].client().monitor();
        sim.finish().unwrap();
        let stalled = after.stalled_frames - before.stalled_frames;
        let rollbacks = after.engine.rollbacks - before.engine.rollbacks;
        println!("prediction {max_prediction_frames}: {stalled} stalled, {rollbacks} rollbacks");
        assert!(calm.is_smooth() && calm.rollbacks == 0, "{calm:?}");
        (stalled, rollbacks)
    };
    assert!(matches!(play(0), (30.., 0)));
    assert!(matches!(play(12), (0, 1..)));
}

#[test]
fn a_substituted_player_who_wakes_does_not_stall_the_others_again() {
    for (round_trip_ms, freeze_ms) in [60, 150].into_iter().flat_map(|ms| {
        // It wakes at every distance from the relay's last keep-alive.
        (2000..2100).step_by(10).map(move |freeze_ms| (ms, freeze_ms))
    }) {
        let (mut sim, [frozen, other, _]) = players([round_trip_ms; 3], |session| {
            run_ahead(session);
            substitute(session);
        });
        call_at(&mut sim, 250);
        sim.run(secs(6));
        let usual = delay(&sim, frozen);
        sim[frozen].freeze(millis(freeze_ms));
        sim.run(millis(1500));

        let [reading] = measure(&mut sim, [other], millis(1500));
        assert_eq!(reading.stalled_frames, 0, "{round_trip_ms} ms, frozen for {freeze_ms} ms");
        assert!(delay(&sim, frozen) <= usual + 2, "{} after {usual}", delay(&sim, frozen));
        sim.finish().unwrap();
    }
}

#[test]
fn a_low_minimum_rate_slows_the_match_to_its_slowest_machine_until_that_recovers() {
    let (mut sim, peers @ [healthy, slow]) = players([40, 40], |session| {
        run_ahead(session);
        session.min_sim_rate_hz = Some(Rate::new(20));
    });
    let rate_hz = |sim: &Sim<Tally>| sim[healthy].client().monitor().rate.unwrap().hz();
    call_at(&mut sim, 250);
    sim.run(secs(10));
    assert_eq!(rate_hz(&sim), RATE_HZ);

    sim[slow].set_frame_cost(millis(25));
    let slowing = sim.run_until(secs(5), |sim| rate_hz(sim) <= 44).unwrap();
    sim.run(secs(5));
    let [slowed, _] = measure(&mut sim, peers, secs(30));
    assert!((35 * 30..=40 * 30).contains(&slowed.frames), "{slowed:?}");
    assert!(slowed.stalled_percent() < 0.5, "{slowed:?}");

    let slot = sim[slow].client().slot().unwrap();
    assert_eq!(sim[healthy].client().monitor().players[slot.index()].holdup, Holdup::Cpu);

    sim[slow].set_frame_cost(millis(0));
    let recovery = sim.run_until(secs(35), |sim| rate_hz(sim) == RATE_HZ).unwrap();
    let [recovered, _] = measure(&mut sim, peers, secs(10));
    assert!(recovered.is_smooth(), "{recovered:?}");
    println!("slowed to {} Hz in {slowing:?}, and back in {recovery:?}", slowed.frames / 30);
    sim.finish().unwrap();
}

#[test]
fn neither_a_bad_link_nor_a_freeze_lowers_the_rate() {
    let (mut sim, [healthy, troubled]) = players([40, 40], |session| {
        run_ahead(session);
        session.min_sim_rate_hz = Some(Rate::new(20));
    });
    sim[troubled].set_conditions(Conditions::round_trip_ms(150).loss_percent(15).loss_bursts(8));
    sim.run(secs(50));
    sim[troubled].freeze(secs(3));
    sim.run(secs(10));

    assert!(sim[healthy].client().monitor().stalled_frames > 30);
    let rates = events(&sim[healthy], |event| match event {
        Event::RunAheadChanged { rate, .. } => Some(rate.hz()),
        _ => None,
    });
    assert!(rates.iter().all(|&hz| hz == RATE_HZ), "{rates:?}");
    sim.finish().unwrap();
}
