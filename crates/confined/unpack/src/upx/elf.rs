//! An ELF executable is packed as blocks: its headers, its loaded segments, then UPX's own stub,
//! then whatever lay between and after the segments.

use program::Endian;

use super::compression;
use super::filters::Filter;
use crate::headers::{Elf, number, slice};

const BLOCK_HEADER: u64 = 12;
/// How far into the file the first block, and how far after the segments the next, can be.
const MAX_LEAD: u64 = 0x1000;
const MAX_STUB: u64 = 0x8000;

#[derive(Clone, Copy)]
struct Blocks<'b> {
    file: &'b [u8],
    endian: Endian,
    at: u64,
}

impl Blocks<'_> {
    /// The next block, if it has at most `room` bytes.
    fn next(&mut self, room: u64) -> Option<Vec<u8>> {
        let field = |offset| number(self.file, self.at + offset, 4, self.endian);
        let (size, packed) = (field(0)?, field(4)?);
        let &[method, id, mark] = slice(self.file, self.at + 8, 3)?.first_chunk()?;
        if packed == 0 || packed > size || size > room {
            return None;
        }
        let mut block =
            compression::expand(method, slice(self.file, self.at + BLOCK_HEADER, packed)?, size as usize)?;
        if packed < size {
            Filter { id, mark }.undo(&mut block, 0)?;
        }
        self.at += BLOCK_HEADER + packed;
        Some(block)
    }

    fn fill(&mut self, output: &mut [u8], start: u64, end: u64) -> Option<()> {
        let mut rest = output.get_mut(usize::try_from(start).ok()?..usize::try_from(end).ok()?)?;
        while !rest.is_empty() {
            let block = self.next(rest.len() as u64)?;
            rest.split_off_mut(..block.len())?.copy_from_slice(&block);
        }
        Some(())
    }
}

/// The blocks from the first on, and the headers that it holds.
fn find(file: &[u8]) -> Option<(Blocks<'_>, Elf)> {
    let endian = Elf::of(file)?.endian;
    (0x40..MAX_LEAD).step_by(4).find_map(|at| {
        let blocks = Blocks { file, endian, at };
        Some((blocks, Elf::of(&{ blocks }.next(MAX_LEAD)?)?))
    })
}

/// The size is stated just before the first block, but that is one of the things that get wiped.
fn size(blocks: Blocks, inner: &Elf) -> u64 {
    let stated = number(blocks.file, blocks.at - 8, 4, blocks.endian).unwrap_or(0);
    stated.max(inner.end)
}

pub fn recognise(file: &[u8]) -> Option<(u8, u64)> {
    let (blocks, inner) = find(file)?;
    Some((*file.get(blocks.at as usize + 8)?, size(blocks, &inner)))
}

pub fn unpack(file: &[u8]) -> Option<Vec<u8>> {
    let (mut blocks, inner) = find(file)?;
    let mut output = vec![0; usize::try_from(size(blocks, &inner)).ok()?];
    for load in &inner.loads {
        blocks.fill(&mut output, load.offset, load.end())?;
    }
    let size = output.len() as u64;
    let gap_after =
        |end: u64| (end, inner.loads.iter().map(|it| it.offset).filter(|it| *it >= end).fold(size, u64::min));
    let gaps: Vec<_> = inner.loads.iter().map(|load| gap_after(load.end())).collect();
    // The program runs without these, so it is still worth having if they cannot be found.
    let is_whole = (blocks.at..blocks.at + MAX_STUB).any(|at| {
        let mut rest = Blocks { at, ..blocks };
        gaps.iter().all(|(start, end)| rest.fill(&mut output, *start, *end).is_some())
    });
    if !is_whole {
        gaps.iter().for_each(|(start, end)| output[*start as usize..*end as usize].fill(0));
    }
    Some(output)
}
