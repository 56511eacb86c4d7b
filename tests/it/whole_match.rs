//! A match from its first join to its last leave.

use lockstep_client::{Pacing, Phase};
use lockstep_testkit::Conditions;
use lockstep_tests::{players, secs};

fn plays_a_whole_match(pacing: Pacing) {
    let (mut sim, peers) = players([20, 60, 100], |session| session.pacing = pacing);
    sim.run(secs(1));
    let spectator = sim.spectate(Conditions::round_trip_ms(80));
    sim.run(secs(19));
    assert!(
        sim[peers[0]].client().confirmed_frame().0 > pacing.default_rate().hz() * 18,
        "{sim:#?}"
    );
    sim.finish().unwrap();

    peers.into_iter().for_each(|peer| sim[peer].client_mut().leave());
    sim.run(secs(3));
    assert!(
        sim.peers()
            .all(|peer| sim[peer].client().phase() == Phase::Ended && sim[peer].error().is_none()),
        "{sim:#?}"
    );
    assert!(sim[spectator].client().frame() >= sim[peers[0]].client().confirmed_frame());
    let stats = sim.relay().unwrap().stats();
    assert_eq!((stats.sessions, stats.connections, stats.matches_ended), (0, 0, 1));
    sim.check().unwrap();
}

#[test]
fn three_players_and_a_spectator_finish_a_rollback_match() {
    plays_a_whole_match(Pacing::Rollback);
}

#[test]
fn three_players_and_a_spectator_finish_a_run_ahead_match() {
    plays_a_whole_match(Pacing::RunAhead);
}
