//! A library with its own panic handler. If std is linked in anywhere, there are two, and the build
//! fails with E0152. It is only ever built, never run.
#![no_std]

use core::alloc::{GlobalAlloc, Layout};

use lockstep_core::{Engine, EngineOptions};
use lockstep_proto::wire::ToRelay;

/// Uses both crates, since the compiler does not load one that nothing names.
#[unsafe(no_mangle)]
pub extern "C" fn use_lockstep() -> usize {
    let engine = Engine::<()>::new(2, EngineOptions::default());
    ToRelay::Seek { frame: engine.frame() }.to_vec().len()
}

struct NoMemory;

// SAFETY: an allocator may always fail.
unsafe impl GlobalAlloc for NoMemory {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        core::ptr::null_mut()
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static ALLOCATOR: NoMemory = NoMemory;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
