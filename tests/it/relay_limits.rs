//! The relay-wide limits and the limits on a creator's choices, each reached and exceeded.

use lockstep_client::{Entry, Frame, Options, Pacing, Phase, RefusalReason as Why};
use lockstep_core::{CommandId, SlotInput};
use lockstep_proto::wire::ToRelay;
use lockstep_server::Config;
use lockstep_tests::rig::{KEY, RawId, Rig, join_request, resume_request, spectate_request};
use lockstep_tests::{millis, secs};

/// A match whose one player is a raw client.
pub(crate) fn solo(change: impl FnOnce(&mut Config)) -> (Rig, RawId) {
    let mut rig = Rig::new(|config| {
        config.session.players_per_session = 1;
        change(config);
    });
    let player = rig.request(&join_request(KEY, 1));
    rig[player].send(&ToRelay::Ready);
    rig.run(millis(100));
    (rig, player)
}

/// Has a raw player send `frames` neutral frames, from frame 0 on.
pub(crate) fn play_neutral(rig: &mut Rig, player: RawId, frames: u32) {
    for frame in (0..frames).step_by(60) {
        rig[player]
            .send_inputs(frame, &vec![SlotInput::default(); 60.min(frames - frame) as usize]);
        rig.run(secs(1));
    }
}

/// An input with `count` commands of `bytes` each, whose IDs start at `first`.
pub(crate) fn commands(first: u32, count: u32, bytes: usize) -> SlotInput {
    let mut input = SlotInput::default();
    (first..first + count).for_each(|id| input.push_command(CommandId(id), &vec![0; bytes]));
    input
}

fn connect_from<const N: usize>(rig: &mut Rig, networks: [u16; N]) -> [Option<Why>; N] {
    networks.map(|network| {
        let id = rig.connect_from(network);
        rig[id].refusal()
    })
}

#[test]
fn max_connections() {
    let mut rig = Rig::new(|config| config.limits.max_connections = 3);
    let first = rig.connect();
    assert_eq!(connect_from(&mut rig, [2, 3, 4]), [None, None, Some(Why::TooManyConnections)]);
    rig.hang_up(first);
    assert_eq!(connect_from(&mut rig, [4]), [None]);
}

#[test]
fn max_connections_per_address() {
    let mut rig = Rig::new(|config| config.limits.max_connections_per_address = 2);
    let first = rig.connect_from(1);
    assert_eq!(connect_from(&mut rig, [1, 1, 2]), [None, Some(Why::TooManyFromAddress), None]);
    rig.hang_up(first);
    assert_eq!(connect_from(&mut rig, [1]), [None]);
}

#[test]
fn max_handshakes_per_second_of_which_one_address_gets_half() {
    let mut rig = Rig::new(|config| config.limits.max_handshakes_per_second = 4);
    let refused = Some(Why::TooManyHandshakes);
    for _second in 0..2 {
        assert_eq!(connect_from(&mut rig, [1, 1, 1]), [None, None, refused]);
        assert_eq!(connect_from(&mut rig, [2, 3, 4]), [None, None, refused]);
        rig.run(secs(1));
    }
}

#[test]
fn clients_past_the_handshake_rate_get_in_by_themselves() {
    let mut rig = Rig::new(|config| config.limits.max_handshakes_per_second = 2);
    (0..2).for_each(|_| rig.enter(Entry::Join(KEY), Options::default()));
    rig.run(secs(3));
    assert!(rig.relay.stats().refusals[&Why::TooManyHandshakes] > 0);
    assert!(rig.honest.iter().all(|it| it.client.phase() == Phase::Running));
}

#[test]
fn max_sessions() {
    let mut rig = Rig::new(|config| config.limits.max_sessions = 2);
    let joiners = [("a", 1), ("b", 2), ("c", 3), ("a", 4)];
    let joiners = joiners.map(|(key, client)| rig.request(&join_request(key, client)));
    assert_eq!(joiners.map(|id| rig[id].refusal()), [None, None, Some(Why::TooManySessions), None]);
}

#[test]
fn max_bytes_per_second() {
    const LIMIT: u64 = 100_000;
    /// A message of a later release, which a relay skips.
    const FILLER: [u8; 100] = [200; 100];
    for (rate, expected) in [(LIMIT, None), (LIMIT * 11 / 10, Some(Why::TooManyBytes))] {
        let (mut rig, sender) = solo(|config| config.limits.max_bytes_per_second = LIMIT as u32);
        for tick in 0..1200 {
            if rig.relay.stats().bytes_received < rate * tick / 100 {
                (0..12).for_each(|_| rig[sender].send_bytes(&FILLER));
            }
            rig.run(millis(10));
        }
        assert!(rig.relay.stats().bytes_received > LIMIT * 10);
        assert_eq!(rig[sender].refusal(), expected);
    }
}

#[test]
fn max_backlog_bytes_of_a_client_that_never_acknowledges() {
    for (bytes, expected) in [(8090, None), (8190, Some(&1))] {
        let (mut rig, player) = solo(|config| config.limits.max_backlog_bytes = 16_384);
        let deaf = rig.request(&spectate_request(KEY, Frame::ZERO));
        rig.run(millis(200));
        rig[deaf].is_deaf = true;
        for frame in 0..2 {
            rig[player].send_inputs(frame, &[commands(frame, 1, bytes)]);
            rig.run(millis(300));
        }
        assert_eq!(rig.relay.stats().refusals.get(&Why::Backlog), expected);
        assert_eq!(rig[player].refusal(), None);
    }
}

#[test]
fn at_max_history_bytes_the_oldest_history_goes_and_the_match_goes_on() {
    const LIMIT: usize = 4000;
    let mut rig = Rig::new(|config| config.limits.max_history_bytes = LIMIT as u32);
    (0..2).for_each(|_| rig.enter(Entry::Join(KEY), Options::default()));
    rig.run(secs(1));
    let id = rig.honest[0].client.match_info().unwrap().id;
    let mut fullest_whole = 0;
    for _ in 0..1200 {
        rig.run(millis(50));
        let history = rig.relay.history(id).unwrap();
        assert!(history.size_bytes() <= LIMIT + 100, "it is trimmed every 50 ms");
        if history.start() == Frame::ZERO {
            fullest_whole = history.size_bytes();
        }
    }
    assert!(fullest_whole > LIMIT - 100);
    assert!(rig.honest.iter().all(|it| it.client.confirmed_frame() > Frame(3600)));
    let late = rig.request(&spectate_request(KEY, Frame::ZERO));
    assert_eq!(rig[late].refusal(), Some(Why::HistoryUnavailable));
}

/// A raw client accepts no transfer unless it is told to, so each of these ties up a transfer permit.
fn hold_transfers<const N: usize>(rig: &mut Rig, networks: [u16; N]) -> [usize; N] {
    networks.map(|network| {
        let id = rig.connect_from(network);
        rig[id].send(&spectate_request(KEY, Frame::ZERO));
        rig.run(millis(100));
        rig.relay.stats().transfers
    })
}

#[test]
fn max_concurrent_transfers_make_the_next_wait_its_turn() {
    let (mut rig, player) = solo(|config| config.limits.max_concurrent_transfers = 2);
    play_neutral(&mut rig, player, 1200);
    assert_eq!(hold_transfers(&mut rig, [7, 8, 9]), [1, 2, 2]);
    rig.enter(Entry::Spectate(KEY), Options::default());
    rig.run(secs(14));
    assert_eq!(rig.honest[0].client.frame(), Frame::ZERO);
    rig.run(secs(2));
    assert!(rig.honest[0].client.frame() > Frame::ZERO);
    assert_eq!(rig.relay.stats().refusals[&Why::Backlog], 2);
}

#[test]
fn one_address_cannot_hold_every_transfer() {
    let (mut rig, player) = solo(|config| config.limits.max_concurrent_transfers = 4);
    play_neutral(&mut rig, player, 1200);
    assert_eq!(hold_transfers(&mut rig, [7; 4]), [1, 2, 2, 2]);
    rig.enter(Entry::Spectate(KEY), Options::default());
    rig.run(secs(1));
    assert!(rig.honest[0].client.frame() > Frame::ZERO);
}

#[test]
fn join_timeout_ms() {
    for (wait, expected) in [(999, None), (1000, Some(Why::JoinTimeout))] {
        let mut rig = Rig::new(|config| config.limits.join_timeout_ms = 1000);
        let visitor = rig.connect();
        rig.run(millis(wait));
        rig[visitor].send(&join_request(KEY, 1));
        rig.run(secs(1));
        assert_eq!(rig[visitor].refusal(), expected);
    }
}

#[test]
fn link_timeout_ms() {
    let mut rig = Rig::new(|config| config.limits.link_timeout_ms = 2000);
    let player = rig.request(&join_request(KEY, 1));
    rig[player].link = None;
    rig.run(millis(1999));
    assert_eq!(rig.relay.stats().connections, 1);
    rig.run(millis(1));
    assert_eq!(rig.relay.stats().connections, 0);
}

#[test]
fn token_lifetime_ms() {
    for (age, expected) in [(9999, None), (10_000, Some(Why::BadToken))] {
        let mut rig = Rig::new(|config| config.limits.token_lifetime_ms = 10_000);
        let player = rig.request(&join_request(KEY, 1));
        let token = rig[player].token().unwrap();
        rig.run(millis(age));
        let returner = rig.request(&resume_request(&token, Frame::ZERO));
        assert_eq!(rig[returner].refusal(), expected);
    }
}

/// Checks that under the config, a creator gets `allowed`, and is refused each of `refused`.
fn check_wishes(change: fn(&mut Config), allowed: Options, refused: &[Options]) {
    let mut rig = Rig::new(change);
    for (number, options) in [allowed].iter().chain(refused).enumerate() {
        rig.enter(Entry::Join(&number.to_string()), options.clone());
    }
    rig.run(millis(200));
    assert_eq!(rig.honest[0].client.phase(), Phase::Lobby);
    assert_eq!(rig.relay.stats().refusals[&Why::OptionsNotAllowed], refused.len() as u64);
    assert_eq!(rig.relay.stats().sessions, 1);
}

#[test]
fn max_players() {
    let wish = |players| Options::default().players(players);
    check_wishes(|it| it.creators.max_players = 8, wish(8), &[9, 0, 264, usize::MAX].map(wish));
}

#[test]
fn max_sim_rate_hz() {
    let wish = |hz| Options::default().sim_rate_hz(hz);
    let change = |it: &mut Config| it.creators.max_sim_rate_hz = 120.try_into().unwrap();
    check_wishes(change, wish(120), &[121, 4, 0, u32::MAX].map(wish));
}

#[test]
fn pacings() {
    let wish = |pacing| Options::default().pacing(pacing);
    let change = |it: &mut Config| it.creators.pacings = vec![Pacing::Rollback];
    check_wishes(change, wish(Pacing::Rollback), &[wish(Pacing::RunAhead)]);
}

#[test]
fn max_settings_bytes() {
    let wish = |bytes| Options::default().settings(vec![0; bytes]);
    check_wishes(|it| it.creators.max_settings_bytes = 16_384, wish(16_384), &[wish(16_385)]);
}

#[test]
fn eight_players_to_a_client() {
    let wish = |players| Options::default().players(16).local_players(players);
    check_wishes(|_| {}, wish(8), &[wish(9)]);
}
