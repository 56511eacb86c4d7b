//! A page that is reloaded joins with the token that the page before it has left.

use lockstep_client::{Entry, Event, Options, RefusalReason, SeatToken};
use lockstep_server::Config;
use lockstep_testkit::{PeerId, Sim};
use lockstep_tests::{Tally, play, players, secs};

use crate::story::*;

/// Ends the peer's page, and returns the token that it leaves.
fn unload(sim: &mut Sim<Tally>, peer: PeerId) -> SeatToken {
    let token = sim[peer].client().token().unwrap().clone();
    sim[peer].kill();
    token
}

fn load(sim: &mut Sim<Tally>, key: &str, token: SeatToken) -> PeerId {
    sim.enter(Entry::Join(key), path(), Options::default().inherited_seat(token))
}

#[test]
fn it_takes_its_seat_back_in_a_full_match_and_also_after_a_restart_of_the_relay() {
    under_both_pacings(|pacing| {
        for restarts in [false, true] {
            let (mut sim, [other, old]) = players([40; 2], |session| session.pacing = pacing);
            sim.run(secs(3));
            let token = unload(&mut sim, old);
            if restarts {
                sim.crash_relay();
                sim.restart_relay();
            }
            let new = load(&mut sim, "match", token);
            until_running(&mut sim, new, secs(8));
            assert_eq!(slot(&sim[new]), slot(&sim[old]));
            finish_with(&mut sim, [other, new]);
        }
    });
}

#[test]
fn it_is_still_the_host_of_its_lobby() {
    let mut sim = Sim::new(1, Config::default(), Tally::default, play);
    let old = sim.join_with(path(), Options::default().lobby(true).players(3));
    sim.run(secs(1));
    let other = sim.join(path());
    sim.run(secs(1));
    let token = unload(&mut sim, old);
    let new = load(&mut sim, "match", token);
    sim.run(secs(1));
    assert_eq!(sim[new].client().roster().unwrap().players.len(), 2);
    sim[new].client_mut().start_match().unwrap();
    until_running(&mut sim, new, secs(3));
    finish_with(&mut sim, [other, new]);
}

#[test]
fn a_token_that_is_of_no_use_leads_to_a_plain_join() {
    let (mut elsewhere, [stranger, _]) = players([40; 2], |_| {});
    elsewhere.run(secs(1));
    let mut foreign = unload(&mut elsewhere, stranger).to_text();
    let key_at = foreign.find(':').unwrap() + 1;
    foreign.replace_range(key_at..key_at + 8, "00000000");

    for case in ["over", "restarted", "damaged", "foreign"] {
        let (mut sim, [first, second]) = players([40; 2], |session| session.seat_hold_ms = 2000);
        sim.run(secs(2));
        let mut token = unload(&mut sim, first);
        sim[second].kill();
        sim.run(secs(15));
        match case {
            "restarted" => (sim.crash_relay(), sim.restart_relay()).1,
            "damaged" => token = format!("{}00", token.to_text()).parse().unwrap(),
            "foreign" => token = foreign.parse().unwrap(),
            _ => {}
        }
        let new = load(&mut sim, "match", token);
        sim.run(secs(10));
        let partner = sim.join(path());
        until_running(&mut sim, new, secs(15));
        assert_ne!(
            sim[new].client().match_info().unwrap().id,
            sim[first].client().match_info().unwrap().id
        );
        assert_eq!(count!(sim[new], Event::Refused { .. }), 0, "{case}");
        until_running(&mut sim, partner, secs(1));
    }
}

#[test]
fn a_reload_that_brings_a_new_version_is_refused_only_while_the_old_match_lasts() {
    let (mut sim, [other, old]) = players([40; 2], |session| session.seat_hold_ms = 4000);
    sim.run(secs(2));
    let options = Options::default().game_version("new").inherited_seat(unload(&mut sim, old));
    let early = sim.join_with(path(), options.clone());
    sim.run(secs(2));
    assert_eq!(refusal(&sim[early]), Some(RefusalReason::GameVersion));

    sim[other].kill();
    sim.run(secs(15));
    let late = sim.join_with(path(), options);
    sim.join_with(path(), Options::default().game_version("new"));
    until_running(&mut sim, late, secs(5));
}

#[test]
fn a_player_who_has_lost_its_seat_is_told_that_and_not_that_the_session_is_full() {
    let (mut sim, [_, old]) = players([40; 2], |_| {});
    sim.run(secs(2));
    sim.kick(old).unwrap();
    let token = unload(&mut sim, old);
    let new = load(&mut sim, "match", token);
    sim.run(secs(2));
    assert_eq!(refusal(&sim[new]), Some(RefusalReason::SeatReleased));
}
