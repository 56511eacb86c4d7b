//! Paths that carry little, or only small datagrams.
