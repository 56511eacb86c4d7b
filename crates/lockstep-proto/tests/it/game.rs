//! The typed game: its adapter, the differences between states, and the sync test.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use lockstep_core::{
    CommandId, DivergenceCause, Frame, Simulation, Slot, SlotInput, StateError, Status,
};
use lockstep_proto::{
    Adapter, ByBytes, ByClone, Game, NoRollback, State, Step, SyncError, SyncTest,
};
use serde::{Deserialize, Serialize};

/// The frame from which a planted bug takes effect.
const TRIGGER: Frame = Frame(20);

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Bug {
    #[default]
    None,
    HashOrderInLogic,
    HashMapInState,
    WallClock,
    CacheOutsideSnapshot,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Unit {
    hp: i32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Battle {
    bug: Bug,
    units: Vec<Unit>,
    orders: Vec<(Slot, u8)>,
    scores: HashMap<u32, u32>,
    names: BTreeMap<(u8, u8), String>,
    elapsed: Duration,
    #[serde(skip)]
    cached_bonus: i32,
}

impl Battle {
    fn new(bug: Bug) -> Self {
        Self { bug, units: vec![Unit { hp: 40 }; 4], ..Self::default() }
    }
}

impl Game for Battle {
    type Input = i32;
    type Command = u8;
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.units.iter_mut().zip(step.inputs()).for_each(|(unit, input)| unit.hp += input);
        self.orders.extend(step.commands());
        self.units[3].hp += self.cached_bonus;
        match self.bug {
            _ if step.frame() < TRIGGER => {}
            Bug::None => {}
            Bug::HashOrderInLogic => {
                let targets: HashMap<i32, ()> = (0..64).map(|id| (id, ())).collect();
                self.units[2].hp = targets.keys().fold(0, |sum, id| (sum * 67 + id) % 9_999_991);
            }
            Bug::HashMapInState => self.scores = (0..64).map(|id| (id, 0)).collect(),
            Bug::WallClock => {
                // Waiting for a tick makes two readings differ even on a coarse clock.
                static START: OnceLock<Instant> = OnceLock::new();
                let start = START.get_or_init(Instant::now);
                let before = start.elapsed();
                while start.elapsed() == before {}
                self.elapsed = start.elapsed();
            }
            Bug::CacheOutsideSnapshot => self.cached_bonus = 1,
        }
    }
}

fn sync_test(bug: Bug) -> Result<(), SyncError> {
    SyncTest::new(2, 100).run(
        || Battle::new(bug),
        |inputs| {
            inputs.send_command(Slot::new(1), &7);
            inputs.hold(Slot::new(1), &(inputs.frame().0 as i32 % 3));
        },
    )
}

fn differences<S: State>(left: &S, right: &S) -> Vec<String> {
    let (mut left_bytes, mut right_bytes) = (Vec::new(), Vec::new());
    left.write_state(&mut left_bytes);
    right.write_state(&mut right_bytes);
    S::differences(&left_bytes, &right_bytes).iter().map(ToString::to_string).collect()
}

/// Its hand-written state leaves `speed` out.
#[derive(Default)]
struct Raw {
    position: u8,
    speed: u8,
}

impl State for Raw {
    fn write_state(&self, out: &mut Vec<u8>) {
        out.extend([0xff, self.position]);
    }

    fn read_state(&mut self, bytes: &[u8]) -> Result<(), StateError> {
        self.position = *bytes.get(1).ok_or(StateError::new("too short"))?;
        Ok(())
    }
}

impl Game for Raw {
    type Input = ();
    type Command = ();
    type Rollback = ByBytes;

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.position += self.speed;
        self.speed = u8::from(step.frame() >= TRIGGER);
    }
}

#[test]
fn a_deterministic_game_passes() {
    sync_test(Bug::None).unwrap();
}

#[test]
fn a_field_left_out_of_the_state_is_caught_by_the_rollback() {
    let error = SyncTest::new(1, 100).run(Raw::default, |_| {}).unwrap_err();
    let expected = "frame 20 gives another state after a rollback\n  byte 1: 0x00 vs 0x01";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn logic_that_follows_hash_order_is_caught() {
    let error = sync_test(Bug::HashOrderInLogic).unwrap_err();
    assert_eq!((error.frame, &*error.differences[0].path), (TRIGGER, "units[2].hp"));
}

#[test]
fn a_hash_map_in_the_state_is_named() {
    let error = sync_test(Bug::HashMapInState).unwrap_err();
    assert_eq!(error.frame, TRIGGER);
    assert_eq!(error.differences[0].to_string(), "scores: one key order vs another");
}

#[test]
fn a_wall_clock_read_is_caught() {
    let error = sync_test(Bug::WallClock).unwrap_err();
    assert_eq!(error.frame, TRIGGER);
    assert!(error.differences[0].path.starts_with("elapsed."), "{error}");
}

#[test]
fn a_cache_that_a_snapshot_omits_is_caught() {
    let error = sync_test(Bug::CacheOutsideSnapshot).unwrap_err();
    assert_eq!((error.frame, &error.cause), (TRIGGER + 1, &DivergenceCause::Snapshot));
    assert_eq!(error.differences[0].to_string(), "units[3].hp: 41 vs 40");
}

#[test]
fn a_game_that_never_rolls_back_is_not_blamed_for_it() {
    #[derive(Default, Serialize, Deserialize)]
    struct Strict(u32);
    impl Game for Strict {
        type Input = ();
        type Command = ();
        type Rollback = NoRollback;
        fn advance(&mut self, _: &Step<'_, Self>) {
            self.0 += 1;
        }
    }
    SyncTest::new(1, 50).run(Strict::default, |_| {}).unwrap();
}

#[test]
fn differences_name_fields_entries_and_lengths() {
    let (left, mut right) = (Battle::new(Bug::None), Battle::new(Bug::None));
    assert_eq!(differences(&left, &right), [""; 0]);
    right.units[3].hp = 41;
    right.units.push(Unit { hp: 1 });
    right.names.insert((1, 2), "a\nb".into());
    let expected = [
        "units[3].hp: 40 vs 41",
        "units[4]: nothing vs {hp: 1}",
        r#"names[[1, 2]]: nothing vs "a\nb""#,
    ];
    assert_eq!(differences(&left, &right), expected);
}

#[test]
fn differences_compare_floats_by_their_bits_and_stop_at_32() {
    assert_eq!(differences(&(f32::NAN, 0.0), &(f32::NAN, -0.0)), ["[1]: 0.0 vs -0.0"]);
    assert_eq!(differences(&vec![0; 100], &vec![1; 100]).len(), 32);
}

#[test]
fn bytes_that_are_no_serde_state_give_an_offset() {
    assert_eq!(
        differences(&Raw::default(), &Raw { position: 9, speed: 0 }),
        ["byte 1: 0x00 vs 0x09"]
    );
    assert_eq!(Battle::differences(&[9, 9], &[9])[0].to_string(), "byte 1: 0x09 vs the end");
}

#[test]
fn damaged_input_is_neutral_and_a_damaged_command_does_not_run() {
    let (mut game, mut adapter) = (Battle::new(Bug::None), Adapter::default());
    let mut held = vec![1];
    adapter.encode_input(&0, &mut held);
    assert_eq!(held, [], "neutral input takes no bytes");
    adapter.encode_input(&5, &mut held);

    let mut row = [&held[..], &[255; 3]].map(|held| SlotInput::new(Status::Present, held));
    row[1].push_command(CommandId(0), &[1, 2]);
    row[1].push_command(CommandId(1), &[3]);
    adapter.wrap(&mut game).advance(Frame::ZERO, &row);
    assert_eq!([game.units[0].hp, game.units[1].hp], [45, 40]);
    assert_eq!(game.orders, [(Slot::new(1), 3)]);
}
