//! What a revision can keep of what was read from the program's data, once it knows which functions have changed.

use program::{Address, Class, Corrections, Facts, FoundString, Gap, Language, Reference, Span};

use crate::changes::differing;
use crate::discover::{self, Changes, Functions};
use crate::flow::Known;

/// Of the analysis that is being revised.
pub struct Earlier<'e> {
    pub facts: &'e Facts,
    pub in_data: &'e [Reference],
    /// See [`crate::Workings`].
    pub named_from: u64,
    pub has_sets: bool,
}

pub struct Kept<'e> {
    pub earlier: Earlier<'e>,
    /// Where the bytes have changed, or whether they are code, or whether anything refers to them.
    changed: Vec<Span>,
    has_classes: bool,
    has_gaps: bool,
}

impl<'e> Kept<'e> {
    /// `code` is that of all functions, merged.
    pub fn of(
        earlier: Earlier<'e>,
        changes: &Changes,
        (known, found, replaced): (&Known, &Functions, &Functions),
        (in_data, code): (&[Reference], &[Span]),
    ) -> Self {
        let pointers = differing(earlier.in_data, in_data, |it| it.from);
        let Corrections { code: made_code, data: made_data, references, .. } = known.corrections;
        let mut changed =
            [&changes.bytes[..], made_code, made_data, &discover::reclaimed(found, replaced)].concat();
        changed.extend(pointers.iter().chain(references).map(|it| Span::new(it.to, 1)));
        let mut entries = Vec::from_iter(discover::redone(found, replaced));
        // A table of methods ends at the first pointer that is not to a function.
        entries.retain(|entry| earlier.facts.function(*entry).is_some() != found.contains_key(entry));
        entries.sort_unstable();
        let is_moved = |to: Address| entries.binary_search(&known.without_mode(to)).is_ok();
        let is_data_same = pointers.is_empty() && Span::subtract(&changes.bytes, code).is_empty();
        let has_classes = is_data_same && (entries.is_empty() || !in_data.iter().any(|it| is_moved(it.to)));
        let has_gaps = is_data_same
            && entries.is_empty()
            && changed == changes.bytes
            && known.corrections.thumb.is_empty();
        Self { earlier, changed, has_classes, has_gaps }
    }

    /// `None` if they are not as the scan found them.
    pub fn strings(&self) -> Option<(&[FoundString], &[Span])> {
        let facts = self.earlier.facts;
        (facts.image.language == Language::C).then_some((&facts.strings, &self.changed))
    }

    pub fn gaps(&self) -> Option<&[Gap]> {
        self.has_gaps.then_some(&self.earlier.facts.gaps)
    }

    pub fn classes(&self) -> Option<&[Class]> {
        self.has_classes.then_some(&self.earlier.facts.classes)
    }
}
