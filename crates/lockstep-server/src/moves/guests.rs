//! The relays of a party's guests, which take turns as the standby until one answers.

use std::collections::VecDeque;
use std::net::SocketAddr;

/// The most guests that are kept in mind. A further one takes the place of the last in turn.
const MAX_GUESTS: usize = 128;

#[derive(Debug, Default)]
pub(super) struct Guests(VecDeque<SocketAddr>);

impl Guests {
    /// Other machines cannot reach a loopback address, so one counts only while there are no others.
    pub(super) fn add(&mut self, address: SocketAddr) {
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        if !self.0.contains(&address) {
            self.0.truncate(MAX_GUESTS - 1);
            self.0.push_back(address);
        }
        if self.0.iter().any(|it| !it.ip().is_loopback()) {
            self.0.retain(|it| !it.ip().is_loopback());
        }
    }

    /// The guest whose turn it is.
    pub(super) fn first(&self) -> Option<SocketAddr> {
        self.0.front().copied()
    }

    pub(super) fn others(&self) -> impl Iterator<Item = SocketAddr> {
        self.0.iter().skip(1).copied()
    }

    /// Gives the next guest its turn, if it is this one's.
    pub(super) fn pass_over(&mut self, address: SocketAddr) {
        if self.first() == Some(address) {
            self.0.rotate_left(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guests_take_turns_and_one_on_the_hosts_machine_makes_way_for_others() {
        let [local, left, right] =
            ["127.0.0.1:1", "192.0.2.1:1", "192.0.2.2:1"].map(|it| it.parse().unwrap());
        let mut guests = Guests::default();
        guests.add(local);
        assert_eq!(guests.first(), Some(local));
        [left, right, local, left].into_iter().for_each(|it| guests.add(it));
        guests.pass_over(right);
        assert_eq!((guests.first(), Vec::from_iter(guests.others())), (Some(left), vec![right]));
        guests.pass_over(left);
        assert_eq!((guests.first(), Vec::from_iter(guests.others())), (Some(right), vec![left]));
    }
}
