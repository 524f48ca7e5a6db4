//! References as they are found and cached: by function.

use serde::{Deserialize, Serialize};

use crate::{Address, Corrections, Function, Reference};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct References {
    /// Sorted by entry. Functions that share code each have its references.
    pub by_function: Vec<(Address, Vec<Reference>)>,
    /// The pointers outside all functions, sorted.
    pub in_data: Vec<Reference>,
}

impl References {
    /// Each once, in the order of where they come from, with those that people and agents have added.
    pub fn in_order(&self, functions: &[Function], corrections: &Corrections) -> Vec<Reference> {
        let thumb = Vec::from_iter(functions.iter().filter(|it| it.thumb).map(|it| it.entry));
        let found = self.by_function.iter().map(|(_, own)| &own[..]).chain([&self.in_data[..]]);
        Self::sort(found, |entry| thumb.binary_search(&entry).is_ok(), corrections)
    }

    /// As [`Self::in_order`], for the analysis itself. A pointer to a Thumb function is odd, and refers to its entry.
    pub fn sort<'r>(
        found: impl Iterator<Item = &'r [Reference]>,
        is_thumb_entry: impl Fn(Address) -> bool,
        corrections: &Corrections,
    ) -> Vec<Reference> {
        let mut all = Vec::from_iter(found).concat();
        for reference in all.iter_mut().filter(|it| is_thumb_entry(it.to.offset(-1))) {
            reference.to = reference.to.offset(-1);
        }
        all.extend(&corrections.references);
        // They are nearly in order, which this sort makes use of.
        all.sort();
        all.dedup();
        all
    }
}
