//! The image as the decompiler sees it.
//!
//! A position-independent image is moved by [`DISPLACEMENT`]. An import has no address until the program runs, so each
//! gets a stand-in beyond the image, and its slot reads as that. So does thread-local data. None of these addresses
//! leaves this crate.

use std::cell::RefCell;

use program::plan::DISPLACEMENT;
use program::{Address, Arch, Endian, FileKind, Format, Memory, Platform, Span, ThreadSlot};

use crate::ffi::{self, FormatStyle, Value};

/// Room for an imported variable's fields.
const STRIDE: u64 = 0x400;
/// Room on either side of the thread's pointer and of the thread-local data, for the C library's own.
const THREAD_MARGIN: u64 = 0x8000;
const MAX_THREAD_BYTES: u64 = 1 << 24;
const MAX_FORMAT_BYTES: usize = 16 << 10;
/// An image that starts higher than this has addresses that look like no small numbers as it is.
const LOW_ADDRESSES: u64 = 0x10_0000;
/// How far outside the image a sum may be, such as a table's address less its first index.
const SLACK: u64 = 0x4_0000;

/// What a number in the decompiler's addresses stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Image(Address),
    /// By its slot, and how far into it.
    Import(Address, u32),
    ThreadLocal(u32),
    /// This far from the thread's pointer, and none of the program's variables.
    Thread(i64),
    Trap,
    Instruction,
}

pub struct Host<'a> {
    pub memory: Memory<'a>,
    /// The places that hold pointers into the image. Sorted.
    pointers: &'a [Address],
    displacement: u64,
    /// The first stands for the trap that some instructions are shown as, and for those that are shown as calls. Imports follow in order,
    /// and then the thread.
    pub stand_ins: Span,
    /// If set, these bytes at this address are all that there is to read.
    pub window: Option<(Address, Vec<u8>)>,
    /// If set, it gathers the places that are read.
    pub reads: Option<RefCell<Vec<Span>>>,
}

impl<'a> Host<'a> {
    /// With the image where it is.
    pub fn new(memory: Memory<'a>) -> Self {
        Self::displaced(memory, &[], 0)
    }

    pub fn for_decompiling(memory: Memory<'a>, pointers: &'a [Address]) -> Self {
        let image = memory.image;
        let end = image.segments.last().map_or(0, |it| it.span.end.0);
        let may_move = image.format == Format::Elf || image.kind.is_unlinked();
        let moves = may_move && !image.fixed_address && image.base.0 < LOW_ADDRESSES;
        let fits =
            image.arch.pointer_size() == 8 && end >> 32 == 0 || (end >> 27 == 0 && !image.arch.is_small());
        let displacement = if moves && fits { DISPLACEMENT & image.arch.last_address() } else { 0 };
        Self { reads: Some(RefCell::default()), ..Self::displaced(memory, pointers, displacement) }
    }

    fn displaced(memory: Memory<'a>, pointers: &'a [Address], displacement: u64) -> Self {
        let image = memory.image;
        let mut host =
            Self { memory, pointers, displacement, window: None, reads: None, stand_ins: Span::default() };
        let stride = host.stride();
        let thread = if image.arch.is_small() { 0 } else { 4 * THREAD_MARGIN + host.thread_bytes() };
        let size = (image.imports.len() as u64 + 1) * stride + thread;
        let top = image.arch.last_address() >> 1;
        let taken = image.segments.iter().map(|it| Span::new(it.span.start + displacement, it.span.size()));
        let free = Span::subtract(
            &[Span { start: Address(top / 0x80 * 0x65), end: Address(top) }],
            &Span::merge(taken.collect()),
        );
        let start = free
            .iter()
            .find(|span| span.size() > size + 2 * stride)
            .map_or(top, |span| span.start.0 + stride);
        host.stand_ins = Span::new(Address(start.next_multiple_of(stride)), size);
        host
    }

    /// A processor with 16 bits has few addresses to spare.
    fn stride(&self) -> u64 {
        if self.memory.image.arch.is_small() { 4 } else { STRIDE }
    }

    /// Where the decompiler has the byte at this address.
    pub fn outward(&self, address: Address) -> u64 {
        address.0.wrapping_add(self.displacement)
    }

    pub fn inward(&self, address: u64) -> Address {
        Address(address.wrapping_sub(self.displacement))
    }

    /// As [`Self::outward`], but an import's slot stands for the import.
    pub fn callee(&self, address: Address) -> u64 {
        let image = self.memory.image;
        match image.imports.binary_search_by_key(&address, |import| import.slot) {
            Ok(index) if image.is_constant(address) => {
                (self.stand_ins.start + (index as u64 + 1) * self.stride()).0
            }
            _ => self.outward(address),
        }
    }

    pub fn instruction(&self) -> u64 {
        self.stand_ins.start.0 + self.stride() / 2
    }

    pub fn meaning(&self, number: u64) -> Meaning {
        if !self.stand_ins.contains(Address(number)) {
            return Meaning::Image(self.inward(number));
        }
        let distance = Address(number) - self.stand_ins.start;
        let Some(index) = (distance / self.stride()).checked_sub(1) else {
            return if number == self.instruction() { Meaning::Instruction } else { Meaning::Trap };
        };
        match (self.memory.image.imports.get(index as usize), number.wrapping_sub(self.thread_block())) {
            (Some(import), _) => Meaning::Import(import.slot, (distance % self.stride()) as u32),
            (None, offset) if offset < self.thread_bytes() => Meaning::ThreadLocal(offset as u32),
            (None, _) => Meaning::Thread(number.wrapping_sub(self.thread_pointer()) as i64),
        }
    }

    /// It is empty unless the image has been moved.
    pub fn displaced_range(&self) -> ffi::Range {
        let end = self.memory.image.segments.last().map_or(Address(0), |it| it.span.end);
        match self.displacement {
            0 => ffi::Range { first: 1, last: 0 },
            start => ffi::Range { first: start - SLACK, last: self.outward(end) + SLACK },
        }
    }

    fn thread_bytes(&self) -> u64 {
        let storage = self.memory.image.linkage.thread_storage.as_ref();
        let size = |it: &program::ThreadStorage| {
            it.size.min(MAX_THREAD_BYTES).next_multiple_of(it.alignment.clamp(1, STRIDE))
        };
        storage.map_or(0, size)
    }

    fn thread_block(&self) -> u64 {
        self.stand_ins.end.0.wrapping_sub(2 * THREAD_MARGIN + self.thread_bytes())
    }

    /// An executable's code knows how far from this its data is.
    pub fn thread_pointer(&self) -> u64 {
        let (image, block) = (self.memory.image, self.thread_block());
        let alignment = image.linkage.thread_storage.as_ref().map_or(1, |it| it.alignment.clamp(1, STRIDE));
        match image.arch {
            _ if image.arch.is_small() => 0,
            _ if image.kind != FileKind::Executable => block - THREAD_MARGIN,
            Arch::X86 | Arch::X86_64 | Arch::Sparc | Arch::Sparc64 => block + self.thread_bytes(),
            Arch::Arm | Arch::ArmEb | Arch::ArmBe8 | Arch::AArch64 => {
                block - (2 * u64::from(image.arch.pointer_size())).next_multiple_of(alignment)
            }
            Arch::RiscV32 | Arch::RiscV64 | Arch::LoongArch32 | Arch::LoongArch64 => block,
            Arch::Sh4 | Arch::Sh4eb => block - 8_u64.next_multiple_of(alignment),
            _ => block + 0x7000,
        }
    }

    /// SLEIGH's name for the register that holds it.
    pub fn thread_register(&self) -> Option<&'static str> {
        let image = self.memory.image;
        match (image.arch, image.platform) {
            _ if image.kind == FileKind::Firmware => None,
            (Arch::X86_64, Platform::Unix) | (Arch::X86, Platform::Windows) => Some("FS_OFFSET"),
            (Arch::X86_64, _) | (Arch::X86, Platform::Unix) => Some("GS_OFFSET"),
            (Arch::AArch64, Platform::Unix) => Some("tpidr_el0"),
            (Arch::Arm | Arch::ArmEb | Arch::ArmBe8, Platform::Unix) => Some("cr13"),
            (Arch::RiscV32 | Arch::RiscV64 | Arch::LoongArch32 | Arch::LoongArch64, _) => Some("tp"),
            (Arch::Sh4 | Arch::Sh4eb, _) => Some("GBR"),
            (Arch::PowerPc, _) => Some("r2"),
            (Arch::PowerPc64 | Arch::PowerPc64le, _) => Some("r13"),
            (Arch::Sparc | Arch::Sparc64, _) => Some("g7"),
            _ => None,
        }
    }

    /// What the dynamic linker would put in this word, for code that looks for a thread-local variable.
    fn thread_word(&self, address: Address) -> Option<u64> {
        let (image, word) = (self.memory.image, u64::from(self.memory.image.arch.pointer_size()));
        let from_pointer =
            |offset: u64| self.thread_block().wrapping_add(offset).wrapping_sub(self.thread_pointer());
        image.linkage.thread_slots.iter().find_map(|(slot, kind, offset)| match kind {
            ThreadSlot::Descriptor => (*slot + word == address).then(|| from_pointer(*offset)),
            _ if *slot != address => None,
            ThreadSlot::Module => Some(self.thread_block()),
            ThreadSlot::Offset => Some(*offset),
            ThreadSlot::FromPointer => Some(from_pointer(*offset)),
        })
    }

    /// The word at the thread's pointer, if it points to itself.
    fn own_pointer(&self) -> Option<u64> {
        let image = self.memory.image;
        (matches!(image.arch, Arch::X86 | Arch::X86_64) && image.platform == Platform::Unix)
            .then(|| self.thread_pointer())
    }

    /// What the decompiler may fold. An import that may be missing is not among it, so a test for that stays.
    pub fn constant(&self) -> Vec<Span> {
        let (image, word) = (self.memory.image, u64::from(self.memory.image.arch.pointer_size()));
        let weak = Span::merge(image.linkage.weak_slots.iter().map(|slot| Span::new(*slot, word)).collect());
        let size = |kind| if kind == ThreadSlot::Descriptor { 2 * word } else { word };
        let thread = image.linkage.thread_slots.iter().map(|(slot, kind, _)| Span::new(*slot, size(*kind)));
        let all = Span::subtract(&image.constant, &weak).into_iter().chain(thread);
        let moved = all.map(|span| Span::new(Address(self.outward(span.start)), span.size()));
        Span::merge(moved.chain(self.own_pointer().map(|at| Span::new(Address(at), word))).collect())
    }

    pub fn is_mapped(&self, address: u64) -> bool {
        self.memory.image.is_mapped(self.inward(address))
    }

    pub fn is_device(&self, address: u64) -> bool {
        let displaced = self.displaced_range();
        (address >= program::plan::LOWEST_DEVICE || self.memory.image.arch.is_small())
            && (!self.is_mapped(address) || self.memory.image.is_device(self.inward(address)))
            && !self.stand_ins.contains(Address(address))
            && !(displaced.first..=displaced.last).contains(&address)
    }

    fn note(&self, read: Span) {
        self.reads.iter().for_each(|reads| reads.borrow_mut().push(read));
    }

    fn put(&self, value: u64, word: &mut [u8]) {
        word.copy_from_slice(&value.to_le_bytes()[..word.len()]);
        if self.memory.image.arch.endian() == Endian::Big {
            word.reverse();
        }
    }

    pub fn read(&self, number: u64, buffer: &mut [u8]) -> usize {
        let (address, image) = (self.inward(number), self.memory.image);
        let size = usize::from(image.arch.pointer_size());
        if let Some((start, bytes)) = &self.window {
            let rest = bytes.get((address - *start) as usize..).unwrap_or_default();
            return buffer.iter_mut().zip(rest).map(|(to, from)| *to = *from).count();
        }
        if self.own_pointer() == Some(number) && buffer.len() <= size {
            self.put(number, buffer);
            return buffer.len();
        }
        self.note(Span::new(address, buffer.len() as u64));
        let count = self.memory.read(address, buffer);
        // More than this at once is an instruction or a string.
        if count > 8 {
            return count;
        }
        for (index, word) in buffer[..count].chunks_exact_mut(size).enumerate() {
            let place = address + (index * size) as u64;
            let stated = image.arch.endian().number(word);
            let value = match self.callee(place) {
                stand_in if stand_in != self.outward(place) => {
                    stand_in.wrapping_add_signed(image.import_at(place).map_or(0, |it| it.addend))
                }
                _ if self.pointers.binary_search(&place).is_ok() => self.outward(Address(stated)),
                _ => self.thread_word(place).unwrap_or(stated),
            };
            self.put(value, word);
        }
        count
    }

    pub fn format_arguments(&self, callee: &ffi::Function, address: u64, to: &mut Vec<Value>) -> bool {
        let (address, image) = (self.inward(address), self.memory.image);
        let character =
            callee.parameters.get(usize::from(callee.format_parameter)).and_then(|it| it.steps.first());
        let Some(width @ 1..=4) = character.map(|it| it.size as u8) else { return false };
        let characters = self.memory.rest(address).chunks_exact(width.into()).take(MAX_FORMAT_BYTES);
        // Only ASCII matters in a conversion, so a wide character's bytes can be folded into one.
        let text: Vec<u8> = characters
            .map(|unit| unit.iter().fold(0, |all, byte| all | byte))
            .take_while(|c| *c != 0)
            .collect();
        self.note(Span::new(address, (text.len() as u64 + 1) * u64::from(width)));
        let types = crate::format::arguments(image, &text, callee.format_style == FormatStyle::Scan, width);
        let Some(types) = types.filter(|_| image.is_constant(address) && !text.is_empty()) else {
            return false;
        };
        let named = Vec::from_iter(callee.parameters.iter().map(|it| crate::types::from_steps(&it.steps)));
        to.extend(crate::places::unnamed(image, &named, &types));
        true
    }
}
