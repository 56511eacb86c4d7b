//! Keeps `docs/bevy.md` in step with the Bevy example, which takes too long to build here.

const PAGE: &str = include_str!("../../docs/bevy.md");
const NETCODE: &str = include_str!("../../crates/examples/bevy/src/netcode.rs");
const SOURCES: [&str; 5] = [
    NETCODE,
    include_str!("../../crates/examples/bevy/src/main.rs"),
    include_str!("../../crates/examples/bevy/src/rules.rs"),
    include_str!("../../crates/examples/bevy/src/tests.rs"),
    include_str!("../../crates/examples/bevy/src/view.rs"),
];

#[test]
fn all_its_code_is_from_the_example() {
    let blocks = PAGE.split("```rust\n").skip(1).filter_map(|it| it.split("```").next());
    let paragraphs: Vec<_> = blocks.flat_map(|block| block.split("\n\n")).collect();
    assert!(paragraphs.len() > 5);
    for paragraph in paragraphs {
        assert!(SOURCES.iter().any(|it| it.contains(paragraph)), "the example lacks\n{paragraph}");
    }
}

#[test]
fn it_has_the_whole_netcode_which_takes_at_most_25_lines() {
    assert!(PAGE.contains(NETCODE));
    assert!(NETCODE.lines().filter(|line| !line.is_empty()).count() <= 25);
}
