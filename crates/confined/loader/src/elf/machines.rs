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
    (elf::EM_8051, "8051"),
    (elf::EM_ALPHA, "Alpha"),
    (elf::EM_ALTERA_NIOS2, "Nios II"),
    (elf::EM_AMDGPU, "an AMD graphics processor"),
    (elf::EM_ARC, "ARC"),
    (elf::EM_ARC_COMPACT, "ARCompact"),
    (elf::EM_ARC_COMPACT2, "ARCv2"),
    (elf::EM_AVR, "AVR"),
    (elf::EM_BLACKFIN, "Blackfin"),
    (elf::EM_BPF, "eBPF"),
    (elf::EM_CSKY, "C-SKY"),
    (elf::EM_CUDA, "an NVIDIA graphics processor"),
    (elf::EM_HEXAGON, "Hexagon"),
    (elf::EM_IA_64, "Itanium"),
    (elf::EM_MICROBLAZE, "MicroBlaze"),
    (elf::EM_MSP430, "MSP430"),
    (elf::EM_OPENRISC, "OpenRISC"),
    (elf::EM_PARISC, "PA-RISC"),
    (elf::EM_S390, "IBM Z"),
    (elf::EM_TRICORE, "TriCore"),
    (elf::EM_V850, "V850"),
];

const ARM_HARD_FLOAT: u32 = 0x400;
const RISCV_FLOAT_ABI: u32 = 0x6;
const LOONGARCH_FLOAT_ABI: u32 = 0x7;
const MIPS_N32: u32 = 0x20;
const MIPS_16: u32 = 0x0400_0000;
const MIPS_MICRO: u32 = 0x0200_0000;

impl Machine {
    fn arch(self) -> Result<Arch> {
        let number = if self.number == elf::EM_SPARC32PLUS { elf::EM_SPARC } else { self.number };
        let mut family = Arch::all().filter(|it| Processor::of(*it).elf_machine == number.0).peekable();
        let relative = family.peek().copied();
        family.find(|it| (it.pointer_size(), it.endian()) == (self.word, self.endian)).ok_or_else(|| {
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

    /// An image with nothing in it yet.
    pub fn image(self, options: &OpenOptions) -> Result<Image> {
        let is_release_6 = self.number == elf::EM_MIPS && matches!(self.flags >> 28, 9 | 10);
        let arch = match options.arch.map_or_else(|| self.arch(), Ok)? {
            Arch::Mips if is_release_6 && options.arch.is_none() => Arch::MipsR6,
            Arch::Mipsel if is_release_6 && options.arch.is_none() => Arch::MipsR6el,
            arch => arch,
        };
        let soft_float = match arch {
            Arch::Arm => self.flags & ARM_HARD_FLOAT == 0,
            Arch::RiscV32 | Arch::RiscV64 => self.flags & RISCV_FLOAT_ABI == 0,
            _ => arch.is_loongarch() && self.flags & LOONGARCH_FLOAT_ABI == 1,
        };
        let variant = if is_release_6 { Variant::Release6 } else { Variant::Plain };
        Ok(Image { soft_float, variant, ..Image::new(Format::Elf, arch, Platform::Unix) })
    }

    /// What the file uses that we do not decode.
    pub fn doubt(self) -> Option<Warning> {
        let has = |flag: u32| self.number == elf::EM_MIPS && self.flags & flag != 0;
        let what = match () {
            _ if has(MIPS_MICRO) => "microMIPS code, which is not decoded",
            _ if has(MIPS_16) => "MIPS16 code, which is not decoded",
            _ if has(MIPS_N32) => "MIPS's n32 convention, whose 64-bit instructions are not decoded",
            _ => return None,
        };
        Some(Warning::new(format!("the file has {what}")))
    }
}
