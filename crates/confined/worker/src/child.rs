//! The child's end: maps the sample, confines itself, and answers until its parent goes away.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, StdinLock, Stdout};
use std::process::ExitCode;

use analysis::Inspector;
use memmap2::{Mmap, MmapMut, MmapOptions};
use program::{Error, ErrorCode, Facts, Memory, Result};
use sandbox::Confinement;
use serde::Serialize;

use crate::file::{Unloaded, not_patchable};
use crate::inspect::Native;
use crate::managed::Managed;
use crate::native::{Known, Loaded};
use crate::protocol::{Message, Outline, decode, encode, read_frame, write_frame, write_parts};
use crate::query::{Adopt, Analyse, FileHandler, Load, ProgramHandler, Revise};

/// Demanglers recurse as deep as a symbol nests.
const THREAD_STACK_BYTES: usize = 8 << 20;
/// A thread's stack and its allocator's pages count against the limit, so there is one for each this much at most.
const MEMORY_FOR_EACH_THREAD: u64 = 128 << 20;

/// Runs a worker. `arguments` are those after [`crate::COMMAND`].
pub fn run(mut arguments: impl Iterator<Item = OsString>) -> ExitCode {
    let mut number = || arguments.next()?.to_str()?.parse::<u64>().ok();
    let numbers = (number(), number(), number());
    let ((Some(memory_bytes), Some(threads), Some(may_be_unconfined)), Some(sample)) =
        (numbers, arguments.next())
    else {
        return ExitCode::from(2);
    };
    // Standard error goes nowhere, so a panic is reported as the answer to the request that caused it.
    std::panic::set_hook(Box::new(|panic| {
        let answer: Result<()> =
            Err(Error::new(ErrorCode::WorkerFailed, format!("the worker {panic}").replace('\n', " ")));
        write_frame(&mut io::stdout().lock(), &encode(&answer)).ok();
    }));
    // Finding the stack's end reads a file, which a confined process cannot. Without it each walk maps a new stack.
    program::nesting::with_stack(|| ());
    let mut parent = Parent { input: io::stdin().lock(), output: io::stdout() };
    let threads = threads.min(memory_bytes / MEMORY_FOR_EACH_THREAD).max(1) as usize;
    let earlier = Vec::from_iter(arguments.map_while(|path| view(&File::open(path).ok()?).ok()));
    let confine = || sandbox::confine(memory_bytes, sample.as_ref(), || start_pool(threads));
    let ready = map(&sample).and_then(|maps| Ok((maps, confine()?)));
    // Either way it ends with an I/O error, once the parent closes the pipe.
    let _ = match ready {
        Ok((_, Confinement { failure: Some(why), .. })) if may_be_unconfined == 0 => {
            let error = Error::new(ErrorCode::WorkerFailed, format!("a worker cannot be confined: {why}"))
                .hint("to read files that you trust without that, give --allow-unconfined");
            parent.receive().and_then(|_| parent.answer::<()>(Err(error)))
        }
        Ok(((file, mut copy), confinement)) => serve(
            &mut parent,
            Unloaded { bytes: &file, confinement, memory_bytes, container: None },
            &mut copy,
            earlier,
        ),
        Err(error) => {
            parent.receive().and_then(|_| parent.refuse(format!("cannot set up a worker: {error}")))
        }
    };
    ExitCode::SUCCESS
}

#[allow(unsafe_code)]
fn view(file: &File) -> io::Result<Mmap> {
    // SAFETY: the file is the store's or the cache's own, and is never written once it has its name.
    unsafe { MmapOptions::new().map_copy_read_only(file) }
}

/// The file, and a private copy that the loader can relocate.
fn map(path: &OsString) -> io::Result<(Mmap, MmapMut)> {
    let file = File::open(path)?;
    Ok((view(&file)?, view(&file)?.make_mut()?))
}

/// The calling thread is one of them.
fn start_pool(threads: usize) -> io::Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(THREAD_STACK_BYTES);
    pool.use_current_thread().build_global().map_err(io::Error::other)?;
    rayon::broadcast(|_| ());
    Ok(())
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

fn serve(parent: &mut Parent, mut file: Unloaded, copy: &mut [u8], earlier: Vec<Mmap>) -> io::Result<()> {
    let Load(options, patches) = loop {
        let frame = parent.receive()?;
        if let Some(load) = Message(&frame).decode() {
            break load;
        }
        match file.answer(Message(&frame)) {
            Some(answer) => write_frame(&mut parent.output, &answer)?,
            None => return parent.out_of_order(),
        }
    };
    if let Some(loaded) = managed::Program::load(file.bytes, &options) {
        let loaded = loaded.and_then(|it| if patches.is_empty() { Ok(it) } else { Err(not_patchable(&it)) });
        return serve_managed(parent, file.bytes, loaded);
    }
    let mut loaded = match Loaded::new(file.bytes, copy, &options, &patches) {
        Ok(loaded) => loaded,
        Err(error) => return parent.answer::<()>(Err(error)),
    };
    parent.answer(Ok(Outline::of(loaded.image())))?;

    let frame = parent.receive()?;
    let known = match Message(&frame) {
        message if let Some(query) = message.decode::<Analyse>() => loaded.analyse(&query),
        message if let Some(query) = message.decode::<Revise>() => loaded.revise(&query, &earlier),
        message if let Some(query) = message.decode::<Adopt>() => Known::adopt(&query),
        _ => return parent.out_of_order(),
    };
    let Known { facts, declarations, answer, remains } = match known {
        Ok(known) => known,
        Err(error) => return parent.answer::<()>(Err(error)),
    };
    write_parts(&mut parent.output, &answer)?;
    let (hints, bytes) = loaded.end();
    let memory = Memory { image: &facts.image, bytes: &bytes };
    if rayon::current_num_threads() > 1 {
        rayon::spawn(|| drop((frame, earlier, answer, remains)));
    } else {
        drop((frame, earlier, answer, remains));
    }
    match Inspector::new(memory, &hints, &facts, &declarations) {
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
        write_parts(&mut parent.output, &[encode(&(facts, &program.recovery)), Vec::new(), Vec::new()])?;
    } else if let Some(Adopt(encoded, _)) = Message(&frame).decode() {
        let Some((_, recovery)) = decode::<(Facts, _)>(encoded.0) else {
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

fn inspect(parent: &mut Parent, mut handler: impl ProgramHandler) -> io::Result<()> {
    while let Some(answer) = handler.answer(Message(&parent.receive()?)) {
        write_frame(&mut parent.output, &answer)?;
    }
    parent.out_of_order()
}
