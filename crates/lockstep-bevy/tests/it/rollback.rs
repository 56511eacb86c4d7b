//! What a load does to entities, references and the hierarchy.

use bevy_ecs::entity_disabling::Disabled;

use crate::prelude::*;

const DESPAWN_ROLLBACK: u8 = 1;
const DESPAWN: u8 = 2;
const SWAP_CHILDREN: u8 = 3;

#[derive(Component, Clone, PartialEq, Serialize, Deserialize)]
struct Boss;

#[derive(Resource, MapEntities, Clone, Serialize, Deserialize)]
struct Wanted(#[entities] Entity);

/// A boss with two guards and a shadow as children, and a hunter who aims at it.
fn lair() -> Rig {
    fn start(mut commands: Commands) {
        let children = children![unit(1), Sprite("shadow"), unit(2)];
        let boss = commands.spawn((unit(9), Boss, Sprite("boss"), children)).id();
        commands.spawn((unit(5), Target(boss)));
        commands.insert_resource(Wanted(boss));
    }
    fn act(
        mut commands: Commands,
        inputs: Res<Inputs<Plain>>,
        boss: Single<(Entity, &Children), With<Boss>>,
    ) {
        let (mut entity, children) = (commands.entity(boss.0), boss.1);
        match inputs[Slot::new(0)] {
            DESPAWN_ROLLBACK => entity.despawn_rollback(),
            DESPAWN => entity.despawn(),
            SWAP_CHILDREN => _ = entity.insert_child(0, children[2]),
            _ => {}
        }
    }
    Rig::new(|app| {
        rules(app, start, act).rollback_component::<Boss>().rollback_resource::<Wanted>()
    })
}

fn sprites(rig: &mut Rig) -> usize {
    rig.world().query::<&Sprite>().iter(rig.app.world()).count()
}

#[test]
fn an_entity_that_was_despawned_on_a_guess_comes_back_whole() {
    let mut rig = lair();
    let (before, state, all) = (rig.save(), rig.bytes(), rig.all::<()>());
    let (boss, hunter) = (rig.all::<With<Boss>>()[0], rig.all::<With<Target>>()[0]);
    let children = rig.children(boss);

    rig.play(&[DESPAWN_ROLLBACK, 0]);
    assert_eq!((rig.all::<()>(), sprites(&mut rig)), (vec![hunter], 0));
    let aim = rig.get::<Target>(hunter).unwrap().0;
    assert!(rig.world().get_entity(aim).is_err(), "the state must not reach a hidden entity");

    rig.roll_back(&before, &[]);
    assert_eq!((rig.all::<()>(), rig.bytes(), sprites(&mut rig)), (all, state, 2));
    assert_eq!(rig.get(boss), Some(&Sprite("boss")));
    assert_eq!(rig.children(boss), children);
    assert_eq!(
        (rig.get(hunter), rig.app.world().resource::<Wanted>().0),
        (Some(&Target(boss)), boss)
    );
}

#[test]
fn after_a_plain_despawn_it_comes_back_as_a_new_entity_that_every_reference_finds() {
    let mut rig = lair();
    let (before, state) = (rig.save(), rig.bytes());
    rig.play(&[DESPAWN, 0]);
    rig.roll_back(&before, &[]);
    let (boss, hunter) = (rig.all::<With<Boss>>()[0], rig.all::<With<Target>>()[0]);
    assert_eq!((rig.bytes(), rig.children(boss).len()), (state, 2));
    assert_eq!(
        (rig.get(hunter), rig.app.world().resource::<Wanted>().0),
        (Some(&Target(boss)), boss)
    );

    rig.roll_back(&before, &[0]);
    assert_eq!(rig.all::<With<Boss>>(), [boss], "a second load of the same state keeps it");
}

#[test]
fn both_ways_to_despawn_give_the_same_state() {
    let [hidden, gone] = [DESPAWN_ROLLBACK, DESPAWN].map(|input| {
        let mut rig = lair();
        rig.play(&[input]);
        rig.bytes()
    });
    assert_eq!(hidden, gone);
}

#[test]
fn children_get_their_order_back() {
    let mut rig = lair();
    let (before, boss) = (rig.save(), rig.all::<With<Boss>>()[0]);
    let [first, shadow, second] = rig.children(boss)[..] else { panic!("three children") };
    rig.play(&[SWAP_CHILDREN]);
    assert_eq!(rig.children(boss), [second, first, shadow]);
    rig.roll_back(&before, &[]);
    assert_eq!(rig.children(boss), [first, second, shadow]);
}

#[test]
fn a_hidden_entity_is_despawned_in_the_end_and_its_observers_cannot_change_the_state() {
    let mut rig = lair();
    let (before, state, boss) = (rig.save(), rig.bytes(), rig.all::<With<Boss>>()[0]);
    rig.play(&[DESPAWN_ROLLBACK]);
    let after = rig.bytes();
    rig.world().add_observer(|_: lifecycle!(Remove, Boss), mut units: Query<&mut Health>| {
        units.iter_mut().for_each(|mut it| it.points += 1);
    });
    rig.play(&[0; 120]);
    assert!(rig.world().get_entity(boss).is_ok());
    rig.play(&[0; 80]);
    assert_eq!(rig.world().query::<&Disabled>().iter(rig.app.world()).count(), 0);
    assert_eq!(rig.bytes(), after);

    rig.roll_back(&before, &[]);
    assert_eq!(rig.bytes(), state, "even so old a state loads");
}

#[test]
fn what_observers_do_to_the_state_during_a_load_is_undone() {
    let mut rig = lair();
    let (before, state) = (rig.save(), rig.bytes());
    rig.play(&[DESPAWN]);
    rig.world().add_observer(
        |add: lifecycle!(Add, Health), mut commands: Commands, bosses: Query<&Boss>| {
            if bosses.contains(add.entity) {
                commands.spawn(unit(3));
                commands.entity(add.entity).insert(Target(add.entity)).remove::<Boss>();
            }
        },
    );
    rig.roll_back(&before, &[]);
    assert_eq!(rig.bytes(), state);
}

#[test]
fn an_entity_that_the_app_has_disabled_stays_in_the_state() {
    let mut rig = lair();
    let (state, hunter) = (rig.bytes(), rig.all::<With<Target>>()[0]);
    rig.world().entity_mut(hunter).insert(Disabled);
    assert_eq!(rig.bytes(), state);
}

#[test]
fn a_long_match_leaves_no_entities_behind() {
    fn churn(mut commands: Commands, units: Ordered<Entity, With<Health>>) {
        units.iter().for_each(|it| commands.entity(it).despawn_rollback());
        commands.spawn((unit(1), children![Sprite("spark")]));
    }
    let mut rig = Rig::new(|app| rules(app, nothing, churn));
    let mut count_after = |pictures| {
        for _ in 0..pictures {
            let before = rig.save();
            rig.play(&[0; 4]);
            rig.roll_back(&before, &[0; 4]);
        }
        rig.world().entities().count_spawned()
    };
    assert_eq!(count_after(64), count_after(128));
}

#[test]
fn an_entity_that_was_despawned_earlier_in_the_frame_gets_no_child() {
    fn stick(mut commands: Commands, units: Ordered<Entity, With<Health>>) {
        let [victim, arrow] = Vec::from_iter(&units)[..] else { return };
        commands.entity(victim).despawn_rollback();
        commands.entity(arrow).insert(ChildOf(victim));
    }
    let start = |mut commands: Commands| commands.spawn_batch([unit(1), unit(2)]);
    let mut rig = Rig::new(|app| rules(app, start, stick));
    rig.play(&[0]);
    assert_eq!(rig.all::<Without<ChildOf>>().len(), 1);
}

#[test]
fn a_panic_in_the_simulation_leaves_the_app_its_world() {
    let mut rig = Rig::new(|app| {
        let start = |mut commands: Commands| _ = commands.spawn(unit(1));
        rules(app, start, || -> () { panic!("a broken rule") })
    });
    assert_panics(&["a broken rule"], || rig.play(&[0]));
    assert_eq!(rig.all::<()>().len(), 1);
}
