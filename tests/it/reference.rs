//! Keeps `docs/reference.md` in step with the public surface that `cargo xtask api` pins.
//!
//! The page has one table for each type. Its first heading is the type's name, and its first column
//! names the type's members.

use std::collections::BTreeSet;

const PAGE: &str = include_str!("../../docs/reference.md");
const PINS: [&str; 5] = [
    include_str!("../../xtask/api/lockstep-core.txt"),
    include_str!("../../xtask/api/lockstep-proto.txt"),
    include_str!("../../xtask/api/lockstep-client.txt"),
    include_str!("../../xtask/api/lockstep-testkit.txt"),
    include_str!("../../xtask/api/lockstep-server.txt"),
];

// What a pin has in front of the path of each kind of member.
const METHODS: &[&str] = &["pub fn ", "pub const fn ", "pub async fn "];
const TRAIT_ITEMS: &[&str] = &["pub fn ", "pub type "];
const FIELDS: &[&str] = &["pub "];
const VARIANTS: &[&str] = &["pub ", "#[non_exhaustive] pub "];

/// The members of the type at `path` whose pins start with one of `prefixes`.
fn pinned(path: &str, prefixes: &[&str]) -> BTreeSet<&'static str> {
    let member = |pin: &'static str| {
        let rest = prefixes.iter().find_map(|it| pin.strip_prefix(it)?.strip_prefix(path))?;
        let after_generics = if rest.starts_with('<') { rest.split_once('>')?.1 } else { rest };
        after_generics.strip_prefix("::")?.split(['(', '<', ':', ' ']).next()
    };
    PINS.iter().flat_map(|pins| pins.lines()).filter_map(member).collect()
}

/// The names in the first column of the table for the type `name`.
fn listed(name: &str) -> BTreeSet<&'static str> {
    let heading = format!("| `{name}` |");
    let lines: Vec<_> = PAGE.lines().collect();
    let mut tables = lines.split(|line| line.is_empty());
    let table = tables.find(|rows| rows.first().is_some_and(|row| row.starts_with(&heading)));
    let rows = &table.unwrap_or_else(|| panic!("docs/reference.md has no table for {name}"))[1..];
    let first_cells = rows.iter().filter_map(|row| row.split('|').nth(1));
    first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect()
}

#[track_caller]
fn check(path: &str, prefixes: &[&str]) {
    let (_, name) = path.rsplit_once("::").unwrap();
    let (pinned, listed) = (pinned(path, prefixes), listed(name));
    let (missing, unknown) = (&pinned - &listed, &listed - &pinned);
    assert!(missing.is_empty(), "docs/reference.md lacks {missing:?} of {name}");
    assert!(unknown.is_empty(), "docs/reference.md lists {unknown:?}, which {name} does not have");
}

#[test]
fn all_that_a_game_implements_is_listed() {
    check("lockstep_proto::Game", TRAIT_ITEMS);
    check("lockstep_proto::Step", METHODS);
    check("lockstep_core::Status", VARIANTS);
    check("lockstep_proto::State", TRAIT_ITEMS);
    check("lockstep_client::Transport", TRAIT_ITEMS);
}

#[test]
fn every_option_call_event_error_and_refusal_is_listed() {
    check("lockstep_client::Options", METHODS);
    check("lockstep_client::Client", METHODS);
    check("lockstep_client::Entry", VARIANTS);
    check("lockstep_client::Phase", VARIANTS);
    check("lockstep_client::Event", VARIANTS);
    check("lockstep_client::Error", VARIANTS);
    check("lockstep_proto::RefusalReason", VARIANTS);
}

#[test]
fn every_figure_of_the_monitor_is_listed() {
    check("lockstep_client::Monitor", FIELDS);
    check("lockstep_core::EngineStats", FIELDS);
    check("lockstep_client::NetworkStats", FIELDS);
    check("lockstep_client::PlayerStats", FIELDS);
}

#[test]
fn every_call_and_violation_of_the_testkit_is_listed() {
    check("lockstep_testkit::Sim", METHODS);
    check("lockstep_testkit::Turn", METHODS);
    check("lockstep_testkit::Peer", METHODS);
    check("lockstep_testkit::Conditions", METHODS);
    check("lockstep_testkit::Violation", VARIANTS);
}

#[test]
fn every_call_of_a_servers_handle_is_listed() {
    check("lockstep_server::Handle", METHODS);
}
