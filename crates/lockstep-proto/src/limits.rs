//! The sizes and times that a client and a relay must both go by.

use core::ops::RangeInclusive;
use core::time::Duration;

use lockstep_core::{Frame, Rate};

/// The most player data of one client, in a session of up to 8 slots.
pub const MAX_PLAYER_DATA_BYTES: usize = 1024;

/// The most player data of one client. A larger session allows less, since every member gets all of it.
#[must_use]
pub fn max_player_data_bytes(slots: usize) -> usize {
    MAX_PLAYER_DATA_BYTES * 8 / slots.max(8)
}

/// The size of a message outside the simulation.
pub const MAX_MESSAGE_BYTES: usize = 1024;

/// The size of an outcome.
pub const MAX_OUTCOME_BYTES: usize = 1024;

/// The speeds at which a match can be played, in percent of its rate.
pub const SPEEDS_PERCENT: RangeInclusive<u32> = 25..=400;

/// How many messages and other requests one member may make in a second, and at once.
pub const REQUESTS_PER_SECOND: u32 = 10;
/// See [`REQUESTS_PER_SECOND`].
pub const REQUEST_BURST: u32 = 20;

/// The longest pause and the longest countdown that a session may allow.
pub(crate) const MAX_PAUSE_MS: u32 = 3_600_000;
/// See [`MAX_PAUSE_MS`].
pub(crate) const MAX_COUNTDOWN_MS: u32 = 60_000;

/// A session that has pauses lets each last at least this long.
pub(crate) const MIN_PAUSE_MS: u32 = 1000;

/// The latest frame that a match can start from, which leaves it as many again.
pub const MAX_FIRST_FRAME: Frame = Frame(1 << 31);

/// A batch of inputs is cut once it has about this size.
pub const MAX_BATCH_BYTES: usize = 8 << 10;

/// The largest request to join, watch or resume that every release reads. It has room for the largest
/// that a config allows.
pub const MAX_REQUEST_BYTES: usize = 32 << 10;

/// The largest message that a relay reads from a client without a seat. It has room for an
/// introduction with the largest board.
pub const MAX_VISITOR_BYTES: usize = 64 << 10;

/// Only this many of a match's desyncs get a report, so that one client cannot keep the others
/// uploading states.
pub const MAX_REPORTED_DESYNCS: usize = 4;

/// With checksums further apart than this, a desync's frames are not run again.
pub const MAX_TRACE_FRAMES: u32 = 600;

/// The most direct paths of one client.
pub const MAX_DIRECT_PATHS: usize = 7;

/// A link that has been silent for this long counts as lost.
pub const LINK_SILENCE: Duration = Duration::from_millis(500);

/// How long a restarted relay expects a match to be brought back, before it tells those who wait for
/// it, and hold none of it, that it is over.
pub const RETURN_WINDOW: Duration = Duration::from_secs(15);

/// A sender gives up a transfer that has made no progress for this long.
pub const TRANSFER_TIMEOUT: Duration = Duration::from_secs(15);

/// How often new frames are added to a replay, which is the most of it that a crash can cost.
pub const RECORD_INTERVAL: Duration = Duration::from_millis(500);

/// How long a relay hands one snapshot out, which bounds how often players must upload one.
pub const SNAPSHOT_LIFETIME: Duration = Duration::from_secs(5);

/// The longest gap between the datagrams of a player's link, when inputs are held for `hold_frames`.
/// It ends half a frame after the next input is due, so an extra datagram is sent only in a stall.
#[must_use]
pub fn link_pace(rate: Rate, hold_frames: u32) -> Duration {
    rate.period() * 3 / 2 + rate.duration_of(hold_frames)
}
