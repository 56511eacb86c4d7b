//! Decides which result is posted when, and which is given up. It has no clock and does no I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use lockstep_core::Time;
use lockstep_proto::MatchId;

/// Past either limit, the oldest result is dropped. Otherwise results that the endpoint never takes
/// would fill the queue for good.
const MAX_RESULTS: usize = 100_000;
const MAX_BYTES: usize = 64 << 20;
const MAX_ATTEMPTS_AT_ONCE: usize = 8;
/// A result's wait after its first failure. It doubles with each further one, up to the longest.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(15);
/// The time between attempts while the last one has failed, however many results wait.
const GAP_WHILE_FAILING: Duration = Duration::from_millis(100);

/// A result's place in the order of arrival.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place(u64);

#[derive(Default)]
pub(super) struct Queue {
    entries: BTreeMap<Place, Entry>,
    places: HashMap<MatchId, Place>,
    /// Those that are neither held nor being posted. A new one is due at time zero, so it goes first.
    due: BTreeSet<(Time, Place)>,
    next_place: Place,
    bytes: usize,
    attempts: usize,
    /// When the next attempt may start. None unless the last one has failed.
    failing_until: Option<Time>,
}

struct Entry {
    id: MatchId,
    body: String,
    failures: u32,
    due: Option<Time>,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn body(&self, id: MatchId) -> Option<&str> {
        Some(&self.entries[self.places.get(&id)?].body)
    }

    /// Adds a result or replaces its body, and holds it back until [`Queue::release`].
    pub(super) fn hold(&mut self, id: MatchId, body: String) {
        self.remove(id);
        self.bytes += body.len();
        self.places.insert(id, self.next_place);
        self.entries.insert(self.next_place, Entry { id, body, failures: 0, due: None });
        self.next_place.0 += 1;
    }

    pub(super) fn release(&mut self, id: MatchId) {
        self.schedule(id, Time::ZERO);
    }

    /// Drops the oldest result, if the queue is over a limit.
    pub(super) fn shed(&mut self) -> Option<MatchId> {
        if self.len() <= MAX_RESULTS && self.bytes <= MAX_BYTES {
            return None;
        }
        let id = self.entries.first_key_value()?.1.id;
        self.remove(id);
        Some(id)
    }

    /// When [`Queue::start_attempt`] next has a result, unless an attempt must end first.
    pub(super) fn deadline(&self) -> Option<Time> {
        let &(due, _) = self.due.first().filter(|_| self.attempts < MAX_ATTEMPTS_AT_ONCE)?;
        Some(due.max(self.failing_until.unwrap_or(Time::ZERO)))
    }

    /// The next result to post. The caller must then say that it has succeeded or failed.
    pub(super) fn start_attempt(&mut self, now: Time) -> Option<(MatchId, String)> {
        if self.deadline()? > now {
            return None;
        }
        let (_, place) = self.due.pop_first()?;
        let entry = self.entries.get_mut(&place)?;
        entry.due = None;
        self.attempts += 1;
        self.failing_until = self.failing_until.map(|_| now + GAP_WHILE_FAILING);
        Some((entry.id, entry.body.clone()))
    }

    pub(super) fn succeed(&mut self, id: MatchId) {
        self.attempts -= 1;
        self.failing_until = None;
        self.remove(id);
    }

    /// Returns how often this result has failed, unless it was dropped during the attempt.
    pub(super) fn fail(&mut self, now: Time, id: MatchId) -> Option<u32> {
        self.attempts -= 1;
        self.failing_until.get_or_insert(now + GAP_WHILE_FAILING);
        let entry = self.entries.get_mut(self.places.get(&id)?)?;
        entry.failures += 1;
        let failures = entry.failures;
        self.schedule(id, now + wait_after(failures, id));
        Some(failures)
    }

    /// Ends every wait.
    pub(super) fn hurry(&mut self) {
        let waiting: Vec<_> = self.due.iter().map(|(_, place)| self.entries[place].id).collect();
        waiting.into_iter().for_each(|id| self.release(id));
    }

    /// Whether every result has been tried, and waits for a later attempt.
    pub(super) fn is_resting(&self, now: Time) -> bool {
        self.due.len() == self.len() && self.due.first().is_none_or(|&(due, _)| due > now)
    }

    fn schedule(&mut self, id: MatchId, at: Time) {
        let Some(&place) = self.places.get(&id) else { return };
        if let Some(earlier) = self.entries.get_mut(&place).and_then(|it| it.due.replace(at)) {
            self.due.remove(&(earlier, place));
        }
        self.due.insert((at, place));
    }

    fn remove(&mut self, id: MatchId) {
        let Some(place) = self.places.remove(&id) else { return };
        let Some(entry) = self.entries.remove(&place) else { return };
        self.bytes -= entry.body.len();
        if let Some(due) = entry.due {
            self.due.remove(&(due, place));
        }
    }
}

/// A match's ID is random, so it serves to take up to a quarter off. Then the results of a whole fleet
/// do not all come back at once.
fn wait_after(failures: u32, id: MatchId) -> Duration {
    let wait = (FIRST_WAIT * 2_u32.saturating_pow(failures - 1)).min(LONGEST_WAIT);
    wait - wait * u32::from(id.0 as u8) / 1024
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(ids: impl IntoIterator<Item = u128>) -> Queue {
        let mut queue = Queue::default();
        ids.into_iter().for_each(|id| add(&mut queue, id));
        queue
    }

    fn add(queue: &mut Queue, id: u128) {
        queue.hold(MatchId(id), "{}".into());
        queue.release(MatchId(id));
    }

    fn at(millis: u64) -> Time {
        Time::ZERO + Duration::from_millis(millis)
    }

    /// Runs from `now` to `until`, and returns the millisecond of each attempt.
    fn run(queue: &mut Queue, mut now: Time, until: Time, takes: fn(MatchId) -> bool) -> Vec<u64> {
        let mut times = Vec::new();
        while let Some(deadline) = queue.deadline().filter(|&it| it <= until) {
            now = now.max(deadline);
            let (id, _) = queue.start_attempt(now).unwrap();
            times.push(now.as_micros() / 1000);
            if takes(id) {
                queue.succeed(id);
            } else {
                queue.fail(now, id);
            }
        }
        times
    }

    #[test]
    fn the_wait_doubles_up_to_the_longest_and_a_result_is_never_given_up_for_its_age() {
        let queue = &mut with([0]);
        let times = run(queue, at(0), at(60_000), |_| false);
        assert_eq!(times, [0, 500, 1500, 3500, 7500, 15_500, 30_500, 45_500]);

        let day = 86_400_000;
        run(queue, at(60_000), at(day), |_| false);
        assert_eq!(run(queue, at(day), at(day + 15_000), |_| true).len(), 1);
        assert_eq!((queue.len(), queue.bytes, queue.deadline()), (0, 0, None));
    }

    #[test]
    fn results_differ_in_their_waits() {
        assert_eq!(wait_after(9, MatchId(0)), LONGEST_WAIT);
        assert_eq!(wait_after(9, MatchId(128)), LONGEST_WAIT * 7 / 8);
    }

    #[test]
    fn a_dead_endpoint_gets_ten_attempts_a_second_and_everything_once_it_is_back() {
        let queue = &mut with(0..5000);
        assert_eq!(run(queue, at(0), at(59_999), |_| false).len(), 600);
        assert_eq!(run(queue, at(60_000), at(61_000), |_| true).len(), 5000);
    }

    #[test]
    fn results_that_the_endpoint_refuses_do_not_hold_up_a_new_one() {
        let queue = &mut with(1..1000);
        run(queue, at(0), at(200_000), |_| false);
        add(queue, 0);
        assert_eq!(queue.start_attempt(at(200_100)).unwrap().0, MatchId(0));
    }

    #[test]
    fn a_slow_endpoint_has_eight_attempts_open() {
        let queue = &mut with(0..20);
        assert_eq!(std::iter::from_fn(|| queue.start_attempt(at(0))).count(), 8);
        assert_eq!(queue.deadline(), None);
        queue.succeed(MatchId(3));
        assert_eq!(queue.start_attempt(at(0)).unwrap().0, MatchId(8));
    }

    #[test]
    fn past_either_limit_the_oldest_is_dropped_even_in_mid_attempt() {
        let queue = &mut with(0..MAX_RESULTS as u128);
        queue.start_attempt(at(0));
        assert_eq!(queue.shed(), None);
        add(queue, u128::MAX);
        assert_eq!([queue.shed(), queue.shed()], [Some(MatchId(0)), None]);
        assert_eq!(queue.fail(at(0), MatchId(0)), None);

        let queue = &mut with([1, 2]);
        queue.hold(MatchId(3), " ".repeat(MAX_BYTES - 2));
        assert_eq!([queue.shed(), queue.shed()], [Some(MatchId(1)), None]);
        assert_eq!(queue.start_attempt(at(0)).unwrap().0, MatchId(2));
    }

    #[test]
    fn a_hurry_gives_each_result_one_more_attempt_but_for_one_that_is_held() {
        let queue = &mut with([1]);
        run(queue, at(0), at(20_000), |_| false);
        assert!(queue.is_resting(at(20_000)));
        queue.hurry();
        assert!(!queue.is_resting(at(20_000)));

        queue.hold(MatchId(2), String::new());
        queue.hurry();
        assert_eq!(run(queue, at(20_000), at(21_000), |_| false), [20_000]);
        assert!(!queue.is_resting(at(21_000)));
    }
}
