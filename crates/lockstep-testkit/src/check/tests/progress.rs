//! Each demand for progress can fail, and none is made of a peer that cannot meet it.

use lockstep_client::Pacing;

use super::*;
use crate::Peer;
use crate::progress::{WINDOW, Watch};

/// Judges progress while a peer has a fault that is taken away whenever the watch looks.
fn judge_with_hidden_fault(
    sim: &mut Sim<Mix>,
    peer: PeerId,
    fault: impl Fn(&mut Peer<Mix>),
) -> Violation {
    let (start, mut watch) = (sim.now(), Watch::new(&sim.world()));
    loop {
        match watch.judge(&sim.world()) {
            Ok(is_done) => assert!(!is_done && sim.now() - start < secs(45), "{:?}", sim.now()),
            Err(violation) => return violation,
        }
        fault(&mut sim[peer]);
        sim.run(WINDOW);
        sim[peer].set_conditions(path()).set_runs_frames(true);
    }
}

#[test]
fn a_match_that_stands_still_without_cause_is_stuck() {
    let (mut sim, [_, idle]) = playing(|_| {});
    sim[idle].set_runs_frames(false);
    sim.run(secs(1));
    sim[idle].set_runs_frames(true);
    let violation = judge_with_hidden_fault(&mut sim, idle, |it| _ = it.set_runs_frames(false));
    assert!(matches!(violation, Violation::Stuck { .. }), "{violation}");
}

#[test]
fn a_player_who_is_substituted_without_cause_is_ignored() {
    let (mut sim, [_, far]) = playing(|session| {
        substitute(session);
        session.max_input_delay_frames = 0;
    });
    sim[far].set_conditions(Conditions::round_trip_ms(700));
    sim.run(secs(3));
    sim.check_progress().unwrap();
    sim.host.config.session.max_input_delay_frames = 60;
    let outcome = sim.check_progress();
    assert!(matches!(outcome, Err(Violation::InputIgnored { peer, .. }) if peer == far));
}

#[test]
fn a_command_that_does_not_run_is_held() {
    let (mut sim, [sender, _]) = playing(|_| {});
    sim[sender].send_command(&vec![1]).unwrap();
    sim.check_progress().unwrap();
    add_lost_command(&mut sim, sender);
    assert_eq!(sim.check_progress(), Err(Violation::CommandsHeld { peer: sender, commands: 1 }));
}

#[test]
fn a_match_that_stutters_without_cause_is_slowed() {
    let (mut sim, [_, jerky]) = playing(|_| {});
    let violation = judge_with_hidden_fault(&mut sim, jerky, |it| it.freeze(secs(1)));
    assert!(matches!(violation, Violation::Slowed { percent: 40..80, .. }), "{violation}");
}

#[test]
fn a_delay_that_the_path_does_not_need_is_wrong() {
    let (mut sim, [_, far]) = playing(substitute);
    let long = Conditions::round_trip_ms(800);
    sim[far].set_conditions(long);
    sim.run(secs(5));
    sim[far].set_conditions(path());
    let violation = judge_with_hidden_fault(&mut sim, far, |it| _ = it.set_conditions(long));
    assert!(matches!(violation, Violation::WrongDelay { peer, .. } if peer == far), "{violation}");
}

#[test]
fn no_progress_is_demanded_that_a_fault_rules_out() {
    let faults: [fn(&mut Peer<Mix>); 6] = [
        |it| _ = it.set_conditions(path().uplink_cut()),
        |it| _ = it.set_conditions(path().downlink_bytes_per_second(500)),
        |it| _ = it.set_conditions(path().loss_percent(90)),
        |it| _ = it.set_frame_cost(millis(50)),
        |it| _ = it.set_runs_frames(false),
        |it| it.kill(),
    ];
    for (fault, pacing) in faults.iter().zip([Pacing::Rollback, Pacing::RunAhead].iter().cycle()) {
        let (mut sim, [_, hit]) = playing(|session| session.pacing = *pacing);
        fault(&mut sim[hit]);
        sim.check_progress().unwrap();
    }
}
