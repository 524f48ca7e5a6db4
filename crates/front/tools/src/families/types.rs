//! The types that a program has, and the stack frames of its functions.

use std::fmt;

use program::inspection::{Member, TypeOrigin};
use program::{Address, Entity, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::{List, Target};
use crate::page::{Item, Page};
use crate::{Context, Effect, Tool};

pub fn tools() -> Vec<Tool> {
    let types_are = "List the types with their definitions: declared, from debug information, inferred (struct_ADDRESS) and \
        built in. annotate renames an inferred one, or its member as TYPE.MEMBER.";
    let frame_is =
        "List a function's variables on the stack, by their offsets from the stack pointer at its entry.";
    vec![
        Tool::new("list_types", Effect::Read, types, types_are).command(
            "types",
            &[],
            &["/bin/ls --filter struct_"],
        ),
        Tool::new("stack_frame", Effect::Read, frame, frame_is).command(
            "frame",
            &["target"],
            &["/bin/ls main"],
        ),
    ]
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum TypeSource {
    User,
    Agent,
    Debug,
    Inferred,
    BuiltIn,
}

#[derive(Serialize, JsonSchema)]
struct TypeItem {
    name: String,
    size: u32,
    origin: TypeSource,
    /// In C. It is empty for a structure that is known only by its name.
    definition: String,
    /// `struct`, `union`, `enum` or `typedef`.
    keyword: &'static str,
    members: Vec<MemberItem>,
}

#[derive(Serialize, JsonSchema)]
struct MemberItem {
    name: String,
    /// In hex. For an enumerator, its value.
    offset: String,
    size: u32,
    #[serde(rename = "type")]
    type_name: String,
    /// Of a bit field.
    bits: Option<u8>,
    /// It only fills a stretch of which nothing is known.
    is_gap: bool,
}

fn types(context: &Context, input: List) -> Result<Page<TypeItem>> {
    let view = context.view(&input.of.binary)?;
    let items = view.definitions(view.all_type_names()?, false)?.into_iter().map(|it| {
        let origin = match it.origin {
            TypeOrigin::Given if view.knowledge().agent(&Entity::of_type(it.name.as_str())).is_some() => {
                TypeSource::Agent
            }
            TypeOrigin::Given => TypeSource::User,
            TypeOrigin::Debug => TypeSource::Debug,
            TypeOrigin::Inferred => TypeSource::Inferred,
            TypeOrigin::BuiltIn => TypeSource::BuiltIn,
        };
        let member = |it: Member| MemberItem {
            offset: format!("{:#x}", it.offset),
            size: it.size,
            type_name: render::type_name(&it.ty),
            bits: it.bits.map(|it| it.width),
            is_gap: program::inferred::is_gap(&it.name, &it.ty),
            name: it.name,
        };
        let members = it.members.into_iter().map(member).collect();
        TypeItem {
            name: it.name,
            size: it.size,
            origin,
            definition: it.text,
            keyword: it.keyword.text(),
            members,
        }
    });
    input.paging.page(context.reader, "name, size, origin: definition", items)
}

impl Item for TypeItem {
    fn texts(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()].into_iter()
    }
}

impl fmt::Display for TypeItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = serde_json::to_value(self.origin).unwrap_or_default();
        let definition = Vec::from_iter(self.definition.split_whitespace()).join(" ");
        write!(
            f,
            "{} {} {}: {}",
            self.name,
            self.size,
            origin.as_str().unwrap_or_default(),
            program::text::one_line(&definition)
        )
    }
}

#[derive(Serialize, JsonSchema)]
struct StackFrame {
    address: Address,
    name: String,
    /// From the lowest.
    variables: Vec<FrameItem>,
}

#[derive(Serialize, JsonSchema)]
struct FrameItem {
    id: program::VariableId,
    /// From the stack pointer at entry.
    offset: i32,
    size: u32,
    name: String,
    #[serde(rename = "type")]
    ty: String,
    is_parameter: bool,
}

fn frame(context: &Context, input: Target) -> Result<StackFrame> {
    let view = context.view(&input.of.binary)?;
    view.require_native("a stack frame")?;
    let function = view.resolve_function(&input.target)?;
    let item = |it: program::Variable| {
        let ty = cdecl::declare(&it.ty, "");
        Some(FrameItem {
            offset: it.id.stack_offset()?,
            id: it.id,
            size: it.size,
            name: it.name,
            ty,
            is_parameter: it.is_parameter,
        })
    };
    let mut variables = Vec::from_iter(view.variables(function)?.into_iter().filter_map(item));
    variables.sort_by_key(|it| it.offset);
    Ok(StackFrame { address: function.entry, name: view.name(function.entry).into_owned(), variables })
}

impl fmt::Display for StackFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = if self.variables.is_empty() {
            "no variable is on the stack"
        } else {
            "offset, size, name, type"
        };
        write!(f, "{} {}: {heading}", self.address, self.name)?;
        for FrameItem { offset, size, name, ty, is_parameter, .. } in &self.variables {
            let (sign, role) =
                (if *offset < 0 { '-' } else { '+' }, if *is_parameter { " (parameter)" } else { "" });
            write!(f, "\n{sign}{:<#6x} {size:>5} {name} {ty}{role}", offset.unsigned_abs())?;
        }
        Ok(())
    }
}
