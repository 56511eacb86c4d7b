//! A match without a dedicated server: every player's game runs a relay, and the host's is the one in use.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use lockstep_core::Time;
use lockstep_link::{MAX_DATAGRAM_BYTES, PublicKey, SecretKey};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;
use sha2::{Digest, Sha256};

use super::{Handle, Server, ServerError, ServerThread, key_file};
use crate::Config;
use crate::moves::{Line, ToPeer};
use crate::seal_key::SealKey;

/// How long a party that is dropped tries to hand its matches over. That leaves time to pass over a guest
/// who has just gone.
const HAND_OVER_TIME: Duration = Duration::from_secs(6);
const OFFER_INTERVAL: Duration = Duration::from_millis(100);
const MAX_PER_TURN: usize = 64;

/// One player's part in a match that is hosted by the players themselves, as at a LAN party. Give its
/// [`address`](Party::address) to the client.
///
/// The host's game runs the relay. Each guest's runs a standby, and the host picks one that it can reach.
/// Dropping the host's `Party` hands the match over to that guest, so drop the client first. If the host
/// crashes, the match moves as long as more than half of its players are left.
///
/// All give the same code, from which the relays' key is made. Whoever knows or guesses it can pose as
/// the relay.
#[derive(Debug)]
#[must_use = "dropping this stops the relay"]
pub struct Party {
    server: ServerThread,
    address: SocketAddr,
    public_key: PublicKey,
    /// Dropping it ends a guest's offers.
    _offers: Option<mpsc::Sender<()>>,
}

impl Party {
    /// Hosts a party at `address`, such as `0.0.0.0:7777`. Letter case and outer spaces in the `code` do not
    /// count.
    ///
    /// # Errors
    /// If the config is not valid, or the address cannot be used.
    pub fn host(address: SocketAddr, code: &str, config: Config) -> Result<Self, ServerError> {
        let key = key_of(code);
        let server = Server::bind(address, config, &key)?;
        server.handle().relay().enter_party();
        let (server, public_key) = (server.spawn()?, key.public_key());
        let mut address = server.local_addr();
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        Ok(Self { server, address, public_key, _offers: None })
    }

    /// Stands by for the party at `host`, on a port that the system picks. It does not wait for an answer.
    ///
    /// # Errors
    /// If the config is not valid, or the system gives no socket.
    pub fn join(host: SocketAddr, code: &str, config: Config) -> Result<Self, ServerError> {
        let own = match host.ip() {
            ip if ip.is_loopback() => ip,
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let mut party = Self::host((own, 0).into(), code, config)?;
        let port = party.server.local_addr().port();
        party._offers = Some(offer(UdpSocket::bind((own, 0))?, host, &key_of(code), port)?);
        party.address = host;
        Ok(party)
    }

    /// Where this player's client is to join.
    #[must_use]
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The key of the party's relays. A client that pins it fails at once if its code is wrong.
    #[must_use]
    pub fn public_key(&self) -> PublicKey {
        self.public_key
    }

    /// A way to watch this player's own relay.
    #[must_use]
    pub fn handle(&self) -> Handle {
        self.server.handle()
    }
}

/// It waits until the other players have moved on, which takes a few round trips, and at most 6 s.
impl Drop for Party {
    fn drop(&mut self) {
        let (relay, until) = (self.handle(), Instant::now() + HAND_OVER_TIME);
        relay.drain();
        while relay.sessions().iter().any(|it| it.connected_players > 0) && Instant::now() < until {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

fn key_of(code: &str) -> SecretKey {
    let hash =
        Sha256::new().chain_update("lockstep party").chain_update(code.trim().to_lowercase());
    SecretKey::from_secret(hash.finalize().into())
}

/// Keeps telling the `host` of the relay on `port`, until the result is dropped. It does so from another
/// socket, so that a firewall which would keep the other players out keeps the host out too.
fn offer(
    socket: UdpSocket,
    host: SocketAddr,
    key: &SecretKey,
    port: u16,
) -> Result<mpsc::Sender<()>, ServerError> {
    socket.set_nonblocking(true)?;
    let (public_key, seal, start) = (key.public_key(), SealKey::new(key), Instant::now());
    let mut rng = ChaCha20Rng::from_seed(key_file::random_bytes()?);
    let (stop, stopped) = mpsc::channel();
    let (mut line, mut buffer, mut out) = (Line::new(host), [0; MAX_DATAGRAM_BYTES], Vec::new());
    let mut turn = move || -> io::Result<()> {
        let now = Time::ZERO + start.elapsed();
        for _ in 0..MAX_PER_TURN {
            let Ok(len) = socket.recv(&mut buffer) else { break };
            line.receive(now, &buffer[..len]);
        }
        line.maintain(now, public_key, &mut rng);
        line.send(&ToPeer::Offer { port }, &seal);
        while let Some(to) = line.poll_transmit(now, &mut out) {
            socket.send_to(&out, to)?;
        }
        Ok(())
    };
    thread::Builder::new().name("lockstep-party".into()).spawn(move || {
        // An error is a lost datagram.
        let _ = turn();
        while stopped.recv_timeout(OFFER_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let _ = turn();
        }
    })?;
    Ok(stop)
}
