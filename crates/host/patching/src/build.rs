//! Makes a patch from its source, at each of the four levels.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use engine::View;
use patch::{Builder, Built, Compiled, Hook, Processor, Replaced};
use program::patch::{Content, Kept, Level, Patch, Write};
use program::text::shorten;
use program::{Address, Error, Function, GapGuess, Instruction, Result, Span};
use regex::Regex;

use crate::host::{Recipient, names_in};
use crate::{Request, declarations};
use program::text::parse_hex;

const MAX_SOURCE_BYTES: usize = 1 << 20;
/// AArch64's `bti c`.
const LANDING_PAD: [u8; 4] = 0xd503_245f_u32.to_le_bytes();

static C_FUNCTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\)\s*\{").expect("it is valid"));

pub struct Made {
    pub patch: Patch,
    /// Where injected or compiled code starts.
    pub code: Option<Address>,
    /// Why the function's callers could not call its replacement.
    pub mismatch: Option<String>,
}

pub fn bytes_of(text: &str, what: &str) -> Result<Vec<u8>> {
    let bytes =
        parse_hex(&text.replace("0x", " ").replace("\\x", " ").replace(',', " ")).filter(|it| !it.is_empty());
    bytes.ok_or_else(|| {
        Error::invalid(format!("`{what}` is not whole bytes of hex: `{}`", shorten(text, 60)))
            .hint("write `90 90`")
    })
}

pub(crate) fn make(view: &View, request: &Request, target: Address, id: &str) -> Result<Made> {
    if request.source.len() > MAX_SOURCE_BYTES {
        return Err(Error::invalid(format!("the source is larger than {} MB", MAX_SOURCE_BYTES >> 20)));
    }
    let (image, mut code, mut mismatch, mut kept) = (view.image(), None, None, None);
    let built = if request.kind == Level::Bytes {
        let (rva, bytes) = (image.rva(target), bytes_of(&request.source, "source")?);
        Built {
            writes: vec![Write { rva, bytes, content: Content::Replacement, is_thumb: false }],
            ..Built::default()
        }
    } else {
        let names = names_in(view, &request.source);
        let recipient = Recipient { view, request, preview: id, names, room: Default::default() };
        let site = Site::new(&recipient, target)?;
        let mut builder = Builder::new(&recipient, site.processor())?;
        let mut landing_pad = None;
        match request.kind {
            Level::Function => {
                let (address, why) = site.replace(&mut builder, &mut landing_pad)?;
                (code, mismatch) = (Some(address), why);
            }
            Level::Inject => code = Some(site.inject(&mut builder)?),
            _ => builder.overwrite(&request.source, site.instruction()?, &|size| site.extent(size))?,
        }
        kept = site.kept()?;
        let mut built = builder.finish();
        built.writes.extend(landing_pad);
        built
    };
    let others = Vec::from_iter(view.patches());
    let is_added = |rva: &program::Rva| others.iter().any(|it| it.provides(*rva));
    if let Some(inside) = built.writes.iter().find(|it| is_added(&it.rva)) {
        let message = format!("{} is in code that another patch added", image.address(inside.rva));
        return Err(Error::invalid(message)
            .hint("make that patch again with the change, and it replaces the old one"));
    }
    let uses = BTreeSet::from_iter(built.mentions.iter().map(|it| image.rva(*it)).filter(is_added));
    let patch = Patch {
        id: id.into(),
        level: request.kind,
        target: image.rva(target),
        source: request.source.clone(),
        reason: request.reason.clone().unwrap_or_default(),
        writes: built.writes,
        pointers: built.pointers,
        imports: built.imports,
        uses: uses.into_iter().collect(),
        kept,
    };
    Ok(Made { patch, code, mismatch })
}

/// The code at a patch's target.
struct Site<'s> {
    recipient: &'s Recipient<'s>,
    view: &'s View,
    target: Address,
    function: Option<&'s Function>,
    listing: Vec<Instruction>,
}

fn end(instruction: &Instruction) -> Address {
    instruction.span().end
}

impl<'s> Site<'s> {
    fn new(recipient: &'s Recipient<'s>, target: Address) -> Result<Self> {
        let (view, function) = (recipient.view, recipient.view.program().function_around(target));
        let listing = match function {
            Some(function) => view.program().function_listing(function.entry)?,
            None => view.program().linear_listing(target, 1)?,
        };
        Ok(Self { recipient, view, target, function, listing })
    }

    fn processor(&self) -> Processor {
        let functions = &self.view.facts().functions;
        let nearest =
            self.function.or(functions[..functions.partition_point(|it| it.entry <= self.target)].last());
        Processor {
            arch: self.view.image().arch,
            is_thumb: nearest.is_some_and(|it| it.thumb),
            is_compressed: self.listing.iter().any(|it| it.bytes.len() == 2),
        }
    }

    /// The target, if an instruction starts there.
    fn instruction(&self) -> Result<Address> {
        let Some(around) = self.listing.iter().find(|it| it.address < self.target && self.target < end(it))
        else {
            return Ok(self.target);
        };
        let message = format!("{} is inside the instruction `{}`", self.target, around.text);
        Err(Error::invalid(message).hint(format!(
            "that starts at {}, and the next at {}",
            around.address,
            end(around)
        )))
    }

    /// Where the code that holds the address ends, with the padding after it.
    fn limit(&self, address: Address) -> Address {
        let chunk = self.function.and_then(|it| it.chunks.iter().find(|it| it.contains(address)));
        let padding = |end| {
            self.view.facts().gaps.iter().find(|it| it.guess == GapGuess::Padding && it.span.start == end)
        };
        let functions = &self.view.facts().functions;
        let next = functions.get(functions.partition_point(|it| it.entry <= address)).map(|it| it.entry);
        let open = self.view.image().segment(address).map(|it| it.backed().end).into_iter().chain(next).min();
        chunk.map_or(open.unwrap_or(address), |it| padding(it.end).map_or(it.end, |it| it.span.end))
    }

    /// The whole instructions that this many bytes reach into.
    fn covered(&self, start: Address, size: u64) -> Result<Vec<Instruction>> {
        let room = self.limit(start).0.saturating_sub(start.0);
        if size > room {
            let message = format!("it takes {size} bytes, and the code at {start} ends after {room}");
            return Err(Error::invalid(message).hint("inject it instead, or replace the function"));
        }
        let mut listing = self.view.program().linear_listing(start, size as u32)?;
        listing.retain(|it| it.address < start + size);
        Ok(listing)
    }

    /// How many bytes new code of this size replaces.
    fn extent(&self, size: u64) -> Result<u64> {
        let expected = self.recipient.request.expect.as_ref().map(|it| bytes_of(it, "expect")).transpose()?;
        let expected = expected.map(|it| it.len() as u64);
        if let Some(expected) = expected.filter(|it| *it < size) {
            let message = format!("it takes {size} bytes, and `expect` has only {expected}");
            return Err(Error::invalid(message).hint("expect more, or inject it instead"));
        }
        let covered = self.covered(self.target, expected.unwrap_or(size))?;
        let extent = covered.last().map_or(size, |it| end(it) - self.target).max(size);
        match covered.last() {
            Some(last) if expected.is_some_and(|it| it != extent) => Err(Error::invalid(format!(
                "`expect` ends inside the instruction `{}` at {}",
                last.text, last.address
            ))),
            _ => Ok(extent),
        }
    }

    /// The address after a marker that calls through pointers must land on, if one is at `address`.
    fn past_marker(&self, address: Address) -> Address {
        let is_marker =
            |it: &&Instruction| ["endbr", "bti"].iter().any(|name| it.text.to_lowercase().starts_with(name));
        self.listing.iter().find(|it| it.address == address).filter(is_marker).map_or(address, end)
    }

    fn compile(&self, builder: &mut Builder) -> Result<Compiled> {
        let old = self.function.and_then(|it| self.view.decompile(it, None).ok());
        let (source, declarations) = declarations::prepare(self.recipient, old.as_ref())?;
        let name = old.map(|it| program::text::identifier(&it.name));
        builder.compile(&source, declarations, &name.unwrap_or_default())
    }

    /// Only compiled code gets an adapter.
    fn kept(&self) -> Result<Option<Kept>> {
        let request = self.recipient.request;
        let is_hook = request.kind == Level::Inject
            && request.hook != Some(false)
            && C_FUNCTION.is_match(&request.source);
        let Some(function) = self.function.filter(|_| is_hook || request.kind == Level::Function) else {
            return Ok(None);
        };
        let used = self.view.register_use(function.entry)?;
        let spared = if is_hook { used.spared } else { used.relied_on.into_iter().map(|it| it.0).collect() };
        let function = self.view.image().rva(function.entry);
        Ok((is_hook || !spared.is_empty()).then_some(Kept { function, arguments: used.arguments, spared }))
    }

    fn inject(&self, builder: &mut Builder) -> Result<Address> {
        let (request, mut displaced, mut relocated) = (self.recipient.request, Vec::new(), Vec::new());
        let has_hook = request.hook.unwrap_or(true);
        if has_hook {
            let function = self.view.resolve_function(&self.target.to_string())?;
            let start = self.past_marker(self.instruction()?);
            displaced = self.covered(start, self.processor().jump_size())?;
            // An IT block moves whole.
            while let Some(last) = displaced.last().filter(|_| self.is_governed(&displaced)) {
                displaced = self.covered(start, end(last) - start + 1)?;
            }
            let span = Span { start, end: displaced.last().map_or(start, end) };
            self.check_hook(function, span)?;
            relocated = self.view.relocated(span)?;
        }
        let hook = has_hook.then_some(Hook { displaced: &displaced, relocated: &relocated });
        if C_FUNCTION.is_match(&request.source) {
            let compiled = self.compile(builder)?;
            builder.inject_c(&compiled, hook)
        } else {
            builder.inject_assembly(&request.source, hook)
        }
    }

    /// Whether the instruction after these is in an IT block.
    fn is_governed(&self, before: &[Instruction]) -> bool {
        let processor = self.processor();
        before.iter().rev().take(4).enumerate().any(|(back, it)| back < processor.governed_by(it))
    }

    fn check_hook(&self, function: &Function, span: Span) -> Result<()> {
        let refusal = |why: String| {
            Err(Error::invalid(format!("a hook at {} takes {} bytes, and {why}", span.start, span.size()))
                .hint("hook another instruction"))
        };
        if let Some(landing) = crate::checks::landings(self.view, function, span)?.first() {
            return refusal(format!("a jump leads to {landing} among them"));
        }
        let position = self.listing.iter().position(|it| it.address == span.start).unwrap_or(0);
        if self.is_governed(&self.listing[..position]) {
            return refusal("they are in an IT block".into());
        }
        Ok(())
    }

    fn replace(
        &self,
        builder: &mut Builder,
        landing_pad: &mut Option<Write>,
    ) -> Result<(Address, Option<String>)> {
        let (view, function) = (self.view, self.view.resolve_function(&self.target.to_string())?);
        let (compiled, shape) = (self.compile(builder)?, view.shape(function.entry)?);
        let mut start = self.past_marker(function.entry);
        // This instruction is a landing pad too, but the new code would not undo its signing.
        if self.listing.first().is_some_and(|it| it.text.starts_with("paci")) {
            let rva = view.image().rva(start);
            *landing_pad = Some(Write {
                rva,
                bytes: LANDING_PAD.into(),
                content: Content::Replacement,
                is_thumb: false,
            });
            start = start + 4;
        }
        let chunk = function.chunks.iter().find(|it| it.contains(function.entry)).map_or(start, |it| it.end);
        let jump_end = (start + self.processor().jump_size()).min(self.limit(function.entry));
        let mut span = Span { start, end: chunk.max(jump_end) };
        // What other functions share with it has to stay.
        let is_anothers =
            |from| view.program().function_around(from).is_some_and(|it| it.entry != function.entry);
        let used =
            view.program().references()?.iter().filter(|it| it.to != function.entry && span.contains(it.to));
        let others = view.facts().functions.iter().filter(|it| it.entry != function.entry);
        let shared = others.flat_map(|it| &it.chunks).map(|it| it.start).filter(|it| span.contains(*it));
        span.end =
            used.filter(|it| is_anothers(it.from)).map(|it| it.to).chain(shared).min().unwrap_or(span.end);
        let relied_on = Vec::from_iter(
            view.register_use(function.entry)?.relied_on.into_iter().map(|it| it.0.to_lowercase()),
        );
        let address = builder.replace(&compiled, &Replaced { span, shape: &shape, relied_on: &relied_on })?;
        Ok((address, compiled.heading.mismatch(view.image(), &shape)))
    }
}
