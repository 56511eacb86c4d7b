//! Compares two arbitrary states of a type that has every shape that serde knows.

#![no_main]

use std::collections::BTreeMap;

use libfuzzer_sys::fuzz_target;
use lockstep_client::State;
use serde::{Deserialize, Serialize};

/// The most that a summary has, by docs/determinism.md.
const MAX_LINES: usize = 40;
const MAX_CHARACTERS: usize = 300;

#[derive(Serialize, Deserialize)]
struct World {
    root: Node,
    names: BTreeMap<String, (char, Option<f32>)>,
    units: Vec<Unit>,
}

#[derive(Serialize, Deserialize)]
struct Unit(i64, [u8; 3], bool);

#[derive(Serialize, Deserialize)]
enum Node {
    Leaf,
    Wide(u128),
    Pair(Box<Node>, Box<Node>),
    Branch { weight: f64, children: Vec<Node>, marks: Vec<()> },
}

fuzz_target!(|input: (&[u8], Vec<(u16, u8)>)| {
    let (left, changes) = input;
    let mut right = left.to_vec();
    for (at, byte) in changes {
        match right.get_mut(usize::from(at)) {
            Some(old) => *old = byte,
            None => right.push(byte),
        }
    }
    assert_eq!(World::differences(left, &right).is_empty(), left == right);
    let summary = World::compare(left, &right).to_string();
    assert!(summary.lines().count() <= MAX_LINES);
    assert!(summary.lines().all(|line| line.chars().count() <= MAX_CHARACTERS));
});
