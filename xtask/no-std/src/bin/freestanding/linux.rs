//! What a C library would give on aarch64 Linux: an entry point, system calls, and memory functions.

use core::fmt::{self, Write};

const WRITE: usize = 64;
const EXIT: usize = 93;

#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    exit(Descriptor(1).write_str(&no_std_match::play()).is_err().into())
}

pub(crate) fn fail(why: impl fmt::Display) -> ! {
    let _ = writeln!(Descriptor(2), "{why}");
    exit(101)
}

struct Descriptor(usize);

impl Write for Descriptor {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let written: usize;
        // SAFETY: the kernel only reads `text`.
        unsafe {
            core::arch::asm!(
                "svc 0",
                in("x8") WRITE,
                inout("x0") self.0 => written,
                in("x1") text.as_ptr(),
                in("x2") text.len(),
            );
        }
        if written == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

fn exit(code: usize) -> ! {
    // SAFETY: the call does not return.
    unsafe { core::arch::asm!("svc 0", in("x8") EXIT, in("x0") code, options(noreturn)) }
}

/// The compiler's runtime asks which optional instructions there are. None are needed.
#[unsafe(no_mangle)]
extern "C" fn getauxval(_: usize) -> usize {
    0
}

// These are volatile, or the compiler would turn each loop into a call of the function itself.

#[unsafe(no_mangle)]
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    for step in 0..len {
        let at = if to.cast_const() < from { step } else { len - 1 - step };
        // SAFETY: the caller gives `len` bytes at each.
        unsafe { to.add(at).write_volatile(from.add(at).read_volatile()) };
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, byte: i32, len: usize) -> *mut u8 {
    // SAFETY: the caller gives `len` bytes.
    (0..len).for_each(|at| unsafe { to.add(at).write_volatile(byte as u8) });
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, len: usize) -> i32 {
    // SAFETY: the caller gives `len` bytes at each.
    let byte = |of: *const u8, at| i32::from(unsafe { of.add(at).read_volatile() });
    (0..len).map(|at| byte(left, at) - byte(right, at)).find(|&it| it != 0).unwrap_or(0)
}

core::arch::global_asm!(".globl memcpy, bcmp", "memcpy: b {}", "bcmp: b {}", sym memmove, sym memcmp);
