//! Outside programs, run under bubblewrap.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What a program needs in order to start. Nothing here is a user's.
const SYSTEM: &[&str] =
    &["/usr", "/bin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"];
const TMP_BYTES: &str = "268435456";
const REMEDY: &str = "it needs user namespaces. On Ubuntu 24.04 and later, load AppArmor's profile bwrap-userns-restrict; \
    in a container, allow them in its seccomp profile";

/// The first of these programs that is on the path.
pub fn find_program(names: &[&str]) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let candidates =
        names.iter().flat_map(|name| std::env::split_paths(&path).map(move |folder| folder.join(name)));
    candidates.filter(|it| it.is_absolute()).find(|it| it.is_file())
}

fn bubblewrap() -> io::Result<Command> {
    if !cfg!(target_os = "linux") {
        let host = if cfg!(windows) { "Windows" } else { "macOS" };
        let message = format!(
            "outside programs run only in bubblewrap's jail, which {host} lacks; run reswarm on Linux for this"
        );
        return Err(io::Error::new(io::ErrorKind::Unsupported, message));
    }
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
    /// The first call starts a jail, so that a host which forbids them gets its own error and not the jailed program's.
    /// That error is of the kind `Unsupported`.
    pub fn new() -> io::Result<Self> {
        static WORKS: AtomicBool = AtomicBool::new(false);
        if !WORKS.load(Relaxed) {
            let mut trial = Self::untried()?.with_own_processes().command_in_memory(Path::new("/bin/sh"));
            let output = trial.args(["-c", ":"]).stdin(Stdio::null()).output()?;
            if !output.status.success() {
                let printed = String::from_utf8_lossy(&output.stderr);
                let message = format!("bubblewrap cannot make a jail here ({}): {REMEDY}", printed.trim());
                return Err(io::Error::new(io::ErrorKind::Unsupported, message));
            }
            WORKS.store(true, Relaxed);
        }
        Self::untried()
    }

    fn untried() -> io::Result<Self> {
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
        self.0.arg("--bind").arg(scratch).arg("/scratch");
        self.finish(program)
    }

    /// As [`Self::command`], but `/scratch` is a small folder in memory, so that it can write to no disk.
    pub fn command_in_memory(mut self, program: &Path) -> Command {
        self.0.args(["--size", TMP_BYTES, "--tmpfs", "/scratch"]);
        self.finish(program)
    }

    fn finish(mut self, program: &Path) -> Command {
        self.0.args(["--chdir", "/scratch", "--remount-ro", "/dev", "--remount-ro", "/"]);
        self.0
            .args(["--setenv", "PATH", "/usr/local/bin:/usr/bin:/bin", "--setenv", "HOME", "/scratch", "--"])
            .arg(program);
        self.0
    }
}
