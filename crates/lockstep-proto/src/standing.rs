//! How a player's connections are doing, as a game's monitor shows it.

use crate::coded_enum::coded_enum;

coded_enum! {
    /// Whether a player holds the match up, and by what.
    #[derive(Default)]
    pub enum Holdup {
        /// The player keeps up.
        #[default]
        None = 0 "none",
        /// The player's link is lossy, slow or silent.
        Link = 1 "link",
        /// The player's machine cannot run the game at the session's rate.
        Cpu = 2 "cpu",
    } else None
}

coded_enum! {
    /// How things stand with the direct path to another player. Unless it is open, that player's input
    /// comes through the relay alone.
    #[derive(Default)]
    pub enum DirectPath {
        /// None is being tried: the session or one of the two does not allow it, one of them is away or
        /// has all the paths that it may, or the match is not being played.
        #[default]
        Off = 0 "off",
        /// The two are trying to reach each other.
        Trying = 1 "trying",
        /// It carries their inputs.
        Open = 2 "open",
        /// Nothing has got through, as between two NATs that choose ports at random.
        Unreachable = 3 "unreachable",
        /// It was open, and has fallen silent.
        Lost = 4 "lost",
        /// It was no quicker than the relay.
        Slow = 5 "slow",
        /// One player's link to the relay got worse beside it, so that line may lack the room for both.
        Congested = 6 "congested",
        /// One player sent other inputs on it than to the relay.
        Distrusted = 7 "distrusted",
    } else Lost
}
