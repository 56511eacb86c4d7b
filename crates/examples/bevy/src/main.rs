//! A shooter for up to four. Start `lockstep-server`, then run `cargo run -- NAME [RELAY]` twice.

mod menu;
mod netcode;
mod rules;
#[cfg(test)]
mod tests;
mod view;

use bevy::prelude::*;

fn main() -> Result<AppExit> {
    let mut args = std::env::args().skip(1);
    let name = args.next().ok_or("usage: shooter NAME [RELAY]")?;
    let relay = args.next().unwrap_or_else(|| "127.0.0.1:7777".into());
    let window = Window { title: name.clone(), resolution: (800, 500).into(), ..default() };
    Ok(App::new()
        .add_plugins(DefaultPlugins.set(WindowPlugin { primary_window: Some(window), ..default() }))
        .add_plugins((netcode::plugin, rules::plugin, view::plugin, menu::plugin))
        .insert_resource(netcode::join(&relay, &name)?)
        .run())
}
