//! What is known of the general registers along one path through a function.
//!
//! Each instruction is visited once, on the first path that reaches it, so a value here is true of
//! some path, not of all. That suits references and stack depth; `trace` is for certainty.

use program::{Address, Arch, ReferenceKind};

use super::Known;
use crate::isa::ir::{self, Control, FLOAT, Lifted, Op, OpKind, Operand, Register, Role, SCRATCH};

const TEMPORARIES: usize = 256 - SCRATCH as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Unknown,
    Number(u64),
    /// A number that is known to be an address.
    Pointer(Address),
    /// A base that addresses are made from, such as a page or the instruction's own place.
    Anchor(Address),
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
            Self::Number(number) | Self::Pointer(Address(number)) | Self::Anchor(Address(number)) => {
                Some(number)
            }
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
    /// Position-independent code spills its anchor, and cannot be followed without it. These are the
    /// first copy and the latest.
    spilled: [Option<(i64, Address)>; 2],
}

impl State {
    pub fn unknown(world: &Known) -> Self {
        let mut state = Self { registers: [Value::Unknown; FLOAT as usize], spilled: [None; 2] };
        state.pin(world);
        state
    }

    fn pin(&mut self, world: &Known) {
        if let Some((register, value)) = world.pinned {
            self.set(register, Value::Anchor(value));
        }
    }

    fn spill(&mut self, world: &Known, offset: i64, value: Value) {
        self.spilled = self.spilled.map(|spilled| spilled.filter(|spilled| spilled.0 != offset));
        if let Value::Anchor(anchor) = value
            && world.pinned.is_none_or(|pinned| pinned.1 != anchor)
        {
            self.spilled[usize::from(self.spilled[0].is_some())] = Some((offset, anchor));
        }
    }

    pub fn set(&mut self, register: Register, value: Value) {
        self.registers[usize::from(register)] = value;
    }

    pub fn move_stack(&mut self, world: &Known, distance: i64) {
        if let Some(depth) = self.depth(world) {
            self.set(world.abi.stack_pointer, Value::Stack(i64::from(depth) + distance));
        }
    }

    pub fn at_entry(world: &Known, entry: Address) -> Self {
        let mut state = Self {
            registers: std::array::from_fn(|register| Value::Entry(register as Register)),
            spilled: [None; 2],
        };
        state.pin(world);
        let pointer = entry + u64::from(world.thumb.contains(&entry));
        world.abi.own_address.into_iter().for_each(|register| state.set(register, Value::Anchor(pointer)));
        world.abi.zero_at_entry.into_iter().for_each(|register| state.set(register, Value::Number(0)));
        // `jmp [ebx + N]` is a stub of x86's, whose caller has put the offset table there.
        let (image, code) = (world.memory.image, world.memory.rest(entry));
        if let (Arch::X86, Some(register), Some(table)) =
            (image.arch, world.abi.global_pointer, image.global_pointer)
            && code.strip_prefix(b"\xf3\x0f\x1e\xfb").unwrap_or(code).starts_with(b"\xff\xa3")
        {
            state.set(register, Value::Anchor(table));
        }
        state.registers[usize::from(world.abi.stack_pointer)] = Value::Stack(0);
        state
    }

    pub fn at_depth(world: &Known, depth: i32) -> Self {
        let mut state = Self::unknown(world);
        state.registers[usize::from(world.abi.stack_pointer)] = Value::Stack(depth.into());
        state
    }

    pub fn get(&self, register: Register) -> Value {
        self.registers.get(usize::from(register)).copied().unwrap_or(Value::Unknown)
    }

    pub fn depth(&self, world: &Known) -> Option<i32> {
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
        world: &Known,
        lifted: &Lifted,
        room: &mut Temporaries,
        observer: &mut impl Observer,
    ) -> Value {
        // MIPS code can have other things in that register, so only what is not known is taken for the pointer.
        let is_free = world.abi.own_address.is_some() && world.memory.image.arch.is_mips();
        if is_free && world.pinned.is_some_and(|it| self.get(it.0).number().is_none()) {
            self.pin(world);
        }
        let mut machine = Machine { world, state: self, temporaries: &mut room.0, made: None, lifted };
        for op in &lifted.ops {
            machine.run(op, observer);
        }
        if !is_free {
            machine.state.pin(world);
        }
        match lifted.control {
            Control::Jump(target) | Control::Call(target) => machine.read(target),
            _ => Value::Unknown,
        }
    }
}

struct Machine<'m, 'a> {
    world: &'m Known<'a>,
    state: &'m mut State,
    temporaries: &'m mut [Value; TEMPORARIES],
    lifted: &'m Lifted,
    /// An address that this instruction has just finished making.
    made: Option<Address>,
}

impl Machine<'_, '_> {
    fn read(&self, operand: Operand) -> Value {
        let (register, size) = match operand {
            Operand::Relative(address) => return Value::Pointer(Address(address)),
            Operand::Anchor(address) => return Value::Anchor(Address(address)),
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
                    Value::Stack(offset) => {
                        observer.stack(offset, ReferenceKind::Write, op.size, b);
                        self.state.spill(self.world, offset, b);
                    }
                    _ => {}
                }
                return;
            }
            OpKind::Copy => self.cut(a, op.size),
            _ => self.compute(op, a, b, observer),
        };
        if op.out < FLOAT {
            if let Some(made) = self.made.take_if(|made| result == Value::Pointer(*made)) {
                observer.global(made, ReferenceKind::Address, 0);
            }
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
        let could_be_address = matches!(op.kind, OpKind::Copy | OpKind::Add | OpKind::Store)
            && op.size >= self.world.abi.word.min(4);
        // Where addresses are made in pieces, a large number is more likely one piece than a whole.
        let could_be_address =
            could_be_address && (self.world.abi.return_address_size > 0 || op.kind == OpKind::Store);
        match operand {
            Operand::Relative(address) => observer.global(Address(address), ReferenceKind::Address, 0),
            Operand::Number(number) if could_be_address && self.is_address_operand(number) => {
                observer.global(Address(number), ReferenceKind::Address, 0);
            }
            _ => {}
        }
    }

    fn is_address_operand(&self, number: u64) -> bool {
        // With 16 bits, most numbers could be addresses.
        match self.world.memory.image.arch.is_small() {
            true => self.world.starts_something(Address(number)),
            false => number >= 0x1000 && self.is_absolute_address(number),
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
            Value::Number(number) if self.world.memory.image.arch.is_small() => {
                Value::Pointer(Address(number))
            }
            Value::Number(number) if self.is_absolute_address(number) => Value::Pointer(Address(number)),
            Value::Anchor(address) => Value::Pointer(address),
            _ => value,
        }
    }

    fn load(&self, from: Value, size: u8, observer: &mut impl Observer) -> Value {
        let world = self.world;
        let address = match from {
            Value::Pointer(address) => address,
            Value::Stack(offset) => {
                observer.stack(offset, ReferenceKind::Read, size, Value::Unknown);
                let spilled = self.state.spilled.into_iter().flatten().find(|spilled| spilled.0 == offset);
                return spilled.map_or(Value::Unknown, |spilled| Value::Anchor(spilled.1));
            }
            _ => return Value::Unknown,
        };
        observer.global(address, ReferenceKind::Read, size);
        // A vector can copy several pointers at once.
        if size > world.abi.word && world.memory.image.is_constant(address) {
            let places = (0..size).step_by(world.abi.word.into()).map(|offset| address + u64::from(offset));
            let pointers = places.filter(|it| world.hints.pointers.binary_search(it).is_ok());
            for pointer in pointers.filter_map(|it| world.memory.pointer(it)) {
                observer.global(pointer, ReferenceKind::Address, 0);
            }
        }
        // SuperH has even small numbers, such as the size of a frame, in a pool.
        if size == 2 && matches!(world.memory.image.arch, Arch::Sh4 | Arch::Sh4eb) && world.is_code(address) {
            return world.memory.number(address, 2).map_or(Value::Unknown, Value::Number);
        }
        if size != world.abi.word || !world.memory.image.is_constant(address) {
            return Value::Unknown;
        }
        if world.memory.image.import_at(address).is_some() {
            return world.import_in(address).map_or(Value::Unknown, |_| Value::Import(address));
        }
        let Some(stored) = world.memory.pointer(address) else { return Value::Unknown };
        // MIPS keeps the addresses of whole pages in its offset table.
        if world.abi.own_address.is_some() && stored.0.is_multiple_of(0x10000) {
            return Value::Anchor(stored);
        }
        if world.hints.pointers.binary_search(&address).is_ok() || self.is_absolute_address(stored.0) {
            observer.global(stored, ReferenceKind::Address, 0);
            return Value::Pointer(stored);
        }
        Value::Number(stored.0)
    }

    /// The sum of a base and an offset, on a processor that makes addresses in pieces.
    fn build(&mut self, op: &Op, base: Value, offset: u64) -> Option<Value> {
        let sum = Address(op.kind.apply(op.size, base.number()?, offset)?);
        let is_upper_half =
            offset != 0 && offset.is_multiple_of(0x1000) && self.world.abi.return_address_size == 0;
        let is_base = matches!(self.lifted.role, Role::FetchesAddress(_))
            || self.world.memory.image.global_pointer == Some(sum);
        // A base may lie past the end of what it serves, to make use of negative offsets.
        let is_base = is_base || !self.world.memory.image.is_mapped(sum.offset(-1));
        let steps_itself = self.lifted.reads.any & self.lifted.writes != 0;
        // Compilers pool strings, and reach each from the first.
        let memory = self.world.memory;
        let starts_string = || {
            offset > 16
                && memory.image.is_constant(sum)
                && matches!(memory.rest(sum.offset(-1)), [0, b' '..=b'~', ..])
        };
        match base {
            Value::Anchor(_) if is_upper_half || is_base => return Some(Value::Anchor(sum)),
            Value::Pointer(_) if steps_itself && !starts_string() => return Some(Value::Pointer(sum)),
            Value::Number(_) if !self.is_absolute_address(sum.0) => return None,
            _ => self.made = Some(sum),
        }
        Some(Value::Pointer(sum))
    }

    fn compute(&mut self, op: &Op, a: Value, b: Value, observer: &mut impl Observer) -> Value {
        if self.world.abi.builds_addresses && op.size >= self.world.abi.word {
            let built = match (op.kind, a, b) {
                (OpKind::Add | OpKind::Sub, base, Value::Number(offset))
                | (OpKind::Add, Value::Number(offset), base) => self.build(op, base, offset),
                (OpKind::Or, Value::Number(_), Value::Number(offset)) => self.build(op, a, offset),
                _ => None,
            };
            if let Some(built) = built {
                return built;
            }
        }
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
            // x86 indexes an array in one instruction, and the array may be a part of a parameter.
            (OpKind::Add, Value::Unknown, Value::Stack(offset)) if self.world.abi.float_count.is_some() => {
                observer.stack(offset, ReferenceKind::Address, 0, Value::Unknown);
                Value::Unknown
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
            // ARM rounds its own address down before it adds to it.
            (OpKind::And, Value::Anchor(base), Value::Number(0xffff_fffc)) => {
                Value::Anchor(Address(base.0 & !3))
            }
            (OpKind::Or, _, Value::Number(ones)) if signed(ones) == -1 => Value::Number(ir::mask(op.size)),
            (kind, Value::Number(a), Value::Number(b)) => {
                kind.apply(op.size, a, b).map_or(Value::Unknown, Value::Number)
            }
            _ => Value::Unknown,
        }
    }
}
