//! A function's C and instructions together, for a program that shows them.

use std::collections::BTreeMap;
use std::fmt;

use engine::{Meaning, Piece, View};
use program::{Address, Error, Function, Kind, Result, Variable, VariableId, Warning};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Elsewhere, Target, bare};
use crate::{Context, Effect, Tool};

pub fn tools() -> Vec<Tool> {
    let description = "Show a function's C and instructions together: which line each instruction belongs to, and what each \
        name stands for. For a managed class, its methods. For data, only its name, type and comment.";
    vec![Tool::new("code_listing", Effect::Read, listing, description)]
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    /// What the target means.
    address: Address,
    /// The entry of the function that it is in.
    function: Option<Address>,
    /// This and the next two are the function's, if there is one.
    name: String,
    #[serde(rename = "type")]
    type_name: Option<String>,
    comment: Option<String>,
    /// The string that it is in.
    string: Option<String>,
    /// Where an import is defined.
    provider: Option<Elsewhere>,
    #[serde(flatten)]
    code: Code,
}

#[derive(Default, Serialize, JsonSchema)]
struct Code {
    lines: Vec<Vec<Part>>,
    instructions: Vec<InstructionItem>,
    warnings: Vec<Warning>,
    /// The numbers of the lines that are those warnings.
    warning_lines: Vec<u32>,
    /// Why there are no lines.
    decompile_error: Option<Error>,
}

#[derive(Default, Serialize, JsonSchema)]
struct Part {
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    variable: Option<VariableId>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    type_name: Option<String>,
    /// As TYPE.MEMBER.
    #[serde(skip_serializing_if = "Option::is_none")]
    member: Option<String>,
    /// It is the name of a structure, a union or an enum.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(default)]
    is_type: bool,
}

#[derive(Serialize, JsonSchema)]
struct InstructionItem {
    address: Address,
    bytes: String,
    text: String,
    /// From zero. One that leaves no trace in the C goes with the next that does.
    line: Option<usize>,
    /// The further lines that show it: those of a block that was copied, and its label.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    other_lines: Vec<usize>,
    mentions: Vec<Part>,
    comment: Option<String>,
}

fn part((text, meaning): Piece, variables: &[Variable]) -> Part {
    let mut part = Part::default();
    match meaning {
        Some(Meaning::Place(address)) => part.address = Some(address),
        Some(Meaning::Variable(index)) => {
            let variable = variables.get(index as usize);
            part.variable = variable.map(|it| it.id.clone());
            part.type_name = variable.map(|it| render::type_name(&it.ty));
        }
        Some(Meaning::Member(record)) => part.member = Some(format!("{record}.{text}")),
        Some(Meaning::Type(_)) => part.is_type = true,
        None => {}
    }
    Part { text, ..part }
}

/// Also returns its heading.
fn code(view: &View, function: &Function) -> Result<(Code, Option<String>)> {
    let (mut code, decompiled) = (Code::default(), view.decompile_in_pieces(function));
    let mut shown = BTreeMap::new();
    let source = match decompiled {
        Ok((source, pieces)) => {
            (code.warning_lines, shown) = (source.warning_lines.clone(), pieces.shown);
            let line =
                |pieces: Vec<Piece>| pieces.into_iter().map(|it| part(it, &source.variables)).collect();
            (code.lines, code.warnings) =
                (pieces.lines.into_iter().map(line).collect(), source.warnings.clone());
            Some(source)
        }
        Err(error) => {
            code.decompile_error = Some(error);
            None
        }
    };
    let mention = |at: &Address| Part {
        text: engine::describe::address(view, *at),
        address: Some(*at),
        ..Part::default()
    };
    for instruction in view.program().function_listing(function.entry)? {
        let line = source.as_ref().map(|it| it.line_of(instruction.address));
        let lines = shown.remove(&instruction.address).unwrap_or_default();
        code.instructions.push(InstructionItem {
            address: instruction.address,
            bytes: hex::encode(&instruction.bytes),
            line,
            other_lines: lines.into_iter().filter(|it| Some(*it) != line).collect(),
            mentions: instruction.mentions.iter().map(mention).collect(),
            comment: view.comment(instruction.address).map(Into::into),
            text: instruction.text,
        });
    }
    Ok((code, source.map(|it| it.heading().into())))
}

/// A line for the class, and one for each of its methods. Any other data has no lines.
fn outline(view: &View, address: Address) -> Code {
    let facts = view.facts();
    let Some(class) =
        facts.managed.as_ref().and_then(|_| facts.classes.iter().find(|it| it.address == address))
    else {
        return Code::default();
    };
    let plain = |text: &str| Part { text: text.into(), ..Part::default() };
    let named = |at: Address| Part { address: Some(at), ..plain(&view.name(at)) };
    let mut heading = vec![plain("class "), named(address)];
    for (index, base) in class.bases.iter().enumerate() {
        let base = facts.class(base).map_or_else(|| plain(base), |it| named(it.address));
        heading.extend([plain(if index == 0 { " : " } else { ", " }), base]);
    }
    let methods = class.tables.iter().flat_map(|it| &it.methods).map(|it| vec![plain("  "), named(*it)]);
    Code { lines: [heading].into_iter().chain(methods).collect(), ..Code::default() }
}

fn listing(context: &Context, input: Target) -> Result<Listing> {
    let (view, address) = input.resolve(context)?;
    let function = view.program().function_around(address);
    let (code, heading) =
        function.map_or_else(|| Ok((outline(&view, address), None)), |it| code(&view, it))?;
    let subject = function.map_or(address, |it| it.entry);
    Ok(Listing {
        address,
        function: function.map(|it| it.entry),
        name: view.name(subject).into(),
        type_name: heading.or_else(|| view.value(Kind::DataType, address).map(Into::into)),
        comment: view.comment(subject).map(Into::into),
        string: view.facts().string_around(address).filter(|_| function.is_none()).map(|it| it.text.clone()),
        provider: Elsewhere::behind(&view, subject),
        code,
    })
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} {}", self.address, bare(&self.name))?;
        self.code.decompile_error.iter().try_for_each(|error| writeln!(f, "{error}"))?;
        let mut instructions = Vec::from_iter(&self.code.instructions);
        instructions.sort_by_key(|it| it.line);
        let (mut instructions, mut text) = (instructions.into_iter().peekable(), String::new());
        for (number, line) in self.code.lines.iter().enumerate() {
            text.extend(line.iter().map(|it| it.text.as_str()).chain(["\n"]));
            while let Some(it) = instructions.next_if(|it| it.line == Some(number)) {
                text += &format!("{:8}| {}  {}\n", "", it.address, bare(&it.text));
            }
        }
        f.write_str(&program::text::shorten(&text, crate::Reader::Model.characters()))
    }
}
