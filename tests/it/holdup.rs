//! Players can see who holds the match up, and a machine learns when it is the one.

use lockstep_client::{Event, Holdup, Pacing};
use lockstep_testkit::{Conditions, PeerId, Sim};
use lockstep_tests::{Tally, events, millis, players, secs};

use crate::gauge::set_round_trip_ms;

const PACINGS: [Pacing; 2] = [Pacing::Rollback, Pacing::RunAhead];

/// For 15 s, every one of `peers` must see these verdicts on them.
fn expect_blame<const N: usize>(sim: &mut Sim<Tally>, peers: [PeerId; N], expected: [Holdup; N]) {
    for _ in 0..15 {
        sim.run(secs(1));
        for viewer in peers {
            let monitor = sim[viewer].client().monitor();
            let seen = peers.map(|it| monitor.players[sim[it].client().slot().unwrap().index()]);
            assert_eq!(seen.map(|it| it.holdup), expected, "at {:?}: {monitor:?}", sim.now());
        }
    }
}

fn times_behind(sim: &Sim<Tally>, peer: PeerId) -> usize {
    events(&sim[peer], |event| matches!(event, Event::FellBehind { .. }).then_some(())).len()
}

#[test]
fn a_lossy_link_and_a_slow_machine_are_blamed_and_nobody_else() {
    for (pacing, grace) in PACINGS.into_iter().flat_map(|pacing| [(pacing, 0), (pacing, 12)]) {
        let (mut sim, peers @ [lossy, slow, ..]) = players([60, 10, 60, 100], |session| {
            session.pacing = pacing;
            session.input_substitution_grace_frames = grace;
        });
        sim[lossy].set_conditions(Conditions::round_trip_ms(60).loss_percent(15));
        sim[slow].set_frame_cost(millis(22));
        sim.run(secs(8));

        expect_blame(&mut sim, peers, [Holdup::Link, Holdup::Cpu, Holdup::None, Holdup::None]);
        sim.finish().unwrap();
    }
}

#[test]
fn a_healthy_match_blames_nobody_at_any_render_rate() {
    for pacing in PACINGS {
        let (mut sim, peers) = players([20, 60, 100], |session| session.pacing = pacing);
        for (peer, fps) in peers.into_iter().zip([30, 60, 240]) {
            sim[peer].set_call_interval(secs(1) / fps);
        }
        sim.run(secs(4));

        expect_blame(&mut sim, peers, [Holdup::None; 3]);
        sim.finish().unwrap();
    }
}

#[test]
fn a_link_too_long_for_the_prediction_cap_is_blamed() {
    let (mut sim, peers @ [_, _, far]) = players([20; 3], |_| {});
    sim.run(secs(2));
    set_round_trip_ms(&mut sim, far, 500);
    sim.run(secs(5));

    expect_blame(&mut sim, peers, [Holdup::None, Holdup::None, Holdup::Link]);
    sim.finish().unwrap();
}

#[test]
fn a_slow_machine_is_told_once_per_episode_and_the_others_never() {
    for (pacing, grace) in PACINGS.into_iter().flat_map(|pacing| [(pacing, 0), (pacing, 12)]) {
        let (mut sim, peers @ [slow, ..]) = players([40; 3], |session| {
            session.pacing = pacing;
            session.input_substitution_grace_frames = grace;
        });
        sim.run(secs(3));

        for episode in 1..=2 {
            sim[slow].set_frame_cost(millis(25));
            sim.run(secs(20));
            sim[slow].set_frame_cost(millis(0));
            sim.run(secs(15));
            let told = peers.map(|peer| times_behind(&sim, peer));
            assert_eq!(told, [episode, 0, 0], "{pacing}, grace {grace}");
        }
        sim.finish().unwrap();
    }
}

#[test]
fn waiting_for_a_frozen_player_or_relay_is_not_falling_behind() {
    for pacing in PACINGS {
        let (mut sim, [frozen, healthy]) = players([40; 2], |session| session.pacing = pacing);
        sim.run(secs(3));
        sim[frozen].freeze(secs(3));
        sim.run(secs(8));
        sim.pause_relay(secs(3));
        sim.run(secs(8));

        assert_eq!(times_behind(&sim, healthy), 0, "{pacing}");
        sim.finish().unwrap();
    }
}
