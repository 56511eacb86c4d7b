//! The client's reference page lists all that there is, and names only tests that exist.

use std::path::Path;

const PAGE: &str = include_str!("../../docs/reference.md");

fn source(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The names that follow `prefix` at the start of a line, in the block that `opening` opens.
fn names(path: &str, opening: &str, prefix: &str) -> Vec<String> {
    let source = source(path);
    let lines = source.lines().skip_while(|line| !line.contains(opening)).skip(1);
    let rests = lines.take_while(|&line| line != "}").filter_map(|line| line.strip_prefix(prefix));
    let words =
        rests.filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next());
    words.filter(|word| !word.is_empty()).map(String::from).collect()
}

#[test]
fn every_option_call_event_error_and_refusal_is_listed() {
    for (file, opening, prefix) in [
        ("client/src/options.rs", "impl Options", "    pub fn "),
        ("client/src/client.rs", "impl<G: Game> Client<G>", "    pub fn "),
        ("client/src/event.rs", "pub enum Event", "    "),
        ("client/src/error.rs", "pub enum Error", "    "),
        ("proto/src/refusal.rs", "pub enum RefusalReason", "        "),
    ] {
        let names = names(&format!("../crates/lockstep-{file}"), opening, prefix);
        assert!(names.len() >= 10, "{file}: {names:?}");
        let missing: Vec<_> =
            names.iter().filter(|it| !PAGE.contains(&format!("`{it}`"))).collect();
        assert!(missing.is_empty(), "docs/reference.md lacks {missing:?}");
    }
}

#[test]
fn every_test_that_it_names_exists() {
    let cells = PAGE.lines().filter_map(|row| row.strip_suffix("` |")?.rsplit('`').next());
    let tests: Vec<_> = cells.filter_map(|cell| cell.split_once("::")).collect();
    assert!(tests.len() > 50);
    for (module, test) in tests {
        let source = source(&format!("it/{module}.rs"));
        assert!(source.contains(&format!("fn {test}(")), "{module}::{test} does not exist");
    }
}
