//! Parses arbitrary text as a seat token, and shows forged tokens to a relay.

#![no_main]

use libfuzzer_sys::fuzz_target;
use lockstep_client::{PublicKey, RefusalReason, SeatToken};
use lockstep_core::Frame;
use lockstep_tests::rig::{KEY, Rig, join_request, resume_request};

fuzz_target!(|input: (u8, &[u8])| {
    let (choice, bytes) = input;
    let text = String::from_utf8_lossy(bytes);
    _ = text.parse::<PublicKey>();
    let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let with_trail = format!("lockstep-seat-2:{:064}{digits}", 0);
    for text in [text.to_string(), format!("lockstep-seat-1:{:064}{text}", 0), with_trail] {
        if let Ok(token) = text.parse::<SeatToken>() {
            assert_eq!(token.to_text().parse(), Ok(token));
        }
    }
    // Only one input in 16 goes to a relay, because its handshake is far slower than parsing.
    if choice >= 0xf0 {
        to_relay(choice % 2 == 0, bytes);
    }
});

/// Only the token that the relay made opens the seat. `bytes` replace it, or flip its bits.
fn to_relay(replaces: bool, bytes: &[u8]) {
    let mut rig = Rig::new(|_| {});
    let holder = rig.request(&join_request(KEY, 1));
    let genuine = rig[holder].token().unwrap();
    let mut token = if replaces { vec![0; bytes.len()] } else { genuine.clone() };
    token.iter_mut().zip(bytes).for_each(|(byte, flips)| *byte ^= flips);
    let returner = rig.request(&resume_request(&token, Frame::ZERO));
    rig.run(std::time::Duration::from_millis(20));
    assert_eq!(rig[returner].refusal(), (token != genuine).then_some(RefusalReason::BadToken));
}
