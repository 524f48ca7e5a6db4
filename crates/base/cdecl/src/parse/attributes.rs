//! Qualifiers, storage classes, calling conventions and compilers' attributes.

use program::{Qualifiers, Result};

use super::Parser;
use crate::expression::{Meanings, evaluate};
use crate::syntax::Ty;
use crate::tokens::Cursor;

/// These change neither a layout nor how a function is called.
const IGNORED: &[&str] = &[
    "restrict",
    "__restrict",
    "__restrict__",
    "extern",
    "static",
    "inline",
    "__inline",
    "__inline__",
    "__forceinline",
    "register",
    "__extension__",
    "__unaligned",
    "__ptr32",
    "__ptr64",
    "__hidden",
    "__usercall",
    "__userpurge",
    "_Atomic",
    "_Nullable",
    "_Nonnull",
    "_Thread_local",
    "__thread",
];
const CONVENTIONS: &[&str] =
    &["cdecl", "stdcall", "fastcall", "thiscall", "ms_abi", "sysv_abi", "regparm1", "regparm2", "regparm3"];
const STDCALL_MACROS: &[&str] = &["WINAPI", "CALLBACK", "APIENTRY", "NTAPI"];
const MAX_ALIGNMENT: u32 = 1 << 16;

#[derive(Clone, Default)]
pub struct Attributes {
    pub is_typedef: bool,
    pub qualifiers: Qualifiers,
    pub convention: Option<String>,
    pub never_returns: bool,
    pub is_packed: bool,
    pub align: Option<u32>,
    pub is_complex: bool,
    /// From `mode`, which replaces an integer's size.
    pub integer_bytes: Option<u8>,
    pub vector_bytes: Option<u32>,
}

pub fn is_convention(token: &str) -> bool {
    STDCALL_MACROS.contains(&token) || token.strip_prefix("__").is_some_and(|it| CONVENTIONS.contains(&it))
}

pub fn alignment(value: i64) -> Option<u32> {
    u32::try_from(value).ok().filter(|it| it.is_power_of_two() && *it <= MAX_ALIGNMENT)
}

impl<'t> Parser<'_, 't, '_> {
    /// Takes all of them that come next.
    pub(super) fn attributes(&mut self, found: &mut Attributes) -> Result<()> {
        loop {
            match self.cursor.peek() {
                "__attribute__" | "__attribute" | "__declspec" => {
                    self.cursor.next();
                    let inside = self.cursor.group()?;
                    self.attribute_list(&inside, found)?;
                    continue;
                }
                "_Alignas" | "alignas" if self.cursor.ahead(1) == "(" => {
                    self.cursor.next();
                    let inside = self.cursor.group()?;
                    let value = self.number(&inside).or_else(|_| self.measure("_Alignof", &inside))?;
                    found.align = found.align.max(alignment(value));
                    continue;
                }
                "__asm__" | "__asm" => {
                    self.cursor.next();
                    self.cursor.group()?;
                    continue;
                }
                "typedef" => found.is_typedef = true,
                "const" | "__const" | "__const__" => found.qualifiers.is_const = true,
                "volatile" | "__volatile" | "__volatile__" => found.qualifiers.is_volatile = true,
                "_Noreturn" | "__noreturn" => found.never_returns = true,
                "__packed" => found.is_packed = true,
                "_Complex" | "__complex__" => found.is_complex = true,
                word if STDCALL_MACROS.contains(&word) => found.convention = Some("__stdcall".into()),
                word if is_convention(word) => found.convention = Some(word.into()),
                word if IGNORED.contains(&word) => {}
                _ => return Ok(()),
            }
            self.cursor.next();
        }
    }

    fn attribute_list(&mut self, tokens: &[&'t str], found: &mut Attributes) -> Result<()> {
        let mut list = Cursor { text: self.cursor.text, rest: tokens };
        while !list.rest.is_empty() {
            let name = list.next().trim_matches('_');
            let arguments = if name != "(" && list.peek() == "(" { list.group()? } else { Vec::new() };
            match name {
                "noreturn" => found.never_returns = true,
                "packed" => found.is_packed = true,
                "aligned" if arguments.is_empty() => {
                    found.align = Some(self.environment.target().largest_alignment())
                }
                "aligned" | "align" => found.align = found.align.max(alignment(self.number(&arguments)?)),
                "vector_size" => found.vector_bytes = alignment(self.number(&arguments)?),
                "mode" => {
                    found.integer_bytes = match arguments.first().map_or("", |it| it.trim_matches('_')) {
                        "QI" | "byte" => Some(1),
                        "HI" => Some(2),
                        "SI" => Some(4),
                        "DI" => Some(8),
                        "TI" => Some(16),
                        "word" | "pointer" | "unwind_word" => Some(self.environment.target().word()),
                        mode => {
                            return Err(self.cursor.error(format!("the mode `{mode}` is not an integer's")));
                        }
                    }
                }
                "regparm" => {
                    let count = self.number(&arguments)?;
                    found.convention = (1..=3).contains(&count).then(|| format!("__regparm{count}"));
                }
                name if CONVENTIONS.contains(&name) => found.convention = Some(format!("__{name}")),
                _ => {}
            }
        }
        Ok(())
    }

    fn number(&mut self, tokens: &[&'t str]) -> Result<i64> {
        evaluate(&mut Cursor { text: self.cursor.text, rest: tokens }, self)
    }

    /// The base type as the attributes that change one have it. A vector's alignment goes into `attributes`.
    pub(super) fn with_attributes(&mut self, base: &Ty, attributes: &mut Attributes) -> Result<Ty> {
        let mut ty = base.clone();
        if let (Some(bytes), Ty::Named { name, .. }) = (attributes.integer_bytes, base.bare()) {
            let sign = if name.trim_start_matches('_').starts_with('u') { "u" } else { "" };
            ty = Ty::named(format!("{sign}int{}_t", u32::from(bytes) * 8));
        }
        if attributes.is_complex {
            ty = Ty::Array(Box::new(ty), 2);
        }
        if let Some(bytes) = attributes.vector_bytes {
            let (element, _) = self.size_and_alignment(&ty)?;
            ty = Ty::Array(Box::new(ty), bytes / element.max(1));
            attributes.align.get_or_insert(self.environment.target().vector_alignment(bytes));
        }
        Ok(ty)
    }
}
