//! Plays the demo's game through the engine, on a fixed log of inputs that arrive late.
#![no_std]

extern crate alloc;
// The game's files import from lockstep-client, which needs std. They use only what it re-exports
// from lockstep-core and lockstep-proto, so this crate takes its name and provides those items.
extern crate self as lockstep_client;

#[allow(dead_code)]
#[path = "../../../crates/lockstep-demo/src/arena.rs"]
mod arena;
#[path = "../../../crates/lockstep-demo/src/dice.rs"]
mod dice;
#[path = "../../../crates/lockstep-demo/src/grid.rs"]
mod grid;
#[allow(dead_code)]
#[path = "../../../crates/lockstep-demo/src/padding.rs"]
mod padding;

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use arena::{Arena, Command, Input};
use dice::Dice;
use grid::Cell;
use lockstep_core::{CommandId, Engine, EngineOptions, Frame, Slot, SlotInput, Status};
use lockstep_proto::{Adapter, ByClone, Game, MatchId, MatchInfo, Rules, Step};

/// By slot, how many frames late its input arrives.
const LAGS: [u32; 4] = [0, 2, 5, 7];
const FRAMES: u32 = 3600;

/// One line for each confirmed checksum, and one for the rollbacks.
pub fn play() -> String {
    let mut rules = Rules::default();
    rules.players_per_session = LAGS.len() as u8;
    let (mut game, mut adapter) = (Arena::default(), Adapter::default());
    game.start(&MatchInfo::new(MatchId(1), rules, 0x5eed_0123_4567_89ab, Vec::new()));
    let logs: Vec<_> = Slot::all(LAGS.len()).map(|slot| log(slot, &adapter)).collect();

    let mut options = EngineOptions::default();
    options.checksum_interval_frames = 300;
    let (mut engine, mut report) = (Engine::new(LAGS.len(), options), String::new());
    for now in 0..FRAMES + LAGS[3] {
        for ((slot, log), lag) in Slot::all(LAGS.len()).zip(&logs).zip(LAGS) {
            if let Some(frame) = now.checked_sub(lag)
                && let Some(input) = log.get(frame as usize)
            {
                engine.provide(slot, Frame(frame), input).expect("a log is in order");
            }
        }
        engine.advance(&mut adapter.wrap(&mut game), |_, _| {});
        while let Some(checkpoint) = engine.take_checkpoint() {
            report += &format!("frame {}: {}\n", checkpoint.frame, checkpoint.checksum);
        }
    }
    let stats = engine.stats();
    report + &format!("{} rollbacks of {} frames\n", stats.rollbacks, stats.resimulated_frames)
}

/// A slot's whole match. Slot 1 is substituted for a while, and slot 2 leaves early.
fn log(slot: Slot, adapter: &Adapter<Arena>) -> Vec<SlotInput> {
    let (mut dice, mut log) = (Dice(slot.index() as u64), vec![]);
    let (mut held, mut command, mut id) = (vec![], vec![], CommandId::default());
    for frame in 0..FRAMES {
        if dice.below(8) == 0 {
            let input = Input { dx: dice.below(3) as i8 - 1, dy: dice.below(3) as i8 - 1 };
            adapter.encode_input(&input, &mut held);
        }
        let mut input = SlotInput::new(Status::Present, &held);
        match (slot.index(), frame) {
            (1, 1000..1200) => input.repeat_as(Status::Substituted),
            (2, 3000) => {
                log.push(SlotInput::new(Status::Gone, &[]));
                break;
            }
            _ if dice.below(30) == 0 => {
                let throw = Command::Throw(Cell::random(&mut dice));
                Adapter::<Arena>::encode_command(&throw, &mut command).expect("a readable command");
                input.push_command(id, &command);
                id = id + 1;
            }
            _ => {}
        }
        log.push(input);
    }
    log
}
