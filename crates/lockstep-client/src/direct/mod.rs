//! Direct paths to the other players. They carry *hints*: copies of the inputs that each player has sent to
//! the relay. A hint only improves the engine's guess, and the relay's history still decides.

mod incoming;
mod outgoing;
mod path;
mod strain;

use std::net::SocketAddr;
use std::time::Duration;

use incoming::Incoming;
use lockstep_core::{EngineOptions, Frame, Prediction, Slot, SlotInput, SlotSet, Status, Time};
use lockstep_link::{DirectLink, Link};
use lockstep_proto::history::History;
use lockstep_proto::limits::MAX_DIRECT_PATHS;
use lockstep_proto::wire::{List, PathId, PathSecret, ToRelay};
use lockstep_proto::{DirectPath, Game, Rules, Runner};
pub(crate) use outgoing::Outgoing;
use path::Path;

use crate::connection::Uplink;
use crate::event::Events;
use crate::{Event, Transport};

/// What the relay says to open a path.
pub(crate) struct Invitation<'a> {
    pub(crate) id: PathId,
    pub(crate) slots: SlotSet,
    pub(crate) secret: PathSecret,
    pub(crate) addresses: List<'a, SocketAddr>,
}

/// A player's direct paths in one match. Each ends with the link to the relay on which it was opened.
#[derive(Debug)]
pub(crate) struct Paths {
    local: SlotSet,
    /// How the game guesses input. None if it does not.
    prediction: Option<Prediction>,
    paths: Vec<Path>,
    /// None until the transport has been asked for its addresses on the current link.
    is_offered: Option<bool>,
    outgoing: Outgoing,
    /// The slots whose paths have ended in distrust, on an earlier connection. They get no more paths in this match.
    distrusted: SlotSet,
    /// The slots to which the game has been told that a path is up.
    announced: SlotSet,
}

impl Paths {
    pub(crate) fn new(local: SlotSet, engine: &EngineOptions) -> Self {
        Self {
            local,
            prediction: (engine.max_prediction_frames > 0).then_some(engine.prediction),
            paths: Vec::new(),
            is_offered: None,
            outgoing: Outgoing::new(local.len()),
            distrusted: SlotSet::EMPTY,
            announced: SlotSet::EMPTY,
        }
    }

    /// Forgets every path, since the link or the match has ended.
    pub(crate) fn close_all(&mut self) {
        self.note_liars();
        self.paths.clear();
        (self.is_offered, self.outgoing) = (None, Outgoing::new(self.local.len()));
    }

    /// Asks the relay for paths: at first for all, and later again for those that have closed.
    pub(crate) fn ask(&mut self, now: Time, uplink: &mut Uplink, transport: &mut dyn Transport) {
        if self.is_offered.is_some() && !self.paths.iter().any(|path| path.is_retry_due(now)) {
            return;
        }
        let addresses = transport.direct_addresses();
        self.is_offered = Some(addresses.is_some());
        if let Some(addresses) = addresses {
            self.outgoing.set_up(transport.max_datagram_bytes(), self.prediction);
            uplink.tell(&ToRelay::OfferPaths { addresses: List::new(addresses, &mut Vec::new()) });
        }
        for path in self.paths.iter_mut().filter(|path| path.is_retry_due(now)) {
            uplink.tell(&path.retry());
        }
    }

    /// Starts to look for another player, in place of any earlier path to it.
    pub(crate) fn open(
        &mut self,
        uplink: &mut Uplink,
        rules: &Rules,
        history: &History,
        invitation: Invitation<'_>,
    ) {
        let Invitation { id, slots, secret, addresses } = invitation;
        let others = Slot::all(rules.players()).collect::<SlotSet>() - self.local - self.distrusted;
        let is_wanted =
            self.is_offered == Some(true) && !slots.is_empty() && (slots - others).is_empty();
        let Some(online) = uplink.online_mut().filter(|_| is_wanted) else { return };
        let is_first = self.local.first() < slots.first();
        let link = DirectLink::new(secret.0, is_first, addresses.iter(), online.entropy());
        if let Some(path) = self.paths.iter_mut().find(|path| path.slots() == slots) {
            path.start_again(id, link);
        } else if self.paths.len() < MAX_DIRECT_PATHS {
            let hints = Incoming::new(slots, rules, history, self.prediction.is_some());
            self.paths.push(Path::new(id, slots, link, hints));
        }
    }

    /// The connection of the player in `slot` has ended.
    pub(crate) fn close(&mut self, slot: Slot) {
        self.note_liars();
        self.paths.retain(|path| !path.slots().contains(slot));
    }

    /// The seat of these slots has been given up, so whoever takes them is another player.
    pub(crate) fn forget(&mut self, slots: SlotSet) {
        slots.iter().for_each(|slot| self.close(slot));
        self.distrusted = self.distrusted - slots;
    }

    /// Where to copy the inputs that go to the relay, if anyone may want them.
    pub(crate) fn outgoing(&mut self) -> Option<&mut Outgoing> {
        (self.is_offered == Some(true)).then_some(&mut self.outgoing)
    }

    /// Takes a datagram from another player.
    pub(crate) fn receive(&mut self, now: Time, from: SocketAddr, datagram: &[u8], rules: &Rules) {
        let id = DirectLink::id_of(datagram);
        if let Some(path) = self.paths.iter_mut().find(|path| path.link_id() == id) {
            path.receive(now, from, datagram, rules);
        }
    }

    /// Compares an input that the relay has published with its hint.
    pub(crate) fn check(&mut self, now: Time, slot: Slot, frame: Frame, input: &SlotInput) {
        if let Some(path) = self.paths.iter_mut().find(|path| path.slots().contains(slot)) {
            path.check(now, slot, frame, input);
        }
    }

    /// Closes the paths that are of no use, and tells the game what has changed.
    pub(crate) fn update(
        &mut self,
        now: Time,
        relay: Option<&Link>,
        history: &History,
        events: &mut Events,
    ) {
        for path in &mut self.paths {
            path.update(now, relay, history);
        }
        self.announce(events);
    }

    /// Tells the game of the paths that have opened or closed.
    pub(crate) fn announce(&mut self, events: &mut Events) {
        let open = self.slots_that_are(DirectPath::Open);
        for slot in ((open - self.announced) | (self.announced - open)).iter() {
            events.push(Event::DirectPathChanged { slot, path: self.state(slot) });
        }
        self.announced = open;
    }

    /// Sends the knocks and hints that are due. `buffer` holds one datagram at a time.
    pub(crate) fn transmit(
        &mut self,
        now: Time,
        transport: &mut dyn Transport,
        buffer: &mut Vec<u8>,
    ) {
        let is_new =
            !self.paths.is_empty() && self.outgoing.pack(self.paths.iter().any(Path::is_lossy));
        for path in &mut self.paths {
            path.transmit(now, &mut self.outgoing, is_new, transport, buffer);
        }
    }

    /// Gives the engine the hints that it does not have yet.
    pub(crate) fn feed<G: Game>(&self, runner: &mut Runner<G>, history: &History) {
        if !self.are_in_use() {
            return;
        }
        for path in self.paths.iter().filter(|path| path.is_of_use(history)) {
            for slot in path.slots().iter() {
                runner.hint(slot, |frame| path.hint(slot, frame));
            }
        }
    }

    /// The first frame on which `slot` has neither a published input nor a hint.
    pub(crate) fn end_of(&self, slot: Slot, history: &History) -> Frame {
        let path = self.path_to(slot).filter(|path| path.is_of_use(history));
        let mut end = history.track(slot).end();
        while path.is_some_and(|path| path.hint(slot, end).is_some()) {
            end += 1;
        }
        end
    }

    /// Whether the game may run frames on hints.
    pub(crate) fn are_in_use(&self) -> bool {
        self.prediction.is_some() && self.paths.iter().any(|path| path.state() == DirectPath::Open)
    }

    pub(crate) fn state(&self, slot: Slot) -> DirectPath {
        let without =
            if self.distrusted.contains(slot) { DirectPath::Distrusted } else { DirectPath::Off };
        self.path_to(slot).map_or(without, Path::state)
    }

    /// None unless the path to `slot` is open.
    pub(crate) fn round_trip(&self, slot: Slot) -> Option<Duration> {
        self.path_to(slot)?.round_trip()
    }

    /// The longest that an input takes to another player, if each of them gains by a path.
    pub(crate) fn longest_trip(&self, history: &History) -> Option<Duration> {
        let tracks = Slot::all(history.tracks().len()).zip(history.tracks());
        let mut others = tracks.filter(|(slot, track)| {
            !self.local.contains(*slot) && track.last().status() != Status::Gone
        });
        let longest = others.try_fold(None, |longest, (slot, _)| {
            Some(longest.max(Some(self.path_to(slot)?.useful_round_trip()?)))
        });
        Some(longest?? / 2)
    }

    fn note_liars(&mut self) {
        self.distrusted = self.distrusted | self.slots_that_are(DirectPath::Distrusted);
    }

    fn path_to(&self, slot: Slot) -> Option<&Path> {
        self.paths.iter().find(|path| path.slots().contains(slot))
    }

    fn slots_that_are(&self, state: DirectPath) -> SlotSet {
        let paths = self.paths.iter().filter(|path| path.state() == state);
        paths.fold(SlotSet::EMPTY, |all, path| all | path.slots())
    }
}
