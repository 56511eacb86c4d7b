//! The one queue in which all of a relay's transfers wait for a turn.
//!
//! Players go before spectators, and among equals the sessions take turns. A transfer that stands in
//! the way of a better claim is recalled, and starts again later. No transfer waits for anything else
//! while it has its turn, so no two can wait for each other.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lockstep_core::Time;

use crate::member::{Member, SessionId};

/// At most one transfer is recalled in this time.
const RECALL_INTERVAL: Duration = Duration::from_millis(50);
/// A transfer waits this long before one of its own rank is recalled for it, since most end sooner.
const PATIENCE: Duration = Duration::from_millis(500);

/// How urgent a transfer is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Rank {
    /// A player needs it to play.
    Player,
    /// It is for spectators, for a desync report, or for the history after a restart.
    Background,
}

impl Rank {
    /// That of a transfer which `member` needs to go on.
    pub(crate) fn of(member: Member) -> Self {
        if member.seat.is_some() { Self::Player } else { Self::Background }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Download,
    Upload,
}

/// What a transfer queues with.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Claim {
    pub(crate) rank: Rank,
    pub(crate) direction: Direction,
    /// Since when its member has been waiting. Among equals, the earliest goes first.
    pub(crate) since: Time,
}

/// A place in the queue, and then a turn. Dropping it gives up either.
#[derive(Debug)]
pub(crate) struct Place {
    rank: Rank,
    flags: Arc<Flags>,
}

#[derive(Debug, Default)]
struct Flags {
    has_turn: AtomicBool,
    is_recalled: AtomicBool,
    is_crawling: AtomicBool,
}

impl Place {
    pub(crate) fn rank(&self) -> Rank {
        self.rank
    }

    pub(crate) fn has_turn(&self) -> bool {
        self.flags.has_turn.load(Relaxed)
    }

    /// Whether the transfer must stop, and drop this place. Its turn is taken until then.
    pub(crate) fn is_recalled(&self) -> bool {
        self.flags.is_recalled.load(Relaxed)
    }

    /// Says whether the transfer makes next to no progress, which lets others have its turn.
    pub(crate) fn set_crawling(&self, is_crawling: bool) {
        self.flags.is_crawling.store(is_crawling, Relaxed);
    }
}

#[derive(Debug)]
struct Entry {
    claim: Claim,
    session: SessionId,
    network: IpAddr,
    queued_at: Time,
    flags: Arc<Flags>,
}

impl Entry {
    fn is_dropped(&self) -> bool {
        Arc::strong_count(&self.flags) == 1
    }

    /// An upload is not recalled while it moves, since its donor would have to send it all again. So
    /// these may never take all the turns.
    fn is_background_upload(&self) -> bool {
        (self.claim.rank, self.claim.direction) == (Rank::Background, Direction::Upload)
    }
}

#[derive(Debug)]
pub(super) struct Turns {
    max: usize,
    /// In the order in which they came.
    waiting: Vec<Entry>,
    /// In the order in which they started.
    running: Vec<Entry>,
    next_recall: Time,
}

impl Turns {
    pub(super) fn new(max: usize) -> Self {
        Self { max, waiting: Vec::new(), running: Vec::new(), next_recall: Time::ZERO }
    }

    pub(super) fn running(&self) -> usize {
        self.running.iter().filter(|entry| !entry.is_dropped()).count()
    }

    /// Joins the queue. The place has its turn at once if one is free.
    pub(super) fn enter(
        &mut self,
        now: Time,
        session: SessionId,
        network: IpAddr,
        claim: Claim,
    ) -> Place {
        let flags = Arc::<Flags>::default();
        let place = Place { rank: claim.rank, flags: Arc::clone(&flags) };
        self.waiting.push(Entry { claim, session, network, queued_at: now, flags });
        self.hand_out(now);
        place
    }

    /// Passes on the turns that have been given up, and recalls a transfer if one is in the way.
    pub(super) fn poll(&mut self, now: Time) {
        let may_recall = now >= self.next_recall && !self.waiting.is_empty();
        if may_recall || self.running.iter().any(Entry::is_dropped) {
            self.hand_out(now);
        }
        if may_recall {
            self.next_recall = now + RECALL_INTERVAL;
            self.recall(now);
        }
    }

    fn hand_out(&mut self, now: Time) {
        self.running.retain(|entry| !entry.is_dropped());
        self.waiting.retain(|entry| !entry.is_dropped());
        while self.running.len() < self.max && !self.waiting.is_empty() {
            let load = Load::of(&self.running, self.max);
            let able = self.waiting.iter().enumerate().filter(|(_, it)| load.has_room_for(it));
            let Some((index, _)) = able.min_by_key(|(_, it)| load.precedence(it)) else { return };
            let entry = self.waiting.remove(index);
            // The session has had its turn, so the rest of it goes behind the other sessions.
            for other in &mut self.waiting {
                if (other.session, other.claim.rank) == (entry.session, entry.claim.rank) {
                    other.claim.since = now;
                }
            }
            entry.flags.has_turn.store(true, Relaxed);
            self.running.push(entry);
        }
    }

    fn recall(&self, now: Time) {
        if self.running.iter().any(|entry| entry.flags.is_recalled.load(Relaxed)) {
            return;
        }
        let load = Load::of(&self.running, self.max);
        let obstacle_of = |waiter: &Entry| {
            // Of those that move, the youngest has the least to lose.
            let obstacles = self.running.iter().filter(|it| load.must_yield(now, it, waiter));
            obstacles.max_by_key(|it| (it.flags.is_crawling.load(Relaxed), it.claim.rank))
        };
        let claims = self.waiting.iter().filter_map(|it| Some((it, obstacle_of(it)?)));
        if let Some((_, obstacle)) = claims.min_by_key(|(waiter, _)| load.precedence(waiter)) {
            obstacle.flags.is_recalled.store(true, Relaxed);
        }
    }
}

/// Who has the turns.
struct Load {
    max: usize,
    all: Count,
    background: usize,
    by_network: HashMap<IpAddr, Count>,
    by_session: HashMap<(usize, Rank), usize>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Count {
    transfers: usize,
    background_uploads: usize,
}

impl Count {
    fn add(&mut self, entry: &Entry) {
        self.transfers += 1;
        self.background_uploads += usize::from(entry.is_background_upload());
    }

    fn is_past_upload_share(self, entry: &Entry, max: usize) -> bool {
        entry.is_background_upload() && self.background_uploads >= (max * 3 / 4).max(1)
    }
}

impl Load {
    fn of(running: &[Entry], max: usize) -> Self {
        let (all, by_network, by_session) = Default::default();
        let mut load = Self { max, all, background: 0, by_network, by_session };
        for entry in running {
            load.all.add(entry);
            load.background += usize::from(entry.claim.rank == Rank::Background);
            load.by_network.entry(entry.network).or_default().add(entry);
            *load.by_session.entry((entry.session.0, entry.claim.rank)).or_default() += 1;
        }
        load
    }

    /// One address gets half of the turns, so that it cannot keep all the others waiting.
    fn max_per_network(&self) -> usize {
        self.max.div_ceil(2)
    }

    /// The turns that players leave to the background, so that nobody there waits for ever.
    fn background_floor(&self) -> usize {
        (self.max / 8).max(1).min(self.max - 1)
    }

    fn of_network(&self, entry: &Entry) -> Count {
        self.by_network.get(&entry.network).copied().unwrap_or_default()
    }

    /// The turns that the entry's session has at the entry's rank.
    fn share(&self, entry: &Entry) -> usize {
        self.by_session.get(&(entry.session.0, entry.claim.rank)).copied().unwrap_or(0)
    }

    fn is_network_full(&self, entry: &Entry) -> bool {
        self.of_network(entry).transfers >= self.max_per_network()
    }

    fn has_too_many_uploads(&self, entry: &Entry) -> bool {
        self.all.is_past_upload_share(entry, self.max)
            || self.of_network(entry).is_past_upload_share(entry, self.max_per_network())
    }

    fn has_room_for(&self, entry: &Entry) -> bool {
        !self.is_network_full(entry) && !self.has_too_many_uploads(entry)
    }

    /// The lowest goes first.
    fn precedence(&self, entry: &Entry) -> (bool, usize, Time) {
        let is_below_floor = self.background < self.background_floor();
        let first = if is_below_floor { Rank::Background } else { Rank::Player };
        (entry.claim.rank != first, self.share(entry), entry.claim.since)
    }

    /// Whether stopping `running` would let `waiter` start, and `waiter` has the better claim.
    fn must_yield(&self, now: Time, running: &Entry, waiter: &Entry) -> bool {
        let is_crawling = running.flags.is_crawling.load(Relaxed);
        let is_in_the_way = (running.network == waiter.network || !self.is_network_full(waiter))
            && (running.is_background_upload() || !self.has_too_many_uploads(waiter));
        if !is_in_the_way || (running.claim.direction == Direction::Upload && !is_crawling) {
            return false;
        }
        match (waiter.claim.rank, running.claim.rank) {
            (Rank::Player, Rank::Background) => self.background > self.background_floor(),
            (Rank::Background, Rank::Player) => {
                is_crawling && self.background < self.background_floor()
            }
            (Rank::Player, Rank::Player) if is_crawling => {
                self.share(waiter) < self.share(running) || waiter.session == running.session
            }
            _ if is_crawling => self.share(waiter) < self.share(running),
            _ => {
                let has_waited = now >= waiter.queued_at + PATIENCE;
                has_waited && self.share(waiter) == 0 && self.share(running) >= 2
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Direction::{Download, Upload};
    use super::Rank::{Background, Player};
    use super::*;

    /// A queue in which every transfer has an address of its own.
    struct Bench {
        turns: Turns,
        now: Time,
        addresses: u32,
    }

    impl Bench {
        fn new(max: usize) -> Self {
            Self { turns: Turns::new(max), now: Time::ZERO, addresses: 0 }
        }

        fn enter(&mut self, session: usize, rank: Rank, direction: Direction) -> Place {
            self.addresses += 1;
            self.wait(1);
            let claim = Claim { rank, direction, since: self.now };
            let network = IpAddr::from(self.addresses.to_be_bytes());
            self.turns.enter(self.now, SessionId(session), network, claim)
        }

        fn wait(&mut self, ms: u64) {
            self.now += Duration::from_millis(ms);
            self.turns.poll(self.now);
        }
    }

    #[test]
    fn sessions_take_turns_however_many_each_has_waiting() {
        let mut bench = Bench::new(1);
        let sessions = [0, 0, 0, 0, 1, 1, 2];
        let mut places = Vec::from(sessions.map(|it| (it, bench.enter(it, Background, Download))));
        let mut served = Vec::new();
        while let Some(index) = places.iter().position(|(_, place)| place.has_turn()) {
            served.push(places.remove(index).0);
            bench.wait(1);
        }
        assert_eq!(served, [0, 0, 1, 2, 0, 1, 0]);
    }

    #[test]
    fn players_take_the_turns_of_the_youngest_spectators_but_leave_them_one() {
        let mut bench = Bench::new(4);
        let mut spectators = Vec::from([(); 4].map(|()| bench.enter(0, Background, Download)));
        let players = [(); 4].map(|()| bench.enter(0, Player, Download));
        for _ in 0..3 {
            bench.wait(50);
            assert!(spectators.pop().unwrap().is_recalled());
        }
        bench.wait(5000);
        assert!(!spectators[0].is_recalled());
        assert_eq!(players.each_ref().map(Place::has_turn), [true, true, true, false]);

        spectators[0] = bench.enter(0, Background, Download);
        bench.wait(1);
        assert!(spectators[0].has_turn());
    }

    #[test]
    fn uploads_for_spectators_leave_room_for_a_player() {
        let mut bench = Bench::new(4);
        let uploads = [0, 1, 2, 3].map(|session| bench.enter(session, Background, Upload));
        assert_eq!(uploads.each_ref().map(Place::has_turn), [true, true, true, false]);
        assert!(bench.enter(4, Player, Upload).has_turn());
    }

    #[test]
    fn a_session_with_every_turn_gives_one_to_a_session_with_none() {
        let mut bench = Bench::new(3);
        let crowd = [(); 4].map(|()| bench.enter(0, Player, Download));
        let other = bench.enter(1, Player, Download);
        bench.wait(400);
        assert!(!crowd.iter().any(Place::is_recalled));
        bench.wait(100);
        let [_first, _second, youngest, next] = crowd;
        assert!(youngest.is_recalled());
        drop(youngest);
        bench.wait(1);
        assert!(other.has_turn() && !next.has_turn());
    }

    #[test]
    fn only_a_crawling_transfer_loses_its_sessions_last_turn() {
        let mut bench = Bench::new(2);
        let running = [0, 1].map(|session| bench.enter(session, Player, Upload));
        let _waiting = bench.enter(2, Player, Download);
        bench.wait(60_000);
        assert!(!running.iter().any(Place::is_recalled));
        running[0].set_crawling(true);
        bench.wait(50);
        assert_eq!(running.each_ref().map(Place::is_recalled), [true, false]);
    }
}
