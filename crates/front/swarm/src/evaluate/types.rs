//! Measures prototypes and structures against a program's debug information.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use engine::View;
use program::inspection::TypeOrigin;
use program::{Address, Result, Type, inferred};
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Typing {
    /// The functions of the run that debug information has a prototype for.
    prototype_count: usize,
    /// Right but for qualifiers, signs, an enum for an integer, and the names of structures.
    right_prototype_count: usize,
    /// The program's own structures that those prototypes point to.
    struct_count: usize,
    /// Those that have become exactly one structure, which stands for no other.
    whole_struct_count: usize,
    /// By offset and size, over those structures.
    member_precision: f64,
    member_recall: f64,
}

/// Adds each pair of structures that stand in the same place.
fn agree(truth: &Type, ours: &Type, pairs: &mut BTreeSet<(String, String)>) -> bool {
    let integer = |ty: &Type| match *ty {
        Type::Char(size) | Type::Signed(size) | Type::Unsigned(size) | Type::Enum(_, size) => Some(size),
        Type::Bool => Some(1),
        _ => None,
    };
    match (truth.plain(), ours.plain()) {
        (Type::Pointer(a), Type::Pointer(b)) => agree(a, b, pairs),
        (Type::Record(a), Type::Record(b)) => {
            pairs.insert((a.clone(), b.clone()));
            true
        }
        (Type::Function(a), Type::Function(b)) => {
            let all = a.parameters.iter().zip(&b.parameters).chain([(&a.result, &b.result)]);
            all.filter(|(a, b)| !agree(a, b, pairs)).count() == 0
                && (a.parameters.len(), a.variadic) == (b.parameters.len(), b.variadic)
        }
        (a, b) => a == b || integer(a).is_some_and(|it| Some(it) == integer(b)),
    }
}

/// `None` if there is no debug information. A compiler's copy of a function may have other parameters than its source.
pub fn measure(original: &View, ours: &View, entries: &[Address]) -> Result<Option<Typing>> {
    let is_copy = |at: &&Address| {
        ["isra", "constprop", "part"].iter().any(|it| original.name(**at).contains(&format!("_{it}_")))
    };
    let named = Vec::from_iter(entries.iter().filter(|it| !is_copy(it)).map(|it| (*it, "f".to_owned())));
    let (mut typing, mut pairs, mut wanted) = (Typing::default(), BTreeSet::new(), BTreeSet::new());
    for (truth, given) in original.declarations(named.clone())?.into_iter().zip(ours.declarations(named)?) {
        let Some(truth) = truth.ty.filter(|_| truth.is_stated) else { continue };
        let mut own = BTreeSet::new();
        agree(&truth, &truth, &mut own);
        wanted.extend(own.into_iter().map(|it| it.0));
        typing.prototype_count += 1;
        typing.right_prototype_count +=
            usize::from(given.ty.is_some_and(|it| agree(&truth, &it, &mut pairs)) && given.is_stated);
    }
    let layouts = |view: &View, names: Vec<String>| {
        let all = view
            .definitions(names, false)?
            .into_iter()
            .filter(|it| it.origin != TypeOrigin::BuiltIn && it.size > 0);
        let members = |all: &[program::inspection::Member]| {
            BTreeSet::from_iter(
                all.iter().filter(|it| !inferred::is_gap(&it.name, &it.ty)).map(|it| (it.offset, it.size)),
            )
        };
        Ok::<_, program::Error>(BTreeMap::from_iter(all.map(|it| (it.name, members(&it.members)))))
    };
    let systems = BTreeSet::from_iter(
        ours.definitions(Vec::from_iter(wanted.clone()), false)?
            .into_iter()
            .filter(|it| it.origin == TypeOrigin::BuiltIn)
            .map(|it| it.name),
    );
    let truths = layouts(
        original,
        wanted.difference(&systems).filter(|it| !it.starts_with("_IO_")).cloned().collect(),
    )?;
    let (given, mut counts) = (layouts(ours, pairs.iter().map(|it| it.1.clone()).collect())?, [0; 3]);
    for (name, truth) in &truths {
        let own = Vec::from_iter(pairs.iter().filter(|it| it.0 == *name).map(|it| &it.1));
        let is_whole = matches!(own[..], [only] if pairs.iter().filter(|it| it.1 == *only).count() == 1);
        let members = BTreeSet::from_iter(own.iter().filter_map(|it| given.get(*it)).flatten().copied());
        typing.whole_struct_count += usize::from(is_whole);
        counts = [
            counts[0] + members.intersection(truth).count(),
            counts[1] + members.len(),
            counts[2] + truth.len(),
        ];
    }
    (typing.member_precision, typing.member_recall) =
        (super::share(counts[0], counts[1]), super::share(counts[0], counts[2]));
    Ok(Some(Typing { struct_count: truths.len(), ..typing }).filter(|it| it.prototype_count > 0))
}

impl fmt::Display for Typing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "prototypes: {} of {} are right", self.right_prototype_count, self.prototype_count)?;
        write!(f, "structs: {} of {} are one struct; ", self.whole_struct_count, self.struct_count)?;
        writeln!(
            f,
            "their members have precision {:.3}, recall {:.3}",
            self.member_precision, self.member_recall
        )
    }
}
