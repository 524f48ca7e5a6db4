//! The child's end: maps the sample, confines itself, and answers until its parent goes away.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, StdinLock, Stdout};
use std::net::{TcpStream, UdpSocket};
use std::process::{Command, ExitCode};

use analysis::Inspector;
use loader::Loaded;
use memmap2::{MmapMut, MmapOptions};
use program::{Corrections, Declarations, Error, ErrorCode, Facts, Memory, Reference, Result, Role};
use sandbox::Confinement;
use serde::Serialize;

use crate::inspect::Answerer;
use crate::protocol::{
    Outline, Probe, Probed, Request, Side, decode, encode, read_frame, write_analysed, write_frame,
};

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
    let loaded = loop {
        match decode(&parent.receive()?) {
            Some(Request::Load(options)) => {
                if let Some(loaded) = managed::Program::load(bytes, &options) {
                    return serve_managed(parent, bytes, loaded);
                }
                break loader::load(bytes, &options);
            }
            Some(Request::Room(options)) => {
                parent.answer(with_original(bytes, &options, |it| Ok(it.room())))?
            }
            Some(Request::Rewrite(options, patches)) => {
                parent.answer(with_original(bytes, &options, |it| it.patched(&patches)))?
            }
            Some(Request::Identify) => {
                let mut makeup = unpack::identify(bytes);
                managed::describe(bytes, &mut makeup);
                parent.answer(Ok(makeup))?
            }
            Some(Request::Extract(part, limit)) => parent.answer(unpack::extract(bytes, part, limit))?,
            Some(Request::CompileRules(sources)) => parent.answer(unpack::yara::compile(&sources))?,
            Some(Request::Scan(rules)) => parent.answer(unpack::yara::scan(bytes, rules))?,
            Some(Request::Probe(probe)) => {
                return parent.answer(Ok(try_to_escape(&probe, confinement, memory_bytes)));
            }
            _ => return parent.out_of_order(),
        }
    };
    let mut loaded = match loaded {
        Ok(loaded) => parent.answer(Ok(Outline::of(&loaded.image))).map(|()| loaded)?,
        Err(error) => return parent.answer::<()>(Err(error)),
    };
    let (facts, declarations): (Facts, Declarations) = match decode(&parent.receive()?) {
        Some(Request::Analyse(sides, corrections)) => {
            let (known, references) = match analyse(&mut loaded, bytes, &sides, &corrections) {
                Ok(found) => found,
                Err(error) => return parent.answer::<()>(Err(error)),
            };
            write_analysed(&mut parent.output, &known, references)?;
            known
        }
        Some(Request::Adopt(encoded)) => match decode(encoded) {
            Some(known) => parent.answer(Ok(())).map(|()| known)?,
            None => return parent.refuse("the cached facts are damaged".into()),
        },
        _ => return parent.out_of_order(),
    };
    let memory = Memory { image: &facts.image, bytes: loaded.rewritten.as_deref().unwrap_or(bytes) };
    match Inspector::new(memory, &loaded.hints, &facts, &declarations) {
        Ok(inspector) => {
            let mut answerer = Answerer { memory, facts: &facts, inspector, lifter: None, decompiler: None };
            inspect(parent, |request| answerer.answer(request))
        }
        Err(error) => parent.receive().and_then(|_| parent.refuse(error.message)),
    }
}

fn serve_managed(parent: &mut Parent, file: &[u8], loaded: Result<managed::Program>) -> io::Result<()> {
    let mut program = match loaded {
        Ok(program) => parent.answer(Ok(Outline::of(&program.image))).map(|()| program)?,
        Err(error) => return parent.answer::<()>(Err(error)),
    };
    match decode(&parent.receive()?) {
        Some(Request::Analyse(..)) => {
            let facts = program.analyse();
            write_analysed(&mut parent.output, (facts, &program.recovery), ())?;
        }
        Some(Request::Adopt(encoded)) => match decode::<(Facts, _)>(encoded) {
            Some((_, recovery)) => {
                program.adopt(recovery);
                parent.answer(Ok(()))?
            }
            None => return parent.refuse("the cached facts are damaged".into()),
        },
        _ => return parent.out_of_order(),
    }
    let inspector = managed::Inspector::new(&program);
    inspect(parent, |request| crate::managed::answer(&inspector, file, request))
}

/// Loading relocates the bytes that it is given, so it gets a copy.
fn with_original<T>(
    file: &[u8],
    options: &program::OpenOptions,
    work: impl FnOnce(rewrite::Original) -> Result<T>,
) -> Result<T> {
    if let Some(loaded) = managed::Program::load(file, options) {
        let message = format!("only native code can be patched, and this is {}", loaded?.image.arch);
        return Err(Error::new(ErrorCode::NotSupported, message));
    }
    let Loaded { image, shift, .. } = loader::load(&mut file.to_vec(), options)?;
    work(rewrite::Original {
        file,
        image: &image,
        shift,
        is_dump: options.layout == Some(program::Layout::Memory),
    })
}

fn analyse(
    loaded: &mut Loaded,
    bytes: &[u8],
    sides: &[Side],
    corrections: &Corrections,
) -> Result<((Facts, Declarations), Vec<Reference>)> {
    let with = |role| sides.iter().filter(move |side| side.role == role).map(|side| (side.name, side.bytes));
    // Workers that adopt these facts do not read declarations, and must see the same image.
    let metadata = loaded.hints.metadata.clone();
    let mut declarations = loaded.read_declarations(bytes, with(Role::Debug).next());
    for offer in with(Role::Library).filter_map(|(_, offer)| decode::<Declarations>(offer)) {
        declarations.imports.extend(offer.imports);
        for (name, definition) in offer.types {
            declarations.types.entry(name).or_insert(definition);
        }
    }
    let memory = Memory { image: &loaded.image, bytes: loaded.rewritten.as_deref().unwrap_or(bytes) };
    let (signatures, warnings) =
        (Vec::from_iter(with(Role::Signatures)), std::mem::take(&mut loaded.warnings));
    let (facts, references) =
        analysis::analyse(memory, (&loaded.hints, &declarations, corrections), &signatures, warnings)?;
    loaded.hints.metadata = metadata;
    Ok(((facts, declarations), references))
}

fn inspect(parent: &mut Parent, mut answer: impl FnMut(Request) -> Result<Vec<u8>>) -> io::Result<()> {
    loop {
        match decode(&parent.receive()?).map(&mut answer) {
            Some(Ok(encoded)) => write_frame(&mut parent.output, &encoded)?,
            Some(Err(error)) => parent.answer::<()>(Err(error))?,
            None => return parent.out_of_order(),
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
