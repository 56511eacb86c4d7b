//! Nobody is stuck, or slow for long, on a path that has room for the stream.

use std::time::Duration;

use lockstep_client::{Options, Pacing, Phase, Rate, Status};
use lockstep_server::{Config, Preset};
use lockstep_testkit::{Conditions, PeerId, Sim};
use lockstep_tests::{Order, Tally, millis, play, players, secs};

use crate::gauge::{delay, measure};
use crate::story::*;

/// The preset's `N` players on ordinary paths, 5 s into their match.
fn under<const N: usize>(
    preset: Preset,
    change: impl FnOnce(&mut Config),
) -> (Sim<Tally>, [PeerId; N]) {
    let mut config = Config::from(preset);
    change(&mut config);
    let mut sim = Sim::new(1, config, Tally::default, play);
    let peers = [(); N].map(|()| sim.join(path()));
    sim.run(secs(5));
    (sim, peers)
}

/// The frames on which `peer` was substituted, as `witness` sees them.
fn substituted(sim: &Sim<Tally>, witness: PeerId, peer: PeerId) -> u32 {
    sim[witness].game().substituted[slot(&sim[peer]).index()]
}

fn is_live(sim: &Sim<Tally>, peer: PeerId) -> bool {
    let monitor = sim[peer].client().monitor();
    let counts = monitor.players.iter().any(|it| it.is_local && it.status == Status::Present);
    monitor.phase == Phase::Running && counts
}

#[test]
fn a_match_is_at_full_speed_with_the_sleepers_input_3_s_after_any_sleep() {
    under_both_pacings(|pacing| {
        for (grace, round_trip_ms) in [(0, 40), (12, 40), (12, 300)] {
            for slept_ms in [300, 2000, 4000, 60_000] {
                let (mut sim, peers @ [sleeper, other]) = players([round_trip_ms, 40], |session| {
                    (session.pacing, session.input_substitution_grace_frames) = (pacing, grace);
                });
                sim.run(secs(12));
                sim[sleeper].suspend(millis(slept_ms));
                sim.run(millis(slept_ms) + secs(3));

                let before = substituted(&sim, other, sleeper);
                for reading in measure(&mut sim, peers, secs(3)) {
                    assert!(reading.speed_percent > 97.0, "{grace}, {slept_ms} ms: {reading:?}");
                }
                assert_eq!(substituted(&sim, other, sleeper), before, "{grace}, {slept_ms} ms");
                sim.finish().unwrap();
            }
        }
    });
}

#[test]
fn large_commands_run_within_5_s_and_cross_the_uplink_about_once() {
    let (thin, far) = (path().bytes_per_second(32_000), Conditions::round_trip_ms(100));
    for preset in [Preset::Action, Preset::Strategy] {
        for (conditions, sizes) in [(thin, &[8000, 8000][..]), (far, &[65_000])] {
            let (mut sim, [sender, other, _, _]) = under(preset, |config| {
                config.session.max_command_bytes = 65_536;
                config.session.max_command_bytes_per_second = 65_536;
                config.session.input_substitution_grace_frames = 12;
            });
            sim[sender].set_conditions(conditions);
            sim.run(secs(5));
            let sent = |sim: &Sim<Tally>| sim[sender].client().monitor().network.bytes_sent;
            let quiet = sent(&sim);
            sim.run(secs(5));
            let before = sent(&sim);

            for &bytes in sizes {
                sim[sender].send_command(&Order { number: 0, padding: vec![7; bytes] }).unwrap();
            }
            sim.run(secs(5));
            let bytes = sizes.iter().sum::<usize>();
            assert_eq!(sim[other].game().padding_run, bytes);
            assert!(is_live(&sim, sender));
            let extra = sent(&sim) - before - (before - quiet);
            println!("{preset}: {bytes} bytes of commands took {extra} bytes");
            assert!(extra < bytes as u64 * 3 / 2);
            sim.finish().unwrap();
        }
    }
}

#[test]
fn a_game_that_resumes_at_minute_10_is_absent_until_it_sees_the_match_and_that_is_within_10_s() {
    for (grace, frame_cost) in [(0, Duration::ZERO), (12, Duration::from_micros(100))] {
        let (mut sim, [crashed, other]) =
            players([40; 2], |session| session.input_substitution_grace_frames = grace);
        sim.run(secs(600));
        let returner = sim.restart(crashed);
        sim[returner].set_frame_cost(frame_cost);
        sim.run(millis(300));

        let own_frames = |sim: &Sim<Tally>| {
            let frames = sim[other].client().frame().0;
            frames.saturating_sub(substituted(sim, other, crashed))
        };
        let at_crash = own_frames(&sim);
        let took = until_running(&mut sim, returner, secs(10));
        println!("it took {took:?} at {frame_cost:?} a frame");
        assert!(own_frames(&sim) <= at_crash + 15, "the other played against a blind player");
        finish_with(&mut sim, [returner, other]);
    }
}

#[test]
fn a_returner_that_needs_longer_than_the_seat_hold_to_catch_up_keeps_its_seat() {
    for grace in [0, 12] {
        let (mut sim, [crashed, other]) = players([40; 2], |session| {
            (session.input_substitution_grace_frames, session.seat_hold_ms) = (grace, 5000);
        });
        sim.run(secs(30));
        let returner = sim.restart(crashed);
        sim[returner].set_frame_cost(millis(6));
        assert!(until_running(&mut sim, returner, secs(30)) > secs(10));
        finish_with(&mut sim, [returner, other]);
    }
}

#[test]
fn a_player_at_240_hz_is_live_within_5_s_of_a_freeze() {
    for frame_cost in [0, 3].map(millis) {
        let (mut sim, [frozen, other, _, _]) = under(Preset::Action, |config| {
            config.session.sim_rate_hz = Some(Rate::new(240));
            config.session.input_substitution_grace_frames = 48;
        });
        sim[frozen].freeze(secs(3));
        sim.run(secs(3));
        sim[frozen].set_frame_cost(frame_cost / 2);
        let lag =
            |sim: &Sim<Tally>| sim[other].client().frame().since(sim[frozen].client().frame());
        sim.run_until(secs(5), |sim| lag(sim) < 20 && is_live(sim, frozen)).unwrap();
        sim.finish().unwrap();
    }
}

#[test]
fn a_player_who_trickles_leaves_the_others_95_percent_of_their_speed() {
    let lost_frames = |disturb: &dyn Fn(&mut Sim<Tally>, PeerId)| {
        let (mut sim, [slow, a, b, c]) = under(Preset::Strategy, |_| {});
        disturb(&mut sim, slow);
        let readings = measure(&mut sim, [a, b, c], secs(120));
        readings.iter().map(|it| 100.0 - it.speed_percent).fold(0.0, f64::max)
    };
    let frozen = lost_frames(&|sim, peer| sim[peer].freeze(secs(200)));
    for interval in [100, 500, 1000, 1900, 3000].map(millis) {
        let lost = lost_frames(&|sim, peer| _ = sim[peer].set_call_interval(interval));
        println!(
            "a call every {interval:?} costs the others {lost:.1}%, and a freeze {frozen:.1}%"
        );
        assert!(lost < 5.0);
    }
    let lost = lost_frames(&|sim, peer| _ = sim[peer].set_frame_cost(millis(100)));
    assert!(lost < 5.0, "a slow machine costs the others {lost:.1}%");
}

#[test]
fn a_frozen_player_is_substituted_however_seldom_the_other_calls() {
    under_both_pacings(|pacing| {
        for (hz, interval_ms) in [(240, 17), (60, 100)] {
            let (mut sim, [frozen, other]) = players([40; 2], |session| {
                (session.pacing, session.sim_rate_hz) = (pacing, Some(Rate::new(hz)));
                session.input_substitution_grace_frames = 6;
            });
            sim[other].set_call_interval(millis(interval_ms));
            sim.run(secs(3));
            sim[frozen].freeze(secs(10));
            sim.run(secs(3));
            let [reading] = measure(&mut sim, [other], secs(5));
            assert!(reading.speed_percent > 90.0, "{hz} Hz: {reading:?}");
        }
    });
}

#[test]
fn a_pause_of_the_relay_lengthens_no_delay() {
    let (mut sim, peers) = players([40; 2], |session| {
        (session.sim_rate_hz, session.per_player_delay) = (Some(Rate::new(5)), true);
    });
    sim.run(secs(2));
    sim.pause_relay(secs(20));
    sim.run(secs(20));
    let is_long = |sim: &Sim<Tally>| peers.iter().any(|&it| delay(sim, it) > 3);
    assert_eq!(sim.run_until(secs(10), is_long), None);
}

#[test]
fn a_match_runs_at_full_speed_at_any_render_rate() {
    under_both_pacings(|pacing| {
        for (hz, interval_ms) in [(60, 100), (60, 1000), (240, 33), (240, 250), (5, 2)] {
            let (mut sim, peers @ [slow, _]) = players([40; 2], |session| {
                (session.pacing, session.sim_rate_hz) = (pacing, Some(Rate::new(hz)));
                session.input_delay_frames = hz as u8 / 20;
            });
            sim[slow].set_call_interval(millis(interval_ms));
            sim.run(secs(15));
            for reading in measure(&mut sim, peers, secs(30)) {
                assert!(reading.speed_percent > 96.0, "{hz} Hz, {interval_ms} ms: {reading:?}");
            }
            sim.finish().unwrap();
        }
    });
}

#[test]
fn an_offline_game_runs_at_full_speed_at_two_calls_a_second() {
    let mut sim = lockstep_tests::sim(1, |_| {});
    let peer = sim.enter(lockstep_client::Entry::Offline, path(), Options::default());
    sim[peer].set_call_interval(millis(500));
    sim.run(secs(5));
    let [reading] = measure(&mut sim, [peer], secs(30));
    assert!(reading.speed_percent > 98.0, "{reading:?}");
}

#[test]
fn a_delay_that_a_long_path_needed_falls_after_a_reconnect_on_a_short_one() {
    let (mut sim, [far, _]) = players([700, 30], substitute);
    sim.run(secs(20));
    assert!(delay(&sim, far) > 15);

    sim[far].set_conditions(path().cut());
    sim.run(secs(7));
    sim[far].set_conditions(Conditions::round_trip_ms(30));
    sim.run(secs(20));
    assert!((2..=3).contains(&delay(&sim, far)));
    sim.finish().unwrap();
}

#[test]
fn a_long_grace_does_not_lock_a_match_with_a_low_limit_on_frames_ahead() {
    under_both_pacings(|pacing| {
        let (mut sim, peers @ [frozen, _]) = players([40; 2], |session| {
            session.pacing = pacing;
            (session.input_substitution_grace_frames, session.max_frames_ahead) = (140, 70);
        });
        sim.run(secs(3));
        sim[frozen].freeze(secs(4));
        sim.run(secs(8));
        assert!(measure(&mut sim, peers, secs(3)).iter().all(|it| it.is_smooth()));
        sim.finish().unwrap();
    });
}

#[test]
fn the_configured_delay_is_used_under_a_low_limit_on_frames_ahead() {
    let (mut sim, [peer, _]) = players([40; 2], |session| {
        (session.input_delay_frames, session.max_frames_ahead) = (12, 16);
    });
    sim.run(secs(3));
    assert_eq!(delay(&sim, peer), 12);
    sim.finish().unwrap();
}

#[test]
fn honest_players_keep_their_seats_and_their_say_under_the_shortest_grace() {
    for (pacing, max_delay) in
        [(Pacing::RunAhead, 60), (Pacing::Rollback, 60), (Pacing::Rollback, 0)]
    {
        let (mut sim, peers) = players([20, 40, 80, 160], |session| {
            (session.pacing, session.max_input_delay_frames) = (pacing, max_delay);
            (session.input_substitution_grace_frames, session.seat_hold_ms) = (1, 10_000);
        });
        sim.run(secs(5));
        let readings = measure(&mut sim, peers, secs(60));
        for (peer, reading) in peers.into_iter().zip(readings) {
            assert!((97.0..102.0).contains(&reading.speed_percent), "{pacing}: {reading:?}");
            let missed = substituted(&sim, peers[0], peer);
            assert!(missed < reading.frames / 10, "{pacing}: {missed} substitutes for {peer}");
        }
        finish_with(&mut sim, peers);
    }
}

#[test]
fn a_match_can_be_played_with_any_one_setting_at_its_lowest() {
    let lowest: [fn(&mut Config); 21] = [
        |it| it.session.start_delay_ms = 0,
        |it| it.session.input_delay_frames = 0,
        |it| it.session.max_input_delay_frames = 0,
        |it| it.session.min_run_ahead_frames = 1,
        |it| it.session.run_ahead_slack_percent = 0,
        |it| it.session.max_substitutions_per_tick = 1,
        |it| it.session.checksum_interval_frames = 1,
        |it| it.session.seat_hold_ms = 0,
        |it| it.session.lobby_timeout_ms = 1,
        |it| it.session.load_timeout_ms = 1,
        |it| it.session.max_batch_frames = 1,
        |it| it.session.max_frames_ahead = 16,
        |it| it.session.max_commands_per_second = 1,
        |it| it.limits.max_handshakes_per_second = 1,
        |it| it.limits.max_bytes_per_second = 1,
        |it| it.limits.max_history_bytes = 1,
        |it| it.limits.max_backlog_bytes = 1,
        |it| it.limits.max_concurrent_transfers = 1,
        |it| it.limits.join_timeout_ms = 1,
        |it| it.limits.link_timeout_ms = 1,
        |it| it.limits.token_lifetime_ms = 1,
    ];
    for preset in [Preset::Fighting, Preset::Action, Preset::Strategy] {
        for (index, change) in lowest.into_iter().enumerate() {
            let (mut sim, peers) = under::<2>(preset, |config| {
                config.session.players_per_session = 2;
                change(config);
            });
            sim.run(secs(2));
            assert!(peers.iter().all(|&it| is_live(&sim, it)), "{preset}, {index}: {sim:#?}");
            for reading in measure(&mut sim, peers, secs(3)) {
                assert!(reading.speed_percent > 90.0, "{preset}, {index}: {reading:?}");
            }
        }
    }
}
