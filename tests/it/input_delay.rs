//! Input delay that is set by hand, follows the client's round trip, or is advised by the relay.

use lockstep_client::{AdaptiveDelayOptions, Options, Pacing};
use lockstep_server::Config;
use lockstep_testkit::{Conditions, Sim};
use lockstep_tests::{Order, Tally, millis, players, secs, sim};

use crate::gauge::{call_at, delay, measure, set_round_trip_ms};

/// Every player sends a numbered command on every frame. `finish` checks that each ran once, in order.
fn commanding_on_every_frame() -> Sim<Tally> {
    Sim::new(1, Config::default(), Tally::default, |turn| {
        let number = turn.frame().0;
        turn.send_command(&Order { number, padding: Vec::new() });
        number.to_le_bytes()
    })
}

#[test]
fn commands_run_once_and_in_order_while_the_delay_goes_2_8_1_at_5_percent_loss() {
    let mut sim = commanding_on_every_frame();
    let peers = [(); 2].map(|()| sim.join(Conditions::round_trip_ms(60).loss_percent(5)));
    call_at(&mut sim, 250);
    sim.run(secs(2));

    for frames in [2, 8, 1] {
        sim[peers[0]].client_mut().set_input_delay_frames(frames);
        let readings = measure(&mut sim, peers, secs(5));
        assert!(readings.iter().all(|it| it.is_smooth()), "{readings:?}");
        assert_eq!(peers.map(|peer| delay(&sim, peer)), [frames, 2]);
    }
    sim.finish().unwrap();
    assert!(sim[peers[1]].game().commands[0] > 15 * 60);
}

#[test]
fn by_default_the_delay_stays_at_the_sessions() {
    let (mut sim, peers) = players([20, 150], |session| session.input_delay_frames = 3);
    sim.run(secs(1));

    for reading in measure(&mut sim, peers, secs(10)) {
        assert_eq!((reading.lowest_delay, reading.highest_delay), (3, 3));
    }
    sim.finish().unwrap();
}

#[test]
fn an_adaptive_delay_steps_to_the_round_trip_plus_a_margin_within_its_bounds() {
    let mut adaptive = AdaptiveDelayOptions::default();
    adaptive.min_frames = 3;
    let options = Options::default().adaptive_input_delay(adaptive);
    let mut sim = commanding_on_every_frame();
    let peers = [(); 2].map(|()| sim.join_with(Conditions::round_trip_ms(60), options.clone()));
    call_at(&mut sim, 500);
    sim.run(secs(1));

    for (round_trip_ms, expected) in [(60, 5), (160, 8), (60, 5), (4, 3)] {
        peers.into_iter().for_each(|peer| set_round_trip_ms(&mut sim, peer, round_trip_ms));
        for _ in 0..12 {
            let [reading, _] = measure(&mut sim, peers, millis(450));
            assert!(reading.highest_delay - reading.lowest_delay <= 1, "{reading:?}");
        }
        assert_eq!(peers.map(|peer| delay(&sim, peer)), [expected; 2], "at {round_trip_ms} ms");
    }
    sim.finish().unwrap();
}

#[test]
fn an_adaptive_delay_ignores_a_spike() {
    let options = Options::default().adaptive_input_delay(AdaptiveDelayOptions::default());
    let mut sim = sim(1, |_| {});
    let peers = [(); 2].map(|()| sim.join_with(Conditions::round_trip_ms(40), options.clone()));
    call_at(&mut sim, 500);
    sim.run(secs(5));
    let usual = delay(&sim, peers[0]);

    set_round_trip_ms(&mut sim, peers[0], 800);
    sim.run(millis(800));
    set_round_trip_ms(&mut sim, peers[0], 40);
    let [reading, _] = measure(&mut sim, peers, secs(5));
    assert!(reading.highest_delay <= usual + 1, "{reading:?}");
    sim.finish().unwrap();
}

/// Returns the delays of two near players and a far one, once it has checked that play is smooth.
fn delays_with_unequal_pings(pacing: Pacing) -> [u32; 3] {
    let (mut sim, peers @ [near, _, far]) = players([20, 20, 300], |session| {
        session.pacing = pacing;
        session.per_player_delay = true;
    });
    call_at(&mut sim, 1000);
    sim.run(secs(8));
    let readings = measure(&mut sim, peers, secs(10));
    assert!(readings.iter().all(|it| it.is_smooth()), "{readings:?}");
    let delays = readings.map(|it| it.highest_delay);
    let far_slot = sim[far].client().slot().unwrap();
    assert_eq!(
        sim[near].client().monitor().players[far_slot.index()].input_delay_frames,
        delays[2]
    );

    set_round_trip_ms(&mut sim, far, 20);
    sim.run_until(secs(10), |sim| delay(sim, far) <= delays[0] + 1).unwrap();
    sim.finish().unwrap();
    println!("{pacing} at 20, 20 and 300 ms: delays of {delays:?}");
    delays
}

#[test]
fn under_rollback_each_player_gets_the_delay_of_their_own_link() {
    assert!(matches!(delays_with_unequal_pings(Pacing::Rollback), [2, 2, 9..=11]));
}

#[test]
fn under_run_ahead_each_player_gets_the_delay_of_their_own_link() {
    assert!(matches!(delays_with_unequal_pings(Pacing::RunAhead), [3..=4, 3..=4, 23..=26]));
}

#[test]
fn the_relay_asks_for_no_more_than_its_maximum_delay() {
    let (mut sim, [_, far]) = players([20, 300], |session| {
        session.per_player_delay = true;
        session.max_input_delay_frames = 6;
    });
    sim.run(secs(8));

    assert_eq!(delay(&sim, far), 6);
    sim.finish().unwrap();
}

#[test]
fn a_game_that_sleeps_through_the_start_gets_no_delay_for_that() {
    let (mut sim, [sleeper, _]) = players([40; 2], |it| it.pacing = Pacing::RunAhead);
    sim.run(millis(400));
    sim[sleeper].freeze(secs(3));
    for _ in 0..500 {
        sim.run(millis(10));
        let delay = sim[sleeper].client().monitor().input_delay_frames;
        assert!(delay <= 12, "a delay of {delay} at {:?}", sim.now());
    }
    sim.finish().unwrap();
}
