//! What a game may choose about its client.

mod session;

use std::fmt;
use std::time::Duration;

use lockstep_core::{AdaptiveDelayOptions, EngineOptions, Prediction, Slot};
use lockstep_link::PublicKey;
use lockstep_proto::history::Reader;
use lockstep_proto::limits::{
    MAX_PLAYER_DATA_BYTES, MAX_REQUEST_BYTES, MAX_TRACE_FRAMES, SPEEDS_PERCENT,
};
use lockstep_proto::wire::Wishes;
use lockstep_proto::{Game, MatchInfo, Pacing, Policy, Rollback, Who};

use crate::{Error, Save, SeatToken};

/// The most that a request's texts and settings may have. A larger request is refused here, with its
/// real cause, since no relay would read it.
const MAX_CONTENT_BYTES: usize = MAX_REQUEST_BYTES - (2 << 10);
/// The longest that the relay may take to ask for a state after its checksum was sent.
const STATE_LIFETIME: Duration = Duration::from_secs(6);
/// A desync is traced from a saved state if the news of it comes before this many more checksums.
const KEPT_COPIES: usize = 4;
const MAX_INSTANT_REPLAY: Duration = Duration::from_secs(3600);
/// No call is meant to take longer.
const MAX_TIME_BUDGET: Duration = Duration::from_secs(1);
/// A relay holds a seat from when it notices the loss, which is later than the client does.
const RECONNECT_MARGIN: Duration = Duration::from_secs(10);

/// A client's options. The defaults suit most games, and follow the session where they can.
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) game_version: String,
    pub(crate) ticket: Option<String>,
    pub(crate) server_key: Option<PublicKey>,
    pub(crate) local_players: usize,
    pub(crate) wait_for_ready: bool,
    pub(crate) wishes: Wishes,
    pub(crate) settings: Vec<u8>,
    /// None unless the game wants a session with a roster.
    pub(crate) policy: Option<Policy>,
    pub(crate) player_data: Option<Vec<u8>>,
    pub(crate) slot: Option<Slot>,
    pub(crate) save: Option<Save>,
    /// The seat that the page had before it was reloaded, which a join tries first.
    pub(crate) inherited_seat: Option<SeatToken>,
    prediction: Prediction,
    max_prediction_frames: Option<u32>,
    server_authoritative_local_input: Option<bool>,
    /// What the game has set on its client, for any match that it has yet to enter.
    pub(crate) input_delay_frames: Option<u32>,
    pub(crate) adaptive_input_delay: Option<AdaptiveDelayOptions>,
    pub(crate) direct_paths: bool,
    pub(crate) max_frames_per_call: Option<u32>,
    pub(crate) time_budget: Option<Duration>,
    pub(crate) instant_replay: Duration,
    pub(crate) max_backlog_frames: u32,
    pub(crate) auto_resync: bool,
    pub(crate) trace_desyncs: Option<bool>,
    pub(crate) max_resyncs: u32,
    pub(crate) max_history_bytes: usize,
    pub(crate) play_while_hidden: bool,
    pub(crate) connect_timeout: Duration,
    reconnect_timeout: Option<Duration>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            game_version: String::new(),
            ticket: None,
            server_key: None,
            local_players: 1,
            wait_for_ready: false,
            wishes: Wishes::default(),
            settings: Vec::new(),
            policy: None,
            player_data: None,
            slot: None,
            save: None,
            inherited_seat: None,
            prediction: Prediction::default(),
            max_prediction_frames: None,
            server_authoritative_local_input: None,
            input_delay_frames: None,
            adaptive_input_delay: None,
            direct_paths: false,
            max_frames_per_call: None,
            time_budget: None,
            instant_replay: STATE_LIFETIME,
            max_backlog_frames: 60,
            auto_resync: true,
            trace_desyncs: None,
            max_resyncs: 3,
            max_history_bytes: 32 << 20,
            play_while_hidden: true,
            connect_timeout: Duration::from_secs(10),
            reconnect_timeout: None,
        }
    }
}

impl Options {
    /// The game's version, of at most 128 bytes. Only equal versions play together. Default: empty.
    pub fn game_version(mut self, version: impl Into<String>) -> Self {
        self.game_version = version.into();
        self
    }

    /// The join ticket from the game's backend, for a relay that requires one.
    pub fn ticket(mut self, ticket: impl Into<String>) -> Self {
        self.ticket = Some(ticket.into());
        self
    }

    /// Talks only to a relay with this key. By default the client trusts the first key it sees.
    pub fn server_key(mut self, key: PublicKey) -> Self {
        self.server_key = Some(key);
        self
    }

    /// How many slots are played on this machine: at most 8 online. Default 1.
    pub fn local_players(mut self, players: usize) -> Self {
        self.local_players = players;
        self
    }

    /// Holds the match's start until [`Client::set_ready`](crate::Client::set_ready), so that the
    /// game can load what the session's settings name. It may block meanwhile. If its lobby is lost,
    /// it joins another match, and must say again that it is ready; so too if the host changes the settings, and
    /// for a rematch. Default off.
    pub fn wait_for_ready(mut self, wait: bool) -> Self {
        self.wait_for_ready = wait;
        self
    }

    /// The number of slots, if this client creates the session. Default: the relay's.
    pub fn players(mut self, players: usize) -> Self {
        self.wishes.players = Some(players.try_into().unwrap_or(u32::MAX));
        self
    }

    /// The simulation's rate, if this client creates the session. Default: the relay's.
    pub fn sim_rate_hz(mut self, hz: u32) -> Self {
        self.wishes.sim_rate_hz = Some(hz);
        self
    }

    /// The pacing, if this client creates the session. Default: the relay's.
    pub fn pacing(mut self, pacing: Pacing) -> Self {
        self.wishes.pacing = Some(pacing);
        self
    }

    /// Opaque bytes for every member, such as a map or a mode, if this client creates the session.
    pub fn settings(mut self, settings: impl Into<Vec<u8>>) -> Self {
        self.settings = settings.into();
        self
    }

    /// How missing input is guessed. Default: repeat the last.
    pub fn prediction(mut self, prediction: Prediction) -> Self {
        self.prediction = prediction;
        self
    }

    /// The most frames run on predicted input before the game stalls, up to 256. Each may cost a
    /// saved state, and be run again. Default: 8 plus the session's substitution grace under
    /// rollback, and 0 under run-ahead. Inputs from [direct paths](Options::direct_paths) do not count as
    /// predicted, up to half a second past the relay's.
    pub fn max_prediction_frames(mut self, frames: u32) -> Self {
        self.max_prediction_frames = Some(frames);
        self
    }

    /// Counts local input as confirmed only once the relay has published it, so that a substitute
    /// can always be replayed. Default: on if the session substitutes.
    pub fn server_authoritative_local_input(mut self, on: bool) -> Self {
        self.server_authoritative_local_input = Some(on);
        self
    }

    /// Under rollback, lets the input delay follow this client's round trip; or, with a
    /// [direct path](Options::direct_paths) to every other player, the longest of those. Default off.
    pub fn adaptive_input_delay(mut self, options: AdaptiveDelayOptions) -> Self {
        self.adaptive_input_delay = Some(options);
        self
    }

    /// Under rollback, also exchanges inputs directly with up to 7 other players who have this on, so that a
    /// distant relay costs no deeper rollbacks. **Those players learn this one's IP addresses.** Where no
    /// path opens, as in a browser or if the relay forbids them, the match plays as without. Default off.
    pub fn direct_paths(mut self, on: bool) -> Self {
        self.direct_paths = on;
        self
    }

    /// The most new frames in one call, from 1 to 128. More catches up sooner, in longer calls.
    /// A game that is never allowed more frames than fall due cannot catch up.
    ///
    /// Default: a limit by time. A call may run 67 ms of the match, and at least 4 frames. It runs
    /// more for 10 ms, or for half of the usual time between calls if that is longer.
    pub fn max_frames_per_call(mut self, frames: u32) -> Self {
        self.max_frames_per_call = Some(frames.clamp(1, Reader::FEED_AHEAD_FRAMES / 2));
        self
    }

    /// How long a call to run frames should take. If rollbacks would take longer, the client trades them
    /// for input delay, up to 250 ms, and takes that back when it can. It also limits catching up. A call
    /// always runs the frames that fall due, and one more if the game is behind. Default: none.
    pub fn time_budget(mut self, budget: Duration) -> Self {
        self.set_time_budget(Some(budget));
        self
    }

    /// How far back [`Client::instant_replay`](crate::Client::instant_replay) can go. It costs a serialized
    /// state for each checksum in that time, up to 64 MiB. Default, and at least, 6 s.
    pub fn instant_replay(mut self, length: Duration) -> Self {
        self.instant_replay = length.clamp(STATE_LIFETIME, MAX_INSTANT_REPLAY);
        self
    }

    /// How far the machine may fall behind before [`Event::FellBehind`](crate::Event::FellBehind).
    /// Default 60.
    pub fn max_backlog_frames(mut self, frames: u32) -> Self {
        self.max_backlog_frames = frames;
        self
    }

    /// Has the client [resync](crate::Client::resync) by itself when its state has left the match, or
    /// it is blamed for a desync. It does so in the call after the event, so the game can first look at
    /// its state. Default on.
    pub fn auto_resync(mut self, on: bool) -> Self {
        self.auto_resync = on;
        self
    }

    /// Whether the client may borrow the game after a desync, to run the frames before it again and find the
    /// first that differs. A game that does not predict is then read from bytes, and loses what serde skips
    /// unless [`Game::keep_from`](crate::Game::keep_from) keeps it. Default: on, but for such a game only if
    /// the session has snapshots or it rolls back [`ByBytes`](crate::ByBytes).
    pub fn trace_desyncs(mut self, on: bool) -> Self {
        self.trace_desyncs = Some(on);
        self
    }

    /// How many resyncs may follow one another, each within five minutes of the last. Default 3.
    pub fn max_resyncs(mut self, resyncs: u32) -> Self {
        self.max_resyncs = resyncs;
        self
    }

    /// How much input history is kept, to restore a restarted relay and to resync without a
    /// snapshot. Default 32 MiB, which is many hours of 8 players.
    pub fn max_history_bytes(mut self, bytes: usize) -> Self {
        self.max_history_bytes = bytes;
        self
    }

    /// How long to try to reach the relay at first. Default 10 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// How long to try to reach the relay again. Default: a little longer than it holds a seat,
    /// and a pause may last.
    pub fn reconnect_timeout(mut self, timeout: Duration) -> Self {
        self.reconnect_timeout = Some(timeout);
        self
    }

    /// In a browser, whether the page goes on getting animation frames while its tab is hidden, so that the
    /// game plays on. For that the client wraps `requestAnimationFrame`, and starts a worker. Default on.
    pub fn play_while_hidden(mut self, on: bool) -> Self {
        self.play_while_hidden = on;
        self
    }

    /// Stands in for a reloaded page, for tests.
    #[doc(hidden)]
    pub fn inherited_seat(mut self, token: SeatToken) -> Self {
        self.inherited_seat = Some(token);
        self
    }

    /// Refuses what no relay would take, from a client that enters by this session `key` or without one.
    pub(crate) fn check(&self, key: Option<&str>) -> Result<(), Error> {
        let texts = [key, self.ticket.as_deref(), Some(&self.game_version)];
        let bytes = self.settings.len() + texts.into_iter().flatten().map(str::len).sum::<usize>();
        if key.is_some() && bytes > MAX_CONTENT_BYTES {
            let cause = format!(
                "the key, version, ticket and settings have {bytes} bytes, and a relay reads {MAX_CONTENT_BYTES}"
            );
            return Err(Error::options(cause));
        }
        let data_bytes = self.player_data.as_ref().map_or(0, Vec::len);
        if data_bytes > MAX_PLAYER_DATA_BYTES {
            let cause = format!(
                "the player data has {data_bytes} bytes, and the limit is {MAX_PLAYER_DATA_BYTES}"
            );
            return Err(Error::options(cause));
        }
        self.policy.unwrap_or_default().check().map_err(|it| Error::options(it.detail))
    }

    pub(crate) fn set_time_budget(&mut self, budget: Option<Duration>) {
        self.time_budget = budget.map(|it| it.min(MAX_TIME_BUDGET));
    }

    /// If a lobby is lost, whoever is back first creates it again, and must make it as it was.
    pub(crate) fn wish_for(&mut self, MatchInfo { rules, settings, .. }: &MatchInfo) {
        self.wishes = Wishes {
            players: Some(rules.players_per_session.into()),
            sim_rate_hz: Some(rules.sim_rate_hz.hz()),
            pacing: Some(rules.pacing),
        };
        self.settings.clone_from(settings);
    }

    pub(crate) fn choices(&self) -> Choices {
        let adaptive = self.adaptive_input_delay.map(|it| it.max_frames.max(it.min_frames));
        Choices {
            input_delay_frames: self.input_delay_frames.or(adaptive),
            max_frames_per_call: self.max_frames_per_call,
            auto_resync: self.auto_resync,
            connect_timeout: self.connect_timeout,
            reconnect_timeout: self.reconnect_timeout,
        }
    }

    pub(crate) fn has_reconnect_timeout(&self) -> bool {
        self.reconnect_timeout.is_some()
    }

    pub(crate) fn reconnect_timeout_for(&self, info: &MatchInfo) -> Duration {
        let held_ms = u64::from(info.rules.seat_hold_ms) + u64::from(info.policy().max_pause_ms);
        self.reconnect_timeout.unwrap_or(Duration::from_millis(held_ms) + RECONNECT_MARGIN)
    }

    pub(crate) fn engine<G: Game>(&self, info: &MatchInfo, is_player: bool) -> EngineOptions {
        let may_predict = G::Rollback::ENABLED && is_player;
        let rules = &info.rules;
        let top_speed =
            if info.policy().speed_by == Who::Nobody { 100 } else { *SPEEDS_PERCENT.end() };
        let mut engine = EngineOptions::default();
        let usual_cap = match rules.pacing {
            Pacing::RunAhead => 0,
            _ => engine.max_prediction_frames.saturating_add(rules.input_substitution_grace_frames),
        };
        let cap = self.max_prediction_frames.unwrap_or(usual_cap).min(Reader::FEED_AHEAD_FRAMES);
        let interval = rules.checksum_interval_frames;
        engine.max_prediction_frames = if may_predict { cap } else { 0 };
        engine.prediction = self.prediction;
        engine.checksum_interval_frames = interval;
        engine.kept_states = (rules.sim_rate_hz.at_speed(top_speed).frames_in(self.instant_replay)
            / interval.max(1)) as usize
            + 2;
        let traces = self.trace_desyncs != Some(false) && interval <= MAX_TRACE_FRAMES;
        let needs_copies = traces && interval > 1 && G::Rollback::AS_BYTES.is_none();
        engine.kept_copies = if needs_copies { KEPT_COPIES } else { 0 };
        engine.server_authoritative_local_input =
            self.server_authoritative_local_input.unwrap_or(rules.substitutes());
        engine
    }
}

/// What a game has chosen that bears on its client's progress, for the testkit to judge it by.
#[derive(Debug, Clone, Copy)]
#[doc(hidden)]
#[non_exhaustive]
pub struct Choices {
    /// Its fixed delay, or the most that its adaptive one may be.
    pub input_delay_frames: Option<u32>,
    pub max_frames_per_call: Option<u32>,
    pub auto_resync: bool,
    pub connect_timeout: Duration,
    pub reconnect_timeout: Option<Duration>,
}

/// The ticket is a secret, so it is left out.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("game_version", &self.game_version)
            .field("local_players", &self.local_players)
            .field("wishes", &self.wishes)
            .finish_non_exhaustive()
    }
}
