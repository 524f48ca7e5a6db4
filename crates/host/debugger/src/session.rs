//! One process under LLDB. Every address here is the process's own.

use std::time::{Duration, Instant};

use program::text::parse_number;
use program::{Error, FileKind, Result};
use serde_json::json;

use crate::adapter::Adapter;
use crate::failed;
use crate::start::{Holdings, LANDMARK, Subject, plain};

const STOP_TIME: Duration = Duration::from_secs(20);
const FAREWELL_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub enum Motion {
    Continue,
    /// One instruction.
    Step,
    /// The same, but over a call.
    Next,
    /// Until the function returns.
    Finish,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    /// With LLDB's words for why.
    Stopped(String),
    /// We stopped it, at the deadline.
    Interrupted,
    Exited(i64),
}

#[derive(Clone, Copy, Debug)]
pub enum Point {
    Break(u64),
    Watch(u64),
}

pub struct Frame {
    pub address: u64,
    /// From the symbols that LLDB has.
    pub name: String,
}

pub struct Session {
    adapter: Adapter,
    holdings: Holdings,
    halt: Halt,
    thread: u64,
    name: String,
    /// The executable is the first module, whatever its name.
    is_executable: bool,
    landmark: Vec<u8>,
    base: Option<u64>,
    is_ours: bool,
}

fn checked(register: &str) -> Result<&str> {
    let is_name = register.starts_with(|c: char| c.is_ascii_alphabetic())
        && register.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name
        .then_some(register)
        .ok_or_else(|| Error::invalid(format!("`{register}` is not a register's name")))
}

/// The lines of the form `NAME = 0xVALUE`. Of a vector, the low half.
fn values(text: &str) -> impl Iterator<Item = (String, u64)> {
    text.lines().filter_map(|line| {
        let (name, rest) = line.split_once(" = 0x")?;
        Some((name.trim().into(), u128::from_str_radix(rest.split_whitespace().next()?, 16).ok()? as u64))
    })
}

impl Session {
    pub(crate) fn new(
        adapter: Adapter,
        holdings: Holdings,
        subject: &Subject,
        is_ours: bool,
    ) -> Result<Self> {
        let (name, is_executable) = (plain(subject.name), subject.image.kind != FileKind::Library);
        let mut session = Self {
            adapter,
            holdings,
            halt: Halt::Interrupted,
            thread: 0,
            name,
            is_executable,
            landmark: subject.landmark.clone(),
            base: None,
            is_ours,
        };
        session.halt = match session.wait(Instant::now() + STOP_TIME, true)? {
            Some(Halt::Stopped(_)) => Halt::Stopped("start".into()),
            _ => return Err(failed("the process did not stop for the debugger")),
        };
        session.base()?;
        Ok(session)
    }

    pub fn halt(&self) -> &Halt {
        &self.halt
    }

    pub fn is_over(&self) -> bool {
        self.adapter.is_broken || matches!(self.halt, Halt::Exited(_))
    }

    pub fn device(&self) -> Option<&str> {
        self.holdings.lease.as_ref().map(|it| &*it.device)
    }

    pub fn thread(&self) -> u64 {
        self.thread
    }

    /// What the program has printed since this was last called.
    pub fn take_printed(&self) -> String {
        self.holdings.printed.take()
    }

    /// Where the file's header is, once it is loaded.
    pub fn base(&mut self) -> Result<Option<u64>> {
        if self.base.is_none() && !self.is_over() {
            let listing = self.adapter.command("image list -h -b")?;
            let modules = listing.lines().filter_map(|line| line.split_once("] ")?.1.split_once(' '));
            let mut modules =
                modules.filter_map(|(address, name)| Some((parse_number(address)?, name.trim())));
            self.base = modules.find(|(address, name)| self.is_subject(*address, name)).map(|it| it.0);
        }
        Ok(self.base)
    }

    /// LLDB takes whatever file it is given for the executable, and breakpoints in the wrong one would corrupt it.
    fn is_subject(&mut self, address: u64, name: &str) -> bool {
        match self.landmark.len() {
            0 => self.is_executable || self.name == plain(name),
            // Where nothing is mapped, LLDB reads from the file.
            _ if !address.is_multiple_of(0x1000) => false,
            size => self
                .read(address.wrapping_add(LANDMARK.start.into()), size)
                .is_ok_and(|it| it == self.landmark),
        }
    }

    fn command(&mut self, line: &str) -> Result<String> {
        match self.halt {
            Halt::Exited(code) => Err(Error::invalid(format!("the process has exited, with status {code}"))),
            _ => self.adapter.command(line),
        }
    }

    /// One stop can bring an event for each thread, so only one that follows a resumption is new.
    fn wait(&mut self, deadline: Instant, mut has_resumed: bool) -> Result<Option<Halt>> {
        while let Some(event) = self.adapter.event(deadline)? {
            let body = &event["body"];
            match event["event"].as_str() {
                Some("continued") => has_resumed = true,
                Some("exited") => return Ok(Some(Halt::Exited(body["exitCode"].as_i64().unwrap_or(-1)))),
                Some("stopped") if has_resumed => {
                    let thread = body["threadId"].as_u64().unwrap_or(self.thread);
                    if std::mem::replace(&mut self.thread, thread) != thread {
                        self.adapter.command(&format!("thread select -t {thread}"))?;
                    }
                    let why = body["description"].as_str().or(body["reason"].as_str());
                    if why == Some("exec") {
                        (self.base, self.is_executable) = (None, false);
                    }
                    return Ok(Some(Halt::Stopped(why.unwrap_or_default().into())));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    pub fn run(&mut self, motion: Motion, deadline: Instant) -> Result<Halt> {
        self.adapter.events.clear();
        self.command(match motion {
            Motion::Continue => "process continue",
            Motion::Step => "thread step-inst",
            Motion::Next => "thread step-inst-over",
            Motion::Finish => "thread step-out",
        })?;
        self.halt = match self.wait(deadline, false)? {
            Some(halt) => halt,
            None => {
                // It fails if the process has just stopped of itself.
                self.adapter.command("process interrupt").ok();
                match self.wait(Instant::now() + STOP_TIME, true)? {
                    Some(Halt::Stopped(why)) if why.starts_with("signal") => Halt::Interrupted,
                    Some(halt) => halt,
                    None => {
                        self.adapter.is_broken = true;
                        return Err(failed("the process runs on, and its stub cannot interrupt it"));
                    }
                }
            }
        };
        Ok(self.halt.clone())
    }

    /// `pc` and `sp` work on every processor.
    pub fn register(&mut self, name: &str) -> Result<u64> {
        let text = self.command(&format!("register read -f hex {}", checked(name)?))?;
        values(&text).next().map(|it| it.1).ok_or_else(|| failed(format!("cannot read `{name}`")))
    }

    /// The general ones.
    pub fn registers(&mut self) -> Result<Vec<(String, u64)>> {
        Ok(values(&self.command("register read")?).collect())
    }

    pub fn set_register(&mut self, name: &str, value: u64) -> Result<()> {
        self.command(&format!("register write {} {value:#x}", checked(name)?)).map(drop)
    }

    /// It returns less where memory ends. The protocol's own `readMemory` makes `lldb-dap` 19 exit.
    pub fn read(&mut self, address: u64, size: usize) -> Result<Vec<u8>> {
        let text = self.command(&format!("memory read --force -f x -s 1 -l 256 -c {size} {address:#x}"));
        let text = text.map_err(|error| match error.message.starts_with("memory read failed") {
            true => Error::not_found(format!("nothing is mapped at {address:#x}")),
            false => error,
        })?;
        let rows = text.lines().filter(|line| line.starts_with("0x")).filter_map(|line| line.split_once(':'));
        let bytes = rows
            .flat_map(|row| row.1.split_whitespace())
            .filter_map(|it| u8::try_from(parse_number(it)?).ok());
        Ok(bytes.take(size).collect())
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        let bytes = String::from_iter(bytes.iter().map(|byte| format!(" {byte:#x}")));
        self.command(&format!("memory write -s 1 {address:#x}{bytes}")).map(drop)
    }

    fn numbered(&mut self, line: &str, before: &str) -> Result<u64> {
        let text = self.command(line)?;
        let number = text
            .match_indices(before)
            .find_map(|(at, _)| text[at + before.len()..].split_once(':')?.0.parse().ok());
        number.ok_or_else(|| failed("LLDB did not set it"))
    }

    pub fn break_at(&mut self, address: u64) -> Result<Point> {
        self.numbered(&format!("breakpoint set --address {address:#x}"), "Breakpoint ").map(Point::Break)
    }

    pub fn watch(&mut self, address: u64, size: u64, includes_reads: bool) -> Result<Point> {
        let access = if includes_reads { "read_write" } else { "write" };
        let line = format!("watchpoint set expression -w {access} -s {size} -- {address:#x}");
        let hint = "a processor watches a few aligned words, and qemu none";
        self.numbered(&line, "Watchpoint ").map(Point::Watch).map_err(|error| error.hint(hint))
    }

    pub fn remove(&mut self, point: Point) -> Result<()> {
        let line = match point {
            Point::Break(number) => format!("breakpoint delete {number}"),
            Point::Watch(number) => format!("watchpoint delete {number}"),
        };
        self.command(&line).map(drop)
    }

    pub fn stack(&mut self, depth: usize) -> Result<Vec<Frame>> {
        let body = self.adapter.request("stackTrace", json!({ "threadId": self.thread, "levels": depth }))?;
        let frames = body["stackFrames"].as_array().into_iter().flatten().filter_map(|frame| {
            let address = parse_number(frame["instructionPointerReference"].as_str()?)?;
            Some(Frame { address, name: frame["name"].as_str()?.into() })
        });
        Ok(frames.take(depth).collect())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if !self.is_over() {
            self.adapter.patience = FAREWELL_TIME;
            self.adapter.request("disconnect", json!({ "terminateDebuggee": self.is_ours })).ok();
        }
    }
}
