//! The last frames of a match reach everyone.
