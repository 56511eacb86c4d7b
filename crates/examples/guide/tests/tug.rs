use std::time::Duration;

use lockstep_client::{SyncError, SyncTest};
use lockstep_testkit::{Conditions, Config, Sim, Violation};
use tug::{Grip, Tug, Yank};

#[test]
fn is_deterministic() -> Result<(), SyncError> {
    SyncTest::new(2, 600).run(Tug::default, |inputs| {
        for slot in inputs.slots() {
            let beat = inputs.frame().0 as usize + 7 * slot.index();
            inputs.hold(slot, &Grip { pulling: beat % 30 < 20 });
            if beat.is_multiple_of(100) {
                inputs.send_command(slot, &Yank);
            }
        }
    })
}

#[test]
fn survives_a_bad_network() -> Result<(), Violation> {
    let mut sim = Sim::new(7, Config::default(), Tug::default, |turn| {
        let _ = turn.rng().one_in(60) && turn.send_command(&Yank);
        Grip { pulling: turn.held().pulling ^ turn.rng().one_in(10) }
    });
    let bad = Conditions::round_trip_ms(120).jitter_ms(15).loss_percent(10);
    let (_, second) = (sim.join(bad), sim.join(bad));
    sim.run(Duration::from_secs(30));
    sim[second].freeze(Duration::from_secs(3));
    sim.run(Duration::from_secs(30));
    sim.finish()
}
