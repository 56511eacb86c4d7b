//! A recorded client or relay, brought back to talk to one of today's.

use std::collections::VecDeque;
use std::net::SocketAddr;

use lockstep_client::Frame;
use lockstep_core::Time;
use lockstep_proto::wire::{Parcel, Secret, ToClient, ToRelay};

use super::end::{End, Said, Side};

/// One side of a recorded connection, which says its lines again over a link of today's.
pub(super) struct Ghost {
    end: End,
    pub(super) lines: VecDeque<(Time, Said)>,
    /// The recorded states, which it sends when it is asked and not when it was then.
    states: Vec<Vec<u8>>,
    heard: Vec<Said>,
    awaits_snapshot: bool,
}

impl Ghost {
    pub(super) fn new(end: End, mut lines: VecDeque<(Time, Said)>) -> Self {
        let mut states = Vec::new();
        lines.retain(|(_, said)| match said {
            Said::Parcel(bytes) if frame_of_state(bytes).is_some() => {
                states.push(bytes.clone());
                false
            }
            _ => true,
        });
        Self { end, lines, states, heard: Vec::new(), awaits_snapshot: false }
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = &[u8]> {
        self.heard.iter().filter_map(Said::message)
    }

    pub(super) fn hear(&mut self, now: Time, from: SocketAddr, datagram: &[u8]) {
        for said in self.end.receive(now, from, datagram) {
            if let Some(Ok(Some(ToClient::SendState { frame }))) =
                said.message().map(ToClient::decode)
                && self.end.side == Side::Client
            {
                let state = self.states.iter().find(|it| frame_of_state(it) == Some(frame));
                let decline = Said::Message(ToRelay::Decline.to_vec());
                self.end.say(state.cloned().map_or(decline, Said::Parcel));
            }
            self.heard.push(said);
        }
    }

    pub(super) fn transmit(&mut self, now: Time) -> Vec<(SocketAddr, Vec<u8>)> {
        self.end.transmit(now)
    }

    /// Each line waits for its time, and for what it answers.
    pub(super) fn speak_as_client(&mut self, now: Time, token: &[u8]) {
        while let Some((_, said)) = self.lines.front().filter(|(at, _)| *at <= now) {
            let is_clock = |it| matches!(ToClient::decode(it), Ok(Some(ToClient::Clock { .. })));
            let has_started = self.messages().any(is_clock);
            let mut said = said.clone();
            match said.message().and_then(|it| ToRelay::decode(it).unwrap()) {
                Some(ToRelay::Seek { .. }) if !has_started => return,
                Some(ToRelay::Heal) => self.awaits_snapshot = true,
                Some(ToRelay::Healed)
                    if self.awaits_snapshot
                        && self.heard.iter().all(|it| it.message().is_some()) =>
                {
                    return;
                }
                // A token means something only to the relay that made it.
                Some(ToRelay::Resume { game_version, client, takes_over, from, need, .. }) => {
                    let token = Secret(token);
                    let resume =
                        ToRelay::Resume { token, game_version, client, takes_over, from, need };
                    said = Said::Message(resume.to_vec());
                }
                _ => {}
            }
            self.end.say(said);
            self.lines.pop_front();
        }
    }

    pub(super) fn speak_as_relay(&mut self, now: Time) {
        while !self.heard.is_empty()
            && let Some((_, said)) = self.lines.pop_front_if(|(at, _)| *at <= now)
        {
            self.end.say(said);
        }
    }
}

fn frame_of_state(parcel: &[u8]) -> Option<Frame> {
    match Parcel::decode(parcel).unwrap()? {
        Parcel::State { frame, .. } => Some(frame),
        _ => None,
    }
}
