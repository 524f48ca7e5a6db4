//! Drops what nobody reads, and has operations write straight to their registers.
//!
//! Only flags and temporaries are ever dropped, so the other registers are right wherever a run stops.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Label, Line};
use crate::operation::Code;
use crate::slots::{CONSTANTS, HOMES, Slot, Slots, TEMPORARIES};

pub fn tidy(mut lines: Vec<Line>, slots: &Slots) -> Vec<Line> {
    let mut ends = false;
    lines.retain(|line| match line {
        Line::Do(operation, _) => {
            let is_reached = !ends;
            ends |= [Code::Jump, Code::Leave, Code::Call, Code::Stop].contains(&operation.code);
            is_reached
        }
        _ => {
            ends = false;
            true
        }
    });
    drop_dead(&mut lines, slots);
    let mut tidied = Vec::with_capacity(lines.len());
    for instruction in lines.chunk_by(|_, next| !matches!(next, Line::Next(_))) {
        tidied.extend(coalesce(instruction.into()));
    }
    tidied
}

fn drop_dead(lines: &mut Vec<Line>, slots: &Slots) {
    // Each flag and home that is written gets a bit, while there are enough. The rest count as always live.
    let (mut bits, mut flags) = (FxHashMap::<Slot, u128>::default(), 0);
    for line in &*lines {
        if let Line::Do(operation, _) = line
            && operation.defines()
            && (slots.is_flag(operation.out) || (HOMES..TEMPORARIES).contains(&operation.out))
            && bits.len() < 128
        {
            let next = 1 << bits.len();
            let bit = *bits.entry(operation.out).or_insert(next);
            flags |= if operation.out < HOMES { bit } else { 0 };
        }
    }
    let (mut at_labels, mut is_dead) = (FxHashMap::<Label, u128>::default(), vec![false; lines.len()]);
    loop {
        let (mut live, mut temporaries, mut has_changed) = (0, FxHashSet::default(), false);
        for (index, line) in lines.iter().enumerate().rev() {
            match *line {
                Line::Next(_) => temporaries.clear(),
                Line::Label(label) => has_changed |= at_labels.insert(label, live).unwrap_or(0) != live,
                Line::Do(mut operation, label) => {
                    let there = label.and_then(|it| at_labels.get(&it)).copied().unwrap_or(0);
                    let bit = bits.get(&operation.out).copied().filter(|_| operation.defines());
                    let is_read = if operation.out >= TEMPORARIES {
                        temporaries.contains(&operation.out)
                    } else {
                        bit.is_none_or(|bit| live & bit != 0)
                    };
                    is_dead[index] = operation.is_pure() && !is_read;
                    if is_dead[index] {
                        continue;
                    }
                    live = match operation.code {
                        Code::Jump => there,
                        Code::Leave | Code::Call | Code::Stop => flags,
                        Code::LeaveIfStale => live | flags,
                        _ => live & !bit.unwrap_or(0) | there,
                    };
                    for input in operation.inputs().map(|it| *it) {
                        temporaries.extend((TEMPORARIES..CONSTANTS).contains(&input).then_some(input));
                        live |= bits.get(&input).unwrap_or(&0);
                    }
                }
            }
        }
        if !has_changed {
            let mut is_dead = is_dead.into_iter();
            return lines.retain(|_| is_dead.next() != Some(true));
        }
    }
}

/// Takes one instruction's lines.
fn coalesce(mut lines: Vec<Line>) -> Vec<Line> {
    let reads = |line: &Line, slot: Slot| {
        if let Line::Do(mut it, _) = *line { it.inputs().any(|input| *input == slot) } else { false }
    };
    let writes = |line: &Line, slot: Slot| matches!(line, Line::Do(it, _) if it.defines() && it.out == slot);
    let mut index = 0;
    while let Some(line) = lines.get(index) {
        index += 1;
        let Line::Do(copy, _) = *line else { continue };
        let (temporary, register, at) = (copy.a, copy.out, index - 1);
        if copy.code != Code::Copy || !(TEMPORARIES..CONSTANTS).contains(&temporary) {
            continue;
        }
        let Some(definition) = lines[..at].iter().rposition(|it| writes(it, temporary)) else { continue };
        let is_in_the_way = |line: &Line| {
            !matches!(line, Line::Do(it, _) if it.is_pure())
                || reads(line, register)
                || writes(line, register)
        };
        let is_kept = lines[index..]
            .iter()
            .skip_while(|it| !writes(it, register))
            .skip(1)
            .all(|it| !reads(it, temporary));
        if is_kept && !lines[definition + 1..at].iter().any(is_in_the_way) {
            lines.remove(at);
            index = at;
            for (offset, line) in lines[definition..].iter_mut().enumerate() {
                match line {
                    Line::Do(it, _) if offset == 0 => it.out = register,
                    Line::Do(it, _) => {
                        it.inputs().filter(|it| **it == temporary).for_each(|it| *it = register)
                    }
                    _ => {}
                }
            }
        }
    }
    lines
}
