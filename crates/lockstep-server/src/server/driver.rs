//! The server's loop. Each *turn* of it receives the datagrams that are waiting, sends the relay's,
//! and then sleeps until there is more to do.

use std::io;
use std::pin::pin;
use std::time::{Duration, Instant};

use lockstep_core::Time;

use super::gateway::Gateway;
use super::handle::{Handle, Stage};
use super::load::Load;
use super::observers::Observers;
use super::socket::Socket;
use super::sources::Sources;
use crate::carriers::carrier_of;
use crate::{Carrier, Relay};

/// The longest sleep, which keeps an idle relay's deadline within what a timer can hold.
const MAX_SLEEP: Duration = Duration::from_secs(1);
/// How long a drained server keeps running, so that its last messages reach the clients.
const LINGER: Duration = Duration::from_secs(1);

/// Returns once the server has been drained or stopped. `origin` is the relay's [`Time::ZERO`].
pub(super) async fn drive(
    handle: &Handle,
    mut socket: Socket,
    mut sources: Sources,
    mut gateway: Option<Gateway>,
    origin: Instant,
    observers: &mut Observers,
) -> io::Result<()> {
    let now = || Time::ZERO + origin.elapsed();
    let mut stages = handle.stage.subscribe();
    let mut drain = None;
    let mut load = Load::default();
    let mut alarm = pin!(tokio::time::sleep(Duration::ZERO));
    loop {
        let stage = *stages.borrow_and_update();
        if stage >= Stage::Stopping {
            return Ok(());
        }
        let deadline = {
            let start = now();
            let relay = &mut *handle.relay();
            if stage == Stage::Draining && drain.is_none() {
                drain = Some(Drain::begin(relay, now()));
            }
            // Receive first, so that an input that is already in the socket is not judged late.
            socket.receive(|ends, datagram| {
                sources.note(ends, relay.receive(now(), ends.peer, datagram))
            });
            if let Some(gateway) = &mut gateway {
                gateway.receive(|from, datagram| relay.handle_datagram(now(), from, datagram));
            }
            let turn = now();
            socket.send(|out| {
                loop {
                    let to = relay.poll_transmit(turn, out)?;
                    match &mut gateway {
                        Some(gateway) if carrier_of(to) != Carrier::Udp => gateway.queue(to, out),
                        _ => return Some(sources.ends_for(to, out)),
                    }
                }
            });
            sources.end_turn();
            if let Some(gateway) = &mut gateway {
                gateway.flush();
            }
            observers.exchange(relay);
            if load.note_turn(start, now()) {
                announce(relay, &load);
            }
            if drain.as_mut().is_some_and(|drain| drain.is_over(relay, turn)) {
                return Ok(());
            }
            relay.deadline().min(turn + MAX_SLEEP)
        };
        // Setting a timer can cost a system call, so it is left alone if it will fire by the
        // deadline anyway.
        let wake_at = (origin + deadline.since(Time::ZERO)).into();
        if alarm.is_elapsed() || wake_at < alarm.deadline() {
            alarm.as_mut().reset(wake_at);
        }
        // A socket that is always readable must not starve the runtime's other tasks.
        tokio::task::coop::consume_budget().await;
        tokio::select! {
            readable = socket.readable() => readable?,
            () = Gateway::readable(gateway.as_mut()) => {}
            () = &mut alarm => {}
            () = observers.have_news() => {}
            _ = stages.changed() => {}
        }
    }
}

/// Tells the relay and the log that an overload has begun or ended.
fn announce(relay: &mut Relay, load: &Load) {
    relay.set_overloaded(load.is_overloaded());
    let (busy_percent, sessions) = (load.busy_percent(), relay.stats().sessions);
    if load.is_overloaded() {
        tracing::warn!(busy_percent, sessions, "the relay is overloaded, and refuses new sessions");
    } else {
        tracing::info!(busy_percent, sessions, "the relay is no longer overloaded");
    }
}

/// A drain in progress.
#[derive(Debug)]
struct Drain {
    linger_until: Option<Time>,
}

impl Drain {
    fn begin(relay: &mut Relay, now: Time) -> Self {
        relay.drain(now);
        Self { linger_until: None }
    }

    fn is_over(&mut self, relay: &Relay, now: Time) -> bool {
        if !relay.is_drained() {
            self.linger_until = None;
            return false;
        }
        relay.stats().connections == 0 || now >= *self.linger_until.get_or_insert(now + LINGER)
    }
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, UdpSocket};

    use super::*;
    use crate::{Config, SecretKey, Server};

    const PATIENCE: Duration = Duration::from_secs(60);

    #[test]
    fn a_server_is_overloaded_while_its_turns_take_all_its_time() {
        let (address, key) = ((Ipv4Addr::LOCALHOST, 0).into(), SecretKey::from_secret([1; 32]));
        let server = Server::bind(address, Config::default(), &key).unwrap().spawn().unwrap();
        let (handle, caller) = (server.handle(), UdpSocket::bind(address).unwrap());
        let start = Instant::now();
        let pause = |millis| {
            assert!(start.elapsed() < PATIENCE);
            std::thread::sleep(Duration::from_millis(millis));
        };

        // A datagram starts a turn, which then has to wait for the relay.
        while !handle.stats().is_overloaded {
            let relay = handle.relay();
            caller.send_to(&[0], server.local_addr()).unwrap();
            pause(200);
            drop(relay);
            pause(1);
        }
        assert!(handle.is_ready());
        while handle.stats().is_overloaded {
            pause(10);
        }
    }
}
