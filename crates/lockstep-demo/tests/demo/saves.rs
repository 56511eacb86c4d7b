//! The `save` order and `--load`, between real processes that lose 5% of their datagrams.

use std::fs;

use lockstep_client::Save;
use serde_json::json;

use crate::process::{Relay, assert_in_sync, play_on_and_quit, verify};

#[test]
fn a_large_match_is_saved_and_goes_on_through_another_relay() {
    let relay = Relay::start(&["players_per_session = 3"]);
    let mut ada = relay.player("ada", "--state-bytes 1048576");
    let [mut bo, cy] = ["bo", "cy"].map(|name| relay.player(name, ""));
    ada.wait_for_frame(120);
    bo.order("save my match.save");
    let frame = bo.first("saved")["frame"].clone();
    play_on_and_quit([ada, bo, cy], &frame);

    let other = Relay::start(&[]);
    assert_ne!(
        fs::read(relay.path("server.key")).unwrap(),
        fs::read(other.path("server.key")).unwrap()
    );
    fs::copy(relay.path("my match.save"), other.path("save")).unwrap();
    assert!(fs::metadata(other.path("save")).unwrap().len() > 1 << 20);
    let cy = other.player("cy", "--load save --record own.replay");
    let [bo, ada] = ["bo", "ada"].map(|name| other.player(name, ""));

    let bots = play_on_and_quit([ada, bo, cy], &frame);
    for (slot, bot) in bots.iter().enumerate() {
        assert_eq!(bot.only("joined")["slot"], slot);
        assert!(bot.checksums().into_keys().next() >= frame.as_u64());
    }
    let [own, relays] =
        [other.path("own.replay"), other.replay()].map(|it| verify(&it).succeeded());
    assert_eq!(own.only("verified")["first_frame"], frame);
    let [ada, ..] = bots;
    assert_in_sync(&[ada, own, relays]);
}

#[test]
fn the_end_survives_a_save_and_can_be_moved() {
    let relay = Relay::start(&["players_per_session = 1"]);
    let mut ada = relay.player("ada", "--ends-at 600");
    ada.wait_for_frame(60);
    ada.order("save early");
    ada.first("match_ended");
    ada.order("save late\nquit");
    assert_eq!(ada.finish().succeeded().all("saved")[1]["frame"], 600);

    for (file, flags, end) in [("early", "", 600), ("late", "--ends-at 660", 660)] {
        let other = Relay::start(&[]);
        fs::copy(relay.path(file), other.path("save")).unwrap();
        let bot = other.bot(&format!("--load save --frames 100000 {flags}")).finish().succeeded();
        assert_eq!(
            bot.only("match_ended"),
            &json!({"event": "match_ended", "frame": end, "outcome": 0})
        );
    }
    relay.bot("--load late --frames 900").finish().failed_with("its match ended at frame 600");
    relay.bot("--load late --ends-at 500").finish().failed_with("cannot end at frame 500");
}

#[test]
fn a_bad_save_is_refused_by_its_cause() {
    let relay = Relay::start(&[]);
    let whole = Save::of(&lockstep_demo::Arena::default()).to_bytes();
    let mut newer = whole.clone();
    newer[8] = 99;
    for (bytes, cause) in [
        (&b""[..], "not a lockstep save"),
        (&whole[..whole.len() - 1], "damaged or cut short"),
        (&newer, "format version 99"),
        (&whole, "another game"),
    ] {
        fs::write(relay.path("save"), bytes).unwrap();
        relay.bot("--frames 60 --load save").finish().failed_with(cause);
    }
    relay.bot("--frames 60 --load missing").finish().failed_with("cannot load missing");
}
