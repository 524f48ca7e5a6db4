//! What every format's loader fills in, with the caps and the tidying that they share.

use std::collections::HashMap;

use object::pod::{self, Pod};
use program::{
    Address, Early, Endian, Error, FileOffset, FileRange, Hints, Image, Memory, OpenOptions, Permissions,
    Result, Segment, Span, SymbolKind, Warning,
};

use crate::Loaded;

pub const MAX_SEGMENTS: usize = 4096;
pub const MAX_SECTIONS: usize = 65_536;
pub const MAX_SYMBOLS: usize = 4_000_000;
pub const MAX_IMPORTS: usize = 500_000;
pub const MAX_LIBRARIES: usize = 4096;
pub const MAX_RELOCATIONS: usize = 16_000_000;
pub const MAX_NAME_BYTES: usize = 4096;
/// Names may overlap in the file, so their total is not bounded by its size.
const MAX_TOTAL_NAME_BYTES: usize = 512 << 20;
const MAX_WARNINGS: usize = 50;

/// A value that a relocation writes.
pub struct Patch {
    address: Address,
    size: u8,
    value: u64,
}

pub struct Builder<'a> {
    pub bytes: &'a [u8],
    /// What the image's offsets count in, if that is not the file itself.
    pub rewritten: Option<Vec<u8>>,
    pub image: Image,
    pub hints: Hints,
    /// What to add to an address that the file states, to honour the `base` option.
    pub shift: u64,
    /// Exceptions to `image.constant`: values that the system's loader fills in.
    pub filled_at_run_time: Vec<Span>,
    warnings: Vec<Warning>,
    patches: Vec<Patch>,
    /// Those of `hints.entry_tables` whose code runs before the program starts.
    pub early_tables: Vec<(Span, Early)>,
    name_bytes: usize,
}

impl<'a> Builder<'a> {
    /// `image.base` must be the base that the file states.
    pub fn new(bytes: &'a [u8], mut image: Image, options: &OpenOptions) -> Self {
        let shift = options.base.map_or(0, |base| base - image.base);
        image.base = image.base + shift;
        Self {
            bytes,
            rewritten: None,
            image,
            hints: Hints::default(),
            shift,
            filled_at_run_time: Vec::new(),
            warnings: Vec::new(),
            patches: Vec::new(),
            early_tables: Vec::new(),
            name_bytes: 0,
        }
    }

    /// Where an address that the file states has ended up.
    pub fn place(&self, stated: impl Into<u64>) -> Address {
        self.image.arch.place(stated.into()) + self.shift
    }

    pub fn warn(&mut self, warning: Warning) {
        match self.warnings.len() {
            _ if self.warnings.contains(&warning) => {}
            ..MAX_WARNINGS => self.warnings.push(warning),
            MAX_WARNINGS => self.warnings.push(Warning::new("further warnings about the file are left out")),
            _ => {}
        }
    }

    /// The first `cap` items, with a warning if there were more.
    pub fn capped<'t, T>(&mut self, items: &'t [T], cap: usize, what: &str) -> &'t [T] {
        &items[..if self.is_full(items.len().saturating_sub(1), cap, what) { cap } else { items.len() }]
    }

    /// Whether `count` has reached `cap`, with a warning if so.
    pub fn is_full(&mut self, count: usize, cap: usize, what: &str) -> bool {
        if count >= cap {
            self.warn(Warning::new(format!("only the first {cap} {what} were read")));
        }
        count >= cap
    }

    /// The file's bytes from `offset` on.
    pub fn file_at(&self, offset: impl Into<u64>) -> &'a [u8] {
        usize::try_from(offset.into()).ok().and_then(|offset| self.bytes.get(offset..)).unwrap_or_default()
    }

    /// The file's bytes from `address` to the end of its segment, before relocation.
    pub fn at(&self, address: Address) -> &'a [u8] {
        let length = self.memory().rest(address).len();
        self.image.file_offset(address).map_or(&[], |offset| &self.file_at(offset.0)[..length])
    }

    pub fn memory(&self) -> Memory<'_> {
        Memory { image: &self.image, bytes: self.bytes }
    }

    /// The same, with the bytes as they have been decoded or linked, if they have.
    pub fn rewritten_memory(&self) -> Memory<'_> {
        Memory { image: &self.image, bytes: self.rewritten.as_deref().unwrap_or(self.bytes) }
    }

    /// As many of `count` records as `bytes` holds, with a warning if that is not all of them.
    pub fn table<T: Pod>(&mut self, bytes: &'a [u8], count: u64, what: &str) -> &'a [T] {
        let all = records::<T>(bytes);
        if (all.len() as u64) < count {
            self.warn(Warning::new(format!("only {} of the {count} {what} are in the file", all.len())));
            return all;
        }
        &all[..count as usize]
    }

    /// The zero-terminated name that `bytes` starts with.
    pub fn name(&mut self, bytes: &[u8]) -> String {
        if self.is_full(self.name_bytes, MAX_TOTAL_NAME_BYTES, "bytes of names") {
            return String::new();
        }
        let length = bytes.iter().take(MAX_NAME_BYTES).take_while(|byte| **byte != 0).count();
        self.is_full(length, MAX_NAME_BYTES, "bytes of some names");
        self.name_bytes += length;
        String::from_utf8_lossy(&bytes[..length]).into_owned()
    }

    /// Maps memory over whatever was there, as the system's loader would.
    pub fn map(&mut self, span: Span, offset: FileOffset, file_size: u64, permissions: Permissions) {
        if span.size() == 0 || self.is_full(self.image.segments.len(), MAX_SEGMENTS, "segments") {
            return;
        }
        let wanted = file_size.min(span.size());
        let present =
            wanted.min(skip(self.rewritten.as_deref().unwrap_or(self.bytes), offset.0).len() as u64);
        let mut new = Segment { span, offset, file_size: present, permissions };
        if present < wanted {
            let missing = wanted - present;
            self.warn(Warning::at(
                span.start + present,
                format!("the file is cut off: {missing} bytes are missing"),
            ));
            // Missing bytes are unknown, which is not the same as zero.
            new.span = new.backed();
        }
        let old = std::mem::take(&mut self.image.segments);
        let below = Span { start: Address(0), end: new.span.start };
        let above = Span { start: new.span.end, end: Address(u64::MAX) };
        let within = |limit: Span| old.iter().filter_map(move |segment| clip(segment, limit));
        self.image.segments = within(below).chain(clip(&new, span)).chain(within(above)).collect();
    }

    /// Takes an array of pointers to code that the system calls.
    pub fn add_entry_table(&mut self, span: Span, early: Option<Early>) {
        self.hints.entry_tables.push(span);
        self.early_tables.extend(early.map(|it| (span, it)));
    }

    /// Writes `size` bytes at `address` once loading is done.
    pub fn patch(&mut self, address: Address, size: u8, value: u64) {
        if !self.is_full(self.patches.len(), MAX_RELOCATIONS, "relocations") {
            self.patches.push(Patch { address, size, value });
        }
    }

    /// Writes a pointer to `target` at `address`, and records that a pointer is there.
    pub fn patch_pointer(&mut self, address: Address, target: Address) {
        if !self.is_full(self.hints.pointers.len(), MAX_RELOCATIONS, "relocations") {
            self.patch(address, self.image.arch.pointer_size(), target.0);
            self.hints.pointers.push(address);
        }
    }

    /// What relocations will write, by place.
    pub fn patched_pointers(&self) -> HashMap<Address, Address> {
        self.patches.iter().map(|patch| (patch.address, Address(patch.value))).collect()
    }

    pub fn finish(mut self, options: &OpenOptions) -> Result<(Loaded, Vec<Patch>)> {
        if self.image.segments.iter().all(|segment| segment.file_size == 0) {
            let format = self.image.format;
            return Err(crate::unsupported(format!(
                "the {format} file is damaged: nothing in it can be loaded"
            )));
        }
        if let Some(entry) = options.entry {
            if !self.image.is_mapped(entry) {
                return Err(Error::invalid(format!("the entry point {entry} is outside the image")));
            }
            self.image.entry = Some(entry);
        }
        if self.image.arch.has_modes() {
            self.take_off_thumb_bits();
        }
        if let Some(entry) = self.image.entry.filter(|entry| self.image.file_offset(*entry).is_none()) {
            self.warn(Warning::at(entry, "the entry point has no bytes in the file"));
        }
        if self.shift != 0
            && self.image.fixed_address
            && self.hints.pointers.is_empty()
            && self.rewritten.is_none()
            && !self.image.format.is_firmware()
        {
            self.warn(Warning::new(
                "the file has no relocations, so its absolute addresses ignore the new base",
            ));
        }
        self.settle_constants();
        self.image.imports.sort_by_key(|import| import.slot);
        self.image.imports.dedup_by_key(|import| import.slot);
        self.image.exports.sort_by(|a, b| (a.address, &a.name).cmp(&(b.address, &b.name)));
        self.image.exports.dedup();
        self.image.linkage.weak_slots.sort_unstable();
        // The linker's own names start with an underscore, and come last.
        self.image.linkage.thread_names.sort_by_key(|(offset, name)| (*offset, name.starts_with('_')));
        self.image.linkage.thread_names.dedup_by_key(|(offset, _)| *offset);
        self.hints.pointers.sort_unstable();
        self.hints.pointers.dedup();
        tidy(&mut self.hints);
        let Self { image, hints, warnings, rewritten, shift, patches, .. } = self;
        Ok((Loaded { image, hints, warnings, rewritten, shift }, patches))
    }

    /// Notes an overlay, if the file goes on past the `described` bytes with more than zeros.
    pub fn note_overlay(&mut self, described: u64) {
        let rest = self.file_at(described);
        self.image.overlay = (rest.iter().any(|byte| *byte != 0))
            .then_some(FileRange { offset: FileOffset(described), size: rest.len() as u64 });
    }

    /// An odd address of ARM code means Thumb code at the even one.
    fn take_off_thumb_bits(&mut self) {
        let (hints, image) = (&mut self.hints, &mut self.image);
        let functions =
            hints.symbols.iter_mut().filter(|it| it.kind == SymbolKind::Function).map(|it| &mut it.address);
        let extents = hints.unwind.iter_mut().map(|unwind| &mut unwind.span.start);
        for address in functions
            .chain(extents)
            .chain(&mut hints.entries)
            .chain(&mut image.entry)
            .filter(|it| it.0 & 1 == 1)
        {
            address.0 -= 1;
            hints.thumb.push(*address);
        }
        hints.thumb.sort_unstable();
        for export in
            image.exports.iter_mut().filter(|it| hints.thumb.binary_search(&it.address.offset(-1)).is_ok())
        {
            export.address.0 -= 1;
            image.linkage.thumb_exports.push(export.address);
        }
    }

    fn settle_constants(&mut self) {
        let mut constant = std::mem::take(&mut self.image.constant);
        constant.extend(
            self.image.segments.iter().filter(|segment| !segment.permissions.write).map(Segment::backed),
        );
        self.image.constant =
            Span::subtract(&Span::merge(constant), &Span::merge(self.filled_at_run_time.clone()));
    }
}

/// Puts the lists in the order that analysis relies on.
pub fn tidy(hints: &mut Hints) {
    hints.unwind.retain(|unwind| unwind.span.size() > 0);
    hints.unwind.sort_by_key(|unwind| unwind.span);
    hints.unwind.dedup_by(|next, kept| next.span.start < kept.span.end);
    hints.metadata = Span::merge(std::mem::take(&mut hints.metadata));
    hints.text = Span::merge(std::mem::take(&mut hints.text));
    hints.foreign_code = Span::merge(std::mem::take(&mut hints.foreign_code));
    hints.thumb.sort_unstable();
    hints.exception_tables.sort_unstable();
    hints.pushed_arguments.sort_by_key(|it| it.0);
}

/// Every whole record that `bytes` holds.
pub fn records<T: Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(records, _)| records)
}

/// At most the first `size` bytes.
pub fn prefix(bytes: &[u8], size: impl Into<u64>) -> &[u8] {
    &bytes[..size.into().min(bytes.len() as u64) as usize]
}

/// The bytes from `offset` on, or none.
pub fn skip(bytes: &[u8], offset: impl Into<u64>) -> &[u8] {
    &bytes[offset.into().min(bytes.len() as u64) as usize..]
}

fn clip(segment: &Segment, limit: Span) -> Option<Segment> {
    let span = segment.span.overlap(limit)?;
    let dropped = (span.start - segment.span.start).min(segment.file_size);
    let file_size = (segment.file_size - dropped).min(span.size());
    Some(Segment { span, offset: FileOffset(segment.offset.0 + dropped), file_size, ..*segment })
}

pub fn apply(patches: &[Patch], image: &Image, bytes: &mut [u8]) {
    for patch in patches {
        let size = usize::from(patch.size);
        let place = image
            .file_offset(patch.address)
            .and_then(|offset| bytes.get_mut(offset.0 as usize..)?.get_mut(..size));
        let Some(place) = place else { continue };
        let value = match image.arch.endian() {
            Endian::Little => &patch.value.to_le_bytes()[..size],
            Endian::Big => &patch.value.to_be_bytes()[8 - size..],
        };
        // Writing only what differs keeps the mapped pages shared between workers.
        if place != value {
            place.copy_from_slice(value);
        }
    }
}
