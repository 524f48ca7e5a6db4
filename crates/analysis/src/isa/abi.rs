//! Calling conventions, as far as analysis needs them.

use program::{Arch, Image, Platform, Slot, Storage, Type};

use super::ir::{FLOAT, Register, bit};
use super::x86::{R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI, RSP};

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
    pub result: Register,
    /// Holds the other half of a result that takes two registers.
    pub second_result: Register,
    pub float_result: Register,
    /// Tells a variadic function how many floating-point registers hold arguments.
    pub float_count: Option<Register>,
    /// The registers that a callee may change.
    pub volatile: u64,
}

const fn set(registers: &[Register]) -> u64 {
    match registers {
        [] => 0,
        [first, rest @ ..] => bit(*first) | set(rest),
    }
}

const FLOATS: &[Register] =
    &[FLOAT, FLOAT + 1, FLOAT + 2, FLOAT + 3, FLOAT + 4, FLOAT + 5, FLOAT + 6, FLOAT + 7];

const SYSTEM_V: Abi = Abi {
    word: 8,
    stack_pointer: RSP,
    integer_arguments: &[RDI, RSI, RDX, RCX, R8, R9],
    float_arguments: FLOATS,
    positional: false,
    first_stack_argument: 8,
    return_address_size: 8,
    result: RAX,
    second_result: RDX,
    float_result: FLOAT,
    float_count: Some(RAX),
    volatile: set(&[RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11]) | 0xffff << FLOAT,
};

const WIN64: Abi = Abi {
    integer_arguments: &[RCX, RDX, R8, R9],
    float_arguments: FLOATS.split_at(4).0,
    positional: true,
    float_count: None,
    first_stack_argument: 0x28,
    volatile: set(&[RAX, RCX, RDX, R8, R9, R10, R11]) | 0x3f << FLOAT,
    ..SYSTEM_V
};

impl Abi {
    pub fn of(image: &Image) -> &'static Self {
        match (image.arch, image.platform) {
            (Arch::X86_64, Platform::Unix) => &SYSTEM_V,
            (Arch::X86_64, Platform::Windows) => &WIN64,
        }
    }

    pub fn argument_registers(&self) -> u64 {
        set(self.integer_arguments) | set(self.float_arguments)
    }

    pub fn result_registers(&self) -> u64 {
        set(&[self.result, self.second_result, self.float_result])
    }

    /// Where the integer argument with this number goes, if all before it are integers too.
    pub fn integer_argument(&self, number: usize) -> Storage {
        let on_stack = number.saturating_sub(self.integer_arguments.len()) as i32;
        let stack = Storage::Stack(self.first_stack_argument + on_stack * i32::from(self.word));
        self.integer_arguments.get(number).map_or(stack, |register| Storage::Register(*register))
    }

    /// Where a declared result comes back.
    pub fn result_slot(&self, ty: &Type) -> Option<Slot> {
        let (size, float) = self.scalar(ty)?;
        Some(Slot {
            storage: Storage::Register(if float { self.float_result } else { self.result }),
            size,
            float,
        })
    }

    /// The registers that declared parameters arrive in.
    pub fn register_slots<'t>(&self, types: impl Iterator<Item = &'t Type>) -> Vec<Slot> {
        let (mut integers, mut floats) = (self.integer_arguments.iter(), self.float_arguments.iter());
        let slot = |(size, float)| {
            let (own, other) =
                if float { (&mut floats, &mut integers) } else { (&mut integers, &mut floats) };
            if self.positional {
                other.next();
            }
            own.next().map(|register| Slot { storage: Storage::Register(*register), size, float })
        };
        types.filter_map(|ty| self.scalar(ty)).filter_map(slot).collect()
    }

    /// The size of a value that fits a register, and whether it is floating point.
    fn scalar(&self, ty: &Type) -> Option<(u8, bool)> {
        match ty {
            Type::Typedef(_, inner) => self.scalar(inner),
            Type::Bool => Some((1, false)),
            Type::Char(size) | Type::Signed(size) | Type::Unsigned(size) => Some((*size, false)),
            Type::Float(size @ ..=8) => Some((*size, true)),
            Type::Pointer(_) => Some((self.word, false)),
            _ => None,
        }
    }
}
