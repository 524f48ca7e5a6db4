//! What p-code does not say of 16-bit x86: which instructions ask DOS or the BIOS for something, and which only save.

use program::processor::x86::{RAX, RBX, RCX, RDX};
use program::{Address, Memory};

use crate::isa::Abi;
use crate::isa::ir::{Control, Lifted, OpKind, Operand, Reads, Role, bit};

const PREFIXES: [u8; 11] = [0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3];

/// Whether `int` ends the program: 20h does, and 21h after `mov ah, 4Ch` or `mov ax, 4Cxxh`.
fn exits(memory: Memory, address: Address, vector: u8) -> bool {
    let before = |count: u64| memory.slice(address.offset(-(count as i64)), count).unwrap_or_default();
    vector == 0x20 || (vector == 0x21 && (before(2) == [0xb4, 0x4c] || matches!(before(3), [0xb8, _, 0x4c])))
}

/// Whether only pushes, and the making of a frame, lie between this and a return or filler.
fn starts_function(memory: Memory, address: Address) -> bool {
    let mut before = (1..24).map_while(|count| memory.number(address.offset(-count), 1));
    before
        .find(|it| !matches!(it, 0x50..=0x57 | 0x06 | 0x1e | 0x9c | 0x66 | 0x89 | 0xe5))
        .is_none_or(|it| matches!(it, 0xc3 | 0xcb | 0xcf | 0x90))
}

pub fn correct(memory: Memory, address: Address, out: &mut Lifted) {
    let bytes = memory.slice(address, out.length.into()).unwrap_or_default();
    let (abi, none) = (Abi::of(memory.image), Operand::Number(0));
    let stack = bit(abi.stack_pointer);
    match bytes[bytes.iter().take_while(|it| PREFIXES.contains(it)).count()..] {
        [0xcd, vector] => {
            out.ops.clear();
            out.control = if exits(memory, address, vector) { Control::Trap } else { Control::Next };
            (out.role, out.reads, out.writes) = (Role::SystemCall, Reads::default(), abi.volatile);
            for register in [RAX, RCX, RDX, RBX] {
                out.push(OpKind::Unknown, 2, register, none, none);
            }
        }
        // `push` and `pusha`. The first four registers have values, unless a function starts by saving them.
        // GCC, which pushes 32 bits, has a callee save `EBX`.
        [0x50..=0x53] if !starts_function(memory, address) && bytes != [0x66, 0x53] => {}
        [0x50..=0x57 | 0x60] => out.reads = out.reads.only(stack) | Reads::maybe(out.reads.any & !stack),
        // `xor` or `sub` of a register and itself.
        [0x28..=0x2b | 0x30..=0x33, operands] if operands >> 6 == 3 && operands >> 3 & 7 == operands & 7 => {
            out.reads = Reads::default();
        }
        [0xc2 | 0xca, low, high] => out.pops = u16::from_le_bytes([low, high]),
        // Data is often zeros, which are `add [bx + si], al`.
        [0, 0] => out.role = Role::Unlikely,
        _ => {}
    }
}
