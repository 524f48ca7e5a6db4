//! Where arguments and results are at a call, for those who make one or watch one.

use serde::{Deserialize, Serialize};

use crate::processor::{Abi, FLOAT, Register, Registers, bit};
use crate::{Arch, Endian, Image, Platform};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scalar {
    pub size: u8,
    pub is_float: bool,
}

impl Scalar {
    pub const DOUBLE: Self = Self { size: 8, is_float: true };

    pub const fn integer(size: u8) -> Self {
        Self { size, is_float: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    /// By SLEIGH's name. The value is in its low bytes.
    Register(String),
    /// Counted from the stack pointer at entry.
    Stack(i32),
}

/// The parts of a value with their sizes, the least significant first.
pub type Location = Vec<(Place, u8)>;

/// What is known of how a function is called. Unlike a prototype it does not nest, so a parent can take it
/// from a worker.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shape {
    /// Whether someone has said so. Otherwise it is judged from the code.
    pub is_declared: bool,
    pub parameters: Vec<Operand>,
    pub result: Option<Operand>,
    /// How many bytes it takes off the stack, if that is known.
    pub pops: Option<u16>,
    pub returns: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operand {
    pub name: String,
    pub scalar: Scalar,
    pub is_signed: bool,
    /// Where it is, if not where the convention says.
    pub place: Option<Place>,
    pub pointee: Option<Pointee>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pointee {
    /// With the size of a character.
    Text(u8),
    /// With its size, or zero.
    Record(String, u64),
    Code,
    Other,
}

/// An [`Abi`] by the names of its registers, with the rules for values that do not fill just one.
#[derive(Clone, Copy)]
pub struct Convention {
    pub word: u8,
    /// How many bytes a call pushes.
    pub return_address_size: u8,
    pub stack_pointer: &'static str,
    /// Holds the return address. Without one, the stack does.
    pub link: Option<&'static str>,
    abi: &'static Abi,
    registers: &'static Registers,
    arch: Arch,
    platform: Platform,
    is_soft_float: bool,
}

impl Convention {
    pub fn of(image: &Image) -> Self {
        let (abi, registers) = (Abi::of_c(image), Registers::of(image.arch));
        Self {
            word: image.arch.pointer_size(),
            return_address_size: abi.return_address_size,
            stack_pointer: registers.name(abi.stack_pointer),
            link: abi.link,
            abi,
            registers,
            arch: image.arch,
            platform: image.platform,
            is_soft_float: image.soft_float || abi.float_results.is_empty(),
        }
    }

    /// The register of the floating-point argument with this index. Some processors name a register's parts.
    fn float_argument(&self, index: usize, size: u8) -> Option<String> {
        match (self.arch, size) {
            _ if self.is_soft_float => None,
            (arch, 4) if arch.is_arm() => (index < 16).then(|| format!("s{index}")),
            (arch, _) if arch.is_arm() => (index < 8).then(|| format!("d{index}")),
            // A little-endian SuperH fills each pair from its second register.
            (Arch::Sh4, 4) => (index < 8).then(|| format!("fr{}", 4 + (index ^ 1))),
            (Arch::Sh4eb, 4) => (index < 8).then(|| format!("fr{}", 4 + index)),
            (Arch::Sparc64, 4) => (index < 6).then(|| format!("fs{}", 2 * index + 1)),
            (Arch::Sparc64, _) => (index < 6).then(|| format!("fd{}", 2 * index)),
            _ => self.abi.float_arguments.get(index).map(|register| self.float_part(*register, size)),
        }
    }

    fn float_part(&self, register: Register, size: u8) -> String {
        let number = register - FLOAT;
        match (self.arch.without_modes(), size) {
            (Arch::X86, _) => "ST0".into(),
            (Arch::AArch64, _) => format!("d{number}"),
            (Arch::Mips | Arch::Mipsel, 4) => format!("f{}", 2 * number),
            (Arch::Sh4 | Arch::Sh4eb, 4) => format!("fr{}", 2 * number),
            (Arch::Sparc | Arch::Sparc64, 4) => format!("fs{}", 2 * number),
            _ => self.registers.sized_name(register, size),
        }
    }

    fn place(&self, register: Register) -> Place {
        Place::Register(self.registers.name(register).into())
    }

    pub fn arguments(self) -> Arguments {
        Arguments { convention: self, integers: 0, floats: 0, stack: 0, is_variadic: false }
    }

    /// PowerPC's registers hold every floating-point value as a double, and x87's as ten bytes.
    fn float_size(&self, size: u8) -> u8 {
        match self.arch {
            Arch::PowerPc | Arch::PowerPc64 | Arch::PowerPc64le => 8,
            Arch::X86 | Arch::M68k => 10,
            _ => size,
        }
    }

    pub fn result(&self, scalar: Scalar) -> Location {
        if let (10, Some(register)) = (scalar.size, self.abi.extended_result) {
            return vec![(self.place(register), 10)];
        }
        if scalar.is_float && !self.is_soft_float {
            let name = self.float_part(self.abi.float_result, scalar.size);
            return vec![(Place::Register(name), self.float_size(scalar.size))];
        }
        let more = self.abi.integer_arguments.iter().filter(|it| self.abi.remainder & bit(**it) != 0);
        let registers = [self.abi.result, self.abi.second_result].into_iter().chain(more.copied());
        let count = scalar.size.div_ceil(self.abi.register_size).into();
        self.in_order(registers.take(count).map(|register| self.place(register)))
    }

    fn in_order(&self, places: impl Iterator<Item = Place>) -> Location {
        let mut parts = Vec::from_iter(places.map(|place| (place, self.abi.register_size)));
        let is_in_registers = matches!(parts.first(), Some((Place::Register(_), _)));
        if (if is_in_registers { self.arch.register_order() } else { self.arch.endian() }) == Endian::Big {
            parts.reverse();
        }
        parts
    }
}

/// Gives out the places of a call's arguments, in order.
pub struct Arguments {
    convention: Convention,
    /// How many registers of each kind are used up. On ARM, `floats` has a bit for each single, and on SuperH it counts those.
    integers: usize,
    floats: usize,
    stack: i32,
    /// Those that follow are after the `...`.
    pub is_variadic: bool,
}

impl Arguments {
    pub fn place(&mut self, scalar: Scalar) -> Location {
        let convention @ Convention { arch, word, platform, .. } = self.convention;
        let is_positional = arch.is_powerpc64()
            || matches!(arch, Arch::Mips64 | Arch::Mips64el | Arch::Sparc64)
            || (arch, platform) == (Arch::X86_64, Platform::Windows);
        let (is_o32, is_superh) = (arch.is_mips32(), matches!(arch, Arch::Sh4 | Arch::Sh4eb));
        let has_own_registers = matches!(
            (arch, platform),
            (Arch::PowerPc | Arch::AArch64, Platform::Unix)
                | (Arch::Sh4 | Arch::Sh4eb, _)
                | (Arch::X86_64, Platform::Unix | Platform::Apple)
        );
        // A `long double` of x87's is always on the stack.
        if scalar.size == 10 {
            self.stack = if word == 8 { (self.stack + 15) & !15 } else { self.stack };
            return convention.in_order(self.on_stack(scalar.size.div_ceil(word).into()).into_iter());
        }
        if scalar.is_float && (!self.is_variadic || has_own_registers) {
            let index = match arch {
                _ if arch.is_arm() => self.free_single(scalar.size),
                _ if is_superh && scalar.size == 8 => {
                    self.floats = self.floats.next_multiple_of(2) + 1;
                    self.floats / 2
                }
                _ if is_positional && !arch.is_powerpc64() => self.integers,
                _ => self.floats,
            };
            if let Some(name) = convention.float_argument(index, scalar.size) {
                self.floats += usize::from(!arch.is_arm());
                if is_positional || is_o32 {
                    self.words(scalar.size);
                }
                return vec![(Place::Register(name), convention.float_size(scalar.size))];
            }
            if !convention.is_soft_float && (has_own_registers || arch.is_arm() || arch == Arch::AArch64) {
                return convention.in_order(self.on_stack(scalar.size.div_ceil(word).into()).into_iter());
            }
        }
        // MIPS has registers only for floating-point values that come before any integer.
        if is_o32 {
            self.floats = 2;
        }
        convention.in_order(self.words(scalar.size).into_iter())
    }

    /// ARM fills the gaps that doubles leave between singles.
    fn free_single(&mut self, size: u8) -> usize {
        let (width, bits) = if size == 8 { (2, 3) } else { (1, 1) };
        let found = (0..16 / width).find(|index| self.floats >> (index * width) & bits == 0);
        self.floats |= found.map_or(0xffff, |index| bits << (index * width));
        found.unwrap_or(16)
    }

    fn words(&mut self, size: u8) -> Vec<Place> {
        let Convention { arch, platform, abi, .. } = self.convention;
        let (count, names) = (usize::from(size.div_ceil(abi.register_size)), abi.declared_arguments());
        let may_split = matches!(arch, Arch::Sparc | Arch::Sh4 | Arch::Sh4eb)
            || (matches!(arch, Arch::RiscV32 | Arch::LoongArch32) && !self.is_variadic);
        if count > 1 && !may_split && !arch.is_small() {
            self.integers = self.integers.next_multiple_of(2);
        }
        let are_all_stacked = arch.is_small() || (arch, platform) == (Arch::AArch64, Platform::Apple);
        let free =
            if self.is_variadic && are_all_stacked { 0 } else { names.len().saturating_sub(self.integers) };
        let registers =
            names.iter().skip(self.integers).take(count.min(free)).map(|it| self.convention.place(*it));
        let mut places = Vec::from_iter(registers);
        self.integers += count;
        places.extend(self.on_stack(count.saturating_sub(free)));
        places
    }

    fn on_stack(&mut self, count: usize) -> Vec<Place> {
        let (Convention { arch, abi, .. }, word) = (self.convention, self.convention.abi.register_size);
        if count > 1
            && !arch.is_small()
            && !matches!(arch, Arch::X86 | Arch::Sparc | Arch::M68k | Arch::Sh4 | Arch::Sh4eb)
        {
            self.stack = (self.stack + 7) & !7;
        }
        let next = |_| {
            self.stack += i32::from(word);
            Place::Stack(abi.first_stack_argument + self.stack - i32::from(word))
        };
        (0..count).map(next).collect()
    }
}
