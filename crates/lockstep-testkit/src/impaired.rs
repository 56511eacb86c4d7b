//! A bad network in front of a real transport.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use lockstep_client::{Carrier, MAX_DATAGRAM_BYTES, Transport};

use crate::conditions::{Direction, Leg, Schedule};
use crate::{Conditions, Rng};

/// Delays, loses and repeats the datagrams of another transport. A delayed datagram is passed on only
/// during a call to the client, so call it often. Datagrams on direct paths get the same conditions.
#[derive(Debug)]
pub struct Impaired<T> {
    inner: T,
    seed: u64,
    conditions: ImpairedHandle,
    up: (Leg, Schedule<Datagram>),
    down: (Leg, Schedule<Datagram>),
}

/// With the other end's address, if there is one.
type Datagram = (Vec<u8>, Option<SocketAddr>);

/// Changes the conditions of an [`Impaired`] transport that a client has taken over.
#[derive(Debug, Clone)]
pub struct ImpairedHandle(Arc<Mutex<Conditions>>);

impl ImpairedHandle {
    /// Applies `conditions` to every datagram from now on.
    pub fn set(&self, conditions: Conditions) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = conditions;
    }

    fn get(&self) -> Conditions {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Transport> Impaired<T> {
    /// Puts `conditions` in front of `inner`.
    pub fn new(inner: T, conditions: Conditions, seed: u64) -> Self {
        let mut rng = Rng::new(seed);
        Self {
            inner,
            seed,
            conditions: ImpairedHandle(Arc::new(Mutex::new(conditions))),
            up: (Leg::new(Direction::Up, rng.fork()), Schedule::new()),
            down: (Leg::new(Direction::Down, rng.fork()), Schedule::new()),
        }
    }

    /// A way to change the conditions later.
    pub fn handle(&self) -> ImpairedHandle {
        self.conditions.clone()
    }

    fn release(&mut self, now: Duration) {
        while let Some((datagram, to)) = self.up.1.pop_due(now) {
            match to {
                Some(player) => self.inner.send_to_player(player, &datagram),
                None => self.inner.send(&datagram),
            }
        }
    }

    fn impair(&mut self, datagram: &[u8], to: Option<SocketAddr>) {
        let (now, (leg, queue)) = (self.inner.now(), &mut self.up);
        leg.arrivals(&self.conditions.get(), now, datagram.len())
            .for_each(|at| queue.push(at, (datagram.into(), to)));
        self.release(now);
    }
}

impl<T: Transport> Transport for Impaired<T> {
    fn now(&self) -> Duration {
        self.inner.now()
    }

    fn send(&mut self, datagram: &[u8]) {
        self.impair(datagram, None);
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        self.receive_with_source(buffer).map(|(len, _)| len)
    }

    fn direct_addresses(&mut self) -> Option<Vec<SocketAddr>> {
        self.inner.direct_addresses()
    }

    fn send_to_player(&mut self, to: SocketAddr, datagram: &[u8]) {
        self.impair(datagram, Some(to));
    }

    fn receive_with_source(&mut self, buffer: &mut [u8]) -> Option<(usize, Option<SocketAddr>)> {
        let (now, conditions) = (self.inner.now(), self.conditions.get());
        self.release(now);
        let (leg, queue) = &mut self.down;
        let mut arrived = [0; MAX_DATAGRAM_BYTES];
        while let Some((len, from)) = self.inner.receive_with_source(&mut arrived) {
            leg.arrivals(&conditions, now, len)
                .for_each(|at| queue.push(at, (arrived[..len].into(), from)));
        }
        queue.pop_due(now).map(|(datagram, from)| (crate::port::copy_into(buffer, &datagram), from))
    }

    fn entropy(&mut self) -> io::Result<[u8; 32]> {
        self.inner.entropy()
    }

    fn try_another_address(&mut self) -> bool {
        self.inner.try_another_address()
    }

    fn max_datagram_bytes(&self) -> usize {
        self.inner.max_datagram_bytes()
    }

    fn current_carrier(&self) -> Option<Carrier> {
        self.inner.current_carrier()
    }

    fn unreachable_cause(&self) -> Option<io::Error> {
        self.inner.unreachable_cause()
    }

    fn relay_address(&self) -> Option<String> {
        self.inner.relay_address()
    }

    /// The way to another relay has the same conditions.
    fn connect_to_relay(&self, address: &str) -> io::Result<Box<dyn Transport>> {
        let seed = self.seed.wrapping_add(self.now().as_micros() as u64);
        let other =
            Impaired::new(self.inner.connect_to_relay(address)?, self.conditions.get(), seed);
        Ok(Box::new(Impaired { conditions: self.handle(), ..other }))
    }
}
