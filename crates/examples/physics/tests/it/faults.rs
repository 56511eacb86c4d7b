//! Matches in which every kind of fault strikes once. The testkit compares each confirmed frame with
//! a yard that was never rolled back or restored.

use std::time::Duration;

use lockstep_client::Event;
use lockstep_testkit::{Conditions, Config, PeerId, Rng, Sim};
use physics::Yard;

use crate::wander;

#[derive(Debug, Clone, Copy)]
enum Fault {
    NewPath,
    Outage,
    Freeze,
    SlowMachine,
    NewAddress,
    Kill,
    Spectator,
    RelayPause,
    RelayCrash,
}

fn path(rng: &mut Rng) -> Conditions {
    Conditions::round_trip_ms(rng.pick(&[30, 60, 100, 150]))
        .jitter_ms(rng.pick(&[0, 5, 15]))
        .loss_percent(rng.pick(&[0, 2, 10]))
        .loss_bursts(rng.pick(&[1, 6]))
        .duplicate_percent(rng.pick(&[0, 10]))
        .reorder_percent(rng.pick(&[0, 15]))
}

fn strike(sim: &mut Sim<Yard>, fault: Fault, player: &mut PeerId, rng: &mut Rng) {
    let (id, duration) = (*player, Duration::from_millis(rng.pick(&[200, 700, 3000])));
    println!("{:9.3?} {fault:?} of {id}, {duration:?}", sim.now());
    match fault {
        Fault::NewPath => _ = sim[id].set_conditions(path(rng)),
        Fault::Outage => {
            let path = sim[id].conditions();
            sim[id].set_conditions(rng.pick(&[path.cut(), path.uplink_cut(), path.downlink_cut()]));
            sim.run(duration);
            sim[id].set_conditions(path);
        }
        Fault::Freeze => sim[id].freeze(duration),
        Fault::SlowMachine => _ = sim[id].set_frame_cost(Duration::from_millis(rng.pick(&[4, 20]))),
        Fault::NewAddress => sim[id].change_address(),
        Fault::Kill => {
            sim[id].kill();
            sim.run(duration);
            *player = sim.restart(id);
            let is_back = |sim: &Sim<Yard>| sim[*player].client().is_running();
            sim.run_until(Duration::from_secs(60), is_back).expect("the player does not come back");
        }
        Fault::Spectator => _ = sim.spectate(path(rng)),
        Fault::RelayPause => sim.pause_relay(duration),
        Fault::RelayCrash => {
            sim.crash_relay();
            sim.run(duration);
            sim.restart_relay();
        }
    }
}

/// Plays one match, and returns how many snapshots were loaded in it.
fn play(seed: u64, players: u8, boxes: usize) -> usize {
    use Fault::*;
    println!("seed {seed}: {players} players, {boxes} boxes");
    let mut rng = Rng::new(seed);
    let mut config = Config::default();
    config.session.players_per_session = players;
    config.session.snapshot_late_join = true;
    let new_yard = move || Yard::new(0, boxes);
    let mut sim = Sim::new(seed, config, new_yard, |turn| wander(*turn.held(), turn.rng()));
    let mut players: Vec<_> = (0..players).map(|_| sim.join(path(&mut rng))).collect();
    for &player in &players {
        // About what a full yard costs, so the clients save sparsely.
        sim[player]
            .set_frame_cost(Duration::from_micros(300))
            .set_copy_cost(Duration::from_micros(350));
    }
    sim.run(Duration::from_secs(4));

    let mut faults = vec![
        NewPath,
        Outage,
        Freeze,
        SlowMachine,
        NewAddress,
        Kill,
        Spectator,
        RelayPause,
        RelayCrash,
    ];
    while !faults.is_empty() {
        let fault = faults.swap_remove(rng.below(faults.len() as u32) as usize);
        let player = rng.below(players.len() as u32) as usize;
        strike(&mut sim, fault, &mut players[player], &mut rng);
        sim.run(Duration::from_millis(rng.below(1500).into()));
    }
    sim.finish().unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));

    let events = || sim.peers().flat_map(|id| sim[id].events()).map(|(_, event)| event);
    // A peer that is told of a desync is excused by the testkit, but none is planted here.
    assert!(!events().any(|event| matches!(event, Event::Desync { .. })), "seed {seed}");
    assert!(players.iter().any(|&id| sim[id].client().monitor().engine.rollbacks > 0));
    assert!(sim.peers().any(|id| sim[id].effects().next().is_some()), "seed {seed} has no thud");
    events().filter(|event| matches!(event, Event::ResumedFromSnapshot { .. })).count()
}

#[test]
fn a_small_yard_stays_in_sync() {
    let snapshots: usize = (0..3).map(|seed| play(seed, 2 + seed as u8 % 2, 12)).sum();
    assert!(snapshots > 0);
}

#[test]
#[ignore = "takes minutes"]
fn the_full_yard_stays_in_sync() {
    let snapshots: usize = (0..6).map(|seed| play(seed, [2, 4, 8][seed as usize % 3], 300)).sum();
    println!("{snapshots} snapshots");
    assert!(snapshots > 0);
}
