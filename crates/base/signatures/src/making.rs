//! Collects the functions of a library's builds into sets.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::file::{Contents, Encoded, Entry};
use crate::{Features, Target};

/// A function of a file that has names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sampled {
    pub name: String,
    pub features: Features,
    pub callees: Vec<String>,
}

#[derive(Default)]
pub struct Maker(BTreeMap<Target, Vec<Sampled>>);

impl Maker {
    /// The functions are in the order of their addresses.
    pub fn add(&mut self, target: Target, mut functions: Vec<Sampled>) {
        functions.retain(|it| !it.name.contains('\n') && it.callees.iter().all(|it| !it.contains('\n')));
        if !functions.is_empty() {
            self.0.entry(target).or_default().extend(functions);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes of a file with one set for each target.
    pub fn finish(self, library: &str) -> Vec<u8> {
        let encode = |(target, functions): (Target, Vec<_>)| {
            Encoded::new(library.into(), target, &contents(&functions))
        };
        let sets = Vec::from_iter(self.0.into_iter().map(encode));
        crate::write(&Vec::from_iter(sets.iter().map(Encoded::as_set)))
    }
}

fn contents(functions: &[Sampled]) -> Contents {
    let (mut names, mut numbers) = (Vec::new(), FxHashMap::default());
    for name in functions.iter().map(|it| &it.name).chain(functions.iter().flat_map(|it| &it.callees)) {
        numbers.entry(name).or_insert_with(|| {
            names.push(name.as_str());
            names.len() as u32 - 1
        });
    }
    let (mut entries, mut seen) = (Vec::new(), FxHashSet::default());
    for Sampled { name, features, callees } in functions {
        let mut callees = Vec::from_iter(callees.iter().map(|it| numbers[it]));
        callees.sort_unstable();
        callees.dedup();
        // Two builds of the same code differ in the offsets of thread-local variables.
        if seen.insert((name, features.shape, &features.marks, callees.clone())) {
            entries.push(Entry { name: numbers[name], features: features.clone(), callees });
        }
    }
    entries.sort_by_key(|it| it.name);
    let mut last = 0;
    for entry in &mut entries {
        entry.name -= std::mem::replace(&mut last, entry.name);
    }
    Contents { names: names.join("\n"), entries }
}
