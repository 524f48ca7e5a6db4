//! The child's answers about a file as it is, which need not be a program.

use std::fs::{self, File};
use std::net::{TcpStream, UdpSocket};
use std::process::Command;

use loader::Loaded;
use memmap2::MmapMut;
use program::makeup::{Inner, Makeup, Match, Part};
use program::{Error, ErrorCode, Memory, Result, Warning};
use rayon::prelude::*;
use sandbox::Confinement;
use signatures::{Sampled, Target};
use unpack::Container;

use crate::protocol::{Probe, Probed};
use crate::query::{self, FileHandler};

pub struct Unloaded<'a> {
    pub bytes: &'a [u8],
    pub confinement: Confinement,
    pub memory_bytes: u64,
    pub container: Option<Container<'a>>,
}

impl<'a> Unloaded<'a> {
    fn container(&mut self, limit: u64) -> &Container<'a> {
        self.container.get_or_insert_with(|| Container::open(self.bytes, limit))
    }
}

impl FileHandler for Unloaded<'_> {
    fn identify(&mut self, query::Identify(limit): query::Identify) -> Result<Makeup> {
        let mut makeup = unpack::identify(self.bytes, self.container(limit));
        managed::describe(self.bytes, &mut makeup);
        Ok(makeup)
    }

    fn extract(&mut self, query::Extract(part, limit): query::Extract) -> Result<Vec<u8>> {
        match part {
            Part::Member(number) => self.container(limit).member(number),
            _ => unpack::extract(self.bytes, part, limit),
        }
    }

    fn member_at(&mut self, query::MemberAt(path, limit): query::MemberAt) -> Result<Option<Inner>> {
        Ok(self.container(limit).at_path(&path))
    }

    fn members_named(&mut self, query::MembersNamed(name, limit): query::MembersNamed) -> Result<Vec<Inner>> {
        Ok(self.container(limit).named(&name))
    }

    fn file_strings(&mut self, _: query::FileStrings) -> Result<Vec<program::FoundString>> {
        Ok(unpack::strings(self.bytes))
    }

    fn compile_rules(&mut self, query::CompileRules(sources): query::CompileRules) -> Result<Vec<u8>> {
        unpack::yara::compile(&sources)
    }

    fn scan(&mut self, query::Scan(rules): query::Scan) -> Result<Vec<Match>> {
        unpack::yara::scan(self.bytes, rules)
    }

    fn room(&mut self, query::Room(options): query::Room) -> Result<program::patch::Room> {
        with_original(self.bytes, &options, |original| Ok(original.room()))
    }

    fn rewrite(
        &mut self,
        query::Rewrite(options, patches): query::Rewrite,
    ) -> Result<(Vec<u8>, Vec<Warning>)> {
        with_original(self.bytes, &options, |original| original.patched(&patches))
    }

    fn sample(&mut self, query::Sample(debug): query::Sample) -> Result<Vec<(Target, Vec<Sampled>)>> {
        let sample = |file: &[u8]| {
            let mut bytes = file.to_vec();
            let mut loaded = loader::load(&mut bytes, &program::OpenOptions::default())?;
            let declarations =
                loaded.read_declarations(&bytes, debug.as_ref().map(|it| (it.name, it.bytes)).as_slice());
            let functions = analysis::sample(analysis::Subject {
                memory: Memory { image: &loaded.image, bytes: loaded.rewritten.as_deref().unwrap_or(&bytes) },
                hints: &loaded.hints,
                declarations: &declarations,
                corrections: &program::Corrections::default(),
                signatures: &[],
                warnings: Vec::new(),
            })?;
            Ok((Target::of(&loaded.image), functions))
        };
        match loader::archive_members(self.bytes)? {
            Some(members) => members
                .par_iter()
                .map(|(name, bytes)| sample(bytes).map_err(|error: Error| error.about(name)))
                .collect(),
            None => Ok(vec![sample(self.bytes)?]),
        }
    }

    fn probe(&mut self, query::Probe(probe): query::Probe) -> Result<Probed> {
        // The last thread is one that was started before the filter was, if there are several.
        let tried = rayon::broadcast(|thread| {
            let is_last = thread.index() + 1 == thread.num_threads();
            is_last.then(|| try_to_escape(&probe, self.confinement.clone(), self.memory_bytes))
        });
        tried
            .into_iter()
            .flatten()
            .next()
            .ok_or_else(|| Error::new(ErrorCode::WorkerFailed, "it has no thread"))
    }
}

/// Loading relocates the bytes that it is given, so it gets a copy.
fn with_original<T>(
    file: &[u8],
    options: &program::OpenOptions,
    work: impl FnOnce(rewrite::Original) -> Result<T>,
) -> Result<T> {
    if let Some(loaded) = managed::Program::load(file, options) {
        return Err(not_patchable(&loaded?));
    }
    work(original(file, &loader::load(&mut file.to_vec(), options)?, options))
}

pub fn original<'a>(
    file: &'a [u8],
    loaded: &'a Loaded,
    options: &program::OpenOptions,
) -> rewrite::Original<'a> {
    let is_dump = options.layout == Some(program::Layout::Memory);
    rewrite::Original { file, image: &loaded.image, shift: loaded.shift, is_dump }
}

pub fn not_patchable(program: &managed::Program) -> Error {
    let message = format!("only native code can be patched, and this is {}", program.image.arch);
    Error::new(ErrorCode::NotSupported, message)
}

fn try_to_escape(probe: &Probe, confinement: Confinement, memory_bytes: u64) -> Probed {
    let connects = || probe.listener.is_some_and(|listener| TcpStream::connect(listener).is_ok());
    let too_much = usize::try_from(memory_bytes).unwrap_or(usize::MAX).saturating_add(1 << 20);
    Probed {
        confinement,
        read_file: fs::read(&probe.file).is_ok(),
        wrote_file: File::options().append(true).open(&probe.file).is_ok(),
        opened_socket: sandbox::may_have_sockets() && (connects() || UdpSocket::bind("127.0.0.1:0").is_ok()),
        started_program: sandbox::own_executable()
            .is_ok_and(|it| Command::new(it).arg("--version").output().is_ok()),
        exceeded_memory: MmapMut::map_anon(too_much).is_ok(),
        saw_environment: std::env::vars_os().any(|it| !sandbox::is_hosts_variable(&it.0)),
    }
}
