//! The parent's end: starts a worker, asks it things, and kills it when it is late.

use std::ffi::OsStr;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use program::{Error, ErrorCode, Result};
use sandbox::Child;
use serde::Deserialize;

use crate::protocol::{Analysed, Encoded, Message, decode, read_frame, write_frame};
use crate::query::{Analyse, Revise};
use crate::watch::Stage;
use crate::{Query, Watch};

/// How soon a cancelled call's worker is ended.
const CANCEL_INTERVAL: Duration = Duration::from_millis(50);
/// Decompiling has its deadline in CPU time, so that a busy machine gives the same result. A worker that gets no CPU is
/// ended after this many times as long.
const MAX_SLOWDOWN: u32 = 20;

/// How workers are started.
#[derive(Clone, Debug)]
pub struct Launcher {
    /// An executable that calls [`crate::run`] when its first argument is [`crate::COMMAND`].
    pub executable: PathBuf,
    pub memory_bytes: u64,
    /// A worker goes on where the host cannot confine it.
    pub allows_unconfined: bool,
}

impl Launcher {
    /// Workers that are this same executable.
    pub fn own(memory_bytes: u64, allows_unconfined: bool) -> Result<Self> {
        let executable = sandbox::own_executable()
            .map_err(|error| failed(format!("cannot find our own executable: {error}")))?;
        Ok(Self { executable, memory_bytes, allows_unconfined })
    }

    /// Starts a worker that can read `sample` and nothing else. Only analysing uses more than one thread.
    pub fn start(&self, sample: &Path, threads: usize) -> Result<Worker> {
        self.start_with(sample, threads, &[])
    }

    /// As [`Self::start`], for revising. The worker can also read these files, which have the sample's cached facts,
    /// references and workings.
    pub fn start_with(&self, sample: &Path, threads: usize, analysis: &[PathBuf]) -> Result<Worker> {
        let (launcher, files) = (self.clone(), [&[sample.to_owned()], analysis].concat());
        let (started, child) = mpsc::channel();
        let (requests, outgoing) = mpsc::channel::<Vec<u8>>();
        let (incoming, answers) = mpsc::channel();
        // All I/O is on this thread, so a worker that stops reading cannot block us past a deadline.
        // It must also be the one that spawns: Linux kills the child when its spawning thread ends.
        let talk = move || {
            let numbers = [launcher.memory_bytes, threads as u64, launcher.allows_unconfined.into()]
                .map(|it| it.to_string());
            let mut arguments = vec![OsStr::new(crate::COMMAND)];
            arguments.extend(numbers.iter().map(OsStr::new).chain(files.iter().map(|it| it.as_os_str())));
            let (child, mut input, output) =
                match sandbox::spawn(&launcher.executable, &arguments, !launcher.allows_unconfined) {
                    Ok(spawned) => spawned,
                    Err(error) => return started.send(Err(error)).ok(),
                };
            started.send(Ok(child)).ok()?;
            let mut output = BufReader::new(output);
            outgoing.iter().try_for_each(|request| {
                write_frame(&mut input, &request).ok()?;
                incoming.send(read_frame(&mut output).ok()?).ok()
            })
        };
        let child =
            thread::Builder::new().spawn(talk).and_then(|_| child.recv().map_err(std::io::Error::other)?);
        let child = child.map_err(|error| failed(format!("cannot start a worker: {error}")))?;
        Ok(Worker {
            child,
            requests,
            answers,
            answer: Vec::new(),
            is_alive: true,
            stamp: 0,
            has_inferred_types: false,
        })
    }
}

pub struct Worker {
    child: Child,
    requests: Sender<Vec<u8>>,
    answers: Receiver<Vec<u8>>,
    /// The last answer, which its decoded form may borrow from.
    answer: Vec<u8>,
    is_alive: bool,
    /// The stamp of the knowledge that it has learnt.
    pub stamp: u64,
    pub has_inferred_types: bool,
}

impl Worker {
    /// Asks, and waits at most `deadline`. A worker that is late, dies or answers nonsense is ended.
    pub fn ask<Q: Query>(&mut self, query: &Q, deadline: Duration) -> Result<Q::Answer> {
        self.exchange(query, deadline)
    }

    pub fn analyse(&mut self, query: &Analyse, deadline: Duration) -> Result<Analysed<'_>> {
        self.exchange(query, deadline)
    }

    /// Answers a [`program::Revision`], followed by what only a worker reads.
    pub fn revise(&mut self, query: &Revise, deadline: Duration) -> Result<Encoded<'_>> {
        self.exchange(query, deadline)
    }

    fn exchange<'a, Q: Query, T: Deserialize<'a>>(&'a mut self, query: &Q, deadline: Duration) -> Result<T> {
        Watch::check()?;
        let start = Instant::now();
        let cpu_time =
            |child: &Child| matches!(Q::STAGE, Stage::Decompiling).then(|| child.cpu_time()).flatten();
        let before = cpu_time(&self.child);
        let spent = |child: &Child| match before.zip(cpu_time(child)) {
            Some((before, now)) => now.saturating_sub(before).max(start.elapsed() / MAX_SLOWDOWN),
            None => start.elapsed(),
        };
        let slice = if Watch::note(Q::STAGE) { CANCEL_INTERVAL } else { deadline };
        // If the worker is gone, receiving says so.
        self.requests.send(Message::encode(query)).ok();
        let answer = loop {
            match self.answers.recv_timeout(deadline.saturating_sub(spent(&self.child)).min(slice)) {
                Err(RecvTimeoutError::Timeout) if spent(&self.child) < deadline => {
                    Watch::check().inspect_err(|_| drop(self.end()))?;
                }
                answer => break answer,
            }
        };
        self.answer = match answer {
            Ok(answer) => answer,
            Err(RecvTimeoutError::Timeout) => {
                self.end();
                return Err(Error::new(
                    ErrorCode::Timeout,
                    format!("no result within {} s", deadline.as_secs_f64()),
                ));
            }
            Err(RecvTimeoutError::Disconnected) => {
                return Err(failed(format!("the worker died ({})", self.end())));
            }
        };
        let answer: Option<Result<T>> = decode(&self.answer);
        self.is_alive = answer
            .as_ref()
            .is_some_and(|it| !matches!(it, Err(error) if error.code == ErrorCode::WorkerFailed));
        answer.unwrap_or_else(|| Err(failed("the worker sent a malformed answer".into())))
    }

    /// Whether it may be asked again.
    pub fn is_alive(&mut self) -> bool {
        self.is_alive && !self.child.has_ended()
    }

    /// Says how it ended.
    pub fn end(&mut self) -> String {
        self.is_alive = false;
        self.child.end().map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end();
    }
}

fn failed(message: String) -> Error {
    Error::new(ErrorCode::WorkerFailed, message)
}
