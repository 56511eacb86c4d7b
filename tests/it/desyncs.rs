//! A state diverges: who is named, what the report says, and how the player is healed.

use lockstep_client::{ByClone, DesyncReport, Event, Game, Options, SlotSet, Step, SyncTest};
use lockstep_server::Config;
use lockstep_testkit::{Peer, Sim};
use lockstep_tests::{Tally, events, players, secs};
use serde::{Deserialize, Serialize};

use crate::story::*;

fn blamed<G: Game>(peer: &Peer<G>) -> Vec<SlotSet> {
    events(peer, |event| match *event {
        Event::Desync { blamed, .. } => Some(blamed),
        _ => None,
    })
}

fn reports(peer: &Peer<Tally>) -> Vec<DesyncReport> {
    events(peer, |event| match event {
        Event::DesyncReport { report, .. } => Some(report.clone()),
        _ => None,
    })
}

#[test]
fn one_of_four_is_named_and_healed_while_three_play_on() {
    under_both_pacings(|pacing| {
        for snapshots in [true, false] {
            let (mut sim, peers @ [a, _, odd, _]) = players([40; 4], |session| {
                (session.pacing, session.snapshot_late_join) = (pacing, snapshots);
            });
            sim.run(secs(5));
            let stalled = sim[a].client().monitor().stalled_frames;
            diverge(&mut sim, odd);
            sim.run(secs(6));

            assert!(peers.iter().all(|&it| blamed(&sim[it]) == [sim[odd].client().slots()]));
            let from_snapshot = count!(sim[odd], Event::ResumedFromSnapshot { .. });
            let from_start = count!(sim[odd], Event::ResumedFromStart);
            assert_eq!((from_snapshot, from_start), if snapshots { (1, 0) } else { (0, 1) });
            assert!(sim[odd].game().commands[0] < FLAW);
            assert_eq!(sim[a].client().monitor().stalled_frames, stalled);
            assert_eq!(count!(sim[a], Event::PeerLeft { .. }), 0);
            finish_with(&mut sim, peers);
        }
    });
}

#[test]
fn a_blamed_game_that_does_not_ask_is_not_healed_and_is_named_once() {
    let (mut sim, peers @ [a, _, odd]) = players([40; 3], |it| it.snapshot_late_join = true);
    sim[odd].set_resyncs(false);
    sim.run(secs(2));
    diverge(&mut sim, odd);
    sim.run(secs(10));
    assert_eq!(blamed(&sim[a]).len(), 1);
    assert!(sim[odd].game().commands[0] >= FLAW);

    sim[odd].client_mut().resync();
    sim.run(secs(2));
    assert!(sim[odd].game().commands[0] < FLAW);
    finish_with(&mut sim, peers);
    assert_eq!(blamed(&sim[a]).len(), 1);
}

#[test]
fn a_player_that_was_cut_off_when_it_was_blamed_is_told_on_its_return_and_only_once() {
    let (mut sim, peers @ [a, _, odd]) = players([40; 3], substitute);
    sim[odd].set_resyncs(false);
    sim.run(secs(2));
    diverge(&mut sim, odd);
    let checksums = count!(sim[odd], Event::Checksum { .. });
    sim.run_until(secs(2), |sim| count!(sim[odd], Event::Checksum { .. }) > checksums).unwrap();
    for told in [0, 1] {
        sim[odd].set_conditions(path().downlink_cut());
        sim.run(secs(8));
        assert_eq!((blamed(&sim[a]).len(), blamed(&sim[odd]).len()), (1, told));
        sim[odd].set_conditions(path());
        sim.run(secs(4));
        assert_eq!(blamed(&sim[odd]), blamed(&sim[a]));
    }
    finish_with(&mut sim, peers);
}

#[test]
fn an_even_split_is_reported_once_as_undecided() {
    fn split<const N: usize>(pacing: lockstep_client::Pacing) {
        let (mut sim, peers) = players([40; N], |session| {
            (session.pacing, session.snapshot_late_join) = (pacing, true);
            session.checksum_interval_frames = 240;
        });
        sim.run(secs(1));
        peers[..N / 2].iter().for_each(|&peer| diverge(&mut sim, peer));
        sim.run(secs(15));
        assert!(peers.iter().all(|&peer| blamed(&sim[peer]) == [SlotSet::EMPTY]));
        finish_with(&mut sim, peers);
    }
    under_both_pacings(|pacing| {
        split::<2>(pacing);
        split::<4>(pacing);
    });
}

#[test]
fn after_an_undecided_split_a_resync_runs_the_match_again_and_the_next_split_is_reported() {
    let (mut sim, peers @ [a, odd]) = players([40; 2], |it| it.snapshot_late_join = true);
    sim.run(secs(2));
    for episode in 1..=2 {
        diverge(&mut sim, odd);
        sim.run(secs(3));
        sim[odd].client_mut().resync();
        sim.run(secs(8));
        assert_eq!(count!(sim[odd], Event::ResumedFromStart), episode);
        assert_eq!(blamed(&sim[a]).len(), episode);
    }
    finish_with(&mut sim, peers);
}

#[test]
fn a_player_that_keeps_diverging_ends_in_resync_failed() {
    under_both_pacings(|pacing| {
        let (mut sim, [a, b]) = players([40; 2], |session| {
            (session.pacing, session.players_per_session) = (pacing, 3);
            session.snapshot_late_join = true;
        });
        let odd = sim.join_with(path(), Options::default().max_resyncs(2));
        sim.run(secs(2));
        for _ in 0..5 {
            diverge(&mut sim, odd);
            sim.run(secs(3));
        }
        assert_eq!(count!(sim[odd], Event::ResumedFromSnapshot { .. }), 2);
        assert_eq!(count!(sim[odd], Event::ResyncFailed), 1);
        assert_eq!(blamed(&sim[a]).len(), 3);
        finish_with(&mut sim, [a, b]);
    });
}

#[test]
fn both_sides_get_a_report_that_names_the_field() {
    under_both_pacings(|pacing| {
        for snapshots in [false, true] {
            let (mut sim, peers @ [a, b, odd]) = players([40; 3], |session| {
                (session.pacing, session.snapshot_late_join) = (pacing, snapshots);
            });
            sim.run(secs(3));
            diverge(&mut sim, odd);
            sim.run(secs(4));

            let [ours] = &reports(&sim[odd])[..] else { panic!("{:?}", sim[odd].events()) };
            let [difference] = &ours.differences::<Tally>()[..] else { panic!("{ours:?}") };
            let right: u32 = difference.right.parse().unwrap();
            assert_eq!(difference.to_string(), format!("commands[0]: {} vs {right}", right + FLAW));
            let [theirs] = &[reports(&sim[a]), reports(&sim[b])].concat()[..] else { panic!() };
            assert_eq!((theirs.slot, &theirs.theirs), (sim[odd].client().slot(), &ours.ours));
            finish_with(&mut sim, peers);
        }
    });
}

#[test]
fn a_report_of_a_large_state_survives_the_next_desync() {
    let (mut sim, peers @ [_, _, _, first, second]) = padded_players(200_000, |_| {});
    sim[first].set_conditions(path().bytes_per_second(40_000));
    sim.run(secs(3));
    diverge(&mut sim, first);
    sim.run_until(secs(3), |sim| blamed(&sim[first]).len() == 1).unwrap();
    diverge(&mut sim, second);
    sim.run(secs(20));
    assert_eq!([first, second].map(|peer| reports(&sim[peer]).len()), [1, 1]);
    finish_with(&mut sim, peers);
}

#[test]
fn no_state_is_exchanged_when_reports_are_off() {
    let (mut sim, peers @ [_, odd]) = players([40; 2], |session| session.desync_reports = false);
    sim.run(secs(2));
    diverge(&mut sim, odd);
    sim.run(secs(4));
    assert!(peers.iter().all(|&it| blamed(&sim[it]).len() == 1 && reports(&sim[it]).is_empty()));
    sim.finish().unwrap();
}

/// A game whose snapshot leaves out a field that matters.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Forgetful {
    total: u64,
    #[serde(skip)]
    age: u64,
}

impl Game for Forgetful {
    type Input = u8;
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, _: &Step<'_, Self>) {
        self.age += 1;
        self.total += self.age;
    }
}

#[test]
fn a_field_left_out_of_the_snapshot_fails_the_sync_test_and_online_blames_only_the_joiner() {
    let error = SyncTest::new(3, 100).run(Forgetful::default, |_| {}).unwrap_err();
    assert!(error.frame.0 <= 2 && error.to_string().contains("total"), "{error}");

    let mut config = Config::default();
    (config.session.players_per_session, config.session.snapshot_late_join) = (3, true);
    let mut sim = Sim::new(1, config, Forgetful::default, |_| 0);
    let [a, b, old] = [(); 3].map(|()| sim.join(path()));
    sim.run(secs(5));
    let joiner = sim.restart(old);
    sim[joiner].corrupt(|_| {});
    sim.run(secs(15));
    let named = blamed(&sim[a]);
    assert!(!named.is_empty() && named.iter().all(|&it| it == sim[joiner].client().slots()));
    assert_eq!(count!(sim[joiner], Event::ResyncFailed), 1);
    finish_with(&mut sim, [a, b]);
}

#[test]
fn a_player_who_diverges_while_the_majority_is_away_is_outvoted_on_its_return() {
    let (mut sim, peers @ [first, second, odd]) = players([40; 3], |it| {
        substitute(it);
        it.snapshot_late_join = true;
    });
    sim.run(secs(5));
    [first, second].into_iter().for_each(|it| _ = sim[it].set_conditions(path().cut()));
    sim.run(secs(1));
    diverge(&mut sim, odd);
    sim.run(secs(7));
    finish_with(&mut sim, peers);
    assert_eq!(count!(sim[first], Event::Desync { .. }), 1);
    assert_eq!(count!(sim[odd], Event::ResumedFromSnapshot { .. }), 1);
    assert!(peers.iter().all(|&it| sim[it].game().commands[0] < FLAW));
}
