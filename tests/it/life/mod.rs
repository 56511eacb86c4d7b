//! Sessions with a roster, from their lobby to their rematch.

mod drop_in;
mod ends;
mod files;
mod hostile;
mod kicks;
mod lobby;
mod messages;
mod moves;
mod offline;
mod pauses;
mod saves;

use std::collections::BTreeMap;
use std::time::Duration;

use lockstep_client::{
    ByClone, Client, Denial, DenialReason, Event, Frame, Game, MatchId, MatchInfo, Options, Pacing,
    Phase, Replay, Slot, Status, Step,
};
use lockstep_server::{Config, SessionConfig};
use lockstep_testkit::{PeerId, Sim};
use lockstep_tests::{Order, Tally, events, play, secs};
use serde::{Deserialize, Serialize};

use crate::story::path;

const NAMES: [&str; 6] = ["Ada", "Bo", "Cy", "Di", "Ed", "Flo"];
/// The order with which its sender wins.
const WIN: Order = Order { number: u32::MAX, padding: Vec::new() };

/// [`Tally`] with names and a winner.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Contest {
    tally: Tally,
    settings: Vec<u8>,
    /// Who plays each slot, and from which frame.
    names: BTreeMap<Slot, (String, Frame)>,
    /// How often it has been started. A game that does not reset itself must still start from 1.
    starts: u32,
    winner: Option<Slot>,
}

impl Contest {
    fn note_players(&mut self, info: &MatchInfo) {
        self.names =
            info.players().map(|(slot, data)| (slot, (text(data), info.first_frame()))).collect();
    }

    fn lineup(&self) -> Vec<(usize, &str)> {
        self.names.iter().map(|(slot, (name, _))| (slot.index(), name.as_str())).collect()
    }
}

impl Game for Contest {
    type Input = [u8; 4];
    type Command = Order;
    type Rollback = ByClone;

    fn start(&mut self, info: &MatchInfo) {
        self.tally.start(info);
        self.note_players(info);
        self.settings.clone_from(&info.settings);
        self.starts += 1;
    }

    fn start_from_save(&mut self, info: &MatchInfo) {
        self.tally.commands.resize(info.rules.players(), 0);
        self.tally.substituted.resize(info.rules.players(), 0);
        self.note_players(info);
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.tally.run(step, |&input| u32::from_le_bytes(input));
        self.names.retain(|&slot, _| step.status(slot) != Status::Gone);
        self.names.extend(step.joined().map(|(slot, data)| (slot, (text(data), step.frame()))));
        self.winner =
            step.commands().iter().find(|(_, order)| *order == WIN).map(|&(slot, _)| slot);
    }

    fn outcome(&self) -> Option<Vec<u8>> {
        self.winner.map(|slot| vec![slot.into()])
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// A relay under the default config as `change` leaves it.
fn relay(pacing: Pacing, change: impl FnOnce(&mut SessionConfig)) -> Sim<Contest> {
    let mut config = Config::default();
    config.session.pacing = pacing;
    change(&mut config.session);
    Sim::new(1, config, Contest::default, play)
}

/// Adds a player, and waits until it is in or has been refused.
fn join(sim: &mut Sim<Contest>, name: &str, options: &Options) -> PeerId {
    let peer = sim.join_with(path(), options.clone().player_data(name));
    until(sim, secs(5), |sim| sim[peer].client().roster().is_some() || !sim[peer].is_active());
    peer
}

/// The first `N` of [`NAMES`] join one after another.
fn gather<const N: usize>(sim: &mut Sim<Contest>, options: &Options) -> [PeerId; N] {
    let peers = std::array::from_fn(|index| join(sim, NAMES[index], options));
    sim.run(Duration::from_millis(200));
    peers
}

/// A full session of `N` players that has been playing for a while.
fn playing<const N: usize>(
    pacing: Pacing,
    options: Options,
    change: impl FnOnce(&mut SessionConfig),
) -> (Sim<Contest>, [PeerId; N]) {
    let mut sim = relay(pacing, change);
    let peers = gather(&mut sim, &options.players(N));
    sim.run(secs(3));
    (sim, peers)
}

#[track_caller]
fn until(
    sim: &mut Sim<Contest>,
    limit: Duration,
    is_done: impl FnMut(&Sim<Contest>) -> bool,
) -> Duration {
    sim.run_until(limit, is_done).unwrap_or_else(|| panic!("not done after {limit:?}: {sim:#?}"))
}

#[track_caller]
fn until_all(sim: &mut Sim<Contest>, peers: &[PeerId], phase: Phase, limit: Duration) -> Duration {
    until(sim, limit, |sim| peers.iter().all(|&peer| sim[peer].client().phase() == phase))
}

/// Each slot and its name, as this client's roster has them.
fn names(client: &Client<Contest>) -> Vec<(usize, String)> {
    client.roster().unwrap().players.iter().map(|it| (it.slot.index(), text(&it.data))).collect()
}

fn named<const N: usize>(slots: [(usize, &str); N]) -> Vec<(usize, String)> {
    slots.map(|(slot, name)| (slot, name.into())).into()
}

fn match_id(sim: &Sim<Contest>, peer: PeerId) -> MatchId {
    sim[peer].client().match_info().unwrap().id
}

fn replay(sim: &Sim<Contest>, id: MatchId) -> Replay {
    Replay::parse(sim.replay(id).unwrap()).unwrap()
}

/// Each end that a peer has seen.
fn ends(sim: &Sim<Contest>, peer: PeerId) -> Vec<(Frame, Option<Vec<u8>>)> {
    events(&sim[peer], |event| match event {
        Event::MatchEnded { frame, outcome, .. } => Some((*frame, outcome.clone())),
        _ => None,
    })
}

#[track_caller]
fn assert_denied(answer: Result<(), Denial>, reason: DenialReason, words: &str) {
    let denial = answer.unwrap_err();
    assert!(denial.reason == reason && denial.to_string().contains(words), "{denial}");
}
