//! `lockstep-demo replay --verify`, on the committed replay and on broken copies of it.

use std::fs;

use lockstep_client::{Checkpoint, Checksum, Frame, Replay, Slot, Status};
use lockstep_proto::replay::Record;
use lockstep_proto::wire::Rest;
use serde_json::json;

use crate::process::{Finished, verify};

/// Four bots at 80 ms and 10% loss. One is killed and takes its seat back, and one leaves early.
pub(crate) const FIXTURE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/lossy-match.replay");

fn verify_changed(change: impl FnOnce(&mut Vec<u8>)) -> Finished {
    let (mut bytes, file) = (fs::read(FIXTURE).unwrap(), tempfile::NamedTempFile::new().unwrap());
    change(&mut bytes);
    fs::write(&file, bytes).unwrap();
    verify(file.path())
}

#[test]
fn a_file_above_the_size_limit_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 30).unwrap();
    verify(file.path()).failed_with("limit of 512 MiB");
}

#[test]
fn the_fixture_verifies() {
    let replay = verify(FIXTURE.as_ref()).succeeded();
    assert_eq!(replay.checksums()[&1200], "60483be1e7a44db5");
    assert_eq!(
        replay.only("verified"),
        &json!({"event": "verified", "first_frame": 0, "end_frame": 1207, "checksums": 20, "cut_short": false})
    );
}

#[test]
fn the_fixture_has_a_leave_and_a_return() {
    let replay = Replay::parse(&fs::read(FIXTURE).unwrap()).unwrap();
    let history = replay.history().unwrap();
    let mut statuses = vec![Vec::new(); 4];
    history.reader(Frame::ZERO).read(history, Frame(1200), |slot: Slot, _, input| {
        statuses[slot.index()].push(input.status())
    });
    let absence = [[Status::Substituted; 60].as_slice(), &[Status::Present]].concat();
    assert!(statuses.iter().any(|slot| slot.contains(&Status::Gone)));
    assert!(
        statuses.iter().any(|slot| slot.windows(absence.len()).any(|frames| frames == absence))
    );
}

#[test]
fn a_wrong_checksum_fails_and_names_its_frame() {
    let checkpoint = Checkpoint { frame: Frame(600), checksum: Checksum(1) };
    let replay = verify_changed(|file| Record::Checksum { checkpoint }.append_to(file));
    replay.failed_with("frame 600 has the checksum");
}

#[test]
fn a_cut_file_plays_up_to_the_cut_and_says_so() {
    let replay = verify_changed(|file| file.truncate(file.len() / 2)).succeeded();
    assert_eq!(replay.only("verified")["cut_short"], true);
    assert!(replay.stderr.contains("cut short"));
    assert!((5..15).contains(&replay.checksums().len()));
}

#[test]
fn an_unreadable_file_fails_with_the_cause() {
    verify_changed(|file| file[1000] ^= 1).failed_with("damaged at byte");
    verify_changed(Vec::clear).failed_with("not a lockstep replay");
    let info = Replay::parse(&fs::read(FIXTURE).unwrap()).unwrap().match_info().clone();
    let other_game = verify_changed(|file| {
        file.clear();
        Record::Header { info, game_version: "chess" }.append_to(file);
    });
    other_game.failed_with("game version \"chess\"");
}

#[test]
fn a_replay_without_a_checksum_is_not_verified() {
    let whole = Replay::parse(&fs::read(FIXTURE).unwrap()).unwrap();
    let excerpt = whole.history().unwrap().excerpt(Frame::ZERO, Frame(200));
    let replay = verify_changed(|file| {
        file.clear();
        Record::Header { info: whole.match_info().clone(), game_version: whole.game_version() }
            .append_to(file);
        Record::Inputs { excerpt: Rest(&excerpt) }.append_to(file);
        Record::End.append_to(file);
    });
    replay.failed_with("nothing was verified: the replay has no checksum from frame 0 to 200");
    assert!(replay.all("verified").is_empty());
}
