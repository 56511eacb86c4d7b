//! Each excuse for an error or a wait applies with its fault, and not without it.

use lockstep_client::{Entry, Error, Options};

use super::*;
use crate::record::Spans;

/// The excuse for the violation that `finish` gives, which must be about `peer`.
#[track_caller]
fn excuse(sim: &mut Sim<Mix>, peer: PeerId) -> Option<&'static str> {
    let violation = sim.finish().unwrap_err();
    let (Violation::Failed { peer: named, .. } | Violation::Stuck { peer: named, .. }) = violation
    else {
        panic!("{violation}")
    };
    assert_eq!(named, peer, "{violation}");
    sim.excuse(&violation)
}

#[track_caller]
fn assert_excused(sim: &mut Sim<Mix>, peer: PeerId, words: &str) {
    let excuse = excuse(sim, peer);
    assert!(excuse.is_some_and(|it| it.contains(words)), "{excuse:?}: {:?}", sim[peer]);
}

#[test]
fn an_unreachable_relay_is_excused_only_for_a_peer_that_was_cut_off_throughout() {
    let (mut sim, [a, _]) = playing(|_| {});
    sim[a].freeze(secs(11));
    let spectator = sim.spectate(path().cut());
    sim.run(secs(11));
    assert!(matches!(sim[spectator].error(), Some(Error::Unreachable)));
    assert_excused(&mut sim, spectator, "cut off");
    sim[spectator].record.cut_off = Spans::default();
    sim[spectator].record.cut_off.add(secs(3), secs(8));
    assert_eq!(excuse(&mut sim, spectator), None);
}

#[test]
fn a_full_audience_is_excused_only_at_its_limit() {
    let (mut sim, [_]) = playing(|session| session.max_spectators_per_session = 1);
    sim.spectate(path());
    sim.run(secs(1));
    let second = sim.spectate(path());
    assert_excused(&mut sim, second, "spectators");
    sim.host.config.session.max_spectators_per_session = 2;
    assert_eq!(excuse(&mut sim, second), None);
}

#[test]
fn a_full_relay_is_excused_only_at_its_limit() {
    let (mut sim, [_, _]) = playing(|_| {});
    sim.host.config.limits.max_connections = 2;
    sim.restart_relay();
    sim.run(secs(8));
    let third = sim.spectate(path());
    assert_excused(&mut sim, third, "connections");
    sim.host.config.limits.max_connections = 3;
    assert_eq!(excuse(&mut sim, third), None);
}

#[test]
fn a_lost_seat_is_excused_only_by_its_players_own_fault() {
    let (mut sim, [_, away]) = playing(|session| session.seat_hold_ms = 8000);
    sim[away].set_conditions(path().cut());
    sim.run(secs(15));
    assert_excused(&mut sim, away, "own fault");
    let failure = sim.finish().unwrap_err();
    sim[away].record.unfit = Spans::default();
    assert_eq!(sim.excuse(&failure), None);
    assert!(matches!(sim.check(), Err(Violation::Expelled { peer }) if peer == away));
}

#[test]
fn a_seat_that_is_lost_in_a_lobby_is_excused_only_by_an_absence_as_long_as_the_hold() {
    let mut sim = new_sim(3, None, |_| {});
    let [_, first] = [(); 2].map(|()| sim.join_with(path(), Options::default().lobby(true)));
    sim.run(secs(1));
    // A process that has only a token cannot ask for another seat.
    let away = sim.restart(first);
    sim.run(secs(1));
    sim[away].freeze(secs(25));
    sim.run(secs(27));
    assert_excused(&mut sim, away, "as long as a lobby holds");
    sim[away].record.cut_off = Spans::default();
    sim[away].record.cut_off.add(secs(17), secs(27));
    assert_eq!(excuse(&mut sim, away), None);
}

#[test]
fn a_lost_lobby_is_excused_only_by_a_crash() {
    let mut sim = new_sim(2, None, |_| {});
    let first = sim.join_with(path(), Options::default().lobby(true));
    sim.run(secs(1));
    sim[first].kill();
    sim.restart_relay();
    sim.run(secs(1));
    let second = sim.restart(first);
    assert_excused(&mut sim, second, "held its lobby");
    sim.host.log.down = Spans::default();
    assert_eq!(excuse(&mut sim, second), None);
}

#[test]
fn a_player_is_excused_for_finding_its_match_over_only_once_it_is() {
    let (mut sim, [away]) = playing(|session| session.seat_hold_ms = 8000);
    sim[away].freeze(secs(60));
    assert_excused(&mut sim, away, "every player");
    sim.transcripts.values_mut().for_each(|it| it.ended_at = None);
    assert_eq!(excuse(&mut sim, away), None);
}

#[test]
fn no_such_session_is_excused_only_while_there_is_none() {
    let mut sim = new_sim(1, None, |_| {});
    let early = sim.spectate(path());
    assert_excused(&mut sim, early, "no session");
    sim[early].take_error();

    sim.join(path());
    sim.run(secs(1));
    let astray = sim.enter(Entry::Spectate("another"), path(), Options::default());
    sim[astray].key = "match".into();
    assert_eq!(excuse(&mut sim, astray), None);
}

#[test]
fn a_closed_lobby_is_excused_only_if_every_player_was_hit() {
    let mut sim = new_sim(2, None, |_| {});
    let player = sim.join(path());
    sim.run(secs(1));
    let spectator = sim.spectate(path());
    sim.run(secs(1));
    sim[player].set_conditions(path().cut());
    sim.run(secs(7));
    assert_excused(&mut sim, spectator, "lobby");
    sim[player].record.troubles = Spans::default();
    assert_eq!(excuse(&mut sim, spectator), None);
}

#[test]
fn a_match_that_is_over_is_excused_only_if_a_crash_lost_it_for_good() {
    let (mut sim, [killed]) = playing(|_| {});
    sim.restart_relay();
    let successor = sim.restart(killed);
    assert_excused(&mut sim, successor, "no process");
    sim.host.log.down = Spans::default();
    assert_eq!(excuse(&mut sim, successor), None);
}

#[test]
fn a_wait_in_a_new_lobby_is_excused_only_after_a_crash() {
    let mut sim = new_sim(2, None, |_| {});
    let waiting = sim.join(path());
    sim.run(secs(1));
    sim[waiting].set_conditions(path().downlink_cut());
    let other = sim.join(path());
    sim.run(secs(1));
    sim[other].kill();
    sim.restart_relay();
    assert_excused(&mut sim, waiting, "before it had heard");
    sim.host.log.down = Spans::default();
    assert_eq!(excuse(&mut sim, waiting), None);
}

#[test]
fn missing_history_is_excused_only_past_the_limit_and_without_a_snapshot() {
    let (mut sim, [_]) = playing(|session| session.history_limit_frames = 300);
    sim.run(secs(10));
    let late = sim.spectate(path());
    assert_excused(&mut sim, late, "history limit");
    sim.host.config.session.history_limit_frames = 3000;
    assert_eq!(excuse(&mut sim, late), None);
    sim.host.config.session.history_limit_frames = 300;
    sim.transcripts.values_mut().for_each(|it| it.info.rules.snapshot_late_join = true);
    assert_eq!(excuse(&mut sim, late), None);
}

#[test]
fn missing_snapshots_are_excused_only_while_no_player_can_give_one() {
    let (mut sim, [player]) = playing(|session| {
        (session.history_limit_frames, session.snapshot_late_join) = (300, true);
    });
    sim.run(secs(15));
    sim[player].set_conditions(path().cut());
    sim.run(secs(6));
    let late = sim.spectate(path());
    sim.run(secs(2));
    assert_excused(&mut sim, late, "no snapshot");
    sim[player].record.absences = Spans::default();
    sim[player].record.cut_off = Spans::default();
    assert_eq!(excuse(&mut sim, late), None);
}

#[test]
fn history_lost_in_a_crash_is_excused_only_if_no_player_could_send_it() {
    let (mut sim, [holder, away]) = playing(|_| {});
    sim.run(secs(10));
    sim[away].set_conditions(path().cut());
    sim.restart_relay();
    sim.run(millis(1500));
    sim[holder].kill();
    sim.run(secs(2));
    let successor = sim.restart(holder);
    sim.run(secs(1));
    assert_excused(&mut sim, successor, "a crash had lost");
    sim[holder].record.last_call = sim.now();
    assert_eq!(excuse(&mut sim, successor), None);
}

#[test]
fn a_spectators_failed_resync_is_excused_only_if_the_players_agreed_on_a_wrong_state() {
    let (mut sim, [odd]) = playing(|_| {});
    let spectator = sim.spectate(path());
    corrupt(&mut sim, odd);
    sim.run(secs(15));
    assert_excused(&mut sim, spectator, "corrupted");
    sim.transcripts.values_mut().for_each(|it| it.latest_mut().agreed.clear());
    assert_eq!(excuse(&mut sim, spectator), None);
}
