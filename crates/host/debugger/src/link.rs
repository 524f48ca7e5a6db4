//! Reaches a stub, and relays it to a socket that the jailed LLDB can see.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Weak;
use std::thread;
use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::child::{Helper, Printed};
use crate::socket::{self, Local};

const POLL: Duration = Duration::from_millis(20);
/// How long a stub that we start may take to listen.
const START_TIME: Duration = Duration::from_secs(20);
const CONNECT_TIME: Duration = Duration::from_secs(10);

/// A stub of the GDB remote protocol, as the configuration describes it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Device {
    /// `HOST:PORT`. With `ssh`, as seen from that host.
    address: Option<String>,
    socket: Option<PathBuf>,
    /// The destination to tunnel through.
    ssh: Option<String>,
    /// A command that starts the stub for each lease. It and its children end with the lease.
    #[serde(default)]
    start: Vec<String>,
}

pub enum Stream {
    Tcp(TcpStream),
    Unix(Local),
}

impl Device {
    /// Says what is wrong with it.
    pub fn check(&self, name: &str) -> Result<(), &'static str> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if name.is_empty() || name == "any" || !name.chars().all(is_plain) {
            Err("its name must be of letters, digits, - and _, and not be `any`")
        } else if self.address.is_some() == self.socket.is_some() {
            Err("give it either `address` or `socket`")
        } else if self.ssh.is_some() && self.address.is_none() {
            Err("`ssh` needs an `address`")
        } else {
            Ok(())
        }
    }

    pub(crate) fn is_started_by_us(&self) -> bool {
        !self.start.is_empty()
    }

    pub(crate) fn connect(&self, helpers: &mut Vec<Helper>, printed: &Printed) -> io::Result<Stream> {
        let Some((program, arguments)) = self.start.split_first() else {
            return self.reach(helpers, printed);
        };
        let mut command = sandbox::leashed(program)?;
        command.args(arguments).stdin(Stdio::null());
        let (mut starter, deadline) = (Helper::spawn(command, printed, true)?, Instant::now() + START_TIME);
        loop {
            match self.reach(helpers, printed) {
                Err(_) if Instant::now() < deadline && !starter.has_ended() => thread::sleep(POLL),
                result => return result.inspect(|_| helpers.push(starter)),
            }
        }
    }

    fn reach(&self, helpers: &mut Vec<Helper>, printed: &Printed) -> io::Result<Stream> {
        let address = self.address.as_deref().unwrap_or_default();
        if let Some(socket) = &self.socket {
            return socket::connect(socket).map(Stream::Unix);
        }
        if let Some(host) = &self.ssh {
            let mut command = Command::new("ssh");
            command.args(["-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "-W", address, "--", host]);
            let (helper, stream) = over_standard_streams(command, printed)?;
            greet(&stream)?;
            helpers.push(helper);
            return Ok(Stream::Unix(stream));
        }
        let mut result = Err(io::ErrorKind::NotFound.into());
        for address in address.to_socket_addrs()? {
            result = result.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIME));
        }
        result.and_then(|stream| stream.set_nodelay(true).map(|()| Stream::Tcp(stream)))
    }
}

/// A tunnel opens whether or not anything listens at its end, so this asks the stub for its current thread.
fn greet(mut stream: &Local) -> io::Result<()> {
    stream.set_read_timeout(Some(START_TIME))?;
    stream.write_all(b"+$qC#b4")?;
    let mut byte = [0];
    while byte != *b"#" {
        stream.read_exact(&mut byte)?;
    }
    stream.read_exact(&mut [0; 2])?;
    stream.write_all(b"+")?;
    stream.set_read_timeout(None)
}

/// Starts a program with one socket as its input and output. It ends when that closes, even if we are killed.
pub fn over_standard_streams(mut command: Command, printed: &Printed) -> io::Result<(Helper, Local)> {
    let ours = socket::attach(&mut command)?;
    Ok((Helper::spawn(command, printed, false)?, ours))
}

impl Stream {
    fn pour_into(&self, other: &Self) {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let read = match self {
                Self::Tcp(stream) => (&*stream).read(&mut buffer),
                Self::Unix(stream) => (&*stream).read(&mut buffer),
            };
            let Ok(size @ 1..) = read else { break };
            let written = match other {
                Self::Tcp(stream) => (&*stream).write_all(&buffer[..size]),
                Self::Unix(stream) => (&*stream).write_all(&buffer[..size]),
            };
            if written.is_err() {
                break;
            }
        }
        match other {
            Self::Tcp(stream) => stream.shutdown(Shutdown::Both).ok(),
            Self::Unix(stream) => stream.shutdown(Shutdown::Both).ok(),
        };
    }

    /// Serves the first connection to `path`, if that comes while `wanted` lives.
    pub fn relay(self, path: &Path, wanted: Weak<()>) -> io::Result<()> {
        let (listener, stub) = (socket::listen(path)?, self);
        listener.set_nonblocking(true)?;
        thread::Builder::new().spawn(move || {
            while wanted.strong_count() > 0 {
                if let Ok((lldb, _)) = listener.accept() {
                    let lldb = Self::Unix(lldb);
                    return thread::scope(|scope| {
                        scope.spawn(|| stub.pour_into(&lldb));
                        lldb.pour_into(&stub);
                    });
                }
                thread::sleep(POLL);
            }
        })?;
        Ok(())
    }
}
