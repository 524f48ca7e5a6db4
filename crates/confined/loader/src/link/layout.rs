//! Gives the sections of object files their addresses.

use std::collections::HashMap;

use program::{Address, FileOffset, Permissions, Section, Span, Warning};

use super::{Input, Part, Placement};
use crate::builder::{Builder, prefix, skip};

/// Data starts at a multiple of this, so that its addresses do not look like small numbers.
const DATA_ALIGNMENT: u64 = 0x10_0000;
const MAX_ALIGNMENT: u64 = 0x1000;
const MAX_SECTION_BYTES: u64 = 1 << 30;
/// With more sections than this, those that are alike are joined.
const MAX_APART: usize = 1024;
/// Sections can overlap in the file, so their total is not bounded by its size. It may pass that by this much.
const MAX_JOINED_EXCESS: u64 = 64 << 20;

pub struct Layout {
    /// That of each section, if it is loaded.
    pub spans: Vec<Option<Span>>,
    pub end: Address,
    joins: bool,
}

/// Code, constants, variables and zeros, which is their order in a library.
fn class(part: &Part) -> usize {
    match part.permissions {
        Permissions { execute: true, .. } => 0,
        _ if part.file_size == 0 => 3,
        Permissions { write, .. } => 1 + usize::from(write),
    }
}

impl Layout {
    pub fn new(builder: &Builder, input: &Input) -> Self {
        let loaded = input.sections.iter().enumerate().filter(|it| it.1.placement != Placement::Nowhere);
        let mut order = Vec::from_iter(loaded);
        let joins = input.is_library || order.len() > MAX_APART;
        let rank = |part: &Part| match part.placement {
            Placement::Stated { .. } => 0,
            _ if input.is_library => class(part),
            _ => class(part).min(1),
        };
        order.sort_by_key(|(_, part)| rank(part));
        let (mut spans, mut origins) = (vec![None; input.sections.len()], HashMap::new());
        let (mut next, mut is_in_data) = (0_u64, false);
        let data_start = |next: u64| (next + 1).next_multiple_of(DATA_ALIGNMENT);
        for (index, part) in order {
            if rank(part) > 0 && !std::mem::replace(&mut is_in_data, true) {
                next = data_start(next);
            }
            let start = match part.placement {
                Placement::Stated { first, address } => {
                    let origin = *origins.entry(first).or_insert(next.next_multiple_of(MAX_ALIGNMENT));
                    origin + address.min(u32::MAX.into())
                }
                Placement::Aligned(alignment) => next.next_multiple_of(alignment.clamp(1, MAX_ALIGNMENT)),
                Placement::Nowhere => continue,
            };
            let size = part.size.min(MAX_SECTION_BYTES);
            spans[index] = Some(Span::new(builder.place(start), size));
            next = next.max(start + size) & u64::from(u32::MAX);
        }
        Self { spans, end: builder.place(if is_in_data { next } else { data_start(next) }), joins }
    }

    /// Adds to `bytes`, which are those of the file, what cannot be mapped from where it is.
    pub fn pieces(&self, builder: &mut Builder, parts: &[Part], bytes: &mut Vec<u8>) -> Vec<Piece> {
        let placed = parts.iter().zip(&self.spans).filter_map(|(part, span)| Some((part, (*span)?)));
        let mut placed = Vec::from_iter(placed.filter(|(_, span)| span.size() > 0));
        placed.sort_by_key(|(_, span)| *span);
        builder.hints.entry_tables.extend(placed.iter().filter(|it| it.0.is_entry_table).map(|it| it.1));
        let limit = 2 * bytes.len() as u64 + MAX_JOINED_EXCESS;
        let is_alike = |a: &(&Part, Span), b: &(&Part, Span)| {
            self.joins
                && (class(a.0), a.0.permissions) == (class(b.0), b.0.permissions)
                && (a.1.end..a.1.end + MAX_ALIGNMENT).contains(&b.1.start)
        };
        let mut pieces = Vec::new();
        for run in placed.chunk_by(is_alike) {
            let (first, span) = (run[0].0, Span { start: run[0].1.start, end: run[run.len() - 1].1.end });
            let mut piece = Piece {
                section: Section { name: first.name.clone(), span, permissions: first.permissions },
                offset: FileOffset(first.offset),
                file_size: first.file_size,
            };
            if run.len() > 1 {
                piece.section.name = [".text", ".rodata", ".data", ".bss"][class(first)].into();
            }
            if run.len() > 1 && run.iter().any(|it| it.0.file_size > 0) {
                let start = bytes.len();
                if start as u64 + span.size() > limit {
                    builder
                        .warn(Warning::at(span.start, "sections are larger than the file, and are left out"));
                    continue;
                }
                bytes.resize(start + span.size() as usize, 0);
                let (file, copy) = bytes.split_at_mut(start);
                for (part, own) in run {
                    let content = prefix(skip(file, part.offset), part.file_size.min(own.size()));
                    copy[(own.start - span.start) as usize..][..content.len()].copy_from_slice(content);
                }
                (piece.offset, piece.file_size) = (FileOffset(start as u64), span.size());
            }
            pieces.push(piece);
        }
        pieces
    }
}

/// A section, and where its bytes are.
pub struct Piece {
    pub section: Section,
    pub offset: FileOffset,
    pub file_size: u64,
}
