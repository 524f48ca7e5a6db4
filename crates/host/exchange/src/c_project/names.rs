//! A C identifier of its own for each thing in the program.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use engine::View;
use program::text::{identifier, words};
use program::{Address, Import, Result};

/// Besides the names of the prelude's macros.
const RESERVED: &str = "asm auto bool break case char code const continue default do double else enum extern false \
    float for goto if inline int linux long register restrict return short signed sizeof stack_frame static struct \
    switch true typedef typeof union unix unsigned void volatile while";

pub struct Names<'v> {
    view: &'v View,
    /// Those that would not be unique as they are.
    changed: HashMap<Address, String>,
    /// An import can have several slots, of which one stands for all.
    imports: HashMap<&'v str, &'v Import>,
}

impl<'v> Names<'v> {
    pub fn new(view: &'v View) -> Result<Self> {
        let imports = view.image().distinct_imports().into_iter().map(|it| (it.name.as_str(), it)).collect();
        let mut names = Self { view, changed: HashMap::new(), imports };
        let facts = view.facts();
        let named = facts.names.iter().map(|it| it.address).chain(facts.functions.iter().map(|it| it.entry));
        let given = view.knowledge().names().map(|(rva, _)| view.image().address(rva));
        let slots = view.image().imports.iter().map(|it| it.slot);
        let mut named =
            Vec::from_iter(named.chain(given).chain(slots).map(|at| names.real(at)).collect::<BTreeSet<_>>());
        // A thunk that goes by its target's name leaves that to the target.
        named.sort_by_key(|at| (names.import(*at).is_none(), view.own_name(*at).is_none()));
        let macros = render::compiling::PRELUDE
            .lines()
            .filter_map(|line| words(line.strip_prefix("#define ")?).next());
        let mut taken = HashSet::<String>::from_iter(words(RESERVED).chain(macros).map(String::from));
        // A structure goes by its bare tag, so a function such as `stat` must give way.
        let own =
            named.iter().filter_map(|at| view.own_name(*at).or(names.import(*at).map(|it| it.name.as_str())));
        let types = view.definitions_for_compiling(own.map(String::from).collect())?;
        taken.extend(types.into_iter().map(|it| it.name));
        for address in named {
            let name = identifier(&view.name(address));
            if name.starts_with(|c: char| c.is_numeric()) {
                names.changed.insert(address, format!("_{name}_{:x}", address.0));
            } else if !taken.insert(name.clone()) {
                names.changed.insert(address, format!("{name}_{:x}", address.0));
            }
        }
        Ok(names)
    }

    /// The import that this is a slot or a stub of.
    pub fn import(&self, address: Address) -> Option<&'v Import> {
        let own = self.view.through_thunks(address).find_map(|at| self.view.image().import_at(at))?;
        self.imports.get(own.name.as_str()).copied()
    }

    /// The one address that stands for all that share its name.
    pub fn real(&self, address: Address) -> Address {
        self.import(address).map_or(address, |it| it.slot)
    }

    pub fn of(&self, address: Address) -> Cow<'_, str> {
        let real = self.real(address);
        self.changed
            .get(&real)
            .map_or_else(|| identifier(&self.view.name(real)).into(), |it| it.as_str().into())
    }
}
