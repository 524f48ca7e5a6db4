//! Child processes that can compute, and talk to their parent, and nothing else.
//!
//! The parent starts one with [`spawn`]. The child opens what it was handed, then calls [`confine`]
//! before it looks at any of it. Only Linux confines; elsewhere a child is a plain process, and
//! [`Confinement`] says so.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde::{Deserialize, Serialize};

mod jail;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod peer;
mod usage;

pub use jail::{Jail, find_program, leashed};
pub use usage::{Usage, cpu_time, usage_under};

/// Which protections are in force.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confinement {
    /// Only a short list of system calls works, none of which opens a file or a socket.
    pub system_calls: bool,
    /// The kernel also denies every path, as a second line of defence.
    pub files: bool,
    pub memory: bool,
}

/// The path that starts this same executable, even after an upgrade has replaced the file.
pub fn own_executable() -> io::Result<PathBuf> {
    let link = Path::new("/proc/self/exe");
    if cfg!(target_os = "linux") && link.exists() { Ok(link.to_owned()) } else { std::env::current_exe() }
}

/// Starts a child with pipes for its standard streams and an empty environment, so that it sees
/// neither the parent's keys nor its terminal.
pub fn spawn<S: AsRef<OsStr>>(program: &Path, arguments: impl IntoIterator<Item = S>) -> io::Result<Child> {
    let mut command = Command::new(program);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::arg0(&mut command, program_name());
    command
        .args(arguments)
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
}

/// What `ps` shows for the parent, so that its children are listed under the same name.
#[cfg(unix)]
fn program_name() -> std::ffi::OsString {
    std::env::args_os().next().unwrap_or_default()
}

/// Confines the calling process for good. It must have no other thread yet, and can start none afterwards. So
/// `start_threads` is called part of the way through, and returns once all that it has started are running.
///
/// It fails if system calls cannot be filtered on a platform where they should be.
pub fn confine(memory_bytes: u64, start_threads: impl FnOnce() -> io::Result<()>) -> io::Result<Confinement> {
    #[cfg(target_os = "linux")]
    return linux::confine(memory_bytes, start_threads);
    #[cfg(not(target_os = "linux"))]
    {
        let _ = memory_bytes;
        start_threads().map(|()| Confinement::default())
    }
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
    #[cfg(target_os = "linux")]
    return peer::is_own_user(server, client);
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (server, client);
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Whether this process was started with the signal ignored, as `nohup` does.
pub fn is_ignored(signal: i32) -> bool {
    #[cfg(target_os = "linux")]
    return linux::is_ignored(signal);
    #[cfg(not(target_os = "linux"))]
    {
        let _ = signal;
        false
    }
}

/// How many files and sockets this process may have open, if that is known.
pub fn most_descriptors() -> Option<usize> {
    #[cfg(target_os = "linux")]
    return linux::most_descriptors();
    #[cfg(not(target_os = "linux"))]
    None
}
