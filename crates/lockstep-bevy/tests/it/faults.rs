//! Matches of the swarm under faults. The testkit compares each confirmed frame with a world that was never
//! rolled back or restored.

use std::time::Duration;

use lockstep_bevy::client::{Event, Phase, SyncTest};
use lockstep_testkit::{Conditions, Config, PeerId, Rng, Sim, Turn};

use crate::prelude::*;
use crate::swarm::{self, Order, Swarm, Tally};

type Match = Sim<WorldGame<Swarm>>;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy)]
enum Fault {
    NewPath,
    Outage,
    Freeze,
    CostlyCopies,
    NewAddress,
    Kill,
    Spectator,
    Newcomer,
    RelayPause,
    RelayCrash,
}

fn path(rng: &mut Rng) -> Conditions {
    Conditions::round_trip_ms(rng.pick(&[30, 60, 100, 150]))
        .jitter_ms(rng.pick(&[0, 5, 15]))
        .loss_percent(rng.pick(&[0, 2, 10]))
        .reorder_percent(rng.pick(&[0, 15]))
}

fn script(turn: &mut Turn<'_, WorldGame<Swarm>>) -> u8 {
    match turn.rng().below(60) {
        0 => _ = turn.send_command(&Order::Grow),
        1 => _ = turn.send_command(&Order::Steal),
        2..8 => return turn.rng().below(4) as u8,
        _ => {}
    }
    *turn.held()
}

fn new_match(seed: u64, players: u8) -> Match {
    let mut config = Config::default();
    config.session.players_per_session = players;
    config.session.snapshot_late_join = true;
    Sim::new(seed, config, || WorldGame::for_test(swarm::dressed), script)
}

fn join(sim: &mut Match, rng: &mut Rng) -> PeerId {
    sim.join_with(path(rng), Options::default().drop_in(true).player_data("name"))
}

fn wait_for(sim: &mut Match, player: PeerId) {
    let is_in = |sim: &Match| sim[player].client().is_running();
    sim.run_until(PATIENCE, is_in).expect("the player does not get in");
}

/// A restarted relay has nothing to watch until a player is back, and would turn a new spectator away.
fn admit_spectator(sim: &mut Match, rng: &mut Rng) {
    let has_match = |sim: &Match| sim.relay().is_some_and(|it| it.stats().sessions > 0);
    sim.run_until(PATIENCE, has_match).expect("the match does not come back");
    let spectator = sim.spectate(path(rng));
    let is_in = |sim: &Match| sim[spectator].client().phase() != Phase::Connecting;
    sim.run_until(PATIENCE, is_in).expect("the spectator does not get in");
}

/// If a fault keeps the player's goodbye from the relay, the slot is free only once its hold has run out.
fn free_slot(sim: &mut Match, player: PeerId) {
    let slots = sim[player].client().match_info().unwrap().rules.players();
    sim[player].client_mut().leave();
    let is_free = |sim: &Match| {
        let others = sim.peers().filter(|&it| it != player && sim[it].is_active());
        others.filter_map(|it| sim[it].client().roster()).all(|it| it.players.len() < slots)
    };
    let hold = Duration::from_millis(Config::default().session.seat_hold_ms.into());
    sim.run_until(hold + PATIENCE, is_free).expect("the slot is not released");
}

fn strike(sim: &mut Match, fault: Fault, player: &mut PeerId, rng: &mut Rng) {
    let (id, duration) = (*player, Duration::from_millis(rng.pick(&[200, 700, 3000])));
    match fault {
        Fault::NewPath => _ = sim[id].set_conditions(path(rng)),
        Fault::Outage => {
            let path = sim[id].conditions();
            sim[id].set_conditions(rng.pick(&[path.cut(), path.uplink_cut(), path.downlink_cut()]));
            sim.run(duration);
            sim[id].set_conditions(path);
        }
        Fault::Freeze => sim[id].freeze(duration),
        Fault::CostlyCopies => _ = sim[id].set_copy_cost(Duration::from_micros(500)),
        Fault::NewAddress => sim[id].change_address(),
        Fault::Kill => {
            sim[id].kill();
            sim.run(duration);
            *player = sim.restart(id);
            wait_for(sim, *player);
        }
        Fault::Spectator => admit_spectator(sim, rng),
        Fault::Newcomer => {
            free_slot(sim, id);
            *player = join(sim, rng);
            wait_for(sim, *player);
        }
        Fault::RelayPause => sim.pause_relay(duration),
        Fault::RelayCrash => {
            sim.crash_relay();
            sim.run(duration);
            sim.restart_relay();
        }
    }
}

/// What has happened in some matches, to show that they tested something.
#[derive(Debug, Default)]
struct Coverage {
    snapshots: usize,
    rollbacks: u64,
    ships_lost: u32,
}

fn play(seed: u64, coverage: &mut Coverage) {
    use Fault::*;
    let (mut rng, players) = (Rng::new(seed), 2 + (seed % 3) as u8);
    let mut sim = new_match(seed, players);
    let mut players: Vec<_> = (0..players).map(|_| join(&mut sim, &mut rng)).collect();
    players.iter().for_each(|&player| wait_for(&mut sim, player));
    sim.run(Duration::from_secs(3));

    let mut faults =
        vec![NewPath, Outage, Freeze, CostlyCopies, NewAddress, RelayPause, RelayCrash];
    while faults.len() > 3 {
        faults.swap_remove(rng.below(faults.len() as u32) as usize);
    }
    faults.extend([Kill, Spectator, Newcomer]);
    while !faults.is_empty() {
        let fault = faults.swap_remove(rng.below(faults.len() as u32) as usize);
        let player = rng.below(players.len() as u32) as usize;
        strike(&mut sim, fault, &mut players[player], &mut rng);
        sim.run(Duration::from_millis(rng.below(1500).into()));
    }
    sim.finish().unwrap_or_else(|violation| panic!("{violation}"));

    let events = || sim.peers().flat_map(|id| sim[id].events()).map(|(_, event)| event);
    assert!(!events().any(|event| matches!(event, Event::Desync { .. })));
    coverage.snapshots +=
        events().filter(|it| matches!(it, Event::ResumedFromSnapshot { .. })).count();
    coverage.rollbacks +=
        sim.peers().map(|id| sim[id].client().monitor().engine.rollbacks).sum::<u64>();
    coverage.ships_lost += sim[players[0]].game().world().resource::<Tally>().ships_lost;
}

fn sweep(seeds: impl Iterator<Item = u64> + Clone) {
    let (mut coverage, count) = (Coverage::default(), seeds.clone().count());
    let fails = |&seed: &u64| {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| play(seed, &mut coverage)))
            .is_err()
    };
    let failed: Vec<_> = seeds.filter(fails).collect();
    println!("{count} seeds: {coverage:?}");
    assert_eq!(failed, [0; 0], "these seeds have failed");
    assert!(coverage.snapshots >= count && coverage.rollbacks > 0 && coverage.ships_lost > 0);
}

#[test]
fn a_few_seeds_stay_in_sync() {
    sweep(0..3);
}

#[test]
#[ignore = "takes minutes"]
fn the_even_seeds_of_a_thousand_stay_in_sync() {
    sweep((0..1000).step_by(2));
}

#[test]
#[ignore = "takes minutes"]
fn the_odd_seeds_of_a_thousand_stay_in_sync() {
    sweep((1..1000).step_by(2));
}

#[test]
fn the_swarm_passes_the_sync_test() {
    let mut rng = Rng::new(1);
    let new_game = || WorldGame::<Swarm>::for_test(swarm::dressed);
    let test = SyncTest::new(3, 300).run(new_game, |inputs| {
        for slot in inputs.slots() {
            inputs.hold(slot, &(rng.below(4) as u8));
            if rng.one_in(20) {
                inputs.send_command(slot, &if rng.one_in(2) { Order::Grow } else { Order::Steal });
            }
        }
    });
    test.unwrap();
}

#[test]
fn a_desync_is_named_and_healed() {
    let mut sim = new_match(1, 3);
    // Without prediction, no rollback undoes the change.
    let options = Options::default().max_prediction_frames(0);
    let players = [(); 3].map(|()| sim.join_with(Conditions::round_trip_ms(40), options.clone()));
    sim.run(Duration::from_secs(2));
    sim[players[2]].corrupt(|game| game.world_mut().resource_mut::<Tally>().hits += 1000);
    sim.run(Duration::from_secs(5));
    sim.finish().unwrap();

    let events = || sim[players[2]].events().iter().map(|(_, event)| event);
    let summary = events().find_map(|event| match event {
        Event::DesyncReport { report, .. } => Some(report.summary::<WorldGame<Swarm>>()),
        _ => None,
    });
    assert!(summary.as_ref().unwrap().contains("\nTally.hits: 10"), "{summary:?}");
    assert!(events().any(|event| matches!(event, Event::ResumedFromSnapshot { .. })));
    assert!(sim[players[2]].game().world().resource::<Tally>().hits < 1000);
}
