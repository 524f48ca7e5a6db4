//! Confinement on macOS: a sandbox profile that denies everything, and a thread that watches the memory.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::io;
use std::time::Duration;

use crate::Confinement;
pub use crate::lsof::is_own_user;
use crate::unix::{close_descriptors_in, limit};

pub const MEANS: &str = "a sandbox profile";
pub const OWN_VARIABLES: &[&str] = &["__CF_USER_TEXT_ENCODING"];

/// What is open stays usable. `abort` signals the process itself, and the allocator asks for the sizes of pages and caches.
const PROFILE: &CStr =
    c"(version 1) (deny default) (allow signal (target self)) (allow sysctl-read (sysctl-name-prefix \"hw.\"))";
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

unsafe extern "C" {
    /// With no flags, the profile is the text of one.
    fn sandbox_init(profile: *const c_char, flags: u64, error: *mut *mut c_char) -> c_int;
}

pub fn confine(memory_bytes: u64, start_threads: impl FnOnce() -> io::Result<()>) -> io::Result<Confinement> {
    close_descriptors_in("/dev/fd")?;
    limit(libc::RLIMIT_CORE, 0);
    std::thread::Builder::new().spawn(move || watch(memory_bytes))?;
    start_threads()?;
    let mut error = std::ptr::null_mut();
    // SAFETY: the profile ends in a zero. The call writes only to `error`, which is then null or such a string.
    let failure = unsafe {
        (sandbox_init(PROFILE.as_ptr(), 0, &raw mut error) != 0).then(|| {
            let why = if error.is_null() { c"no reason is given" } else { CStr::from_ptr(error) };
            format!("the sandbox profile is refused: {}", why.to_string_lossy())
        })
    };
    Ok(Confinement { failure, has_landlock: false })
}

/// macOS enforces no limit on memory, and does not end a child with its parent. This ends the process in either case.
fn watch(memory_bytes: u64) {
    const LAUNCHD: libc::pid_t = 1;
    loop {
        // SAFETY: all zeros are a valid `rusage`, and the call only writes to it. The others take plain numbers.
        unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
            // Unlike Linux, it counts in bytes.
            if usage.ru_maxrss as u64 > memory_bytes || libc::getppid() == LAUNCHD {
                libc::_exit(1);
            }
        }
        std::thread::sleep(WATCH_INTERVAL);
    }
}

pub fn cpu_time(_: u32) -> Option<Duration> {
    None
}
