use std::sync::mpsc;
use std::time::Duration;

use lockstep_client::{Client, Event, Options};
use tug::{Grip, Tug, Yank};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (sender, typed) = mpsc::channel();
    std::thread::spawn(move || std::io::stdin().lines().try_for_each(|line| sender.send(line)));

    let options = Options::default().game_version(env!("CARGO_PKG_VERSION"));
    let mut client = Client::join("127.0.0.1:7777", "first-match", options)?;
    let (mut game, mut grip) = (Tug::default(), Grip::default());
    loop {
        for line in typed.try_iter() {
            match line?.trim() {
                "q" => return Ok(()),
                "y" => client.send_command(&Yank).unwrap_or_else(|error| eprintln!("{error}")),
                _ => grip.pulling = !grip.pulling,
            }
        }
        client.run_frames(&mut game, grip)?;
        for event in client.events() {
            match event {
                Event::Checksum { frame, checksum, .. } => {
                    println!("frame {frame}: {checksum}, rope at {}", game.rope);
                }
                event => println!("{event:?}"),
            }
        }
        std::thread::sleep(Duration::from_millis(16));
    }
}
