//! The client's `Playback`, on the committed replay and on variations of it.

use lockstep_client::{Frame, Game, Playback, PlaybackError, Replay};
use lockstep_demo::{Arena, Flawed};
use lockstep_proto::replay::Record;
use lockstep_proto::wire::{Rest, compress};

use crate::replay::FIXTURE;

fn fixture() -> Replay {
    Replay::parse(&std::fs::read(FIXTURE).unwrap()).unwrap()
}

fn written(game: &impl Game) -> Vec<u8> {
    let mut state = Vec::new();
    game.write_state(&mut state);
    state
}

/// The state at every frame, found by stepping forward without any seek.
fn states() -> Vec<Vec<u8>> {
    let mut arena = Arena::default();
    let mut playback = Playback::new(fixture(), &mut arena).unwrap();
    let mut states = vec![written(&arena)];
    while playback.step(&mut arena).unwrap() {
        states.push(written(&arena));
    }
    states
}

/// The fixture as a late joiner would have recorded it: `snapshot`, and then the inputs from the
/// frame `inputs` on.
fn late(snapshot: Option<(u32, &[u8])>, inputs: u32) -> Replay {
    let (whole, mut file) = (fixture(), Vec::new());
    Record::Header { info: whole.match_info().clone(), game_version: whole.game_version() }
        .append_to(&mut file);
    if let Some((frame, state)) = snapshot {
        Record::Snapshot { frame: Frame(frame), state: Rest(&compress(state)) }
            .append_to(&mut file);
    }
    let excerpt = whole.history().unwrap().excerpt(Frame(inputs), Frame::MAX);
    Record::Inputs { excerpt: Rest(&excerpt) }.append_to(&mut file);
    whole
        .checkpoints()
        .iter()
        .for_each(|&checkpoint| Record::Checksum { checkpoint }.append_to(&mut file));
    Replay::parse(&file).unwrap()
}

#[test]
fn seeking_either_way_gives_the_state_that_stepping_does() {
    let (states, mut arena) = (states(), Arena::default());
    let mut playback = Playback::new(fixture(), &mut arena).unwrap();
    for target in [700, 699, 0, 256, 255, 257, u32::MAX, 1030, 512, 1, 1100] {
        playback.seek(&mut arena, Frame(target)).unwrap();
        let frame = Frame(target).min(playback.replay().end_frame());
        assert_eq!(playback.frame(), frame);
        assert!(written(&arena) == states[frame.0 as usize], "frame {frame}");
    }
    assert_eq!(playback.verify(&mut arena), Ok(fixture().checkpoints().len()));
}

#[test]
fn a_game_that_goes_wrong_is_stopped_at_the_next_checksum() {
    let mut game = Flawed::at(Frame(250), 0);
    let mut playback = Playback::new(fixture(), &mut game).unwrap();
    let error = playback.verify(&mut game).unwrap_err();
    assert!(matches!(error, PlaybackError::Mismatch { frame: Frame(300), .. }), "{error}");
    assert_eq!((playback.frame(), playback.verified_checksums()), (Frame(300), 4));
}

#[test]
fn a_late_recording_starts_at_its_snapshot() {
    let (states, mut arena) = (states(), Arena::default());
    let mut playback = Playback::new(late(Some((900, &states[900])), 900), &mut arena).unwrap();
    let later = fixture().checkpoints().iter().filter(|it| it.frame >= Frame(900)).count();
    assert_eq!(playback.verify(&mut arena), Ok(later));
    assert!(Some(&written(&arena)) == states.last());
    playback.seek(&mut arena, Frame::ZERO).unwrap();
    assert_eq!(playback.frame(), Frame(900));
}

#[test]
fn a_replay_that_cannot_start_says_why() {
    let states = states();
    let error = |replay| Playback::new(replay, &mut Arena::default()).unwrap_err().to_string();
    assert_eq!(
        error(late(None, 300)),
        "the replay has a state for frame 0, but its inputs start at frame 300"
    );
    assert_eq!(
        error(late(Some((240, &states[240])), 300)),
        "the replay has a state for frame 240, but its inputs start at frame 300"
    );
    assert!(error(late(Some((300, &states[299])), 300)).starts_with("frame 300 has the checksum"));
    assert!(error(late(Some((300, b"junk")), 300)).starts_with("the state cannot be read"));
}
