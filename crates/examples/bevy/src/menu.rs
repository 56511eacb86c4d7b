//! The words on the screen, from the lobby to the winner, and the key that leads on.

use bevy::input::common_conditions::input_just_pressed;
use bevy::prelude::*;
use bevy::text::TextBounds;
use lockstep_bevy::prelude::*;

use crate::netcode::Shooter;

#[derive(Component)]
struct Banner;

pub fn plugin(app: &mut App) {
    app.add_systems(Startup, |mut commands: Commands| {
        let text = (Text2d::default(), TextBounds::new_horizontal(700.0));
        commands.spawn((Banner, text, Transform::from_xyz(0.0, 100.0, 2.0)));
    });
    let go_on =
        go_on.run_if(resource_exists::<SessionRoster>).run_if(input_just_pressed(KeyCode::Enter));
    app.add_systems(Update, (go_on, write_banner));
}

fn go_on(
    phase: Res<State<SessionPhase>>,
    lobby: Res<SessionRoster>,
    mut session: ResMut<Session<Shooter>>,
) {
    let asked = match **phase {
        SessionPhase::Lobby if is_ready(&lobby) => session.start_match(),
        SessionPhase::Lobby | SessionPhase::Over => session.rematch(),
        _ => Ok(()),
    };
    asked.unwrap_or_else(|denial| warn!("{denial}"));
}

/// One player's rematch takes everyone to the lobby, where the others have yet to agree.
fn is_ready(lobby: &SessionRoster) -> bool {
    lobby.players.iter().any(|player| player.is_local && player.is_ready)
}

fn write_banner(
    phase: Res<State<SessionPhase>>,
    session: Res<Session<Shooter>>,
    lobby: Option<Res<SessionRoster>>,
    mut errors: MessageReader<SessionError>,
    mut banner: Single<&mut Text2d, With<Banner>>,
) {
    let players = lobby.iter().flat_map(|lobby| &lobby.players);
    let mut names = players.map(|it| (it.slot.index() as u8, String::from_utf8_lossy(&it.data)));
    let words = match (**phase, errors.read().last()) {
        (_, Some(SessionError(error))) => error.to_string(),
        (SessionPhase::Connecting | SessionPhase::Reconnecting, _) => "Connecting...".into(),
        (SessionPhase::Lobby, _) => {
            let names: Vec<_> = names.map(|(_, name)| name).collect();
            let hint = match (lobby.as_deref().is_some_and(is_ready), session.is_host()) {
                (false, _) => "Enter plays again",
                (true, true) => "Enter starts",
                (true, false) => "The host will start",
            };
            format!("In the lobby: {}\n{hint}. Arrows fly, and space fires.", names.join(", "))
        }
        (SessionPhase::Over, _) => {
            let winner = names.find(|(slot, _)| session.outcome() == Some(&[*slot]));
            let winner = winner.map_or("Nobody".into(), |(_, name)| name);
            format!("{winner} wins. Enter plays again.")
        }
        (SessionPhase::Ended, _) => return,
        _ => String::new(),
    };
    if banner.0 != words {
        banner.0 = words;
    }
}
