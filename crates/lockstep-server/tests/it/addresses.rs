//! Real clients and a real relay, with several addresses between them. Only on Linux is all of
//! 127.0.0.0/8 the machine's.

use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lockstep_client::{Client, Entry, Error, Event, Options, Transport, UdpTransport};
use lockstep_server::{SecretKey, Server, ServerThread};

use crate::player::{Player, Sum, finish, play_to, quick_config, wait_until};

fn key(seed: u8) -> SecretKey {
    SecretKey::from_secret([seed; 32])
}

fn relay_with(key: &SecretKey, address: &str) -> ServerThread {
    Server::bind(address.parse().unwrap(), quick_config(), key).unwrap().spawn().unwrap()
}

fn relay(address: &str) -> ServerThread {
    relay_with(&key(1), address)
}

/// An address at which nothing answers, for as long as the socket is kept.
fn silent() -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

fn at(ip: &str, relay: &ServerThread) -> SocketAddr {
    SocketAddr::new(ip.parse().unwrap(), relay.local_addr().port())
}

fn join(addresses: &[SocketAddr]) -> Player {
    Player::new(Client::join(addresses, "arena", Options::default()))
}

fn join_over(transport: impl Transport + 'static) -> Player {
    Player::new(Client::with_transport(transport, Entry::Join("arena"), Options::default()))
}

fn joins(player: &Player) -> usize {
    player.events.iter().filter(|it| matches!(it, Event::Joined { .. })).count()
}

/// Fails the test on a datagram from any address but the one that it calls, which a NAT would drop.
struct Strict(UdpSocket, SocketAddr, Instant);

impl Transport for Strict {
    fn now(&self) -> Duration {
        self.2.elapsed()
    }

    fn send(&mut self, datagram: &[u8]) {
        self.0.send_to(datagram, self.1).unwrap();
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let (len, from) = self.0.recv_from(buffer).ok()?;
        assert_eq!(from, self.1);
        Some(len)
    }
}

#[derive(Clone)]
struct Name(Arc<Mutex<SocketAddr>>);

impl ToSocketAddrs for Name {
    type Iter = std::option::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> std::io::Result<Self::Iter> {
        self.0.lock().unwrap().to_socket_addrs()
    }
}

#[test]
fn a_relay_on_a_wildcard_address_answers_from_the_one_that_was_called() {
    for (wildcard, called) in [("0.0.0.0:0", "127.0.0.3"), ("[::]:0", "::1")] {
        let relay = relay(wildcard);
        let mut players = ["127.0.0.2", called].map(|ip| {
            let socket = UdpSocket::bind((if ip == "::1" { ip } else { "127.0.0.1" }, 0)).unwrap();
            socket.set_nonblocking(true).unwrap();
            join_over(Strict(socket, at(ip, &relay), Instant::now()))
        });
        finish(&mut players, 30);
    }
}

#[test]
fn a_match_is_played_at_a_names_second_address_or_at_its_ipv6_one() {
    let (_socket, silent) = silent();
    for address in ["127.0.0.1:0", "[::1]:0"] {
        let relay = relay(address);
        let relay = relay.local_addr();
        finish(&mut [join(&[silent, relay]), join(&[relay, silent])], 30);
    }
}

#[test]
fn a_client_takes_one_seat_when_several_addresses_answer() {
    let relay = Server::bind("[::]:0".parse().unwrap(), quick_config(), &key(1)).unwrap();
    let port = relay.local_addr().port();
    let addresses = ["127.0.0.1", "::1", "127.0.0.2"].map(|ip| (ip.parse().unwrap(), port));
    let addresses = addresses.map(|(ip, port)| SocketAddr::new(ip, port));
    // The relay is late, so it finds requests at every address.
    let mut first = join(&addresses);
    wait_until(|| {
        first.step();
        first.client.monitor().network.datagrams_sent >= 4
    });
    let relay = relay.spawn().unwrap();
    let mut players = [first, join(&addresses)];
    play_to(&mut players, 30);
    assert_eq!(players.each_ref().map(joins), [1, 1]);
    assert_eq!(relay.handle().sessions().iter().map(|it| it.players).collect::<Vec<_>>(), [2]);
}

#[test]
fn a_pinned_key_picks_the_address_and_is_named_if_no_other_answers() {
    let (stranger, relay) = (relay_with(&key(2), "127.0.0.1:0"), relay("127.0.0.1:0"));
    let options = || Options::default().server_key(key(1).public_key());
    let both = [stranger.local_addr(), relay.local_addr()];
    finish(&mut [(); 2].map(|()| Player::new(Client::join(&both[..], "arena", options()))), 30);

    let (_socket, silent) = silent();
    let options = options().connect_timeout(Duration::from_secs(3));
    let mut client = Client::<Sum>::join(&[both[0], silent][..], "arena", options).unwrap();
    wait_until(|| client.poll().is_err());
    assert!(matches!(client.poll(), Err(Error::WrongServerKey(it)) if it == key(2).public_key()));
}

#[test]
fn a_match_follows_its_relays_name_to_a_new_address() {
    let first = relay("127.0.0.1:0");
    let name = Name(Arc::new(Mutex::new(first.local_addr())));
    let mut players =
        [(); 2].map(|()| join_over(UdpTransport::connect_by_name(name.clone()).unwrap()));
    play_to(&mut players, 30);

    let second = relay("[::1]:0");
    *name.0.lock().unwrap() = second.local_addr();
    drop(first);
    finish(&mut players, 60);
    assert_eq!(second.handle().stats().matches_recovered, 1);
}

#[test]
fn a_player_whose_socket_is_shut_down_keeps_its_seat() {
    use nix::sys::socket::{Shutdown, SockaddrIn, getsockname, shutdown};

    // Before the relay takes the address, a datagram there shows the port of the client's socket.
    let (socket, address) = silent();
    let mut transport = UdpTransport::connect(address).unwrap();
    transport.send(&[]);
    let port = socket.recv_from(&mut []).unwrap().1.port();
    drop(socket);
    let _relay = relay(&address.to_string());
    let mut players = [join_over(transport), join(&[address])];
    play_to(&mut players, 30);

    let own = SockaddrIn::new(0, 0, 0, 0, port);
    let socket = (0..1024).find(|&it| getsockname::<SockaddrIn>(it) == Ok(own)).unwrap();
    // Linux reports that the socket is not connected, and shuts it down all the same.
    let _ = shutdown(socket, Shutdown::Both);
    finish(&mut players, 120);
    assert_eq!(joins(&players[0]), 1);
}
