//! Who gets a path, through which routers, and what becomes of one that fails.

use lockstep_client::DirectPath::{Congested, Lost, Off, Open, Slow, Unreachable};
use lockstep_client::{Options, Pacing, Who};
use lockstep_testkit::{Conditions, Nat};
use lockstep_tests::{millis, secs};

use super::{changes, direct, neighbours, pair, states, view, work};
use crate::story::{finish_with, until_running};

#[test]
fn a_path_opens_unless_a_symmetric_nat_meets_one_that_minds_ports() {
    use Nat::{AddressRestricted, FullCone, PortRestricted, Symmetric};
    let all = [FullCone, AddressRestricted, PortRestricted, Symmetric];
    for nats in all.into_iter().flat_map(|one| all.map(|other| [one, other])) {
        let (mut sim, peers) = pair();
        for (peer, nat) in peers.into_iter().zip(nats) {
            sim[peer].set_nat(nat);
        }
        sim.run(secs(7));
        let is_blocked =
            matches!(nats, [Symmetric, Symmetric | PortRestricted] | [PortRestricted, Symmetric]);
        assert_eq!(
            states(&sim, peers),
            [if is_blocked { Unreachable } else { Open }; 2],
            "{nats:?}"
        );
        finish_with(&mut sim, peers);
    }
}

#[test]
fn players_behind_one_router_find_each_other_inside() {
    let (mut sim, peers @ [one, other]) = pair();
    sim[other].share_address_with(one);
    sim.run(secs(2));
    assert_eq!(states(&sim, peers), [Open; 2]);
    let round_trip = view(&sim, one, other).direct_round_trip.unwrap();
    assert!((millis(40)..millis(75)).contains(&round_trip), "{round_trip:?}");
}

#[test]
fn where_none_opens_the_match_plays_as_without() {
    let [with, without] = [true, false].map(|on| {
        let (mut sim, peers) = neighbours([(); 2].map(|()| direct().direct_paths(on)), |_| {});
        sim[peers[0]].set_nat(Nat::Symmetric);
        let start = until_running(&mut sim, peers[0], secs(5));
        let work = work(&mut sim, peers[0], secs(8));
        ((start, work.frames, changes(&sim, peers[0])), work.run_again)
    });
    assert_eq!(with.0, without.0);
    assert!(with.1.abs_diff(without.1) * 100 < without.1, "{with:?}, {without:?}");
}

#[test]
fn nobody_sends_to_a_player_who_has_not_opted_in_or_to_a_spectator() {
    let (mut sim, [one, other, private]) =
        neighbours([direct(), direct(), Options::default()], |_| {});
    sim.run(secs(2));
    let spectator =
        sim.enter(lockstep_client::Entry::Spectate("match"), Conditions::default(), direct());
    sim.run(secs(3));
    assert_eq!([[one, other], [one, private]].map(|it| states(&sim, it)), [[Open; 2], [Off; 2]]);
    let destinations = [one, other, private, spectator].map(|it| sim[it].direct_traffic().len());
    assert_eq!(destinations, [1, 1, 0, 0]);
}

#[test]
fn there_is_none_in_a_lobby_under_run_ahead_or_if_the_relay_or_the_transport_has_none() {
    let lobby = neighbours([direct().lobby(true), direct()], |_| {});
    let run_ahead = neighbours([direct(), direct()], |it| it.pacing = Pacing::RunAhead);
    let forbidden = neighbours([direct(), direct()], |it| it.direct_paths = false);
    let mut plain = pair();
    plain.0[plain.1[0]].set_direct_addresses(None);
    for (mut sim, peers) in [lobby, run_ahead, forbidden, plain] {
        sim.run(secs(3));
        assert_eq!(states(&sim, peers), [Off; 2]);
        assert!(peers.iter().all(|&it| sim[it].direct_traffic().is_empty()));
    }
}

#[test]
fn a_client_has_at_most_seven_and_a_place_that_is_freed_goes_to_another() {
    let (mut sim, peers) = neighbours([(); 9].map(|()| direct()), |_| {});
    let open = |sim: &lockstep_testkit::Sim<_>, peer| {
        let players = lockstep_testkit::Peer::client(&sim[peer]).monitor().players;
        players.iter().filter(|it| it.direct_path == Open).count()
    };
    sim.run(secs(2));
    let mut counts = peers.map(|it| (open(&sim, it), it));
    counts.sort_unstable();
    assert_eq!(counts.map(|it| it.0), [0, 7, 7, 7, 7, 7, 7, 7, 7]);
    sim[counts[8].1].client_mut().leave();
    sim.run(secs(1));
    assert_eq!(open(&sim, counts[0].1), 7);
}

#[test]
fn a_path_that_dies_costs_no_frame_and_comes_back_when_it_can() {
    let (mut sim, peers @ [one, other]) =
        neighbours([(); 2].map(|()| direct().max_prediction_frames(12)), |_| {});
    sim.run(secs(3));
    let path = sim[other].direct_conditions();
    sim[other].set_direct_conditions(path.uplink_cut());
    assert!(work(&mut sim, one, millis(2500)).frames >= 149);
    assert_eq!(states(&sim, peers), [Lost; 2]);
    sim.run(secs(10));
    sim[other].set_direct_conditions(path);
    sim.run_until(secs(20), |sim| states(sim, peers) == [Open; 2]).unwrap();
    assert_eq!(changes(&sim, one), [true, false, true]);
}

#[test]
fn it_opens_again_after_a_new_address_a_new_process_and_a_restart_of_the_relay() {
    let (mut sim, [one, other]) = pair();
    sim.run(secs(3));
    sim[other].change_address();
    sim.run(secs(5));
    assert_eq!(states(&sim, [one, other]), [Open; 2]);
    let other = sim.restart(other);
    sim.run(secs(5));
    assert_eq!(states(&sim, [one, other]), [Open; 2]);
    sim.crash_relay();
    sim.restart_relay();
    sim.run(secs(6));
    assert_eq!(states(&sim, [one, other]), [Open; 2]);
    assert_eq!(changes(&sim, one), [true, false, true, false, true, false, true]);
    finish_with(&mut sim, [one, other]);
}

#[test]
fn it_outlasts_a_pause() {
    let (mut sim, peers) =
        neighbours([(); 2].map(|()| direct().pauses(Who::Anyone, 1, secs(10))), |_| {});
    sim.run(secs(3));
    sim[peers[0]].client_mut().pause().unwrap();
    sim.run(secs(15));
    assert_eq!(peers.map(|it| changes(&sim, it)), [[true]; 2]);
    finish_with(&mut sim, peers);
}

#[test]
fn a_path_that_is_no_quicker_than_the_relay_is_dropped_until_it_may_be() {
    for round_trip_ms in [150, 200] {
        let (mut sim, peers) = pair();
        for peer in peers {
            sim[peer].set_direct_conditions(Conditions::round_trip_ms(round_trip_ms));
        }
        sim.run(secs(6));
        assert_eq!(states(&sim, peers), [Slow; 2]);
        let traffic = sim[peers[0]].direct_traffic().clone();
        sim.run(secs(10));
        assert_eq!(*sim[peers[0]].direct_traffic(), traffic);

        sim[peers[0]].set_direct_conditions(Conditions::default());
        sim.run(secs(15));
        assert_eq!(changes(&sim, peers[0]), [true, false, true]);
    }
}

#[test]
fn it_stays_open_when_only_the_way_to_the_relay_gets_worse() {
    for worse in [Conditions::round_trip_ms(350), Conditions::round_trip_ms(150).loss_percent(20)] {
        let (mut sim, [one, _]) = pair();
        sim.run(secs(3));
        sim[one].set_conditions(worse);
        sim.run(secs(15));
        assert_eq!(changes(&sim, one), [true]);
    }
}

#[test]
fn hints_give_way_on_a_line_that_has_room_only_for_the_relay() {
    for queue_ms in [30, 500] {
        let (mut sim, [thin, other, ..]) =
            neighbours([(); 4].map(|()| direct().max_prediction_frames(14)), |_| {});
        let line = sim[thin].conditions().uplink_bytes_per_second(9000).queue_ms(queue_ms);
        sim[thin].set_conditions(line);
        sim.run(secs(5));
        // A short queue loses the hints, which are sent last.
        assert_eq!(states(&sim, [thin, other]), [if queue_ms > 30 { Congested } else { Open }; 2]);
        let frames = work(&mut sim, other, secs(60)).frames;
        assert!(frames >= 3600 * 97 / 100, "{frames} with a queue of {queue_ms} ms");
    }
}
