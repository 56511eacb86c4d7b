//! What a client keeps across a reconnect, and what ends with its old link.

use lockstep_client::Event;
use lockstep_testkit::Conditions;
use lockstep_tests::{players, secs};

use crate::gauge::delay;
use crate::story::{count, finish_with, path, substitute};

#[test]
fn the_delay_that_a_slow_link_needed_ends_with_that_link() {
    let (mut sim, [far, near]) = players([700, 40], substitute);
    sim.run(secs(15));
    assert!(delay(&sim, far) > 20);

    sim[far].set_conditions(path().loss_percent(100));
    sim.run(secs(7));
    sim[far].set_conditions(Conditions::round_trip_ms(30));
    sim.run(secs(20));
    assert_eq!(delay(&sim, far), 2);
    finish_with(&mut sim, [far, near]);
}

#[test]
fn a_delay_that_the_game_has_set_outlasts_a_lost_lobby() {
    let (mut sim, [a, b]) = players([40; 2], |session| session.players_per_session = 3);
    sim[a].client_mut().set_input_delay_frames(7);
    sim.run(secs(2));
    sim.restart_relay();
    sim.run(secs(10));
    let c = sim.join(path());
    sim.run(secs(3));

    assert_eq!(count!(sim[a], Event::Joined { .. }), 2);
    assert_eq!([a, b, c].map(|peer| delay(&sim, peer)), [7, 2, 2]);
    finish_with(&mut sim, [a, b, c]);
}
