//! Matches that earlier releases played, datagram by datagram, which this release must still accept.
//!
//! They were recorded at a tap between each client and the relay. Its two links have fixed keys, so
//! today's link can open the datagrams again. That pins the handshake, the cipher and the lanes. What
//! the one side said then goes over a fresh link to today's relay or client, which pins the messages.
//! Nothing that today's code sends is compared byte for byte, so it may time and batch as it likes.

mod cast;
mod end;
mod ghost;
mod recording;
mod tap;

use std::collections::BTreeMap;

use cast::{Actor, Cast, HEALER, PARTS};
use end::{End, Said};
use ghost::Ghost;
use lockstep_client::{Checksum, Entry, Frame, Pacing, RefusalReason};
use lockstep_core::Time;
use lockstep_proto::wire::{ToClient, ToRelay};
use recording::{address, new_relay, ticks};
use tap::Transcript;

const FIXTURES: [(Pacing, &str); 2] = [
    (Pacing::Rollback, include_str!("../../fixtures/wire/v1-rollback.txt")),
    (Pacing::RunAhead, include_str!("../../fixtures/wire/v1-run-ahead.txt")),
];

#[test]
fn the_recorded_datagrams_open_and_their_messages_keep_their_bytes() {
    for (_, fixture) in FIXTURES {
        let transcripts = tap::reopen(fixture);
        for Transcript { client, relay } in &transcripts {
            for (_, said) in client {
                said.assert_same_bytes(|it| Some(ToRelay::decode(it).ok()??.to_vec()));
            }
            for (_, said) in relay {
                said.assert_same_bytes(|it| Some(ToClient::decode(it).ok()??.to_vec()));
            }
        }
        assert_eq!(transcripts[2].client.back().unwrap().1, Said::Goodbye);
        let has_parcel = |(_, said): &(Time, Said)| matches!(said, Said::Parcel(_));
        assert!(transcripts[0].client.iter().any(has_parcel));
        assert!(transcripts[HEALER].relay.iter().any(has_parcel));
    }
}

#[test]
fn the_relay_hosts_the_recorded_clients() {
    for (pacing, fixture) in FIXTURES {
        let transcripts = tap::reopen(fixture);
        let recorded = checksums(transcripts.iter().flat_map(|it| &it.client));
        let mut ghosts: Vec<_> = transcripts
            .into_iter()
            .zip(0xe0..)
            .map(|(it, seed)| Ghost::new(End::client(seed), it.client))
            .collect();
        let (mut relay, mut witness) = (new_relay(pacing, [0xee; 32]), None);
        let (mut token, mut datagram) = (Vec::new(), Vec::new());

        for now in ticks() {
            for (index, ghost) in ghosts.iter_mut().enumerate() {
                ghost.speak_as_client(now, &token);
                for (_, datagram) in ghost.transmit(now) {
                    relay.handle_datagram(now, address(index, false), &datagram);
                }
            }
            // It runs every frame that the relay publishes.
            if now >= cast::at_ms(400) {
                let witness =
                    witness.get_or_insert_with(|| Actor::new(Entry::Spectate(cast::KEY), 9));
                for datagram in witness.act(now, 0) {
                    relay.handle_datagram(now, address(PARTS, false), &datagram);
                }
            }
            while let Some(to) = relay.poll_transmit(now, &mut datagram) {
                match ghosts.get_mut(recording::part_at(to)) {
                    Some(ghost) => ghost.hear(now, recording::RELAY, &datagram),
                    None => witness.as_mut().unwrap().deliver(&datagram),
                }
            }
            for message in ghosts[HEALER].messages().filter_map(|it| ToClient::decode(it).unwrap())
            {
                if let ToClient::Token { token: newest } = message {
                    token = newest.0.into();
                }
            }
        }

        for (part, ghost) in ghosts.iter().enumerate() {
            assert_eq!(ghost.lines.front(), None, "{pacing}: a client still waits for the relay");
            for message in ghost.messages().filter_map(|it| ToClient::decode(it).unwrap()) {
                match message {
                    ToClient::Refused { refusal } => {
                        assert_eq!((part, refusal.reason), (HEALER, RefusalReason::Replaced));
                    }
                    ToClient::Desync { frame, .. } => panic!("{pacing}: a desync at {frame}"),
                    _ => {}
                }
            }
        }
        let mut seen = witness.unwrap().checksums;
        // The last player may have left before it reported its last frames.
        seen.retain(|frame, _| recorded.contains_key(frame));
        assert!(recorded.len() >= 5 && seen == recorded, "{pacing}: {seen:?}, not {recorded:?}");
    }
}

#[test]
fn the_client_plays_on_the_recorded_relay() {
    for (pacing, fixture) in FIXTURES {
        let transcripts = tap::reopen(fixture);
        let recorded: Vec<_> = transcripts.iter().map(|it| checksums(&it.client)).collect();
        let all = checksums(transcripts.iter().flat_map(|it| &it.client));
        let mut ghosts: Vec<_> =
            transcripts.into_iter().map(|it| Ghost::new(End::relay(0xee), it.relay)).collect();
        // These players hold nothing, so all that moves their games is in the recording.
        let mut cast = Cast::idle();

        for now in ticks() {
            for (index, datagram) in cast.act(now) {
                ghosts[index].hear(now, address(index, false), &datagram);
            }
            for (index, ghost) in ghosts.iter_mut().enumerate() {
                ghost.speak_as_relay(now);
                ghost.transmit(now).iter().for_each(|(_, datagram)| cast.deliver(index, datagram));
            }
        }

        for (index, recorded) in recorded.iter().enumerate() {
            let ours = cast.checksums(index);
            let last = recorded.keys().max().or(all.keys().max()).unwrap();
            assert!(ours.contains_key(last), "{pacing}: part {index} did not reach frame {last}");
            assert!(ours.iter().all(|(frame, sum)| all[frame] == *sum), "{pacing}: part {index}");
        }
    }
}

/// The checksums that recorded clients reported.
fn checksums<'a>(lines: impl IntoIterator<Item = &'a (Time, Said)>) -> BTreeMap<Frame, Checksum> {
    let messages = lines.into_iter().filter_map(|(_, it)| ToRelay::decode(it.message()?).unwrap());
    let checkpoints = messages.filter_map(|message| match message {
        ToRelay::Checksum { checkpoint } => Some((checkpoint.frame, checkpoint.checksum)),
        _ => None,
    });
    checkpoints.collect()
}
