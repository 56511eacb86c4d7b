//! A value that serde cannot read back without field names gives an error, and is not dropped silently.

use lockstep_client::{ByClone, Client, CommandError, Error, Game, Options, Slot, Step, SyncTest};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Tagged {
    #[default]
    Rest,
    Jump,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Idle;

impl Game for Idle {
    type Input = Tagged;
    type Command = Tagged;
    type Rollback = ByClone;

    fn advance(&mut self, _: &Step<'_, Self>) {}
}

#[test]
fn the_client_refuses_such_an_input_or_command_and_plays_on() {
    let mut client = Client::offline(Options::default()).unwrap();
    client.run_frames(&mut Idle, Tagged::Rest).unwrap();
    assert_eq!(client.send_command(&Tagged::Jump), Err(CommandError::Unreadable));
    for _ in 0..2 {
        let outcome = client.run_frames(&mut Idle, Tagged::Jump);
        assert!(matches!(outcome, Err(Error::InputUnreadable(_))), "{outcome:?}");
    }
    client.run_frames(&mut Idle, Tagged::Rest).unwrap();
}

#[test]
#[should_panic(expected = "the input cannot be read back")]
fn the_sync_test_fails_on_such_an_input() {
    let _ = SyncTest::new(1, 1).run(|| Idle, |it| it.hold(Slot::new(0), &Tagged::Jump));
}

#[test]
#[should_panic(expected = "the command cannot be read back")]
fn the_sync_test_fails_on_such_a_command() {
    let _ = SyncTest::new(1, 1).run(|| Idle, |it| it.send_command(Slot::new(0), &Tagged::Jump));
}
