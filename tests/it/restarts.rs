//! What a match keeps when its relay restarts.
