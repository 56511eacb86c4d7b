//! The state as bytes.

use crate::prelude::*;
use crate::swarm::{self, FIRE, Ship, Swarm, THRUST};

/// Written by the first release of this crate, after the 100 frames of `played`.
const FIXTURE: &[u8] = include_bytes!("../fixtures/v1.world");

fn started(plugin: fn(&mut App)) -> WorldGame<Swarm> {
    let mut game = WorldGame::headless(plugin);
    game.start(&info());
    game
}

fn played() -> WorldGame<Swarm> {
    let mut game = started(swarm::dressed);
    advance(&mut game, &mut { Frame::ZERO }, &[FIRE | THRUST; 100]);
    game
}

fn differences(left: &WorldGame<Swarm>, right: &WorldGame<Swarm>) -> Vec<String> {
    let found = WorldGame::<Swarm>::differences(&bytes_of(left), &bytes_of(right));
    found.iter().map(ToString::to_string).collect()
}

#[test]
fn the_stored_world_is_read_and_is_what_a_match_still_gives() {
    let mut game = started(swarm::plugin);
    game.read_state(FIXTURE).unwrap();
    assert_eq!(bytes_of(&game), FIXTURE);
    assert_eq!(bytes_of(&played()), FIXTURE);
}

#[test]
fn a_difference_names_the_entity_the_component_and_the_field() {
    let (left, mut right) = (started(swarm::plugin), started(swarm::dressed));
    assert_eq!(differences(&left, &right), [""; 0]);
    let world = right.world_mut();
    let mut ships = world.query::<(Entity, &Ship)>();
    let (ship, _) = ships.iter(world).find(|(_, ship)| ship.0.index() == 1).unwrap();
    world.get_mut::<Transform>(ship).unwrap().translation.y = 0.5;
    world.get_mut::<Health>(ship).unwrap().points = 29;
    world.entity_mut(ship).despawn_children().remove::<Ship>();
    assert_eq!(
        differences(&left, &right),
        [
            "entity 4: spawned on frame 0 vs absent",
            "entity 3, Children: present vs absent",
            "entity 3, Health.points: 30 vs 29",
            "entity 4, Pod: present vs absent",
            "entity 3, Ship: present vs absent",
            "entity 3, Transform.translation[1]: 0.0 vs 0.5",
        ]
    );
}

#[test]
fn damaged_bytes_never_panic_and_an_error_leaves_the_state_as_it_was() {
    let (mut game, mut errors) = (played(), 0);
    let cut = (0..FIXTURE.len()).map(|len| FIXTURE[..len].to_vec());
    let flipped = (0..FIXTURE.len()).flat_map(|at| {
        [1, 2, 0xff]
            .map(|bits| [&FIXTURE[..at], &[FIXTURE[at] ^ bits], &FIXTURE[at + 1..]].concat())
    });
    for damaged in cut.chain(flipped) {
        assert!(!WorldGame::<Swarm>::differences(FIXTURE, &damaged).is_empty());
        if game.read_state(&damaged).is_ok() {
            game.read_state(FIXTURE).unwrap();
        } else {
            errors += 1;
        }
        assert_eq!(bytes_of(&game), FIXTURE);
    }
    assert!(errors > FIXTURE.len());
}

#[test]
fn a_state_of_another_game_or_release_is_refused_with_the_cause() {
    let error =
        |mut game: WorldGame<Swarm>, bytes: &[u8]| game.read_state(bytes).unwrap_err().to_string();
    assert!(error(started(|_| {}), FIXTURE).contains("\"ChasedBy\", which is not registered"));
    assert!(error(played(), &[&[2], &FIXTURE[1..]].concat()).contains("format version 2"));
}

#[test]
fn a_save_outlives_new_types_and_two_types_may_share_a_name() {
    #[derive(Component, Clone, PartialEq, Serialize, Deserialize)]
    struct Armour(u8);
    #[derive(Resource, Clone, Default, Serialize, Deserialize)]
    struct Weather(u8);
    let mut game = started(|app| {
        app.rollback_component::<Armour>()
            .rollback_resource::<Weather>()
            .init_resource::<Weather>();
        swarm::plugin(app);
    });
    game.read_state(FIXTURE).unwrap();
    assert!(game.world().contains_resource::<Weather>());

    #[derive(Component, Clone, PartialEq, Serialize, Deserialize)]
    struct Health(bool);
    sync_test(|app| {
        let spawn = |mut commands: Commands| _ = commands.spawn((unit(7), Health(true)));
        rules(app, nothing, spawn).rollback_component::<Health>()
    })
    .unwrap();
}
