//! Messages outside the simulation.

use lockstep_client::DenialReason::{NotAllowed, TooLarge, TooOften};
use lockstep_client::{Chat, MarkerKind, Who};
use lockstep_tests::millis;

use super::*;
use crate::story::finish_with;

fn heard(sim: &Sim<Contest>, peer: PeerId) -> Vec<String> {
    events(&sim[peer], |event| match event {
        Event::Message { from, bytes, .. } => {
            Some(format!("{}: {}", from.map_or("-".into(), |it| it.to_string()), text(bytes)))
        }
        _ => None,
    })
}

#[test]
fn messages_arrive_in_a_lobby_in_a_pause_and_in_a_stall() {
    let mut sim = relay(Pacing::RunAhead, |_| {});
    let options = Options::default().players(3).lobby(true).chat(Chat::Players).pauses(
        Who::Anyone,
        1,
        secs(2),
    );
    let [ada, bo, cy] = gather(&mut sim, &options);
    let say = |sim: &mut Sim<Contest>, words: &str| {
        sim[ada].client_mut().send_message(words).unwrap();
        until(sim, millis(200), |sim| heard(sim, bo).last() == Some(&format!("0: {words}")));
    };
    say(&mut sim, "lobby");
    sim[ada].client_mut().start_match().unwrap();
    sim.run(secs(2));
    sim[bo].client_mut().pause().unwrap();
    sim.run(secs(1));
    say(&mut sim, "pause");
    sim[cy].set_conditions(path().cut());
    sim.run(secs(7));
    say(&mut sim, "stall");
    sim[ada].client_mut().send_message_to(Slot::new(2).into(), "team").unwrap();

    finish_with(&mut sim, [ada, bo, cy]);
    assert_eq!(heard(&sim, cy), ["0: lobby", "0: pause", "0: stall", "0: team"]);
    assert_eq!((heard(&sim, ada).len(), heard(&sim, bo).len()), (0, 3));
    let replay = replay(&sim, match_id(&sim, ada));
    let recorded = replay.markers().iter().filter_map(|it| match &it.kind {
        MarkerKind::Message { bytes, .. } => Some(text(bytes)),
        _ => None,
    });
    assert_eq!(recorded.collect::<Vec<_>>(), ["pause", "stall"]);
}

#[test]
fn a_senders_messages_arrive_once_and_in_order_across_reconnects_and_a_crash() {
    let (mut sim, [ada, bo]) =
        playing(Pacing::Rollback, Options::default().chat(Chat::Players), |_| {});
    for number in 0..60 {
        match number {
            5 => _ = sim[ada].set_conditions(path().uplink_cut()),
            20 => _ = sim[ada].set_conditions(path().loss_percent(20)),
            25 => _ = sim[bo].set_conditions(path().cut()),
            40 => _ = sim[bo].set_conditions(path()),
            _ => {}
        }
        sim[ada].client_mut().send_message(number.to_string()).unwrap();
        sim.run(millis(25));
        if number == 50 {
            sim.restart_relay();
        }
        sim.run(millis(475));
    }
    finish_with(&mut sim, [ada, bo]);
    assert_eq!(heard(&sim, bo), (0..60).map(|it| format!("0: {it}")).collect::<Vec<_>>());
}

#[test]
fn spectators_talk_among_themselves_and_reach_the_players_only_if_allowed() {
    for (chat, reaches_players) in [(Chat::Players, false), (Chat::Everyone, true)] {
        let (mut sim, [ada, _]) = playing(Pacing::Rollback, Options::default().chat(chat), |_| {});
        let [first, second] = [(); 2].map(|()| sim.spectate(path()));
        sim.run(secs(1));
        sim[first].client_mut().send_message("go").unwrap();
        let whisper = sim[first].client_mut().send_message_to(Slot::new(0).into(), "left");
        sim.run(secs(1));
        assert_eq!(heard(&sim, second), ["-: go"]);
        if reaches_players {
            assert_eq!(heard(&sim, ada), ["-: go", "-: left"]);
        } else {
            assert_denied(whisper, NotAllowed, "cannot reach the players");
            assert!(heard(&sim, ada).is_empty());
        }
    }
}

#[test]
fn spectators_get_the_players_messages_after_the_broadcast_delay() {
    let options = Options::default().chat(Chat::Players);
    let (mut sim, [ada, _]) = playing(Pacing::Rollback, options, |it| it.spectator_delay_ms = 5000);
    sim[ada].client_mut().send_message("now").unwrap();
    sim.run(secs(1));
    let watcher = sim.spectate(path());
    let took = until(&mut sim, secs(5), |sim| heard(sim, watcher) == ["0: now"]);
    assert!(took >= secs(4), "{took:?}");
}

#[test]
fn a_message_past_the_size_or_the_rate_is_denied_and_later_ones_arrive() {
    let (mut sim, [ada, bo]) =
        playing(Pacing::Rollback, Options::default().chat(Chat::Players), |_| {});
    assert_denied(
        sim[ada].client_mut().send_message([0; 1025]),
        TooLarge,
        "1025 bytes, and the limit is 1024",
    );
    for _ in 0..20 {
        sim[ada].client_mut().send_message([b'x'; 1024]).unwrap();
    }
    assert_denied(sim[ada].client_mut().send_message("more"), TooOften, "10 requests a second");
    sim.run(millis(150));
    sim[ada].client_mut().send_message("later").unwrap();
    finish_with(&mut sim, [ada, bo]);
    assert_eq!((heard(&sim, bo).len(), heard(&sim, bo).pop().unwrap()), (21, "0: later".into()));
}
