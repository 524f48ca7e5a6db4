//! Turns the printer's marked text into lines with open names.
//!
//! A mark is a control character, a hex number and `\x02`. The printer escapes control characters
//! in literals, so a sample cannot forge one.

use std::collections::{BTreeMap, HashMap};

use program::inspection::{Operation, Pcode, Value};
use program::{Address, Decompiled, Linked, Referent, Warning};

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

/// Also returns the core's own description of each variable that is shown.
pub fn finish<'o>(
    host: &Host,
    entry: Address,
    output: &'o ffi::Output,
) -> (Decompiled, Pcode, Vec<&'o ffi::Variable>) {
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
    let shown: Vec<_> = shown.into_iter().map(|(_, variable)| variable).collect();
    let mut globals: Vec<_> =
        output.globals.iter().map(|it| (host.inward(it.address).0, it.text.clone())).collect();
    globals.sort_by_key(|(address, ty)| (*address, !ty.contains('*')));
    globals.dedup_by_key(|(address, _)| *address);
    let function = Decompiled {
        lines: lines.into_iter().map(|line| line.linked).collect(),
        anchors: anchors.into_iter().collect(),
        variables: crate::variables::name(
            entry,
            host.memory.image.arch.stack_bias().into(),
            shown.iter().copied(),
        ),
        globals,
        warnings: output.notes.iter().filter_map(warning).collect(),
    };
    (function, pcode(host, output, &order), shown)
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

fn pcode(host: &Host, output: &ffi::Output, order: &HashMap<u32, u32>) -> Pcode {
    let operation = |it: &ffi::Operation| Operation {
        address: Address(it.address),
        block: it.block,
        code: it.code.clone(),
        output: it.output.try_into().ok(),
        inputs: it.inputs.clone(),
    };
    let value = |it: &ffi::Datum| Value {
        size: it.size,
        constant: it.is_constant.then(|| host.inward(it.constant).0.0),
        variable: it.variable.try_into().ok().and_then(|index| order.get(&index).copied()),
        is_input: it.is_input,
        type_name: it.type_name.clone(),
    };
    Pcode {
        operations: output.operations.iter().map(operation).collect(),
        values: output.values.iter().map(value).collect(),
    }
}

fn warning(note: &ffi::Note) -> Option<Warning> {
    let text = note.text.split_once(": ").map_or(note.text.as_str(), |(_, text)| text);
    let is_noise = NOISE.iter().any(|start| text.starts_with(start));
    (!is_noise).then(|| Warning::at(Address(note.address), text.trim().replace([GLOBAL, END], "")))
}
