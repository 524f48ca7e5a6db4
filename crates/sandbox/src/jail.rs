//! Outside programs, run under bubblewrap.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What a program needs in order to start. Nothing here is a user's.
const SYSTEM: &[&str] =
    &["/usr", "/bin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"];
const TMP_BYTES: &str = "268435456";

/// The first of these programs that is on the path.
pub fn find_program(names: &[&str]) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let candidates =
        names.iter().flat_map(|name| std::env::split_paths(&path).map(move |folder| folder.join(name)));
    candidates.filter(|it| it.is_absolute()).find(|it| it.is_file())
}

fn bubblewrap() -> io::Result<Command> {
    let missing = || io::Error::new(io::ErrorKind::NotFound, "bubblewrap (`bwrap`) is not installed");
    find_program(&["bwrap"]).map(Command::new).ok_or_else(missing)
}

/// A program that is not confined, but ends with the thread that starts it, and takes its descendants along.
pub fn leashed(program: impl AsRef<OsStr>) -> io::Result<Command> {
    let mut command = bubblewrap()?;
    command
        .args(["--unshare-pid", "--die-with-parent", "--dev-bind", "/", "/", "--proc", "/proc", "--"])
        .arg(program);
    Ok(command)
}

/// Has no network, no environment, no capabilities and no view of other processes. It can read the system's
/// programs and libraries, and otherwise only what it is given.
pub struct Jail(Command);

impl Jail {
    pub fn new() -> io::Result<Self> {
        let mut command = bubblewrap()?;
        command.env_clear().args([
            "--unshare-all",
            "--die-with-parent",
            "--new-session",
            "--cap-drop",
            "ALL",
            "--dev",
            "/dev",
        ]);
        command
            .args(["--size", TMP_BYTES, "--tmpfs", "/tmp"])
            .args(SYSTEM.iter().flat_map(|path| ["--ro-bind-try", path, path]));
        Ok(Self(command))
    }

    #[must_use]
    pub fn readable(mut self, path: &Path, inside: impl AsRef<OsStr>) -> Self {
        self.0.arg("--ro-bind").arg(path).arg(inside);
        self
    }

    /// Gives it a `/proc`, which shows only the jail's processes. It is read-only, since that of a jail which root
    /// starts could otherwise change the kernel's settings.
    #[must_use]
    pub fn with_own_processes(mut self) -> Self {
        self.0.args(["--proc", "/proc", "--remount-ro", "/proc"]);
        self
    }

    /// The program starts in `scratch`, which it sees as `/scratch` and may write to. It ends with the
    /// thread that starts it.
    pub fn command(mut self, program: &Path, scratch: &Path) -> Command {
        self.0.arg("--bind").arg(scratch).args([
            "/scratch",
            "--chdir",
            "/scratch",
            "--remount-ro",
            "/dev",
            "--remount-ro",
            "/",
        ]);
        self.0
            .args(["--setenv", "PATH", "/usr/local/bin:/usr/bin:/bin", "--setenv", "HOME", "/scratch", "--"])
            .arg(program);
        self.0
    }
}
