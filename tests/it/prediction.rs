//! Prediction and rollback through the whole stack, where other netcodes have gone wrong.

use std::cell::Cell;
use std::rc::Rc;

use lockstep_client::{
    ByClone, CommandError, Event, Frame, Game, Options, Pacing, Prediction, Slot, Step,
};
use lockstep_server::Config;
use lockstep_testkit::{Conditions, PeerId, Sim, Turn};
use lockstep_tests::{Order, Tally, events, millis, players, secs, sim};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::gauge::{call_at, measure};

/// Two players who walk and buy.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Bazaar {
    walked: [u32; 2],
    bought: u32,
    /// Shared with the saved states, so that no rollback undoes it.
    #[serde(skip)]
    is_faulty: Rc<Cell<bool>>,
}

impl Game for Bazaar {
    type Input = u32;
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.walked.iter_mut().zip(step.inputs()).for_each(|(walked, pace)| *walked += pace);
        self.bought += step.commands().len() as u32 + u32::from(self.is_faulty.get());
    }

    /// A walker keeps speeding up.
    fn predict(&self, _: Slot, previous: u32) -> u32 {
        previous + 1
    }
}

/// A walker in slot 0, who follows `script`, and an onlooker with `options`, who stands still.
fn bazaar(
    options: Options,
    mut script: impl FnMut(&mut Turn<'_, Bazaar>) -> u32 + 'static,
) -> (Sim<Bazaar>, PeerId, PeerId) {
    let mut sim = Sim::new(1, Config::default(), Bazaar::default, move |turn| {
        if turn.slot().index() == 0 { script(turn) } else { 0 }
    });
    let walker = sim.join(Conditions::round_trip_ms(80));
    sim.run(millis(500));
    let onlooker = sim.join_with(Conditions::round_trip_ms(80), options);
    call_at(&mut sim, 1000);
    sim.run(secs(3));
    (sim, walker, onlooker)
}

#[test]
fn each_prediction_mode_guesses_its_own_kind_of_player_without_a_rollback() {
    type Script = fn(&mut Turn<'_, Bazaar>) -> u32;
    let modes: [(Prediction, Script); 3] = [
        (Prediction::RepeatLast, |_| 5),
        (Prediction::Neutral, |_| 0),
        (Prediction::Game, |turn| turn.frame().0),
    ];
    let rollbacks = modes.map(|(prediction, _)| {
        modes.map(|(_, script)| {
            let (mut sim, _, onlooker) = bazaar(Options::default().prediction(prediction), script);
            let [reading] = measure(&mut sim, [onlooker], secs(1));
            sim.finish().unwrap();
            reading.rollbacks > 0
        })
    });
    assert_eq!(rollbacks, [[false, false, true], [true, false, true], [true, true, false]]);
}

#[test]
fn a_silent_players_move_repeats_and_their_purchase_does_not() {
    let (mut sim, walker, onlooker) = bazaar(Options::default(), |_| 1);
    sim[walker].send_command(&()).unwrap();
    sim.run(millis(17));
    sim[walker].freeze(millis(167));

    let before = (sim[onlooker].client().frame(), sim[onlooker].game().walked[0]);
    for _ in 0..300 {
        sim.run(millis(1));
        let (frame, game) = (sim[onlooker].client().frame(), sim[onlooker].game());
        assert_eq!(game.walked[0] - before.1, frame.since(before.0));
        assert!(game.bought <= 1);
    }
    sim.finish().unwrap();
    assert_eq!(sim[onlooker].game().bought, 1);
}

#[test]
fn a_correction_is_applied_although_the_prediction_window_is_full() {
    let mut config = Config::default();
    config.session.players_per_session = 3;
    let mut sim = Sim::new(1, config, Tally::default, |_| [0; 4]);
    let [watcher, buyer, silent] = [20, 120, 20].map(|ms| sim.join(Conditions::round_trip_ms(ms)));
    sim.run(secs(3));

    // The buyer's command is held up until the silent player has filled the watcher's window.
    sim[silent].freeze(secs(2));
    sim[buyer].set_conditions(Conditions::round_trip_ms(120).uplink_cut());
    sim[buyer].send_command(&Order { number: 1, padding: Vec::new() }).unwrap();
    sim.run(millis(400));
    sim[buyer].set_conditions(Conditions::round_trip_ms(120));
    let commands = |sim: &Sim<Tally>| sim[watcher].game().commands.iter().sum::<u32>();
    assert_eq!(commands(&sim), 0);

    sim.run(millis(400));
    let monitor = sim[watcher].client().monitor();
    assert_eq!(monitor.frame.since(monitor.confirmed_frame), monitor.max_prediction_frames);
    assert_eq!(commands(&sim), 1);
    sim.finish().unwrap();
}

#[test]
fn a_checksum_on_every_frame_at_300_ms_finds_a_real_desync_and_no_false_one() {
    let mut config = Config::default();
    config.session.input_delay_frames = 0;
    config.session.checksum_interval_frames = 1;
    let mut sim = Sim::new(1, config, Bazaar::default, |turn| turn.frame().0);
    let options = Options::default().max_prediction_frames(24);
    let peers = [(); 2].map(|()| sim.join_with(Conditions::round_trip_ms(300), options.clone()));
    let desyncs = |sim: &Sim<Bazaar>| {
        events(&sim[peers[0]], |event| match *event {
            Event::Desync { frame, .. } => Some(frame),
            _ => None,
        })
    };
    sim.run(secs(4));
    let [reading, _] = measure(&mut sim, peers, secs(10));
    assert!(reading.is_smooth() && reading.rollbacks > 400, "{reading:?}");
    assert_eq!(desyncs(&sim), []);

    let client = sim[peers[1]].client();
    let unconfirmed = client.confirmed_frame()..=client.frame();
    sim[peers[1]].corrupt(|game| game.is_faulty.set(true));
    sim.run(secs(1));
    assert!(unconfirmed.contains(&desyncs(&sim)[0]));
    sim.finish().unwrap();
}

#[test]
fn a_caught_up_player_may_leave_at_frame_0_or_later_under_any_prediction_cap() {
    for (cap, leaves_at) in [0, 1, 8].into_iter().flat_map(|cap| [(cap, 0), (cap, 100)]) {
        let mut sim = sim(1, |session| session.input_delay_frames = 0);
        let options = Options::default().max_prediction_frames(cap);
        let [leaver, stayer] =
            [(); 2].map(|()| sim.join_with(Conditions::default(), options.clone()));
        call_at(&mut sim, 1000);
        let is_there = |sim: &Sim<Tally>| {
            sim[leaver].client().is_running() && sim[leaver].client().frame() >= Frame(leaves_at)
        };
        sim.run_until(secs(5), is_there).unwrap();
        let (slot, frame) = (sim[leaver].client().slot(), sim[leaver].client().frame());
        sim[leaver].client_mut().leave();
        sim.run(secs(1));

        let [reading] = measure(&mut sim, [stayer], secs(3));
        assert!(reading.is_smooth(), "cap {cap}: {reading:?}");
        let released = events(&sim[stayer], |event| match *event {
            Event::SeatReleased { slot, frame, .. } => Some((Some(slot), frame)),
            _ => None,
        });
        assert_eq!(released, [(slot, frame)], "cap {cap}");
        sim.finish().unwrap();
    }
}

#[test]
fn commands_up_to_the_limit_arrive_whole_at_5_percent_loss_and_larger_ones_are_refused() {
    for pacing in [Pacing::Rollback, Pacing::RunAhead] {
        let (mut sim, peers @ [sender, _]) = players([60; 2], |session| session.pacing = pacing);
        for peer in peers {
            sim[peer].set_conditions(Conditions::round_trip_ms(60).loss_percent(5));
        }
        sim.run(secs(3));

        let order = |bytes| Order { number: 7, padding: (0..bytes).map(|it| it as u8).collect() };
        for bytes in [0, 1, 5000].repeat(10) {
            sim[sender].send_command(&order(bytes)).unwrap();
            let refused = sim[sender].send_command(&order(200_000));
            assert!(matches!(refused, Err(CommandError::TooLarge { limit: 8192, .. })));
            sim.run(millis(200));
        }
        sim.finish().unwrap();
        assert_eq!(sim.relay().unwrap().stats().reconnects, 0);
        assert!(peers.iter().all(|&peer| sim[peer].client().is_running()));
    }
}

#[test]
fn commands_of_0_bytes_and_of_1_byte_each_run_once_at_5_percent_loss() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Log<C>(Vec<C>);

    impl<C: Clone + Serialize + DeserializeOwned> Game for Log<C> {
        type Input = ();
        type Command = C;
        type Rollback = ByClone;

        fn advance(&mut self, step: &Step<'_, Self>) {
            self.0.extend(step.commands().iter().map(|(_, command)| command.clone()));
        }
    }

    fn ran<C: Clone + Default + Serialize + DeserializeOwned + 'static>(sent: &[C]) -> Vec<C> {
        let mut sim = Sim::new(1, Config::default(), Log::default, |_| ());
        let [sender, other] =
            [(); 2].map(|()| sim.join(Conditions::round_trip_ms(60).loss_percent(5)));
        sim.run(secs(3));
        for command in sent {
            sim[sender].send_command(command).unwrap();
            sim.run(millis(10));
        }
        sim.finish().unwrap();
        sim[other].game().0.clone()
    }

    let bytes: Vec<u8> = (0..200).collect();
    assert_eq!(ran(&bytes), bytes);
    assert_eq!(ran(&[(); 200]).len(), 200);
}
