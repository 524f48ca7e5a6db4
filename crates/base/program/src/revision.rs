//! How the facts under corrections and patches differ from those of the file as it is. Only this is cached for
//! them, so a correction takes as much room as it changes.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::{
    Address, Class, Corrections, Export, Facts, FoundString, Function, Gap, Image, Import, Name, Reference,
    References, Span, Unwind, Warning,
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Revision {
    /// With any patches.
    pub file_size: u64,
    /// Without the three lists that follow.
    image: Image,
    imports: Splices<Import>,
    constant: Splices<Span>,
    exports: Splices<Export>,
    functions: Splices<Function>,
    names: Splices<Name>,
    strings: Splices<FoundString>,
    extents: Splices<Unwind>,
    gaps: Splices<Gap>,
    classes: Splices<Class>,
    corrections: Corrections,
    warnings: Vec<Warning>,
    references_by_function: Splices<(Address, Vec<Reference>)>,
    references_in_data: Splices<Reference>,
}

impl Revision {
    pub fn between(old: (&Facts, &References), new: (&Facts, &References), file_size: u64) -> Self {
        let ((old, old_references), (new, new_references)) = (old, new);
        Self {
            file_size,
            image: Image {
                imports: Vec::new(),
                constant: Vec::new(),
                exports: Vec::new(),
                ..new.image.clone()
            },
            imports: Splices::between(&old.image.imports, &new.image.imports, |a, b| a.slot.cmp(&b.slot)),
            constant: Splices::between(&old.image.constant, &new.image.constant, Ord::cmp),
            exports: Splices::between(&old.image.exports, &new.image.exports, |_, _| Ordering::Equal),
            functions: Splices::between(&old.functions, &new.functions, |a, b| a.entry.cmp(&b.entry)),
            names: Splices::between(&old.names, &new.names, |a, b| a.address.cmp(&b.address)),
            strings: Splices::between(&old.strings, &new.strings, |a, b| a.address.cmp(&b.address)),
            extents: Splices::between(&old.extents, &new.extents, |a, b| a.span.cmp(&b.span)),
            gaps: Splices::between(&old.gaps, &new.gaps, |a, b| a.span.cmp(&b.span)),
            classes: Splices::between(&old.classes, &new.classes, |a, b| a.name.cmp(&b.name)),
            corrections: new.corrections.clone(),
            warnings: new.warnings.clone(),
            references_by_function: Splices::between(
                &old_references.by_function,
                &new_references.by_function,
                |a, b| a.0.cmp(&b.0),
            ),
            references_in_data: Splices::between(&old_references.in_data, &new_references.in_data, Ord::cmp),
        }
    }

    /// `None` if it was not made from these facts.
    pub fn facts(&self, old: Facts) -> Option<Facts> {
        Some(Facts {
            image: Image {
                imports: self.imports.apply(old.image.imports)?,
                constant: self.constant.apply(old.image.constant)?,
                exports: self.exports.apply(old.image.exports)?,
                ..self.image.clone()
            },
            functions: self.functions.apply(old.functions)?,
            names: self.names.apply(old.names)?,
            strings: self.strings.apply(old.strings)?,
            extents: self.extents.apply(old.extents)?,
            gaps: self.gaps.apply(old.gaps)?,
            classes: self.classes.apply(old.classes)?,
            corrections: self.corrections.clone(),
            warnings: self.warnings.clone(),
            debug_format: old.debug_format,
            managed: old.managed,
        })
    }

    /// `None` if it was not made from these references.
    pub fn references(&self, old: References) -> Option<References> {
        Some(References {
            by_function: self.references_by_function.apply(old.by_function)?,
            in_data: self.references_in_data.apply(old.in_data)?,
        })
    }
}

/// What makes one list of another.
#[derive(Debug, Serialize, Deserialize)]
struct Splices<T>(Vec<Splice<T>>);

#[derive(Debug, Serialize, Deserialize)]
struct Splice<T> {
    /// How many items stay as they are, since the last splice.
    kept: usize,
    removed: usize,
    added: Vec<T>,
}

impl<T: Clone + PartialEq> Splices<T> {
    /// It is right for any two lists, and short if both are sorted by `order`.
    fn between(old: &[T], new: &[T], order: impl Fn(&T, &T) -> Ordering) -> Self {
        let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
        let (mut splices, mut kept) = (Vec::<Splice<T>>::new(), 0);
        loop {
            let first = match (old.peek(), new.peek()) {
                (None, None) => return Self(splices),
                (Some(a), Some(b)) if a == b => {
                    (_, _, kept) = (old.next(), new.next(), kept + 1);
                    continue;
                }
                (Some(a), Some(b)) => order(a, b),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            let fresh = Splice { kept: std::mem::take(&mut kept), removed: 0, added: Vec::new() };
            let mut splice = splices.pop_if(|_| fresh.kept == 0).unwrap_or(fresh);
            splice.removed += usize::from(old.next_if(|_| first.is_le()).is_some());
            splice.added.extend(new.next_if(|_| first.is_ge()).cloned());
            splices.push(splice);
        }
    }

    fn apply(&self, old: Vec<T>) -> Option<Vec<T>> {
        if self.0.is_empty() {
            return Some(old);
        }
        let (mut new, mut old) = (Vec::with_capacity(old.len()), old.into_iter());
        for Splice { kept, removed, added } in &self.0 {
            (kept.checked_add(*removed)? <= old.len()).then_some(())?;
            new.extend(old.by_ref().take(*kept));
            old.by_ref().take(*removed).for_each(drop);
            new.extend_from_slice(added);
        }
        new.extend(old);
        Some(new)
    }
}

#[cfg(test)]
mod tests {
    use super::Splices;

    #[test]
    fn splices_make_any_list_of_any_other() {
        let lists: [&[u8]; 7] = [&[], &[1], &[1, 2, 3, 4], &[2, 4], &[0, 2, 2, 9], &[4, 3, 1], &[5, 6]];
        for old in lists {
            for new in lists {
                assert_eq!(Splices::between(old, new, Ord::cmp).apply(old.to_vec()).as_deref(), Some(new));
            }
        }
    }

    #[test]
    fn splices_hold_only_what_is_new() {
        let old = Vec::from_iter((0..1000).map(|it| 2 * it));
        let mut new = old.clone();
        new.remove(10);
        new.insert(500, 1001);
        let splices = Splices::between(&old, &new, Ord::cmp);
        assert_eq!(Vec::from_iter(splices.0.iter().flat_map(|it| it.added.clone())), [1001]);
        assert_eq!(splices.apply(vec![0; 5]), None);
    }
}
