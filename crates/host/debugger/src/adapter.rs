//! The Debug Adapter Protocol. The sample shares the adapter's jail, so nothing that it says is trusted.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use program::text::{one_line, shorten};
use program::{Error, ErrorCode, Result};
use serde_json::{Value, json};

use crate::child::{Helper, Printed};
use crate::failed;

const MAX_MESSAGE: u64 = 16 << 20;
const MAX_EVENTS: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Adapter {
    input: ChildStdin,
    messages: Receiver<Value>,
    /// Those that came while a response was awaited.
    pub events: VecDeque<Value>,
    sequence: u64,
    /// How long a response may take.
    pub patience: Duration,
    pub is_broken: bool,
    complaints: Printed,
    _process: Helper,
}

fn read_message(from: &mut impl BufRead) -> Option<Value> {
    let mut size = None;
    loop {
        let mut line = String::new();
        from.by_ref().take(4096).read_line(&mut line).ok().filter(|size| *size > 0)?;
        match line.trim().strip_prefix("Content-Length:") {
            Some(number) => size = number.trim().parse().ok().filter(|it| *it <= MAX_MESSAGE),
            None if line.trim().is_empty() && size.is_some() => break,
            None => {}
        }
    }
    let mut body = Vec::new();
    from.take(size?).read_to_end(&mut body).ok()?;
    serde_json::from_str(&String::from_utf8_lossy(&body)).ok()
}

impl Adapter {
    /// What the program prints goes to `printed`, and the jail's standard error to `complaints`.
    pub fn start(mut command: Command, printed: Printed, complaints: Printed) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Helper::spawn_jail(command, &complaints)?;
        let pipes = process.child.stdin.take().zip(process.child.stdout.take());
        let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let ((sender, messages), mut output) = (mpsc::sync_channel(16), BufReader::new(output));
        std::thread::Builder::new().spawn(move || {
            while let Some(message) = read_message(&mut output) {
                let body = &message["body"];
                if body["category"] == "stdout" || body["category"] == "stderr" {
                    printed.add(body["output"].as_str().unwrap_or_default().as_bytes());
                } else if sender.send(message).is_err() {
                    break;
                }
            }
        })?;
        Ok(Self {
            input,
            messages,
            events: VecDeque::new(),
            sequence: 0,
            patience: PATIENCE,
            is_broken: false,
            complaints,
            _process: process,
        })
    }

    fn gone(&mut self) -> Error {
        self.is_broken = true;
        let said = self.complaints.take();
        failed(format!("LLDB has ended: {}", one_line(&shorten(said.trim(), 300))).trim_end_matches(": "))
    }

    /// `None` at the deadline.
    fn receive(&mut self, deadline: Instant) -> Result<Option<Value>> {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(None) };
        match self.messages.recv_timeout(left) {
            Ok(message) => Ok(Some(message)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(self.gone()),
        }
    }

    pub fn event(&mut self, deadline: Instant) -> Result<Option<Value>> {
        self.events.pop_front().map_or_else(|| self.receive(deadline), |event| Ok(Some(event)))
    }

    /// Returns the response's body.
    pub fn request(&mut self, command: &str, arguments: Value) -> Result<Value> {
        self.sequence += 1;
        let text =
            json!({ "seq": self.sequence, "type": "request", "command": command, "arguments": arguments })
                .to_string();
        let framed = format!("Content-Length: {}\r\n\r\n{text}", text.len());
        self.input.write_all(framed.as_bytes()).map_err(|_| self.gone())?;
        let deadline = Instant::now() + self.patience;
        while let Some(mut message) = self.receive(deadline)? {
            if message["request_seq"] != self.sequence {
                self.events.extend(Some(message).filter(|_| self.events.len() < MAX_EVENTS));
            } else if message["success"] == true {
                return Ok(message.get_mut("body").map(Value::take).unwrap_or_default());
            } else {
                let why = message["message"].as_str().unwrap_or("it gave no reason");
                return Err(failed(format!(
                    "LLDB cannot {command}: {}",
                    one_line(&shorten(why.trim(), 300))
                )));
            }
        }
        self.is_broken = true;
        Err(Error::new(ErrorCode::Timeout, "LLDB does not answer")
            .hint("the stub may be busy, or not be one"))
    }

    /// Runs one of LLDB's commands, and returns what that printed.
    pub fn command(&mut self, line: &str) -> Result<String> {
        let body =
            self.request("evaluate", json!({ "expression": format!("`{line}"), "context": "repl" }))?;
        let result = body["result"].as_str().unwrap_or_default();
        match result.lines().find_map(|line| line.strip_prefix("error: ")) {
            Some(error) => Err(failed(one_line(&shorten(error, 300)))),
            // The first line is the command itself.
            None => Ok(result.split_once('\n').unwrap_or_default().1.into()),
        }
    }
}
