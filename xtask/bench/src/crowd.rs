//! The load generator: real clients on one thread, which call a relay over loopback in real time.

use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_client::{Error, Refusal};

use crate::game::Script;
use crate::machine::cpu_times;
use crate::peers::{Member, Peer};
use crate::port::Address;
use crate::switch::{BATCH, Switch};
use crate::world::Setup;

/// The load that was put on a server, and the CPU time that it took.
#[derive(Debug, Clone, Copy)]
pub struct Traffic {
    pub turns: u64,
    pub to_server: u64,
    pub from_server: u64,
    pub server_time: Duration,
    pub own_time: Duration,
}

/// Calls `take_turn` at even intervals, or as often as it can.
pub fn generate(
    switch: &mut Switch,
    turns_per_second: f64,
    duration: Duration,
    mut take_turn: impl FnMut(&mut Switch) -> Result<()>,
) -> Result<Traffic> {
    let (start, before, mut turns) = (Instant::now(), cpu_times()?, 0);
    (switch.sent, switch.received) = (0, 0);
    while start.elapsed() < duration {
        switch.deliver()?;
        let due = (start.elapsed().as_secs_f64() * turns_per_second) as u64 + 1;
        let batch = due.saturating_sub(turns).min(BATCH as u64);
        (0..batch).try_for_each(|_| take_turn(switch))?;
        turns += batch;
        switch.flush()?;
        let next = Duration::from_secs_f64(turns as f64 / turns_per_second);
        thread::sleep(next.saturating_sub(start.elapsed()));
    }
    let after = cpu_times()?;
    Ok(Traffic {
        turns,
        to_server: switch.sent,
        from_server: switch.received,
        own_time: after.0 - before.0,
        server_time: after.1 - before.1,
    })
}

/// What a crowd has done in a stretch of time.
#[derive(Debug, Clone, Copy)]
pub struct Played {
    pub traffic: Traffic,
    pub frames: u64,
    stalled_frames: u64,
    /// How many calls were due, which is also how many frames were.
    due: f64,
}

impl Played {
    /// A client that is called too seldom puts several frames in a datagram, which is a lighter load.
    pub fn missed_calls_percent(&self) -> f64 {
        (100.0 - self.percent_of_due(self.traffic.turns)).max(0.0)
    }

    pub fn stalled_percent(&self) -> f64 {
        self.percent_of_due(self.stalled_frames)
    }

    pub fn frames_percent(&self) -> f64 {
        self.percent_of_due(self.frames)
    }

    fn percent_of_due(&self, count: u64) -> f64 {
        100.0 * count as f64 / self.due
    }
}

struct Player {
    address: Address,
    member: Member,
    script: Script,
    frame: u64,
    refusal: Option<Refusal>,
}

impl Player {
    fn tick(&mut self) -> Result<()> {
        if self.refusal.is_some() {
            return Ok(());
        }
        match self.member.tick(self.script.at(self.frame)).map_err(anyhow::Error::downcast) {
            Ok(frames) => self.frame += u64::from(frames),
            Err(Ok(Error::Refused(refusal))) => self.refusal = Some(refusal),
            Err(Ok(error)) => return Err(error.into()),
            Err(Err(error)) => return Err(error),
        }
        Ok(())
    }
}

pub struct Crowd {
    setup: Setup,
    /// Makes a player's inputs from a seed.
    script: fn(u64) -> Script,
    switch: Switch,
    /// In the order in which they are called.
    players: Vec<Player>,
    next: usize,
    origin: Instant,
}

impl Crowd {
    /// It has room for the sessions of `setup`, and no client yet.
    pub fn new(relay: SocketAddr, setup: Setup, script: fn(u64) -> Script) -> Result<Self> {
        let switch = Switch::new(relay, setup.sessions * setup.players)?;
        Ok(Self { setup, script, switch, players: Vec::new(), next: 0, origin: Instant::now() })
    }

    pub fn add_sessions(&mut self, sessions: usize) -> Result<()> {
        let (first, count) = (self.players.len(), sessions * self.setup.players);
        // A session's players tick at unrelated moments, as they do on separate machines.
        let mut seats: Vec<_> = (first..first + count).collect();
        fastrand::Rng::with_seed(0).shuffle(&mut seats);
        instant::set(self.origin.elapsed());
        for (address, seat) in (first..).zip(seats) {
            let member = Member::new(&self.setup, seat, self.switch.ports[address].clone())?;
            let script = (self.script)(seat as u64);
            // The newcomers are spread over the whole frame.
            let place = (address - first + 1) * (first + count) / count - 1;
            self.players.insert(place, Player { address, member, script, frame: 0, refusal: None });
        }
        Ok(())
    }

    /// How many clients have run a frame.
    pub fn playing(&self) -> usize {
        self.players.iter().filter(|player| player.frame > 0).count()
    }

    pub fn refusals(&self) -> impl Iterator<Item = &Refusal> {
        self.players.iter().filter_map(|player| player.refusal.as_ref())
    }

    pub fn play_for(&mut self, duration: Duration) -> Result<Played> {
        let (before, rate) = (self.count(), f64::from(self.setup.rate_hz));
        let Self { switch, players, next, origin, .. } = self;
        let turns_per_second = players.len() as f64 * rate;
        let traffic = generate(switch, turns_per_second, duration, |switch| {
            *next = (*next + 1) % players.len();
            instant::set(origin.elapsed());
            players[*next].tick()?;
            switch.collect(players[*next].address)
        })?;
        let after = self.count();
        Ok(Played {
            traffic,
            frames: after.0 - before.0,
            stalled_frames: after.1 - before.1,
            due: turns_per_second * duration.as_secs_f64(),
        })
    }

    /// The frames so far, and the stalled ones.
    fn count(&self) -> (u64, u64) {
        let frames = self.players.iter().map(|player| player.frame).sum();
        (frames, self.players.iter().map(|player| player.member.stalled_frames()).sum())
    }
}
