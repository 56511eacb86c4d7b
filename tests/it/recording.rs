//! Any client can record a replay.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use lockstep_client::{Checksum, Frame, Game, Recording, State};
use lockstep_core::{Simulation, SlotInput};
use lockstep_proto::Adapter;
use lockstep_proto::replay::Replay;
use lockstep_testkit::{PeerId, Sim};
use lockstep_tests::{Tally, millis, players, secs};

use crate::story::*;

/// A file in memory, on a disk with room for so many bytes.
#[derive(Clone)]
struct File(Arc<Mutex<Vec<u8>>>, usize);

impl Write for File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut file = self.0.lock().unwrap();
        let len = bytes.len().min(self.1 - file.len());
        file.write(&bytes[..len])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) struct Tape(PeerId, Recording, File);

impl Tape {
    pub(crate) fn start(sim: &mut Sim<Tally>, peer: PeerId, room: usize) -> Self {
        let file = File(Arc::default(), room);
        Self(peer, sim[peer].client_mut().record(file.clone()).unwrap(), file)
    }

    /// Has the peer leave, and returns how the writing ended, and the file.
    pub(crate) fn stop(self, sim: &mut Sim<Tally>) -> (io::Result<()>, Vec<u8>) {
        let Self(peer, recording, file) = self;
        sim[peer].client_mut().leave();
        (recording.finish(), file.0.lock().unwrap().clone())
    }
}

/// Plays a replay, which must match all its checksums.
pub(crate) fn verify(file: &[u8]) -> Replay {
    let (replay, mismatches) = play_back(file);
    assert_eq!(mismatches, []);
    replay
}

/// Plays a replay that has checksums, and returns it with the frames at which they do not match.
fn play_back(file: &[u8]) -> (Replay, Vec<Frame>) {
    let replay = Replay::parse(file).unwrap();
    let (mut game, mut adapter) = (Tally::default(), Adapter::default());
    game.start(replay.match_info());
    replay.snapshot().into_iter().for_each(|state| game.read_state(state).unwrap());

    let history = replay.history().unwrap();
    let mut reader = history.reader(replay.first_frame());
    let mut row = vec![SlotInput::default(); replay.match_info().rules.players()];
    let (mut compared, mut mismatches) = (0, Vec::new());
    for frame in replay.first_frame().until(replay.end_frame()) {
        reader.read(history, frame + 1, |slot, _, input| row[slot.index()].clone_from(input));
        adapter.wrap(&mut game).advance(frame, &row);
        if let Some(recorded) = replay.checkpoints().iter().find(|it| it.frame == frame + 1) {
            let mut state = Vec::new();
            game.write_state(&mut state);
            mismatches.extend((Checksum::of(&state) != recorded.checksum).then_some(frame + 1));
            compared += 1;
        }
    }
    assert!(compared > 0);
    (replay, mismatches)
}

#[test]
fn players_and_spectators_record_a_whole_lossy_match_with_a_leave_a_reconnect_and_a_crash() {
    under_both_pacings(|pacing| {
        let (mut sim, [steady, flaky, quitter]) = players([40; 3], |session| {
            (session.pacing, session.snapshot_late_join) = (pacing, true);
            substitute(session);
        });
        sim.run(millis(200));
        let watcher = sim.spectate(path());
        let tapes = [watcher, flaky].map(|peer| Tape::start(&mut sim, peer, usize::MAX));
        sim[steady].set_conditions(path().loss_percent(10));
        sim.run(secs(3));
        sim[quitter].client_mut().leave();
        sim[flaky].set_conditions(path().cut());
        sim.run(secs(10));
        sim[flaky].set_conditions(path());
        sim.run(secs(5));
        sim.restart_relay();
        let midway = Tape::start(&mut sim, steady, usize::MAX);
        finish_with(&mut sim, [steady, flaky, watcher]);

        for tape in tapes.into_iter().chain([midway]) {
            let end = confirmed(&sim[tape.0]);
            let (outcome, file) = tape.stop(&mut sim);
            let replay = verify(&file);
            assert!(outcome.is_ok() && !replay.is_cut_short());
            assert!(replay.first_frame() == Frame::ZERO && replay.end_frame() >= end);
        }
        sim.check().unwrap();
    });
}

#[test]
fn a_late_joiners_replay_starts_from_a_state() {
    let (mut sim, _) = players([40; 2], |session| session.snapshot_late_join = true);
    sim.run(secs(10));
    let joiner = sim.spectate(path());
    let tape = Tape::start(&mut sim, joiner, usize::MAX);
    finish_with(&mut sim, [joiner]);
    let replay = verify(&tape.stop(&mut sim).1);
    assert!(!replay.is_cut_short() && replay.snapshot().is_some());
    assert!(replay.first_frame() > Frame(500) && replay.end_frame() >= confirmed(&sim[joiner]));
}

#[test]
fn a_healed_players_replay_is_whole_and_shows_where_it_had_diverged() {
    let (mut sim, [odd, ..]) = players([40; 3], |session| session.snapshot_late_join = true);
    let tape = Tape::start(&mut sim, odd, usize::MAX);
    sim.run(secs(4));
    diverge(&mut sim, odd);
    sim.run(secs(4));
    finish_with(&mut sim, [odd]);
    let (replay, mismatches) = play_back(&tape.stop(&mut sim).1);
    assert!(!replay.is_cut_short() && replay.end_frame() >= confirmed(&sim[odd]));
    assert_eq!(mismatches, [Frame(240)]);
}

#[test]
fn a_replay_that_a_snapshot_cuts_short_ends_in_an_error() {
    let (mut sim, [away, _]) = players([40; 2], |session| {
        (session.snapshot_late_join, session.history_limit_frames) = (true, 600);
        substitute(session);
    });
    let tape = Tape::start(&mut sim, away, usize::MAX);
    sim.run(secs(4));
    sim[away].freeze(secs(30));
    sim.run(secs(35));
    assert_eq!(count!(sim[away], lockstep_client::Event::ResumedFromSnapshot { .. }), 1);
    let (outcome, file) = tape.stop(&mut sim);
    assert!(verify(&file).is_cut_short());
    assert!(outcome.unwrap_err().to_string().contains("cut short"));
}

#[test]
fn a_full_disk_cuts_the_replay_short_and_not_the_match() {
    let (mut sim, peers) = players([40; 2], |_| {});
    let tape = Tape::start(&mut sim, peers[0], 1000);
    sim.run(secs(20));
    finish_with(&mut sim, peers);
    let (outcome, file) = tape.stop(&mut sim);
    let replay = verify(&file);
    assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::WriteZero);
    assert!(replay.is_cut_short() && replay.end_frame() < Frame(600));
}
