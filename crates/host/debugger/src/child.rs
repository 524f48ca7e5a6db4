//! Helper processes, and what they print.

use std::io::{self, Read};
use std::process::{Child, Command};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

/// Of a flood of output, the end is kept.
const MAX_PRINTED: usize = 64 << 10;
const DYING_TIME: Duration = Duration::from_secs(5);
/// For each process in a jail, and for all of them together.
pub const MAX_MEMORY_BYTES: u64 = 2 << 30;
const MAX_PROCESSES: usize = 256;
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// Says which cap a jail has passed, if any.
fn excess(jail: u32) -> Option<String> {
    let usage = sandbox::usage_under(jail, MAX_PROCESSES + 1);
    if usage.memory_bytes > MAX_MEMORY_BYTES {
        return Some(format!("more than {} MB of memory", MAX_MEMORY_BYTES >> 20));
    }
    (usage.processes > MAX_PROCESSES).then(|| format!("more than {MAX_PROCESSES} processes"))
}

/// Is killed when dropped.
pub struct Helper {
    pub child: Child,
    /// A jail ends with the thread that started it, so each has a thread that lasts as long as this.
    _keeper: mpsc::Sender<()>,
    /// Closes once all its descendants have let go of its output.
    silence: mpsc::Receiver<()>,
}

impl Helper {
    /// Its standard error goes to `printed`, and its output too unless `command` has a use for that.
    pub fn spawn(command: Command, printed: &Printed, takes_output: bool) -> io::Result<Self> {
        Self::start(command, printed, takes_output, false)
    }

    /// A jail that passes its caps is ended, and `printed` then says why.
    pub fn spawn_jail(command: Command, printed: &Printed) -> io::Result<Self> {
        Self::start(command, printed, false, true)
    }

    fn start(mut command: Command, printed: &Printed, takes_output: bool, is_jail: bool) -> io::Result<Self> {
        let (mut reader, writer) = io::pipe()?;
        let (printed, complaints) = (printed.clone(), printed.clone());
        if takes_output {
            command.stdout(writer.try_clone()?);
        }
        command.stderr(writer);
        let (speaking, silence) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let _speaking = speaking;
            let mut buffer = [0; 4096];
            while let Ok(size @ 1..) = reader.read(&mut buffer) {
                printed.add(&buffer[..size]);
            }
        })?;
        let ((keeper, kept), (reply, started)) = (mpsc::channel(), mpsc::channel());
        thread::Builder::new().spawn(move || {
            let child = command.spawn();
            // It holds the child's ends of the pipes.
            drop(command);
            let jail = child.as_ref().ok().filter(|_| is_jail).map(Child::id);
            reply.send(child).ok();
            while kept.recv_timeout(WATCH_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                if let Some(excess) = jail.and_then(excess) {
                    return complaints.add(format!("\nits jail was ended for having {excess}\n").as_bytes());
                }
            }
        })?;
        Ok(Self { child: started.recv().map_err(io::Error::other)??, _keeper: keeper, silence })
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        // A stub that is still dying holds the port that the next lease needs.
        self.silence.recv_timeout(DYING_TIME).ok();
    }
}

#[derive(Clone, Default)]
pub struct Printed(Arc<Mutex<Vec<u8>>>);

impl Printed {
    pub fn add(&self, bytes: &[u8]) {
        let mut all = self.0.lock();
        all.extend(bytes);
        let excess = all.len().saturating_sub(MAX_PRINTED);
        all.drain(..excess);
    }

    pub fn take(&self) -> String {
        let bytes = std::mem::take(&mut *self.0.lock());
        String::from_utf8_lossy(&bytes).replace("\r\n", "\n")
    }
}
