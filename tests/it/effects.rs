//! Effects are reported once, however often their frames run. The testkit checks that in every simulation;
//! these stories show what a game gets.

use std::cell::Cell;
use std::rc::Rc;

use lockstep_client::{ByClone, EffectStage, Effects, Event, Frame, Game, Step};
use lockstep_server::{Config, SessionConfig};
use lockstep_testkit::{Conditions, Peer, PeerId, Sim, Turn, Violation};
use lockstep_tests::{millis, secs};
use serde::{Deserialize, Serialize};

use crate::story::*;

const FUSE_FRAMES: u32 = 120;
const DOUSED: u8 = u8::MAX;
const TWICE: u8 = u8::MAX - 1;

/// A bomb goes off on frame 120, or as many frames later as the second player says by then; or
/// not at all, or also a frame earlier. A clock ticks on
/// every tenth frame, and chimes on every sixtieth.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Bomb {
    /// A bug, for the testkit to find.
    #[serde(skip)]
    runs: Option<Rc<Cell<u32>>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Sound {
    Bang { wait: u8 },
    Tick(Frame),
    Chime,
}

impl Game for Bomb {
    type Input = u8;
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        let (frame, wait) = (step.frame(), step.inputs()[1]);
        if frame.0 == FUSE_FRAMES + u32::from(wait) && wait != DOUSED {
            step.emit(Sound::Bang { wait });
        }
        if wait == TWICE && (FUSE_FRAMES - 1..=FUSE_FRAMES).contains(&frame.0) {
            step.emit(Sound::Bang { wait });
        }
        if frame.0.is_multiple_of(10) {
            step.emit(Sound::Tick(frame));
        }
        if frame.0.is_multiple_of(60) {
            step.emit_when_confirmed(Sound::Chime);
        }
        if self.runs.as_ref().is_some_and(|runs| runs.replace(runs.get() + 1) == 100) {
            step.emit(Sound::Chime);
        }
    }
}

impl Effects for Bomb {
    type Effect = Sound;

    fn effect_key(sound: &Sound) -> impl Serialize {
        if let Sound::Bang { .. } = sound { Sound::Bang { wait: 0 } } else { *sound }
    }
}

/// Two players at 120 ms. The second says `wait` on frame 119, which the first learns some frames after 120.
fn bomb(wait: u8, change: impl FnOnce(&mut SessionConfig)) -> (Sim<Bomb>, [PeerId; 2]) {
    let mut config = Config::default();
    change(&mut config.session);
    let script =
        move |turn: &mut Turn<'_, Bomb>| if turn.frame().0 + 3 >= FUSE_FRAMES { wait } else { 0 };
    let mut sim = Sim::new(1, config, Bomb::default, script);
    let peers = [(); 2].map(|()| sim.join(Conditions::round_trip_ms(120)));
    (sim, peers)
}

/// The reports of the bang, each with its frame and whether it is new.
fn bangs(peer: &Peer<Bomb>) -> Vec<(EffectStage, u32, bool)> {
    let bangs = peer.effects().filter(|(_, it)| matches!(it.effect, Sound::Bang { .. }));
    bangs.map(|(_, it)| (it.stage, it.frame.0, it.is_new)).collect()
}

/// The frames of the ticks that were played.
fn ticks(peer: &Peer<Bomb>) -> Vec<u32> {
    let ticks = peer.effects().filter(|(_, it)| it.is_new && matches!(it.effect, Sound::Tick(_)));
    ticks.map(|(_, it)| it.frame.0).collect()
}

#[test]
fn a_predicted_effect_is_confirmed_moved_or_cancelled() {
    use EffectStage::{Cancelled, Confirmed, Predicted};
    let first = (Predicted, 120, true);
    let outcomes = [
        (0, vec![first, (Confirmed, 120, false)]),
        (2, vec![first, (Confirmed, 122, false)]),
        (6, vec![first, (Confirmed, 126, false)]),
        (20, vec![first, (Cancelled, 120, false), (Predicted, 140, true), (Confirmed, 140, false)]),
        (
            TWICE,
            vec![first, (Predicted, 119, true), (Confirmed, 119, false), (Confirmed, 120, false)],
        ),
        (DOUSED, vec![first, (Cancelled, 120, false)]),
    ];
    for (wait, expected) in outcomes {
        let (mut sim, peers @ [guesser, _]) = bomb(wait, |_| {});
        sim.run(secs(5));
        assert_eq!(bangs(&sim[guesser]), expected, "after {wait} frames");
        finish_with(&mut sim, peers);
    }
}

#[test]
fn an_effect_that_waits_is_reported_only_when_confirmed() {
    under_both_pacings(|pacing| {
        let (mut sim, peers @ [first, _]) = bomb(2, |session| session.pacing = pacing);
        sim.run_until(secs(9), |sim| confirmed(&sim[first]) > Frame(200)).unwrap();
        let chimes = sim[first].effects().filter(|(_, it)| it.effect == Sound::Chime);
        let chimes: Vec<_> = chimes.map(|(_, it)| (it.stage, it.frame.0, it.is_new)).collect();
        assert_eq!(chimes, [0, 60, 120, 180].map(|frame| (EffectStage::Confirmed, frame, true)));
        finish_with(&mut sim, peers);
    });
}

#[test]
fn a_resync_repeats_no_effect_and_loses_none() {
    for snapshots in [false, true] {
        let (mut sim, peers @ [first, _]) =
            bomb(2, |session| session.snapshot_late_join = snapshots);
        sim.run(secs(6));
        sim[first].client_mut().resync();
        sim.run(secs(4));
        assert_eq!(
            count!(sim[first], Event::ResumedFromStart | Event::ResumedFromSnapshot { .. }),
            1
        );
        let ticks = ticks(&sim[first]);
        assert!(ticks.len() > 50 && ticks.iter().copied().eq((0..).step_by(10).take(ticks.len())));
        finish_with(&mut sim, peers);
    }
}

#[test]
fn catching_up_is_silent() {
    let (mut sim, peers @ [frozen, _]) = bomb(0, substitute);
    sim.run(secs(5));
    let (left_at, watcher) = (sim[frozen].client().frame().0, sim.spectate(path()));
    sim[frozen].freeze(secs(5));
    sim.run(secs(8));

    let watched = ticks(&sim[watcher]);
    assert!(watched.len() > 40 && watched[0] + 30 >= left_at, "{watched:?}");
    let played = ticks(&sim[frozen]);
    assert!(!played.iter().any(|it| (left_at + 10..left_at + 240).contains(it)), "{played:?}");
    assert!(played.iter().filter(|&&it| it > left_at).count() >= 12);
    finish_with(&mut sim, peers);
}

#[test]
fn what_is_still_predicted_when_a_player_leaves_is_cancelled() {
    let (mut sim, [first, _]) = bomb(0, |_| {});
    sim.run_until(secs(5), |sim| !bangs(&sim[first]).is_empty()).unwrap();
    sim[first].client_mut().leave();
    sim.run(millis(500));
    assert_eq!(bangs(&sim[first])[1..], [(EffectStage::Cancelled, 120, false)]);
    sim.finish().unwrap();
}

#[test]
fn the_testkit_finds_an_effect_that_does_not_follow_from_the_match() {
    let is_first = Cell::new(true);
    let new_game = move || Bomb { runs: is_first.take().then(Rc::default) };
    let mut sim = Sim::new(1, Config::default(), new_game, |_| 0);
    let [odd, _] = [(); 2].map(|()| sim.join(path()));
    sim.run(secs(4));
    let violation = sim.check().unwrap_err();
    assert!(
        matches!(violation, Violation::Effect { peer, frame: Frame(100), .. } if peer == odd),
        "{violation}"
    );
}
