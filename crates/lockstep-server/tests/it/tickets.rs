//! Who gets in when tickets are required.

use std::time::Duration;

use lockstep_client::{Entry, Options};
use lockstep_server::TicketRole::{Player, Spectator};
use lockstep_server::{Config, Referee, RefusalReason, Ticket, TicketRole, TicketSecret};

use crate::bench::{Bench, origin};
use crate::player::{Sum, quick_config};

const SECRET: &str = "an example secret of 32 bytes or more";
const LIFETIME: Duration = Duration::from_secs(60);
const JOIN: Entry<'_> = Entry::Join("arena");
const WATCH: Entry<'_> = Entry::Spectate("arena");

fn secret() -> TicketSecret {
    TicketSecret::new(SECRET.as_bytes()).unwrap()
}

fn config() -> Config {
    let mut config = quick_config();
    config.ticket_secret = Some(secret());
    config
}

fn referee() -> Referee<Sum> {
    Referee::new(|_| Some(Sum::default()))
}

fn guarded() -> Bench {
    Bench::refereed(config(), referee())
}

fn ticket(identity: &str, role: TicketRole) -> Ticket {
    Ticket::new("arena", identity, role, origin() + LIFETIME)
}

fn showing(ticket: &Ticket) -> Options {
    Options::default().ticket(secret().mint(ticket))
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
    let forged = TicketSecret::new(&[7; 32]).unwrap().mint(&player);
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

fn minted_elsewhere(file: &str, name: &str) -> String {
    let file = std::fs::read_to_string(crate::fixture(file)).unwrap();
    file.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).unwrap().into()
}

#[test]
fn tickets_from_another_library_are_judged_alike() {
    let named = |name| Options::default().ticket(minted_elsewhere("pyjwt.tickets", name));
    admits(&mut guarded(), JOIN, named("good"));
    admits(&mut guarded(), JOIN, named("fractional-expiry"));
    // Its `nbf` is within the leeway.
    admits(&mut guarded(), JOIN, named("not-yet-valid"));
    for (name, why) in [
        ("no-expiry", "`exp`"),
        ("no-identity", "`sub`"),
        ("unsigned", "HS256"),
        ("hs512", "HS256"),
    ] {
        refuses(&mut guarded(), JOIN, named(name), why);
    }
}

#[test]
fn what_other_libraries_add_is_taken_unless_it_is_critical() {
    let named = |name| Options::default().ticket(minted_elsewhere("pyjwt-extras.tickets", name));
    for name in ["starts-in-2-s", "starts-in-60-s", "content-type", "issued-at-as-text"] {
        admits(&mut guarded(), JOIN, named(name));
    }
    refuses(&mut guarded(), JOIN, named("starts-in-62-s"), "not valid yet");
    refuses(&mut guarded(), JOIN, named("critical"), "`crit`");
    refuses(&mut guarded(), JOIN, named("expiry-as-text"), "claims are wrong");
}

#[test]
fn a_minted_ticket_is_the_one_that_another_library_makes() {
    let expected = minted_elsewhere("pyjwt-extras.tickets", "as-minted");
    assert_eq!(secret().mint(&ticket("ada", Player)), expected);
}

#[test]
fn a_ticket_with_a_part_cut_or_changed_is_refused() {
    let [ada, bo] = ["ada", "bo"].map(|name| secret().mint(&ticket(name, Player)));
    let [ada, bo] = [&ada, &bo].map(|it| it.split('.').collect::<Vec<_>>());
    for (parts, why) in [
        (&[ada[0], bo[1], ada[2]][..], "damaged"),
        (&[ada[0], ada[1], ""], "damaged"),
        (&[ada[0], ada[1], &ada[2][..40]], "damaged"),
        (&[ada[0], ada[1]], "not a JSON Web Token"),
        (&[ada[0], ada[1], ada[2], ada[2]], "not a JSON Web Token"),
    ] {
        refuses(&mut guarded(), JOIN, Options::default().ticket(parts.join(".")), why);
    }
}

#[test]
fn the_secret_is_long_and_never_shown() {
    assert!(TicketSecret::new(&[7; 31]).unwrap_err().to_string().contains("has 31"));
    assert_eq!(format!("{:?}", secret()), "TicketSecret { .. }");
    assert!(!format!("{:?}", ticket("ada", Player)).contains("arena"));
}

#[test]
fn an_identity_has_at_most_256_bytes() {
    let bench = &mut guarded();
    refuses(bench, JOIN, showing(&ticket(&"a".repeat(257), Player)), "over 256 bytes");
    admits(bench, JOIN, showing(&ticket(&"a".repeat(256), Player)));
}

/// Ends the match, and returns the identities of its result, by slot.
fn identities_in_result(bench: &mut Bench) -> Vec<(usize, &str)> {
    bench.players.iter_mut().for_each(|player| player.client.leave());
    bench.run_until(|bench| !bench.results.is_empty());
    bench.results[0].setup.identities.iter().map(|(slot, it)| (slot.index(), &**it)).collect()
}

#[test]
fn the_result_says_who_played_in_each_slot() {
    let bench = &mut guarded();
    let mut couch = ticket("bo", Player);
    couch.local_players = 2;
    admits(bench, JOIN, showing(&ticket("gives up", Player)).players(4));
    admits(bench, JOIN, showing(&couch).local_players(2));
    bench.players[0].client.leave();
    bench.run_until(|bench| bench.players[0].has_ended());
    admits(bench, JOIN, showing(&ticket("ada", Player)));
    admits(bench, JOIN, showing(&ticket("cy", Player)));
    bench.run_until(|bench| bench.players[1].has_confirmed(30));
    assert_eq!(identities_in_result(bench), [(0, "ada"), (1, "bo"), (2, "bo"), (3, "cy")]);
}

#[test]
fn identities_outlive_a_restart_even_for_a_player_who_returns_late() {
    let bench = &mut guarded();
    admits(bench, JOIN, showing(&ticket("ada", Player)));
    admits(bench, JOIN, showing(&ticket("bo", Player)));
    bench.run_until(|bench| bench.players[0].has_confirmed(30));
    let token = bench.players.pop().unwrap().client.token().unwrap().clone();

    bench.restart(config(), referee());
    bench.run_until(|bench| bench.relay.stats().matches_recovered == 1);
    admits(bench, Entry::Resume(&token), Options::default());
    bench.run_until(|bench| bench.players[1].has_confirmed(90));
    assert_eq!(identities_in_result(bench), [(0, "ada"), (1, "bo")]);
}
