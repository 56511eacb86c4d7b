//! Where an entity with `Smooth` is drawn.

use crate::network::Network;
use crate::prelude::*;

/// A runner moves by as much as the second player holds, and always turns.
fn track(app: &mut App) {
    let start = |mut commands: Commands| _ = commands.spawn((Rollback, Transform::IDENTITY));
    let run = |inputs: Res<Inputs<Plain>>, mut runner: Single<&mut Transform, With<Rollback>>| {
        if inputs[Slot::new(1)] > 0 {
            runner.translation.x += f32::from(inputs[Slot::new(1)]);
            // The same turn as without the sign.
            runner.rotate_z(0.1);
            runner.rotation = -runner.rotation;
        }
    };
    let dress = |mut commands: Commands, new: Query<Entity, Added<Rollback>>| {
        new.iter().for_each(|it| _ = commands.entity(it).insert(Smooth::default()));
    };
    rules(app, start, run).rollback_component::<Transform>().add_systems(Update, dress);
}

/// The real and the drawn transform in each picture of the first player, once the second holds `input`.
fn watch(net: &mut Network<Plain>, input: u8) -> Vec<(Transform, Transform)> {
    net.hold(1, input);
    let picture = |_| {
        net.tick();
        let world = net.apps[0].world_mut();
        let (real, drawn) = world.query::<(&Transform, &GlobalTransform)>().single(world).unwrap();
        (*real, drawn.compute_transform())
    };
    (0..120).map(picture).collect()
}

fn steps(pictures: &[(Transform, Transform)]) -> impl Iterator<Item = (f32, f32)> + Clone {
    let step = |from: Transform, to: Transform| to.translation.x - from.translation.x;
    pictures.windows(2).map(move |it| (step(it[0].0, it[1].0), step(it[0].1, it[1].1)))
}

fn running(plugin: fn() -> LockstepPlugin<Plain>) -> Network<Plain> {
    let mut net = Network::new(plugin, track);
    net.gather("match", &Options::default());
    net.run(3.0);
    net
}

#[test]
fn it_is_drawn_between_frames_and_a_correction_fades() {
    let mut net = running(LockstepPlugin::default);
    let start = watch(&mut net, 1);
    let (real, drawn) =
        steps(&start).fold((0.0, 0.0), |most, it| (it.0.max(most.0), it.1.max(most.1)));
    assert!(real >= 4.0 && drawn < 1.5, "it has jumped by {real}, and was seen to by {drawn}");

    let steady = watch(&mut net, 1);
    assert!(steps(&steady).all(|(real, drawn)| real.fract() == 0.0 && (drawn - 0.5).abs() < 0.05));
    let turn = |it: &[(Transform, Transform)]| it[0].1.rotation.angle_between(it[1].1.rotation);
    assert!(steady.windows(2).all(|it| (turn(it) - 0.05).abs() < 0.01));

    let (real, drawn) = *watch(&mut net, 0).last().unwrap();
    assert!(real.translation.distance(drawn.translation) < 0.001);
}

#[test]
fn a_long_move_is_shown_at_once() {
    let mut net = running(|| LockstepPlugin::default().snap_distance(50.0));
    assert!(watch(&mut net, 100).iter().all(|(real, drawn)| real.translation == drawn.translation));
}
