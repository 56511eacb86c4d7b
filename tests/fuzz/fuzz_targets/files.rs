//! Parses arbitrary bytes as a save and as a desync report. It also gives them a true header, so that they pass the
//! checksum and reach the parsers behind it.

#![no_main]

use libfuzzer_sys::fuzz_target;
use lockstep_client::{ByClone, Checksum, Client, DesyncReport, Game, Options, Save, Step, serde};
use lockstep_proto::wire::compress;
use lockstep_tests::Tally;

/// Unlike a `Tally`, it can run from any state, with any players.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
#[serde(crate = "lockstep_client::serde")]
struct Frames(u8);

impl Game for Frames {
    type Input = ();
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, _: &Step<'_, Self>) {
        self.0 += 1;
    }
}

fuzz_target!(|input: (&[u8], [&[u8]; 3])| {
    let (heading, [first, second, replay]) = input;
    let with_length = |part: &[u8]| [&(part.len() as u32).to_le_bytes(), part].concat();
    let save = [with_length(heading), compress(first)].concat();
    let report = [heading, &compress(first), &compress(second), replay].map(with_length).concat();
    read_save(heading);
    read_report(heading);
    for body in [heading, &save, &report] {
        read_save(&file(b"LKSTPSAV", body));
        read_report(&file(b"LKSTPDSY", body));
    }
});

fn file(magic: &[u8; 8], body: &[u8]) -> Vec<u8> {
    [&magic[..], &[1, 0], &Checksum::of(body).0.to_le_bytes(), body].concat()
}

/// A save that parses is written back alike, and a game starts from it or gets an error.
fn read_save(file: &[u8]) {
    let Ok(save) = Save::parse(file) else { return };
    assert_eq!(Save::parse(&save.to_bytes()).unwrap(), save);
    let mut game = Frames::default();
    let options = Options::default().start_from(save.with_state_of(&game));
    if let Ok(mut client) = Client::offline(options) {
        for _ in 0..4 {
            _ = client.run_frames(&mut game, ());
        }
    }
}

fn read_report(file: &[u8]) {
    let Ok(report) = DesyncReport::parse(file) else { return };
    assert_eq!(DesyncReport::parse(&report.to_bytes()).unwrap(), report);
    _ = (report.summary::<Tally>(), report.replay());
}
