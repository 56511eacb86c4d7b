//! Local input on its way into the history.

use std::collections::VecDeque;

use lockstep_core::{
    CommandBudget, CommandError, CommandId, CommandLimits, Frame, Rate, SlotInput, Stamper,
};
use proptest::prelude::*;

const RATE: Rate = Rate::new(60);

fn stamper() -> Stamper {
    Stamper::new(CommandLimits::default(), RATE)
}

fn commands(stamper: &Stamper, frame: u32) -> Vec<(u32, &[u8])> {
    stamper.get(Frame(frame)).unwrap().commands().map(|(id, bytes)| (id.0, bytes)).collect()
}

/// Publishes stamps: commands only in order, and each within the budget.
struct Relay {
    end: Frame,
    next_command: CommandId,
    budget: CommandBudget,
    published: Vec<Vec<u8>>,
}

impl Relay {
    fn publish(&mut self, stamp: Option<&SlotInput>) {
        for (id, command) in stamp.into_iter().flat_map(SlotInput::commands) {
            if id == self.next_command {
                assert!(self.budget.spend(self.end, command.len()), "the budgets disagree");
                self.published.push(command.into());
                self.next_command = id + 1;
            }
        }
        self.end += 1;
    }
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    /// Each frame has a delay, the sizes of new commands, and whether the relay substitutes it.
    #[test]
    fn every_command_is_published_once_and_in_order(
        first_id in prop_oneof![Just(0), Just(u32::MAX - 5)],
        ack_lag in 0..12usize,
        frames in prop::collection::vec(
            (
                prop::option::weighted(0.05, 0..12u32),
                prop::collection::vec(prop_oneof![20 => 4..10usize, 1 => 4..8192usize], 0..4),
                prop::bool::weighted(0.1),
            ),
            1..200,
        ),
    ) {
        let (mut stamper, mut delay, mut sent) = (stamper(), 2, Vec::new());
        let budget = CommandBudget::new(CommandLimits::default(), RATE);
        let mut relay = Relay { end: Frame::ZERO, next_command: CommandId(first_id), budget, published: Vec::new() };
        stamper.acknowledge(relay.end, relay.next_command);
        let mut acks = VecDeque::new();
        let calm = std::iter::repeat_n((None, Vec::new(), false), 1500);
        for (frame, (new_delay, sizes, substituted)) in (0..).zip(frames.into_iter().chain(calm)) {
            delay = new_delay.unwrap_or(delay);
            for len in sizes {
                sent.push([&(sent.len() as u32).to_le_bytes()[..], &vec![0; len - 4]].concat());
                stamper.queue_command(sent.last().unwrap()).unwrap();
            }
            stamper.stamp(Frame(frame), delay, b"held");
            let stamp = stamper.get(Frame(frame)).expect("the timeline has no hole");
            relay.publish((!substituted).then_some(stamp));
            acks.push_back((relay.end, relay.next_command));
            if acks.len() > ack_lag && let Some((end, next_command)) = acks.pop_front() {
                stamper.acknowledge(end, next_command);
            }
        }
        prop_assert!(relay.published == sent);
    }
}

#[test]
fn a_growing_delay_fills_the_gap_and_a_shrinking_one_gathers_commands() {
    let mut stamper = stamper();
    for (frame, delay) in (0..).zip([2, 2, 8, 8, 1, 1, 1, 1, 1, 1, 1, 1, 1]) {
        stamper.queue_command(&[frame]).unwrap();
        assert_eq!(stamper.stamp(Frame(frame.into()), delay, &[frame]), !(4..=10).contains(&frame));
    }
    let stamps = || (0..14).map(|frame| stamper.get(Frame(frame)).unwrap());
    let held: Vec<_> = stamps().map(|stamp| stamp.held()[0]).collect();
    assert_eq!(held, [0, 0, 0, 1, 2, 2, 2, 2, 2, 2, 2, 3, 11, 12]);
    let counts: Vec<_> = stamps().map(|stamp| stamp.commands().count()).collect();
    assert_eq!(counts, [0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 8, 1]);
    assert!(stamps().flat_map(SlotInput::commands).all(|(id, bytes)| bytes == [id.0 as u8]));
}

#[test]
fn commands_queued_before_a_seat_is_taken_over_follow_the_earlier_holders() {
    let mut stamper = stamper();
    [b"a", b"b", b"c"].into_iter().for_each(|it| stamper.queue_command(it).unwrap());
    stamper.acknowledge(Frame(100), CommandId(2));
    stamper.stamp(Frame(100), 0, &[]);
    assert_eq!(commands(&stamper, 100), [(2, &b"a"[..]), (3, b"b"), (4, b"c")]);
}

#[test]
fn after_a_withdrawal_only_unpublished_commands_are_stamped_again() {
    let mut stamper = stamper();
    for (frame, command) in [(10, b"a"), (11, b"b")] {
        stamper.queue_command(command).unwrap();
        stamper.stamp(Frame(frame), 0, &[]);
    }
    stamper.withdraw();
    stamper.acknowledge(Frame(11), CommandId(1));
    stamper.stamp(Frame(11), 0, &[]);
    assert_eq!(commands(&stamper, 11), [(1, &b"b"[..])]);
}

#[test]
fn a_command_is_taken_whole_or_refused_when_it_is_submitted() {
    let mut stamper = stamper();
    [0, 1, 5000].into_iter().for_each(|len| stamper.queue_command(&vec![1; len]).unwrap());
    let refused = stamper.queue_command(&vec![1; 200_000]);
    assert!(matches!(refused, Err(CommandError::TooLarge { bytes: 200_000, limit: 8192, .. })));
    stamper.stamp(Frame(0), 0, &[]);
    assert_eq!(commands(&stamper, 0), [(0, &[][..]), (1, &[1]), (2, &[1; 5000])]);

    (3..Stamper::MAX_QUEUED_COMMANDS).for_each(|_| stamper.queue_command(&[]).unwrap());
    assert_eq!(stamper.queue_command(&[]), Err(CommandError::QueueFull));
}

#[test]
fn a_budget_holds_a_second_and_refills_at_its_rate() {
    for (len, per_second) in [(0, 256), (1024, 16)] {
        let mut budget = CommandBudget::new(CommandLimits::default(), RATE);
        let mut spend_all = |frame| (0..).take_while(|_| budget.spend(Frame(frame), len)).count();
        assert_eq!(spend_all(0), per_second);
        assert_eq!((1..=600).map(&mut spend_all).sum::<usize>(), 10 * per_second);
        assert_eq!(spend_all(u32::MAX), per_second);
    }
}

#[test]
fn a_command_that_was_sent_late_is_left_to_the_relay_and_one_that_was_not_sent_is_stamped_again() {
    let mut stamper = stamper();
    for (frame, command) in [(0, b"sent"), (1, b"kept")] {
        stamper.queue_command(command).unwrap();
        stamper.stamp(Frame(frame), 0, &[]);
    }
    stamper.acknowledge_with_late(Frame(5), CommandId(0), Frame(1));
    stamper.stamp(Frame(5), 0, &[]);
    assert_eq!(commands(&stamper, 5), [(1, &b"kept"[..])]);
}

#[test]
fn published_commands_that_the_history_has_lost_are_stamped_again_in_their_order() {
    let mut stamper = stamper();
    for command in [b"a", b"b", b"c"] {
        stamper.queue_command(command).unwrap();
    }
    stamper.stamp(Frame(0), 0, &[]);
    stamper.acknowledge(Frame(1), CommandId(3));
    stamper.queue_command(b"d").unwrap();

    stamper.withdraw();
    stamper.acknowledge(Frame(9), CommandId(1));
    stamper.stamp(Frame(9), 0, &[]);
    assert_eq!(commands(&stamper, 9), [(1, &b"b"[..]), (2, b"c"), (3, b"d")]);
}
