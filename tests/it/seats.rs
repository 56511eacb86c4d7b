//! Only a player's own fault costs it its seat.
