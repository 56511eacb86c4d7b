//! A session's limits, each reached and exceeded by a client that ignores the rules.

use lockstep_client::{Checkpoint, Checksum, Entry, Frame, Options, RefusalReason as Why, Status};
use lockstep_core::SlotInput;
use lockstep_proto::wire::{Parcel, Rest, ToClient, ToRelay, compress};
use lockstep_server::{SessionConfig, SessionPhase};
use lockstep_tests::rig::{KEY, Raw, Rig, batch, join_request, resume_request, spectate_request};
use lockstep_tests::{millis, players, secs};

use crate::relay_limits::{commands, play_neutral, solo};

/// Why a player who does `act` beside an honest one is expelled, if it is. The honest one must come
/// to no harm, and play on at full speed once the other is out.
#[track_caller]
fn verdict(change: fn(&mut SessionConfig), act: impl FnOnce(&mut Raw)) -> Option<Why> {
    let mut rig = Rig::new(|config| change(&mut config.session));
    rig.enter(Entry::Join(KEY), Options::default());
    let player = rig.request(&join_request(KEY, 1));
    rig[player].send(&ToRelay::Ready);
    rig.run(millis(100));
    act(&mut rig[player]);
    rig.run(secs(2));
    let (refusal, honest) = (rig[player].refusal(), &rig.honest[0]);
    assert!(honest.error.is_none(), "{honest:?}");
    assert!(honest.client.confirmed_frame() > Frame(if refusal.is_some() { 80 } else { 0 }));
    refusal
}

fn neutral(frames: usize) -> Vec<SlotInput> {
    vec![SlotInput::default(); frames]
}

#[test]
fn max_key_length_counts_bytes() {
    let mut rig = Rig::new(|config| config.session.max_key_length = 6);
    let joiners = ["☃☃", "☃☃a"].map(|key| rig.request(&join_request(key, 1)));
    let watcher = rig.request(&spectate_request("☃☃a", Frame::ZERO));
    assert_eq!(joiners.map(|id| rig[id].refusal()), [None, Some(Why::KeyTooLong)]);
    assert_eq!(rig[watcher].refusal(), Some(Why::KeyTooLong));
}

#[test]
fn max_batch_frames() {
    let send = |n| verdict(|it| it.max_batch_frames = 40, |raw| raw.send_inputs(0, &neutral(n)));
    assert_eq!([40, 41].map(send), [None, Some(Why::BatchTooLarge)]);
}

#[test]
fn max_input_bytes() {
    let input = |bytes| [SlotInput::new(Status::Present, &vec![1; bytes])];
    let send = |n| verdict(|it| it.max_input_bytes = 20, |raw| raw.send_inputs(0, &input(n)));
    assert_eq!([20, 21].map(send), [None, Some(Why::InputTooLarge)]);
}

#[test]
fn max_frames_ahead() {
    let send = |n| verdict(|it| it.max_frames_ahead = 32, |raw| raw.send_inputs(0, &neutral(n)));
    assert_eq!([32, 33].map(send), [None, Some(Why::FrameOutOfRange)]);
}

#[test]
fn a_player_alone_cannot_outrun_the_clock() {
    let (mut rig, player) = solo(|config| config.session.max_frames_ahead = 64);
    (0..100).for_each(|number| rig[player].send_inputs(number * 64, &neutral(64)));
    rig.run(millis(100));
    assert_eq!(rig[player].refusal(), Some(Why::FrameOutOfRange));
}

#[test]
fn ancient_and_far_future_frames_are_refused() {
    let go_on_at = |frame| {
        let act = |raw: &mut Raw| {
            raw.send_inputs(0, &neutral(10));
            raw.send_inputs(frame, &neutral(1));
        };
        verdict(|_| {}, act)
    };
    assert_eq!(go_on_at(10), None);
    assert_eq!([0, 9, 11, 1 << 31, u32::MAX].map(go_on_at), [Some(Why::FrameOutOfRange); 5]);
}

#[test]
fn max_command_bytes() {
    let input = |bytes| [commands(0, 1, bytes)];
    let send = |n| verdict(|it| it.max_command_bytes = 5000, |raw| raw.send_inputs(0, &input(n)));
    assert_eq!([5000, 5001].map(send), [None, Some(Why::CommandTooLarge)]);
}

/// A second's worth of commands at once, and `more` a second later.
fn two_bursts(count: u32, bytes: usize, more: SlotInput) -> Vec<SlotInput> {
    [vec![commands(0, count, bytes)], neutral(59), vec![more]].concat()
}

#[test]
fn max_commands_per_second() {
    let send = |count| {
        let inputs = two_bursts(10, 0, commands(10, count, 0));
        verdict(|it| it.max_commands_per_second = 10, |raw| raw.send_inputs(0, &inputs))
    };
    assert_eq!([10, 11].map(send), [None, Some(Why::TooManyCommands)]);
}

#[test]
fn max_command_bytes_per_second() {
    let send = |bytes| {
        let mut more = commands(2, 1, 5000);
        more.push_command(lockstep_core::CommandId(3), &vec![0; bytes]);
        let inputs = two_bursts(2, 5000, more);
        verdict(|it| it.max_command_bytes_per_second = 10_000, |raw| raw.send_inputs(0, &inputs))
    };
    assert_eq!([5000, 5001].map(send), [None, Some(Why::TooManyCommands)]);
}

#[test]
fn a_message_that_makes_no_sense_expels_only_its_sender() {
    let acts: [fn(&mut Raw); 5] = [
        |raw| raw.send(&ToRelay::Inputs { batch: Rest(&batch(&neutral(1))) }),
        |raw| raw.send_inputs(0, &[SlotInput::new(Status::Gone, &[])]),
        |raw| raw.send(&join_request("another", 2)),
        |raw| raw.send_bytes(&[3]),
        |raw| raw.send_bytes(&[]),
    ];
    assert_eq!(acts.map(|act| verdict(|_| {}, act)), [Some(Why::Malformed); 5]);
}

#[test]
fn a_spectator_that_sends_inputs_or_checksums_is_expelled() {
    let (mut rig, player) = solo(|_| {});
    let checkpoint = Checkpoint { frame: Frame(60), checksum: Checksum(1) };
    for message in [ToRelay::Inputs { batch: Rest(&[]) }, ToRelay::Checksum { checkpoint }] {
        let watcher = rig.request(&spectate_request(KEY, Frame::ZERO));
        rig[watcher].send(&message);
        rig.run(millis(100));
        assert_eq!([watcher, player].map(|id| rig[id].refusal()), [Some(Why::Malformed), None]);
    }
}

#[test]
fn history_limit_frames() {
    let (mut rig, player) = solo(|config| config.session.history_limit_frames = 100);
    play_neutral(&mut rig, player, 600);
    let watchers = [500, 499].map(|from| rig.request(&spectate_request(KEY, Frame(from))));
    assert_eq!(watchers.map(|id| rig[id].refusal()), [None, Some(Why::HistoryUnavailable)]);
}

#[test]
fn seat_hold_ms() {
    for (away, expected) in [(4999, None), (5050, Some(Why::SeatReleased))] {
        let (mut rig, player) = solo(|config| config.session.seat_hold_ms = 5000);
        let token = rig[player].token().unwrap();
        rig.hang_up(player);
        rig.run(millis(away));
        let returner = rig.request(&resume_request(&token, Frame::ZERO));
        assert_eq!(rig[returner].refusal(), expected);
    }
}

#[test]
fn recovery_wait_ms() {
    let (mut sim, [_, dead]) = players([40; 2], |session| session.recovery_wait_ms = 4000);
    sim.run(secs(2));
    sim[dead].kill();
    sim.restart_relay();
    let phase = |sim: &lockstep_testkit::Sim<_>| Some(sim.relay()?.sessions().next()?.phase);
    sim.run_until(secs(1), |sim| phase(sim).is_some()).unwrap();
    sim.run(millis(3980));
    assert_eq!(phase(&sim), Some(SessionPhase::Recovering));
    sim.run(millis(80));
    assert_eq!(phase(&sim), Some(SessionPhase::Running));
    sim.check().unwrap();
}

/// Whether a joiner is sent a snapshot, when the donor has voted for `claimed`, and after `wait_ms`
/// uploads `state`. The limit is 100,000 bytes, and the timeout a second.
fn is_passed_on(claimed: &[u8], state: &[u8], wait_ms: u64) -> bool {
    let (mut rig, donor) = solo(|config| {
        let session = &mut config.session;
        (session.max_snapshot_bytes, session.snapshot_timeout_ms) = (100_000, 1000);
        session.snapshot_late_join = true;
    });
    play_neutral(&mut rig, donor, 60);
    let (frame, checksum) = (Frame(60), Checksum::of(claimed));
    rig[donor].send(&ToRelay::Checksum { checkpoint: Checkpoint { frame, checksum } });
    rig.request(&spectate_request(KEY, Frame::ZERO));
    while !rig[donor].messages().any(|message| message == ToClient::SendState { frame }) {
        assert!(rig.now.as_micros() < 2_000_000, "the donor is never asked");
        rig.run(millis(1));
    }
    rig.run(millis(wait_ms));
    let parcel = Parcel::State { frame, state: Rest(&compress(state)) }.to_vec();
    rig[donor].link.as_mut().unwrap().start_transfer(&parcel, 1024);
    rig.run(secs(1));
    rig.relay.stats().snapshots == 1
}

#[test]
fn max_snapshot_bytes_count_after_decompression() {
    let donate = |bytes| is_passed_on(&vec![0; bytes], &vec![0; bytes], 0);
    assert_eq!([100_000, 100_001, 10_000_000].map(donate), [true, false, false]);
}

#[test]
fn snapshot_timeout_ms() {
    assert_eq!([990, 1050].map(|wait| is_passed_on(b"state", b"state", wait)), [true, false]);
}

#[test]
fn a_state_that_is_not_the_agreed_one_reaches_nobody() {
    assert!(!is_passed_on(b"state", b"other", 0));
}
