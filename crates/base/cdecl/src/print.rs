//! Writes declarations as C, in one spelling, so that equal ones compare equal as text.

use std::fmt::Write;

use program::Qualifiers;

use crate::syntax::{Argument, Body, Member, Signature, Ty};

impl Ty {
    /// A declaration of `name`, which may be empty.
    pub fn declare(&self, name: &str) -> String {
        match self {
            Self::Named { keyword, name: own, .. } => format!("{keyword} {own} {name}").trim().to_owned(),
            Self::Pointer(to) => match &**to {
                Self::Function(signature) => {
                    let convention = signature.convention_and_space();
                    signature.declare_around(&format!("({convention}*{name})"))
                }
                Self::Array(..) => to.declare(&format!("(*{name})")),
                _ => to.declare(&format!("*{name}")),
            },
            Self::Array(of, count) => of.declare(&format!("{name}[{count}]")),
            Self::Function(signature) => signature.declare(name),
            Self::Qualified(qualifiers, inner) => match &**inner {
                Self::Pointer(_) => inner.declare(format!("{} {name}", words(*qualifiers)).trim_end()),
                _ => format!("{} {}", words(*qualifiers), inner.declare(name)),
            },
        }
    }
}

fn words(Qualifiers { is_const, is_volatile }: Qualifiers) -> &'static str {
    match (is_const, is_volatile) {
        (true, true) => "const volatile",
        (true, false) => "const",
        (false, _) => "volatile",
    }
}

fn in_register(name: &str, register: Option<&String>) -> String {
    register.map_or_else(|| name.to_owned(), |register| format!("{name}@<{register}>"))
}

impl Signature {
    pub fn declare(&self, name: &str) -> String {
        self.declare_around(
            &(self.convention_and_space() + &in_register(name, self.result_register.as_ref())),
        )
    }

    fn convention_and_space(&self) -> String {
        self.convention.as_ref().map(|it| format!("{it} ")).unwrap_or_default()
    }

    fn declare_around(&self, declarator: &str) -> String {
        let argument = |it: &Argument| it.ty.declare(&in_register(&it.name, it.register.as_ref()));
        let mut list = Vec::from_iter(self.arguments.iter().map(argument));
        if self.variadic {
            list.push("...".into());
        } else if list.is_empty() {
            list.push("void".into());
        }
        self.result.declare(&format!("{declarator}({})", list.join(", ")))
    }
}

pub(crate) fn attributes(is_packed: bool, align: Option<u32>) -> String {
    match (is_packed, align) {
        (true, Some(align)) => format!(" __attribute__((packed, aligned({align})))"),
        (true, None) => " __attribute__((packed))".into(),
        (false, Some(align)) => format!(" __attribute__((aligned({align})))"),
        (false, None) => String::new(),
    }
}

impl Member {
    pub(crate) fn declare(&self) -> String {
        let bits = self.bits.map(|bits| format!(" : {bits}")).unwrap_or_default();
        format!("{}{bits}{};", self.ty.declare(&self.name), attributes(self.is_packed, self.align))
    }
}

/// How a structure that is known only by name is stored.
pub fn declare_incomplete(name: &str) -> String {
    format!("struct {name};")
}

impl Body {
    pub fn define(&self, name: &str) -> String {
        match self {
            Self::Incomplete => declare_incomplete(name),
            Self::Alias(ty, align) => format!("typedef {}{};", ty.declare(name), attributes(false, *align)),
            Self::Enum { base, values } => {
                let base = base.as_ref().map(|ty| format!(" : {}", ty.declare(""))).unwrap_or_default();
                let lines: String =
                    values.iter().map(|(name, value)| format!("  {name} = {},\n", number(*value))).collect();
                format!("enum {name}{base} {{\n{lines}}};")
            }
            Self::Record { is_union, members, pack, align } => {
                let mut text = format!("{} {name} {{\n", if *is_union { "union" } else { "struct" });
                for member in members {
                    writeln!(text, "  {}", member.declare()).ok();
                }
                let align = attributes(false, *align);
                match pack {
                    Some(pack) => format!("#pragma pack(push, {pack})\n{text}}}{align};\n#pragma pack(pop)"),
                    None => format!("{text}}}{align};"),
                }
            }
        }
    }
}

/// An enumerator's value.
pub fn number(value: i64) -> String {
    if value < 256 { value.to_string() } else { format!("{value:#x}") }
}
