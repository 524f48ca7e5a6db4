//! The one description of each processor: its registers, and the conventions by which its functions are called.
//!
//! Analysis, the decompiler, the emulator and the debugger all number and name registers from here.

mod abi;
mod description;
pub(crate) mod families;
mod registers;
mod system;

pub use self::abi::Abi;
pub use self::description::{Mark, Processor, Relocations};
pub use self::registers::Registers;
pub use self::system::SystemCalls;

/// General registers are below [`FLOAT`], floating-point ones below [`SCRATCH`], and flags and
/// temporaries above.
pub type Register = u8;
pub const FLOAT: Register = 32;
pub const SCRATCH: Register = 64;

/// The register's bit in a set of registers. Flags and temporaries have none.
pub const fn bit(register: Register) -> u64 {
    if register < SCRATCH { 1 << register } else { 0 }
}

pub mod x86 {
    use super::Register;

    pub const RAX: Register = 0;
    pub const RCX: Register = 1;
    pub const RDX: Register = 2;
    pub const RBX: Register = 3;
    pub const RSP: Register = 4;
    pub const RBP: Register = 5;
    pub const RSI: Register = 6;
    pub const RDI: Register = 7;
    pub const R8: Register = 8;
    pub const R9: Register = 9;
    pub const R10: Register = 10;
    pub const R11: Register = 11;
    /// Stands for the one value that a function can leave on the x87 stack.
    pub const ST0: Register = super::FLOAT + 31;
}
