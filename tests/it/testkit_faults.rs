//! Each fault that the testkit offers does what it says.
