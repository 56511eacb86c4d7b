//! Every message's bytes, and what the decoders do with any others.

use std::fmt::Write;
use std::net::SocketAddr;

use lockstep_core::run_ahead::RunAheadCommand;
use lockstep_core::{Anchor, Checkpoint, Checksum, CommandId, Frame, Rate, Slot, SlotSet, Time};
use lockstep_proto::replay::Record;
use lockstep_proto::session::{
    Board, Entrant, Entry, Kick, Request, SEAL_BYTES, SaveOffer, SeatId, Setup, Voice,
};
use lockstep_proto::wire::{
    ClientId, FeatureSets, Features, List, Need, Parcel, PathId, PathSecret, Report, Rest, Secret,
    Standing, ToClient, ToPlayer, ToRelay, Wishes, compress, decode, decompress, encode,
};
use lockstep_proto::{
    Action, Chat, Denial, DenialReason, DirectPath, Holdup, Kicks, MatchId, MatchInfo, Outcome,
    Pacing, Policy, Refusal, RefusalReason, Rules, Who,
};
use proptest::prelude::*;
use proptest::sample::Index;

const FRAME: Frame = Frame(300);
const REST: Rest<'_> = Rest(&[0xaa, 0xbb]);
const SECRET: Secret<'_> = Secret(&[0x5e, 0xc7]);
const CHECKPOINT: Checkpoint =
    Checkpoint { frame: FRAME, checksum: Checksum(0x0123_4567_89ab_cdef) };
const FEATURES: FeatureSets = FeatureSets { supported: Features(0b101), required: Features(1) };
const COMMAND: RunAheadCommand =
    RunAheadCommand { id: CommandId(4), frame: FRAME, run_ahead_frames: 6, rate: Rate::new(70) };

pub(crate) fn info() -> MatchInfo {
    MatchInfo::new(MatchId(0x1d), Rules::default(), 0x5eed, b"map".into())
}

fn to_relay() -> Vec<ToRelay<'static>> {
    let (key, game_version, client, from) = ("key", "1.2", ClientId(9), FRAME);
    let wishes = Wishes { players: Some(4), sim_rate_hz: None, pacing: Some(Pacing::RunAhead) };
    let report = Report { logic_rate_hz: 58, stalled: true, overloaded: false, behind: true };
    let (ticket, watching) = (SECRET, Some(MatchId(0x1d)));
    let run_ahead = List::new([COMMAND], Box::leak(Box::default()));
    vec![
        ToRelay::Inputs { batch: REST },
        ToRelay::Seek { frame: FRAME },
        ToRelay::Checksum { checkpoint: CHECKPOINT },
        ToRelay::Join {
            key,
            game_version,
            ticket,
            client,
            local_players: 2,
            wishes,
            settings: b"map",
        },
        ToRelay::Spectate { key, game_version, ticket, watching, from, need: Need::Quickest },
        ToRelay::Resume {
            token: SECRET,
            game_version,
            client,
            takes_over: true,
            from,
            need: Need::Inputs,
        },
        ToRelay::Follow { from, need: Need::Quickest },
        ToRelay::Ready,
        ToRelay::Leave,
        ToRelay::Delay { frames: 3 },
        ToRelay::Report { report },
        ToRelay::Offer { started: true, oldest: FRAME, run_ahead, tail: REST },
        ToRelay::Decline,
        ToRelay::Heal,
        ToRelay::Healed,
        ToRelay::Features { features: FEATURES },
        ToRelay::CatchingUp { frame: FRAME },
        ToRelay::Introduction {
            data: b"Ada",
            slot: Some(Slot::new(1)),
            holds: Some(CHECKPOINT.checksum),
            policy: policy(),
            save: Some(SaveOffer { origin: CHECKPOINT, bytes: 1000, seed: Some(7) }),
            saved_slots: List::new(
                [(Slot::new(1), CHECKPOINT.checksum)],
                Box::leak(Box::default()),
            ),
            sealed: REST,
        },
        ToRelay::Request { request: REST },
        ToRelay::Loading,
        ToRelay::Outcome { frame: FRAME, outcome: REST },
        ToRelay::Trace {
            frame: FRAME,
            checksums: List::new([CHECKPOINT.checksum], Box::leak(Box::default())),
        },
        ToRelay::Pledge { is_home: true, is_holder: false, promise: &[5], sealed: Secret(&[6, 7]) },
        ToRelay::Receipt { number: 3 },
        ToRelay::Knock { watching: Some(MatchId(7)), is_urged: true },
        ToRelay::Peer { sealed: REST },
        ToRelay::Strayed,
        ToRelay::OfferPaths { addresses: addresses() },
        ToRelay::RetryPath { slot: Slot::new(1), path: PathId(4) },
    ]
}

fn to_client() -> Vec<ToClient<'static>> {
    let slots = SlotSet::from_iter([0, 2].map(Slot::new));
    let standing =
        Standing { round_trip_ms: 80, loss_percent: 5, input_delay_frames: 3, holdup: Holdup::Cpu };
    vec![
        ToClient::Inputs { batch: REST },
        ToClient::Welcome { info: info(), slots },
        ToClient::Token { token: SECRET },
        ToClient::Refused { refusal: Refusal::new(RefusalReason::SessionFull, "full") },
        ToClient::Clock { anchor: Anchor { frame: FRAME, at: Time::from_micros(1_000_000) } },
        ToClient::History { excerpt: REST },
        ToClient::RunAhead { command: COMMAND },
        ToClient::Advice { delay_frames: 3, hold_frames: 1 },
        ToClient::Desync { frame: FRAME, blamed: Slot::new(127).into() },
        ToClient::Agreed { checkpoint: CHECKPOINT },
        ToClient::Away { slots },
        ToClient::Loading { slots },
        ToClient::Standings { standings: List::new([standing; 2], Box::leak(Box::default())) },
        ToClient::SendOffer,
        ToClient::SendState { frame: FRAME },
        ToClient::SendHistory { from: Frame(7), until: FRAME },
        ToClient::CannotHeal,
        ToClient::Features { features: FEATURES },
        ToClient::Board { sealed: REST },
        ToClient::Stopped { has_stopped: true },
        ToClient::Denied { denial: Denial::new(Action::Pause, DenialReason::NotNow, "no") },
        ToClient::Message {
            voice: Voice(9),
            number: 3,
            from: slots.first(),
            is_to_all: true,
            bytes: REST,
        },
        ToClient::SendOrigin,
        ToClient::SendTrace { frame: FRAME },
        ToClient::Pledge { number: 3, sealed: Secret(&[6, 7]) },
        ToClient::Standby { address: "192.0.2.2:7777" },
        ToClient::Urge { is_urged: true },
        ToClient::Come { promise: REST },
        ToClient::Peer { message: REST },
        ToClient::Promise { number: 3, sealed: REST },
        ToClient::OpenPath {
            path: PathId(4),
            slots: Slot::new(1).into(),
            secret: PathSecret([0x5e; 32]),
            addresses: addresses(),
        },
        ToClient::ClosePath { slot: Slot::new(1) },
    ]
}

fn addresses() -> List<'static, SocketAddr> {
    let addresses = ["192.0.2.1:7777", "[2001:db8::1]:7777"].map(|it| it.parse().unwrap());
    List::new(addresses, Box::leak(Box::default()))
}

fn to_player() -> Vec<ToPlayer<'static>> {
    vec![
        ToPlayer::Hints { is_gaining: true, first: FRAME, batch: REST },
        ToPlayer::Goodbye { cause: DirectPath::Slow },
    ]
}

fn parcels() -> Vec<Parcel<'static>> {
    vec![
        Parcel::History { excerpt: REST },
        Parcel::State { frame: FRAME, state: REST },
        Parcel::Snapshot { checkpoint: CHECKPOINT, state: REST },
        Parcel::Evidence { frame: FRAME, slot: Some(Slot::new(1)), state: REST },
        Parcel::Origin { state: REST },
        Parcel::Traced {
            frame: FRAME,
            first: Some(Frame(7)),
            unrepeated: Slot::new(2).into(),
            slot: Some(Slot::new(1)),
            state: REST,
        },
    ]
}

fn records() -> Vec<Record<'static>> {
    vec![
        Record::Header { info: info(), game_version: "1.2" },
        Record::Inputs { excerpt: REST },
        Record::Checksum { checkpoint: CHECKPOINT },
        Record::Snapshot { frame: FRAME, state: REST },
        Record::End,
        Record::Setup { setup: setup() },
        Record::Origin { state: REST },
        Record::Marker { marker: REST },
        Record::Outcome {
            outcome: Outcome::new(FRAME, vec![1], Slot::new(0).into(), Slot::new(2).into()),
        },
    ]
}

fn requests() -> Vec<Request<'static>> {
    let (own, other) = (Slot::new(1), Slot::new(2));
    vec![
        Request::Listen { client: ClientId(7) },
        Request::SetReady { is_ready: true, edition: 2 },
        Request::Enter,
        Request::Next,
        Request::SetData { data: REST },
        Request::Swap { own, other },
        Request::SetSettings { settings: REST },
        Request::Start,
        Request::Kick { slot: other },
        Request::Pause,
        Request::Unpause,
        Request::Speed { percent: 400 },
        Request::Say { number: 3, to: Some(other.into()), bytes: REST },
        Request::Rematch,
    ]
}

fn policy() -> Policy {
    let mut policy = Policy::default();
    (policy.lobby, policy.countdown_ms, policy.chat) = (true, Some(3000), Chat::Players);
    (policy.pause_by, policy.pauses_per_player, policy.max_pause_ms) = (Who::Anyone, 3, 60_000);
    (policy.speed_by, policy.kicks, policy.rematch) = (Who::Host, Kicks::HostOrMajority, true);
    policy
}

fn setup() -> Setup {
    let lineup = vec![Entrant { slots: Slot::new(1).into(), data: b"Ada".into() }];
    Setup { policy: policy(), origin: Some(CHECKPOINT), lineup }
}

#[test]
fn a_board_round_trips_with_pinned_bytes() {
    let (slot, mut board) = (Slot::new(1), Board::new(&info(), policy(), Some(CHECKPOINT)));
    board.seats.push(Entry::new(SeatId(5), slot.into(), b"Ada".into()));
    board.start(FRAME);
    board.pause(slot, FRAME + 1, 1000);
    board.kicks.push(Kick {
        seat: SeatId(4),
        slots: Slot::new(0).into(),
        frame: FRAME,
        identity: Some(6),
    });
    (board.host, board.outcome) = (Some(SeatId(5)), Some((FRAME + 2, vec![1])));
    let packed = board.pack();
    assert_eq!(Board::unpack(&[&packed[..], &[0; SEAL_BYTES]].concat()), Ok(board));
    insta::assert_snapshot!(hex::encode(decompress(&packed, usize::MAX).unwrap()));
}

/// The same tests for each set of messages.
macro_rules! test_messages {
    ($($samples:ident: $set:ident),+) => {$(
        mod $samples {
            use super::*;

            #[test]
            fn round_trip_with_pinned_bytes() {
                let mut table = String::new();
                for message in $samples() {
                    let (bytes, debug) = (message.to_vec(), format!("{message:?}"));
                    assert_eq!(format!("{:?}", $set::decode(&bytes).unwrap().unwrap()), debug);
                    let name = debug.split(' ').next().unwrap();
                    writeln!(table, "{name:10} {}", hex::encode(bytes)).unwrap();
                }
                insta::assert_snapshot!(table);
            }

            #[test]
            fn every_id_has_a_sample_or_is_skipped() {
                let sampled: Vec<_> = $samples().iter().map(|message| message.to_vec()[0]).collect();
                let known = (0..=255).filter(|&id| $set::decode(&[id, 1, 2, 3]) != Ok(None));
                assert_eq!(known.collect::<Vec<_>>(), sampled);
                assert!($set::decode(&[]).is_err());
            }

            proptest! {
                #![proptest_config(crate::seeded(3000))]

                #[test]
                fn any_bytes_are_refused_or_round_trip(
                    sample: Index,
                    kept: Index,
                    tail in prop::collection::vec(prop_oneof![0..4u8, 250..=255u8, any::<u8>()], 0..24),
                    keeps_the_end: bool,
                ) {
                    let mut bytes = sample.get(&$samples()).to_vec();
                    let start = kept.index(bytes.len()) + 1;
                    let end = if keeps_the_end { bytes.len().min(start + tail.len()) } else { bytes.len() };
                    bytes.splice(start..end, tail);
                    if let Ok(Some(message)) = $set::decode(&bytes) {
                        let again = message.to_vec();
                        prop_assert_eq!($set::decode(&again), Ok(Some(message)));
                    }
                }
            }
        }
    )+};
}

test_messages!(to_relay: ToRelay, to_client: ToClient, to_player: ToPlayer, parcels: Parcel, records: Record, requests: Request);

#[test]
fn the_numbers_of_refusals_are_pinned() {
    let reasons = (0..=255).filter_map(RefusalReason::from_code);
    let lines: Vec<_> = reasons.map(|reason| format!("{} {reason}", reason.code())).collect();
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn a_refusal_from_a_later_release_still_prints_and_only_as_text() {
    let Ok(Some(ToClient::Refused { refusal })) = ToClient::decode(b"\x04\xf0\x06a\x1b[2\nb")
    else {
        panic!("it must decode");
    };
    assert_eq!(refusal.to_string(), "other: a[2b");
}

#[test]
fn names_ignore_case_and_a_wrong_one_lists_the_others() {
    assert_eq!("Run-Ahead".parse(), Ok(Pacing::RunAhead));
    let error = "fast".parse::<Pacing>().unwrap_err().to_string();
    assert_eq!(error, r#"unknown value "fast", expected one of: rollback, run-ahead"#);
}

#[test]
fn secrets_stay_out_of_logs() {
    assert_eq!(
        format!("{:?}", ToClient::Token { token: SECRET }),
        "Token { token: Secret(2 bytes) }"
    );
}

#[test]
fn a_list_has_128_values_at_most() {
    let standings = |count: u16| {
        let bytes = [&[13, 251][..], &(count * 4).to_le_bytes(), &vec![0; usize::from(count) * 4]];
        ToClient::decode(&bytes.concat()).is_ok()
    };
    assert_eq!([standings(128), standings(129)], [true, false]);
}

#[test]
fn a_state_decompresses_only_within_its_limit() {
    let state = vec![0; 1 << 20];
    let packed = compress(&state);
    assert!(decompress(&packed, state.len()).unwrap() == state);
    assert!(decompress(&packed, state.len() - 1).is_err());
    assert_eq!(decompress(&compress(&[]), 0), Ok(Vec::new()));
    let false_length = decompress(&[255, 255, 255, 127, 0], usize::MAX).unwrap_err();
    assert_eq!(false_length.to_string(), "a state of 2147483647 bytes is too large");
}

/// What the codec takes for granted about bincode.
mod bincode_facts {
    use super::*;

    const HUGE_LENGTH: [u8; 9] = [253, 0, 0, 0, 0, 0, 0, 0, 0x40];

    #[test]
    fn integers_have_a_variable_length() {
        let mut bytes = Vec::new();
        encode(&(250u32, 251u32, 65_536u32, 255u8, -1i32), &mut bytes);
        assert_eq!(bytes, [250, 251, 251, 0, 252, 0, 0, 1, 0, 255, 1]);
    }

    #[test]
    fn a_false_length_fails_before_it_is_allocated() {
        assert!(decode::<String>(&HUGE_LENGTH).is_err());
        assert!(decode::<&[u8]>(&HUGE_LENGTH).is_err());
        let mut info_bytes = Vec::new();
        encode(&info(), &mut info_bytes);
        info_bytes.splice(info_bytes.len() - 4.., HUGE_LENGTH);
        assert!(decode::<MatchInfo>(&info_bytes).is_err());
    }

    #[test]
    fn the_limit_leaves_room_for_a_large_command_of_wide_numbers() {
        let (numbers, mut bytes) = (vec![1u64; 200_000], Vec::new());
        encode(&numbers, &mut bytes);
        assert!(decode::<Vec<u64>>(&bytes).unwrap() == numbers);
    }

    #[test]
    fn bytes_left_over_are_an_error() {
        assert_eq!(decode::<u8>(&[1, 2]).unwrap_err().to_string(), "bytes are left over");
    }
}
