//! The match as an ordinary program.

fn main() {
    print!("{}", physics_match::play());
}
