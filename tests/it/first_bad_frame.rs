//! After a desync the clients find the first frame that differs, and two players can be healed.

use std::cell::Cell;
use std::marker::PhantomData;

use lockstep_client::{
    ByClone, DesyncFinding, DesyncReport, DesyncReportError, Event, Frame, Game, NoRollback,
    Options, Pacing, Playback, Rollback, Step,
};
use lockstep_server::{Config, SessionConfig, TieBreaker};
use lockstep_testkit::{Peer, PeerId, Sim};
use lockstep_tests::{events, millis, secs};
use serde::{Deserialize, Serialize};

use crate::story::*;

/// A report of the first test's desync, in version 1 of the format.
const FIXTURE: &[u8] = include_bytes!("../fixtures/v1.desync");

/// A row of tiles, in which each tile stirs the next. So a fault in one soon spreads to all.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Row<R> {
    tiles: [u32; 16],
    /// On one machine, this frame goes wrong whenever it is run.
    #[serde(skip)]
    bad_frame: Option<Frame>,
    #[serde(skip)]
    rollback: PhantomData<R>,
}

impl<R> Default for Row<R> {
    fn default() -> Self {
        Self { tiles: [0; 16], bad_frame: None, rollback: PhantomData }
    }
}

impl<R> Clone for Row<R> {
    fn clone(&self) -> Self {
        Self { tiles: self.tiles, bad_frame: self.bad_frame, rollback: PhantomData }
    }
}

impl<R: Rollback<Self>> Game for Row<R> {
    type Input = u8;
    type Command = ();
    type Rollback = R;

    fn advance(&mut self, step: &Step<'_, Self>) {
        let before = self.tiles;
        for (index, tile) in self.tiles.iter_mut().enumerate() {
            *tile = tile.wrapping_add(before[(index + 15) % 16].rotate_left(3));
        }
        self.tiles[0] ^= step.inputs().iter().map(|&it| u32::from(it)).sum::<u32>();
        self.tiles[7] ^= u32::from(self.bad_frame == Some(step.frame()));
    }

    /// Without copies, the frames run again from bytes.
    fn keep_from(&mut self, old: &mut Self) {
        self.bad_frame = old.bad_frame.filter(|_| !R::ENABLED);
    }
}

/// `N` players. The last has a bug on `bad_frame`, if there is one.
fn match_of<R: Rollback<Row<R>> + 'static, const N: usize>(
    bad_frame: Option<u32>,
    change: impl FnOnce(&mut SessionConfig),
) -> (Sim<Row<R>>, [PeerId; N]) {
    let mut config = Config::default();
    config.session.players_per_session = N as u8;
    change(&mut config.session);
    let made = Cell::new(0);
    let new_game = move || {
        let is_last = made.replace(made.get() + 1) == N - 1;
        Row { bad_frame: bad_frame.filter(|_| is_last).map(Frame), ..Row::default() }
    };
    let mut sim = Sim::new(1, config, new_game, |turn| turn.rng().below(3) as u8);
    let peers = [(); N].map(|()| {
        sim.run(millis(200));
        sim.join_with(path(), Options::default().trace_desyncs(true))
    });
    sim[peers[N - 1]].corrupt(|_| {});
    (sim, peers)
}

#[track_caller]
fn report<G: Game>(peer: &Peer<G>) -> DesyncReport {
    let reports = events(peer, |event| match event {
        Event::DesyncReport { report, .. } => Some(report.clone()),
        _ => None,
    });
    reports.into_iter().next().unwrap_or_else(|| panic!("{:?}", peer.events()))
}

fn finds_it<R: Rollback<Row<R>> + 'static, const N: usize>(
    bad_frame: u32,
    change: impl FnOnce(&mut SessionConfig),
) -> DesyncReport {
    let (mut sim, peers) = match_of::<R, N>(Some(bad_frame), change);
    // So the frames take several calls to run again.
    for peer in peers {
        sim[peer].set_frame_cost(millis(1));
    }
    sim.run(secs(8));
    let (sound, odd) = (report(&sim[peers[0]]), report(&sim[peers[N - 1]]));
    for report in [&sound, &odd] {
        assert_eq!(
            (report.finding, report.frame),
            (DesyncFinding::FirstDifference, Frame(bad_frame + 1))
        );
        assert_eq!(report.checksum_frame, Frame((bad_frame + 1).next_multiple_of(60)));
        let paths: Vec<_> = report.differences::<Row<R>>().into_iter().map(|it| it.path).collect();
        assert_eq!(paths, ["tiles[7]"]);
    }
    assert_eq!((&sound.ours, &sound.theirs), (&odd.theirs, &odd.ours));
    finish_with(&mut sim, [peers[0]]);
    sound
}

#[test]
fn both_sides_are_told_the_first_frame_and_its_one_field() {
    under_both_pacings(|pacing| {
        for bad_frame in [0, 31, 119, 120, 203] {
            finds_it::<NoRollback, 2>(bad_frame, |session| session.pacing = pacing);
        }
    });
    for bad_frame in [0, 31, 119, 120, 203] {
        finds_it::<ByClone, 2>(bad_frame, |_| {});
    }
}

#[test]
fn a_blamed_player_finds_it_although_it_has_been_healed_meanwhile() {
    for snapshots in [true, false] {
        finds_it::<ByClone, 3>(203, |session| session.snapshot_late_join = snapshots);
    }
}

#[test]
fn a_fault_that_does_not_come_back_is_said_not_to() {
    let (mut sim, [sound, odd]) = match_of::<NoRollback, 2>(None, |_| {});
    sim.run(secs(3));
    sim[odd].corrupt(|game| game.tiles[7] ^= 1);
    sim.run(secs(4));
    for report in [sound, odd].map(|peer| report(&sim[peer])) {
        assert!(
            matches!(report.finding, DesyncFinding::Unrepeated { slots, .. } if slots == sim[odd].client().slots())
        );
        assert_eq!(report.frame, report.checksum_frame);
        assert!(report.summary::<Row<NoRollback>>().contains("did not come back"));
    }
}

#[test]
fn a_game_that_stops_running_frames_still_gets_a_report_for_the_checksum() {
    let (mut sim, [sound, odd]) = match_of::<ByClone, 2>(Some(100), |_| {});
    sim.run_until(secs(5), |sim| confirmed(&sim[odd]) >= Frame(120)).unwrap();
    sim[odd].set_runs_frames(false);
    sim.run(secs(17));
    for report in [sound, odd].map(|peer| report(&sim[peer])) {
        assert_eq!((report.finding, report.frame), (DesyncFinding::Untraced, Frame(120)));
    }
}

#[test]
fn a_saved_report_opens_with_both_states_and_the_inputs_that_lead_to_ours() {
    let report = finds_it::<ByClone, 2>(203, |_| {});
    assert_eq!(DesyncReport::parse(&report.to_bytes()).as_ref(), Ok(&report));

    let report = DesyncReport::parse(FIXTURE).unwrap();
    let summary = report.summary::<Row<ByClone>>();
    assert!(summary.contains("frame 203 went wrong") && summary.contains("tiles[7]"), "{summary}");
    for (bad_frame, state) in [(None, &report.ours), (Some(Frame(203)), &report.theirs)] {
        let mut game = Row::<NoRollback> { bad_frame, ..Row::default() };
        let mut playback = Playback::new(report.replay().unwrap(), &mut game).unwrap();
        assert_eq!(playback.frame(), Frame(180));
        playback.seek(&mut game, report.frame).unwrap();
        let mut written = Vec::new();
        lockstep_client::State::write_state(&game, &mut written);
        assert_eq!(&written, state);
    }
}

#[test]
fn a_damaged_report_is_refused_with_its_cause() {
    assert_eq!(DesyncReport::parse(b"LKSTPSAV"), Err(DesyncReportError::NotAReport));
    let newer = [&FIXTURE[..8], &[2, 0], &FIXTURE[10..]].concat();
    assert_eq!(DesyncReport::parse(&newer), Err(DesyncReportError::NewerVersion(2)));
    for at in 10..FIXTURE.len() {
        let mut changed = FIXTURE.to_vec();
        changed[at] ^= 1;
        for file in [&changed, &FIXTURE[..at]] {
            assert_eq!(DesyncReport::parse(file), Err(DesyncReportError::Damaged));
        }
    }
}

#[test]
fn with_a_tie_breaker_the_second_of_two_players_is_healed_from_the_first() {
    let (mut sim, peers @ [host, odd]) =
        match_of::<ByClone, 2>(Some(100), |it| it.tie_breaker = TieBreaker::Host);
    sim.run(secs(10));
    let odd_slots = sim[odd].client().slots();
    assert_eq!(count!(sim[host], Event::Desync { blamed, .. } if *blamed == odd_slots), 1);
    assert_eq!(count!(sim[odd], Event::ResumedFromSnapshot { .. }), 1);
    let [ours, theirs] = peers.map(|peer| sim[peer].client().monitor().last_checkpoint);
    assert_eq!(ours, theirs);
    finish_with(&mut sim, peers);
}

#[test]
fn without_one_a_resync_that_changes_nothing_says_that_it_has_failed() {
    let (mut sim, peers @ [sound, odd]) = match_of::<NoRollback, 2>(Some(100), |_| {});
    sim.run(secs(5));
    sim[odd].client_mut().resync();
    sim.run(secs(5));
    assert_eq!(count!(sim[odd], Event::ResumedFromStart), 1);
    assert_eq!([sound, odd].map(|peer| count!(sim[peer], Event::ResyncFailed)), [0, 1]);
    finish_with(&mut sim, peers);
}

#[test]
fn by_default_a_game_that_keeps_no_copies_is_not_read_from_bytes() {
    let mut config = Config::default();
    config.session.pacing = Pacing::RunAhead;
    let made = Cell::new(0);
    let new_game = move || Row::<ByClone> {
        bad_frame: Some(Frame(100 + 1000 * made.replace(1))),
        ..Row::default()
    };
    let mut sim = Sim::new(1, config, new_game, |_| 0);
    let peers = [(); 2].map(|()| sim.join(path()));
    sim.run(secs(4));
    assert_eq!(peers.map(|peer| report(&sim[peer]).finding), [DesyncFinding::Untraced; 2]);
}

#[test]
fn every_player_of_the_minority_gets_a_report() {
    let (mut sim, peers @ [.., other, odd]) = match_of::<ByClone, 5>(Some(203), |_| {});
    sim[other].corrupt(|game| game.bad_frame = Some(Frame(203)));
    // So both wrong checksums are in before the majority is certain.
    sim[peers[0]].set_conditions(path().with_round_trip_ms(150));
    sim.run(secs(8));
    let mut frames = [other, odd].map(|peer| report(&sim[peer]).frame.0);
    frames.sort_unstable();
    assert_eq!(frames, [204, 240]);
    finish_with(&mut sim, [peers[0]]);
}
