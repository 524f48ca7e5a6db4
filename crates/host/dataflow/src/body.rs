//! A function's p-code, indexed for following values.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use engine::{Source, View};
use program::ssa::{Home, Opcode, Operation, Pcode, Value};
use program::syntax::{ExpressionKind, Intrinsic, Repeated};
use program::{Address, Error, Function, ReferenceKind, Result};

/// Only a worker that has gone wrong sends copies that go around in a circle.
const MAX_COPIES: usize = 16;

pub struct Body {
    pub source: Source,
    pub pcode: Pcode,
    /// For each value, the operation that defines it and those that use it.
    definitions: Vec<Option<usize>>,
    uses: Vec<Vec<usize>>,
}

impl Body {
    pub fn of(view: &View, function: &Function) -> Result<Self> {
        let (source, pcode) = (view.decompile(function, None)?, view.pcode(function)?);
        let (mut definitions, mut uses) =
            (vec![None; pcode.values.len()], vec![Vec::new(); pcode.values.len()]);
        for (index, operation) in pcode.operations.iter().enumerate() {
            operation.output.iter().for_each(|value| definitions[*value as usize] = Some(index));
            operation.inputs.iter().for_each(|value| uses[*value as usize].push(index));
        }
        Ok(Self { source, pcode, definitions, uses })
    }

    pub fn value(&self, value: u32) -> &Value {
        &self.pcode.values[value as usize]
    }

    pub fn definition(&self, value: u32) -> Option<&Operation> {
        self.definitions[value as usize].map(|index| &self.pcode.operations[index])
    }

    pub fn uses(&self, value: u32) -> impl Iterator<Item = &Operation> {
        self.uses[value as usize].iter().map(|index| &self.pcode.operations[*index])
    }

    /// The variable's values, and its address wherever that is taken.
    pub fn values_of(&self, variable: usize) -> Vec<u32> {
        let own = (0..).zip(&self.pcode.values).filter(|(_, value)| value.variable == Some(variable as u32));
        own.map(|(index, _)| index).collect()
    }

    /// The number of the parameter that a value is at entry, from zero.
    pub fn parameter(&self, value: u32) -> Option<usize> {
        let variable = self.value(value).variable.filter(|_| self.value(value).is_input)? as usize;
        self.source.variables.get(variable)?.is_parameter.then_some(variable)
    }

    pub fn parameter_values(&self, number: usize) -> Vec<u32> {
        self.values_of(number).into_iter().filter(|value| self.parameter(*value).is_some()).collect()
    }

    /// A number, also one that is written as the address of a global.
    pub fn constant(&self, value: u32) -> Option<u64> {
        match self.definition(value).map(|it| (it.code, &it.inputs[..])) {
            Some((Opcode::PtrSub, [base, offset])) if self.value(*base).constant == Some(0) => {
                self.value(*offset).constant
            }
            Some((Opcode::Cast, [inner]))
                if self.definition(*inner).is_none_or(|it| it.code != Opcode::Cast) =>
            {
                self.constant(*inner)
            }
            _ => self.value(value).constant,
        }
    }

    /// The value that this one is only a copy, a cast or an extension of.
    fn plain(&self, value: u32) -> u32 {
        let inner = |value: &u32| {
            let codes = [Opcode::Copy, Opcode::Cast, Opcode::IntZExt, Opcode::IntSExt];
            self.definition(*value).filter(|it| codes.contains(&it.code))?.inputs.first().copied()
        };
        std::iter::successors(Some(value), inner).take(MAX_COPIES).last().unwrap_or(value)
    }

    /// A value, and those that it is only a conversion of, or a constant away from.
    pub fn made_from(&self, value: u32) -> impl Iterator<Item = u32> {
        let inner = |value: &u32| match self.definition(*value).map(|it| (it.code, &it.inputs[..]))? {
            (Opcode::Copy | Opcode::Cast | Opcode::IntZExt | Opcode::IntSExt, [inner]) => Some(*inner),
            (Opcode::IntAdd, [inner, by]) if self.value(*by).constant.is_some() => Some(*inner),
            _ => None,
        };
        std::iter::successors(Some(value), inner).take(MAX_COPIES)
    }

    /// Whether an operation only carries a value of memory along.
    pub fn is_carrying(&self, operation: &Operation) -> bool {
        let home = operation.output.and_then(|it| self.value(it).home);
        match (operation.code, &operation.inputs[..]) {
            (Opcode::MultiEqual | Opcode::Indirect, _) => true,
            (Opcode::Copy, [from]) => home.is_some() && self.value(*from).home == home,
            _ => false,
        }
    }

    /// For each value, whether anything is done with it. Each global has a new one after every call, and few of those are.
    pub fn used_values(&self) -> Vec<bool> {
        let mut is_used = vec![false; self.pcode.values.len()];
        let is_moved = |operation: &Operation, input: u32| {
            self.value(input).home != operation.output.and_then(|it| self.value(it).home)
        };
        let inputs =
            self.pcode.operations.iter().flat_map(|it| it.inputs.iter().map(move |input| (it, *input)));
        let mut pending = Vec::from_iter(
            inputs.filter(|it| !self.is_carrying(it.0) || is_moved(it.0, it.1)).map(|it| it.1),
        );
        while let Some(value) = pending.pop() {
            let is_reloaded = |it: &Operation| {
                it.code == Opcode::Indirect && matches!(self.value(value).home, Some(Home::Image(_)))
            };
            if !std::mem::replace(&mut is_used[value as usize], true) {
                pending.extend(
                    self.definition(value)
                        .filter(|it| !is_reloaded(it))
                        .into_iter()
                        .flat_map(|it| &it.inputs),
                );
            }
        }
        is_used
    }

    /// Whether `next`, which is made from `value`, is what that is the next time around a loop.
    pub fn is_induction(&self, value: u32, next: u32) -> bool {
        let merge = self.definition(self.plain(value)).filter(|it| it.code == Opcode::MultiEqual);
        merge.is_some_and(|it| it.inputs.iter().any(|input| self.plain(*input) == next))
    }

    /// An index without the constant that is added to it last, and that constant.
    pub fn without_offset(&self, index: u32) -> (u32, i64) {
        match self.definition(self.plain(index)).map(|it| (it.code, &it.inputs[..])) {
            Some((Opcode::IntAdd, [rest, by])) if let Some(by @ ..0x1000) = self.value(*by).constant => {
                (*rest, by as i64)
            }
            _ => (index, 0),
        }
    }

    /// What an index is known to be a multiple of.
    pub fn factor(&self, index: u32) -> u32 {
        let factor = match self.definition(self.plain(index)).map(|it| (it.code, &it.inputs[..])) {
            Some((Opcode::IntMult, [_, by])) => self.constant(*by),
            Some((Opcode::IntLeft, [_, by])) => {
                self.constant(*by).and_then(|it| 1_u64.checked_shl(it.try_into().ok()?))
            }
            _ => None,
        };
        factor.and_then(|it| u16::try_from(it).ok()).map_or(1, u32::from).max(1)
    }

    /// The counters of a loop that goes through bytes until one has some value, given a load in it and what that gives.
    pub fn scanned_by(&self, pointer: u32, loaded: u32) -> Vec<u32> {
        let is_compared = |it: &Operation| matches!(it.code, Opcode::IntEqual | Opcode::IntNotEqual);
        let is_merged = |it: &&Operation| it.code == Opcode::MultiEqual;
        let merged = self.uses(loaded).filter(is_merged).filter_map(|it| it.output);
        if self.value(loaded).size > 2
            || !merged.chain([loaded]).flat_map(|it| self.uses(it)).any(is_compared)
        {
            return Vec::new();
        }
        let is_sum = |it: &&Operation| matches!(it.code, Opcode::IntAdd | Opcode::PtrAdd);
        let terms = |value: u32| {
            let value = self.plain(value);
            self.definition(value)
                .filter(is_sum)
                .into_iter()
                .flat_map(|it| &it.inputs)
                .map(|it| self.plain(*it))
                .chain([value])
        };
        let is_counter = |value: &u32| {
            let mut inputs = self.definition(*value).filter(is_merged).into_iter().flat_map(|it| &it.inputs);
            inputs.any(|it| self.plain(*it) != *value && terms(*it).any(|term| term == *value))
        };
        terms(pointer).flat_map(terms).filter(is_counter).collect()
    }

    /// What a direct call reaches, behind any thunks.
    pub fn callee(&self, view: &View, call: &Operation) -> Option<Address> {
        view.through_thunks(Address(
            self.constant(*call.inputs.first().filter(|_| call.code == Opcode::Call)?)?,
        ))
        .last()
    }

    /// The function of the C library that an x86 instruction with `rep` is a call of, in p-code.
    pub fn repeated_at(&self, address: Address) -> Option<&'static str> {
        let mut name = None;
        self.source.tree.as_ref()?.each_expression(&mut |it| match it.kind {
            ExpressionKind::Intrinsic(Intrinsic::Repeated(what), _) if it.address == Some(address) => {
                name = Some(match what {
                    Repeated::Memcpy => "memcpy",
                    Repeated::Memset | Repeated::Fill(_) => "memset",
                    Repeated::Strlen => "strlen",
                    Repeated::Memcmp => "memcmp",
                });
            }
            _ => {}
        });
        name
    }

    /// The line that shows an instruction. For a call, that is where its callee is named, and not where its arguments are set up.
    pub fn line_of(&self, view: &View, address: Address) -> usize {
        let own = self.source.line_of(address);
        let mut calls = self.calls().filter(|it| it.address == address);
        let callee = calls.find_map(|it| self.constant(*it.inputs.first()?)).map(Address);
        let names = callee
            .into_iter()
            .flat_map(|it| view.through_thunks(it))
            .filter_map(|it| self.source.mentions.get(&it));
        names.flatten().map(|it| *it as usize).filter(|it| *it >= own).min().unwrap_or(own)
    }

    pub fn calls(&self) -> impl Iterator<Item = &Operation> {
        self.pcode.operations.iter().filter(|it| it.code.is_call())
    }

    pub fn argument(&self, view: &View, address: Address, number: usize) -> Result<u32> {
        let call = self.calls().find(|call| call.address == address).ok_or_else(|| {
            let name = |call: &Operation| {
                format!(
                    "{} {}",
                    call.address,
                    self.callee(view, call).map_or("(pointer)".into(), |it| view.name(it))
                )
            };
            let all = Vec::from_iter(self.calls().take(30).map(name)).join(", ");
            Error::not_found(format!("no call is at {address}"))
                .hint(format!("the calls in {} are: {all}", self.source.name))
        })?;
        let missing = || {
            Error::not_found(format!(
                "the call at {address} has {} arguments, and {} result that is used",
                call.inputs.len().saturating_sub(1),
                if call.output.is_some() { "a" } else { "no" }
            ))
        };
        if number == 0 { call.output } else { call.inputs.get(number).copied() }.ok_or_else(missing)
    }

    /// An operation as text, such as `v1.7:8 = INT_ADD a1.2:8, 0x10`.
    pub fn text(&self, view: &View, operation: &Operation) -> String {
        let name = |index: &u32| {
            let value = self.value(*index);
            let variable = value.variable.and_then(|it| self.source.variables.get(it as usize));
            match (value.constant, variable) {
                (Some(number), _) => format!("{number:#x}"),
                (None, Some(variable)) => format!("{}.{index}:{}", variable.name, value.size),
                (None, None) => format!("t{index}:{}", value.size),
            }
        };
        let mut inputs: Vec<_> = operation.inputs.iter().map(name).collect();
        if let Some(callee) = self.callee(view, operation) {
            inputs[0] = view.name(callee).into();
        }
        let output = operation.output.map(|it| format!("{} = ", name(&it))).unwrap_or_default();
        format!("{output}{} {}", operation.code.name(), inputs.join(", ")).trim_end().into()
    }
}

pub struct Bodies<'v> {
    pub view: &'v View,
    known: HashMap<Address, Result<Rc<Body>>>,
}

impl<'v> Bodies<'v> {
    pub fn new(view: &'v View) -> Self {
        Self { view, known: HashMap::new() }
    }

    pub fn get(&mut self, entry: Address) -> Result<Rc<Body>> {
        let load = || Body::of(self.view, self.view.resolve_function(&entry.to_string())?).map(Rc::new);
        self.known.entry(entry).or_insert_with(load).clone()
    }

    pub fn callers(&self, entry: Address) -> Result<BTreeSet<Address>> {
        let calls = self
            .view
            .references_to(entry)?
            .into_iter()
            .filter(|it| matches!(it.kind, ReferenceKind::Call | ReferenceKind::Jump));
        Ok(calls
            .filter_map(|it| self.view.program().function_around(it.from))
            .filter(|it| it.thunk_to.is_none())
            .map(|it| it.entry)
            .collect())
    }
}
