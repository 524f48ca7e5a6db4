//! Finds text in the parts of the image that are not code.

mod counted;
mod scan;

use program::{Address, FoundString, Language, Reference, Span, Warning};

pub use self::counted::{counted_at, is_rust};
pub use self::scan::{Literal, literal_at};
use crate::flow::World;

/// `referenced` are the addresses that code or data takes, sorted.
pub fn find(
    world: &World,
    occupied: &[Span],
    referenced: &[Address],
    warnings: &mut Vec<Warning>,
) -> Vec<FoundString> {
    let pointers = world.hints.pointers.iter().map(|place| Span::new(*place, world.abi.word.into()));
    let excluded =
        Span::merge(occupied.iter().chain(&world.hints.metadata).copied().chain(pointers).collect());
    let has_sections = !world.memory.image.sections.is_empty();
    let code = if has_sections { &world.areas[..] } else { &[] };
    let mut scanner = scan::Scanner { memory: world.memory, referenced, found: Vec::new() };
    for segment in &world.memory.image.segments {
        for area in Span::subtract(&[segment.backed()], &excluded) {
            let among_code = Span::find(code, area.end.offset(-1), |span| *span).is_some();
            scanner.scan(area, among_code);
        }
    }
    if scanner.found.len() >= scan::MAX_STRINGS {
        warnings.push(Warning::new(format!("only the first {} strings were kept", scan::MAX_STRINGS)));
    }
    scanner.found.retain(|string| string.size >= 8 || !world.starts_pointers(string.address));
    scanner.found
}

/// Cuts text apart where the language does not end its strings.
pub fn separate(
    world: &mut World,
    language: Language,
    strings: Vec<FoundString>,
    references: &[Reference],
) -> Vec<FoundString> {
    if language == Language::C { strings } else { counted::separate(world, language, strings, references) }
}
