//! A race of key presses, for a LAN party. One player runs `party host CODE`, and the others
//! `party join CODE HOST:7777`. Enter scores a point, and `q` quits. The host may quit like anyone else.

use std::error::Error;
use std::net::ToSocketAddrs;
use std::sync::mpsc;
use std::time::Duration;

use lockstep_client::{ByClone, Client, Event, Game, Options, Step};
use lockstep_server::{Config, Party};
use serde::{Deserialize, Serialize};

const SLOTS: usize = 8;
const USAGE: &str = "usage: party host CODE [ADDRESS], or party join CODE ADDRESS";

#[derive(Clone, Default, Serialize, Deserialize)]
struct Race {
    points: [u32; SLOTS],
}

impl Game for Race {
    type Input = ();
    type Command = ();
    type Rollback = ByClone;

    fn advance(&mut self, step: &Step<'_, Self>) {
        for (slot, ()) in step.commands() {
            self.points[slot.index()] += 1;
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let args = Vec::from_iter(std::env::args().skip(1));
    let find =
        |address: &str| address.to_socket_addrs()?.next().ok_or(Box::<dyn Error>::from(USAGE));
    let party = match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["host", code] => Party::host(find("0.0.0.0:7777")?, code, Config::default())?,
        ["host", code, address] => Party::host(find(address)?, code, Config::default())?,
        ["join", code, address] => Party::join(find(address)?, code, Config::default())?,
        _ => return Err(USAGE.into()),
    };
    // The client is dropped before the party, which then hands the match over.
    let options = Options::default().players(SLOTS).lobby(true).drop_in(true);
    let mut client = Client::join(party.address(), "race", options.server_key(party.public_key()))?;

    let (sender, typed) = mpsc::channel();
    std::thread::spawn(move || {
        let lines = std::io::stdin().lines().map_while(Result::ok);
        lines.chain(["q".into()]).try_for_each(|line| sender.send(line))
    });
    let (mut race, mut shown) = (Race::default(), None);
    loop {
        for line in typed.try_iter() {
            match line.trim() {
                "q" => return Ok(()),
                _ => client.send_command(&()).unwrap_or_else(|error| println!("{error}")),
            }
        }
        client.run_frames(&mut race, ())?;
        while let Some(event) = client.next_event() {
            match event {
                // The first player starts at once, and the others drop in.
                Event::RosterChanged if !client.is_running() => _ = client.start_match(),
                Event::RelayChanged { address, .. } => println!("the host is now {address}"),
                _ => {}
            }
        }
        if client.is_running() && shown.replace(race.points) != Some(race.points) {
            println!("points: {:?}", race.points);
        }
        std::thread::sleep(Duration::from_millis(16));
    }
}
