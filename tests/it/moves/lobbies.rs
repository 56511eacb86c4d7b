//! A lobby without a roster is opened anew after a move, and its members find each other again.

use lockstep_client::{Entry, Options};
use lockstep_testkit::Cut;

use super::*;

/// Three of four slots are taken, one is watched, and the first relay is about to be left.
fn waiting() -> (Sim<Tally>, [PeerId; 3], PeerId) {
    let mut sim = relays(Pacing::Rollback, 4, |_| {});
    let players = [(); 3].map(|()| sim.join(path()));
    sim.run(secs(1));
    let spectator = sim.spectate(path());
    sim.run(secs(1));
    (sim, players, spectator)
}

/// Adds a player who has been given the first relay's address, wherever its session is.
fn join_at_first(sim: &mut Sim<Tally>, key: &str) -> PeerId {
    sim.enter_at(Site::First, Entry::Join(key), path(), Options::default())
}

#[test]
fn it_comes_along() {
    for leave in [Sim::drain_relay, Sim::crash_relay] {
        let (mut sim, players, spectator) = waiting();
        leave(&mut sim);
        sim.run(secs(3));
        let lobby = sim.relay_at(Site::Second).unwrap().sessions().next().unwrap();
        assert_eq!((lobby.connected_players, lobby.spectators), (3, 1));
        for peer in players.into_iter().chain([spectator]) {
            let place = (sim[peer].client().phase(), match_of(&sim, peer));
            assert_eq!(place, (Phase::Lobby, lobby.id));
        }
    }
}

#[test]
fn a_newcomer_at_the_old_address_is_sent_after_it() {
    let (mut sim, players, spectator) = waiting();
    sim.crash_relay();
    sim.run(secs(4));
    sim.restart_relay();
    let [late, stranger] = ["match", "other"].map(|key| join_at_first(&mut sim, key));
    sim.run(secs(5));
    assert_eq!([late, stranger].map(|it| moves(&sim, it)), [vec![Site::Second], vec![]]);
    sim[stranger].client_mut().leave();
    finish_with(&mut sim, players.into_iter().chain([late, spectator]));
}

#[test]
fn two_that_have_never_moved_stay_apart_under_one_key() {
    let (mut sim, ..) = waiting();
    sim.enter_at(Site::Second, Entry::Join("match"), path(), Options::default());
    sim.run(secs(5));
    assert!(sim.peers().all(|peer| moves(&sim, peer).is_empty()));
}

#[test]
fn one_player_who_still_has_its_old_seat_does_not_keep_others_from_opening_another() {
    let (mut sim, [ada, bo, cy], _) = waiting();
    sim[cy].set_cut(Site::Second, Cut::Both);
    sim.crash_relay();
    sim.run(secs(5));
    [ada, bo].into_iter().for_each(|peer| sim[peer].kill());
    // The restarted relay can never have a majority of the seats that this player knows of.
    sim.crash_relay_at(Site::Second);
    sim.restart_relay();
    sim.run(secs(1));
    let newcomer = join_at_first(&mut sim, "match");
    sim.run(secs(8));
    assert_eq!(sim[newcomer].client().phase(), Phase::Lobby);
    sim.run(secs(2));
    assert_eq!(match_of(&sim, cy), match_of(&sim, newcomer), "and it joins them");
}

#[test]
fn a_spectator_who_finds_nothing_at_the_standby_asks_its_first_relay_again() {
    let (mut sim, players, spectator) = waiting();
    sim.crash_relay();
    sim.run(secs(4));
    players.into_iter().for_each(|peer| sim[peer].kill());
    [Site::First, Site::Second].into_iter().for_each(|site| sim.restart_relay_at(site));
    let newcomer = join_at_first(&mut sim, "match");
    sim.run(secs(5));
    assert_eq!(match_of(&sim, spectator), match_of(&sim, newcomer));
}

#[test]
fn one_that_would_not_fit_in_or_has_other_settings_stays() {
    for (newcomers, settings) in [(2, ""), (1, "canyon")] {
        let (mut sim, ..) = waiting();
        sim.crash_relay();
        sim.run(secs(4));
        sim.restart_relay();
        let (entry, options) = (Entry::Join("match"), Options::default().settings(settings));
        let late = Vec::from_iter(
            (0..newcomers).map(|_| sim.enter_at(Site::First, entry, path(), options.clone())),
        );
        sim.run(secs(5));
        assert!(
            late.iter()
                .all(|&it| moves(&sim, it).is_empty() && sim[it].client().phase() == Phase::Lobby)
        );
    }
}

#[test]
fn a_token_leads_to_a_lobby_that_was_opened_anew_at_a_relay_with_no_standby_left() {
    let mut sim = relays(Pacing::Rollback, 2, |_| {});
    let ada = sim.join(path());
    sim.run(secs(2));
    sim.crash_relay_at(Site::First);
    sim[ada].freeze(secs(6));
    sim.run(secs(12));
    sim.enter_at(Site::Second, Entry::Join("match"), path(), Options::default());
    sim.run(secs(3));
    let token = sim[ada].client().token().unwrap().to_text().parse().unwrap();
    sim[ada].kill();
    let restarted = sim.enter_at(Site::First, Entry::Resume(&token), path(), Options::default());
    sim.run(secs(3));
    assert_eq!(sim[restarted].client().phase(), Phase::Running);
    assert_eq!(moves(&sim, restarted), [Site::Second]);
}
