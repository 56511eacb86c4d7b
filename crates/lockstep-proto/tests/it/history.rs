//! `History` against the model.

use lockstep_core::{CommandId, Frame, Slot, SlotInput, Status};
use lockstep_proto::history::{History, JoinError, MAX_INPUT_BYTES};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::model::{Model, gone, model, read};

fn excerpt(history: &History, from: Frame, until: Frame) -> History {
    History::from_excerpt(history.tracks().len(), &history.excerpt(from, until)).unwrap()
}

fn frame_up_to(last: u32, index: Index) -> Frame {
    Frame(index.index(last as usize + 1) as u32)
}

/// One slot that holds `held` for `frames` frames.
fn holding(held: &[u8], frames: usize) -> Model {
    Model(vec![vec![SlotInput::new(Status::Present, held); frames]])
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn a_reader_can_start_on_any_frame(model in model(1..5), from: Index) {
        model.assert_matches(&model.history(), frame_up_to(model.complete(), from));
    }

    #[test]
    fn a_reader_follows_a_history_that_grows_raggedly_and_is_trimmed(
        model in model(1..4),
        steps in prop::collection::vec((any::<Index>(), prop_oneof![1..5usize, Just(256)], 0..2u32), 0..60),
    ) {
        let slots = model.0.len();
        let mut history = History::new(slots);
        let mut reader = history.reader(Frame::ZERO);
        let (mut seen, mut until) = (vec![Vec::new(); slots], Frame::ZERO);
        let steps = steps.into_iter().map(|(slot, frames, reads)| (slot.index(slots), frames, reads * 128));
        for (slot, frames, reads) in steps.chain((0..slots).map(|slot| (slot, usize::MAX, u32::MAX))) {
            let end = history.tracks()[slot].end().0 as usize;
            model.0[slot].iter().skip(end).take(frames).for_each(|it| history.push(Slot::new(slot), it));
            until += reads;
            reader.read(&history, until, |slot, _, input| seen[slot.index()].push(input.clone()));
            history.trim(until);
        }
        prop_assert!(seen == model.0);
        prop_assert_eq!(history.start().0, model.complete().saturating_sub(1) / 256 * 256);
        model.assert_matches(&history, history.start());
    }

    #[test]
    fn an_excerpt_stands_alone(model in model(1..5), from: Index, trim: Index) {
        let mut history = model.history();
        history.trim(frame_up_to(model.complete(), trim));
        for from in [frame_up_to(model.complete(), from), Frame::MAX] {
            let part = excerpt(&history, from, Frame::MAX);
            model.assert_matches(&part, part.start());
        }
    }

    #[test]
    fn overlapping_excerpts_extend_to_the_whole(
        model in model(1..5),
        steps in prop::collection::vec((0..40u32, 0..400usize), 0..8),
    ) {
        let (mut joined, mut end) = (History::new(model.0.len()), 0);
        for (overlap, frames) in steps.into_iter().chain([(0, 1 << 20)]) {
            end += frames;
            let so_far = model.before(end);
            joined.extend(&excerpt(&so_far.history(), joined.complete() - overlap, Frame::MAX)).unwrap();
            so_far.assert_matches(&joined, Frame::ZERO);
        }
        joined.extend(&model.before(end / 3).history()).unwrap();
        model.assert_matches(&joined, Frame::ZERO);
    }

    #[test]
    fn older_excerpts_prepend_to_the_whole_which_goes_on_growing(
        model in model(1..5),
        (end, first, second) in any::<(Index, Index, Index)>(),
        (overlap, tail_is_empty) in (0..300u32, any::<bool>()),
    ) {
        let whole = model.history();
        let so_far = model.before(frame_up_to(model.complete(), end).0 as usize);
        let first = frame_up_to(so_far.complete(), first);
        let until = if tail_is_empty { first } else { Frame::MAX };
        let mut joined = excerpt(&so_far.history(), first, until);
        joined.trim(first + overlap);
        for from in [frame_up_to(joined.start().0, second), Frame::ZERO] {
            joined.prepend(&excerpt(&whole, from, joined.start() + overlap)).unwrap();
            prop_assert_eq!(joined.start(), from);
        }
        joined.extend(&whole).unwrap();
        model.assert_matches(&joined, Frame::ZERO);
        joined.trim(first + 256);
        model.assert_matches(&joined, joined.start());
    }

    #[test]
    fn a_conflict_names_its_frame_and_changes_nothing(model in model(1..4), slot: Index, at: Index) {
        let mut other = model.clone();
        let inputs = slot.get_mut(&mut other.0);
        prop_assume!(!inputs.is_empty());
        let at = at.index(inputs.len());
        inputs[at] = SlotInput::new(Status::Present, b"other");
        let mut history = model.history();
        prop_assert_eq!(history.extend(&other.history()), Err(JoinError::Conflict(Frame(at as u32))));
        model.assert_matches(&history, Frame::ZERO);
    }

    #[test]
    fn a_damaged_excerpt_is_refused_or_usable(
        model in model(1..3),
        changes in prop::collection::vec(any::<(Index, u8)>(), 1..4),
    ) {
        let mut bytes = model.history().excerpt(Frame::ZERO, Frame::MAX);
        changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
        if let Ok(mut part) = History::from_excerpt(model.0.len(), &bytes) {
            let start = part.start();
            prop_assert!(read(&excerpt(&part, start, Frame::MAX), start) == read(&part, start));
            _ = model.history().extend(&part);
            _ = part.prepend(&model.history());
            part.trim(Frame::MAX);
        }
    }
}

#[test]
fn histories_with_frames_missing_between_them_do_not_join() {
    let whole = holding(b"a", 100).history();
    let mut early = excerpt(&whole, Frame(0), Frame(40));
    let mut late = excerpt(&whole, Frame(41), Frame(100));
    assert_eq!(early.extend(&late), Err(JoinError::Gap));
    assert_eq!(late.prepend(&early), Err(JoinError::Gap));
}

#[test]
fn a_slot_that_has_gone_cannot_come_back_by_a_join() {
    let (mut left, stayed) = (holding(b"a", 10), holding(b"a", 100));
    left.0[0].push(gone());
    left.0.push(stayed.0[0].clone());
    let stayed = Model(vec![stayed.0[0].clone(); 2]);
    let mut late = excerpt(&stayed.history(), Frame(50), Frame::MAX);
    assert_eq!(left.history().extend(&late), Err(JoinError::Conflict(Frame(50))));
    assert_eq!(late.prepend(&left.history()), Err(JoinError::Conflict(Frame(50))));
}

#[test]
fn a_slot_that_is_gone_has_no_input() {
    let mut history = History::new(1);
    history.push(Slot::new(0), &SlotInput::new(Status::Gone, b"still held"));
    history.push(Slot::new(0), &SlotInput::default());
    assert_eq!(read(&history, Frame::ZERO), [[gone()]]);
}

#[test]
fn an_excerpt_of_several_megabytes_reads_back() {
    let mut model = holding(b"", 400);
    (0..).zip(&mut model.0[0]).for_each(|(id, it)| it.push_command(CommandId(id), &[7; 8000]));
    model.assert_matches(&excerpt(&model.history(), Frame::ZERO, Frame::MAX), Frame::ZERO);
}

#[test]
fn an_excerpt_cannot_ask_for_unbounded_work() {
    let refusal = |bytes: &[u8]| History::from_excerpt(1, bytes).unwrap_err().to_string();
    let of_size = |len| holding(&vec![1; len], 9).history().excerpt(Frame::ZERO, Frame::MAX);
    assert!(History::from_excerpt(1, &of_size(MAX_INPUT_BYTES)).is_ok());
    assert_eq!(refusal(&of_size(MAX_INPUT_BYTES + 1)), "a held input is too large");

    let repeats = [&[0, 0, 251, 0x01, 0x40][..], &[0x1f; 0x4001]].concat();
    assert_eq!(refusal(&repeats), "an excerpt has too many frames");
    assert_eq!(refusal(&[252, 255, 255, 255, 255, 0, 0]), "an excerpt starts too late");
}

#[test]
fn an_hour_of_eight_players_fits_in_four_megabytes() {
    let (mut history, mut input) = (History::new(8), SlotInput::default());
    for frame in 0..60 * 3600u32 {
        for slot in Slot::all(8) {
            let phase = frame + slot.index() as u32;
            input.set(Status::Present, &(phase / 8).to_le_bytes());
            if phase.is_multiple_of(30) {
                input.push_command(history.track(slot).next_command(), &[0; 8]);
            }
            history.push(slot, &input);
        }
    }
    println!("an hour of history: {} bytes", history.size_bytes());
    assert!(history.size_bytes() <= 4_000_000);
}

#[test]
fn a_conflict_names_the_earliest_frame_of_any_slot() {
    let changing_at =
        |frame| [holding(b"a", frame).0.concat(), holding(b"b", 9).0.concat()].concat();
    let mut ours = Model(vec![holding(b"a", 30).0.concat(); 2]).history();
    let theirs = Model(vec![changing_at(20), changing_at(10)]).history();
    assert_eq!(ours.extend(&theirs), Err(JoinError::Conflict(Frame(10))));
}
