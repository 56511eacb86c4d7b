//! Gives arbitrary messages to every decoder, and has a seated player send them to a relay.

#![no_main]

use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use lockstep_core::Frame;
use lockstep_proto::DecodeError;
use lockstep_proto::history::{BatchReader, History};
use lockstep_proto::session::{Board, Request, SEAL_BYTES};
use lockstep_proto::wire::{Parcel, ToClient, ToPlayer, ToRelay, compress, decompress};
use lockstep_tests::rig::{KEY, Rig, join_request};

fuzz_target!(|input: (u8, Vec<&[u8]>)| {
    let (choice, messages) = input;
    messages.iter().for_each(|message| decode(usize::from(choice % 4) + 1, message));
    // Only one input in 16 goes to a relay, because its handshake is far slower than decoding.
    if choice >= 0xf0 {
        to_relay(&messages);
    }
});

/// What decodes encodes to the same message again.
fn decode(slots: usize, bytes: &[u8]) {
    macro_rules! round_trip {
        ($($kind:ident),+) => {$(
            if let Ok(Some(message)) = $kind::decode(bytes) {
                assert_eq!($kind::decode(&message.to_vec()), Ok(Some(message)));
            }
        )+};
    }
    round_trip!(ToRelay, ToClient, ToPlayer, Parcel, Request);
    _ = Board::unpack(bytes);
    _ = Board::unpack(&[&compress(bytes)[..], &[0; SEAL_BYTES]].concat());
    _ = BatchReader::new(slots).read::<DecodeError>(bytes, |_, _| Ok(()));
    assert!(decompress(bytes, 1 << 16).map_or(0, |state| state.len()) <= 1 << 16);
    if let Ok(history) = History::from_excerpt(slots, bytes) {
        let again = History::from_excerpt(slots, &history.excerpt(Frame::ZERO, Frame::MAX));
        assert_eq!(again.unwrap().complete(), history.complete());
    }
}

/// Whatever one player says, the other is not turned away.
fn to_relay(messages: &[&[u8]]) {
    let mut rig = Rig::new(|config| {
        config.session.start_delay_ms = 0;
        config.session.checksum_interval_frames = 1;
        config.session.snapshot_late_join = true;
    });
    let [speaker, other] = [1, 2].map(|client| rig.request(&join_request(KEY, client)));
    for id in [speaker, other] {
        rig[id].send(&ToRelay::Ready);
    }
    rig.settle();
    rig[other].send_inputs(0, &vec![Default::default(); 32]);
    for message in messages {
        rig[speaker].send_bytes(message);
        rig.run(Duration::from_millis(10));
    }
    rig.run(Duration::from_millis(100));
    assert_eq!(rig[other].refusal(), None);
}
