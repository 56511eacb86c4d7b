//! Cuts a short replay out of a match that is still being played.

use std::ops::Range;

use lockstep_core::Frame;
use lockstep_proto::MatchInfo;
use lockstep_proto::history::History;
use lockstep_proto::replay::Record;
use lockstep_proto::wire::{Rest, compress};

/// The file of a replay of `frames`, which starts from `state`. The history must have those frames.
pub(crate) fn clip(
    info: &MatchInfo,
    game_version: &str,
    state: &[u8],
    history: &History,
    frames: Range<Frame>,
) -> Vec<u8> {
    // The limit is for states that travel, and a reader of the file goes by it.
    let mut info = info.clone();
    let state_bytes = state.len().try_into().unwrap_or(u32::MAX);
    info.rules.max_snapshot_bytes = info.rules.max_snapshot_bytes.max(state_bytes);

    let mut file = Vec::new();
    Record::Header { info, game_version }.append_to(&mut file);
    Record::Snapshot { frame: frames.start, state: Rest(&compress(state)) }.append_to(&mut file);
    append_inputs(history, frames, &mut file);
    Record::End.append_to(&mut file);
    file
}

/// Appends the records with the inputs of `frames`.
pub(super) fn append_inputs(history: &History, mut frames: Range<Frame>, file: &mut Vec<u8>) {
    while !frames.is_empty() {
        let until = frames.end.min(frames.start + history.max_excerpt_frames());
        Record::Inputs { excerpt: Rest(&history.excerpt(frames.start, until)) }.append_to(file);
        frames.start = until;
    }
}
