//! Raises the settings with which no match could be played. The first release accepted them, so they
//! are no errors, but each is warned about.

use std::time::Duration;

use lockstep_core::EngineOptions;
use lockstep_core::run_ahead::MAX_RUN_AHEAD_FRAMES;
use lockstep_proto::history::Reader;
use lockstep_proto::{Pacing, Rules};

use super::{Config, ConfigError};

/// A player this far from the relay, one way, must be able to get its input there in time.
const LONG_TRIP: Duration = Duration::from_millis(150);
/// A timeout below this ends before a healthy client on a usual path can answer.
const MIN_TIMEOUT_MS: u32 = 1000;
/// A player's datagram with small inputs stays below this size, even on a lossy path.
const USUAL_DATAGRAM_BYTES: u32 = 256;
/// A welcome and a token with the default room for settings fit in this.
const MIN_QUEUE_BYTES: u32 = 16 << 10;

/// Raises the rules that depend on the pacing and the rate, which a session's creator may choose.
pub(super) fn make_playable(rules: &mut Rules, max_input_delay_frames: u32) {
    let delay = rules.first_delay_frames();
    let lead = match rules.pacing {
        Pacing::RunAhead if rules.substitutes() => MAX_RUN_AHEAD_FRAMES,
        Pacing::RunAhead => 0,
        _ => {
            let grace = &mut rules.input_substitution_grace_frames;
            if *grace > 0 {
                let trip = rules.sim_rate_hz.frames_covering(LONG_TRIP);
                *grace = trip.saturating_sub(delay.max(max_input_delay_frames)).max(*grace);
            }
            let predicted = EngineOptions::default().max_prediction_frames.saturating_add(*grace);
            predicted.min(Reader::FEED_AHEAD_FRAMES)
        }
    };
    // A client uses half of it for its delay, and half for the frames that it runs ahead.
    rules.max_frames_ahead = rules.max_frames_ahead.max(2 * delay.max(lead));
}

impl Config {
    /// Raises what no session's creator can change, and returns a warning for each such setting.
    pub(crate) fn correct(&mut self) -> Vec<ConfigError> {
        let Self { session, limits, .. } = self;
        let upload = session.rules().sim_rate_hz.hz() * USUAL_DATAGRAM_BYTES;
        let upload = upload.max(MIN_QUEUE_BYTES);
        // A limit that has to be raised also gets room for the commands, as its warning would advise.
        let commands = session.max_command_bytes_per_second.saturating_mul(2);
        let is_too_low = limits.max_bytes_per_second < upload;
        let upload = if is_too_low { upload.saturating_add(commands) } else { upload };
        let mut warnings = Vec::new();
        macro_rules! raise {
            ($($table:ident.$key:ident to $least:expr,)+) => {$(
                let key = concat!(stringify!($table), ".", stringify!($key));
                warnings.extend(raised(key, $table.$key, $least));
                $table.$key = $table.$key.max($least);
            )+};
        }
        raise! {
            session.lobby_timeout_ms to MIN_TIMEOUT_MS,
            session.load_timeout_ms to MIN_TIMEOUT_MS,
            limits.join_timeout_ms to MIN_TIMEOUT_MS,
            limits.link_timeout_ms to MIN_TIMEOUT_MS,
            limits.max_bytes_per_second to upload,
            limits.max_backlog_bytes to MIN_QUEUE_BYTES,
        }
        warnings
    }

    /// A warning for each setting that is raised, here or in a session's rules.
    pub(super) fn corrections(&self) -> Vec<ConfigError> {
        let (session, rules) = (&self.session, self.session.rules());
        let mut warnings = self.clone().correct();
        warnings.extend(raised(
            "session.max_frames_ahead",
            session.max_frames_ahead,
            rules.max_frames_ahead,
        ));
        warnings.extend(raised(
            "session.input_substitution_grace_frames",
            session.input_substitution_grace_frames,
            rules.input_substitution_grace_frames,
        ));
        warnings
    }
}

fn raised(key: &'static str, value: u32, least: u32) -> Option<ConfigError> {
    let problem = format_args!(
        "a match cannot be played with {value}, so {least} is used; use at least that"
    );
    (value < least).then(|| ConfigError::new(key, problem))
}
