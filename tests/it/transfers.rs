//! Snapshots and histories arrive soon, in a fair order and within bounded memory.
