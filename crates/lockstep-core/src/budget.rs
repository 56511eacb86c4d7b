//! Limits how many commands a player may send. Time is measured in frames and not on a clock, so a
//! client and the relay reach the same verdict however late the frames arrive.

use crate::{Frame, Rate};

/// How many commands one slot may send.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct CommandLimits {
    /// The size of one command. Default 8,192.
    pub max_bytes: u32,
    /// Commands in a second of play. More wait for later frames. Default 256.
    pub per_second: u32,
    /// Bytes of commands in a second of play. More wait for later frames. Default 16,384.
    pub bytes_per_second: u32,
}

impl CommandLimits {
    /// The highest value that a relay accepts for `max_bytes` and for `bytes_per_second`.
    #[doc(hidden)]
    pub const MAX_BYTES: u32 = 64 << 10;
}

impl Default for CommandLimits {
    fn default() -> Self {
        Self { max_bytes: 8192, per_second: 256, bytes_per_second: 16_384 }
    }
}

/// A token bucket over [`CommandLimits`] that holds one second's worth and refills every frame.
#[derive(Debug, Clone)]
pub struct CommandBudget {
    limits: CommandLimits,
    rate: Rate,
    frame: Frame,
    /// The commands and bytes spent and not yet refilled. Both are multiplied by the rate, so that
    /// one frame's refill is a whole number.
    commands: u64,
    bytes: u64,
}

impl CommandBudget {
    /// A full budget.
    #[must_use]
    pub fn new(limits: CommandLimits, rate: Rate) -> Self {
        Self { limits, rate, frame: Frame::ZERO, commands: 0, bytes: 0 }
    }

    /// The limits that it enforces.
    #[must_use]
    pub fn limits(&self) -> CommandLimits {
        self.limits
    }

    /// Pays for a command of `len` bytes on `frame`, or returns false if it must wait.
    pub fn spend(&mut self, frame: Frame, len: usize) -> bool {
        let CommandLimits { max_bytes, per_second, bytes_per_second } = self.limits;
        let elapsed = u64::from(frame.since(self.frame));
        self.frame = self.frame.max(frame);
        self.commands = self.commands.saturating_sub(elapsed * u64::from(per_second));
        self.bytes = self.bytes.saturating_sub(elapsed * u64::from(bytes_per_second));

        let hz = u64::from(self.rate.hz());
        let (commands, bytes) = (self.commands + hz, self.bytes + hz * len as u64);
        let affordable = commands <= hz * u64::from(per_second)
            && bytes <= hz * u64::from(bytes_per_second.max(max_bytes));
        if affordable {
            (self.commands, self.bytes) = (commands, bytes);
        }
        affordable
    }
}
