//! All that is known of a processor as data. What needs code is beside the code that it is an exception to.

use super::families::{ALL, x86};
use super::{Abi, SystemCalls};
use crate::{Arch, Endian};

pub struct Processor {
    /// The one that we print and store, and then other spellings that we accept.
    pub names: &'static [&'static str],
    pub pointer_size: u8,
    pub endian: Endian,
    /// That of instructions, and that of the halves of a value in two registers, if they are others.
    pub code_endian: Option<Endian>,
    pub register_order: Option<Endian>,
    /// It has a second, compressed set of instructions, as ARM has Thumb. A pointer to such code is odd.
    pub has_modes: bool,
    /// Where code starts, if data has an address space of its own. A pointer to code then counts words from there.
    pub flash: u64,
    /// That of an instruction, and that of a function if it is more.
    pub alignment: u8,
    pub entry_alignment: Option<u8>,
    /// The instruction after a branch can run before it.
    pub has_delay_slots: bool,
    pub elf_machine: u16,
    /// As Debian's cross-compilers have it.
    pub triple: &'static str,
    /// The stems of the `.sla`, `.pspec` and `.cspec` files. Either of the last two is made from this description if it is empty.
    pub sleigh: [&'static str; 3],
    /// SLEIGH's names for the general and the floating-point registers, in the order of their numbers. `r0..13` is short
    /// for `r0` to `r12`, and `-` leaves a number unused.
    pub registers: [&'static str; 2],
    /// Under Unix.
    pub abi: &'static Abi,
    pub soft_float_abi: Option<&'static Abi>,
    pub system_calls: Option<SystemCalls>,
    pub relocations: Relocations,
    /// What `aligned` means without a number. No member of a structure is aligned further.
    pub largest_alignment: u8,
    pub long_double_size: u8,
    /// Compilers put constants among its code.
    pub has_literal_pools: bool,
    /// The instructions that read nothing but such constants, however far away those are.
    pub literal_loads: &'static [Mark],
    /// Instructions that fault on purpose, those that call the kernel, and what lies between functions.
    pub traps: &'static [Mark],
    pub kernel_calls: &'static [Mark],
    pub fillers: &'static [Mark],
    /// What many of its functions begin and end with, by which its code is told from others'.
    pub prologues: &'static [Mark],
    pub returns: &'static [Mark],
    /// What ends the handler of an interrupt, where that saves the registers of arguments and results too.
    pub interrupt_returns: &'static [Mark],
}

/// The numbers of the ELF relocations that a dynamic linker applies. Zero is for none.
pub struct Relocations {
    /// The base plus the addend.
    pub relative: u32,
    /// A symbol plus the addend, in the program's own data.
    pub absolute: &'static [u32],
    /// A symbol, in a table that only the linker writes.
    pub slots: &'static [u32],
    /// The value of a library's variable.
    pub copy: u32,
    /// Whatever the function at the addend returns.
    pub resolved: u32,
    /// For each kind of [`crate::ThreadSlot`], in its order.
    pub thread: [u32; 4],
}

/// An instruction, or some of its bits, as a number in the processor's byte order.
#[derive(Clone, Copy)]
pub struct Mark {
    pub size: u8,
    pub alignment: u8,
    pub mask: u32,
    pub value: u32,
}

impl Mark {
    pub(super) const fn bytes(size: u8, value: u32) -> Self {
        Self { size, alignment: 1, mask: u32::MAX >> (32 - 8 * size), value }
    }

    pub(super) const fn half(value: u32) -> Self {
        Self::bytes(2, value).aligned(2)
    }

    pub(super) const fn word(value: u32) -> Self {
        Self::bytes(4, value).aligned(4)
    }

    pub(super) const fn masked(self, mask: u32) -> Self {
        Self { mask, ..self }
    }

    pub(super) const fn aligned(self, alignment: u8) -> Self {
        Self { alignment, ..self }
    }

    #[inline]
    pub fn starts(&self, bytes: &[u8], endian: Endian) -> bool {
        bytes.get(..self.size.into()).is_some_and(|it| endian.number(it) as u32 & self.mask == self.value)
    }
}

/// What a description leaves unsaid. A bytecode says no more, and nothing uses its convention.
pub(super) const PLAIN: Processor = Processor {
    names: &[],
    pointer_size: 4,
    endian: Endian::Little,
    code_endian: None,
    register_order: None,
    has_modes: false,
    flash: 0,
    alignment: 4,
    entry_alignment: None,
    has_delay_slots: false,
    elf_machine: 0,
    triple: "",
    sleigh: [""; 3],
    registers: [""; 2],
    abi: &x86::I386,
    soft_float_abi: None,
    system_calls: None,
    relocations: Relocations { relative: 0, absolute: &[], slots: &[], copy: 0, resolved: 0, thread: [0; 4] },
    largest_alignment: 16,
    long_double_size: 16,
    has_literal_pools: false,
    literal_loads: &[],
    traps: &[],
    kernel_calls: &[],
    fillers: &[],
    prologues: &[],
    returns: &[],
    interrupt_returns: &[],
};

impl Processor {
    #[inline]
    pub fn of(arch: Arch) -> &'static Self {
        &ALL[arch as usize].1
    }
}
