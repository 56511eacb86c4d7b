//! Records the calls that a relay gets, and makes them again to a new one. That times the relay alone: among
//! its clients, it would also pay for all that they push out of the caches.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use lockstep_server::{Relay, Time};

use crate::machine::thread_cpu;

#[derive(Debug, Default)]
pub struct Tape {
    calls: Vec<Call>,
    datagrams: Vec<u8>,
}

#[derive(Debug)]
struct Call {
    now: Time,
    /// The sender of a datagram, and its place in the tape's `datagrams`.
    arrival: Option<(SocketAddr, Range<usize>)>,
}

impl Tape {
    pub fn record(&mut self, now: Time, arrival: Option<(SocketAddr, &[u8])>) {
        let arrival = arrival.map(|(from, datagram)| {
            let start = self.datagrams.len();
            self.datagrams.extend_from_slice(datagram);
            (from, start..self.datagrams.len())
        });
        self.calls.push(Call { now, arrival });
    }

    /// Makes the calls that fell in `span`, and returns the CPU time that they took.
    #[inline(never)]
    pub fn play(&self, relay: &mut Relay, span: Range<Time>) -> Result<Duration> {
        let [start, end] =
            [span.start, span.end].map(|time| self.calls.partition_point(|call| call.now < time));
        let (before, mut out) = (thread_cpu()?, Vec::new());
        for Call { now, arrival } in &self.calls[start..end] {
            if let Some((from, place)) = arrival {
                relay.handle_datagram(*now, *from, &self.datagrams[place.clone()]);
            }
            while relay.poll_transmit(*now, &mut out).is_some() {}
        }
        Ok(thread_cpu()? - before)
    }
}
