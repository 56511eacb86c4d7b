//! A transport of one's own. A platform's networking library usually comes down to two queues of
//! packets, so this puts a client on such a pair. Start `lockstep-server`, then run this.

use std::error::Error;
use std::io;
use std::net::UdpSocket;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use lockstep_client::{
    ByClone, Client, Entry, Frame, Game, MAX_DATAGRAM_BYTES, Options, Step, Transport,
};
use serde::{Deserialize, Serialize};

const MAX_QUEUED_PACKETS: usize = 256;

struct Queues {
    origin: Instant,
    outgoing: SyncSender<Vec<u8>>,
    incoming: Receiver<Vec<u8>>,
}

/// Encryption, ordering and resending all happen above this, so it may lose what it cannot carry.
impl Transport for Queues {
    fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    fn send(&mut self, datagram: &[u8]) {
        let _ = self.outgoing.try_send(datagram.into());
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let packet = self.incoming.try_iter().find(|packet| packet.len() <= buffer.len())?;
        buffer[..packet.len()].copy_from_slice(&packet);
        Some(packet.len())
    }
}

/// Stands in for the platform: two threads carry the packets to a relay on this machine and back.
fn connect(relay: &str) -> io::Result<Queues> {
    let (outgoing, to_relay) = sync_channel::<Vec<u8>>(MAX_QUEUED_PACKETS);
    let (from_relay, incoming) = sync_channel(MAX_QUEUED_PACKETS);
    let reader = UdpSocket::bind("127.0.0.1:0")?;
    reader.connect(relay)?;
    let writer = reader.try_clone()?;
    thread::spawn(move || to_relay.iter().for_each(|packet| drop(writer.send(&packet))));
    thread::spawn(move || {
        let mut buffer = [0; MAX_DATAGRAM_BYTES];
        while let Ok(len) = reader.recv(&mut buffer)
            && from_relay.send(buffer[..len].to_vec()).is_ok()
        {}
    });
    Ok(Queues { origin: Instant::now(), outgoing, incoming })
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Counter(u64);

impl Game for Counter {
    type Input = u8;
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        self.0 += step.inputs().iter().map(|&input| u64::from(input)).sum::<u64>();
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let (transport, options) = (connect("127.0.0.1:7777")?, Options::default().players(1));
    let mut client = Client::with_transport(transport, Entry::Join("transport"), options)?;
    let mut game = Counter::default();
    while client.confirmed_frame() < Frame(180) {
        client.run_frames(&mut game, 1)?;
        client.events().for_each(|event| println!("{event:?}"));
        thread::sleep(Duration::from_millis(16));
    }
    Ok(())
}
