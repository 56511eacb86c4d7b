//! What the monitor shows in the lobby of a session without a roster.

use lockstep_client::{Event, Holdup, Phase};
use lockstep_testkit::{Conditions, Peer};
use lockstep_tests::{Tally, millis, secs, sim};

use crate::story::count;

/// The round trip of each slot that is connected, to the 20 ms below: it includes the wait for a call.
fn round_trips_ms(peer: &Peer<Tally>) -> Vec<Option<u128>> {
    let players = peer.client().monitor().players;
    for player in &players {
        assert_eq!(player.holdup, Holdup::None);
        assert_eq!(player.is_connected, !player.round_trip.is_zero(), "{player:?}");
    }
    players.iter().map(|it| it.is_connected.then(|| it.round_trip.as_millis() / 20 * 20)).collect()
}

#[test]
fn a_lobby_shows_who_is_there_and_reports_nobody_as_leaving() {
    let mut sim = sim(1, |session| session.players_per_session = 4);
    let first = sim.join(Conditions::round_trip_ms(40));
    sim.run(millis(500));
    assert_eq!(round_trips_ms(&sim[first]), [Some(40), None, None, None]);

    let second = sim.join(Conditions::round_trip_ms(100));
    let spectator = sim.spectate(Conditions::round_trip_ms(40));
    sim.run(secs(2));
    for peer in [first, second, spectator] {
        assert_eq!(round_trips_ms(&sim[peer]), [Some(40), Some(100), None, None]);
    }

    let quitter = sim.join(Conditions::round_trip_ms(0));
    sim.run(millis(500));
    assert_eq!(round_trips_ms(&sim[first]), [Some(40), Some(100), Some(0), None]);
    sim[quitter].quit();
    sim.run(millis(500));
    assert_eq!(round_trips_ms(&sim[first]), [Some(40), Some(100), None, None]);

    for _ in 0..2 {
        sim.join(Conditions::round_trip_ms(60));
    }
    sim.run(secs(3));
    for peer in [first, second].map(|peer| &sim[peer]) {
        assert_eq!(peer.client().phase(), Phase::Running);
        assert!(peer.client().monitor().players.iter().all(|it| it.is_connected));
        assert_eq!(count!(peer, Event::PeerLeft { .. } | Event::PeerReturned { .. }), 0);
    }
    sim.finish().unwrap();
}
