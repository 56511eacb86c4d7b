//! Each fault that the testkit offers does what it says.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lockstep_client::{Entry, Options, Phase, RefusalReason, Transport};
use lockstep_server::{Config, Preset};
use lockstep_testkit::{Conditions, Impaired, PeerId, Sim, Violation};
use lockstep_tests::{Order, Tally, millis, play, players, secs, sim};

use crate::story::{confirmed, path, refusal, substitute};

/// A transport on which every datagram that is sent comes back at once. The test moves its clock.
#[derive(Clone, Default)]
struct Echo(Arc<Mutex<(Duration, Vec<usize>)>>);

impl Transport for Echo {
    fn now(&self) -> Duration {
        self.0.lock().unwrap().0
    }

    fn send(&mut self, datagram: &[u8]) {
        self.0.lock().unwrap().1.push(datagram.len());
    }

    fn receive(&mut self, _: &mut [u8]) -> Option<usize> {
        self.0.lock().unwrap().1.pop()
    }

    fn entropy(&mut self) -> io::Result<[u8; 32]> {
        Ok([0; 32])
    }
}

/// Sends datagrams of these sizes at once, and returns the milliseconds at which they come back.
fn echoes(conditions: Conditions, sizes: &[usize]) -> Vec<u64> {
    let echo = Echo::default();
    let mut transport = Impaired::new(echo.clone(), conditions, 1);
    for &size in sizes {
        transport.send(&vec![0; size]);
    }
    let mut times = Vec::new();
    for ms in 0..3000 {
        echo.0.lock().unwrap().0 = millis(ms);
        while transport.receive(&mut [0; 1200]).is_some() {
            times.push(ms);
        }
    }
    times
}

fn sent_datagrams(sim: &Sim<Tally>, peer: PeerId) -> u64 {
    sim[peer].client().monitor().network.datagrams_sent
}

#[test]
fn a_path_loses_only_the_datagrams_above_its_size() {
    let narrow = path().max_datagram_bytes(1100);
    assert_eq!(echoes(narrow, &[1100, 1101, 1200, 5]), [40, 40]);
}

#[test]
fn each_direction_has_its_own_rate_and_queue() {
    // With their headers, these take 100 ms each.
    let (burst, rate) = ([972; 20], 10_000);
    let up = Conditions::default().uplink_bytes_per_second(rate);
    let down = Conditions::default().downlink_bytes_per_second(rate);
    assert_eq!(echoes(up, &burst), [100, 200, 300, 400, 500, 600]);
    assert_eq!(echoes(up.uplink_queue_ms(100).downlink_queue_ms(0), &burst), [100, 200]);
    assert_eq!(echoes(down.downlink_queue_ms(1000).uplink_queue_ms(0), &burst).len(), 11);
    assert_eq!(echoes(up.downlink_bytes_per_second(rate).queue_ms(0), &burst), [200]);
}

#[test]
fn a_clock_runs_on_in_a_freeze_and_stands_still_in_a_suspend() {
    for (is_suspended, frames) in [(false, 180), (true, 120)] {
        let mut sim = sim(1, |_| {});
        let options = Options::default().max_frames_per_call(128);
        let alone = sim.enter(Entry::Offline, path(), options);
        sim.run(secs(1));
        match is_suspended {
            true => sim[alone].suspend(secs(1)),
            false => sim[alone].freeze(secs(1)),
        }
        sim.run(secs(2));
        let frame = sim[alone].client().frame();
        assert!(frame.0.abs_diff(frames) <= 2, "{frame}");
    }
}

#[test]
fn what_is_sent_to_a_sleeping_machine_is_lost() {
    let (mut sim, [_, frozen, asleep]) = players([40; 3], substitute);
    sim.run(secs(2));
    sim[frozen].freeze(secs(2));
    sim[asleep].suspend(secs(2));
    sim.run(millis(2030));
    let received = |peer: PeerId| sim[peer].client().monitor().network.datagrams_received;
    assert!(received(frozen) > received(asleep) + 50);
}

#[test]
fn a_game_that_only_polls_keeps_its_link_and_runs_no_frame() {
    let (mut sim, [_, idle]) = players([40; 2], |_| {});
    sim.run(secs(2));
    sim[idle].set_runs_frames(false);
    let (frame, sent) = (sim[idle].client().frame(), sent_datagrams(&sim, idle));
    sim.run(secs(10));
    assert_eq!((sim[idle].client().frame(), sim[idle].client().phase()), (frame, Phase::Running));
    assert!(sent_datagrams(&sim, idle) > sent + 10);
    sim.finish().unwrap();
}

#[test]
fn uneven_calls_keep_their_mean_rate() {
    let mut sim = sim(1, |_| {});
    let options = Options::default().max_frames_per_call(128);
    let alone = sim.enter(Entry::Offline, path(), options);
    sim[alone].set_call_interval(secs(1)).set_call_jitter(millis(800));
    let mut gaps = Vec::new();
    while sim.now() < secs(100) {
        let frame = sim[alone].client().frame();
        gaps.push(sim.run_until(secs(4), |sim| sim[alone].client().frame() > frame).unwrap());
    }
    assert!(gaps.len().abs_diff(100) <= 2, "{}", gaps.len());
    assert!(
        gaps.iter().any(|&gap| gap < millis(500)) && gaps.iter().any(|&gap| gap > millis(1500))
    );
}

#[test]
fn a_clock_moves_inside_a_call_and_counts_a_frames_cost_once() {
    let mut sim = sim(1, |_| {});
    let alone = sim.enter(Entry::Offline, path(), Options::default());
    sim[alone].set_frame_cost(millis(10));
    sim.run(secs(10));
    assert!(sim[alone].client().frame().0.abs_diff(600) <= 2);
}

#[test]
fn a_stopped_relay_acts_on_the_time_before_it_reads_and_its_socket_overflows() {
    for is_stopped in [true, false] {
        let (mut sim, _) = players([40; 16], |_| {});
        sim.run(secs(2));
        let before = sim.relay().unwrap().stats().datagrams_received;
        match is_stopped {
            true => sim.pause_relay(secs(10)),
            false => sim.stall_relay(secs(10)),
        }
        sim.run(secs(10) - millis(1));
        assert_eq!(sim.relay().unwrap().stats().datagrams_received, before);
        sim.run(millis(1));
        assert_eq!(sim.relay().unwrap().stats().datagrams_received, before + 512);
    }
}

#[test]
fn every_session_is_checked() {
    let mut sim = sim(1, |_| {});
    let [.., last] =
        ["a", "a", "b", "b"].map(|key| sim.enter(Entry::Join(key), path(), Options::default()));
    sim.finish().unwrap();
    assert_eq!(sim.relay().unwrap().sessions().count(), 2);
    sim[last].client_mut().send_command(&Order { number: 0, padding: vec![1] }).unwrap();
    assert!(matches!(sim.finish(), Err(Violation::Commands { .. })));
}

#[test]
fn peers_behind_one_address_share_its_limits_and_get_their_own_datagrams() {
    let mut config = Config::from(Preset::Fighting);
    config.limits.max_connections_per_address = 2;
    let mut sim = Sim::new(1, config, Tally::default, play);
    let [first, second] = [(); 2].map(|()| sim.join(path()));
    sim[second].share_address_with(first);
    sim.run(secs(2));
    sim[first].change_address();
    let [inside, outside] = [(); 2].map(|()| sim.spectate(path()));
    sim[inside].share_address_with(first);
    sim.run(secs(12));
    assert_eq!(refusal(&sim[inside]), Some(RefusalReason::TooManyFromAddress));
    assert!([first, second, outside].iter().all(|&peer| confirmed(&sim[peer]).0 > 600));
}

#[test]
fn a_player_who_quits_sends_its_leave_once() {
    let (mut sim, [stayer, quitter]) = players([40; 2], |_| {});
    sim.run(secs(2));
    sim[quitter].quit();
    sim.run(millis(20));
    let sent = sent_datagrams(&sim, quitter);
    sim.run(secs(2));
    assert!(!sim[quitter].is_active() && sent_datagrams(&sim, quitter) == sent);
    assert!(confirmed(&sim[stayer]).0 > 180);
}
