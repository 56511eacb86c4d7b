//! The match as an ordinary program.

fn main() {
    print!("{}", no_std_match::play());
}
