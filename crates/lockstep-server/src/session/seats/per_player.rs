//! A part's own state about each connected player.

use super::roster::{Player, Visit};

/// A value for each player, which lasts as long as the player's connection. A player who reconnects
/// has none, so no part needs to be told of a reconnect.
#[derive(Debug)]
pub(crate) struct PerPlayer<T> {
    /// By seat.
    values: Vec<Option<(Visit, T)>>,
}

impl<T> PerPlayer<T> {
    pub(crate) fn new(slots: usize) -> Self {
        Self { values: (0..slots).map(|_| None).collect() }
    }

    pub(crate) fn get(&self, player: &Player) -> Option<&T> {
        let (visit, value) = self.values[player.seat.index()].as_ref()?;
        (*visit == player.visit).then_some(value)
    }

    pub(crate) fn get_mut(&mut self, player: &Player) -> Option<&mut T> {
        let (visit, value) = self.values[player.seat.index()].as_mut()?;
        (*visit == player.visit).then_some(value)
    }

    pub(crate) fn get_or_insert_with(
        &mut self,
        player: &Player,
        new: impl FnOnce() -> T,
    ) -> &mut T {
        let entry = &mut self.values[player.seat.index()];
        entry.take_if(|(visit, _)| *visit != player.visit);
        &mut entry.get_or_insert_with(|| (player.visit, new())).1
    }

    pub(crate) fn insert(&mut self, player: &Player, value: T) {
        self.values[player.seat.index()] = Some((player.visit, value));
    }

    pub(crate) fn remove(&mut self, player: &Player) {
        self.values[player.seat.index()] = None;
    }

    pub(crate) fn clear(&mut self) {
        self.values.fill_with(|| None);
    }
}

#[cfg(test)]
mod tests {
    use lockstep_core::{Slot, Time};
    use lockstep_link::ConnectionId;

    use super::*;
    use crate::member::Member;
    use crate::session::seats::hold::Hold;
    use crate::session::seats::roster::Roster;

    #[test]
    fn a_value_ends_with_its_connection_even_if_the_next_has_the_same_id() {
        let (mut roster, mut values) = (Roster::default(), PerPlayer::new(2));
        let seat = roster.add(Slot::new(1).into(), None, Hold::new(Time::ZERO));
        let member = Member { connection: ConnectionId::new(7), seat: Some(seat) };
        roster.connect(Time::ZERO, member, 2);
        values.insert(roster.player(seat).unwrap(), "first");
        assert_eq!(values.get(roster.player(seat).unwrap()), Some(&"first"));

        roster.disconnect(Time::ZERO, member);
        roster.connect(Time::ZERO, member, 2);
        let player = roster.player(seat).unwrap();
        assert_eq!(values.get(player), None);
        assert_eq!(values.get_mut(player), None);
        assert_eq!(*values.get_or_insert_with(player, || "second"), "second");
    }
}
