//! A seed's session, players and paths.

use std::time::Duration;

use lockstep_client::{AdaptiveDelayOptions, InputSubstitution, Options, Pacing, Prediction, Rate};
use lockstep_server::{Config, SessionConfig};
use lockstep_testkit::{Conditions, Rng, Sim};

use super::watched::Watched;

pub(super) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.below(choices.len() as u32) as usize]
}

pub(super) fn config(rng: &mut Rng) -> Config {
    let mut config = Config::default();
    let session = &mut config.session;
    session.players_per_session = pick(rng, &[1, 2, 2, 2, 3, 3, 4, 4, 5, 8]);
    session.pacing = pick(rng, &[Pacing::Rollback, Pacing::RunAhead]);
    session.sim_rate_hz = Some(Rate::new(pick(rng, &[20, 30, 60, 60, 70, 120])));
    session.min_sim_rate_hz = rng.one_in(4).then_some(Rate::new(10));
    session.input_delay_frames = pick(rng, &[0, 1, 2, 2, 4]);
    session.per_player_delay = rng.one_in(4);
    session.start_delay_ms = pick(rng, &[0, 100, 500]);
    session.checksum_interval_frames = pick(rng, &[1, 7, 30, 60]);
    session.input_substitution_grace_frames = pick(rng, &[0, 0, 6, 10, 30]);
    session.input_substitution =
        pick(rng, &[InputSubstitution::RepeatLast, InputSubstitution::Neutral]);
    session.snapshot_late_join = rng.one_in(2);
    session.snapshot_chunk_bytes = pick(rng, &[64, 1024]);
    session.history_limit_frames = pick(rng, &[0, 0, 0, 600]);
    session.spectator_delay_ms = pick(rng, &[0, 0, 1500]);
    session.max_batch_frames = pick(rng, &[3, 64]);
    // Longer than all of a seed's faults together, so that only a player who is gone loses a seat.
    session.seat_hold_ms = 100_000;
    config
}

pub(super) fn conditions(rng: &mut Rng) -> Conditions {
    let round_trip_ms = pick(rng, &[0, 10, 30, 60, 100, 150, 250, 400]);
    let path = Conditions::round_trip_ms(round_trip_ms)
        .jitter_ms(pick(rng, &[0, 0, 5, 20]).min(round_trip_ms / 2))
        .loss_percent(pick(rng, &[0, 0, 2, 10, 25]))
        .loss_bursts(pick(rng, &[1, 1, 6]))
        .duplicate_percent(pick(rng, &[0, 0, 10]))
        .reorder_percent(pick(rng, &[0, 0, 15]));
    if rng.one_in(10) { path.bytes_per_second(40_000) } else { path }
}

pub(super) fn seat_players(
    sim: &mut Sim<Watched>,
    session: &SessionConfig,
    rng: &mut Rng,
    story: &mut Vec<String>,
) {
    let mut free = usize::from(session.players_per_session);
    while free > 0 {
        let local_players = if free >= 2 && rng.one_in(6) { 2 } else { 1 };
        free -= local_players;
        let (cap, distrusts_relay) =
            (rng.one_in(3).then(|| pick(rng, &[0, 1, 8, 20])), rng.one_in(12));
        let mut options = Options::default()
            .local_players(local_players)
            .prediction(pick(rng, &[Prediction::RepeatLast, Prediction::Neutral, Prediction::Game]))
            .connect_timeout(Duration::from_secs(100))
            .max_resyncs(u32::MAX);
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
        let (path, calls_per_second) = (conditions(rng), pick(rng, &[35, 60, 60, 144]));
        let id = sim.join_with(path, options);
        sim[id]
            .set_call_interval(Duration::from_secs(1) / calls_per_second)
            .set_clock_drift_ppm(pick(rng, &[0, 100, -10_000, 10_000]));
        story.push(format!("{id}: {local_players} local, cap {cap:?}, authority flipped {distrusts_relay}, {calls_per_second} calls a second, {path:?}"));
    }
}
