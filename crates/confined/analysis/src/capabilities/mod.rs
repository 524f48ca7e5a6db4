//! Shows native code's features to capa's rules.

mod assembly;
mod x86;

use capabilities::{Kind, Matcher, Scope};
use program::{Address, Facts, FunctionKind, Language, ReferenceKind};

use crate::flow::{Body, Callee, Kind as Flow, Step, World};
use crate::plan;

/// How many pointers are followed from an instruction to a string or to bytes.
const MAX_POINTERS: usize = 10;
const MAX_STRING_BYTES: usize = 0x4000;
/// A block has a string on the stack if it stores more letters than this.
const STACK_LETTERS: usize = 8;

/// Where an instruction is in its function.
struct Place<'b> {
    step: &'b Step,
    block: &'b [&'b Step],
    entry: Address,
}

fn blocks(body: &Body) -> Vec<Vec<&Step>> {
    let (edges, mut order) = (body.edges(), Vec::from_iter(0..body.reachable));
    order.sort_unstable_by_key(|it| body.steps[*it].address);
    let goes_on = |a: &usize, b: &usize| {
        let step = &body.steps[*a];
        matches!(step.kind, Flow::Plain | Flow::Call(_))
            && *b != 0
            && edges.predecessors(*b).eq([*a])
            && step.end() == body.steps[*b].address
    };
    order.chunk_by(goes_on).map(|block| block.iter().map(|it| &body.steps[*it]).collect()).collect()
}

/// Whether a way leads through several blocks and back. Blocks that nothing else leads to are taken away until none is left.
fn has_loop(body: &Body, blocks: &[Vec<&Step>]) -> bool {
    let next = |index: usize| {
        let last = blocks[index].last().and_then(|it| body.step_at(it.address));
        let block =
            |step: usize| blocks.binary_search_by_key(&body.steps[step].address, |it| it[0].address).ok();
        last.into_iter().flat_map(|it| body.successors(it)).filter_map(block).filter(move |it| *it != index)
    };
    let mut sources = vec![0_u32; blocks.len()];
    (0..blocks.len()).flat_map(next).for_each(|it| sources[it] += 1);
    let mut free = Vec::from_iter((0..blocks.len()).filter(|it| sources[*it] == 0));
    while let Some(block) = free.pop() {
        for later in next(block) {
            sources[later] -= 1;
            free.extend((sources[later] == 0).then_some(later));
        }
    }
    sources.iter().any(|it| *it > 0)
}

fn is_printable(byte: &u8) -> bool {
    byte.is_ascii_graphic() || b" \t\r\n\x0b\x0c".contains(byte)
}

/// How many letters a number of this size spells, in ASCII or UTF-16.
fn letters(number: u64, size: usize) -> usize {
    let bytes = &number.to_le_bytes()[..size.min(8)];
    let is_wide = || bytes.chunks(2).all(|it| is_printable(&it[0]) && it.get(1) == Some(&0));
    if bytes.iter().all(is_printable) { bytes.len() } else { usize::from(is_wide()) * bytes.len() / 2 }
}

fn text_at(world: &World, facts: &Facts, address: Address) -> Option<String> {
    if facts.image.language != Language::C
        && let Some(text) = crate::activity::text_at(facts, address)
    {
        return Some(text.into());
    }
    let bytes = world.memory.rest(address);
    [1, 2].into_iter().find_map(|width| {
        let units = || bytes.chunks_exact(width).take(MAX_STRING_BYTES);
        let length = units().position(|it| !is_printable(&it[0]) || it[1..].iter().any(|it| *it != 0))?;
        let is_ended = bytes[length * width..][..width].iter().all(|it| *it == 0);
        (is_ended && length >= 4).then(|| units().take(length).map(|it| char::from(it[0])).collect())
    })
}

fn show_data(world: &World, facts: &Facts, to: Address, at: Address, matcher: &mut Matcher) {
    let pointers = std::iter::successors(Some(to), |it| world.memory.pointer(*it).filter(|it| it.0 != 0));
    for address in pointers.take(MAX_POINTERS).take_while(|it| facts.image.is_mapped(*it)) {
        if let Some(text) = text_at(world, facts, address) {
            crate::com::guid_spelled(&facts.image, &text)
                .into_iter()
                .for_each(|it| matcher.name(Kind::Com, it, at));
            return matcher.string(&text, at);
        }
        crate::com::guid_at(world.memory, address).into_iter().for_each(|it| matcher.name(Kind::Com, it, at));
        matcher.bytes(world.memory.rest(address), at);
    }
}

fn show_call(facts: &Facts, place: &Place, callee: Callee, matcher: &mut Matcher) {
    let (at, target) = (place.step.address, callee.address().map(|it| plan::behind_thunks(facts, it)));
    match target.map(|it| (facts.image.import_at(it), facts.name_at(it))) {
        Some((Some(import), _)) => matcher.symbol(Kind::Api, import.library.as_deref(), &import.name, at),
        Some((_, Some(name))) => {
            let spellings = [Some(&*name.name), name.symbol.as_deref(), name.name.strip_prefix('_')];
            spellings.into_iter().flatten().for_each(|it| matcher.name(Kind::Api, it, at));
        }
        _ => {}
    }
    match (place.step.kind, callee.address()) {
        (Flow::Call(_), Some(to)) => {
            matcher.characteristic("calls from", to);
            if to == place.entry {
                matcher.characteristic("recursive call", to);
            }
        }
        (Flow::Call(_), None) if !facts.image.arch.is_x86() => matcher.characteristic("indirect call", at),
        _ => {}
    }
}

/// `callers` are the instructions that lead to it.
pub fn show_function(
    world: &mut World,
    facts: &Facts,
    body: &Body,
    callers: &[Address],
    matcher: &mut Matcher,
) {
    let blocks = blocks(body);
    let mut show_block = |block: &[&Step], matcher: &mut Matcher| {
        let (start, mut letters) = (block[0].address, 0);
        for step in block {
            let (place, at) = (Place { step, block, entry: body.entry }, step.address);
            matcher.within(Scope::Instruction, at, |matcher| {
                let show = if facts.image.arch.is_x86() { x86::show } else { assembly::show };
                letters += show(world, &place, matcher);
                if let Flow::Call(callee) | Flow::TailCall(callee) = step.kind {
                    show_call(facts, &place, callee, matcher);
                }
                let mentions = &body.mentions[body.mentions.partition_point(|it| it.from < at)..];
                for mention in mentions.iter().take_while(|it| it.from == at) {
                    if !matches!(mention.kind, ReferenceKind::Call | ReferenceKind::Jump) {
                        show_data(world, facts, mention.to, at, matcher);
                    }
                }
            });
        }
        if letters > STACK_LETTERS {
            matcher.characteristic("stack string", start);
        }
        if block.last().is_some_and(|it| it.conditional && it.kind == Flow::Jump(start)) {
            matcher.characteristic("tight loop", start);
        }
    };
    matcher.within(Scope::Function, body.entry, |matcher| {
        blocks
            .iter()
            .for_each(|block| matcher.within(Scope::Block, block[0].address, |it| show_block(block, it)));
        callers.iter().for_each(|it| matcher.characteristic("calls to", *it));
        if has_loop(body, &blocks) {
            matcher.characteristic("loop", body.entry);
        }
    });
}

pub fn show_library_names(facts: &Facts, matcher: &mut Matcher) {
    let library = facts.functions.iter().filter(|it| it.kind == FunctionKind::Library);
    for name in library.filter_map(|it| facts.name_at(it.entry)) {
        let spellings = [Some(&*name.name), name.symbol.as_deref(), name.name.strip_prefix('_')];
        spellings.into_iter().flatten().for_each(|it| matcher.name(Kind::FunctionName, it, name.address));
    }
}
