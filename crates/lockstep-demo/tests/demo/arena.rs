//! The game is deterministic, and its bot plays at the rates that scripts rely on.

use lockstep_client::{
    Frame, Game, MatchId, MatchInfo, Rate, Rules, Slot, State, Status, SyncTest,
};
use lockstep_demo::{Arena, Cell, Command, Input, Pilot, Round, padding_settings};
use lockstep_proto::wire::compress;

fn started(settings: Vec<u8>) -> Arena {
    let mut arena = Arena::default();
    arena.start(&MatchInfo::new(MatchId(1), Rules::default(), 5, settings));
    arena
}

#[test]
fn the_arena_passes_the_sync_test_on_any_input() {
    let outcome = SyncTest::new(3, 600).run(Arena::default, |inputs| {
        for slot in inputs.slots() {
            let noise = (inputs.frame().0 / 9 + slot.index() as u32).wrapping_mul(0x9e37_79b9);
            let [x, y, dx, dy] = noise.to_le_bytes();
            inputs.hold(slot, &Input { dx: dx as i8, dy: dy as i8 });
            if inputs.frame().0.is_multiple_of(25) {
                inputs.send_command(slot, &Command::Throw(Cell { x, y }));
            }
        }
        if inputs.frame() == Frame(400) {
            inputs.set_status(Slot::new(1), Status::Gone);
        }
    });
    assert_eq!(outcome, Ok(()));
}

#[test]
fn a_pilot_turns_about_every_8_frames_and_commands_twice_a_second() {
    let (arena, slot, mut pilot) = (started(Vec::new()), Slot::new(0), Pilot::new(3));
    let minute = || Frame::ZERO.until(Frame(3600));
    let held: Vec<_> = minute().map(|frame| pilot.steer(&arena, slot, frame)).collect();
    let turns = held.windows(2).filter(|pair| pair[0] != pair[1]).count();
    let commands =
        minute().filter_map(|frame| pilot.command(&arena, slot, frame, Rate::new(60))).count();
    assert!((420..=480).contains(&turns), "{turns} turns");
    assert!((110..=130).contains(&commands), "{commands} commands");
}

#[test]
fn a_round_without_an_end_has_the_arenas_settings_and_bytes() {
    assert_eq!(Round::settings(100, None), padding_settings(100));
    let (mut round, mut states) = (Round::default(), [Vec::new(), Vec::new()]);
    round.start(&MatchInfo::new(MatchId(1), Rules::default(), 5, padding_settings(100)));
    round.write_state(&mut states[0]);
    started(padding_settings(100)).write_state(&mut states[1]);
    assert_eq!(states[0], states[1]);
}

#[test]
fn a_rounds_end_is_part_of_its_state() {
    let (mut round, mut copy, mut state) = (Round::default(), Round::default(), Vec::new());
    let settings = Round::settings(100, Some(Frame(500)));
    round.start(&MatchInfo::new(MatchId(1), Rules::default(), 5, settings));
    round.write_state(&mut state);
    copy.read_state(&state).unwrap();
    assert_eq!((copy.frames_left(), copy.arena().padding_bytes()), (Some(500), 100));
}

#[test]
fn padding_does_not_compress() {
    let mut state = Vec::new();
    started(padding_settings(100_000)).write_state(&mut state);
    assert!((100_000..101_000).contains(&compress(&state).len()));
}
