//! The referee, inline on virtual time.

use lockstep_client::{Entry, Event, Frame, Options, SlotSet};
use lockstep_proto::State;
use lockstep_server::{Checksum, Referee, RefereeError};

use crate::bench::Bench;
use crate::player::{Player, Sum, quick_config};

fn start(game: Sum) -> Bench {
    start_with(Referee::new(move |_| Some(game.clone())))
}

fn start_with(referee: Referee<Sum>) -> Bench {
    let mut config = quick_config();
    config.session.snapshot_late_join = true;
    let mut bench = Bench::refereed(config, referee);
    bench.enter(Entry::Join("arena"), Options::default());
    bench.enter(Entry::Join("arena"), Options::default());
    bench
}

fn play_to(bench: &mut Bench, frame: u32) {
    bench.run_until(|bench| bench.players.iter().all(|player| player.has_confirmed(frame)));
}

fn blamed(player: &Player) -> Option<SlotSet> {
    player.events.iter().find_map(|event| match event {
        Event::Desync { blamed, .. } => Some(*blamed),
        _ => None,
    })
}

#[test]
fn the_result_is_the_state_that_a_spectator_ends_on() {
    let mut bench = start(Sum::default());
    bench.enter(Entry::Spectate("arena"), Options::default());
    // Far enough for the referee to drop the start of its history.
    play_to(&mut bench, 700);
    bench.players[..2].iter_mut().for_each(|player| player.client.leave());
    bench.run_until(|bench| bench.players.iter().all(Player::has_ended));

    let [result] = &bench.results[..] else { panic!("{:?}", bench.results) };
    assert_eq!(result.state.as_ref(), Ok(&bench.players[2].game));
    assert_eq!(
        (result.setup.session_key.as_str(), result.frame),
        ("arena", bench.players[2].client.frame())
    );
}

#[test]
fn it_settles_a_desync_of_one_against_one() {
    for culprit in 0..2 {
        let mut bench = start(Sum::default());
        bench.players[culprit].game.diverges_at = Some(Frame(95));
        bench.run_until(|bench| blamed(&bench.players[0]).is_some());
        assert_eq!(blamed(&bench.players[0]), Some(bench.players[culprit].client.slots()));
    }
}

#[test]
fn it_donates_its_state_when_every_player_is_wrong() {
    let mut bench = start(Sum::default());
    bench.players.iter_mut().for_each(|player| player.game.diverges_at = Some(Frame(95)));
    bench.run_until(|bench| bench.players.iter().all(|player| blamed(player).is_some()));
    bench.players.iter_mut().for_each(|player| player.client.resync());
    play_to(&mut bench, 600);

    let info = bench.players[0].client.match_info().unwrap().clone();
    let mut oracle = Sum { frames: 600, hash: info.seed, ..Sum::default() };
    let history = bench.relay.history(info.id).unwrap();
    let mut inputs = vec![Vec::new(); 600];
    history.reader(Frame::ZERO).read(history, Frame(600), |_, frame, input| {
        inputs[frame.0 as usize].push(input.held().first().copied().unwrap_or(0));
    });
    for input in inputs.concat() {
        oracle.hash = oracle.hash.wrapping_mul(31).wrapping_add(input.into());
    }
    let mut state = Vec::new();
    oracle.write_state(&mut state);
    for player in &bench.players {
        assert!(player.events.iter().any(|it| matches!(it, Event::ResumedFromSnapshot { .. })));
        assert_eq!(player.checksums[&Frame(600)], Checksum::of(&state));
    }
}

#[test]
fn after_a_panic_the_match_goes_on_and_votes_without_it() {
    let mut bench = start(Sum { panics_at: Some(Frame(50)), ..Sum::default() });
    bench.players[1].game.diverges_at = Some(Frame(295));
    play_to(&mut bench, 330);

    assert_eq!(blamed(&bench.players[0]), Some(SlotSet::EMPTY), "the vote waited for nobody");
    let [result] = &bench.results[..] else { panic!("{:?}", bench.results) };
    assert_eq!((result.frame, &result.state), (Frame(50), &Err(RefereeError::Panicked)));
}

#[test]
fn a_declined_match_goes_on_without_a_referee_or_a_result() {
    let mut bench = start_with(Referee::new(|_| None));
    bench.players[1].game.diverges_at = Some(Frame(95));
    play_to(&mut bench, 130);
    assert_eq!(blamed(&bench.players[0]), Some(SlotSet::EMPTY), "the vote waited for nobody");

    bench.players.iter_mut().for_each(|player| player.client.leave());
    bench.run_until(|bench| bench.relay.stats().matches_ended == 1);
    assert!(bench.results.is_empty());
}
