//! A match that its players host themselves.

use lockstep_client::{Client, Error, Event, Options};
use lockstep_server::Party;

use crate::player::{Player, Sum, finish, play_to, play_until, quick_config, wait_until};

fn host() -> Party {
    Party::host("127.0.0.1:0".parse().unwrap(), "Fruit Salad", quick_config()).unwrap()
}

fn guest_of(host: &Party, code: &str) -> Party {
    Party::join(host.address(), code, quick_config()).unwrap()
}

fn options(party: &Party) -> Options {
    Options::default().players(3).server_key(party.public_key())
}

fn moves(player: &Player) -> usize {
    player.events.iter().filter(|it| matches!(it, Event::RelayChanged { .. })).count()
}

#[test]
fn the_match_moves_on_each_time_that_its_host_quits() {
    let host = host();
    let mut parties =
        vec![guest_of(&host, " fruit salad\r\n"), guest_of(&host, "FRUIT SALAD"), host];
    let join = |it: &Party| Player::new(Client::join(it.address(), "lan", options(it)));
    let mut players = Vec::from_iter(parties.iter().map(join));
    play_to(&mut players, 30);

    for round in 1..=2 {
        let at = parties.iter().position(|it| it.handle().stats().sessions > 0).unwrap();
        drop(players.remove(at));
        let party = parties.remove(at);
        let quitting = std::thread::spawn(move || drop(party));
        play_until(&mut players, |player| moves(player) >= round && quitting.is_finished());
        let frame = players[0].client.confirmed_frame().0;
        play_to(&mut players, frame + 30);
    }
    finish(&mut players, 20);
    wait_until(|| parties[0].handle().stats().matches_ended == 1);
}

#[test]
fn a_wrong_code_is_an_error_at_once() {
    let host = host();
    let guest = guest_of(&host, "fruit cake");
    let mut client = Client::<Sum>::join(guest.address(), "lan", options(&guest)).unwrap();
    wait_until(|| client.poll().is_err());
    assert!(matches!(client.poll(), Err(Error::WrongServerKey(_))));
    assert!(!host.handle().stats().is_standby_ready);
}
