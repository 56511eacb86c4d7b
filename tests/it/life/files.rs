//! Save files and replays, as every later release must read them. The fixtures are never edited.

use std::fs;

use lockstep_client::{MarkerKind, Playback, Save, SaveError};

use super::*;
use crate::story::finish_with;

const SAVE: &[u8] = include_bytes!("../../fixtures/v1.save");
const REPLAY: &[u8] = include_bytes!("../../fixtures/v2.replay");

#[test]
fn a_save_of_version_1_goes_on() {
    let save = Save::parse(SAVE).unwrap();
    let players: Vec<_> = save.players().map(|(slot, data)| (slot.index(), text(data))).collect();
    assert_eq!((players, save.game_version()), (named([(0, "Ada"), (1, "Bo")]), Some("duel 1")));
    assert_eq!(save.to_bytes(), SAVE);

    let mut sim = relay(Pacing::Rollback, |_| {});
    let peers: [_; 2] =
        gather(&mut sim, &Options::default().game_version("duel 1").start_from(save.clone()));
    finish_with(&mut sim, peers);
    let info = sim[peers[0]].client().match_info().unwrap();
    assert_eq!(
        (info.first_frame(), info.rules.pacing, info.policy().pauses_per_player),
        (save.frame(), Pacing::RunAhead, 3)
    );
}

#[test]
fn a_replay_of_version_2_plays_from_its_save_to_its_outcome() {
    use MarkerKind::{Message, Paused, PlayerKicked, SpeedChanged, Unpaused};
    let (replay, mut game) = (Replay::parse(REPLAY).unwrap(), Contest::default());
    let kinds: Vec<_> = replay.markers().iter().map(|it| &it.kind).collect();
    assert!(matches!(
        kinds[..],
        [
            Paused { .. },
            Message { .. },
            Unpaused { .. },
            SpeedChanged { percent: 200, .. },
            PlayerKicked { .. }
        ]
    ));
    let outcome = replay.outcome().unwrap().clone();
    let mut playback = Playback::new(replay, &mut game).unwrap();
    assert_eq!(playback.frame(), Save::parse(SAVE).unwrap().frame());
    assert!(playback.verify(&mut game).unwrap() >= 5);
    assert_eq!((playback.frame(), game.outcome()), (outcome.frame, Some(outcome.bytes)));
    assert_eq!(game.lineup(), [(0, "Ada"), (1, "Cy")]);
}

#[test]
fn a_save_that_is_damaged_cut_short_newer_or_none_is_refused_by_name() {
    for at in 10..SAVE.len() {
        let mut damaged = SAVE.to_vec();
        damaged[at] ^= 0x10;
        for file in [&damaged, &SAVE[..at]] {
            assert!(matches!(Save::parse(file), Err(SaveError::Damaged)), "at {at}");
        }
    }
    let newer = Save::parse(&[&SAVE[..8], &[2], &SAVE[9..]].concat()).unwrap_err().to_string();
    assert_eq!(newer, "the save has format version 2, and this release reads up to 1");
    for other in [&[][..], REPLAY] {
        assert!(matches!(Save::parse(other), Err(SaveError::NotASave)));
    }
}

#[test]
fn writing_a_save_replaces_the_last_one_whole_or_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let (file, link) = (folder.path().join("game.save"), folder.path().join("link"));
    let (old, new) = (Save::parse(SAVE).unwrap(), Save::of(&Contest::default()));
    old.write(&file).unwrap();
    // A second name for the old file shows whether any of its bytes are ever overwritten.
    fs::hard_link(&file, &link).unwrap();
    new.write(&file).unwrap();
    assert_eq!([&link, &file].map(|it| Save::read(it).unwrap()), [old, new.clone()]);

    let taken = folder.path().join("folder");
    fs::create_dir(&taken).unwrap();
    assert!(matches!(new.write(&taken), Err(SaveError::Io(_))));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
}
