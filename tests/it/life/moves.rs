//! A session with a roster moves to another relay at any point of its life.

use lockstep_client::{Chat, RefusalReason, Who};
use lockstep_testkit::{Cut, Site};

use super::*;
use crate::moves::moves;
use crate::story::{count, refusal, substitute};

/// Runs `story` with each way to leave the first relay.
fn in_both_ways(story: impl Fn(Sim<Contest>, &dyn Fn(&mut Sim<Contest>))) {
    for is_planned in [true, false] {
        let mut sim = relay(Pacing::Rollback, |it| it.players_per_session = 3);
        sim.add_standby();
        story(sim, &|sim| {
            if is_planned {
                sim.drain_relay()
            } else {
                sim.crash_relay()
            }
            sim.run(secs(3));
            assert!(sim.peers().all(|peer| moves(sim, peer) == [Site::Second]));
        });
    }
}

#[test]
fn a_lobby_keeps_its_host_its_slots_and_its_settings() {
    in_both_ways(|mut sim, leave| {
        let options = Options::default().lobby(true).chat(Chat::Players);
        let [ada, bo] = gather(&mut sim, &options);
        sim[ada].client_mut().set_settings("canyon").unwrap();
        sim.run(secs(1));
        let view = |client: &Client<Contest>| {
            (client.roster().unwrap().host, client.slot(), client.match_info().cloned())
        };
        let before = view(sim[bo].client());
        leave(&mut sim);
        assert_eq!(view(sim[bo].client()), before);

        let cy = join(&mut sim, "Cy", &options);
        sim[ada].client_mut().start_match().unwrap();
        sim.run(secs(3));
        assert_eq!(sim[cy].game().lineup(), [(0, "Ada"), (1, "Bo"), (2, "Cy")]);
        sim.finish().unwrap();
    });
}

#[test]
fn a_pause_lasts_and_the_match_ends_once() {
    in_both_ways(|mut sim, leave| {
        let peers @ [ada, bo, _] =
            gather(&mut sim, &Options::default().pauses(Who::Anyone, 1, secs(60)));
        sim.run(secs(2));
        sim[ada].client_mut().pause().unwrap();
        sim.run(secs(1));
        let frame = sim[bo].client().frame();
        leave(&mut sim);
        assert!(
            peers.iter().all(|&it| (sim[it].client().phase(), sim[it].client().frame())
                == (Phase::Paused, frame))
        );

        sim[bo].client_mut().unpause().unwrap();
        sim.run(secs(1));
        sim[bo].send_command(&WIN).unwrap();
        sim.finish().unwrap();
        let id = sim[bo].client().match_info().unwrap().id;
        assert_eq!(Vec::from_iter(sim.results(id)), [Site::Second]);
        assert_eq!(sim.outcome(id).unwrap().agreed.len(), 3);
    });
}

#[test]
fn a_match_that_has_ended_has_no_second_result_and_its_rematch_is_played_at_the_standby() {
    in_both_ways(|mut sim, leave| {
        let peers @ [ada, ..] = gather::<3>(&mut sim, &Options::default().rematch(true));
        sim.run(secs(2));
        let id = sim[ada].client().match_info().unwrap().id;
        sim[ada].send_command(&WIN).unwrap();
        sim.run(secs(2));
        leave(&mut sim);

        peers.into_iter().for_each(|peer| sim[peer].client_mut().rematch().unwrap());
        sim.finish().unwrap();
        assert_eq!(peers.map(|peer| count!(sim[peer], Event::Started)), [2; 3]);
        assert_eq!(Vec::from_iter(sim.results(id)), [Site::First]);
    });
}

#[test]
fn a_player_whose_game_has_ended_on_the_losing_copy_is_told_and_plays_on() {
    for (has_snapshots, away) in [(false, secs(4)), (true, secs(12))] {
        let mut sim = relay(Pacing::Rollback, |it| {
            substitute(it);
            it.snapshot_late_join = has_snapshots;
        });
        sim.add_standby();
        let peers @ [ada, bo, cy] = gather(&mut sim, &Options::default().players(3).rematch(true));
        sim.run(secs(3));
        [ada, bo].into_iter().for_each(|peer| _ = sim[peer].set_cut(Site::First, Cut::Both));
        sim[cy].set_cut(Site::Second, Cut::Both).send_command(&WIN).unwrap();
        until_all(&mut sim, &[cy], Phase::Over, secs(1));
        sim[cy].client_mut().rematch().unwrap();
        sim.run(away);
        sim[cy].set_cut(Site::Second, Cut::None);
        sim.run(secs(6));

        // Its winning command has been sent again, so the match has ended for all, on a later frame.
        let [lost, last] = &ends(&sim, cy)[..] else { panic!("{:?}", sim[cy].events()) };
        assert!(lost.0 < last.0 && ends(&sim, ada) == [last.clone()]);
        assert_eq!(count!(sim[cy], Event::ResyncRequired { .. }), 1);
        let id = match_id(&sim, ada);
        assert_eq!(Vec::from_iter(sim.results(id)), [Site::Second]);
        assert_eq!(sim.outcome(id).unwrap().agreed.len(), peers.len());
        assert!(peers.iter().all(|&peer| sim[peer].client().phase() == Phase::Over));
        sim.check().unwrap();
    }
}

#[test]
fn nobody_drops_into_a_match_that_is_being_handed_over() {
    let mut sim = relay(Pacing::Rollback, |it| it.players_per_session = 3);
    sim.add_standby();
    let options = Options::default().lobby(true).drop_in(true);
    let [ada, bo] = gather(&mut sim, &options);
    sim[ada].client_mut().start_match().unwrap();
    sim.run(secs(3));
    // The handover lasts for as long as this player cannot follow.
    sim[bo].set_cut(Site::Second, Cut::Both);
    sim.drain_relay();
    let late = join(&mut sim, "Cy", &options);
    assert_eq!(refusal(&sim[late]), Some(RefusalReason::Draining));
}
