//! The entries of several sets, with one numbering of their names and the indices that matching needs.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::Features;
use crate::file::Contents;

pub type NameId = u32;
pub type EntryId = u32;

pub struct Entry<'c> {
    pub set: u16,
    pub name: NameId,
    /// In the order in which a linker puts the set's functions. Those of different sets are far apart.
    pub position: u32,
    pub features: &'c Features,
    callees: Range<u32>,
}

/// Lists of entries, by a key that is less than some bound.
pub struct Index {
    starts: Vec<u32>,
    entries: Vec<EntryId>,
}

impl Index {
    fn new<I: Iterator<Item = (u32, EntryId)>>(bound: usize, pairs: impl Fn() -> I) -> Self {
        let mut starts = vec![0; bound + 2];
        pairs().for_each(|(key, _)| starts[key as usize + 2] += 1);
        (1..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
        let mut entries = vec![0; starts[bound + 1] as usize];
        for (key, entry) in pairs() {
            let next = &mut starts[key as usize + 1];
            entries[*next as usize] = entry;
            *next += 1;
        }
        Self { starts, entries }
    }

    pub fn get(&self, key: u32) -> &[EntryId] {
        &self.entries[self.starts[key as usize] as usize..self.starts[key as usize + 1] as usize]
    }
}

/// Hashes are indexed by their low bits, and then compared.
const BUCKETS: u32 = 1 << 16;
const BETWEEN_SETS: u32 = 1 << 10;

pub struct Catalogue<'c> {
    pub names: Vec<&'c str>,
    pub ids: FxHashMap<&'c str, NameId>,
    /// Sorted by position.
    pub entries: Vec<Entry<'c>>,
    callees: Vec<NameId>,
    pub by_name: Index,
    pub by_callee: Index,
    pub by_number: Index,
    by_shape: Index,
    by_mark: Index,
}

impl<'c> Catalogue<'c> {
    pub fn new(sets: &'c [Contents]) -> Self {
        let count = sets.iter().map(|it| it.entries.len()).sum();
        let (mut names, mut ids) =
            (Vec::new(), FxHashMap::with_capacity_and_hasher(count, Default::default()));
        let (mut entries, mut callees, mut first) = (Vec::with_capacity(count), Vec::new(), BETWEEN_SETS);
        for (set, contents) in (0..).zip(sets) {
            let own = Vec::from_iter(contents.names.split('\n').map(|name| {
                *ids.entry(name).or_insert_with(|| {
                    names.push(name);
                    names.len() as NameId - 1
                })
            }));
            let mut place = 0;
            for entry in &contents.entries {
                place += entry.name;
                let start = callees.len();
                callees.extend(entry.callees.iter().map(|it| own[*it as usize]));
                callees[start..].sort_unstable();
                entries.push(Entry {
                    set,
                    name: own[place as usize],
                    position: first + place,
                    features: &entry.features,
                    callees: start as u32..callees.len() as u32,
                });
            }
            first += place + BETWEEN_SETS;
        }
        let all = || entries.iter().zip(0..);
        let called = |entry: &Entry| &callees[entry.callees.start as usize..entry.callees.end as usize];
        let by_names = || {
            let by_callee = Index::new(names.len(), || {
                all().flat_map(|(it, id)| called(it).iter().map(move |name| (*name, id)))
            });
            [Index::new(names.len(), || all().map(|(it, id)| (it.name, id))), by_callee]
        };
        let by_features = || {
            [
                Index::new(BUCKETS as usize, || {
                    all().flat_map(|(it, id)| {
                        it.features.numbers.iter().map(move |number| ((*number).into(), id))
                    })
                }),
                Index::new(BUCKETS as usize, || all().map(|(it, id)| (it.features.shape % BUCKETS, id))),
                Index::new(BUCKETS as usize, || {
                    all().flat_map(|(it, id)| it.features.marks.iter().map(move |mark| (mark % BUCKETS, id)))
                }),
            ]
        };
        let ([by_name, by_callee], [by_number, by_shape, by_mark]) = rayon::join(by_names, by_features);
        Self { names, ids, entries, callees, by_name, by_callee, by_number, by_shape, by_mark }
    }

    pub fn entry(&self, id: EntryId) -> &Entry<'c> {
        &self.entries[id as usize]
    }

    /// Sorted.
    pub fn callees(&self, id: EntryId) -> &[NameId] {
        let Range { start, end } = self.entry(id).callees;
        &self.callees[start as usize..end as usize]
    }

    pub fn calls(&self, id: EntryId, callee: NameId) -> bool {
        self.callees(id).binary_search(&callee).is_ok()
    }

    pub fn with_shape(&self, shape: u32) -> impl Iterator<Item = EntryId> + Clone {
        self.by_shape
            .get(shape % BUCKETS)
            .iter()
            .copied()
            .filter(move |it| self.entry(*it).features.shape == shape)
    }

    pub fn with_mark(&self, mark: u32) -> impl Iterator<Item = EntryId> + Clone {
        let has_it = move |it: &EntryId| self.entry(*it).features.marks.binary_search(&mark).is_ok();
        self.by_mark.get(mark % BUCKETS).iter().copied().filter(has_it)
    }

    /// It may count a few with other marks.
    pub fn count_with_mark(&self, mark: u32) -> usize {
        self.by_mark.get(mark % BUCKETS).len()
    }

    /// Those that lie at most so many names before or after an entry.
    pub fn around(&self, id: EntryId, reach: u32) -> Range<EntryId> {
        let position = self.entry(id).position;
        let is_near = |it: &&Entry| it.position.abs_diff(position) <= reach;
        let (before, after) = self.entries.split_at(id as usize);
        id - before.iter().rev().take_while(is_near).count() as u32
            ..id + after.iter().take_while(is_near).count() as u32
    }
}
