//! Proposes a structure from the offsets at which a pointer is read and written.

use std::collections::{BTreeMap, HashSet};
use std::fmt::{self, Write};

use engine::View;
use program::ssa::Opcode;
use program::text::count;
use program::{Address, Error, Function, Result, Type};
use schemars::JsonSchema;
use serde::Serialize;

use crate::body::Bodies;

const MAX_OFFSET: u64 = 1 << 20;
const MAX_FUNCTIONS: usize = 64;
const EVIDENCE: usize = 4;

#[derive(Default, Serialize, JsonSchema)]
struct Field {
    offset: u64,
    size: u32,
    #[serde(rename = "type", serialize_with = "type_name")]
    #[schemars(with = "String")]
    ty: Option<Type>,
    reads: usize,
    writes: usize,
    /// Some of the instructions that use it.
    used_at: Vec<Address>,
}

#[derive(Serialize, JsonSchema)]
pub struct Proposed {
    declaration: String,
    fields: Vec<Field>,
    /// The declaration, with how each field is used beside it.
    #[serde(skip)]
    commented: String,
}

/// `pointer` is a variable of the function, and `most_calls` how many calls it is followed into.
pub fn propose(
    view: &View,
    function: &Function,
    pointer: &str,
    name: &str,
    most_calls: usize,
) -> Result<Proposed> {
    let (variable, _) = view.find_variable(function, pointer)?;
    let mut bodies = Bodies::new(view);
    let body = bodies.get(function.entry)?;
    let starts = Some(body.parameter_values(variable))
        .filter(|it| !it.is_empty())
        .unwrap_or_else(|| body.values_of(variable));
    let mut queue: Vec<_> = starts.into_iter().map(|value| (body.clone(), value, 0_u64, 0)).collect();
    let (mut seen, mut entered, mut fields) =
        (HashSet::new(), HashSet::new(), BTreeMap::<(u64, u32), Field>::new());
    while let Some((body, value, offset, depth)) = queue.pop() {
        if offset >= MAX_OFFSET || !seen.insert((body.source.entry, value)) {
            continue;
        }
        for operation in body.uses(value) {
            let number = |slot: usize| operation.inputs.get(slot).and_then(|it| body.value(*it).constant);
            let is_first = operation.inputs.first() == Some(&value);
            let step = match operation.code {
                Opcode::Copy | Opcode::Cast | Opcode::Indirect => Some(0),
                // A pointer that a loop moves on is at no one offset.
                Opcode::MultiEqual => (offset == 0).then_some(0),
                Opcode::IntAdd | Opcode::PtrSub if is_first => number(1),
                Opcode::PtrSub if body.value(value).constant.is_some() => Some(0),
                Opcode::PtrAdd if is_first => {
                    number(1).zip(number(2)).map(|(index, size)| index.wrapping_mul(size))
                }
                Opcode::Load | Opcode::Store if is_first => {
                    let Some(accessed) =
                        operation.output.or(operation.inputs.get(1).copied()).map(|it| body.value(it))
                    else {
                        continue;
                    };
                    let field = fields.entry((offset, accessed.size)).or_insert(Field {
                        offset,
                        size: accessed.size,
                        ..Field::default()
                    });
                    *if operation.output.is_some() { &mut field.reads } else { &mut field.writes } += 1;
                    field.used_at.extend((field.used_at.len() < EVIDENCE).then_some(operation.address));
                    if accessed.ty.as_ref().map(telling) > field.ty.as_ref().map(telling) {
                        field.ty.clone_from(&accessed.ty);
                    }
                    None
                }
                Opcode::Call if depth < most_calls && entered.len() < MAX_FUNCTIONS => {
                    let callee =
                        body.callee(view, operation).filter(|it| view.facts().function(*it).is_some());
                    let slot = operation.inputs.iter().skip(1).position(|input| *input == value);
                    if let Some((callee, slot)) = callee.and_then(|it| bodies.get(it).ok()).zip(slot) {
                        entered.insert(callee.source.entry);
                        queue.splice(
                            ..0,
                            callee
                                .parameter_values(slot)
                                .into_iter()
                                .map(|it| (callee.clone(), it, offset, depth + 1)),
                        );
                    }
                    None
                }
                _ => None,
            };
            let mask = u64::MAX >> (64 - 8 * body.value(value).size.clamp(1, 8));
            queue.extend(
                step.zip(operation.output)
                    .map(|(step, output)| (body.clone(), output, offset.wrapping_add(step) & mask, depth)),
            );
        }
    }
    if fields.is_empty() {
        return Err(Error::not_found(format!("nothing is read or written through `{pointer}`"))
            .hint("raise `depth`, or `trace` it forward"));
    }
    let fields = without_overlaps(fields.into_values().collect());
    let name = engine::sanitised(name);
    let uses = |field: &Field| {
        format!(
            " // {}, {}, as at {}",
            count(field.reads, "read"),
            count(field.writes, "write"),
            field.used_at[0]
        )
    };
    Ok(Proposed {
        declaration: declaration(&name, &fields, |_| String::new()),
        commented: declaration(&name, &fields, uses),
        fields,
    })
}

/// How much a type says: an unsigned number is what the decompiler calls one that it knows nothing about.
fn telling(ty: &Type) -> u8 {
    match ty {
        Type::Unknown(_) | Type::Unsigned(_) | Type::Array(..) => 1,
        Type::Signed(_) => 2,
        Type::Pointer(to) if matches!(**to, Type::Array(..)) => 1,
        Type::Pointer(_) if matches!(ty.layers().last(), Some(Type::Unknown(_) | Type::Unsigned(_))) => 4,
        Type::Pointer(_) => 5,
        _ => 3,
    }
}

fn type_name<S: serde::Serializer>(ty: &Option<Type>, to: S) -> std::result::Result<S::Ok, S::Error> {
    to.serialize_str(&ty.as_ref().map(render::type_name).unwrap_or_default())
}

/// Wide accesses are usually copies of several fields, so they go first. Of the others, the busier stays.
fn without_overlaps(mut fields: Vec<Field>) -> Vec<Field> {
    fields.sort_by_key(|field| {
        (field.size > 8, field.reads == 0, std::cmp::Reverse(field.reads + field.writes), field.size)
    });
    let mut kept: Vec<Field> = Vec::new();
    for field in fields {
        let end = |it: &Field| it.offset + u64::from(it.size);
        if kept.iter().all(|other| end(other) <= field.offset || end(&field) <= other.offset) {
            kept.push(field);
        }
    }
    kept.sort_by_key(|field| field.offset);
    kept
}

fn declaration(name: &str, fields: &[Field], comment: impl Fn(&Field) -> String) -> String {
    let (mut text, mut end) = (format!("struct {name} {{\n"), 0);
    for field @ Field { offset, size, ty, .. } in fields {
        if *offset > end {
            writeln!(text, "  uint8_t gap_{end:x}[{}];", offset - end).ok();
        }
        let plain = ty.clone().filter(|it| matches!(size, 1 | 2 | 4 | 8) && !matches!(it, Type::Array(..)));
        let ty = plain.unwrap_or_else(|| Type::Unsigned(1).array(*size));
        writeln!(text, "  {};{}", cdecl::declare(&ty, &format!("field_{offset:x}")), comment(field)).ok();
        end = offset + u64::from(*size);
    }
    let is_packed = fields
        .iter()
        .any(|field| matches!(field.size, 2 | 4 | 8) && field.offset % u64::from(field.size) != 0);
    text + if is_packed { "} __attribute__((packed));" } else { "};" }
}

impl fmt::Display for Proposed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.commented)
    }
}
