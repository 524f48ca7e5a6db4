//! What a view asks its workers.

use std::collections::BTreeSet;
use std::time::Duration;

use program::inspection::{Block, Declared, Defined, Features, Sighting, Sought};
use program::ssa::Pcode;
use program::{Address, Decompiled, Definition, Function, Reach, Reference, ReferenceKind, Result, Span};
use worker::{Digest, Query, query};

use crate::View;
use crate::analysis::malformed;
use crate::cache::Part;
use crate::opened::QUICK;
use crate::pool::Lease;

/// How many functions one request surveys.
const BATCH: usize = 512;

impl View {
    /// A worker that knows this view's types.
    fn lease(&self) -> Result<Lease<'_>> {
        let inferred = self.program.inferred_types()?;
        let (mut worker, stamp) = (self.program.lease()?, self.knowledge.stamp(Reach::Decompilation));
        if !worker.has_inferred_types {
            worker.ask(&query::Assume(&inferred), QUICK)?;
            worker.has_inferred_types = true;
        }
        if worker.stamp != stamp {
            let typed =
                self.knowledge.iter().filter(|(entity, _)| entity.kind.reach() == Reach::Decompilation);
            worker.ask(
                &query::Learn(typed.map(|(entity, value)| (entity.clone(), value.into())).collect()),
                QUICK,
            )?;
            worker.stamp = stamp;
        }
        Ok(worker)
    }

    pub(crate) fn ask_within<Q: Query>(&self, request: &Q, deadline: Duration) -> Result<Q::Answer> {
        self.lease()?.ask(request, deadline)
    }

    fn stamp(&self) -> u64 {
        self.knowledge.stamp(Reach::Decompilation) ^ self.knowledge.stamp(Reach::Analysis)
    }

    /// The function, if it has been decompiled under just this knowledge.
    pub(crate) fn cached(&self, entry: Address) -> Option<Decompiled> {
        let (_, digest) = self.program.cache.latest(entry).filter(|(stamp, _)| *stamp == self.stamp())?;
        self.program.cache.function(digest)
    }

    /// After an edit, a function is decompiled again only if its plan or the bytes that it read have changed. A
    /// failure is never cached, so a later call with more time can succeed.
    pub(crate) fn decompiled(&self, entry: Address, timeout: Duration) -> Result<Decompiled> {
        if let Some(function) = self.cached(entry) {
            return Ok(function);
        }
        let (cache, mut worker) = (&self.program.cache, self.lease()?);
        let reads =
            cache.latest(entry).and_then(|(_, digest)| cache.function(digest)).map(|earlier| earlier.reads);
        let digest: Option<Digest> =
            reads.map(|reads| worker.ask(&query::Digest(entry, reads), QUICK)).transpose()?;
        if let Some((digest, function)) = digest.and_then(|digest| Some((digest, cache.function(digest)?))) {
            cache.keep_function(entry, self.stamp(), digest, None);
            return Ok(function);
        }
        worker.ask(&query::Prepare, QUICK)?;
        let (digest, function) = worker.ask(&query::Decompile(entry), timeout)?;
        drop(worker);
        cache.keep_function(entry, self.stamp(), digest, Some(&function));
        Ok(function)
    }

    /// Its variables are numbered as [`Self::decompile`] lists them.
    pub fn pcode(&self, function: &Function) -> Result<Pcode> {
        let mut worker = self.lease()?;
        worker.ask(&query::Prepare, QUICK)?;
        let pcode: Pcode = worker.ask(&query::Pcode(function.entry), self.program.shared.settings.timeout)?;
        let mut used =
            pcode.operations.iter().flat_map(|operation| operation.inputs.iter().chain(&operation.output));
        if used.all(|index| (*index as usize) < pcode.values.len()) { Ok(pcode) } else { Err(malformed()) }
    }

    pub fn blocks(&self, function: &Function) -> Result<Vec<Block>> {
        self.program.ask(&query::Blocks(function.entry))
    }

    /// Those of every function, in order.
    pub fn features(&self) -> Result<Vec<Features>> {
        let (cache, functions) = (&self.program.cache, &self.facts().functions);
        let is_whole = |all: &Vec<Features>| all.len() == functions.len();
        if let Some(all) =
            cache.read(Part::Features).and_then(|bytes| worker::decode(&bytes)).filter(is_whole)
        {
            return Ok(all);
        }
        let mut all = Vec::new();
        for batch in functions.chunks(BATCH) {
            all.extend(self.program.ask(&query::Features(batch.iter().map(|it| it.entry).collect()))?);
        }
        cache.write(Part::Features, &worker::encode(&all));
        Some(all).filter(is_whole).ok_or_else(malformed)
    }

    /// The sightings in each of the functions.
    pub fn find_in_code(&self, functions: &[Function], sought: &Sought) -> Result<Vec<Vec<Sighting>>> {
        self.program.ask(&query::FindInCode(functions.iter().map(|it| it.entry).collect(), sought.clone()))
    }

    /// The first `limit` matches of a regular expression over bytes that start in a part of one segment.
    pub fn find_bytes(&self, pattern: &str, within: Span, limit: u32) -> Result<Vec<(Address, Vec<u8>)>> {
        self.program.ask(&query::FindBytes(pattern.into(), within, limit))
    }

    /// Those that were declared, then those from debug information.
    pub fn type_names(&self) -> Result<Vec<String>> {
        self.ask_within(&query::TypeNames, QUICK)
    }

    /// As [`Self::type_names`], and then the inferred ones and the system's that the program uses.
    pub fn all_type_names(&self) -> Result<Vec<String>> {
        Ok([self.type_names()?, self.ask_within(&query::UsedTypeNames, QUICK)?].concat())
    }

    /// The functions whose C can have this structure.
    pub fn functions_using(&self, name: &str) -> Result<Vec<&Function>> {
        let mut found = Vec::new();
        for batch in self.facts().functions.chunks(BATCH) {
            let request = query::UsingType(batch.iter().map(|it| it.entry).collect(), name.into());
            found.extend(
                self.ask_within(&request, QUICK)?.into_iter().filter_map(|it| self.facts().function(it)),
            );
        }
        Ok(found)
    }

    /// The definitions of those of the words that name a type. With `is_closed`, also of every type
    /// that they mention, each after those that it needs.
    pub fn definitions(&self, words: Vec<String>, is_closed: bool) -> Result<Vec<Defined>> {
        self.ask_within(&query::Define(words, is_closed), QUICK)
    }

    /// As [`Self::definitions`] with all that they mention, and with the members that decompiled C uses.
    pub fn definitions_for_compiling(&self, words: Vec<String>) -> Result<Vec<Defined>> {
        let mut all = self.definitions(words, true)?;
        for defined in all.iter_mut().filter(|it| it.members.iter().any(|member| member.bits.is_some())) {
            let mut record = defined.record();
            if let Definition::Record { fields, is_union, .. } = &mut record {
                *fields = program::Field::without_bit_fields(fields, *is_union);
            }
            defined.text = self.spell(&defined.name, record)?;
        }
        Ok(all)
    }

    /// C that defines a type with exactly this layout.
    pub fn spell(&self, name: &str, definition: Definition) -> Result<String> {
        self.ask_within(&query::Spell(name.into(), definition), QUICK)
    }

    /// The calls through pointers that may reach this function, or that it makes. Inferred types say which.
    pub fn possible_calls(&self, function: &Function, is_outgoing: bool) -> Result<Vec<Reference>> {
        let request = match is_outgoing {
            true => query::PossibleCalls(function.chunks.clone(), None),
            false => query::PossibleCalls(Vec::new(), Some(function.entry)),
        };
        let calls = self.ask_within(&request, QUICK)?.into_iter();
        Ok(calls.map(|(from, to)| Reference { from, to, kind: ReferenceKind::Call }).collect())
    }

    /// The named numbers among these words: those that the program's imports take, such as `O_RDWR`, and those that are given.
    pub fn constants(&self, words: &BTreeSet<String>) -> Result<Vec<(String, u64)>> {
        let mut all: Vec<(String, u64)> = self.program.ask(&query::Constants)?;
        let given = self.knowledge.all(program::Kind::Constant);
        all.extend(
            given.filter_map(|(entity, name)| {
                Some((name.to_owned(), program::text::parse_number(&entity.key)?))
            }),
        );
        all.sort();
        all.dedup();
        Ok(all.into_iter().filter(|(name, _)| words.contains(name)).collect())
    }

    /// The prototype or the type of what is at each address, under the name beside it.
    pub fn declarations(&self, named: Vec<(Address, String)>) -> Result<Vec<Declared>> {
        let count = named.len();
        let declared: Vec<_> = self.ask_within(&query::Declared(named), QUICK)?;
        if declared.len() == count { Ok(declared) } else { Err(malformed()) }
    }
}
