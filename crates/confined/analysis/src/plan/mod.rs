//! Briefs the decompiler on one function: whom it calls, what data it uses, and which of its
//! instructions do not mean what they seem to.

mod adoption;
mod calls;
mod declared;
mod described;
mod divisions;
mod frame;
mod handlers;
mod numbers;
mod omissions;
mod parameters;
mod protector;
mod repeats;
mod returns;
mod stack_pointer;

use std::collections::{BTreeMap, BTreeSet};

use program::plan::{self, Data, Plan, Rewrite};
use program::{Address, Arch, Facts, Prototype, ReferenceKind, Returns, Slot, Storage, SymbolKind, Type};

pub use self::declared::offer;
pub use self::parameters::storages;
use crate::flow::{Body, Callee, Kind, Mention, Tracer, World};
use crate::isa::ir::Role;
use crate::strings::{self, Literal};

/// How many thunks in a row are looked through.
pub const MAX_THUNKS: usize = 8;

pub fn build(world: &mut World, facts: &Facts, body: &Body) -> Plan {
    let mut tracer = Tracer::new(world, body);
    let mut plan = Plan { entry: body.entry, switches: body.switches.clone(), ..Plan::default() };
    plan.switches.iter_mut().for_each(|switch| crate::flow::complete_index(&mut tracer, switch));
    (plan.thumb, plan.pinned) = (tracer.world.thumb.contains(&body.entry), Vec::from_iter(tracer.pinned));
    plan.at_entry
        .extend(tracer.world.abi.own_address.map(|register| (register, body.entry + u64::from(plan.thumb))));
    plan.at_entry.extend(tracer.world.abi.zero_at_entry.map(|register| (register, Address(0))));
    plan.pinned.extend(tracer.world.abi.zero.map(|register| (register, Address(0))));
    plan.rewrites = protector::rewrites(&mut tracer, facts);
    plan.rewrites.extend(crate::go::rewrites(tracer.world, body));
    for index in 0..body.reachable {
        let address = body.steps[index].address;
        plan.rewrites
            .extend(rewrites(&mut tracer, index).into_iter().flatten().map(|rewrite| (address, rewrite)));
    }
    plan.rewrites.extend(stack_pointer::rewrites(&mut tracer));
    rounding(&tracer, &mut plan);
    plan.warnings.extend(open_loops(body));
    plan.rewrites
        .extend(frame::saves_of_conditions(tracer.world, body).iter().map(|it| (it.address, Rewrite::Skip)));
    plan.rewrites.extend(flags_at_entry(tracer.world, body.entry, plan.thumb).map(|it| (body.entry, it)));
    let repeats = repeats::find(&mut tracer, &mut plan);
    find_thread_locals(tracer.world, facts, body, &mut plan);
    divisions::add(world, facts, body, &mut plan);
    add_symbols(world, facts, body, &mut plan);
    plan.frame.is_unoptimised = frame::is_unoptimised(world, facts, body);
    calls::add(world, body, &repeats, &mut plan);
    plan.frame = frame::describe(world, facts, body, &plan);
    plan.rewrites.extend(returns::rewrites(world, body, &plan));
    handlers::add(world, facts, body, &mut plan);
    omissions::add(world, facts, body, &mut plan);
    plan.numbers = like_addresses(world, body);
    declared::add(world, facts, body, &mut plan);
    numbers::add(world, body, &mut plan);
    plan
}

fn rewrites(tracer: &mut Tracer, index: usize) -> [Option<Rewrite>; 2] {
    let step = &tracer.body.steps[index];
    let (Kind::Call(seen) | Kind::TailCall(seen)) = step.kind else {
        let is_beyond = step.kind == Kind::Invalid && tracer.world.is_beyond(tracer.body.entry, step.address);
        let special = match step.role {
            Role::Returns => Some(Rewrite::Return),
            Role::SystemCall => Some(Rewrite::SystemCall),
            Role::Probes => Some(Rewrite::Skip),
            Role::EndsLoop if let Kind::Jump(start) = step.kind => Some(Rewrite::LoopsBack(start)),
            _ => None,
        };
        return [
            ((step.kind == Kind::Trap && !step.conditional && special.is_none()) || is_beyond)
                .then_some(Rewrite::Trap),
            special,
        ];
    };
    let is_tail_call = matches!(step.kind, Kind::TailCall(_));
    let target = match step.role {
        Role::Helper | Role::ChecksCanary => return [Some(Rewrite::Skip), None],
        Role::FetchesAddress(register) => {
            return [step.value.map(|value| Rewrite::Assign(register, Address(value))), None];
        }
        Role::LowersStack(register) => return [Some(Rewrite::LowersStack(register)), None],
        Role::CallsDescriptor => return [Some(Rewrite::CallsDescriptor(tracer.world.abi.result)), None],
        Role::Dispatches(register) => Some(Rewrite::CallRegister(register)),
        // The instruction may name a second entry, a little way in.
        _ if step.direct && tracer.world.memory.image.arch.is_powerpc64() => {
            seen.address().map(Rewrite::Call)
        }
        _ if step.direct && !matches!(seen, Callee::Import(_)) => None,
        _ if is_tail_call || step.direct => seen.address().map(Rewrite::Call),
        // The walk saw the target on one path only.
        _ => {
            let proven = tracer.proven_callee(index).address();
            let is_known =
                |to: &Address| tracer.world.entries.contains(*to) || tracer.world.import_in(*to).is_some();
            proven.filter(is_known).map(Rewrite::Call)
        }
    };
    [target, if is_tail_call { Some(Rewrite::TailCall) } else { (!step.falls).then_some(Rewrite::NoReturn) }]
}

/// Those of Xtensa's loops that end in a branch or a call, from which no jump back is made.
fn open_loops(body: &Body) -> impl Iterator<Item = program::Warning> {
    let is_closed =
        |start| body.steps.iter().any(|it| it.role == Role::EndsLoop && it.kind == Kind::Jump(start));
    let open = body.steps.iter().filter(move |it| it.role == Role::StartsLoop && !is_closed(it.end()));
    open.map(|it| program::Warning::at(it.address, "the C runs the body of this `loop` only once"))
}

/// ARM's helper for division has a second entry, after `cmp r1, #0` and `beq`. Its caller has made that comparison.
fn flags_at_entry(world: &World, entry: Address, thumb: bool) -> Option<Rewrite> {
    let are = |distance: i64, size: u8, all: &[u64]| {
        let places = (distance..).step_by(size.into()).map(|it| entry.offset(it));
        places.zip(all).all(|(at, bits)| world.memory.code(at, size) == Some(*bits))
    };
    // It starts with `eor ip, r0, r1`, and then negates `r1` if that is negative.
    let is_it = match thumb {
        true => are(-6, 2, &[0x2900]) && are(0, 2, &[0xea80, 0x0c01, 0xbf48, 0x4249]),
        false => are(-8, 4, &[0xe351_0000]) && are(0, 4, &[0xe020_c001, 0x4261_1000]),
    };
    (is_it && world.memory.image.arch.is_arm()).then_some(Rewrite::KnowsSign(1))
}

/// x87 truncates by setting a mode: it changes a copy of its control word, loads that, rounds, and loads the old one.
fn rounding(tracer: &Tracer, plan: &mut Plan) {
    let steps = &tracer.body.steps[..tracer.body.reachable];
    let mode = |index: usize| {
        let load = tracer
            .extend(vec![index])
            .into_iter()
            .map(|it| &steps[it])
            .find(|it| it.role == Role::SetsRounding)?;
        let (place, _) = load.slot?;
        let store = steps.iter().position(|it| it.slot == Some((place, ReferenceKind::Write)))?;
        let mut before = tracer.extend(vec![store]).into_iter().map(|it| &steps[it]);
        let change = before.find(|it| it.writes & steps[store].reads.any != 0)?;
        crate::isa::x87_rounding_mode(tracer.world.memory, change.address)
    };
    for (index, step) in steps.iter().enumerate().filter(|(_, step)| step.role == Role::Rounds) {
        match mode(index) {
            Some(mode) => plan.rewrites.push((step.address, Rewrite::Rounds(mode))),
            None if steps.iter().any(|it| it.role == Role::SetsRounding) => {
                let message = "this rounds by a mode that the function sets, which may not be to the nearest";
                plan.warnings.push(program::Warning::at(step.address, message));
            }
            None => {}
        }
    }
}

/// A call to `__tls_get_addr` for one of the image's own variables is only that variable's address.
fn find_thread_locals(world: &World, facts: &Facts, body: &Body, plan: &mut Plan) {
    const REACH: u64 = 32;
    let (image, abi) = (world.memory.image, world.abi);
    // Elsewhere, offsets into the block count from its middle.
    if image.linkage.thread_slots.is_empty()
        || !matches!(image.arch, Arch::X86 | Arch::X86_64 | Arch::Arm | Arch::AArch64)
    {
        return;
    }
    for step in &body.steps[..body.reachable] {
        let name = step.callee().and_then(|callee| callee_name(facts, callee));
        let is_own = |it: &Mention| {
            step.address - it.from < REACH && image.linkage.thread_slots.iter().any(|slot| slot.0 == it.to)
        };
        if matches!(name, Some("__tls_get_addr" | "___tls_get_addr"))
            && step.falls
            && body.mentions.iter().any(is_own)
        {
            plan.rewrites.retain(|(address, _)| *address != step.address);
            plan.rewrites
                .push((step.address, Rewrite::FindsThreadLocal(abi.integer_arguments[0], abi.result)));
        }
    }
}

/// The numbers that its code has or reads, and that look like the decompiler's addresses or their negations.
fn like_addresses(world: &World, body: &Body) -> Vec<u32> {
    let memory = world.memory;
    let has_immediates = world.abi.return_address_size > 0;
    let code = body
        .steps
        .iter()
        .filter(|_| has_immediates)
        .filter_map(|it| memory.slice(it.address, it.length.into()));
    let reads =
        body.mentions.iter().filter(|it| it.kind == ReferenceKind::Read && memory.image.is_constant(it.to));
    let bytes = code.chain(reads.filter_map(|it| memory.slice(it.to, it.size.into())));
    let spelled = bytes.flat_map(|it| it.windows(4)).map(|it| memory.image.arch.endian().number(it));
    let made = body.steps.iter().filter_map(|it| it.value).flat_map(|it| [it, it >> 32]);
    // Comparisons are often rewritten with the next number.
    let all = spelled
        .chain(made)
        .map(|it| it as u32)
        .filter(|it| [*it, it.wrapping_neg()].iter().any(|it| plan::ADDRESS_LIKE.contains(it)));
    BTreeSet::from_iter(all.flat_map(|it| [it - 1, it, it + 1]).flat_map(|it| [it, it.wrapping_neg()]))
        .into_iter()
        .collect()
}

fn add_symbols(world: &World, facts: &Facts, body: &Body, plan: &mut Plan) {
    let called = plan
        .rewrites
        .iter()
        .filter_map(|(_, it)| if let Rewrite::Call(callee) = it { Some(*callee) } else { None });
    let mut functions: BTreeSet<_> = called.chain([body.entry]).collect();
    // For each piece of data: whether its address is taken, and the widest access to it.
    let mut data = BTreeMap::<Address, (bool, u8)>::new();
    for mention in &body.mentions {
        let entry = world.without_mode(mention.to);
        if entry != mention.to && facts.function(entry).is_some_and(|function| function.thumb) {
            functions.insert(entry);
            plan.mentioned.push(mention.to);
            continue;
        }
        let import = world.import_in(mention.to);
        let is_call = matches!(mention.kind, ReferenceKind::Call | ReferenceKind::Jump);
        let is_function = |import: &program::Import| {
            import.kind == SymbolKind::Function || world.import_prototype(import) != Prototype::Unknown
        };
        if facts.function(mention.to).is_some() || import.is_some_and(|import| is_call || is_function(import))
        {
            functions.insert(mention.to);
        } else if !is_call {
            let (taken, size) = data.entry(mention.to).or_default();
            *taken |= mention.kind == ReferenceKind::Address || import.is_some();
            *size = if import.is_some() { 0 } else { mention.size.max(*size) };
        }
    }
    data.retain(|address, _| !functions.contains(address));
    plan.functions = functions.into_iter().map(|address| callee(world, facts, address)).collect();
    for callee in plan.functions.iter_mut().filter(|it| it.address != body.entry) {
        parameters::add_given_types(world, behind_thunks(facts, callee.address), callee);
    }
    for callee in &mut plan.functions {
        parameters::add_inferred_types(world, behind_thunks(facts, callee.address), callee);
        crate::composites::describe(world, behind_thunks(facts, callee.address), callee);
    }

    for (&address, &(_, size)) in data.iter().filter(|(_, (taken, _))| *taken) {
        let room = data
            .range(address + 1..)
            .find(|(_, (taken, _))| *taken)
            .map_or(u64::MAX, |(next, _)| *next - address);
        // The core reads no code page.
        let decoded = facts.string_around(address).filter(|it| it.encoding == program::Encoding::CodePage);
        let decoded = decoded.and_then(|it| it.text_from(address));
        let decoded =
            decoded.map(|it| program::plan::CountedString { address, is_header: false, text: it.into() });
        if let Some(string) = decoded.or_else(|| strings::counted_at(world, facts, address)) {
            plan.counted_strings.push(string);
            plan.mentioned.push(address);
            continue;
        }
        let ty = match strings::literal_at(world.memory, &facts.strings, address) {
            _ if world.import_in(address).is_some() => None,
            Literal::Text { count, size: 1 } if count <= 5 && world.starts_pointers(address) => {
                Some(Type::Unknown(world.abi.word.into()))
            }
            Literal::Text { count, size } => {
                let fits = (room / u64::from(size)).clamp(1, count.into());
                Some(Type::Array(Box::new(Type::Char(size)), fits as u32))
            }
            Literal::Ambiguous if size == 0 => None,
            _ => Some(Type::Unknown(u64::from(size).clamp(1, room) as u32)),
        };
        plan.mentioned.push(address);
        plan.data.extend(ty.map(|ty| Data { address, ty }));
    }
    plan.mentioned.sort_unstable();
}

/// Follows thunks to the function or import that does the work.
pub fn behind_thunks(facts: &Facts, address: Address) -> Address {
    let chain = std::iter::successors(Some(address), |address| facts.function(*address)?.thunk_to);
    chain.take(MAX_THUNKS).last().unwrap_or(address)
}

pub fn callee(world: &World, facts: &Facts, address: Address) -> plan::Callee {
    let real = behind_thunks(facts, address);
    let varies = world.abi.registers_are_optional;
    let given = crate::stated::given_prototype(&world.stated, real);
    let result_register = given.as_ref().and_then(|given| given.result_register);
    if let Some(import) = world.import_in(real) {
        let pops = world.popped_by(Callee::Import(real)).filter(|_| varies);
        let prototype = match given {
            Some(given) => declared::with_meanings(given.prototype, world.import_prototype(import)),
            None => world.import_prototype(import),
        };
        return plan::Callee {
            result_address: result_address(world, &prototype, pops.unwrap_or(0)),
            prototype,
            result_register,
            import: Some(real),
            returns: world.import_returns(real),
            pops,
            ..plan::Callee::unknown(address)
        };
    }
    let Some(function) = facts.function(real) else {
        return plan::Callee {
            prototype: given.map_or(Prototype::Unknown, |given| given.prototype),
            result_register,
            ..plan::Callee::unknown(address)
        };
    };
    let (signature, result) = (&function.signature, crate::go::result(world, facts, function));
    let inferred = || Prototype::Inferred {
        parameters: signature.parameters.clone(),
        open: signature.open,
        structure: signature.structure,
        result,
    };
    let declared = match given {
        Some(given) if given.is_placed => Some(given.prototype),
        Some(given) => declared::fitted(world, function, given.prototype.clone()).or(Some(given.prototype)),
        None => declared::prototype(world, facts, function),
    };
    let prototype = declared.unwrap_or_else(inferred);
    plan::Callee {
        result_register,
        result_address: result_address(world, &prototype, signature.pops),
        prototype,
        results: several_results(world.abi, result),
        returns: function.returns,
        preserves: signature.preserves & !result_register.map_or(0, crate::isa::ir::bit),
        gaps: signature.gaps | selector_register(world, function),
        pops: varies.then_some(signature.pops),
        ..plan::Callee::unknown(address)
    }
}

/// The stub for an Objective-C selector loads that itself, and takes the method's arguments after it.
fn selector_register(world: &World, function: &program::Function) -> u64 {
    let is_stub = |it: &program::Section| it.name == "__objc_stubs" && it.span.contains(function.entry);
    let is_one = world.memory.image.platform == program::Platform::Apple
        && !function.signature.open
        && world.memory.image.sections.iter().any(is_stub);
    if is_one { crate::isa::ir::bit(world.abi.integer_arguments[1]) } else { 0 }
}

/// Nothing, unless the result takes several registers or is on the stack.
pub fn several_results(abi: &crate::isa::Abi, result: Returns) -> Vec<Slot> {
    let slot = |size, float| move |it: &u8| Slot { storage: Storage::Register(*it), size, float };
    match result {
        Returns::Several(count) => {
            abi.integer_arguments.iter().take(count.into()).map(slot(abi.register_size, false)).collect()
        }
        Returns::Floats { count, size } => {
            let starts = abi.float_results.iter().step_by(if abi.pairs_floats && size == 8 { 2 } else { 1 });
            starts.take(count.into()).map(slot(size, true)).collect()
        }
        Returns::Pair(first, second) => vec![first, second],
        Returns::OnStack { offset, words } => {
            let place = |index: u8| Storage::Stack(offset + i32::from(index) * i32::from(abi.word));
            (0..words).map(|it| Slot { storage: place(it), size: abi.word, float: false }).collect()
        }
        _ => Vec::new(),
    }
}

/// AArch64 has a register for it. On x86 outside Windows, it is the one argument that a callee takes off the stack.
fn result_address(world: &World, prototype: &Prototype, pops: u16) -> Option<Storage> {
    let (abi, image) = (world.abi, world.memory.image);
    let in_register = abi.result_pointer.map(Storage::Register);
    match prototype {
        _ if image.arch == Arch::X86 && image.platform != program::Platform::Windows => {
            (pops == 4).then_some(Storage::Stack(abi.first_stack_argument))
        }
        Prototype::Inferred { parameters, .. } => {
            in_register.filter(|it| parameters.iter().any(|own| own.storage == *it))
        }
        _ => None,
    }
}

/// The name of the function or import that a step calls.
pub fn callee_name(facts: &Facts, callee: Callee) -> Option<&str> {
    Some(&facts.name_at(behind_thunks(facts, callee.address()?))?.name)
}
