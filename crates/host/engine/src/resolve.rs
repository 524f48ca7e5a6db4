//! Turns what a user wrote for a target into an address. Every tool goes through here.

use program::text::{closest, is_name_character, parse_number, shorten};
use program::{Address, Arch, Error, ErrorCode, FileOffset, Function, Name, Result, Rva};

use crate::View;
use crate::names::made_up_address;

const MAX_CANDIDATES_SHOWN: usize = 10;

/// Which of several things with one name is meant: the lowest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Definition,
    Thunk,
    ImportSlot,
    /// It has since been renamed.
    Former,
}

impl View {
    /// Takes a name, `0x401000`, `name+0x10`, `rva:0x1000`, `file:0x400` or `token:0x06000001`.
    pub fn resolve(&self, target: &str) -> Result<Address> {
        let target = target.trim();
        let address = self.parse_target(target)?;
        if self.image().is_mapped(address) {
            return Ok(address);
        }
        let segments = &self.image().segments;
        let (first, last) = (segments.first().map(|it| it.span.start), segments.last().map(|it| it.span.end));
        let hint = format!("the image spans {} to {}", first.unwrap_or_default(), last.unwrap_or_default());
        Err(Error::not_found(format!("nothing is mapped at {address}"))
            .hint(hint + "; an offset is written `rva:0x…` or `file:0x…`"))
    }

    /// The function at the target, or around it.
    pub fn resolve_function(&self, target: &str) -> Result<&Function> {
        let address = self.resolve(target)?;
        self.program.function_around(address).ok_or_else(|| {
            let target = target.trim();
            match self.image().import_at(address) {
                Some(_) => {
                    Error::not_found(format!("`{target}` is imported, so its code is not in this file"))
                        .hint("`xrefs` lists what uses it")
                }
                None => Error::not_found(format!("`{target}` ({address}) is not in a function"))
                    .hint("`disassemble` and `read_memory` work at any address"),
            }
        })
    }

    fn parse_target(&self, target: &str) -> Result<Address> {
        let number = |text: &str| {
            parse_number(text)
                .ok_or_else(|| Error::invalid(format!("`{text}` in `{target}` is not a number")))
        };
        match target.split_once(':').filter(|(_, rest)| !rest.starts_with(':')) {
            Some(("rva", rest)) => return Ok(self.image().address(Rva(number(rest)?))),
            Some(("file", rest)) => {
                let offset = FileOffset(number(rest)?);
                let unmapped = || Error::not_found(format!("file offset {offset} is not loaded into memory"));
                return self.image().address_of(offset).ok_or_else(unmapped);
            }
            Some(("token", rest)) => return self.by_token(number(rest)?),
            _ => {}
        }
        if target.starts_with(|c: char| c.is_ascii_digit()) && !target.contains('+') {
            return self.parse_bare_number(target);
        }
        if let Some(address) = self.look_up(target)? {
            return Ok(address);
        }
        let with_offset = target
            .rsplit_once('+')
            .or_else(|| target.rfind("_0x").map(|at| (&target[..at], &target[at + 1..])));
        match with_offset.and_then(|(base, offset)| Some((base.trim(), parse_number(offset)?))) {
            Some((base, offset)) if base.len() < 512 => Ok(self.parse_target(base)? + offset),
            _ => Err(self.no_such_name(target)),
        }
    }

    fn by_token(&self, token: u64) -> Result<Address> {
        let managed = self.facts().managed.as_ref().filter(|_| self.image().arch == Arch::Cil);
        let tokenless = || {
            Error::invalid(format!("tokens address .NET's metadata, and this file is {}", self.image().arch))
        };
        let found = managed.ok_or_else(tokenless)?.tokens.iter().find(|it| u64::from(it.1) == token);
        let hint = "a method's starts with 0x06, and `list_functions` shows them";
        found.map(|it| it.0).ok_or_else(|| {
            Error::not_found(format!("no class, member or string has the token {token:#010x}")).hint(hint)
        })
    }

    /// A managed name may leave out the start of its class's name, have `::` before its last part, and keep the
    /// characters that ours replace. It may end with its parameters' types.
    fn managed_bearers(&self, written: &str) -> Vec<(Standing, Address)> {
        let (name, parameters) = written.split_at(written.find('(').unwrap_or(written.len()));
        let name = name.replace("::.", "._").replace("..", "._").replace("::", ".");
        let name = String::from_iter(name.chars().map(|c| {
            if is_name_character(c) {
                c
            } else if c == '/' {
                '.'
            } else {
                '_'
            }
        }));
        let (facts, last) = (self.facts(), name.rsplit('.').next().unwrap_or_default());
        let compact = |text: &str| text.replace(' ', "");
        let has_parameters = |it: &Name| {
            parameters.is_empty()
                || it.symbol.as_ref().is_some_and(|it| compact(it).contains(&compact(parameters)))
        };
        let fits =
            |full: &str| full.strip_suffix(&name).is_some_and(|it| it.is_empty() || it.ends_with(['.', '$']));
        let names = facts.names.iter().filter(|it| it.name.ends_with(last) && has_parameters(it));
        let members = names.filter(|it| fits(&it.name) || fits(&self.name(it.address))).map(|it| it.address);
        let imports = facts.image.imports.iter().filter(|it| it.name == name).map(|it| it.slot);
        members.chain(imports).map(|it| (self.standing(it), it)).collect()
    }

    /// Without `0x`, digits could be decimal or hex as `nm` prints them. They are taken if only one
    /// reading is mapped.
    fn parse_bare_number(&self, text: &str) -> Result<Address> {
        let readings = [parse_number(text), u64::from_str_radix(text, 16).ok()].map(|it| it.map(Address));
        match readings.map(|reading| reading.filter(|address| self.image().is_mapped(*address))) {
            [Some(decimal), Some(hex)] if decimal != hex => Err(Error::new(
                ErrorCode::Ambiguous,
                format!("`{text}` could be decimal ({decimal}) or hex ({hex})"),
            )
            .hint("write it with 0x")),
            [Some(only), _] | [_, Some(only)] => Ok(only),
            _ => readings[0]
                .or(readings[1])
                .ok_or_else(|| Error::invalid(format!("`{text}` is not an address such as 0x401000"))),
        }
    }

    fn standing(&self, address: Address) -> Standing {
        match self.facts().function(address) {
            Some(function) if function.thunk_to.is_some() => Standing::Thunk,
            None if self.image().import_at(address).is_some_and(|import| !import.copied) => {
                Standing::ImportSlot
            }
            _ => Standing::Definition,
        }
    }

    /// Everything that answers to the name, best first.
    fn bearers(&self, name: &str) -> Vec<(Standing, Address)> {
        let (facts, image) = (self.facts(), self.image());
        let given =
            self.knowledge.names().filter(|(_, given)| *given == name).map(|(rva, _)| image.address(rva));
        let mut found: Vec<_> = given.map(|address| (self.standing(address), address)).collect();
        for stated in facts.names.iter().filter(|it| it.name == name || it.symbol.as_deref() == Some(name)) {
            let is_renamed = self.given_name(stated.address).is_some();
            found.push((
                if is_renamed { Standing::Former } else { self.standing(stated.address) },
                stated.address,
            ));
        }
        if found.is_empty() && facts.managed.is_some() {
            found = self.managed_bearers(name);
        }
        if found.iter().any(|(standing, _)| *standing == Standing::ImportSlot) {
            let thunks =
                facts.functions.iter().filter(|it| it.thunk_to.is_some() && self.name(it.entry) == name);
            found.extend(thunks.map(|thunk| (Standing::Thunk, thunk.entry)));
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Whether it is the program's own, and no stub or slot for something else.
    pub(crate) fn is_definition(&self, address: Address) -> bool {
        self.standing(address) == Standing::Definition
    }

    fn look_up(&self, name: &str) -> Result<Option<Address>> {
        let bearers = self.bearers(name);
        let Some(&(best, first)) = bearers.first() else {
            return Ok(made_up_address(name).or(self.image().entry.filter(|_| name == "entry")));
        };
        let equals: Vec<_> =
            bearers.iter().filter(|(standing, _)| *standing == best).map(|it| it.1).collect();
        // Several stubs or slots for one import all mean that import.
        if equals.len() == 1
            || (best != Standing::Definition
                && self.facts().managed.is_none()
                && self
                    .facts()
                    .names
                    .iter()
                    .all(|it| it.name != name || it.symbol == self.symbol_behind(first)))
        {
            return Ok(Some(first));
        }
        let describe = |address: &Address| match self.symbol_behind(*address) {
            Some(symbol) => format!("{address} ({})", shorten(&symbol, 160)),
            None if self.facts().managed.is_some() => format!("{address} ({})", self.name(*address)),
            None => address.to_string(),
        };
        let listed: Vec<_> = equals.iter().take(MAX_CANDIDATES_SHOWN).map(describe).collect();
        let more = if equals.len() > listed.len() { ", …" } else { "" };
        let message = format!("`{name}` names {} things: {}{more}", equals.len(), listed.join(", "));
        Err(Error::new(ErrorCode::Ambiguous, message).hint("use the address of the one you mean"))
    }

    fn symbol_behind(&self, address: Address) -> Option<String> {
        self.through_thunks(address).find_map(|address| self.facts().name_at(address))?.symbol.clone()
    }

    fn no_such_name(&self, name: &str) -> Error {
        let given = self.knowledge.names().map(|(_, name)| name);
        // A managed name is compared in as many parts as were written.
        let parts = self.facts().managed.as_ref().map_or(usize::MAX, |_| name.matches('.').count());
        let stated =
            self.facts().names.iter().map(|it| {
                it.name.rmatch_indices('.').nth(parts).map_or(&*it.name, |(at, _)| &it.name[at + 1..])
            });
        let hint = match closest(name, given.chain(stated)) {
            Some(names) => format!("closest: {names}"),
            None if u64::from_str_radix(name, 16).is_ok() => format!("for an address, write 0x{name}"),
            None => "`list_functions` takes a filter".into(),
        };
        Error::not_found(format!("no function or name `{}`", shorten(name, 200))).hint(hint)
    }
}
