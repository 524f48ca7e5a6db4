//! Finds text in the parts of the image that are not code.

mod counted;
mod scan;

use program::{Address, FoundString, Segment, Span, Warning};
use rayon::prelude::*;

pub use self::counted::{counted_at, is_rust, separate};
pub use self::scan::{Literal, literal_at};
use crate::flow::Known;

/// Long stretches are cut at the first place after this many bytes where no string can be.
const PIECE_BYTES: usize = 64 << 10;
/// How far past its piece a scan may look.
const LOOK_AHEAD: u64 = 16;
/// So many pieces are scanned at once. It bounds by how much the cap on strings is overshot.
const BATCH: usize = 256;

/// `referenced` are the addresses that code or data takes, sorted. `earlier` is what an earlier scan has found, and
/// where the bytes, or any of the other arguments, differ from then. Only those pieces are scanned again.
pub fn find(
    world: &Known,
    occupied: &[Span],
    referenced: &[Address],
    earlier: Option<(&[FoundString], &[Span])>,
    warnings: &mut Vec<Warning>,
) -> Vec<FoundString> {
    let (memory, image) = (world.memory, world.memory.image);
    let earlier = earlier.filter(|(strings, _)| strings.len() < scan::MAX_STRINGS);
    let widen = |it: &Span| Span {
        start: Address(it.start.0.saturating_sub(LOOK_AHEAD)),
        end: Span::new(it.end, 1).end,
    };
    let changed = earlier.map(|(_, changed)| Span::merge(changed.iter().map(widen).collect()));
    let is_due = |span: &Span| changed.as_ref().is_none_or(|changed| span.overlaps_any(changed));

    let code = if image.sections.is_empty() { &[] } else { &world.areas[..] };
    let segments = Vec::from_iter(image.segments.iter().map(Segment::backed).filter(is_due));
    let pointers = world.hints.pointers.iter().map(|place| Span::new(*place, world.abi.word.into()));
    let excluded = occupied.iter().chain(&world.hints.metadata).copied().chain(pointers);
    let areas =
        Span::subtract(&segments, &Span::merge(excluded.filter(|it| it.overlaps_any(&segments)).collect()));
    let pieces = Vec::from_iter(areas.into_iter().filter(is_due).flat_map(|area| {
        let among_code = Span::find(code, area.end.offset(-1), |span| *span).is_some();
        pieces(world, area).filter(is_due).map(move |piece| (piece, among_code))
    }));

    let code_page = image.code_page.as_ref().and_then(|it| encoding_rs::Encoding::for_label(it.as_bytes()));
    let scan = |&(piece, among_code): &(Span, bool)| {
        let referenced = &referenced[referenced.partition_point(|it| *it < piece.start)..];
        let mut scanner =
            scan::Scanner { memory, referenced, code_page, found: Vec::new(), tried_until: Address(0) };
        scanner.scan(piece, among_code);
        scanner.found.retain(|string| string.size >= 8 || !world.starts_pointers(string.address));
        scanner.found
    };
    let mut strings = Vec::new();
    for batch in pieces.chunks(BATCH) {
        let is_long = batch.iter().map(|it| it.0.size()).sum::<u64>() > PIECE_BYTES as u64;
        strings
            .par_extend(batch.par_iter().with_min_len(if is_long { 1 } else { BATCH }).flat_map_iter(scan));
        if strings.len() >= scan::MAX_STRINGS {
            break;
        }
    }
    if let Some(((old, _), changed)) = earlier.zip(changed) {
        let redone = Span::merge(pieces.iter().map(|(piece, _)| *piece).collect());
        let stands =
            |it: &&FoundString| !it.span().overlaps_any(&redone) && !it.span().overlaps_any(&changed);
        strings.extend(old.iter().filter(stands).cloned());
        strings.sort_by_key(|string| string.address);
    }
    if strings.len() >= scan::MAX_STRINGS {
        warnings.push(Warning::new(format!("only the first {} strings were kept", scan::MAX_STRINGS)));
        strings.truncate(scan::MAX_STRINGS);
    }
    strings
}

/// Cuts an area in the middle of runs of zeros, where a scan of the whole would be between strings.
fn pieces(world: &Known, mut rest: Span) -> impl Iterator<Item = Span> {
    std::iter::from_fn(move || {
        let mut end = rest.end;
        if rest.size() > PIECE_BYTES as u64 {
            let from = Address(rest.start.0 & !3) + PIECE_BYTES as u64;
            let words = world.memory.slice(from, rest.end - from).unwrap_or_default().as_chunks::<4>().0;
            end = words
                .iter()
                .position(|word| *word == [0; 4])
                .map_or(end, |index| from + 4 * index as u64 + 2);
        }
        let piece = Span { start: std::mem::replace(&mut rest.start, end), end };
        (piece.size() > 0).then_some(piece)
    })
}
