//! The relay checks for itself what an honest client checks first.

use lockstep_client::{Action, Chat, Entry, Policy, RefusalReason, Who};
use lockstep_core::SlotInput;
use lockstep_proto::session::Request;
use lockstep_proto::wire::{ClientId, FeatureSets, Features, List, Rest, ToClient, ToRelay};
use lockstep_tests::millis;
use lockstep_tests::rig::{KEY, RawId, Rig, join_request, resume_request};

use super::*;

const FEATURES: ToRelay<'_> = ToRelay::Features {
    features: FeatureSets { supported: Features::SUPPORTED, required: Features::BOARD },
};

fn ask(rig: &mut Rig, id: RawId, request: &Request<'_>) {
    rig[id].send(&ToRelay::Request { request: Rest(&request.to_vec()) });
    rig.settle();
}

/// An honest host with these options, and a raw client in the other slot.
fn beside_a_host(options: Options) -> (Rig, RawId) {
    let mut rig = Rig::new(|_| {});
    rig.enter(Entry::Join(KEY), options);
    rig.run(secs(1));
    let id = rig.request(&FEATURES);
    rig[id].send(&join_request(KEY, 1));
    ask(&mut rig, id, &Request::Listen { client: ClientId(1) });
    (rig, id)
}

fn denials(rig: &Rig, id: RawId) -> Vec<(Action, DenialReason)> {
    let denial = |message| match message {
        ToClient::Denied { denial } => Some((denial.action, denial.reason)),
        _ => None,
    };
    rig[id].messages().filter_map(denial).collect()
}

#[test]
fn a_released_client_is_refused_in_plain_words() {
    let (mut rig, _) = beside_a_host(Options::default().players(3).lobby(true));
    let old = rig.request(&join_request(KEY, 2));
    let Some(ToClient::Refused { refusal }) = rig[old].messages().next() else {
        panic!("{:?}", rig[old])
    };
    assert_eq!(
        refusal.to_string(),
        "protocol-version: this session needs the feature `rosters`; update the game to enter it"
    );
}

#[test]
fn a_request_that_is_not_allowed_or_comes_too_often_is_denied_and_its_sender_stays() {
    let (mut rig, id) = beside_a_host(
        Options::default().lobby(true).chat(Chat::Players).speed_changes(Who::Anyone),
    );
    let (far, large) = (Slot::new(100), Rest(&[0; 1025]));
    let requests = [
        (Request::Start, DenialReason::NotAllowed),
        (Request::Kick { slot: Slot::new(0) }, DenialReason::NotAllowed),
        (Request::Pause, DenialReason::NotAllowed),
        (Request::Speed { percent: 0 }, DenialReason::NotNow),
        (Request::Swap { own: Slot::new(1), other: far }, DenialReason::OutOfRange),
        (Request::SetData { data: large }, DenialReason::TooLarge),
        (Request::Say { number: 1, to: None, bytes: large }, DenialReason::TooLarge),
        (
            Request::Say { number: 1, to: Some(far.into()), bytes: Rest(&[]) },
            DenialReason::OutOfRange,
        ),
    ];
    for (request, reason) in requests {
        ask(&mut rig, id, &request);
        assert_eq!(denials(&rig, id).pop(), request.action().zip(Some(reason)));
    }
    for request in [Request::Enter, Request::Next] {
        ask(&mut rig, id, &request);
    }
    for number in 0..300 {
        ask(&mut rig, id, &Request::Say { number, to: None, bytes: Rest(&[]) });
    }
    let too_often = denials(&rig, id).iter().filter(|it| it.1 == DenialReason::TooOften).count();
    assert_eq!((too_often, rig[id].refusal()), (208, None));
}

#[test]
fn a_player_cannot_write_an_arrival_or_a_vacancy_or_report_a_huge_outcome() {
    let sendings: [fn(&mut Rig, RawId); 3] = [
        |rig, id| rig[id].send_inputs(0, &[SlotInput::arrival(b"me")]),
        |rig, id| rig[id].send_inputs(0, &[SlotInput::vacant()]),
        |rig, id| rig[id].send(&ToRelay::Outcome { frame: Frame::ZERO, outcome: Rest(&[0; 1025]) }),
    ];
    for send in sendings {
        let (mut rig, id) = beside_a_host(Options::default().drop_in(true));
        ask(&mut rig, id, &Request::SetReady { is_ready: true, edition: 0 });
        rig.run(millis(100));
        assert!(rig[id].messages().any(|it| matches!(it, ToClient::Clock { .. })));
        send(&mut rig, id);
        rig.settle();
        assert_eq!(rig[id].refusal(), Some(RefusalReason::Malformed));
    }
}

#[test]
fn a_restarted_relay_takes_a_board_only_with_its_seal() {
    let (rig, id) = beside_a_host(Options::default().lobby(true));
    let board = rig[id].messages().rev().find_map(|message| match message {
        ToClient::Board { sealed } => Some(sealed.0.to_vec()),
        _ => None,
    });
    let (token, sealed) = (rig[id].token().unwrap(), board.unwrap());
    let mut forged = lockstep_proto::session::Board::unpack(&sealed).unwrap();
    forged.host = Some(forged.seats[1].id);
    let forged = [&forged.pack(), &sealed[sealed.len() - 32..]].concat();

    for (sealed, answer) in [(forged, Some(RefusalReason::Recovering)), (sealed, None)] {
        let mut rig = Rig::restarted(|_| {});
        let (id, mut buffer) = (rig.request(&FEATURES), Vec::new());
        let (policy, saved_slots) = (Policy::default(), List::new([], &mut buffer));
        rig[id].send(&ToRelay::Introduction {
            data: &[],
            slot: None,
            holds: None,
            policy,
            save: None,
            saved_slots,
            sealed: Rest(&sealed),
        });
        rig[id].send(&resume_request(&token, Frame::ZERO));
        rig.settle();
        assert_eq!(rig[id].refusal(), answer);
    }
}
