//! Briefs the decompiler on one function: whom it calls, what data it uses, and which of its
//! instructions do not mean what they seem to.

mod declared;
mod parameters;
mod protector;

use std::collections::{BTreeMap, BTreeSet};

use program::plan::{self, Data, Plan, Rewrite};
use program::{Address, Facts, Prototype, ReferenceKind, Returns, SymbolKind, Type};

pub use self::declared::offer;
use crate::flow::{Body, Callee, Kind, Tracer, World};
use crate::isa::ir::Role;
use crate::strings::{self, Literal};

/// How many thunks in a row are looked through.
const MAX_THUNKS: usize = 8;

pub fn build(world: &mut World, facts: &Facts, body: &Body) -> Plan {
    let mut tracer = Tracer::new(world, body);
    let mut plan = Plan { entry: body.entry, switches: body.switches.clone(), ..Plan::default() };
    (plan.thumb, plan.pinned) =
        (tracer.world.thumb.contains(&body.entry), Vec::from_iter(tracer.world.pinned));
    plan.at_entry.extend(tracer.world.abi.own_address.map(|register| (register, body.entry)));
    plan.pinned.extend(tracer.world.abi.zero.map(|register| (register, Address(0))));
    plan.rewrites = protector::rewrites(&mut tracer, facts);
    plan.rewrites.extend(crate::go::rewrites(tracer.world, body));
    for index in 0..body.reachable {
        let address = body.steps[index].address;
        plan.rewrites
            .extend(rewrites(&mut tracer, index).into_iter().flatten().map(|rewrite| (address, rewrite)));
    }
    add_symbols(world, facts, body, &mut plan);
    declared::add(world, body, &mut plan);
    plan
}

fn rewrites(tracer: &mut Tracer, index: usize) -> [Option<Rewrite>; 2] {
    let step = &tracer.body.steps[index];
    let (Kind::Call(seen) | Kind::TailCall(seen)) = step.kind else {
        let is_beyond = step.kind == Kind::Invalid && tracer.world.is_beyond(tracer.body.entry, step.address);
        return [
            ((step.kind == Kind::Trap && !step.conditional) || is_beyond).then_some(Rewrite::Trap),
            None,
        ];
    };
    let is_tail_call = matches!(step.kind, Kind::TailCall(_));
    let target = match step.role {
        Role::Helper | Role::ChecksCanary => return [Some(Rewrite::Skip), None],
        Role::FetchesAddress(register) => {
            return [step.value.map(|value| Rewrite::Assign(register, Address(value))), None];
        }
        Role::Dispatches(register) => Some(Rewrite::CallRegister(register)),
        // The instruction may name a second entry, a little way in.
        _ if step.direct && tracer.world.memory.image.arch.is_powerpc64() => {
            seen.address().map(Rewrite::Call)
        }
        _ if step.direct && !matches!(seen, Callee::Import(_)) => None,
        _ if is_tail_call => seen.address().map(Rewrite::Call),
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

    for (&address, &(_, size)) in data.iter().filter(|(_, (taken, _))| *taken) {
        let room = data
            .range(address + 1..)
            .find(|(_, (taken, _))| *taken)
            .map_or(u64::MAX, |(next, _)| *next - address);
        if let Some(string) = strings::counted_at(world, facts, address) {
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
        return plan::Callee {
            address,
            prototype: match given {
                Some(given) => declared::with_meanings(given.prototype, world.import_prototype(import)),
                None => world.import_prototype(import),
            },
            result_register,
            results: &[],
            returns: world.import_returns(real),
            preserves: 0,
            pops,
            parameter_types: Vec::new(),
        };
    }
    let Some(function) = facts.function(real) else {
        return plan::Callee {
            address,
            prototype: given.map_or(Prototype::Unknown, |given| given.prototype),
            result_register,
            results: &[],
            returns: true,
            preserves: 0,
            pops: None,
            parameter_types: Vec::new(),
        };
    };
    let signature = &function.signature;
    let inferred = || Prototype::Inferred {
        parameters: signature.parameters.clone(),
        open: signature.open,
        result: signature.result,
    };
    let declared = match given {
        Some(given) if given.is_placed => Some(given.prototype),
        Some(given) => declared::fitted(world, function, given.prototype.clone()).or(Some(given.prototype)),
        None => declared::prototype(world, facts, function),
    };
    plan::Callee {
        address,
        result_register,
        prototype: declared.unwrap_or_else(inferred),
        results: match signature.result {
            Returns::Several(count) => world.abi.integer_arguments.get(..count.into()).unwrap_or_default(),
            _ => &[],
        },
        returns: function.returns,
        preserves: signature.preserves & !result_register.map_or(0, crate::isa::ir::bit),
        pops: varies.then_some(signature.pops),
        parameter_types: Vec::new(),
    }
}

/// The name of the function or import that a step calls.
pub fn callee_name(facts: &Facts, callee: Callee) -> Option<&str> {
    Some(&facts.name_at(behind_thunks(facts, callee.address()?))?.name)
}
