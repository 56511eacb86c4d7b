//! The match as a WebAssembly module, which `xtask/no-std/run.mjs` calls.
#![no_main]

use std::ffi::{CString, c_char};

#[unsafe(no_mangle)]
extern "C" fn play() -> *const c_char {
    CString::new(physics_match::play()).expect("the report is text").into_raw()
}
