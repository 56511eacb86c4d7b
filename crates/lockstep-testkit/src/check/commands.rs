//! A slot's commands run once each, in the order sent. Once the match has settled, none is missing.

use lockstep_client::{Frame, Slot};

use super::{Case, Witness, excuses};
use crate::Violation;
use crate::record::Command;

/// The last commands of one process, which never ran.
#[derive(Debug)]
pub(super) struct Loss<'a> {
    pub(super) sender: &'a Witness<'a>,
    pub(super) slot: Slot,
    /// Never empty.
    pub(super) lost: &'a [&'a Command],
}

pub(super) fn check(case: &Case<'_>) -> Result<(), Violation> {
    for slot in Slot::all(case.rules().players()) {
        let senders = case.players().filter(|it| it.slots.contains(slot));
        let mut senders: Vec<_> = senders.map(|it| (it, sent_by(it, slot))).collect();
        senders.sort_by_key(|(it, _)| it.joined_at());
        let ran = &case.truth().slot(slot).commands;
        if !accounts_for(case, slot, &senders, ran) {
            let sent = senders.iter().map(|(_, sent)| sent.len()).sum();
            return Err(Violation::Commands { slot, sent, ran: ran.len() });
        }
    }
    Ok(())
}

fn sent_by<'a>(witness: &Witness<'a>, slot: Slot) -> Vec<&'a Command> {
    witness.record.commands.iter().filter(|command| command.slot == slot).collect()
}

/// Whether `ran` is the first commands of each of the seat's processes in turn, and the others may
/// be missing.
fn accounts_for(
    case: &Case<'_>,
    slot: Slot,
    senders: &[(&Witness<'_>, Vec<&Command>)],
    ran: &[(Frame, Vec<u8>)],
) -> bool {
    let Some(((sender, sent), later)) = senders.split_first() else { return ran.is_empty() };
    let matching = sent.iter().zip(ran).take_while(|(sent, ran)| sent.bytes == ran.1).count();
    // Two processes may have sent equal commands, so the longest match need not be the right one.
    (0..=matching).rev().any(|count| {
        let lost = &sent[count..];
        accounts_for(case, slot, later, &ran[count..])
            && (lost.is_empty() || may_be_missing(case, &Loss { sender, slot, lost }))
    })
}

fn may_be_missing(case: &Case<'_>, loss: &Loss<'_>) -> bool {
    case.settled_since.is_none()
        || excuses::died_with_commands(case, loss)
        || excuses::ended_with_commands(case, loss)
        || excuses::lost_its_seat_with_commands(case, loss)
        || excuses::left_cut_off_with_commands(case, loss)
        || excuses::left_with_too_many_commands(case, loss)
        || excuses::left_just_before_a_crash(case, loss)
}
