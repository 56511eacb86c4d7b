//! The match without std or a C library, so that rust-lld alone can link it for aarch64 Linux.
//!
//! Checking it for any target also proves that lockstep-core and lockstep-proto need no std. If std
//! came in anywhere there would be two panic handlers, which is error E0152.
#![no_std]
#![no_main]

#[cfg(target_arch = "aarch64")]
mod linux;

use core::alloc::{GlobalAlloc, Layout};
use core::sync::atomic::{AtomicUsize, Ordering};

// The compiler does not load a crate that nothing names.
use no_std_match as _;

const HEAP_BYTES: usize = 256 << 20;
static mut HEAP: [u8; HEAP_BYTES] = [0; HEAP_BYTES];

/// It never frees: one match fits in the heap.
struct Bump(AtomicUsize);

// SAFETY: each call gets an aligned part of the heap that no other call has had.
unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let room = layout.size() + layout.align();
        let used = self.0.fetch_add(room, Ordering::Relaxed);
        if used + room > HEAP_BYTES {
            return core::ptr::null_mut();
        }
        let start = (&raw mut HEAP).cast::<u8>().wrapping_add(used);
        start.map_addr(|address| address.next_multiple_of(layout.align()))
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static ALLOCATOR: Bump = Bump(AtomicUsize::new(0));

#[cfg(target_arch = "aarch64")]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    linux::fail(info)
}

#[cfg(not(target_arch = "aarch64"))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
