//! The guide shows exactly the code of `crates/examples/guide`, which is built and tested.

#[test]
fn the_guide_shows_the_files_of_its_crate() {
    let blocks = include_str!("../../../../docs/guide.md").split("```rust\n").skip(1);
    let shown: Vec<_> = blocks.filter_map(|block| block.split("```").next()).collect();
    let files = [
        include_str!("../../../examples/guide/src/lib.rs"),
        include_str!("../../../examples/guide/tests/tug.rs"),
        include_str!("../../../examples/guide/src/main.rs"),
        include_str!("../../../examples/guide/examples/show.rs"),
    ];
    assert_eq!(shown, files);
}
