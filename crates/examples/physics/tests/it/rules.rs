//! The rules are deterministic, and keep the scene alive.

use lockstep_client::{SyncError, SyncTest};
use lockstep_testkit::Rng;
use physics::{Pad, Yard};
use rapier2d::math::Vector;

use crate::wander;

fn sync_test(boxes: usize, frames: u32) -> Result<(), SyncError> {
    let (mut rng, mut pads) = (Rng::new(1), [Pad::default(); 4]);
    SyncTest::new(pads.len(), frames).run(
        || Yard::new(0, boxes),
        |inputs| {
            for (slot, pad) in inputs.slots().zip(&mut pads) {
                *pad = wander(*pad, &mut rng);
                inputs.hold(slot, pad);
            }
        },
    )
}

/// Nothing leaves the yard, and on average most of it is awake.
fn check_lively(players: usize, boxes: usize, frames: usize) {
    let (mut rng, mut pads) = (Rng::new(2), vec![Pad::default(); players]);
    let (mut yard, size) = (Yard::new(players, boxes), Yard::size(boxes));
    let mut awake = 0;
    for frame in 0..frames {
        pads.iter_mut().for_each(|pad| *pad = wander(*pad, &mut rng));
        yard.play(&pads);
        awake += yard.awake();
        for (id, pose) in yard.poses() {
            let at = pose.translation;
            assert_eq!(at.clamp(Vector::ZERO, size), at, "body {id} is out on frame {frame}");
        }
    }
    let percent = 100 * awake / frames / (players + boxes);
    println!("{players} players, {boxes} boxes: {percent}% awake");
    assert!(percent > 50);
}

#[test]
fn the_yard_is_deterministic() -> Result<(), SyncError> {
    sync_test(20, 200)
}

#[test]
fn the_yard_stays_lively_and_nothing_escapes() {
    check_lively(2, 40, 3600);
    check_lively(8, 40, 3600);
}

#[test]
#[ignore = "takes minutes"]
fn the_full_yard_is_deterministic() -> Result<(), SyncError> {
    sync_test(300, 1200)
}

#[test]
#[ignore = "takes minutes"]
fn the_full_yard_stays_lively_and_nothing_escapes() {
    for players in [2, 4, 8] {
        check_lively(players, 300, 5 * 3600);
    }
}
