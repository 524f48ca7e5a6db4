//! Where arguments and results are at a call, for those who make one or watch one.

use serde::{Deserialize, Serialize};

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

#[derive(Clone, Copy)]
pub struct Convention {
    pub word: u8,
    pub stack_pointer: &'static str,
    /// Holds the return address. Without one, the stack does.
    pub link: Option<&'static str>,
    /// The registers of a result that takes two, as they would lie in memory.
    results: [&'static str; 2],
    integers: &'static str,
    doubles: &'static str,
    singles: &'static str,
    /// For a single and a double.
    float_results: [&'static str; 2],
    first_stack: i32,
    arch: Arch,
    platform: Platform,
}

const X86: Convention = Convention {
    word: 4,
    stack_pointer: "ESP",
    link: None,
    results: ["EAX", "EDX"],
    integers: "",
    doubles: "",
    singles: "",
    float_results: ["ST0"; 2],
    first_stack: 4,
    arch: Arch::X86,
    platform: Platform::Unix,
};

impl Convention {
    pub fn of(image: &Image) -> Self {
        let base =
            Self { word: image.arch.pointer_size(), arch: image.arch, platform: image.platform, ..X86 };
        let with =
            |stack_pointer, link: &'static str, results, integers, floats, float_result, first_stack| Self {
                stack_pointer,
                link: Some(link).filter(|it| !it.is_empty()),
                results,
                integers,
                doubles: floats,
                singles: floats,
                float_results: [float_result; 2],
                first_stack,
                ..base
            };
        let powerpc = |first| {
            with("r1", "LR", ["r3", "r4"], "r3 r4 r5 r6 r7 r8 r9 r10", "f1 f2 f3 f4 f5 f6 f7 f8", "f1", first)
        };
        let sparc = |floats, first| with("sp", "o7", ["o0", "o1"], "o0 o1 o2 o3 o4 o5", floats, "", first);
        let own = match image.arch {
            Arch::X86 | Arch::Cil | Arch::Dalvik | Arch::Jvm => base,
            Arch::X86_64 if image.platform == Platform::Windows => {
                with("RSP", "", ["RAX", "RDX"], "RCX RDX R8 R9", "XMM0 XMM1 XMM2 XMM3", "XMM0", 0x28)
            }
            Arch::X86_64 => with(
                "RSP",
                "",
                ["RAX", "RDX"],
                "RDI RSI RDX RCX R8 R9",
                "XMM0 XMM1 XMM2 XMM3 XMM4 XMM5 XMM6 XMM7",
                "XMM0",
                8,
            ),
            Arch::AArch64 => {
                with("sp", "x30", ["x0", "x1"], "x0 x1 x2 x3 x4 x5 x6 x7", "d0 d1 d2 d3 d4 d5 d6 d7", "d0", 0)
            }
            Arch::Arm => Self {
                singles: "s0 s1 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 s12 s13 s14 s15",
                ..with("sp", "lr", ["r0", "r1"], "r0 r1 r2 r3", "d0 d1 d2 d3 d4 d5 d6 d7", "d0", 0)
            },
            Arch::Mips | Arch::Mipsel => Self {
                singles: "f12 f14",
                float_results: ["f0", "f0_1"],
                ..with("sp", "ra", ["v0", "v1"], "a0 a1 a2 a3", "f12_13 f14_15", "", 16)
            },
            Arch::Mips64 | Arch::Mips64el => with(
                "sp",
                "ra",
                ["v0", "v1"],
                "a0 a1 a2 a3 t0 t1 t2 t3",
                "f12 f13 f14 f15 f16 f17 f18 f19",
                "f0",
                0,
            ),
            Arch::PowerPc => powerpc(8),
            Arch::PowerPc64 | Arch::PowerPc64le => powerpc(96),
            Arch::RiscV32 | Arch::RiscV64 => with(
                "sp",
                "ra",
                ["a0", "a1"],
                "a0 a1 a2 a3 a4 a5 a6 a7",
                "fa0 fa1 fa2 fa3 fa4 fa5 fa6 fa7",
                "fa0",
                0,
            ),
            Arch::Sparc => Self { float_results: ["fs0", "fd0"], ..sparc("", 0x5c) },
            Arch::Sparc64 => Self {
                singles: "fs1 fs3 fs5 fs7 fs9 fs11",
                float_results: ["fs0", "fd0"],
                ..sparc("fd0 fd2 fd4 fd6 fd8 fd10", 0x8af)
            },
        };
        if image.soft_float { Self { doubles: "", singles: "", float_results: [""; 2], ..own } } else { own }
    }

    pub fn arguments(self) -> Arguments {
        Arguments { convention: self, integers: 0, floats: 0, stack: 0, is_variadic: false }
    }

    /// PowerPC's registers hold every floating-point value as a double, and x87's as ten bytes.
    fn float_size(&self, size: u8) -> u8 {
        match self.arch {
            Arch::PowerPc | Arch::PowerPc64 | Arch::PowerPc64le => 8,
            Arch::X86 => 10,
            _ => size,
        }
    }

    pub fn result(&self, scalar: Scalar) -> Location {
        match self.float_results[usize::from(scalar.size == 8)] {
            name if scalar.is_float && !name.is_empty() => {
                vec![(Place::Register(name.into()), self.float_size(scalar.size))]
            }
            _ => self.in_order(
                self.results
                    .iter()
                    .take(scalar.size.div_ceil(self.word).into())
                    .map(|it| Place::Register((*it).into())),
            ),
        }
    }

    fn in_order(&self, places: impl Iterator<Item = Place>) -> Location {
        let mut parts = Vec::from_iter(places.map(|place| (place, self.word)));
        if self.arch.endian() == Endian::Big {
            parts.reverse();
        }
        parts
    }
}

/// Gives out the places of a call's arguments, in order.
pub struct Arguments {
    convention: Convention,
    /// How many registers of each kind are used up. On ARM, `floats` has a bit for each single.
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
        let is_o32 = matches!(arch, Arch::Mips | Arch::Mipsel);
        let has_own_registers = matches!(
            (arch, platform),
            (Arch::PowerPc | Arch::AArch64, Platform::Unix)
                | (Arch::X86_64, Platform::Unix | Platform::Apple)
        );
        if scalar.is_float && (!self.is_variadic || has_own_registers) {
            let index = match arch {
                Arch::Arm => self.free_single(scalar.size),
                _ if is_positional && !arch.is_powerpc64() => self.integers,
                _ => self.floats,
            };
            let names = if scalar.size == 8 { convention.doubles } else { convention.singles };
            if let Some(name) = names.split_whitespace().nth(index) {
                self.floats += usize::from(arch != Arch::Arm);
                if is_positional || is_o32 {
                    self.words(scalar.size);
                }
                return vec![(Place::Register(name.into()), convention.float_size(scalar.size))];
            }
            if !names.is_empty() && (has_own_registers || matches!(arch, Arch::Arm | Arch::AArch64)) {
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
        let Convention { arch, word, platform, integers, .. } = self.convention;
        let (count, names) = (usize::from(size.div_ceil(word)), Vec::from_iter(integers.split_whitespace()));
        let may_split = arch == Arch::Sparc || (arch == Arch::RiscV32 && !self.is_variadic);
        if count > 1 && !may_split {
            self.integers = self.integers.next_multiple_of(2);
        }
        let free = if self.is_variadic && (arch, platform) == (Arch::AArch64, Platform::Apple) {
            0
        } else {
            names.len().saturating_sub(self.integers)
        };
        let registers =
            names.iter().skip(self.integers).take(count.min(free)).map(|it| Place::Register((*it).into()));
        self.integers += count;
        registers.chain(self.on_stack(count.saturating_sub(free))).collect()
    }

    fn on_stack(&mut self, count: usize) -> Vec<Place> {
        let Convention { arch, word, first_stack, .. } = self.convention;
        if count > 1 && !matches!(arch, Arch::X86 | Arch::Sparc) {
            self.stack = (self.stack + 7) & !7;
        }
        let next = |_| {
            self.stack += i32::from(word);
            Place::Stack(first_stack + self.stack - i32::from(word))
        };
        (0..count).map(next).collect()
    }
}
