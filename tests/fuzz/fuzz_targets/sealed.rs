//! Seals arbitrary bytes with a relay's own key, as every guest of a party could, and shows them to it as a token,
//! a board, a pledge, a promise, and a message from another relay.

#![no_main]

use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use libfuzzer_sys::fuzz_target;
use lockstep_core::Frame;
use lockstep_link::SecretKey;
use lockstep_proto::Policy;
use lockstep_proto::wire::{FeatureSets, Features, List, Rest, Secret, ToRelay, compress};
use lockstep_tests::rig::{KEY, Rig, join_request, resume_request};
use sha2::Sha256;

thread_local! {
    /// The key of every `Rig`.
    static KEYS: [[u8; 32]; 2] = ["lockstep seat token", "lockstep board"].map(|it| SecretKey::from_secret([1; 32]).derive(it));
}

fuzz_target!(|input: &[u8]| {
    let mut parts = input.split(|&byte| byte == b'|').chain(std::iter::repeat(&[][..]));
    let [token, board, pledge, promise, talk] = [(); 5].map(|()| parts.next().unwrap());
    let [token_key, key] = KEYS.with(|keys| *keys);
    let mut rig = Rig::new(|_| {});
    let bystander = rig.request(&join_request(KEY, 1));

    let peer = rig.request(&ToRelay::Peer { sealed: Rest(&seal(&key, b"peer", talk)) });
    rig[peer].send(&ToRelay::Leave);

    let (pledge, promise) = (seal(&key, b"term", pledge), seal(&key, b"vows", promise));
    let pledge = ToRelay::Pledge {
        is_home: true,
        is_holder: true,
        promise: &promise,
        sealed: Secret(&pledge),
    };
    let features = FeatureSets { supported: Features::SUPPORTED, required: Features::NONE };
    let returner = rig.request(&ToRelay::Features { features });
    rig[returner].send(&pledge);
    rig[returner].send(&ToRelay::Knock { watching: None, is_urged: true });
    rig[returner].send(&pledge);
    rig[returner].send(&ToRelay::Introduction {
        data: &[],
        slot: None,
        holds: None,
        policy: Policy::default(),
        save: None,
        saved_slots: List::new([], &mut Vec::new()),
        sealed: Rest(&seal(&key, b"seal", &compress(board))),
    });
    rig[returner].send(&resume_request(&seal(&token_key, b"", token), Frame::ZERO));
    rig.run(Duration::from_millis(60));
    assert_eq!(rig[bystander].refusal(), None);
});

fn seal(key: &[u8; 32], purpose: &[u8], bytes: &[u8]) -> Vec<u8> {
    let mac =
        Hmac::<Sha256>::new_from_slice(key).unwrap().chain_update(purpose).chain_update(bytes);
    [bytes, &mac.finalize().into_bytes()].concat()
}
