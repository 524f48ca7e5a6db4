//! The child's answers once the facts are known.

use analysis::Inspector;
use emulator::Subject;
use ghidra::Decompiler;
use ghidra::lifter::Lifter;
use program::{Address, Error, ErrorCode, Facts, FileOffset, Knowledge, Memory, Result};
use serde::Serialize;
use sha2::Sha256;

use crate::emulate::Known;
use crate::protocol::{Digest, Request, encode};

pub struct Answerer<'a> {
    pub memory: Memory<'a>,
    pub facts: &'a Facts,
    pub inspector: Inspector<'a>,
    pub lifter: Option<Lifter<'a>>,
    pub decompiler: Option<Decompiler<'a>>,
}

pub fn ok(value: impl Serialize) -> Result<Vec<u8>> {
    Ok(encode(&Ok::<_, Error>(value)))
}

pub fn part(file: &[u8], offset: FileOffset, size: u32) -> &[u8] {
    let rest = usize::try_from(offset.0).ok().and_then(|offset| file.get(offset..)).unwrap_or_default();
    &rest[..rest.len().min(size as usize)]
}

/// Makes it when it is first needed.
fn lifter<'l, 'a>(kept: &'l mut Option<Lifter<'a>>, memory: Memory<'a>) -> Result<&'l mut Lifter<'a>> {
    let lifter = kept.take().map_or_else(|| Lifter::new(memory), Ok)?;
    Ok(kept.insert(lifter))
}

impl<'a> Answerer<'a> {
    /// Returns the encoded answer.
    pub fn answer(&mut self, request: Request) -> Result<Vec<u8>> {
        let (inspector, memory) = (&mut self.inspector, self.memory);
        match request {
            Request::Learn(values) => {
                let mut knowledge = Knowledge::default();
                for (entity, value) in values {
                    knowledge.set(entity, Some(value));
                }
                inspector.learn(knowledge);
                ok(())
            }
            Request::Prepare => self.decompiler().and_then(|_| ok(())),
            Request::Digest(entry) => ok(self.plan(entry).1),
            Request::Decompile(entry) => {
                let (plan, digest) = self.plan(entry);
                ok((digest, self.decompiler()?.decompile(&plan, false)?.0))
            }
            Request::Pcode(entry) => {
                let plan = inspector.plan(entry);
                ok(self.decompiler()?.decompile(&plan, true)?.1)
            }
            Request::ListFunction(entry) => ok(inspector.function_listing(entry)),
            Request::ListFrom(start, count) => ok(inspector.linear_listing(start, count as usize)),
            Request::Blocks(entry) => ok(inspector.blocks(entry)),
            Request::Features(entries) => {
                ok(Vec::from_iter(entries.into_iter().map(|entry| inspector.features(entry))))
            }
            Request::FindInCode(entries, sought) => ok(inspector.find_in_code(&entries, &sought)?),
            Request::FindBytes(pattern, span, limit) => {
                ok(analysis::find_bytes(&pattern, memory.rest(span.start), span, limit as usize)?)
            }
            Request::Understand(statements) => ok(inspector.understand(&statements)),
            Request::Constants => ok(inspector.constants()),
            Request::TypeNames => ok(inspector.type_names()),
            Request::Define(words, is_closed) => ok(inspector.definitions(&words, is_closed)),
            Request::Declared(names) => {
                ok(Vec::from_iter(names.iter().map(|(address, name)| inspector.declared_at(*address, name))))
            }
            Request::Offer(names) => ok(encode(&inspector.offer(&names))),
            Request::ReadFile(offset, size) => ok(part(memory.bytes, offset, size)),
            Request::Read(start, size) => {
                let mut bytes = vec![0; size as usize];
                let count = memory.read(start, &mut bytes);
                ok(&bytes[..count])
            }
            Request::Shape(address) => ok(inspector.shape(address)),
            Request::SystemFunctions(names) => {
                ok(Vec::from_iter(names.iter().map(|it| inspector.system_function(it))))
            }
            Request::RegisterUse(entry, callers) => ok(inspector.register_use(entry, &callers)),
            Request::Relocated(span) => ok(inspector.relocated(span)),
            Request::PositionDependence(address) => ok(analysis::x86_position_dependence(memory, address)),
            Request::SystemNames => ok(crate::emulate::system_names()),
            Request::Emulate(setup, inputs, libraries) => ok(crate::emulate::run(
                (memory, self.facts, inspector),
                lifter(&mut self.lifter, memory)?,
                (&setup, &inputs),
                &libraries,
            )?),
            Request::Activity => {
                let surveyed = inspector.survey_activity();
                let subject = Subject {
                    memory,
                    facts: self.facts,
                    libraries: Vec::new(),
                    shapes: &Known(inspector, memory.image),
                };
                ok(crate::activity::activity(&subject, lifter(&mut self.lifter, memory), surveyed))
            }
            Request::Unpack => {
                let subject = Subject {
                    memory,
                    facts: self.facts,
                    libraries: Vec::new(),
                    shapes: &Known(inspector, memory.image),
                };
                ok(crate::activity::unpack(&subject, lifter(&mut self.lifter, memory)?)?)
            }
            _ => Err(Error::new(ErrorCode::WorkerFailed, "a request came out of order")),
        }
    }

    fn plan(&mut self, entry: Address) -> (program::plan::Plan, Digest) {
        let plan = self.inspector.plan(entry);
        let hash = <Sha256 as sha2::Digest>::digest(encode(&(&plan, &self.memory.image.constant)));
        (plan, Digest(std::array::from_fn(|index| hash[index])))
    }

    fn decompiler(&mut self) -> Result<&mut Decompiler<'a>> {
        let started = self.decompiler.take().map_or_else(|| Decompiler::new(self.memory), Ok)?;
        Ok(self.decompiler.insert(started))
    }
}
