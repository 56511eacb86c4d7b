//! The order of systems and entities, and the parameters of a frame.

use std::time::Duration;

use bevy_time::Time;

use crate::prelude::*;

#[derive(Resource, Clone, Default, Serialize, Deserialize)]
struct Log(Vec<u32>);

fn note(value: u32) -> impl Fn(ResMut<Log>) {
    move |mut log| log.0.push(value)
}

fn with_log(app: &mut App) -> &mut App {
    app.rollback_resource::<Log>().init_resource::<Log>()
}

fn log(rig: &Rig) -> &[u32] {
    &rig.app.world().resource::<Log>().0
}

#[test]
fn systems_run_as_ordered_and_otherwise_as_added() {
    #[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
    enum Part {
        Early,
        Empty,
        Late,
        Inner,
    }
    let mut rig = Rig::new(|app| {
        let systems = (
            note(4).in_set(Part::Inner),
            note(1),
            note(2).in_set(Part::Early),
            note(5),
            note(3).before(Part::Late),
        );
        rules(with_log(app), nothing, systems)
            .configure_sets(Simulate, (Part::Early, Part::Empty, Part::Late.run_if(on(1))).chain())
            .configure_sets(Simulate, Part::Inner.in_set(Part::Late))
    });
    rig.play(&[1, 0]);
    assert_eq!(log(&rig), [1, 2, 5, 3, 4, 1, 2, 5, 3]);
}

#[test]
fn changed_and_added_cover_the_frame_so_far_whatever_ran_before() {
    fn build(app: &mut App) -> &mut App {
        let spawn = |mut commands: Commands| _ = commands.spawn(unit(1));
        let heal = |mut units: Ordered<&mut Health>| {
            units.iter_mut().take(1).for_each(|mut it| it.points += 1)
        };
        let count = |changed: Query<(), Changed<Health>>,
                     added: Query<(), Added<Health>>,
                     mut log: ResMut<Log>| {
            log.0.push((changed.iter().count() * 10 + added.iter().count()) as u32);
        };
        let systems = (
            note(9).run_if(resource_changed::<Log>),
            spawn.run_if(on(1)),
            heal.run_if(on(2)),
            count,
        );
        rules(with_log(app), spawn, systems.chain())
    }
    let mut rig = Rig::new(build);
    rig.play(&[0, 1, 2, 3]);
    assert_eq!(log(&rig), [0, 11, 10, 0]);
    sync_test(build).unwrap();
}

#[test]
fn ordered_queries_agree_after_a_rollback_and_a_late_join_where_plain_ones_do_not() {
    fn build(app: &mut App) -> &mut App {
        let start = |mut commands: Commands| commands.spawn_batch((1..5).map(unit));
        let kill = |mut commands: Commands, units: Ordered<Entity>| {
            commands.entity(units.iter().next().unwrap()).despawn()
        };
        let list = |units: Ordered<&Health>, mut log: ResMut<Log>| {
            log.0 = units.iter().map(|it| it.points).collect()
        };
        rules(with_log(app), start, (kill.run_if(on(1)), list).chain())
    }
    let (mut rig, mut late) = (Rig::new(build), Rig::new(build));
    let before = rig.save();
    rig.play(&[1]);
    rig.roll_back(&before, &[0]);
    late.join(&mut rig);
    late.play(&[0]);
    assert_eq!([log(&rig), log(&late)], [[1, 2, 3, 4]; 2]);
    let plain: Vec<_> =
        rig.world().query::<&Health>().iter(rig.app.world()).map(|it| it.points).collect();
    assert_ne!(plain, [1, 2, 3, 4]);
}

#[test]
fn time_is_the_matchs_in_the_simulation_and_the_apps_outside() {
    let watch = |time: Res<Time>, mut log: ResMut<Log>| {
        log.0.extend([time.delta(), time.elapsed()].map(|it| it.as_micros() as u32));
    };
    let mut rig = Rig::new(|app| rules(with_log(app), watch, watch));
    rig.world().resource_mut::<Time>().advance_by(Duration::from_secs(5));
    rig.play(&[0, 0]);
    assert_eq!(log(&rig), [0, 0, 16_666, 16_666, 16_666, 33_332]);
    assert_eq!(rig.world().resource::<Time>().elapsed_secs(), 5.0);
}

#[test]
fn the_generator_keeps_its_numbers_and_rolls_back() {
    let draw = |mut rng: ResMut<MatchRng>, mut log: ResMut<Log>| {
        log.0.extend([rng.below(1000), (rng.fraction() * 1000.0) as u32, rng.below(0)]);
    };
    let mut rig = Rig::new(|app| rules(with_log(app), nothing, draw));
    let before = rig.save();
    rig.play(&[0; 5]);
    rig.roll_back(&before, &[0, 0]);
    assert_eq!(log(&rig), [491, 69, 0, 102, 51, 0]);
}

#[test]
fn a_system_that_fails_goes_to_bevys_error_handler() {
    let mut rig = Rig::new(|app| rules(app, nothing, || -> Result { Err("out of fuel".into()) }));
    assert_panics(&["out of fuel"], || rig.play(&[0]));
}

#[test]
fn a_rematch_does_not_start_with_the_last_matchs_inputs() {
    fn start(mut commands: Commands, inputs: Res<Inputs<Plain>>) {
        commands.spawn(unit(inputs[Slot::new(0)].into()));
    }
    let mut rig = Rig::new(|app| rules(app, start, nothing));
    let fresh = rig.bytes();
    rig.play(&[7]);
    rig.call(|game, _| game.start(&info()));
    assert_eq!(rig.bytes(), fresh);
}

#[test]
fn bevys_timer_can_be_part_of_the_state() {
    #[derive(Resource, Clone, Serialize, Deserialize)]
    struct Reload(bevy_time::Timer);
    fn shoot(mut commands: Commands, time: Res<Time>, mut reload: ResMut<Reload>) {
        if reload.0.tick(time.delta()).just_finished() {
            commands.spawn(unit(1));
        }
    }
    fn build(app: &mut App) -> &mut App {
        let timer = bevy_time::Timer::from_seconds(0.09, bevy_time::TimerMode::Repeating);
        rules(app, nothing, shoot).rollback_resource::<Reload>().insert_resource(Reload(timer))
    }
    sync_test(build).unwrap();
    let mut rig = Rig::new(build);
    rig.play(&[0; 12]);
    assert_eq!(rig.all::<()>().len(), 2);
}
