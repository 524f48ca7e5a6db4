//! Sockets within this machine. Windows has no jail for LLDB, so there the debugger is refused before it needs one.

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;

#[cfg(unix)]
mod unix {
    use std::io;
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixListener;
    pub use std::os::unix::net::UnixStream as Local;
    use std::path::Path;
    use std::process::Command;

    pub fn connect(path: &Path) -> io::Result<Local> {
        Local::connect(path)
    }

    pub fn listen(path: &Path) -> io::Result<UnixListener> {
        UnixListener::bind(path)
    }

    /// Makes one socket a command's input and output, and returns our end.
    pub fn attach(command: &mut Command) -> io::Result<Local> {
        let (ours, theirs) = Local::pair()?;
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        Ok(ours)
    }
}

#[cfg(windows)]
mod windows {
    use std::io::{self, ErrorKind::Unsupported};
    use std::net::TcpListener;
    pub use std::net::TcpStream as Local;
    use std::path::Path;
    use std::process::Command;

    pub fn connect(_: &Path) -> io::Result<Local> {
        Err(Unsupported.into())
    }

    pub fn listen(_: &Path) -> io::Result<TcpListener> {
        Err(Unsupported.into())
    }

    pub fn attach(_: &mut Command) -> io::Result<Local> {
        Err(Unsupported.into())
    }
}
