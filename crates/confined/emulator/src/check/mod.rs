//! Runs a function's C and its machine code on the same states, and compares what they do.
//!
//! `lower` gives the syntax tree its meaning by C's rules alone. `run` interprets that, and makes up each value when it
//! is first read: a parameter, memory or a call's result. `explore` changes those values so that comparisons go the other
//! way. `replay` then gives the machine code the same values, and expects the same calls, stores and result.
//!
//! No callee is run. Each returns a made-up value, and may change any memory outside the frame.

mod code;
mod explore;
mod lower;
mod places;
mod replay;
mod run;
mod value;

use std::rc::Rc;

use ghidra::lifter::Lifter;
use program::checking::{Checked, Status};
use program::emulation::Setup;
use program::plan::Plan;
use program::syntax::Function;
use program::{Address, Result, Span, Variable};

use self::explore::Explorer;
use self::replay::{Replay, Verdict};
use crate::Subject;
use crate::machine::Machine;
use crate::overlay::Layout;

/// Room above the function's frame, for its caller's.
const STACK_ABOVE: u64 = 0x1_0000;

pub struct Case<'c> {
    pub function: &'c Function,
    pub variables: &'c [Variable],
    pub plan: Plan,
    /// The starts of its blocks.
    pub blocks: Vec<Address>,
}

pub fn check(subject: &Subject, lifter: &mut Lifter, cases: &[Case]) -> Result<Vec<Checked>> {
    let setup = Setup::starting_at(Address(0));
    let mut machine = Machine::new(subject, lifter, &setup)?;
    let (image, word) = (subject.memory.image, machine.word());
    let code = cases
        .iter()
        .filter_map(|it| subject.facts.function(it.plan.entry))
        .flat_map(|it| it.chunks.iter().copied());
    let thread = image.linkage.thread_slots.iter().map(|it| Span::new(it.0, 2 * word));
    let own_pointer = image.arch.is_x86().then(|| Span::new(Address(machine.thread_pointer), word));
    let fixed =
        Span::merge(image.constant.iter().copied().chain(code).chain(thread).chain(own_pointer).collect());
    // It is aligned as it is at a real call.
    let pushed = u64::from(machine.convention.return_address_size);
    let entry =
        machine.stack.end.0 - machine.stack_room(STACK_ABOVE) - pushed - image.arch.stack_bias() as u64;
    let layout = Rc::new(Layout { fixed, stack: machine.stack, entry });
    Ok(cases.iter().map(|case| check_one(&mut machine, &layout, case)).collect())
}

fn check_one(machine: &mut Machine, layout: &Rc<Layout>, case: &Case) -> Checked {
    let blocks = case.blocks.len() as u32;
    let mut checked = Checked { blocks, reason: None, ..Checked::not_run(String::new()) };
    let is_stub = machine.subject.facts.function(case.plan.entry).is_some_and(|it| it.thunk_to.is_some());
    if is_stub && machine.arch == program::Arch::PowerPc {
        return Checked {
            reason: Some("it is a stub that counts from a register of its caller's".into()),
            ..checked
        };
    }
    let moved = |depth: i32| {
        let entry = (layout.entry & !63).wrapping_add_signed((-depth).into());
        Rc::new(Layout { fixed: layout.fixed.clone(), entry, ..**layout })
    };
    let layout = &case.plan.frame.aligned_at.map_or_else(|| layout.clone(), moved);
    let code = match lower::lower(machine, layout, case) {
        Ok(code) => code,
        Err(reason) => return Checked { reason: Some(reason), ..checked },
    };
    let (mut explorer, mut replay) = (Explorer::new(&code), Replay::new(machine, layout, &code, &case.plan));
    while let Some(trace) = explorer.next(machine, layout) {
        match replay.compare(machine, &trace) {
            Verdict::Same => checked.runs += 1,
            Verdict::Unknown(reason) => checked.reason = Some(reason),
            Verdict::Different(difference) => {
                (checked.runs, checked.difference) = (checked.runs + 1, Some(difference));
                break;
            }
        }
    }
    let ran = replay.reached();
    checked.reached =
        case.blocks.iter().filter(|start| Span::find(&ran, **start, |it| *it).is_some()).count() as u32;
    checked.code = ran;
    match (checked.runs, &checked.difference) {
        (0, _) => Checked { reason: checked.reason.or(explorer.obstacle), ..checked },
        (_, None) => Checked { status: Status::Agrees, reason: None, ..checked },
        _ => Checked { status: Status::Differs, reason: None, ..checked },
    }
}
