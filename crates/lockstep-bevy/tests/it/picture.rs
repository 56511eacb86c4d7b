//! What the systems that draw see of a rollback.

use crate::prelude::*;

const HURT_FIRST: u8 = 1;
const HURT_SECOND: u8 = 2;
const SHOOT: u8 = 3;
const SHOOT_OTHER: u8 = 4;
const CLEAR_SHOTS: u8 = 5;

#[derive(Component, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Shot;

#[derive(Component, Clone, Default, PartialEq, Serialize, Deserialize)]
#[component(immutable)]
struct Frozen;

#[derive(Resource, Clone, Default, Serialize, Deserialize)]
struct Wounds(u32);

/// What the last picture has seen.
#[derive(Resource, Debug, Default, PartialEq)]
struct Seen {
    added: Vec<u32>,
    changed: Vec<u32>,
    wounds: bool,
}

fn range() -> Rig {
    fn start(mut commands: Commands) {
        commands.spawn_batch([unit(10), unit(20)]);
    }
    fn act(
        mut commands: Commands,
        (inputs, mut wounds): (Res<Inputs<Plain>>, ResMut<Wounds>),
        mut units: Ordered<(Entity, &mut Health, Has<Shot>)>,
    ) {
        match inputs[Slot::new(0)] {
            input @ (HURT_FIRST | HURT_SECOND) => {
                units.iter_mut().nth(usize::from(input - HURT_FIRST)).unwrap().1.points -= 1;
                wounds.0 += 1;
            }
            input @ (SHOOT | SHOOT_OTHER) => {
                let shot = commands.spawn((unit(input.into()), Shot)).id();
                commands.entity(units.iter().next().unwrap().0).insert(Target(shot));
            }
            CLEAR_SHOTS => units
                .iter()
                .filter(|it| it.2)
                .for_each(|it| commands.entity(it.0).despawn_rollback()),
            _ => {}
        }
    }
    fn draw(mut commands: Commands, units: Ordered<(Entity, Ref<Health>)>, wounds: Res<Wounds>) {
        let mut seen = Seen { wounds: wounds.is_changed(), ..Seen::default() };
        for (entity, health) in &units {
            if health.is_added() {
                commands.entity(entity).with_child(Sprite("trail"));
                seen.added.push(health.points);
            } else if health.is_changed() {
                seen.changed.push(health.points);
            }
        }
        commands.insert_resource(seen);
    }
    Rig::new(|app| {
        app.rollback_component::<Shot>().rollback_resource::<Wounds>().init_resource::<Wounds>();
        rules(app, start, act).add_systems(Update, draw)
    })
}

fn seen(rig: &Rig) -> (&[u32], &[u32], bool) {
    let seen = rig.app.world().resource::<Seen>();
    (&seen.added, &seen.changed, seen.wounds)
}

const NOTHING: (&[u32], &[u32], bool) = (&[], &[], false);

#[test]
fn only_what_a_rollback_has_really_changed_looks_changed() {
    let mut rig = range();
    let before = rig.save();
    rig.play(&[HURT_FIRST, 0]);
    assert_eq!(seen(&rig), (&[][..], &[9][..], true));

    rig.roll_back(&before, &[0, HURT_FIRST]);
    assert_eq!(seen(&rig), NOTHING);
    rig.roll_back(&before, &[HURT_SECOND, HURT_FIRST]);
    assert_eq!(seen(&rig), (&[][..], &[19][..], true));
    rig.roll_back(&before, &[HURT_SECOND, 0]);
    assert_eq!(
        seen(&rig),
        (&[][..], &[10][..], true),
        "a value that is only put back has changed too"
    );
}

#[test]
fn an_entity_that_is_spawned_again_in_the_same_way_is_the_same_entity() {
    let mut rig = range();
    let before = rig.save();
    rig.play(&[0, SHOOT, 0]);
    let (shot, shooter) = (rig.all::<With<Shot>>()[0], rig.all::<()>()[0]);
    let trail = rig.children(shot);
    assert_eq!((seen(&rig).0, trail.len()), (&[3][..], 1));

    // The other shot takes its number.
    rig.roll_back(&before, &[SHOOT_OTHER, SHOOT, 0]);
    assert_eq!((rig.all::<With<Shot>>()[1], rig.children(shot)), (shot, trail));
    assert_eq!((seen(&rig).0, rig.get(shooter)), (&[4][..], Some(&Target(shot))));

    let mut plain = range();
    plain.play(&[SHOOT_OTHER, SHOOT, 0]);
    assert_eq!(rig.bytes(), plain.bytes());
}

#[test]
fn another_thing_with_the_same_number_is_another_entity() {
    let mut rig = range();
    let before = rig.save();
    rig.play(&[SHOOT]);
    let shots = rig.all::<With<Shot>>();
    rig.roll_back(&before, &[SHOOT_OTHER]);
    assert_eq!(seen(&rig).0, [4]);
    assert_ne!(rig.all::<With<Shot>>(), shots);
}

#[test]
fn an_entity_that_comes_back_looks_added_only_if_no_picture_has_had_it() {
    for is_drawn in [true, false] {
        let mut rig = range();
        let alive = if is_drawn {
            rig.play(&[SHOOT]);
            let alive = rig.save();
            rig.play(&[CLEAR_SHOTS]);
            alive
        } else {
            rig.call(|game, frame| {
                advance(game, frame, &[SHOOT]);
                let alive = checkpoint(game, *frame);
                advance(game, frame, &[CLEAR_SHOTS]);
                alive
            })
        };
        rig.roll_back(&alive, &[0]);
        assert_eq!(seen(&rig).0.is_empty(), is_drawn);
        let shot = rig.all::<With<Shot>>()[0];
        assert_eq!(rig.children(shot).len(), 1);
    }
}

#[test]
fn a_snapshot_keeps_the_entities_that_the_world_has_and_adds_the_rest() {
    let (mut first, mut late) = (range(), range());
    first.play(&[HURT_SECOND, SHOOT]);
    let own = late.all::<()>();
    late.join(&mut first);
    assert_eq!(seen(&late), (&[3][..], &[19][..], true));
    assert_eq!(late.all::<Without<Shot>>(), own);
}

#[test]
fn a_value_that_only_compares_equal_is_rolled_back_too() {
    fn start(mut commands: Commands) {
        commands.spawn((Rollback, Transform::IDENTITY));
    }
    fn negate(mut transform: Single<&mut Transform>) {
        transform.translation.x *= -1.0;
    }
    let mut rig =
        Rig::new(|app| rules(app, start, negate.run_if(on(1))).rollback_component::<Transform>());
    let (checkpoint, zero) = (rig.save(), rig.bytes());
    rig.play(&[0]);
    rig.roll_back(&checkpoint, &[1]);
    assert_ne!(rig.bytes(), zero);
    rig.roll_back(&checkpoint, &[0]);
    assert_eq!(rig.bytes(), zero);
}

/// Draws a child for each time that a `C` looks added. Input 1 spawns a unit, 2 gives it a `C`, and 3
/// despawns it.
fn marked<C: Component + Default>(app: &mut App) -> &mut App {
    fn act<C: Component + Default>(
        mut commands: Commands,
        inputs: Res<Inputs<Plain>>,
        units: Query<Entity, With<Health>>,
    ) {
        match (inputs[Slot::new(0)], units.single()) {
            (1, _) => _ = commands.spawn(unit(1)),
            (2, Ok(unit)) => _ = commands.entity(unit).insert(C::default()),
            (3, Ok(unit)) => commands.entity(unit).despawn_rollback(),
            _ => {}
        }
    }
    fn dress<C: Component>(mut commands: Commands, new: Query<Entity, Added<C>>) {
        new.iter().for_each(|it| _ = commands.entity(it).with_child(Sprite("mark")));
    }
    app.rollback_component::<Shot>().rollback_component::<Frozen>();
    rules(app, nothing, act::<C>).add_systems(Update, dress::<C>)
}

fn marks(rig: &mut Rig) -> usize {
    let unit = rig.all::<()>()[0];
    rig.children(unit).len()
}

#[test]
fn a_component_looks_added_once_however_often_its_frame_runs() {
    for build in [marked::<Shot>, marked::<Frozen>] {
        let mut rig = Rig::new(build);
        rig.play(&[1]);
        let before = rig.save();
        rig.play(&[2, 0]);
        (0..3).for_each(|_| rig.roll_back(&before, &[2, 0]));
        assert_eq!(marks(&mut rig), 1);
    }
}

#[test]
fn a_component_that_no_picture_has_had_looks_added_when_its_entity_comes_back() {
    for build in [marked::<Shot>, marked::<Frozen>] {
        let mut first = Rig::new(build);
        first.play(&[1]);
        let (alive, state) = first.call(|game, frame| {
            advance(game, frame, &[2]);
            let saved = (checkpoint(game, *frame), bytes_of(game));
            advance(game, frame, &[3]);
            saved
        });
        first.roll_back(&alive, &[0]);
        assert_eq!(marks(&mut first), 1);

        let mut late = Rig::new(build);
        let alive = late.call(|game, frame| {
            game.read_state(&state).unwrap();
            *frame = alive.0;
            let alive = checkpoint(game, *frame);
            advance(game, frame, &[3]);
            alive
        });
        late.roll_back(&alive, &[0]);
        assert_eq!(marks(&mut late), 1);
    }
}
