//! Finds the pointers that the program's data holds.

use program::{Address, Reference, ReferenceKind, Segment, Span};

use crate::flow::Known;

/// Relocations say where pointers are. A file that needs none is searched for numbers that could be.
pub fn in_data(world: &Known) -> Vec<Reference> {
    let (memory, hints) = (world.memory, world.hints);
    let mut places = hints.pointers.clone();
    // With 16 bits, too many words could be.
    let is_searched = !memory.image.arch.is_small() || !memory.image.sections.is_empty();
    if !hints.pointers_are_complete && is_searched {
        let word = u64::from(world.abi.word);
        let mapped = Span::merge(memory.image.segments.iter().map(Segment::backed).collect());
        let has_sections = !memory.image.sections.is_empty();
        let code = if has_sections { world.areas.clone() } else { Vec::new() };
        for area in Span::subtract(
            &mapped,
            &Span::merge(code.into_iter().chain(hints.metadata.iter().copied()).collect()),
        ) {
            let first = area.start.0.checked_next_multiple_of(word).unwrap_or(u64::MAX);
            let aligned = (first..area.end.0).step_by(word as usize).map(Address);
            places.extend(
                aligned.filter(|place| memory.pointer(*place).is_some_and(|to| world.is_plausible(to))),
            );
        }
        places.sort_unstable();
        places.dedup();
    }
    let reference = |from| {
        let to = memory
            .pointer(from)
            .filter(|to| memory.image.is_mapped(*to) && memory.image.import_at(from).is_none())?;
        Some(Reference { from, to, kind: ReferenceKind::Pointer })
    };
    places.into_iter().filter_map(reference).collect()
}
