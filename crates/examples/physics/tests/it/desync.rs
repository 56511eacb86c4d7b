//! One box gets an extra impulse on one machine. The report must lead to that box, although its
//! neighbours, its contacts and rapier's caches differ too.

use lockstep_client::State;
use lockstep_testkit::Rng;
use physics::{BodyId, Pad, Yard};
use rapier2d::math::Vector;

use crate::wander;

const BODIES: &str = "world.bodies.bodies.items";

/// The states of two machines, `frames` frames after one of them nudged a body.
fn nudged(yard: &Yard, pads: &[Pad], id: BodyId, way: Vector, frames: usize) -> [Vec<u8>; 2] {
    let mut yards = [yard.clone(), yard.clone()];
    yards[1].nudge(id, way * 0.001);
    yards.map(|mut yard| {
        (0..frames).for_each(|_| yard.play(pads));
        let mut state = Vec::new();
        yard.write_state(&mut state);
        state
    })
}

/// The line that sums up the bodies, if it is among the first eight.
fn bodies_line(report: &str) -> Option<&str> {
    report.lines().take(8).find(|line| line.starts_with(&format!("{BODIES}: ")))
}

/// How often the nudged box was named.
#[derive(Debug, Default)]
struct Score {
    nudges: usize,
    in_eight_lines: usize,
    in_ten_differences: usize,
}

/// Nudges `nudges` boxes on each of the `frames`, one at a time. Unless the players `move`, the boxes
/// fall, settle and go to sleep.
fn score(boxes: usize, players_move: bool, frames: &[usize], nudges: usize) -> Score {
    let (mut rng, mut pads) = (Rng::new(3), [Pad::default(); 4]);
    let (mut yard, mut score) = (Yard::new(pads.len(), boxes), Score::default());
    let ids: Vec<_> = yard.boxes().collect();
    for frame in 0..=frames[frames.len() - 1] {
        if players_move {
            pads.iter_mut().for_each(|pad| *pad = wander(*pad, &mut rng));
        }
        let ways = [Vector::X, Vector::Y, -Vector::X, -Vector::Y].into_iter().cycle();
        for way in ways.take(if frames.contains(&frame) { nudges } else { 0 }) {
            let id = ids[rng.below(boxes as u32) as usize];
            let [left, right] = nudged(&yard, &pads, id, way, 1);
            let report = Yard::compare(&left, &right).to_string();
            let entry = format!("[{id}]");
            let path = format!("{BODIES}{entry}");
            let is_named = bodies_line(&report).is_some_and(|line| line.contains(&entry))
                || report.lines().take(8).any(|line| line.contains(&path));
            if !is_named {
                println!("box {id} on frame {frame}:\n{report}");
            }
            let mut differences = Yard::differences(&left, &right).into_iter().take(10);
            score.nudges += 1;
            score.in_eight_lines += usize::from(is_named);
            score.in_ten_differences +=
                usize::from(differences.any(|it| it.path.starts_with(&path)));
        }
        yard.play(&pads);
    }
    println!("{boxes} boxes, players move: {players_move}, {score:?}");
    score
}

#[test]
fn the_nudged_box_is_named_in_the_first_lines() {
    for (boxes, players_move) in [(100, false), (100, true), (300, false), (300, true)] {
        let score = score(boxes, players_move, &[5, 60, 100, 200], 3);
        assert_eq!(score.in_eight_lines, score.nudges);
        assert!(score.in_ten_differences * 4 >= score.nudges * 3);
    }
}

/// The states do not always single the box out. In a collision, the nudge can change dozens of others
/// more, and so it does when it keeps a pile from falling asleep on that very frame.
#[test]
#[ignore = "takes minutes"]
fn nearly_every_nudged_box_is_named() {
    let frames: Vec<_> = (10..1500).step_by(30).collect();
    for (boxes, players_move) in [(100, false), (100, true), (300, false), (300, true)] {
        let score = score(boxes, players_move, &frames, 8);
        assert!(score.in_eight_lines * 100 >= score.nudges * 97);
    }
}

#[test]
fn a_second_later_the_report_still_sums_up_the_bodies() {
    let (mut yard, pads) = (Yard::new(4, 100), [Pad { y: -100, spin: 50, ..Pad::default() }; 4]);
    (0..40).for_each(|_| yard.play(&pads));
    let [left, right] = nudged(&yard, &pads, 50, Vector::X, 60);
    let report = Yard::compare(&left, &right).to_string();
    println!("{report}");
    assert!(bodies_line(&report).is_some_and(|line| line.contains(": 104 of ")));
    assert!(report.contains(&format!("\n  {BODIES}[")));
    assert!(report.lines().last().is_some_and(|line| line.starts_with("left out: ")));
}
