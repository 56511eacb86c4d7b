//! The last seconds of a match are played again while it goes on.

use lockstep_client::{Client, Frame, Options, PlaybackError};
use lockstep_tests::{Tally, players, secs, sim};

use crate::story::*;

/// Plays the last `seconds` to their end, and returns their first frame, their last and the state there.
fn replay(client: &Client<Tally>, seconds: u64) -> (Frame, Frame, Tally) {
    let mut game = Tally::default();
    let mut playback = client.instant_replay(&mut game, secs(seconds)).unwrap();
    let first = playback.frame();
    while playback.step(&mut game).unwrap() {}
    (first, playback.frame(), game)
}

#[test]
fn it_ends_on_the_confirmed_state_and_leaves_the_match_alone() {
    under_both_pacings(|pacing| {
        let (mut sim, peers @ [first, _]) = players([100; 2], |session| session.pacing = pacing);
        for wait in [2, 20] {
            sim.run(secs(wait));
            let (start, end, game) = replay(sim[first].client(), 4);
            let length = pacing.default_rate().frames_in(secs(4));
            assert_eq!((start, end), (confirmed(&sim[first]) - length, confirmed(&sim[first])));
            let mut state = Vec::new();
            lockstep_client::State::write_state(&game, &mut state);
            assert_eq!(state, sim[first].save().unwrap().state());
        }
        finish_with(&mut sim, peers);
    });
}

#[test]
fn it_goes_back_as_far_as_the_option_says() {
    let mut sim = sim(1, |_| {});
    let usual = sim.join(path());
    let long = sim.join_with(path(), Options::default().instant_replay(secs(20)));
    sim.run(secs(40));
    for (peer, frames) in [(usual, 360), (long, 1200)] {
        let (start, end, _) = replay(sim[peer].client(), 30);
        assert_eq!(end.since(start), frames);
    }
}

#[test]
fn a_late_spectator_can_replay_what_it_has_seen() {
    let (mut sim, _) = players([40; 2], |session| session.snapshot_late_join = true);
    sim.run(secs(30));
    let watcher = sim.spectate(path());
    until_running(&mut sim, watcher, secs(3));
    let (start, end, game) = replay(sim[watcher].client(), 5);
    assert!(start > Frame(1600) && start < end);
    assert_eq!(game.mix, sim[watcher].game().mix);
}

#[test]
fn without_a_recent_state_it_says_so() {
    let (mut sim, [first, _]) = players([40; 2], |session| session.checksum_interval_frames = 0);
    for wait in [0, 10] {
        sim.run(secs(wait));
        let outcome = sim[first].client().instant_replay(&mut Tally::default(), secs(3));
        assert_eq!(outcome.unwrap_err(), PlaybackError::NothingToReplay);
    }
}
