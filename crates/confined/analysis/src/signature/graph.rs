//! A function boiled down to its blocks, and the registers that each reads and writes.

use super::stacks::{self, Pushed};
use crate::flow::{Body, Callee, Formatted, Kind, Known, Step};
use crate::isa::ir::{Reads, Role, X87, bit};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Exit {
    Onward,
    /// These two index the callees that the graph was made with.
    Call(u32),
    TailCall(u32),
    Return,
}

#[derive(Hash)]
pub struct Block {
    /// Read before the block writes them.
    pub reads: Reads,
    pub writes: u64,
    pub exit: Exit,
    /// The argument registers that it writes, and does not read again before its call.
    pub given: u64,
    /// What that call reads if its callee is one that may take anything: what a format asks for, and all before a
    /// register that is given.
    pub implied: Reads,
    /// A format says that there is no more.
    pub is_counted: bool,
    pub pushed: Pushed,
    /// How many words it puts on the stack for its call, if that may pass a structure.
    pub stored_words: u8,
    pub result: ResultWrite,
    /// Whether it leaves a value unread in the register of a result's other half, if it touches that.
    pub leaves_second: Option<bool>,
    pub heads_loop: bool,
    /// A call leads to it whether or not that returns.
    pub is_handler: bool,
    /// These two are those of its last [`Step`].
    pub comes_back: bool,
    pub awaits: bool,
    /// Where its successors end in [`Graph::successors`]; they start where the last block's end.
    successors_end: u32,
}

/// What a block does with the register that integer results come back in.
#[derive(Clone, Copy, Default, Hash)]
pub struct ResultWrite {
    /// The size of its last write, or zero.
    pub size: u8,
    /// It reads the register after that write, or at all if there is none.
    pub read: bool,
    /// That write only takes the frame down, or checks the stack protector.
    pub is_rubbish: bool,
}

/// Graphs are large and are not cached: walking the function makes one again.
#[derive(Hash)]
pub struct Graph {
    /// The entry's block is first.
    pub blocks: Vec<Block>,
    pub leaves_x87_result: bool,
    /// See [`Body::may_catch`].
    pub may_catch: bool,
    successors: Vec<u32>,
    postorder: Vec<u32>,
}

impl Graph {
    /// Whom the last step of a block calls, if anyone.
    pub fn callee_of(step: &Step) -> Option<Callee> {
        step.callee().or(matches!(step.kind, Kind::Unresolved | Kind::Invalid).then_some(Callee::Unknown))
    }

    /// `callees` are sorted, and end in the unknown one, which also stands for any that they lack.
    pub fn of(world: &Known, body: &Body, callees: &[Callee]) -> Self {
        let steps = &body.steps[..body.reachable];
        let mut starts = vec![false; steps.len()];
        for (index, step) in steps.iter().enumerate() {
            let runs_on = step.kind == Kind::Plain
                && steps.get(index + 1).is_some_and(|next| next.address == step.end());
            if !runs_on {
                for next in body.successors(index).chain([index + 1]).filter(|next| *next < steps.len()) {
                    starts[next] = true;
                }
            }
        }
        let numbers: Vec<u32> = starts
            .iter()
            .enumerate()
            .scan(0, |number, (index, start)| {
                *number += u32::from(*start && index > 0);
                Some(*number)
            })
            .collect();

        let has_x87 = steps.iter().any(|it| it.x87 != X87::default());
        let mut graph = Self {
            may_catch: body.may_catch,
            leaves_x87_result: has_x87 && stacks::leaves_x87_result(body),
            blocks: Vec::with_capacity(numbers.last().map_or(0, |last| *last as usize + 1)),
            successors: Vec::with_capacity(numbers.last().map_or(0, |last| *last as usize * 3 / 2)),
            postorder: Vec::with_capacity(numbers.last().map_or(0, |last| *last as usize + 1)),
        };
        let number = |callee| callees.binary_search(&callee).unwrap_or(callees.len() - 1) as u32;
        let (mut reads, mut writes, mut result) = (Reads::default(), 0, ResultWrite::default());
        let (mut next, mut given, mut leaves_second, mut first) = (Vec::new(), 0, None, 0);
        let (abi, read_back) = (world.abi, std::cell::OnceCell::new());
        let x87_result = abi.extended_result.filter(|_| has_x87);
        let after_x87_results = Vec::from_iter(x87_result.into_iter().flat_map(|_| {
            let is_taken = |it: &usize| steps[*it].callee().is_some() && stacks::takes_x87_result(body, *it);
            (0..steps.len()).filter(is_taken).flat_map(|call| body.successors(call))
        }));
        let moves_stack = |step: &Step| step.writes & bit(abi.stack_pointer) != 0;
        // x86 writes several registers at once when it divides or repeats.
        let is_by_the_way =
            |step: &Step| moves_stack(step) || (abi.link.is_none() && step.writes.count_ones() > 1);
        for (index, step) in steps.iter().enumerate() {
            reads |= super::floats::reads_through_copy(steps, index, stacks::reads_of(abi, body, step))
                .only(!writes);
            if let Some(register) = x87_result.filter(|_| after_x87_results.contains(&index)) {
                reads |= Reads::of(register, 10);
            }
            writes |= step.writes;
            given = given & !(step.reads.any | step.reads.maybe)
                | if is_by_the_way(step) { 0 } else { step.writes & abi.argument_registers() };
            result.read |= step.reads.any & bit(abi.result) != 0;
            if step.writes & bit(abi.result) != 0 {
                let follows_push = index > 0 && moves_stack(&steps[index - 1]) && steps[index - 1].stores;
                result = ResultWrite {
                    size: if step.narrow { 4 } else { abi.word },
                    read: false,
                    is_rubbish: step.role == Role::ReadsCanary
                        || (moves_stack(step) && abi.link.is_none() && !follows_push),
                };
            }
            if (step.reads.any | step.writes) & bit(abi.second_result) != 0 {
                // A pop may only make room, and x86 fills both registers whenever it multiplies or divides.
                let by_the_way =
                    bit(abi.stack_pointer) | if abi.link.is_none() { bit(abi.result) } else { 0 };
                let is_for_branch = step.reads.any & step.writes != 0
                    && steps.get(index + 1).is_some_and(|next| next.conditional);
                leaves_second = Some(
                    step.writes & bit(abi.second_result) != 0
                        && step.writes & by_the_way == 0
                        && !is_for_branch,
                );
            }
            if starts.get(index + 1) == Some(&false) {
                continue;
            }
            // Hardened code clears every register that it has used.
            if step.kind == Kind::Return && (given & !abi.result_registers()).count_ones() > 1 {
                leaves_second = leaves_second.map(|_| false);
            }
            let exit = match (step.kind, Self::callee_of(step)) {
                (Kind::Call(_), Some(callee)) => Exit::Call(number(callee)),
                (_, Some(callee)) => Exit::TailCall(number(callee)),
                (Kind::Return, _) => Exit::Return,
                _ => Exit::Onward,
            };
            next.extend(body.successors(index).filter_map(|next| numbers.get(next).copied()));
            next.sort_unstable();
            next.dedup();
            graph.successors.append(&mut next);
            graph.blocks.push(Block {
                reads,
                writes,
                exit,
                given,
                implied: if matches!(exit, Exit::Call(_) | Exit::TailCall(_)) {
                    implied(world, step, given) | counted_floats(world, &steps[..=index]).unwrap_or_default()
                } else {
                    Reads::default()
                },
                is_counted: step.formatted.is_some_and(|format| {
                    abi.declared_arguments()
                        .iter()
                        .skip(format.integers.into())
                        .all(|it| given & bit(*it) == 0)
                }),
                pushed: if let Exit::Call(_) = exit {
                    Pushed::of(abi, &steps[first..=index])
                } else {
                    Pushed::default()
                },
                stored_words: match step.kind {
                    Kind::Call(Callee::Code(_)) => {
                        stacks::stored_words(abi, &steps[first..=index], steps, &read_back)
                    }
                    _ => 0,
                },
                result,
                leaves_second: leaves_second.take(),
                heads_loop: false,
                is_handler: false,
                comes_back: step.comes_back,
                awaits: step.awaits,
                successors_end: graph.successors.len() as u32,
            });
            (reads, writes, result, given) = Default::default();
            first = index + 1;
        }
        for step in body.landings.iter().filter_map(|it| body.step_at(it.to)) {
            graph.blocks[numbers[step] as usize].is_handler = true;
        }
        graph.order_blocks();
        graph
    }

    fn order_blocks(&mut self) {
        #[derive(Clone, Copy, PartialEq)]
        enum Visit {
            New,
            Open,
            Done,
        }
        let mut visits = vec![Visit::New; self.blocks.len()];
        let mut stack = Vec::from_iter((!visits.is_empty()).then_some((0, 0)));
        while let Some((block, taken)) = stack.pop() {
            visits[block] = Visit::Open;
            let Some(next) = self.successors(block).nth(taken) else {
                visits[block] = Visit::Done;
                self.postorder.push(block as u32);
                continue;
            };
            stack.push((block, taken + 1));
            match visits[next] {
                Visit::New => stack.push((next, 0)),
                Visit::Open => self.blocks[next].heads_loop = true,
                Visit::Done => {}
            }
        }
    }

    /// Each block after its successors, loops aside.
    pub fn postorder(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.postorder.iter().map(|block| *block as usize)
    }

    pub fn successors(&self, block: usize) -> impl Iterator<Item = usize> + use<'_> {
        let start = block.checked_sub(1).map_or(0, |before| self.blocks[before].successors_end);
        self.successors[start as usize..self.blocks[block].successors_end as usize]
            .iter()
            .map(|next| *next as usize)
    }
}

fn implied(world: &Known, call: &Step, given: u64) -> Reads {
    let (abi, format) =
        (world.abi, call.formatted.unwrap_or(Formatted { integers: 0, floats: 0, narrow: 0 }));
    // With a float in one position, the integer register of that position is unused.
    let before_given =
        abi.declared_arguments().iter().rposition(|it| given & bit(*it) != 0).filter(|_| !abi.positional);
    let count = before_given.unwrap_or(0).max(format.integers.into());
    let size = |position: usize| if u32::from(format.narrow) >> position & 1 == 1 { 4 } else { abi.word };
    let integers = abi
        .declared_arguments()
        .iter()
        .take(count)
        .enumerate()
        .map(|(position, it)| Reads::of(*it, size(position)));
    let floats = abi.float_arguments.iter().take(format.floats.into()).map(|it| Reads::of(*it, 8));
    integers.chain(floats).fold(Reads::default(), |all, it| all | it)
}

/// The floating-point arguments of the last step, if it is a call that is told how many there are.
pub fn counted_floats(world: &Known, steps: &[Step]) -> Option<Reads> {
    let (Some(counter), [before @ .., call]) = (world.abi.float_count, steps) else { return None };
    call.callee()?;
    // A compiler may know that one of the program's functions keeps the count.
    let is_passed =
        |step: &&Step| matches!(step.kind, Kind::Plain | Kind::Call(Callee::Code(_))) && step.falls;
    let mut recent = before.iter().rev().take(24).take_while(is_passed);
    let set = recent.find(|step| (step.writes | step.reads.any) & bit(counter) != 0)?;
    let floats = world.abi.float_arguments.get(..set.value.filter(|_| set.reads.any == 0)? as usize)?;
    Some(floats.iter().fold(Reads::default(), |all, register| all | Reads::of(*register, 8)))
}
