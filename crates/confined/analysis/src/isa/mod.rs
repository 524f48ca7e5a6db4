//! The one door between analysis and a processor: a [`Decoder`] that lifts its instructions into
//! [`ir`], and an [`Abi`] that says how its functions are called.

pub mod ir;
mod sleigh;
mod x86;

pub use program::processor::Abi;
use program::{Address, Arch, Memory, Result};
pub use x86::position::dependence as x86_position_dependence;
pub use x86::{StringOperation, rounding_mode as x87_rounding_mode, string_operation};

use self::ir::Lifted;

pub trait Decoder: Send {
    /// Lifts the instruction at `address` into `out`, or says that there is no valid one.
    fn lift(&mut self, address: Address, out: &mut Lifted) -> bool;

    /// The instruction's assembly text, and its length without any delay slot.
    fn text(&mut self, address: Address) -> Option<(String, u8)>;

    /// The first address from `address` on that is not filler between functions.
    fn skip_padding(&mut self, address: Address) -> Address;

    /// If the function at `entry` is the first of a chain that each run into the next, the others.
    fn chained_entries(&self, _entry: Address) -> Vec<Address> {
        Vec::new()
    }

    /// Forgets the last instruction, which can govern the next as Thumb's `it` does.
    fn start_afresh(&mut self) {}

    /// Only ARM has two modes.
    fn set_thumb(&mut self, _thumb: bool) {}

    fn is_thumb(&self) -> bool {
        false
    }
}

pub fn decoder<'a>(memory: Memory<'a>) -> Result<Box<dyn Decoder + 'a>> {
    Ok(match memory.image.arch {
        Arch::X86_64 | Arch::X86 => Box::new(x86::X86::new(memory)),
        _ => Box::new(sleigh::Sleigh::new(memory)?),
    })
}
