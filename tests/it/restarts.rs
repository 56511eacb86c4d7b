//! A restarted relay meets a crowd, a long history, and matches that come back late or never.

use std::time::Duration;

use lockstep_client::{ByClone, Entry, Frame, Game, Options, RefusalReason as Why, Step};
use lockstep_server::Config;
use lockstep_testkit::{PeerId, Sim};
use lockstep_tests::{Tally, millis, play, players, secs};
use serde::{Deserialize, Serialize};

use crate::story::*;

/// Restarts a relay that has `clients` in matches of two, at 2% loss, and takes `per_second`
/// handshakes. Returns how many came too late to offer their history.
fn late_for_their_match(clients: usize, per_second: u32) -> usize {
    let mut config = Config::default();
    (config.limits.max_handshakes_per_second, config.session.sim_rate_hz) =
        (per_second, 10.try_into().ok());
    let mut sim = Sim::new(1, config, Tally::default, play);
    for client in 0..clients {
        let key = format!("match {}", client % (clients / 2));
        let peer = sim.enter(Entry::Join(&key), path().loss_percent(2), Options::default());
        sim[peer].set_call_interval(millis(50));
        sim.run(secs(1) / per_second);
    }
    sim.run(secs(4));
    assert!(sim.peers().all(|peer| sim[peer].client().is_running()));

    sim.restart_relay();
    sim.run(secs(5) + secs(1) * clients as u32 / per_second);
    let offered = |peer: PeerId| {
        let id = sim[peer].client().match_info().unwrap().id;
        sim.relay().unwrap().restored_from(id).is_some_and(|it| it.contains(slot(&sim[peer])))
    };
    sim.peers().filter(|&peer| !offered(peer)).count()
}

#[test]
fn nobody_is_late_for_a_match_because_the_relay_admits_a_crowd_in_turns() {
    assert_eq!(late_for_their_match(100, 20), 0);
}

#[test]
#[ignore = "takes minutes"]
fn nobody_of_5000_is_late_under_the_default_limits() {
    assert_eq!(late_for_their_match(5000, Config::default().limits.max_handshakes_per_second), 0);
}

/// A game with inputs of any size.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Bulk(u64);

impl Game for Bulk {
    type Input = Vec<u8>;
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.0 += step.inputs().iter().map(|input| input.len() as u64).sum::<u64>();
    }
}

/// Four players hold `bytes` that change on every frame for `busy`, and nothing for `idle`. Then the
/// relay restarts. Returns the first frame and the size of the history that it gets back.
fn restored(mut config: Config, bytes: usize, busy: Duration, idle: Duration) -> (Frame, usize) {
    config.session.players_per_session = 4;
    let busy_until = Frame(60 * busy.as_secs() as u32);
    let mut sim = Sim::new(1, config, Bulk::default, move |turn| {
        vec![turn.frame().0 as u8; if turn.frame() < busy_until { bytes } else { 0 }]
    });
    let peers = [(); 4].map(|()| sim.join(path()));
    sim.run(busy + idle);
    sim.restart_relay();
    sim.run(secs(10) + busy / 20);
    let id = sim[peers[0]].client().match_info().unwrap().id;
    let history = sim.relay().unwrap().history(id).unwrap();
    (history.start(), history.size_bytes())
}

/// Allows inputs of 250 bytes, and uploads of little over 1 MiB.
fn small_uploads() -> Config {
    let mut config = Config::default();
    (config.session.max_input_bytes, config.session.max_snapshot_bytes) = (256, 1000);
    config
}

#[test]
fn a_history_larger_than_an_upload_is_restored_even_if_its_end_is_small() {
    for idle in [0, 20] {
        let (start, bytes) = restored(small_uploads(), 250, secs(40), secs(idle));
        assert!(start == Frame::ZERO && bytes > 2 << 20, "{bytes} bytes from {start} on");
    }
}

#[test]
fn a_history_is_restored_only_up_to_its_limit() {
    let mut config = small_uploads();
    config.limits.max_history_bytes = 1 << 20;
    let (start, bytes) = restored(config, 250, secs(40), secs(0));
    assert!(start > Frame::ZERO && (700_000..=1 << 20).contains(&bytes), "{bytes} from {start} on");
}

#[test]
#[ignore = "takes minutes"]
fn a_history_of_22_minutes_is_restored_under_the_default_limits() {
    let (start, bytes) = restored(Config::default(), 62, secs(22 * 60), secs(0));
    assert!(start == Frame::ZERO && bytes > 20_000_000, "{bytes} bytes from {start} on");
}

#[test]
fn a_spectator_of_a_match_that_nobody_brings_back_is_soon_told_so() {
    for (slots, told) in [(2, Why::MatchOver), (3, Why::NoSuchSession)] {
        let (mut sim, peers) = players([40; 2], |session| session.players_per_session = slots);
        sim.run(secs(1));
        let watcher = sim.spectate(path());
        sim.run(secs(3));
        for peer in peers {
            sim[peer].kill();
        }
        sim.restart_relay();
        sim.run(secs(22));
        assert_eq!(refusal(&sim[watcher]), Some(told));
    }
}

#[test]
fn a_client_that_is_turned_away_until_its_timeout_ends_with_the_refusal() {
    let (mut sim, [_, dead]) = players([40; 2], |session| session.recovery_wait_ms = 30_000);
    sim.run(secs(2));
    sim[dead].kill();
    sim.restart_relay();
    sim.run(secs(1));
    let newcomer = sim.join(path());
    sim.run(secs(12));
    assert_eq!(refusal(&sim[newcomer]), Some(Why::Recovering));
}

#[test]
fn those_who_hold_none_of_a_match_wait_for_the_player_who_does() {
    for crashes in [1, 2] {
        let (mut sim, [holder, old]) = players([40; 2], |_| {});
        sim.run(secs(1));
        let watcher = sim.spectate(path());
        sim.run(secs(3));
        sim[holder].set_conditions(path().cut());
        sim.crash_relay();
        let new = sim.restart(old);
        for _ in 0..crashes {
            sim.restart_relay();
            sim.run(secs(12));
        }
        let newcomer = sim.spectate(path());
        sim.run(millis(500));
        finish_with(&mut sim, [holder, new, watcher, newcomer]);
    }
}

#[test]
fn an_ended_matchs_token_is_refused_and_does_not_keep_its_key_from_a_new_match() {
    let (mut sim, old) = players([40; 2], |_| {});
    sim.run(secs(2));
    for peer in old {
        sim[peer].client_mut().leave();
    }
    sim.run(secs(1));
    sim.restart_relay();
    let ghost = sim.restart(old[0]);
    sim.run(secs(1));
    let new = [(); 2].map(|()| sim.join(path()));
    until_running(&mut sim, new[0], secs(4));
    sim.run(secs(13));
    assert_eq!(refusal(&sim[ghost]), Some(Why::MatchOver));

    // By now the relay expects no more matches back, and waits only the usual time.
    let ghost = sim.restart(old[1]);
    sim.run(secs(3));
    assert_eq!(refusal(&sim[ghost]), Some(Why::MatchOver));
    assert_eq!(sim.relay().unwrap().stats().matches_recovered, 0);
    finish_with(&mut sim, new);
}

#[test]
fn a_joiner_is_told_when_only_an_absent_player_could_send_the_old_frames() {
    let (mut sim, [other, old]) = players([200; 2], substitute);
    sim.run(secs(15));
    sim.restart_relay();
    sim.run_until(secs(5), |sim| sim.relay().unwrap().stats().matches_recovered == 1).unwrap();
    sim[other].kill();
    let new = sim.restart(old);
    sim.run(secs(17));
    assert_eq!(refusal(&sim[new]), Some(Why::HistoryUnavailable));
}

#[test]
fn a_player_who_has_only_just_had_a_snapshot_passes_it_on_after_a_restart() {
    let (mut sim, [first, second]) = players([40; 2], |config| {
        config.snapshot_late_join = true;
        config.checksum_interval_frames = 600;
    });
    sim.run(secs(12));
    let holder = sim.restart(first);
    sim.run(secs(2));
    sim[second].kill();
    sim.restart_relay();
    let new = sim.restart(second);
    sim.run(secs(10));
    finish_with(&mut sim, [holder, new]);
}

#[test]
fn a_player_who_has_only_just_had_a_snapshot_passes_it_on_once_its_donor_has_gone() {
    let (mut sim, [first, second]) = players([40; 2], |config| {
        config.snapshot_late_join = true;
        config.checksum_interval_frames = 600;
    });
    sim.run(secs(12));
    let donor = sim.restart(first);
    sim.run(secs(1));
    sim[second].kill();
    sim.restart_relay();
    let holder = sim.restart(second);
    until_running(&mut sim, holder, secs(5));
    sim.run(secs(1));
    let new = sim.restart(donor);
    sim.run(secs(10));
    finish_with(&mut sim, [holder, new]);
}

#[test]
fn a_player_who_has_only_just_been_healed_passes_the_right_state_on_after_a_restart() {
    let (mut sim, [healed, old, other]) = players([40; 3], |config| {
        config.snapshot_late_join = true;
        config.checksum_interval_frames = 600;
    });
    sim.run(secs(12));
    // With this, it lacks the history from before frame 600.
    let healed = sim.restart(healed);
    sim.run(secs(2));
    diverge(&mut sim, healed);
    sim.run(secs(10));
    for peer in [old, other] {
        sim[peer].kill();
    }
    sim.restart_relay();
    let new = [old, other].map(|peer| sim.restart(peer));
    sim.run(secs(10));
    finish_with(&mut sim, [healed, new[0], new[1]]);
}
