//! Stands in for the relay of an offline game: it starts the match, publishes every input, and keeps
//! a board if the game has asked for one.

use std::collections::VecDeque;
use std::time::Duration;

use lockstep_core::{
    Anchor, CommandLimits, Frame, MAX_SLOTS, Rate, Slot, SlotInput, SlotSet, Status, Time,
};
use lockstep_proto::history::{BatchReader, BatchWriter, History, MAX_INPUT_BYTES};
use lockstep_proto::session::{Board, Entry, Request, SEAL_BYTES, SeatId, Stage};
use lockstep_proto::wire::{FeatureSets, Features, Rest, ToClient, ToRelay};
use lockstep_proto::{Action, DecodeError, Denial, DenialReason, MatchId, MatchInfo, Rules};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::Rng;

use crate::{Error, Options, Save};

#[derive(Debug)]
pub(crate) struct Offline {
    replies: VecDeque<Vec<u8>>,
    now: Time,
    rng: ChaCha20Rng,
    info: MatchInfo,
    /// The local slots. A match from a save may have others, which nobody plays.
    slots: SlotSet,
    board: Option<Board>,
    incoming: BatchReader,
    outgoing: BatchWriter,
    /// The first frame without local input.
    end: Frame,
}

impl Offline {
    pub(super) fn new(options: &Options, mut rng: ChaCha20Rng) -> Result<Self, Error> {
        let played = options.save.as_ref().and_then(Save::played);
        let (local, rules) = (options.local_players, rules_for(options)?);
        let own = played.map(|it| it.local).filter(|it| it.len() == local);
        let own = own.filter(|own| own.iter().all(|slot| slot.index() < rules.players()));
        let slots = own.unwrap_or_else(|| Slot::all(local).collect());
        let mut info = new_match(&mut rng, rules, options.settings.clone());
        info.seed = played.map_or(info.seed, |it| it.info.seed);

        let board = options.policy.map(|policy| {
            let mut board =
                Board::new(&info, policy, options.save.as_ref().map(|it| it.offer().origin));
            let data = options.player_data.clone().unwrap_or_default();
            (board.seats, board.host) = (vec![Entry::new(SeatId(0), slots, data)], Some(SeatId(0)));
            board
        });
        let mut offline = Self {
            replies: VecDeque::new(),
            now: Time::ZERO,
            rng,
            info,
            slots,
            board,
            incoming: BatchReader::new(0),
            outgoing: BatchWriter::new(0),
            end: Frame::ZERO,
        };
        offline.welcome();
        Ok(offline)
    }

    /// Replaces `out` by the next reply, and returns whether there was one.
    pub(super) fn next_message(&mut self, out: &mut Vec<u8>) -> bool {
        let Some(reply) = self.replies.pop_front() else { return false };
        *out = reply;
        true
    }

    pub(super) fn pass_time(&mut self, now: Time) {
        self.now = now;
        let now_ms = self.now_ms();
        if self.board.as_mut().is_some_and(|board| board.expire_pause(now_ms)) {
            self.send_board();
        }
    }

    pub(super) fn answer(&mut self, message: &ToRelay<'_>) {
        match (message, &mut self.board) {
            (ToRelay::Ready, None) => self.start_clock(Time::ZERO),
            // Every slot is local, so the two streams of batches are the same.
            (&ToRelay::Inputs { batch }, None) => self.reply(&ToClient::Inputs { batch }),
            (ToRelay::Inputs { batch }, Some(_)) => self.publish(batch.0),
            (ToRelay::Outcome { .. }, Some(board)) => {
                (board.stage, board.pause) = (Stage::Over, None);
                self.send_board();
            }
            (ToRelay::Request { request }, Some(_)) => {
                if let Ok(Some(request)) = Request::decode(request.0) {
                    self.grant(&request);
                }
            }
            _ => {}
        }
    }

    /// The client has checked the request against its copy of the board, and nobody else changes that.
    fn grant(&mut self, request: &Request<'_>) {
        let (own, now_ms) = (self.slots.first().unwrap_or_default(), self.now_ms());
        let Some(board) = &mut self.board else { return };
        match *request {
            Request::SetReady { is_ready, .. } => board.seats[0].is_ready = is_ready,
            Request::SetData { data } => board.seats[0].data = data.0.into(),
            Request::SetSettings { settings } => board.set_settings(settings.0),
            Request::Start if board.stage == Stage::Lobby => board.stage = Stage::Starting,
            Request::Pause => board.pause(own, self.end, now_ms),
            Request::Unpause => board.unpause(Some(own)),
            Request::Speed { percent } => board.set_speed(percent, self.end),
            Request::Rematch => board.stage = Stage::Succeeded,
            Request::Next => {
                self.info =
                    new_match(&mut self.rng, self.info.rules.clone(), board.settings.clone());
                *board = board.for_rematch(&self.info);
                return self.welcome();
            }
            Request::Swap { .. } => {
                let denial =
                    Denial::new(Action::SwapSlots, DenialReason::NotAllowed, "the game is offline");
                return self.reply(&ToClient::Denied { denial });
            }
            _ => return,
        }
        let may_start = board.stage == Stage::Starting
            || (board.stage == Stage::Lobby && board.starts_when_full());
        if !(may_start && board.seats[0].is_ready) {
            return self.send_board();
        }
        board.start(self.end);
        let countdown = Duration::from_millis(board.setup.policy.countdown_ms.unwrap_or(0).into());
        self.send_board();
        self.start_clock(self.now + countdown);
    }

    fn welcome(&mut self) {
        let (info, players) = (self.info.clone(), self.info.rules.players());
        self.end =
            self.board.as_ref().and_then(|it| it.setup.origin).map_or(Frame::ZERO, |it| it.frame);
        let mut history = History::starting_at(self.end, players);
        for empty in Slot::all(players).filter(|&slot| !self.slots.contains(slot)) {
            history.push(empty, &SlotInput::new(Status::Gone, &[]));
        }
        self.incoming = BatchReader::new(self.slots.len());
        self.outgoing = BatchWriter::after(history.tracks().iter().map(|track| track.last()));
        if self.board.is_some() {
            let features =
                FeatureSets { supported: Features::SUPPORTED, required: Features::BOARD };
            self.reply(&ToClient::Features { features });
        }
        self.reply(&ToClient::Welcome { info, slots: self.slots });
        self.send_board();
        self.reply(&ToClient::History { excerpt: Rest(&history.excerpt(self.end, Frame::MAX)) });
    }

    fn publish(&mut self, batch: &[u8]) {
        let Self { incoming, outgoing, slots, end, .. } = self;
        let outcome = incoming.read(batch, |index, input| {
            outgoing.push(slots.iter().nth(index).unwrap_or_default().index(), input);
            *end += u32::from(index == 0);
            Ok::<_, DecodeError>(())
        });
        outcome.expect("the client has written the batch");
        let mut batch = Vec::new();
        self.outgoing.finish(&mut batch);
        self.reply(&ToClient::Inputs { batch: Rest(&batch) });
    }

    fn start_clock(&mut self, at: Time) {
        self.reply(&ToClient::Clock { anchor: Anchor { frame: self.end, at } });
    }

    fn send_board(&mut self) {
        let now_ms = self.now_ms();
        let Some(board) = &mut self.board else { return };
        (board.issued_ms, board.seats[0].is_connected) = (now_ms, true);
        let sealed = [board.pack(), vec![0; SEAL_BYTES]].concat();
        self.reply(&ToClient::Board { sealed: Rest(&sealed) });
    }

    fn reply(&mut self, message: &ToClient<'_>) {
        self.replies.push_back(message.to_vec());
    }

    fn now_ms(&self) -> u64 {
        self.now.as_micros() / 1000
    }
}

fn new_match(rng: &mut ChaCha20Rng, rules: Rules, settings: Vec<u8>) -> MatchInfo {
    MatchInfo::new(MatchId(rng.next_u64().into()), rules, rng.next_u64(), settings)
}

fn rules_for(options: &Options) -> Result<Rules, Error> {
    let players = options.local_players;
    if !(1..=MAX_SLOTS).contains(&players) {
        return Err(Error::options(format!(
            "a match has from 1 to {MAX_SLOTS} players, not {players}"
        )));
    }
    // A game that will be taken online needs its slots from the start.
    let wished = options.wishes.players.filter(|_| options.policy.is_some()).unwrap_or(0);
    let usual_rate = options.wishes.pacing.unwrap_or_default().default_rate();
    let rate = options.wishes.sim_rate_hz.map_or(Ok(usual_rate), Rate::try_from);
    let mut rules = Rules::default();
    rules.players_per_session = (wished as usize).clamp(players, MAX_SLOTS) as u8;
    rules.sim_rate_hz = rate.map_err(Error::options)?;
    rules.min_sim_rate_hz = rules.sim_rate_hz;
    rules.input_delay_frames = 0;
    // Whatever some relay would take must work offline too.
    rules.max_input_bytes = MAX_INPUT_BYTES as u32;
    rules.commands.max_bytes = CommandLimits::MAX_BYTES;
    rules.commands.bytes_per_second = CommandLimits::MAX_BYTES;
    rules.commands.per_second = u32::MAX;
    // A replay holds the state of the save, and is read within this limit.
    let save_bytes = options.save.as_ref().map_or(0, |save| save.state().len());
    rules.max_snapshot_bytes =
        rules.max_snapshot_bytes.max(save_bytes.try_into().unwrap_or(u32::MAX));
    Ok(rules)
}
