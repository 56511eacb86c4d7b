//! The log of directives gives each one once, on its frame, and stays bounded.

use lockstep_core::run_ahead::RunAheadCommand;
use lockstep_core::{CommandId, Frame, Rate};
use lockstep_proto::wire::ToClient;
use lockstep_proto::{Directive, DirectiveLog};

fn command(id: u32, frame: u32, hz: u32) -> RunAheadCommand {
    let (id, frame, rate) = (CommandId(id), Frame(frame), Rate::new(hz));
    RunAheadCommand { id, frame, run_ahead_frames: 3, rate }
}

fn run_ahead(id: u32, frame: u32) -> Directive {
    Directive::RunAhead(command(id, frame, 60))
}

/// The frames of the directives that fall due by `frame`.
fn due(log: &mut DirectiveLog, frame: u32) -> Vec<u32> {
    std::iter::from_fn(|| log.next_due(Frame(frame))).map(|it| it.frame().0).collect()
}

#[test]
fn a_run_ahead_directive_travels_as_the_run_ahead_message() {
    let message = ToClient::RunAhead { command: command(4, 300, 60) };
    assert_eq!(run_ahead(4, 300).to_message().to_vec(), message.to_vec());
    assert_eq!(Directive::from_message(&message), Some(run_ahead(4, 300)));
    assert_eq!(Directive::from_message(&ToClient::CannotHeal), None);
}

#[test]
fn a_directive_falls_due_once_however_often_it_is_repeated() {
    let mut log = DirectiveLog::from_iter([run_ahead(0, 10), run_ahead(1, 20)]);
    assert_eq!([due(&mut log, 9), due(&mut log, 10)], [vec![], vec![10]]);

    log.push(run_ahead(0, 10));
    log.push(run_ahead(1, 20));
    assert_eq!([due(&mut log, 99), due(&mut log, 99)], [vec![20], vec![]]);
}

#[test]
fn an_id_that_a_restarted_relay_uses_again_is_a_new_directive() {
    let mut log = DirectiveLog::from_iter([run_ahead(0, 10), run_ahead(0, 30)]);
    assert_eq!(due(&mut log, 99), [10, 30]);
}

#[test]
fn a_log_keeps_the_newest_that_are_pending_and_the_last_four_that_were_applied() {
    let mut log: DirectiveLog = (0..2000).map(|n| run_ahead(n, n)).collect();
    assert_eq!(due(&mut log, 2000), Vec::from_iter(976..2000));
    assert_eq!(Vec::from_iter(log.iter().map(|it| it.frame().0)), [1996, 1997, 1998, 1999]);
}

#[test]
fn a_splice_has_each_directive_once_and_at_the_rate_of_the_session() {
    let slowest = DirectiveLog::from_iter([Directive::RunAhead(command(1, 20, 66))]);
    let other = DirectiveLog::from_iter([run_ahead(0, 10), run_ahead(1, 20)]);
    let spliced = DirectiveLog::splice([&slowest, &other]);
    let commands = spliced.run_ahead_commands().map(|it| (it.frame.0, it.rate.hz()));
    assert_eq!(Vec::from_iter(commands), [(10, 60), (20, 60)]);
}
