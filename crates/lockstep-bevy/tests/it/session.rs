//! The life of a session, as an app sees it.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lockstep_bevy::client::{Entry, Error, Event, Playback, Replay, Who};

use crate::network::Network;
use crate::prelude::*;
use crate::swarm::{self, FIRE, Order, Ship, Swarm, THRUST, Tally};

fn network() -> Network<Swarm> {
    Network::new(LockstepPlugin::default, swarm::dressed)
}

fn options() -> Options {
    Options::default().pauses(Who::Anyone, 3, Duration::from_secs(60)).rematch(true)
}

/// Both players change their minds five times a second.
fn fight(net: &mut Network<Swarm>, seconds: u8) {
    for turn in 0..seconds * 5 {
        net.hold(0, [FIRE, THRUST][usize::from(turn % 2)]);
        net.hold(1, [THRUST, FIRE, FIRE][usize::from(turn % 3)]);
        net.run(0.2);
    }
}

fn concede(net: &mut Network<Swarm>) {
    (0..2).for_each(|app| net.hold(app, 0));
    net.run(1.0);
    net.session(1).send_command(&Order::Concede).unwrap();
    net.run(1.0);
}

fn ships(net: &mut Network<Swarm>, app: usize) -> usize {
    let world = net.apps[app].world_mut();
    world.query::<&Ship>().iter(world).count()
}

fn assert_in_sync(net: &Network<Swarm>) {
    for app in 0..2 {
        assert!(net.has_had(app, |it| matches!(it, Event::Checksum { .. })));
        assert!(!net.has_had(app, |it| matches!(it, Event::Desync { .. })));
        assert!(net.inbox::<SessionError>(app).is_empty());
    }
}

#[test]
fn an_app_goes_from_the_lobby_through_a_pause_to_the_end_and_a_rematch() {
    let mut net = network();
    net.run(0.1);
    assert_eq!(net.phase(0), SessionPhase::NoSession);
    net.gather("match", &options().lobby(true));
    assert_eq!(
        (net.phase(0), net.get::<SessionRoster>(0).unwrap().players.len()),
        (SessionPhase::Lobby, 2)
    );

    net.session(1).set_ready();
    net.session(0).start_match().unwrap();
    fight(&mut net, 8);
    assert_eq!(net.phase(1), SessionPhase::Running);
    assert!(net.get::<SessionMonitor>(0).unwrap().engine.rollbacks > 5);

    net.session(1).pause().unwrap();
    net.run(1.0);
    assert_eq!(
        (net.phase(0), net.get::<SessionPause>(0).unwrap().by),
        (SessionPhase::Paused, Slot::new(1))
    );
    assert_eq!(net.bytes(0), net.bytes(1));
    net.session(0).unpause().unwrap();
    concede(&mut net);
    assert_eq!((net.phase(0), net.get::<SessionPause>(0)), (SessionPhase::Over, None));
    assert_eq!(net.session(0).outcome(), Some(&[1][..]));

    let booms = net.inbox::<Effect<Swarm>>(0);
    let count = |stage| booms.iter().filter(|it| it.stage == stage).count() as u32;
    let (confirmed, cancelled) = (count(EffectStage::Confirmed), count(EffectStage::Cancelled));
    assert_eq!(confirmed, net.get::<Tally>(0).unwrap().ships_lost);
    assert_eq!(count(EffectStage::Predicted), confirmed + cancelled);
    assert!(confirmed > 0 && cancelled > 0);

    let end = net.bytes(0);
    net.session(0).rematch().unwrap();
    net.run(1.0);
    assert_eq!((net.phase(0), ships(&mut net, 0)), (SessionPhase::Lobby, 0));
    net.session(1).rematch().unwrap();
    net.run(5.0);
    assert_eq!(bytes_of(net.results[0].state.as_ref().unwrap()), end, "the referee agrees");
    assert_eq!((net.phase(0), ships(&mut net, 0)), (SessionPhase::Running, 2));
    assert_eq!((net.get::<GameOver>(0), net.get::<Tally>(0).unwrap().hits), (None, 0));
    assert_in_sync(&net);
}

#[test]
fn a_save_goes_on_in_a_new_session_and_removing_that_clears_the_world() {
    let mut net = network();
    let blank = net.bytes(0);
    net.gather("first", &options());
    fight(&mut net, 4);
    (0..2).for_each(|app| net.hold(app, 0));
    net.run(1.0);
    let save = Session::<Swarm>::save(net.apps[0].world_mut()).unwrap();
    let hits = net.get::<Tally>(0).unwrap().hits;
    assert!(hits > 0);

    net.gather("second", &options().start_from(save));
    net.run(4.0);
    assert_eq!((net.phase(1), net.get::<Tally>(1).unwrap().hits), (SessionPhase::Running, hits));
    assert_in_sync(&net);

    net.apps[0].world_mut().remove_resource::<Session<Swarm>>();
    net.tick();
    assert_eq!(
        (net.phase(0), net.bytes(0), ships(&mut net, 0)),
        (SessionPhase::NoSession, blank, 0)
    );
    assert_eq!(net.get::<SessionMonitor>(0), None);
    assert!(Session::<Swarm>::save(net.apps[0].world_mut()).is_err());
}

#[test]
fn a_recording_verifies_headless_and_plays_in_an_apps_own_world() {
    #[derive(Clone, Default)]
    struct File(Arc<Mutex<Vec<u8>>>);
    impl Write for File {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().unwrap().write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let (mut net, file) = (network(), File::default());
    net.gather("match", &options());
    let recording = net.session(0).record(file.clone()).unwrap();
    fight(&mut net, 5);
    concede(&mut net);
    recording.finish().unwrap();
    let replay = Replay::parse(&file.0.lock().unwrap()).unwrap();

    let mut game = WorldGame::<Swarm>::headless(swarm::plugin);
    assert!(Playback::new(replay.clone(), &mut game).unwrap().verify(&mut game).unwrap() > 3);

    let world = net.apps[1].world_mut();
    world.remove_resource::<Session<Swarm>>();
    let mut playback =
        WorldGame::<Swarm>::borrow(world, |game| Playback::new(replay, game)).unwrap();
    while WorldGame::borrow(net.apps[1].world_mut(), |game| playback.step(game)).unwrap() {
        net.apps[1].update();
    }
    assert_eq!(net.bytes(1), net.bytes(0));
}

#[test]
fn the_referee_decides_a_desync_and_the_app_heals() {
    let mut net = network();
    net.gather("match", &options().max_prediction_frames(0));
    fight(&mut net, 2);
    net.apps[1].world_mut().resource_mut::<Tally>().hits += 1000;
    fight(&mut net, 6);
    concede(&mut net);
    assert!(net.has_had(
        0,
        |it| matches!(it, Event::Desync { blamed, .. } if blamed.first() == Some(Slot::new(1)))
    ));
    assert_eq!(net.bytes(0), net.bytes(1));
}

#[test]
fn an_error_comes_once() {
    let mut net = network();
    net.enter(0, Entry::Spectate("no such match"), options());
    net.run(2.0);
    assert!(matches!(net.inbox(0), [SessionError(Error::Refused(_))]));
    assert_eq!(net.phase(0), SessionPhase::Ended);
}

#[test]
fn each_local_player_has_an_input() {
    let mut net = network();
    net.enter(0, Entry::Offline, Options::default().local_players(2));
    net.apps[0].world_mut().resource_mut::<LocalInputs<Swarm>>().set_nth(1, THRUST);
    net.run(1.0);
    let world = net.apps[0].world_mut();
    let mut ships = world.query::<(&Ship, &Transform)>();
    let moved = ships.iter(world).filter(|(_, it)| it.translation.x > 0.0).map(|(ship, _)| ship.0);
    assert_eq!(Vec::from_iter(moved), [Slot::new(1)]);
}

#[test]
fn a_playback_from_before_the_session_leaves_nothing_to_its_rematch() {
    let mut net = network();
    WorldGame::<Swarm>::borrow(net.apps[0].world_mut(), |game| {
        game.start(&info());
        game.world_mut().spawn(Rollback);
    });
    net.gather("match", &options());
    for _ in 0..2 {
        net.run(3.0);
        concede(&mut net);
        assert_eq!(net.bytes(0), net.bytes(1));
        for app in 0..2 {
            net.session(app).rematch().unwrap();
            net.run(1.0);
        }
    }
}

#[test]
fn the_match_outlives_a_resource_scope_on_the_session() {
    let mut net = network();
    net.enter(0, Entry::Offline, Options::default().local_players(2));
    net.run(0.5);
    net.apps[0].world_mut().resource_scope(|_, _: Mut<Session<Swarm>>| {});
    net.run(0.5);
    assert_eq!((net.phase(0), ships(&mut net, 0)), (SessionPhase::Running, 2));
}

#[test]
fn a_simulation_that_asks_the_session_is_told_not_to() {
    let mut net = Network::<Plain>::new(LockstepPlugin::default, |app| {
        app.add_systems(Simulate, |session: Res<Session<Plain>>| _ = session.slot());
    });
    net.enter(0, Entry::Offline, Options::default());
    assert_panics(&["`Session` cannot be used while frames run"], || net.run(1.0));
}
