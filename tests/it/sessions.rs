//! How sessions are created, filled, started and freed.

use std::collections::BTreeSet;

use lockstep_client::{Entry, Error, Event, Options, Pacing, Phase, RefusalReason, Slot, SlotSet};
use lockstep_server::{Config, SecretKey};
use lockstep_testkit::{Conditions, Sim};
use lockstep_tests::{Order, Tally, events, millis, players, secs, sim};

use crate::story::*;

#[test]
fn many_sessions_run_at_once_each_with_its_own_seed() {
    let mut sim = sim(1, |_| {});
    let keys = (0..20).map(|number| format!("../{number} ☃\n")).chain([String::new()]);
    let pairs: Vec<_> = keys
        .map(|key| [(); 2].map(|()| sim.enter(Entry::Join(&key), path(), Options::default())))
        .collect();
    sim.run(secs(2));
    assert_eq!(sim.relay().unwrap().stats().sessions, 21);
    let mut seeds = BTreeSet::new();
    for pair in &pairs {
        let [ours, theirs] = pair.map(|peer| sim[peer].client().match_info().unwrap());
        assert!(ours == theirs && seeds.insert(ours.seed));
    }
    finish_with(&mut sim, pairs.concat());
}

#[test]
fn a_match_starts_when_full_after_the_countdown_and_at_one_moment_for_all() {
    under_both_pacings(|pacing| {
        let (mut sim, [a, b]) = players([20, 160], |session| {
            (session.pacing, session.players_per_session) = (pacing, 3);
            session.start_delay_ms = 2000;
        });
        sim.run(secs(3));
        assert!(sim[a].client().phase() == Phase::Lobby && !sim[a].client().is_running());

        let last = sim.join(path());
        sim.run(secs(2));
        for peer in [a, b, last] {
            assert_eq!((count!(sim[peer], Event::Started), sim[peer].client().frame().0), (1, 0));
            assert_eq!(count!(sim[peer], Event::WaitingForLoad { .. }), 0);
        }
        sim.run_until(millis(200), |sim| sim[a].client().frame().0 > 0).unwrap();
        sim.run(millis(30));
        assert!([b, last].iter().all(|&peer| sim[peer].client().frame().0 > 0), "{sim:#?}");
        finish_with(&mut sim, [a, b, last]);
    });
}

#[test]
fn the_creator_chooses_players_rate_pacing_and_settings_for_everyone() {
    let mut sim = sim(1, |session| session.checksum_interval_frames = 15);
    let wishes = Options::default().players(3).sim_rate_hz(30).pacing(Pacing::RunAhead);
    let creator = sim.join_with(path(), wishes.settings("canyon"));
    sim.run(secs(1));
    let contrary = Options::default().players(2).sim_rate_hz(120).settings("glacier");
    let others = [sim.join_with(path(), contrary), sim.join(path()), sim.spectate(path())];
    sim.run(secs(1));

    let info = sim[creator].client().match_info().unwrap().clone();
    assert_eq!((info.rules.players(), info.rules.sim_rate_hz.hz()), (3, 30));
    assert_eq!((info.rules.pacing, &info.settings[..]), (Pacing::RunAhead, &b"canyon"[..]));
    assert!(others.iter().all(|&peer| sim[peer].client().match_info() == Some(&info)));
    finish_with(&mut sim, others);
    let expected = confirmed(&sim[creator]).0 as usize / 15;
    assert_eq!(count!(sim[creator], Event::Checksum { .. }), expected);
}

#[test]
fn different_versions_of_a_game_do_not_mix() {
    let mut sim = sim(1, |_| {});
    let [old, new] = ["1.0", "1.1"].map(|version| Options::default().game_version(version));
    let host = sim.join_with(path(), old.clone());
    sim.run(secs(1));
    let token = sim[host].client().token().unwrap().clone();
    let strangers = [Entry::Join("match"), Entry::Spectate("match"), Entry::Resume(&token)]
        .map(|entry| sim.enter(entry, path(), new.clone()));
    sim.run(secs(1));
    for stranger in strangers {
        assert_eq!(refusal(&sim[stranger]), Some(RefusalReason::GameVersion));
        let text = sim[stranger].error().unwrap().to_string();
        assert!(text.contains("1.0") && text.contains("1.1"), "{text}");
    }
    let guest = sim.join_with(path(), old);
    finish_with(&mut sim, [host, guest]);
}

#[test]
fn a_client_that_pins_a_key_talks_only_to_the_relay_that_has_it() {
    let mut sim = sim(1, |session| session.players_per_session = 1);
    let (right, wrong) = (sim.server_key(), SecretKey::from_secret([9; 32]).public_key());
    let wary = sim.join_with(path(), Options::default().server_key(wrong));
    sim.run(secs(1));
    assert!(matches!(sim[wary].error(), Some(&Error::WrongServerKey(key)) if key == right));
    assert_eq!(sim.relay().unwrap().stats().sessions, 0);
    let trusting = sim.join_with(path(), Options::default().server_key(right));
    finish_with(&mut sim, [trusting]);
}

#[test]
fn a_relay_that_never_answers_is_unreachable_after_the_connect_timeout() {
    let mut sim = sim(1, |_| {});
    let peer = sim.join_with(path().cut(), Options::default().connect_timeout(secs(2)));
    sim.run(millis(1950));
    assert_eq!(sim[peer].client().phase(), Phase::Connecting);
    sim.run(millis(100));
    assert!(matches!(sim[peer].error(), Some(Error::Unreachable)));
    sim.check().unwrap();
}

#[test]
fn of_two_who_ask_for_the_last_seat_at_once_one_gets_it() {
    let (mut sim, [host]) = players([40], |session| session.players_per_session = 2);
    sim.run(secs(1));
    let mut rivals = [(); 2].map(|()| sim.join(Conditions::default()));
    sim.run(secs(1));
    rivals.sort_by_key(|&peer| refusal(&sim[peer]).is_some());
    assert_eq!(rivals.map(|peer| refusal(&sim[peer])), [None, Some(RefusalReason::SessionFull)]);
    assert_eq!([host, rivals[0]].map(|peer| slot(&sim[peer]).index()), [0, 1]);
    finish_with(&mut sim, [host, rivals[0]]);
}

#[test]
fn the_match_goes_on_when_slot_0_leaves() {
    under_both_pacings(|pacing| {
        let (mut sim, [first, b, c]) = players([10, 60, 100], |session| session.pacing = pacing);
        sim.run(secs(3));
        assert_eq!(count!(sim[first], Event::Joined { slot: Some(it), .. } if it.index() == 0), 1);
        sim[first].client_mut().leave();
        sim.run(secs(1));
        assert!(sim[first].client().phase() == Phase::Ended && sim[first].error().is_none());
        assert_eq!(count!(sim[b], Event::PeerLeft { .. }), 1);
        assert!(matches!(releases(&sim[b])[..], [(slot, _)] if slot == Slot::new(0)));
        assert_eq!(releases(&sim[b]), releases(&sim[c]));
        finish_with(&mut sim, [b, c]);
    });
}

#[test]
fn a_player_who_never_finishes_loading_is_named_and_a_deadline_frees_the_rest() {
    under_both_pacings(|pacing| {
        let (mut sim, [quick]) = players([40], |session| {
            (session.pacing, session.players_per_session) = (pacing, 3);
            session.load_timeout_ms = 10_000;
        });
        let [slow, stuck] =
            [(); 2].map(|()| sim.join_with(path(), Options::default().wait_for_ready(true)));
        sim.run(secs(9));
        sim[slow].client_mut().set_ready();
        sim.run(secs(1));
        let named: Vec<SlotSet> = events(&sim[quick], |event| match *event {
            Event::WaitingForLoad { slots, .. } => Some(slots),
            _ => None,
        });
        let [slow_slots, stuck_slots] = [slow, stuck].map(|peer| sim[peer].client().slots());
        assert!(named == [slow_slots | stuck_slots, stuck_slots], "{named:?}");
        assert_eq!(sim[quick].client().phase(), Phase::Lobby);

        sim.run(millis(300));
        assert_eq!(refusal(&sim[stuck]), Some(RefusalReason::LoadTimeout));
        finish_with(&mut sim, [quick, slow]);
    });
}

#[test]
fn a_lobby_waits_for_its_time_and_no_longer() {
    for (comes_after, expected) in [(9700, None), (10_200, Some(RefusalReason::LobbyTimeout))] {
        let mut sim = sim(1, |session| session.lobby_timeout_ms = 10_000);
        let host = sim.join(path());
        sim.run(millis(comes_after));
        sim.join(path());
        sim.run(secs(1));
        assert_eq!(refusal(&sim[host]), expected);
        sim.check().unwrap();
    }
}

#[test]
fn a_player_cut_off_in_the_lobby_gets_a_seat_again() {
    let (mut sim, [host, flaky]) = players([40; 2], |session| session.players_per_session = 3);
    sim.run(secs(1));
    sim[flaky].set_conditions(path().cut());
    sim.run(secs(8));
    let third = sim.join(path());
    finish_with(&mut sim, [host, flaky, third]);
}

#[test]
fn abandoned_lobbies_and_matches_are_freed() {
    let (mut sim, peers) = players([40; 2], |session| session.seat_hold_ms = 10_000);
    let waiter = sim.enter(Entry::Join("lobby"), path(), Options::default());
    sim.run(secs(3));
    peers.into_iter().chain([waiter]).for_each(|peer| sim[peer].kill());
    sim.run(secs(6));
    assert_eq!(sim.relay().unwrap().stats().sessions, 1, "the match's seats are still held");
    sim.run(secs(10));
    let stats = sim.relay().unwrap().stats();
    assert_eq!((stats.sessions, stats.connections, stats.matches_ended), (0, 0, 1));

    let late = sim.restart(peers[0]);
    sim.run(secs(1));
    assert_eq!(refusal(&sim[late]), Some(RefusalReason::MatchOver));
    sim.check().unwrap();
}

#[test]
fn a_draining_relay_starts_no_session_and_still_takes_a_seat_back() {
    let (mut sim, [other, old]) = players([40; 2], |_| {});
    let waiter = sim.enter(Entry::Join("lobby"), path(), Options::default());
    sim.run(secs(2));
    sim.drain_relay();
    let newcomer = sim.enter(Entry::Join("new"), path(), Options::default());
    let new = sim.restart(old);
    sim.run(secs(1));
    assert_eq!([waiter, newcomer].map(|it| refusal(&sim[it])), [Some(RefusalReason::Draining); 2]);
    finish_with(&mut sim, [other, new]);
}

#[test]
fn one_client_plays_several_slots_and_takes_them_all_back() {
    under_both_pacings(|pacing| {
        let (mut sim, [single]) = players([40], |session| {
            (session.pacing, session.players_per_session) = (pacing, 4);
        });
        sim.run(secs(1));
        let crowd = sim.join_with(path(), Options::default().local_players(4));
        let couch = sim.join_with(path(), Options::default().local_players(3));
        sim.run(secs(4));
        assert_eq!(refusal(&sim[crowd]), Some(RefusalReason::SessionFull));
        let again = sim.restart(couch);
        finish_with(&mut sim, [single, again]);
        assert_eq!(sim[again].client().slots(), (1..4).map(Slot::new).collect());
        assert!(sim[single].game().commands.iter().all(|&count| count > 0));
    });
}

#[test]
fn a_command_sent_just_before_leaving_runs() {
    under_both_pacings(|pacing| {
        let mut config = Config::default();
        config.session.pacing = pacing;
        let mut sim = Sim::new(1, config, Tally::default, |_| [0; 4]);
        let [winner, loser] = [(); 2].map(|()| sim.join(path()));
        sim.run(secs(3));
        sim[loser].send_command(&Order { number: 1, padding: Vec::new() }).unwrap();
        sim[loser].client_mut().leave();
        finish_with(&mut sim, [winner]);
        assert_eq!(sim[winner].game().commands[slot(&sim[loser]).index()], 1);
    });
}

#[test]
fn a_lost_lobby_comes_back_with_its_creators_choices_whoever_returns_first() {
    for is_restart in [true, false] {
        let mut sim = sim(1, |_| {});
        let options = Options::default().players(3).pacing(Pacing::RunAhead).settings(*b"canyon");
        let creator = sim.join_with(Conditions::round_trip_ms(100), options);
        sim.run(secs(1));
        let guest = sim.join(Conditions::round_trip_ms(20));
        sim.run(secs(1));
        if is_restart {
            sim.restart_relay();
        } else {
            sim[creator].freeze(secs(7));
            sim[guest].freeze(secs(6));
        }
        sim.run(secs(15));
        let third = sim.join(path());
        finish_with(&mut sim, [creator, guest, third]);
        let info = sim[third].client().match_info().unwrap();
        assert_eq!((info.rules.pacing, &info.settings[..]), (Pacing::RunAhead, &b"canyon"[..]));
        assert_eq!(count!(sim[guest], Event::Joined { .. }), 2);
    }
}
