//! A player loses its link, its address or its process, and takes its seat back.

use lockstep_client::{
    CommandError, Entry, Error, Event, Options, Phase, RefusalReason, SeatToken,
};
use lockstep_server::Config;
use lockstep_testkit::Sim;
use lockstep_tests::{Order, Tally, millis, play, players, secs};

use crate::story::*;

#[test]
fn a_link_cut_for_20_s_gets_the_same_seat_back() {
    under_both_pacings(|pacing| {
        for grace in [0, 12] {
            let (mut sim, peers @ [a, b, cut]) = players([40; 3], |session| {
                (session.pacing, session.input_substitution_grace_frames) = (pacing, grace);
            });
            sim.run(secs(3));
            let seat = slot(&sim[cut]);
            sim[cut].set_conditions(path().cut());
            sim.run(secs(20));
            assert_eq!(sim[cut].client().phase(), Phase::Reconnecting);

            sim[cut].set_conditions(path());
            until_running(&mut sim, cut, secs(10));
            finish_with(&mut sim, peers);
            assert_eq!(slot(&sim[cut]), seat);
            assert_eq!(count!(sim[cut], Event::Reconnecting), 1);
            assert_eq!(count!(sim[cut], Event::Reconnected), 1);
            for other in [a, b] {
                let left = times!(sim[other], Event::PeerLeft { slot, .. } if *slot == seat);
                let back = times!(sim[other], Event::PeerReturned { slot, .. } if *slot == seat);
                assert!(left.len() == 1 && back.len() == 1 && left < back, "{left:?} {back:?}");
                assert_eq!(releases(&sim[other]), []);
            }
        }
    });
}

#[test]
fn a_link_cut_in_one_direction_comes_back() {
    under_both_pacings(|pacing| {
        for cut in [path().uplink_cut(), path().downlink_cut()] {
            let (mut sim, peers @ [_, unlucky]) = players([40; 2], |it| it.pacing = pacing);
            sim.run(secs(2));
            sim[unlucky].set_conditions(cut);
            sim.run(secs(12));
            finish_with(&mut sim, peers);
        }
    });
}

#[test]
fn a_new_process_takes_the_seat_back_with_the_stored_token() {
    under_both_pacings(|pacing| {
        let (mut sim, [other, old]) = players([40; 2], |session| session.pacing = pacing);
        sim.run(secs(5));
        assert_eq!(count!(sim[old], Event::TokenIssued), 1);
        let stored = sim[old].client().token().unwrap().to_text();
        sim[old].kill();
        sim.run(secs(10));

        let new = sim.enter(Entry::Resume(&stored.parse().unwrap()), path(), Options::default());
        until_running(&mut sim, new, secs(3));
        assert_eq!(slot(&sim[new]), slot(&sim[old]));
        finish_with(&mut sim, [other, new]);
    });
}

/// The fixture was signed with the relay key of the simulation's seed 1, at that simulation's start time.
#[test]
fn a_token_stored_by_the_first_release_is_still_read_and_honoured() {
    let stored = include_str!("../fixtures/v1.token");
    let token: SeatToken = stored.parse().unwrap();
    assert_eq!(token.to_text(), stored.trim());
    assert_eq!(format!("\u{feff}{}\r\n\r\n", stored.to_uppercase()).parse(), Ok(token.clone()));
    assert_eq!(format!("{token:?}"), "SeatToken { .. }");

    let (mut sim, []) = players([], |session| session.players_per_session = 2);
    sim.restart_relay();
    let returner = sim.enter(Entry::Resume(&token), path(), Options::default());
    sim.run(secs(1));
    assert_eq!(sim[returner].client().match_info().unwrap().settings, b"canyon");
    sim.check().unwrap();
}

#[test]
fn text_that_is_no_token_is_named_as_such() {
    for text in ["", "hello", "lockstep-seat-1:", "lockstep-seat-1:zz", "lockstep-seat-1:0123"] {
        assert!(text.parse::<SeatToken>().unwrap_err().to_string().contains("not a seat token"));
    }
    for version in ["seat-2:", "seat-3:"] {
        let other = include_str!("../fixtures/v1.token").replace("seat-1:", version);
        assert!(other.parse::<SeatToken>().is_err());
    }
}

#[test]
fn a_token_with_any_part_altered_is_refused() {
    let (mut sim, peers @ [holder, _]) = players([40; 2], |_| {});
    sim.run(secs(2));
    let text = sim[holder].client().token().unwrap().to_text();
    let after_key = "lockstep-seat-1:".len() + 64;
    let forgers: Vec<_> = (after_key..text.len())
        .step_by(7)
        .map(|at| {
            let mut forged = text.clone();
            forged.replace_range(at..=at, if &text[at..=at] == "1" { "2" } else { "1" });
            sim.enter(Entry::Resume(&forged.parse().unwrap()), path(), Options::default())
        })
        .collect();
    sim.run(secs(1));
    assert!(forgers.iter().all(|&it| refusal(&sim[it]) == Some(RefusalReason::BadToken)));
    finish_with(&mut sim, peers);
}

#[test]
fn a_token_is_shown_to_no_other_relay() {
    let (mut home, [holder, _]) = players([40; 2], |_| {});
    home.run(secs(1));
    let mut abroad = lockstep_tests::sim(2, |_| {});
    let token = home[holder].client().token().unwrap();
    let stray = abroad.enter(Entry::Resume(token), path(), Options::default());
    abroad.run(secs(1));
    assert!(matches!(abroad[stray].error(), Some(Error::WrongServerKey(_))));
    abroad.check().unwrap();
}

#[test]
fn a_token_expires_and_a_connected_player_always_has_a_fresh_one() {
    let mut config = Config::default();
    (config.limits.token_lifetime_ms, config.session.seat_hold_ms) = (20_000, 8000);
    let mut sim = Sim::new(1, config, Tally::default, play);
    let [other, holder] = [(); 2].map(|()| sim.join(path()));
    sim.run(secs(1));
    let first = sim[holder].client().token().unwrap().clone();
    sim.run(secs(20));

    let stale = sim.enter(Entry::Resume(&first), path(), Options::default());
    sim.run(secs(1));
    assert_eq!(refusal(&sim[stale]), Some(RefusalReason::BadToken));
    assert!(sim[stale].error().unwrap().to_string().contains("expired"));
    let fresh = sim.restart(holder);
    finish_with(&mut sim, [other, fresh]);
}

#[test]
fn a_token_does_not_open_the_seat_of_the_next_player_in_its_slot() {
    let (mut sim, [host, quitter]) = players([40; 2], |session| session.players_per_session = 3);
    sim.run(secs(1));
    let token = sim[quitter].client().token().unwrap().clone();
    sim[quitter].client_mut().leave();
    sim.run(secs(1));
    let [heir, third] = [(); 2].map(|()| sim.join(path()));
    sim.run(secs(2));

    let intruder = sim.enter(Entry::Resume(&token), path(), Options::default());
    sim.run(secs(1));
    assert_eq!(refusal(&sim[intruder]), Some(RefusalReason::SeatReleased));
    finish_with(&mut sim, [host, heir, third]);
}

#[test]
fn a_second_process_with_the_token_replaces_the_first() {
    let (mut sim, [other, first]) = players([40; 2], |_| {});
    sim.run(secs(3));
    let token = sim[first].client().token().unwrap().clone();
    let second = sim.enter(Entry::Resume(&token), path(), Options::default());
    sim.run(secs(3));
    assert_eq!(refusal(&sim[first]), Some(RefusalReason::Replaced));
    finish_with(&mut sim, [other, second]);
}

#[test]
fn a_seat_is_held_for_its_time_and_then_released_on_one_frame() {
    under_both_pacings(|pacing| {
        for grace in [0, 12] {
            let (mut sim, [a, b, lost]) = players([20, 60, 40], |session| {
                (session.pacing, session.input_substitution_grace_frames) = (pacing, grace);
                session.seat_hold_ms = 10_000;
            });
            sim.run(secs(2));
            let watcher = sim.spectate(path());
            sim[lost].kill();
            sim.run(secs(9));
            assert_eq!(releases(&sim[a]), []);

            // The hold runs from when the link times out, which takes 5 s.
            sim.run(secs(7));
            let seen = releases(&sim[a]);
            assert!(matches!(seen[..], [(seat, _)] if seat == slot(&sim[lost])), "{seen:?}");
            assert_eq!([releases(&sim[b]), releases(&sim[watcher])], [seen.clone(), seen]);
            let late = sim.restart(lost);
            sim.run(secs(1));
            assert_eq!(refusal(&sim[late]), Some(RefusalReason::SeatReleased));
            finish_with(&mut sim, [a, b, watcher]);
        }
    });
}

#[test]
fn a_client_gives_up_after_its_reconnect_timeout() {
    let (mut sim, [other]) = players([40], |session| session.players_per_session = 2);
    let quitter = sim.join_with(path(), Options::default().reconnect_timeout(secs(3)));
    sim.run(secs(2));
    sim[quitter].set_conditions(path().cut());
    let took = sim.run_until(secs(5), |sim| sim[quitter].error().is_some()).unwrap();
    assert!(took >= secs(3) && matches!(sim[quitter].error(), Some(Error::Unreachable)));
    assert!(sim[other].client().is_running() && !sim[quitter].client().is_running());
    sim.check().unwrap();
}

#[test]
fn a_client_carries_on_from_a_new_address_without_a_snapshot_or_a_timeout() {
    under_both_pacings(|pacing| {
        let (mut sim, peers @ [other, mover]) = players([40; 2], |session| {
            (session.pacing, session.snapshot_late_join) = (pacing, true);
        });
        sim.run(secs(3));
        let before = confirmed(&sim[mover]);
        sim[mover].change_address();
        sim.run(secs(1));
        assert!(confirmed(&sim[mover]).since(before) >= 45, "{:?}", sim[mover]);
        let stats = sim.relay().unwrap().stats();
        assert_eq!((stats.handshakes, stats.snapshots), (2, 0));
        assert_eq!(count!(sim[other], Event::PeerLeft { .. }), 0);
        finish_with(&mut sim, peers);
    });
}

#[test]
fn a_client_that_is_not_polled_catches_up_or_adopts_a_snapshot_with_bounded_calls() {
    under_both_pacings(|pacing| {
        for (pause, snapshots) in [(500, true), (5000, true), (60_000, false), (60_000, true)] {
            let (mut sim, peers @ [_, sleeper]) = players([40; 2], |session| {
                (session.pacing, session.snapshot_late_join) = (pacing, snapshots);
                substitute(session);
            });
            sim.run(secs(3));
            sim[sleeper].set_frame_cost(millis(3)).freeze(millis(pause));
            sim.run(millis(pause));

            // Each sample spans at most one call, which has time for 4 new frames.
            let (mut frame, mut jumps) = (sim[sleeper].client().frame(), 0);
            let caught_up = sim.run_until(secs(40), |sim| {
                let now = sim[sleeper].client().frame();
                jumps += usize::from(now.since(std::mem::replace(&mut frame, now)) > 4);
                now + 10 >= confirmed(&sim[peers[0]])
            });
            assert!(caught_up.is_some(), "{pause} ms: {sim:#?}");
            assert_eq!(jumps, count!(sim[sleeper], Event::ResumedFromSnapshot { .. }));
            assert!(pause != 60_000 || jumps == usize::from(snapshots));
            finish_with(&mut sim, peers);
        }
    });
}

#[test]
fn a_command_sent_300_frames_behind_runs_once_or_is_refused_locally() {
    under_both_pacings(|pacing| {
        let mut config = Config::default();
        config.session.pacing = pacing;
        substitute(&mut config.session);
        let mut sim = Sim::new(1, config, Tally::default, |_| [1; 4]);
        let [other, old] = [(); 2].map(|()| sim.join(path()));
        sim.run(secs(10));

        let (joiner, order) = (sim.restart(old), Order { number: 7, padding: Vec::new() });
        sim[joiner].set_frame_cost(millis(3));
        assert_eq!(sim[joiner].send_command(&order), Err(CommandError::NotPlaying));
        sim.run_until(secs(5), |sim| sim[joiner].client().frame().0 > 0).unwrap();
        while sim[joiner].send_command(&order).is_err() {
            sim.run(millis(10));
        }
        assert!(confirmed(&sim[other]).since(sim[joiner].client().frame()) >= 300);
        finish_with(&mut sim, [other, joiner]);
        assert_eq!(sim[other].game().commands[slot(&sim[joiner]).index()], 1);
    });
}

#[test]
fn the_history_limit_is_the_window_in_which_a_player_can_return() {
    under_both_pacings(|pacing| {
        let (mut sim, [host, brief, long]) = players([40; 3], |session| {
            (session.pacing, session.history_limit_frames) = (pacing, 600);
            substitute(session);
        });
        sim.run(secs(15));
        sim[brief].set_conditions(path().cut());
        sim[long].set_conditions(path().cut());
        sim.run(secs(7));
        sim[brief].set_conditions(path());
        sim.run(secs(7));
        sim[long].set_conditions(path());
        let newcomer = sim.spectate(path());
        sim.run(secs(2));
        for late in [long, newcomer] {
            assert_eq!(refusal(&sim[late]), Some(RefusalReason::HistoryUnavailable));
        }
        finish_with(&mut sim, [host, brief]);
    });
}

#[test]
fn a_snapshot_serves_a_player_who_is_past_the_history_limit() {
    under_both_pacings(|pacing| {
        let (mut sim, [host, old]) = players([40; 2], |session| {
            (session.pacing, session.history_limit_frames) = (pacing, 30);
            session.snapshot_late_join = true;
        });
        sim.run(secs(20));
        let new = sim.restart(old);
        until_running(&mut sim, new, secs(2));
        assert_eq!(count!(sim[new], Event::ResumedFromSnapshot { .. }), 1);
        finish_with(&mut sim, [host, new]);
    });
}
