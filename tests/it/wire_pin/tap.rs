//! Stands between a client and the relay, with a link to each, and writes down what they say.

use std::collections::VecDeque;
use std::net::SocketAddr;

use lockstep_core::Time;
use lockstep_link::Link;

use super::cast::{END_MS, PARTS, at_ms};
use super::end::{End, Said, Side};
use super::recording::{Arrival, HOP, RELAY, address, ticks};

#[derive(Debug, Default)]
pub(super) struct Transcript {
    pub(super) client: VecDeque<(Time, Said)>,
    pub(super) relay: VecDeque<(Time, Said)>,
}

pub(super) struct Tap {
    to_client: End,
    to_relay: End,
    transcript: Transcript,
}

impl Tap {
    pub(super) fn new(part: usize) -> Self {
        let (to_client, to_relay) = (End::relay(part as u8), End::client(0x80 | part as u8));
        Self { to_client, to_relay, transcript: Transcript::default() }
    }

    pub(super) fn receive(&mut self, arrival: &Arrival) {
        let Self { to_client, to_relay, transcript } = self;
        let (near, far, lines, from) = match arrival.from {
            Side::Client => (to_client, to_relay, &mut transcript.client, arrival.client_address()),
            Side::Relay => (to_relay, to_client, &mut transcript.relay, RELAY),
        };
        for said in near.receive(arrival.at, from, &arrival.datagram) {
            lines.push_back((arrival.at, said.clone()));
            far.say(said);
        }
    }

    fn links(&self) -> [&Link; 2] {
        [&self.to_client, &self.to_relay]
            .map(|end| end.link.as_ref().expect("a recorded handshake was not accepted"))
    }

    pub(super) fn transmit(&mut self, now: Time) -> impl Iterator<Item = (SocketAddr, Vec<u8>)> {
        self.to_client.transmit(now).into_iter().chain(self.to_relay.transmit(now))
    }
}

/// Runs the taps again on the datagrams that reached them. What they send is thrown away, but the
/// recording acknowledges it, so their sending halves are checked too.
pub(super) fn reopen(fixture: &str) -> Vec<Transcript> {
    let mut arrivals =
        fixture.lines().filter(|it| !it.starts_with('#')).map(Arrival::parse).peekable();
    let mut taps: Vec<_> = (0..PARTS).map(Tap::new).collect();
    let mut marks = [u64::MAX; 2];
    for now in ticks() {
        while let Some(arrival) = arrivals.next_if(|it| it.at <= now) {
            taps[arrival.part].receive(&arrival);
        }
        taps.iter_mut().for_each(|tap| tap.transmit(now).for_each(drop));
        if now == at_ms(END_MS / 2) {
            marks = taps[0].links().map(Link::mark);
        }
    }
    let rejected: usize =
        taps.iter().map(|tap| tap.to_client.rejected + tap.to_relay.rejected).sum();
    assert_eq!(rejected, 0, "recorded datagrams do not open");
    for link in taps.iter().flat_map(Tap::links) {
        assert!(link.sending().is_none(), "a transfer's acknowledgements were not understood");
        assert_eq!(link.round_trip().median(), Some(HOP * 2), "the probes were not understood");
    }
    for (link, mark) in taps[0].links().into_iter().zip(marks) {
        assert!(link.is_delivered(mark), "the live lane's acknowledgements were not understood");
    }
    let moved_to = taps[0].links()[0].address();
    assert_eq!(moved_to, address(0, true), "the response to a challenge was not understood");
    taps.into_iter().map(|tap| tap.transcript).collect()
}
