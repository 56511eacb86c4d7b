//! What a client asks for on each new link: to join, to watch or to resume, and whether it is ready.

use super::refusals::{Asker, Refusals, Retry};
use lockstep_core::{Frame, Time};
use lockstep_proto::wire::{ClientId, Features, Need, Secret, ToRelay};
use lockstep_proto::{MatchId, Refusal};
use rand_chacha::rand_core::Rng;

use super::features::Negotiation;
use super::uplink::Uplink;
use crate::session::Session;
use crate::token::Forwarding;
use crate::{Entry, Error, Options, SeatToken};

/// How far a client has got in its match.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Position {
    pub(crate) id: MatchId,
    pub(crate) has_started: bool,
    /// It has got some of a match that has started.
    pub(crate) has_frames: bool,
    pub(crate) from: Frame,
    pub(crate) need: Need,
}

/// What the game has loaded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Loaded {
    Nothing,
    /// It was ready before it knew of any match.
    AnyMatch,
    Match(MatchId),
}

/// It has no `Debug`, which would show the key.
pub(crate) struct Admission {
    /// None if the client has only ever had a token.
    key: Option<String>,
    is_to_watch: bool,
    token: Option<SeatToken>,
    /// The token is from before the page was reloaded, so it may be of another relay or a past match.
    is_token_inherited: bool,
    client: ClientId,
    /// The match that the client was last let into.
    welcomed_to: Option<MatchId>,
    loaded: Loaded,
    pub(crate) refusals: Refusals,
    features: Negotiation,
}

impl Admission {
    pub(crate) fn new(
        entry: Entry<'_>,
        options: &Options,
        can_move: bool,
        rng: &mut impl Rng,
    ) -> Result<Self, Error> {
        let (key, token) = match entry {
            Entry::Join(key) => (Some(key.to_owned()), options.inherited_seat.clone()),
            Entry::Spectate(key) => (Some(key.to_owned()), None),
            Entry::Resume(token) => (None, Some(token.clone())),
            Entry::Offline => (None, None),
        };
        options.check(key.as_deref())?;
        let required = if options.policy.is_some() { Features::BOARD } else { Features::NONE };
        Ok(Self {
            is_token_inherited: key.is_some() && token.is_some(),
            key,
            is_to_watch: matches!(entry, Entry::Spectate(_)),
            token,
            client: ClientId(rng.next_u64()),
            welcomed_to: None,
            loaded: if options.wait_for_ready { Loaded::Nothing } else { Loaded::AnyMatch },
            refusals: Refusals::default(),
            features: Negotiation::new(required, can_move),
        })
    }

    pub(crate) fn is_to_watch(&self) -> bool {
        self.is_to_watch
    }

    pub(crate) fn client(&self) -> ClientId {
        self.client
    }

    pub(crate) fn token(&self) -> Option<&SeatToken> {
        self.token.as_ref()
    }

    pub(crate) fn features(&mut self) -> &mut Negotiation {
        &mut self.features
    }

    /// The relay has let the client in. If a lobby was lost, the game must load this match anew.
    pub(crate) fn welcome(&mut self, id: MatchId) {
        (self.welcomed_to, self.refusals) = (Some(id), Refusals::default());
        if matches!(self.loaded, Loaded::Match(loaded) if loaded != id) {
            self.loaded = Loaded::Nothing;
        }
    }

    /// Takes a new token, in place of any earlier one.
    pub(crate) fn keep(&mut self, uplink: &mut Uplink, token: SeatToken) {
        self.token = Some(token);
        self.say_if_ready(uplink);
    }

    /// Has the token lead where the client would now look for its session. Returns whether it has changed.
    pub(crate) fn keep_forwarding(&mut self, forwarding: Option<Forwarding>) -> bool {
        self.token
            .as_mut()
            .is_some_and(|it| std::mem::replace(&mut it.forwarding, forwarding) != it.forwarding)
    }

    pub(crate) fn set_ready(&mut self, uplink: &mut Uplink) {
        if self.loaded == Loaded::Nothing {
            self.loaded = self.welcomed_to.map_or(Loaded::AnyMatch, Loaded::Match);
        }
        self.say_if_ready(uplink);
    }

    pub(crate) fn set_ready_for_any_match(&mut self) {
        self.loaded = Loaded::AnyMatch;
    }

    pub(crate) fn set_unready(&mut self, uplink: &mut Uplink) {
        self.loaded = Loaded::Nothing;
        if self.token.is_some() && !self.features.has_board() {
            uplink.tell(&ToRelay::Loading);
        }
    }

    /// A match must not start before this client has the token that would get it back in.
    pub(crate) fn is_ready(&self, uplink: &Uplink) -> bool {
        self.loaded != Loaded::Nothing && (self.token.is_some() || uplink.online().is_none())
    }

    /// In a session with a board, readiness is a request like the others, and is not said here.
    pub(crate) fn say_if_ready(&self, uplink: &mut Uplink) {
        if self.is_ready(uplink) && !self.features.has_board() {
            uplink.tell(&ToRelay::Ready);
        }
    }

    /// Asks to join, watch or resume. `position` is none if the client has not been in the session.
    pub(crate) fn send(
        &mut self,
        uplink: &mut Uplink,
        options: &Options,
        session: &mut Session,
        position: Option<Position>,
    ) {
        let server_key = uplink.online().and_then(|online| online.server_key());
        self.token.take_if(|it| self.is_token_inherited && Some(it.server_key) != server_key);
        self.is_token_inherited &= self.token.is_some();
        uplink.queue(&ToRelay::Features { features: self.features.begin() });
        session.introduce(uplink, options, self.token.is_some());
        if let Some(online) = uplink.online_mut() {
            online.show_pledge(
                self.token.is_some(),
                self.is_holder(session, position.is_some_and(|it| it.has_frames)),
            );
        }
        let (from, need) = position.map_or((Frame::ZERO, Need::Quickest), |it| (it.from, it.need));
        let (key, game_version, client) =
            (self.key.as_deref().unwrap_or_default(), &options.game_version, self.client);
        let ticket = Secret(options.ticket.as_deref().unwrap_or_default().as_bytes());
        uplink.tell(&match &self.token {
            Some(token) => {
                // A new process stays one until it has seen the match start. That tells a restarted
                // relay that it has no lobby to go back to.
                let takes_over = position.is_none_or(|it| !it.has_started && self.is_new_process());
                ToRelay::Resume {
                    token: Secret(&token.bytes),
                    game_version,
                    client,
                    takes_over,
                    from,
                    need,
                }
            }
            None if self.is_to_watch => {
                let watching = position.filter(|it| it.has_started).map(|it| it.id);
                ToRelay::Spectate { key, game_version, ticket, watching, from, need }
            }
            None => {
                let local_players = options.local_players.try_into().unwrap_or(u8::MAX);
                let (wishes, settings) = (options.wishes, &options.settings);
                ToRelay::Join { key, game_version, ticket, client, local_players, wishes, settings }
            }
        });
        // A request to join may lead to another match than the one that the game has loaded.
        let may_load = match self.loaded {
            Loaded::Nothing => true,
            Loaded::AnyMatch => false,
            Loaded::Match(_) => self.token.is_none(),
        };
        if may_load && !self.is_to_watch {
            uplink.tell(&ToRelay::Loading);
        }
    }

    /// Whether the client could bring its session to a relay. A new process cannot until it has been given some.
    pub(crate) fn is_holder(&self, session: &Session, has_frames: bool) -> bool {
        let has_lobby = session.board().is_some_and(|it| !it.stage.has_started());
        has_frames || has_lobby || !self.is_new_process()
    }

    fn is_new_process(&self) -> bool {
        self.key.is_none() || self.is_token_inherited
    }

    /// Takes a refusal, and returns whether to ask again. That may be without the token, which is then given up.
    /// `has_started` is none if the client never got in.
    pub(crate) fn take_refusal(
        &mut self,
        now: Time,
        refusal: &Refusal,
        has_started: Option<bool>,
        has_standby: bool,
    ) -> bool {
        let asker = Asker {
            has_started,
            has_standby,
            is_to_watch: self.is_to_watch,
            is_token_inherited: self.is_token_inherited,
        };
        match self.refusals.note(now, refusal, asker) {
            Retry::AsBefore => true,
            Retry::ForNewSeat => self.key.is_some() && self.token.take().is_some(),
            Retry::No => false,
        }
    }
}
