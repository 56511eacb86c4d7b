//! What an offline game can do of all this.

use lockstep_client::{Entry, Who};

use super::*;
use crate::story::{count, finish_with};

fn offline(options: Options) -> (Sim<Contest>, PeerId) {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let peer = sim.enter(Entry::Offline, path(), options.player_data("Ada"));
    sim.run(secs(1));
    (sim, peer)
}

#[test]
fn an_offline_game_has_a_lobby_a_pause_a_speed_an_end_and_a_rematch() {
    let options = Options::default()
        .lobby(true)
        .pauses(Who::Host, 9, secs(3))
        .speed_changes(Who::Host)
        .rematch(true);
    let (mut sim, ada) = offline(options);
    assert_eq!(sim[ada].client().phase(), Phase::Lobby);
    sim[ada].client_mut().set_settings("caves").unwrap();
    sim[ada].client_mut().start_match().unwrap();
    sim.run(secs(1));
    let frames_in_a_second = |sim: &mut Sim<Contest>| {
        let before = sim[ada].client().frame();
        sim.run(secs(1));
        sim[ada].client().frame().since(before)
    };
    sim[ada].client_mut().pause().unwrap();
    sim[ada].client_mut().set_speed_percent(200).unwrap();
    let rates = [(); 5].map(|()| frames_in_a_second(&mut sim));
    assert!(matches!(rates, [0 | 1, 0, 0 | 1, _, 119..=121]), "{rates:?}");

    let first = match_id(&sim, ada);
    sim[ada].send_command(&WIN).unwrap();
    until_all(&mut sim, &[ada], Phase::Over, secs(1));
    sim[ada].client_mut().rematch().unwrap();
    sim.run(secs(1));
    assert!(matches!(frames_in_a_second(&mut sim), 59..=61) && match_id(&sim, ada) != first);
    assert_eq!((sim[ada].game().starts, &*sim[ada].game().settings), (1, &b"caves"[..]));
    assert_eq!(
        count!(sim[ada], Event::Paused { .. } | Event::Unpaused { .. } | Event::MatchEnded { .. }),
        3
    );
}

#[test]
fn an_offline_game_without_options_ends_at_its_outcome() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let ada = sim.enter(Entry::Offline, path(), Options::default());
    sim.run(secs(1));
    sim[ada].send_command(&WIN).unwrap();
    until_all(&mut sim, &[ada], Phase::Ended, secs(1));
    assert_eq!(sim[ada].client().outcome(), Some(&[0][..]));
}

#[test]
fn an_offline_game_is_taken_online_and_offline_again() {
    let (mut sim, alone) = offline(Options::default().pacing(Pacing::RunAhead));
    let save = sim[alone].save().unwrap();
    sim[alone].client_mut().leave();
    let ada = join(&mut sim, "Ada", &Options::default().start_from(save.clone()).players(2));
    let bo = join(&mut sim, "Bo", &Options::default());
    finish_with(&mut sim, [ada, bo]);
    assert_eq!(sim[bo].game().names[&Slot::new(1)], ("Bo".into(), save.frame()));

    assert_eq!(sim[bo].client().match_info().unwrap().rules.pacing, Pacing::RunAhead);

    let save = sim[bo].save().unwrap();
    let (sim, bo) = offline(Options::default().start_from(save.clone()));
    assert_eq!((sim[bo].client().slot(), sim[bo].game().names.len()), (Some(Slot::new(1)), 1));
    assert!(matches!(sim[bo].client().confirmed_frame().since(save.frame()), 65..=71));
}

#[test]
fn setting_the_speed_that_is_in_force_changes_nothing() {
    let (mut sim, ada) = offline(Options::default().speed_changes(Who::Host));
    sim[ada].client_mut().set_speed_percent(100).unwrap();
    sim.run(secs(1));
    assert_eq!(count!(sim[ada], Event::SpeedChanged { .. }), 0);
}
