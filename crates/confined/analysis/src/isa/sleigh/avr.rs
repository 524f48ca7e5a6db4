//! The AVR works on a pair of registers in two instructions, a byte at a time. Analysis follows pointers and the stack
//! only as wholes, so here the first instruction does the work of both:
//!
//! ```text
//! subi r28, 0x20      Y = Y - 0x120
//! sbci r29, 0x01      (only its flags)
//! ```

use program::{Address, Memory};

use crate::isa::ir::{Control, Lifted, OpKind, Operand, Reads, Register, Role, SCRATCH, bit};

const Y: Register = 15;
const Z: Register = 16;
const Z_UPPER: Register = 29;
const STACK_POINTER: Register = 17;
const SPL: u16 = 0x3d;
const SPH: u16 = 0x3e;
const SREG: u16 = 0x3f;
const CLI: u16 = 0x94f8;
/// GCC's helper for a switch: `lsl r30; rol r31`, then two loads from flash and `ijmp`.
const TABLE_JUMP: [u64; 2] = [0x0fee, 0x1fff];

/// The few instructions that matter here, with the numbers of their registers.
#[derive(Clone, Copy, PartialEq)]
enum Half {
    Constant(u16, u16),
    Move(u16, u16),
    Subtract(u16, u16),
    SubtractBorrow(u16, u16),
    In(u16, u16),
    Out(u16, u16),
    Push(u16),
    Other,
}

fn decode(memory: Memory, address: Address) -> Half {
    let word = memory.code(address, 2).unwrap_or(0) as u16;
    let (any, upper, source) = (word >> 4 & 31, 16 + (word >> 4 & 15), word >> 5 & 16 | word & 15);
    let (byte, port) = (word >> 4 & 0xf0 | word & 15, word >> 5 & 0x30 | word & 15);
    match word {
        0xe000..0xf000 => Half::Constant(upper, byte),
        0x2c00..0x3000 => Half::Move(any, source),
        0x5000..0x6000 => Half::Subtract(upper, byte),
        0x4000..0x5000 => Half::SubtractBorrow(upper, byte),
        // `r1` is zero.
        0x0800..0x0c00 if source == 1 => Half::SubtractBorrow(any, 0),
        0xb000..0xb800 => Half::In(any, port),
        0xb800..0xc000 => Half::Out(any, port),
        _ if word & 0xfe0f == 0x920f => Half::Push(any),
        // `eor` with itself.
        0x2400..0x2800 if any == source => Half::Constant(any, 0),
        _ => Half::Other,
    }
}

/// Our number for the pair that a register is in.
fn pair(register: u16) -> Register {
    (register / 2 + 1) as Register
}

fn whole(register: Register) -> Operand {
    Operand::Register(register, 2)
}

/// What two instructions in a row do to a pair: which one, how, and with what.
fn joined(first: Half, second: Half) -> Option<(Register, OpKind, Operand)> {
    let is_pair = |low: u16, high: u16| low >= 2 && low.is_multiple_of(2) && high == low + 1;
    let number = |low: u16, high: u16| Operand::Number((high << 8 | low).into());
    Some(match (first, second) {
        (Half::Constant(low, a), Half::Constant(high, b))
        | (Half::Constant(high, b), Half::Constant(low, a))
            if is_pair(low, high) =>
        {
            (pair(low), OpKind::Copy, number(a, b))
        }
        (Half::Move(low, a), Half::Move(high, b)) | (Half::Move(high, b), Half::Move(low, a))
            if is_pair(low, high) && is_pair(a, b) =>
        {
            (pair(low), OpKind::Copy, whole(pair(a)))
        }
        (Half::Subtract(low, a), Half::SubtractBorrow(high, b)) if is_pair(low, high) => {
            (pair(low), OpKind::Sub, number(a, b))
        }
        (Half::In(low, SPL), Half::In(high, SPH)) if is_pair(low, high) => {
            (pair(low), OpKind::Copy, whole(STACK_POINTER))
        }
        _ => return None,
    })
}

pub fn correct(memory: Memory, address: Address, out: &mut Lifted) {
    let at = |distance: i64| decode(memory, address.offset(2 * distance));
    let (own, none) = (at(0), Operand::Number(0));
    // A comparison with a number under 256 ends in `cpc` with `r1`, which is zero.
    if memory.code(address, 2).is_some_and(|word| word & 0xfe0f == 0x0401) {
        let operands = out.ops.iter_mut().flat_map(|op| [&mut op.a, &mut op.b]);
        operands.filter(|it| **it == Operand::Register(1, 1)).for_each(|it| *it = none);
    }
    if let Half::Constant(..) = own {
        out.reads = Reads::default();
    }
    if let Some((register, kind, operand)) = joined(own, at(1)) {
        out.ops.clear();
        let (a, b) = if kind == OpKind::Sub { (whole(register), operand) } else { (operand, none) };
        out.push(kind, 2, register, a, b);
        return;
    }
    if let Some((register, ..)) = joined(at(-1), own) {
        // The flags of a subtraction are then not known.
        out.ops.retain(|op| op.out > SCRATCH + 2);
        out.ops.iter_mut().for_each(|op| (op.kind, op.a, op.b) = (OpKind::Unknown, none, none));
        out.push(OpKind::Copy, 2, register, whole(register), none);
        return;
    }
    // Interrupts are held off while the two halves of the stack pointer change.
    let is_cli = |distance: i64| memory.code(address.offset(2 * distance), 2) == Some(CLI.into());
    let guards = |first: i64| {
        matches!(
            (at(first), at(first + 2), at(first + 3)),
            (Half::In(_, SREG), Half::Out(_, SPH), Half::Out(_, SREG))
        ) && is_cli(first + 1)
    };
    match own {
        _ if guards(0) || guards(-1) || guards(-3) => {
            out.ops.clear();
            (out.role, out.reads, out.writes) = (Role::Probes, Reads::default(), 0);
        }
        Half::Out(_, SPH) => {
            out.ops.clear();
            out.writes = 0;
        }
        Half::Out(low, SPL) if low.is_multiple_of(2) => {
            out.ops.clear();
            out.push(OpKind::Copy, 2, STACK_POINTER, whole(pair(low)), none);
        }
        // Some of the registers that a callee saves are also those of later arguments.
        Half::Push(register) if register < 18 || pair(register) == Y => {
            out.reads = out.reads.only(bit(STACK_POINTER))
        }
        _ => {}
    }
    aim(memory, out);
}

/// Makes an address of the target of a computed jump or call.
fn aim(memory: Memory, out: &mut Lifted) {
    let (flash, passing) = (Operand::Number(memory.image.arch.code_address(0)), SCRATCH + 1);
    let in_flash = |out: &mut Lifted, words: Operand| {
        let bytes = out.push(OpKind::Mul, 4, passing, words, Operand::Number(2));
        out.push(OpKind::Add, 4, passing, bytes, flash)
    };
    let is_table_jump =
        |to: u64| [0, 2].map(|offset| memory.code(Address(to + offset), 2)) == TABLE_JUMP.map(Some);
    match out.control {
        Control::Jump(Operand::Relative(to)) if out.condition.is_none() && is_table_jump(to) => {
            let entry = in_flash(out, whole(Z));
            let target = out.push(OpKind::Load, 2, passing, entry, Operand::Number(0));
            (out.control, out.reads) =
                (Control::Jump(in_flash(out, target)), Reads::of(Z, 2) | Reads::of(Z_UPPER, 1));
        }
        Control::Jump(words @ Operand::Register(..)) => out.control = Control::Jump(in_flash(out, words)),
        Control::Call(words @ Operand::Register(..)) => out.control = Control::Call(in_flash(out, words)),
        _ => {}
    }
}
