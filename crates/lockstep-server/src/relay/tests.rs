//! Whom a relay lets in, in states that cannot be brought about from outside: with a feature that no
//! release has, and in an overload.

use std::net::Ipv4Addr;

use lockstep_core::Frame;
use lockstep_link::Connector;
use lockstep_proto::wire::{
    ClientId, FeatureSets, Need, PROTOCOL_VERSION, Secret, ToClient, Wishes,
};

use super::*;

const FEATURE: Features = Features(1 << 40);
const REQUIRES: FeatureSets = FeatureSets { supported: FEATURE, required: FEATURE };
const SUPPORTS: FeatureSets = FeatureSets { supported: FEATURE, required: Features::NONE };
const UPDATE: &str = "protocol-version: this session needs feature 40; update the game to enter it";

fn relay_with_the_feature(entropy: u8) -> Relay {
    let key = SecretKey::from_secret([1; 32]);
    let mut relay = Relay::new(Config::default(), &key, UNIX_EPOCH, [entropy; 32]).unwrap();
    relay.cx.features = FEATURE;
    relay
}

fn join(client: u64) -> ToRelay<'static> {
    join_under("key", client)
}

fn join_under(key: &str, client: u64) -> ToRelay<'_> {
    ToRelay::Join {
        key,
        game_version: "",
        ticket: Secret(&[]),
        client: ClientId(client),
        local_players: 1,
        wishes: Wishes::default(),
        settings: &[],
    }
}

fn watch() -> ToRelay<'static> {
    let (ticket, from, need) = (Secret(&[]), Frame::ZERO, Need::Quickest);
    ToRelay::Spectate { key: "key", game_version: "", ticket, watching: None, from, need }
}

fn resume(token: &[u8]) -> ToRelay<'_> {
    let (token, client, from, need) = (Secret(token), ClientId(9), Frame::ZERO, Need::Quickest);
    ToRelay::Resume { token, game_version: "", client, takes_over: true, from, need }
}

#[derive(Debug, Default)]
struct Answer {
    features: Option<FeatureSets>,
    token: Vec<u8>,
    refusal: Option<String>,
}

/// What a new client hears that says `features`, if it has heard of them, and then `request`.
fn ask(relay: &mut Relay, features: Option<FeatureSets>, request: &ToRelay<'_>) -> Answer {
    let (now, number, mut datagram) = (Time::ZERO, relay.stats().handshakes as u8, Vec::new());
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number.into()));
    let mut connector = Connector::new(address, PROTOCOL_VERSION, None, [number; 32]);
    let mut link = loop {
        connector.poll_transmit(now, &mut datagram).unwrap();
        relay.handle_datagram(now, address, &datagram);
        relay.poll_transmit(now, &mut datagram).unwrap();
        if let Some(outcome) = connector.receive(now, &datagram) {
            break outcome.unwrap().0;
        }
    };
    if let Some(features) = features {
        link.send(&ToRelay::Features { features }.to_vec());
    }
    link.send(&request.to_vec());
    link.flush();
    link.poll_transmit(now, &mut datagram).unwrap();
    relay.handle_datagram(now, address, &datagram);
    while relay.poll_transmit(now, &mut datagram).is_some() {
        link.receive(now, address, &datagram);
    }

    let mut answer = Answer::default();
    while let Some(bytes) = link.next_message().unwrap() {
        match ToClient::decode(bytes).unwrap().unwrap() {
            ToClient::Features { features } => answer.features = Some(features),
            ToClient::Token { token } => answer.token = token.0.into(),
            ToClient::Refused { refusal } => answer.refusal = Some(refusal.to_string()),
            _ => {}
        }
    }
    answer
}

#[test]
fn a_session_takes_only_clients_with_the_features_that_its_creator_required() {
    let relay = &mut relay_with_the_feature(1);
    assert_eq!(ask(relay, Some(REQUIRES), &join(1)).features, Some(REQUIRES));

    for (features, request) in
        [(None, join(2)), (Some(FeatureSets::default()), join(2)), (None, watch())]
    {
        assert_eq!(ask(relay, features, &request).refusal.as_deref(), Some(UPDATE));
    }
    let answer = ask(relay, Some(SUPPORTS), &join(2));
    assert_eq!((answer.features, answer.refusal), (Some(REQUIRES), None));
}

#[test]
fn a_joiner_cannot_add_a_feature_to_a_session() {
    let relay = &mut relay_with_the_feature(1);
    ask(relay, None, &join(1));
    assert_eq!(ask(relay, Some(REQUIRES), &join(2)).features, Some(SUPPORTS));
}

#[test]
fn a_restarted_relay_learns_the_features_from_a_token() {
    let relay = &mut relay_with_the_feature(1);
    let tokens = [1, 2].map(|client| ask(relay, Some(REQUIRES), &join(client)).token);

    let relay = &mut relay_with_the_feature(2);
    assert_eq!(ask(relay, Some(SUPPORTS), &resume(&tokens[0])).features, Some(REQUIRES));
    assert_eq!(ask(relay, None, &resume(&tokens[1])).refusal.as_deref(), Some(UPDATE));
}

#[test]
fn a_relay_without_the_feature_does_not_take_such_a_session_up() {
    let token = ask(&mut relay_with_the_feature(1), Some(REQUIRES), &join(1)).token;
    let relay = &mut relay_with_the_feature(2);
    relay.cx.features = Features::NONE;
    let refusal = ask(relay, Some(SUPPORTS), &resume(&token)).refusal.unwrap();
    assert!(refusal.contains("the relay lacks feature 40"), "{refusal}");
    assert_eq!(relay.stats().sessions, 0);
}

#[test]
fn an_overloaded_relay_refuses_only_new_sessions() {
    let relay = &mut relay_with_the_feature(1);
    let token = ask(relay, None, &join(1)).token;
    relay.set_overloaded(true);
    assert!(relay.stats().is_overloaded && !relay.directory.has_room(&relay.cx));
    assert_eq!(
        ask(relay, None, &join_under("other", 3)).refusal.as_deref(),
        Some("too-many-sessions: the relay is too busy for another session; try again soon")
    );
    for request in [join(2), watch(), resume(&token)] {
        assert_eq!(ask(relay, None, &request).refusal, None, "{request:?}");
    }

    relay.set_overloaded(false);
    assert!(relay.directory.has_room(&relay.cx));
    assert_eq!(ask(relay, None, &join_under("other", 3)).refusal, None);
    assert_eq!(relay.stats().sessions, 2);
}

#[test]
fn an_overloaded_relay_takes_a_match_up_after_a_restart() {
    let relay = &mut relay_with_the_feature(1);
    let tokens = [1, 2].map(|client| ask(relay, None, &join(client)).token);

    let relay = &mut relay_with_the_feature(2);
    relay.set_overloaded(true);
    assert_eq!(ask(relay, None, &resume(&tokens[0])).refusal, None);
    assert_eq!(relay.stats().sessions, 1);
}
