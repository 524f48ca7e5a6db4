//! Calling conventions. Ghidra's descriptions of them lack much that the analysis needs, and have mistakes, so these
//! are not read from those. A test in the `ghidra` crate keeps the two in agreement.

use super::x86::{R8, R9, R10, R11, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP, ST0};
use super::{FLOAT, Register, bit};
use crate::{Arch, Image, Language, Platform, Slot, Storage, Type};

pub struct Abi {
    pub word: u8,
    pub stack_pointer: Register,
    pub integer_arguments: &'static [Register],
    pub float_arguments: &'static [Register],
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
    /// The two after those, in which ARM's helpers for long division return the remainder.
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
}

/// The registers from `first` to `last`, as a set.
const fn range(first: Register, last: Register) -> u64 {
    u64::MAX >> (63 - last) & u64::MAX << first
}

const fn set(registers: &[Register]) -> u64 {
    match registers {
        [] => 0,
        [first, rest @ ..] => bit(*first) | set(rest),
    }
}

/// So many floating-point registers in a row.
const fn floats(first: usize, count: usize) -> &'static [Register] {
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

const SYSTEM_V: Abi = Abi {
    word: 8,
    stack_pointer: RSP,
    integer_arguments: &[RDI, RSI, RDX, RCX, R8, R9],
    float_arguments: floats(0, 8),
    positional: false,
    first_stack_argument: 8,
    return_address_size: 8,
    link: None,
    result: RAX,
    second_result: RDX,
    remainder: 0,
    float_result: FLOAT,
    float_results: floats(0, 2),
    pairs_floats: false,
    shows_float_sizes: true,
    extended_result: Some(ST0),
    result_pointer: None,
    float_count: Some(RAX),
    volatile: set(&[RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11, ST0]) | 0xffff << FLOAT,
    registers_are_optional: false,
    shows_arguments: true,
    builds_addresses: false,
    global_pointer: None,
    pins_global_pointer: false,
    own_address: None,
    has_many_results: false,
    zero: None,
};

const WIN64: Abi = Abi {
    integer_arguments: &[RCX, RDX, R8, R9],
    float_arguments: floats(0, 4),
    positional: true,
    float_results: floats(0, 1),
    extended_result: None,
    float_count: None,
    first_stack_argument: 0x28,
    volatile: set(&[RAX, RCX, RDX, R8, R9, R10, R11]) | 0x3f << FLOAT,
    ..SYSTEM_V
};

const I386: Abi = Abi {
    word: 4,
    integer_arguments: &[RAX, RDX, RCX],
    float_arguments: &[],
    first_stack_argument: 4,
    return_address_size: 4,
    float_result: ST0,
    float_results: &[ST0],
    shows_float_sizes: false,
    float_count: None,
    volatile: set(&[RAX, RCX, RDX, ST0]) | range(FLOAT, FLOAT + 7),
    registers_are_optional: true,
    builds_addresses: true,
    global_pointer: Some(RBX),
    ..SYSTEM_V
};

const WIN32: Abi =
    Abi { integer_arguments: &[RCX, RDX], builds_addresses: false, global_pointer: None, ..I386 };

const AARCH64: Abi = Abi {
    stack_pointer: 31,
    integer_arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
    first_stack_argument: 0,
    return_address_size: 0,
    link: Some("x30"),
    result: 0,
    second_result: 1,
    float_results: floats(0, 4),
    extended_result: None,
    result_pointer: Some(8),
    float_count: None,
    volatile: range(0, 18) | bit(30) | range(FLOAT, FLOAT + 7) | range(FLOAT + 16, FLOAT + 31),
    builds_addresses: true,
    ..SYSTEM_V
};

const GO_X86_64: Abi = Abi {
    integer_arguments: &[RAX, RBX, RCX, RDI, RSI, R8, R9, R10, R11],
    second_result: RBX,
    float_results: floats(0, 1),
    extended_result: None,
    float_count: None,
    volatile: (range(0, 13) | bit(15)) & !set(&[RSP, RBP]) | range(FLOAT, FLOAT + 14),
    has_many_results: true,
    zero: Some(FLOAT + 15),
    ..SYSTEM_V
};

const GO_AARCH64: Abi = Abi {
    integer_arguments: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
    float_arguments: floats(0, 16),
    first_stack_argument: 8,
    float_results: floats(0, 1),
    result_pointer: None,
    volatile: range(0, 27) | bit(30) | range(FLOAT, FLOAT + 31),
    has_many_results: true,
    ..AARCH64
};

const ARM: Abi = Abi {
    word: 4,
    stack_pointer: 13,
    link: Some("lr"),
    integer_arguments: &[0, 1, 2, 3],
    float_arguments: floats(0, 16),
    remainder: range(2, 3),
    float_results: floats(0, 8),
    pairs_floats: true,
    result_pointer: None,
    volatile: range(0, 3) | bit(12) | bit(14) | range(FLOAT, FLOAT + 15),
    ..AARCH64
};

const ARM_SOFT_FLOAT: Abi =
    Abi { float_arguments: &[], float_results: floats(0, 1), shows_float_sizes: false, ..ARM };

/// Floating-point registers are numbered in pairs.
const MIPS: Abi = Abi {
    stack_pointer: 29,
    link: Some("ra"),
    integer_arguments: &[4, 5, 6, 7],
    float_arguments: floats(6, 2),
    first_stack_argument: 16,
    result: 2,
    second_result: 3,
    remainder: 0,
    float_results: floats(0, 1),
    pairs_floats: false,
    shows_float_sizes: false,
    volatile: range(1, 15) | range(24, 25) | bit(31) | range(FLOAT, FLOAT + 7),
    global_pointer: Some(28),
    pins_global_pointer: true,
    own_address: Some(25),
    ..ARM
};

const POWERPC: Abi = Abi {
    stack_pointer: 1,
    link: Some("LR"),
    integer_arguments: &[3, 4, 5, 6, 7, 8, 9, 10],
    float_arguments: floats(1, 8),
    first_stack_argument: 8,
    result: 3,
    second_result: 4,
    remainder: 0,
    float_result: FLOAT + 1,
    float_results: floats(1, 1),
    pairs_floats: false,
    shows_float_sizes: false,
    volatile: bit(0) | range(3, 12) | range(FLOAT, FLOAT + 13),
    ..ARM
};

const MIPS64: Abi = Abi {
    word: 8,
    integer_arguments: &[4, 5, 6, 7, 8, 9, 10, 11],
    float_arguments: floats(12, 8),
    positional: true,
    first_stack_argument: 0,
    volatile: range(1, 15) | range(24, 25) | bit(31) | range(FLOAT, FLOAT + 23),
    ..MIPS
};

const POWERPC64: Abi = Abi {
    word: 8,
    float_arguments: floats(1, 13),
    first_stack_argument: 96,
    global_pointer: Some(2),
    pins_global_pointer: true,
    ..POWERPC
};

const RISCV64: Abi = Abi {
    stack_pointer: 2,
    link: Some("ra"),
    integer_arguments: &[10, 11, 12, 13, 14, 15, 16, 17],
    float_arguments: floats(10, 8),
    result: 10,
    second_result: 11,
    float_result: FLOAT + 10,
    float_results: floats(10, 2),
    shows_float_sizes: false,
    result_pointer: None,
    volatile: bit(1)
        | range(5, 7)
        | range(10, 17)
        | range(28, 31)
        | range(FLOAT, FLOAT + 7)
        | range(FLOAT + 10, FLOAT + 17),
    global_pointer: Some(3),
    pins_global_pointer: true,
    ..AARCH64
};

const RISCV32: Abi = Abi { word: 4, ..RISCV64 };

const RISCV64_SOFT_FLOAT: Abi = Abi { float_arguments: &[], ..RISCV64 };

const RISCV32_SOFT_FLOAT: Abi = Abi { float_arguments: &[], ..RISCV32 };

const SPARC64: Abi = Abi {
    stack_pointer: 14,
    link: Some("o7"),
    integer_arguments: &[8, 9, 10, 11, 12, 13],
    float_arguments: &[],
    first_stack_argument: 0x8af,
    result: 8,
    second_result: 9,
    float_results: floats(0, 1),
    shows_float_sizes: false,
    result_pointer: None,
    volatile: range(1, 5) | range(8, 13) | bit(15),
    shows_arguments: false,
    ..AARCH64
};

const SPARC: Abi = Abi { word: 4, first_stack_argument: 0x5c, ..SPARC64 };

impl Abi {
    /// That of the program's own functions.
    pub fn of(image: &Image) -> &'static Self {
        match (image.arch, image.language) {
            (Arch::X86_64, Language::Go { uses_registers: true }) => &GO_X86_64,
            (Arch::AArch64, Language::Go { uses_registers: true }) => &GO_AARCH64,
            _ => Self::of_c(image),
        }
    }

    /// That of the system's libraries.
    pub fn of_c(image: &Image) -> &'static Self {
        match (image.arch, image.platform) {
            (Arch::X86_64, Platform::Windows) => &WIN64,
            (Arch::X86_64, _) => &SYSTEM_V,
            (Arch::X86, Platform::Windows) => &WIN32,
            (Arch::X86, _) => &I386,
            (Arch::Arm, _) if image.soft_float => &ARM_SOFT_FLOAT,
            (Arch::Arm, _) => &ARM,
            (Arch::AArch64, _) => &AARCH64,
            (Arch::Mips | Arch::Mipsel, _) => &MIPS,
            (Arch::PowerPc, _) => &POWERPC,
            (Arch::Mips64 | Arch::Mips64el, _) => &MIPS64,
            (Arch::PowerPc64 | Arch::PowerPc64le, _) => &POWERPC64,
            // Bytecode has no convention. Nothing that this says of it is used.
            (Arch::Cil | Arch::Dalvik | Arch::Jvm, _) => &I386,
            (Arch::RiscV32, _) if image.soft_float => &RISCV32_SOFT_FLOAT,
            (Arch::RiscV32, _) => &RISCV32,
            (Arch::RiscV64, _) if image.soft_float => &RISCV64_SOFT_FLOAT,
            (Arch::RiscV64, _) => &RISCV64,
            (Arch::Sparc, _) => &SPARC,
            (Arch::Sparc64, _) => &SPARC64,
        }
    }

    pub fn argument_registers(&self) -> u64 {
        set(self.integer_arguments) | set(self.float_arguments) | self.result_pointer.map_or(0, bit)
    }

    pub fn result_registers(&self) -> u64 {
        let more = if self.has_many_results { set(self.integer_arguments) } else { 0 };
        set(&[self.result, self.second_result])
            | set(self.float_results)
            | self.extended_result.map_or(0, bit)
            | self.remainder
            | more
    }

    /// The registers that a value takes up, from the one that it starts in.
    pub fn covered(&self, slot: &Slot) -> u64 {
        match slot.storage {
            Storage::Register(it) if self.pairs_floats && slot.float && slot.size == 8 => {
                bit(it) | bit(it + 1)
            }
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
        let is_soft = self.float_arguments.is_empty() && self.shows_arguments && self.link.is_some();
        let register = if float && !is_soft { self.float_result } else { self.result };
        Some(Slot { storage: Storage::Register(register), size, float: float && !is_soft })
    }

    /// The registers that declared parameters arrive in.
    pub fn register_slots<'t>(&self, types: impl Iterator<Item = &'t Type>) -> Vec<Slot> {
        let (mut integers, mut used) = (self.declared_arguments().iter(), 0);
        let (is_soft, word) = (self.float_arguments.is_empty(), self.word);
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
