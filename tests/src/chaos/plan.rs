//! What a seed plays: its config, its sessions and the size of its game. Each twist is rare enough that
//! most seeds stay small.

use std::time::Duration;

use lockstep_client::{Pacing, Rate};
use lockstep_server::{Config, Preset, SessionConfig};
use lockstep_testkit::Rng;

use super::setup;
use super::watched::Shape;

const KEYS: [&str; 3] = ["match", "second", "third"];
/// A relay with more players than this has shorter and fewer faults, to keep the seed quick.
const CROWD: usize = 10;

/// How far a seed strays from an ordinary match.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// One small session, on any paths, with the basic faults.
    Plain,
    /// Any session, on any paths, with every fault.
    Rough,
    /// Any session, on clean paths and with default options. Few things go wrong, so much is demanded.
    Tidy,
}

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) style: Style,
    pub(super) config: Config,
    pub(super) keys: &'static [&'static str],
    pub(super) shape: Shape,
    /// Whether every peer is behind the first one's address.
    pub(super) shares_address: bool,
    /// Whether every peer records a replay.
    pub(super) records: bool,
    /// Whether there are two relays.
    pub(super) has_standby: bool,
    /// With a peer's number, it chooses that peer's NAT and its way to the others. None leaves direct paths off.
    pub(super) direct_seed: Option<u64>,
    /// With a peer's number, it chooses what the game costs on that peer. None leaves it free.
    pub(super) cost_seed: Option<u64>,
}

impl Plan {
    pub(super) fn plain(rng: &mut Rng) -> Self {
        let (config, shape) = (setup::config(rng), Shape::default());
        Self {
            style: Style::Plain,
            config,
            keys: &KEYS[..1],
            shape,
            shares_address: false,
            records: false,
            has_standby: false,
            direct_seed: None,
            cost_seed: None,
        }
    }

    pub(super) fn wide(rng: &mut Rng) -> Self {
        let mut plan = Self::plain(rng);
        plan.style = rng.pick(&[Style::Rough, Style::Tidy]);
        if rng.one_in(3) {
            plan.config = rng.pick(&[Preset::Fighting, Preset::Action, Preset::Strategy]).into();
        }
        if rng.one_in(6) {
            let hz = rng.pick(&[5, 10, 144, 240, 240]);
            let session = &mut plan.config.session;
            session.sim_rate_hz = Some(Rate::new(hz));
            if hz > 10 {
                session.players_per_session = session.players_per_session.min(4);
            }
        }
        plan.choose_players(rng);
        plan.choose_sizes(rng);
        if rng.one_in(6) {
            plan.make_odd(rng);
        }
        if rng.one_in(6) {
            plan.lower_limits(rng);
        }
        plan
    }

    /// One small session, whose players do all that a session with a roster allows.
    pub(super) fn life(rng: &mut Rng) -> Self {
        let mut plan = Self::plain(rng);
        plan.style = rng.pick(&[Style::Rough, Style::Tidy, Style::Tidy]);
        plan.records = rng.one_in(8);
        plan.shape.has_life = true;
        plan.shape.state_bytes = rng.pick(&[0, 0, 0, 0, 0, 0, 0, 30_000]);
        let session = &mut plan.config.session;
        session.players_per_session = rng.pick(&[1, 2, 2, 3, 3, 4, 4, 6]);
        session.sim_rate_hz = Some(Rate::new(rng.pick(&[20, 30, 30, 60, 70])));
        session.seat_hold_ms = rng.pick(&[8000, 15_000, 30_000]);
        session.load_timeout_ms = 30_000;
        if plan.shape.state_bytes > 0 {
            (session.checksum_interval_frames, session.snapshot_chunk_bytes) = (60, 1024);
        }
        plan
    }

    /// One small session, on two relays that are each other's standby. Half have a roster.
    pub(super) fn moves(rng: &mut Rng) -> Self {
        // The other runs of the seed have had its first draws.
        *rng = rng.fork();
        let mut plan = Self::life(rng);
        (plan.has_standby, plan.shape.has_life) = (true, rng.one_in(2));
        plan
    }

    /// A match, a session's life or two relays, under rollback and with direct paths.
    pub(super) fn direct(rng: &mut Rng) -> Self {
        // The other runs of the seed have had its first draws, and those of its first fork.
        *rng = rng.fork().fork();
        let draw = rng.pick(&[Self::wide, Self::wide, Self::life, Self::moves]);
        loop {
            let mut plan = draw(rng);
            plan.config.session.pacing = Pacing::Rollback;
            if plan.config.session.players_per_session > 1 && plan.config.validate().is_ok() {
                return Self { direct_seed: Some(rng.below(u32::MAX).into()), ..plan };
            }
        }
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.players() > CROWD
    }

    /// The longest that one fault may make the seed run.
    pub(super) fn longest_fault(&self) -> Duration {
        let frames_per_second =
            self.players() as u32 * self.config.session.rules().sim_rate_hz.hz();
        let is_heavy = self.shape.state_bytes > 0 || self.shape.extra_input_bytes > 0;
        match frames_per_second {
            ..=150 if !is_heavy => Duration::from_secs(180),
            ..=600 => Duration::from_secs(20),
            _ => Duration::from_secs(7),
        }
    }

    fn players(&self) -> usize {
        self.keys.len() * usize::from(self.config.session.players_per_session)
    }

    fn choose_players(&mut self, rng: &mut Rng) {
        let session = &mut self.config.session;
        if rng.one_in(1000) {
            (session.players_per_session, session.sim_rate_hz) = (128, Some(Rate::new(20)));
        } else if rng.one_in(45) {
            session.players_per_session = rng.pick(&[12, 16, 16, 32]);
            session.sim_rate_hz = session.sim_rate_hz.map(|it| it.min(Rate::new(60)));
        } else if rng.one_in(12) {
            self.keys = &KEYS[..rng.pick(&[2, 2, 3])];
            session.players_per_session = session.players_per_session.min(4);
        }
        self.shares_address = rng.one_in(10);
        self.records = rng.one_in(8) && !self.is_crowded();
    }

    fn choose_sizes(&mut self, rng: &mut Rng) {
        if rng.one_in(if self.is_crowded() { 2 } else { 10 }) {
            self.shape.extra_input_bytes = rng.pick(&[3, 20, 58, 58]);
        }
        let is_crowded = self.is_crowded();
        let session = &mut self.config.session;
        if !is_crowded && rng.one_in(12) {
            self.shape.state_bytes = rng.pick(&[10_000, 10_000, 100_000, 100_000, 1_000_000]);
            session.checksum_interval_frames = session.checksum_interval_frames.max(60);
        }
        if self.shape.state_bytes > 10_000 || self.shape.extra_input_bytes > 0 {
            session.snapshot_chunk_bytes = SessionConfig::default().snapshot_chunk_bytes;
        }
        if rng.one_in(8) {
            (session.max_command_bytes, session.max_command_bytes_per_second) = (65_536, 65_536);
        }
    }

    /// Changes a few settings to values that nobody would choose, as long as the config stays valid.
    fn make_odd(&mut self, rng: &mut Rng) {
        for _ in 0..4 {
            let mut config = self.config.clone();
            let session = &mut config.session;
            match rng.below(10) {
                0..=2 => session.max_frames_ahead = rng.pick(&[16, 16, 24, 70]),
                3 | 4 => session.input_substitution_grace_frames = rng.pick(&[1, 2, 48, 140]),
                5 => session.input_delay_frames = rng.pick(&[12, 30]),
                6 => session.min_run_ahead_frames = rng.pick(&[1, 12, 64]),
                7 => session.max_input_delay_frames = rng.pick(&[0, 8, 255]),
                8 => session.max_substitutions_per_tick = rng.pick(&[1, 2]),
                _ => session.max_batch_frames = rng.pick(&[1, 1024]),
            }
            if config.validate().is_ok() {
                self.config = config;
            }
        }
    }

    /// Lowers a few limits to where this seed can reach them.
    fn lower_limits(&mut self, rng: &mut Rng) {
        let players = self.players() as u32;
        let Config { session, limits, .. } = &mut self.config;
        for _ in 0..3 {
            match rng.below(8) {
                0..=2 => session.seat_hold_ms = rng.pick(&[5000, 15_000]),
                3 => session.max_spectators_per_session = 1,
                4 => limits.max_concurrent_transfers = rng.pick(&[1, 2]),
                5 => limits.max_connections = 2 * players + 2,
                6 => limits.max_handshakes_per_second = 2 * players + 4,
                _ => session.max_commands_per_second = 8,
            }
        }
    }
}
