//! The live stream of inputs.

use lockstep_core::{CommandId, SlotInput, Status};
use lockstep_proto::DecodeError;
use lockstep_proto::history::{BatchReader, BatchWriter};
use proptest::prelude::*;

use crate::model::model;

fn read(reader: &mut BatchReader, batch: &[u8]) -> Result<Vec<(usize, SlotInput)>, DecodeError> {
    let mut inputs = Vec::new();
    reader.read::<DecodeError>(batch, |index, input| {
        inputs.push((index, input.clone()));
        Ok(())
    })?;
    Ok(inputs)
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn a_stream_gives_back_what_went_in_from_wherever_it_starts(
        model in model(1..10),
        skipped in 0..20usize,
        sizes in prop::collection::vec(prop_oneof![4 => 0..4usize, 1 => 30..70usize], 1..900),
    ) {
        let mut tracks: Vec<_> = model.0.iter().map(|inputs| inputs.iter()).collect();
        let previous: Vec<SlotInput> =
            tracks.iter_mut().map(|it| it.take(skipped).last().cloned().unwrap_or_default()).collect();
        let (mut writer, mut reader) = (BatchWriter::after(&previous), BatchReader::after(&previous));
        let mut batch = Vec::new();
        for sizes in sizes.chunks(tracks.len()) {
            let mut written = Vec::new();
            for (index, (track, &frames)) in tracks.iter_mut().zip(sizes).enumerate() {
                written.extend(track.take(frames).map(|input| (index, input.clone())));
            }
            written.iter().for_each(|(index, input)| writer.push(*index, input));
            prop_assert_eq!(writer.pending_bytes() == 0, written.is_empty());
            writer.finish(&mut batch);
            prop_assert_eq!(read(&mut reader, &batch), Ok(written));
        }
    }

    #[test]
    fn any_bytes_give_a_bounded_number_of_frames(slots in 1..=128usize, batch: Vec<u8>) {
        let mut frames = 0;
        _ = BatchReader::new(slots).read::<DecodeError>(&batch, |_, _| {
            frames += 1;
            Ok(())
        });
        prop_assert!(frames <= slots + 32 * batch.len());
    }
}

#[test]
fn a_frame_on_which_nothing_changes_takes_no_bytes() {
    let (mut writer, mut batch) = (BatchWriter::new(128), vec![1]);
    (0..128).for_each(|index| writer.push(index, &SlotInput::default()));
    writer.finish(&mut batch);
    assert_eq!(batch, []);
}

#[test]
fn every_code_and_token_is_pinned() {
    let present = |held: &[u8]| SlotInput::new(Status::Present, held);
    let mut with_commands = present(&[0xaa]);
    with_commands.push_command(CommandId(5), &[0xcc]);
    with_commands.push_command(CommandId(6), &[]);
    let tracks = [
        vec![present(&[])],
        vec![],
        vec![present(&[]); 2],
        vec![present(&[0xaa]), with_commands, present(&[0xaa]), present(&[0xaa])],
        vec![SlotInput::new(Status::Substituted, &[0xbb; 14]), SlotInput::new(Status::Gone, &[])],
    ];
    let (mut writer, mut batch) = (BatchWriter::new(tracks.len()), Vec::new());
    for (index, track) in tracks.iter().enumerate() {
        track.iter().for_each(|input| writer.push(index, input));
    }
    writer.finish(&mut batch);
    let codes = [0b11_10_01_00, 0b11];
    let fourth = [0x21, 0xaa, 0x3e, 5, 2, 1, 0xcc, 0, 0x81];
    assert_eq!(batch, [&codes[..], &fourth, &[0x4f, 14], &[0xbb; 14], &[0xe0]].concat());
}
