//! Shows arbitrary join tickets to a relay, some with a true signature, and parses arbitrary result secrets.

#![no_main]

use base64ct::{Base64UrlUnpadded, Encoding};
use hmac::{Hmac, KeyInit, Mac};
use libfuzzer_sys::fuzz_target;
use lockstep_proto::RefusalReason;
use lockstep_proto::wire::{Secret, ToRelay};
use lockstep_server::{ResultSecret, TicketSecret};
use lockstep_tests::rig::{KEY, Rig, join_request};
use sha2::Sha256;

const SECRET: [u8; 32] = [b's'; 32];

fuzz_target!(|text: &[u8]| {
    if let Ok(secret) = String::from_utf8_lossy(text).parse::<ResultSecret>() {
        assert_eq!(secret.reveal().parse::<ResultSecret>().unwrap().reveal(), secret.reveal());
    }

    // The first line is the header, and the rest are the claims.
    let parts = text.splitn(2, |&byte| byte == b'\n').map(Base64UrlUnpadded::encode_string);
    let signed = Vec::from_iter(parts).join(".");
    let mac = Hmac::<Sha256>::new_from_slice(&SECRET).unwrap().chain_update(&signed);
    let signature = Base64UrlUnpadded::encode_string(&mac.finalize().into_bytes());

    let mut rig = Rig::new(|config| config.ticket_secret = TicketSecret::new(&SECRET).ok());
    let mut show = |bytes: &[u8]| {
        let mut request = join_request(KEY, 1);
        if let ToRelay::Join { ticket, .. } = &mut request {
            *ticket = Secret(bytes);
        }
        let client = rig.request(&request);
        rig[client].refusal()
    };
    assert_eq!(show(text), Some(RefusalReason::BadTicket));
    assert!(matches!(
        show(format!("{signed}.{signature}").as_bytes()),
        None | Some(RefusalReason::BadTicket)
    ));
});
