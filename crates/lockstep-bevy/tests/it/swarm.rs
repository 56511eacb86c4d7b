//! A game that uses everything which must roll back. Ships grow pods, steal them from each other and fire
//! missiles. Both ways to despawn occur, and references outlive their entities.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering};

use bevy_time::Time;

use crate::prelude::*;

pub(crate) struct Swarm;

impl BevyGame for Swarm {
    type Input = u8;
    type Command = Order;
    type Effect = Boom;
}

pub(crate) const THRUST: u8 = 1;
pub(crate) const FIRE: u8 = 2;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Order {
    Grow,
    Steal,
    Concede,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Boom(pub(crate) Slot);

#[derive(Component, Clone, PartialEq, Serialize, Deserialize)]
#[component(immutable)]
#[require(Transform, Wounds)]
pub(crate) struct Ship(pub(crate) Slot);

/// The missiles that have hit it, which are all gone.
#[derive(Component, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Wounds(#[entities] BTreeSet<Entity>);

#[derive(Component, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pod(u32);

#[derive(Component, Clone, PartialEq, Serialize, Deserialize)]
#[component(immutable)]
struct FiredBy(#[entities] Entity);

#[derive(Component, Clone, PartialEq, Serialize, Deserialize)]
struct Fuse(u32);

#[derive(Component, Clone, PartialEq, Serialize, Deserialize)]
#[component(storage = "SparseSet")]
struct Stunned;

#[derive(Component)]
#[relationship(relationship_target = ChasedBy)]
struct Chases(Entity);

#[derive(Component)]
#[relationship_target(relationship = Chases)]
struct ChasedBy(Vec<Entity>);

#[derive(Message, MapEntities, Clone, Serialize, Deserialize)]
struct Hit {
    #[entities]
    ship: Entity,
    #[entities]
    missile: Entity,
}

/// Exists from a hit until the ship is lost.
#[derive(Resource, MapEntities, Clone, Serialize, Deserialize)]
struct LastVictim(#[entities] Entity);

#[derive(Resource, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) pods: u32,
    pub(crate) hits: u32,
    pub(crate) ships_lost: u32,
    /// Depends on the order of much that happens.
    digest: u32,
}

impl Tally {
    fn mix(&mut self, value: u32) {
        self.digest = self.digest.wrapping_mul(31).wrapping_add(value);
    }
}

pub(crate) fn plugin(app: &mut App) {
    app.rollback_component::<Transform>()
        .rollback_component::<Ship>()
        .rollback_component::<Health>()
        .rollback_component::<Wounds>()
        .rollback_component::<Pod>()
        .rollback_component::<FiredBy>()
        .rollback_component::<Fuse>()
        .rollback_component::<Stunned>()
        .rollback_relationship::<Chases>()
        .rollback_message::<Hit>()
        .rollback_resource::<LastVictim>()
        .rollback_resource::<Tally>()
        .init_resource::<Tally>()
        .add_observer(|_: lifecycle!(Add, Pod), mut tally: ResMut<Tally>| tally.pods += 1)
        .add_systems(StartMatch, start)
        .add_systems(Simulate, (take_hits, crew, obey, fly, burn, lose_ships, digest).chain());
}

/// The same, with things for show that differ between any two machines.
pub(crate) fn dressed(app: &mut App) {
    static MACHINES: AtomicU32 = AtomicU32::new(0);
    let machine = MACHINES.fetch_add(1, Ordering::Relaxed);
    app.world_mut().spawn_batch((0..machine % 7).map(|_| Sprite("star")));
    app.add_plugins(plugin).allow_unregistered::<Sprite>();
    app.add_observer(move |add: lifecycle!(Add, Rollback), mut commands: Commands| {
        match (add.entity.index_u32() + machine) % 3 {
            0 => _ = commands.entity(add.entity).insert(Sprite("hull")),
            1 => _ = commands.spawn((Sprite("glow"), ChildOf(add.entity))),
            _ => {}
        }
    });
}

fn ship(slot: Slot) -> impl Bundle {
    (unit(30), Ship(slot), children![(Rollback, Pod(0))])
}

fn start(mut commands: Commands, setup: Res<CurrentMatch>) {
    setup.players().for_each(|(slot, _)| _ = commands.spawn(ship(slot)));
}

/// It runs before the system that writes the hits.
fn take_hits(
    mut commands: Commands,
    mut hits: MessageReader<Hit>,
    mut ships: Query<(&mut Health, &mut Wounds)>,
    mut rng: ResMut<MatchRng>,
) {
    for hit in hits.read() {
        let Ok((mut health, mut wounds)) = ships.get_mut(hit.ship) else { continue };
        let damage = 1 + rng.below(9);
        health.points = health.points.saturating_sub(damage);
        wounds.0.insert(hit.missile);
        commands.entity(hit.ship).insert(Stunned);
        commands.insert_resource(LastVictim(hit.ship));
    }
}

fn crew(
    mut commands: Commands,
    inputs: Res<Inputs<Swarm>>,
    frame: Res<CurrentFrame>,
    ships: Ordered<(Entity, &Ship)>,
    mut tally: ResMut<Tally>,
) {
    inputs.joined().for_each(|(_, data)| tally.mix(data.len() as u32));
    for (slot, _) in inputs.iter() {
        match (ships.iter().find(|(_, ship)| ship.0 == slot), inputs.status(slot)) {
            (Some((entity, _)), Status::Gone) => commands.entity(entity).despawn(),
            (None, Status::Present) if frame.0.0.is_multiple_of(8) => {
                _ = commands.spawn(ship(slot))
            }
            _ => {}
        }
    }
}

fn obey(
    mut commands: Commands,
    inputs: Res<Inputs<Swarm>>,
    ships: Ordered<(Entity, &Ship)>,
    pods: Ordered<Entity, With<Pod>>,
    mut rng: ResMut<MatchRng>,
) {
    for (slot, order) in inputs.commands() {
        let Some((ship, _)) = ships.iter().find(|(_, ship)| ship.0 == slot) else { continue };
        let pod = pods.iter().nth(rng.below(pods.iter().len() as u32) as usize);
        match (order, pod) {
            (Order::Grow, _) => {
                let seed = (Rollback, Pod(rng.below(100)));
                commands.spawn((Rollback, Pod(rng.below(100)), ChildOf(ship), children![seed]));
            }
            (Order::Steal, Some(pod)) => _ = commands.entity(ship).insert_child(0, pod),
            (Order::Steal, None) => {}
            (Order::Concede, _) => commands.insert_resource(GameOver(vec![slot.index() as u8])),
        }
    }
}

fn fly(
    mut commands: Commands,
    (inputs, time, frame): (Res<Inputs<Swarm>>, Res<Time>, Res<CurrentFrame>),
    mut ships: Ordered<(Entity, &Ship, &mut Transform, Has<Stunned>)>,
    mut rng: ResMut<MatchRng>,
) {
    let all: Vec<_> = ships.iter().map(|(entity, ..)| entity).collect();
    for (entity, ship, mut transform, is_stunned) in &mut ships {
        if is_stunned && rng.below(4) == 0 {
            commands.entity(entity).remove::<Stunned>();
        }
        if inputs[ship.0] & THRUST != 0 && !is_stunned {
            transform.translation.x += 60.0 * time.delta_secs();
        }
        if inputs[ship.0] & FIRE != 0 && frame.0.0.is_multiple_of(3) {
            let prey = all[rng.below(all.len() as u32) as usize];
            commands.spawn((Rollback, FiredBy(entity), Fuse(rng.below(20)), Chases(prey)));
        }
    }
}

fn burn(
    mut commands: Commands,
    mut missiles: Ordered<(Entity, &mut Fuse, Option<&Chases>)>,
    mut hits: MessageWriter<Hit>,
    mut rng: ResMut<MatchRng>,
) {
    for (missile, mut fuse, prey) in &mut missiles {
        if let Some(left) = fuse.0.checked_sub(1) {
            fuse.0 = left;
            continue;
        }
        hits.write_batch(prey.map(|prey| Hit { ship: prey.0, missile }));
        match rng.below(2) {
            0 => commands.entity(missile).despawn(),
            _ => commands.entity(missile).despawn_rollback(),
        }
    }
}

fn lose_ships(
    mut commands: Commands,
    ships: Ordered<(Entity, &Ship, &Health), Changed<Health>>,
    effects: EffectWriter<Swarm>,
    mut tally: ResMut<Tally>,
) {
    for (entity, ship, health) in &ships {
        tally.mix(health.points);
        if health.points == 0 {
            tally.ships_lost += 1;
            effects.emit(Boom(ship.0));
            commands.remove_resource::<LastVictim>();
            match tally.ships_lost % 3 {
                0 => commands.entity(entity).despawn(),
                _ => commands.entity(entity).despawn_rollback(),
            }
        }
    }
}

fn digest(
    mut commands: Commands,
    ships: Ordered<(&Wounds, Option<&Children>, Option<&ChasedBy>)>,
    (missiles, pods): (Ordered<(&FiredBy, &Fuse)>, Query<&Pod>),
    (mut hits, victim): (MessageReader<Hit>, Option<Res<LastVictim>>),
    mut tally: ResMut<Tally>,
) {
    tally.hits += hits.read().count() as u32;
    tally.mix(victim.map_or(2, |victim| ships.get(victim.0).is_ok().into()));
    for (wounds, children, chasers) in &ships {
        tally.mix(wounds.0.len() as u32);
        let children = children.into_iter().flatten();
        children.filter_map(|&it| pods.get(it).ok()).for_each(|pod| tally.mix(pod.0));
        let chasers = chasers.into_iter().flat_map(|it| &it.0);
        chasers.for_each(|&it| tally.mix(missiles.get(it).unwrap().1.0));
    }
    // Unlike a query, this would find an entity that is only hidden.
    let living = missiles.iter().filter(|(by, _)| commands.get_entity(by.0).is_ok()).count();
    tally.mix(living as u32);
}
