//! The child's answers about a native program, once the facts are known.

use analysis::Inspector;
use decompile::Decompiler;
use emulator::Subject;
use ghidra::lifter::Lifter;
use program::activity::Activity;
use program::calling::Shape;
use program::checking::Checked;
use program::emulation::Run;
use program::inspection::{Block, Declared, Defined, Features, Sighting, Understood, Unit};
use program::patch::{PositionDependence, RegisterUse};
use program::plan::Plan;
use program::ssa::Pcode;
use program::{
    Address, Decompiled, Error, ErrorCode, Facts, FileOffset, Instruction, Knowledge, Memory, Reference,
    Result, Span,
};
use sha2::{Digest as _, Sha256};

use crate::emulate::Known;
use crate::protocol::{Digest, Recovered, decode, encode};
use crate::query::{self, ProgramHandler};

pub struct Native<'a> {
    pub memory: Memory<'a>,
    pub facts: &'a Facts,
    pub inspector: Inspector<'a>,
    pub lifter: Option<Lifter<'a>>,
    pub decompiler: Option<Decompiler<'a>>,
}

pub fn part(file: &[u8], offset: FileOffset, size: u32) -> &[u8] {
    let rest = usize::try_from(offset.0).ok().and_then(|offset| file.get(offset..)).unwrap_or_default();
    &rest[..rest.len().min(size as usize)]
}

/// The decompiler is given a plan and the image's layout, and reads bytes.
fn digest_of(memory: Memory, plan: &Plan, reads: &[Span]) -> Digest {
    let image = memory.image;
    let mut hash = Sha256::new_with_prefix(encode(&(
        plan,
        &image.constant,
        &image.segments,
        image.imports.len(),
        reads,
    )));
    for read in reads {
        let mut bytes = vec![0; read.size() as usize];
        let count = memory.read(read.start, &mut bytes);
        hash.update(&bytes[..count]);
    }
    let hash = hash.finalize();
    Digest(std::array::from_fn(|index| hash[index]))
}

/// Makes it when it is first needed.
fn lifter<'l, 'a>(kept: &'l mut Option<Lifter<'a>>, memory: Memory<'a>) -> Result<&'l mut Lifter<'a>> {
    let lifter = kept.take().map_or_else(|| Lifter::new(memory), Ok)?;
    Ok(kept.insert(lifter))
}

impl ProgramHandler for Native<'_> {
    fn references(&mut self, _: query::References) -> Result<Vec<Reference>> {
        Err(Error::new(ErrorCode::NotSupported, "the references of native code come with its facts"))
    }

    fn prepare(&mut self, _: query::Prepare) -> Result<()> {
        self.decompiler().map(drop)
    }

    fn infer(&mut self, _: query::Infer) -> Result<Vec<u8>> {
        Ok(encode(&self.inspector.infer_types()))
    }

    fn assume(&mut self, query::Assume(encoded): query::Assume) -> Result<()> {
        let inferred = decode(encoded)
            .ok_or_else(|| Error::new(ErrorCode::WorkerFailed, "the cached types are damaged"))?;
        self.inspector.assume(inferred);
        Ok(())
    }

    fn learn(&mut self, query::Learn(values): query::Learn) -> Result<()> {
        let mut knowledge = Knowledge::default();
        for (entity, value) in values {
            knowledge.set(entity, Some(value));
        }
        self.inspector.learn(knowledge);
        Ok(())
    }

    fn digest(&mut self, query::Digest(entry, reads): query::Digest) -> Result<Digest> {
        Ok(digest_of(self.memory, &self.inspector.plan(entry), &reads))
    }

    fn decompile(&mut self, query::Decompile(entry): query::Decompile) -> Result<(Digest, Decompiled)> {
        let plan = self.inspector.plan(entry);
        let function = self.decompiler()?.decompile(&plan)?;
        Ok((digest_of(self.memory, &plan, &function.reads), function))
    }

    fn unit(&mut self, _: query::Unit) -> Result<Unit> {
        Err(Error::new(ErrorCode::NotSupported, "outside decompilers are for managed code"))
    }

    fn pcode(&mut self, query::Pcode(entry): query::Pcode) -> Result<Pcode> {
        let plan = self.inspector.plan(entry);
        self.decompiler()?.pcode(&plan)
    }

    fn check(&mut self, query::Check(all): query::Check) -> Result<Vec<Checked>> {
        let mut cases = Vec::new();
        for (function, variables) in &all {
            let blocks = self.inspector.blocks(function.entry).iter().map(|it| it.span.start).collect();
            cases.push(emulator::Case {
                function,
                variables,
                plan: self.inspector.plan(function.entry),
                blocks,
            });
        }
        self.with_emulator(|subject, lifter| emulator::check(subject, lifter?, &cases))
    }

    fn blocks(&mut self, query::Blocks(entry): query::Blocks) -> Result<Vec<Block>> {
        Ok(self.inspector.blocks(entry))
    }

    fn features(&mut self, query::Features(entries): query::Features) -> Result<Vec<Features>> {
        Ok(entries.into_iter().map(|entry| self.inspector.features(entry)).collect())
    }

    fn find_in_code(
        &mut self,
        query::FindInCode(entries, sought): query::FindInCode,
    ) -> Result<Vec<Vec<Sighting>>> {
        self.inspector.find_in_code(&entries, &sought)
    }

    fn find_bytes(
        &mut self,
        query::FindBytes(pattern, span, limit): query::FindBytes,
    ) -> Result<Vec<(Address, Vec<u8>)>> {
        analysis::find_bytes(&pattern, self.memory.rest(span.start), span, limit as usize)
    }

    fn understand(
        &mut self,
        query::Understand(statements): query::Understand,
    ) -> Result<Vec<Result<Understood>>> {
        Ok(self.inspector.understand(&statements))
    }

    fn type_names(&mut self, _: query::TypeNames) -> Result<Vec<String>> {
        Ok(self.inspector.type_names())
    }

    fn used_type_names(&mut self, _: query::UsedTypeNames) -> Result<Vec<String>> {
        Ok(self.inspector.used_type_names())
    }

    fn using_type(&mut self, query::UsingType(mut entries, name): query::UsingType) -> Result<Vec<Address>> {
        entries.retain(|entry| self.inspector.plan(*entry).definitions.contains_key(&name));
        Ok(entries)
    }

    fn possible_calls(
        &mut self,
        query::PossibleCalls(from, to): query::PossibleCalls,
    ) -> Result<Vec<(Address, Address)>> {
        Ok(self.inspector.possible_calls(&from, to))
    }

    fn constants(&mut self, _: query::Constants) -> Result<Vec<(String, u64)>> {
        Ok(self.inspector.constants())
    }

    fn define(&mut self, query::Define(words, is_closed): query::Define) -> Result<Vec<Defined>> {
        Ok(self.inspector.definitions(&words, is_closed))
    }

    fn spell(&mut self, query::Spell(name, definition): query::Spell) -> Result<String> {
        Ok(self.inspector.spell(&name, &definition))
    }

    fn declared(&mut self, query::Declared(names): query::Declared) -> Result<Vec<Declared>> {
        Ok(names.iter().map(|(address, name)| self.inspector.declared_at(*address, name)).collect())
    }

    fn list_function(&mut self, query::ListFunction(entry): query::ListFunction) -> Result<Vec<Instruction>> {
        Ok(self.inspector.function_listing(entry))
    }

    fn list_from(&mut self, query::ListFrom(start, count): query::ListFrom) -> Result<Vec<Instruction>> {
        Ok(self.inspector.linear_listing(start, count as usize))
    }

    fn offer(&mut self, query::Offer(names): query::Offer) -> Result<Vec<u8>> {
        Ok(encode(&self.inspector.offer(&names)))
    }

    fn read_file(&mut self, query::ReadFile(offset, size): query::ReadFile) -> Result<Vec<u8>> {
        Ok(part(self.memory.bytes, offset, size).to_vec())
    }

    fn read(&mut self, query::Read(start, size): query::Read) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size as usize];
        let count = self.memory.read(start, &mut bytes);
        bytes.truncate(count);
        Ok(bytes)
    }

    fn shape(&mut self, query::Shape(address): query::Shape) -> Result<Shape> {
        Ok(self.inspector.shape(address))
    }

    fn system_names(&mut self, _: query::SystemNames) -> Result<Vec<String>> {
        Ok(crate::emulate::system_names())
    }

    fn system_functions(
        &mut self,
        query::SystemFunctions(names): query::SystemFunctions,
    ) -> Result<Vec<(Declared, Shape)>> {
        Ok(names.iter().map(|name| self.inspector.system_function(name)).collect())
    }

    fn emulate(&mut self, query::Emulate(setup, inputs, libraries): query::Emulate) -> Result<Vec<Run>> {
        crate::emulate::run(
            (self.memory, self.facts, &self.inspector),
            lifter(&mut self.lifter, self.memory)?,
            (&setup, &inputs),
            &libraries,
        )
    }

    fn register_use(
        &mut self,
        query::RegisterUse(entry, callers): query::RegisterUse,
    ) -> Result<RegisterUse> {
        Ok(self.inspector.register_use(entry, &callers))
    }

    fn relocated(&mut self, query::Relocated(span): query::Relocated) -> Result<Vec<Address>> {
        Ok(self.inspector.relocated(span))
    }

    fn position_dependence(
        &mut self,
        query::PositionDependence(address): query::PositionDependence,
    ) -> Result<PositionDependence> {
        Ok(analysis::x86_position_dependence(self.memory, address))
    }

    fn activity(&mut self, _: query::Activity) -> Result<Activity> {
        let surveyed = self.inspector.survey_activity();
        Ok(self.with_emulator(|subject, lifter| crate::activity::activity(subject, lifter, surveyed)))
    }

    fn capabilities(
        &mut self,
        query::Capabilities(rules, recovered): query::Capabilities,
    ) -> Result<Vec<capabilities::Capability>> {
        Ok(self.inspector.capabilities(&crate::activity::rules(rules)?, &recovered))
    }

    fn unpack(&mut self, _: query::Unpack) -> Result<Recovered> {
        self.with_emulator(|subject, lifter| crate::activity::unpack(subject, lifter?))
    }
}

impl<'a> Native<'a> {
    fn with_emulator<T>(&mut self, work: impl FnOnce(&Subject, Result<&mut Lifter<'a>>) -> T) -> T {
        let shapes = &Known(&self.inspector, self.memory.image);
        let subject = Subject { memory: self.memory, facts: self.facts, libraries: Vec::new(), shapes };
        work(&subject, lifter(&mut self.lifter, self.memory))
    }

    fn decompiler(&mut self) -> Result<&mut Decompiler<'a>> {
        let started = self
            .decompiler
            .take()
            .map_or_else(|| Decompiler::new(self.memory, self.inspector.pointers()), Ok)?;
        Ok(self.decompiler.insert(started))
    }
}
