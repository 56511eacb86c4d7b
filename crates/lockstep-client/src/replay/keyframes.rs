//! The states that a playback keeps, so that it can seek backwards.

use lockstep_core::Frame;

/// Keyframes start this far apart. Past either limit, every other one is dropped.
const FIRST_KEYFRAME_INTERVAL: u32 = 256;
const MAX_KEYFRAMES: usize = 256;
const MAX_KEYFRAME_BYTES: usize = 64 << 20;

/// Evenly spaced states to seek from. The first frame's is always among them.
pub(super) struct Keyframes {
    first: Frame,
    interval_frames: u32,
    states: Vec<Vec<u8>>,
}

impl Keyframes {
    pub(super) fn new(first: Frame, state: Vec<u8>) -> Self {
        Self { first, interval_frames: FIRST_KEYFRAME_INTERVAL, states: vec![state] }
    }

    /// The latest keyframe that is not after `frame`, or else the first.
    pub(super) fn before(&self, frame: Frame) -> (Frame, &[u8]) {
        let index = (frame.since(self.first) / self.interval_frames) as usize;
        let index = index.min(self.states.len() - 1);
        (self.frame_of(index), &self.states[index])
    }

    /// Keeps the state at `frame`, if that is where the next keyframe belongs.
    pub(super) fn offer(&mut self, frame: Frame, state: impl FnOnce() -> Vec<u8>) {
        if frame != self.frame_of(self.states.len()) {
            return;
        }
        self.states.push(state());
        while self.states.len() > 1 && self.is_overfull() {
            self.states = std::mem::take(&mut self.states).into_iter().step_by(2).collect();
            self.interval_frames = self.interval_frames.saturating_mul(2);
        }
    }

    fn is_overfull(&self) -> bool {
        self.states.len() > MAX_KEYFRAMES
            || self.states.iter().map(Vec::len).sum::<usize>() > MAX_KEYFRAME_BYTES
    }

    fn frame_of(&self, index: usize) -> Frame {
        self.first + self.interval_frames.saturating_mul(index as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keyframes_stay_bounded_and_keep_their_frames() {
        for (frames, bytes, kept) in [(200_000, 4, 196), (40_000, 1 << 20, 40)] {
            let state = |frame: Frame| frame.0.to_le_bytes().repeat(bytes / 4);
            let mut keyframes = Keyframes::new(Frame(7), state(Frame(7)));
            Frame(8).until(Frame(frames)).for_each(|frame| keyframes.offer(frame, || state(frame)));
            assert_eq!(keyframes.states.len(), kept);
            for (wanted, start) in [(0, 7), (1030, 7), (1031, 1031), (30_000, 29_703)] {
                let (frame, kept) = keyframes.before(Frame(wanted));
                assert_eq!((frame, &kept[..4]), (Frame(start), &start.to_le_bytes()[..]));
            }
        }
    }
}
