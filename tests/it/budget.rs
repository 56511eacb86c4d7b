//! A machine that cannot afford its rollbacks: with a time budget it trades them for input delay, and without
//! one it is blamed.

use std::time::Duration;

use lockstep_client::{Event, Holdup, Options, Phase, Who};
use lockstep_server::Config;
use lockstep_testkit::{Conditions, PeerId, Sim, Turn};
use lockstep_tests::{Tally, millis, play, secs};

use crate::story::*;

type Script = fn(&mut Turn<'_, Tally>) -> [u8; 4];

fn analog_stick(turn: &mut Turn<'_, Tally>) -> [u8; 4] {
    turn.rng().below(u32::MAX).to_le_bytes()
}

fn four_players(
    round_trip_ms: u32,
    frame_ms: u64,
    budget: Option<Duration>,
    script: Script,
) -> (Sim<Tally>, [PeerId; 4]) {
    let mut config = Config::default();
    config.session.players_per_session = 4;
    let mut sim = Sim::new(1, config, Tally::default, script);
    let options = budget.map_or_else(Options::default, |it| Options::default().time_budget(it));
    let peers =
        [(); 4].map(|()| sim.join_with(Conditions::round_trip_ms(round_trip_ms), options.clone()));
    for peer in peers {
        sim[peer].set_frame_cost(millis(frame_ms));
    }
    (sim, peers)
}

/// The frames that `peer` runs in a second, and its calls, over 20 s.
fn rates(sim: &mut Sim<Tally>, peer: PeerId) -> (f64, f64) {
    let (frame, calls) = (sim[peer].client().frame(), sim[peer].calls());
    sim.run(secs(20));
    (
        f64::from(sim[peer].client().frame().since(frame)) / 20.0,
        (sim[peer].calls() - calls) as f64 / 20.0,
    )
}

#[test]
fn four_players_with_costly_frames_hold_their_speed_and_take_the_delay_back_when_frames_get_cheap()
{
    let (mut sim, peers @ [first, ..]) = four_players(120, 8, Some(millis(12)), play);
    sim.run(millis(700));
    let (hz, _) = rates(&mut sim, first);
    let monitor = sim[first].client().monitor();
    println!("{hz} Hz at a delay of {}", monitor.input_delay_frames);
    assert!(hz >= 57.0);
    assert_eq!(monitor.input_delay_frames, 2 + monitor.budget_delay_frames);
    assert!((5..=8).contains(&monitor.budget_delay_frames));

    for peer in peers {
        sim[peer].set_frame_cost(millis(1));
    }
    let has_fallen = |sim: &Sim<Tally>| {
        assert_eq!(sim[first].client().phase(), Phase::Running);
        sim[first].client().monitor().input_delay_frames == 2
    };
    sim.run_until(secs(8), has_fallen).unwrap();
    finish_with(&mut sim, peers);
}

#[test]
fn without_a_budget_the_same_match_is_slow_and_the_cpu_is_blamed() {
    let (mut sim, peers @ [first, ..]) = four_players(120, 8, None, play);
    sim.run(secs(5));
    let mut holdups = Vec::new();
    let frame = sim[first].client().frame();
    for _ in 0..20 {
        sim.run(secs(1));
        holdups.extend(sim[first].client().monitor().players.iter().map(|it| it.holdup));
    }
    let count = |holdup| holdups.iter().filter(|&&it| it == holdup).count();
    println!(
        "{} frames, {} Cpu, {} Link",
        sim[first].client().frame().since(frame),
        count(Holdup::Cpu),
        count(Holdup::Link)
    );
    assert!(count(Holdup::Cpu) >= 72 && count(Holdup::Link) == 0);
    assert!(peers.iter().all(|&it| count!(sim[it], Event::FellBehind { .. }) > 0));
    finish_with(&mut sim, peers);
}

#[test]
fn analog_sticks_leave_time_to_draw_only_within_a_budget() {
    for budget in [None, Some(millis(13))] {
        let (mut sim, peers @ [first, ..]) = four_players(100, 4, budget, analog_stick);
        for peer in peers {
            sim[peer].set_draw_cost(millis(3));
        }
        sim.run(secs(3));
        let (hz, draws) = rates(&mut sim, first);
        let monitor = sim[first].client().monitor();
        println!(
            "{hz} Hz and {draws} draws a second, at a delay of {}",
            monitor.input_delay_frames
        );
        assert_eq!(hz >= 59.9 && draws >= 55.0, budget.is_some());
        assert!(monitor.engine.last_rollback_frames > 0 && monitor.budget_delay_frames <= 4);
        finish_with(&mut sim, peers);
    }
}

#[test]
fn only_the_slow_machine_gets_the_delay() {
    let (mut sim, peers @ [slow, fast, ..]) = four_players(120, 0, Some(millis(12)), play);
    sim[slow].set_frame_cost(millis(8));
    sim.run(secs(3));
    let stalled = sim[fast].client().monitor().stalled_frames;
    assert!(rates(&mut sim, fast).0 >= 59.9);
    let [slow, fast] = [slow, fast].map(|it| sim[it].client().monitor());
    assert!(slow.budget_delay_frames >= 5);
    assert_eq!((fast.input_delay_frames, fast.stalled_frames), (2, stalled));
    finish_with(&mut sim, peers);
}

#[test]
fn guesses_that_are_right_cost_no_delay() {
    let (mut sim, peers @ [first, ..]) = four_players(120, 8, Some(millis(12)), |_| [0; 4]);
    sim.run(secs(10));
    assert_eq!(sim[first].client().monitor().budget_delay_frames, 0);
    finish_with(&mut sim, peers);
}

#[test]
fn a_game_that_trails_plays_on_at_a_lower_speed_and_stops_on_the_frame_of_a_pause() {
    let mut sim = lockstep_tests::sim(1, |_| {});
    let options = Options::default().time_budget(millis(12)).max_prediction_frames(15);
    let options = options.speed_changes(Who::Anyone).pauses(Who::Anyone, 3, secs(60));
    let peers @ [first, _] =
        [(); 2].map(|()| sim.join_with(Conditions::round_trip_ms(200), options.clone()));
    for peer in peers {
        sim[peer].set_frame_cost(millis(8));
    }
    sim.run(secs(6));
    assert!(sim[first].client().monitor().budget_delay_frames > 8);

    sim[first].client_mut().set_speed_percent(25).unwrap();
    assert!(rates(&mut sim, first).0 >= 14.5);
    sim[first].client_mut().set_speed_percent(100).unwrap();
    sim.run(secs(4));
    sim[first].client_mut().pause().unwrap();
    sim.run(secs(2));
    let pause = sim[first].client().paused().unwrap();
    assert_eq!(peers.map(|it| confirmed(&sim[it])), [pause.frame; 2]);
    sim[first].client_mut().unpause().unwrap();
    finish_with(&mut sim, peers);
}
