//! Reading replay files, whole and harmed.

use lockstep_core::{Checkpoint, Checksum, CommandId, Frame, SlotInput, Status};
use lockstep_proto::replay::{Record, Replay, ReplayError};
use lockstep_proto::wire::{Rest, compress};

use crate::model::{Model, gone};
use crate::wire::info;

/// Written by format version 1. Every later release must read it.
const FIXTURE: &[u8] = include_bytes!("../fixtures/v1.replay");

fn model() -> Model {
    let walk =
        |frames, step| (0..frames).map(move |n: u8| SlotInput::new(Status::Present, &[n / step]));
    let mut model = Model(vec![walk(90, 7).collect(), walk(50, 11).chain([gone()]).collect()]);
    model.0[0][40].push_command(CommandId(0), b"build");
    model
}

fn checkpoint(frame: u32) -> Checkpoint {
    Checkpoint { frame: Frame(frame), checksum: Checksum::of(&frame.to_le_bytes()) }
}

fn file_of(records: &[Record<'_>]) -> Vec<u8> {
    let mut file = Vec::new();
    Record::Header { info: info(), game_version: "1.2" }.append_to(&mut file);
    records.iter().for_each(|record| record.append_to(&mut file));
    file
}

fn recording() -> Vec<u8> {
    let (history, mut file) = (model().history(), file_of(&[]));
    for end in [30, 60, 90] {
        let excerpt = history.excerpt(Frame(end) - 35, Frame(end));
        Record::Inputs { excerpt: Rest(&excerpt) }.append_to(&mut file);
        Record::Checksum { checkpoint: checkpoint(end) }.append_to(&mut file);
    }
    Record::End.append_to(&mut file);
    file
}

#[test]
fn the_fixture_reads_back_and_is_what_this_release_writes() {
    let replay = Replay::parse(FIXTURE).unwrap();
    assert_eq!((replay.match_info(), replay.game_version()), (&info(), "1.2"));
    assert_eq!((replay.first_frame(), replay.end_frame()), (Frame(0), Frame(90)));
    assert_eq!(replay.checkpoints(), [30, 60, 90].map(checkpoint));
    assert!(!replay.is_cut_short());
    model().assert_matches(replay.history().unwrap(), Frame::ZERO);
    assert_eq!(recording(), FIXTURE);
}

#[test]
fn a_file_cut_at_any_byte_plays_up_to_the_cut_and_says_so() {
    let (file, header) = (recording(), file_of(&[]).len());
    let mut ends = Vec::new();
    for cut in 1..file.len() {
        if cut < header {
            assert_eq!(Replay::parse(&file[..cut]).unwrap_err(), ReplayError::NoHeader);
            continue;
        }
        // A power cut can leave zeros where the rest should be.
        for zeros in [0, 4096] {
            let replay = Replay::parse(&[&file[..cut], &vec![0; zeros]].concat()).unwrap();
            assert!(replay.is_cut_short());
            let mut resumed = file[..replay.whole_bytes()].to_vec();
            Record::End.append_to(&mut resumed);
            assert!(!Replay::parse(&resumed).unwrap().is_cut_short());
            ends.push(replay.end_frame().0);
        }
    }
    ends.dedup();
    assert_eq!(ends, [0, 30, 60, 90]);
}

#[test]
fn any_flipped_bit_is_an_error_that_says_where() {
    let file = recording();
    for bit in 0..file.len() * 8 {
        let (mut harmed, at) = (file.clone(), bit / 8);
        harmed[at] ^= 1 << (bit % 8);
        match Replay::parse(&harmed).unwrap_err() {
            ReplayError::Damaged { offset, .. } => {
                let whole = Replay::parse(&file[..at]).map_or(10, |replay| replay.whole_bytes());
                assert_eq!(offset, whole);
            }
            error => assert!(at < 10, "{error}"),
        }
    }
}

#[test]
fn other_files_and_newer_versions_are_named() {
    let mut file = recording();
    file[8] = 3;
    let error = Replay::parse(&file).unwrap_err().to_string();
    assert_eq!(error, "the replay has format version 3, and this release reads up to 2");
    for other in [&b""[..], b"[server]\nport = 7777\n"] {
        assert_eq!(Replay::parse(other).unwrap_err(), ReplayError::NotAReplay);
    }
}

#[test]
fn a_record_from_a_later_release_is_skipped() {
    let (mut file, body) = (file_of(&[]), [200, 1, 2]);
    file.extend([3, !3, Checksum::of(&body).0 as u32].into_iter().flat_map(u32::to_le_bytes));
    file.extend(body);
    Record::End.append_to(&mut file);
    assert!(!Replay::parse(&file).unwrap().is_cut_short());
}

#[test]
fn a_late_joiners_replay_starts_at_its_snapshot() {
    let excerpt = model().history().excerpt(Frame(60), Frame::MAX);
    let replay = Replay::parse(&file_of(&[
        Record::Snapshot { frame: Frame(60), state: Rest(&compress(b"state")) },
        Record::Inputs { excerpt: Rest(&excerpt) },
    ]))
    .unwrap();
    assert_eq!((replay.first_frame(), replay.snapshot()), (Frame(60), Some(&b"state"[..])));
    model().assert_matches(replay.history().unwrap(), Frame(60));
}

#[test]
fn checksums_are_sorted_and_the_later_of_two_stands() {
    let healed = Checkpoint { checksum: Checksum(1), ..checkpoint(60) };
    let records =
        [checkpoint(60), checkpoint(30), healed].map(|it| Record::Checksum { checkpoint: it });
    assert_eq!(Replay::parse(&file_of(&records)).unwrap().checkpoints(), [checkpoint(30), healed]);
}

#[test]
fn missing_frames_and_impossible_rules_are_damage() {
    let history = model().history();
    let parts = [0, 40].map(|from| history.excerpt(Frame(from), Frame(from + 30)));
    let file = file_of(&parts.each_ref().map(|part| Record::Inputs { excerpt: Rest(part) }));
    assert!(Replay::parse(&file).unwrap_err().to_string().contains("frames are missing"));

    let (mut info, mut file) = (info(), Vec::new());
    info.rules.players_per_session = 0;
    Record::Header { info, game_version: "" }.append_to(&mut file);
    assert!(Replay::parse(&file).unwrap_err().to_string().contains("rules are impossible"));
}
