//! The relay writes inputs for a stalled player, so that the others play on.

use std::time::Duration;

use lockstep_client::{Event, InputSubstitution, Options, Pacing, Phase, Status};
use lockstep_core::SlotInput;
use lockstep_server::{Config, SessionConfig};
use lockstep_testkit::{Conditions, PeerId, Sim};
use lockstep_tests::{Order, Tally, events, millis, players, secs, sim};

use crate::gauge::{call_at, delay, measure, set_round_trip_ms};

const GRACE_FRAMES: u32 = 12;
const PACINGS: [Pacing; 2] = [Pacing::Rollback, Pacing::RunAhead];

fn substituting(pacing: Pacing) -> impl Fn(&mut SessionConfig) {
    move |session| {
        session.pacing = pacing;
        session.input_substitution_grace_frames = GRACE_FRAMES;
    }
}

/// The frames on which `peer` has been substituted, as `witness` has run them.
fn substituted(sim: &Sim<Tally>, witness: PeerId, peer: PeerId) -> u32 {
    sim[witness].game().substituted[sim[peer].client().slot().unwrap().index()]
}

/// The relay's history of `peer`.
fn published(sim: &Sim<Tally>, peer: PeerId) -> Vec<SlotInput> {
    let client = sim[peer].client();
    let history = sim.relay().unwrap().history(client.match_info().unwrap().id).unwrap();
    let mut inputs = Vec::new();
    history.reader(history.start()).read(history, history.complete(), |slot, _, input| {
        inputs.extend(client.slots().contains(slot).then(|| input.clone()));
    });
    inputs
}

fn is_in_play(sim: &Sim<Tally>, peer: PeerId) -> bool {
    let monitor = sim[peer].client().monitor();
    let is_present = monitor.players.iter().all(|it| !it.is_local || it.status == Status::Present);
    monitor.phase == Phase::Running && is_present && monitor.backlog_frames == 0
}

/// Runs for `duration`, and returns by how much each peer's frames were late, where that was over
/// half a frame.
fn stalls<const N: usize>(
    sim: &mut Sim<Tally>,
    peers: [PeerId; N],
    duration: Duration,
) -> [Vec<Duration>; N] {
    let period = sim[peers[0]].client().monitor().rate.unwrap().period();
    let mut last = peers.map(|peer| (sim[peer].client().frame(), sim.now()));
    let (mut stalls, end) = (peers.map(|_| Vec::new()), sim.now() + duration);
    while sim.now() < end {
        sim.run(millis(1));
        for (index, peer) in peers.into_iter().enumerate() {
            let (frame, waited) = (sim[peer].client().frame(), sim.now() - last[index].1);
            if frame > last[index].0 || sim.now() >= end {
                last[index] = (frame, sim.now());
                stalls[index].extend(waited.checked_sub(period).filter(|&late| late > period / 2));
            }
        }
    }
    stalls
}

/// One of four players at 60 ms freezes. Returns the stalls of the others, until it is back in play.
fn one_of_four_freezes(pacing: Pacing, freeze: Duration) -> [Vec<Duration>; 3] {
    let (mut sim, [frozen, a, b, c]) = players([60; 4], substituting(pacing));
    call_at(&mut sim, 500);
    sim.run(secs(6));
    assert_eq!(sim.relay().unwrap().stats().substituted_frames, 0);

    // It is still waiting to be stamped when the player freezes.
    sim[frozen].send_command(&Order { number: 1, padding: Vec::new() }).unwrap();
    sim[frozen].freeze(freeze);
    let stalls = stalls(&mut sim, [a, b, c], freeze + secs(4));
    assert!(is_in_play(&sim, frozen), "{:?}", sim[frozen].client().monitor());

    let missed = substituted(&sim, a, frozen);
    let readings = measure(&mut sim, [frozen, a, b, c], secs(5));
    assert!(readings.iter().all(|it| it.is_smooth()), "{readings:?}");
    assert_eq!(sim.relay().unwrap().stats().substituted_frames, u64::from(missed));
    let extra = pacing.default_rate().duration_of(missed).saturating_sub(freeze);
    assert!(extra < secs(2), "it was substituted for {extra:?} after it woke");
    println!("{pacing}, frozen for {freeze:?}: stalls {stalls:?}; substituted {extra:?} longer");
    sim.finish().unwrap();
    stalls
}

#[test]
fn under_rollback_a_frozen_player_stalls_nobody_and_comes_back() {
    for freeze in [secs(3), secs(60)] {
        assert!(one_of_four_freezes(Pacing::Rollback, freeze).iter().all(Vec::is_empty));
    }
}

#[test]
fn under_run_ahead_a_frozen_player_stalls_the_others_once_and_comes_back() {
    let limit = Pacing::RunAhead.default_rate().duration_of(GRACE_FRAMES) + millis(60);
    for freeze in [secs(3), secs(60)] {
        for stalls in one_of_four_freezes(Pacing::RunAhead, freeze) {
            assert!(matches!(stalls[..], [stall] if stall <= limit), "{stalls:?}, not {limit:?}");
        }
    }
}

/// What a freeze may cost each of the other players, in frames.
fn allowed_stall(pacing: Pacing) -> u64 {
    if pacing == Pacing::Rollback { 0 } else { u64::from(GRACE_FRAMES) + 4 }
}

#[test]
fn the_last_player_awake_plays_on() {
    for pacing in PACINGS {
        let (mut sim, [frozen, awake]) = players([60; 2], substituting(pacing));
        sim.run(secs(6));
        sim[frozen].freeze(secs(3));

        let [reading] = measure(&mut sim, [awake], secs(10));
        assert!(reading.stalled_frames <= allowed_stall(pacing), "{pacing}: {reading:?}");
        assert!(reading.speed_percent > 96.0 && is_in_play(&sim, frozen), "{pacing}: {reading:?}");
        assert_eq!(substituted(&sim, awake, awake), 0);
        sim.finish().unwrap();
    }
}

#[test]
fn two_players_who_freeze_together_cost_one_grace() {
    for pacing in PACINGS {
        let (mut sim, [first, second, a, b]) = players([60; 4], substituting(pacing));
        sim.run(secs(6));
        sim[first].freeze(secs(3));
        sim.run(millis(40));
        sim[second].freeze(secs(5));

        for reading in measure(&mut sim, [a, b], secs(10)) {
            assert!(reading.stalled_frames <= allowed_stall(pacing), "{pacing}: {reading:?}");
        }
        assert!(is_in_play(&sim, first) && is_in_play(&sim, second));
        assert_eq!([a, b].map(|peer| substituted(&sim, a, peer)), [0; 2]);
        sim.finish().unwrap();
    }
}

#[test]
fn a_prediction_cap_below_the_grace_stalls_briefly_and_then_plays_on() {
    for (cap, delay_frames) in [(0, 7), (1, 6), (4, 3), (8, 2)] {
        let mut sim = sim(1, |session| {
            substituting(Pacing::Rollback)(session);
            session.input_delay_frames = delay_frames;
        });
        let options = Options::default().max_prediction_frames(cap);
        let path = Conditions::round_trip_ms(60);
        let [frozen, awake] = [(); 2].map(|()| sim.join_with(path, options.clone()));
        call_at(&mut sim, 500);
        sim.run(secs(5));
        sim[frozen].freeze(secs(5));

        let [first_second] = stalls(&mut sim, [awake], secs(1));
        let stalled = first_second.iter().sum::<Duration>();
        assert!(stalled <= millis(200 + 3 * 60), "cap {cap}: {first_second:?}");
        assert_eq!(stalls(&mut sim, [awake], secs(7)), [[]], "cap {cap}");
        assert!(is_in_play(&sim, frozen));
        assert_eq!(substituted(&sim, awake, awake), 0);
        sim.finish().unwrap();
    }
}

#[test]
fn with_no_grace_or_no_substitutions_per_tick_everyone_waits() {
    for pacing in PACINGS {
        for (grace, per_tick) in [(0, 16), (GRACE_FRAMES, 0)] {
            let (mut sim, [frozen, awake]) = players([60; 2], |session| {
                session.pacing = pacing;
                session.input_substitution_grace_frames = grace;
                session.max_substitutions_per_tick = per_tick;
            });
            sim.run(secs(5));
            sim[frozen].freeze(secs(3));
            sim.run(millis(500));

            assert_eq!(measure(&mut sim, [awake], secs(2))[0].frames, 0);
            sim.finish().unwrap();
            assert_eq!(sim.relay().unwrap().stats().substituted_frames, 0);
        }
    }
}

#[test]
fn no_tick_writes_more_substitutes_than_its_cap() {
    let most_in_a_tick = |per_tick| {
        let (mut sim, [frozen, awake]) = players([60; 2], |session| {
            substituting(Pacing::RunAhead)(session);
            session.max_substitutions_per_tick = per_tick;
        });
        sim.run(secs(5));
        sim[frozen].freeze(secs(3));
        let written = |sim: &Sim<Tally>| sim.relay().unwrap().stats().substituted_frames;
        let bursts = (0..2000).map(|_| {
            let before = written(&sim);
            sim.run(millis(1));
            written(&sim) - before
        });
        let most = bursts.max().unwrap();
        let [reading] = measure(&mut sim, [awake], millis(900));
        assert!(reading.speed_percent > 95.0, "{per_tick} a tick: {reading:?}");
        sim.finish().unwrap();
        most
    };
    assert_eq!([1, 3].map(most_in_a_tick), [1, 3]);
    assert!(most_in_a_tick(16) > 3);
}

#[test]
fn a_substitute_repeats_the_last_input_or_is_neutral_and_the_late_original_is_ignored() {
    for pacing in PACINGS {
        for kind in [InputSubstitution::RepeatLast, InputSubstitution::Neutral] {
            let mut config = Config::default();
            substituting(pacing)(&mut config.session);
            config.session.input_substitution = kind;
            let mut sim = Sim::new(1, config, Tally::default, |turn| {
                (turn.frame().0 | 1 << 31).to_le_bytes()
            });
            let path = Conditions::round_trip_ms(60);
            let [late, _] = [(); 2].map(|()| sim.join(path));
            sim.run(secs(5));
            // It goes on stamping new input, which arrives once the path has healed.
            sim[late].set_conditions(path.uplink_cut());
            sim.run(secs(1));
            sim.finish().unwrap();

            let inputs = published(&sim, late);
            let first = inputs.iter().position(|it| it.status() == Status::Substituted).unwrap();
            let expected =
                if kind == InputSubstitution::Neutral { &[][..] } else { inputs[first - 1].held() };
            assert!(!inputs[first - 1].held().is_empty());
            for input in &inputs[first..first + 40] {
                assert_eq!((input.status(), input.held()), (Status::Substituted, expected));
            }
        }
    }
}

#[test]
fn only_without_server_authoritative_input_does_an_override_need_a_resync() {
    for (is_authoritative, resyncs) in [(None, 0), (Some(true), 0), (Some(false), 1)] {
        let mut sim = sim(1, substituting(Pacing::Rollback));
        let path = Conditions::round_trip_ms(60);
        let options = is_authoritative.map_or_else(Options::default, |on| {
            Options::default().server_authoritative_local_input(on)
        });
        let [overridden, other] = [sim.join_with(path, options), sim.join(path)];
        sim.run(secs(5));
        sim[overridden].set_conditions(path.uplink_cut());
        sim.run(secs(1));
        sim.finish().unwrap();

        assert!(substituted(&sim, other, overridden) > 30);
        let is_resync = |event: &Event| matches!(event, Event::ResyncRequired { .. }).then_some(());
        assert_eq!(events(&sim[overridden], is_resync).len(), resyncs, "{is_authoritative:?}");
    }
}

#[test]
fn a_player_whose_latency_exceeds_the_grace_gets_more_delay_and_plays() {
    for pacing in PACINGS {
        let (mut sim, peers @ [far, near, _]) = players([30; 3], substituting(pacing));
        sim.run(secs(5));
        let usual = delay(&sim, far);
        set_round_trip_ms(&mut sim, far, 700);
        sim.run(secs(8));

        let missed = substituted(&sim, near, far);
        let readings = measure(&mut sim, peers, secs(20));
        assert!(readings.iter().all(|it| it.is_smooth()), "{pacing}: {readings:?}");
        assert!(missed > 0 && substituted(&sim, near, far) == missed, "{pacing}: {missed}");
        println!(
            "{pacing}: {missed} substituted, then delays {:?}",
            peers.map(|it| delay(&sim, it))
        );

        set_round_trip_ms(&mut sim, far, 30);
        sim.run_until(secs(10), |sim| delay(sim, far) <= usual + 1).unwrap();
        sim.finish().unwrap();
    }
}

#[test]
fn seven_keep_their_speed_and_delay_beside_one_at_400_ms_with_2_s_spikes() {
    let (mut sim, [eighth, seven @ ..]) =
        players([400, 30, 30, 30, 30, 30, 30, 30], substituting(Pacing::Rollback));
    sim.run(secs(6));

    for _ in 0..4 {
        for (round_trip_ms, duration) in [(2000, secs(2)), (400, secs(8))] {
            set_round_trip_ms(&mut sim, eighth, round_trip_ms);
            for reading in measure(&mut sim, seven, duration) {
                assert!(reading.is_smooth() && reading.stalled_frames == 0, "{reading:?}");
                assert_eq!(reading.highest_delay, 2);
            }
        }
        assert!(is_in_play(&sim, eighth), "{:?}", sim[eighth].client().monitor());
    }
    let (missed, frames) = (substituted(&sim, seven[0], eighth), sim[seven[0]].client().frame().0);
    println!(
        "the eighth missed {missed} of {frames} frames, at a delay of {}",
        delay(&sim, eighth)
    );
    assert!(missed < frames * 3 / 10);
    assert_eq!(seven.map(|peer| substituted(&sim, peer, peer)), [0; 7]);
    sim.finish().unwrap();
}

#[test]
fn a_relay_that_was_paused_or_cut_off_substitutes_nobody() {
    for pacing in PACINGS {
        for outage in [100, 250, 450, 1000, 3000, 8000].map(millis) {
            let (mut sim, peers) = players([10, 60, 60, 160], substituting(pacing));
            let substitutes = |sim: &Sim<Tally>| sim.relay().unwrap().stats().substituted_frames;
            sim.run(secs(5));
            sim.pause_relay(outage);
            sim.run(outage + secs(5));
            assert_eq!(substitutes(&sim), 0, "{pacing}, paused for {outage:?}");

            let paths = peers.map(|peer| (peer, sim[peer].conditions()));
            paths.iter().for_each(|&(peer, path)| _ = sim[peer].set_conditions(path.cut()));
            sim.run(outage);
            paths.iter().for_each(|&(peer, path)| _ = sim[peer].set_conditions(path));
            sim.run(secs(5));
            assert_eq!(substitutes(&sim), 0, "{pacing}, cut off for {outage:?}");
            sim.finish().unwrap();
        }
    }
}

#[test]
fn nobody_is_substituted_on_an_ordinary_bad_network() {
    for pacing in PACINGS {
        let (mut sim, peers) = players([20, 80, 150, 250], substituting(pacing));
        for peer in peers {
            let path = sim[peer].conditions().jitter_ms(10).loss_percent(5);
            sim[peer].set_conditions(path);
        }
        sim.run(secs(6));

        let readings = measure(&mut sim, peers, secs(30));
        assert!(readings.iter().all(|it| it.is_smooth()), "{pacing}: {readings:?}");
        assert_eq!(sim.relay().unwrap().stats().substituted_frames, 0, "{pacing}");
        sim.finish().unwrap();
    }
}

/// A streak keeps its pace when the relay's clock is moved back, so its substitutes then come as their frames fall due.
#[test]
fn a_near_player_gets_back_in_although_its_substitutes_arrive_before_their_frames_are_due() {
    for phase_ms in [0, 4, 8, 12] {
        assert!(is_back_after_a_hurried_streak(2, phase_ms, |_| {}), "{phase_ms}");
    }
}

#[test]
fn so_does_a_player_who_can_be_given_no_more_delay() {
    for (round_trip_ms, frames) in [(2, 0), (100, 0), (100, 2)] {
        let cap = |session: &mut SessionConfig| {
            (session.input_delay_frames, session.max_input_delay_frames) = (frames, frames);
        };
        assert!(is_back_after_a_hurried_streak(round_trip_ms, 0, cap), "{round_trip_ms}, {frames}");
    }
}

fn is_back_after_a_hurried_streak(
    round_trip_ms: u32,
    phase_ms: u64,
    change: impl FnOnce(&mut SessionConfig),
) -> bool {
    let (mut sim, [stalled, other]) = players([round_trip_ms, 60], |session| {
        substituting(Pacing::Rollback)(session);
        change(session);
    });
    sim.run(secs(3));
    sim[stalled].set_runs_frames(false);
    sim.run(secs(1));
    sim[other].freeze(millis(400));
    sim.run(secs(2));
    sim[stalled].set_runs_frames(true).freeze(millis(20 + phase_ms));
    sim.run(secs(3));
    is_in_play(&sim, stalled)
}
