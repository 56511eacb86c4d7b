//! Reads arbitrary bytes as the state of a Bevy world, which has one of each kind of column.

#![no_main]

use std::cell::RefCell;

use bevy_app::App;
use bevy_ecs::entity::MapEntities;
use bevy_ecs::prelude::*;
use libfuzzer_sys::fuzz_target;
use lockstep_bevy::prelude::*;
use lockstep_client::{Game, MatchId, MatchInfo, Rules, State};
use serde::{Deserialize, Serialize};

struct Tree;

impl BevyGame for Tree {
    type Input = ();
    type Command = ();
    type Effect = ();
}

#[derive(Component, Clone, PartialEq, Serialize, Deserialize)]
#[require(Rollback)]
struct Twig(u8, #[entities] Option<Entity>);

#[derive(Resource, Clone, Serialize, Deserialize)]
struct Season(String);

#[derive(Message, Clone, MapEntities, Serialize, Deserialize)]
struct Fell(#[entities] Entity);

fn plugin(app: &mut App) {
    app.add_plugins(LockstepPlugin::<Tree>::default())
        .rollback_component::<Twig>()
        .rollback_resource::<Season>()
        .rollback_message::<Fell>()
        .add_systems(StartMatch, plant);
}

fn plant(mut commands: Commands, mut falls: MessageWriter<Fell>) {
    let trunk = commands.spawn(Twig(1, None)).id();
    let twig = commands.spawn((Twig(2, Some(trunk)), ChildOf(trunk))).id();
    commands.spawn((Twig(3, Some(twig)), ChildOf(twig)));
    commands.insert_resource(Season("spring".into()));
    falls.write(Fell(twig));
}

fn bytes_of(game: &WorldGame<Tree>) -> Vec<u8> {
    let mut bytes = Vec::new();
    game.write_state(&mut bytes);
    bytes
}

thread_local! {
    /// A game, and its first state.
    static GAME: RefCell<(WorldGame<Tree>, Vec<u8>)> = {
        let mut game = WorldGame::headless(plugin);
        game.start(&MatchInfo::new(MatchId(1), Rules::default(), 2, Vec::new()));
        let first = bytes_of(&game);
        RefCell::new((game, first))
    };
}

// The input is read as it is, and as changes to the first state.
fuzz_target!(|input: &[u8]| GAME.with_borrow_mut(|(game, first)| {
    let mut changed = first.clone();
    for &[at, byte] in input.as_chunks().0 {
        changed[usize::from(at) % first.len()] = byte;
    }
    for bytes in [input, &changed] {
        _ = WorldGame::<Tree>::compare(first, bytes).to_string();
        if game.read_state(bytes).is_ok() {
            bytes_of(game);
            game.read_state(first).unwrap();
        }
        assert_eq!(bytes_of(game), *first);
    }
}));
