//! Which of Ghidra's descriptions goes with each processor and platform.

use ghidra_processors as files;
use program::{Arch, Platform};

use crate::ffi::{Range, Specification};
use crate::host::Host;

struct Processor {
    sla: &'static [u8],
    pspec: &'static [u8],
    cspec: &'static [u8],
    /// SLEIGH's names, in the order that analysis numbers the registers.
    general: &'static str,
    /// The name of a floating-point register, with `#` for its number, and how many there are.
    float: (&'static str, usize),
}

fn processor(arch: Arch, platform: Platform) -> Processor {
    match arch {
        Arch::X86_64 => Processor {
            sla: files::X86_64_SLA,
            pspec: files::X86_64_PSPEC,
            cspec: if platform == Platform::Windows { files::X86_64_WINDOWS } else { files::X86_64_GCC },
            general: "RAX RCX RDX RBX RSP RBP RSI RDI R8 R9 R10 R11 R12 R13 R14 R15",
            float: ("XMM#", 16),
        },
    }
}

pub fn specification(host: &Host) -> Specification<'static> {
    let image = host.memory.image;
    let Processor { sla, pspec, cspec, general, float } = processor(image.arch, image.platform);
    let mut registers: Vec<_> = general.split(' ').map(str::to_owned).collect();
    registers.resize(32, String::new());
    registers.extend((0..float.1).map(|number| float.0.replace('#', &number.to_string())));
    let range = |span: &program::Span| Range { first: span.start.0, last: span.end.0 - 1 };
    let constant = image.constant.iter().filter(|span| span.size() > 0).map(range).collect();
    let positional_arguments = (image.arch, image.platform) == (Arch::X86_64, Platform::Windows);
    Specification {
        sla,
        pspec,
        cspec,
        registers,
        constant,
        stand_ins: range(&host.stand_ins),
        positional_arguments,
    }
}
