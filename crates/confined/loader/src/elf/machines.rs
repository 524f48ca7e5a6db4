//! Which processor an ELF file is for, and which variant of it.

use object::elf;
use program::processor::Processor;
use program::{Arch, Endian, Format, Image, OpenOptions, Platform, Result, Variant, Warning};

/// What the header says.
#[derive(Clone, Copy)]
pub struct Machine {
    pub number: elf::Machine,
    pub word: u8,
    pub endian: Endian,
    pub flags: u32,
}

/// Those that we do not decode, and that files are still met for.
const OTHERS: &[(elf::Machine, &str)] = &[
    (elf::EM_ALPHA, "Alpha"),
    (elf::EM_ALTERA_NIOS2, "Nios II"),
    (elf::EM_AMDGPU, "an AMD graphics processor"),
    (elf::EM_ARC, "ARC"),
    (elf::EM_ARC_COMPACT, "ARCompact"),
    (elf::EM_ARC_COMPACT2, "ARCv2"),
    (elf::EM_BLACKFIN, "Blackfin"),
    (elf::EM_CSKY, "C-SKY"),
    (elf::EM_CUDA, "an NVIDIA graphics processor"),
    (elf::EM_HEXAGON, "Hexagon"),
    (elf::EM_IA_64, "Itanium"),
    (elf::EM_MICROBLAZE, "MicroBlaze"),
    (elf::EM_OPENRISC, "OpenRISC"),
    (elf::EM_PARISC, "PA-RISC"),
    (elf::EM_S390, "IBM Z"),
    (elf::EM_TRICORE, "TriCore"),
    (elf::EM_V850, "V850"),
];

const ARM_HARD_FLOAT: u32 = 0x400;
const ARM_BE8: u32 = 0x80_0000;
const AVR_CORE: u32 = 0x7f;
const MSP430X: u32 = 45;
const RISCV_FLOAT_ABI: u32 = 0x6;
const LOONGARCH_FLOAT_ABI: u32 = 0x7;
const MIPS_N32: u32 = 0x20;
const MIPS_16: u32 = 0x0400_0000;
const MIPS_MICRO: u32 = 0x0200_0000;

impl Machine {
    fn arch(self) -> Result<Arch> {
        let number = if self.number == elf::EM_SPARC32PLUS { elf::EM_SPARC } else { self.number };
        let mut family =
            Arch::all().filter(|it| number.0 != 0 && Processor::of(*it).elf_machine == number.0).peekable();
        let relative = family.peek().copied();
        let fits = |it: &Arch| it.is_small() || (it.pointer_size(), it.endian()) == (self.word, self.endian);
        family.find(fits).ok_or_else(|| {
            let name = match (relative, OTHERS.iter().find(|row| row.0 == number)) {
                (Some(arch), _) if arch.endian() != self.endian => {
                    format!("{}-endian {arch}", if self.endian == Endian::Big { "big" } else { "little" })
                }
                (Some(arch), _) => format!("{arch} with {}-bit pointers", 8 * self.word),
                (_, Some((_, name))) => (*name).into(),
                _ => format!("machine {:#x}", number.0),
            };
            crate::unsupported_processor(Format::Elf, &name)
        })
    }

    /// The member of a family that the flags name.
    fn refined(self, arch: Arch, is_release_6: bool) -> Result<Arch> {
        let has = |flag: u32| self.flags & flag != 0;
        let refuse = |name| Err(crate::unsupported_processor(Format::Elf, name));
        Ok(match arch {
            Arch::Mips if is_release_6 => Arch::MipsR6,
            Arch::Mipsel if is_release_6 => Arch::MipsR6el,
            Arch::Mips if has(MIPS_MICRO) => Arch::MicroMips,
            Arch::Mipsel if has(MIPS_MICRO) => Arch::MicroMipsel,
            Arch::Mips if has(MIPS_16) => Arch::Mips16,
            Arch::Mipsel if has(MIPS_16) => Arch::Mips16el,
            Arch::ArmEb if has(ARM_BE8) => Arch::ArmBe8,
            Arch::Avr => match self.flags & AVR_CORE {
                6 => Arch::Avr6,
                100 => return refuse("AVR with the reduced core"),
                101.. => return refuse("AVR XMEGA"),
                _ => arch,
            },
            Arch::Msp430 if self.flags & 0xff == MSP430X => return refuse("MSP430X"),
            _ => arch,
        })
    }

    /// An image with nothing in it yet.
    pub fn image(self, options: &OpenOptions) -> Result<Image> {
        let is_release_6 = self.number == elf::EM_MIPS && matches!(self.flags >> 28, 9 | 10);
        let arch = options.arch.map_or_else(|| self.refined(self.arch()?, is_release_6), Ok)?;
        let soft_float = match arch {
            _ if arch.is_arm() => self.flags & ARM_HARD_FLOAT == 0,
            Arch::RiscV32 | Arch::RiscV64 => self.flags & RISCV_FLOAT_ABI == 0,
            _ => arch.is_loongarch() && self.flags & LOONGARCH_FLOAT_ABI == 1,
        };
        let variant = if is_release_6 { Variant::Release6 } else { Variant::Plain };
        Ok(Image { soft_float, variant, ..Image::new(Format::Elf, arch, Platform::Unix) })
    }

    /// What the file uses that we do not decode.
    pub fn doubt(self) -> Option<Warning> {
        let has = |flag: u32| self.number == elf::EM_MIPS && self.flags & flag != 0;
        let is_decoded = self.word == 4 && !matches!(self.flags >> 28, 9 | 10);
        let what = match () {
            _ if has(MIPS_MICRO) && !is_decoded => {
                "microMIPS code of 64 bits or of release 6, which is not decoded"
            }
            _ if has(MIPS_16) && !is_decoded => "MIPS16 code of 64 bits, which is not decoded",
            _ if has(MIPS_N32) => "MIPS's n32 convention, whose 64-bit instructions are not decoded",
            _ => return None,
        };
        Some(Warning::new(format!("the file has {what}")))
    }
}
