//! Whether the structure that a parameter is shown to point to has the members of the real one, by offset and size.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use program::{OpenOptions, Type};

use super::dwarf::Layouts;
use crate::{share, tools};

/// Of each member, as [`super::dwarf::Leaf`] counts them.
type Members = BTreeSet<(u64, u64)>;

/// Those of reswarm's structures with these names. Bytes of which only the address is used are no member.
fn inferred(file: &Path, names: Vec<String>) -> HashMap<String, Members> {
    let (engine, _store) = tools::engine();
    let view = engine.open(file, &OpenOptions::default()).and_then(|it| it.view()).expect("it opens");
    let defined = view.definitions(names, true).expect("they are defined");
    let by_name = HashMap::<_, _>::from_iter(defined.iter().map(|it| (it.name.as_str(), it)));
    let members = |name: &str| {
        let (mut all, mut pending) = (Members::new(), vec![(Type::Record(name.into()), 0)]);
        while let Some((ty, offset)) = pending.pop() {
            match ty.plain() {
                Type::Record(name) => {
                    let own = by_name.get(name.as_str()).into_iter().flat_map(|it| &it.members);
                    pending.extend(own.map(|it| (it.ty.clone(), offset + it.offset)));
                }
                Type::Array(of, _) if **of == Type::Unsigned(1) => {}
                Type::Array(of, _) => pending.push(((**of).clone(), offset)),
                _ => _ = all.insert((offset, ty.size(8, &|_| 0))),
            }
        }
        all
    };
    defined.iter().map(|it| (it.name.clone(), members(&it.name))).collect()
}

/// Precision and recall, summed over parameters. Each comes as its real structure, and the one that it is shown with.
/// A member counts as used if the source's functions have its name after a dot or an arrow.
pub fn judge(
    file: &Path,
    parameters: &[(&String, Option<&str>)],
    layouts: &Layouts,
    used: &BTreeSet<&str>,
) -> [String; 2] {
    let names = BTreeSet::from_iter(parameters.iter().filter_map(|it| it.1).map(String::from));
    let (inferred, none) = (inferred(file, names.into_iter().collect()), Members::new());
    let (mut right, mut shown, mut found, mut wanted) = (0, 0, 0, 0);
    for (real, own) in parameters {
        let (real, own) = (&layouts[*real], own.and_then(|it| inferred.get(it)).unwrap_or(&none));
        let all = Members::from_iter(real.iter().map(|it| (it.offset, it.size)));
        let used = Members::from_iter(
            real.iter().filter(|it| used.contains(it.name.as_str())).map(|it| (it.offset, it.size)),
        );
        (right, shown) =
            (right + own.intersection(&all).count(), shown + if all.is_empty() { 0 } else { own.len() });
        (found, wanted) = (found + own.intersection(&used).count(), wanted + used.len());
    }
    [share(right, shown), share(found, wanted)]
}
