//! What Linux and macOS do alike.

#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

pub struct Child(std::process::Child);

/// Starts a child without the parent's environment, so that it sees neither the parent's keys nor its terminal. Returns it with its
/// input and its output. It confines itself, so `_is_confined` changes nothing here.
pub fn spawn(
    program: &Path,
    arguments: &[&OsStr],
    _is_confined: bool,
) -> io::Result<(Child, impl Write + use<>, impl Read + use<>)> {
    let mut child = Command::new(program)
        // `ps` then lists it under its parent's name.
        .arg0(std::env::args_os().next().unwrap_or_default())
        .args(arguments)
        .env_clear()
        // What the allocator reserves counts towards the limit on memory. Its usual gigabyte would leave nothing for the C
        // library under a lower limit, and would itself not be held to that.
        .env(crate::ARENA_RESERVE, "64MiB")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    Ok((Child(child), input, output))
}

impl Child {
    pub fn has_ended(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }

    pub fn end(&mut self) -> io::Result<ExitStatus> {
        self.0.kill().ok();
        self.0.wait()
    }

    /// How long it has run on any core, where the system tells.
    pub fn cpu_time(&self) -> Option<Duration> {
        crate::host::cpu_time(self.0.id())
    }
}

/// Sets a limit, or the tightest one that is already in force if that is lower.
pub(crate) fn limit(resource: libc::c_int, value: u64) -> bool {
    let mut limits = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a pointer to a live `rlimit`.
    unsafe {
        if libc::getrlimit(resource as _, &raw mut limits) != 0 {
            return false;
        }
        limits.rlim_max = limits.rlim_max.min(value);
        limits.rlim_cur = limits.rlim_max;
        libc::setrlimit(resource as _, &raw const limits) == 0
    }
}

/// Closes every descriptor above the standard three that `folder` lists. Those that the parent's own parent left open would
/// otherwise be reachable.
pub(crate) fn close_descriptors_in(folder: &str) -> io::Result<()> {
    let open = std::fs::read_dir(folder)?.flatten();
    let open = Vec::from_iter(open.filter_map(|it| it.file_name().to_str()?.parse::<i32>().ok()));
    for descriptor in open.into_iter().filter(|it| *it > 2) {
        // SAFETY: the call takes a plain number, and no descriptor above the standard three is in use.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

/// How many files and sockets this process may have open, if that is known.
pub fn most_descriptors() -> Option<usize> {
    let mut limits = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call only writes to `limits`.
    let is_known = unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limits) } == 0;
    limits.rlim_cur.try_into().ok().filter(|_| is_known)
}

/// Whether this process was started with the signal ignored, as `nohup` does.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and the call only writes to it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Takes away all that other users may do with a file or a folder.
pub fn close_to_others(path: &Path) -> io::Result<()> {
    let mode = path.metadata()?.permissions().mode();
    if mode & 0o077 == 0 {
        return Ok(());
    }
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode & !0o077))
}
