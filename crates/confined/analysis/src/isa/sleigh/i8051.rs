//! An 8051's interrupt handler saves the registers that other functions take their arguments in.

use program::{Address, Memory};

use crate::isa::Abi;
use crate::isa::ir::{Lifted, bit};

const PUSH: u8 = 0xc0;
const MOVE_CONSTANT: u8 = 0x75;
const PSW: u8 = 0xd0;
/// All the registers, and a few bytes of memory.
const MAX_PUSHES: i64 = 20;

/// Whether a row of pushes is a handler's: `PSW` is among them, or has just been set to choose a bank of registers.
fn saves_state(memory: Memory, address: Address) -> bool {
    let bytes = |distance: i64| memory.slice(address.offset(distance), 2).unwrap_or_default();
    let pushes = |step: i64| {
        (0..MAX_PUSHES).map(move |index| index * step).take_while(move |at| matches!(bytes(*at), [PUSH, _]))
    };
    pushes(2).chain(pushes(-2)).any(|at| bytes(at) == [PUSH, PSW] || bytes(at - 3) == [MOVE_CONSTANT, PSW])
}

pub fn correct(memory: Memory, address: Address, out: &mut Lifted) {
    if saves_state(memory, address) {
        out.reads = out.reads.only(bit(Abi::of(memory.image).stack_pointer));
    }
}
