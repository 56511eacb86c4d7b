//! Spectators see the whole match, and the players never notice them.

use lockstep_client::{CommandError, Entry, Event, Options, Phase, RefusalReason};
use lockstep_server::Config;
use lockstep_testkit::{Conditions, PeerId, Sim};
use lockstep_tests::{Order, Tally, events, millis, play, players, secs};

use crate::story::*;

#[test]
fn a_late_spectator_runs_the_history_and_then_the_live_match_without_a_rollback() {
    under_both_pacings(|pacing| {
        let (mut sim, [player, _]) = players([40, 120], |session| session.pacing = pacing);
        sim.run(secs(20));
        let watcher = sim.spectate(path().loss_percent(5));
        sim.run(secs(12));

        let client = sim[watcher].client();
        assert!(client.is_spectating() && client.is_running() && client.slot().is_none());
        assert_eq!(count!(sim[watcher], Event::Joined { slot: None, .. }), 1);
        assert_eq!(client.match_info(), sim[player].client().match_info());
        assert!(confirmed(&sim[player]).since(client.frame()) < 30, "{sim:#?}");
        assert_eq!((client.monitor().engine.rollbacks, client.monitor().engine.saves), (0, 0));
        assert_eq!(count!(sim[watcher], Event::Checksum { .. }), client.frame().0 as usize / 60);
        let order = Order { number: 1, padding: Vec::new() };
        assert_eq!(sim[watcher].send_command(&order), Err(CommandError::NotPlaying));
        finish_with(&mut sim, [watcher]);
    });
}

#[test]
fn a_spectator_creates_no_session() {
    let (mut sim, peers) = players([40; 2], |_| {});
    let stray = sim.enter(Entry::Spectate("another"), path(), Options::default());
    sim.run(secs(1));
    assert_eq!(refusal(&sim[stray]), Some(RefusalReason::NoSuchSession));
    assert_eq!(sim.relay().unwrap().stats().sessions, 1);
    finish_with(&mut sim, peers);
}

#[test]
fn a_spectator_past_the_limit_is_refused_until_another_leaves() {
    let (mut sim, _) = players([40; 2], |session| session.max_spectators_per_session = 2);
    sim.run(secs(1));
    let [first, second] = [(); 2].map(|()| sim.spectate(path()));
    sim.run(secs(1));
    let third = sim.spectate(path());
    sim.run(secs(1));
    assert_eq!(refusal(&sim[third]), Some(RefusalReason::TooManySpectators));

    sim[first].client_mut().leave();
    sim.run(secs(1));
    let fourth = sim.spectate(path());
    finish_with(&mut sim, [second, fourth]);
}

#[test]
fn a_spectator_that_diverges_sends_no_checksum_and_resyncs_alone() {
    for snapshots in [false, true] {
        let (mut sim, [player, _]) = players([40; 2], |it| it.snapshot_late_join = snapshots);
        sim.run(secs(1));
        let watcher = sim.spectate(path());
        sim.run(secs(3));
        diverge(&mut sim, watcher);
        sim.run(secs(5));

        assert_eq!(count!(sim[watcher], Event::ResyncRequired { .. }), 1);
        assert!(sim[watcher].game().commands[0] < FLAW);
        assert_eq!(count!(sim[player], Event::Desync { .. }), 0);
        assert_eq!(sim.relay().unwrap().stats().desyncs, 0);
        finish_with(&mut sim, [watcher]);
    }
}

#[test]
fn the_broadcast_delay_keeps_spectators_behind_with_or_without_a_snapshot() {
    under_both_pacings(|pacing| {
        for snapshots in [false, true] {
            let (mut sim, [player, _]) = players([40; 2], |session| {
                (session.pacing, session.snapshot_late_join) = (pacing, snapshots);
                session.spectator_delay_ms = 5000;
            });
            let delay = pacing.default_rate().hz() * 5;
            sim.run(secs(1));
            let early = sim.spectate(path());
            sim.run(secs(11));
            let late = sim.spectate(path());
            let lag = |sim: &Sim<Tally>, peer: PeerId| {
                confirmed(&sim[player]).since(sim[peer].client().frame())
            };
            let peeked =
                sim.run_until(secs(10), |sim| lag(sim, early).min(lag(sim, late)) + 2 < delay);
            assert_eq!(peeked, None);
            assert!(lag(&sim, early).max(lag(&sim, late)) < delay + 30, "{sim:#?}");
            finish_with(&mut sim, [early, late]);
        }
    });
}

#[test]
fn a_finished_match_frees_its_key_at_once_and_feeds_its_spectators_to_the_end() {
    under_both_pacings(|pacing| {
        let (mut sim, old) = players([40; 2], |session| {
            (session.pacing, session.spectator_delay_ms) = (pacing, 5000);
        });
        sim.run(secs(1));
        let watcher = sim.spectate(path());
        sim.run(secs(9));
        old.into_iter().for_each(|peer| sim[peer].client_mut().leave());
        sim.run(millis(200));

        let new = [(); 2].map(|()| sim.join(path()));
        sim.run(secs(2));
        assert!(sim[new[0]].client().is_running() && sim[watcher].client().is_running());
        assert_ne!(sim[new[0]].client().match_info(), sim[watcher].client().match_info());
        sim.run(secs(5));
        let ends = events(&sim[watcher], |event| match *event {
            Event::MatchEnded { frame, .. } => Some(frame),
            _ => None,
        });
        assert!(matches!(ends[..], [end] if end >= confirmed(&sim[old[0]])), "{ends:?}");
        assert_eq!(sim[watcher].client().phase(), Phase::Ended);
        assert_eq!(sim.relay().unwrap().stats().sessions, 1);
        finish_with(&mut sim, new);
    });
}

#[test]
fn a_spectator_comes_back_after_an_outage() {
    let (mut sim, _) = players([40; 2], |_| {});
    sim.run(secs(1));
    let watcher = sim.spectate(path());
    sim.run(secs(2));
    sim[watcher].set_conditions(path().cut());
    sim.run(secs(15));
    finish_with(&mut sim, [watcher]);
    assert_eq!(count!(sim[watcher], Event::Reconnected), 1);
}

#[test]
fn fifty_spectators_of_whom_three_misbehave_leave_the_players_timing_as_it_was() {
    under_both_pacings(|pacing| {
        let timing_with = |spectators: usize| {
            let mut config = Config::default();
            (config.session.pacing, config.session.players_per_session) = (pacing, 3);
            let mut sim = Sim::new(1, config, Tally::default, play);
            let peers = [30, 60, 90].map(|ms| sim.join(Conditions::round_trip_ms(ms)));
            sim.run(secs(1));
            let watchers: Vec<_> = (0..spectators).map(|_| sim.spectate(path())).collect();
            sim.run(secs(2));
            if let [slow, frozen, vanished, ..] = watchers[..] {
                sim[slow].set_frame_cost(pacing.default_rate().period() * 2);
                sim[frozen].freeze(secs(60));
                sim[vanished].kill();
            }
            sim.run(secs(9));
            let connections = sim.relay().unwrap().stats().connections;
            assert_eq!(connections, 3 + spectators.saturating_sub(2), "the silent are let go");
            sim.check().unwrap();
            peers.map(|peer| {
                let monitor = sim[peer].client().monitor();
                let checksums = times!(sim[peer], Event::Checksum { .. });
                (monitor.frame, monitor.stalled_frames, monitor.engine, checksums)
            })
        };
        assert_eq!(timing_with(50), timing_with(0));
    });
}
