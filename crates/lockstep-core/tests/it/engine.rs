//! The engine's behaviour, one story at a time.

use lockstep_core::{
    Checksum, CommandId, CommandLimits, DivergenceCause, Engine, EngineOptions, Frame, InputError,
    Prediction, Rate, Simulation, Slot, SlotInput, Stamper, Status, SyncTest,
};

use crate::game::{Hasher, gone, present, states};

const LOCAL: Slot = Slot::new(0);
const REMOTE: Slot = Slot::new(1);

/// Two slots, of which the local one always has neutral input ready.
struct Duel {
    engine: Engine<Hasher>,
    game: Hasher,
    remote: Vec<SlotInput>,
}

impl Duel {
    fn new(configure: impl FnOnce(&mut EngineOptions)) -> Self {
        let mut options = EngineOptions::default();
        configure(&mut options);
        let mut engine = Engine::new(2, options);
        (0..500).for_each(|frame| engine.provide(LOCAL, Frame(frame), &present(&[])).unwrap());
        Self { engine, game: Hasher::default(), remote: Vec::new() }
    }

    fn receive(&mut self, input: SlotInput) {
        self.engine.provide(REMOTE, Frame(self.remote.len() as u32), &input).unwrap();
        self.remote.push(input);
    }

    /// How many of `frames` frames ran.
    fn run(&mut self, frames: usize) -> usize {
        (0..frames).filter(|_| self.engine.advance(&mut self.game, |_, _| {})).count()
    }

    /// The state that the inputs so far, and then `guesses`, lead to.
    fn oracle(&self, guesses: &[SlotInput]) -> Hasher {
        let remote = [&self.remote, guesses].concat();
        *states(Frame::ZERO, &[vec![present(&[]); remote.len()], remote]).last().unwrap()
    }
}

#[test]
fn each_mode_guesses_in_its_own_way() {
    let modes = [
        (Prediction::RepeatLast, [&[4][..], &[4]]),
        (Prediction::Neutral, [&[], &[]]),
        (Prediction::Game, [&[5], &[4]]),
    ];
    for (mode, guesses) in modes {
        let mut duel = Duel::new(|options| options.prediction = mode);
        duel.receive(present(&[4]));
        duel.run(3);
        assert_eq!(duel.game, duel.oracle(&guesses.map(present)));
        guesses.into_iter().for_each(|held| duel.receive(present(held)));
        duel.run(1);
        assert_eq!(duel.engine.stats().rollbacks, 0, "a right guess costs no rollback");
    }
}

#[test]
fn a_correction_is_applied_by_a_call_that_cannot_advance() {
    let (mut engine, mut game) = (Engine::new(2, EngineOptions::default()), Hasher::default());
    while engine.advance(&mut game, |_, _| {}) {}
    engine.provide(REMOTE, Frame(0), &present(b"jump")).unwrap();
    let mut replayed = 0;
    assert!(!engine.advance(&mut game, |_, pass| replayed += u32::from(pass.resimulated)));
    let tracks = [vec![present(&[]); 8], vec![present(b"jump"); 8]];
    assert_eq!((replayed, game), (8, states(Frame::ZERO, &tracks)[8]));
}

#[test]
fn deep_rollbacks_on_every_frame_give_no_false_checksum_and_hide_no_true_one() {
    let mut duel = Duel::new(|options| {
        options.max_prediction_frames = 20;
        options.checksum_interval_frames = 1;
    });
    duel.run(18);
    let mut agrees = Vec::new();
    for frame in 0..100 {
        duel.receive(present(&[frame]));
        assert_eq!(duel.run(1), 1);
        let checksum = duel.engine.take_checkpoint().unwrap().checksum;
        agrees.push(checksum == Checksum::of(&duel.oracle(&[]).bytes()));
        if frame == 70 {
            duel.remote[70] = present(b"what the other side ran");
        }
    }
    assert_eq!(agrees, [vec![true; 71], vec![false; 29]].concat());
    assert_eq!(duel.engine.stats().rollbacks, 100);
}

#[test]
fn a_move_is_repeated_through_a_silence_and_a_purchase_is_not() {
    let mut duel = Duel::new(|options| options.max_prediction_frames = 10);
    let mut input = present(b"move");
    input.push_command(CommandId(0), b"buy");
    duel.receive(input);
    assert_eq!(duel.run(20), 11);
    assert_eq!(duel.game, duel.oracle(&vec![present(b"move"); 10]));
    assert_eq!(duel.game.commands, 1);
}

#[test]
fn a_status_that_differs_from_its_guess_rolls_back_once() {
    let mut duel = Duel::new(|_| {});
    duel.run(4);
    for _ in 0..10 {
        duel.receive(SlotInput::new(Status::Substituted, &[]));
        duel.run(1);
    }
    assert_eq!(duel.engine.stats().rollbacks, 1);
}

#[test]
fn a_caught_up_player_can_leave_on_any_frame_under_any_cap() {
    for (cap, frame) in [0, 1, 8].into_iter().flat_map(|cap| [(cap, 0), (cap, 30)]) {
        for ahead in [0, cap as usize] {
            let mut duel = Duel::new(|options| options.max_prediction_frames = cap);
            (0..frame).for_each(|_| duel.receive(present(b"run")));
            duel.run(frame + ahead);
            duel.receive(gone());
            assert_eq!(duel.run(20), 20);
            assert_eq!(duel.game, duel.oracle(&vec![gone(); ahead + 19]));
        }
    }
}

#[test]
fn only_frames_that_run_on_a_guess_are_saved_and_each_state_once() {
    let mut duel = Duel::new(|_| {});
    (0..50).for_each(|frame| duel.receive(present(&[frame])));
    duel.run(50);
    assert_eq!(duel.engine.stats().saves, 0);
    duel.run(3);
    assert_eq!(duel.engine.stats().saves, 3);
    duel.receive(present(b"wrong"));
    duel.engine.correct(&mut duel.game, |_, _| {});
    assert_eq!(duel.engine.stats().saves, 5, "the first replayed frame is final");

    let (mut engine, mut game) = (Engine::new(2, EngineOptions::default()), Hasher::default());
    engine.advance(&mut game, |_, _| {});
    engine.provide(REMOTE, Frame(0), &present(b"wrong")).unwrap();
    engine.correct(&mut game, |_, _| {});
    assert_eq!((engine.stats().rollbacks, engine.stats().saves), (1, 1));
}

#[test]
fn ancient_far_future_and_foreign_inputs_are_refused() {
    let mut duel = Duel::new(|_| {});
    (0..512).for_each(|_| duel.receive(present(&[])));
    let mut provide = |slot, frame| duel.engine.provide(slot, Frame(frame), &gone());
    for got in [0, 511, 513, u32::MAX] {
        let Err(InputError::OutOfOrder { expected, got: told, .. }) = provide(REMOTE, got) else {
            panic!("frame {got} is out of order")
        };
        assert_eq!((expected, told), (Frame(512), Frame(got)));
    }
    assert_eq!(provide(REMOTE, 512), Err(InputError::TooFarAhead(Frame(512))));
    assert_eq!(provide(Slot::new(2), 0), Err(InputError::UnknownSlot(Slot::new(2))));
    assert_eq!(provide(LOCAL, 500), Ok(()));
    assert_eq!(provide(LOCAL, 501), Err(InputError::SlotGone(LOCAL)));
}

#[test]
fn steady_play_allocates_nothing() {
    let mut options = EngineOptions::default();
    options.prediction = Prediction::Game;
    options.server_authoritative_local_input = true;
    let (mut engine, mut game) = (Engine::new(8, options), Hasher::default());
    let mut stamper = Stamper::new(CommandLimits::default(), Rate::new(60));
    let (mut remote, mut next_command) = (SlotInput::default(), CommandId(0));

    let mut play = |frames: std::ops::Range<u32>| {
        for frame in frames.map(Frame) {
            if frame.0.is_multiple_of(7) {
                stamper.queue_command(b"build").unwrap();
            }
            stamper.stamp(frame, 0, &frame.0.to_le_bytes());
            engine.propose(LOCAL, frame, stamper.get(frame).unwrap()).unwrap();
            if let Some(late) = frame.0.checked_sub(5).map(Frame) {
                remote.clone_from(stamper.get(late).unwrap());
                Slot::all(8).for_each(|slot| engine.provide(slot, late, &remote).unwrap());
                next_command = next_command + remote.commands().count() as u32;
                stamper.acknowledge(late + 1, next_command);
            }
            assert!(engine.advance(&mut game, |_, _| {}));
            engine.take_checkpoint();
        }
    };
    assert!(allocation_counter::measure(|| play(0..600)).count_total > 0);
    assert_eq!(allocation_counter::measure(|| play(600..6000)).count_total, 0);
    assert!(engine.stats().rollbacks > 5000);
}

#[test]
fn the_sync_test_reports_a_state_that_cannot_be_read_back() {
    struct Unreadable(Hasher);
    impl Simulation for Unreadable {
        type Saved = ();
        fn advance(&mut self, _: Frame, _: &[SlotInput]) {}
        fn save(&self, _: Option<()>) {}
        fn load(&mut self, (): &()) {}
        fn write_state(&self, _: &mut Vec<u8>) {}
        fn read_state(&mut self, bytes: &[u8]) -> Result<(), lockstep_core::StateError> {
            self.0.read_state(bytes)
        }
    }
    let [mut game, mut fresh] = [Hasher::default(); 2].map(Unreadable);
    let found = SyncTest::new(8).check(&mut game, &mut fresh, &[]).unwrap_err();
    assert!(matches!(found.cause, DivergenceCause::Unreadable(_)));
}

#[test]
fn a_hint_is_run_but_confirms_nothing_and_a_false_one_takes_the_later_ones_with_it() {
    let (mut engine, mut game) = (Engine::new(1, EngineOptions::default()), Hasher::default());
    let (slot, [hint, truth]) = (Slot::new(0), [b"hint", b"true"].map(|it| present(it)));
    for frame in 0..3 {
        engine.hint(slot, Frame(frame), &hint).unwrap();
        engine.advance(&mut game, |_, pass| assert!(pass.predicted));
    }
    engine.provide(slot, Frame(0), &hint).unwrap();
    engine.correct(&mut game, |_, _| {});
    assert_eq!((engine.confirmed_frame(), engine.stats().rollbacks), (Frame(1), 0));

    engine.provide(slot, Frame(1), &truth).unwrap();
    engine.correct(&mut game, |_, _| {});
    assert_eq!(engine.next_hint(slot), Some(Frame(2)));
    assert_eq!(game, states(Frame::ZERO, &[vec![hint, truth.clone(), truth]])[3]);
}
