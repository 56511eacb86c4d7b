//! Each excuse for a state, a history or a command applies with its fault, and not without it.

use lockstep_client::Options;

use super::*;
use crate::record::Spans;

fn commands_run(sim: &Sim<Mix>, peer: PeerId) -> u32 {
    let history = &sim.transcripts.values().next().unwrap().latest().history;
    history.track(sim[peer].client().slot().unwrap()).next_command().since(Default::default())
}

#[test]
fn a_corruption_excuses_no_earlier_state_no_other_peer_and_nothing_after_the_resync() {
    for case in 0..3 {
        let (mut sim, [other, _, odd]) = playing(|_| {});
        corrupt(&mut sim, odd);
        sim.finish().unwrap();
        let latest = sim[odd].client().confirmed_frame() - 10;
        match case {
            0 => sim[odd].record.stretches[0].states[10].checksum.0 ^= 1,
            1 => falsify(&mut sim, other, latest),
            _ => falsify(&mut sim, odd, latest),
        }
        let culprit = if case == 1 { other } else { odd };
        assert_fails!(sim, Violation::Diverged { peer, .. } if peer == culprit);
    }
}

#[test]
fn a_flaw_outside_the_state_excuses_only_its_own_peer() {
    for declared in [0, 1] {
        let mut sim = new_sim(3, Some(1), |_| {});
        let peers = [(); 3].map(|()| sim.join(path()));
        sim[peers[declared]].corrupt(|_| {});
        let diverged = Violation::Diverged { peer: peers[1], frame: Frame(1) };
        assert_eq!(sim.finish().err(), (declared == 0).then_some(diverged));
    }
}

#[test]
fn a_corrupted_player_must_be_told_and_must_get_the_resync_that_it_asks_for() {
    for was_told in [false, true] {
        let (mut sim, [_, _, odd]) = playing(|_| {});
        sim[odd].set_resyncs(false);
        corrupt(&mut sim, odd);
        sim.finish().unwrap();
        if !was_told {
            sim[odd].record.events.retain(|(_, it)| !matches!(it, Event::Desync { .. }));
        }
        let mut case = sim.cases(Some(sim.now() - secs(3))).unwrap().remove(0);
        case.witnesses[odd.0].resyncs = was_told;
        assert!(matches!(case.check(), Err(Violation::Diverged { peer, .. }) if peer == odd));
    }
}

#[test]
fn a_snapshot_excuses_its_adopter_only_if_that_very_state_was_wrong() {
    let (mut sim, [odd]) = playing(with_snapshots);
    corrupt(&mut sim, odd);
    sim.run(secs(2));
    let adopter = sim.spectate(path());
    sim.finish().unwrap();
    sim.transcripts.values_mut().for_each(|it| it.latest_mut().agreed.clear());
    assert_fails!(sim, Violation::Diverged { peer, .. } if peer == adopter);

    let (mut sim, [_, _, odd]) = playing(with_snapshots);
    corrupt(&mut sim, odd);
    let adopter = sim.spectate(path());
    sim.finish().unwrap();
    let frame = sim[adopter].record.stretch().snapshot.unwrap() + 1;
    falsify(&mut sim, adopter, frame);
    assert_fails!(sim, Violation::Diverged { peer, .. } if peer == adopter);
}

/// The relay crashes while the only player who holds the last frames is cut off.
fn lose_frames_in_a_crash() -> (Sim<Mix>, [PeerId; 2]) {
    let (mut sim, [early, late]) = playing(substitute);
    sim[early].set_conditions(path().cut());
    sim.run(secs(2));
    sim[early].set_conditions(path());
    sim[late].set_conditions(path().cut());
    sim.restart_relay();
    sim.run(secs(5));
    sim.finish().unwrap();
    assert!(has_event(&sim, late, |it| matches!(it, Event::ResyncRequired { .. })));
    (sim, [early, late])
}

#[test]
fn a_restart_may_lose_frames_only_if_a_fault_kept_their_holder_away() {
    let (mut sim, [_, late]) = lose_frames_in_a_crash();
    sim[late].record.troubles = Spans::default();
    assert_fails!(sim, Violation::HistoryChanged(_));
    sim.transcripts.values_mut().for_each(|it| it.versions[0].recorded_until = Frame::ZERO);
    assert_fails!(sim, Violation::Diverged { peer, .. } if peer == late);
}

#[test]
fn a_player_who_was_cut_off_before_the_lost_frames_is_not_their_holder() {
    let (mut sim, [_, late]) = lose_frames_in_a_crash();
    sim[late].record.heard = Spans::default();
    sim[late].record.heard.add(secs(0), secs(4));
    assert_fails!(sim, Violation::HistoryChanged(_));
}

#[test]
fn lost_frames_excuse_no_other_state() {
    for falsifies_late in [false, true] {
        let (mut sim, [early, late]) = lose_frames_in_a_crash();
        let culprit = if falsifies_late { late } else { early };
        let frame = sim[culprit].client().confirmed_frame() - 10;
        falsify(&mut sim, culprit, frame);
        assert_fails!(sim, Violation::Diverged { peer, .. } if peer == culprit);
    }
}

#[test]
fn a_player_who_trusts_its_own_input_confirms_no_frame_that_a_substitute_changes() {
    let mut sim = new_sim(2, None, substitute);
    sim.join(path());
    let trusting =
        sim.join_with(path(), Options::default().server_authoritative_local_input(false));
    sim.run(secs(3));
    sim[trusting].set_conditions(path().uplink_cut());
    sim.run(millis(400));
    sim.finish().unwrap();
    assert!(has_event(&sim, trusting, |it| matches!(it, Event::ResyncRequired { .. })));
}

#[test]
fn a_killed_player_is_excused_only_the_commands_that_it_had_not_got_out() {
    let (mut sim, [killed]) = playing(|_| {});
    sim[killed].set_conditions(path().uplink_cut());
    sim[killed].send_command(&vec![1]).unwrap();
    sim.run(millis(300));
    let successor = sim.restart(killed);
    sim.finish().unwrap();
    assert_eq!(commands_run(&sim, killed), 0);

    add_lost_command(&mut sim, successor);
    assert_fails!(sim, Violation::Commands { sent: 2, ran: 0, .. });
}

#[test]
fn neither_a_kill_nor_a_cut_excuses_a_command_that_had_long_had_time_to_run() {
    for is_killed in [true, false] {
        let (mut sim, [_, peer]) = playing(substitute);
        add_lost_command(&mut sim, peer);
        sim.run(secs(3));
        if is_killed {
            sim[peer].kill();
        } else {
            sim[peer].set_conditions(path().cut());
            sim[peer].client_mut().leave();
            sim.run(secs(3));
        }
        assert_fails!(sim, Violation::Commands { sent: 1, ran: 0, .. });
    }
}

#[test]
fn a_crash_may_lose_commands_that_had_run_if_their_sender_has_died() {
    let (mut sim, [other, killed]) = playing(substitute);
    sim[other].set_conditions(path().cut());
    sim.run(millis(500));
    sim[killed].send_command(&vec![1]).unwrap();
    sim.run(secs(3));
    assert_eq!(commands_run(&sim, killed), 1);
    sim[killed].kill();
    sim.restart_relay();
    sim.finish().unwrap();
    assert_eq!(commands_run(&sim, killed), 0);

    sim[killed].record.commands[0].bytes = vec![2];
    assert_fails!(sim, Violation::Commands { sent: 1, ran: 0, .. });
}

#[test]
fn a_leaver_that_is_reconnecting_is_excused_only_if_a_fault_made_it() {
    let (mut sim, [_, leaver]) = playing(|_| {});
    sim[leaver].set_conditions(path().cut());
    sim.run(secs(1));
    sim[leaver].send_command(&vec![1]).unwrap();
    sim[leaver].client_mut().leave();
    sim.run(secs(6));
    sim.finish().unwrap();
    sim[leaver].record.troubles = Spans::default();
    assert!(sim.finish().is_err());
}

#[test]
fn a_leaver_may_lose_commands_if_it_is_cut_off() {
    let (mut sim, [_, leaver]) = playing(|_| {});
    sim[leaver].set_conditions(path().cut());
    sim[leaver].send_command(&vec![1]).unwrap();
    sim[leaver].client_mut().leave();
    sim.run(secs(3));
    sim.finish().unwrap();
    sim[leaver].record.troubles = Spans::default();
    assert_fails!(sim, Violation::Commands { sent: 1, ran: 0, .. });
}

#[test]
fn a_leaver_may_lose_commands_past_the_sessions_limits() {
    let (mut sim, [_, leaver]) = playing(|session| session.max_commands_per_second = 4);
    (0..20).for_each(|number| sim[leaver].send_command(&vec![number]).unwrap());
    sim[leaver].client_mut().leave();
    sim.finish().unwrap();
    assert!(commands_run(&sim, leaver) < 20);
    sim.transcripts.values_mut().for_each(|it| it.info.rules.commands.per_second = 20);
    assert_fails!(sim, Violation::Commands { sent: 20, .. });
}

#[test]
fn a_leaver_may_lose_commands_that_only_the_crashed_relay_had() {
    let (mut sim, [other, leaver]) = playing(|_| {});
    sim[other].set_conditions(path().downlink_cut());
    sim[leaver].send_command(&vec![1]).unwrap();
    sim[leaver].client_mut().leave();
    sim.run(millis(300));
    sim.restart_relay();
    sim.finish().unwrap();
    assert_eq!(commands_run(&sim, leaver), 0);
    add_lost_command(&mut sim, leaver);
    assert_fails!(sim, Violation::Commands { sent: 2, ran: 0, .. });
}

#[test]
fn faults_that_are_over_excuse_no_command_of_a_leaver() {
    let (mut sim, [_, leaver]) = playing(substitute);
    sim[leaver].set_conditions(path().cut());
    sim.run(secs(1));
    sim.restart_relay();
    sim.finish().unwrap();
    sim[leaver].client_mut().leave();
    sim.finish().unwrap();
    add_lost_command(&mut sim, leaver);
    assert_fails!(sim, Violation::Commands { sent: 1, ran: 0, .. });
}
