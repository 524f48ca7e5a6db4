//! The child's answers about a .NET, Android or Java program, once the facts are known.

use managed::Inspector;
use program::activity::Activity;
use program::calling::Shape;
use program::emulation::Run;
use program::inspection::{Block, Declared, Defined, Features, Sighting, Understood, Unit};
use program::patch::{PositionDependence, RegisterUse};
use program::ssa::Pcode;
use program::{Address, Decompiled, Error, ErrorCode, Instruction, Reference, Result, Span};
use sha2::Sha256;

use crate::protocol::{Digest, Recovered};
use crate::query::{self, ProgramHandler};

pub struct Managed<'a> {
    pub inspector: Inspector<'a>,
    pub file: &'a [u8],
}

/// No knowledge changes a method's pseudo-code but its names, which are filled in later.
fn digest(entry: Address) -> Digest {
    let hash = <Sha256 as sha2::Digest>::digest(entry.0.to_le_bytes());
    Digest(std::array::from_fn(|index| hash[index]))
}

impl<'a> Managed<'a> {
    fn program(&self) -> &'a managed::Program<'a> {
        self.inspector.program
    }

    fn refusal(&self, what: &str) -> Error {
        Error::new(
            ErrorCode::NotSupported,
            format!("{what} is for native code, and this is {}", self.program().image.arch),
        )
    }

    fn no_emulator(&self) -> Error {
        self.refusal("the emulator").hint("`activity` lists the strings that it decodes")
    }
}

impl ProgramHandler for Managed<'_> {
    fn references(&mut self, _: query::References) -> Result<Vec<Reference>> {
        Ok(self.program().references())
    }

    fn prepare(&mut self, _: query::Prepare) -> Result<()> {
        Ok(())
    }

    /// Managed code states all its types.
    fn infer(&mut self, _: query::Infer) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn assume(&mut self, _: query::Assume) -> Result<()> {
        Ok(())
    }

    fn learn(&mut self, _: query::Learn) -> Result<()> {
        Ok(())
    }

    fn digest(&mut self, query::Digest(entry, _): query::Digest) -> Result<Digest> {
        Ok(digest(entry))
    }

    fn decompile(&mut self, query::Decompile(entry): query::Decompile) -> Result<(Digest, Decompiled)> {
        Ok((digest(entry), self.inspector.decompile(entry)?))
    }

    fn unit(&mut self, query::Unit(entry): query::Unit) -> Result<Unit> {
        self.inspector.unit(entry)
    }

    fn pcode(&mut self, _: query::Pcode) -> Result<Pcode> {
        Err(self.refusal("p-code").hint("`decompile` and `disassemble` work"))
    }

    fn check(&mut self, _: query::Check) -> Result<Vec<program::checking::Checked>> {
        Err(self.refusal("checking"))
    }

    fn blocks(&mut self, query::Blocks(entry): query::Blocks) -> Result<Vec<Block>> {
        Ok(self.program().blocks(entry))
    }

    fn features(&mut self, query::Features(entries): query::Features) -> Result<Vec<Features>> {
        Ok(entries.into_iter().map(|entry| self.program().features(entry)).collect())
    }

    fn find_in_code(
        &mut self,
        query::FindInCode(entries, sought): query::FindInCode,
    ) -> Result<Vec<Vec<Sighting>>> {
        self.program().find_in_code(&entries, &sought)
    }

    fn find_bytes(
        &mut self,
        query::FindBytes(pattern, span, limit): query::FindBytes,
    ) -> Result<Vec<(Address, Vec<u8>)>> {
        analysis::find_bytes(
            &pattern,
            self.program().bytes(Span::new(span.start, u64::MAX)),
            span,
            limit as usize,
        )
    }

    fn understand(
        &mut self,
        query::Understand(statements): query::Understand,
    ) -> Result<Vec<Result<Understood>>> {
        Ok(vec![Err(self.refusal("a C type")); statements.len()])
    }

    fn used_type_names(&mut self, _: query::UsedTypeNames) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn possible_calls(&mut self, _: query::PossibleCalls) -> Result<Vec<(Address, Address)>> {
        Ok(Vec::new())
    }

    fn using_type(&mut self, _: query::UsingType) -> Result<Vec<Address>> {
        Ok(Vec::new())
    }

    fn type_names(&mut self, _: query::TypeNames) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn constants(&mut self, _: query::Constants) -> Result<Vec<(String, u64)>> {
        Ok(Vec::new())
    }

    fn define(&mut self, _: query::Define) -> Result<Vec<Defined>> {
        Ok(Vec::new())
    }

    fn spell(&mut self, _: query::Spell) -> Result<String> {
        Err(self.refusal("a C type"))
    }

    fn declared(&mut self, query::Declared(names): query::Declared) -> Result<Vec<Declared>> {
        Ok(names.iter().map(|(address, name)| self.inspector.declared(*address, name)).collect())
    }

    fn list_function(&mut self, query::ListFunction(entry): query::ListFunction) -> Result<Vec<Instruction>> {
        Ok(self.program().listing(entry))
    }

    fn list_from(&mut self, query::ListFrom(start, _): query::ListFrom) -> Result<Vec<Instruction>> {
        Err(Error::not_found(format!("no instruction starts at {start}"))
            .hint("give a method; `read_memory` works at any address"))
    }

    fn offer(&mut self, _: query::Offer) -> Result<Vec<u8>> {
        Err(self.refusal("a library beside a program"))
    }

    fn read_file(&mut self, query::ReadFile(offset, size): query::ReadFile) -> Result<Vec<u8>> {
        Ok(crate::inspect::part(self.file, offset, size).to_vec())
    }

    fn read(&mut self, query::Read(start, size): query::Read) -> Result<Vec<u8>> {
        Ok(self.program().bytes(Span::new(start, size.into())).to_vec())
    }

    fn shape(&mut self, _: query::Shape) -> Result<Shape> {
        Err(self.no_emulator())
    }

    fn system_names(&mut self, _: query::SystemNames) -> Result<Vec<String>> {
        Err(self.no_emulator())
    }

    fn system_functions(&mut self, _: query::SystemFunctions) -> Result<Vec<(Declared, Shape)>> {
        Err(self.refusal("patching"))
    }

    fn emulate(&mut self, _: query::Emulate) -> Result<Vec<Run>> {
        Err(self.no_emulator())
    }

    fn register_use(&mut self, _: query::RegisterUse) -> Result<RegisterUse> {
        Err(self.refusal("patching"))
    }

    fn relocated(&mut self, _: query::Relocated) -> Result<Vec<Address>> {
        Err(self.refusal("patching"))
    }

    fn position_dependence(&mut self, _: query::PositionDependence) -> Result<PositionDependence> {
        Err(self.refusal("patching"))
    }

    fn activity(&mut self, _: query::Activity) -> Result<Activity> {
        Ok(self.program().activity())
    }

    fn capabilities(
        &mut self,
        query::Capabilities(rules, recovered): query::Capabilities,
    ) -> Result<Vec<capabilities::Capability>> {
        Ok(self.program().capabilities(&crate::activity::rules(rules)?, self.file, &recovered))
    }

    fn unpack(&mut self, _: query::Unpack) -> Result<Recovered> {
        Ok(Recovered { bytes: self.program().unpack()?, place: None })
    }
}
