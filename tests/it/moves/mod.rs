//! Matches that move between two relays.

mod lobbies;
mod partitions;
mod standbys;

use std::time::Duration;

use lockstep_client::{Event, Game, MatchId, Pacing, Phase, Replay, SeatToken, Status};
use lockstep_server::Config;
use lockstep_testkit::{Conditions, PeerId, Sim, Site};
use lockstep_tests::{Tally, events, millis, play, secs};

use crate::story::{confirmed, count, finish_with, path, substitute, under_both_pacings};

/// Two relays that know of each other, under the default config as `change` leaves it.
fn relays(pacing: Pacing, players: usize, change: impl FnOnce(&mut Config)) -> Sim<Tally> {
    let mut config = Config::default();
    (config.session.pacing, config.session.players_per_session) = (pacing, players as u8);
    change(&mut config);
    let mut sim = Sim::new(1, config, Tally::default, play);
    sim.add_standby();
    sim.run(millis(500));
    sim
}

fn playing<const N: usize>(
    pacing: Pacing,
    change: impl FnOnce(&mut Config),
) -> (Sim<Tally>, [PeerId; N]) {
    let mut sim = relays(pacing, N, change);
    let peers = [(); N].map(|()| sim.join(path()));
    sim.run(secs(4));
    (sim, peers)
}

/// Three players with these round trips and 3% loss, and their spectator.
fn watched_on_lossy_paths(
    pacing: Pacing,
    round_trips_ms: [u32; 3],
) -> (Sim<Tally>, [PeerId; 3], PeerId) {
    let mut sim = relays(pacing, 3, |_| {});
    let players = round_trips_ms.map(|ms| sim.join(Conditions::round_trip_ms(ms).loss_percent(3)));
    sim.run(secs(3));
    let spectator = sim.spectate(path());
    sim.run(secs(2));
    (sim, players, spectator)
}

/// The relays that a peer has followed its session to.
pub(crate) fn moves<G: Game>(sim: &Sim<G>, peer: PeerId) -> Vec<Site> {
    events(&sim[peer], |event| {
        let Event::RelayChanged { address, .. } = event else { return None };
        [Site::First, Site::Second].into_iter().find(|it| it.address().to_string() == *address)
    })
}

fn match_of(sim: &Sim<Tally>, peer: PeerId) -> MatchId {
    sim[peer].client().match_info().unwrap().id
}

fn sessions_at(sim: &Sim<Tally>, site: Site) -> usize {
    sim.relay_at(site).unwrap().stats().sessions
}

/// Lets `duration` pass, and returns the longest time in which one of `peers` has confirmed no frame.
fn longest_pause(sim: &mut Sim<Tally>, peers: &[PeerId], duration: Duration) -> Duration {
    let mut last = Vec::from_iter(peers.iter().map(|&it| (confirmed(&sim[it]), sim.now())));
    let (mut longest, end) = (Duration::ZERO, sim.now() + duration);
    while sim.now() < end {
        sim.run(millis(10));
        for (&peer, (frame, since)) in peers.iter().zip(&mut last) {
            longest = longest.max(sim.now() - *since);
            if confirmed(&sim[peer]) > *frame {
                (*frame, *since) = (confirmed(&sim[peer]), sim.now());
            }
        }
    }
    longest
}

/// Has everyone leave, and returns the relays that have reported the match's end.
fn results_after_leaving(sim: &mut Sim<Tally>, peers: &[PeerId]) -> Vec<Site> {
    peers.iter().for_each(|&peer| sim[peer].client_mut().leave());
    sim.run(secs(200));
    sim.check().unwrap();
    sim.results(match_of(sim, peers[0])).collect()
}

#[test]
fn a_match_goes_on_at_the_standby_within_three_seconds_of_a_death() {
    under_both_pacings(|pacing| {
        let (mut sim, players, spectator) = watched_on_lossy_paths(pacing, [20, 60, 120]);
        sim.crash_relay();
        let pause = longest_pause(&mut sim, &players, secs(6));
        assert!(pause < secs(3), "{pause:?}");
        for peer in sim.peers() {
            assert_eq!(moves(&sim, peer), [Site::Second], "{peer}");
            assert_eq!(count!(sim[peer], Event::ResyncRequired { .. }), 0);
        }
        finish_with(&mut sim, players.into_iter().chain([spectator]));
        assert_eq!(results_after_leaving(&mut sim, &players), [Site::Second]);
    });
}

#[test]
fn a_drain_hands_a_match_over_with_a_pause_under_half_a_second() {
    under_both_pacings(|pacing| {
        let (mut sim, players, spectator) = watched_on_lossy_paths(pacing, [20, 60, 80]);
        sim.drain_relay();
        let pause = longest_pause(&mut sim, &players, secs(2));
        assert!(pause < millis(500), "{pause:?}");
        assert_eq!([Site::First, Site::Second].map(|it| sessions_at(&sim, it)), [0, 1]);
        let [left, came] = [Site::First, Site::Second].map(|it| sim.relay_at(it).unwrap().stats());
        assert_eq!(
            (left.sessions_moved_out, left.matches_ended, came.sessions_moved_in),
            (1, 0, 1)
        );
        finish_with(&mut sim, players.into_iter().chain([spectator]));
        assert_eq!(results_after_leaving(&mut sim, &players), [Site::Second]);
    });
}

#[test]
fn a_player_who_dies_with_the_relay_does_not_hold_the_move_up() {
    let (mut sim, [ada, bo, cy]) = playing(Pacing::Rollback, |it| substitute(&mut it.session));
    sim.crash_relay();
    sim[cy].kill();
    let pause = longest_pause(&mut sim, &[ada, bo], secs(6));
    assert!(pause < secs(3), "{pause:?}");

    // Its token leads a new process to the standby, though the game names the first relay.
    let again = sim.restart(cy);
    sim.run(secs(3));
    assert_eq!(
        (moves(&sim, again), sim[again].client().phase()),
        (vec![Site::Second], Phase::Running)
    );
    finish_with(&mut sim, [ada, bo, again]);
}

#[test]
fn a_match_moves_back_and_forth_in_a_rolling_upgrade() {
    let (mut sim, players) = playing::<2>(Pacing::Rollback, |_| {});
    for site in [Site::First, Site::Second, Site::First] {
        sim.drain_relay_at(site);
        assert!(longest_pause(&mut sim, &players, secs(2)) < millis(500));
        assert_eq!(sessions_at(&sim, site), 0);
        sim.restart_relay_at(site);
        sim.run(secs(3));
    }
    assert_eq!(moves(&sim, players[0]), [Site::Second, Site::First, Site::Second]);
    finish_with(&mut sim, players);
    assert_eq!(results_after_leaving(&mut sim, &players), [Site::Second]);
    let replay = Replay::parse(sim.replay(match_of(&sim, players[0])).unwrap()).unwrap();
    assert!(!replay.is_cut_short());
}

#[test]
fn a_stored_token_that_knows_of_a_move_is_read_and_written_alike() {
    let stored = include_str!("../../fixtures/v2.token").trim();
    let token: SeatToken = format!("\u{feff}{}\r\n", stored.to_uppercase()).parse().unwrap();
    assert_eq!(token.to_text(), stored);
}

#[test]
fn five_hundred_sessions_move_at_once() {
    let mut sim =
        relays(Pacing::Rollback, 2, |it| it.session.sim_rate_hz = Some(10.try_into().unwrap()));
    for player in 0..1000 {
        let entry = lockstep_client::Entry::Join(&format!("match {}", player / 2));
        let peer = sim.enter(entry, path().loss_percent(3), Default::default());
        sim[peer].set_call_interval(millis(50));
    }
    sim.run(secs(4));
    sim.crash_relay();
    sim.run(secs(4));
    assert_eq!(sim.relay_at(Site::Second).unwrap().stats().matches_recovered, 500);
    assert!(sim.peers().all(|peer| sim[peer].client().phase() == Phase::Running));
}

#[test]
fn a_player_who_has_just_seen_the_other_leave_can_take_the_match_along_alone() {
    for phase_ms in [0, 10, 20, 30, 40] {
        let (mut sim, [ada, bo]) = playing(Pacing::Rollback, |_| {});
        sim.run(millis(phase_ms));
        let slot = sim[bo].client().slot().unwrap().index();
        sim[bo].client_mut().leave();
        let has_seen_it =
            |sim: &Sim<Tally>| sim[ada].client().monitor().players[slot].status == Status::Gone;
        sim.run_until(secs(2), has_seen_it).unwrap();
        sim.crash_relay();
        sim.run(secs(5));
        assert_eq!(moves(&sim, ada), [Site::Second], "{phase_ms}");
    }
}

#[test]
fn time_in_which_the_relay_hears_nobody_counts_against_no_seat() {
    let (mut sim, peers @ [_, late]) =
        playing(Pacing::Rollback, |it| it.session.seat_hold_ms = 8000);
    for peer in peers {
        sim[peer].set_conditions(path().cut());
    }
    sim.run(secs(12));
    sim[peers[0]].set_conditions(path());
    sim.run(secs(3));
    sim[late].set_conditions(path());
    finish_with(&mut sim, peers);
}
