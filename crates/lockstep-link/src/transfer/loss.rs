//! Tells the loss that a transfer causes from the loss that the path has anyway.
//!
//! A short queue or a full socket buffer overflows before any delay shows, so loss has to slow a
//! transfer. But a radio loses datagrams at any rate. So whatever is still lost just after slowing
//! down is taken as the path's usual loss, and only loss clearly above that counts. Loss that
//! comes in bursts varies more by chance, so it takes more datagrams to be clear.

use lockstep_core::Time;

use crate::delivery::{Bursts, Fate, MAX_BURST_DATAGRAMS, Sent};

/// How many datagrams measure the usual loss after a slowdown.
const LESSON_DATAGRAMS: f64 = 24.0;
const MAX_USUAL_LOSS: f64 = 0.35;
/// Loss this far above the usual may still be overflow, so it is checked at a yet lower rate.
const DOUBTFUL_LOSS: f64 = 0.12;
/// Fewer datagrams than this are carried over to the next verdict.
const MIN_JUDGED_DATAGRAMS: f64 = 32.0;
/// A queue on a slow path always shows as delay before it overflows. So at a low rate, loss is the
/// path's own unless it passes this share of so many datagrams.
const MAX_SLOW_LOSS: f64 = 0.45;
const SLOW_DATAGRAMS: f64 = 96.0;

#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    datagrams: f64,
    lost: f64,
    /// The runs of lost datagrams.
    bursts: f64,
}

impl Tally {
    fn share(self) -> f64 {
        self.lost / self.datagrams.max(1.0)
    }

    /// How many datagrams are lost in a row.
    fn burst(self) -> f64 {
        (self.lost / self.bursts.max(1.0)).clamp(1.0, MAX_BURST_DATAGRAMS as f64)
    }

    /// Adds `newer`, and gives what was here before the weight `kept`.
    fn blend(&mut self, kept: f64, newer: Self) {
        self.datagrams = self.datagrams * kept + newer.datagrams;
        self.lost = self.lost * kept + newer.lost;
        self.bursts = self.bursts * kept + newer.bursts;
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Usual,
    /// The usual loss is being measured, so the rate must stay as it is.
    Learning,
    /// Only this share of the rate got through, apart from the usual loss.
    Overflow(f64),
    /// The same, although the rate had just been lowered.
    StillOverflow(f64),
}

#[derive(Debug, Default)]
pub(super) struct Loss {
    usual: Tally,
    recent: Tally,
    /// Datagrams from before the latest slowdown are not counted.
    since: Time,
    is_learning: bool,
    /// The loss before the rate was lowered a second time.
    doubted: Option<f64>,
    bursts: Bursts,
}

impl Loss {
    pub(super) fn usual(&self) -> f64 {
        self.usual.share().min(MAX_USUAL_LOSS)
    }

    pub(super) fn note(&mut self, sent: &Sent, fate: Fate) {
        if sent.at >= self.since && fate != Fate::LostInOutage {
            self.recent.datagrams += 1.0;
            if fate == Fate::Lost {
                self.recent.lost += 1.0;
                self.recent.bursts += f64::from(self.bursts.note_lost(sent));
            }
        }
    }

    /// Like [`Loss::judge`], for a transfer whose rate is low.
    pub(super) fn judge_slow(&mut self, now: Time) -> Verdict {
        let recent = self.recent;
        self.is_learning = false;
        if recent.datagrams < SLOW_DATAGRAMS {
            return Verdict::Usual;
        }
        self.recent = Tally::default();
        if recent.share() > MAX_SLOW_LOSS {
            self.since = now;
            return Verdict::StillOverflow(1.0 - recent.share());
        }
        self.usual.blend(0.75, recent);
        Verdict::Usual
    }

    /// Judges the datagrams since the last verdict. After an overflow, the caller must slow down.
    pub(super) fn judge(&mut self, now: Time) -> Verdict {
        let (recent, usual) = (self.recent, self.usual());
        let expected = recent.datagrams * usual;
        let burst = self.usual.burst();
        let chance = 2.0 * (expected * burst).sqrt() + 2.0 * burst;
        let tolerated = expected + chance + recent.datagrams / 100.0;
        let passed = (1.0 - recent.share()) / (1.0 - usual);
        if recent.lost > tolerated && !self.is_learning {
            (self.recent, self.since, self.is_learning) = (Tally::default(), now, true);
            self.doubted = None;
            return Verdict::Overflow(passed);
        }
        if self.is_learning {
            if recent.datagrams < LESSON_DATAGRAMS * recent.burst().max(burst) {
                return Verdict::Learning;
            }
            // Loss that stays the same at a lower rate is the path's own.
            let has_stayed = self.doubted.is_some_and(|before| recent.share() > before * 0.7);
            if recent.share() > MAX_USUAL_LOSS
                || (recent.share() > usual + DOUBTFUL_LOSS && !has_stayed)
            {
                (self.recent, self.since) = (Tally::default(), now);
                self.doubted = Some(recent.share());
                return Verdict::StillOverflow(passed);
            }
            self.usual.blend(0.5, recent);
            (self.recent, self.is_learning) = (Tally::default(), false);
        } else if recent.datagrams >= MIN_JUDGED_DATAGRAMS {
            // Loss that has ended must not go on excusing an overflow.
            if recent.share() < usual / 2.0 {
                self.usual.blend(0.9, recent);
            }
            self.recent = Tally::default();
        }
        Verdict::Usual
    }
}
