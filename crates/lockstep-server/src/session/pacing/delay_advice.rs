//! Tells each player the input delay that its link needs. The client has the last word on its delay.

use lockstep_core::{Damper, Time};
use lockstep_proto::wire::ToClient;

use crate::outbox::Outbox;
use crate::session::seats::{PerPlayer, Player};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Advice {
    /// 0 if the session's own delay will do.
    pub(super) delay_frames: u32,
    /// How long the player may hold an input, to send it with later ones.
    pub(super) hold_frames: u32,
}

#[derive(Debug)]
pub(super) struct DelayAdvice {
    /// With what the player was last told.
    players: PerPlayer<(Damper, Advice)>,
}

impl DelayAdvice {
    pub(super) fn new(slots: usize) -> Self {
        Self { players: PerPlayer::new(slots) }
    }

    /// Tells the player if its advice has changed. A delay rises at once, and falls slowly.
    pub(super) fn give(&mut self, now: Time, out: &mut impl Outbox, to: &Player, needed: Advice) {
        self.give_with_lead(now, out, to, needed, 0);
    }

    /// The same, with `lead_frames` more of delay, which go again as soon as they are not given.
    pub(super) fn give_with_lead(
        &mut self,
        now: Time,
        out: &mut impl Outbox,
        to: &Player,
        needed: Advice,
        lead_frames: u32,
    ) {
        let (damper, told) =
            self.players.get_or_insert_with(to, || (Damper::new(0), Advice::default()));
        let delay_frames = damper.update(now, needed.delay_frames) + lead_frames;
        let advice = Advice { delay_frames, ..needed };
        if advice != *told {
            *told = advice;
            let Advice { delay_frames, hold_frames } = advice;
            out.queue([to.connection], &ToClient::Advice { delay_frames, hold_frames });
        }
    }
}
