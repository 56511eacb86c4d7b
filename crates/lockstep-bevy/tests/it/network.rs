//! Whole apps and a relay with a referee, on virtual time.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use bevy_time::{TimePlugin, TimeUpdateStrategy};
use lockstep_bevy::client::{Entry, Event, Transport};
use lockstep_server::{Config, MatchResult, Referee, Relay, SecretKey};

use crate::prelude::*;

/// The apps draw twice for each frame.
pub(crate) const TICK: Duration = Duration::from_micros(8333);
const ONE_WAY: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Wire {
    now: Duration,
    up: VecDeque<(Duration, Vec<u8>)>,
    down: VecDeque<(Duration, Vec<u8>)>,
}

struct Port(Arc<Mutex<Wire>>, u8);

impl Transport for Port {
    fn now(&self) -> Duration {
        self.0.lock().unwrap().now
    }

    fn send(&mut self, datagram: &[u8]) {
        let due = self.now() + ONE_WAY;
        self.0.lock().unwrap().up.push_back((due, datagram.into()));
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let now = self.now();
        let (_, datagram) = self.0.lock().unwrap().down.pop_front_if(|(due, _)| *due <= now)?;
        buffer[..datagram.len()].copy_from_slice(&datagram);
        Some(datagram.len())
    }

    fn entropy(&mut self) -> std::io::Result<[u8; 32]> {
        Ok([self.1; 32])
    }
}

/// Every message of one type that an app has had.
#[derive(Resource)]
pub(crate) struct Inbox<M: Message>(pub(crate) Vec<M>);

fn collect<M: Message>(app: &mut App) {
    let take =
        |mut new: ResMut<Messages<M>>, mut inbox: ResMut<Inbox<M>>| inbox.0.extend(new.drain());
    app.insert_resource(Inbox::<M>(Vec::new())).add_systems(Update, take);
}

pub(crate) struct Network<G: BevyGame> {
    pub(crate) apps: Vec<App>,
    pub(crate) results: Vec<MatchResult<WorldGame<G>>>,
    wires: Vec<Arc<Mutex<Wire>>>,
    relay: Relay,
    referee: Referee<WorldGame<G>>,
    now: Duration,
}

impl<G: BevyGame> Network<G> {
    /// Two apps with `rules`, and no session yet.
    pub(crate) fn new(plugin: fn() -> LockstepPlugin<G>, rules: fn(&mut App)) -> Self {
        let key = SecretKey::from_secret([7; 32]);
        let mut relay = Relay::new(Config::default(), &key, UNIX_EPOCH, [8; 32]).unwrap();
        relay.enable_events();
        let new_app = |_| {
            let mut app = App::new();
            app.add_plugins((TimePlugin, TransformPlugin, plugin(), rules));
            app.add_plugins((
                collect::<SessionEvent>,
                collect::<SessionError>,
                collect::<Effect<G>>,
            ));
            app.insert_resource(TimeUpdateStrategy::ManualDuration(TICK));
            app
        };
        let referee = Referee::new(move |_| Some(WorldGame::headless(rules)));
        let apps = (0..2).map(new_app).collect();
        Self { apps, results: Vec::new(), wires: Vec::new(), relay, referee, now: Duration::ZERO }
    }

    pub(crate) fn enter(&mut self, app: usize, entry: Entry<'_>, options: Options) {
        self.wires.push(Arc::new(Mutex::new(Wire { now: self.now, ..Wire::default() })));
        let port = Port(self.wires.last().unwrap().clone(), self.wires.len() as u8);
        let client = Client::with_transport(port, entry, options).unwrap();
        self.apps[app].insert_resource(Session::<G>::new(client));
    }

    /// Has each app join, in the slot of its index.
    pub(crate) fn gather(&mut self, key: &str, options: &Options) {
        for app in 0..self.apps.len() {
            self.enter(app, Entry::Join(key), options.clone());
            self.run(0.5);
        }
    }

    pub(crate) fn run(&mut self, seconds: f32) {
        (0..(seconds / TICK.as_secs_f32()) as u32).for_each(|_| self.tick());
    }

    pub(crate) fn tick(&mut self) {
        self.now += TICK;
        let (now, mut datagram) = (lockstep_server::Time::ZERO + self.now, Vec::new());
        for (port, wire) in self.wires.iter().enumerate() {
            let mut wire = wire.lock().unwrap();
            wire.now = self.now;
            while let Some((_, datagram)) = wire.up.pop_front_if(|(due, _)| *due <= self.now) {
                let from = SocketAddr::from((Ipv4Addr::LOCALHOST, port as u16 + 1));
                self.relay.handle_datagram(now, from, &datagram);
            }
        }
        while let Some(to) = self.relay.poll_transmit(now, &mut datagram) {
            let mut wire = self.wires[usize::from(to.port()) - 1].lock().unwrap();
            wire.down.push_back((self.now + ONE_WAY, datagram.clone()));
        }
        while let Some(event) = self.relay.next_event() {
            self.results
                .extend(self.referee.handle(&event, |ruling| ruling.apply(&mut self.relay)));
        }
        self.apps.iter_mut().for_each(App::update);
    }

    pub(crate) fn session(&mut self, app: usize) -> Mut<'_, Session<G>> {
        self.apps[app].world_mut().resource_mut()
    }

    pub(crate) fn hold(&mut self, app: usize, input: G::Input) {
        self.apps[app].world_mut().resource_mut::<LocalInputs<G>>().set(input);
    }

    pub(crate) fn get<R: Resource>(&self, app: usize) -> Option<&R> {
        self.apps[app].world().get_resource()
    }

    pub(crate) fn inbox<M: Message>(&self, app: usize) -> &[M] {
        &self.apps[app].world().resource::<Inbox<M>>().0
    }

    pub(crate) fn has_had(&self, app: usize, is_it: impl Fn(&Event) -> bool) -> bool {
        self.inbox::<SessionEvent>(app).iter().any(|event| is_it(event))
    }

    pub(crate) fn phase(&self, app: usize) -> SessionPhase {
        **self.apps[app].world().resource::<bevy_state::state::State<SessionPhase>>()
    }

    pub(crate) fn bytes(&mut self, app: usize) -> Vec<u8> {
        WorldGame::<G>::borrow(self.apps[app].world_mut(), |game| bytes_of(game))
    }
}
