//! Matches that start from a save or a custom map.

use std::sync::Arc;

use lockstep_client::{Entry, Error, Playback, RefusalReason, Save, SaveError, Who};
use lockstep_testkit::Rng;

use super::*;
use crate::story::{diverge_by, finish_with, refusal, under_both_pacings};

/// A game whose state has `bytes` that do not compress.
pub(super) fn padded(bytes: usize) -> Contest {
    let mut rng = Rng::new(1);
    let padding = Arc::new((0..bytes).map(|_| rng.below(256) as u8).collect());
    Contest { tally: Tally { padding, ..Tally::default() }, ..Contest::default() }
}

#[test]
fn a_large_match_is_saved_and_goes_on_through_another_relay_with_its_slots_and_rules() {
    under_both_pacings(|pacing| {
        let mut first = Sim::new(2, Config::default(), || padded(1 << 20), play);
        let options =
            Options::default().players(3).pacing(pacing).sim_rate_hz(30).settings("caves");
        let [ada, bo, _] = gather(&mut first, &options.pauses(Who::Anyone, 1, secs(60)));
        first.run(secs(3));
        first[ada].client_mut().pause().unwrap();
        first.run(secs(1));
        let save = Save::parse(&first[bo].save().unwrap().to_bytes()).unwrap();
        assert_eq!(save.frame(), first[ada].client().frame());

        let mut sim = relay(Pacing::Rollback, |_| {});
        let plain = Options::default();
        let cy = join(&mut sim, "Cy", &plain.clone().start_from(save.clone()));
        let [bo, ada] = ["Bo", "Ada"].map(|name| join(&mut sim, name, &plain));
        until_all(&mut sim, &[ada, bo, cy], Phase::Running, secs(10));
        assert_eq!(sim[ada].client().frame(), save.frame());
        assert_eq!(sim[ada].game().tally.mix, first[ada].game().tally.mix);
        let (old, new) =
            (first[ada].client().match_info().unwrap(), sim[ada].client().match_info().unwrap());
        assert_eq!((&old.rules, old.policy(), old.seed), (&new.rules, new.policy(), new.seed));

        sim.run(secs(2));
        sim.restart_relay();
        sim.run(secs(2));
        let (watcher, bo) = (sim.spectate(path()), sim.restart(bo));
        finish_with(&mut sim, [ada, bo, cy, watcher]);
        assert_eq!(sim[watcher].game().lineup(), [(0, "Ada"), (1, "Bo"), (2, "Cy")]);
        let mut game = Contest::default();
        let mut playback = Playback::new(replay(&sim, match_id(&sim, ada)), &mut game).unwrap();
        assert_eq!(playback.frame(), save.frame());
        assert!(playback.verify(&mut game).unwrap() > 0);
    });
}

#[test]
fn a_save_while_the_game_predicts_has_a_confirmed_state_and_leaves_the_game_alone() {
    let (mut sim, [ada, bo]) = playing(Pacing::Rollback, Options::default(), |_| {});
    sim[bo].set_conditions(path().with_round_trip_ms(200));
    sim.run(secs(2));
    let (before, frame) = (sim[ada].game().clone(), sim[ada].client().frame());
    let save = sim[ada].save().unwrap();
    assert!(save.frame() < frame && *sim[ada].game() == before);

    finish_with(&mut sim, [ada, bo]);
    let mut game = Contest::default();
    Playback::new(replay(&sim, match_id(&sim, ada)), &mut game)
        .unwrap()
        .seek(&mut game, save.frame())
        .unwrap();
    assert_eq!(Save::of(&game).state(), save.state());
}

#[test]
fn a_stranger_leaves_the_saves_slots_to_their_owners() {
    let mut first = relay(Pacing::Rollback, |_| {});
    let [ada, _] = gather(&mut first, &Options::default().players(3).lobby(true));
    assert!(matches!(first[ada].save(), Err(SaveError::NoState)));
    first[ada].client_mut().start_match().unwrap();
    first.run(secs(2));

    let mut sim = relay(Pacing::Rollback, |_| {});
    let options = Options::default().start_from(first[ada].save().unwrap());
    let [di, ..] = ["Di", "Bo", "Ada"].map(|name| join(&mut sim, name, &options));
    sim.run(secs(1));
    assert_eq!(names(sim[di].client()), named([(0, "Ada"), (1, "Bo"), (2, "Di")]));
}

#[test]
fn a_custom_map_outlasts_its_creator_a_resync_and_a_rematch() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let options = Options::default().players(4).lobby(true).rematch(true);
    let creator = join(&mut sim, "Ed", &options.clone().start_from(Save::of(&padded(200_000))));
    let peers @ [ada, bo, _] = gather(&mut sim, &options);
    sim.run(secs(2));
    sim[creator].client_mut().leave();
    for _ in 0..2 {
        sim.run(secs(1));
        sim[ada].client_mut().start_match().unwrap();
        sim.run(secs(2));
        diverge_by(&mut sim, bo, |game| &mut game.tally);
        finish_with(&mut sim, peers);
        assert_eq!(
            (sim[bo].game().tally.padding.len(), sim[bo].game().lineup().len()),
            (200_000, 3)
        );

        sim[ada].send_command(&WIN).unwrap();
        sim.run(secs(1));
        for peer in peers {
            sim[peer].client_mut().rematch().unwrap();
        }
    }
    assert_eq!(crate::story::count!(sim[bo], Event::ResumedFromStart), 2);
}

#[test]
fn a_save_that_is_larger_than_the_relay_allows_is_refused_by_name() {
    let mut sim = relay(Pacing::Rollback, |it| it.max_snapshot_bytes = 10_000);
    let ada = join(&mut sim, "Ada", &Options::default().start_from(Save::of(&padded(20_000))));
    assert_eq!(refusal(&sim[ada]), Some(RefusalReason::OptionsNotAllowed));
    assert!(sim[ada].error().unwrap().to_string().contains("the limit is 10000"));
}

#[test]
fn a_save_of_another_game_or_version_is_refused_by_name() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let ada = sim.enter(Entry::Offline, path(), Options::default().game_version("duel 1"));
    sim.run(secs(1));
    let save = sim[ada].save().unwrap();
    let start = |save, version| {
        Client::<Contest>::offline(Options::default().game_version(version).start_from(save))
    };

    let error = start(save.clone(), "duel 2").unwrap_err().to_string();
    assert_eq!(error, r#"the save is of the game's version "duel 1", and this is "duel 2""#);
    start(save.with_state_of(sim[ada].game()), "duel 2").unwrap();
    let error = start(Save::of(&Tally::default()), "").unwrap_err();
    assert!(matches!(error, Error::Save(SaveError::OtherGame { saved, .. }) if saved == "Tally"));
}

#[test]
fn a_save_is_not_dropped_silently_when_another_player_has_opened_the_session() {
    for options in [Options::default(), Options::default().lobby(true)] {
        let mut sim = relay(Pacing::Rollback, |_| {});
        let guest = sim.join_with(path(), options);
        sim.run(secs(1));
        let ada = join(&mut sim, "Ada", &Options::default().start_from(Save::of(&padded(10))));
        assert_eq!(refusal(&sim[ada]), Some(RefusalReason::OptionsNotAllowed));
        assert!(sim[ada].error().unwrap().to_string().contains("must join first"));
        assert_eq!(sim[guest].client().phase(), Phase::Lobby);
    }
}

#[test]
fn a_lobby_that_was_lost_is_opened_again_from_its_save() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let ada = join(&mut sim, "Ada", &Options::default().start_from(Save::of(&padded(10))));
    let lost = match_id(&sim, ada);
    sim[ada].set_conditions(path().cut());
    sim.run(secs(30));
    sim[ada].set_conditions(path());
    sim.run(secs(5));
    assert_ne!(match_id(&sim, ada), lost);
    assert!(sim[ada].client().match_info().unwrap().starts_from_save());
}
