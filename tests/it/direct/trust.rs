//! Players who lie in their hints, or about their addresses.

use std::net::SocketAddr;

use lockstep_client::DirectPath::{Distrusted, Open};
use lockstep_client::{Event, Who};
use lockstep_testkit::{Conditions, Cut, Lie, Nat, Sim, Site};
use lockstep_tests::{Order, Tally, millis, secs};

use super::{changes, direct, neighbours, pair, states, view, work};
use crate::story::{count, finish_with, slot, substitute};

#[test]
fn a_liar_costs_only_rollbacks_and_is_not_believed_again_even_from_a_new_process() {
    for lie in [Lie::OtherInput, Lie::Early(3), Lie::Early(100), Lie::Noise, Lie::Command] {
        let (mut sim, [one, other, liar]) = neighbours([(); 3].map(|()| direct()), |_| {});
        sim.run(secs(6));
        sim[liar].set_lie(Some(lie));
        sim.run(secs(3));
        assert_eq!(
            [liar, other].map(|it| view(&sim, one, it).direct_path),
            [Distrusted, Open],
            "{lie:?}"
        );
        let liar = sim.restart(liar);
        sim.run(secs(20));
        assert_eq!(view(&sim, one, liar).direct_path, Distrusted);
        assert_eq!(changes(&sim, one), [true, true, false]);
        assert_eq!(count!(sim[one], Event::Desync { .. } | Event::ResyncRequired { .. }), 0);
        finish_with(&mut sim, [one, other, liar]);
    }
}

#[test]
fn a_liar_who_closes_the_path_in_time_is_found_out_all_the_same() {
    let (mut sim, [one, liar]) = pair();
    sim.run(secs(3));
    sim[liar].set_lie(Some(Lie::HitAndRun));
    sim.run(secs(1));
    assert_eq!(view(&sim, one, liar).direct_path, Distrusted);
}

#[test]
fn false_commands_are_not_run_while_they_could_be_late_ones() {
    let (mut sim, [one, liar]) = pair();
    sim.run(secs(1));
    sim[liar].set_lie(Some(Lie::Command));
    let lead = |sim: &Sim<Tally>| {
        let [seen, given] = [one, liar].map(|it| sim[it].game().commands[slot(&sim[liar]).index()]);
        seen.saturating_sub(given)
    };
    assert_eq!(sim.run_until(secs(20), |sim| lead(sim) > 0), None);
    assert!(work(&mut sim, one, secs(1)).frames > 50);
}

#[test]
fn a_newcomer_in_a_liars_slot_is_believed() {
    let (mut sim, [one, liar]) = neighbours([(); 2].map(|()| direct().drop_in(true)), |_| {});
    sim.run(secs(3));
    sim[liar].set_lie(Some(Lie::OtherInput));
    sim.run(secs(1));
    sim[liar].client_mut().leave();
    sim.run(secs(1));
    let newcomer = sim.join_with(Conditions::round_trip_ms(150), direct());
    sim.run(secs(5));
    assert_eq!(
        (states(&sim, [one, newcomer]), changes(&sim, one)),
        ([Open; 2], vec![true, false, true])
    );
}

#[test]
fn a_late_command_that_waits_through_a_pause_is_no_lie() {
    let (mut sim, peers @ [one, late]) =
        neighbours([(); 2].map(|()| direct().pauses(Who::Anyone, 1, secs(20))), substitute);
    sim.run(secs(8));
    sim[late]
        .set_cut(Site::First, Cut::Uplink)
        .send_command(&Order { number: 1, padding: Vec::new() })
        .unwrap();
    sim.run(millis(400));
    sim[one].client_mut().pause().unwrap();
    sim.run(millis(600));
    sim[late].set_cut(Site::First, Cut::None);
    sim.run(secs(25));
    assert_eq!(states(&sim, peers), [Open; 2]);
    finish_with(&mut sim, peers);
}

#[test]
fn a_substitute_is_no_lie() {
    let (mut sim, peers @ [one, late]) = neighbours([direct(), direct()], substitute);
    sim.run(secs(12));
    sim[late].set_cut(Site::First, Cut::Uplink);
    sim.run(millis(400));
    sim[late].set_cut(Site::First, Cut::None);
    sim.run(secs(2));
    assert!(sim[one].game().substituted[slot(&sim[late]).index()] > 0);
    assert_eq!((states(&sim, peers), changes(&sim, one)), ([Open; 2], vec![true]));
    finish_with(&mut sim, peers);
}

#[test]
fn a_stranger_whose_address_a_player_offers_gets_eight_small_knocks() {
    let strangers = Vec::from_iter((0..20).map(|it| SocketAddr::from(([192, 0, 2, it], 5000))));
    let (mut sim, [victim, cheat]) = pair();
    sim[cheat].set_nat(Nat::Symmetric).set_direct_addresses(Some(strangers.clone()));
    sim.run(secs(60));
    let traffic =
        Vec::from_iter(strangers.iter().filter_map(|it| sim[victim].direct_traffic().get(it)));
    assert_eq!(traffic, [&(8, 8 * 39); 3]);
}

#[test]
fn a_player_who_keeps_reconnecting_is_introduced_only_once_in_fifteen_seconds() {
    let stranger = SocketAddr::from(([192, 0, 2, 1], 5000));
    let (mut sim, [victim, mut cheat]) = pair();
    sim[victim].set_direct_conditions(Conditions::default().cut());
    for _ in 0..30 {
        sim[cheat].set_direct_addresses(Some(vec![stranger]));
        sim.run(secs(2));
        cheat = sim.restart(cheat);
    }
    let (knocks, _) = sim[victim].direct_traffic()[&stranger];
    assert!((8..=(3 + 4) * 8).contains(&knocks), "{knocks}");
}
