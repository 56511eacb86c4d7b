//! Replays under a restart, and under a disk that is slow or fails.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use lockstep_core::{Checkpoint, Checksum, Frame, Slot, SlotInput, Status};
use lockstep_proto::history::History;
use lockstep_proto::replay::Replay;
use tempfile::TempDir;

use super::*;

const ID: MatchId = MatchId(7);

/// 1,000 frames, whose inputs change at frame `fork`. Two such histories agree up to the lower
/// `fork`, and differ there.
fn history(fork: u32) -> History {
    let mut history = History::new(2);
    for frame in 0..1000_u32 {
        let input = SlotInput::new(Status::Present, &[frame as u8, (frame >= fork).into()]);
        Slot::all(2).for_each(|slot| history.push(slot, &input));
    }
    history
}

fn started() -> RelayEvent {
    RelayEvent::started(ID)
}

fn forked(fork: u32, from: u32, until: u32) -> RelayEvent {
    let (from, until) = (Frame(from), Frame(until));
    RelayEvent::Inputs { id: ID, until, excerpt: history(fork).excerpt(from, until) }
}

fn inputs(from: u32, until: u32) -> RelayEvent {
    forked(u32::MAX, from, until)
}

fn agreed(frame: u32) -> RelayEvent {
    RelayEvent::Agreed {
        id: ID,
        checkpoint: Checkpoint { frame: Frame(frame), checksum: Checksum(1) },
    }
}

fn ended() -> RelayEvent {
    RelayEvent::MatchEnded { id: ID, outcome: None }
}

struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// One run of a server whose disk does nothing until the end. Returns its failures.
    fn run_with_room(&self, bytes: usize, events: impl IntoIterator<Item = RelayEvent>) -> u64 {
        let failures = Arc::default();
        let (mut replays, queue, _) = Replays::new(bytes);
        events.into_iter().for_each(|event| replays.handle(event));
        drop(replays);
        Writer::new(self.0.path(), Arc::clone(&failures), bytes).run(&queue);
        failures.load(Ordering::Relaxed)
    }

    fn run(&self, events: impl IntoIterator<Item = RelayEvent>) -> u64 {
        self.run_with_room(MAX_QUEUED_BYTES, events)
    }

    fn path(&self, extension: &str) -> PathBuf {
        self.0.path().join(format!("{ID}.{extension}"))
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(self.path("replay")).unwrap()
    }

    fn replay(&self) -> Replay {
        Replay::parse(&self.bytes()).unwrap()
    }

    #[track_caller]
    fn assert_whole(&self, fork: u32, until: u32) {
        let replay = self.replay();
        assert!(!replay.is_cut_short());
        let recorded = replay.history().unwrap().excerpt(Frame::ZERO, Frame(1000));
        assert_eq!(recorded, history(fork).excerpt(Frame::ZERO, Frame(until)));
    }
}

/// A server whose writer does each job at once, and tries again only when told to.
struct Running {
    replays: Replays,
    queue: mpsc::Receiver<Job>,
    writer: Writer,
    failures: Arc<AtomicU64>,
}

impl Running {
    fn on(disk: &Disk, max_queued_bytes: usize) -> Self {
        let ((replays, queue, _), failures) = (Replays::new(max_queued_bytes), Arc::default());
        let writer = Writer::new(disk.0.path(), Arc::clone(&failures), max_queued_bytes / 2);
        Self { replays, queue, writer, failures }
    }

    fn record(&mut self, events: impl IntoIterator<Item = RelayEvent>) {
        for event in events {
            self.replays.handle(event);
            self.queue.try_iter().for_each(|job| self.writer.take(job));
        }
    }

    fn failures(&self) -> u64 {
        self.failures.load(Ordering::Relaxed)
    }
}

#[test]
fn a_replay_outlasts_an_error_at_any_point_also_after_a_restart() {
    let events = || [started(), forked(450, 256, 600), agreed(540), forked(450, 600, 700), ended()];
    for is_restart in [false, true] {
        let new_disk = || {
            let disk = Disk::new();
            if is_restart {
                disk.run([started(), inputs(0, 500), agreed(420)]);
            }
            disk
        };
        let sound = new_disk();
        sound.run(events());
        for before_error in 0..events().len() {
            let (disk, mut events) = (new_disk(), events().into_iter());
            let mut server = Running::on(&disk, MAX_QUEUED_BYTES);
            server.record(events.by_ref().take(before_error));

            // With a file in its directory's place, no replay can be read, written or renamed.
            let away = disk.0.path().with_extension("away");
            fs::rename(&disk.0, &away).unwrap();
            fs::write(&disk.0, "").unwrap();
            server.record(events);
            server.writer.retry();
            fs::remove_file(&disk.0).unwrap();
            fs::rename(&away, &disk.0).unwrap();
            server.writer.retry();

            assert_eq!((disk.bytes(), server.failures()), (sound.bytes(), 0));
            assert_eq!(server.replays.room.available_permits(), MAX_QUEUED_BYTES);
        }
    }
}

#[test]
fn the_part_of_a_record_that_fitted_on_a_full_disk_is_written_over() {
    let (disk, sound) = (Disk::new(), Disk::new());
    sound.run([started(), inputs(0, 10), inputs(10, 500), ended()]);
    let mut server = Running::on(&disk, MAX_QUEUED_BYTES);
    server.record([started(), inputs(0, 10)]);
    let fitted = disk.bytes().len() + 100;
    fs::remove_file(disk.path("replay")).unwrap();
    server.record([inputs(10, 500), ended()]);

    fs::write(disk.path("replay"), &sound.bytes()[..fitted]).unwrap();
    server.writer.retry();
    assert_eq!(disk.bytes(), sound.bytes());
}

#[test]
fn a_relay_that_a_match_has_left_does_not_write_over_the_one_that_has_taken_it_up() {
    let (disk, sound) = (Disk::new(), Disk::new());
    sound.run([started(), inputs(0, 10), inputs(10, 500), ended()]);
    let [mut left, mut taken] = [(); 2].map(|()| Running::on(&disk, MAX_QUEUED_BYTES));
    left.record([started(), inputs(0, 10)]);
    taken.record([started()]);
    left.record([inputs(10, 20)]);
    taken.record([inputs(0, 500)]);
    left.record([inputs(20, 30)]);
    taken.record([ended()]);
    assert_eq!((disk.bytes(), taken.failures()), (sound.bytes(), 0));
}

#[test]
fn a_file_that_never_recovers_is_given_up_at_the_memory_limit_and_costs_no_other() {
    const ROOM: usize = 20_000;
    let (disk, stuck) = (Disk::new(), MatchId(8));
    fs::create_dir(disk.0.path().join(format!("{stuck}.replay"))).unwrap();
    let mut server = Running::on(&disk, ROOM);
    server.record([started(), RelayEvent::started(stuck)]);
    for from in (0..1000).step_by(10) {
        let more = RelayEvent::Inputs { id: stuck, until: Frame(from), excerpt: vec![0; 1000] };
        server.record([more, inputs(from, from + 10)]);
    }
    server.record([ended()]);

    disk.assert_whole(u32::MAX, 1000);
    assert_eq!((server.failures(), server.replays.room.available_permits()), (1, ROOM));
}

#[test]
fn a_file_above_the_size_limit_is_kept_aside_unread() {
    let disk = Disk::new();
    disk.run([started(), inputs(0, 10)]);
    fs::File::options().write(true).open(disk.path("replay")).unwrap().set_len(1 << 30).unwrap();
    assert_eq!(disk.run([started(), inputs(0, 30), ended()]), 0);
    disk.assert_whole(u32::MAX, 30);
    assert_eq!(disk.path("old1").metadata().unwrap().len(), 1 << 30);
}

#[test]
fn a_file_cut_at_any_byte_is_taken_up_again() {
    let disk = Disk::new();
    disk.run([started(), inputs(0, 5), agreed(5), inputs(5, 10)]);
    let before = disk.bytes();
    for cut in 0..=before.len() {
        fs::write(disk.path("replay"), &before[..cut]).unwrap();
        assert_eq!(disk.run([started(), inputs(0, 3), inputs(3, 20), inputs(20, 30), ended()]), 0);
        disk.assert_whole(u32::MAX, 30);
    }
    assert_eq!(fs::read_dir(&disk.0).unwrap().count(), 1);
}

#[test]
fn frames_that_the_file_has_are_not_written_twice() {
    let (restarted, unbroken) = (Disk::new(), Disk::new());
    restarted.run([started(), inputs(0, 500)]);
    restarted.run([started(), inputs(0, 256), inputs(256, 600), ended()]);
    unbroken.run([started(), inputs(0, 500), inputs(500, 600), ended()]);
    assert_eq!(restarted.bytes(), unbroken.bytes());
}

#[test]
fn frames_that_were_played_again_replace_the_old_ones_which_are_kept_aside() {
    let disk = Disk::new();
    disk.run([started(), inputs(0, 500), agreed(420), agreed(480)]);
    let before = disk.bytes();
    assert_eq!(disk.run([started(), forked(450, 256, 600), ended()]), 0);

    disk.assert_whole(450, 600);
    assert_eq!(disk.replay().checkpoints().iter().map(|it| it.frame.0).collect::<Vec<_>>(), [420]);
    assert_eq!(fs::read(disk.path("old1")).unwrap(), before);
}

#[test]
fn a_damaged_file_is_kept_aside() {
    let disk = Disk::new();
    fs::write(disk.path("replay"), "something else").unwrap();
    disk.run([started(), inputs(0, 30), ended()]);
    disk.assert_whole(u32::MAX, 30);
    assert_eq!(fs::read(disk.path("old1")).unwrap(), b"something else");
}

#[test]
fn a_finished_file_and_one_that_would_get_a_gap_stay_as_they_are() {
    for (last, resumed) in [(ended(), forked(0, 0, 50)), (agreed(30), inputs(256, 300))] {
        let disk = Disk::new();
        disk.run([started(), inputs(0, 30), last]);
        let before = disk.bytes();
        assert_eq!(disk.run([started(), resumed, ended()]), 1);
        assert_eq!(disk.bytes(), before);
    }
}

#[test]
fn a_slow_disk_cuts_the_replay_short_and_leaves_no_gap() {
    let disk = Disk::new();
    let events = [started(), inputs(0, 10), inputs(10, 990), inputs(990, 1000), ended()];
    assert_eq!(disk.run_with_room(2000, events), 1);
    assert!(disk.replay().is_cut_short());
    assert_eq!(disk.replay().end_frame(), Frame(10));
}

#[test]
fn a_failing_disk_counts_once_for_a_match() {
    let disk = Disk::new();
    fs::create_dir(disk.path("replay")).unwrap();
    assert_eq!(disk.run([started(), inputs(0, 10), agreed(10), ended()]), 1);
}
