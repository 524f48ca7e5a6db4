//! Which of Ghidra's descriptions goes with each processor and platform.

use ghidra_processors::file;
use program::processor::{Abi, Registers};
use program::{Arch, Image, Language, Platform, Span};

use crate::ffi::{Range, Specification, Variadics};
use crate::host::Host;

/// The stems of the `.sla`, `.pspec` and `.cspec` files.
fn files(image: &Image) -> [&'static str; 3] {
    let is_go = image.language == Language::Go { uses_registers: true };
    match (image.arch, image.platform == Platform::Windows, image.soft_float) {
        (Arch::X86_64, ..) if is_go => ["x86-64", "x86-64", "x86-64-golang"],
        (Arch::AArch64, ..) if is_go => ["AARCH64_AppleSilicon", "AARCH64", "AARCH64_golang"],
        (Arch::X86_64, true, _) => ["x86-64", "x86-64", "x86-64-win"],
        (Arch::X86_64, ..) => ["x86-64", "x86-64", "x86-64-gcc"],
        (Arch::X86, true, _) => ["x86", "x86", "x86win"],
        (Arch::X86, ..) => ["x86", "x86", "x86gcc"],
        (Arch::Arm, _, true) => ["ARM8_le", "ARMt", "ARM_v45"],
        (Arch::Arm, ..) => ["ARM8_le", "ARMt", "ARM"],
        (Arch::AArch64, true, _) => ["AARCH64_AppleSilicon", "AARCH64", "AARCH64_win"],
        (Arch::AArch64, ..) => ["AARCH64_AppleSilicon", "AARCH64", "AARCH64"],
        (Arch::Mips, ..) => ["mips32be", "mips32", "mips32be"],
        (Arch::Mipsel, ..) => ["mips32le", "mips32", "mips32le"],
        (Arch::PowerPc, ..) => ["ppc_32_be", "ppc_32", "ppc_32_be"],
        (Arch::Mips64, ..) => ["mips64be", "mips64", "mips64"],
        (Arch::Mips64el, ..) => ["mips64le", "mips64", "mips64"],
        (Arch::PowerPc64, ..) => ["ppc_64_isa_altivec_be", "ppc_64", "ppc_64"],
        (Arch::PowerPc64le, ..) => ["ppc_64_isa_altivec_le", "ppc_64", "ppc_64"],
        (Arch::RiscV32, _, true) => ["riscv.ilp32d", "RV32GC", "riscv32"],
        (Arch::RiscV32, ..) => ["riscv.ilp32d", "RV32GC", "riscv32-fp"],
        (Arch::RiscV64, _, true) => ["riscv.lp64d", "RV64GC", "riscv64"],
        (Arch::RiscV64, ..) => ["riscv.lp64d", "RV64GC", "riscv64-fp"],
        (Arch::Sparc, ..) => ["SparcV9_32", "SparcV9", "SparcV9_32"],
        (Arch::Sparc64, ..) => ["SparcV9_64", "SparcV9", "SparcV9_64"],
        (Arch::Cil | Arch::Dalvik | Arch::Jvm, ..) => unreachable!("no native loader takes bytecode"),
    }
}

/// Mistakes in the descriptions of calling conventions: the file, the text, and what it should be.
const MENDS: &[(&str, &str, &str)] = &[
    ("ppc_64", "*:8 saveR2ptr = r2Save;", "r2 = r2;"),
    (
        "ppc_64",
        r#"<pentry minsize="1" maxsize="8">"#,
        r#"<pentry minsize="1" maxsize="8" extension="inttype">"#,
    ),
    ("ppc_64", r#"offset="112""#, r#"offset="96""#),
    ("AARCH64_golang", r#"extrapop="8" stackshift="8""#, r#"extrapop="0" stackshift="0""#),
    // That place is among the local variables.
    ("SparcV9_64", r#"offset="0x7ef""#, r#"offset="0x7ff""#),
    (
        "SparcV9_64",
        r#"first="0xfff0bdc1" last="0xffffffff""#,
        r#"first="0xfffffffffff0bdc1" last="0xffffffffffffffff""#,
    ),
];

fn mended(cspec: &str) -> Vec<u8> {
    let text = String::from_utf8_lossy(file(&format!("{cspec}.cspec"))).into_owned();
    MENDS
        .iter()
        .filter(|mend| mend.0 == cspec)
        .fold(text, |text, (_, from, to)| text.replace(from, to))
        .into_bytes()
}

fn variadics(image: &Image) -> Variadics {
    match (image.arch, image.platform) {
        (Arch::AArch64, Platform::Apple) => Variadics::OnStack,
        (Arch::X86_64 | Arch::AArch64, Platform::Windows) => Variadics::AsIntegers,
        (Arch::X86_64 | Arch::X86 | Arch::AArch64 | Arch::PowerPc, _) => Variadics::AsDeclared,
        _ => Variadics::AsIntegers,
    }
}

pub fn specification(host: &Host) -> Specification<'static> {
    let image = host.memory.image;
    let [sla, pspec, cspec] = files(image);
    let top = u64::MAX >> (64 - 8 * image.arch.pointer_size());
    let range = |span: &Span| Range { first: span.start.0, last: (span.end.0 - 1).min(top) };
    Specification {
        sla: file(&format!("{sla}.sla")),
        pspec: file(&format!("{pspec}.pspec")),
        cspec: mended(cspec),
        registers: Registers::of(image.arch).numbered().to_vec(),
        constant: image
            .constant
            .iter()
            .filter(|span| span.size() > 0 && span.start.0 <= top)
            .map(range)
            .collect(),
        stand_ins: range(&host.stand_ins),
        positional_arguments: image.arch == Arch::X86_64 && Abi::of(image).positional,
        variadics: variadics(image),
        stack_bias: image.arch.stack_bias(),
        is_sparc: matches!(image.arch, Arch::Sparc | Arch::Sparc64),
    }
}
