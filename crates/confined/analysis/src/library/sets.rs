//! Recognises library functions by the built-in sets of signatures, and by the user's.

use program::{Address, Language, Library, ReferenceKind, Result};
use rustc_hash::FxHashSet;
use signatures::matching::{self, Origin};
use signatures::{Set, Target};

use super::graph::Graph;
use super::{Recognised, Runtime};
use crate::discover::Found;
use crate::flow::Known;
use crate::{names, rust};

/// A program with so many of a set's strings may have the library, even if no function has its shape.
const LEAST_STRINGS: usize = 3;
/// Those are on top of the ones that it shares by chance: one for each so many pairs of strings, and one in so many of the
/// set's, which are common words.
const CHANCE_PAIRS: usize = 1 << 18;
const COMMON_STRINGS: usize = 100;
/// With less than this for any C library, a program's may be any of them.
const SURE_OF_LIBC: usize = 16;

/// The sets that the program shows any sign of.
pub fn choose<'s>(known: &Known, graph: &Graph, given: Vec<Set<'s>>, with_built_in: bool) -> Vec<Set<'s>> {
    let image = known.memory.image;
    let target = Target::of(image);
    let fitting =
        signatures::built_in().filter(|it| with_built_in && it.set.target == target && it.may_be_in(image));
    let given = given.into_iter().filter(|it| it.target == target).map(|set| (set, false));
    let all = Vec::from_iter(given.chain(fitting.map(|it| (it.set.clone(), it.is_c_library()))));
    if all.is_empty() {
        return Vec::new();
    }
    let anchors = graph.anchors();
    let weigh = |set: &Set, [shapes, strings]: &[Vec<u32>; 2]| {
        let by_chance =
            set.string_count() * (anchors[1].len() + CHANCE_PAIRS / COMMON_STRINGS) / CHANCE_PAIRS;
        shapes.len() + strings.len().saturating_sub(LEAST_STRINGS - 1 + by_chance)
    };
    let shared = Vec::from_iter(all.iter().map(|(set, _)| set.anchors_among(&anchors)));
    // A program has one C library, and they have much in common.
    let of_libc = all.iter().zip(&shared).filter(|it| it.0.1).map(|(it, shared)| weigh(&it.0, shared));
    let most = of_libc.max().unwrap_or(0);
    let needs_libc = image.imports.is_empty() && image.language == Language::C;
    let (mut chosen, mut explained) = (Vec::new(), FxHashSet::default());
    for ((set, is_libc), shared) in all.into_iter().zip(shared) {
        let news =
            shared.clone().map(|all| Vec::from_iter(all.into_iter().filter(|it| !explained.contains(it))));
        let is_chosen = match (is_libc, weigh(&set, &shared)) {
            (true, weight) if most < SURE_OF_LIBC => weight > 0 || needs_libc,
            (true, weight) => 3 * weight >= most,
            (false, _) => weigh(&set, &news) > 0,
        };
        if is_chosen {
            explained.extend(shared.concat());
            chosen.push(set);
        }
    }
    chosen
}

pub fn recognise(known: &Known, graph: &Graph, sets: &[Set], runtime: &mut Runtime) -> Result<()> {
    let has_rust = sets.iter().any(|it| it.library == "Rust");
    let panics_in_own_file = |function: &Found| {
        let taken = function.references.iter().filter(|it| it.kind == ReferenceKind::Address);
        taken.filter_map(|it| rust::file_at(known, it.to)).any(|it| !rust::is_standard(it))
    };
    let origin = |entry: Address, function: &Found| match runtime
        .functions
        .get(&entry)
        .and_then(|it| it.name.as_deref())
    {
        _ if runtime.main == Some(entry) || (has_rust && panics_in_own_file(function)) => Origin::Own,
        Some("__do_global_dtors_aux" | "frame_dummy") => Origin::Prelude,
        _ => Origin::Unknown,
    };
    let symbols = graph.symbols();
    let functions = graph.functions(&symbols, origin);
    let matches = matching::recognise(sets, &functions)?;

    // A library is its own program.
    let exports = known.memory.image.exports.iter().filter_map(|it| graph.position(it.address));
    let mut exported = vec![0; sets.len() + 1];
    exports.for_each(|it| exported[matches[it].as_ref().map_or(sets.len(), |it| it.set)] += 1);
    let all: usize = exported.iter().sum();
    let is_itself =
        |set: usize| known.memory.image.kind != program::FileKind::Executable && 2 * exported[set] > all;

    for (&(entry, _), found) in graph.entries.iter().zip(matches) {
        let Some(matching::Match { set, name, is_doubtful }) = found else { continue };
        // Instances of a Rust generic have the same code for many types, so its arguments are not told.
        let name = name.map(|it| if it.contains("::") { names::display_name(&it) } else { it });
        if is_itself(set) {
            runtime.names.extend(name.map(|name| (entry, name)));
            continue;
        }
        let library = Library { name: sets[set].library.clone(), is_doubtful };
        let earlier = runtime.functions.remove(&entry);
        let recognised = match earlier {
            Some(earlier) if earlier.name.is_some() => earlier,
            _ => Recognised { library, name, checked_to: None },
        };
        runtime.functions.insert(entry, recognised);
    }
    Ok(())
}
