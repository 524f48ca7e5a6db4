//! The one door between analysis and a processor: a [`Decoder`] that lifts its instructions into
//! [`ir`], and an [`Abi`] that says how its functions are called.

mod abi;
pub mod ir;
mod x86;

pub use abi::Abi;
use program::{Address, Arch, Memory};

use self::ir::Lifted;

pub trait Decoder {
    /// Lifts the instruction at `address` into `out`, or says that there is no valid one.
    fn lift(&mut self, address: Address, out: &mut Lifted) -> bool;

    /// The instruction's assembly text.
    fn text(&mut self, address: Address) -> String;

    /// The first address from `address` on that is not filler between functions.
    fn skip_padding(&mut self, address: Address) -> Address;
}

pub fn decoder<'a>(memory: Memory<'a>) -> Box<dyn Decoder + 'a> {
    match memory.image.arch {
        Arch::X86_64 => Box::new(x86::X86::new(memory)),
    }
}
