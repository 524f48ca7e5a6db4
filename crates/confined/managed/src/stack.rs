//! Gives each slot of the evaluation stack a register.

use program::Warning;

use crate::ops::{Action, Catches, Code, Op, Slot};

/// The most slots that a shuffle moves.
const SCRATCH: u32 = 4;

fn width(slot: &Slot) -> u32 {
    if let Slot::Stack(width) = slot { (*width).into() } else { 0 }
}

/// How many slots it pops, and how many it pushes.
fn effect(op: &Op) -> (u32, u32) {
    match op.action {
        Action::Shuffle(pops, pushes) => (pops.into(), pushes.len() as u32),
        _ => (op.inputs.iter().map(width).sum(), op.output.iter().map(width).sum()),
    }
}

/// The depth before each operation. Code that nothing reaches starts with what it needs.
fn depths(code: &mut Code, caught: &[u32]) -> Vec<u32> {
    let index = |offset: u32| code.ops.binary_search_by_key(&offset, |it| it.offset).ok();
    let (mut depths, mut doubt) = (vec![None; code.ops.len()], None);
    let handlers = code.guards.iter().flat_map(|it| &it.handlers).map(|it| it.start);
    let starts = [0].into_iter().chain(caught.iter().copied()).chain(handlers);
    let starts = starts.filter_map(|it| Some((index(it)?, caught.binary_search(&it).is_ok().into(), true)));
    for (start, depth, is_reached) in starts.chain((0..code.ops.len()).map(|it| (it, 0, false))) {
        let mut pending = vec![(start, depth)];
        while let Some((at, depth)) = pending.pop() {
            let (op, (pops, pushes)) = (&code.ops[at], effect(&code.ops[at]));
            if depths[at].is_some() {
                continue;
            }
            doubt = doubt.or((is_reached && depth < pops).then(|| code.address(op)));
            depths[at] = Some(depth.max(pops));
            let after = match op.mnemonic {
                "leave" | "leave.s" => 0,
                _ => depth.max(pops) - pops + pushes,
            };
            pending.extend(op.targets().filter_map(index).map(|it| (it, after)));
            // A subroutine takes the address that `jsr` pushes.
            let after = after - u32::from(op.mnemonic.starts_with("jsr"));
            pending.extend((op.falls() && at + 1 < code.ops.len()).then_some((at + 1, after)));
        }
    }
    code.warnings.extend(doubt.map(|it| Warning::at(it, "this takes more from the stack than is there")));
    depths.into_iter().map(Option::unwrap_or_default).collect()
}

pub fn assign(code: &mut Code) {
    let handlers = code.guards.iter().flat_map(|it| &it.handlers);
    let mut caught = Vec::from_iter(
        handlers
            .flat_map(|it| match it.catches {
                Catches::Finally | Catches::Fault => [None, None],
                _ => [Some(it.start), Some(it.first())],
            })
            .flatten(),
    );
    caught.sort_unstable();
    caught.dedup();
    let (depths, scratch) = (depths(code, &caught), code.kept);
    let register = |depth: u32| Slot::Register(scratch + SCRATCH + depth);
    let mut ops = Vec::with_capacity(code.ops.len());
    for (mut op, depth) in std::mem::take(&mut code.ops).into_iter().zip(depths) {
        let (offset, bottom) = (op.offset, depth - effect(&op).0);
        let extra = |action, inputs: &[Slot], output| Op { offset, ..Op::new(action, inputs, Some(output)) };
        ops.extend(caught.binary_search(&offset).is_ok().then(|| extra(Action::Caught, &[], register(0))));
        if let Action::Shuffle(pops, pushes) = op.action {
            ops.push(Op { action: Action::Nothing, ..op });
            let moves = Vec::from_iter(
                (0..).zip(pushes).map(|(to, from)| (to, u32::from(*from))).filter(|it| it.0 != it.1),
            );
            let is_overwritten = |slot: &u32| moves.iter().any(|it| it.0 == *slot);
            for slot in (0..pops.into()).filter(is_overwritten) {
                ops.push(extra(Action::Copy, &[register(bottom + slot)], Slot::Register(scratch + slot)));
            }
            for (to, from) in &moves {
                let from = if is_overwritten(from) {
                    Slot::Register(scratch + from)
                } else {
                    register(bottom + from)
                };
                ops.push(extra(Action::Copy, &[from], register(bottom + to)));
            }
            continue;
        }
        let mut next = bottom;
        for input in op.inputs.iter_mut().filter(|it| matches!(it, Slot::Stack(_))) {
            next += width(&std::mem::replace(input, register(next)));
        }
        op.output = op.output.map(|it| if matches!(it, Slot::Stack(_)) { register(bottom) } else { it });
        ops.push(op);
    }
    code.ops = ops;
}
