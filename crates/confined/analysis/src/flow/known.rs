//! What is known of the whole program. Walks on any number of threads read it, and it changes only between them.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use program::{Address, Corrections, Declarations, Hints, Import, Memory, Prototype, Span, Unwind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Callee, Entries, Fate};
use crate::isa::Abi;
use crate::isa::ir::Register;
use crate::prototypes;

pub struct Known<'a> {
    pub memory: Memory<'a>,
    pub hints: &'a Hints,
    pub declarations: &'a Declarations,
    pub corrections: &'a Corrections,
    pub abi: &'static Abi,
    /// Where code may run. Sorted.
    pub code: Vec<Span>,
    /// Where functions that nothing points to may be. Sorted.
    pub areas: Vec<Span>,
    pub entries: Entries,
    /// The entries that the file states or that something calls.
    pub certain: FxHashSet<Address>,
    /// Sorted, and none overlaps another.
    pub extents: Vec<Unwind>,
    /// Addresses that code mentions, at which a jump table of unknown length must therefore end.
    pub table_limits: BTreeSet<Address>,
    /// Where functions without an extent jump when they have no frame. Each may be a tail call, and
    /// more likely so if the jump is unconditional, as the flag says.
    pub frameless_targets: FxHashMap<Address, bool>,
    /// Targets of jumps that were taken for tail calls, and proved to be inside a function.
    pub labels: BTreeSet<Address>,
    /// Whether every function is known, so that no jump can lead to a new one.
    pub is_complete: bool,
    /// The entries that are Thumb code.
    pub thumb: FxHashSet<Address>,
    /// How many bytes of arguments functions take off the stack, for those that take any.
    pub pops: FxHashMap<Address, u16>,
    /// A register that holds one address throughout the program.
    pub pinned: Option<(Register, Address)>,
    /// The slot of each stub that has been resolved.
    pub stubs: FxHashMap<Address, Address>,
    /// Functions of a language's runtime that change nothing that a reader would see.
    pub helpers: FxHashSet<Address>,
    /// Whether these functions return, whatever their code suggests.
    pub stated_fates: FxHashMap<Address, Fate>,
    /// Whether each import returns, once it has been looked up.
    import_fates: Vec<OnceLock<bool>>,
}

impl<'a> Known<'a> {
    pub fn new(
        memory: Memory<'a>,
        hints: &'a Hints,
        (declarations, corrections): (&'a Declarations, &'a Corrections),
        extents: Vec<Unwind>,
    ) -> Self {
        let image = memory.image;
        // Without hardware protection, code runs in whatever segment the entry point is in.
        let runs = |segment: &&program::Segment| {
            segment.permissions.execute || image.entry.is_some_and(|entry| segment.span.contains(entry))
        };
        let executable =
            Span::merge(image.segments.iter().filter(runs).map(program::Segment::backed).collect());
        let code = [Span::subtract(&executable, &hints.text), corrections.code.clone()].concat();
        let mut known = Self {
            corrections,
            memory,
            hints,
            declarations,
            helpers: FxHashSet::default(),
            stated_fates: corrections.returns.iter().map(|(at, returns)| (*at, Fate::of(*returns))).collect(),
            import_fates: vec![OnceLock::new(); image.imports.len()],
            abi: Abi::of(image),
            code: Span::subtract(&Span::subtract(&Span::merge(code), &corrections.data), &hints.foreign_code),
            areas: Vec::new(),
            entries: Entries::default(),
            certain: FxHashSet::default(),
            extents,
            table_limits: BTreeSet::new(),
            labels: BTreeSet::new(),
            is_complete: false,
            frameless_targets: FxHashMap::default(),
            thumb: hints.thumb.iter().copied().collect(),
            pops: FxHashMap::default(),
            pinned: None,
            stubs: hints.stubs.iter().copied().collect(),
        };
        known.areas = Span::merge([crate::gaps::code_areas(&known), corrections.code.clone()].concat());
        known.correct_modes();
        known
    }

    pub fn correct_modes(&mut self) {
        for (entry, thumb) in self.corrections.thumb.iter().filter(|_| self.memory.image.arch.has_modes()) {
            self.set_mode(*entry, *thumb);
        }
    }

    pub fn set_mode(&mut self, entry: Address, thumb: bool) {
        if thumb {
            self.thumb.insert(entry);
        } else {
            self.thumb.remove(&entry);
        }
    }

    pub fn is_thumb_entry(&self, address: Address) -> bool {
        self.thumb.contains(&address) && self.entries.contains(address)
    }

    /// What a reference to this address means: a pointer to a Thumb function is odd.
    pub fn referred_to(&self, to: Address) -> Address {
        if self.is_thumb_entry(to.offset(-1)) { to.offset(-1) } else { to }
    }

    /// A pointer to code without the bit that says Thumb.
    pub fn without_mode(&self, pointer: Address) -> Address {
        if self.memory.image.arch.has_modes() { Address(pointer.0 & !1) } else { pointer }
    }

    /// What a call to this address reaches.
    pub fn callee_at(&self, pointer: Address) -> Callee {
        if self.memory.image.linkage.calls_slots && self.import_in(pointer).is_some() {
            Callee::Import(pointer)
        } else {
            Callee::Code(self.without_mode(pointer))
        }
    }

    /// Whether this is an entry that only a jump, a pointer or a gap speaks for.
    pub fn is_guessed(&self, address: Address) -> bool {
        !self.is_complete && self.entries.contains(address) && !self.certain.contains(&address)
    }

    pub fn is_code(&self, address: Address) -> bool {
        Span::find(&self.code, address, |span| *span).is_some()
    }

    /// Whether it is in what is certainly text, though nothing else says that it is no code.
    pub fn is_text(&self, address: Address) -> bool {
        Span::find(&self.hints.text, address, |span| *span).is_some()
    }

    pub fn is_metadata(&self, address: Address) -> bool {
        Span::find(&self.hints.metadata, address, |span| *span).is_some()
    }

    /// Whether a number could well be the address of the program's own code or data.
    pub fn is_plausible(&self, address: Address) -> bool {
        address - self.memory.image.base >= 0x100
            && self.memory.image.is_mapped(address)
            && !self.is_metadata(address)
    }

    /// Whether a string starts here, or anything else of the program's that is too far up to be taken for a count.
    pub fn starts_something(&self, address: Address) -> bool {
        let text = self.memory.rest(address);
        let length = text.iter().take_while(|it| it.is_ascii_graphic() || it.is_ascii_whitespace()).count();
        let is_first = self.memory.number(address.offset(-1), 1).is_none_or(|it| !(0x20..0x7f).contains(&it));
        let is_round = address.0.is_multiple_of(0x100) || (address.0 + 1).is_multiple_of(0x100);
        // A PC's ROM fills most of its segment, and much of that with code.
        let is_constant = self.memory.image.is_constant(address)
            && (0x1000..0xfe00).contains(&address.0)
            && self.memory.image.arch != program::Arch::X86_16;
        (length >= 4 && is_first && text.get(length) == Some(&0)) || (is_constant && !is_round)
    }

    /// What the word at a place in data points to, if it is a pointer.
    pub fn pointer_in(&self, place: Address) -> Option<Address> {
        let is_relocated = self.hints.pointers.binary_search(&place).is_ok();
        let may_be = |to: &Address| !self.hints.pointers_are_complete && self.is_plausible(*to);
        self.memory.pointer(place).filter(|to| is_relocated || may_be(to))
    }

    /// Whether a table of pointers starts here. A low address reads as a few characters.
    pub fn starts_pointers(&self, address: Address) -> bool {
        let holds_one = |place| self.memory.pointer(place).is_some_and(|to| self.is_plausible(to));
        self.abi.word == 8 && address.0.is_multiple_of(8) && holds_one(address) && holds_one(address + 8)
    }

    pub fn extent(&self, address: Address) -> Option<Unwind> {
        Span::find(&self.extents, address, |extent| extent.span).copied()
    }

    /// The stretch around `address` that no function's entry and no extent's edge interrupts.
    pub fn window(&self, address: Address) -> Span {
        let start = self.entries.at_or_before(address).unwrap_or(Address(0));
        let end = self.entries.after(address).next().unwrap_or(Address(u64::MAX));
        let (before, after) =
            self.extents.split_at(self.extents.partition_point(|it| it.span.start <= address));
        let free = match before.last().map(|extent| extent.span) {
            Some(span) if span.contains(address) => span,
            previous => Span {
                start: previous.map_or(start, |span| span.end),
                end: after.first().map_or(end, |extent| extent.span.start),
            },
        };
        let code = Span::find(&self.code, address, |span| *span).copied().unwrap_or_default();
        Span { start: start.max(free.start).max(code.start), end: end.min(free.end).min(code.end) }
    }

    /// The import whose address is certain to be in `slot`.
    pub fn import_in(&self, slot: Address) -> Option<&'a Import> {
        let image = self.memory.image;
        image.import_at(slot).filter(|import| !import.copied && import.addend == 0 && image.is_constant(slot))
    }

    pub fn fate(&self, callee: Callee) -> Fate {
        match callee {
            Callee::Code(entry) => match self.entries.get(entry) {
                Some(fate) => fate,
                None if self.corrections.forbids(entry) => Fate::Returns,
                None => Fate::Undecided,
            },
            Callee::Import(slot) if !self.import_returns(slot) => Fate::Never,
            _ => Fate::Returns,
        }
    }

    pub fn import_returns(&self, slot: Address) -> bool {
        if let Some(fate) = self.stated_fates.get(&slot) {
            return *fate == Fate::Returns;
        }
        let image = self.memory.image;
        let Ok(index) = image.imports.binary_search_by_key(&slot, |import| import.slot) else { return true };
        *self.import_fates[index].get_or_init(|| {
            self.import_in(slot).is_none_or(|import| {
                prototypes::returns(image, &import.name)
                    && self.declarations.imports.get(&import.name).is_none_or(|provided| provided.returns)
            })
        })
    }

    /// Whether `address` is past the end that the function at `entry` was given.
    pub fn is_beyond(&self, entry: Address, address: Address) -> bool {
        self.corrections.ends.get(&entry).is_some_and(|end| !(entry..*end).contains(&address))
    }

    /// From our own tables, or else from the library that has it.
    pub fn import_prototype(&self, import: &Import) -> Prototype {
        match (
            prototypes::by_name(self.memory.image, &import.name),
            self.declarations.imports.get(&import.name),
        ) {
            (Prototype::Unknown, Some(provided)) => provided.prototype.clone(),
            (known, _) => known,
        }
    }
}
