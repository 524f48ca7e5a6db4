//! What one function's instructions add up to: its blocks, the numbers in them, and its features.

use std::hash::{BuildHasher, Hash, Hasher};

use program::inspection::{Block, Edge, Features, Sighting};
use program::text::parse_number;
use program::{Address, Span};
use rustc_hash::{FxBuildHasher, FxHashSet, FxHasher};

use crate::flow::{Body, Kind, Step, World};

/// How many instructions make a run.
const RUN: usize = 3;

fn by_address(body: &Body) -> Vec<usize> {
    let mut order: Vec<_> = (0..body.steps.len()).collect();
    order.sort_unstable_by_key(|index| (body.steps[*index].address < body.entry, body.steps[*index].address));
    order
}

pub fn blocks(body: &Body) -> Vec<Block> {
    let ends_block = |step: &Step| !step.falls || !matches!(step.kind, Kind::Plain | Kind::Call(_));
    let targets = (0..body.steps.len())
        .filter(|index| ends_block(&body.steps[*index]))
        .flat_map(|index| body.ordinary_successors(index));
    let starts: FxHashSet<_> = targets.collect();
    let runs_on = |a: &usize, b: &usize| {
        !ends_block(&body.steps[*a]) && !starts.contains(b) && body.steps[*a].end() == body.steps[*b].address
    };
    let block = |run: &[usize]| {
        let last = &body.steps[run[run.len() - 1]];
        let edge = |to: Address| match last.kind {
            Kind::Switch(_) => Edge::Case,
            Kind::Jump(target) if target == to && last.conditional => Edge::Taken,
            Kind::Jump(target) if target == to => Edge::Jump,
            _ => Edge::Next,
        };
        let mut next: Vec<_> =
            body.ordinary_successors(run[run.len() - 1]).map(|index| body.steps[index].address).collect();
        next.sort_unstable();
        next.dedup();
        Block {
            span: Span { start: body.steps[run[0]].address, end: last.end() },
            instructions: run.len() as u32,
            successors: next.into_iter().map(|to| (to, edge(to))).collect(),
        }
    };
    by_address(body).chunk_by(runs_on).map(block).collect()
}

/// Each number in an instruction's text, and whether it is an offset from a register.
fn numbers(text: &str) -> impl Iterator<Item = (u64, bool)> {
    let is_apart = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.';
    text.split(is_apart).skip(1).filter_map(move |word| {
        let (before, after) = text.split_at(word.as_ptr().addr() - text.as_ptr().addr());
        let value = parse_number(word).filter(|_| !before.ends_with('*'))?;
        let is_offset = before.rfind('[') > before.rfind(']') || after[word.len()..].starts_with('(');
        Some((if before.ends_with('-') { value.wrapping_neg() } else { value }, is_offset))
    })
}

/// The text of each instruction, with that of any delay slot.
fn texts(world: &mut World, body: &Body) -> Vec<(usize, Address, String)> {
    let mut texts = Vec::new();
    for index in by_address(body) {
        let (step, mut at) = (&body.steps[index], body.steps[index].address);
        while let Some((text, length)) = (at < step.end()).then(|| world.decoder.text(at)).flatten() {
            texts.push((index, at, text));
            at = at + u64::from(length.max(1));
        }
    }
    texts
}

pub fn find_text(world: &mut World, body: &Body, pattern: &regex::Regex) -> Vec<Sighting> {
    let found = texts(world, body).into_iter().filter(|(.., text)| pattern.is_match(text));
    found.map(|(_, address, text)| Sighting { address, text, number: None }).collect()
}

/// Also finds numbers that several instructions build. `wanted` is sorted.
pub fn find_numbers(world: &mut World, body: &Body, wanted: &[u64]) -> Vec<Sighting> {
    let abi = world.abi;
    let sighting = |(index, address, text): (usize, Address, String)| {
        let step = &body.steps[index];
        let written =
            numbers(&text).map(|(value, _)| value).filter(|_| !step.direct || address != step.address);
        // A 32-bit number may be written with or without its sign extended.
        let forms =
            |value: u64| {
                let is_narrow = i32::try_from(value as i64).is_ok() || u32::try_from(value).is_ok();
                [value, u64::from(value as u32), i64::from(value as i32) as u64]
                    .into_iter()
                    .take(if is_narrow { 3 } else { 1 })
            };
        let built = step.value.filter(|_| abi.return_address_size == 0 && step.reads.any & !step.writes == 0);
        let number =
            written.chain(built).flat_map(forms).find(|value| wanted.binary_search(value).is_ok())?;
        Some(Sighting { address, text, number: Some(number) })
    };
    let all = texts(world, body);
    all.into_iter().filter_map(sighting).collect()
}

pub fn features(world: &mut World, body: &Body) -> Features {
    let (mut hasher, mut features, mut mnemonics) = (FxHasher::default(), Features::default(), Vec::new());
    let mentioning: FxHashSet<_> = body.mentions.iter().map(|mention| mention.from).collect();
    for (index, _, text) in texts(world, body) {
        let step = &body.steps[index];
        let mnemonic = text.split(' ').next().unwrap_or_default();
        if mnemonic.starts_with("nop") || mnemonic == "xchg" || mnemonic.starts_with("endbr") {
            continue;
        }
        let is_upper_half =
            |value: u64| world.abi.builds_addresses && value > 0xffff && value.is_multiple_of(0x400);
        let has_address = step.direct
            || step.anchors
            || mentioning.contains(&step.address)
            || step.value.is_some_and(is_upper_half);
        if has_address { mnemonic } else { &text }.hash(&mut hasher);
        features.instructions += 1;
        features.branches += u32::from(step.conditional);
        let uses_stack = step.slot.is_some()
            || (step.reads.any | step.writes) & crate::isa::ir::bit(world.abi.stack_pointer) != 0;
        if !has_address && !uses_stack {
            for (value, is_offset) in numbers(&text) {
                if is_offset { &mut features.offsets } else { &mut features.numbers }.push(value);
            }
        }
        if !uses_stack || step.callee().is_some() {
            mnemonics.push(FxBuildHasher.hash_one((mnemonic, text.contains('['))));
        }
    }
    features.hash = hasher.finish();
    features.runs = mnemonics.windows(RUN).map(|run| FxBuildHasher.hash_one(run) as u32).collect();
    features.runs.sort_unstable();
    features.runs.dedup();
    for list in [&mut features.numbers, &mut features.offsets] {
        list.sort_unstable();
        list.dedup();
    }
    features
}
