//! Tests of the checker itself. A fault that a game or a test can cause is planted for real. One that
//! only a broken relay or client could cause is planted in the record of a real match.

mod endings;
mod excuses;
mod progress;
mod violations;

use std::cell::Cell;
use std::time::Duration;

use lockstep_client::{ByClone, Event, Frame, Game, Step};
use serde::{Deserialize, Serialize};

use crate::record::Command;
use crate::{Conditions, Config, PeerId, SessionConfig, Sim, Violation};

/// A game on whose state every input and command leaves its mark.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Mix(u64);

impl Game for Mix {
    type Input = u8;
    type Command = Vec<u8>;
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        let inputs = step.slots().zip(step.inputs());
        let inputs = inputs.map(|(slot, &input)| u64::from(input) << 8 | step.status(slot) as u64);
        for value in inputs.chain(step.commands().iter().map(|(_, it)| it.len() as u64)) {
            self.0 = (self.0 ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
        }
    }
}

/// Asserts that `finish` gives a violation that matches a pattern.
macro_rules! assert_fails {
    ($sim:expr, $pattern:pat $(if $guard:expr)?) => {{
        let outcome = $sim.finish();
        assert!(matches!(outcome, Err($pattern) $(if $guard)?), "{outcome:?}");
    }};
}
use assert_fails;

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn millis(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

fn path() -> Conditions {
    Conditions::round_trip_ms(40)
}

fn substitute(session: &mut SessionConfig) {
    session.input_substitution_grace_frames = 12;
}

fn with_snapshots(session: &mut SessionConfig) {
    session.snapshot_late_join = true;
}

/// A simulation without peers. The game of the peer numbered `odd` starts from another state.
fn new_sim(
    players: usize,
    odd: Option<usize>,
    change: impl FnOnce(&mut SessionConfig),
) -> Sim<Mix> {
    let mut config = Config::default();
    config.session.players_per_session = players as u8;
    change(&mut config.session);
    let made = Cell::new(0);
    let new_game = move || Mix((Some(made.replace(made.get() + 1)) == odd).into());
    Sim::new(1, config, new_game, |turn| match turn.rng().one_in(4) {
        true => turn.rng().below(256) as u8,
        false => *turn.held(),
    })
}

/// `N` players, three seconds into their match.
fn playing<const N: usize>(change: impl FnOnce(&mut SessionConfig)) -> (Sim<Mix>, [PeerId; N]) {
    let mut sim = new_sim(N, None, change);
    let peers = [(); N].map(|()| sim.join(path()));
    sim.run(secs(3));
    (sim, peers)
}

/// Corrupts a peer's state, again if a rollback undoes it, until a wrong state has been confirmed.
fn corrupt(sim: &mut Sim<Mix>, peer: PeerId) {
    for _ in 0..20 {
        let frame = sim[peer].client().frame();
        sim[peer].corrupt(|game| game.0 ^= 1);
        sim.run_until(secs(5), |sim| sim[peer].client().confirmed_frame() > frame).unwrap();
        let noted = std::mem::take(&mut sim[peer].record.stretch_mut().corrupted_at);
        let is_wrong = sim.check().is_err();
        sim[peer].record.stretch_mut().corrupted_at = noted;
        if is_wrong {
            return;
        }
    }
    panic!("the checker does not see the corruption of {peer}");
}

/// Makes the record say that a peer confirmed a wrong state at `frame`, in its latest stretch to have one.
fn falsify(sim: &mut Sim<Mix>, peer: PeerId, frame: Frame) {
    let states = sim[peer].record.stretches.iter_mut().flat_map(|it| &mut it.states);
    states.rev().find(|it| it.frame == frame).unwrap().checksum.0 ^= 1;
}

/// Makes the record say that a peer sent one more command.
fn add_lost_command(sim: &mut Sim<Mix>, peer: PeerId) {
    let (slot, published) = (sim[peer].client().slot().unwrap(), sim[peer].record.published);
    sim[peer].record.commands.push(Command { slot, bytes: vec![9], published });
}

fn events_mut(sim: &mut Sim<Mix>, peer: PeerId) -> impl Iterator<Item = &mut Event> {
    sim[peer].record.events.iter_mut().map(|(_, event)| event)
}

fn has_event(sim: &Sim<Mix>, peer: PeerId, is_it: impl Fn(&Event) -> bool) -> bool {
    sim[peer].events().iter().any(|(_, event)| is_it(event))
}
