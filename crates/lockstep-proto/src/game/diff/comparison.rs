//! The report of how two states differ, line by line.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use super::survey::{Collection, Field, Picks, Survey};
use super::{Difference, MAX_DIFFERENCES, text};

/// So few values are listed without a summary, which would only repeat them.
pub(super) const FEW_VALUES: usize = 6;
const MAX_FIELD_LINES: usize = 16;
const MAX_VALUE_LINES: usize = 20;
/// A collection's line names no more entries once it has this many characters.
const FULL_LINE_CHARS: usize = 220;

/// How two states differ, from [`State::compare`](crate::State::compare). Print it to read it:
///
/// ```text
/// units: 41 of 300 entries differ, largest first: [17] [4] [250] …
/// tiles: 1 of 4096 entries differs: [88]
/// gold: 40 vs 41
/// values:
///   units[17].speed: 1.5 vs 1.75
///   tiles[88]: Grass vs Mud
///   units[4].speed: 0.5 vs 0.51
///   …
/// left out: 65 of 86 differing values
/// ```
///
/// Each field that differs gets a line, and then some values are listed, from each field in turn. If
/// nearly all of a collection's entries differ in the same fields, those that do not are named first,
/// as `unlike the rest`. Up to six values are listed without a summary.
///
/// There are at most 40 lines of at most 300 characters, without control characters or a final line
/// break. The wording may change between releases.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Comparison {
    lines: Vec<String>,
}

impl Comparison {
    /// Whether no difference was found.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub(in crate::game) fn of_list(differences: &[Difference]) -> Self {
        let shown = differences.iter().take(MAX_DIFFERENCES);
        let mut lines: Vec<_> = shown.map(|it| text::bounded(it).to_string()).collect();
        if lines.len() == MAX_DIFFERENCES {
            lines.push(format!("left out: any differences beyond these {MAX_DIFFERENCES}"));
        }
        Self { lines }
    }

    pub(super) fn of_survey(survey: &Survey, picks: &Picks) -> Self {
        let key_order = survey.key_order.iter();
        if survey.values <= FEW_VALUES {
            return Self {
                lines: picks.values().chain(key_order).map(ToString::to_string).collect(),
            };
        }

        let fields = &picks.fields[..picks.fields.len().min(MAX_FIELD_LINES)];
        let (mut lines, mut shown) = (Vec::new(), Vec::new());
        for field in fields {
            match field {
                Field::Collection(collection) => lines.push(summary(collection)),
                Field::Value(difference) => {
                    lines.push(difference.to_string());
                    shown.push(difference);
                }
            }
        }
        lines.extend(key_order.map(ToString::to_string));

        let values = picks.values().filter(|value| !shown.contains(value));
        let values: Vec<_> = values.take(MAX_VALUE_LINES).collect();
        if !values.is_empty() {
            lines.push("values:".into());
            lines.extend(values.iter().map(|value| format!("  {value}")));
        }

        let mut left_out = Vec::new();
        for (shown, all, what) in [
            (fields.len(), survey.fields, "fields"),
            (shown.len() + values.len(), survey.values, "values"),
        ] {
            if shown < all {
                left_out.push(format!("{} of {all} differing {what}", all - shown));
            }
        }
        if !left_out.is_empty() {
            lines.push(format!("left out: {}", left_out.join(" and ")));
        }
        Self { lines }
    }
}

fn summary(collection: &Collection) -> String {
    let Collection { path, len, differing, is_shuffled, odd, largest } = collection;
    let entries = if *len == 1 { "entry" } else { "entries" };
    let verb = if *differing == 1 { "differs" } else { "differ" };
    let mut line = format!("{path}: {differing} of {len} {entries} {verb}");
    if *is_shuffled {
        line += " only in their order";
    }
    let mut named = 0;
    let rest = if *differing == 1 { ":" } else { ", largest first:" };
    for (heading, steps) in [(", unlike the rest:", odd), (rest, largest)] {
        for (index, step) in steps.iter().enumerate() {
            let addition = format!("{} {step}", if index == 0 { heading } else { "" });
            if line.chars().count() + addition.chars().count() > FULL_LINE_CHARS {
                break;
            }
            line += &addition;
            named += 1;
        }
    }
    if named < *differing {
        line += " …";
    }
    line
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("no differences");
        }
        f.write_str(&self.lines.join("\n"))
    }
}
