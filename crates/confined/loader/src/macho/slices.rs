//! Picks one program from a universal file.

use object::macho::{self, FatArch32, FatArch64};
use object::read::macho::{FatArch, MachOFatFile};
use program::{Arch, Error, Format, OpenOptions, Result};

/// Apple's names for its processors, the most useful to open first.
const PROCESSORS: &[(macho::CpuType, &str, Arch)] = &[
    (macho::CPU_TYPE_X86_64, "x86_64", Arch::X86_64),
    (macho::CPU_TYPE_ARM64, "arm64", Arch::AArch64),
    (macho::CPU_TYPE_X86, "i386", Arch::X86),
    (macho::CPU_TYPE_ARM, "arm", Arch::Arm),
];

/// The only kind of 32-bit ARM that passes floating-point values in their own registers.
pub const WATCH_ARM: u32 = 12;

/// Java's class files start with the same bytes, and have their version where this count is.
const MAX_SLICES: usize = 32;

pub struct Slice {
    pub name: String,
    pub offset: u64,
    pub size: u64,
    rank: Option<usize>,
    cpu: macho::CpuType,
}

pub fn arch(cpu: macho::CpuType) -> Result<Arch> {
    let known = PROCESSORS.iter().find(|row| row.0 == cpu);
    let name =
        || if cpu == macho::CPU_TYPE_ARM64_32 { "arm64_32".into() } else { format!("machine {:#x}", cpu.0) };
    known.map(|row| row.2).ok_or_else(|| crate::unsupported_processor(Format::MachO, &name()))
}

/// The slice that the options ask for, and the names of the others.
pub fn choose(bytes: &[u8], options: &OpenOptions) -> Result<(Slice, Vec<String>)> {
    let mut all = list::<FatArch32>(bytes).or_else(|| list::<FatArch64>(bytes)).ok_or_else(|| {
        crate::unsupported("not an executable (it is a Java class file, or a damaged universal Mach-O file)")
    })?;
    all.sort_by_key(|slice| slice.rank.unwrap_or(usize::MAX));
    let mut names: Vec<_> = all.iter().map(|slice| slice.name.clone()).collect();
    let chosen = match &options.slice {
        Some(name) => names.iter().position(|it| it == name).ok_or_else(|| {
            Error::invalid(format!("the file has no slice `{name}`"))
                .hint(format!("choose from {}", names.join(", ")))
        })?,
        None => all
            .iter()
            .position(|slice| arch(slice.cpu).ok() == options.arch)
            .filter(|_| options.arch.is_some())
            .unwrap_or(0),
    };
    names.remove(chosen);
    Ok((all.swap_remove(chosen), names))
}

fn list<Fat: FatArch>(bytes: &[u8]) -> Option<Vec<Slice>> {
    let entries = MachOFatFile::<Fat>::parse(bytes).ok()?.arches();
    let slice = |entry: &Fat| {
        let (cpu, (offset, size)) = (entry.cputype(), entry.file_range());
        let rank = PROCESSORS.iter().position(|row| row.0 == cpu);
        let name = match (rank.map(|rank| PROCESSORS[rank].1), entry.cpusubtype().0 & 0xff) {
            (Some("arm64"), 2) => "arm64e".into(),
            (Some("x86_64"), 8) => "x86_64h".into(),
            (Some("arm"), 6) => "armv6".into(),
            (Some("arm"), 9) => "armv7".into(),
            (Some("arm"), 11) => "armv7s".into(),
            (Some("arm"), WATCH_ARM) => "armv7k".into(),
            (Some(name), _) => name.into(),
            (None, variant) => format!("cpu{}-{variant}", cpu.0),
        };
        Slice { name, offset, size, rank, cpu }
    };
    (1..MAX_SLICES).contains(&entries.len()).then(|| entries.iter().map(slice).collect())
}
