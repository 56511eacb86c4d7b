//! Kicks by the host, by a majority and by the server.

use lockstep_client::DenialReason::{NotAllowed, OutOfRange};
use lockstep_client::{Kicks, MarkerKind, RefusalReason};
use lockstep_server::{EndMatchError, KickError};

use super::*;
use crate::story::{count, finish_with, refusal, releases, under_both_pacings};

#[test]
fn a_kick_takes_effect_on_one_frame_and_its_token_stays_out_also_after_a_restart() {
    under_both_pacings(|pacing| {
        let (mut sim, [ada, bo, cy]) =
            playing(pacing, Options::default().kicks(Kicks::Host).drop_in(true), |_| {});
        assert_denied(
            sim[bo].client_mut().kick(Slot::new(2)),
            NotAllowed,
            "does not let this player",
        );
        assert_denied(sim[ada].client_mut().kick(Slot::new(0)), NotAllowed, "itself");
        assert_denied(sim[ada].client_mut().kick(Slot::new(7)), OutOfRange, "nobody has slot 7");
        sim[ada].client_mut().kick(Slot::new(2)).unwrap();
        sim.run(secs(2));
        assert_eq!(refusal(&sim[cy]), Some(RefusalReason::Kicked));

        let marker = replay(&sim, match_id(&sim, ada)).markers()[0].clone();
        assert!(
            matches!(marker.kind, MarkerKind::PlayerKicked { slots, .. } if slots == Slot::new(2).into())
        );
        assert_eq!(
            [ada, bo].map(|it| releases(&sim[it])),
            [(); 2].map(|()| vec![(Slot::new(2), marker.frame)])
        );
        for restarts in [false, true] {
            if restarts {
                sim.restart_relay();
            }
            let again = sim.restart(cy);
            sim.run(secs(4));
            assert_eq!(refusal(&sim[again]), Some(RefusalReason::Kicked));
        }
        finish_with(&mut sim, [ada, bo]);
        assert_eq!(count!(sim[bo], Event::PlayerKicked { .. }), 1);
    });
}

#[test]
fn a_kicked_player_who_is_first_back_after_a_crash_does_not_get_its_seat() {
    let (mut sim, [ada, bo, cy]) =
        playing(Pacing::Rollback, Options::default().kicks(Kicks::Host), |_| {});
    sim[cy].set_conditions(path().cut());
    sim.run(secs(1));
    sim[ada].client_mut().kick(Slot::new(2)).unwrap();
    sim.run(secs(1));
    sim.restart_relay();
    sim[cy].set_conditions(path());
    finish_with_kicked(&mut sim, cy, [ada, bo]);
}

#[test]
fn a_kicked_player_who_is_back_only_after_the_lobby_has_closed_is_told_of_its_kick() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let [ada, bo] = gather(&mut sim, &Options::default().lobby(true).kicks(Kicks::Host));
    sim[bo].set_conditions(path().cut());
    sim[ada].client_mut().kick(Slot::new(1)).unwrap();
    sim.run(secs(1));
    sim[ada].client_mut().leave();
    sim.run(secs(7));
    sim[bo].set_conditions(path());
    sim.run(secs(3));
    assert_eq!(refusal(&sim[bo]), Some(RefusalReason::Kicked));
}

#[test]
fn a_match_with_a_kick_comes_back_although_the_first_player_to_return_goes_silent() {
    let (mut sim, [ada, bo, cy]) =
        playing(Pacing::Rollback, Options::default().kicks(Kicks::Host), |_| {});
    sim[ada].client_mut().kick(Slot::new(2)).unwrap();
    until(&mut sim, secs(2), |sim| !sim[cy].is_active());
    sim[bo].set_conditions(path().cut());
    sim.restart_relay();
    until(&mut sim, secs(2), |sim| sim.relay().unwrap().sessions().next().is_some());
    sim[ada].set_conditions(path().cut());
    until(&mut sim, secs(25), |sim| sim.relay().unwrap().sessions().next().is_none());
    finish_with(&mut sim, [ada, bo]);
}

#[track_caller]
fn finish_with_kicked<const N: usize>(sim: &mut Sim<Contest>, kicked: PeerId, others: [PeerId; N]) {
    until(sim, secs(10), |sim| !sim[kicked].is_active());
    assert_eq!(refusal(&sim[kicked]), Some(RefusalReason::Kicked));
    finish_with(sim, others);
}

#[test]
fn a_majority_kicks_and_a_vote_lapses() {
    let (mut sim, [ada, bo, cy, di]) =
        playing(Pacing::Rollback, Options::default().kicks(Kicks::Majority), |_| {});
    let vote = |sim: &mut Sim<Contest>, voter: PeerId| {
        sim[voter].client_mut().kick(Slot::new(0)).unwrap();
        sim.run(secs(1));
    };
    vote(&mut sim, bo);
    sim.run(secs(30));
    for voter in [cy, cy, di] {
        vote(&mut sim, voter);
    }
    assert_eq!(
        sim[ada].client().roster().unwrap().players[0].kick_votes,
        [2, 3].map(Slot::new).into_iter().collect()
    );
    vote(&mut sim, bo);
    finish_with_kicked(&mut sim, ada, [bo, cy, di]);
    assert!(sim[bo].client().is_host());
}

#[test]
fn one_of_two_cannot_kick_the_other_but_can_stop_waiting_for_it() {
    under_both_pacings(|pacing| {
        let (mut sim, [ada, bo]) =
            playing(pacing, Options::default().kicks(Kicks::Majority), |_| {});
        sim[ada].client_mut().kick(Slot::new(1)).unwrap();
        sim.run(secs(1));
        assert!(sim[bo].is_active());
        sim[bo].set_runs_frames(false);
        sim.run(secs(4));
        sim[ada].client_mut().kick(Slot::new(1)).unwrap();
        finish_with_kicked(&mut sim, bo, [ada]);
    });
}

#[test]
fn the_server_kicks_in_any_session() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let [ada, bo] = [(); 2].map(|()| sim.join(path()));
    sim.run(secs(3));
    sim.kick(bo).unwrap();
    assert_eq!(sim.kick(bo), Err(KickError::NoSuchPlayer));
    finish_with_kicked(&mut sim, bo, [ada]);
    let again = sim.restart(bo);
    sim.run(secs(1));
    assert_eq!(refusal(&sim[again]), Some(RefusalReason::SeatReleased));
}

#[test]
fn the_operator_ends_a_match_or_a_lobby_for_good() {
    for (players, reason) in [(2, RefusalReason::MatchOver), (1, RefusalReason::Kicked)] {
        let mut sim = relay(Pacing::Rollback, |_| {});
        let peers = Vec::from_iter((0..players).map(|_| sim.join(path())));
        sim.run(secs(3));
        let id = sim[peers[0]].client().match_info().unwrap().id;
        sim.end_match(id).unwrap();
        assert_eq!(sim.end_match(id), Err(EndMatchError::NoSuchMatch));
        sim.run(secs(1));
        for &peer in &peers {
            assert_eq!(refusal(&sim[peer]), Some(reason));
            assert!(sim[peer].error().unwrap().to_string().contains("operator"));
        }
        let again = sim.restart(peers[0]);
        sim.run(secs(1));
        assert_eq!(refusal(&sim[again]), Some(RefusalReason::MatchOver));
        let stats = sim.relay().unwrap().stats();
        assert_eq!((stats.sessions, stats.matches_ended), (0, players - 1));
    }
}
