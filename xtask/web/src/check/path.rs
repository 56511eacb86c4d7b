//! A bad network between a browser and a relay, beneath QUIC and TLS. It passes on the UDP and the TCP of one
//! loopback port.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use crate::site::{self, Task};

/// A full TCP segment's payload.
const SEGMENT_BYTES: usize = 1448;
const SEGMENTS_ON_THEIR_WAY: usize = 256;
const MAX_PACKET_BYTES: usize = 2048;

#[derive(Debug, Clone, Copy, Default)]
pub struct Weather {
    pub round_trip: Duration,
    /// Each way. TCP loses nothing that a program could see, so a segment of it comes a round trip late
    /// instead, and holds up those behind it.
    pub loss_percent: u8,
    pub drops_udp: bool,
}

#[derive(Debug)]
struct State {
    weather: Weather,
    rng: fastrand::Rng,
    bytes: u64,
}

#[derive(Debug, Clone)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no task panics with the lock")
    }

    /// Counts a packet, and returns the weather and whether the packet is lost.
    fn carry(&self, bytes: usize) -> (Weather, bool) {
        let state = &mut *self.lock();
        state.bytes += bytes as u64;
        (state.weather, state.rng.u8(..100) < state.weather.loss_percent)
    }

    /// Sends a UDP packet after the delay, or loses it.
    fn send_later(&self, socket: &Arc<UdpSocket>, packet: &[u8], to: SocketAddr) {
        let (weather, is_lost) = self.carry(packet.len());
        let (socket, packet) = (Arc::clone(socket), packet.to_vec());
        if is_lost || weather.drops_udp {
            return;
        }
        if weather.round_trip.is_zero() {
            let _ = socket.try_send_to(&packet, to);
            return;
        }
        tokio::spawn(async move {
            sleep(weather.round_trip / 2).await;
            socket.send_to(&packet, to).await
        });
    }
}

#[derive(Debug)]
pub struct Path {
    pub address: SocketAddr,
    shared: Shared,
    _tasks: [Task; 2],
}

impl Path {
    pub fn to(relay: SocketAddr, weather: Weather) -> Result<Self> {
        let bind = || {
            let tcp = site::listen((Ipv4Addr::LOCALHOST, 0).into())?;
            anyhow::Ok((bind_udp(tcp.local_addr()?.port())?, tcp))
        };
        let (udp, tcp) = (0..16).find_map(|_| bind().ok()).context("no port is free")?;
        let state = State { weather, rng: fastrand::Rng::with_seed(1), bytes: 0 };
        let (address, shared) = (tcp.local_addr()?, Shared(Arc::new(Mutex::new(state))));
        let tasks = [
            Task::spawn(pass_udp(udp, relay, shared.clone())),
            Task::spawn(pass_tcp(tcp, relay, shared.clone())),
        ];
        Ok(Self { address, shared, _tasks: tasks })
    }

    pub fn drop_udp(&self, drops: bool) {
        self.shared.lock().weather.drops_udp = drops;
    }

    /// The UDP and TCP payload that has entered it, from both ends.
    pub fn bytes(&self) -> u64 {
        self.shared.lock().bytes
    }
}

fn bind_udp(port: u16) -> Result<Arc<UdpSocket>> {
    let socket = std::net::UdpSocket::bind((Ipv4Addr::LOCALHOST, port))?;
    socket.set_nonblocking(true)?;
    Ok(Arc::new(socket.try_into()?))
}

/// Each of the browser's sockets gets one toward the relay, as behind a NAT.
async fn pass_udp(front: Arc<UdpSocket>, relay: SocketAddr, shared: Shared) -> Result<()> {
    let (mut flows, mut packet) = (HashMap::new(), [0; MAX_PACKET_BYTES]);
    loop {
        let (len, browser) = front.recv_from(&mut packet).await?;
        if let Entry::Vacant(flow) = flows.entry(browser) {
            let (back, front, shared) = (bind_udp(0)?, Arc::clone(&front), shared.clone());
            back.writable().await?;
            let reader = Arc::clone(&back);
            let answers = Task::spawn(async move {
                let mut packet = [0; MAX_PACKET_BYTES];
                while let Ok(len) = reader.recv(&mut packet).await {
                    shared.send_later(&front, &packet[..len], browser);
                }
            });
            flow.insert((back, answers));
        }
        shared.send_later(&flows[&browser].0, &packet[..len], relay);
    }
}

async fn pass_tcp(front: TcpListener, relay: SocketAddr, shared: Shared) -> Result<()> {
    let mut tasks = Vec::new();
    loop {
        let (browser, _) = front.accept().await?;
        let Ok(relay) = TcpStream::connect(relay).await else { continue };
        browser.set_nodelay(true).and(relay.set_nodelay(true))?;
        let ((from_browser, to_browser), (from_relay, to_relay)) =
            (browser.into_split(), relay.into_split());
        tasks.push(Task::spawn(copy_late(from_browser, to_relay, shared.clone())));
        tasks.push(Task::spawn(copy_late(from_relay, to_browser, shared.clone())));
    }
}

async fn copy_late(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, shared: Shared) {
    let (sender, mut segments) = mpsc::channel::<(Instant, Vec<u8>)>(SEGMENTS_ON_THEIR_WAY);
    let read = async move {
        let mut segment = [0; SEGMENT_BYTES];
        while let Ok(len @ 1..) = from.read(&mut segment).await {
            let (Weather { round_trip, .. }, is_lost) = shared.carry(len);
            let due = Instant::now() + round_trip / 2 + round_trip * u32::from(is_lost);
            if sender.send((due, segment[..len].into())).await.is_err() {
                break;
            }
        }
    };
    let write = async move {
        while let Some((due, segment)) = segments.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            to.write_all(&segment).await?;
        }
        to.shutdown().await
    };
    let _ = tokio::join!(read, write);
}
