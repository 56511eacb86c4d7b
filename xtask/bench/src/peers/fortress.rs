//! A Fortress Rollback peer. Its messages are encoded as its own UDP socket does.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use fortress_rollback::network::codec;
use fortress_rollback::{
    Config, DesyncDetection, FortressEvent, FortressRequest, Message, NonBlockingSocket,
    P2PSession, PlayerHandle, ProtocolConfig, SaveMode, SessionBuilder, SessionState,
};

use super::{CHECKSUM_INTERVAL_FRAMES, PREDICTION_WINDOW, Peer, Work};
use crate::game::{Input, Mix, Rules};
use crate::port::{Address, Port};
use crate::world::Setup;

impl<R: Rules> Config for Mix<R> {
    type Input = Input;
    type State = Self;
    type Address = Address;
}

impl NonBlockingSocket<Address> for Port {
    fn send_to(&mut self, message: &Message, to: &Address) {
        let write = |out: &mut Vec<u8>| _ = codec::encode_append(message, out).expect("it encodes");
        self.lock().outgoing.push(*to, write);
    }

    fn receive_all_messages(&mut self) -> Vec<(Address, Message)> {
        self.receive_all(|bytes| codec::decode_message(bytes).expect("no datagram is damaged").0)
    }
}

pub struct Player<R: Rules> {
    session: P2PSession<Mix<R>>,
    handle: PlayerHandle,
    game: Mix<R>,
    state: Vec<u8>,
    work: Work,
}

impl<R: Rules> Player<R> {
    pub fn new(setup: &Setup, address: Address, port: Port) -> Result<Self> {
        let origin = Instant::now();
        let protocol = ProtocolConfig {
            clock: Some(Arc::new(move || origin + instant::get())),
            ..ProtocolConfig::default()
        };
        let mut builder = SessionBuilder::new()
            .with_num_players(setup.players)?
            .with_fps(setup.rate_hz as usize)?
            .with_input_delay(setup.delay_frames.into())?
            .with_save_mode(if setup.saves_sparsely {
                SaveMode::Sparse
            } else {
                SaveMode::EveryFrame
            })
            .with_max_prediction_window(PREDICTION_WINDOW)
            .with_desync_detection_mode(DesyncDetection::On { interval: CHECKSUM_INTERVAL_FRAMES })
            .with_protocol_config(protocol)
            .add_local_player(address)?;
        for player in (0..setup.players).filter(|&player| player != address) {
            builder = builder.add_remote_player(player, player)?;
        }
        let (session, handle) = (builder.start_p2p_session(port)?, PlayerHandle::new(address));
        Ok(Self {
            session,
            handle,
            game: Mix::new(setup.players),
            state: Vec::new(),
            work: Work::default(),
        })
    }
}

impl<R: Rules> Peer for Player<R> {
    fn connect(&mut self) -> Result<bool> {
        self.session.poll_remote_clients();
        Ok(self.session.current_state() == SessionState::Running)
    }

    fn tick(&mut self, input: Input) -> Result<u32> {
        let (before, mut runs) = (self.session.current_frame(), 0);
        self.session.add_local_input(self.handle, input)?;
        for request in self.session.advance_frame()? {
            match request {
                FortressRequest::SaveGameState { cell, frame } => {
                    cell.save(frame, Some(self.game.clone()), Some(self.game.digest.into()));
                    self.work.saves += 1;
                }
                FortressRequest::LoadGameState { cell, .. } => {
                    self.game.clone_from(
                        &*cell.data().context("Fortress loads a state that it did not save")?,
                    );
                    self.work.loads += 1;
                }
                FortressRequest::AdvanceFrame { inputs } => {
                    self.game.run(inputs.iter().map(|input| input.0));
                    runs += 1;
                }
            }
        }
        for event in self.session.events() {
            match event {
                FortressEvent::DesyncDetected { .. } => bail!("Fortress has desynced"),
                FortressEvent::Disconnected { .. } => bail!("Fortress has lost a peer"),
                _ => {}
            }
        }
        let frames = (self.session.current_frame() - before) as u32;
        if frames > 0
            && (self.session.current_frame().as_i32() as u32)
                .is_multiple_of(CHECKSUM_INTERVAL_FRAMES)
        {
            self.game.checksum(&mut self.state);
        }
        self.work.resimulated_frames += u64::from(runs - frames);
        Ok(frames)
    }

    fn is_ahead(&self) -> bool {
        self.session.frames_ahead() > 0
    }

    fn work(&self) -> Work {
        self.work
    }
}
