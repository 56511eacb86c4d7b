//! Nobody is stuck, or slow for long, on a path that has room for the stream.
