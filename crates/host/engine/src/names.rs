//! The name that an address goes by: the one it was given, else the file's, else one made up.

use std::borrow::Cow;

use program::{Address, Entity, Kind};

use crate::View;

/// How many thunks in a row are looked through.
const MAX_THUNKS: usize = 8;
/// How much of a string goes into the name made up for it.
const STRING_NAME_CHARACTERS: usize = 20;

/// Made-up names end in their address, so they resolve without a search.
const MADE_UP_PREFIXES: &[&str] = &["sub_", "data_", "label_", "s_", "initializer_"];

/// The address that a made-up name stands for.
pub fn made_up_address(name: &str) -> Option<Address> {
    let rest = MADE_UP_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix))?;
    let digits = if name.starts_with("s_") { rest.rsplit_once('_')?.1 } else { rest };
    u64::from_str_radix(digits, 16).ok().map(Address)
}

impl View {
    pub fn given_name(&self, address: Address) -> Option<&str> {
        self.knowledge.get(&Entity::at(Kind::Name, self.image().rva(address)))
    }

    /// The name that a person or the file gave exactly this address.
    pub fn own_name(&self, address: Address) -> Option<&str> {
        self.given_name(address).or_else(|| Some(&self.facts().name_at(address)?.name))
    }

    /// The address, then whatever it is a thunk for, and so on.
    pub fn through_thunks(&self, address: Address) -> impl Iterator<Item = Address> {
        std::iter::successors(Some(address), |address| self.facts().function(*address)?.thunk_to)
            .take(MAX_THUNKS)
    }

    /// A managed member that has not been renamed itself follows its class.
    fn in_renamed_class(&self, address: Address) -> Option<String> {
        let facts = self.facts();
        if facts.managed.is_none()
            || self.knowledge.names().next().is_none()
            || self.given_name(address).is_some()
        {
            return None;
        }
        let (class, member) = facts.name_at(address)?.name.rsplit_once('.')?;
        Some(format!("{}.{member}", self.given_name(facts.class(class)?.address)?))
    }

    /// A thunk without a name of its own goes by its target's.
    pub fn name(&self, address: Address) -> Cow<'_, str> {
        let facts = self.facts();
        if let Some(name) = self.in_renamed_class(address) {
            return name.into();
        }
        if let Some(name) = self.through_thunks(address).find_map(|address| self.own_name(address)) {
            return name.into();
        }
        let hex = address.0;
        let made_up = if facts.function(address).is_some() {
            let is_early = facts.image.early_code.binary_search_by_key(&address, |it| it.0).is_ok();
            format!("{}_{hex:x}", if is_early { "initializer" } else { "sub" })
        } else if self.program.function_around(address).is_some() {
            format!("label_{hex:x}")
        } else if let Some(object) = facts.name_around(address) {
            format!("{}_{:#x}", self.name(object.address), address - object.address)
        } else if let Some(string) = facts.string_around(address).filter(|string| string.address == address) {
            let start: String = string.text.chars().take(STRING_NAME_CHARACTERS).collect();
            let words: Vec<_> =
                start.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
            format!("s_{}_{hex:x}", words.join("_"))
        } else {
            format!("data_{hex:x}")
        };
        made_up.into()
    }

    /// The name of the function that holds `address`.
    pub fn function_name(&self, address: Address) -> Option<Cow<'_, str>> {
        self.program.function_around(address).map(|function| self.name(function.entry))
    }
}
