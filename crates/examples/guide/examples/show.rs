use std::time::{Duration, Instant};

use lockstep_client::{Client, EffectStage, Error, Options, Smoother};
use tug::{Grip, Tug};

fn main() -> Result<(), Error> {
    let options = Options::default().game_version(env!("CARGO_PKG_VERSION"));
    let mut client = Client::join("127.0.0.1:7777", "first-match", options)?;
    let (mut game, mut smoother, mut drawn_at) =
        (Tug::default(), Smoother::default(), Instant::now());
    loop {
        let grip = Grip { pulling: game.rope.abs() > 100 };
        client.run_frames_with(&mut game, &[grip], |game, pass| {
            smoother.observe(pass, [("rope", [game.rope as f32])]);
        })?;
        for report in client.effects() {
            if report.is_new {
                println!("\nplayer {} grunts", report.effect.0);
            } else if report.stage == EffectStage::Cancelled {
                println!("\nplayer {} did not grunt after all", report.effect.0);
            }
        }
        smoother.update(&client, drawn_at.elapsed());
        drawn_at = Instant::now();
        if let Some([rope]) = smoother.get(&"rope") {
            let left = ((rope + 300.0) / 10.0) as usize;
            eprint!("\r{:-<61}", "-".repeat(left) + "O");
        }
        std::thread::sleep(Duration::from_millis(16));
    }
}
