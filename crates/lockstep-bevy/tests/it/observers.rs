//! Observers also run while a state is loaded or cleared away, and must do no harm there.

use bevy_ecs::entity_disabling::Disabled;

use crate::prelude::*;

#[derive(Resource, Clone, Default, Serialize, Deserialize)]
struct Score(u32);

/// A unit and the score exist only from the first frame with input 1.
fn wave(app: &mut App) -> &mut App {
    fn send_wave(mut commands: Commands) {
        commands.insert_resource(Score(0));
        commands.spawn(unit(1));
    }
    rules(app, nothing, send_wave.run_if(on(1))).rollback_resource::<Score>()
}

#[test]
fn one_that_needs_a_resource_of_the_match_lets_the_next_match_start() {
    let mut rig = Rig::new(|app| {
        wave(app)
            .add_observer(|_: lifecycle!(Despawn, Health), mut score: ResMut<Score>| score.0 += 1)
    });
    let blank = rig.bytes();
    rig.play(&[1]);
    rig.call(|game, _| game.start(&info()));
    assert_eq!(rig.bytes(), blank);
    assert_eq!(rig.world().query::<&Disabled>().iter(rig.app.world()).count(), 0);
}

#[test]
fn a_late_joiners_observer_finds_the_resources() {
    fn dress(add: lifecycle!(Add, Health), mut commands: Commands, mut score: ResMut<Score>) {
        score.0 += 1;
        commands.entity(add.entity).insert(Sprite("unit"));
    }
    let [mut first, mut late] = [(); 2].map(|()| Rig::new(|app| wave(app).add_observer(dress)));
    first.play(&[1]);
    late.join(&mut first);
    assert_eq!((late.all::<With<Sprite>>().len(), late.bytes()), (1, first.bytes()));
}

#[test]
fn the_observer_of_a_despawn_can_query_its_entity() {
    #[derive(Resource, Default)]
    struct Found(Vec<bool>);
    fn look(despawn: lifecycle!(Despawn, Health), units: Query<&Health>, mut found: ResMut<Found>) {
        found.0.push(units.contains(despawn.entity));
    }
    let mut rig = Rig::new(|app| wave(app).init_resource::<Found>().add_observer(look));
    rig.play(&[1]);
    rig.call(|game, _| game.reset());
    assert_eq!(rig.world().resource::<Found>().0, [true]);
}
