//! Judges whether bytes that no function claims are code.

use program::processor::Processor;
use program::{Address, Span};

use crate::flow::{Callee, Fate, Known, World};
use crate::isa::ir::{Control, Lifted, Operand, Role};

/// After this many good instructions in a row, the bytes are taken for code.
const ENOUGH_INSTRUCTIONS: usize = 64;
/// After bytes that are not code, the next try is at a multiple of this.
const RESYNC_ALIGNMENT: u64 = 16;

const STUB_SECTIONS: &[&str] = &[".iplt", ".MIPS.stubs", ".glink", "__stubs", "__stub_helper"];

/// One bit for each byte of code: whether a function claims it.
pub struct Coverage(Vec<(Span, Vec<u64>)>);

impl Coverage {
    pub fn new(code: &[Span]) -> Self {
        Self(code.iter().map(|span| (*span, vec![0; span.size().div_ceil(64) as usize])).collect())
    }

    pub fn add(&mut self, spans: impl Iterator<Item = Span>) {
        for span in spans {
            let area = self.0.partition_point(|(area, _)| area.end <= span.start);
            let Some((area, bits)) = self.0.get_mut(area) else { continue };
            let Some(span) = span.overlap(*area) else { continue };
            let (mut at, end) = (span.start - area.start, span.end - area.start);
            while at < end {
                let count = (64 - at % 64).min(end - at);
                bits[at as usize / 64] |= u64::MAX >> (64 - count) << (at % 64);
                at += count;
            }
        }
    }

    pub fn contains(&self, address: Address) -> bool {
        self.first(Span::new(address, 1), true).is_some()
    }

    /// The first stretch of `within` that nothing claims.
    pub fn next_gap(&self, within: Span) -> Option<Span> {
        let start = self.first(within, false)?;
        Some(Span { start, end: self.first(Span { start, end: within.end }, true).unwrap_or(within.end) })
    }

    fn first(&self, within: Span, claimed: bool) -> Option<Address> {
        let (area, bits) = Span::find(&self.0, within.start, |(area, _)| *area)?;
        let (mut at, end) = (within.start - area.start, within.end.min(area.end) - area.start);
        while at < end {
            let word = bits[at as usize / 64];
            match (if claimed { word } else { !word }) >> (at % 64) {
                0 => at += 64 - at % 64,
                rest => {
                    return Some(at + u64::from(rest.trailing_zeros()))
                        .filter(|at| *at < end)
                        .map(|at| area.start + at);
                }
            }
        }
        None
    }
}

/// Where functions that nothing points to may be: the code sections if the file has any, less the
/// linker's stubs, the format's own tables and text.
pub fn code_areas(world: &Known) -> Vec<Span> {
    let sections = world.memory.image.sections.iter().filter(|section| section.permissions.execute);
    let (stubs, own): (Vec<_>, Vec<_>) =
        sections.partition(|it| it.name.starts_with(".plt") || STUB_SECTIONS.contains(&it.name.as_str()));
    let stated = Span::merge(own.iter().map(|section| section.span).collect());
    let areas = if stated.is_empty() {
        world.code.clone()
    } else {
        Span::subtract(&world.code, &Span::subtract(&world.code, &stated))
    };
    let excluded = stubs
        .iter()
        .map(|section| section.span)
        .chain(world.hints.metadata.iter().chain(&world.hints.text).copied());
    Span::subtract(&areas, &Span::merge(excluded.collect()))
}

/// The first place in a gap where a function seems to start.
pub fn first_function(world: &mut World, coverage: &Coverage, gap: Span) -> Option<Address> {
    let mut at = world.decoder.skip_padding(gap.start);
    let mut follows_code = !world.is_text(gap.start.offset(-1));
    while gap.contains(at) {
        if let Some(extent) = world.extent(at) {
            at = extent.span.end;
        } else if !world.entries.contains(at) && starts_function(world, coverage, at, follows_code) {
            return Some(at);
        } else {
            let aligned = Address((at.0 | (RESYNC_ALIGNMENT - 1)).checked_add(1)?);
            let after_run = end_of_run(world, at, gap.end);
            follows_code &= after_run.is_some();
            at = after_run.unwrap_or(aligned);
        }
        at = world.decoder.skip_padding(at);
    }
    None
}

/// Whether code at `at` is more likely Thumb. Nearly every ARM instruction starts with the condition
/// "always", and few Thumb ones do; short of that, a function is like the one before it.
fn looks_like_thumb(world: &World, at: Address) -> bool {
    if world.memory.image.arch.is_mips() {
        return looks_compressed(world, at);
    }
    let words: Vec<_> = (0..4).map_while(|index| world.memory.code(at + 4 * index, 4)).collect();
    let always = words.iter().filter(|word| **word >> 28 == 0xe).count();
    let before = world.entries.before(at);
    match before.is_some_and(|entry| world.thumb.contains(&entry)) {
        _ if !at.0.is_multiple_of(4) => true,
        // `bx lr` is often the whole of one.
        true => words.first().is_none_or(|first| *first != 0xe12f_ff1e && (first >> 28 != 0xe || always < 3)),
        false => always < 2 && !world.thumb.is_empty() && words.first().is_some_and(|word| word >> 28 != 0xe),
    }
}

/// The same for MIPS, whose ordinary functions mostly start with `lui gp` or by making a frame, or return at once.
fn looks_compressed(world: &World, at: Address) -> bool {
    let word = |index: u64| world.memory.code(at + 4 * index, 4).unwrap_or(0);
    let is_ordinary =
        matches!(word(0) >> 16, 0x3c1c | 0x27bd) || (0..8).any(|index| word(index) == 0x03e0_0008);
    let follows_compressed = world.entries.before(at).is_none_or(|entry| world.thumb.contains(&entry));
    let marks = Processor::of(world.memory.image.arch).prologues;
    let has_prologue =
        marks.iter().any(|it| it.starts(world.memory.rest(at), world.memory.image.arch.endian()));
    !at.0.is_multiple_of(4) || (!is_ordinary && (follows_compressed || has_prologue))
}

/// Probes in the likelier mode and, if there is another, then in the other. The decoder is left in the one that fits.
fn starts_function(world: &mut World, coverage: &Coverage, at: Address, follows_code: bool) -> bool {
    let has_modes = world.memory.image.arch.has_modes();
    let likelier = has_modes && looks_like_thumb(world, at);
    let mut fits = |thumb: bool, accept: &dyn Fn(Evidence) -> bool| {
        world.note_mode(at, thumb);
        world.enter(at);
        probe(world, coverage, at).is_some_and(accept)
    };
    fits(likelier, &|evidence| follows_code || evidence.is_convincing())
        || (has_modes
            && (fits(!likelier, &|evidence| evidence.known_calls > 0 && evidence.has_frame)
                || fits(likelier, &|_| false)))
}

/// Where the first jump or return from `at` on ends, if the bytes up to there read as code.
fn end_of_run(world: &mut World, mut at: Address, end: Address) -> Option<Address> {
    let mut lifted = Lifted::default();
    while at < end && world.decoder.lift(at, &mut lifted) && lifted.role != Role::Unlikely {
        at = at + u64::from(lifted.length);
        if lifted.condition.is_none() && !matches!(lifted.control, Control::Next | Control::Call(_)) {
            return Some(at);
        }
    }
    (at == end).then_some(end)
}

pub fn looks_like_function(world: &mut World, coverage: &Coverage, entry: Address) -> bool {
    probe(world, coverage, entry).is_some()
}

/// Whether the bytes decode as likely instructions, up to a jump or a return, or exactly to `end`.
pub fn runs_cleanly(world: &mut World, mut at: Address, end: Address) -> bool {
    let mut lifted = Lifted::default();
    while at < end && world.decoder.lift(at, &mut lifted) && lifted.role != Role::Unlikely {
        at = at + u64::from(lifted.length);
        match lifted.control {
            Control::Jump(Operand::Relative(target)) | Control::Call(Operand::Relative(target))
                if !world.is_code(Address(target)) =>
            {
                return false;
            }
            Control::Jump(_) | Control::Return | Control::Trap | Control::Call(_)
                if lifted.condition.is_none() =>
            {
                return at <= end;
            }
            _ => {}
        }
    }
    at == end
}

#[derive(Default)]
struct Evidence {
    instructions: usize,
    known_calls: usize,
    returns: bool,
    has_frame: bool,
}

impl Evidence {
    /// Whether it is too much to expect of data that happens to decode.
    fn is_convincing(&self) -> bool {
        self.known_calls > 0
            || self.instructions >= ENOUGH_INSTRUCTIONS
            || (self.returns && self.instructions >= 12)
    }
}

/// Whether a callee returns, if it is a known function or the stub of an import.
fn fate_of(world: &mut World, callee: Address, switches_mode: bool) -> Option<Fate> {
    if let Some(fate) = world.entries.get(callee) {
        return Some(fate);
    }
    world.note_mode(callee, world.decoder.is_thumb() != switches_mode);
    let slot = world.import_in(callee).map(|_| callee).or_else(|| world.stub_target(callee))?;
    Some(world.fate(Callee::Import(slot)))
}

/// Follows the start of a would-be function without committing to it. `None` if anything in it is
/// unlike code, or if it is only a stray piece of another function.
fn probe(world: &mut World, coverage: &Coverage, entry: Address) -> Option<Evidence> {
    let alignment = Processor::of(world.memory.image.arch).entry_alignment.unwrap_or(1);
    entry.0.is_multiple_of(alignment.into()).then_some(())?;
    let (mut evidence, mut lifted) = (Evidence::default(), Lifted::default());
    let (mut queue, mut seen) = (vec![(entry, Some(0))], Vec::new());
    while let Some((at, before)) = queue.pop().filter(|_| evidence.instructions < ENOUGH_INSTRUCTIONS) {
        if seen.contains(&at) {
            continue;
        }
        seen.push(at);
        if !world.is_code(at)
            || world.is_text(at)
            || !world.decoder.lift(at, &mut lifted)
            || lifted.role == Role::Unlikely
        {
            return None;
        }
        let next = at + u64::from(lifted.length);
        if coverage.first(Span { start: at, end: next }, true).is_some() {
            return None;
        }
        evidence.instructions += 1;
        // What takes down a frame that it did not build is the rest of some other function.
        let depth = before.and_then(|before| world.depth_after(&lifted, before));
        let ends = matches!(lifted.control, Control::Return | Control::Jump(_));
        if depth > Some(0) && ends || (before == Some(0) && depth.is_none() && ends) {
            return None;
        }
        evidence.has_frame |= depth.is_some_and(|depth| depth < 0);
        let mut falls = lifted.condition.is_some();
        match lifted.control {
            Control::Next => falls = true,
            Control::Jump(Operand::Relative(target)) if world.entries.contains(Address(target)) => {
                evidence.known_calls += 1
            }
            Control::Jump(Operand::Relative(target)) if world.stub_target(Address(target)).is_some() => {
                evidence.known_calls += 1
            }
            Control::Jump(Operand::Relative(target))
                if world
                    .frameless_targets
                    .get(&Address(target))
                    .is_some_and(|plain| *plain || depth == Some(0) && evidence.instructions > 1) => {}
            // Routines in assembly build a frame and then share the code that takes it down.
            Control::Jump(Operand::Relative(target))
                if world.abi.return_address_size == 0
                    && evidence.has_frame
                    && coverage.contains(Address(target)) => {}
            // A conditional branch into claimed code may lead to a shared or cold part.
            Control::Jump(Operand::Relative(target)) if falls && coverage.contains(Address(target)) => {}
            Control::Jump(Operand::Relative(target)) => queue.push((Address(target), depth)),
            // With a link register, a function must save it first.
            Control::Call(_)
                if at == entry && world.abi.return_address_size == 0 && lifted.role == Role::Plain =>
            {
                return None;
            }
            Control::Call(target) => {
                let direct =
                    if let Operand::Relative(target) = target { Some(Address(target)) } else { None };
                let fate = direct.and_then(|target| fate_of(world, target, lifted.switches_mode));
                let is_swallowed =
                    |target| coverage.contains(target) && !world.frameless_targets.contains_key(&target);
                if fate.is_none()
                    && direct.is_some_and(|target| !world.is_code(target) || is_swallowed(target))
                {
                    return None;
                }
                evidence.known_calls += usize::from(fate.is_some());
                let after = world.decoder.skip_padding(next);
                falls = fate != Some(Fate::Never) && world.is_code(after) && !coverage.contains(after);
            }
            Control::Return => evidence.returns = true,
            Control::Trap if at == entry => return None,
            Control::Jump(_) | Control::Trap => {}
        }
        // A callee may take its arguments off the stack, and a stack probe may move it.
        let is_unsure = matches!(lifted.control, Control::Call(_)) && world.abi.registers_are_optional;
        queue.extend(falls.then_some((next, depth.filter(|_| !is_unsure))));
    }
    Some(evidence)
}
