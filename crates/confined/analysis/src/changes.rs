//! Finds what corrections and patches have changed, of all that a walk can read.

use program::{Address, Corrections, Hints, Image, Memory, Segment, Span, Unwind};
use rayon::prelude::*;

use crate::discover::Changes;

/// Bytes are compared this many at a time, and singly only where those differ.
const BLOCK: usize = 4096;

/// Where a patched file's memory differs from the original's, in its bytes or in what the loader says of them. `None` if
/// something differs that every function depends on.
pub fn changed_bytes(original: (Memory, &Hints), patched: (Memory, &Hints)) -> Option<Vec<Span>> {
    let ((old, old_hints), (new, new_hints)) = (original, patched);
    let general = |it: &Image| {
        (
            it.arch,
            it.platform,
            it.base,
            it.entry,
            it.fixed_address,
            it.call_guards,
            it.global_pointer,
            it.soft_float,
        )
    };
    let keeps_imports =
        old.image.imports.iter().all(|import| new.image.import_at(import.slot) == Some(import));
    let keeps_segments =
        old.image.segments.iter().all(|old| {
            new.image.segment(old.span.start).is_some_and(|new| new.permissions == old.permissions)
        });
    if general(old.image) != general(new.image) || !keeps_imports || !keeps_segments {
        return None;
    }
    let backed = |image: &Image| Span::merge(image.segments.iter().map(Segment::backed).collect());
    let mut changed = either(&backed(old.image), &backed(new.image));
    changed.extend(either(&old.image.constant, &new.image.constant));
    let added =
        new.image.imports.iter().map(|it| it.slot).filter(|slot| old.image.import_at(*slot).is_none());
    let moved = differing(&old_hints.pointers, &new_hints.pointers, |it| *it);
    changed.extend(added.chain(moved).map(|place| Span::new(place, old.image.arch.pointer_size().into())));
    for start in old.image.segments.iter().map(|segment| segment.span.start) {
        let blocks = old.rest(start).par_chunks(BLOCK).zip(new.rest(start).par_chunks(BLOCK)).enumerate();
        changed.par_extend(blocks.filter(|(_, (old, new))| old != new).flat_map_iter(
            |(number, (old, new))| {
                let offsets =
                    (number * BLOCK..).zip(old.iter().zip(new)).filter(|(_, (old, new))| old != new);
                Span::merge(offsets.map(|(offset, _)| Span::new(start + offset as u64, 1)).collect())
            },
        ));
    }
    Some(Span::merge(changed))
}

/// What only one of two merged lists covers.
pub fn either(a: &[Span], b: &[Span]) -> Vec<Span> {
    [Span::subtract(a, b), Span::subtract(b, a)].concat()
}

/// The items that only one of two sorted lists has.
pub fn differing<T: Copy + PartialEq>(a: &[T], b: &[T], key: impl Fn(&T) -> Address) -> Vec<T> {
    if a == b {
        return Vec::new();
    }
    let lacks =
        |all: &[T], item: &T| !all.binary_search_by_key(&key(item), &key).is_ok_and(|it| all[it] == *item);
    a.iter().filter(|it| lacks(b, it)).chain(b.iter().filter(|it| lacks(a, it))).copied().collect()
}

/// `extents` are the old and the new ones.
pub fn all(bytes: Vec<Span>, corrections: &Corrections, extents: (&[Unwind], &[Unwind])) -> Changes {
    // Added references matter to walks only as the entries that they make.
    let Corrections { functions, ends, code, data, thumb, returns, jumps, references: _, kept } = corrections;
    let addresses =
        functions.keys().chain(thumb.keys()).chain(returns.keys()).chain(jumps.keys()).chain(kept.keys());
    let mut places =
        Vec::from_iter(addresses.copied().chain(corrections.entries()).map(|at| Span::new(at, 1)));
    places.extend(ends.iter().map(|(start, end)| Span { start: *start, end: *end }));
    places.extend(code.iter().chain(data));
    places.extend(differing(extents.0, extents.1, |it| it.span.start).iter().map(|it| it.span));
    Changes { bytes, places: Span::merge(places) }
}
