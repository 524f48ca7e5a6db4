//! Finds all that the functions name, and gives each one type.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use engine::View;
use program::inspection::Keyword;
use program::syntax::{self, Expression, ExpressionKind, Unary};
use program::{Address, Definition, Error, Function, FunctionType, Result, SymbolKind, Type};
use render::compiling::{self, Needs};

use super::data::Data;
use super::names::Names;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Thing {
    At(Address),
    /// Where the loader puts an import's address.
    Slot(Address),
    ThreadLocal(u32, String),
}

pub struct Survey<'s> {
    pub view: &'s View,
    pub names: &'s Names<'s>,
    pub types: BTreeMap<Thing, Type>,
    /// Those that are read or written as their type, and not only pointed to.
    accessed: BTreeSet<Thing>,
    /// Each text's length in bytes, and whether it is only ever an argument.
    pub texts: BTreeMap<Address, (u64, bool)>,
    /// The texts that stay literals. The others are named, since the code may compare their addresses or read on.
    pub literals: BTreeSet<Address>,
    /// The functions that the project defines.
    pub own: BTreeSet<Address>,
    pub definitions: BTreeMap<String, Definition>,
    needs: Needs,
}

/// One that takes any arguments.
fn any_function(word: u8) -> FunctionType {
    let result = Type::Typedef("uintptr_t".into(), Box::new(Type::Unsigned(word)));
    FunctionType { result, parameters: Vec::new(), variadic: true, convention: None }
}

impl<'s> Survey<'s> {
    /// Also returns why each function failed that did.
    pub fn take(
        view: &'s View,
        names: &'s Names,
        functions: &[&Function],
    ) -> Result<(Self, BTreeMap<Address, Error>)> {
        let (types, accessed, texts, literals, definitions, needs) = Default::default();
        let own = functions.iter().map(|it| it.entry).collect();
        let mut survey = Self { view, names, types, accessed, texts, literals, own, definitions, needs };
        let (mut signatures, mut failures) = (Vec::new(), BTreeMap::new());
        view.for_each_function(
            functions,
            |function| view.decompile(function, None),
            || {},
            |function, source| {
                let mut signature = any_function(view.image().arch.pointer_size());
                match source {
                    Ok(source) => source.tree.iter().for_each(|tree| {
                        survey.add(tree);
                        survey.needs.add_function(tree, &source.variables);
                        signature = compiling::signature(tree);
                    }),
                    Err(error) => drop(failures.insert(function.entry, error)),
                }
                signatures.push((Thing::At(function.entry), Type::Function(Box::new(signature))));
                Ok::<_, Error>(())
            },
        )?;
        survey.types.extend(signatures);
        Ok((survey, failures))
    }

    pub fn thing(&self, expression: &Expression) -> Option<Thing> {
        match &expression.kind {
            ExpressionKind::Global { address, .. } => Some(Thing::At(self.names.real(*address))),
            ExpressionKind::Slot(address) => Some(Thing::Slot(*address)),
            ExpressionKind::ThreadLocal { offset, name } => Some(Thing::ThreadLocal(*offset, name.clone())),
            _ => None,
        }
    }

    /// Each slot of an import is a variable of its own.
    pub fn name(&self, thing: &Thing) -> String {
        let prefix = render::SLOT_PREFIX;
        match thing {
            Thing::At(address) => self.names.of(*address).into_owned(),
            Thing::Slot(slot) if self.names.real(*slot) == *slot => {
                format!("{prefix}{}", self.names.of(*slot))
            }
            Thing::Slot(slot) => format!("{prefix}{}_{:x}", self.names.of(*slot), slot.0),
            Thing::ThreadLocal(_, name) => name.clone(),
        }
    }

    fn add(&mut self, tree: &syntax::Function) {
        // A node is visited just after the one that it is the first operand of, and a call before its arguments.
        let (mut is_pointed_to, mut passed) = (false, HashSet::new());
        tree.each_expression(&mut |expression| {
            if let Some(thing) = self.thing(expression) {
                let ty = expression.ty.map_or(Type::Unsigned(1), |it| tree.ty(it).clone());
                let is_first_access = !is_pointed_to && self.accessed.insert(thing.clone());
                let known = self.types.entry(thing).or_insert_with(|| ty.clone());
                if is_first_access || (!is_pointed_to && ty.pointee().is_some() && known.pointee().is_none())
                {
                    *known = ty;
                }
            }
            is_pointed_to = matches!(expression.kind, ExpressionKind::Unary(Unary::AddressOf, _));
            match &expression.kind {
                ExpressionKind::Call(_, arguments) => {
                    passed.extend(arguments.iter().map(|it| std::ptr::from_ref(it.uncast())))
                }
                ExpressionKind::Text { text, is_wide, is_cut, address: Some(address) } => {
                    let is_argument = passed.contains(&std::ptr::from_ref(expression)) && !is_wide && !is_cut;
                    // A literal would have other bytes.
                    let string = self.view.facts().string_around(*address);
                    let is_argument =
                        is_argument && string.is_none_or(|it| it.encoding != program::Encoding::CodePage);
                    self.texts.entry(*address).or_insert((text.len() as u64, true)).1 &= is_argument;
                }
                _ => {}
            }
        });
    }

    /// Takes in what the data points to, and what has been declared.
    pub fn settle(&mut self, data: &Data) -> Result<()> {
        let word = self.view.image().arch.pointer_size();
        for (address, (length, is_argument)) in &self.texts {
            let thing = Thing::At(*address);
            if *is_argument && !self.types.contains_key(&thing) && data.is_lone_text(*address, *length) {
                self.literals.insert(*address);
            } else {
                self.types.entry(thing).or_insert(Type::Char(1).array(*length as u32 + 1));
            }
        }
        for import in data.imports() {
            let ty = if import.kind == SymbolKind::Function { Type::Code } else { Type::Unsigned(1) };
            self.types.entry(Thing::At(import.slot)).or_insert(ty);
        }
        let address = |thing: &Thing| if let Thing::At(at) = thing { Some(*at) } else { None };
        let others =
            Vec::from_iter(self.types.keys().filter_map(address).filter(|at| !self.own.contains(at)));
        let declared = self.view.declarations(others.iter().map(|at| (*at, String::new())).collect())?;
        for (address, declared) in others.into_iter().zip(declared) {
            let is_usable =
                |ty: &Type| declared.is_stated || (ty.is_function() && self.names.import(address).is_some());
            self.types.extend(
                declared.ty.clone().filter(is_usable).map(|ty| (Thing::At(address), ty.unqualified())),
            );
        }
        for ty in self.types.values_mut() {
            match ty.plain() {
                Type::Code => *ty = Type::Function(Box::new(any_function(word))),
                Type::Void => *ty = Type::Unsigned(1),
                _ => self.needs.add_type(ty),
            }
        }
        let defined = self.view.definitions(self.needs.type_names.iter().cloned().collect(), true)?;
        let records = defined.iter().filter(|it| matches!(it.keyword, Keyword::Struct | Keyword::Union));
        self.definitions = records.map(|it| (it.name.clone(), it.record())).collect();
        Ok(())
    }
}
