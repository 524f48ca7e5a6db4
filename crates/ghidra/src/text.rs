//! Turns the printer's marked text into lines with open names, and names the variables.
//!
//! A mark is a control character, a hex number and `\x02`. The printer escapes control characters
//! in literals, so a sample cannot forge one.

use std::collections::{BTreeMap, HashMap};

use program::{Address, Decompiled, Linked, Referent, Variable, VariableId, Warning};

use crate::ffi::{self, Origin};
use crate::host::Host;

/// The name of what is at this address goes here.
const GLOBAL: char = '\x01';
const END: char = '\x02';
/// The name of the variable with this number goes here.
const VARIABLE: char = '\x03';
/// The line shows the instruction at this address.
const ANCHOR: char = '\x04';
/// The line declares the variable with this number.
const DECLARES: char = '\x05';

/// How the core's warnings begin when they tell a reader nothing.
const NOISE: &[&str] = &[
    "Subroutine does not return",
    "Removing unreachable block",
    "Globals starting with",
    "Heritage AFTER dead removal",
    "Restarted to delay deadcode",
    "Type propagation algorithm not settling",
    "Read-only address",
    "Could not reconcile some variable overlaps",
    "Switch with 1 destination removed",
    "Variable defined which should be unmapped",
    "Unable to use type for symbol",
    "Do nothing block with infinite loop",
];

#[derive(Default)]
struct Line {
    linked: Linked,
    anchors: Vec<Address>,
    declares: Option<u32>,
}

pub fn finish(host: &Host, entry: Address, output: ffi::Output) -> Decompiled {
    let mut lines: Vec<_> = output.text.lines().map(|line| parse(host, line)).collect();
    let order = appearance_order(&lines, &output.variables);
    tidy(&mut lines, &order);

    let mut anchors = BTreeMap::new();
    for (number, line) in lines.iter_mut().enumerate() {
        for address in &line.anchors {
            anchors.entry(*address).or_insert(number as u32);
        }
        for (_, referent) in &mut line.linked.names {
            if let Referent::Variable(index) = referent {
                *index = order[index];
            }
        }
    }
    let mut shown: Vec<_> =
        order.iter().map(|(index, rank)| (*rank, &output.variables[*index as usize])).collect();
    shown.sort_unstable_by_key(|(rank, _)| *rank);
    Decompiled {
        lines: lines.into_iter().map(|line| line.linked).collect(),
        anchors: anchors.into_iter().collect(),
        variables: name_variables(
            entry,
            host.memory.image.arch.stack_bias().into(),
            shown.into_iter().map(|(_, variable)| variable),
        ),
        warnings: output.notes.iter().filter_map(warning).collect(),
    }
}

fn parse(host: &Host, mut text: &str) -> Line {
    let mut line = Line::default();
    while let Some(start) = text.find([GLOBAL, VARIABLE, ANCHOR, DECLARES]) {
        line.linked.text.push_str(&text[..start]);
        let (digits, rest) = text[start + 1..].split_once(END).unwrap_or_default();
        let number = u64::from_str_radix(digits, 16).unwrap_or_default();
        match char::from(text.as_bytes()[start]) {
            GLOBAL => {
                let (address, offset) = host.inward(number);
                line.linked.push_name(Referent::Global(address));
                if offset != 0 {
                    line.linked.text.push_str(&format!("_{offset:#x}"));
                }
            }
            VARIABLE => line.linked.push_name(Referent::Variable(number as u32)),
            ANCHOR => line.anchors.push(Address(number)),
            _ => line.declares = Some(number as u32),
        }
        text = rest;
    }
    line.linked.text.push_str(text);
    line
}

/// The rank of each variable that the text uses: parameters, then others as they first appear, then
/// the stack from its lowest address.
fn appearance_order(lines: &[Line], variables: &[ffi::Variable]) -> HashMap<u32, u32> {
    let mut seen = vec![false; variables.len()];
    let names = lines.iter().filter(|line| line.declares.is_none()).flat_map(|line| &line.linked.names);
    let used = names.filter_map(
        |(_, referent)| if let Referent::Variable(index) = referent { Some(*index) } else { None },
    );
    let mut used: Vec<_> =
        used.filter(|index| !std::mem::replace(&mut seen[*index as usize], true)).collect();
    used.sort_by_key(|index| {
        let variable = &variables[*index as usize];
        (variable.on_stack && variable.origin != Origin::Parameter).then_some(variable.stack_offset)
    });
    used.into_iter().zip(0..).collect()
}

/// Sorts the declarations, and drops unused ones, blank lines that lead nowhere and a last bare `return`.
fn tidy(lines: &mut Vec<Line>, order: &HashMap<u32, u32>) {
    lines.retain(|line| line.declares.is_none_or(|index| order.contains_key(&index)));
    let first = lines.iter().position(|line| line.declares.is_some()).unwrap_or(0);
    let count = lines.iter().filter(|line| line.declares.is_some()).count();
    lines[first..first + count].sort_by_key(|line| line.declares.map(|index| order[&index]));

    let mut follows_declaration = false;
    lines.retain_mut(|line| {
        let is_blank = line.linked.names.is_empty() && line.linked.text.trim().is_empty();
        if is_blank {
            line.linked.text.clear();
        }
        std::mem::replace(&mut follows_declaration, line.declares.is_some()) || !is_blank
    });
    if let [.., before, last, _] = &lines[..]
        && last.linked.text.trim() == "return;"
        && !before.linked.text.ends_with(':')
    {
        lines.remove(lines.len() - 2);
    }
}

fn name_variables<'v>(
    entry: Address,
    bias: i64,
    variables: impl Iterator<Item = &'v ffi::Variable>,
) -> Vec<Variable> {
    let (mut parameters, mut locals) = (0, 0);
    let (mut ids, mut names) = (HashMap::new(), HashMap::new());
    let unique = |taken: &mut HashMap<String, u32>, text: String, separator: char| {
        let count = taken.entry(text.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count == 1 { text } else { format!("{text}{separator}{count}") }
    };
    let signed = |offset: i64| format!("{}{:#x}", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs());
    let name = |variable: &ffi::Variable| {
        let register = if variable.register_name.is_empty() {
            "tmp".into()
        } else {
            variable.register_name.to_lowercase()
        };
        let id = match variable.origin {
            _ if variable.on_stack => format!("stack{}", signed(variable.stack_offset)),
            Origin::Parameter | Origin::Input => format!("{register}@entry"),
            _ => format!("{register}@{}", signed((Address(variable.defined_at) - entry) as i64)),
        };
        let is_parameter = variable.origin == Origin::Parameter;
        parameters += u32::from(is_parameter);
        let name = match variable.origin {
            _ if !variable.name.is_empty() => variable.name.clone(),
            Origin::Parameter => format!("a{parameters}"),
            _ if variable.on_stack && variable.stack_offset < bias => {
                format!("var_{:x}", bias - variable.stack_offset)
            }
            _ if variable.on_stack => format!("arg_{:x}", variable.stack_offset - bias),
            Origin::Input => format!("in_{register}"),
            Origin::SideEffect => format!("out_{register}"),
            _ => {
                locals += 1;
                format!("v{locals}")
            }
        };
        let (id, name) = (VariableId(unique(&mut ids, id, '.')), unique(&mut names, name, '_'));
        Variable { id, name, type_name: variable.type_name.clone(), is_parameter }
    };
    variables.map(name).collect()
}

fn warning(note: &ffi::Note) -> Option<Warning> {
    let text = note.text.split_once(": ").map_or(note.text.as_str(), |(_, text)| text);
    let is_noise = NOISE.iter().any(|start| text.starts_with(start));
    (!is_noise).then(|| Warning::at(Address(note.address), text.trim().replace([GLOBAL, END], "")))
}
