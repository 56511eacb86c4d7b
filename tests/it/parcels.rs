//! No way of asking gets a spectator a state from past the broadcast delay.

use lockstep_client::{Entry, Frame, Options};
use lockstep_proto::wire::{Need, Parcel, ToRelay};
use lockstep_tests::rig::{KEY, RawId, Rig, spectate_request};
use lockstep_tests::secs;

/// The frames of the snapshots that a spectator is sent in the 3 s after it has said `then`, and in
/// the 10 s after those. It asks to watch 4 s into a match that is broadcast 5 s late.
fn snapshots_after(then: &[ToRelay<'_>]) -> [Option<Frame>; 2] {
    let mut rig = Rig::new(|config| {
        config.session.snapshot_late_join = true;
        config.session.spectator_delay_ms = 5000;
    });
    (0..2).for_each(|_| rig.enter(Entry::Join(KEY), Options::default()));
    rig.run(secs(4));
    let spectator = rig.request(&spectate_request(KEY, Frame::ZERO));
    rig[spectator].link.as_mut().unwrap().allow_transfers(Some(1 << 20));
    then.iter().for_each(|message| rig[spectator].send(message));
    [3, 10].map(|seconds| {
        rig.run(secs(seconds));
        take_snapshot(&mut rig, spectator)
    })
}

fn take_snapshot(rig: &mut Rig, client: RawId) -> Option<Frame> {
    let parcel = rig[client].link.as_mut().unwrap().take_transfer()?.unwrap();
    match Parcel::decode(&parcel).unwrap()? {
        Parcel::Snapshot { checkpoint, .. } => Some(checkpoint.frame),
        _ => None,
    }
}

#[test]
fn a_spectators_snapshot_waits_for_the_delay() {
    assert_eq!(snapshots_after(&[]), [None, Some(Frame(180))]);
}

#[test]
fn a_spectator_that_asks_for_inputs_while_its_snapshot_is_fetched_gets_no_snapshot() {
    let follow = ToRelay::Follow { from: Frame::ZERO, need: Need::Inputs };
    assert_eq!(snapshots_after(&[follow]), [None, None]);
}

#[test]
fn a_spectator_that_asks_to_be_healed_gets_nothing_sooner() {
    assert_eq!(snapshots_after(&[ToRelay::Heal]), [None, Some(Frame(180))]);
}
