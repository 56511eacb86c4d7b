//! Spectators see all that was played, and none of it before the broadcast delay has passed.

use lockstep_client::{Entry, Event, Frame, Options, Replay};
use lockstep_proto::history::History;
use lockstep_proto::wire::{Need, ToClient, ToRelay};
use lockstep_testkit::{Conditions, PeerId, Sim};
use lockstep_tests::rig::{KEY, Rig, spectate_request};
use lockstep_tests::{Tally, millis, players, secs};

use crate::story::*;

#[test]
fn spectators_stay_30_s_behind_across_a_restart() {
    for snapshots in [false, true] {
        let (mut sim, [player, _]) = players([40; 2], |session| {
            (session.spectator_delay_ms, session.snapshot_late_join) = (30_000, snapshots);
        });
        sim.run(secs(1));
        let mut watchers = vec![sim.spectate(path())];
        sim.run(secs(44));
        sim.restart_relay();
        let lag = |sim: &Sim<Tally>, peer: &PeerId| {
            confirmed(&sim[player]).since(sim[*peer].client().frame())
        };
        for seconds in [1, 35] {
            let has_peeked = |sim: &Sim<Tally>| watchers.iter().any(|it| lag(sim, it) + 2 < 1800);
            assert_eq!(sim.run_until(secs(seconds), has_peeked), None);
            watchers.push(sim.spectate(path()));
        }
        assert!(watchers[..2].iter().all(|it| lag(&sim, it) < 1830), "{sim:#?}");
        sim.check().unwrap();
    }
}

#[test]
fn a_spectator_that_asks_for_the_newest_frames_gets_no_input_or_checksum_past_the_delay() {
    let mut rig = Rig::new(|config| {
        (config.session.snapshot_late_join, config.session.spectator_delay_ms) = (true, 5000);
    });
    (0..2).for_each(|_| rig.enter(Entry::Join(KEY), Options::default()));
    rig.run(secs(8));
    let spectator = rig.request(&spectate_request(KEY, Frame::ZERO));
    rig[spectator].link.as_mut().unwrap().allow_transfers(Some(1 << 20));
    for from in [0, 400, u32::MAX, 0] {
        rig[spectator].send(&ToRelay::Follow { from: Frame(from), need: Need::Inputs });
        rig.run(secs(1));
        assert_eq!(rig[spectator].link.as_mut().unwrap().take_transfer(), None);
        let released = rig.honest[0].client.confirmed_frame() + 2 - 300;
        let mut ends = rig[spectator].messages().filter_map(|message| match message {
            ToClient::Agreed { checkpoint } => Some(checkpoint.frame),
            ToClient::History { excerpt } => {
                Some(History::from_excerpt(2, excerpt.0).unwrap().end())
            }
            _ => None,
        });
        assert!(ends.next_back().is_some_and(|end| end <= released));
        assert!(ends.all(|end| end <= released));
    }
}

/// What the other seat is doing when the last connected player goes.
#[derive(Debug, Clone, Copy)]
enum Other {
    Gone,
    Held,
    JustLost,
    CatchingUp,
    NotRunningFrames,
}

fn put_in_state(sim: &mut Sim<Tally>, peer: PeerId, state: Other) {
    match state {
        Other::Gone => sim[peer].client_mut().leave(),
        Other::Held | Other::JustLost => sim[peer].kill(),
        Other::CatchingUp => {
            sim[peer].set_conditions(path().downlink_bytes_per_second(3000));
            sim.restart(peer);
        }
        Other::NotRunningFrames => _ = sim[peer].set_runs_frames(false),
    }
    sim.run(secs(if matches!(state, Other::Held) { 7 } else { 1 }));
}

#[test]
fn when_the_last_player_goes_spectators_and_the_replay_get_all_it_confirmed_and_are_told() {
    use Other::*;
    let ways: [fn(&mut Sim<Tally>, PeerId); 3] = [
        |sim, it| sim[it].client_mut().leave(),
        |sim, it| sim[it].quit(),
        |sim, it| sim[it].kill(),
    ];
    for (other_state, delay_ms) in [Gone, Held, JustLost, CatchingUp, NotRunningFrames]
        .into_iter()
        .flat_map(|state| [(state, 0), (state, 3000)])
        // A player who is connected and in step keeps the delay from running down.
        .filter(|&(state, delay_ms)| !matches!(state, NotRunningFrames) || delay_ms == 0)
    {
        for (way, go) in ways.iter().enumerate() {
            let story = format!("{other_state:?}, {delay_ms} ms, way {way}");
            let bytes = if matches!(other_state, CatchingUp) { 60_000 } else { 0 };
            let (mut sim, [last, other]) = padded_players(bytes, |config| {
                substitute(&mut config.session);
                config.session.spectator_delay_ms = delay_ms;
            });
            sim[last].set_conditions(Conditions::round_trip_ms(120));
            sim.run(millis(300));
            let watcher = sim.spectate(path());
            sim.run(secs(3));
            put_in_state(&mut sim, other, other_state);
            assert_eq!(count!(sim[watcher], Event::PlayStopped), 0, "{story}");

            go(&mut sim, last);
            sim.run(secs(5));
            let told = count!(sim[watcher], Event::PlayStopped | Event::MatchEnded { .. });
            assert!(told > 0, "{story}");
            sim.run(secs(2) + millis(delay_ms.into()));
            let (end, id) = (confirmed(&sim[last]), sim[last].client().match_info().unwrap().id);
            assert!(sim[watcher].client().frame() >= end, "{story}: {end}, {:?}", sim[watcher]);
            assert!(Replay::parse(sim.replay(id).unwrap()).unwrap().end_frame() >= end, "{story}");
            assert_eq!(count!(sim[watcher], Event::PlayResumed), 0, "{story}");
        }
    }
}

#[test]
fn spectators_are_told_when_play_goes_on_and_one_who_comes_meanwhile_that_it_has_stopped() {
    let (mut sim, peers @ [_, absent]) = players([40; 2], |it| it.start_delay_ms = 5000);
    sim.run(millis(500));
    let early = sim.spectate(path());
    sim.run(secs(7));
    assert_eq!(count!(sim[early], Event::PlayStopped), 0);
    sim[absent].set_conditions(path().cut());
    sim.run(secs(4));
    let late = sim.spectate(path());
    sim.run(secs(4));
    finish_with(&mut sim, [early, late]);

    for watcher in [early, late] {
        assert_eq!(count!(sim[watcher], Event::PlayStopped), 1);
        assert_eq!(count!(sim[watcher], Event::PlayResumed), 1);
    }
    assert!(peers.iter().all(|&it| count!(sim[it], Event::PlayStopped) == 0));
}

#[test]
fn a_finished_match_waits_for_a_spectator_who_is_still_downloading() {
    let (mut sim, peers) = padded_players::<2>(400_000, |_| {});
    sim.run(secs(3));
    let watcher = sim.spectate(path().bytes_per_second(10_000));
    sim.run(secs(3));
    peers.into_iter().for_each(|peer| sim[peer].client_mut().leave());
    let took = sim.run_until(secs(90), |sim| !sim[watcher].is_active()).unwrap();
    assert!(took > secs(35) && sim[watcher].error().is_none(), "{took:?}, {:?}", sim[watcher]);
    assert!(sim[watcher].client().frame() >= confirmed(&sim[peers[0]]));
}
