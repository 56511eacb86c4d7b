use std::time::Duration;

use lockstep_client::{SyncError, SyncTest};
use lockstep_testkit::{Conditions, Config, Sim, Violation};
use shooter::{Pad, Ship, Shooter};

#[test]
fn the_world_is_deterministic() -> Result<(), SyncError> {
    SyncTest::new(3, 300).run(Shooter::default, |inputs| {
        for slot in inputs.slots() {
            let beat = inputs.frame().0 as usize + 17 * slot.index();
            inputs.hold(slot, &Pad { stick: (beat / 25 % 3) as i8 - 1, fire: beat % 40 < 30 });
        }
    })
}

#[test]
fn spawns_and_despawns_are_rolled_back_on_a_bad_network() -> Result<(), Violation> {
    let mut sim = Sim::new(7, Config::default(), Shooter::default, |turn| {
        let pad = Pad { stick: turn.rng().below(3) as i8 - 1, fire: turn.rng().one_in(2) };
        if turn.rng().one_in(8) { pad } else { *turn.held() }
    });
    let bad = Conditions::round_trip_ms(120).jitter_ms(15).loss_percent(10);
    let (watched, _) = (sim.join(bad), sim.join(bad));

    // The rules never lower either count, so one that falls was taken back by a rollback.
    let (mut shots_undone, mut hits_undone, mut before) = (0, 0, (0, 0));
    sim.run_until(Duration::from_secs(60), |sim| {
        let now = shots_and_hits(sim[watched].game());
        shots_undone += u32::from(now.0 < before.0);
        hits_undone += u32::from(now.1 < before.1);
        before = now;
        false
    });
    let rollbacks = sim[watched].client().monitor().engine.rollbacks;
    println!("{rollbacks} rollbacks undid {shots_undone} spawns and {hits_undone} despawns");
    assert!(rollbacks > 100 && shots_undone > 0 && hits_undone > 0);

    // Every confirmed frame is compared with a world that never rolled back.
    sim.finish()
}

/// Each shot spawns a bullet, and each hit despawns one.
fn shots_and_hits(game: &Shooter) -> (u32, u32) {
    let mut ships = game.world().try_query::<&Ship>().unwrap();
    let add = |(shots, hits), ship: &Ship| (shots + ship.shots_fired, hits + ship.hits_taken);
    ships.iter(game.world()).fold((0, 0), add)
}
