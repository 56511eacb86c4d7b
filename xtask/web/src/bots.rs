//! Native bots that keep the demo's visitors company.

use std::net::SocketAddr;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::time::{Duration, Instant};

use lockstep_client::{Client, Event, Frame, Phase, Roster};
use lockstep_demo::{Bot, Flawed};

const MAX_BOTS: usize = 32;
const NAMES: [&str; 5] = ["Amber", "Basil", "Coral", "Dune", "Ember"];
const NAME_END: &str = " (bot)";
/// A bot leaves when no person has been connected for this long. That is enough for a reload.
const LONELINESS: Duration = Duration::from_secs(8);
const CALL_INTERVAL: Duration = Duration::from_millis(4);

struct Companion {
    bot: Bot,
    company_at: Instant,
}

/// Adds a bot to each session whose key is sent, until the sender is dropped.
pub fn spawn(relay: SocketAddr) -> SyncSender<String> {
    let (sender, keys) = mpsc::sync_channel(MAX_BOTS);
    std::thread::spawn(move || play(relay, &keys));
    sender
}

fn play(relay: SocketAddr, keys: &Receiver<String>) {
    let (mut companions, mut names) = (Vec::<Companion>::new(), NAMES.iter().cycle());
    loop {
        match (keys.try_recv(), companions.len() < MAX_BOTS) {
            (Err(TryRecvError::Disconnected), _) => return,
            (Ok(key), true) => {
                let name = names.next().map(|name| format!("{name}{NAME_END}")).unwrap_or_default();
                let client = Client::join(relay, &key, lockstep_demo::options().player_data(name));
                let bot =
                    |client| Bot::new(client, Flawed::default(), fastrand::u64(..), Frame::MAX);
                companions.extend(
                    client.map(|it| Companion { bot: bot(it), company_at: Instant::now() }),
                );
            }
            _ => {}
        }
        companions.retain_mut(Companion::step);
        std::thread::sleep(CALL_INTERVAL);
    }
}

impl Companion {
    /// Returns whether the bot is still there.
    fn step(&mut self) -> bool {
        let is_playing = self.bot.play().is_ok();
        while let Some(event) = self.bot.next_event() {
            let client = self.bot.client_mut();
            // A bot agrees to a rematch once somebody has called one.
            if matches!(event, Event::Joined { .. }) && client.phase() == Phase::Lobby {
                client.set_ready();
            }
        }
        let client = self.bot.client_mut();
        if let Some(roster) = client.roster().filter(has_person) {
            self.company_at = Instant::now();
            // A bot is host only when the first person has gone.
            let may_start = !roster.is_starting && roster.players.iter().all(|it| it.is_ready);
            if may_start && client.is_host() && client.phase() == Phase::Lobby {
                let _ = client.start_match();
            }
        } else if self.company_at.elapsed() > LONELINESS {
            client.leave();
        }
        is_playing && client.phase() != Phase::Ended
    }
}

fn has_person(roster: &Roster) -> bool {
    roster.players.iter().any(|it| it.is_connected && !it.data.ends_with(NAME_END.as_bytes()))
}
