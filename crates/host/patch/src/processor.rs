//! What LLVM calls each processor, and the few encodings and relocations that patches need to know.

use program::{Arch, Image, Instruction, Platform};

#[derive(Clone, Copy)]
pub struct Processor {
    pub arch: Arch,
    pub is_thumb: bool,
    /// RISC-V's two-byte instructions may be used.
    pub is_compressed: bool,
}

impl Processor {
    pub(crate) fn is_x86(self) -> bool {
        matches!(self.arch, Arch::X86 | Arch::X86_64)
    }

    pub fn takes_c(arch: Arch) -> bool {
        matches!(arch, Arch::X86 | Arch::X86_64 | Arch::Arm | Arch::AArch64)
    }

    /// The options for llvm-mc. Each allows all that a program for the processor may have.
    pub(crate) fn assembler_options(self) -> program::Result<Vec<String>> {
        let riscv = if self.is_compressed { "+m,+a,+f,+d,+c" } else { "+m,+a,+f,+d" };
        let (triple, features) = match self.arch {
            Arch::X86_64 => ("x86_64", ""),
            Arch::X86 => ("i686", ""),
            Arch::Arm => (if self.is_thumb { "thumbv7a" } else { "armv7a" }, "+vfp4,+neon,+hwdiv,+hwdiv-arm"),
            Arch::AArch64 => ("aarch64", "+all"),
            Arch::Mips => ("mips", "+mips32r2,+noabicalls"),
            Arch::Mipsel => ("mipsel", "+mips32r2,+noabicalls"),
            Arch::Mips64 => ("mips64", "+mips64r2,+noabicalls"),
            Arch::Mips64el => ("mips64el", "+mips64r2,+noabicalls"),
            Arch::PowerPc => ("powerpc", ""),
            Arch::PowerPc64 => ("powerpc64", ""),
            Arch::PowerPc64le => ("powerpc64le", ""),
            Arch::RiscV32 => ("riscv32", riscv),
            Arch::RiscV64 => ("riscv64", riscv),
            // The linker knows only the wider one, whose instructions include the other's.
            Arch::Sparc | Arch::Sparc64 => ("sparcv9", ""),
            arch => {
                let message = format!("assembly cannot be patched into code for {arch}");
                return Err(
                    program::Error::new(program::ErrorCode::NotSupported, message).hint("patch its bytes")
                );
            }
        };
        Ok(vec![format!("-triple={triple}-linux-gnu"), format!("-mattr={features}")])
    }

    /// Directives that make the assembler take what our listings show, and add nothing to it.
    pub(crate) fn preamble(self) -> String {
        match self.arch {
            Arch::X86 | Arch::X86_64 => ".intel_syntax noprefix\n".into(),
            Arch::Arm => ".syntax unified\n".into(),
            Arch::RiscV32 | Arch::RiscV64 => ".option norelax\n".into(),
            arch if arch.is_mips() => ".set noreorder\n.set noat\n".into(),
            Arch::PowerPc | Arch::PowerPc64 | Arch::PowerPc64le => {
                (0..32).map(|it| format!(".set r{it}, {it}\n.set f{it}, {it}\n")).collect()
            }
            _ => String::new(),
        }
    }

    pub(crate) fn compiler_options(self, image: &Image) -> Vec<&'static str> {
        let position =
            if self.arch == Arch::X86 && (image.fixed_address || image.platform == Platform::Windows) {
                "-fno-pic"
            } else {
                "-fPIC"
            };
        // GCC leaves the stack unaligned at calls to functions that it knows not to care.
        let own = match (self.arch, image.platform) {
            (Arch::X86_64, Platform::Windows) => "--target=x86_64-w64-windows-gnu-elf",
            (Arch::X86_64, _) => "--target=x86_64-linux-gnu -mstackrealign",
            (Arch::X86, Platform::Windows) => {
                "--target=i686-linux-gnu -malign-double -freg-struct-return -mstack-alignment=4"
            }
            (Arch::X86, _) => "--target=i686-linux-gnu -mstackrealign",
            (Arch::Arm, _) if image.soft_float => "--target=armv7a-linux-gnueabi -mfloat-abi=soft",
            (Arch::Arm, _) => "--target=armv7a-linux-gnueabihf -mfpu=vfpv3-d16",
            (_, Platform::Apple) => "--target=arm64-apple-darwin-elf -mno-outline-atomics",
            _ => "--target=aarch64-linux-gnu -ffixed-x18 -mno-outline-atomics",
        };
        // Windows wants each page of a larger frame touched in turn, by a helper that we do not have.
        let windows = "-fshort-wchar -mno-stack-arg-probe -Wframe-larger-than=4096 -Werror=frame-larger-than";
        let windows = windows.split(' ').filter(|_| image.platform == Platform::Windows);
        own.split(' ').chain([position]).chain(self.is_thumb.then_some("-mthumb")).chain(windows).collect()
    }

    /// No-ops of this size in all, if there are such.
    pub(crate) fn nops(self, size: u64) -> Option<Vec<u8>> {
        self.repeat(
            size,
            match self.arch {
                Arch::X86 | Arch::X86_64 => (0x90, 1),
                Arch::Arm if self.is_thumb => (0xbf00, 2),
                Arch::Arm => (0xe1a0_0000, 4),
                Arch::AArch64 => (0xd503_201f, 4),
                Arch::RiscV32 | Arch::RiscV64 if size % 4 == 2 => (1, 2),
                Arch::RiscV32 | Arch::RiscV64 => (0x13, 4),
                Arch::Sparc | Arch::Sparc64 => (0x0100_0000, 4),
                arch if arch.is_mips() => (0, 4),
                _ => (0x6000_0000, 4),
            },
        )
    }

    /// For code that nothing should reach any more. Only for the processors that take C.
    pub(crate) fn traps(self, size: u64) -> Option<Vec<u8>> {
        self.repeat(
            size,
            match self.arch {
                Arch::Arm if self.is_thumb => (0xdefe, 2),
                Arch::Arm => (0xe7f0_00f0, 4),
                Arch::AArch64 => (0xd420_0000, 4),
                _ => (0xcc, 1),
            },
        )
    }

    fn repeat(self, size: u64, (word, width): (u32, usize)) -> Option<Vec<u8>> {
        let one = self.arch.endian().bytes(word.into(), width);
        (size as usize).is_multiple_of(width).then(|| one.repeat(size as usize / width))
    }

    /// The mnemonic and size of a jump that reaches the annex.
    pub(crate) fn jump(self) -> (&'static str, u64) {
        match self.arch {
            Arch::X86 | Arch::X86_64 => ("{disp32} jmp", 5),
            _ => (if self.is_thumb { "b.w" } else { "b" }, 4),
        }
    }

    pub fn jump_size(self) -> u64 {
        self.jump().1
    }

    /// How many of the instructions after this one it makes conditional.
    pub fn governed_by(self, instruction: &Instruction) -> usize {
        match instruction.bytes[..] {
            [mask, 0xbf] if self.is_thumb && mask & 15 != 0 => 4 - mask.trailing_zeros() as usize,
            _ => 0,
        }
    }

    /// Whether an instruction's last operand, if it is a number, is where it leads.
    pub(crate) fn is_branch(self, mnemonic: &str) -> bool {
        let starts = |prefixes: &str| prefixes.split(' ').any(|it| mnemonic.starts_with(it));
        match self.arch {
            Arch::X86 | Arch::X86_64 => starts("j call loop"),
            Arch::Arm | Arch::AArch64 => starts("b cb tbz tbnz adr") && !starts("bic bf bk brk bti"),
            _ => starts("b j call tail fb c.b c.j") && !starts("break bclr bset bext binv jalr jmpl"),
        }
    }

    /// The relocation that puts an address in a word, and those that put one or a part of one elsewhere.
    pub(crate) fn absolute_relocations(self) -> (u32, &'static [u32]) {
        let is_wide = self.arch.pointer_size() == 8;
        match self.arch {
            Arch::X86_64 => (1, &[10, 11]),
            Arch::X86 => (1, &[]),
            Arch::Arm => (2, &[43, 44, 47, 48]),
            Arch::AArch64 => (257, &[258, 263, 264, 265, 266, 267, 268, 269]),
            Arch::RiscV32 | Arch::RiscV64 => (if is_wide { 2 } else { 1 }, &[26, 27, 28]),
            Arch::Sparc | Arch::Sparc64 => (if is_wide { 32 } else { 3 }, &[9, 12]),
            arch if arch.is_mips() => (if is_wide { 18 } else { 2 }, &[4, 5, 6]),
            _ => (if is_wide { 38 } else { 1 }, &[3, 4, 5, 6]),
        }
    }
}
