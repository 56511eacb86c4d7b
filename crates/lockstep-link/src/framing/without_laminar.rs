//! Writes and reads laminar's headers in a browser. laminar cannot run there, since it reads the
//! system's clock.

use std::collections::HashMap;

use super::{
    CHUNK_HEADER_BYTES, RELIABLE_ORDERED, RELIABLE_UNORDERED, Shape, UNRELIABLE,
    UNRELIABLE_HEADER_BYTES, field, has_type,
};

/// Starts every packet: the CRC of laminar's name for its protocol.
const VERSION: [u8; 2] = [0x54, 0x09];
const ACKNOWLEDGEMENT_HEADER_BYTES: usize = 13;

/// One end of one stream of chunks.
#[derive(Debug)]
pub(crate) struct Framer {
    next_sent: u16,
    newest_received: u16,
    /// Bit `n` is set if the packet that is `n` before the newest has arrived.
    received: u64,
    next_delivered: u16,
    /// The chunks that wait for an earlier one. The caller's window bounds them.
    early: HashMap<u16, Vec<u8>>,
}

impl Framer {
    pub(crate) fn new() -> Self {
        Self {
            next_sent: 0,
            newest_received: u16::MAX,
            received: 0,
            next_delivered: 0,
            early: HashMap::new(),
        }
    }

    pub(crate) fn send(&mut self, shape: Shape, payload: Vec<u8>, mut output: impl FnMut(&[u8])) {
        let mut packet = Vec::with_capacity(CHUNK_HEADER_BYTES + payload.len());
        packet.extend(VERSION);
        match shape {
            Shape::Unreliable => packet.extend(UNRELIABLE),
            Shape::Acknowledgement => _ = self.write_reliable(RELIABLE_UNORDERED, &mut packet),
            Shape::Chunk { stream } => {
                let number = self.write_reliable(RELIABLE_ORDERED, &mut packet);
                packet.extend(number.to_be_bytes());
                packet.push(stream);
            }
        }
        packet.extend(payload);
        output(&packet);
    }

    pub(crate) fn receive(&mut self, bytes: &[u8], mut output: impl FnMut(&[u8])) {
        if !bytes.starts_with(&VERSION) {
            return;
        }
        if has_type(bytes, UNRELIABLE) {
            return output(&bytes[UNRELIABLE_HEADER_BYTES..]);
        }
        let is_chunk = has_type(bytes, RELIABLE_ORDERED);
        let header_bytes = if is_chunk { CHUNK_HEADER_BYTES } else { ACKNOWLEDGEMENT_HEADER_BYTES };
        let number = field(bytes, UNRELIABLE_HEADER_BYTES).map(u16::from_be_bytes);
        let Some((number, payload)) = number.zip(bytes.get(header_bytes..)) else { return };
        self.note_received(number);
        if !is_chunk {
            return output(payload);
        }
        if number.wrapping_sub(self.next_delivered).cast_signed() >= 0 {
            self.early.insert(number, payload.into());
        }
        while let Some(chunk) = self.early.remove(&self.next_delivered) {
            self.next_delivered = self.next_delivered.wrapping_add(1);
            output(&chunk);
        }
    }

    /// Writes the type, the packet's number and what has been received. It returns that number.
    fn write_reliable(&mut self, packet_type: [u8; 3], packet: &mut Vec<u8>) -> u16 {
        let number = self.next_sent;
        self.next_sent = number.wrapping_add(1);
        packet.extend(packet_type);
        packet.extend(number.to_be_bytes());
        packet.extend(self.newest_received.to_be_bytes());
        packet.extend(((self.received >> 1) as u32).to_be_bytes());
        number
    }

    fn note_received(&mut self, number: u16) {
        let lead = number.wrapping_sub(self.newest_received).cast_signed();
        let distance = lead.unsigned_abs().into();
        if lead > 0 {
            self.newest_received = number;
            self.received = self.received.unbounded_shl(distance) | 1;
        } else {
            self.received |= 1_u64.unbounded_shl(distance);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::framing::with_laminar;

    /// Both framers, which must give the same output for every call.
    struct Twins(with_laminar::Framer, Framer);

    impl Twins {
        fn new() -> Self {
            Self(with_laminar::Framer::new(), Framer::new())
        }

        fn send(&mut self, shape: Shape, payload: &[u8]) -> Vec<u8> {
            let (mut theirs, mut ours) = (Vec::new(), Vec::new());
            self.0.send(shape, payload.into(), |bytes| theirs.extend_from_slice(bytes));
            self.1.send(shape, payload.into(), |bytes| ours.extend_from_slice(bytes));
            assert_eq!(ours, theirs);
            ours
        }

        fn receive(&mut self, packet: &[u8]) -> Vec<Vec<u8>> {
            let (mut theirs, mut ours) = (Vec::new(), Vec::new());
            self.0.receive(packet, |bytes| theirs.push(bytes.to_vec()));
            self.1.receive(packet, |bytes| ours.push(bytes.to_vec()));
            assert_eq!(ours, theirs);
            ours
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn unreliable_packets_are_laminars(payload in vec(any::<u8>(), 0..1173), damage in 0..2_usize) {
            let mut twins = Twins::new();
            let mut packet = twins.send(Shape::Unreliable, &payload);
            prop_assert_eq!(twins.receive(&packet), [payload]);
            packet[damage] ^= 1;
            prop_assert!(twins.receive(&packet).is_empty());
        }

        /// Each step delivers a chunk of the window, perhaps once more, and may lose its acknowledgement.
        #[test]
        fn chunks_and_their_acknowledgements_are_laminars(
            stream in any::<u8>(),
            steps in vec((prop_oneof![0..3_usize, 0..32_usize], any::<bool>()), 0..400),
        ) {
            let (mut sender, mut receiver) = (Twins::new(), Twins::new());
            let (mut chunks, mut delivered) = (Vec::new(), Vec::new());
            for (ahead, is_ack_lost) in steps {
                while chunks.len() <= delivered.len() + ahead {
                    chunks.push(sender.send(Shape::Chunk { stream }, &chunks.len().to_le_bytes()));
                }
                delivered.extend(receiver.receive(&chunks[delivered.len() + ahead]));
                let ack = receiver.send(Shape::Acknowledgement, &[stream]);
                if !is_ack_lost {
                    prop_assert_eq!(sender.receive(&ack), [[stream]]);
                }
            }
            prop_assert!(delivered.iter().enumerate().all(|(at, it)| *it == at.to_le_bytes()));
        }
    }

    #[test]
    fn chunks_stay_in_order_where_their_numbers_wrap() {
        let (mut sender, mut receiver, mut next) = (Framer::new(), Framer::new(), 0_u32);
        for first in (0..70_000_u32).step_by(7) {
            let mut chunks = Vec::new();
            for number in first..first + 7 {
                let payload = number.to_le_bytes().into();
                sender.send(Shape::Chunk { stream: 1 }, payload, |it| chunks.push(it.to_vec()));
            }
            for chunk in chunks.iter().rev().chain(&chunks) {
                receiver.receive(chunk, |payload| {
                    assert_eq!(payload, next.to_le_bytes());
                    next += 1;
                });
            }
            receiver.send(Shape::Acknowledgement, Vec::new(), |ack| {
                assert_eq!(ack[7..9], ((first + 6) as u16).to_be_bytes());
                assert!(first < 32 || ack[9..] == [0xff; 4]);
            });
        }
        assert_eq!((next, receiver.early.len()), (70_000, 0));
    }
}
