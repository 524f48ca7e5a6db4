//! A function boiled down to its blocks, and the registers that each reads and writes.

use program::Address;
use program::processor::Registers;

use crate::flow::{Body, Callee, Frame, Kind, Step, World};
use crate::isa::ir::{Reads, Role, bit, registers};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Onward,
    /// These two index [`Summary::callees`].
    Call(u32),
    TailCall(u32),
    Return,
}

pub struct Block {
    /// Read before the block writes them.
    pub reads: Reads,
    pub writes: u64,
    pub exit: Exit,
    pub result: ResultWrite,
    pub heads_loop: bool,
    /// Where its successors end in [`Summary::successors`]; they start where the last block's end.
    successors_end: u32,
}

/// What a block does with the register that integer results come back in.
#[derive(Clone, Copy, Default)]
pub struct ResultWrite {
    /// The size of its last write, or zero.
    pub size: u8,
    /// It reads the register after that write, or at all if there is none.
    pub read: bool,
}

pub struct Summary {
    /// The entry's block is first.
    pub blocks: Vec<Block>,
    pub callees: Vec<Callee>,
    /// The registers that any of its instructions writes.
    pub writes: u64,
    /// The registers that can hold its arguments, as far as its own code says.
    pub arguments: u64,
    /// The registers that a patch is known to put back.
    pub restored: u64,
    successors: Vec<u32>,
    postorder: Vec<u32>,
    pub frame: Frame,
}

impl Summary {
    pub fn of(world: &World, body: &Body) -> Self {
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

        let kept = world.corrections.kept.get(&body.entry);
        let set = |names: &[String]| {
            let is_named =
                |it: &u8| names.iter().any(|name| name == Registers::of(world.memory.image.arch).name(*it));
            registers(world.abi.volatile).filter(is_named).map(bit).sum::<u64>()
        };
        let mut summary = Self {
            blocks: Vec::with_capacity(numbers.last().map_or(0, |last| *last as usize + 1)),
            callees: Vec::new(),
            writes: steps.iter().fold(0, |all, step| all | step.writes),
            arguments: crate::go::arguments(world, steps)
                .or(kept.map(|it| set(&it.arguments)))
                .unwrap_or(u64::MAX),
            restored: kept.map_or(0, |it| set(&it.spared)),
            successors: Vec::new(),
            postorder: Vec::new(),
            frame: body.frame.clone(),
        };
        let (mut reads, mut writes, mut result) = (Reads::default(), 0, ResultWrite::default());
        let mut next = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            reads |= (step.reads | counted_floats(world, &steps[..=index])).only(!writes);
            writes |= step.writes;
            result.read |= step.reads.any & bit(world.abi.result) != 0;
            if step.writes & bit(world.abi.result) != 0 {
                result = ResultWrite {
                    size: if step.narrow { 4 } else { world.abi.word },
                    read: step.role == Role::ReadsCanary,
                };
            }
            if starts.get(index + 1) == Some(&false) {
                continue;
            }
            let exit = match (step.kind, step.callee()) {
                (Kind::Call(_), Some(callee)) => Exit::Call(summary.add_callee(callee)),
                (_, Some(callee)) => Exit::TailCall(summary.add_callee(callee)),
                (Kind::Unresolved | Kind::Invalid, _) => Exit::TailCall(summary.add_callee(Callee::Unknown)),
                (Kind::Return, _) => Exit::Return,
                _ => Exit::Onward,
            };
            next.extend(body.successors(index).filter_map(|next| numbers.get(next).copied()));
            next.sort_unstable();
            next.dedup();
            summary.successors.append(&mut next);
            summary.blocks.push(Block {
                reads,
                writes,
                exit,
                result,
                heads_loop: false,
                successors_end: summary.successors.len() as u32,
            });
            (reads, writes, result) = Default::default();
        }
        summary.callees.shrink_to_fit();
        summary.order_blocks();
        summary
    }

    fn add_callee(&mut self, callee: Callee) -> u32 {
        self.callees.push(callee);
        self.callees.len() as u32 - 1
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

    pub fn local_callees(&self) -> impl Iterator<Item = Address> {
        self.callees
            .iter()
            .filter_map(|callee| if let Callee::Code(entry) = callee { Some(*entry) } else { None })
    }
}

/// The floating-point arguments of the last step, if it is a call that is told how many there are.
fn counted_floats(world: &World, steps: &[Step]) -> Reads {
    let (Some(counter), [before @ .., call]) = (world.abi.float_count, steps) else {
        return Reads::default();
    };
    if call.callee().is_none() {
        return Reads::default();
    }
    let mut recent = before.iter().rev().take(12).take_while(|step| step.kind == Kind::Plain);
    let set = recent.find(|step| step.writes & bit(counter) != 0).filter(|step| step.reads.any == 0);
    let floats = world.abi.float_arguments.get(..set.and_then(|step| step.value).unwrap_or(0) as usize);
    floats.unwrap_or_default().iter().fold(Reads::default(), |all, register| all | Reads::of(*register, 8))
}
