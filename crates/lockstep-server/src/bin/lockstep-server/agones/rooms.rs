//! Keeps the counter `rooms` at the relay's sessions plus the allocations that still wait for theirs.
//!
//! The allocator adds to the count, and the relay learns of that only by seeing it rise. Nothing ties an
//! allocation to a session, so they are paired by time. It has no clock and does no I/O.

use std::collections::{HashSet, VecDeque};
use std::iter::repeat_n;
use std::time::Duration;

use lockstep_server::{MatchId, Time};

/// A change of the counter takes about a second to be seen, by either side. This is safely longer.
const LAG: Duration = Duration::from_millis(2500);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Counter {
    pub(super) count: u32,
    pub(super) capacity: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// Add this to the count.
    Count(i64),
    /// Set the capacity to this.
    Capacity(u32),
}

pub(super) struct Rooms {
    max_sessions: u32,
    allocation_timeout: Duration,
    sessions: HashSet<MatchId>,
    /// What the count is unless the allocator has added to it.
    expected: u32,
    /// When each allocation that nobody has joined expires, oldest first.
    awaited: VecDeque<Time>,
    /// Until when each session without an allocation waits for one to show, oldest first.
    unallocated: VecDeque<Time>,
    settles_at: Time,
    is_overloaded: bool,
    /// The capacity from before an overload, until the counter has it again.
    usual_capacity: Option<u32>,
}

impl Rooms {
    pub(super) fn new(max_sessions: u32, allocation_timeout: Duration) -> Self {
        Self {
            max_sessions,
            allocation_timeout,
            sessions: HashSet::new(),
            expected: 0,
            awaited: VecDeque::new(),
            unallocated: VecDeque::new(),
            settles_at: Time::ZERO,
            is_overloaded: false,
            usual_capacity: None,
        }
    }

    /// An overloaded relay offers no free room.
    pub(super) fn set_overloaded(&mut self, is_overloaded: bool) {
        self.is_overloaded = is_overloaded;
    }

    /// Whether the counter shows the last change. One from before it would look like an allocation.
    pub(super) fn has_settled(&self, now: Time) -> bool {
        now >= self.settles_at
    }

    /// Whether players may be on their way.
    pub(super) fn are_awaited(&self, now: Time) -> bool {
        self.awaited.back().is_some_and(|&expiry| expiry > now)
    }

    /// The change that the counter needs. It counts as made unless [`Rooms::note_refusal`] follows, since
    /// a call that gets no answer may have arrived.
    pub(super) fn update(
        &mut self,
        now: Time,
        counter: Counter,
        sessions: HashSet<MatchId>,
    ) -> Option<Change> {
        let allocations = counter.count.saturating_sub(self.expected).min(self.max_sessions);
        self.awaited.extend(repeat_n(now + self.allocation_timeout, allocations as usize));
        self.pair(now, sessions);
        self.awaited.retain(|&expiry| expiry > now);
        self.unallocated.retain(|&until| until > now);

        let taken = self.sessions.len() - self.unallocated.len();
        // The count is raised only for sessions, never for an allocation that it has lost.
        self.awaited.truncate((counter.count as usize).saturating_sub(taken));
        self.expected = counter.count;
        let capacity = self.choose_capacity(counter);
        let change = if capacity != counter.capacity {
            Change::Capacity(capacity)
        } else if self.is_overloaded {
            // A lower count would free a room.
            return None;
        } else {
            self.expected = ((taken + self.awaited.len()) as u32).min(capacity);
            Change::Count(i64::from(self.expected) - i64::from(counter.count))
        };
        if change == Change::Count(0) {
            return None;
        }
        self.settles_at = now + LAG;
        Some(change)
    }

    /// The last change was not made, and so the counter is as it was.
    pub(super) fn note_refusal(&mut self, counter: Counter) {
        self.expected = counter.count;
    }

    fn choose_capacity(&mut self, counter: Counter) -> u32 {
        let given = self.usual_capacity.unwrap_or(counter.capacity);
        let usual =
            if (1..=self.max_sessions).contains(&given) { given } else { self.max_sessions };
        self.usual_capacity = (self.is_overloaded || counter.capacity != usual).then_some(usual);
        if self.is_overloaded { counter.count.min(usual) } else { usual }
    }

    /// Gives each new session an allocation, or else the room of one that has gone, as at a rematch.
    fn pair(&mut self, now: Time, sessions: HashSet<MatchId>) {
        let arrivals = sessions.difference(&self.sessions).count();
        let departures = self.sessions.difference(&sessions).count();
        self.sessions = sessions;
        self.unallocated.extend(repeat_n(now + LAG, arrivals));

        // A session takes the newest allocation. If it took the oldest, then under steady traffic one that
        // nobody joins would always be replaced by a newer, and never expire.
        let pairs = self.awaited.len().min(self.unallocated.len());
        self.awaited.truncate(self.awaited.len() - pairs);
        self.unallocated.drain(..self.unallocated.len().min(pairs + departures));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A relay and its counter, which is read once a second and shows each change a second late.
    struct Bench {
        rooms: Rooms,
        counter: Counter,
        sessions: HashSet<MatchId>,
        now: Time,
        on_its_way: Option<Change>,
        changes: Vec<Change>,
        fate: Fate,
    }

    /// What becomes of a change.
    #[derive(PartialEq)]
    enum Fate {
        Made,
        Refused,
        Lost,
    }

    impl Bench {
        fn new(capacity: u32) -> Self {
            Self {
                rooms: Rooms::new(100, Duration::from_secs(60)),
                counter: Counter { count: 0, capacity },
                sessions: HashSet::new(),
                now: Time::ZERO,
                on_its_way: None,
                changes: Vec::new(),
                fate: Fate::Made,
            }
        }

        fn allocate(&mut self) -> &mut Self {
            self.counter.count += 1;
            self
        }

        fn open(&mut self, id: u128) -> &mut Self {
            self.sessions.insert(MatchId(id));
            self
        }

        fn close(&mut self, id: u128) -> &mut Self {
            self.sessions.remove(&MatchId(id));
            self
        }

        /// Returns the count.
        fn run(&mut self, seconds: u32) -> u32 {
            (0..seconds).for_each(|_| self.step());
            self.counter.count
        }

        fn step(&mut self) {
            let (read, counter) = (self.counter, &mut self.counter);
            match self.on_its_way.take() {
                Some(Change::Count(by)) => {
                    counter.count = counter.count.strict_add_signed(by as i32)
                }
                Some(Change::Capacity(capacity)) => counter.capacity = capacity,
                None => {}
            }
            assert!(counter.count <= counter.capacity);
            if self.rooms.has_settled(self.now)
                && let Some(change) = self.rooms.update(self.now, read, self.sessions.clone())
            {
                self.changes.push(change);
                self.on_its_way = Some(change).filter(|_| self.fate == Fate::Made);
                if self.fate == Fate::Refused {
                    self.rooms.note_refusal(read);
                }
            }
            self.now += Duration::from_secs(1);
        }
    }

    #[test]
    fn a_room_is_taken_from_its_allocation_until_its_session_is_gone() {
        let bench = &mut Bench::new(10);
        assert_eq!(bench.allocate().run(20), 1);
        assert!(bench.rooms.are_awaited(bench.now));
        assert_eq!(bench.open(1).run(600), 1);
        assert!(!bench.rooms.are_awaited(bench.now));
        assert_eq!(bench.close(1).run(2), 0);
        assert_eq!(bench.run(100), 0);
        assert_eq!(bench.changes, [Change::Count(-1)]);
    }

    #[test]
    fn an_allocation_that_nobody_joins_expires_even_among_others_that_are_joined() {
        let bench = &mut Bench::new(100);
        bench.allocate().run(1);
        for id in 0..29 {
            bench.allocate().run(1);
            bench.open(id).run(1);
        }
        assert_eq!([bench.run(1), bench.run(2), bench.run(100)], [30, 29, 29]);
    }

    #[test]
    fn a_session_that_comes_before_its_allocation_shows_is_counted_once() {
        let bench = &mut Bench::new(10);
        bench.open(1).run(2);
        assert_eq!(bench.allocate().run(100), 1);
        assert_eq!(bench.changes, []);
    }

    #[test]
    fn sessions_without_an_allocation_are_counted_up_to_the_capacity() {
        let bench = &mut Bench::new(3);
        assert_eq!(bench.open(1).open(2).run(5), 2);
        assert_eq!(bench.open(3).open(4).run(100), 3);
        assert_eq!(bench.close(1).run(5), 3);
        assert_eq!(bench.close(2).run(5), 2);
        assert_eq!(bench.changes, [2, 1, -1].map(Change::Count));
    }

    #[test]
    fn a_rematch_keeps_its_room() {
        let bench = &mut Bench::new(10);
        bench.allocate().open(1).run(10);
        bench.open(2).run(1);
        assert_eq!(bench.close(1).run(100), 1);
        assert_eq!(bench.changes, []);
    }

    #[test]
    fn an_allocation_during_a_change_is_not_lost() {
        let bench = &mut Bench::new(10);
        bench.allocate().open(1).run(10);
        bench.close(1).run(1);
        assert_eq!([bench.allocate().run(55), bench.run(10)], [1, 0]);
    }

    #[test]
    fn a_change_that_is_refused_or_lost_is_made_later() {
        // A lost one cannot be told from a new allocation, so it has to expire.
        for (fate, seconds) in [(Fate::Refused, 5), (Fate::Lost, 65)] {
            let bench = &mut Bench::new(10);
            bench.allocate().open(1).run(10);
            bench.fate = fate;
            assert_eq!(bench.close(1).run(10), 1);
            bench.fate = Fate::Made;
            assert_eq!(bench.run(seconds), 0);
        }
    }

    #[test]
    fn a_count_that_someone_has_lowered_is_raised_only_for_sessions() {
        let bench = &mut Bench::new(10);
        bench.allocate().allocate().open(1).run(10);
        bench.counter.count = 0;
        assert_eq!(bench.run(5), 1);
    }

    #[test]
    fn an_overloaded_relay_has_no_free_room_until_it_gets_its_capacity_back() {
        for sessions in [0, 3] {
            let bench = &mut Bench::new(10);
            (0..sessions).for_each(|id| _ = bench.allocate().open(id.into()).run(5));
            bench.rooms.set_overloaded(true);
            bench.run(2);
            assert_eq!(bench.counter, Counter { count: sessions, capacity: sessions });
            bench.close(0).run(100);
            assert_eq!(bench.counter, Counter { count: sessions, capacity: sessions });

            bench.rooms.set_overloaded(false);
            bench.fate = Fate::Lost;
            bench.run(10);
            bench.fate = Fate::Made;
            bench.run(10);
            assert_eq!(bench.counter, Counter { count: sessions.saturating_sub(1), capacity: 10 });

            // From then on, the capacity is the fleet's to choose again.
            bench.counter.capacity = 5;
            bench.run(10);
            assert_eq!(bench.counter.capacity, 5);
        }
    }

    #[test]
    fn the_fleets_capacity_stands_unless_it_is_none_or_more_than_the_relay_takes() {
        for (given, kept) in [(0, 100), (1, 1), (100, 100), (101, 100), (u32::MAX, 100)] {
            let bench = &mut Bench::new(given);
            bench.run(5);
            assert_eq!(bench.counter.capacity, kept);
        }
    }
}
