//! Tells the code that was linked into a program from its own, and names it.
//!
//! `start_up` follows the runtime from the entry point, `sets` matches functions with our signatures, and `flirt` with
//! FLIRT's. A function that may do more than the library's does is *doubtful*, and triage still reads it.

pub mod features;
mod flirt;
mod graph;
mod sets;
mod start_up;

use std::collections::BTreeMap;

use program::activity::is_routine;
use program::{Address, Import, Library, Prototype, ReferenceKind, Result, SymbolKind};
use signatures::matching::Callee;
use signatures::{Sampled, Set};

use self::graph::Graph;
use crate::discover::Functions;
use crate::flow::{Known, World};
use crate::prototypes;

/// The C library takes over from these.
const STARTERS: &[&str] = &["__libc_start_main", "__uClibc_main", "__libc_init"];

#[derive(Hash)]
pub struct Recognised {
    pub library: Library,
    pub name: Option<String>,
    /// If only its code before this address has been compared with anything.
    checked_to: Option<Address>,
}

#[derive(Default, Hash)]
pub struct Runtime {
    /// The functions that are not the program's own.
    pub functions: BTreeMap<Address, Recognised>,
    /// Of those that are: `main`, and the entry point if nothing shows it to be the runtime's.
    pub names: Vec<(Address, String)>,
    main: Option<Address>,
    /// The stubs of indirect functions, each with its slot and its resolver.
    pub indirect: Vec<[Address; 3]>,
    /// Whether the program showed any sign of a built-in set.
    pub has_sets: bool,
}

/// The user's files of signatures.
pub struct Given<'s> {
    sets: Vec<Set<'s>>,
    flirt: Vec<flirt::File<'s>>,
}

impl<'s> Given<'s> {
    /// Takes each file's name and bytes.
    pub fn parse(files: &[(&'s str, &'s [u8])]) -> Result<Self> {
        let (ours, flirt): (Vec<_>, Vec<_>) =
            files.iter().partition(|it| it.1.starts_with(signatures::MAGIC));
        let sets =
            ours.iter().map(|(name, bytes)| signatures::read(bytes).map_err(|error| error.about(name)));
        Ok(Self { sets: sets.collect::<Result<Vec<_>>>()?.concat(), flirt: flirt::parse(&flirt)? })
    }
}

pub fn recognise(world: &mut World, found: &Functions, given: Given, with_built_in: bool) -> Result<Runtime> {
    let mut runtime = start_up::recognise(world, found);
    world.commit();
    let graph = Graph::new(world, found);
    let sets = sets::choose(world, &graph, given.sets, with_built_in);
    runtime.has_sets = !sets.is_empty();
    if runtime.has_sets {
        sets::recognise(world, &graph, &sets, &mut runtime)?;
    }
    flirt::recognise(world, &graph, given.flirt, &mut runtime);
    doubt_unchecked(world, &graph, &mut runtime);
    runtime.indirect = graph.stubs;
    for [stub, _, resolver] in &runtime.indirect {
        let library = runtime.functions.get(resolver).map(|it| it.library.clone());
        runtime
            .functions
            .extend(library.map(|library| (*stub, Recognised { library, name: None, checked_to: None })));
    }
    Ok(runtime)
}

/// Anything could be in code that is taken for a library's only by its place or its start. It is let off if it can do
/// nothing that triage looks for.
fn doubt_unchecked(known: &Known, graph: &Graph, runtime: &mut Runtime) {
    let is_telling = |name: &str| !is_routine(name) && !STARTERS.contains(&name);
    let acts_through = |to: Address| match graph.callee(to) {
        Some(Callee::Imported(name)) => is_telling(name),
        Some(Callee::Own(own)) => {
            let name =
                runtime.functions.get(&graph.entries[own as usize].0).and_then(|it| it.name.as_deref());
            name.is_some_and(|it| {
                is_telling(it) && prototypes::by_name(known.memory.image, it) != Prototype::Unknown
            })
        }
        None => false,
    };
    let acts = |entry: &Address, recognised: &Recognised| {
        let Some((checked_to, position)) = recognised.checked_to.zip(graph.position(*entry)) else {
            return false;
        };
        let function = graph.entries[position].1;
        let is_unchecked = |at: Address| !(*entry..checked_to).contains(&at);
        let mut references =
            function.references.iter().filter(|it| is_unchecked(it.from) && it.kind != ReferenceKind::Write);
        references.any(|it| acts_through(it.to))
            || (!function.features.marks.is_empty()
                && function.chunks.iter().any(|it| is_unchecked(it.end.offset(-1))))
    };
    let doubtful = Vec::from_iter(runtime.functions.iter().filter(|it| acts(it.0, it.1)).map(|it| *it.0));
    for entry in doubtful {
        runtime.functions.entry(entry).and_modify(|it| it.library.is_doubtful = true);
    }
}

impl Runtime {
    /// Those that seem to return, though their names say that they never do.
    pub fn never_returning(&self, known: &Known, found: &Functions) -> Vec<Address> {
        let is_one = |(entry, it): &(&Address, &Recognised)| {
            !it.library.is_doubtful
                && found.get(entry).is_some_and(|it| it.returns)
                && it.name.as_deref().is_some_and(|name| !prototypes::returns(known.memory.image, name))
        };
        self.functions.iter().filter(is_one).map(|it| *it.0).collect()
    }

    /// What each stub of an indirect function leads to, as if that were imported.
    pub fn indirect_imports(&self, known: &Known) -> BTreeMap<Address, Import> {
        let mut symbols = BTreeMap::from_iter(self.indirect.iter().map(|it| (it[2], Vec::new())));
        for symbol in known.hints.symbols.iter().filter(|_| !self.indirect.is_empty()) {
            symbols.entry(symbol.address).and_modify(|it| it.push(&symbol.name));
        }
        let import = |[stub, slot, resolver]: &[Address; 3]| {
            let own = symbols[resolver].iter().copied().min_by_key(|it| crate::names::obscurity(it));
            let name = own.or_else(|| self.functions.get(resolver)?.name.as_ref())?.clone();
            Some((
                *stub,
                Import {
                    name,
                    library: None,
                    slot: *slot,
                    copied: false,
                    addend: 0,
                    kind: SymbolKind::Function,
                },
            ))
        };
        self.indirect.iter().filter_map(import).collect()
    }
}

/// The functions that have names, for a set of signatures.
pub fn sample(known: &Known, found: &Functions) -> Vec<Sampled> {
    Graph::new(known, found).sampled()
}
