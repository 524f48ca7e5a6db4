//! The image as the decompiler sees it.
//!
//! An import has no address until the program runs, so each gets a stand-in beyond the image, and
//! its slot reads as that. Stand-ins never leave this crate.

use std::cell::RefCell;

use program::{Address, Endian, Memory, Span};

use crate::ffi::{FormatStyle, Value};

/// Room for an imported variable's fields.
const STRIDE: u64 = 0x400;
const MAX_FORMAT_BYTES: usize = 16 << 10;

pub struct Host<'a> {
    pub memory: Memory<'a>,
    /// The first stands for the trap that some instructions are shown as; imports follow in order.
    pub stand_ins: Span,
    /// If set, these bytes at this address are all that there is to read.
    pub window: Option<(Address, Vec<u8>)>,
    /// If set, it gathers the places that are read.
    pub reads: Option<RefCell<Vec<Span>>>,
}

impl<'a> Host<'a> {
    pub fn new(memory: Memory<'a>) -> Self {
        let image = memory.image;
        let size = (image.imports.len() as u64 + 1) * STRIDE;
        let top = u64::MAX >> (65 - 8 * image.arch.pointer_size());
        let free = Span::subtract(
            &[Span { start: Address(top / 0x100 * 0x65), end: Address(top) }],
            &Span::merge(image.segments.iter().map(|segment| segment.span).collect()),
        );
        let start = free
            .iter()
            .find(|span| span.size() > size + 2 * STRIDE)
            .map_or(top, |span| span.start.0 + STRIDE);
        Self {
            memory,
            window: None,
            reads: None,
            stand_ins: Span::new(Address(start.next_multiple_of(STRIDE)), size),
        }
    }

    /// What the decompiler should know an address as: an import's slot stands for the import.
    pub fn outward(&self, address: Address) -> u64 {
        let image = self.memory.image;
        match image.imports.binary_search_by_key(&address, |import| import.slot) {
            Ok(index) if image.is_constant(address) => (self.stand_ins.start + (index as u64 + 1) * STRIDE).0,
            _ => address.0,
        }
    }

    /// The reverse of [`Self::outward`], with how far into an import the address is.
    pub fn inward(&self, address: u64) -> (Address, u64) {
        let distance = Address(address) - self.stand_ins.start;
        let import = (distance / STRIDE)
            .checked_sub(1)
            .and_then(|index| self.memory.image.imports.get(index as usize));
        import.map_or((Address(address), 0), |import| (import.slot, distance % STRIDE))
    }

    pub fn is_mapped(&self, address: u64) -> bool {
        self.memory.image.is_mapped(Address(address))
    }

    fn note(&self, read: Span) {
        self.reads.iter().for_each(|reads| reads.borrow_mut().push(read));
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let (address, arch) = (Address(address), self.memory.image.arch);
        if let Some((start, bytes)) = &self.window {
            let rest = bytes.get((address - *start) as usize..).unwrap_or_default();
            return buffer.iter_mut().zip(rest).map(|(to, from)| *to = *from).count();
        }
        self.note(Span::new(address, buffer.len() as u64));
        let count = self.memory.read(address, buffer);
        let size = usize::from(arch.pointer_size());
        let stand_in = if count == size { self.outward(address) } else { address.0 };
        if stand_in != address.0 {
            buffer[..size].copy_from_slice(&stand_in.to_le_bytes()[..size]);
            if arch.endian() == Endian::Big {
                buffer[..size].reverse();
            }
        }
        count
    }

    pub fn format_arguments(&self, style: FormatStyle, address: u64, width: u8, to: &mut Vec<Value>) -> bool {
        let (address, image) = (Address(address), self.memory.image);
        let characters = self.memory.rest(address).chunks_exact(width.into()).take(MAX_FORMAT_BYTES);
        // Only ASCII matters in a conversion, so a wide character's bytes can be folded into one.
        let text: Vec<u8> = characters
            .map(|unit| unit.iter().fold(0, |all, byte| all | byte))
            .take_while(|c| *c != 0)
            .collect();
        self.note(Span::new(address, (text.len() as u64 + 1) * u64::from(width)));
        let types = crate::format::arguments(image, &text, style == FormatStyle::Scan, width);
        let types = types.filter(|_| image.is_constant(address) && !text.is_empty());
        types.map(|types| to.extend(types.iter().map(|ty| crate::job::by_convention("", ty)))).is_some()
    }
}
