//! The pair of run-ahead commands, as bare links to a real relay receive it.

use std::net::SocketAddr;
use std::time::SystemTime;

use lockstep_core::run_ahead::{RunAheadCommand, splice};
use lockstep_link::{Connector, Link};
use lockstep_proto::wire::{ClientId, PROTOCOL_VERSION, Report, Secret, ToClient, ToRelay, Wishes};
use lockstep_server::{Config, Pacing, Rate, Relay, SecretKey, Time};
use lockstep_tests::millis;

/// A player that reports one logic rate, and keeps the commands that it is sent.
struct Listener {
    address: SocketAddr,
    logic_rate_hz: u32,
    connector: Connector,
    link: Option<Link>,
    commands: Vec<RunAheadCommand>,
}

impl Listener {
    const RELAY: ([u8; 4], u16) = ([127, 0, 0, 1], 7777);

    fn new(number: u8, logic_rate_hz: u32) -> Self {
        let connector = Connector::new(Self::RELAY.into(), PROTOCOL_VERSION, None, [number; 32]);
        let address = ([127, 0, 0, 1], number.into()).into();
        Self { address, logic_rate_hz, connector, link: None, commands: Vec::new() }
    }

    fn poll_transmit(&mut self, now: Time, out: &mut Vec<u8>) -> Option<SocketAddr> {
        match &mut self.link {
            Some(link) => link.poll_transmit(now, out),
            None => self.connector.poll_transmit(now, out),
        }
    }

    fn receive(&mut self, now: Time, datagram: &[u8]) {
        let Some(link) = &mut self.link else {
            self.link = self.connector.receive(now, datagram).map(|outcome| outcome.unwrap().0);
            return self.join();
        };
        link.receive(now, Self::RELAY.into(), datagram);
        while let Some(message) = link.next_message().unwrap() {
            if let Some(ToClient::RunAhead { command }) = ToClient::decode(message).unwrap() {
                self.commands.push(command);
            }
        }
    }

    fn join(&mut self) {
        let Some(link) = &mut self.link else { return };
        let join = ToRelay::Join {
            key: "match",
            game_version: "",
            ticket: Secret(&[]),
            client: ClientId(self.address.port().into()),
            local_players: 1,
            wishes: Wishes::default(),
            settings: &[],
        };
        let logic_rate_hz = self.logic_rate_hz;
        let report = Report { logic_rate_hz, overloaded: logic_rate_hz < 70, ..Report::default() };
        for message in [join, ToRelay::Ready, ToRelay::Report { report }] {
            link.send(&message.to_vec());
        }
    }
}

#[test]
fn the_slowest_player_gets_a_copy_with_its_own_rate_under_the_same_id() {
    let mut config = Config::default();
    config.session.pacing = Pacing::RunAhead;
    config.session.players_per_session = 3;
    config.session.min_sim_rate_hz = Some(Rate::new(20));
    let key = SecretKey::from_secret([7; 32]);
    let mut relay = Relay::new(config, &key, SystemTime::UNIX_EPOCH, [8; 32]).unwrap();
    let mut players = [Listener::new(1, 70), Listener::new(2, 40), Listener::new(3, 70)];

    let mut datagram = Vec::new();
    for now in (0..5000).map(|ms| Time::ZERO + millis(ms)) {
        for player in &mut players {
            while player.poll_transmit(now, &mut datagram).is_some() {
                relay.handle_datagram(now, player.address, &datagram);
            }
        }
        while let Some(to) = relay.poll_transmit(now, &mut datagram) {
            players.iter_mut().find(|it| it.address == to).unwrap().receive(now, &datagram);
        }
    }

    let copies = players.each_ref().map(|player| *player.commands.last().unwrap());
    assert_eq!(copies.map(|copy| copy.rate.hz()), [36, 39, 36]);
    let shared = copies.map(|copy| (copy.id, copy.frame, copy.run_ahead_frames));
    assert_eq!(shared, [shared[0]; 3]);

    let sent = players[0].commands.len();
    let spliced = splice(players.map(|player| player.commands));
    assert_eq!((spliced.len(), spliced[sent - 1].rate.hz()), (sent, 36));
}
