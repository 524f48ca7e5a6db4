//! The names and numbers of each processor's registers.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::{FLOAT, Register};
use crate::Arch;

/// SLEIGH's names for the general and the floating-point registers, in the order of their
/// numbers. `r0..13` is short for `r0` to `r12`, and `-` leaves a number unused.
fn lists(arch: Arch) -> (&'static str, &'static str) {
    match arch {
        Arch::X86_64 => ("RAX RCX RDX RBX RSP RBP RSI RDI R8..16", "XMM0..16"),
        Arch::X86 => ("EAX ECX EDX EBX ESP EBP ESI EDI", "XMM0..8"),
        Arch::Arm => ("r0..13 sp lr", "s0..32"),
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

pub struct Registers {
    arch: Arch,
    numbered: Vec<String>,
}

impl Registers {
    pub fn of(arch: Arch) -> &'static Self {
        static ALL: LazyLock<HashMap<Arch, Registers>> = LazyLock::new(|| {
            let registers = |arch| {
                let (general, floats) = lists(arch);
                let mut numbered = expand(general);
                numbered.resize(FLOAT.into(), String::new());
                numbered.extend(expand(floats));
                if matches!(arch, Arch::X86 | Arch::X86_64) {
                    numbered.resize(super::x86::ST0.into(), String::new());
                    numbered.push("ST0".into());
                }
                (arch, Registers { arch, numbered })
            };
            Arch::all().chain([Arch::Cil, Arch::Dalvik, Arch::Jvm]).map(registers).collect()
        });
        &ALL[&arch]
    }

    /// SLEIGH's name for each number. That of an unused number is empty.
    pub fn numbered(&self) -> &[String] {
        &self.numbered
    }

    pub fn name(&self, number: Register) -> &str {
        self.numbered.get(usize::from(number)).map_or("", String::as_str)
    }

    /// That of the register in which a value of this size starts. ARM has a double in two numbered registers.
    pub fn sized_name(&self, number: Register, size: u8) -> String {
        match self.arch {
            Arch::Arm if number >= FLOAT && size == 8 => format!("d{}", (number - FLOAT) / 2),
            _ => self.name(number).into(),
        }
    }

    pub fn general(&self) -> impl Iterator<Item = &str> {
        (0..FLOAT).map(|number| self.name(number)).filter(|name| !name.is_empty())
    }

    /// All of them, for an error's hint.
    pub fn listed(&self) -> String {
        let names = self.numbered.iter().filter(|name| !name.is_empty());
        Vec::from_iter(names.map(|name| name.to_lowercase())).join(", ")
    }

    /// By its name, or that of its low part.
    pub fn number(&self, name: &str) -> Option<Register> {
        let stem = |name: &str| {
            let name = name.to_lowercase();
            match self.arch {
                Arch::X86 | Arch::X86_64 if name.contains(|c: char| c.is_ascii_digit()) => {
                    name.trim_end_matches(['d', 'w', 'b']).into()
                }
                Arch::X86 | Arch::X86_64 => {
                    name.trim_start_matches(['r', 'e']).trim_end_matches(['x', 'l']).into()
                }
                Arch::AArch64 if name != "sp" => name.replace('w', "x").replace(['s', 'd', 'v'], "q"),
                Arch::Arm if let Some(Ok(double)) = name.strip_prefix('d').map(str::parse::<u8>) => {
                    format!("s{}", 2 * u16::from(double))
                }
                _ => name,
            }
        };
        let wanted = stem(name);
        self.numbered
            .iter()
            .position(|own| !own.is_empty() && stem(own) == wanted)
            .map(|number| number as Register)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_register_is_found_by_the_name_of_its_low_part() {
        let whole =
            |arch, name| Registers::of(arch).number(name).map(|number| Registers::of(arch).name(number));
        assert_eq!([whole(Arch::X86_64, "edi"), whole(Arch::X86_64, "r9d")], [Some("RDI"), Some("R9")]);
        assert_eq!([whole(Arch::AArch64, "w3"), whole(Arch::AArch64, "d1")], [Some("x3"), Some("q1")]);
        assert_eq!([whole(Arch::Arm, "s3"), whole(Arch::Arm, "d3")], [Some("s3"), Some("s6")]);
        assert_eq!(whole(Arch::Mips, "rax"), None);
    }
}
