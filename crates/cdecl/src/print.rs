//! Writes declarations as C, in one spelling, so that equal ones compare equal as text.

use std::fmt::Write;

use program::{Definition, Type};

use crate::syntax::{Argument, Body, Signature, Ty};

impl Ty {
    /// A declaration of `name`, which may be empty.
    pub fn declare(&self, name: &str) -> String {
        match self {
            Self::Named { keyword, name: own, .. } => format!("{keyword} {own} {name}").trim().to_owned(),
            Self::Pointer(inner) if matches!(**inner, Self::Array(..) | Self::Function(_)) => {
                inner.declare(&format!("(*{name})"))
            }
            Self::Pointer(inner) => inner.declare(&format!("*{name}")),
            Self::Array(inner, count) => inner.declare(&format!("{name}[{count}]")),
            Self::Function(signature) => signature.declare(name),
        }
    }
}

fn in_register(name: &str, register: Option<&String>) -> String {
    register.map_or_else(|| name.to_owned(), |register| format!("{name}@<{register}>"))
}

impl Signature {
    pub fn declare(&self, name: &str) -> String {
        let argument = |it: &Argument| it.ty.declare(&in_register(&it.name, it.register.as_ref()));
        let mut list: Vec<_> =
            self.arguments.iter().map(argument).chain(self.variadic.then(|| "...".into())).collect();
        list.extend(list.is_empty().then(|| "void".into()));
        let convention = self.convention.as_ref().map(|it| format!("{it} ")).unwrap_or_default();
        let name = in_register(name, self.result_register.as_ref());
        self.result.declare(&format!("{convention}{name}({})", list.join(", ")))
    }
}

impl Body {
    pub fn define(&self, name: &str) -> String {
        match self {
            Self::Alias(ty) => format!("typedef {};", ty.declare(name)),
            Self::Enum { base, values } => {
                let base = base.as_ref().map(|ty| format!(" : {}", ty.declare(""))).unwrap_or_default();
                let lines: String =
                    values.iter().map(|(name, value)| format!("  {name} = {},\n", number(*value))).collect();
                format!("enum {name}{base} {{\n{lines}}};")
            }
            Self::Record { is_union, members, pack, align } => {
                let mut text = format!("{} {name} {{\n", if *is_union { "union" } else { "struct" });
                for member in members {
                    let bits = member.bits.map(|bits| format!(" : {bits}")).unwrap_or_default();
                    writeln!(text, "  {}{bits};", member.ty.declare(&member.name)).ok();
                }
                let align =
                    align.map(|align| format!(" __attribute__((aligned({align})))")).unwrap_or_default();
                match pack {
                    Some(pack) => format!("#pragma pack(push, {pack})\n{text}}}{align};\n#pragma pack(pop)"),
                    None => format!("{text}}}{align};"),
                }
            }
        }
    }
}

fn number(value: i64) -> String {
    if value < 256 { value.to_string() } else { format!("{value:#x}") }
}

/// A declaration of `name`, with types spelled as the decompiler spells them.
pub fn declare(ty: &Type, name: &str) -> String {
    let base = match ty {
        Type::Pointer(inner) if matches!(**inner, Type::Array(..)) => {
            return declare(inner, &format!("(*{name})"));
        }
        Type::Pointer(inner) => return declare(inner, &format!("*{name}")),
        Type::Array(inner, count) => return declare(inner, &format!("{name}[{count}]")),
        Type::Unknown(size @ (1 | 2 | 4 | 8)) => format!("uint{}_t", size * 8),
        Type::Unknown(size) => return format!("uint8_t {name}[{size}]"),
        Type::Void => "void".into(),
        Type::Bool => "bool".into(),
        Type::Code => "code".into(),
        Type::Char(1) => "char".into(),
        Type::Char(size) => format!("char{}_t", u32::from(*size) * 8),
        Type::Signed(size) => format!("int{}_t", u32::from(*size) * 8),
        Type::Unsigned(size) => format!("uint{}_t", u32::from(*size) * 8),
        Type::Float(4) => "float".into(),
        Type::Float(8) => "double".into(),
        Type::Float(_) => "long double".into(),
        Type::Record(name) | Type::Enum(name, _) | Type::Typedef(name, _) => name.clone(),
    };
    format!("{base} {name}").trim_end().to_owned()
}

pub fn define_alias(name: &str, ty: &Type) -> String {
    format!("typedef {};", declare(ty, name))
}

/// A definition that has exactly this layout. `measure` gives a type's size and alignment.
pub fn define(name: &str, definition: &Definition, measure: &dyn Fn(&Type) -> (u32, u32)) -> String {
    let (size, is_union, fields) = match definition {
        Definition::Record { size, is_union, fields } => (*size, *is_union, fields),
        Definition::Enum { size, signed, values } => {
            let shift = 64 - 8 * u32::from(*size).clamp(1, 8);
            let value = |value: u64| if *signed { (value << shift) as i64 >> shift } else { value as i64 };
            let values = values.iter().map(|(name, number)| (name.clone(), value(*number))).collect();
            let base = declare(&if *signed { Type::Signed(*size) } else { Type::Unsigned(*size) }, "");
            let base = (*size != 4).then_some(Ty::Named { keyword: "", name: base, offset: 0 });
            return Body::Enum { base, values }.define(name);
        }
    };
    let is_packed = fields.iter().any(|field| (field.offset | size) % measure(&field.ty).1 != 0);
    let (mut lines, mut end, mut widest) = (String::new(), 0_u32, 1);
    let pad = |from: u32, to: u32| format!("  uint8_t gap_{from:x}[{}];\n", to - from);
    for field in fields {
        let (bytes, alignment) = measure(&field.ty);
        let alignment = if is_packed { 1 } else { alignment };
        if (field.offset < end && !is_union) || bytes == 0 {
            continue;
        }
        if !is_union && field.offset > end.next_multiple_of(alignment) {
            lines += &pad(end, field.offset);
        }
        writeln!(lines, "  {}; // {:#x}", declare(&field.ty, &field.name), field.offset).ok();
        (end, widest) = (end.max(field.offset.saturating_add(bytes)).min(size), widest.max(alignment));
    }
    if size > end.next_multiple_of(widest) {
        lines += &pad(if is_union { 0 } else { end }, size);
    }
    let attribute = if is_packed { " __attribute__((packed))" } else { "" };
    format!("{} {name} {{\n{lines}}}{attribute};", if is_union { "union" } else { "struct" })
}
