//! The engine equals a plain loop, in whatever order inputs arrive.

use lockstep_core::{
    Checkpoint, Checksum, CommandId, Engine, EngineOptions, Frame, InputError, Pass, Prediction,
    Slot, SlotInput, Status,
};
use proptest::prelude::*;
use proptest::sample::select;

use crate::game::{Hasher, gone, present, states};
use crate::random;

const FRAMES: usize = 60;
const MAX_LEAD_FRAMES: u32 = 5;

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(1);
        random(self.0, bound as u64) as usize
    }

    fn track(&mut self, may_leave: bool) -> Vec<SlotInput> {
        let (mut input, mut id) = (SlotInput::default(), CommandId(u32::MAX - 2));
        let leaves = if may_leave && self.below(3) == 0 { self.below(FRAMES) } else { FRAMES };
        let mut track = Vec::new();
        for _ in 0..leaves {
            input.repeat_as(input.status());
            match self.below(12) {
                0 | 1 => input = present(&vec![self.below(2) as u8; [0, 1, 40][self.below(3)]]),
                2 => input.repeat_as(Status::Substituted),
                3 => {
                    input.push_command(id, &vec![1; self.below(3)]);
                    id = id + 1;
                }
                _ => {}
            }
            track.push(input.clone());
        }
        track.extend((leaves < FRAMES).then(gone));
        track
    }
}

fn options() -> impl Strategy<Value = EngineOptions> {
    let predictions = vec![Prediction::RepeatLast, Prediction::Neutral, Prediction::Game];
    (select(vec![0, 1, 8]), select(predictions), select(vec![0, 1, 7]), any::<bool>()).prop_map(
        |(cap, prediction, interval, authoritative)| {
            let mut options = EngineOptions::default();
            options.max_prediction_frames = cap;
            options.prediction = prediction;
            options.checksum_interval_frames = interval;
            options.server_authoritative_local_input = authoritative;
            options
        },
    )
}

/// Slot 0 is local. With `overrides`, some of its proposals are not what the relay publishes. An engine
/// that may predict also gets hints for the other slots, some of them false.
fn check(options: &EngineOptions, slots: usize, start: Frame, overrides: bool, mut dice: Dice) {
    let tracks: Vec<_> = (0..slots).map(|slot| dice.track(slot > 0 || overrides)).collect();
    let oracle = states(start, &tracks);
    let (state_at, end) =
        (|frame: Frame| oracle[frame.since(start) as usize], oracle.len() as u32 - 1);
    let (mut engine, mut game) = (Engine::new(slots, options.clone()), Hasher::default());
    engine.restart_at(start);
    let (mut provided, mut checkpoints, mut guesses) = (vec![0; slots], Vec::new(), 0);
    let (lie, cap) = (present(b"a lie"), options.max_prediction_frames);

    for step in 0.. {
        assert!(step < 10_000, "the engine is stuck");
        if engine.confirmed_frame() == start + end {
            break;
        }
        if let Some(frame) = engine.next_proposal(Slot::new(0)).filter(|it| *it < start + end) {
            let truth = tracks[0].get(frame.since(start) as usize).filter(|it| **it != gone());
            let truth = truth.filter(|_| !overrides || dice.below(20) > 0);
            engine.propose(Slot::new(0), frame, truth.unwrap_or(&present(b"overridden"))).unwrap();
        }
        for _ in 0..dice.below(3 * slots + 1) {
            let slot = dice.below(slots);
            let Some(input) = tracks[slot].get(provided[slot]) else { continue };
            let frame = start + provided[slot] as u32;
            match engine.provide(Slot::new(slot), frame, input) {
                Ok(()) => provided[slot] += 1,
                Err(error) => {
                    assert!(overrides && !options.server_authoritative_local_input);
                    assert!(slot == 0 && frame < engine.confirmed_frame());
                    return assert_eq!(error, InputError::CannotReplay(frame));
                }
            }
        }

        let lead_frames = if options.max_prediction_frames > 0 {
            dice.below(MAX_LEAD_FRAMES as usize + 1)
        } else {
            0
        };
        engine.set_lead_frames(lead_frames as u32);
        for _ in 0..dice.below(lead_frames * (slots - 1).min(1) + 1) {
            let slot = Slot::new(1 + dice.below(slots - 1));
            let Some(frame) = engine.next_hint(slot) else { continue };
            let Some(truth) = tracks[slot.index()].get(frame.since(start) as usize) else {
                continue;
            };
            engine.hint(slot, frame, if dice.below(10) > 0 { truth } else { &lie }).unwrap();
        }

        // Only an override that is still to come can make a confirmed state wrong.
        let is_final = options.server_authoritative_local_input || !overrides;
        let confirmed = engine.confirmed_frame();
        if dice.below(20) == 0 {
            engine.set_save_interval([1, 2, 3, 16][dice.below(4)]);
        }
        let observe = |game: &Hasher, pass: Pass| {
            assert!(pass.frame >= confirmed, "a confirmed frame is never shown again");
            guesses += u64::from(pass.predicted);
            assert!(pass.predicted || !is_final || *game == state_at(pass.frame + 1));
        };
        if engine.frame() < start + end && dice.below(4) > 0 {
            engine.advance(&mut game, observe);
        } else {
            engine.correct(&mut game, observe);
        }
        assert!(engine.confirmed_frame() >= confirmed);
        assert!(
            engine.frame().since(engine.confirmed_frame())
                <= if cap > 0 { cap + MAX_LEAD_FRAMES } else { 0 }
        );
        let mut state = Vec::new();
        engine.write_confirmed(&mut game, &mut state);
        assert!(!is_final || state == state_at(engine.confirmed_frame()).bytes());
        checkpoints.extend(std::iter::from_fn(|| engine.take_checkpoint()));
    }
    for (slot, track) in tracks.iter().enumerate() {
        for (index, input) in track.iter().enumerate().skip(provided[slot]) {
            if let Err(error) = engine.provide(Slot::new(slot), start + index as u32, input) {
                assert!(overrides && !options.server_authoritative_local_input);
                return assert_eq!(error, InputError::CannotReplay(start + index as u32));
            }
        }
    }

    assert_eq!(game, state_at(start + end));
    let frames = (start + 1).until(start + end + 1);
    let expected = frames
        .filter(|frame| frame.0.is_multiple_of(options.checksum_interval_frames))
        .map(|frame| Checkpoint { frame, checksum: Checksum::of(&state_at(frame).bytes()) });
    assert_eq!(checkpoints, expected.collect::<Vec<_>>());
    for (age, Checkpoint { frame, .. }) in checkpoints.into_iter().rev().enumerate() {
        let bytes = state_at(frame).bytes();
        assert_eq!(engine.state_at(frame), (age < options.kept_states).then_some(&bytes[..]));
    }
    assert!(
        engine.stats().saves <= guesses + engine.stats().lead_in_frames,
        "only a guess is saved"
    );
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn the_engine_equals_the_oracle_under_any_arrival_order(
        options in options(),
        slots in prop_oneof![30 => 1..5usize, 1 => 5..128usize, 1 => Just(128)],
        start in select(vec![0, 1001, u32::MAX - 1000]),
        overrides: bool,
        seed: u64,
    ) {
        check(&options, slots, Frame(start), overrides, Dice(seed));
    }
}
