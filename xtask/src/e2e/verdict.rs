//! What the clients of a match must agree on. `cargo xtask compat` asks the same of its matches.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use lockstep_client::Frame;

/// Fails if two clients have different checksums for one frame. A client may lack some frames.
pub(crate) fn ensure_same_checksums<'a, C: PartialEq + 'a>(
    clients: impl IntoIterator<Item = &'a BTreeMap<Frame, C>>,
) -> Result<()> {
    let mut first_seen = BTreeMap::new();
    let differing = clients
        .into_iter()
        .flatten()
        .filter(|&(frame, checksum)| *first_seen.entry(frame).or_insert(checksum) != checksum);
    match differing.map(|(frame, _)| frame).min() {
        Some(frame) => bail!("desync: the clients' checksums first differ at frame {frame}"),
        None => Ok(()),
    }
}

/// `sent` counts each slot's commands, and `ran` has each slot's own count of everyone's.
pub(crate) fn ensure_commands_ran_once<'a>(
    sent: &[u32],
    ran: impl IntoIterator<Item = &'a Vec<u32>>,
) -> Result<()> {
    for (slot, ran) in ran.into_iter().enumerate() {
        ensure!(ran == sent, "the slots sent {sent:?} commands, and slot {slot} ran {ran:?}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earliest_difference_is_named_and_a_missing_frame_is_none() {
        let whole = BTreeMap::from([(Frame(1), 'a'), (Frame(2), 'b'), (Frame(3), 'c')]);
        let late = BTreeMap::from([(Frame(3), 'c')]);
        assert!(ensure_same_checksums([&late, &whole]).is_ok());

        let (at_3, at_2) = (BTreeMap::from([(Frame(3), 'x')]), BTreeMap::from([(Frame(2), 'x')]));
        let error = ensure_same_checksums([&late, &at_3, &whole, &at_2]).unwrap_err();
        assert!(error.to_string().ends_with("frame 2"), "{error}");
    }

    #[test]
    fn a_lost_command_fails() {
        assert!(ensure_commands_ran_once(&[2, 3], &[vec![2, 3], vec![2, 3]]).is_ok());
        assert!(ensure_commands_ran_once(&[2, 3], &[vec![2, 3], vec![2, 2]]).is_err());
    }
}
