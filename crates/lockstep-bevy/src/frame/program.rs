//! Runs the systems of a schedule. Bevy's executors will not do: they keep each system's last tick out of
//! reach, so `Changed` would depend on what ran before a rollback.

use std::collections::BTreeMap;

use bevy_ecs::change_detection::Tick;
use bevy_ecs::error::ErrorContext;
use bevy_ecs::prelude::*;
use bevy_ecs::query::FilteredAccessSet;
use bevy_ecs::schedule::{
    ConditionWithAccess, InternedScheduleLabel, ScheduleLabel, SystemKey, SystemSetKey,
};
use bevy_ecs::system::RunSystemError;
use disqualified::ShortName;

use super::order;
use crate::bevy_versions::access_of;

/// A schedule, as a list of systems.
pub(crate) struct Program {
    schedule: Schedule,
    pub(crate) turns: Vec<Turn>,
    /// A sentence for each two systems whose order matters, and is not given.
    pub(crate) ambiguities: Vec<String>,
    /// Whether each set's conditions hold in this run.
    verdicts: BTreeMap<SystemSetKey, bool>,
}

/// One system's turn.
pub(crate) struct Turn {
    system: SystemKey,
    pub(crate) name: String,
    /// Of the system, and of the conditions that are asked just before it.
    pub(crate) access: FilteredAccessSet,
    /// Its sets that have conditions.
    sets: Vec<SystemSetKey>,
    /// Those of which it is the first system, and whose conditions are asked here.
    opened_sets: Vec<SystemSetKey>,
}

impl Program {
    pub(super) fn take(world: &mut World, label: impl ScheduleLabel) -> Self {
        let label = label.intern();
        let mut schedules = world.get_resource_or_init::<Schedules>();
        let mut schedule = schedules.remove(label).unwrap_or_else(|| Schedule::new(label));
        let ignored = schedules.ignored_scheduling_ambiguities.clone();
        assert!(
            schedule.systems().is_err(),
            "only the `LockstepPlugin` may build or run {label:?}"
        );

        let mut settings = schedule.get_build_settings();
        settings.auto_insert_apply_deferred = false;
        let graph = schedule.set_build_settings(settings).graph_mut();
        graph.initialize(world);
        if let Err(error) = graph.build_schedule(world, &ignored) {
            panic!("{label:?} cannot be built: {}", error.to_string(graph, world));
        }
        let conflicts = graph.conflicting_systems().to_string(graph, world.components());
        let ambiguities = conflicts.map(|(first, second, shared)| {
            let shared: Vec<_> = shared.iter().map(|name| name.shortname().to_string()).collect();
            let shared = if shared.is_empty() { "the world".into() } else { shared.join(", ") };
            format!("the order of `{first}` and `{second}` in {label:?} is ambiguous, and both use {shared}; order them, as with `chain`")
        });
        let ambiguities = ambiguities.collect();

        let mut program =
            Self { schedule, turns: Vec::new(), ambiguities, verdicts: BTreeMap::new() };
        for system in order::systems_in_order(program.schedule.graph()) {
            program.add_turn(world, system);
        }
        program
    }

    fn add_turn(&mut self, world: &mut World, key: SystemKey) {
        let graph = self.schedule.graph_mut();
        let mut sets = Vec::from_iter(order::sets_of(graph, key));
        sets.retain(|&set| graph.system_sets.has_conditions(set));
        let mut opened_sets = sets.clone();
        opened_sets.retain(|&set| self.verdicts.insert(set, true).is_none());

        let Some(system) = graph.systems.get_mut(key) else { return };
        let name = ShortName(&system.name()).to_string();
        let mut access = access_of(system, world);
        let mut add = |conditions: Option<&mut Vec<ConditionWithAccess>>| {
            for it in conditions.into_iter().flatten() {
                access.extend(access_of(&mut *it.condition, world));
            }
        };
        opened_sets.iter().for_each(|&set| add(graph.system_sets.get_conditions_mut(set)));
        add(graph.systems.get_conditions_mut(key));
        self.turns.push(Turn { system: key, name, access, sets, opened_sets });
    }

    pub(crate) fn label(&self) -> InternedScheduleLabel {
        self.schedule.label()
    }

    /// `before_turn` is given what each system and its conditions may touch.
    pub(super) fn run(
        &mut self,
        world: &mut World,
        mut before_turn: impl FnMut(&mut World, &FilteredAccessSet),
    ) {
        let (start, graph) = (world.increment_change_tick(), self.schedule.graph_mut());
        for turn in &self.turns {
            before_turn(world, &turn.access);
            for &set in &turn.opened_sets {
                let conditions = graph.system_sets.get_conditions_mut(set);
                self.verdicts.insert(set, all_hold(world, conditions, start));
            }
            let is_wanted = all_hold(world, graph.systems.get_conditions_mut(turn.system), start);
            if is_wanted
                && turn.sets.iter().all(|set| self.verdicts[set])
                && let Some(system) = graph.systems.get_mut(turn.system)
            {
                run_system(world, system, start);
            }
        }
        world.flush();
    }
}

fn all_hold(
    world: &mut World,
    conditions: Option<&mut Vec<ConditionWithAccess>>,
    start: Tick,
) -> bool {
    let mut all_hold = true;
    // As in Bevy, each is asked, even after one has said no.
    for it in conditions.into_iter().flatten() {
        all_hold &= run_system(world, &mut *it.condition, start).unwrap_or(false);
    }
    all_hold
}

/// Runs a system as if it had last run at `start`. None if it was skipped, or has failed.
fn run_system<S: System<In = ()> + ?Sized>(
    world: &mut World,
    system: &mut S,
    start: Tick,
) -> Option<S::Out> {
    system.set_last_run(start);
    match system.run((), world) {
        Ok(output) => return Some(output),
        Err(RunSystemError::Failed(error)) => {
            let context = ErrorContext::System { name: system.name(), last_run: start };
            world.fallback_error_handler()(error, context);
        }
        Err(RunSystemError::Skipped(_)) => {}
    }
    None
}
