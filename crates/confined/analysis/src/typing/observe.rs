//! Takes a function's blocks in order, each once, and follows its values through joins, calls and returns.
//!
//! Where paths meet with different values in one place, that place gets a new value. The old ones flow into it only if it is
//! needed, since a register that is no longer read holds unrelated things on each path.

use program::{Address, Facts, Memory, Platform, Storage, Type};

use super::evidence::{Evidence, Node, Shared, Sign, Way};
use super::machine::{Machine, State, Value};
use super::{Hint, Interface, Interfaces, outputs};
use crate::flow::{Body, Callee, Kind, Step, World};
use crate::isa::Abi;
use crate::isa::ir::{self, Control, FLOAT, Lifted, Role};

#[derive(Default)]
struct Block {
    steps: Vec<usize>,
    /// As positions in the order of the blocks.
    sources: Vec<usize>,
    /// The registers that it can change, and a bit for each place on the stack.
    changes: (u64, u64),
}

fn slot_bit(place: i32) -> u64 {
    1 << (place >> 2 & 63)
}

/// In reverse postorder.
fn blocks(body: &Body, volatile: u64) -> Vec<Block> {
    let edges = body.edges();
    let run = |first: usize| {
        let next = |index: &usize| {
            let mut successors = body.successors(*index);
            successors
                .next()
                .filter(|it| successors.next().is_none() && *it != 0 && edges.predecessors(*it).len() == 1)
        };
        let steps = Vec::from_iter(std::iter::successors(Some(first), next));
        (Vec::from_iter(body.successors(steps[steps.len() - 1])), steps)
    };
    let (mut blocks, mut is_seen, mut path) = (Vec::new(), vec![false; body.steps.len()], vec![run(0)]);
    is_seen[0] = true;
    while let Some((pending, _)) = path.last_mut() {
        match pending.pop() {
            Some(next) if std::mem::replace(&mut is_seen[next], true) => {}
            Some(next) => path.push(run(next)),
            None => blocks.extend(path.pop().map(|(_, steps)| Block { steps, ..Block::default() })),
        }
    }
    blocks.reverse();
    let mut ended = vec![None; body.steps.len()];
    blocks.iter().enumerate().for_each(|(position, it)| ended[it.steps[it.steps.len() - 1]] = Some(position));
    for block in &mut blocks {
        block.sources = edges.predecessors(block.steps[0]).filter_map(|it| ended[it]).collect();
        for step in block.steps.iter().map(|it| &body.steps[*it]) {
            block.changes.0 |= step.writes | if step.callee().is_some() { volatile } else { 0 };
            block.changes.1 |= step.slot.filter(|_| step.stores).map_or(0, |it| slot_bit(it.0));
        }
    }
    blocks
}

/// A place that gets a new value at the start of a block.
struct Join {
    node: Node,
    block: usize,
    place: Storage,
}

fn held(state: &State, place: Storage) -> Value {
    match place {
        Storage::Register(register) => {
            state.registers.get(usize::from(register)).copied().unwrap_or_default()
        }
        Storage::Stack(offset) => state.slot(offset),
    }
}

fn put(state: &mut State, place: Storage, value: Value) {
    match place {
        Storage::Register(register) => {
            state.registers.get_mut(usize::from(register)).into_iter().for_each(|it| *it = value)
        }
        Storage::Stack(offset) => state.set_slot(offset, value),
    }
}

pub fn function(world: &mut World, facts: &Facts, interfaces: &Interfaces, body: &Body) -> Evidence {
    let (abi, known) = (world.abi, world.share());
    let pointee = |address: Address| match facts.string_around(address) {
        _ if facts.function(known.without_mode(address)).is_some() => Some(Type::Code),
        Some(_) if facts.image.is_constant(address) => Some(Type::Char(1)),
        _ => None,
    };
    let mut machine = Machine::new(abi, &pointee);
    let Some(own) = interfaces.get(&body.entry).filter(|_| !body.steps.is_empty()) else {
        return machine.finish();
    };
    for (storage, stated) in &own.parameters {
        let value = Value::of(machine.shared(Shared::Parameter(body.entry, *storage)));
        stated.iter().for_each(|ty| declare(&mut machine, value, ty));
        put(&mut machine.state, *storage, value);
    }
    for (storage, hint) in &own.hints {
        let value = held(&machine.state, *storage);
        take_hint(&mut machine, value, hint, Way::Join);
    }
    machine.state.registers[usize::from(abi.stack_pointer)] = Value::Stack(0);

    let mut mentions = body.mentions.clone();
    mentions.sort_unstable();
    let (blocks, at_entry) = (blocks(body, abi.volatile), machine.state.clone());
    let handlers = rustc_hash::FxHashSet::from_iter(body.landings.iter().map(|it| it.to));
    let (mut ends, mut joins, mut lifted) = (Vec::<State>::new(), Vec::new(), Lifted::default());
    for (position, block) in blocks.iter().enumerate() {
        let earlier = Vec::from_iter(block.sources.iter().filter_map(|it| ends.get(*it)));
        machine.state = earlier.first().copied().unwrap_or(&at_entry).clone();
        // Every block of a loop comes between its head and the last block that leads back.
        let last = block.sources.iter().copied().max().filter(|it| *it >= position);
        let in_loop = last.map_or(&[][..], |last| &blocks[position..=last]);
        let changes = in_loop.iter().fold((0, 0), |all, it| (all.0 | it.changes.0, all.1 | it.changes.1));
        if earlier.len() > 1 || last.is_some() {
            let registers = (0..FLOAT)
                .filter(|it| *it != abi.stack_pointer)
                .map(|it| (Storage::Register(it), changes.0 & ir::bit(it)));
            let slots =
                machine.state.slots.iter().map(|it| (Storage::Stack(it.0), changes.1 & slot_bit(it.0)));
            for (place, can_change) in Vec::from_iter(registers.chain(slots)) {
                let first = held(&machine.state, place);
                if can_change != 0 || earlier.iter().any(|it| held(it, place) != first) {
                    let node = machine.node();
                    if let Value::Word { node: start, .. } = first {
                        let start = machine.uses[start as usize];
                        machine.uses[node as usize].is_cursor =
                            start.is_cursor || (start.is_object && can_change != 0);
                    }
                    joins.push(Join { node, block: position, place });
                    put(&mut machine.state, place, Value::of(node));
                }
            }
        }
        for step in block.steps.iter().map(|it| &body.steps[*it]) {
            if handlers.contains(&step.address) {
                ir::registers(abi.volatile)
                    .for_each(|it| put(&mut machine.state, Storage::Register(it), Value::Unknown));
            }
            let first = mentions.partition_point(|it| it.from < step.address);
            let count = mentions[first..].iter().take_while(|it| it.from == step.address).count();
            if world.decoder.lift(step.address, &mut lifted) {
                // What a conditional return does is not done on the way on.
                let before = (lifted.predicated && step.comes_back).then(|| machine.state.clone());
                machine.run(step, &lifted, &mentions[first..first + count]);
                leave(&mut machine, step, &lifted, (own, interfaces), known.memory);
                before.into_iter().for_each(|it| machine.state = it);
            }
            // Where the function has aligned its stack, that is taken to have changed nothing.
            let stack = &mut machine.state.registers[usize::from(abi.stack_pointer)];
            *stack = match (step.depth, *stack) {
                (Some(depth), _) => Value::Stack(depth),
                (None, Value::Stack(depth)) if abi.registers_are_optional => {
                    Value::Stack(depth + i32::from(step.popped))
                }
                _ => Value::Unknown,
            };
        }
        ends.push(std::mem::take(&mut machine.state));
    }

    let mut pending = Vec::from_iter(joins.iter().filter(|it| machine.uses[it.node as usize].is_needed));
    while let Some(Join { node, block, place }) = pending.pop() {
        let states =
            blocks[*block].sources.iter().map(|it| &ends[*it]).chain((*block == 0).then_some(&at_entry));
        for value in states.map(|it| held(it, *place)) {
            if let Value::Word { node: source, .. } = value
                && !machine.uses[source as usize].is_needed
            {
                pending.extend(joins.binary_search_by_key(&source, |it| it.node).map(|it| &joins[it]));
            }
            machine.flow(value, *node, Way::Join);
        }
    }
    machine.finish()
}

fn declare(machine: &mut Machine, value: Value, ty: &Type) {
    let sign = match ty.pointee() {
        Some(pointee) if *pointee.plain() == Type::Void => Sign::Pointer,
        Some(pointee) => Sign::PointsTo(pointee.unqualified()),
        None if matches!(value, Value::Word { .. }) => Sign::Number,
        None => return,
    };
    machine.note(value, sign);
}

fn take_hint(machine: &mut Machine, value: Value, hint: &Hint, way: Way) {
    match hint {
        Hint::Type(ty) => declare(machine, value, ty),
        Hint::Class(number) if matches!(value, Value::Word { .. }) => {
            let class = machine.shared(Shared::Class(*number));
            machine.flow(value, class, way);
        }
        Hint::Class(_) => {}
    }
}

/// Follows a step's call, and then its return.
fn leave(
    machine: &mut Machine,
    step: &Step,
    lifted: &Lifted,
    (own, interfaces): (&Interface, &Interfaces),
    memory: Memory,
) {
    let abi = machine.abi;
    let before = (step.conditional && step.comes_back).then(|| machine.state.clone());
    if let Some(callee) = step.callee() {
        // The walk may have seen one target, such as that in a table's first row.
        let target = match (step.role, lifted.control) {
            (Role::Dispatches(register), _) => held(&machine.state, Storage::Register(register)),
            (_, Control::Call(target) | Control::Jump(target))
                if !step.direct && !matches!(callee, Callee::Import(_)) =>
            {
                machine.read(target)
            }
            _ => Value::Unknown,
        };
        machine.note(target, Sign::PointsTo(Type::Code));
        if let Value::Word { node, offset: 0, stride: 0 } = target {
            machine.evidence.calls.push((node, step.address));
            pass_to_pointer(machine, step, node);
        }
        let (callee, mut written) = (callee.address().and_then(|it| interfaces.get(&it)), Vec::new());
        if memory.image.platform == Platform::Windows {
            const MAX_ARGUMENTS: usize = 12;
            let arguments =
                Vec::from_iter(places(abi).take(MAX_ARGUMENTS).map(|it| argument(machine, step, it)));
            let stated = |position: usize| callee?.parameters.get(position)?.1.as_ref();
            let may_write = |position: usize| {
                stated(position).is_none_or(|it| it.pointee().and_then(Type::pointee).is_some())
            };
            let method = machine.virtual_slot(target, arguments[0]);
            written =
                outputs::observe(machine, (memory, own.address, step.address), &arguments, method, may_write);
        }
        call(machine, step, callee);
        written.into_iter().for_each(|(place, value)| machine.state.set_slot(place, value));
    }
    if matches!(step.kind, Kind::Return | Kind::TailCall(_)) && own.result == Some(None) {
        let result = machine.shared(Shared::Result(own.address));
        machine.flow(machine.state.registers[usize::from(abi.result)], result, Way::Returned);
    }
    before.into_iter().for_each(|it| machine.state = it);
}

fn argument(machine: &Machine, step: &Step, storage: Storage) -> Value {
    let abi = machine.abi;
    let pushed = if matches!(step.kind, Kind::Call(_)) { i32::from(abi.return_address_size) } else { 0 };
    match (storage, machine.state.registers[usize::from(abi.stack_pointer)]) {
        (Storage::Stack(offset), Value::Stack(depth)) => {
            machine.state.slot(depth.saturating_add(offset - pushed))
        }
        (Storage::Stack(_), _) => Value::Unknown,
        (register, _) => held(&machine.state, register),
    }
}

/// Those of a call's arguments, if each is a word.
fn places(abi: &'static Abi) -> impl Iterator<Item = Storage> {
    let on_stack = (0..).map(|it| Storage::Stack(abi.first_stack_argument + it * i32::from(abi.word)));
    abi.declared_arguments().iter().map(|it| Storage::Register(*it)).chain(on_stack)
}

/// Which of these are arguments is known only once the call's targets are.
fn pass_to_pointer(machine: &mut Machine, step: &Step, called: Node) {
    const FIRST_ARGUMENTS: usize = 4;
    for storage in places(machine.abi).take(FIRST_ARGUMENTS) {
        if let Value::Word { node, offset: 0, stride: 0 } = argument(machine, step, storage) {
            machine.pass_to_pointer(called, storage, node);
        }
    }
}

fn call(machine: &mut Machine, step: &Step, callee: Option<&Interface>) {
    let (abi, unknown) = (machine.abi, Interface::default());
    let callee = callee.unwrap_or(&unknown);
    // The program's own functions have taken theirs. An argument can be of a class that is derived from the parameter's.
    for (storage, hint) in callee.hints.iter().filter(|_| callee.parameters.is_empty()) {
        take_hint(machine, argument(machine, step, *storage), hint, Way::Memory);
    }
    for (storage, stated) in &callee.parameters {
        let value = argument(machine, step, *storage);
        match stated {
            Some(ty) => declare(machine, value, ty),
            None => {
                let parameter = machine.shared(Shared::Parameter(callee.address, *storage));
                machine.flow(value, parameter, Way::Argument);
            }
        }
        // The callee may write there.
        if let Value::Stack(place) = value {
            machine.state.set_slot(place, Value::Unknown);
        }
    }
    for register in ir::registers(abi.volatile & !callee.preserves) {
        put(&mut machine.state, Storage::Register(register), Value::Unknown);
    }
    if callee.preserves & ir::bit(abi.result) != 0 {
        return;
    }
    let received = machine.node();
    if callee.result.iter().flatten().all(|ty| ty.pointee().is_some_and(|it| *it.plain() == Type::Void)) {
        machine.evidence.received.push((received, step.address, callee.address));
    }
    match &callee.result {
        Some(Some(ty)) => declare(machine, Value::of(received), ty),
        Some(None) => {
            let result = machine.shared(Shared::Result(callee.address));
            machine.flow(Value::of(result), received, Way::Received);
        }
        None => {}
    }
    put(&mut machine.state, Storage::Register(abi.result), Value::of(received));
}
