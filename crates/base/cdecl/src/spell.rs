//! From types that have been laid out back to C, spelled as the decompiler spells them.

use std::fmt::Write;

use program::{Definition, Field, Type};

use crate::layout::{Layout, Shape};
use crate::print::attributes;
use crate::syntax::{Argument, Body, Member, Signature, Ty};
use crate::{Outside, Scope};

/// `needs_tag` says whether a record's name is no type by itself.
fn spell(ty: &Type, needs_tag: &dyn Fn(&str) -> bool) -> Ty {
    let inner = |ty: &Type| Box::new(spell(ty, needs_tag));
    let bits = |size: &u8| u32::from(*size) * 8;
    match ty {
        Type::Pointer(to) => Ty::Pointer(inner(to)),
        Type::Array(of, count) => Ty::Array(inner(of), *count),
        Type::Qualified(qualifiers, ty) => Ty::Qualified(*qualifiers, inner(ty)),
        Type::Aligned(_, ty) => *inner(ty),
        Type::Function(function) => {
            let argument = |ty| Argument { name: String::new(), ty: *inner(ty), register: None };
            Ty::Function(Box::new(Signature {
                result: *inner(&function.result),
                result_register: None,
                arguments: function.parameters.iter().map(argument).collect(),
                variadic: function.variadic,
                convention: function.convention.clone(),
                never_returns: false,
            }))
        }
        Type::Unknown(size @ (1 | 2 | 4 | 8)) => Ty::named(format!("uint{}_t", size * 8)),
        Type::Unknown(size) => bytes(*size),
        Type::Void => Ty::named("void"),
        Type::Bool => Ty::named("bool"),
        Type::Code => Ty::named("code"),
        Type::Char(1) => Ty::named("char"),
        Type::Char(size) => Ty::named(format!("char{}_t", bits(size))),
        Type::Signed(size) => Ty::named(format!("int{}_t", bits(size))),
        Type::Unsigned(size) => Ty::named(format!("uint{}_t", bits(size))),
        Type::Float(2) => Ty::named("_Float16"),
        Type::Float(4) => Ty::named("float"),
        Type::Float(8) => Ty::named("double"),
        Type::Float(_) => Ty::named("long double"),
        Type::Record(name) if needs_tag(name) => {
            Ty::Named { keyword: "struct", name: name.clone(), offset: 0 }
        }
        Type::Record(name) | Type::Enum(name, _) | Type::Typedef(name, _) => Ty::named(name),
    }
}

fn bytes(count: u32) -> Ty {
    Ty::Array(Box::new(Ty::named("uint8_t")), count)
}

/// A declaration of `name`, which may be empty.
pub fn declare(ty: &Type, name: &str) -> String {
    spell(ty, &|_| false).declare(name)
}

pub fn define_alias(name: &str, ty: &Type) -> String {
    let align = if let Type::Aligned(align, _) = ty { Some(*align) } else { None };
    Body::Alias(spell(ty, &|_| false), align).define(name)
}

/// Members that give a record its layout, each with the field that it is, unless it is padding.
struct Members<'f> {
    all: Vec<(Member, Option<&'f Field>)>,
    layout: Layout,
}

impl Members<'_> {
    /// Fills the bits up to this one: whole bytes with an array, and the others with bit fields that have no name.
    fn pad_to(&mut self, bit: u64) {
        while self.layout.next_bit < bit {
            let start = self.layout.next_bit;
            let (member, size) = if start.is_multiple_of(8) && bit - start >= 8 {
                let count = ((bit - start) / 8) as u32;
                (Member::new(format!("gap_{:x}", start / 8), bytes(count)), count)
            } else {
                let width = (bit - start).min(8 - start % 8) as u32;
                (Member { bits: Some(width), ..Member::new("", Ty::named("uint8_t")) }, 1)
            };
            let has_name = member.bits.is_none();
            self.layout.place(Shape {
                size,
                alignment: 1,
                bits: member.bits,
                align: None,
                is_packed: false,
                has_name,
            });
            self.all.push((member, None));
        }
    }
}

impl<O: Outside> Scope<O> {
    /// C for exactly this layout, with each member's offset in a comment. It is packed only where it has to be.
    pub fn define(&self, name: &str, definition: &Definition) -> String {
        let (size, alignment, is_union, fields) = match definition {
            Definition::Record { size, alignment, is_union, fields } => {
                (*size, *alignment, *is_union, fields)
            }
            Definition::Enum { size, signed, values } => return define_enum(name, *size, *signed, values),
        };
        let attempt = |pack: Option<u32>| {
            let (mut members, is_exact) =
                self.members(Layout::new(self.target, is_union, pack, None), is_union, fields);
            let natural = members.layout.alignment;
            let align = alignment.filter(|it| *it > natural && size.is_multiple_of(*it));
            members.layout.alignment = align.unwrap_or(natural);
            if members.layout.size() < size.into() {
                if is_union {
                    members.layout.next_bit = 0;
                }
                members.pad_to(u64::from(size) * 8);
            }
            let fits = is_exact && members.layout.size() == u64::from(size);
            (members.all, attributes(pack.is_some(), align), fits)
        };
        let (members, attributes) = match attempt(None) {
            (members, attributes, true) => (members, attributes),
            _ => {
                let (members, attributes, _) = attempt(Some(1));
                (members, attributes)
            }
        };
        let mut text = format!("{} {name} {{\n", if is_union { "union" } else { "struct" });
        for (member, field) in members {
            let offset = field.map(|it| format!(" // {:#x}", it.offset)).unwrap_or_default();
            writeln!(text, "  {}{offset}", member.declare()).ok();
        }
        format!("{text}}}{attributes};")
    }

    /// Also says whether each field has landed at its place. One that overlaps an earlier one is left out.
    fn members<'f>(&self, layout: Layout, is_union: bool, fields: &'f [Field]) -> (Members<'f>, bool) {
        let mut members = Members { all: Vec::new(), layout };
        let mut is_exact = true;
        let mut taken = 0;
        for field in fields {
            let Ok((size, alignment)) = self.measure(&field.ty) else { continue };
            let (start, bits) = (field.first_bit(), field.bits.map(|it| u32::from(it.width)));
            if start < taken && !is_union {
                continue;
            }
            taken = start + bits.map_or(u64::from(size) * 8, u64::from);
            let shape = Shape { size, alignment, bits, align: None, is_packed: false, has_name: true };
            let mut trial = members.layout;
            if trial.place(shape) < start && !is_union {
                members.pad_to(start);
            }
            is_exact &= members.layout.place(shape) == start;
            let ty = spell(&field.ty, &|name| self.by_name(name).is_none());
            members.all.push((Member { bits, ..Member::new(&field.name, ty) }, Some(field)));
        }
        (members, is_exact)
    }
}

fn define_enum(name: &str, size: u8, signed: bool, values: &[(String, u64)]) -> String {
    let shift = 64 - 8 * u32::from(size).clamp(1, 8);
    let value = |value: u64| if signed { (value << shift) as i64 >> shift } else { value as i64 };
    let values = values.iter().map(|(name, number)| (name.clone(), value(*number))).collect();
    let base = if signed { Type::Signed(size) } else { Type::Unsigned(size) };
    Body::Enum { base: (size != 4).then(|| spell(&base, &|_| false)), values }.define(name)
}
