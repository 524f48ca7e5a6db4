//! The one thread: its registers, its stack protector and ELF's thread-local storage.

use program::{Arch, Platform, ThreadSlot};

use crate::Flow;
use crate::machine::Machine;

/// It has a zero byte, as real ones do.
pub const CANARY: u64 = 0x5a17_c3e9_7b41_d600;
/// Room on either side of the thread's data, for the C library's own.
const MARGIN: u64 = 0x1_0000;
const MAX_ALIGNMENT: u64 = 0x1000;
/// Room above the first frame, for code that reads its caller's.
const STACK_ABOVE: u64 = 0x4000;

impl<'a> Machine<'a> {
    pub fn start_thread(&mut self) -> Flow<()> {
        let (image, word) = (self.subject.memory.image, self.word());
        let top = self.stack.end.0 - self.stack_room(STACK_ABOVE) - self.arch.stack_bias() as u64;
        let global_pointer = match self.arch {
            Arch::X86 => "ebx",
            Arch::PowerPc64 | Arch::PowerPc64le => "r2",
            _ => "gp",
        };
        self.slots.set(global_pointer, image.global_pointer.unwrap_or_default().0.into());
        self.slots.set(self.convention.stack_pointer, top.into());
        self.slots.set("FPUControlWord", 0x37f);
        // With one thread, a reservation always holds.
        self.slots.set("RESERVE", 1);
        self.slots.set("MXCSR", 0x1f80);
        // SuperH starts with double precision.
        self.slots.set("FPSCR_PR", 1);
        if image.platform == Platform::Windows || self.arch.is_small() {
            return Ok(());
        }

        // The program's block is where its code expects it. The libraries' follow, away from the pointer.
        let is_below = matches!(self.arch, Arch::X86 | Arch::X86_64 | Arch::Sparc | Arch::Sparc64);
        let (bias, header) = match self.arch {
            Arch::Arm | Arch::ArmEb | Arch::ArmBe8 | Arch::AArch64 => (0, 2 * word),
            Arch::Sh4 | Arch::Sh4eb => (0, 2 * word),
            Arch::RiscV32 | Arch::RiscV64 | Arch::LoongArch32 | Arch::LoongArch64 => (0, 0),
            _ => (if is_below { 0 } else { 0x7000 }, 0),
        };
        let (mut used, mut blocks) = (header, Vec::new());
        for (_, module) in self.modules() {
            let Some(storage) = &module.image.linkage.thread_storage else { continue };
            let (alignment, size) =
                (storage.alignment.clamp(1, MAX_ALIGNMENT), self.memory.check_size(storage.size)? as u64);
            let start = if is_below {
                (used + size).next_multiple_of(alignment)
            } else {
                used.next_multiple_of(alignment)
            };
            used = start + if is_below { 0 } else { size };
            blocks.push((module, storage, if is_below { start.wrapping_neg() } else { start }));
        }
        let reach = used.next_multiple_of(MARGIN) + MARGIN;
        let origin = self.reserve("thread", 2 * reach)? + reach;
        for (module, storage, offset) in blocks {
            let initial = module
                .slice(storage.initial.start, storage.initial.size().min(storage.size))
                .unwrap_or_default();
            self.memory.force(origin.wrapping_add(offset), initial)?;
            self.state.made.insert(format!("storage {}", module.image.base), origin.wrapping_add(offset));
        }
        self.thread_pointer = origin + bias;
        let (register, canary): (_, i64) = match self.arch {
            Arch::X86_64 => ("FS_OFFSET", 0x28),
            Arch::X86 => ("GS_OFFSET", 0x14),
            Arch::Sparc64 => ("g7", 0x28),
            Arch::Sparc => ("g7", 0x14),
            Arch::PowerPc => ("r2", -8),
            Arch::PowerPc64 | Arch::PowerPc64le => ("r13", -16),
            Arch::AArch64 => ("tpidr_el0", -16),
            Arch::Sh4 | Arch::Sh4eb => ("GBR", -16),
            _ => ("tp", -16),
        };
        self.slots.set(register, self.thread_pointer.into());
        // Where the data is below it, the thread's first and third words point to it.
        is_below.then(|| self.put_words(origin, &[origin, 0, origin])).transpose()?;
        self.put_words(origin.wrapping_add_signed(canary), &[CANARY])
    }

    /// A module's number is the address of its block, so that finding a variable is only an addition.
    pub fn link_thread_storage(&mut self, module: program::Memory<'a>) -> Flow<()> {
        let Some(block) = self.state.made.get(&format!("storage {}", module.image.base)).copied() else {
            return Ok(());
        };
        let bias = match self.arch {
            Arch::RiscV32 | Arch::RiscV64 => 0x800,
            arch if arch.is_mips() || arch.is_powerpc64() || arch == Arch::PowerPc => 0x8000,
            _ => 0,
        };
        for (slot, kind, offset) in &module.image.linkage.thread_slots {
            let from_pointer = block.wrapping_add(*offset).wrapping_sub(self.thread_pointer);
            let words = match kind {
                ThreadSlot::Module => vec![block + bias],
                ThreadSlot::Offset => vec![offset.wrapping_sub(bias)],
                ThreadSlot::FromPointer => vec![from_pointer],
                ThreadSlot::Descriptor => {
                    vec![self.add_function("__tls_descriptor", None, None, None)?, from_pointer]
                }
            };
            self.put_words(slot.0, &words)?;
        }
        Ok(())
    }
}
