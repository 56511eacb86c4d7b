//! Parses arbitrary bytes as a replay. It also wraps them in records with correct lengths and
//! hashes, so that they pass those checks and reach the decoders of the records.

#![no_main]

use libfuzzer_sys::fuzz_target;
use lockstep_core::{Checksum, Frame};
use lockstep_proto::replay::{Record, Replay};
use lockstep_proto::{MatchId, MatchInfo, Rules};

const MAGIC_AND_VERSION_BYTES: usize = 10;

fuzz_target!(|input: (u8, Vec<&[u8]>)| {
    let (players, bodies) = input;
    let mut rules = Rules::default();
    rules.players_per_session = players % 4;
    let mut file = Vec::new();
    let info = MatchInfo::new(MatchId(1), rules, 2, Vec::new());
    Record::Header { info, game_version: "" }.append_to(&mut file);
    // A header with no players would be refused. Drop it, so that the fuzzer's bytes are the header.
    if players % 4 == 0 {
        file.truncate(MAGIC_AND_VERSION_BYTES);
    }
    // Format version 2 has further records.
    file[MAGIC_AND_VERSION_BYTES - 2] = 1 + players / 128;
    read(&bodies.concat());
    read(&[file.clone(), bodies.concat()].concat());
    for body in bodies {
        let (len, hash) = (body.len() as u32, Checksum::of(body).0 as u32);
        file.extend([len, !len, hash].into_iter().flat_map(u32::to_le_bytes));
        file.extend_from_slice(body);
    }
    read(&file);
});

/// A replay that parses can be read to its end, and taken up again after its last whole record.
fn read(file: &[u8]) {
    let Ok(replay) = Replay::parse(file) else { return };
    assert!(replay.first_frame() <= replay.end_frame());
    assert_eq!(
        Replay::parse(&file[..replay.whole_bytes()]).unwrap().end_frame(),
        replay.end_frame()
    );
    _ = (replay.markers(), replay.outcome(), replay.match_info().players().count());
    let Some(history) = replay.history() else { return };
    let mut ends = vec![history.start(); history.tracks().len()];
    history.reader(history.start()).read(history, Frame::MAX, |slot, frame, _| {
        assert_eq!(std::mem::replace(&mut ends[slot.index()], frame + 1), frame);
    });
    assert!(ends.iter().zip(history.tracks()).all(|(&end, track)| end >= track.end()));
}
