//! The child's end: maps the sample, confines itself, and answers until its parent goes away.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, StdinLock, Stdout};
use std::process::ExitCode;

use analysis::Inspector;
use loader::Loaded;
use memmap2::{MmapMut, MmapOptions};
use program::{Corrections, Declarations, Error, ErrorCode, Facts, Memory, Reference, Result, Role};
use sandbox::Confinement;
use serde::Serialize;

use crate::file::Unloaded;
use crate::inspect::Native;
use crate::managed::Managed;
use crate::protocol::{Message, Outline, Side, decode, encode, read_frame, write_analysed, write_frame};
use crate::query::{Adopt, Analyse, FileHandler, Load, ProgramHandler};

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
    let options = loop {
        let frame = parent.receive()?;
        if let Some(Load(options)) = Message(&frame).decode() {
            break options;
        }
        match (Unloaded { bytes, confinement, memory_bytes }).answer(Message(&frame)) {
            Some(answer) => write_frame(&mut parent.output, &answer)?,
            None => return parent.out_of_order(),
        }
    };
    if let Some(loaded) = managed::Program::load(bytes, &options) {
        return serve_managed(parent, bytes, loaded);
    }
    let mut loaded = match loader::load(bytes, &options) {
        Ok(loaded) => loaded,
        Err(error) => return parent.answer::<()>(Err(error)),
    };
    parent.answer(Ok(Outline::of(&loaded.image)))?;

    let frame = parent.receive()?;
    let (facts, declarations) = if let Some(Analyse(sides, corrections)) = Message(&frame).decode() {
        let (known, references) = match analyse(&mut loaded, bytes, &sides, &corrections) {
            Ok(found) => found,
            Err(error) => return parent.answer::<()>(Err(error)),
        };
        write_analysed(&mut parent.output, &known, references)?;
        known
    } else if let Some(Adopt(encoded)) = Message(&frame).decode() {
        let Some(known) = decode(encoded) else {
            return parent.refuse("the cached facts are damaged".into());
        };
        parent.answer(Ok(()))?;
        known
    } else {
        return parent.out_of_order();
    };
    drop(frame);
    let memory = Memory { image: &facts.image, bytes: loaded.rewritten.as_deref().unwrap_or(bytes) };
    match Inspector::new(memory, &loaded.hints, &facts, &declarations) {
        Ok(inspector) => {
            inspect(parent, Native { memory, facts: &facts, inspector, lifter: None, decompiler: None })
        }
        Err(error) => parent.receive().and_then(|_| parent.refuse(error.message)),
    }
}

fn serve_managed(parent: &mut Parent, file: &[u8], loaded: Result<managed::Program>) -> io::Result<()> {
    let mut program = match loaded {
        Ok(program) => program,
        Err(error) => return parent.answer::<()>(Err(error)),
    };
    parent.answer(Ok(Outline::of(&program.image)))?;

    let frame = parent.receive()?;
    if let Some(Analyse(..)) = Message(&frame).decode() {
        let facts = program.analyse();
        write_analysed(&mut parent.output, (facts, &program.recovery), ())?;
    } else if let Some(Adopt(encoded)) = Message(&frame).decode() {
        let Some((_, recovery)) = decode::<(Facts, _)>(encoded) else {
            return parent.refuse("the cached facts are damaged".into());
        };
        program.adopt(recovery);
        parent.answer(Ok(()))?;
    } else {
        return parent.out_of_order();
    }
    drop(frame);
    inspect(parent, Managed { inspector: managed::Inspector::new(&program), file })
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

fn inspect(parent: &mut Parent, mut handler: impl ProgramHandler) -> io::Result<()> {
    while let Some(answer) = handler.answer(Message(&parent.receive()?)) {
        write_frame(&mut parent.output, &answer)?;
    }
    parent.out_of_order()
}
