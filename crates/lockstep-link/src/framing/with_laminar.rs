//! Uses laminar to frame packets, without its sockets.

use std::net::SocketAddr;
use std::time::Instant;

use laminar::{Config, Connection, ConnectionMessenger, Packet, SocketEvent, VirtualConnection};

use super::{NO_ADDRESS, Shape};

/// One laminar connection, which takes about 2 MB.
#[derive(Debug)]
pub(crate) struct Framer {
    connection: Box<VirtualConnection>,
    config: Config,
    /// laminar wants an `Instant`, and only the system clock can make one. Its timers never run
    /// here, so the same one is passed every time, and its value affects no output.
    instant: Instant,
}

struct Messenger<'a, F> {
    config: &'a Config,
    /// Gets the bytes to send, or the payloads received.
    output: F,
}

impl<F: FnMut(&[u8])> ConnectionMessenger<SocketEvent> for Messenger<'_, F> {
    fn config(&self) -> &Config {
        self.config
    }

    fn send_event(&mut self, _: &SocketAddr, event: SocketEvent) {
        if let SocketEvent::Packet(packet) = event {
            (self.output)(packet.payload());
        }
    }

    fn send_packet(&mut self, _: &SocketAddr, bytes: &[u8]) {
        (self.output)(bytes);
    }
}

impl Framer {
    pub(crate) fn new() -> Self {
        let (config, instant) = (Config::default(), Instant::now());
        let messenger = &mut Messenger { config: &config, output: |_: &[u8]| {} };
        let connection =
            Box::new(VirtualConnection::create_connection(messenger, NO_ADDRESS, instant));
        Self { connection, config, instant }
    }

    pub(crate) fn send(&mut self, shape: Shape, payload: Vec<u8>, output: impl FnMut(&[u8])) {
        let packet = match shape {
            Shape::Unreliable => Packet::unreliable(NO_ADDRESS, payload),
            Shape::Acknowledgement => Packet::reliable_unordered(NO_ADDRESS, payload),
            Shape::Chunk { stream } => Packet::reliable_ordered(NO_ADDRESS, payload, Some(stream)),
        };
        let messenger = &mut Messenger { config: &self.config, output };
        self.connection.process_event(messenger, packet, self.instant);
    }

    pub(crate) fn receive(&mut self, bytes: &[u8], output: impl FnMut(&[u8])) {
        let messenger = &mut Messenger { config: &self.config, output };
        self.connection.process_packet(messenger, bytes, self.instant);
    }
}

/// What the lanes take for granted about laminar, so that an upgrade which changes it fails here.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::framing::{
        RELIABLE_ORDERED, RELIABLE_UNORDERED, UNRELIABLE, UNRELIABLE_HEADER_BYTES, frame, has_type,
        unframe,
    };

    fn send(laminar: &mut Framer, shape: Shape, payload: Vec<u8>) -> Vec<Vec<u8>> {
        let mut datagrams = Vec::new();
        laminar.send(shape, payload, |bytes| datagrams.push(bytes.to_vec()));
        datagrams
    }

    fn chunk(laminar: &mut Framer, payload: &[u8]) -> Vec<u8> {
        send(laminar, Shape::Chunk { stream: 9 }, payload.into()).concat()
    }

    #[test]
    fn an_unreliable_packet_has_a_five_byte_header_and_keeps_no_state() {
        for payload in [&[][..], &[7; 1173], &[7; 1173]] {
            let (mut packet, mut received) = (Vec::new(), Vec::new());
            frame(payload.into(), |bytes| packet.extend_from_slice(bytes));
            assert!(has_type(&packet, UNRELIABLE));
            assert_eq!(&packet[UNRELIABLE_HEADER_BYTES..], payload);
            (0..2).for_each(|_| unframe(&packet, |bytes| received.push(bytes.to_vec())));
            assert_eq!(received, [payload; 2]);
        }
    }

    #[test]
    fn only_unreliable_packets_reach_the_shared_connection() {
        let mut payloads = 0;
        unframe(&chunk(&mut Framer::new(), b"chunk"), |_| payloads += 1);
        assert_eq!(payloads, 0);
    }

    #[test]
    fn a_chunk_has_its_number_twice_and_then_its_stream() {
        let mut laminar = Framer::new();
        for number in 0..300u16 {
            let packet = chunk(&mut laminar, b"x");
            assert!(has_type(&packet, RELIABLE_ORDERED));
            assert_eq!([&packet[5..7], &packet[13..15]], [number.to_be_bytes(); 2]);
            assert_eq!(packet[15..], [9, b'x']);
        }
    }

    #[test]
    fn fragments_start_just_above_the_largest_chunk() {
        let datagrams = [0, 1].map(|extra| {
            let payload = vec![0; crate::MAX_CHUNK_BYTES + extra];
            send(&mut Framer::new(), Shape::Chunk { stream: 9 }, payload).len()
        });
        assert_eq!(datagrams, [1, 2]);
    }

    #[test]
    fn an_acknowledgement_covers_the_newest_chunk_and_the_32_before_it() {
        let (mut sender, mut receiver) = (Framer::new(), Framer::new());
        let chunks: Vec<_> = (0..=32).map(|number| chunk(&mut sender, &[number])).collect();
        let mut delivered = Vec::new();
        for number in [32, 1, 31, 1, 0, 0] {
            receiver.receive(&chunks[number], |payload| delivered.extend_from_slice(payload));
        }
        assert_eq!(delivered, [0, 1], "in order, and once");

        let ack = send(&mut receiver, Shape::Acknowledgement, vec![9]).concat();
        assert!(has_type(&ack, RELIABLE_UNORDERED));
        assert_eq!(ack[7..], [0, 32, 0b1100_0000, 0, 0, 1, 9]);
        sender.receive(&ack, |output| assert_eq!(output, [9], "laminar resends nothing itself"));
    }
}
