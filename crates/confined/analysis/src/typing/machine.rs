//! Runs instructions on symbolic values, and notes what they do with each.

use program::{Address, ReferenceKind, Storage};
use rustc_hash::FxHashMap;

use super::evidence::{Access, Evidence, Flow, Node, Shared, Sign, Way};
use crate::flow::{Mention, Step};
use crate::isa::Abi;
use crate::isa::ir::{FLOAT, Lifted, Op, OpKind, Operand, SCRATCH, sign_extend};

/// Larger offsets are more likely addresses or hashes than members.
const MAX_OFFSET: i64 = 1 << 20;
/// How many words of the stack are followed.
const MAX_SLOTS: usize = 96;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Unknown,
    Number(i32),
    /// No pointer: some value times a factor, and an offset.
    Index {
        node: Node,
        factor: i32,
        offset: i32,
    },
    /// A word with an offset added, and perhaps a multiple of a stride.
    Word {
        node: Node,
        offset: i32,
        stride: u32,
    },
    /// From the stack pointer at entry.
    Stack(i32),
}

impl Value {
    pub fn of(node: Node) -> Self {
        Self::Word { node, offset: 0, stride: 0 }
    }

    fn node(self) -> Option<Node> {
        if let Self::Index { node, .. } | Self::Word { node, .. } = self { Some(node) } else { None }
    }
}

#[derive(Clone, Default)]
pub struct State {
    pub registers: [Value; FLOAT as usize],
    /// By their places, from the stack pointer at entry.
    pub slots: Vec<(i32, Value)>,
}

impl State {
    pub fn slot(&self, place: i32) -> Value {
        self.slots.iter().find(|it| it.0 == place).map_or(Value::Unknown, |it| it.1)
    }

    pub fn set_slot(&mut self, place: i32, value: Value) {
        self.slots.retain(|it| it.0 != place);
        if value != Value::Unknown && self.slots.len() < MAX_SLOTS {
            self.slots.push((place, value));
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Uses {
    /// Anything is done with it but keeping it in registers or on the stack.
    pub is_needed: bool,
    is_computed_with: bool,
    /// It is the address of some data, or it starts as that and changes in a loop.
    pub is_object: bool,
    pub is_cursor: bool,
    /// The access that read it.
    origin: Option<u32>,
}

pub struct Machine<'m> {
    pub abi: &'static Abi,
    pub state: State,
    pub evidence: Evidence,
    /// By node.
    pub uses: Vec<Uses>,
    temporaries: [Value; 256 - SCRATCH as usize],
    shared: FxHashMap<Shared, Node>,
    /// A pointer to each place on the stack whose address is handed on.
    objects: FxHashMap<i32, Node>,
    /// The words that are read from the stack or written there, each with its place and its instruction.
    in_slots: Vec<(i32, Node, Address)>,
    /// The writes that store what was read elsewhere, each with that value.
    copies: Vec<(usize, Node)>,
    /// Says what is at an address that the code takes, if that is text or code.
    pub pointee: &'m dyn Fn(Address) -> Option<program::Type>,
}

fn small(number: i64) -> Option<i32> {
    (-MAX_OFFSET..MAX_OFFSET).contains(&number).then_some(number as i32)
}

pub fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl<'m> Machine<'m> {
    pub fn new(abi: &'static Abi, pointee: &'m dyn Fn(Address) -> Option<program::Type>) -> Self {
        let (state, evidence, uses, shared, objects, in_slots, copies) = Default::default();
        Self {
            abi,
            state,
            evidence,
            uses,
            temporaries: [Value::Unknown; _],
            shared,
            objects,
            in_slots,
            copies,
            pointee,
        }
    }

    pub fn node(&mut self) -> Node {
        self.uses.push(Uses::default());
        self.uses.len() as Node - 1
    }

    pub fn signed(&mut self, sign: Sign) -> Node {
        let node = self.node();
        self.evidence.signs.push((node, sign));
        node
    }

    pub fn shared(&mut self, key: Shared) -> Node {
        if let Some(node) = self.shared.get(&key) {
            return *node;
        }
        let node = self.node();
        self.shared.insert(key, node);
        self.evidence.shared.push((node, key));
        node
    }

    /// Notes a sign of the value's own type. One with an offset says only whether it is a pointer.
    pub fn note(&mut self, value: Value, sign: Sign) {
        let Some((node, offset)) = self.as_node(value) else { return };
        let sign = if offset != 0 && matches!(sign, Sign::PointsTo(_)) { Sign::Pointer } else { sign };
        self.uses[node as usize].is_needed = true;
        self.evidence.signs.push((node, sign));
    }

    fn as_node(&mut self, value: Value) -> Option<(Node, i32)> {
        match value {
            Value::Word { node, offset, .. } => Some((node, offset)),
            Value::Stack(place) => {
                let node = self.objects.get(&place).copied().unwrap_or_else(|| self.signed(Sign::Pointer));
                Some((*self.objects.entry(place).or_insert(node), 0))
            }
            _ => None,
        }
    }

    pub fn flow(&mut self, value: Value, to: Node, way: Way) {
        match (value, self.as_node(value)) {
            // An element of an array that is a member has nothing to do with the structure around it.
            (Value::Word { stride: 1.., offset, .. }, Some((from, _))) if offset != 0 => {
                self.uses[from as usize].is_needed = true
            }
            (_, Some((from, offset))) => {
                self.uses[from as usize].is_needed = true;
                if let Value::Word { stride: stride @ 2.., .. } = value {
                    self.evidence.signs.push((from, Sign::Steps(stride)));
                }
                self.evidence.flows.push(Flow { from, offset, to, way });
            }
            (Value::Index { .. } | Value::Number(2.. | ..0), _) => {
                self.evidence.signs.push((to, Sign::Number))
            }
            (Value::Number(0 | 1), _) if way == Way::Join => self.evidence.signs.push((to, Sign::StartsLow)),
            _ => {}
        }
        if way != Way::Memory {
            self.compute_with(value);
        }
    }

    /// The data that a value is the address of.
    pub fn object_address(&self, value: Value) -> Option<Address> {
        let Value::Word { node, offset: 0, stride: 0 } = value else { return None };
        self.uses[node as usize].is_object.then_some(())?;
        self.evidence.shared.iter().find_map(|it| {
            if let (true, Shared::Object(address)) = (it.0 == node, it.1) { Some(address) } else { None }
        })
    }

    /// A word that lies at an offset from a pointer, though no instruction here accesses it.
    pub fn word_in(&mut self, base: Node, offset: i32, site: Address) -> Node {
        let value = self.node();
        self.uses[base as usize].is_needed = true;
        self.evidence.accesses.push(Access {
            base,
            offset,
            stride: 0,
            size: self.abi.word,
            is_exact: false,
            is_float: false,
            is_signed: false,
            is_unsigned: false,
            value: Some(value),
            site,
        });
        value
    }

    /// Its offset, if what is called comes from the table that the object starts with.
    pub fn virtual_slot(&self, called: Value, object: Value) -> Option<i32> {
        let read = |node: Node| Some(&self.evidence.accesses[self.uses[node as usize].origin? as usize]);
        let slot = read(called.node()?)?;
        read(slot.base)
            .filter(|table| Value::of(table.base) == object && table.offset == 0)
            .map(|_| slot.offset)
    }

    /// The object of a virtual call is left out, since each target takes it for a class of its own.
    pub fn pass_to_pointer(&mut self, called: Node, storage: Storage, argument: Node) {
        let read = |node: Node| Some(&self.evidence.accesses[self.uses[node as usize].origin? as usize]);
        if let Some((slot, table)) = read(called).and_then(|it| Some((it, read(it.base)?)))
            && table.base == argument
        {
            let is_plain = table.offset == 0 && table.stride == 0 && slot.stride == 0 && slot.offset >= 0;
            let call = is_plain.then_some((called, slot.base, slot.offset));
            self.evidence.dispatched.extend(call);
        } else {
            let uses = &mut self.uses[argument as usize];
            uses.is_needed |= uses.origin.is_some();
            self.evidence.passed.push((called, storage, argument));
        }
    }

    fn compute_with(&mut self, value: Value) {
        value.node().into_iter().for_each(|it| self.uses[it as usize].is_computed_with = true);
    }

    fn origin(&mut self, value: Value) -> Option<&mut Access> {
        let origin = self.uses[value.node()? as usize].origin?;
        self.evidence.accesses.get_mut(origin as usize)
    }

    fn note_sign(&mut self, value: Value, is_signed: bool) {
        // A test for a range takes a difference as unsigned, whatever it is made of.
        if matches!(value, Value::Index { factor: 1, offset: 0, .. } | Value::Word { offset: 0, .. })
            && let Some(access) = self.origin(value)
        {
            *if is_signed { &mut access.is_signed } else { &mut access.is_unsigned } = true;
        }
    }

    pub fn read(&self, operand: Operand) -> Value {
        let (register, size) = match operand {
            Operand::Register(register, size) => (register, size),
            Operand::Number(number) => {
                return small(sign_extend(number, self.abi.word)).map_or(Value::Unknown, Value::Number);
            }
            Operand::Relative(_) | Operand::Anchor(_) => return Value::Unknown,
        };
        let value = match register {
            ..FLOAT => self.state.registers[usize::from(register)],
            SCRATCH.. => self.temporaries[usize::from(register - SCRATCH)],
            _ => Value::Unknown,
        };
        self.cut(value, size)
    }

    fn cut(&self, value: Value, size: u8) -> Value {
        match value {
            _ if size >= self.abi.word => value,
            Value::Word { node, offset, .. } => Value::Index { node, factor: 1, offset },
            Value::Stack(_) => Value::Unknown,
            _ => value,
        }
    }

    pub fn address(&mut self, address: Address) -> Value {
        Value::of(match (self.pointee)(address) {
            Some(pointee) => {
                let (is_function, node) =
                    (pointee == program::Type::Code, self.signed(Sign::PointsTo(pointee)));
                self.evidence.functions.extend(is_function.then_some((node, address)));
                node
            }
            None => {
                let node = self.shared(Shared::Object(address));
                self.uses[node as usize].is_object = true;
                node
            }
        })
    }

    /// The walk has worked out the addresses that the instruction has, which are its `mentions`.
    pub fn run(&mut self, step: &Step, lifted: &Lifted, mentions: &[Mention]) {
        let taken = mentions.iter().find(|it| it.kind == ReferenceKind::Address).map(|it| it.to);
        for op in &lifted.ops {
            let [a, b] = [op.a, op.b].map(|operand| match operand {
                Operand::Number(it) | Operand::Relative(it) if taken == Some(Address(it)) => {
                    self.address(Address(it))
                }
                _ => self.read(operand),
            });
            if let (OpKind::Less, Some(is_signed)) = (op.kind, lifted.compares_signed) {
                [a, b].into_iter().for_each(|it| self.note_sign(it, is_signed));
            }
            let result = match op.kind {
                OpKind::Load | OpKind::Store => self.access(op, [a, b], step, mentions),
                _ => self.compute(op, a, b),
            };
            match op.out {
                _ if op.kind == OpKind::Store => {}
                ..FLOAT => self.state.registers[usize::from(op.out)] = result,
                SCRATCH.. => self.temporaries[usize::from(op.out - SCRATCH)] = result,
                _ => {}
            }
        }
        if let (Some(address), Some(op)) = (taken.filter(|it| step.value == Some(it.0)), lifted.result()) {
            self.state.registers[usize::from(op.out)] = self.address(address);
        }
    }

    fn fresh(&mut self, size: u8) -> Value {
        let node = self.node();
        self.cut(Value::of(node), size)
    }

    fn index(&mut self, factor: i32, offset: i32) -> Value {
        Value::Index { node: self.node(), factor, offset }
    }

    fn compute(&mut self, op: &Op, a: Value, b: Value) -> Value {
        // x86 copies both sides of a comparison to where its flags would be.
        if op.kind != OpKind::Copy || op.out >= SCRATCH {
            self.compute_with(a);
            self.compute_with(b);
        }
        match (op.kind, a, b) {
            (OpKind::Copy, ..) => self.cut(a, op.size),
            (OpKind::SignExtend, ..) => {
                self.origin(a).into_iter().for_each(|it| it.is_signed = true);
                if matches!(a, Value::Index { .. }) { a } else { self.index(1, 0) }
            }
            (OpKind::Add, ..) => {
                let sum = self.add(a, b).or_else(|| self.add(b, a)).unwrap_or_default();
                self.cut(sum, op.size)
            }
            (OpKind::Sub, _, Value::Number(_) | Value::Index { .. }) => {
                let negated = self.scale(b, -1);
                let difference = self.add(a, negated).unwrap_or_default();
                self.cut(difference, op.size)
            }
            (OpKind::Mul, _, Value::Number(1)) => a,
            (OpKind::Mul, value, Value::Number(factor)) | (OpKind::Mul, Value::Number(factor), value) => {
                self.scale(value, factor)
            }
            (OpKind::ShiftLeft, _, Value::Number(count @ 0..16)) => self.scale(a, 1 << count),
            (OpKind::Mul | OpKind::ShiftLeft | OpKind::ShiftRight | OpKind::Xor, ..) => {
                self.note_number(a);
                self.origin(a)
                    .filter(|_| op.kind == OpKind::ShiftRight)
                    .into_iter()
                    .for_each(|it| it.is_unsigned = true);
                self.index(1, 0)
            }
            (OpKind::And, _, Value::Number(0..)) | (OpKind::Equal | OpKind::Less, ..) => self.index(1, 0),
            (OpKind::And, Value::Stack(_), _) => a,
            _ => self.fresh(op.size),
        }
    }

    fn note_number(&mut self, value: Value) {
        if matches!(value, Value::Word { .. }) {
            self.note(value, Sign::Number);
        }
    }

    fn scale(&mut self, value: Value, by: i32) -> Value {
        let times = |it: i32| small(i64::from(it) * i64::from(by));
        self.note_number(value);
        let scaled = match value {
            Value::Number(number) => times(number).map(Value::Number),
            Value::Index { node, factor, offset } => {
                times(factor).zip(times(offset)).map(|(factor, offset)| Value::Index { node, factor, offset })
            }
            Value::Word { node, offset, .. } => {
                times(offset).map(|offset| Value::Index { node, factor: by, offset })
            }
            _ => Some(self.index(by, 0)),
        };
        scaled.unwrap_or_else(|| self.index(1, 0))
    }

    /// Nothing, if it takes the operands in the other order.
    fn add(&mut self, a: Value, b: Value) -> Option<Value> {
        use Value::{Index, Number, Stack, Word};
        let sum = |a: i32, b: i32| small(i64::from(a) + i64::from(b));
        Some(match (a, b) {
            (Number(a), Number(b)) => Number(sum(a, b)?),
            (Stack(place), Number(distance)) => Stack(place.checked_add(distance)?),
            (Word { node, offset, stride }, Number(distance)) => {
                Word { node, offset: sum(offset, distance)?, stride }
            }
            (Index { node, factor, offset }, Number(distance)) => {
                Index { node, factor, offset: sum(offset, distance)? }
            }
            (Index { node, factor, offset }, Index { node: other, factor: more, offset: distance })
                if node == other =>
            {
                Index { node, factor: sum(factor, more)?, offset: sum(offset, distance)? }
            }
            (Index { factor, offset, .. }, Index { factor: other, offset: distance, .. }) => {
                self.index(gcd(factor.unsigned_abs(), other.unsigned_abs()) as i32, sum(offset, distance)?)
            }
            (Word { node, offset, .. }, Index { node: other, factor, offset: distance }) if node == other => {
                Index { node, factor: sum(factor, 1)?, offset: sum(offset, distance)? }
            }
            (Word { node, offset, stride }, Index { factor, offset: distance, .. }) => {
                Word { node, offset: sum(offset, distance)?, stride: gcd(stride, factor.unsigned_abs()) }
            }
            (Word { node, .. }, Word { node: other, .. }) if node == other => self.scale(a, 2),
            (Word { node, offset, .. }, Word { node: other, offset: distance, .. }) => {
                let total = self.node();
                [node, other].into_iter().for_each(|it| self.uses[it as usize].is_needed = true);
                self.evidence.sums.push([total, node, other]);
                Word { node: total, offset: sum(offset, distance)?, stride: 0 }
            }
            _ => return None,
        })
    }

    /// The walk knows only the address of the first element.
    fn is_in_table(&self, at: Value) -> bool {
        matches!(at, Value::Word { node, stride, .. } if stride > 0 || self.uses[node as usize].is_cursor)
    }

    fn access(&mut self, op: &Op, [at, stored]: [Value; 2], step: &Step, mentions: &[Mention]) -> Value {
        let (is_write, is_word) = (op.kind == OpKind::Store, op.size == self.abi.word);
        let kind = if is_write { ReferenceKind::Write } else { ReferenceKind::Read };
        let global = mentions.iter().find(|it| it.kind == kind).filter(|_| !self.is_in_table(at));
        let floats = (if is_write { step.reads.any } else { step.writes | step.reads.any }) >> FLOAT;
        match (at, global) {
            (Value::Stack(place), _) if is_write => {
                let value = self.cut(stored, op.size);
                self.state.set_slot(place, value);
                self.note_in_slot(place, value, step);
                Value::Unknown
            }
            (Value::Stack(place), _) => {
                // A null pointer may have been replaced through the slot's address.
                if matches!(self.state.slot(place), Value::Unknown | Value::Number(0)) {
                    let value = self.fresh(op.size);
                    self.state.set_slot(place, value);
                }
                let value = self.cut(self.state.slot(place), op.size);
                self.note_in_slot(place, value, step);
                value
            }
            (_, Some(global)) if is_word && floats == 0 => {
                let variable = self.shared(Shared::Variable(global.to));
                if is_write {
                    self.flow(stored, variable, Way::Memory);
                }
                Value::of(variable)
            }
            (Value::Word { node: base, offset, stride }, None) => {
                let (node, position) = (self.node(), self.evidence.accesses.len());
                self.uses[base as usize].is_needed = true;
                self.compute_with(at);
                let is_float = floats != 0 && [4, 8].contains(&op.size);
                let mut is_exact = is_float;
                if is_write {
                    is_exact |= stored.node().is_some();
                    if let Value::Word { node, offset: 0, .. } | Value::Index { node, factor: 1, offset: 0 } =
                        stored
                    {
                        self.copies.push((position, node));
                    }
                    self.flow(stored, node, Way::Memory);
                } else {
                    self.uses[node as usize].origin = Some(position as u32);
                }
                let value = (is_word && floats == 0).then_some(node);
                let (size, site) = (op.size, step.address);
                self.evidence.accesses.push(Access {
                    base,
                    offset,
                    stride,
                    size,
                    is_exact,
                    is_float,
                    is_signed: false,
                    is_unsigned: false,
                    value,
                    site,
                });
                self.cut(Value::of(node), op.size)
            }
            _ => self.fresh(op.size),
        }
    }

    fn note_in_slot(&mut self, place: i32, value: Value, step: &Step) {
        if let Value::Word { node, offset: 0, stride: 0 } = value {
            self.in_slots.push((place, node, step.address));
        }
    }

    /// What a slot holds is what its address points to. That gives a type to the result of `open(&handle)`.
    fn access_objects(&mut self) {
        for (place, held, site) in std::mem::take(&mut self.in_slots) {
            let Some(&base) = self.objects.get(&place).filter(|_| self.uses[held as usize].is_needed) else {
                continue;
            };
            let value = self.word_in(base, 0, site);
            self.flow(Value::of(held), value, Way::Memory);
        }
    }

    pub fn finish(mut self) -> Evidence {
        self.access_objects();
        self.evidence.passed.retain(|it| self.uses[it.2 as usize].is_needed);
        self.evidence.received.retain(|it| self.uses[it.0 as usize].is_needed);
        for uses in &self.uses {
            uses.origin
                .into_iter()
                .for_each(|it| self.evidence.accesses[it as usize].is_exact |= uses.is_computed_with);
        }
        for (write, value) in self.copies {
            let Uses { origin, is_computed_with, .. } = self.uses[value as usize];
            self.evidence.accesses[write].is_exact = origin.is_none() || is_computed_with;
        }
        // A value that is only fetched says nothing.
        self.evidence.flows.retain(|it| it.way != Way::Received || self.uses[it.to as usize].is_needed);
        let stored =
            self.evidence.flows.iter().map(|it| it.to).chain(self.evidence.signs.iter().map(|it| it.0));
        stored.for_each(|it| self.uses[it as usize].is_needed = true);
        for access in &mut self.evidence.accesses {
            access.value = access.value.filter(|it| self.uses[*it as usize].is_needed);
            // A vector register often holds several members, even where it is computed with. So does a word that is out of line.
            let widest = if access.is_float { 4 } else { self.abi.word };
            access.is_exact &= access.size <= widest && (access.size < 8 || access.offset % 8 == 0);
        }
        Evidence { nodes: self.uses.len() as u32, ..self.evidence }
    }
}
