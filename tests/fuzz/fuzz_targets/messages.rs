//! Gives arbitrary messages to every decoder, and has a seated player send them to a relay.

#![no_main]

use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use lockstep_core::Frame;
use lockstep_proto::history::{BatchReader, History};
use lockstep_proto::session::{Board, Request, SEAL_BYTES};
use lockstep_proto::wire::{
    FeatureSets, Features, List, Parcel, Rest, ToClient, ToPlayer, ToRelay, compress, decompress,
};
use lockstep_proto::{Chat, DecodeError, Policy, Who};
use lockstep_tests::rig::{KEY, Rig, join_request};

fuzz_target!(|input: (u8, Vec<&[u8]>)| {
    let (choice, messages) = input;
    messages.iter().for_each(|message| decode(usize::from(choice % 4) + 1, message));
    // Only one input in 16 goes to a relay, because its handshake is far slower than decoding.
    if choice >= 0xf0 {
        to_relay(choice % 2 == 0, &messages);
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
fn to_relay(has_roster: bool, messages: &[&[u8]]) {
    let mut rig = Rig::new(|config| {
        config.session.start_delay_ms = 0;
        config.session.checksum_interval_frames = 1;
        config.session.snapshot_late_join = true;
    });
    let required = if has_roster { Features::BOARD } else { Features::NONE };
    let [speaker, other] = [1, 2].map(|client| {
        let id = rig.request(&ToRelay::Features {
            features: FeatureSets { supported: Features::SUPPORTED, required },
        });
        rig[id].send_bytes(&introduction());
        rig[id].send(&join_request(KEY, client));
        rig[id].send(&ToRelay::Ready);
        if has_roster {
            let ready = Request::SetReady { is_ready: true, edition: 0 }.to_vec();
            rig[id].send(&ToRelay::Request { request: Rest(&ready) });
        }
        rig.settle();
        id
    });
    rig.settle();
    rig[other].send_inputs(0, &vec![Default::default(); 32]);
    for message in messages {
        rig[speaker].send_bytes(message);
        rig.run(Duration::from_millis(10));
    }
    rig.run(Duration::from_millis(100));
    assert_eq!(rig[other].refusal(), None);
}

/// Asks for a session that allows everything but kicks.
fn introduction() -> Vec<u8> {
    let mut policy = Policy::default();
    (policy.chat, policy.pause_by, policy.speed_by) = (Chat::Everyone, Who::Anyone, Who::Anyone);
    (policy.pauses_per_player, policy.max_pause_ms) = (9, 1000);
    (policy.drop_in, policy.rematch) = (true, true);
    let mut buffer = Vec::new();
    let (saved_slots, sealed) = (List::new([], &mut buffer), Rest(&[]));
    ToRelay::Introduction {
        data: &[],
        slot: None,
        holds: None,
        policy,
        save: None,
        saved_slots,
        sealed,
    }
    .to_vec()
}
