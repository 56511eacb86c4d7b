use bevy::prelude::*;
use lockstep_bevy::prelude::*;

use crate::rules::{Bullet, Hit, Keys, Ship};

pub struct Shooter;

impl BevyGame for Shooter {
    type Input = Keys;
    type Command = ();
    type Effect = Hit;
}

pub fn plugin(app: &mut App) {
    app.add_plugins(LockstepPlugin::<Shooter>::default())
        .rollback_component::<Transform>()
        .rollback_component::<Ship>()
        .rollback_component::<Bullet>()
        .add_systems(ReadInputs, send_keys);
}

pub fn join(relay: &str, name: &str) -> Result<Session<Shooter>> {
    let options = Options::default().players(4).player_data(name).lobby(true).rematch(true);
    Ok(Session::new(Client::join(relay, "shooter", options)?))
}

fn send_keys(keyboard: Res<ButtonInput<KeyCode>>, mut inputs: ResMut<LocalInputs<Shooter>>) {
    inputs.set(Keys::held(&keyboard));
}
