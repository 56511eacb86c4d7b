//! Who gets in when tickets are required.

use std::time::Duration;

use lockstep_client::{Entry, Options};
use lockstep_server::TicketRole::{Player, Spectator};
use lockstep_server::{RefusalReason, Ticket, TicketKey, TicketRole};

use crate::bench::{Bench, origin};
use crate::player::quick_config;

const SECRET: &str = "an example secret of 32 bytes or more";
const LIFETIME: Duration = Duration::from_secs(60);
const JOIN: Entry<'_> = Entry::Join("arena");
const WATCH: Entry<'_> = Entry::Spectate("arena");

fn key() -> TicketKey {
    TicketKey::new(SECRET.as_bytes()).unwrap()
}

fn guarded() -> Bench {
    let mut config = quick_config();
    config.ticket_key = Some(key());
    Bench::new(config)
}

fn ticket(identity: &str, role: TicketRole) -> Ticket {
    Ticket::new("arena", identity, role, origin() + LIFETIME)
}

fn showing(ticket: &Ticket) -> Options {
    Options::default().ticket(key().mint(ticket))
}

#[track_caller]
fn admits(bench: &mut Bench, entry: Entry<'_>, options: Options) {
    assert_eq!(bench.enter(entry, options).refusal, None);
}

#[track_caller]
fn refuses(bench: &mut Bench, entry: Entry<'_>, options: Options, why: &str) {
    let refusal = bench.enter(entry, options).refusal.clone().expect("it was let in");
    assert_eq!(refusal.reason, RefusalReason::BadTicket);
    assert!(refusal.detail.contains(why), "{refusal}");
}

#[test]
fn a_ticket_opens_one_session_for_one_role() {
    let bench = &mut guarded();
    let (player, spectator) = (ticket("ada", Player), ticket("bo", Spectator));
    let forged = TicketKey::new(&[7; 32]).unwrap().mint(&player);
    refuses(bench, JOIN, Options::default(), "needs a join ticket");
    refuses(bench, WATCH, Options::default(), "needs a join ticket");
    refuses(bench, JOIN, Options::default().ticket("let me in"), "not a JSON Web Token");
    refuses(bench, JOIN, Options::default().ticket(forged), "another secret");
    refuses(bench, Entry::Join("other"), showing(&player), "another session");
    refuses(bench, JOIN, showing(&spectator), "another role");
    refuses(bench, WATCH, showing(&player), "another role");
    assert_eq!(bench.relay.stats().sessions, 0);

    admits(bench, JOIN, showing(&player));
    admits(bench, WATCH, showing(&spectator));
}

#[test]
fn one_identity_gets_one_seat_even_after_a_resume() {
    let bench = &mut guarded();
    let ada = showing(&ticket("ada", Player));
    admits(bench, JOIN, ada.clone());
    refuses(bench, JOIN, ada.clone(), "has a seat");

    let token = bench.players[0].client.token().unwrap().clone();
    admits(bench, Entry::Resume(&token), Options::default());
    refuses(bench, JOIN, ada, "has a seat");
    admits(bench, JOIN, showing(&ticket("bo", Player)));
}

#[test]
fn a_ticket_caps_the_players_of_its_seat() {
    let bench = &mut guarded();
    let mut ticket = ticket("ada", Player);
    refuses(bench, JOIN, showing(&ticket).local_players(2), "fewer local players");
    ticket.local_players = 2;
    admits(bench, JOIN, showing(&ticket).local_players(2));
}

#[test]
fn a_ticket_expires_by_the_relays_clock_but_its_seat_does_not() {
    let bench = &mut guarded();
    bench.run_for(LIFETIME - Duration::from_secs(1));
    admits(bench, JOIN, showing(&ticket("ada", Player)));
    bench.run_for(Duration::from_secs(1));
    refuses(bench, JOIN, showing(&ticket("bo", Player)), "expired");

    let token = bench.players[0].client.token().unwrap().clone();
    admits(bench, Entry::Resume(&token), Options::default());
}

#[test]
fn tickets_from_another_library_are_judged_alike() {
    let file = std::fs::read_to_string(crate::fixture("pyjwt.tickets")).unwrap();
    let named = |name: &str| {
        let ticket = file.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        Options::default().ticket(ticket.unwrap())
    };
    admits(&mut guarded(), JOIN, named("good"));
    admits(&mut guarded(), JOIN, named("fractional-expiry"));
    for (name, why) in [
        ("not-yet-valid", "not valid yet"),
        ("no-expiry", "`exp`"),
        ("no-identity", "`sub`"),
        ("unsigned", "HS256"),
        ("hs512", "HS256"),
    ] {
        refuses(&mut guarded(), JOIN, named(name), why);
    }
}

#[test]
fn the_secret_is_long_and_never_shown() {
    assert!(TicketKey::new(&[7; 31]).unwrap_err().to_string().contains("has 31"));
    assert_eq!(format!("{:?}", key()), "TicketKey { .. }");
    assert!(!format!("{:?}", ticket("ada", Player)).contains("arena"));
}
