//! The client's smaller calls, and the errors that they give.

use std::time::{Duration, SystemTime};

use lockstep_client::{
    Client, CommandError, Entry, Error, Event, Frame, Options, Phase, Playback, Recording,
    RefusalReason, Status, Transport,
};
use lockstep_server::{Ticket, TicketRole, TicketSecret};
use lockstep_tests::rig::{KEY, Rig};
use lockstep_tests::{Order, Tally, millis, players, secs};

use crate::story::*;

/// An ECS keeps the client as a resource, which several systems read at once.
const _: () = {
    const fn is_shared<T: Send + Sync>() {}
    is_shared::<(Client<Tally>, Playback<Tally>, Recording, Event, Error)>();
};

fn two_playing() -> Rig {
    let mut rig = Rig::new(|_| {});
    (0..2).for_each(|_| rig.enter(Entry::Join(KEY), Options::default()));
    rig.run(secs(2));
    rig
}

/// Takes the second client out of the rig, which still delivers what that client sends.
fn take_second(rig: &mut Rig) -> Client<Tally> {
    let stand_in = Client::offline(Options::default()).unwrap();
    std::mem::replace(&mut rig.honest[1].client, stand_in)
}

#[test]
fn disconnecting_keeps_the_seat() {
    let mut rig = two_playing();
    let client = take_second(&mut rig);
    let token = client.token().unwrap().clone();
    client.disconnect();
    rig.run(secs(7));
    assert!(matches!(rig.honest[0].events.last(), Some(Event::PeerLeft { .. })));

    rig.enter(Entry::Resume(&token), Options::default());
    rig.run(secs(2));
    assert_eq!(rig.honest[2].client.phase(), Phase::Running);
}

#[test]
fn dropping_the_client_gives_the_seat_up() {
    let mut rig = two_playing();
    drop(take_second(&mut rig));
    rig.run(millis(300));
    assert!(matches!(rig.honest[0].events.last(), Some(Event::SeatReleased { .. })));
}

#[test]
fn an_input_that_cannot_be_sent_is_an_error_that_ends_nothing() {
    let mut rig = two_playing();
    let honest = &mut rig.honest[0];
    let outcome = honest.client.run_frames_with(&mut honest.game, &[[0; 4]; 2], |_, _| {});
    assert!(matches!(outcome, Err(Error::InputCount { given: 2, players: 1, .. })));
    assert!(honest.client.poll().is_ok());

    let mut rig = Rig::new(|config| config.session.max_input_bytes = 3);
    rig.enter(Entry::Join(KEY), Options::default());
    rig.run(secs(1));
    let honest = &mut rig.honest[0];
    let outcome = honest.client.run_frames(&mut honest.game, [1; 4]);
    assert!(matches!(outcome, Err(Error::InputTooLarge { bytes: 4, limit: 3, .. })));
    assert!(honest.client.run_frames(&mut honest.game, [0; 4]).is_ok());
}

#[test]
fn the_call_that_brings_the_slots_takes_no_inputs_for_them() {
    let mut client = Client::offline(Options::default().local_players(2)).unwrap();
    let mut call = |inputs| client.run_frames_with(&mut Tally::default(), inputs, |_, _| {});
    assert!(call(&[]).is_ok());
    assert!(matches!(call(&[]), Err(Error::InputCount { given: 0, players: 2, .. })));
}

#[test]
fn offline_a_command_may_be_as_large_as_on_any_relay() {
    let mut client = Client::<Tally>::offline(Options::default()).unwrap();
    client.poll().unwrap();
    let mut send = |bytes| client.send_command(&Order { number: 0, padding: vec![0; bytes] });
    assert_eq!(send(65_000), Ok(()));
    assert!(matches!(send(66_000), Err(CommandError::TooLarge { limit: 65_536, .. })));
}

#[test]
fn leaving_sends_the_commands_that_the_limits_were_holding_back() {
    let mut rig = Rig::new(|_| {});
    (0..2).for_each(|_| rig.enter(Entry::Join(KEY), Options::default()));
    while rig.honest[1].client.frame() == Frame::ZERO {
        rig.run(millis(5));
    }
    let leaver = &mut rig.honest[1].client;
    let slot = leaver.slot().unwrap().index();
    (0..3)
        .for_each(|number| leaver.send_command(&Order { number, padding: vec![0; 8000] }).unwrap());
    leaver.leave();
    rig.run(secs(3));
    assert_eq!(rig.honest[0].game.commands[slot], 3);
}

#[test]
fn a_relay_that_requires_tickets_admits_only_their_holders() {
    let key = TicketSecret::new(&[7; 32]).unwrap();
    let expires = SystemTime::UNIX_EPOCH + secs(60);
    let ticket = key.mint(&Ticket::new(KEY, "player 1", TicketRole::Player, expires));
    let mut rig = Rig::new(|config| config.ticket_secret = Some(key));
    rig.enter(Entry::Join(KEY), Options::default().ticket(ticket));
    rig.enter(Entry::Join(KEY), Options::default());
    rig.run(secs(1));
    assert_eq!(rig.honest[0].client.phase(), Phase::Lobby);
    let Some(Error::Refused(refusal)) = &rig.honest[1].error else { panic!("{rig:?}") };
    assert_eq!(refusal.reason, RefusalReason::BadTicket);
}

/// A relay of protocol version 9. It denies a request by sending back only the envelope.
struct LaterRelay(Option<Vec<u8>>);

impl Transport for LaterRelay {
    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn send(&mut self, request: &[u8]) {
        self.0 = Some([&request[..4], &[4, 0, 9], &request[7..23]].concat());
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let reply = self.0.take()?;
        buffer[..reply.len()].copy_from_slice(&reply);
        Some(reply.len())
    }
}

#[test]
fn a_relay_of_another_protocol_version_refuses_and_both_versions_are_named() {
    let (relay, options): (Box<dyn Transport>, _) =
        (Box::new(LaterRelay(None)), Options::default());
    let mut client = Client::<Tally>::with_transport(relay, Entry::Join(KEY), options).unwrap();
    let Err(Error::Refused(refusal)) = client.poll().and_then(|()| client.poll()) else { panic!() };
    assert_eq!(refusal.reason, RefusalReason::ProtocolVersion);
    assert!(refusal.detail.contains("version 1") && refusal.detail.contains("version 9"));
}

#[test]
fn a_request_that_no_relay_would_read_is_refused_at_once() {
    let options = Options::default().settings(vec![0; 40_000]);
    let outcome = Client::<Tally>::with_transport(LaterRelay(None), Entry::Join(KEY), options);
    assert!(
        matches!(outcome, Err(Error::Options { detail, .. }) if detail.contains("40005 bytes"))
    );
}

#[test]
fn the_monitor_shows_frames_rollbacks_the_link_and_every_player() {
    let (mut sim, [near, far]) = players([20, 150], |_| {});
    sim.run(secs(5));
    let (client, monitor) = (sim[near].client(), sim[near].client().monitor());
    assert_eq!((monitor.phase, monitor.frame), (Phase::Running, client.frame()));
    assert!(monitor.confirmed_frame > Frame(200) && monitor.confirmed_frame < monitor.frame);
    assert_eq!(monitor.last_checkpoint.unwrap().frame.0, monitor.confirmed_frame.0 / 60 * 60);
    assert!(monitor.engine.rollbacks > 0 && monitor.input_delay_frames == 2);
    assert!((millis(20)..millis(40)).contains(&monitor.network.round_trip.unwrap()));

    let other = monitor.players[slot(&sim[far]).index()];
    assert!(other.is_connected && !other.is_local && other.status == Status::Present);
    assert!((millis(150)..millis(170)).contains(&other.round_trip));
    sim.finish().unwrap();
}
