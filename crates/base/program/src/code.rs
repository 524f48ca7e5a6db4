//! Decompiled and disassembled code with its names left open. Names are filled in when the text is
//! shown, so a rename or a comment never needs the decompiler again.

use std::borrow::Cow;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Address, Span, Type, Warning, syntax};

/// What a name in the text stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Referent {
    Global(Address),
    /// The same, without its class's name.
    Member(Address),
    /// An index into [`Decompiled::variables`].
    Variable(u32),
}

/// One line of text, and the byte positions at which names go into it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Linked {
    pub text: String,
    pub names: Vec<(u32, Referent)>,
}

impl Linked {
    pub fn push_name(&mut self, referent: Referent) {
        self.names.push((self.text.len() as u32, referent));
    }

    /// Its stretches of text, and between them its names, which have no text. A position that is not in the text is
    /// passed over.
    pub fn pieces(&self) -> impl Iterator<Item = (&str, Option<Referent>)> {
        let names = self.names.iter().map(|&(position, referent)| (position as usize, Some(referent)));
        let mut done = 0;
        names.chain([(self.text.len(), None)]).flat_map(move |(position, referent)| {
            let before = self.text.get(done..position).inspect(|_| done = position);
            before.map(|it| [(it, None), ("", referent)]).into_iter().flatten()
        })
    }

    /// The line with its names filled in.
    pub fn fill<'a>(&self, mut name: impl FnMut(Referent) -> Cow<'a, str>) -> String {
        let mut line = String::with_capacity(self.text.len() + 12 * self.names.len());
        for (text, referent) in self.pieces() {
            line += referent.map(&mut name).as_deref().unwrap_or(text);
        }
        line
    }
}

/// A variable's storage and the place that first defines it, such as `rdi@entry`, `eax@+0x1c` or
/// `stack-0x28`. Places count from the function's entry. These are stored, so the form is fixed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct VariableId(pub String);

impl fmt::Display for VariableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    pub id: VariableId,
    /// The ids that it would have by each of its other definitions.
    pub aliases: Vec<VariableId>,
    /// The name it has until someone gives it one.
    pub name: String,
    /// One of managed code is a record, known by its name.
    pub ty: Type,
    pub size: u32,
    pub is_parameter: bool,
}

impl Variable {
    /// Which variable each of the stored ids means. A new type can change which definition is a
    /// variable's first, so an id that none has any more means the one with that definition.
    pub fn locate(variables: &[Self], ids: &[&str]) -> Vec<Option<usize>> {
        let mut found: Vec<_> = ids.iter().map(|id| variables.iter().position(|it| it.id.0 == *id)).collect();
        for (index, id) in ids.iter().enumerate() {
            let site = id.split('.').next().unwrap_or_default();
            let has_it = |other: &usize| {
                variables[*other].aliases.iter().any(|alias| alias.0 == site)
                    && !found.contains(&Some(*other))
            };
            found[index] = found[index].or_else(|| (0..variables.len()).find(has_it));
        }
        found
    }
}

/// A function as text, with its names left open.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    pub lines: Vec<Linked>,
    /// For each instruction that shows in the text, the first line it shows in. Sorted by address.
    pub anchors: Vec<(Address, u32)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Code {
    C(Box<syntax::Function>),
    /// Managed code has constructs that C lacks, and is printed by its worker.
    Pseudo {
        listing: Listing,
        /// It has comments of the decompiler's own, such as the strings that calls decode.
        has_remarks: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decompiled {
    pub code: Code,
    /// The parameters come first.
    pub variables: Vec<Variable>,
    /// The type as which each global without one of its own is first used.
    pub globals: Vec<(Address, Type)>,
    pub warnings: Vec<Warning>,
    /// The bytes that it was made from, so that a patch elsewhere leaves it standing. Empty for managed code.
    pub reads: Vec<crate::Span>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instruction {
    pub address: Address,
    pub bytes: Vec<u8>,
    pub text: String,
    /// The addresses that it calls, reads, writes or takes.
    pub mentions: Vec<Address>,
}

impl Instruction {
    pub fn span(&self) -> Span {
        Span::new(self.address, self.bytes.len() as u64)
    }
}

impl VariableId {
    /// From the stack pointer at entry, if it is on the stack.
    pub fn stack_offset(&self) -> Option<i32> {
        let site = self.0.split('.').next()?;
        let (sign, digits) = site.strip_prefix("stack")?.split_once("0x")?;
        i32::from_str_radix(&format!("{sign}{digits}"), 16).ok()
    }

    pub fn register_at_entry(&self) -> Option<&str> {
        self.0.strip_suffix("@entry")
    }

    /// How far from the entry the instruction is that first defines it, if it is in a register.
    pub fn distance(&self) -> Option<i64> {
        let (_, place) = self.0.split('.').next()?.split_once('@')?;
        let (sign, digits) = place.split_once("0x")?;
        i64::from_str_radix(&format!("{sign}{digits}"), 16).ok()
    }

    /// Whether it is somewhere that a parameter can be.
    pub fn is_parameter(&self) -> bool {
        self.register_at_entry().is_some() || self.stack_offset().is_some_and(|offset| offset >= 0)
    }
}
