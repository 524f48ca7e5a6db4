//! Divides a Go function's part of its caller's stack into arguments, results, and homes for the arguments in registers.

use std::collections::BTreeMap;

use program::{Arch, ReferenceKind, Returns, Signature, Slot, Storage};
use serde::{Deserialize, Serialize};

use super::{Exit, Graph};
use crate::flow::{Body, Known};
use crate::isa::Abi;
use crate::isa::ir::{Reads, bit};

const MAX_WORDS: i32 = 256;
const MAX_RESULTS: i32 = 32;

/// Places count from the stack pointer at entry.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    arguments: i32,
    results: i32,
    homes: i32,
    end: i32,
    /// How many registers its arguments take, of either kind, as far as they are listed.
    registers: u8,
    takes_address: bool,
}

/// Where a processor's arguments start: after the return address, or the room for one.
pub fn first_argument(arch: Arch) -> Option<i32> {
    matches!(arch, Arch::X86 | Arch::X86_64 | Arch::Arm | Arch::AArch64).then(|| arch.pointer_size().into())
}

pub fn layout(world: &Known, body: &Body) -> Option<Layout> {
    let (frame, first) =
        (world.declarations.go_frames.get(&body.entry)?, first_argument(world.memory.image.arch)?);
    let word = i32::from(world.abi.word);
    let end = first
        + (i32::try_from(frame.size.next_multiple_of(word as u32))
            .ok()
            .filter(|it| *it <= MAX_WORDS * word)?);
    // For each word, whether the first access writes it.
    let mut accessed = BTreeMap::new();
    for step in &body.steps[..body.reachable] {
        let Some((place, kind)) = step.slot else { continue };
        let start = place - i32::from(step.extent.0);
        for at in (start / word * word..start + i32::from(step.extent.1))
            .step_by(word as usize)
            .filter(|it| (first..end).contains(it))
        {
            accessed.entry(at).or_insert(kind == ReferenceKind::Write);
        }
    }
    let taken = body.frame.address_taken.filter(|it| (first..end).contains(it));
    let listed =
        || frame.arguments.iter().map(|it| (first + it.offset as i32..first + it.end as i32, it.parts));
    let is_read = |span: &std::ops::Range<i32>| {
        accessed.range(span.clone()).any(|it| !it.1) || taken.is_some_and(|it| span.contains(&it))
    };
    let saved = body.frame.spills.iter().map(|it| it.1 / word * word).filter(|it| (first..end).contains(it));
    // One that reads no listed argument from the stack has them in registers, whether or not it saves them.
    let in_registers = |span: &std::ops::Range<i32>| {
        !is_read(span) && listed().all(|it| it.0.start <= span.start || !is_read(&it.0))
    };
    let homes = match world.abi.has_many_results {
        true if frame.arguments.is_empty() => saved
            .min()
            .or(Some(accessed.last_key_value().map_or(first, |it| it.0 + word)))
            .filter(|_| taken.is_none()),
        true => listed()
            .map(|it| it.0)
            .filter(|it| in_registers(it) || saved.clone().any(|place| it.contains(&place)))
            .map(|it| it.start / word * word)
            .min(),
        false => None,
    };
    let homes = homes.unwrap_or(end);
    let read = accessed.range(..homes).filter(|it| !it.1).map(|it| it.0 + word);
    let least = read.chain(listed().map(|it| it.0.end).filter(|it| *it <= homes)).max().unwrap_or(first);
    let written = accessed
        .range(least.min(homes)..homes)
        .next()
        .map(|it| *it.0)
        .or(taken.filter(|it| (least..homes).contains(it) && !frame.arguments.is_empty()));
    // A function can return a result that it only passes on, and so never writes.
    let is_listed_whole = (1..10).contains(&listed().map(|it| u32::from(it.1)).sum::<u32>());
    let results = if is_listed_whole { (least + word - 1) / word * word } else { written.unwrap_or(homes) };
    let registers = listed().filter(|it| it.0.start >= homes).map(|it| it.1).fold(0, u8::saturating_add);
    Some(Layout {
        arguments: first,
        results: results.min(homes),
        homes,
        end,
        registers,
        takes_address: taken.is_some_and(|it| it < results),
    })
}

pub fn left(abi: &Abi, graph: &Graph) -> Reads {
    let exits = graph.blocks.iter().filter(|it| abi.has_many_results && it.exit == Exit::Return);
    let given = exits.fold(0, |all, it| all | it.given);
    let count = abi.integer_arguments.iter().rposition(|it| given & bit(*it) != 0).filter(|it| *it > 0);
    let words = &abi.integer_arguments[..count.map_or(0, |last| last + 1)];
    words.iter().fold(Reads::default(), |all, it| all | Reads::of(*it, abi.word))
}

impl Layout {
    /// Corrects what the registers alone have shown.
    pub fn apply(self, abi: &Abi, mut signature: Signature, returns: bool) -> Signature {
        // The routines for an index that is out of range take it in registers on any processor.
        if !returns && self.results == self.arguments && self.homes > self.results && !abi.has_many_results {
            signature.parameters.retain(|it| matches!(it.storage, Storage::Register(_)));
            return Signature { open: false, variadic: false, structure: None, ..signature };
        }
        let (word, parameters) = (i32::from(abi.word), &mut signature.parameters);
        let whole = |storage| Slot { storage, size: abi.word, float: false };
        parameters.retain(|it| abi.has_many_results && matches!(it.storage, Storage::Register(_)));
        let integers = parameters.iter().filter(|it| !it.float).count();
        if integers == parameters.len() && returns {
            parameters.extend(
                abi.integer_arguments
                    .iter()
                    .take(self.registers.into())
                    .skip(integers)
                    .map(|it| whole(Storage::Register(*it))),
            );
            signature.gaps &=
                !abi.integer_arguments.iter().take(self.registers.into()).map(|it| bit(*it)).sum::<u64>();
        }
        parameters.extend(
            (self.arguments..self.results).step_by(word as usize).map(|it| whole(Storage::Stack(it))),
        );
        let is_structure = self.takes_address && abi.has_many_results && self.results > self.arguments;
        signature.structure = is_structure.then_some(Storage::Stack(self.arguments));
        (signature.open, signature.variadic) = (
            signature.open && abi.has_many_results && self.registers == 0 && self.end > self.arguments,
            false,
        );

        let words = (self.homes - self.results) / word;
        let has_others = abi.has_many_results
            && !matches!(signature.result, Returns::Unknown | Returns::Nothing)
            && self.homes < self.end;
        signature.has_more_results = words > MAX_RESULTS || (words > 0 && has_others);
        signature.result = match words {
            _ if signature.has_more_results => signature.result,
            1.. => Returns::OnStack { offset: self.results, words: words as u8 },
            _ if abi.has_many_results => signature.result,
            _ => Returns::Nothing,
        };
        signature.homes =
            Some((if signature.has_more_results { self.homes } else { self.results }, self.end));
        signature
    }
}
