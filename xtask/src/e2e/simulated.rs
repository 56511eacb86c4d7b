//! The same match on virtual time, where the testkit also checks every frame against its oracle.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use indicatif::ProgressBar;
use lockstep_client::Frame;
use lockstep_demo::{Bot, Flawed, Pilot};
use lockstep_server::Config;
use lockstep_testkit::{Sim, Turn};

use super::Args;
use super::report::{Report, Row, STALL_LIMIT};

pub(super) fn play(args: &Args, config: Config, progress: &ProgressBar) -> Result<Report> {
    let (clients, last_frame, rate) =
        (usize::from(args.clients), args.last_frame(), config.session.rules().sim_rate_hz);
    let mut report = Report::new(&config, last_frame);
    let mut pilots: Vec<_> = (0..clients).map(|index| Pilot::new(args.seed_of(index))).collect();
    let sent = Rc::new(RefCell::new(vec![0; clients]));
    let counts = Rc::clone(&sent);
    let script = move |turn: &mut Turn<'_, Flawed>| {
        let (slot, frame) = (turn.slot(), turn.frame());
        let pilot = &mut pilots[slot.index()];
        if let Some(command) = pilot.command(turn.game().arena(), slot, frame, rate)
            && frame + Bot::QUIET_FRAMES < last_frame
        {
            counts.borrow_mut()[slot.index()] += u32::from(turn.send_command(&command));
        }
        pilot.steer(turn.game().arena(), slot, frame)
    };
    let mut sim = Sim::new(args.seed, config, args.game_maker(), script);
    for _ in 0..clients {
        let peer = sim.join_with(args.conditions(), lockstep_demo::options());
        sim[peer].set_resyncs(false);
    }

    let slowest = |sim: &Sim<Flawed>| {
        sim.peers().map(|peer| sim[peer].client().confirmed_frame()).min().unwrap_or_default()
    };
    let mut confirmed = Frame::ZERO;
    while confirmed < last_frame
        && sim.run_until(STALL_LIMIT, |sim| slowest(sim) > confirmed).is_some()
    {
        confirmed = slowest(&sim);
        progress.set_position(confirmed.0.into());
    }

    for peer in sim.peers().map(|peer| &sim[peer]) {
        let events = peer.events().iter().map(|(_, event)| event);
        let sent = peer.client().slot().map_or(0, |slot| sent.borrow()[slot.index()]);
        let executed = peer.game().arena().players().iter().map(|player| player.commands).collect();
        report.add(Row::new(peer.client(), events, sent, executed));
    }
    let error = sim.peers().find_map(|peer| sim[peer].error().cloned());
    report.failure = error.map(Into::into).or_else(|| sim.check().err().map(Into::into));
    Ok(report)
}
