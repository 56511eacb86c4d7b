//! A late joiner starts from a player's state, and not from frame 0.

use lockstep_client::{Event, Frame, Pacing, Phase, RefusalReason};
use lockstep_testkit::{Conditions, Peer, PeerId, Sim};
use lockstep_tests::{Tally, events, millis, players, secs};

use crate::story::*;

fn adopted(peer: &Peer<Tally>) -> Vec<Frame> {
    events(peer, |event| match *event {
        Event::ResumedFromSnapshot { frame, .. } => Some(frame),
        _ => None,
    })
}

fn bytes_sent(peer: &Peer<Tally>) -> u64 {
    peer.client().monitor().network.bytes_sent
}

/// Runs until one of `peers` is in the middle of an upload, and returns that one.
fn until_donating<const N: usize>(sim: &mut Sim<Tally>, peers: [PeerId; N]) -> PeerId {
    let before = peers.map(|peer| (peer, bytes_sent(&sim[peer])));
    let donor = |sim: &Sim<Tally>| {
        before.into_iter().find(|&(it, sent)| bytes_sent(&sim[it]) > sent + 40_000)
    };
    sim.run_until(secs(8), |sim| donor(sim).is_some()).expect("nobody donates");
    donor(sim).unwrap().0
}

#[test]
fn a_mebibyte_arrives_at_5_percent_loss_with_progress_while_play_goes_on() {
    under_both_pacings(|pacing| {
        let (mut sim, peers) = padded_players::<2>(1 << 20, |it| it.session.pacing = pacing);
        let lossy = path().loss_percent(5);
        peers.into_iter().for_each(|peer| _ = sim[peer].set_conditions(lossy));
        sim.run(secs(6));
        let before = sim[peers[0]].client().monitor();

        let joiner = sim.spectate(lossy);
        let took = until_running(&mut sim, joiner, secs(15));
        let after = sim[peers[0]].client().monitor();
        let due = pacing.default_rate().frames_in(took);
        println!("{took:?}, {} of {due} frames", after.frame.since(before.frame));
        assert!(after.frame.since(before.frame) * 100 >= due * 97);
        assert!(pacing == Pacing::RunAhead || after.stalled_frames == before.stalled_frames);

        assert!(matches!(adopted(&sim[joiner])[..], [frame] if frame + 120 > before.frame));
        let progress = events(&sim[joiner], |event| match *event {
            Event::TransferProgress { done_bytes, total_bytes, .. } if total_bytes > 1 << 20 => {
                Some(done_bytes * 100 / total_bytes)
            }
            _ => None,
        });
        assert!(progress.len() > 5 && progress.is_sorted() && progress.ends_with(&[100]));
        finish_with(&mut sim, [joiner]);
    });
}

#[test]
fn a_large_snapshot_completes_over_20_kb_a_second_in_either_direction() {
    let slow = path().bytes_per_second(20_000);
    for (donors, joiners) in [(slow, path()), (path(), slow)] {
        let (mut sim, peers) =
            padded_players::<2>(400_000, |it| it.session.history_limit_frames = 300);
        peers.into_iter().for_each(|peer| _ = sim[peer].set_conditions(donors));
        sim.run(secs(10));
        let (joiner, before) = (sim.spectate(joiners), confirmed(&sim[peers[0]]));
        let took = until_running(&mut sim, joiner, secs(90));
        let frames = confirmed(&sim[peers[0]]).since(before);
        println!("{took:?}, {frames} frames");
        assert!(took > secs(20), "it outlasts every timeout");
        assert!(u64::from(frames) >= took.as_secs() * 57, "play goes on");
        assert_eq!(adopted(&sim[joiner]).len(), 1);
        finish_with(&mut sim, [joiner]);
    }
}

#[test]
fn when_a_donor_dies_another_is_asked() {
    under_both_pacings(|pacing| {
        let (mut sim, peers) = padded_players::<3>(300_000, |config| {
            (config.session.pacing, config.session.snapshot_timeout_ms) = (pacing, 2000);
            substitute(&mut config.session);
        });
        sim.run(secs(5));
        let joiner = sim.spectate(path());
        let donor = until_donating(&mut sim, peers);
        sim[donor].kill();
        sim.run(millis(1900));
        assert_eq!(adopted(&sim[joiner]), []);
        until_running(&mut sim, joiner, secs(4));
        assert_eq!(adopted(&sim[joiner]).len(), 1);
        finish_with(&mut sim, [joiner]);
    });
}

#[test]
fn when_every_donor_fails_the_joiner_gets_the_whole_history() {
    let (mut sim, peers) = padded_players::<2>(300_000, |it| it.session.snapshot_timeout_ms = 1000);
    sim.run(secs(5));
    let joiner = sim.spectate(path());
    for _ in peers {
        let donor = until_donating(&mut sim, peers);
        sim[donor].freeze(secs(4));
        sim.run(millis(50));
    }
    sim.run(secs(2));
    assert!(sim[joiner].client().frame() > Frame::ZERO);
    finish_with(&mut sim, [joiner]);
    assert_eq!(adopted(&sim[joiner]), []);
}

#[test]
fn a_state_past_the_size_limit_gives_way_to_the_history_or_to_a_refusal() {
    for history_limit_frames in [0, 60] {
        let (mut sim, peers) = padded_players::<2>(20_000, |config| {
            config.session.max_snapshot_bytes = 20_000;
            config.session.history_limit_frames = history_limit_frames;
        });
        sim.run(secs(15));
        let joiner = sim.spectate(path());
        sim.run(secs(1));
        assert_eq!(adopted(&sim[joiner]), []);
        let expected = (history_limit_frames > 0).then_some(RefusalReason::HistoryUnavailable);
        assert_eq!(refusal(&sim[joiner]), expected);
        assert_eq!(sim[joiner].client().frame() > Frame::ZERO, expected.is_none());
        finish_with(&mut sim, peers);
    }
}

#[test]
fn one_upload_serves_joiners_who_come_together() {
    let (mut sim, peers) = padded_players::<2>(100_000, |_| {});
    sim.run(secs(5));
    let joiners = [(); 6].map(|()| sim.spectate(path()));
    sim.run(secs(4));
    assert!(joiners.iter().all(|&joiner| adopted(&sim[joiner]).len() == 1));
    assert!(peers.iter().map(|&peer| bytes_sent(&sim[peer])).sum::<u64>() < 200_000);
    finish_with(&mut sim, joiners);
}

#[test]
fn smaller_chunks_take_more_datagrams() {
    let datagrams = [64, 1024].map(|chunk_bytes| {
        let (mut sim, _) =
            padded_players::<2>(64_000, |it| it.session.snapshot_chunk_bytes = chunk_bytes);
        sim.run(secs(3));
        let joiner = sim.spectate(path());
        until_running(&mut sim, joiner, secs(20));
        sim.check().unwrap();
        sim[joiner].client().monitor().network.datagrams_received
    });
    assert!(datagrams[0] > 1000 && datagrams[1] < 200, "{datagrams:?}");
}

#[test]
fn a_joiner_whose_link_breaks_during_the_transfer_still_gets_in() {
    let (mut sim, [other, old]) = padded_players(300_000, |it| substitute(&mut it.session));
    sim.run(secs(5));
    let joiner = sim.restart(old);
    sim.run_until(secs(5), |sim| count!(sim[joiner], Event::TransferProgress { .. }) > 0).unwrap();
    sim[joiner].set_conditions(path().cut());
    sim.run(secs(7));
    finish_with(&mut sim, [other, joiner]);
    assert_eq!(adopted(&sim[joiner]).len(), 1);
}

/// At 10 Hz, so that two hours take few frames.
#[test]
fn joining_at_minute_120_takes_as_long_as_at_minute_2() {
    let (mut sim, peers) = players([40; 2], |session| {
        (session.sim_rate_hz, session.checksum_interval_frames) = (10.try_into().ok(), 10);
        session.snapshot_late_join = true;
    });
    peers.into_iter().for_each(|peer| _ = sim[peer].set_call_interval(millis(100)));
    let [early, late] = [2, 120].map(|minute| {
        sim.run(secs(minute * 60) - sim.now());
        let joiner = sim.spectate(Conditions::round_trip_ms(40));
        let took = until_running(&mut sim, joiner, secs(5));
        sim[joiner].client_mut().leave();
        took
    });
    println!("{early:?} and {late:?}");
    assert!(late < secs(1) && late.abs_diff(early) <= millis(100), "{early:?} and {late:?}");
    sim.check().unwrap();
}

#[test]
fn a_new_process_gets_a_snapshot_just_after_the_relay_has_restarted() {
    for (grace, limit) in [(0, 600), (12, 600), (0, 0), (12, 0)] {
        let (mut sim, [first, second, old]) = players([40; 3], |it| {
            (it.snapshot_late_join, it.history_limit_frames) = (true, limit);
            it.input_substitution_grace_frames = grace;
        });
        sim.run(secs(30));
        sim[old].kill();
        sim.restart_relay();
        sim.run(millis(300));
        let new = sim.restart(old);
        until_running(&mut sim, new, secs(3));
        assert_eq!(count!(sim[new], Event::ResumedFromSnapshot { .. }), 1);
        finish_with(&mut sim, [first, second, new]);
    }
}

#[test]
fn a_player_keeps_the_seat_through_a_download_that_outlasts_the_seat_hold() {
    let (mut sim, [other, old]) = padded_players(600_000, |it| {
        substitute(&mut it.session);
        it.session.seat_hold_ms = 15_000;
    });
    sim.run(secs(5));
    sim[old].set_conditions(path().bytes_per_second(20_000));
    let new = sim.restart(old);
    assert!(until_running(&mut sim, new, secs(60)) > secs(30));
    finish_with(&mut sim, [other, new]);
}

#[test]
fn a_returner_is_catching_up_while_it_downloads() {
    let (mut sim, peers @ [_, returner]) =
        padded_players(300_000, |it| substitute(&mut it.session));
    sim.run(secs(5));
    sim[returner].set_conditions(path().cut());
    sim.run(secs(20));
    sim[returner].set_conditions(path().bytes_per_second(40_000));
    sim.run(secs(5));
    assert_eq!(sim[returner].client().phase(), Phase::CatchingUp);
    finish_with(&mut sim, peers);
}
