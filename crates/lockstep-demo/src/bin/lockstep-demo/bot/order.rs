//! The orders that `--control` takes, as people type them.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use lockstep_client::{Action, Slot};

/// Far more than a message or a path may have.
pub(super) const MAX_ORDER_BYTES: usize = 8 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Order {
    Start,
    Say(String),
    Pause,
    Unpause,
    Speed(u32),
    Kick(Slot),
    Save(PathBuf),
    Rematch,
    Quit,
}

impl Order {
    /// What the relay calls it, if the relay has a say in it.
    pub(super) fn action(&self) -> Option<Action> {
        Some(match self {
            Self::Start => Action::StartMatch,
            Self::Say(_) => Action::SendMessage,
            Self::Pause => Action::Pause,
            Self::Unpause => Action::Unpause,
            Self::Speed(_) => Action::SetSpeed,
            Self::Kick(_) => Action::Kick,
            Self::Rematch => Action::Rematch,
            Self::Save(_) | Self::Quit => return None,
        })
    }
}

impl FromStr for Order {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let (word, rest) = (word.to_lowercase(), rest.trim());
        let alone = |order| {
            ensure!(rest.is_empty(), "{word} takes nothing after it");
            Ok(order)
        };
        match word.as_str() {
            "start" => alone(Self::Start),
            "pause" => alone(Self::Pause),
            "unpause" => alone(Self::Unpause),
            "rematch" => alone(Self::Rematch),
            "quit" => alone(Self::Quit),
            "say" if rest.is_empty() => bail!("say needs a text"),
            "say" => Ok(Self::Say(rest.into())),
            "save" if rest.is_empty() => bail!("save needs a file"),
            "save" => Ok(Self::Save(rest.into())),
            "speed" => {
                let percent = rest.strip_suffix('%').unwrap_or(rest).trim_end().parse().ok();
                percent.map(Self::Speed).context("speed needs a whole percentage, such as 200")
            }
            "kick" => {
                let slot = rest.parse::<u8>().ok().and_then(|index| index.try_into().ok());
                slot.map(Self::Kick).context("kick needs a slot's number, such as 1")
            }
            _ => bail!(
                "no such order; there are start, say, pause, unpause, speed, kick, save, rematch and quit"
            ),
        }
    }
}
