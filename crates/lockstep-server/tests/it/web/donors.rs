//! Who is asked for a snapshot.

use lockstep_client::{ByClone, Checksum, Frame, Game, MatchInfo, Step};
use serde::{Deserialize, Serialize};

use super::*;

const STATE_BYTES: u64 = 200_000;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Noise(Vec<u64>);

impl Game for Noise {
    type Input = ();
    type Command = ();
    type Rollback = ByClone;

    fn start(&mut self, _: &MatchInfo) {
        self.0 = (0..STATE_BYTES / 8).map(|at| Checksum::of(&at.to_le_bytes()).0).collect();
    }

    fn advance(&mut self, _: &Step<'_, Self>) {}
}

#[test]
fn a_native_player_is_asked_before_a_browser_that_is_nearer() {
    let mut config = quick_config();
    (config.session.snapshot_late_join, config.session.history_limit_frames) = (true, 20);
    let (server, web) = serve(config, WebOptions::default());
    let (udp, options) = (server.local_addr(), Options::default);
    let browser = open(Carrier::WebSocket, web, &[]).unwrap();
    let clients = [
        Client::join(udp, "key", options()),
        Client::with_transport(browser, Entry::Join("key"), options()),
    ];
    let mut members = Vec::from(clients.map(|client| (client.unwrap(), Noise::default())));
    let play_to = |members: &mut [(Client<Noise>, Noise)], frame| {
        let mut turns = 0..;
        wait_until(|| {
            // The native player is called less often, which makes its round trip the longer one.
            let skipped = usize::from(turns.next().unwrap() % 10 > 0);
            for (client, game) in &mut members[skipped..] {
                client.run_frames(game, ()).unwrap();
            }
            members.iter().all(|(client, _)| client.confirmed_frame() >= Frame(frame))
        });
    };
    play_to(&mut members, 200);
    members.push((Client::spectate(udp, "key", options()).unwrap(), Noise::default()));
    play_to(&mut members, 210);

    let received = |carrier| server.handle().stats().carriers[&carrier].bytes_received;
    assert!(received(Carrier::Udp) > STATE_BYTES && received(Carrier::WebSocket) < STATE_BYTES);
}
