//! A tiny game, and a player of it on the real client.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use lockstep_client::{
    ByClone, Checksum, Client, Error, Event, Frame, Game, Options, Phase, Refusal, Step,
};
use lockstep_server::{Config, Rate};
use serde::{Deserialize, Serialize};

/// Only a test that has failed waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// A [`Sum`] with so many frames has an outcome. Only one that starts from a save gets there.
pub(crate) const LAST_SUM: u32 = 1_000_000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sum {
    pub(crate) frames: u32,
    pub(crate) hash: u64,
    #[serde(skip)]
    pub(crate) diverges_at: Option<Frame>,
    #[serde(skip)]
    pub(crate) panics_at: Option<Frame>,
}

impl Game for Sum {
    type Input = u8;
    type Command = ();
    type Rollback = ByClone;

    fn start(&mut self, info: &lockstep_client::MatchInfo) {
        self.hash = info.seed;
    }

    fn advance(&mut self, step: &Step<'_, Self>) {
        assert_ne!(Some(step.frame()), self.panics_at, "a planted panic");
        self.frames += 1;
        self.hash ^= u64::from(Some(step.frame()) == self.diverges_at);
        for &input in step.inputs() {
            self.hash = self.hash.wrapping_mul(31).wrapping_add(input.into());
        }
    }

    fn outcome(&self) -> Option<Vec<u8>> {
        (self.frames == LAST_SUM).then(|| self.hash.to_le_bytes().into())
    }
}

/// Matches that start at once and run fast.
pub(crate) fn quick_config() -> Config {
    let mut config = Config::default();
    config.session.start_delay_ms = 20;
    config.session.sim_rate_hz = Some(Rate::new(120));
    config.session.checksum_interval_frames = 10;
    config
}

pub(crate) struct Player {
    pub(crate) client: Client<Sum>,
    pub(crate) game: Sum,
    pub(crate) checksums: BTreeMap<Frame, Checksum>,
    pub(crate) events: Vec<Event>,
    pub(crate) refusal: Option<Refusal>,
}

impl Player {
    pub(crate) fn new(client: Result<Client<Sum>, Error>) -> Self {
        let (client, game) = (client.unwrap(), Sum::default());
        Self { client, game, checksums: BTreeMap::new(), events: Vec::new(), refusal: None }
    }

    pub(crate) fn join(relay: SocketAddr, key: &str) -> Self {
        Self::new(Client::join(relay, key, Options::default()))
    }

    pub(crate) fn pair(relay: SocketAddr, key: &str) -> [Self; 2] {
        [(); 2].map(|()| Self::join(relay, key))
    }

    pub(crate) fn step(&mut self) {
        let slot = self.client.slot().map_or(0, |slot| slot.index());
        let inputs =
            vec![(self.client.frame().0 as usize / 7 + slot) as u8; self.client.slots().len()];
        match self.client.run_frames_with(&mut self.game, &inputs, |_, _| {}) {
            Ok(_) => {}
            Err(Error::Refused(refusal)) => self.refusal = Some(refusal),
            Err(error) => panic!("{error}"),
        }
        for event in self.client.events() {
            match event {
                Event::Checksum { frame, checksum, .. } => {
                    _ = self.checksums.insert(frame, checksum)
                }
                event => self.events.push(event),
            }
        }
    }

    pub(crate) fn has_confirmed(&self, frame: u32) -> bool {
        assert_eq!(self.refusal, None);
        self.client.confirmed_frame() >= Frame(frame)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.client.phase() == Phase::Ended
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.client.match_info().is_some() || self.refusal.is_some()
    }
}

#[track_caller]
pub(crate) fn wait_until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Plays in real time until `is_done` holds for every player.
#[track_caller]
pub(crate) fn play_until(players: &mut [Player], is_done: impl Fn(&Player) -> bool) {
    wait_until(|| {
        players.iter_mut().for_each(Player::step);
        players.iter().all(&is_done)
    });
}

#[track_caller]
pub(crate) fn play_to(players: &mut [Player], frame: u32) {
    play_until(players, |player| player.has_confirmed(frame));
}

/// Plays another `frames`, leaves, and checks that the players agree on the last checksum.
#[track_caller]
pub(crate) fn finish(players: &mut [Player], frames: u32) {
    let last = (players[0].client.confirmed_frame().0 + frames).next_multiple_of(10);
    play_to(players, last);
    players.iter_mut().for_each(|player| player.client.leave());
    play_until(players, Player::has_ended);
    for player in &*players {
        assert_eq!(player.checksums[&Frame(last)], players[0].checksums[&Frame(last)]);
    }
}
