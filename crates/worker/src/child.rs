//! The child's end: maps the sample, confines itself, and answers until its parent goes away.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, StdinLock, Stdout};
use std::net::{TcpStream, UdpSocket};
use std::process::{Command, ExitCode};

use analysis::Inspector;
use ghidra::Decompiler;
use loader::Loaded;
use memmap2::{MmapMut, MmapOptions};
use program::{Error, ErrorCode, Facts, Memory, Result};
use sandbox::Confinement;
use serde::Serialize;

use crate::protocol::{Analysed, Probe, Probed, Request, decode, encode, read_frame, write_frame};

/// Runs a worker. `arguments` are those after [`crate::COMMAND`].
pub fn run(mut arguments: impl Iterator<Item = OsString>) -> ExitCode {
    let memory_bytes = arguments.next().and_then(|text| text.to_str()?.parse().ok());
    let (Some(memory_bytes), Some(sample)) = (memory_bytes, arguments.next()) else {
        return ExitCode::from(2);
    };
    // Standard error goes nowhere, so a panic is reported as the answer to the request that caused it.
    std::panic::set_hook(Box::new(|panic| {
        let answer: Result<()> =
            Err(Error::new(ErrorCode::WorkerFailed, format!("the worker {panic}").replace('\n', " ")));
        write_frame(&mut io::stdout(), &encode(&answer)).ok();
    }));
    let mut parent = Parent { input: io::stdin().lock(), output: io::stdout() };
    let ready = map(&sample).and_then(|bytes| Ok((bytes, sandbox::confine(memory_bytes)?)));
    // Either way it ends with an I/O error, once the parent closes the pipe.
    let _ = match ready {
        Ok((mut bytes, confinement)) => serve(&mut parent, &mut bytes, confinement, memory_bytes),
        Err(error) => {
            parent.receive().and_then(|_| parent.refuse(format!("cannot set up a worker: {error}")))
        }
    };
    ExitCode::SUCCESS
}

/// A private mapping, so that relocating it changes neither the file nor other workers' view.
#[allow(unsafe_code)]
fn map(path: &OsString) -> io::Result<MmapMut> {
    // SAFETY: the file is the store's own copy, which is never written once it has its name.
    unsafe { MmapOptions::new().map_copy(&File::open(path)?) }
}

struct Parent {
    input: StdinLock<'static>,
    output: Stdout,
}

impl Parent {
    fn receive(&mut self) -> io::Result<Vec<u8>> {
        read_frame(&mut self.input)
    }

    fn answer<T: Serialize>(&mut self, answer: Result<T>) -> io::Result<()> {
        write_frame(&mut self.output, &encode(&answer))
    }

    fn refuse(&mut self, message: String) -> io::Result<()> {
        self.answer::<()>(Err(Error::new(ErrorCode::WorkerFailed, message)))
    }

    fn out_of_order(&mut self) -> io::Result<()> {
        self.refuse("a request came out of order".into())
    }
}

fn serve(
    parent: &mut Parent,
    bytes: &mut [u8],
    confinement: Confinement,
    memory_bytes: u64,
) -> io::Result<()> {
    let loaded = match decode(&parent.receive()?) {
        Some(Request::Load(options)) => loader::load(bytes, &options),
        Some(Request::Probe(probe)) => {
            return parent.answer(Ok(try_to_escape(&probe, confinement, memory_bytes)));
        }
        _ => return parent.out_of_order(),
    };
    let Loaded { image, hints, warnings } = match loaded {
        Ok(loaded) => parent.answer(Ok(())).map(|()| loaded)?,
        Err(error) => return parent.answer::<()>(Err(error)),
    };
    let memory = Memory { image: &image, bytes };

    let facts: Facts = match decode(&parent.receive()?) {
        Some(Request::Analyse) => {
            let (facts, references) = match analysis::analyse(memory, &hints, warnings) {
                Ok(found) => found,
                Err(error) => return parent.answer::<()>(Err(error)),
            };
            parent.answer(Ok(Analysed { facts: &encode(&facts), references: &encode(&references) }))?;
            facts
        }
        Some(Request::Adopt(encoded)) => match decode(encoded) {
            Some(facts) => parent.answer(Ok(())).map(|()| facts)?,
            None => return parent.refuse("the cached facts are damaged".into()),
        },
        _ => return parent.out_of_order(),
    };
    match Inspector::new(memory, &hints, &facts) {
        Ok(inspector) => inspect(parent, memory, inspector),
        Err(error) => parent.receive().and_then(|_| parent.refuse(error.message)),
    }
}

fn inspect(parent: &mut Parent, memory: Memory, mut inspector: Inspector) -> io::Result<()> {
    let mut decompiler = None;
    loop {
        match (decode(&parent.receive()?), &mut decompiler) {
            (Some(Request::Prepare), Some(_)) => parent.answer(Ok(()))?,
            (Some(Request::Prepare), None) => {
                parent.answer(Decompiler::new(memory).map(|it| decompiler = Some(it)))?
            }
            (Some(Request::Decompile(entry)), Some(decompiler)) => {
                parent.answer(decompiler.decompile(&inspector.plan(entry)))?;
            }
            (Some(Request::ListFunction(entry)), _) => {
                parent.answer(Ok(inspector.function_listing(entry)))?
            }
            (Some(Request::ListFrom(start, count)), _) => {
                parent.answer(Ok(inspector.linear_listing(start, count as usize)))?;
            }
            (Some(Request::Read(start, size)), _) => {
                let mut bytes = vec![0; size as usize];
                let count = memory.read(start, &mut bytes);
                parent.answer(Ok(&bytes[..count]))?;
            }
            _ => return parent.out_of_order(),
        }
    }
}

fn try_to_escape(probe: &Probe, confinement: Confinement, memory_bytes: u64) -> Probed {
    let connected = probe.listener.is_some_and(|listener| TcpStream::connect(listener).is_ok());
    let too_much = usize::try_from(memory_bytes).unwrap_or(usize::MAX).saturating_add(1 << 20);
    Probed {
        confinement,
        read_file: fs::read(&probe.file).is_ok(),
        wrote_file: File::options().append(true).open(&probe.file).is_ok(),
        opened_socket: connected || UdpSocket::bind("127.0.0.1:0").is_ok(),
        started_program: sandbox::own_executable()
            .is_ok_and(|it| Command::new(it).arg("--version").output().is_ok()),
        exceeded_memory: MmapMut::map_anon(too_much).is_ok(),
        saw_environment: std::env::vars_os().next().is_some(),
    }
}
