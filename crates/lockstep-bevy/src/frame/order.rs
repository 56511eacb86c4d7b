//! Puts a schedule's systems in one order. Where the game has left a choice, the system that was added first
//! runs first. Bevy's own choice goes through hash maps, so nothing promises that two platforms agree on it.

use std::collections::{BTreeMap, BTreeSet};

use bevy_ecs::schedule::graph::Direction;
use bevy_ecs::schedule::{NodeId, ScheduleGraph, SystemKey, SystemSetKey};

/// The start or the end of a system or set. A system's start sorts last, so that every system which may
/// run next is known before one is chosen.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Point {
    End(NodeId),
    SetStart(SystemSetKey),
    SystemStart(SystemKey),
}

fn start(node: NodeId) -> Point {
    match node {
        NodeId::System(key) => Point::SystemStart(key),
        NodeId::Set(key) => Point::SetStart(key),
    }
}

/// The graph must have no cycle.
pub(super) fn systems_in_order(graph: &ScheduleGraph) -> Vec<SystemKey> {
    let (sets, dependencies) = (graph.hierarchy().graph(), graph.dependency().graph());
    let mut edges = Vec::new();
    edges.extend(sets.nodes().chain(dependencies.nodes()).map(|it| (start(it), Point::End(it))));
    edges
        .extend(dependencies.all_edges().map(|(before, after)| (Point::End(before), start(after))));
    for (set, member) in sets.all_edges() {
        edges.extend([(start(set), start(member)), (Point::End(member), Point::End(set))]);
    }

    let (mut waits, mut followers) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, Vec<_>>::new());
    for (from, to) in edges {
        *waits.entry(to).or_default() += 1;
        followers.entry(from).or_default().push(to);
    }
    let mut ready: BTreeSet<_> =
        followers.keys().copied().filter(|it| !waits.contains_key(it)).collect();
    let mut order = Vec::new();
    while let Some(point) = ready.pop_first() {
        if let Point::SystemStart(key) = point {
            order.push(key);
        }
        for next in followers.remove(&point).unwrap_or_default() {
            let left = waits.entry(next).or_default();
            *left -= 1;
            if *left == 0 {
                ready.insert(next);
            }
        }
    }
    order
}

/// Every set that `system` is in, directly or not.
pub(super) fn sets_of(graph: &ScheduleGraph, system: SystemKey) -> BTreeSet<SystemSetKey> {
    let (mut sets, mut members) = (BTreeSet::new(), vec![NodeId::System(system)]);
    while let Some(member) = members.pop() {
        let parents = graph.hierarchy().graph().neighbors_directed(member, Direction::Incoming);
        members.extend(parents.filter(|it| it.as_set().is_some_and(|set| sets.insert(set))));
    }
    sets
}
