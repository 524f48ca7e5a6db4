//! Finds what x86's instructions with `rep` do, so that each is shown as one call and not as a loop.

use program::plan::{Call, Callee, Plan, Rewrite};
use program::processor::x86::{RAX, RCX, RDI, RSI};
use program::syntax::{Intrinsic, Repeated};
use program::{Address, Arch, Parameter, Prototype, Storage, Type};

use crate::flow::{Body, Kind, Tracer};
use crate::isa::ir::{Role, bit, mask};
use crate::isa::{Abi, StringOperation, string_operation};

/// A larger structure is copied to a call's arguments by `inline_memcpy`.
const MAX_COPIED_WORDS: u64 = 32;

pub struct Repeat {
    pub step: usize,
    pub repeated: Repeated,
    pub is_call: bool,
    /// How many bytes it writes, if that is fixed.
    pub written: Option<u64>,
}

pub fn find(tracer: &mut Tracer, plan: &mut Plan) -> Vec<Repeat> {
    let (body, memory, word) = (tracer.body, tracer.world.memory, tracer.world.abi.word);
    plan.has_one_direction = matches!(memory.image.arch, Arch::X86 | Arch::X86_64)
        && body.steps.iter().all(|it| it.role != Role::SetsDirection);
    let mut found = Vec::new();
    for step in
        (0..body.reachable).filter(|it| plan.has_one_direction && body.steps[*it].role == Role::Repeats)
    {
        let Some((operation, size)) = string_operation(memory, body.steps[step].address) else { continue };
        let count = tracer.proven_number(step, RCX).map(|it| it & mask(word));
        let mut is_zero = || tracer.proven_number(step, RAX).is_some_and(|it| it & mask(size) == 0);
        let repeated = match operation {
            StringOperation::Move => Repeated::Memcpy,
            StringOperation::Store if size == 1 || is_zero() => Repeated::Memset,
            StringOperation::Store => Repeated::Fill(size),
            StringOperation::Scan if count == Some(mask(word)) && is_zero() => Repeated::Strlen,
            // With a count of zero, it would leave the flags as they were.
            StringOperation::Compare if count > Some(0) && !is_read_after(body, step) => Repeated::Memcmp,
            StringOperation::Scan | StringOperation::Compare => continue,
        };
        let words = count.filter(|it| (1..=MAX_COPIED_WORDS).contains(it) && size == word);
        let is_argument = repeated == Repeated::Memcpy && fills_top_of_stack(body, step);
        let words = words.filter(|_| is_argument).map(|it| it as u8);
        let rewrite = words.map_or(Rewrite::Repeats(repeated, size), Rewrite::CopiesWords);
        plan.rewrites.push((body.steps[step].address, rewrite));
        let writes = matches!(operation, StringOperation::Move | StringOperation::Store);
        found.push(Repeat {
            step,
            repeated,
            is_call: words.is_none(),
            written: count.filter(|_| writes).and_then(|it| it.checked_mul(size.into())),
        });
    }
    found
}

/// Whether it writes where the stack pointer points, as it does to pass a structure.
fn fills_top_of_stack(body: &Body, step: usize) -> bool {
    let mut run = body.steps[..step].iter().rev().take_while(|it| it.kind == Kind::Plain);
    let setter = run.find(|it| it.writes & bit(RDI) != 0);
    // A local variable can lie there too. That stays, and the room for arguments is given up.
    let depth = body.steps[step].depth;
    let is_new = body.steps[..step].iter().any(|it| it.callee().is_some() && it.depth != depth)
        || body.steps[step..].iter().any(|it| it.callee().is_some() && it.depth != depth);
    setter.is_some_and(|it| it.points_at == Some(0)) && is_new
}

/// Whether any instruction reads what this one leaves in its registers.
fn is_read_after(body: &Body, first: usize) -> bool {
    let mut looked_for = vec![0; body.steps.len()];
    let mut pending = Vec::from_iter(body.successors(first).map(|next| (next, body.steps[first].writes)));
    while let Some((index, registers)) = pending.pop() {
        let (step, registers) = (&body.steps[index], registers & !looked_for[index]);
        looked_for[index] |= registers;
        if step.reads.any & registers != 0 {
            return true;
        }
        let left = registers & !step.writes;
        pending.extend(
            body.successors(index).filter(|_| left != 0 && step.callee().is_none()).map(|next| (next, left)),
        );
    }
    false
}

pub fn call(abi: &Abi, site: Address, repeated: Repeated) -> Call {
    let (memory, text, count) = (Type::Void.pointer(), Type::Char(1).pointer(), Type::Unsigned(abi.word));
    let (result, parameters) = match repeated {
        Repeated::Memcpy => (Type::Void, vec![(RDI, memory.clone()), (RSI, memory), (RCX, count)]),
        Repeated::Memset => (Type::Void, vec![(RDI, memory), (RAX, Type::Unsigned(1)), (RCX, count)]),
        Repeated::Fill(size) => (Type::Void, vec![(RDI, memory), (RAX, Type::Unsigned(size)), (RCX, count)]),
        Repeated::Strlen => (count, vec![(RDI, text)]),
        Repeated::Memcmp => (Type::Signed(4), vec![(RSI, memory.clone()), (RDI, memory), (RCX, count)]),
    };
    let placed =
        |(register, ty)| Parameter { storage: Some(Storage::Register(register)), ..Parameter::new("", ty) };
    let result_register = (result != Type::Void).then_some(RCX);
    let parameters = parameters.into_iter().map(placed).collect();
    let callee = Callee {
        prototype: Prototype::Declared { result, parameters, variadic: false, format: None },
        result_register,
        preserves: (abi.volatile | bit(RDI) | bit(RSI)) & !result_register.map_or(0, bit),
        ..Callee::unknown(site)
    };
    let intrinsic = Some(Intrinsic::Repeated(repeated));
    Call { site, callee, more: Vec::new(), is_complete: true, structure: None, intrinsic }
}
