//! Plays a long match, and many short ones in a row, on virtual time, and counts the bytes that the
//! relay and the clients hold.

use std::time::Duration;

use anyhow::ensure;
use lockstep_client::{Entry, Options, Phase};
use lockstep_tests::rig::{Rig, join_request};

const FRAME: Duration = Duration::from_micros(16_667);
const FRAMES_PER_MINUTE: u32 = 3600;
const PLAYERS: usize = 2;
const SAMPLES: u32 = 12;
/// What the second half of a run may add, since a queue can still reach a new peak.
const ALLOWED_GROWTH_BYTES: i64 = 8 << 10;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The length of the long match.
    #[arg(long, default_value_t = 360)]
    minutes: u32,
    /// The number of short sessions.
    #[arg(long, default_value_t = 10_000)]
    sessions: u32,
    /// The cap on history, on the relay and on each client. The match must reach it by half-time.
    #[arg(long, default_value_t = 256 << 10)]
    history_bytes: u32,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    // A thread's first datagram allocates state that all its links share. Send one now, so that
    // those bytes count against neither the relay nor the clients.
    Rig::new(|_| {}).request(&join_request("", 0));

    let mut soak = Soak::new(args.history_bytes);
    soak.start("long");
    soak.repeat("minutes", args.minutes, |soak, _| {
        let before = soak.rig.honest[0].client.confirmed_frame();
        soak.play(FRAMES_PER_MINUTE);
        let frames = soak.rig.honest[0].client.confirmed_frame().since(before);
        ensure!(frames + 60 > FRAMES_PER_MINUTE, "a minute had only {frames} frames");
        Ok(())
    })?;

    Soak::new(args.history_bytes).repeat("sessions", args.sessions, |soak, number| {
        soak.start(&number.to_string());
        soak.play(45);
        ensure!(soak.rig.honest.iter().all(|it| it.client.phase() == Phase::Running));
        soak.stop();
        let stats = soak.rig.relay.stats();
        ensure!((stats.sessions, stats.connections) == (0, 0), "a session was not freed");
        Ok(())
    })
}

/// The bytes that each side has allocated and not freed.
#[derive(Debug, Clone, Copy, Default)]
struct Held {
    relay: i64,
    clients: i64,
}

struct Soak {
    rig: Rig,
    options: Options,
    held: Held,
}

impl Soak {
    fn new(history_bytes: u32) -> Self {
        let rig = Rig::new(|config| config.limits.max_history_bytes = history_bytes);
        let options = Options::default().max_history_bytes(history_bytes as usize);
        Self { rig, options, held: Held::default() }
    }

    /// Calls `step` `times` times, prints the memory now and then, and fails if it has grown during
    /// the second half.
    fn repeat(
        &mut self,
        unit: &str,
        times: u32,
        step: impl Fn(&mut Self, u32) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        println!("{unit:>8}  relay bytes  of which history  bytes per client");
        let mut halfway = self.held;
        for number in 1..=times {
            step(self, number)?;
            if number == times.div_ceil(2) {
                halfway = self.held;
            }
            if number.is_multiple_of(times.div_ceil(SAMPLES)) || number == times {
                let history: usize = self.rig.relay.sessions().map(|it| it.history_bytes).sum();
                let (relay, client) = (self.held.relay, self.held.clients / PLAYERS as i64);
                println!("{number:>8}  {relay:>11}  {history:>16}  {client:>16}");
            }
        }
        ensure!(self.rig.relay.stats().desyncs == 0, "the players disagreed");
        let growth = (self.held.relay - halfway.relay).max(self.held.clients - halfway.clients);
        ensure!(growth <= ALLOWED_GROWTH_BYTES, "memory grew by {growth} bytes after half-time");
        Ok(())
    }

    fn start(&mut self, key: &str) {
        let enter = |_| self.rig.enter(Entry::Join(key), self.options.clone());
        self.held.clients += net_bytes(|| (0..PLAYERS).for_each(enter));
    }

    fn play(&mut self, frames: u32) {
        for _ in 0..frames {
            self.rig.now += FRAME;
            self.held.clients += net_bytes(|| self.rig.run_honest());
            self.held.relay += net_bytes(|| self.rig.settle());
        }
    }

    fn stop(&mut self) {
        let honest = &mut self.rig.honest;
        self.held.clients += net_bytes(|| honest.iter_mut().for_each(|it| it.client.leave()));
        self.play(10);
        self.held.clients += net_bytes(|| self.rig.honest.clear());
    }
}

fn net_bytes(work: impl FnOnce()) -> i64 {
    allocation_counter::measure(work).bytes_current
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_flat_once_the_history_has_reached_its_cap() {
        run(&Args { minutes: 10, sessions: 100, history_bytes: 12 << 10 }).unwrap();
    }

    #[test]
    fn history_that_grows_without_reaching_a_cap_is_noticed() {
        let error = run(&Args { minutes: 10, sessions: 0, history_bytes: u32::MAX }).unwrap_err();
        assert!(error.to_string().contains("memory grew"), "{error}");
    }
}
