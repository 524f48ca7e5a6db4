//! Child processes that can compute, and talk to their parent, and nothing else; and what else differs between hosts.
//!
//! The parent starts one with [`spawn`]. The child opens what it was handed, then calls [`confine`] before it looks at any
//! of it. Each host has a module that does this by its own means.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

mod jail;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "macos", all(test, unix)))]
mod lsof;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(unix)]
mod unix;
mod usage;
#[cfg(windows)]
mod windows;

pub use self::jail::{Jail, find_program, leashed};
#[cfg(target_os = "linux")]
use self::linux as host;
#[cfg(target_os = "macos")]
use self::macos as host;
#[cfg(unix)]
pub use self::unix::{Child, close_to_others, is_ignored, most_descriptors, spawn};
pub use self::usage::{Usage, usage_under};
#[cfg(windows)]
use self::windows as host;
#[cfg(windows)]
pub use self::windows::{Child, close_to_others, most_descriptors, spawn};

/// What confines a worker here, for `doctor`.
pub const MEANS: &str = host::MEANS;

/// Which protections are in force.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confinement {
    /// Why the process can still reach files or the network, if it can.
    pub failure: Option<String>,
    /// On Linux, the kernel also denies every path, as a second line of defence.
    pub has_landlock: bool,
}

/// The path that starts this same executable, even after an upgrade has replaced the file.
pub fn own_executable() -> io::Result<PathBuf> {
    let link = Path::new("/proc/self/exe");
    if cfg!(target_os = "linux") && link.exists() { Ok(link.to_owned()) } else { std::env::current_exe() }
}

/// Confines the calling process for good. It must have no other thread yet, and may be unable to start one afterwards. So
/// `start_threads` is called part of the way through, and returns once all that it has started are running.
///
/// The host's word is not taken for it: `readable` is a file that the process could open before, and it tries again.
pub fn confine(
    memory_bytes: u64,
    readable: &Path,
    start_threads: impl FnOnce() -> io::Result<()>,
) -> io::Result<Confinement> {
    let mut confinement = host::confine(memory_bytes, start_threads)?;
    if confinement.failure.is_none() && std::fs::File::open(readable).is_ok() {
        confinement.failure = Some(format!("this host accepts {MEANS}, but still lets it read files"));
    }
    Ok(confinement)
}

/// Whether the host gives this variable to a process that was started with none.
pub fn is_hosts_variable(name: &std::ffi::OsStr) -> bool {
    if name == ARENA_RESERVE {
        return true;
    }
    host::OWN_VARIABLES.iter().any(|it| name.eq_ignore_ascii_case(it))
}

/// False if the process cannot even start the library for sockets. Rust panics on that, so it has to be asked first.
pub fn may_have_sockets() -> bool {
    #[cfg(windows)]
    return windows::starts_sockets();
    #[cfg(not(windows))]
    true
}

/// Huge pages speed up a worker's analysis, but cost each mostly idle thread of the parent megabytes. Children
/// inherit the choice.
pub fn allow_huge_pages(allowed: bool) {
    #[cfg(target_os = "linux")]
    linux::allow_huge_pages(allowed);
    #[cfg(not(target_os = "linux"))]
    let _ = allowed;
}

/// Whether a connection to `server` from `client` is held by this process's user, on this machine.
pub fn is_own_user(server: std::net::SocketAddr, client: std::net::SocketAddr) -> io::Result<bool> {
    host::is_own_user(server, client)
}

/// The setting of the allocator that a worker is started with. Its value is ours, and no secret of the parent's.
const ARENA_RESERVE: &str = "MIMALLOC_ARENA_RESERVE";
