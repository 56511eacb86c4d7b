//! A seed's session, players and paths.

use std::time::Duration;

use lockstep_client::{
    AdaptiveDelayOptions, Entry, InputSubstitution, Options, Pacing, Prediction, Rate,
};
use lockstep_server::Config;
use lockstep_testkit::{Conditions, PeerId, Rng, Sim};

use super::direct;
use super::plan::{Plan, Style};
use super::watched::Watched;

/// Longer than most faults that can meet a peer before it has joined.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(100);

pub(super) fn config(rng: &mut Rng) -> Config {
    let mut config = Config::default();
    let session = &mut config.session;
    session.players_per_session = rng.pick(&[1, 2, 2, 2, 3, 3, 4, 4, 5, 8]);
    session.pacing = rng.pick(&[Pacing::Rollback, Pacing::RunAhead]);
    session.sim_rate_hz = Some(Rate::new(rng.pick(&[20, 30, 60, 60, 70, 120])));
    session.min_sim_rate_hz = rng.one_in(4).then_some(Rate::new(10));
    session.input_delay_frames = rng.pick(&[0, 1, 2, 2, 4]);
    session.per_player_delay = rng.one_in(4);
    session.start_delay_ms = rng.pick(&[0, 100, 500]);
    session.checksum_interval_frames = rng.pick(&[1, 7, 30, 60]);
    session.input_substitution_grace_frames = rng.pick(&[0, 0, 6, 10, 30]);
    session.input_substitution =
        rng.pick(&[InputSubstitution::RepeatLast, InputSubstitution::Neutral]);
    session.snapshot_late_join = rng.one_in(2);
    session.snapshot_chunk_bytes = rng.pick(&[64, 1024]);
    session.history_limit_frames = rng.pick(&[0, 0, 0, 600]);
    session.spectator_delay_ms = rng.pick(&[0, 0, 1500]);
    session.max_batch_frames = rng.pick(&[3, 64]);
    // Longer than all of a plain seed's faults together, so that only a player who is gone loses a seat.
    session.seat_hold_ms = 100_000;
    config
}

pub(super) fn conditions(plan: &Plan, rng: &mut Rng) -> Conditions {
    if plan.style == Style::Tidy {
        return Conditions::round_trip_ms(rng.pick(&[10, 30, 30, 60, 60, 100, 150]));
    }
    let round_trip_ms = rng.pick(&[0, 10, 30, 60, 100, 150, 250, 400]);
    let path = Conditions::round_trip_ms(round_trip_ms)
        .jitter_ms(rng.pick(&[0, 0, 5, 20]).min(round_trip_ms / 2))
        .loss_percent(rng.pick(&[0, 0, 2, 10, 25]))
        .loss_bursts(rng.pick(&[1, 1, 6]))
        .duplicate_percent(rng.pick(&[0, 0, 10]))
        .reorder_percent(rng.pick(&[0, 0, 15]));
    if rng.one_in(10) { path.bytes_per_second(40_000) } else { path }
}

pub(super) fn add_spectator(sim: &mut Sim<Watched>, plan: &Plan, rng: &mut Rng) -> PeerId {
    let key = if plan.keys.len() > 1 { rng.pick(plan.keys) } else { plan.keys[0] };
    let options = Options::default().connect_timeout(CONNECT_TIMEOUT);
    enter(sim, plan, Entry::Spectate(key), conditions(plan, rng), options)
}

pub(super) fn seat_players(
    sim: &mut Sim<Watched>,
    plan: &Plan,
    key: &str,
    rng: &mut Rng,
    story: &mut Vec<String>,
) {
    let session = &plan.config.session;
    // Any number of corruptions may hit one player.
    let usual = Options::default().connect_timeout(CONNECT_TIMEOUT).max_resyncs(u32::MAX);
    if plan.style == Style::Tidy {
        for _ in 0..session.players_per_session {
            let path = conditions(plan, rng);
            let id = enter(sim, plan, Entry::Join(key), path, usual.clone());
            story.push(format!("{id} in {key}: {path:?}"));
        }
        return;
    }
    let mut free = usize::from(session.players_per_session);
    while free > 0 {
        let local_players = if free >= 2 && rng.one_in(6) { 2 } else { 1 };
        free -= local_players;
        let (cap, distrusts_relay) =
            (rng.one_in(3).then(|| rng.pick(&[0, 1, 8, 20])), rng.one_in(12));
        let mut options = usual.clone().local_players(local_players).prediction(rng.pick(&[
            Prediction::RepeatLast,
            Prediction::Neutral,
            Prediction::Game,
        ]));
        if let Some(cap) = cap {
            options = options.max_prediction_frames(cap);
        }
        if distrusts_relay {
            options = options
                .server_authoritative_local_input(session.input_substitution_grace_frames == 0);
        }
        if rng.one_in(6) {
            options = options.adaptive_input_delay(AdaptiveDelayOptions::default());
        }
        let (path, calls_per_second) = (conditions(plan, rng), rng.pick(&[35, 60, 60, 144]));
        let id = enter(sim, plan, Entry::Join(key), path, options);
        sim[id]
            .set_call_interval(Duration::from_secs(1) / calls_per_second)
            .set_clock_drift_ppm(rng.pick(&[0, 100, -10_000, 10_000]));
        story.push(format!("{id} in {key}: {local_players} local, cap {cap:?}, authority flipped {distrusts_relay}, {calls_per_second} calls a second, {path:?}"));
    }
}

pub(super) fn enter(
    sim: &mut Sim<Watched>,
    plan: &Plan,
    entry: Entry<'_>,
    path: Conditions,
    options: Options,
) -> PeerId {
    let mut direct_rng = plan.direct_seed.map(|seed| Rng::new(seed + sim.peers().count() as u64));
    let has_direct_paths = direct_rng.as_mut().is_some_and(|rng| !rng.one_in(8));
    let id = sim.enter(entry, path, options.direct_paths(has_direct_paths));
    if let Some(rng) = &mut direct_rng {
        direct::equip(&mut sim[id], plan, rng);
    }
    if let Some(first) = sim.peers().next().filter(|_| plan.shares_address) {
        sim[id].share_address_with(first);
    }
    if let Some(seed) = plan.cost_seed {
        let mut rng = Rng::new(seed + sim.peers().count() as u64);
        if rng.one_in(2) {
            // They are too small to matter, but have the client save every 2 to 16 frames.
            let copy_cost = Duration::from_micros(rng.pick(&[20, 40]));
            sim[id]
                .set_copy_cost(copy_cost)
                .set_frame_cost(Duration::from_micros(rng.pick(&[0, 20])));
        }
        // It shows once the machine is made slow.
        let budget = rng.one_in(3).then_some(Duration::from_millis(10));
        sim[id].client_mut().set_time_budget(budget);
    }
    if plan.records {
        sim[id].record_replay().expect("the system has a thread to spare");
    }
    id
}
