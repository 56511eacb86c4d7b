//! An action game: taps that are never lost, sounds that play once, and two players on one
//! couch.
//!
//! It runs offline. To play two against two, start `lockstep-server` and run it twice with the
//! argument `127.0.0.1:7777`.

use std::time::Duration;

use lockstep_client::{
    ByClone, Client, EffectStage, Effects, Error, Frame, Game, MatchInfo, Options, Slot, Step,
};
use serde::{Deserialize, Serialize};

const COUCH_PLAYERS: usize = 2;
const REACH: i32 = 30;
const COOLDOWN_FRAMES: u8 = 20;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Pad {
    stick: i8,
    punch: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Fighter {
    x: i32,
    cooldown_frames: u8,
    hits: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Brawl {
    fighters: Vec<Fighter>,
}

#[derive(Serialize, Deserialize)]
struct Punch {
    by: Slot,
}

impl Effects for Brawl {
    type Effect = Punch;
}

impl Game for Brawl {
    type Input = Pad;
    type Command = ();
    type Rollback = ByClone;

    fn start(&mut self, info: &MatchInfo) {
        self.fighters = vec![Fighter::default(); info.rules.players()];
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        for (slot, pad) in step.slots().zip(step.inputs()) {
            let x = self.fighters[slot.index()].x;
            let in_reach =
                self.fighters.iter().filter(|other| (other.x - x).abs() <= REACH).count();
            let fighter = &mut self.fighters[slot.index()];
            fighter.x = (x + i32::from(pad.stick.signum())).clamp(-100, 100);
            fighter.cooldown_frames = fighter.cooldown_frames.saturating_sub(1);
            if pad.punch && fighter.cooldown_frames == 0 && in_reach > 1 {
                fighter.cooldown_frames = COOLDOWN_FRAMES;
                fighter.hits += 1;
                step.emit(Punch { by: slot });
            }
        }
    }

    /// The pads are read more often than frames run, so a tap may be over before the next frame.
    fn merge_inputs(older: Pad, newer: Pad) -> Pad {
        Pad { stick: newer.stick, punch: older.punch || newer.punch }
    }
}

/// Stands in for a real pad. Each tap lasts for one reading.
fn read_pad(pad: usize, reading: usize) -> Pad {
    let phase = reading + 170 * pad;
    Pad { stick: if phase % 600 < 300 { 1 } else { -1 }, punch: phase.is_multiple_of(131) }
}

fn main() -> Result<(), Error> {
    let options = Options::default().local_players(COUCH_PLAYERS);
    let mut client = match std::env::args().nth(1) {
        Some(relay) => Client::join(relay, "action", options.players(2 * COUCH_PLAYERS))?,
        None => Client::offline(options)?,
    };
    let (mut game, mut reading) = (Brawl::default(), 0);
    while client.confirmed_frame() < Frame(300) {
        reading += 1;
        let pads: [Pad; COUCH_PLAYERS] = std::array::from_fn(|pad| read_pad(pad, reading));
        client.run_frames_with(&mut game, &pads, |_, _| {})?;
        for report in client.effects() {
            let (frame, by) = (report.frame, report.effect.by);
            if report.is_new {
                println!("frame {frame}: player {by} lands a punch");
            } else if report.stage == EffectStage::Cancelled {
                println!("frame {frame}: player {by} missed after all, so the sound is cut");
            }
        }
        std::thread::sleep(Duration::from_millis(4));
    }
    println!("hits: {:?}", game.fighters.iter().map(|fighter| fighter.hits).collect::<Vec<_>>());
    Ok(())
}
