//! The names and numbers of each processor's registers.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::{FLOAT, Processor, Register};
use crate::Arch;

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
                let [general, floats] = Processor::of(arch).registers;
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
            arch if arch.is_arm() && number >= FLOAT && size == 8 => format!("d{}", (number - FLOAT) / 2),
            Arch::X86_16 if size == 4 => format!("E{}", self.name(number)),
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
                Arch::X86_16 if name.len() == 3 => name.trim_start_matches('e').into(),
                Arch::X86_16 => name.replace('l', "x"),
                Arch::AArch64 if name != "sp" => name.replace('w', "x").replace(['s', 'd', 'v'], "q"),
                arch if arch.is_arm()
                    && let Some(Ok(double)) = name.strip_prefix('d').map(str::parse::<u8>) =>
                {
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
        assert_eq!([whole(Arch::X86_16, "ESI"), whole(Arch::X86_16, "dl")], [Some("SI"), Some("DX")]);
        assert_eq!(whole(Arch::Mips, "rax"), None);
    }
}
