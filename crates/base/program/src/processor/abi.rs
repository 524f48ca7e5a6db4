//! Calling conventions. Ghidra's descriptions of them lack much that the analysis needs, and have mistakes, so these
//! are not read from those. A test in the `ghidra` crate keeps the two in agreement.

use super::families::{arm, controllers, x86, xtensa};
use super::{FLOAT, Processor, Register, bit};
use crate::{Arch, Image, Language, Platform, Slot, Storage, Type, Variant};

pub struct Abi {
    /// The size of an address, and that of a general register, which only on the 8051 is less.
    pub word: u8,
    pub register_size: u8,
    pub stack_pointer: Register,
    pub integer_arguments: &'static [Register],
    pub float_arguments: &'static [Register],
    /// Those that only some functions take arguments in, and that come in no order.
    pub extra_arguments: &'static [Register],
    /// Each argument uses up a register of both kinds.
    pub positional: bool,
    /// Where the first argument without a register lies, from the stack pointer at entry.
    pub first_stack_argument: i32,
    /// How much a call pushes.
    pub return_address_size: u8,
    /// SLEIGH's name for the register that holds the return address, if a call pushes none.
    pub link: Option<&'static str>,
    pub result: Register,
    /// Holds the other half of a result that takes two registers.
    pub second_result: Register,
    /// The two after those, for a result that takes four. ARM's helpers for long division return the remainder there.
    pub remainder: u64,
    pub float_result: Register,
    /// That one, and those for the further members of a result that is several floating-point values.
    pub float_results: &'static [Register],
    /// Each floating-point register is a single. A double takes an even one and the next.
    pub pairs_floats: bool,
    /// Whether instructions show how large a value they put in a floating-point register.
    pub shows_float_sizes: bool,
    /// Holds a `long double` result, if that is not like any other float.
    pub extended_result: Option<Register>,
    /// Points to the room for a large result, if that is no ordinary argument.
    pub result_pointer: Option<Register>,
    /// Tells a variadic function how many floating-point registers hold arguments.
    pub float_count: Option<Register>,
    /// The registers that a callee may change.
    pub volatile: u64,
    /// Whether `integer_arguments` are only registers that some functions use, declared ones not.
    pub registers_are_optional: bool,
    /// Whether arguments can be judged from registers at all. Register windows hide them.
    pub shows_arguments: bool,
    /// Whether an address takes several instructions to make.
    pub builds_addresses: bool,
    /// Holds the image's global pointer: always if `pins_global_pointer`, else on entry to a stub.
    pub global_pointer: Option<Register>,
    pub pins_global_pointer: bool,
    /// Holds a function's own address on entry.
    pub own_address: Option<Register>,
    /// Results come back in the registers of the arguments, as many as they need.
    pub has_many_results: bool,
    /// Holds zero throughout.
    pub zero: Option<Register>,
    /// Holds zero at each call and each return.
    pub zero_at_entry: Option<Register>,
    /// The registers whose upper byte is written alone, and how far after each one's number that byte has one of its
    /// own. Only the sets of registers that are read and written have it.
    pub upper_halves: (u64, u8),
    /// Gets a copy of a result that is a pointer.
    pub pointer_result: Option<Register>,
}

/// The registers from `first` to `last`, as a set.
pub(super) const fn range(first: Register, last: Register) -> u64 {
    u64::MAX >> (63 - last) & u64::MAX << first
}

pub(super) const fn set(registers: &[Register]) -> u64 {
    match registers {
        [] => 0,
        [first, rest @ ..] => bit(*first) | set(rest),
    }
}

/// So many floating-point registers in a row.
pub(super) const fn floats(first: usize, count: usize) -> &'static [Register] {
    const ALL: &[Register] = &{
        let (mut all, mut index) = ([0; 32], 0);
        while index < all.len() {
            all[index] = FLOAT + index as Register;
            index += 1;
        }
        all
    };
    ALL.split_at(first).1.split_at(count).0
}

impl Abi {
    /// That of the program's own functions.
    pub fn of(image: &Image) -> &'static Self {
        match (image.arch, image.language) {
            (Arch::X86_64, Language::Go { uses_registers: true }) => &x86::GO_X86_64,
            (Arch::AArch64, Language::Go { uses_registers: true }) => &arm::GO_AARCH64,
            _ => Self::of_c(image),
        }
    }

    /// That of the system's libraries.
    pub fn of_c(image: &Image) -> &'static Self {
        let processor = Processor::of(image.arch);
        match (image.arch, image.platform) {
            (Arch::X86_64, Platform::Windows) => &x86::WIN64,
            (Arch::X86, Platform::Windows) => &x86::WIN32,
            _ if image.variant == Variant::RegisterWindows => &xtensa::WINDOWED,
            _ if image.variant == Variant::Keil => &controllers::KEIL,
            _ => processor.soft_float_abi.filter(|_| image.soft_float).unwrap_or(processor.abi),
        }
    }

    pub fn argument_registers(&self) -> u64 {
        self.with_uppers(set(self.integer_arguments) | set(self.extra_arguments))
            | set(self.float_arguments)
            | self.result_pointer.map_or(0, bit)
    }

    pub fn result_registers(&self) -> u64 {
        let more = if self.has_many_results { set(self.integer_arguments) } else { 0 };
        self.with_uppers(set(&[self.result, self.second_result]) | self.remainder)
            | set(self.float_results)
            | self.extended_result.map_or(0, bit)
            | more
    }

    /// The numbers of these registers' upper bytes, for those that have one.
    pub fn uppers(&self, registers: u64) -> u64 {
        (registers & self.upper_halves.0) << self.upper_halves.1
    }

    pub fn with_uppers(&self, registers: u64) -> u64 {
        registers | self.uppers(registers)
    }

    /// The registers whose upper bytes are in a set.
    pub fn lowers(&self, registers: u64) -> u64 {
        registers >> self.upper_halves.1 & self.upper_halves.0
    }

    /// The registers that a value takes up, from the one that it starts in.
    pub fn covered(&self, slot: &Slot) -> u64 {
        match slot.storage {
            Storage::Register(it) if self.pairs_floats && slot.float && slot.size == 8 => {
                bit(it) | bit(it + 1)
            }
            Storage::Register(it) if slot.size > 1 => self.with_uppers(bit(it)),
            Storage::Register(it) => bit(it),
            Storage::Stack(_) => 0,
        }
    }

    /// The first register for a floating-point argument that is not `used`.
    pub fn free_float(&self, used: u64, size: u8) -> Option<Slot> {
        let starts = self.float_arguments.iter().step_by(if self.pairs_floats && size == 8 { 2 } else { 1 });
        let mut slots = starts.map(|it| Slot { storage: Storage::Register(*it), size, float: true });
        slots.find(|it| self.covered(it) & used == 0)
    }

    /// The integer registers that a function with a C declaration takes arguments in.
    pub fn declared_arguments(&self) -> &'static [Register] {
        if self.registers_are_optional { &[] } else { self.integer_arguments }
    }

    /// How many bytes declared parameters take if all are on the stack.
    pub fn stack_bytes<'t>(&self, types: impl Iterator<Item = &'t Type>) -> u16 {
        types.filter_map(|ty| self.scalar(ty)).map(|(size, _)| u16::from(size.max(self.word))).sum()
    }

    /// Where the integer argument with this number goes, if all before it are integers too.
    pub fn integer_argument(&self, number: usize) -> Storage {
        let on_stack = number.saturating_sub(self.declared_arguments().len()) as i32;
        let stack = Storage::Stack(self.first_stack_argument + on_stack * i32::from(self.word));
        self.declared_arguments().get(number).map_or(stack, |register| Storage::Register(*register))
    }

    /// Where a declared result comes back.
    pub fn result_slot(&self, ty: &Type) -> Option<Slot> {
        if let (Type::Float(10), Some(register)) = (ty.plain(), self.extended_result) {
            return Some(Slot { storage: Storage::Register(register), size: 10, float: true });
        }
        let (size, float) = self.scalar(ty)?;
        let has_registers = self.link.is_none() && !self.float_results.is_empty();
        let is_soft = self.float_arguments.is_empty() && self.shows_arguments && !has_registers;
        let register = if float && !is_soft { self.float_result } else { self.result };
        Some(Slot { storage: Storage::Register(register), size, float: float && !is_soft })
    }

    /// The registers that declared parameters arrive in.
    pub fn register_slots<'t>(&self, types: impl Iterator<Item = &'t Type>) -> Vec<Slot> {
        let (mut integers, mut used) = (self.declared_arguments().iter(), 0);
        let (is_soft, word) = (self.float_arguments.is_empty(), self.register_size);
        // A value that is wider than a register takes two.
        let split = |(size, float): (u8, bool)| match float && !is_soft {
            true => std::iter::repeat_n((size, true), 1),
            false => std::iter::repeat_n((size.min(word), false), size.div_ceil(word).into()),
        };
        let slot = |(size, float)| {
            let in_floats = self.free_float(used, size).filter(|_| float || self.positional);
            let in_integers = if !float || self.positional { integers.next() } else { None };
            used |= in_floats.map_or(0, |it| self.covered(&it));
            if float {
                in_floats
            } else {
                in_integers.map(|it| Slot { storage: Storage::Register(*it), size, float })
            }
        };
        types.filter_map(|ty| self.scalar(ty)).flat_map(split).filter_map(slot).collect()
    }

    /// The size of a value that fits a register, and whether it is floating point.
    fn scalar(&self, ty: &Type) -> Option<(u8, bool)> {
        match ty.plain() {
            Type::Bool => Some((1, false)),
            Type::Char(size) | Type::Signed(size) | Type::Unsigned(size) | Type::Enum(_, size) => {
                Some((*size, false))
            }
            Type::Float(size @ ..=8) => Some((*size, true)),
            Type::Pointer(_) => Some((self.word, false)),
            _ => None,
        }
    }
}
