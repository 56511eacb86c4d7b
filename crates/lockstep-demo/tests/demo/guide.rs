//! The guide shows exactly the code of the crate beside it, which is built and tested.

#[test]
fn the_guide_shows_the_files_of_its_crate() {
    let blocks = include_str!("../../../../docs/guide.md").split("```rust\n").skip(1);
    let shown: Vec<_> = blocks.filter_map(|block| block.split("```").next()).collect();
    let files = [
        include_str!("../../../../docs/guide/src/lib.rs"),
        include_str!("../../../../docs/guide/tests/tug.rs"),
        include_str!("../../../../docs/guide/src/main.rs"),
    ];
    assert_eq!(shown, files);
}
