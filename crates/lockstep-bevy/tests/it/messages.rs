//! Messages between the systems of a simulation.

use crate::prelude::*;

#[derive(Message, MapEntities, Clone, Serialize, Deserialize)]
struct Ping(u8);

/// Each reader's name, with the frame and the message.
#[derive(Resource, Clone, Default, Serialize, Deserialize)]
struct Heard(Vec<(char, u32, u8)>);

fn reader(name: char) -> impl FnMut(MessageReader<Ping>, Res<CurrentFrame>, ResMut<Heard>) {
    move |mut pings, frame, mut heard| {
        heard.0.extend(pings.read().map(|it| (name, frame.0.0, it.0)))
    }
}

fn writer(value: u8) -> impl Fn(MessageWriter<Ping>) {
    move |mut pings| _ = pings.write(Ping(value))
}

fn register(app: &mut App) -> &mut App {
    app.rollback_message::<Ping>().rollback_resource::<Heard>().init_resource::<Heard>()
}

/// Readers before, between and after two writers, of which the second uses a command.
fn relay_race(app: &mut App) -> &mut App {
    let by_command = |mut commands: Commands| _ = commands.write_message(Ping(2));
    let systems =
        (reader('a'), writer(1).run_if(on(1)), reader('b'), by_command.run_if(on(1)), reader('c'));
    rules(register(app), nothing, systems.chain())
}

fn heard(rig: &Rig) -> &[(char, u32, u8)] {
    &rig.app.world().resource::<Heard>().0
}

const ONCE_EACH: [(char, u32, u8); 6] =
    [('b', 0, 1), ('c', 0, 1), ('c', 0, 2), ('a', 1, 1), ('a', 1, 2), ('b', 1, 2)];

#[test]
fn each_reader_gets_a_message_once_in_this_frame_or_the_next() {
    let mut rig = Rig::new(relay_race);
    rig.play(&[1, 0, 0]);
    assert_eq!(heard(&rig), ONCE_EACH);
    sync_test(relay_race).unwrap();
}

#[test]
fn a_message_on_its_way_survives_a_rollback_and_a_late_join() {
    let (mut rig, mut late) = (Rig::new(relay_race), Rig::new(relay_race));
    rig.play(&[1]);
    let sent = rig.save();
    late.join(&mut rig);
    late.play(&[0, 0]);
    rig.play(&[1, 1, 1]);
    rig.roll_back(&sent, &[0, 0]);
    assert_eq!([heard(&rig), heard(&late)], [ONCE_EACH; 2]);
}

#[test]
fn a_condition_sees_a_message_once_though_its_writer_is_skipped_next_time() {
    let note = |name| {
        move |frame: Res<CurrentFrame>, mut heard: ResMut<Heard>| heard.0.push((name, frame.0.0, 0))
    };
    let systems = (
        note('a').run_if(on_message::<Ping>),
        writer(1).run_if(on(1)),
        note('b').run_if(on_message::<Ping>),
    );
    let mut rig = Rig::new(|app| rules(register(app), nothing, systems.chain()));
    rig.play(&[1, 0, 0]);
    assert_eq!(heard(&rig), [('b', 0, 0), ('a', 1, 0)]);
}

#[test]
fn a_message_from_the_start_reaches_every_reader_on_the_first_frame() {
    let mut rig =
        Rig::new(|app| rules(register(app), writer(7), (reader('a'), reader('b')).chain()));
    rig.play(&[0, 0]);
    assert_eq!(heard(&rig), [('a', 0, 7), ('b', 0, 7)]);
}

#[test]
fn a_drained_message_is_gone() {
    let drain = |mut pings: ResMut<Messages<Ping>>| pings.drain().for_each(drop);
    let systems = (reader('a'), writer(1).run_if(on(1)), drain, writer(2).run_if(on(1)));
    let mut rig = Rig::new(|app| rules(register(app), nothing, systems.chain()));
    rig.play(&[1, 0, 0]);
    assert_eq!(heard(&rig), [('a', 1, 2)]);
}
