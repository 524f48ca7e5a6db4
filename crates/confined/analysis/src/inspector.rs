//! Looks at one function at a time, once the facts are known.

use std::collections::BTreeMap;

use capabilities::{Capability, Matcher, Rules};
use program::activity::Deed;
use program::inspection::{Block, Declared, Defined, Features, Sighting, Sought, Statement, Understood};
use program::patch::RegisterUse;
use program::plan::Plan;
use program::processor::Processor;
use program::{
    Address, Declarations, Error, Facts, Hints, Instruction, Knowledge, Memory, ReferenceKind, Result, Span,
};

use crate::activity::{Authorship, Surveyed};
use crate::flow::{Body, Fate, Kind, Known, Noted, Walk, World};
use crate::isa::ir::{Control, Lifted, Operand};
use crate::typing::Inferred;
use crate::{stated, survey};

const MAX_MATCH_BYTES: usize = 4096;

fn bad_pattern(error: regex::Error) -> Error {
    Error::invalid(error.to_string())
}

/// The first `limit` matches of a regular expression over bytes that start in the span. `bytes` start where it does.
pub fn find_bytes(
    pattern: &str,
    bytes: &[u8],
    within: Span,
    limit: usize,
) -> Result<Vec<(Address, Vec<u8>)>> {
    let pattern = regex::bytes::Regex::new(pattern).map_err(bad_pattern)?;
    let bytes = &bytes[..bytes.len().min(within.size() as usize + MAX_MATCH_BYTES)];
    let matches = std::iter::successors(pattern.find(bytes), |last| {
        pattern.find_at(bytes, (last.start() + 1).min(bytes.len()))
    });
    let found = matches.map(|it| (within.start + it.start() as u64, it.as_bytes().to_vec()));
    Ok(found.take_while(|(address, _)| within.contains(*address)).take(limit).collect())
}

pub struct Inspector<'a> {
    world: World<'a>,
    facts: &'a Facts,
}

impl<'a> Inspector<'a> {
    pub fn new(
        memory: Memory<'a>,
        hints: &'a Hints,
        facts: &'a Facts,
        declarations: &'a Declarations,
    ) -> Result<Self> {
        let mut known = Known::new(memory, hints, (declarations, &facts.corrections), facts.extents.clone());
        crate::go::mark(&mut known, facts.names.iter().map(|it| (it.address, it.name.as_str())));
        known.entries = facts.functions.iter().map(|it| (it.entry, Fate::of(it.returns))).collect();
        known.is_complete = true;
        for function in &facts.functions {
            known.set_mode(function.entry, function.thumb);
            known
                .pops
                .extend((function.signature.pops > 0).then_some((function.entry, function.signature.pops)));
            let slot = function.thunk_to.filter(|to| known.import_in(*to).is_some());
            known.stubs.extend(slot.map(|slot| (function.entry, slot)));
        }
        Ok(Self { world: World::new(known)?, facts })
    }

    fn body(&mut self, entry: Address) -> Body {
        self.walked(entry, Walk::body)
    }

    fn walked(
        &mut self,
        entry: Address,
        walk: fn(&mut World, Address, Option<&'a [program::Switch]>) -> Body,
    ) -> Body {
        // Nothing that was asked before may change the answer.
        self.world.noted = Noted::default();
        self.world.decoder.start_afresh();
        let switches = self.facts.function(entry).map(|function| &function.switches[..]);
        let mut body = walk(&mut self.world, entry, switches);
        self.world.enter(entry);
        body.mentions.sort_unstable();
        body
    }

    /// What the decompiler needs to know about the function at `entry`.
    pub fn plan(&mut self, entry: Address) -> Plan {
        let body = self.walked(entry, Walk::with_all_handlers);
        crate::plan::build(&mut self.world, self.facts, &body)
    }

    fn stated(&self, knowledge: Knowledge) -> stated::Stated<'a> {
        stated::new(
            self.world.memory.image,
            self.world.declarations,
            knowledge,
            self.world.stated.outside.inferred.clone(),
        )
    }

    /// Replaces the types and prototypes that people and agents have given.
    pub fn learn(&mut self, knowledge: Knowledge) {
        self.world.stated = self.stated(knowledge);
    }

    /// Reads every function. It must know of no edits.
    pub fn infer_types(&mut self) -> Inferred {
        let inferred = crate::typing::infer(&mut self.world, self.facts);
        crate::composites::infer(&mut self.world, self.facts, inferred)
    }

    pub fn assume(&mut self, inferred: Inferred) {
        let knowledge = std::mem::take(&mut self.world.stated.outside.knowledge);
        self.world.stated.outside.inferred = inferred.into();
        self.learn(knowledge);
    }

    pub fn understand(&self, statements: &[Statement]) -> Vec<Result<Understood>> {
        stated::understand(self.stated(self.world.stated.outside.knowledge.clone()), statements)
    }

    pub fn type_names(&self) -> Vec<String> {
        stated::type_names(&self.world.stated)
    }

    pub fn used_type_names(&self) -> Vec<String> {
        stated::used_type_names(&self.world)
    }

    pub fn possible_calls(&self, from: &[program::Span], to: Option<Address>) -> Vec<(Address, Address)> {
        self.world.stated.outside.inferred.possible_calls(from, to)
    }

    pub fn constants(&self) -> Vec<(String, u64)> {
        let parameters = self.facts.names.iter().flat_map(|name| {
            match crate::prototypes::by_name(&self.facts.image, &name.name) {
                program::Prototype::Declared { parameters, .. } => parameters,
                _ => Vec::new(),
            }
        });
        let all: BTreeMap<_, _> = parameters
            .flat_map(|it| it.constants)
            .chain(crate::prototypes::errors(&self.facts.image))
            .map(|it| (it.name, it.value))
            .collect();
        all.into_iter().collect()
    }

    pub fn definitions(&self, words: &[String], is_closed: bool) -> Vec<Defined> {
        stated::definitions(&self.world.stated, words, is_closed)
    }

    pub fn spell(&self, name: &str, definition: &program::Definition) -> String {
        self.world.stated.define(name, definition)
    }

    pub fn declared_at(&self, address: Address, name: &str) -> Declared {
        stated::declared_at(&self.world, self.facts, address, name)
    }

    pub fn shape(&self, address: Address) -> program::calling::Shape {
        crate::shapes::at(&self.world, self.facts, address)
    }

    pub fn system_shape(&self, name: &str) -> program::calling::Shape {
        crate::shapes::named(&self.world, name)
    }

    pub fn system_function(&self, name: &str) -> (Declared, program::calling::Shape) {
        let prototype = crate::prototypes::by_name(&self.facts.image, name);
        (stated::declared_function(&self.world, &prototype, name), self.system_shape(name))
    }

    /// `callers` has those of the function, and theirs in turn.
    pub fn register_use(&mut self, entry: Address, callers: &BTreeMap<Address, Vec<Address>>) -> RegisterUse {
        crate::registers::Judge { world: &mut self.world, facts: self.facts, callers }.judge(entry)
    }

    /// The words that the system's loader changes, of those that reach into the span.
    pub fn relocated(&self, span: Span) -> Vec<Address> {
        let (image, word) = (&self.facts.image, self.world.abi.word.into());
        let slots = image.imports.iter().map(|it| it.slot);
        self.world
            .hints
            .pointers
            .iter()
            .copied()
            .chain(slots)
            .filter(|it| Span::new(*it, word).overlap(span).is_some())
            .collect()
    }

    /// The places that relocations have put addresses in. Sorted.
    pub fn pointers(&self) -> &'a [Address] {
        &self.world.hints.pointers
    }

    pub fn blocks(&mut self, entry: Address) -> Vec<Block> {
        survey::blocks(&self.body(entry))
    }

    pub fn features(&mut self, entry: Address) -> Features {
        let body = self.body(entry);
        survey::features(&mut self.world, &body)
    }

    /// What the program's own functions do, as far as their instructions show it.
    pub fn survey_activity(&mut self) -> Surveyed {
        let (facts, mut surveyed) = (self.facts, Surveyed::default());
        let authorship = Authorship::new(facts);
        for function in facts.functions.iter().filter(|it| authorship.is_own(it)) {
            let body = self.body(function.entry);
            surveyed.add(&mut self.world, &authorship, &body);
        }
        surveyed.finish();
        surveyed
    }

    /// `recovered` is what only emulation shows.
    pub fn capabilities(&mut self, rules: &Rules, recovered: &[Deed]) -> Vec<Capability> {
        let (facts, authorship) = (self.facts, Authorship::new(self.facts));
        let own =
            Vec::from_iter(facts.functions.iter().filter(|it| authorship.is_own(it)).map(|it| it.entry));
        let calls = self.world.map(&own, |world, entry| {
            let body = Walk::body(world, *entry, facts.function(*entry).map(|it| &it.switches[..]));
            Vec::from_iter(body.steps.iter().filter_map(|it| Some((it.callee()?.address()?, it.address))))
        });
        let mut callers = BTreeMap::<Address, Vec<Address>>::new();
        calls.into_iter().flatten().for_each(|(to, from)| callers.entry(to).or_default().push(from));
        let mut matcher = Matcher::new(rules, &Matcher::facts_of(&facts.image), recovered);
        for entry in own {
            let (body, callers) = (self.body(entry), callers.remove(&entry).unwrap_or_default());
            crate::capabilities::show_function(&mut self.world, facts, &body, &callers, &mut matcher);
        }
        crate::capabilities::show_library_names(facts, &mut matcher);
        matcher.native_file(&facts.image, self.world.memory.bytes);
        matcher.finish()
    }

    /// The sightings in each of the functions.
    pub fn find_in_code(&mut self, entries: &[Address], sought: &Sought) -> Result<Vec<Vec<Sighting>>> {
        let pattern = regex::Regex::new(if let Sought::Text(pattern) = sought { pattern } else { "" })
            .map_err(bad_pattern)?;
        let find = |entry: &Address| {
            let body = self.body(*entry);
            match sought {
                Sought::Text(_) => survey::find_text(&mut self.world, &body, &pattern),
                Sought::Numbers(wanted) => survey::find_numbers(&mut self.world, &body, wanted),
            }
        };
        Ok(entries.iter().map(find).collect())
    }

    /// How a program that imports these functions calls them, with the types that this takes.
    pub fn offer(&self, names: &[(String, Address)]) -> Declarations {
        crate::plan::offer(&self.world, self.facts, names)
    }

    /// The instructions of the function at `entry`: from there on, then any parts that lie before it.
    pub fn function_listing(&mut self, entry: Address) -> Vec<Instruction> {
        let body = self.body(entry);
        let chunks =
            self.facts.function(entry).map_or_else(|| body.chunks(), |function| function.chunks.clone());
        let mut addresses: Vec<_> = body.steps.iter().map(|step| step.address).collect();
        // A delay slot is part of its branch's step.
        let has_slots = Processor::of(self.world.memory.image.arch).has_delay_slots;
        for step in body.steps.iter().filter(|_| has_slots) {
            self.world.decoder.start_afresh();
            let own = self.world.decoder.text(step.address).map(|it| it.1).filter(|it| *it < step.length);
            addresses.extend(own.map(|length| step.address + u64::from(length)));
        }
        // The padding between its blocks is listed too.
        for step in body.steps.iter().filter(|step| !step.falls && step.kind != Kind::Invalid) {
            let end = chunks
                .iter()
                .find(|chunk| chunk.contains(step.address))
                .map_or(step.end(), |chunk| chunk.end);
            let mut at = step.end();
            while at < end && body.step_at(at).is_none() {
                addresses.push(at);
                at = at + self.instruction(at).bytes.len().max(1) as u64;
            }
        }
        addresses.sort_unstable_by_key(|address| (*address < entry, *address));
        addresses.dedup();
        let listed = addresses.into_iter().map(|address| {
            let own = &body.mentions[body.mentions.partition_point(|mention| mention.from < address)..];
            let is_switch =
                body.step_at(address).is_some_and(|index| matches!(body.steps[index].kind, Kind::Switch(_)));
            let own = own
                .iter()
                .take_while(|it| it.from == address)
                .filter(|it| !is_switch || it.kind != ReferenceKind::Jump);
            let mut mentions: Vec<_> = own.map(|mention| mention.to).collect();
            mentions.dedup();
            Instruction { mentions, ..self.instruction(address) }
        });
        listed.collect()
    }

    /// Up to `count` instructions in a straight line, whatever the bytes are.
    pub fn linear_listing(&mut self, mut address: Address, count: usize) -> Vec<Instruction> {
        let nearest = self.world.entries.at_or_before(address);
        self.world.enter(nearest.unwrap_or(address));
        let mut listing = Vec::new();
        while listing.len() < count && !self.world.memory.rest(address).is_empty() {
            let instruction = self.instruction(address);
            address = address + instruction.bytes.len() as u64;
            listing.push(instruction);
        }
        listing
    }

    fn instruction(&mut self, address: Address) -> Instruction {
        let mut lifted = Lifted::default();
        let bytes = self.world.memory.rest(address);
        let unit = Processor::of(self.world.memory.image.arch).alignment.min(2);
        let (text, length) = self.world.decoder.text(address).unwrap_or_else(|| ("(bad)".into(), unit));
        self.world.decoder.lift(address, &mut lifted);
        let call = if let Control::Call(target) = lifted.control { Some(target) } else { None };
        let operands = lifted.ops.iter().map(|op| op.a).chain(call);
        let mentions =
            operands.filter_map(|it| if let Operand::Relative(to) = it { Some(Address(to)) } else { None });
        let bytes = bytes.iter().take(length.into()).copied().collect();
        Instruction { address, bytes, mentions: mentions.take(1).collect(), text }
    }
}
