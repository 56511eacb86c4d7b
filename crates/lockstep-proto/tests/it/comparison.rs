//! The report of how two states differ.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::CString;

use lockstep_core::StateError;
use lockstep_proto::{ByClone, Difference, Game, State, Step, SyncTest};
use proptest::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

fn bytes(state: &impl State) -> Vec<u8> {
    let mut bytes = Vec::new();
    state.write_state(&mut bytes);
    bytes
}

fn compare<S: State>(left: &S, right: &S) -> String {
    S::compare(&bytes(left), &bytes(right)).to_string()
}

fn differences<S: State>(left: &S, right: &S) -> Vec<String> {
    S::differences(&bytes(left), &bytes(right)).iter().map(ToString::to_string).collect()
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Body {
    speed: f32,
    is_awake: bool,
    was_woken: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Caches {
    cells: Vec<u32>,
    pairs: BTreeMap<(u8, u8), u32>,
}

#[derive(Clone, Serialize, Deserialize)]
struct World {
    seed: u64,
    caches: Caches,
    bodies: Vec<Body>,
}

fn world() -> World {
    let caches = Caches { cells: vec![0; 1000], pairs: (0..3).map(|id| ((id, 9), 0)).collect() };
    World { seed: 1, caches, bodies: vec![Body::default(); 100] }
}

/// Every cache entry has changed, and so have three bodies.
fn shaken_world() -> World {
    let mut world = World { seed: 2, ..world() };
    world.caches.cells.iter_mut().zip(1..).for_each(|(cell, number)| *cell = number);
    world.caches.pairs.values_mut().for_each(|value| *value = 5);
    for (index, speed) in [(7, 0.1), (42, 0.3), (99, -0.2)] {
        world.bodies[index].speed = speed;
    }
    world
}

#[test]
fn fields_are_summed_up_before_values_are_listed() {
    insta::assert_snapshot!(compare(&world(), &shaken_world()));
}

#[test]
fn a_crowded_field_does_not_push_others_out_of_the_differences() {
    let found = differences(&world(), &shaken_world());
    let first = ["seed: 1 vs 2", "caches.cells[999]: 0 vs 1000", "bodies[42].speed: 0.0 vs 0.3"];
    assert_eq!((&found[..3], found.len()), (&first.map(String::from)[..], 32));
}

#[test]
fn an_entry_that_differs_unlike_the_rest_is_named_first() {
    let mut woken = world();
    woken.bodies.fill(Body { speed: 0.5, is_awake: true, was_woken: true });
    woken.bodies[60] = Body { speed: 0.1, is_awake: true, was_woken: false };
    let report = compare(&world(), &woken);
    let start = "bodies: 100 of 100 entries differ, unlike the rest: [60], largest first: [0] [1]";
    assert!(report.starts_with(start), "{report}");
}

#[test]
fn a_few_large_entries_are_summed_up_one_by_one() {
    let report = compare(&vec![world(), world()], &vec![world(), shaken_world()]);
    assert!(report.contains("\n[1].bodies: 3 of 100 entries differ"), "{report}");
}

#[test]
fn few_values_need_no_summary() {
    assert_eq!(compare(&world(), &World { seed: 5, ..world() }), "seed: 1 vs 5");
    assert_eq!(compare(&world(), &world()), "no differences");
    assert!(World::compare(&[1], &[1]).is_empty());
}

#[test]
fn fields_that_are_left_out_are_counted() {
    #[derive(Clone, Copy, Serialize, Deserialize)]
    struct Four<T> {
        a: T,
        b: T,
        c: T,
        d: T,
    }
    fn four<T: Copy>(a: T) -> Four<T> {
        Four { a, b: a, c: a, d: a }
    }
    let report = compare(&four(four(four(0))), &four(four(four(1))));
    assert!(report.starts_with("a.a.a: 0 vs 1\nb.a.a: 0 vs 1\n"), "{report}");
    let last = "left out: 48 of 64 differing fields and 32 of 64 differing values";
    assert_eq!(report.lines().last(), Some(last));
}

#[test]
fn a_state_that_forwards_only_its_differences_still_names_fields() {
    struct Wrapper(World);
    impl State for Wrapper {
        fn write_state(&self, out: &mut Vec<u8>) {
            self.0.write_state(out);
        }
        fn read_state(&mut self, bytes: &[u8]) -> Result<(), StateError> {
            self.0.read_state(bytes)
        }
        fn differences(left: &[u8], right: &[u8]) -> Vec<Difference> {
            let own = Difference::new("a\nb", "\x1b[2J", "x".repeat(1000));
            [own].into_iter().chain(World::differences(left, right)).collect()
        }
    }
    let report = compare(&Wrapper(world()), &Wrapper(shaken_world()));
    let lines: Vec<_> = report.lines().collect();
    assert_eq!(lines[0], format!("a\\nb: \\u{{1b}}[2J vs {}…", "x".repeat(79)));
    assert_eq!(lines[3], "bodies[42].speed: 0.0 vs 0.3");
    assert_eq!(lines[32..], ["left out: any differences beyond these 32"]);
}

#[test]
fn numbers_are_shown_as_they_are() {
    assert_eq!(compare(&f32::NAN, &-f32::NAN), "state: NaN(0x7fc00000) vs NaN(0xffc00000)");
    let signalling = |payload: u64| f64::from_bits(0x7ff << 52 | payload);
    assert_eq!(
        compare(&signalling(1), &signalling(2)),
        "state: NaN(0x7ff0000000000001) vs NaN(0x7ff0000000000002)"
    );
    assert_eq!(compare(&u128::MAX, &1), format!("state: {} vs 1", u128::MAX));
    assert_eq!(compare(&i128::MIN, &-1), format!("state: {} vs -1", i128::MIN));
    assert_eq!(compare(&(-1_i8, 255_u8), &(1, 0)), "[0]: -1 vs 1\n[1]: 255 vs 0");
}

#[test]
fn long_strings_are_shown_where_they_part() {
    let text = |end: &str| "é".repeat(500) + end;
    let lead = "é".repeat(10);
    assert_eq!(compare(&text("a"), &text("b")), format!(r#"state: …"{lead}a" vs …"{lead}b""#));
}

#[test]
fn byte_strings_are_compared_byte_by_byte() {
    assert_eq!(
        compare(&CString::from(c"abc"), &c"abde".into()),
        "[2]: 99 vs 100\n[3]: nothing vs 101"
    );
}

#[test]
fn aliases_do_not_shift_the_names() {
    #[derive(Serialize, Deserialize)]
    enum Mood {
        #[serde(alias = "Bored")]
        Calm,
        Angry {
            #[serde(alias = "anger")]
            level: u8,
            at: Option<u8>,
        },
    }
    let angry = |level, at| Mood::Angry { level, at };
    assert_eq!(compare(&Mood::Calm, &angry(1, None)), "state: Calm vs Angry({level: 1, at: None})");
    assert_eq!(compare(&angry(1, None), &angry(1, Some(2))), "Angry.at: None vs 2");
}

#[test]
fn maps_are_paired_by_key_whatever_their_order() {
    type Map = HashMap<String, u8>;
    // A list of pairs has the bytes of a map.
    let map = |entries: &[(&str, u8)]| {
        bytes(&entries.iter().map(|&(key, value)| (key.to_string(), value)).collect::<Vec<_>>())
    };
    let left = map(&[("a", 1), ("b", 2), ("c d", 3)]);
    let report = |right: &[_]| Map::compare(&left, &map(right)).to_string();
    assert_eq!(
        report(&[("e", 4), ("b", 5), ("a", 1)]),
        "b: 2 vs 5\n[\"c d\"]: 3 vs nothing\ne: nothing vs 4"
    );
    assert_eq!(
        report(&[("c d", 3), ("b", 5), ("a", 1)]),
        "b: 2 vs 5\nstate: one key order vs another"
    );
}

/// A game that builds its collection anew on every frame.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Rebuilt<C> {
    owners: Vec<C>,
}

impl<C> Game for Rebuilt<C>
where
    C: Clone + FromIterator<(u8, u8)> + Serialize + DeserializeOwned,
{
    type Input = ();
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, _: &Step<'_, Self>) {
        self.owners = vec![C::from_iter([(0, 7), (1, 7)])];
    }
}

#[test]
fn the_sync_test_names_a_hashed_collection_of_two_every_time() {
    for _ in 0..100 {
        let test = SyncTest::new(1, 100);
        let map = test.run(Rebuilt::<HashMap<u8, u8>>::default, |_| {}).unwrap_err();
        assert_eq!(map.differences, [Difference::new("owners[0]", "one key order", "another")]);
        assert!(map.to_string().ends_with("\n  owners[0]: one key order vs another"), "{map}");
        let set = test.run(Rebuilt::<HashSet<(u8, u8)>>::default, |_| {}).unwrap_err();
        assert_eq!(set.differences[0], Difference::new("owners[0]", "one order", "another"));
    }
}

#[test]
fn a_false_length_or_depth_gives_only_the_offset() {
    #[derive(Serialize, Deserialize)]
    struct Chain(Option<Box<Chain>>);
    let chain = |links| [vec![1; links], vec![0]].concat();
    assert_eq!(Chain::compare(&chain(0), &chain(1)).to_string(), "state: None vs Some(None)");
    assert_eq!(Chain::compare(&chain(0), &chain(1 << 20)).to_string(), "byte 0: 0x00 vs 0x01");
    assert_eq!(<Vec<()>>::compare(&[0], &bytes(&u64::MAX)).to_string(), "byte 0: 0x00 vs 0xfd");
}

/// Every kind of value that serde has.
#[derive(Debug, Clone, Serialize, Deserialize)]
enum Any {
    Unit,
    Small(bool, char, i8, u8, ()),
    Wide { a: i16, b: u32, c: i64, d: u128, e: f32, f: f64 },
    Text(String),
    Bytes(CString),
    Maybe(Option<Box<Any>>),
    List(Vec<Any>),
    Map(BTreeMap<String, Any>),
}

fn any_value() -> impl Strategy<Value = Any> {
    let text = || prop::collection::vec(any::<char>(), 0..100).prop_map(String::from_iter);
    let leaf = prop_oneof![
        Just(Any::Unit),
        any::<(bool, char, i8, u8)>().prop_map(|(a, b, c, d)| Any::Small(a, b, c, d, ())),
        any::<(i16, u32, i64, u128, f32, f64)>().prop_map(|(a, b, c, d, e, f)| Any::Wide {
            a,
            b,
            c,
            d,
            e,
            f
        }),
        text().prop_map(Any::Text),
        any::<CString>().prop_map(Any::Bytes),
    ];
    leaf.prop_recursive(5, 60, 6, move |inner| {
        prop_oneof![
            prop::option::of(inner.clone().prop_map(Box::new)).prop_map(Any::Maybe),
            prop::collection::vec(inner.clone(), 0..6).prop_map(Any::List),
            prop::collection::btree_map(text(), inner, 0..6).prop_map(Any::Map),
        ]
    })
}

fn check_bounds(report: &str) {
    assert!(report.lines().count() <= 40, "{report}");
    for line in report.split('\n') {
        assert!(line.chars().count() <= 300 && !line.contains(char::is_control), "{line:?}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn the_field_after_any_value_is_found(value in any_value()) {
        prop_assert_eq!(compare(&(value.clone(), 1), &(value, 2)), "[1]: 1 vs 2");
    }

    #[test]
    fn any_two_states_give_bounded_text(
        left in prop::collection::vec(any_value(), 1..12),
        right in prop::collection::vec(any_value(), 1..12),
    ) {
        let report = compare(&left, &right);
        check_bounds(&report);
        prop_assert!(!report.starts_with("byte "));
    }

    #[test]
    fn a_damaged_byte_is_always_reported(
        value in any_value(),
        place in any::<prop::sample::Index>(),
        noise in 1..=255_u8,
    ) {
        let (left, mut right) = (bytes(&value), bytes(&value));
        *place.get_mut(&mut right) ^= noise;
        let comparison = Any::compare(&left, &right);
        check_bounds(&comparison.to_string());
        prop_assert!(!comparison.is_empty());
    }
}
