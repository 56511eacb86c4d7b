//! Each mistake in a game is named.

use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::entity_disabling::Disabled;

use crate::prelude::*;

#[derive(Component, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Fuel(u32);

#[derive(Resource, Clone, Default, Serialize, Deserialize)]
struct Score(u32);

#[derive(Message, MapEntities, Clone, Serialize, Deserialize)]
struct Ping;

fn start(mut commands: Commands) {
    commands.spawn_batch([unit(1), unit(2)]);
}

fn refuel(mut tanks: Query<&mut Fuel>) {
    tanks.iter_mut().for_each(|mut fuel| fuel.0 += 1);
}

fn heal(mut units: Query<&mut Health>) {
    units.iter_mut().for_each(|mut health| health.points += 1);
}

#[track_caller]
fn assert_test_names(words: &[&str], build: fn(&mut App) -> &mut App) {
    assert_panics(words, || sync_test(build));
}

#[test]
fn a_type_that_is_registered_twice_or_late_is_named() {
    assert_panics(&["Fuel", "twice"], || {
        _ = App::new().rollback_component::<Fuel>().rollback_component::<Fuel>()
    });
    assert_panics(&["Score", "twice"], || {
        _ = App::new().rollback_resource::<Score>().rollback_resource::<Score>()
    });
    assert_panics(&["Ping", "twice"], || {
        _ = App::new().rollback_message::<Ping>().rollback_message::<Ping>()
    });
    assert_panics(&["ChildOf", "rollback_relationship"], || {
        _ = App::new().rollback_component::<ChildOf>()
    });

    let mut app = App::new();
    app.add_plugins(LockstepPlugin::<Plain>::default()).update();
    assert_panics(&["Fuel", "after the app has started"], || _ = app.rollback_component::<Fuel>());
}

#[test]
fn a_relationship_without_a_stable_order_is_named() {
    #[derive(Component)]
    #[relationship(relationship_target = Fans)]
    struct Likes(Entity);
    #[derive(Component)]
    #[relationship_target(relationship = Likes)]
    struct Fans(EntityHashSet);
    assert_panics(&["Fans", "use a `Vec`"], || _ = App::new().rollback_relationship::<Likes>());
}

#[test]
fn a_system_that_is_added_late_is_named() {
    let mut rig = Rig::new(|app| rules(app, start, nothing));
    rig.app.add_systems(Simulate, heal);
    assert_panics(&["heal", "Simulate", "after the app has started"], || rig.play(&[0]));
}

#[test]
fn an_app_without_the_plugin_is_told_so() {
    assert_panics(&["LockstepPlugin"], || _ = World::new().spawn(Rollback));
    assert_panics(&["LockstepPlugin", "Plain"], || {
        WorldGame::<Plain>::borrow(&mut World::new(), |_| {})
    });
}

#[test]
fn a_component_that_the_simulation_uses_and_nobody_has_registered_is_named() {
    assert_test_names(&["`refuel`", "Fuel", "not registered"], |app| rules(app, start, refuel));
    sync_test(|app| rules(app, start, refuel).rollback_component::<Fuel>()).unwrap();

    // No entity has it here, but `Update` may add it in a real match.
    assert_test_names(&["Fuel", "not registered"], |app| {
        rules(app, start, |_: Query<&Health, With<Fuel>>| {})
    });
    assert_test_names(&["GlobalTransform"], |app| {
        let start = |mut commands: Commands| _ = commands.spawn((Rollback, Transform::IDENTITY));
        rules(app, start, |_: Query<&GlobalTransform>| {}).rollback_component::<Transform>()
    });
}

#[test]
fn so_is_one_that_a_command_inserts_or_removes() {
    fn repaint(mut commands: Commands, units: Query<Entity, With<Health>>) {
        units.iter().for_each(|it| _ = commands.entity(it).insert(Sprite("wreck")));
    }
    fn drain(mut commands: Commands, units: Query<Entity, With<Health>>) {
        units.iter().for_each(|it| _ = commands.entity(it).remove::<Fuel>());
    }
    assert_test_names(&["on frame 2", "changes", "Sprite"], |app| {
        rules(app, start, repaint.run_if(on(2)))
    });
    assert_test_names(&["on frame 3", "changes", "Fuel"], |app| {
        rules(app.register_required_components::<Health, Fuel>(), start, drain.run_if(on(3)))
    });
    sync_test(|app| rules(app, start, repaint).allow_unregistered::<Sprite>()).unwrap();
}

#[test]
fn so_is_whatever_a_late_joiner_would_lack() {
    fn disable(mut commands: Commands, units: Query<Entity, With<Health>>) {
        units.iter().for_each(|it| _ = commands.entity(it).insert(Disabled));
    }
    fn adorn(mut commands: Commands, units: Query<Entity, With<Health>>) {
        units.iter().for_each(|it| _ = commands.entity(it).with_child(Sprite("spark")));
    }
    fn watch(mut commands: Commands) {
        commands.spawn(unit(1)).observe(|_: lifecycle!(Remove, Health)| {});
    }
    fn dressed(mut commands: Commands) {
        commands.spawn((unit(1), Sprite("tank")));
    }
    assert_test_names(&["spawned with", "Sprite"], |app| rules(app, nothing, dressed));
    assert_test_names(&["spawned with", "Sprite"], |app| rules(app, dressed, nothing));
    assert_test_names(&["Disabled"], |app| rules(app, start, disable));
    assert_test_names(&["no `Rollback`", "`Update`"], |app| rules(app, start, adorn));
    assert_test_names(&["ObservedBy"], |app| rules(app, nothing, watch));

    // Bevy adds the `GlobalTransform` on every machine.
    fn place(mut commands: Commands) {
        commands.spawn((Rollback, Transform::IDENTITY));
    }
    sync_test(|app| rules(app, nothing, place).rollback_component::<Transform>()).unwrap();
    assert_test_names(&["GlobalTransform"], |app| {
        let place =
            |mut commands: Commands| _ = commands.spawn((Rollback, GlobalTransform::IDENTITY));
        rules(app, nothing, place).rollback_component::<Transform>()
    });
}

#[test]
fn so_are_resources_and_messages() {
    assert_test_names(&["Score", "not registered"], |app| {
        rules(app, start, |mut score: ResMut<Score>| score.0 += 1).init_resource::<Score>()
    });
    assert_test_names(&["changes the resource", "Score"], |app| {
        rules(app, start, |mut commands: Commands| commands.insert_resource(Score(1)))
    });
    assert_test_names(&["Ping"], |app| {
        rules(app, start, |mut pings: MessageWriter<Ping>| _ = pings.write(Ping))
            .add_message::<Ping>()
    });

    fn read(app: &mut App) -> &mut App {
        rules(app, start, |_: Res<Score>| {}).init_resource::<Score>()
    }
    assert_test_names(&["uses", "Score", "constant"], read);
    sync_test(|app| read(app).allow_unregistered::<Score>()).unwrap();
    assert_test_names(&["`heal`", "SessionPhase"], |app| {
        rules(app, start, heal.run_if(bevy_state::condition::in_state(SessionPhase::Running)))
    });
}

#[test]
fn an_entity_without_rollback_is_named() {
    assert_test_names(&["Health", "no `Rollback`"], |app| {
        rules(app, nothing, |mut commands: Commands| _ = commands.spawn(Health { points: 1 }))
    });
    assert_test_names(&["despawns", "Sprite", "no `Rollback`"], |app| {
        let coin = app.world_mut().spawn(Sprite("coin")).id();
        rules(app, nothing, move |mut commands: Commands| commands.entity(coin).try_despawn())
    });
    assert_test_names(&["Target refers to", "no `Rollback`"], |app| {
        let wall = app.world_mut().spawn(Sprite("wall")).id();
        rules(
            app,
            move |mut commands: Commands| _ = commands.spawn((Rollback, Target(wall))),
            nothing,
        )
    });
}

#[test]
fn a_parent_without_rollback_is_named() {
    assert_test_names(&["ChildOf refers to", "no `Rollback`"], |app| {
        let level = app.world_mut().spawn(Sprite("level")).id();
        let spawn = move |mut commands: Commands| _ = commands.spawn((unit(1), ChildOf(level)));
        rules(app, nothing, spawn)
    });
}

#[test]
fn a_reference_that_is_not_marked_is_a_desync() {
    #[derive(Component, Clone, PartialEq, Serialize, Deserialize)]
    struct Patient(Entity);
    fn start(mut commands: Commands) {
        let patient = commands.spawn(unit(1)).id();
        commands.spawn((Rollback, Patient(patient)));
    }
    fn tend(patient: Single<&Patient>, mut units: Query<&mut Health>) {
        units.get_mut(patient.0).into_iter().for_each(|mut health| health.points += 1);
    }
    let error = sync_test(|app| rules(app, start, tend).rollback_component::<Patient>());
    assert_eq!(error.unwrap_err().differences[0].to_string(), "entity 1, Health.points: 2 vs 1");
}

#[test]
fn two_systems_whose_order_is_ambiguous_are_named() {
    fn hurt(mut units: Query<&mut Health>) {
        units.iter_mut().for_each(|mut health| health.points /= 2);
    }
    assert_test_names(&["`heal`", "`hurt`", "ambiguous", "Health"], |app| {
        rules(app, start, (heal, hurt))
    });
    sync_test(|app| rules(app, start, (heal, hurt).chain())).unwrap();
}

#[test]
fn the_sync_test_names_the_field_that_depends_on_a_local_or_on_the_order_of_a_query() {
    let error = sync_test(|app| {
        let count = |mut runs: Local<u32>, mut units: Query<&mut Health>| {
            *runs += 1;
            units.iter_mut().for_each(|mut health| health.points = *runs);
        };
        rules(app, start, count)
    });
    assert_eq!(error.unwrap_err().differences[0].to_string(), "entity 1, Health.points: 1 vs 2");

    let error = sync_test(|app| {
        let spawn = |mut commands: Commands| commands.spawn_batch([unit(1), unit(2)]);
        let heal_first = |mut units: Query<&mut Health>| {
            units.iter_mut().take(1).for_each(|mut it| it.points += 1)
        };
        rules(app, nothing, (spawn.run_if(on(0)), heal_first).chain())
    });
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("restored from a snapshot\n  entity 1, Health.points")
    );
}

#[test]
fn a_change_from_outside_the_simulation_is_logged_once() {
    #[derive(Resource, Clone, Default, Serialize, Deserialize)]
    struct Meddled(u8);
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).init();
    let warnings = || std::fs::read_to_string(&log).unwrap().matches("Meddled was changed").count();
    let mut rig = Rig::new(|app| {
        rules(app, nothing, |mut it: ResMut<Meddled>| it.0 += 1)
            .rollback_resource::<Meddled>()
            .init_resource::<Meddled>()
    });
    let checkpoint = rig.save();
    rig.play(&[0, 0]);
    rig.roll_back(&checkpoint, &[0]);
    assert_eq!(warnings(), 0);
    for _ in 0..2 {
        rig.world().resource_mut::<Meddled>().0 = 0;
        rig.play(&[0]);
    }
    assert_eq!(warnings(), usize::from(cfg!(debug_assertions)));
}
