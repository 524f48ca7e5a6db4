//! What is known of the general registers along one path through a function.
//!
//! Each instruction is visited once, on the first path that reaches it, so a value here is true of
//! some path, not of all. That suits references and stack depth; `trace` is for certainty.

use program::{Address, ReferenceKind};

use super::World;
use crate::isa::ir::{self, Control, FLOAT, Lifted, Op, OpKind, Operand, Register, SCRATCH};

/// Temporaries beyond this many are never known.
const TEMPORARIES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Unknown,
    Number(u64),
    /// A number that is known to be an address.
    Pointer(Address),
    /// This far from the stack pointer at entry.
    Stack(i64),
    /// The address of the import in this slot.
    Import(Address),
    /// What this register held at entry.
    Entry(Register),
}

impl Value {
    pub fn number(self) -> Option<u64> {
        match self {
            Self::Number(number) | Self::Pointer(Address(number)) => Some(number),
            _ => None,
        }
    }
}

/// Told of the memory that an instruction touches.
pub trait Observer {
    fn global(&mut self, _address: Address, _kind: ReferenceKind, _size: u8) {}
    fn stack(&mut self, _offset: i64, _kind: ReferenceKind, _size: u8, _stored: Value) {}
}

impl Observer for () {}

/// Room for an instruction's temporaries. It needs no clearing between instructions.
pub struct Temporaries([Value; TEMPORARIES]);

impl Default for Temporaries {
    fn default() -> Self {
        Self([Value::Unknown; TEMPORARIES])
    }
}

#[derive(Clone)]
pub struct State {
    registers: [Value; FLOAT as usize],
}

impl State {
    pub fn unknown() -> Self {
        Self { registers: [Value::Unknown; FLOAT as usize] }
    }

    pub fn at_entry(world: &World) -> Self {
        let mut state =
            Self { registers: std::array::from_fn(|register| Value::Entry(register as Register)) };
        state.registers[usize::from(world.abi.stack_pointer)] = Value::Stack(0);
        state
    }

    pub fn at_depth(world: &World, depth: i32) -> Self {
        let mut state = Self::unknown();
        state.registers[usize::from(world.abi.stack_pointer)] = Value::Stack(depth.into());
        state
    }

    pub fn get(&self, register: Register) -> Value {
        self.registers.get(usize::from(register)).copied().unwrap_or(Value::Unknown)
    }

    pub fn depth(&self, world: &World) -> Option<i32> {
        match self.get(world.abi.stack_pointer) {
            Value::Stack(offset) => i32::try_from(offset).ok(),
            _ => None,
        }
    }

    pub fn forget(&mut self, registers: u64) {
        for register in ir::registers(registers).take_while(|register| *register < FLOAT) {
            self.registers[usize::from(register)] = Value::Unknown;
        }
    }

    /// Carries out an instruction's operations, and returns where it jumps or calls.
    pub fn run(
        &mut self,
        world: &World,
        lifted: &Lifted,
        room: &mut Temporaries,
        observer: &mut impl Observer,
    ) -> Value {
        let mut machine = Machine { world, state: self, temporaries: &mut room.0 };
        for op in &lifted.ops {
            machine.run(op, observer);
        }
        match lifted.control {
            Control::Jump(target) | Control::Call(target) => machine.read(target),
            _ => Value::Unknown,
        }
    }
}

struct Machine<'m, 'a> {
    world: &'m World<'a>,
    state: &'m mut State,
    temporaries: &'m mut [Value; TEMPORARIES],
}

impl Machine<'_, '_> {
    fn read(&self, operand: Operand) -> Value {
        let (register, size) = match operand {
            Operand::Relative(address) => return Value::Pointer(Address(address)),
            Operand::Number(number) => return Value::Number(number),
            Operand::Register(register, size) => (register, size),
        };
        let value = match register.checked_sub(SCRATCH) {
            Some(temporary) => {
                self.temporaries.get(usize::from(temporary)).copied().unwrap_or(Value::Unknown)
            }
            None => self.state.get(register),
        };
        self.cut(value, size)
    }

    fn cut(&self, value: Value, size: u8) -> Value {
        match value.number() {
            _ if size >= self.world.abi.word => value,
            Some(number) => Value::Number(number & ir::mask(size)),
            None => Value::Unknown,
        }
    }

    fn run(&mut self, op: &Op, observer: &mut impl Observer) {
        let (a, b) = (self.read(op.a), self.read(op.b));
        let is_access = matches!(op.kind, OpKind::Load | OpKind::Store);
        if !is_access {
            self.note_literal(op.a, op, observer);
        }
        self.note_literal(op.b, op, observer);
        let result = match op.kind {
            OpKind::Load => self.load(self.as_address(op.a, a), op.size, observer),
            OpKind::Store => {
                match self.as_address(op.a, a) {
                    Value::Pointer(address) => observer.global(address, ReferenceKind::Write, op.size),
                    Value::Stack(offset) => observer.stack(offset, ReferenceKind::Write, op.size, b),
                    _ => {}
                }
                return;
            }
            OpKind::Copy => self.cut(a, op.size),
            _ => self.compute(op, a, b, observer),
        };
        if op.out < FLOAT {
            if let Value::Stack(offset) = result
                && op.out != self.world.abi.stack_pointer
            {
                observer.stack(offset, ReferenceKind::Address, 0, Value::Unknown);
            }
            self.state.registers[usize::from(op.out)] = result;
        } else if let Some(temporary) = self.temporaries.get_mut(usize::from(op.out.wrapping_sub(SCRATCH))) {
            *temporary = result;
        }
    }

    /// Reports an address that is spelled out in the instruction.
    fn note_literal(&self, operand: Operand, op: &Op, observer: &mut impl Observer) {
        let could_be_address = matches!(op.kind, OpKind::Copy | OpKind::Add | OpKind::Store) && op.size >= 4;
        match operand {
            Operand::Relative(address) => observer.global(Address(address), ReferenceKind::Address, 0),
            Operand::Number(number @ 0x1000..) if could_be_address && self.is_absolute_address(number) => {
                observer.global(Address(number), ReferenceKind::Address, 0);
            }
            _ => {}
        }
    }

    fn is_absolute_address(&self, number: u64) -> bool {
        self.world.memory.image.fixed_address && self.world.is_plausible(Address(number))
    }

    /// In position-independent code a plain number is no address, even one that is mapped.
    fn as_address(&self, operand: Operand, value: Value) -> Value {
        match value {
            Value::Number(number)
                if matches!(operand, Operand::Number(_)) && self.world.memory.image.fixed_address =>
            {
                Value::Pointer(Address(number))
            }
            Value::Number(number) if self.is_absolute_address(number) => Value::Pointer(Address(number)),
            _ => value,
        }
    }

    fn load(&self, from: Value, size: u8, observer: &mut impl Observer) -> Value {
        let world = self.world;
        let address = match from {
            Value::Pointer(address) => address,
            Value::Stack(offset) => {
                observer.stack(offset, ReferenceKind::Read, size, Value::Unknown);
                return Value::Unknown;
            }
            _ => return Value::Unknown,
        };
        observer.global(address, ReferenceKind::Read, size);
        if size != world.abi.word || !world.memory.image.is_constant(address) {
            return Value::Unknown;
        }
        if world.memory.image.import_at(address).is_some() {
            return world.import_in(address).map_or(Value::Unknown, |_| Value::Import(address));
        }
        let Some(stored) = world.memory.pointer(address) else { return Value::Unknown };
        if world.hints.pointers.binary_search(&address).is_ok() || self.is_absolute_address(stored.0) {
            observer.global(stored, ReferenceKind::Address, 0);
            return Value::Pointer(stored);
        }
        Value::Number(stored.0)
    }

    fn compute(&self, op: &Op, a: Value, b: Value, observer: &mut impl Observer) -> Value {
        let signed = |number| ir::sign_extend(number, op.size);
        let is_whole = op.size >= self.world.abi.word;
        match (op.kind, a, b) {
            (OpKind::Add, Value::Stack(offset), Value::Number(n))
            | (OpKind::Add, Value::Number(n), Value::Stack(offset))
                if is_whole =>
            {
                Value::Stack(offset.wrapping_add(signed(n)))
            }
            (OpKind::Sub, Value::Stack(offset), Value::Number(n)) if is_whole => {
                Value::Stack(offset.wrapping_sub(signed(n)))
            }
            (OpKind::Add, Value::Pointer(base), Value::Number(n))
            | (OpKind::Add, Value::Number(n), Value::Pointer(base))
                if is_whole =>
            {
                let sum = Address(base.0.wrapping_add(n) & ir::mask(op.size));
                // MSVC indexes its tables from the start of the image.
                if base == self.world.memory.image.base && self.world.is_plausible(sum) {
                    observer.global(sum, ReferenceKind::Address, 0);
                }
                Value::Pointer(sum)
            }
            (kind, Value::Number(a), Value::Number(b)) => {
                kind.apply(op.size, a, b).map_or(Value::Unknown, Value::Number)
            }
            _ => Value::Unknown,
        }
    }
}
