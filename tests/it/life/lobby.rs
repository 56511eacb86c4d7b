//! The roster, readiness, slots, settings, the host and the start.

use lockstep_client::DenialReason::{NotAllowed, NotNow, OutOfRange, TooLarge};
use lockstep_client::{Action, Error, RefusalReason, Who};
use lockstep_testkit::Conditions;
use lockstep_tests::millis;

use super::*;
use crate::story::{count, finish_with, refusal, under_both_pacings};

fn hosted(players: usize) -> Options {
    Options::default().players(players).lobby(true)
}

#[test]
fn the_host_starts_with_whoever_is_there_and_the_game_gets_their_data() {
    under_both_pacings(|pacing| {
        let mut sim = relay(pacing, |_| {});
        let [ada, bo] = gather(&mut sim, &hosted(4).countdown(secs(3)));
        sim[bo].client_mut().set_player_data("Bo the knight").unwrap();
        sim.run(secs(2));
        assert_eq!(sim[ada].client().countdown(), None);

        sim[ada].client_mut().start_match().unwrap();
        sim.run(secs(1));
        let countdown = sim[bo].client().countdown().unwrap();
        assert!((millis(1950)..millis(2150)).contains(&countdown), "{countdown:?}");
        assert_eq!(sim[bo].client().frame(), Frame::ZERO);

        finish_with(&mut sim, [ada, bo]);
        assert_eq!(sim[ada].game().lineup(), [(0, "Ada"), (1, "Bo the knight")]);
        assert_eq!(count!(sim[ada], Event::PeerLeft { .. } | Event::SeatReleased { .. }), 0);
        assert_eq!(
            replay(&sim, match_id(&sim, ada)).match_info(),
            sim[bo].client().match_info().unwrap()
        );
    });
}

#[test]
fn the_roster_shows_each_players_ping_and_readiness_which_can_be_taken_back() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let options = hosted(3).wait_for_ready(true);
    let [ada, bo] = gather(&mut sim, &options);
    sim[bo].set_conditions(Conditions::round_trip_ms(200)).client_mut().set_ready();
    sim.run(secs(5));
    let roster = sim[ada].client().roster().unwrap();
    let seen: Vec<_> = roster
        .players
        .iter()
        .map(|it| (it.is_local, it.is_ready, it.round_trip.as_millis() / 100))
        .collect();
    assert_eq!((seen, roster.host), (vec![(true, false, 0), (false, true, 2)], Some(Slot::new(0))));
    assert!(!sim[ada].client().monitor().players[2].is_connected);

    sim[bo].client_mut().set_unready();
    sim.run(secs(1));
    sim[ada].client_mut().start_match().unwrap();
    sim.run(secs(5));
    assert!(sim[bo].client().roster().unwrap().is_starting && !sim[ada].client().is_running());
    sim[bo].client_mut().set_ready();
    finish_with(&mut sim, [ada, bo]);
}

#[test]
fn a_full_lobby_waits_for_its_host_and_that_time_costs_nobody_a_seat() {
    under_both_pacings(|pacing| {
        let mut sim = relay(pacing, |it| it.seat_hold_ms = 5000);
        let peers: [_; 3] = gather(&mut sim, &hosted(3));
        sim[peers[2]].set_conditions(Conditions::round_trip_ms(300));
        sim.run(secs(90));
        until_all(&mut sim, &peers, Phase::Lobby, secs(0));
        sim[peers[0]].client_mut().start_match().unwrap();
        sim.run(secs(2));
        finish_with(&mut sim, peers);
    });
}

#[test]
fn players_take_free_slots_at_once_and_swap_when_both_ask_or_the_host_does() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let [ada, bo] = gather(&mut sim, &hosted(4));
    let cy = join(&mut sim, "Cy", &hosted(4).slot(Slot::new(3)));
    sim[bo].client_mut().choose_slot(Slot::new(2)).unwrap();
    sim[cy].client_mut().choose_slot(Slot::new(0)).unwrap();
    sim.run(secs(1));
    assert_eq!(names(sim[ada].client()), named([(0, "Ada"), (2, "Bo"), (3, "Cy")]));
    assert_eq!(sim[ada].client().roster().unwrap().players[2].wanted_slot, Some(Slot::new(0)));

    sim[bo].client_mut().choose_slot(Slot::new(3)).unwrap();
    sim[cy].client_mut().choose_slot(Slot::new(2)).unwrap();
    sim.run(secs(1));
    assert_eq!(names(sim[ada].client()), named([(0, "Ada"), (2, "Cy"), (3, "Bo")]));

    assert_denied(
        sim[bo].client_mut().swap_slots(Slot::new(0), Slot::new(1)),
        NotAllowed,
        "only the host",
    );
    assert_denied(sim[bo].client_mut().choose_slot(Slot::new(4)), OutOfRange, "has 4 slots");
    sim[ada].client_mut().swap_slots(Slot::new(0), Slot::new(3)).unwrap();
    sim.run(secs(1));
    let bo = sim.restart(bo);
    sim[ada].client_mut().start_match().unwrap();
    finish_with(&mut sim, [ada, bo, cy]);
    assert_eq!(sim[bo].game().lineup(), [(0, "Bo"), (2, "Cy"), (3, "Ada")]);
    assert_eq!([ada, bo].map(|it| sim[it].client().slot()), [3, 0].map(|it| Some(Slot::new(it))));
}

#[test]
fn new_settings_reach_everyone_and_take_their_readiness_back() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let [ada, bo] = gather(&mut sim, &hosted(2).wait_for_ready(true).settings("beach"));
    // This is on its way while the settings change, and is for the old ones.
    sim[bo].set_conditions(Conditions::round_trip_ms(400)).client_mut().set_ready();
    sim[ada].client_mut().set_settings("caves").unwrap();
    sim[ada].client_mut().start_match().unwrap();
    sim.run(secs(3));
    assert_eq!(
        (count!(sim[bo], Event::SettingsChanged), sim[bo].client().phase()),
        (1, Phase::Lobby)
    );

    sim[bo].client_mut().set_ready();
    finish_with(&mut sim, [ada, bo]);
    assert_eq!(sim[bo].game().settings, b"caves");
}

#[test]
fn a_host_who_leaves_or_stays_away_is_succeeded_by_the_oldest_player() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let [ada, bo, cy] = gather(&mut sim, &hosted(4));
    sim[ada].client_mut().leave();
    until(&mut sim, secs(1), |sim| sim[bo].client().is_host());

    sim[bo].set_conditions(path().cut());
    sim.run(secs(10));
    assert!(!sim[cy].client().is_host());
    until(&mut sim, secs(6), |sim| sim[cy].client().is_host());
    sim[bo].set_conditions(path());
    sim[cy].client_mut().start_match().unwrap();
    finish_with(&mut sim, [bo, cy]);
    assert_eq!(sim[cy].game().lineup(), [(1, "Bo"), (2, "Cy")]);
}

#[test]
fn a_lobby_survives_a_relay_restart_with_its_slots_host_and_settings() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let [ada, bo, cy] = gather(&mut sim, &hosted(4));
    // Cy misses these changes, and is the first to be back.
    sim[cy].set_conditions(path().cut());
    sim[ada].client_mut().set_settings("caves").unwrap();
    sim[ada].client_mut().choose_slot(Slot::new(2)).unwrap();
    sim.run(secs(1));
    let id = match_id(&sim, ada);
    sim.restart_relay();
    sim[cy].set_conditions(path());
    sim.run(secs(4));

    assert_eq!(names(sim[cy].client()), named([(0, "Cy"), (1, "Bo"), (2, "Ada")]));
    sim[ada].client_mut().start_match().unwrap();
    finish_with(&mut sim, [ada, bo, cy]);
    assert_eq!((match_id(&sim, cy), &*sim[cy].game().settings), (id, &b"caves"[..]));
}

#[test]
fn what_is_not_allowed_or_too_large_is_denied_by_name_and_the_match_goes_on() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let [ada, bo] = gather(&mut sim, &hosted(16));
    let watcher = sim.spectate(path());
    sim.run(secs(1));
    assert_denied(sim[bo].client_mut().start_match(), NotAllowed, "only the host");
    assert_denied(sim[bo].client_mut().set_settings(""), NotAllowed, "only the host");
    assert_denied(
        sim[bo].client_mut().set_player_data([0; 513]),
        TooLarge,
        "513 bytes, and the limit is 512",
    );
    assert_denied(sim[bo].client_mut().send_message("hi"), NotAllowed, "no messages");
    assert_denied(sim[bo].client_mut().pause(), NotAllowed, "nobody");
    assert_denied(sim[bo].client_mut().rematch(), NotAllowed, "no rematch");
    assert_denied(sim[watcher].client_mut().start_match(), NotAllowed, "spectator");
    assert_denied(sim[ada].client_mut().set_settings([0; 20_000]), TooLarge, "20000 bytes");
    // Only the relay knows its own limit.
    sim[ada].client_mut().set_settings([0; 5000]).unwrap();
    let greedy = join(&mut sim, &"x".repeat(600), &hosted(16));
    assert_eq!(refusal(&sim[greedy]), Some(RefusalReason::OptionsNotAllowed));
    assert_eq!(
        count!(sim[ada], Event::Denied { denial, .. } if denial.action == Action::SetSettings && denial.detail.contains("4096")),
        1
    );

    sim[ada].client_mut().start_match().unwrap();
    finish_with(&mut sim, [ada, bo, watcher]);
    assert_denied(sim[bo].client_mut().choose_slot(Slot::new(5)), NotNow, "has started");
    for options in [
        hosted(2).player_data([0; 1025]),
        hosted(2).countdown(secs(61)),
        hosted(2).pauses(Who::Host, 1, secs(0)),
    ] {
        assert!(matches!(Client::<Contest>::offline(options), Err(Error::Options { .. })));
    }
}

#[test]
fn a_session_whose_creator_has_asked_for_nothing_has_no_roster() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let plain = sim.join(path());
    sim.run(secs(1));
    let named = sim.join_with(path(), hosted(2).player_data("Bo"));
    finish_with(&mut sim, [plain, named]);
    assert_eq!(sim[named].client().roster(), None);
    assert_denied(sim[named].client_mut().pause(), NotAllowed, "creator has not allowed");
    assert_eq!(sim.replay(match_id(&sim, plain)).unwrap()[8], 1, "the replay's format version");
}

#[test]
fn a_spectator_outlasts_a_start_that_no_player_had_heard_of_before_a_crash() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let ada = join(&mut sim, "Ada", &hosted(4));
    let watcher = sim.spectate(path());
    sim.run(secs(1));
    sim[ada].set_conditions(path().downlink_cut()).client_mut().start_match().unwrap();
    sim.run(secs(1));
    assert_eq!(sim[watcher].game().lineup(), [(0, "Ada")]);

    sim.restart_relay();
    sim[ada].set_conditions(path());
    sim.run(secs(1));
    let bo = join(&mut sim, "Bo", &hosted(4));
    sim.run(secs(1));
    sim[ada].client_mut().start_match().unwrap();
    sim.run(secs(20));
    assert_eq!(sim[watcher].game().lineup(), [(0, "Ada"), (1, "Bo")]);
    assert_eq!(sim[watcher].game().starts, 1);
    assert_eq!(count!(sim[watcher], Event::Started), 2);
    finish_with(&mut sim, [ada, bo, watcher]);
}
