//! An evening of two duels, between real clients and a real relay on virtual time.

use std::error::Error;
use std::time::Duration;

use duel::{Duel, Fire};
use lockstep_client::{Event, Pacing, Phase};
use lockstep_testkit::{Conditions, Config, PeerId, Sim};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn an_evening_under_rollback() -> Result<(), Box<dyn Error>> {
    an_evening(Pacing::Rollback)
}

#[test]
fn an_evening_under_run_ahead() -> Result<(), Box<dyn Error>> {
    an_evening(Pacing::RunAhead)
}

fn an_evening(pacing: Pacing) -> Result<(), Box<dyn Error>> {
    let mut sim = Sim::new(7, Config::default(), Duel::default, |_| ());
    let path = Conditions::round_trip_ms(80).jitter_ms(10).loss_percent(5);
    let both @ [ann, bob] = ["Ann", "Bob"].map(|name| {
        let id = sim.join_with(path, duel::options(name).pacing(pacing));
        sim.run(2 * SECOND);
        id
    });

    // The lobby shows who is ready, and waits for the host.
    sim[bob].client_mut().set_ready();
    sim.run(SECOND);
    for id in both {
        assert_eq!(sim[id].client().phase(), Phase::Lobby);
        assert_eq!(roster(&sim, id), ["0 Ann waits", "1 Bob is ready"]);
    }
    assert!(sim[bob].client_mut().start_match().is_err());
    sim[ann].client_mut().start_match()?;
    wait_for(&mut sim, both, Phase::Running);
    let first_match = sim[ann].client().match_info().unwrap().id;

    // A pause holds both games in one state, for longer than any signal takes.
    sim.run(SECOND);
    sim[bob].client_mut().pause()?;
    wait_for(&mut sim, both, Phase::Paused);
    sim.run(SECOND); // The phase can change a few frames before the game stops.
    let held = sim[ann].game().clone();
    sim.run(10 * SECOND);
    for id in both {
        assert_eq!(sim[id].game(), &held);
        assert_eq!(sim[id].client().paused().unwrap().by.index(), 1);
    }
    sim[ann].client_mut().unpause()?;
    wait_for(&mut sim, both, Phase::Running);

    // Ann is the quicker, twice.
    fire_on_signal(&mut sim, ann);
    fire_on_signal(&mut sim, ann);
    wait_for(&mut sim, both, Phase::Over);
    for id in both {
        assert_eq!(sim[id].game().score, [2, 0]);
        assert_eq!(winners(&sim, id), [0]);
    }

    // The rematch is a new match, with the same slots and a clean score.
    for id in both {
        sim[id].client_mut().rematch()?;
    }
    wait_for(&mut sim, both, Phase::Lobby);
    for id in both {
        sim[id].client_mut().set_ready();
    }
    wait_for(&mut sim, both, Phase::Running);
    sim.run(SECOND / 2);
    for (index, id) in both.into_iter().enumerate() {
        assert_ne!(sim[id].client().match_info().unwrap().id, first_match);
        assert_eq!(sim[id].client().slot().unwrap().index(), index);
        assert_eq!(roster(&sim, id), ["0 Ann is ready", "1 Bob is ready"]);
        assert_eq!(sim[id].game().score, [0, 0]);
    }

    // Ann fires too soon, and Bob takes the next round too.
    fire(&mut sim, ann);
    fire_on_signal(&mut sim, bob);
    wait_for(&mut sim, both, Phase::Over);
    for id in both {
        assert_eq!(sim[id].game().score, [0, 2]);
        assert_eq!(winners(&sim, id), [0, 1]);
    }
    Ok(sim.finish()?)
}

#[track_caller]
fn wait_for(sim: &mut Sim<Duel>, both: [PeerId; 2], phase: Phase) {
    let took =
        sim.run_until(10 * SECOND, |sim| both.iter().all(|&id| sim[id].client().phase() == phase));
    assert!(took.is_some(), "not both in {phase:?}");
}

fn fire_on_signal(sim: &mut Sim<Duel>, id: PeerId) {
    sim.run_until(10 * SECOND, |sim| sim[id].game().may_fire()).expect("a signal");
    fire(sim, id);
}

fn fire(sim: &mut Sim<Duel>, id: PeerId) {
    sim[id].send_command(&Fire).expect("a slot in play");
    sim.run(SECOND);
}

fn roster(sim: &Sim<Duel>, id: PeerId) -> Vec<String> {
    let players = sim[id].client().roster().expect("a roster").players;
    let lines = players.iter().map(|player| {
        let state = if player.is_ready { "is ready" } else { "waits" };
        format!("{} {} {state}", player.slot, String::from_utf8_lossy(&player.data))
    });
    lines.collect()
}

/// The winning slot of each match whose end this peer has been told of.
fn winners(sim: &Sim<Duel>, id: PeerId) -> Vec<u8> {
    let winners = sim[id].events().iter().filter_map(|(_, event)| match event {
        Event::MatchEnded { outcome: Some(winner), .. } => Some(winner[0]),
        _ => None,
    });
    winners.collect()
}
