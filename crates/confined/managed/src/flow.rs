//! A method's basic blocks, and which uses of a register are one variable.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::ops::{Action, Code, Register, Slot};

/// How far registers are traced through blocks, in all. Beyond that each register is one variable.
const MAX_TRACED: usize = 4_000_000;

/// For each operation, and for the end, whether a block starts there.
pub fn leaders(code: &Code) -> Vec<bool> {
    let mut leads = vec![false; code.ops.len() + 1];
    let mut mark = |index: u32| leads[(index as usize).min(code.ops.len())] = true;
    for (op, next) in code.ops.iter().zip(1..) {
        op.targets().for_each(&mut mark);
        if !op.falls() || op.targets().next().is_some() {
            mark(next);
        }
    }
    for guard in &code.guards {
        let handlers = guard.handlers.iter().flat_map(|it| [it.first(), it.start, it.end.unwrap_or(0)]);
        handlers.chain([guard.start, guard.end]).for_each(&mut mark);
    }
    [0, u32::MAX].into_iter().for_each(mark);
    leads
}

pub fn blocks(code: &Code) -> Vec<Range<usize>> {
    let starts = Vec::from_iter(leaders(code).into_iter().enumerate().filter(|it| it.1).map(|it| it.0));
    starts.windows(2).map(|it| it[0]..it[1]).collect()
}

/// Each node is a definition, or a register's value where a block starts.
struct Sets(Vec<u32>);

impl Sets {
    fn add(&mut self) -> u32 {
        self.0.push(self.0.len() as u32);
        self.0.len() as u32 - 1
    }

    fn find(&mut self, mut node: u32) -> u32 {
        while self.0[node as usize] != node {
            self.0[node as usize] = self.0[self.0[node as usize] as usize];
            node = self.0[node as usize];
        }
        node
    }

    /// The earlier node stands for both.
    fn join(&mut self, a: u32, b: u32) {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b) as usize] = a.min(b);
    }
}

/// The register that a variable was, and the operation that first defines it, unless it is there on entry.
#[derive(Clone, Copy)]
pub struct Origin {
    pub register: Register,
    pub definition: Option<usize>,
}

/// Each block's predecessors, with whether an exception leads from there.
fn predecessors(code: &Code, blocks: &[Range<usize>], room: &mut usize) -> Vec<Vec<(usize, bool)>> {
    let block = |index: u32| blocks.partition_point(|it| it.end <= index as usize);
    let mut all = vec![Vec::new(); blocks.len() + 1];
    for (number, range) in blocks.iter().enumerate() {
        let last = &code.ops[range.end - 1];
        last.targets()
            .chain(last.falls().then_some(range.end as u32))
            .for_each(|it| all[block(it)].push((number, false)));
    }
    for guard in &code.guards {
        for start in guard.handlers.iter().flat_map(|it| [it.first(), it.start]) {
            let covered = (block(guard.start)..block(guard.end)).take(*room);
            *room -= covered.len();
            all[block(start)].extend(covered.map(|it| (it, true)));
        }
    }
    all
}

/// Numbers the variables, and puts their numbers in place of the registers. Those on entry keep theirs.
pub fn split_registers(code: &mut Code) -> Vec<Origin> {
    let (blocks, count, mut room) = (blocks(code), code.register_count, MAX_TRACED);
    let (before, mut sets) =
        (predecessors(code, &blocks, &mut room), Sets((0..count + code.ops.len() as u32).collect()));
    let is_whole = |register: Register| code.is_declared && register < code.kept;
    let (mut defined, mut entering) = (FxHashMap::<_, Vec<u32>>::default(), FxHashMap::default());
    let (mut pending, mut uses) = (Vec::new(), Vec::new());
    let mut enter = |sets: &mut Sets, pending: &mut Vec<_>, key: (usize, Register)| {
        *entering.entry(key).or_insert_with(|| {
            let node = sets.add();
            pending.push((key, node));
            node
        })
    };
    for (number, range) in blocks.iter().enumerate() {
        for (op, node) in code.ops[range.clone()].iter().zip(count + range.start as u32..) {
            for register in op.reads() {
                let last = defined.get(&(number, register)).and_then(|it| it.last().copied());
                let known = is_whole(register).then_some(register).or(last);
                uses.push(known.unwrap_or_else(|| enter(&mut sets, &mut pending, (number, register))));
            }
            match op.writes() {
                Some(register) if is_whole(register) => sets.join(register, node),
                Some(register) => defined.entry((number, register)).or_default().push(node),
                None => {}
            }
        }
    }
    while let Some(((number, register), node)) = pending.pop().filter(|_| room > 0) {
        if number == 0 {
            sets.join(register, node);
        }
        for (earlier, is_thrown) in &before[number] {
            let own = defined.get(&(*earlier, register)).map_or(&[][..], Vec::as_slice);
            let reaching = if *is_thrown { own } else { &own[own.len().saturating_sub(1)..] };
            room = room.saturating_sub(1 + reaching.len());
            reaching.iter().for_each(|it| sets.join(node, *it));
            if *is_thrown || own.is_empty() {
                let further = enter(&mut sets, &mut pending, (*earlier, register));
                sets.join(node, further);
            }
        }
    }
    let mut origins = Vec::from_iter((0..count).map(|register| Origin { register, definition: None }));
    if room > 0 {
        renumber(code, &mut sets, uses, &mut origins);
    }
    origins
}

fn renumber(code: &mut Code, sets: &mut Sets, uses: Vec<u32>, origins: &mut Vec<Origin>) {
    let (count, mut uses, mut numbers) = (code.register_count, uses.into_iter(), FxHashMap::default());
    let op_count = code.ops.len();
    for (op, own) in code.ops.iter_mut().zip(count..) {
        let inputs = op.inputs.iter_mut().filter(|it| matches!(it, Slot::Register(_))).zip(&mut uses);
        for (slot, node) in inputs.chain(op.output.iter_mut().map(|it| (it, own))) {
            let (Slot::Register(register), root) = (*slot, sets.find(node)) else { continue };
            *slot = Slot::Register(if root < count {
                root
            } else {
                *numbers.entry(root).or_insert_with(|| {
                    origins.push(Origin {
                        register,
                        definition: Some((root - count) as usize).filter(|it| *it < op_count),
                    });
                    origins.len() as u32 - 1
                })
            });
        }
        debug_assert!(!matches!(op.action, Action::Shuffle(..)));
    }
}
