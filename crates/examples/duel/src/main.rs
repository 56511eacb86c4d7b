//! Plays a duel in a terminal, a line at a time. Start `lockstep-server`, then run
//! `cargo run -p duel -- NAME [RELAY]` twice.

use std::error::Error;
use std::sync::mpsc;
use std::time::Duration;

use duel::{Duel, Fire};
use lockstep_client::{Client, Event, Game, Phase};

const HELP: &str = "commands: ready, start, fire, say TEXT, pause (again to go on), rematch, quit";

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let name = args.next().ok_or("usage: duel NAME [RELAY]")?;
    let relay = args.next().unwrap_or_else(|| "127.0.0.1:7777".into());
    let mut client = Client::join(relay.as_str(), "duel", duel::options(&name))?;
    println!("{HELP}");

    let (sender, typed) = mpsc::channel();
    std::thread::spawn(move || {
        let lines = std::io::stdin().lines().map_while(Result::ok);
        lines.chain(["quit".into()]).try_for_each(|line| sender.send(line))
    });

    let (mut game, mut shown) = (Duel::default(), String::new());
    while client.phase() != Phase::Ended {
        for line in typed.try_iter() {
            obey(&mut client, line.trim()).unwrap_or_else(|error| println!("{error}"));
        }
        client.run_frames(&mut game, ())?;
        while let Some(event) = client.next_event() {
            announce(&client, event);
        }
        if let Some(status) = status(&client, &game).filter(|status| *status != shown) {
            println!("{status}");
            shown = status;
        }
        std::thread::sleep(Duration::from_millis(16));
    }
    Ok(())
}

fn obey(client: &mut Client<Duel>, line: &str) -> Result<(), Box<dyn Error>> {
    match line.split_once(' ').unwrap_or((line, "")) {
        ("ready", _) if client.phase() == Phase::Over => println!("wait for the next lobby"),
        ("ready", _) => client.set_ready(),
        ("start", _) => client.start_match()?,
        ("fire", _) => client.send_command(&Fire)?,
        ("say", text) => client.send_message(text)?,
        ("pause", _) if client.paused().is_some() => client.unpause()?,
        ("pause", _) => client.pause()?,
        ("rematch", _) => client.rematch()?,
        ("quit", _) => client.leave(),
        _ => println!("{HELP}"),
    }
    Ok(())
}

fn announce(client: &Client<Duel>, event: Event) {
    match event {
        Event::Message { from: Some(from), bytes, .. } => {
            println!("<{}> {}", name(client, from.index()), plain(&bytes));
        }
        Event::MatchEnded { outcome: Some(winner), .. } => {
            println!("{} wins. rematch or quit?", name(client, winner[0].into()));
        }
        Event::Denied { denial, .. } => println!("{denial}"),
        _ => {}
    }
}

/// The whole screen, as one line.
fn status(client: &Client<Duel>, game: &Duel) -> Option<String> {
    match client.phase() {
        Phase::Lobby => {
            let roster = client.roster()?;
            let players = roster.players.iter().map(|player| {
                let host = if roster.host == Some(player.slot) { "host, " } else { "" };
                let ready = if player.is_ready { "ready" } else { "not ready" };
                format!("{} ({host}{ready})", plain(&player.data))
            });
            Some(format!("lobby: {}", players.collect::<Vec<_>>().join(", ")))
        }
        Phase::Running if game.outcome().is_none() => {
            let [left, right] = game.score;
            let call = if game.may_fire() { "FIRE!" } else { "steady..." };
            Some(format!("{} {left}:{right} {}, {call}", name(client, 0), name(client, 1)))
        }
        Phase::Paused => Some(format!("{} has paused", name(client, client.paused()?.by.index()))),
        Phase::Reconnecting => Some("reconnecting...".into()),
        _ => None,
    }
}

fn name(client: &Client<Duel>, index: usize) -> String {
    let players = client.roster().map(|roster| roster.players).unwrap_or_default();
    let player = players.iter().find(|player| player.slot.index() == index);
    player.map_or_else(|| "nobody".into(), |player| plain(&player.data))
}

/// Another player's bytes as text, without the control characters that a terminal would obey.
fn plain(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace(char::is_control, "")
}
