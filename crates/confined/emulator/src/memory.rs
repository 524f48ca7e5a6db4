//! The guest's memory. Pages are made when first touched, and saved when first written, so that going back
//! to an earlier state costs only as much as was changed.

use program::emulation::Stop;
use program::{Address, Span};
use rustc_hash::FxHashMap;

use crate::overlay::Overlay;
use crate::provenance::{ASSUMED, LOADED};
use crate::{Flow, Halt};

pub const PAGE: u64 = 0x1000;
const PAGE_BYTES: usize = PAGE as usize;
const SHORTCUTS: usize = 1024;
/// An image at address zero has its header there, which a null pointer must not get to read.
pub const NULL_BYTES: u64 = 0x100;

#[derive(Clone)]
pub struct Region<'a> {
    /// Whole pages.
    pub span: Span,
    pub name: String,
    pub is_writable: bool,
    /// Without one, it starts as zeros.
    pub source: Option<program::Memory<'a>>,
}

/// A page's number, and where its bytes are in the arena.
type Shortcuts = Box<[(u64, usize); SHORTCUTS]>;

type Page = Box<[u8]>;

/// What to restore.
#[derive(Default)]
struct Level<'a> {
    pages: FxHashMap<u64, Page>,
    regions: Option<Vec<Region<'a>>>,
}

pub struct Memory<'a> {
    /// Sorted, and none overlaps another.
    regions: Vec<Region<'a>>,
    arena: Vec<u8>,
    /// The size of a page in the arena. Where marks are kept, each page's follow it.
    frame_bytes: usize,
    /// The marks that a write gives.
    pub ink: u8,
    frames: FxHashMap<u64, usize>,
    reads: Shortcuts,
    /// Only for pages that are saved already, and have no translated code.
    writes: Shortcuts,
    levels: Vec<Level<'a>>,
    /// For each page that has translated code, which of its bytes that is.
    code: FxHashMap<u64, Box<[bool]>>,
    /// The frames of pages that a level has unmapped again.
    spare: Vec<usize>,
    /// While writes are watched: the pages written since the last look, as they were then.
    watched: Option<Vec<(u64, Page)>>,
    /// What is not mapped reads as zeros, and a write that is not allowed does nothing.
    pub is_lenient: bool,
    /// Translated code has been overwritten.
    pub is_stale: bool,
    /// Addresses below this are taken for a null pointer plus an offset.
    pub null_end: u64,
    /// If present, every write that does not take the short way is added.
    pub log: Option<Vec<Span>>,
    /// If present, it takes every write, and every read that it does not leave to us.
    pub overlay: Option<Overlay>,
    has_had_overlay: bool,
    max_bytes: usize,
}

fn no_shortcuts() -> Shortcuts {
    Box::new([(u64::MAX, 0); SHORTCUTS])
}

impl<'a> Memory<'a> {
    pub fn new(max_bytes: u64) -> Self {
        Self {
            regions: Vec::new(),
            arena: Vec::new(),
            frame_bytes: PAGE_BYTES,
            ink: 0,
            frames: FxHashMap::default(),
            reads: no_shortcuts(),
            writes: no_shortcuts(),
            levels: Vec::new(),
            code: FxHashMap::default(),
            spare: Vec::new(),
            watched: None,
            is_lenient: false,
            is_stale: false,
            null_end: 0,
            log: None,
            overlay: None,
            has_had_overlay: false,
            max_bytes: max_bytes as usize,
        }
    }

    #[inline(always)]
    pub fn load<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let (page, frame) = self.reads[(address / PAGE) as usize % SHORTCUTS];
        (page == address.wrapping_add(N as u64 - 1) / PAGE)
            .then(|| self.arena.get(frame + (address % PAGE) as usize..)?.first_chunk().copied())
            .flatten()
    }

    /// Says whether it could do so the short way.
    #[inline(always)]
    pub fn store<const N: usize>(&mut self, address: u64, bytes: [u8; N]) -> bool {
        let (page, frame) = self.writes[(address / PAGE) as usize % SHORTCUTS];
        page == address.wrapping_add(N as u64 - 1) / PAGE
            && self
                .arena
                .get_mut(frame + (address % PAGE) as usize..)
                .and_then(|it| it.first_chunk_mut())
                .map(|it| *it = bytes)
                .is_some()
    }

    /// Once there has been one, nothing takes the short way.
    pub fn set_overlay(&mut self, overlay: Option<Overlay>) {
        if !std::mem::replace(&mut self.has_had_overlay, true) {
            (self.reads, self.writes) = (no_shortcuts(), no_shortcuts());
        }
        self.overlay = overlay;
    }

    pub fn region(&self, address: u64) -> Option<&Region<'a>> {
        Span::find(&self.regions, Address(address), |it| it.span)
    }

    pub fn regions(&self) -> &[Region<'a>] {
        &self.regions
    }

    fn frame(&mut self, address: u64, deed: &str) -> Flow<usize> {
        let (page, is_null) = (address / PAGE, address < self.null_end);
        let unmapped = || {
            Halt(
                Stop::Fault,
                format!(
                    "{deed} {address:#x}, {}",
                    if address < PAGE { "through a null pointer" } else { "where nothing is mapped" }
                ),
            )
        };
        let source = self.region(address).filter(|_| !is_null).ok_or_else(unmapped)?.source;
        let frame = match self.frames.get(&page) {
            Some(frame) => return Ok(*frame),
            None if let Some(frame) = self.spare.pop() => *self.frames.entry(page).or_insert(frame),
            None if self.frames.len() * PAGE_BYTES >= self.max_bytes => return Err(self.exhausted()),
            None => {
                self.arena.resize(self.arena.len() + self.frame_bytes, 0);
                *self.frames.entry(page).or_insert(self.arena.len() - self.frame_bytes)
            }
        };
        let first_marks = self.first_marks(address);
        self.arena[frame + PAGE_BYTES..frame + self.frame_bytes].fill(first_marks);
        let (bytes, start) = (&mut self.arena[frame..frame + PAGE_BYTES], Address(page * PAGE));
        bytes.fill(0);
        if let Some(source) = source {
            let segments = &source.image.segments;
            let inside = segments[segments.partition_point(|it| it.span.end <= start)..]
                .iter()
                .take_while(|it| it.span.start < start + PAGE);
            inside.for_each(|it| {
                _ = source
                    .read(it.span.start.max(start), &mut bytes[(it.span.start.max(start) - start) as usize..])
            });
        }
        Ok(frame)
    }

    /// What the heap starts with is promised to the program, but not what is on the stack.
    fn first_marks(&self, address: u64) -> u8 {
        match self.region(address) {
            Some(region) if region.source.is_some() => LOADED,
            Some(region) if region.name != "stack" => 0,
            _ => ASSUMED,
        }
    }

    /// From now on each byte has the marks of `provenance`. No level may be open.
    pub fn keep_marks(&mut self) {
        let old = std::mem::take(&mut self.arena);
        for (page, frame) in std::mem::take(&mut self.frames) {
            self.frames.insert(page, self.arena.len());
            self.arena.extend(&old[frame..][..PAGE_BYTES]);
            // The others are what the emulator has written in the loader's place.
            let marks = Some(self.first_marks(page * PAGE)).filter(|it| *it != 0).unwrap_or(ASSUMED);
            self.arena.extend([marks; PAGE_BYTES]);
        }
        (self.frame_bytes, self.reads, self.writes) = (2 * PAGE_BYTES, no_shortcuts(), no_shortcuts());
        self.spare.clear();
    }

    /// Where the mark of a byte is in the arena, if it has been touched and marks are kept.
    #[inline(always)]
    fn mark_place(&self, address: u64) -> Option<usize> {
        let (page, index) = (address / PAGE, (address / PAGE) as usize % SHORTCUTS);
        let frame = match [self.reads[index], self.writes[index]].into_iter().find(|it| it.0 == page) {
            Some((_, frame)) => frame,
            None => *self.frames.get(&page).filter(|_| address >= self.null_end)?,
        };
        (self.frame_bytes > PAGE_BYTES).then_some(frame + PAGE_BYTES + (address % PAGE) as usize)
    }

    /// Of bytes that have just been read. Where there is nothing, the zeros are assumed.
    #[inline(always)]
    pub fn read_marks(&self, address: u64, marks: &mut [u8]) {
        let (first, rest) = marks.split_at_mut(marks.len().min(PAGE_BYTES - (address % PAGE) as usize));
        let starts = (address / PAGE + 1..).map(|page| page.wrapping_mul(PAGE));
        for (start, part) in [(address, first)].into_iter().chain(starts.zip(rest.chunks_mut(PAGE_BYTES))) {
            match self.mark_place(start) {
                Some(place) => part.copy_from_slice(&self.arena[place..][..part.len()]),
                None => part.fill(ASSUMED),
            }
        }
    }

    /// Of bytes that have just been written. A page that is not open for writing keeps what the write has given.
    #[inline(always)]
    pub fn write_marks(&mut self, address: u64, marks: &[u8]) {
        let (first, rest) = marks.split_at(marks.len().min(PAGE_BYTES - (address % PAGE) as usize));
        let starts = (address / PAGE + 1..).map(|page| page.wrapping_mul(PAGE));
        for (start, part) in [(address, first)].into_iter().chain(starts.zip(rest.chunks(PAGE_BYTES))) {
            let is_open = self.writes[(start / PAGE) as usize % SHORTCUTS].0 == start / PAGE
                || self.region(start).is_some_and(|it| it.is_writable);
            if let Some(place) = self.mark_place(start).filter(|_| is_open) {
                self.arena[place..][..part.len()].copy_from_slice(part);
            }
        }
    }

    /// The marks of each character of a text, which are those of its first byte.
    pub fn character_marks(&self, start: u64, count: usize, width: usize) -> Vec<u8> {
        let mut marks = vec![0; count * width];
        self.read_marks(start, &mut marks);
        marks.into_iter().step_by(width).collect()
    }

    pub fn exhausted(&self) -> Halt {
        Halt(Stop::MemoryLimit, format!("it needs more than {} MB", self.max_bytes >> 20))
    }

    pub fn check_size(&self, size: u64) -> Flow<usize> {
        if size > self.max_bytes as u64 >> if self.is_lenient { 3 } else { 0 } {
            Err(self.exhausted())
        } else {
            Ok(size as usize)
        }
    }

    fn is_ignored(&self, address: u64) -> bool {
        self.is_lenient && (self.region(address).is_none() || address < self.null_end)
    }

    pub fn read(&mut self, mut address: u64, mut buffer: &mut [u8]) -> Flow<()> {
        if let Some(overlay) = self.overlay.as_mut().filter(|it| !it.layout.is_fixed(address)) {
            overlay.read(address, buffer);
            return Ok(());
        }
        if self.is_lenient && address < self.null_end {
            buffer.fill(0);
            return Ok(());
        }
        while !buffer.is_empty() {
            if self.is_ignored(address) {
                let (part, rest) =
                    buffer.split_at_mut(buffer.len().min(PAGE_BYTES - (address % PAGE) as usize));
                part.fill(0);
                (address, buffer) = (address.wrapping_add(part.len() as u64), rest);
                continue;
            }
            let (frame, offset) = (self.frame(address, "a read of")?, (address % PAGE) as usize);
            if address / PAGE * PAGE >= self.null_end && !self.has_had_overlay {
                self.reads[(address / PAGE) as usize % SHORTCUTS] = (address / PAGE, frame);
            }
            let (part, rest) = buffer.split_at_mut(buffer.len().min(PAGE_BYTES - offset));
            part.copy_from_slice(&self.arena[frame + offset..][..part.len()]);
            (address, buffer) = (address.wrapping_add(part.len() as u64), rest);
        }
        Ok(())
    }

    pub fn bytes(&mut self, address: u64, size: u64) -> Flow<Vec<u8>> {
        let mut bytes = vec![0; self.check_size(size)?];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Flow<()> {
        if let Some(overlay) = &mut self.overlay {
            overlay.write(address, bytes);
            return Ok(());
        }
        self.log.iter_mut().for_each(|it| it.push(Span::new(Address(address), bytes.len() as u64)));
        self.put(address, bytes, false)
    }

    /// As a loader or a debugger writes, whatever the permissions are.
    pub fn force(&mut self, address: u64, bytes: &[u8]) -> Flow<()> {
        self.put(address, bytes, true)
    }

    fn put(&mut self, mut address: u64, mut bytes: &[u8], is_forced: bool) -> Flow<()> {
        while !bytes.is_empty() {
            let is_writable = self.region(address).is_some_and(|it| it.is_writable);
            if self.is_ignored(address) || (self.is_lenient && !is_writable && !is_forced) {
                return Ok(());
            }
            let (frame, page, offset) =
                (self.frame(address, "a write to")?, address / PAGE, (address % PAGE) as usize);
            if !is_writable && !is_forced {
                return Err(Halt(Stop::Fault, format!("a write to {address:#x}, which is read-only")));
            }
            let (part, rest) = bytes.split_at(bytes.len().min(PAGE_BYTES - offset));
            if let Some(level) = self.levels.last_mut() {
                level.pages.entry(page).or_insert_with(|| self.arena[frame..frame + self.frame_bytes].into());
            }
            if let Some(watched) = self.watched.as_mut().filter(|all| all.iter().rev().all(|it| it.0 != page))
            {
                watched.push((page, self.arena[frame..frame + PAGE_BYTES].into()));
            }
            let old = &mut self.arena[frame + offset..][..part.len()];
            match self.code.get(&page) {
                Some(is_code) => {
                    self.is_stale |= old
                        .iter()
                        .zip(part)
                        .zip(&is_code[offset..])
                        .any(|((old, new), is_code)| *is_code && old != new)
                }
                None if is_writable && page * PAGE >= self.null_end => {
                    self.writes[page as usize % SHORTCUTS] = (page, frame)
                }
                None => {}
            }
            old.copy_from_slice(part);
            if self.frame_bytes > PAGE_BYTES {
                self.arena[frame + PAGE_BYTES + offset..][..part.len()].fill(self.ink);
            }
            (address, bytes) = (address.wrapping_add(part.len() as u64), rest);
        }
        Ok(())
    }

    /// Replaces whatever is there, but keeps the bytes of the pages that have been touched.
    pub fn map(&mut self, region: Region<'a>) {
        if let Some(level) = self.levels.last_mut() {
            level.regions.get_or_insert_with(|| self.regions.clone());
        }
        let span = region.span;
        let (first, end) = (
            self.regions.partition_point(|it| it.span.end <= span.start),
            self.regions.partition_point(|it| it.span.start < span.end),
        );
        let covered = &self.regions[first..end];
        let before = covered
            .first()
            .map(|it| Region { span: Span { start: it.span.start, end: span.start }, ..it.clone() });
        let after = covered
            .last()
            .map(|it| Region { span: Span { start: span.end, end: it.span.end }, ..it.clone() });
        if !covered.is_empty() {
            self.writes.fill((u64::MAX, 0));
        }
        self.regions.splice(
            first..end,
            before.into_iter().chain([region]).chain(after).filter(|it| it.span.start < it.span.end),
        );
    }

    /// Says whether all of it is mapped.
    pub fn protect(&mut self, span: Span, is_writable: bool) -> bool {
        let mut next = span.start;
        while let Some(region) = self.region(next.0).filter(|_| next < span.end) {
            let part = Region {
                span: Span { start: next, end: region.span.end.min(span.end) },
                is_writable,
                ..region.clone()
            };
            next = part.span.end;
            self.map(part);
        }
        // Code that has become writable must be translated with checks for that.
        self.is_stale |= is_writable && self.code.keys().any(|page| span.contains(Address(page * PAGE)));
        next >= span.end
    }

    /// The first place from `from` on that has room, with an unmapped page on either side.
    pub fn find_room(&self, from: u64, size: u64, alignment: u64, top: u64) -> Option<u64> {
        let mut start = from;
        for region in self.regions.iter().filter(|it| it.span.end.0 >= from) {
            if start.checked_add(size)?.checked_add(PAGE)? <= region.span.start.0 {
                break;
            }
            start = start.max(region.span.end.0.checked_add(PAGE)?.checked_next_multiple_of(alignment)?);
        }
        Some(start).filter(|start| start.checked_add(size).is_some_and(|end| end <= top))
    }

    pub fn mark_code(&mut self, address: u64, size: u8) {
        for at in (0..size.into()).map(|offset| address.wrapping_add(offset)) {
            self.code.entry(at / PAGE).or_insert_with(|| [false; PAGE_BYTES].into())[(at % PAGE) as usize] =
                true;
            self.writes[(at / PAGE) as usize % SHORTCUTS] = (u64::MAX, 0);
        }
    }

    pub fn forget_code(&mut self) {
        self.code.clear();
        self.is_stale = false;
    }

    /// Starts a level: what is changed from now on can be listed, and taken back.
    pub fn mark(&mut self) {
        self.forget_writes();
        self.levels.push(Level::default());
    }

    fn forget_writes(&mut self) {
        match self.levels.last() {
            Some(level) => {
                level.pages.keys().for_each(|page| self.writes[*page as usize % SHORTCUTS] = (u64::MAX, 0))
            }
            None => self.writes.fill((u64::MAX, 0)),
        }
    }

    /// Takes the last level back.
    pub fn roll_back(&mut self) {
        self.forget_writes();
        let Some(level) = self.levels.pop() else { return };
        for (page, old) in level.pages {
            let bytes = &mut self.arena[self.frames[&page]..][..self.frame_bytes];
            self.is_stale |= self
                .code
                .get(&page)
                .is_some_and(|is_code| (0..PAGE_BYTES).any(|at| is_code[at] && bytes[at] != old[at]));
            bytes.copy_from_slice(&old);
        }
        let Some(regions) = level.regions else { return };
        for region in
            std::mem::replace(&mut self.regions, regions).into_iter().filter(|it| it.source.is_none())
        {
            if self.region(region.span.start.0).is_none() {
                let pages = region.span.start.0 / PAGE..region.span.end.0 / PAGE;
                let touched = if pages.end - pages.start < 64 {
                    Vec::from_iter(pages)
                } else {
                    self.frames.keys().copied().filter(|it| pages.contains(it)).collect()
                };
                for page in touched {
                    self.reads[page as usize % SHORTCUTS] = (u64::MAX, 0);
                    self.is_stale |= self.code.contains_key(&page);
                    self.spare.extend(self.frames.remove(&page));
                }
            }
        }
    }

    /// What has changed since the last call, which starts the watch. Changes less than `gap` apart are joined.
    pub fn news(&mut self, gap: u64) -> Vec<Span> {
        if self.watched.is_none() {
            self.writes.fill((u64::MAX, 0));
        }
        let pages = self.watched.replace(Vec::new()).unwrap_or_default();
        pages.iter().for_each(|(page, _)| self.writes[*page as usize % SHORTCUTS] = (u64::MAX, 0));
        self.differences(pages.iter().map(|(page, old)| (page, old)).collect(), gap)
    }

    /// Whether any of these bytes differs from what it was at the last mark.
    pub fn has_changed(&self, address: u64, size: u8) -> bool {
        let differs = |at: u64| {
            let (old, offset) = (self.levels.last()?.pages.get(&(at / PAGE))?, (at % PAGE) as usize);
            Some(old[offset] != self.arena[self.frames[&(at / PAGE)] + offset])
        };
        (0..size.into()).any(|offset| differs(address.wrapping_add(offset)) == Some(true))
    }

    /// What differs since the last mark. Changes that are less than `gap` apart are joined.
    pub fn changes(&self, gap: u64) -> Vec<Span> {
        self.differences(self.levels.last().into_iter().flat_map(|it| &it.pages).collect(), gap)
    }

    fn differences(&self, mut pages: Vec<(&u64, &Page)>, gap: u64) -> Vec<Span> {
        const STRIDE: usize = 64;
        let mut spans = Vec::<Span>::new();
        pages.sort_unstable_by_key(|it| it.0);
        for (page, old) in pages {
            let Some(now) = self.frames.get(page).map(|frame| &self.arena[*frame..][..PAGE_BYTES]) else {
                continue;
            };
            let strides =
                (0..PAGE_BYTES).step_by(STRIDE).filter(|at| old[*at..][..STRIDE] != now[*at..][..STRIDE]);
            for at in strides.flat_map(|at| at..at + STRIDE).filter(|at| old[*at] != now[*at]) {
                let at = Address(page * PAGE + at as u64);
                match spans.last_mut() {
                    Some(last) if at - last.end < gap => last.end = at + 1,
                    _ => spans.push(Span::new(at, 1)),
                }
            }
        }
        spans
    }
}

/// The pages that a stretch of bytes touches.
pub fn pages_of(start: u64, size: u64) -> Span {
    let end = start.saturating_add(size).checked_next_multiple_of(PAGE).unwrap_or(u64::MAX / PAGE * PAGE);
    Span { start: Address(start / PAGE * PAGE), end: Address(end) }
}
