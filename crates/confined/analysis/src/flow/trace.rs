//! Works out what registers hold at an instruction, by replaying the path that leads to it.

use program::{Address, ReferenceKind, Storage};
use rustc_hash::FxHashMap;

use super::body::Edges;
use super::symbolic::{Expressions, Id, Node};
use super::{Body, Callee, Kind, World};
use crate::isa::ir::{self, Control, FLOAT, Lifted, OpKind, Operand, Register, bit};

/// How many instructions of a path are replayed.
const MAX_PATH: usize = 48;
/// How many instructions are searched for the definitions of a register.
const MAX_SEARCH: usize = 50_000;
const LONG_SEARCH: usize = 1000;
const MAX_PREDICATED: usize = 4;
/// How many instructions may be searched and replayed for one function.
const MAX_WORK: usize = 20_000_000;

/// How sure a register's value at the start of a path must be before it is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    /// Every definition that reaches it gives that value, whatever the path.
    Proven,
    /// Every definition that reaches it gave that address on the first path.
    Likely,
    /// Some definition gave that address, and none gave another.
    Possible,
}

pub struct Tracer<'t, 'a> {
    pub world: &'t mut World<'a>,
    pub body: &'t Body,
    pub edges: Edges,
    pub expressions: Expressions,
    /// For each step, the number of the last search that passed it.
    visits: Vec<usize>,
    searched: FxHashMap<(usize, Register), Vec<Option<usize>>>,
    /// For some registers, the steps that a long search passed, and what it found.
    regions: FxHashMap<Register, (Vec<bool>, Vec<Option<usize>>)>,
    work: usize,
    pub pinned: Option<(Register, Address)>,
    nested: bool,
}

/// A replayed path.
pub struct Trace {
    first: usize,
    certainty: Certainty,
    registers: [Option<Id>; 256],
    stores: Vec<(Id, u8, Id)>,
    /// Each branch's condition, and whether it held.
    pub guards: Vec<(Id, bool)>,
    /// The general registers that each instruction reads, and their values before it.
    pub uses: Vec<(Address, Register, Id)>,
    /// Where the last instruction jumps or calls.
    pub target: Option<Id>,
}

impl<'t, 'a> Tracer<'t, 'a> {
    pub fn new(world: &'t mut World<'a>, body: &'t Body) -> Self {
        Self {
            pinned: body.pinned(world),
            world,
            body,
            edges: body.edges(),
            expressions: Expressions::default(),
            visits: Vec::new(),
            searched: FxHashMap::default(),
            regions: FxHashMap::default(),
            work: 0,
            nested: false,
        }
    }

    pub fn is_exhausted(&self) -> bool {
        self.work > MAX_WORK
    }

    /// Lengthens a path backwards for as long as there is only one way to have come.
    /// Paths are kept last instruction first.
    pub fn extend(&self, mut path: Vec<usize>) -> Vec<usize> {
        while let Some(&first @ 1..) = path.last().filter(|_| path.len() < MAX_PATH) {
            let mut before = self.edges.predecessors(first);
            match (before.len(), before.next()) {
                (1, Some(only)) if !path.contains(&only) => path.push(only),
                _ => break,
            }
        }
        path
    }

    /// The paths that are one join longer.
    pub fn branch_out(&self, path: &[usize]) -> Vec<Vec<usize>> {
        let Some(&first @ 1..) = path.last().filter(|_| path.len() < MAX_PATH) else { return Vec::new() };
        self.edges.predecessors(first).map(|before| self.extend([path, &[before]].concat())).collect()
    }

    /// Replays a path up to the point where its last instruction passes control on.
    pub fn replay(&mut self, path: &[usize], certainty: Certainty) -> Trace {
        let mut trace = Trace {
            first: path[path.len() - 1],
            certainty,
            registers: [None; 256],
            stores: Vec::new(),
            guards: Vec::new(),
            uses: Vec::new(),
            target: None,
        };
        self.work += 8 * path.len();
        let mut lifted = Lifted::default();
        for (position, &index) in path.iter().enumerate().rev() {
            let step = &self.body.steps[index];
            self.world.decoder.lift(step.address, &mut lifted);
            // A conditional jump's target is fetched under the same condition.
            lifted.predicated &= certainty == Certainty::Proven
                || position > MAX_PREDICATED
                || !self.body.steps[path[0]].conditional;
            self.run(&mut trace, step.address, &lifted);
            // The walk has followed an anchor through the stack, which a short path cannot.
            if let (Some(value), Some(op)) = (step.value, lifted.result())
                && step.anchors
                && certainty != Certainty::Proven
            {
                trace.registers[usize::from(op.out)] = Some(self.expressions.number(value));
            }
            if let (Some((slot, ReferenceKind::Read)), Some(op)) = (step.slot, lifted.result())
                && certainty != Certainty::Proven
                && lifted.writes == bit(op.out)
                && matches!(
                    trace.registers[usize::from(op.out)].map(|it| self.expressions.node(it)),
                    Some(Node::Load(..))
                )
                && let Some(address) = self.kept_in(slot, certainty)
            {
                trace.registers[usize::from(op.out)] = Some(self.expressions.number(address.0));
            }
            let next = position.checked_sub(1).map(|later| self.body.steps[path[later]].address);
            match (next, lifted.control, lifted.condition) {
                (None, Control::Jump(target) | Control::Call(target), _) => {
                    trace.target = Some(self.read(&mut trace, target));
                    let condition = lifted.condition.map(|condition| self.read(&mut trace, condition));
                    trace.guards.extend(condition.map(|condition| (condition, true)));
                }
                (Some(next), Control::Jump(_) | Control::Return, Some(condition)) => {
                    let condition = self.read(&mut trace, condition);
                    trace.guards.push((condition, next != step.end()));
                }
                (Some(_), _, _) if step.callee().is_some() => {
                    for register in ir::registers(self.world.abi.volatile) {
                        trace.registers[usize::from(register)] =
                            Some(self.expressions.opaque(self.world.abi.word));
                    }
                }
                _ => {}
            }
        }
        trace
    }

    /// The address that a place on the stack holds. It is likely if nothing else is stored there.
    fn kept_in(&mut self, slot: i32, certainty: Certainty) -> Option<Address> {
        let (_, address) = self.body.spilled.iter().find(|(place, _)| *place == slot)?;
        self.work += self.body.steps.len() / 16;
        let mut stores =
            self.body.steps.iter().filter(|step| step.slot == Some((slot, ReferenceKind::Write)));
        (certainty == Certainty::Possible || stores.nth(1).is_none()).then_some(*address)
    }

    fn run(&mut self, trace: &mut Trace, address: Address, lifted: &Lifted) {
        let mut written = 0;
        for op in &lifted.ops {
            for operand in [op.a, op.b] {
                if let Operand::Register(register @ ..FLOAT, _) = operand
                    && written & bit(register) == 0
                {
                    let value = self.register(trace, register);
                    trace.uses.push((address, register, value));
                }
            }
            let (a, b) = (self.read(trace, op.a), self.read(trace, op.b));
            let result = match op.kind {
                OpKind::Store => {
                    trace.stores.push((a, op.size, b));
                    continue;
                }
                OpKind::Load => self.load(trace, op.size, a),
                kind => self.expressions.op(self.world, kind, op.size, a, b),
            };
            let is_unsure = lifted.predicated && op.out < FLOAT && lifted.control == Control::Next;
            let result = if is_unsure { self.expressions.opaque(op.size) } else { result };
            written |= bit(op.out);
            trace.registers[usize::from(op.out)] = Some(result);
        }
    }

    fn load(&mut self, trace: &Trace, size: u8, address: Id) -> Id {
        match trace.stores.iter().rfind(|store| store.0 == address) {
            // A store through another pointer might have changed it.
            Some(_) if trace.certainty == Certainty::Proven => self.expressions.opaque(size),
            Some(&(_, stored_size, value)) if stored_size >= size => self.expressions.cut(value, size),
            _ => self.expressions.load(self.world, size, address),
        }
    }

    fn read(&mut self, trace: &mut Trace, operand: Operand) -> Id {
        match operand {
            Operand::Number(value) | Operand::Relative(value) | Operand::Anchor(value) => {
                self.expressions.number(value)
            }
            Operand::Register(register, size) => {
                let value = self.register(trace, register);
                self.expressions.cut(value, size)
            }
        }
    }

    fn register(&mut self, trace: &mut Trace, register: Register) -> Id {
        if let Some((_, value)) = self.pinned.filter(|pinned| pinned.0 == register) {
            return self.expressions.number(value.0);
        }
        if let Some(value) = trace.registers[usize::from(register)] {
            return value;
        }
        let is_data = register < FLOAT && register != self.world.abi.stack_pointer;
        let known = is_data.then(|| self.value_before(trace.first, register, trace.certainty)).flatten();
        let value = known.unwrap_or_else(|| self.expressions.opaque(self.world.abi.word));
        *trace.registers[usize::from(register)].insert(value)
    }

    /// The instructions that last write a register before `step`; `None` stands for the entry or
    /// for a search that was given up.
    fn definitions(&mut self, step: usize, register: Register) -> Vec<Option<usize>> {
        if let Some(known) = self.searched.get(&(step, register)) {
            return known.clone();
        }
        let found = self.search(step, register);
        self.searched.insert((step, register), found.clone());
        found
    }

    fn search(&mut self, step: usize, register: Register) -> Vec<Option<usize>> {
        let (mut found, mut queue) = (Vec::new(), vec![step]);
        let (number, limit) = (self.searched.len() + 1, self.work + MAX_SEARCH);
        self.visits.resize(self.body.steps.len(), 0);
        let is_volatile = self.world.abi.volatile & bit(register) != 0;
        // An interpreter's jumps would each search all of it. One that gets to where a long search has
        // been takes all of that one's definitions, which may be a few too many.
        let (region, mut joins_region) = (self.regions.get(&register), false);
        while let Some(later) = queue.pop() {
            self.work += 1;
            if self.work > limit || self.is_exhausted() {
                return vec![None];
            }
            if later == 0 || self.edges.predecessors(later).len() == 0 {
                found.push(None);
            }
            for index in self.edges.predecessors(later) {
                if std::mem::replace(&mut self.visits[index], number) == number {
                    continue;
                }
                let step = &self.body.steps[index];
                if step.writes & self.world.abi.with_uppers(bit(register)) != 0
                    || (is_volatile && step.callee().is_some())
                {
                    found.push(Some(index));
                } else if region.is_some_and(|(passed, _)| passed[index]) {
                    joins_region = true;
                } else {
                    queue.push(index);
                }
            }
        }
        found.extend(region.filter(|_| joins_region).iter().flat_map(|(_, theirs)| theirs));
        if region.is_none() && self.work + MAX_SEARCH - limit > LONG_SEARCH {
            self.regions
                .insert(register, (self.visits.iter().map(|it| *it == number).collect(), found.clone()));
        }
        found
    }

    fn value_before(&mut self, step: usize, register: Register, certainty: Certainty) -> Option<Id> {
        if self.nested {
            return None;
        }
        let definitions = self.definitions(step, register);
        let mut agreed = None;
        for definition in definitions {
            let value = definition.and_then(|index| match (certainty, &self.body.steps[index]) {
                (_, step) if step.callee().is_some() => None,
                (Certainty::Proven, _) => self.proven_result(index, register),
                // A bound is often loaded before the loop that tests it.
                (_, step)
                    if step.reads.any == 0
                        && matches!(step.value, Some(2..0x400))
                        && certainty == Certainty::Likely =>
                {
                    step.value.map(|value| self.expressions.number(value))
                }
                (_, step) => {
                    let is_address = |value: &u64| {
                        Address(*value) == self.world.memory.image.base
                            || self.world.is_plausible(Address(*value))
                            || step.anchors
                    };
                    step.value
                        .filter(|value| *value != 0 || step.anchors)
                        .filter(is_address)
                        .map(|value| self.expressions.number(value))
                }
            });
            match (value, agreed) {
                (None, _) if certainty == Certainty::Possible => {}
                (None, _) => return None,
                (Some(value), Some(other)) if value != other => return None,
                (value, _) => agreed = value,
            }
        }
        agreed
    }

    /// What an instruction leaves in a register, if that is a number or an import.
    fn proven_result(&mut self, index: usize, register: Register) -> Option<Id> {
        self.nested = true;
        let trace = self.replay(&self.extend(vec![index]), Certainty::Proven);
        self.nested = false;
        trace.registers[usize::from(register)].filter(|value| self.as_callee(*value) != Callee::Unknown)
    }

    pub fn as_callee(&self, value: Id) -> Callee {
        match self.expressions.node(value) {
            Node::Number(address) => self.world.callee_at(Address(address)),
            Node::Load(_, slot) => match self.expressions.value(slot).map(Address) {
                Some(slot) if self.world.import_in(slot).is_some() => Callee::Import(slot),
                _ => Callee::Unknown,
            },
            _ => Callee::Unknown,
        }
    }

    /// Whom a call or jump reaches on every path.
    pub fn proven_callee(&mut self, step: usize) -> Callee {
        let trace = self.replay(&self.extend(vec![step]), Certainty::Proven);
        trace.target.map_or(Callee::Unknown, |target| self.as_callee(target))
    }

    /// What a register holds before a step, on every path.
    pub fn proven_number(&mut self, step: usize, register: Register) -> Option<u64> {
        let body = self.body;
        let number = |index: Option<usize>| {
            let step = &body.steps[index?];
            step.value.filter(|_| step.reads.any == 0 && step.writes == bit(register))
        };
        let mut path = self.extend(vec![step]);
        path.remove(0);
        let definitions = self.definitions(step, register);
        let all = definitions.into_iter().map(number).collect::<Option<Vec<_>>>();
        all.filter(|all| all.windows(2).all(|pair| pair[0] == pair[1]))
            .and_then(|all| all.first().copied())
            .or_else(|| {
                let mut trace = (!path.is_empty()).then(|| self.replay(&path, Certainty::Proven))?;
                let value = self.register(&mut trace, register);
                self.expressions.value(value)
            })
    }

    /// The first `count` integer arguments of a call. One that the code before it does not set is `None`.
    pub fn arguments(&mut self, step: usize, count: usize) -> Vec<Option<Node>> {
        let mut path = self.extend(vec![step]);
        let earlier_call =
            path[1..].iter().position(|index| matches!(self.body.steps[*index].kind, Kind::Call(_)));
        path.truncate(earlier_call.map_or(usize::MAX, |position| position + 1));
        let written = path.iter().fold(0, |all, index| all | self.body.steps[*index].writes);
        let mut trace = self.replay(&path, Certainty::Likely);
        let abi = self.world.abi;
        let mut argument = |number| match abi.integer_argument(number) {
            Storage::Register(register) => {
                trace.registers[usize::from(register)].filter(|_| written & bit(register) != 0)
            }
            Storage::Stack(offset) => {
                let stack = self.register(&mut trace, abi.stack_pointer);
                let offset = self.expressions.number((offset - i32::from(abi.return_address_size)) as u64);
                let place = self.expressions.op(self.world, OpKind::Add, abi.word, stack, offset);
                trace.stores.iter().rfind(|store| store.0 == place).map(|store| store.2)
            }
        };
        let values: Vec<_> = (0..count).map(&mut argument).collect();
        values.into_iter().map(|value| value.map(|id| self.expressions.node(id))).collect()
    }
}
