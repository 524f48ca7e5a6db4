//! What each function of a program is known by.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use engine::View;
use program::inspection::Features;
use program::{Address, Reference, ReferenceKind, Result};

/// How many words before and after a pointer to a function a string may be that names it.
const TABLE_REACH: i64 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trait {
    Strings,
    /// The strings beside a pointer to it.
    Labels,
    Imports,
    Numbers,
    Offsets,
    Runs,
}

pub const TRAITS: [Trait; 6] =
    [Trait::Strings, Trait::Labels, Trait::Imports, Trait::Numbers, Trait::Offsets, Trait::Runs];

#[derive(Default)]
pub struct Profile {
    pub entry: Address,
    /// The file's own name for it.
    pub symbol: Option<String>,
    pub hash: u64,
    pub instructions: u32,
    pub branches: u32,
    pub parameters: usize,
    pub returns: bool,
    /// Hashes, by trait. Each list is sorted and distinct.
    pub traits: [Vec<u64>; TRAITS.len()],
    /// Indices of profiles. Taking a function's address counts as calling it.
    pub callees: Vec<usize>,
    pub callers: Vec<usize>,
}

impl Profile {
    pub fn of(&self, which: Trait) -> &[u64] {
        &self.traits[which as usize]
    }

    /// Whether the code differs in more than its addresses.
    pub fn differs_from(&self, other: &Self) -> bool {
        self.hash != other.hash
            || [Trait::Strings, Trait::Imports].iter().any(|it| self.of(*it) != other.of(*it))
    }
}

pub fn token(which: Trait, value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((which as u8, value))
}

fn text_at(view: &View, address: Address) -> Option<&str> {
    view.facts().string_around(address)?.text_from(address)
}

/// Those of all functions but the stubs for imports, by address.
pub fn profiles(view: &View) -> Result<Vec<Profile>> {
    let (facts, references) = (view.facts(), view.program().references()?);
    let is_stub = |entry| view.through_thunks(entry).any(|at| view.image().import_at(at).is_some());
    let profile = |(function, features): (&program::Function, Features)| Profile {
        entry: function.entry,
        symbol: facts.name_at(function.entry).map(|name| name.symbol.as_ref().unwrap_or(&name.name).clone()),
        hash: features.hash,
        instructions: features.instructions,
        branches: features.branches,
        parameters: function.signature.parameters.len(),
        returns: function.returns,
        traits: TRAITS.map(|which| match which {
            Trait::Numbers => features.numbers.iter().map(|it| token(which, it)).collect(),
            Trait::Offsets => features.offsets.iter().map(|it| token(which, it)).collect(),
            Trait::Runs => features.runs.iter().map(|it| token(which, it)).collect(),
            _ => Vec::new(),
        }),
        ..Profile::default()
    };
    let mut all: Vec<_> =
        facts.functions.iter().zip(view.features()?).filter(|it| !is_stub(it.0.entry)).map(profile).collect();
    let index: HashMap<_, _> = all.iter().zip(0..).map(|(profile, index)| (profile.entry, index)).collect();
    let pointed = |place: Address| {
        let found = references.get(references.partition_point(|it| it.from < place));
        found
            .filter(|it| it.from == place && it.kind == ReferenceKind::Pointer)
            .and_then(|it| text_at(view, it.to))
    };
    let word = i64::from(view.image().arch.pointer_size());
    for &Reference { from, to, kind } in references {
        let owner = view.program().function_around(from).and_then(|it| index.get(&it.entry).copied());
        let import = view.through_thunks(to).find_map(|at| view.image().import_at(at));
        match (owner, index.get(&to).copied()) {
            (Some(caller), Some(callee)) if caller != callee => {
                all[caller].callees.push(callee);
                all[callee].callers.push(caller);
            }
            (None, Some(listed)) if kind == ReferenceKind::Pointer => {
                for side in [-1, 1] {
                    let nearest = (1..=TABLE_REACH)
                        .find_map(|count| Some((side * count, pointed(from.offset(side * count * word))?)));
                    all[listed].traits[Trait::Labels as usize]
                        .extend(nearest.map(|it| token(Trait::Labels, it)));
                }
            }
            (Some(user), None) => {
                let traits = &mut all[user].traits;
                traits[Trait::Imports as usize].extend(import.map(|it| token(Trait::Imports, &it.name)));
                traits[Trait::Strings as usize]
                    .extend(text_at(view, to).or_else(|| pointed(to)).map(|it| token(Trait::Strings, it)));
            }
            _ => {}
        }
    }
    for Profile { traits, callees, callers, .. } in &mut all {
        traits.iter_mut().for_each(tidy);
        [callees, callers].into_iter().for_each(tidy);
    }
    Ok(all)
}

fn tidy<T: Ord>(list: &mut Vec<T>) {
    list.sort_unstable();
    list.dedup();
}
