//! Once a second, compares what Agones believes with what the relay holds, and corrects Agones. A call
//! that fails is thereby made again.

use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_server::{Handle, ResultMonitor, Time};

use super::rooms::{Change, Rooms};
use super::sidecar::{Refused, Sidecar};
use super::state::Usage;
use super::{PERIOD, Trouble};

pub(super) struct Reporter {
    sidecar: Sidecar,
    server: Handle,
    results: Option<ResultMonitor>,
    rooms: Rooms,
    usage: Usage,
    has_said_ready: bool,
    origin: Instant,
}

impl Reporter {
    pub(super) fn new(
        sidecar: Sidecar,
        server: Handle,
        results: Option<ResultMonitor>,
        max_sessions: u32,
        allocation_timeout: Duration,
    ) -> Self {
        Self {
            sidecar,
            server,
            results,
            rooms: Rooms::new(max_sessions, allocation_timeout),
            usage: Usage::new(allocation_timeout),
            has_said_ready: false,
            origin: Instant::now(),
        }
    }

    pub(super) async fn run(mut self) {
        let (mut rooms, mut state) = (Trouble::with("rooms"), Trouble::with("state"));
        loop {
            if self.server.is_ready() {
                if self.rooms.has_settled(self.now()) {
                    rooms.note(self.count_rooms().await);
                }
                state.note(self.keep_state().await);
            } else {
                rooms.note(self.close_rooms().await);
            }
            tokio::time::sleep(PERIOD).await;
        }
    }

    fn now(&self) -> Time {
        Time::ZERO + self.origin.elapsed()
    }

    async fn count_rooms(&mut self) -> Result<()> {
        let counter = self.sidecar.rooms().await?;
        let sessions = self.server.sessions().iter().map(|it| it.id).collect();
        self.rooms.set_overloaded(self.server.stats().is_overloaded);
        let outcome = match self.rooms.update(self.now(), counter, sessions) {
            None => return Ok(()),
            Some(Change::Capacity(capacity)) => self.sidecar.set_capacity(capacity).await,
            Some(Change::Count(difference)) => self.sidecar.add_rooms(difference).await,
        };
        if outcome.as_ref().is_err_and(|error| error.is::<Refused>()) {
            self.rooms.note_refusal(counter);
        }
        outcome
    }

    /// A draining relay has no free room. Its count is left as it is, since lowering that would free one.
    async fn close_rooms(&self) -> Result<()> {
        let counter = self.sidecar.rooms().await?;
        if counter.capacity > counter.count {
            self.sidecar.set_capacity(counter.count).await?;
        }
        Ok(())
    }

    async fn keep_state(&mut self) -> Result<()> {
        if !self.has_said_ready {
            self.sidecar.post("ready").await?;
            self.has_said_ready = true;
        }
        let state = self.sidecar.state().await?;
        // A pod's files go with it, so results that wait keep it too.
        let is_in_use = self.server.stats().sessions > 0
            || self.rooms.are_awaited(self.now())
            || self.results.as_ref().is_some_and(|it| it.stats().waiting > 0);
        match self.usage.route_to_call(self.now(), state, is_in_use) {
            Some(route) => self.sidecar.post(route).await,
            None => Ok(()),
        }
    }
}
