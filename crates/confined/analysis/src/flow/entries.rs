//! Where functions start, and whether each returns.

use std::collections::BTreeSet;
use std::ops::Bound;

use program::{Address, Span};
use rustc_hash::FxHashMap;

/// Whether a function returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// No way to a return has been found so far.
    Undecided,
    Returns,
    Never,
}

impl Fate {
    pub fn of(returns: bool) -> Self {
        if returns { Self::Returns } else { Self::Never }
    }
}

/// Every call looks its callee up, so they are hashed as well as ordered.
#[derive(Default)]
pub struct Entries {
    ordered: BTreeSet<Address>,
    fates: FxHashMap<Address, Fate>,
    version: u64,
}

impl Entries {
    pub fn len(&self) -> usize {
        self.fates.len()
    }

    /// Changes whenever an entry comes or goes.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn contains(&self, address: Address) -> bool {
        self.fates.contains_key(&address)
    }

    pub fn get(&self, entry: Address) -> Option<Fate> {
        self.fates.get(&entry).copied()
    }

    pub fn insert(&mut self, entry: Address, fate: Fate) {
        if self.fates.insert(entry, fate).is_none() {
            self.ordered.insert(entry);
            self.version += 1;
        }
    }

    pub fn remove(&mut self, entry: Address) {
        self.fates.remove(&entry);
        self.ordered.remove(&entry);
        self.version += 1;
    }

    pub fn iter(&self) -> impl Iterator<Item = Address> {
        self.ordered.iter().copied()
    }

    pub fn within(&self, span: Span) -> impl Iterator<Item = Address> {
        self.ordered.range(span.start..span.end.max(span.start)).copied()
    }

    pub fn before(&self, address: Address) -> Option<Address> {
        self.ordered.range(..address).next_back().copied()
    }

    pub fn at_or_before(&self, address: Address) -> Option<Address> {
        self.ordered.range(..=address).next_back().copied()
    }

    pub fn after(&self, address: Address) -> impl Iterator<Item = Address> {
        self.ordered.range((Bound::Excluded(address), Bound::Unbounded)).copied()
    }
}

impl FromIterator<(Address, Fate)> for Entries {
    fn from_iter<T: IntoIterator<Item = (Address, Fate)>>(entries: T) -> Self {
        let entries = Vec::from_iter(entries);
        Self {
            ordered: entries.iter().map(|it| it.0).collect(),
            fates: entries.into_iter().collect(),
            version: 0,
        }
    }
}
