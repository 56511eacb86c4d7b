//! A relay and bots inside the demo's own process, which talk over loopback UDP like any others.

use std::net::Ipv4Addr;

use anyhow::Result;
use lockstep_client::{Entry, Event, Frame, InputSubstitution, Pacing, Phase};
use lockstep_demo::{Bot, Flawed};
use lockstep_server::{Config, Server, ServerThread, random_key};
use lockstep_testkit::ImpairedHandle;

use crate::connect::Network;

pub(super) const SESSION: &str = "demo";
/// After this long the relay substitutes a frozen bot's input, so that the others play on.
const GRACE_FRAMES: u32 = 12;
const BOT_NAMES: [&str; 7] = ["Amber", "Basil", "Coral", "Dune", "Ember", "Fern", "Gale"];

#[derive(Debug)]
pub(super) struct Host {
    server: ServerThread,
    bots: Vec<Bot>,
    /// Whether the first bot is not being called, as if its process hung.
    pub(super) is_frozen: bool,
}

impl Host {
    pub(super) fn start(players: u8, pacing: Pacing) -> Result<Self> {
        let mut config = Config::default();
        config.session.pacing = pacing;
        config.session.players_per_session = players;
        config.session.input_substitution = InputSubstitution::Neutral;
        config.session.input_substitution_grace_frames = GRACE_FRAMES;
        config.session.snapshot_late_join = true;
        let server =
            Server::bind((Ipv4Addr::LOCALHOST, 0).into(), config, &random_key()?)?.spawn()?;
        Ok(Self { server, bots: Vec::new(), is_frozen: false })
    }

    pub(super) fn address(&self) -> String {
        self.server.local_addr().to_string()
    }

    pub(super) fn add_bot(&mut self, network: Network, seed: u64) -> Result<ImpairedHandle> {
        let name = BOT_NAMES[self.bots.len() % BOT_NAMES.len()];
        let options = lockstep_demo::options().player_data(name);
        let (client, path) =
            network.connect(&self.address(), Entry::Join(SESSION), options, seed)?;
        self.bots.push(Bot::new(client, Flawed::default(), seed, Frame::MAX));
        Ok(path)
    }

    /// A bot's error is ignored. The player sees that bot leave, like any peer that drops out.
    pub(super) fn play(&mut self) {
        for bot in self.bots.iter_mut().skip(self.is_frozen.into()) {
            let _ = bot.play();
            while let Some(event) = bot.next_event() {
                // The bots are ready for a rematch once the player has called one.
                if matches!(event, Event::Joined { .. }) && bot.client().phase() == Phase::Lobby {
                    bot.client_mut().set_ready();
                }
            }
        }
    }
}
