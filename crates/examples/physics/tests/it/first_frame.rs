//! In a whole match, one machine gives one box an extra impulse. The report names the frame and the box.

use std::time::Duration;

use lockstep_client::{
    ByClone, Comparison, Event, Frame, Game, MatchInfo, State, StateError, Step,
};
use lockstep_testkit::{Conditions, Config, Sim};
use physics::{BodyId, Pad, Yard};
use rapier2d::math::Vector;

use crate::wander;

const BAD_FRAME: Frame = Frame(131);
const NUDGED: BodyId = 57;

#[derive(Clone)]
struct Buggy {
    yard: Yard,
    has_bug: bool,
}

impl Game for Buggy {
    type Input = Pad;
    type Command = ();
    type Rollback = ByClone;

    fn start(&mut self, info: &MatchInfo) {
        self.yard.start(info);
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        if self.has_bug && step.frame() == BAD_FRAME {
            self.yard.nudge(NUDGED, Vector::X * 0.001);
        }
        self.yard.play(step.inputs());
    }
}

impl State for Buggy {
    fn write_state(&self, out: &mut Vec<u8>) {
        self.yard.write_state(out);
    }

    fn read_state(&mut self, bytes: &[u8]) -> Result<(), StateError> {
        self.yard.read_state(bytes)
    }

    fn compare(left: &[u8], right: &[u8]) -> Comparison {
        Yard::compare(left, right)
    }
}

#[test]
fn the_first_ten_lines_name_the_frame_and_the_box() {
    let new_game = || Buggy { yard: Yard::new(0, 100), has_bug: false };
    let mut sim = Sim::new(1, Config::default(), new_game, |turn| wander(*turn.held(), turn.rng()));
    let peers @ [_, odd] = [(); 2].map(|()| sim.join(Conditions::round_trip_ms(60)));
    sim[odd].corrupt(|game| game.has_bug = true);
    sim.run(Duration::from_secs(6));

    for peer in peers {
        let summary = sim[peer].events().iter().find_map(|(_, event)| match event {
            Event::DesyncReport { report, .. } => Some(report.summary::<Buggy>()),
            _ => None,
        });
        let summary = summary.expect("there is no report");
        println!("{summary}");
        let head = summary.lines().take(10).collect::<Vec<_>>().join("\n");
        assert!(head.contains(&format!("frame {BAD_FRAME} went wrong")));
        let bodies = head.lines().find(|line| line.starts_with("world.bodies."));
        assert!(bodies.is_some_and(|line| line.contains(&format!("[{NUDGED}]"))));
    }
}
