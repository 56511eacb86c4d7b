//! Under rollback, the relay sends a changed input on at once.

use lockstep_server::Config;
use lockstep_testkit::Sim;
use lockstep_tests::{Tally, players, secs};

use crate::story::*;

#[test]
fn a_changed_input_does_not_wait_at_the_relay() {
    // Three frames cover the way between two players, unless an input waits at the relay.
    let (mut sim, peers) = players([30; 8], |session| session.input_delay_frames = 3);
    sim.run(secs(20));
    assert!(peers.iter().all(|&it| sim[it].client().monitor().engine.rollbacks == 0));
    finish_with(&mut sim, peers);
}

#[test]
fn a_game_that_calls_seldom_is_not_sent_each_change_apart() {
    let mut config = Config::default();
    config.session.players_per_session = 4;
    substitute(&mut config.session);
    let mut sim =
        Sim::new(1, config, Tally::default, |turn| turn.rng().below(u32::MAX).to_le_bytes());
    let peers @ [seldom, often, ..] = [(); 4].map(|()| sim.join(path()));
    sim.run(secs(2));
    sim[seldom].set_call_interval(secs(2));
    sim.run(secs(30));
    let [seldom, often] =
        [seldom, often].map(|it| sim[it].client().monitor().network.datagrams_received);
    assert!(seldom * 3 < often * 2, "{seldom} and {often}");
    finish_with(&mut sim, peers);
}
