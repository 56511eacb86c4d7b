//! Newcomers who take a slot in a running match.

use lockstep_client::{Playback, RefusalReason};
use lockstep_testkit::Conditions;

use super::*;
use crate::story::{finish_with, refusal, under_both_pacings};

fn open() -> Options {
    Options::default().drop_in(true)
}

fn arrivals(sim: &Sim<Contest>, peer: PeerId) -> Vec<(Slot, String, Frame)> {
    events(&sim[peer], |event| match event {
        Event::PlayerJoined { slot, frame, data, .. } => Some((*slot, text(data), *frame)),
        _ => None,
    })
}

#[test]
fn a_newcomer_takes_a_released_slot_on_one_frame_everywhere() {
    under_both_pacings(|pacing| {
        let (mut sim, [ada, bo]) = playing(pacing, open(), |_| {});
        let watcher = sim.spectate(path());
        let early = join(&mut sim, "Cy", &open());
        assert_eq!(refusal(&sim[early]), Some(RefusalReason::SessionFull));
        sim[bo].client_mut().leave();
        sim.run(secs(2));
        assert_eq!(sim[ada].game().lineup(), [(0, "Ada")]);

        let cy = join(&mut sim, "Cy", &open());
        finish_with(&mut sim, [ada, cy, watcher]);
        let (name, frame) = sim[ada].game().names[&Slot::new(1)].clone();
        for peer in [ada, cy, watcher] {
            assert_eq!(arrivals(&sim, peer), [(Slot::new(1), name.clone(), frame)]);
        }
        let mut game = Contest::default();
        Playback::new(replay(&sim, match_id(&sim, ada)), &mut game)
            .unwrap()
            .verify(&mut game)
            .unwrap();
        assert_eq!(game.names[&Slot::new(1)], ("Cy".into(), frame));
        let former = sim.restart(bo);
        sim.run(secs(1));
        assert_eq!(refusal(&sim[former]), Some(RefusalReason::SeatReleased));
    });
}

#[test]
fn the_others_never_stall_for_an_empty_slot_or_for_a_newcomer_with_a_large_state_to_fetch() {
    under_both_pacings(|pacing| {
        let mut config = Config::default();
        config.session.pacing = pacing;
        let mut sim = Sim::new(1, config, || super::saves::padded(300_000), play);
        let [ada, bo] = gather(&mut sim, &open().players(4).lobby(true));
        sim[ada].client_mut().start_match().unwrap();
        sim.run(secs(5));
        let stalls =
            |sim: &Sim<Contest>| [ada, bo].map(|it| sim[it].client().monitor().stalled_frames);
        let before = stalls(&sim);

        let cy = sim.join_with(path().downlink_bytes_per_second(100_000), open().player_data("Cy"));
        let di = join(&mut sim, "Di", &open().wait_for_ready(true));
        sim.run(secs(10));
        assert_eq!(sim[ada].game().names.len(), 3);
        sim[di].client_mut().set_ready();
        sim.run(secs(3));
        assert_eq!((sim[ada].game().names.len(), stalls(&sim)), (4, before));
        finish_with(&mut sim, [ada, bo, cy, di]);
    });
}

#[test]
fn a_lone_player_on_a_long_path_does_not_wait_for_the_empty_slots() {
    let mut sim = relay(Pacing::Rollback, |_| {});
    let ada = sim.join_with(Conditions::round_trip_ms(400), open().players(4).lobby(true));
    sim.run(secs(3));
    sim[ada].client_mut().start_match().unwrap();
    sim.run(secs(20));
    let monitor = sim[ada].client().monitor();
    assert_eq!(
        (monitor.stalled_frames, monitor.engine.rollbacks, monitor.phase),
        (0, 0, Phase::Running)
    );
}

#[test]
fn a_match_goes_on_through_many_generations_of_players_in_bounded_memory() {
    let (mut sim, [mut older, mut newer]) =
        playing(Pacing::Rollback, open().sim_rate_hz(20), |it| it.history_limit_frames = 600);
    for generation in 0..150 {
        sim[older].client_mut().leave();
        sim.run(secs(1));
        older = std::mem::replace(&mut newer, join(&mut sim, &generation.to_string(), &open()));
        until_all(&mut sim, &[newer], Phase::Running, secs(8));
        sim.run(secs(5));
        if generation % 50 == 25 {
            sim.restart_relay();
            sim.run(secs(5));
        }
    }
    finish_with(&mut sim, [older, newer]);
    assert_eq!(sim[newer].game().lineup(), [(0, "148"), (1, "149")]);
    let session = sim.relay().unwrap().sessions().next().unwrap();
    assert!(session.frame > Frame(18_000) && session.history_bytes < 4000, "{session:?}");
    assert!(sim[newer].client().token().unwrap().to_text().len() < 400);
}

#[test]
fn a_player_who_has_missed_the_newcomers_and_is_first_back_after_a_crash_costs_them_nothing() {
    let mut sim = relay(Pacing::Rollback, crate::story::substitute);
    let [ada] = gather(&mut sim, &open().players(3).lobby(true));
    sim[ada].client_mut().start_match().unwrap();
    sim.run(secs(3));
    sim[ada].set_conditions(path().downlink_cut());
    let bo = join(&mut sim, "Bo", &open());
    sim.run(secs(4));
    sim[bo].set_conditions(path().with_round_trip_ms(200));
    sim.restart_relay();
    sim[ada].set_conditions(path());
    sim.run(secs(5));
    finish_with(&mut sim, [ada, bo]);
}
