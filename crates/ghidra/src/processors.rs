//! Which of Ghidra's descriptions goes with each processor and platform.

use ghidra_processors::file;
use program::{Arch, Image, Language, Platform, Span};

use crate::ffi::{Range, Specification, Variadics};
use crate::host::Host;

/// SLEIGH's names for the general and the floating-point registers, in the order that analysis
/// numbers them. `r0..13` is short for `r0` to `r12`, and `-` leaves a number unused.
fn registers(arch: Arch) -> (&'static str, &'static str) {
    match arch {
        Arch::X86_64 => ("RAX RCX RDX RBX RSP RBP RSI RDI R8..16", "XMM0..16"),
        Arch::X86 => ("EAX ECX EDX EBX ESP EBP ESI EDI", "XMM0..8"),
        Arch::Arm => ("r0..13 sp lr", "d0..16"),
        Arch::AArch64 => ("x0..31 sp", "q0..32"),
        Arch::Mips | Arch::Mipsel => (
            "- at v0 v1 a0..4 t0..8 s0..8 t8 t9 k0 k1 gp sp s8 ra",
            "f0_1 f2_3 f4_5 f6_7 f8_9 f10_11 f12_13 f14_15",
        ),
        Arch::Mips64 | Arch::Mips64el => ("- at v0 v1 a0..4 t0..8 s0..8 t8 t9 k0 k1 gp sp s8 ra", "f0..32"),
        Arch::Cil | Arch::Dalvik | Arch::Jvm => ("", ""),
        Arch::PowerPc | Arch::PowerPc64 | Arch::PowerPc64le => ("r0..32", "f0..32"),
        Arch::RiscV32 | Arch::RiscV64 => {
            ("- ra sp gp tp t0..3 s0 s1 a0..8 s2..12 t3..7", "ft0..8 fs0 fs1 fa0..8 fs2..12 ft8..12")
        }
        Arch::Sparc | Arch::Sparc64 => ("- g1..8 o0..6 sp o7 l0..8 i0..6 fp i7", "fd0 fd2 fd4 fd6"),
    }
}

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

fn expand(list: &str) -> Vec<String> {
    let names = |item: &str| match item.split_once("..") {
        Some((first, end)) => {
            let (stem, start) = first.split_at(first.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
            (start.parse().unwrap_or(0)..end.parse().unwrap_or(0_u8))
                .map(|number| format!("{stem}{number}"))
                .collect()
        }
        None => vec![item.replace('-', "")],
    };
    list.split(' ').flat_map(names).collect()
}

pub fn general_registers(arch: Arch) -> Vec<String> {
    expand(registers(arch).0).into_iter().filter(|name| !name.is_empty()).collect()
}

/// SLEIGH's name for a register that analysis has a number for.
pub fn register_name(arch: Arch, number: u8) -> String {
    let (general, floats) = registers(arch);
    expand(if number < 32 { general } else { floats })
        .into_iter()
        .nth(usize::from(number % 32))
        .unwrap_or_default()
}

pub fn register_names(arch: Arch) -> String {
    let (general, floats) = registers(arch);
    let names = expand(general).into_iter().chain(expand(floats)).filter(|name| !name.is_empty());
    Vec::from_iter(names).join(", ").to_lowercase()
}

/// The number that analysis has for a register, by its name or that of its low part.
pub fn register_number(arch: Arch, name: &str) -> Option<u8> {
    let (general, floats) = registers(arch);
    let stem = |name: &str| {
        let name = name.to_lowercase();
        match arch {
            Arch::X86 | Arch::X86_64 if name.contains(|c: char| c.is_ascii_digit()) => {
                name.trim_end_matches(['d', 'w', 'b']).into()
            }
            Arch::X86 | Arch::X86_64 => {
                name.trim_start_matches(['r', 'e']).trim_end_matches(['x', 'l']).into()
            }
            Arch::AArch64 if name != "sp" => name.replace('w', "x").replace(['s', 'd', 'v'], "q"),
            _ => name,
        }
    };
    let find = |list: &str| expand(list).iter().position(|it| !it.is_empty() && stem(it) == stem(name));
    find(general).or_else(|| find(floats).map(|index| index + 32)).map(|number| number as u8)
}

pub fn specification(host: &Host) -> Specification<'static> {
    let image = host.memory.image;
    let ([sla, pspec, cspec], (general, floats)) = (files(image), registers(image.arch));
    let mut registers = expand(general);
    registers.resize(32, String::new());
    registers.extend(expand(floats));
    let top = u64::MAX >> (64 - 8 * image.arch.pointer_size());
    let range = |span: &Span| Range { first: span.start.0, last: (span.end.0 - 1).min(top) };
    Specification {
        sla: file(&format!("{sla}.sla")),
        pspec: file(&format!("{pspec}.pspec")),
        cspec: mended(cspec),
        registers,
        constant: image
            .constant
            .iter()
            .filter(|span| span.size() > 0 && span.start.0 <= top)
            .map(range)
            .collect(),
        stand_ins: range(&host.stand_ins),
        positional_arguments: cspec == "x86-64-win",
        variadics: variadics(image),
        stack_bias: image.arch.stack_bias(),
        is_sparc: matches!(image.arch, Arch::Sparc | Arch::Sparc64),
    }
}
