//! The client's connection over loopback sockets, on virtual time.

use std::collections::VecDeque;
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};

use lockstep_core::Time;
use lockstep_link::{ConnectError, ConnectionId, Link, Listener, MAX_DATAGRAM_BYTES, SecretKey};
use lockstep_proto::wire::PROTOCOL_VERSION;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;

use super::*;
use crate::connection::Online;

const STEP: Duration = Duration::from_millis(10);
const V4: &str = "127.0.0.1:0";
const V6: &str = "[::1]:0";

fn key(seed: u8) -> SecretKey {
    SecretKey::from_secret([seed; 32])
}

/// What listens at one address: a relay's handshake and links.
struct Host {
    socket: UdpSocket,
    listener: Listener,
    links: Vec<Link>,
    is_up: bool,
    round_trip: Duration,
    arriving: VecDeque<(Time, SocketAddr, Vec<u8>)>,
    datagrams: usize,
}

impl Host {
    fn up(address: &str) -> Self {
        let socket = UdpSocket::bind(address).unwrap();
        socket.set_nonblocking(true).unwrap();
        Self {
            socket,
            listener: Listener::new(&key(1), PROTOCOL_VERSION, [0; 32]),
            links: Vec::new(),
            is_up: true,
            round_trip: Duration::from_millis(40),
            arriving: VecDeque::new(),
            datagrams: 0,
        }
    }

    fn down(address: &str) -> Self {
        Self { is_up: false, ..Self::up(address) }
    }

    fn stranger() -> Self {
        Self { listener: Listener::new(&key(2), PROTOCOL_VERSION, [0; 32]), ..Self::up(V4) }
    }

    fn round_trip_ms(self, millis: u64) -> Self {
        Self { round_trip: Duration::from_millis(millis), ..self }
    }

    fn address(&self) -> SocketAddr {
        self.socket.local_addr().unwrap()
    }

    fn step(&mut self, now: Time) {
        let mut buffer = [0; MAX_DATAGRAM_BYTES];
        while let Ok((len, from)) = self.socket.recv_from(&mut buffer) {
            self.datagrams += 1;
            if self.is_up {
                self.arriving.push_back((now + self.round_trip, from, buffer[..len].into()));
            }
        }
        if !self.is_up {
            return self.arriving.clear();
        }
        while let Some((_, from, datagram)) = self.arriving.pop_front_if(|it| it.0 <= now) {
            let id = ConnectionId::new(now.as_micros() as u32);
            if !self.links.iter_mut().any(|link| link.receive(now, from, &datagram))
                && let Some((reply, link)) = self.listener.receive(now, from, &datagram, || Ok(id))
            {
                self.socket.send_to(&reply, from).unwrap();
                self.links.extend(link);
            }
        }
        let mut out = Vec::new();
        for link in &mut self.links {
            while let Some(to) = link.poll_transmit(now, &mut out) {
                self.socket.send_to(&out, to).unwrap();
            }
        }
    }
}

/// A name whose addresses a test can change. Holding its lock holds every lookup up.
#[derive(Clone)]
struct Name(Arc<Mutex<Vec<SocketAddr>>>);

impl ToSocketAddrs for Name {
    type Iter = std::vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        Ok(self.0.lock().unwrap().clone().into_iter())
    }
}

struct World {
    now: Duration,
    hosts: Vec<Host>,
    name: Name,
    routes: Routes,
    client: Online,
    error: Option<ConnectError>,
    lookups_hang: bool,
}

impl World {
    fn new(hosts: impl IntoIterator<Item = Host>) -> Self {
        let hosts: Vec<_> = hosts.into_iter().collect();
        let name = Name(Arc::new(Mutex::new(hosts.iter().map(Host::address).collect())));
        let routes = UdpTransport::connect_by_name(name.clone()).unwrap().routes;
        let client = Online::new(
            Some(key(1).public_key()),
            crate::MAX_DATAGRAM_BYTES,
            ChaCha20Rng::from_seed([0; 32]),
        );
        Self { now: Duration::ZERO, hosts, name, routes, client, error: None, lookups_hang: false }
    }

    fn step(&mut self) {
        self.now += STEP;
        let (now, mut buffer, mut out) = (Time::ZERO + self.now, [0; MAX_DATAGRAM_BYTES], vec![]);
        self.hosts.iter_mut().for_each(|host| host.step(now));
        while let Some((len, _)) = self.routes.receive(self.now, &mut buffer) {
            if let Err(error) = self.client.receive(now, &buffer[..len])
                && !self.routes.drop_chosen()
            {
                self.error = Some(error);
            }
        }
        self.client.maintain(now);
        while self.client.poll_transmit(now, &mut out) {
            self.routes.send(self.now, &out);
        }
        while !self.lookups_hang && self.routes.parts().1.is_some_and(Lookup::is_running) {
            std::thread::yield_now();
        }
    }

    fn run_ms(&mut self, millis: u64) {
        let until = self.now + Duration::from_millis(millis);
        while self.now < until {
            self.step();
        }
    }

    /// Within `millis`, the host has a link that is heard both ways.
    #[track_caller]
    fn assert_connects(&mut self, host: usize, millis: u64) {
        self.run_ms(millis);
        let now = Time::ZERO + self.now;
        let is_heard = |link: &Link| {
            link.stats().live_bytes_received > 0 && now.since(link.last_heard()) <= STEP * 15
        };
        assert_eq!(self.error, None);
        assert!(self.hosts[host].links.iter().any(is_heard) && self.client.maintain(now));
    }

    fn links(&self) -> Vec<usize> {
        self.hosts.iter().map(|host| host.links.len()).collect()
    }

    fn sockets(&mut self) -> Vec<&mut UdpSocket> {
        self.routes.parts().0.iter_mut().filter_map(route::Route::socket_mut).collect()
    }
}

#[test]
fn whichever_address_of_a_name_answers_is_found_within_two_seconds() {
    let lists = [vec![V4, V4], vec![V4, V6], vec![V6, V4], vec![V6, V6, V4, V6], vec![V4; 20]];
    for list in lists {
        for up in 0..list.len() {
            let mut world = World::new(list.iter().map(|it| Host::down(it).round_trip_ms(200)));
            world.hosts[up].is_up = true;
            world.assert_connects(up, 2000);
            world.run_ms(300);
            assert_eq!(world.sockets().len(), 1);
        }
    }
}

#[test]
fn a_first_address_that_answers_at_once_is_the_only_one_called() {
    let mut world = World::new([Host::up(V6), Host::up(V4)]);
    world.assert_connects(1, 5000);
    assert_eq!(world.hosts[0].datagrams, 0);
}

#[test]
fn addresses_that_all_answer_make_one_connection() {
    for first_ms in (140..=900).step_by(40) {
        for others_ms in [10, 150, 600] {
            let hosts = [(V4, first_ms), (V6, others_ms), (V4, others_ms)];
            let mut world = World::new(hosts.map(|(it, ms)| Host::up(it).round_trip_ms(ms)));
            world.run_ms(3000);
            assert_eq!(world.links().iter().sum::<usize>(), 1, "{first_ms}, {others_ms}");
        }
    }
}

#[test]
fn an_address_that_falls_silent_in_mid_handshake_is_left() {
    let mut world = World::new([Host::up(V4), Host::up(V6)]);
    world.run_ms(70);
    world.hosts[0].is_up = false;
    world.assert_connects(1, 1500);
    assert_eq!(world.links(), [0, 1]);
}

#[test]
fn a_reconnect_tries_every_address_too() {
    let mut world = World::new([Host::up(V4), Host::down(V6), Host::down(V4)]);
    world.assert_connects(0, 500);
    for (from, to) in [(0, 2), (2, 1), (1, 0)] {
        world.run_ms(6000);
        (world.hosts[from].is_up, world.hosts[to].is_up) = (false, true);
        world.assert_connects(to, 2000);
    }
}

#[test]
fn after_an_outage_a_nearer_address_does_not_take_the_client_from_its_relay() {
    for outage_ms in [700, 3000, 8000] {
        let mut world = World::new([Host::up(V4).round_trip_ms(250), Host::down(V6)]);
        world.assert_connects(0, 1500);
        world.hosts[0].is_up = false;
        world.run_ms(outage_ms);
        world.hosts.iter_mut().for_each(|host| host.is_up = true);
        world.assert_connects(0, 1500);
        assert_eq!(world.links()[1], 0);
    }
}

#[test]
fn another_relay_under_the_same_name_is_passed_over() {
    let mut world = World::new([Host::stranger(), Host::up(V4)]);
    world.assert_connects(1, 2000);

    let mut world = World::new([Host::up(V4), Host::stranger()]);
    world.assert_connects(0, 500);
    world.hosts[0].is_up = false;
    world.run_ms(8000);
    world.hosts[0].is_up = true;
    world.assert_connects(0, 2000);
}

#[test]
fn a_wrong_key_is_an_error_at_the_last_address_and_at_the_relays_own() {
    let mut world = World::new([Host::stranger(), Host::stranger()]);
    world.run_ms(1000);
    assert_eq!(world.error, Some(ConnectError::WrongKey(key(2).public_key())));

    let mut world = World::new([Host::up(V4), Host::down(V6)]);
    world.assert_connects(0, 500);
    (world.hosts[0].listener, world.hosts[0].links) = (Host::stranger().listener, Vec::new());
    world.run_ms(1000);
    assert_eq!(world.error, Some(ConnectError::WrongKey(key(2).public_key())));
}

#[test]
#[cfg(unix)]
fn a_socket_that_fails_for_good_is_replaced_and_the_link_goes_on() {
    use std::os::fd::OwnedFd;

    fn fail_every_call(socket: &mut UdpSocket) {
        *socket = OwnedFd::from(std::fs::File::open("/dev/null").unwrap()).into();
    }
    fn fail_to_send(socket: &mut UdpSocket) {
        let stream = std::net::TcpStream::from(OwnedFd::from(socket.try_clone().unwrap()));
        socket.connect(socket.local_addr().map(|it| ("127.0.0.1", it.port())).unwrap()).unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
    }
    fn hear_nothing(socket: &mut UdpSocket) {
        socket.connect(socket.local_addr().map(|it| ("127.0.0.1", it.port())).unwrap()).unwrap();
    }
    let faults =
        [(fail_every_call as fn(&mut UdpSocket), 600), (fail_to_send, 700), (hear_nothing, 3600)];
    for (fault, millis) in faults {
        let mut world = World::new([Host::up(V4)]);
        world.assert_connects(0, 500);
        for _ in 0..3 {
            fault(world.sockets().remove(0));
            // A client stops receiving at the first `None`.
            assert_eq!(world.routes.receive(world.now, &mut [0; MAX_DATAGRAM_BYTES]), None);
            world.assert_connects(0, millis);
        }
    }
}

#[test]
fn a_working_socket_is_kept_also_while_the_game_makes_no_call() {
    let mut world = World::new([Host::up(V4)]);
    let before = world.sockets()[0].local_addr().unwrap();
    world.run_ms(5000);
    for _ in 0..400 {
        world.now += STEP;
        world.hosts[0].step(Time::ZERO + world.now);
    }
    world.assert_connects(0, 5000);
    assert_eq!(world.sockets()[0].local_addr().unwrap(), before);
}

#[test]
fn after_a_long_silence_the_name_is_looked_up_again_and_no_call_waits_for_that() {
    let mut world = World::new([Host::up(V4)]);
    world.assert_connects(0, 500);
    world.hosts.push(Host::up(V6));
    let name = world.name.clone();
    let mut addresses = name.0.lock().unwrap();
    *addresses = vec![world.hosts[1].address()];
    world.lookups_hang = true;
    world.run_ms(10_000);
    assert!(!world.routes.parts().1.unwrap().is_running());

    world.hosts[0].is_up = false;
    world.run_ms(10_000);
    assert!(world.routes.parts().1.unwrap().is_running());
    drop(addresses);
    world.lookups_hang = false;
    world.assert_connects(1, 1500);
}

#[test]
fn a_lookup_that_fails_or_lacks_the_relay_does_not_lose_it() {
    let elsewhere = Host::down(V4);
    for found in [vec![], vec![elsewhere.address()]] {
        let mut world = World::new([Host::up(V4)]);
        world.assert_connects(0, 500);
        (*world.name.0.lock().unwrap(), world.hosts[0].is_up) = (found, false);
        world.run_ms(10_000);
        world.hosts[0].is_up = true;
        world.assert_connects(0, 1000);
    }
}

#[test]
fn beside_a_relay_on_loopback_players_reach_each_other_there_by_both_ip_versions() {
    for relay in [V4, V6].map(Host::up) {
        let [mut one, mut other] =
            [(); 2].map(|()| UdpTransport::connect(relay.address()).unwrap());
        let [from, to] = [&mut one, &mut other].map(|it| it.direct_addresses().unwrap());
        assert!(to.iter().all(|it| it.ip().is_loopback()) && to[0].is_ipv4() != to[1].is_ipv4());
        assert_eq!(other.direct_addresses().unwrap(), to);

        let mut buffer = [0; MAX_DATAGRAM_BYTES];
        one.send(b"request");
        relay.socket.set_nonblocking(false).unwrap();
        assert_eq!(relay.socket.recv_from(&mut buffer).unwrap(), (7, from[0]));
        for (from, to) in from.into_iter().zip(to) {
            one.send_to_player(to, b"knock");
            let arrival = (0..100_000).find_map(|_| other.receive_with_source(&mut buffer));
            assert_eq!(arrival, Some((5, Some(from))));
        }
    }
}
