//! Helper processes, and what they print.

use std::io::{self, Read};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;

/// Of a flood of output, the end is kept.
const MAX_PRINTED: usize = 64 << 10;

/// Is killed when dropped.
pub struct Helper {
    pub child: Child,
    /// A jail ends with the thread that started it, so each has a thread that lasts as long as this.
    _keeper: mpsc::Sender<()>,
}

impl Helper {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let ((keeper, kept), (reply, started)) = (mpsc::channel(), mpsc::channel());
        thread::Builder::new().spawn(move || {
            let child = command.spawn();
            // It holds the child's ends of the pipes.
            drop(command);
            reply.send(child).ok();
            kept.recv().ok();
        })?;
        Ok(Self { child: started.recv().map_err(io::Error::other)??, _keeper: keeper })
    }

    /// Its standard error goes to `printed`, and its output too unless `command` has a use for that.
    pub fn spawn_into(mut command: Command, printed: &Printed, takes_output: bool) -> io::Result<Self> {
        let ((mut reader, writer), printed) = (io::pipe()?, printed.clone());
        if takes_output {
            command.stdout(writer.try_clone()?);
        }
        command.stderr(writer);
        thread::Builder::new().spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(size @ 1..) = reader.read(&mut buffer) {
                printed.add(&buffer[..size]);
            }
        })?;
        Self::spawn(command)
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[derive(Clone, Default)]
pub struct Printed(Arc<Mutex<Vec<u8>>>);

impl Printed {
    pub fn add(&self, bytes: &[u8]) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.extend(bytes);
        let excess = all.len().saturating_sub(MAX_PRINTED);
        all.drain(..excess);
    }

    pub fn take(&self) -> String {
        let bytes = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        String::from_utf8_lossy(&bytes).replace("\r\n", "\n")
    }
}
