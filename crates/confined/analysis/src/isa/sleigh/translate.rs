//! Turns an instruction's p-code into our own operations.

use ghidra::lifter::{Cell, CellKind, Lifter, PcodeOp};
use program::{Address, Arch};
use rustc_hash::FxHashMap;

use crate::isa::Abi;
use crate::isa::ir::{self, Control, FLOAT, Lifted, OpKind, Operand, Reads, Register, SCRATCH, bit};

/// Ghidra's numbers for the operations that matter here.
mod code {
    pub const COPY: u8 = 1;
    pub const LOAD: u8 = 2;
    pub const STORE: u8 = 3;
    pub const BRANCH: u8 = 4;
    pub const CBRANCH: u8 = 5;
    pub const BRANCHIND: u8 = 6;
    pub const CALL: u8 = 7;
    pub const CALLIND: u8 = 8;
    pub const RETURN: u8 = 10;
    pub const EQUAL: u8 = 11;
    pub const NOT_EQUAL: u8 = 12;
    pub const LESS: u8 = 15;
    pub const LESS_EQUAL: u8 = 16;
    pub const ZEXT: u8 = 17;
    pub const SEXT: u8 = 18;
    pub const ADD: u8 = 19;
    pub const SUB: u8 = 20;
    pub const CARRY: u8 = 21;
    pub const NEGATIVE: u8 = 24;
    pub const NOT: u8 = 25;
    pub const XOR: u8 = 26;
    pub const AND: u8 = 27;
    pub const OR: u8 = 28;
    pub const LEFT: u8 = 29;
    pub const RIGHT: u8 = 30;
    pub const SIGNED_RIGHT: u8 = 31;
    pub const MULTIPLY: u8 = 32;
    pub const BOOL_NOT: u8 = 37;
    pub const BOOL_XOR: u8 = 38;
    pub const BOOL_AND: u8 = 39;
    pub const BOOL_OR: u8 = 40;
    pub const SUBPIECE: u8 = 63;
}

const EVEN: u64 = 0x5555_5555_5555_5555;
const NONE: Operand = Operand::Number(0);
/// Takes results that nothing reads.
const DISCARD: Register = SCRATCH;
/// Holds a value between two of our operations that stand for one of SLEIGH's.
const PASSING: Register = SCRATCH + 1;
const CONDITION: Register = SCRATCH + 2;
/// Flags and special registers get numbers from here on, and an instruction's temporaries from the next.
const FIRST_OTHER: Register = SCRATCH + 3;
const FIRST_TEMPORARY: Register = 160;

pub struct Translator {
    abi: &'static Abi,
    others: FxHashMap<u64, Register>,
    temporaries: Vec<u64>,
    /// The temporaries that hold a known number, and that number.
    constants: Vec<(u64, u64)>,
    /// PowerPC copies such a flag into every comparison's result, and SuperH's moves of floats depend on one. It is
    /// clear in compiled code.
    assumed_clear: Option<u64>,
    /// SPARC's `restore` sets this, which makes a call with one in its delay slot a tail call.
    restored: Option<u64>,
    reads_pc: bool,
    address: Address,
}

impl Translator {
    pub fn new(abi: &'static Abi, arch: Arch, lifter: &Lifter) -> Self {
        Self {
            abi,
            others: FxHashMap::default(),
            temporaries: Vec::new(),
            constants: Vec::new(),
            assumed_clear: lifter.register("xer_so").or_else(|| lifter.register("FPSCR_SZ")),
            restored: lifter.register("didrestore"),
            reads_pc: arch.is_arm(),
            address: Address(0),
        }
    }

    /// A call to the next instruction is none, unless `next_is_function`: code that wants its own address makes one.
    pub fn translate(&mut self, address: Address, ops: &[PcodeOp], next_is_function: bool, out: &mut Lifted) {
        self.address = address;
        self.temporaries.clear();
        self.constants.clear();
        let next = address + u64::from(out.length);
        let is_next = |cell: Cell| cell.kind == CellKind::Memory && cell.value == next.0;
        let sets = |register: Option<u64>| {
            let writes = |op: &&PcodeOp| op.out.kind == CellKind::Other && Some(op.out.value) == register;
            ops.iter()
                .rfind(writes)
                .filter(|op| op.code == code::COPY && op.a.kind == CellKind::Constant)
                .map(|op| op.a.value)
        };
        // The condition under which the rest of the instruction is skipped.
        let mut skip = None;
        // Operations before this one may be jumped over.
        let mut doubtful_until = 0;
        // And those before this one are.
        let mut skipped_until = 0;
        for (index, op) in ops.iter().enumerate() {
            let is_last = index + 1 == ops.len();
            match op.code {
                _ if index < skipped_until => {}
                code::BRANCH | code::CBRANCH if op.a.kind == CellKind::Constant => {
                    let target = index.saturating_add_signed(ir::sign_extend(op.a.value, op.a.size) as isize);
                    let condition = self.read(op.b, out);
                    if op.code == code::CBRANCH && condition == Operand::Number(0) {
                        continue;
                    } else if op.code == code::BRANCH
                        && index >= doubtful_until
                        && target > index
                        && skip.is_none()
                    {
                        skipped_until = target;
                    } else if target >= ops.len() && op.code == code::CBRANCH {
                        skip = skip.or_else(|| Some(out.push(OpKind::Copy, 1, CONDITION, condition, NONE)));
                    } else {
                        doubtful_until = doubtful_until.max(target);
                    }
                }
                code::CBRANCH if is_next(op.a) && !is_last => {
                    let condition = self.read(op.b, out);
                    skip = skip.or_else(|| Some(out.push(OpKind::Copy, 1, CONDITION, condition, NONE)));
                }
                code::CALL if is_next(op.a) && !next_is_function => {}
                code::BRANCH if is_next(op.a) && (!is_last || out.writes != 0) => {}
                code::BRANCH
                | code::CBRANCH
                | code::BRANCHIND
                | code::CALL
                | code::CALLIND
                | code::RETURN => {
                    out.control = self.control(op, out);
                    out.condition = match (op.code, skip) {
                        // microMIPS jumps by `beq zero, zero`.
                        (code::CBRANCH, _) => {
                            Some(self.read(op.b, out)).filter(|it| *it != Operand::Number(1))
                        }
                        (_, skip) => {
                            skip.map(|skip| out.push(OpKind::Xor, 1, CONDITION, skip, Operand::Number(1)))
                        }
                    };
                    break;
                }
                _ if self.moves_return_address(op, ops) => {}
                _ => {
                    // On the path that falls through, a conditional return has not popped the stack.
                    let moves_stack = op.out.kind == CellKind::Register
                        && op.out.value == u64::from(self.abi.stack_pointer);
                    if !(skip.is_some() && moves_stack && ops[index..].iter().any(is_transfer)) {
                        self.data(op, index < doubtful_until, next, out);
                    }
                }
            }
        }
        out.predicated = skip.is_some();
        if let Control::Call(target) = out.control
            && sets(self.restored) == Some(1)
        {
            out.control = Control::Jump(target);
        }
        let pushes =
            out.writes & bit(self.abi.stack_pointer) != 0 && ops.iter().any(|op| op.code == code::STORE);
        if pushes && self.reads_pc {
            // Spare registers are pushed to keep the stack aligned.
            out.reads = Reads::maybe(out.reads.any);
        }
    }

    /// Whether it is a part of a call's push of its return address, or of a return's pop. Analysis does without both.
    fn moves_return_address(&self, op: &PcodeOp, all: &[PcodeOp]) -> bool {
        let moves_stack =
            op.out.kind == CellKind::Register && op.out.value == u64::from(self.abi.stack_pointer);
        self.abi.return_address_size > 0
            && match all.last().map(|last| last.code) {
                Some(code::CALL | code::CALLIND) => moves_stack || op.code == code::STORE,
                last => last == Some(code::RETURN),
            }
    }

    fn control(&mut self, op: &PcodeOp, out: &mut Lifted) -> Control {
        let target = match op.code {
            code::BRANCH | code::CBRANCH | code::CALL => Operand::Relative(op.a.value),
            _ => self.read(op.a, out),
        };
        match op.code {
            code::RETURN => Control::Return,
            code::CALL | code::CALLIND => Control::Call(target),
            _ => Control::Jump(target),
        }
    }

    fn data(&mut self, op: &PcodeOp, is_doubtful: bool, next: Address, out: &mut Lifted) {
        let (size, word) = (op.out.size.min(8), self.abi.word);
        let read_size = if op.code == code::SUBPIECE && op.b.value == 0 { op.out.size } else { op.a.size };
        let (mut a, b) = (self.read(Cell { size: read_size, ..op.a }, out), self.read(op.b, out));
        // A link register gets the address of this instruction or the next.
        if let (code::COPY, Operand::Number(value)) = (op.code, a)
            && self.abi.register_size > 2
            && (value == next.0 || (value == self.address.0 && out.length > 4))
        {
            a = Operand::Anchor(value);
        }
        let literal = |operand| {
            if let Operand::Number(at) | Operand::Anchor(at) = operand {
                Operand::Relative(at)
            } else {
                operand
            }
        };
        let one = Operand::Number(1);
        let (kind, size, a, b) = match op.code {
            code::STORE => {
                out.push(OpKind::Store, op.b.size, DISCARD, literal(a), b);
                return;
            }
            code::LOAD => (OpKind::Load, op.out.size, literal(a), NONE),
            _ if is_doubtful || op.out.size > 8 || op.a.size > 8 => (OpKind::Unknown, size, NONE, NONE),
            code::COPY => (OpKind::Copy, size, a, NONE),
            code::ZEXT => (OpKind::Copy, op.a.size, a, NONE),
            code::SEXT => (OpKind::SignExtend, size, a, Operand::Number(op.a.size.into())),
            // Taking the mode's bit off a target would only hide where it came from.
            code::AND if size == word && word > 2 && b == Operand::Number(ir::mask(word) - 1) => {
                (OpKind::Copy, size, a, NONE)
            }
            code::AND if size == word && word > 2 && a == Operand::Number(ir::mask(word) - 1) => {
                (OpKind::Copy, size, b, NONE)
            }
            code::OR if a == b || b == NONE => (OpKind::Copy, size, a, NONE),
            code::OR | code::ADD if a == NONE => (OpKind::Copy, size, b, NONE),
            code::ADD | code::RIGHT | code::SIGNED_RIGHT if b == NONE => (OpKind::Copy, size, a, NONE),
            code::ADD => (OpKind::Add, size, a, b),
            code::SUB => (OpKind::Sub, size, a, b),
            code::MULTIPLY => (OpKind::Mul, size, a, b),
            code::AND | code::BOOL_AND => (OpKind::And, size, a, b),
            code::OR | code::BOOL_OR => (OpKind::Or, size, a, b),
            code::XOR | code::BOOL_XOR => (OpKind::Xor, size, a, b),
            code::LEFT => (OpKind::ShiftLeft, size, a, b),
            code::RIGHT => (OpKind::ShiftRight, size, a, b),
            code::SUBPIECE if op.b.value == 0 => (OpKind::Copy, size, a, NONE),
            code::SUBPIECE => (OpKind::ShiftRight, size, a, Operand::Number(8 * op.b.value)),
            code::NEGATIVE => (OpKind::Sub, size, NONE, a),
            code::NOT => (OpKind::Xor, size, a, Operand::Number(ir::mask(size))),
            code::BOOL_NOT => (OpKind::Xor, 1, a, one),
            code::EQUAL => (OpKind::Equal, 1, a, b),
            code::LESS => (OpKind::Less, 1, a, b),
            code::CARRY if self.abi.register_size <= 2 => {
                (OpKind::Less, 1, out.push(OpKind::Add, op.a.size, PASSING, a, b), a)
            }
            code::NOT_EQUAL => (OpKind::Xor, 1, out.push(OpKind::Equal, 1, PASSING, a, b), one),
            code::LESS_EQUAL => (OpKind::Xor, 1, out.push(OpKind::Less, 1, PASSING, b, a), one),
            _ => (OpKind::Unknown, size, NONE, NONE),
        };
        if op.out.kind == CellKind::Temporary {
            self.constants.retain(|known| known.0 != op.out.value);
            if let (Operand::Number(a), Operand::Number(b)) = (a, b)
                && let Some(value) = kind.apply(size, a, b)
            {
                return self.constants.push((op.out.value, value));
            }
        }
        let register = match op.out.kind {
            CellKind::Register | CellKind::Part => {
                let register = op.out.value as Register;
                if register >= FLOAT && out.writes >> FLOAT == 0 {
                    out.float_size = match op.code {
                        code::COPY if op.out.size > 8 && op.a.kind != CellKind::Temporary => 0,
                        code::ZEXT => op.a.size,
                        _ => op.out.size,
                    };
                }
                out.writes |= self.covered(op.out);
                if register < FLOAT { register } else { DISCARD }
            }
            _ => self.scratch(op.out),
        };
        if size == 1 && register < FLOAT && self.abi.uppers(bit(register)) != 0 {
            let value = out.push(kind, 1, PASSING, a, b);
            write_half(out, register, op.out.kind == CellKind::Part, value);
        } else if op.out.kind != CellKind::Part {
            // Writing the upper half of a wider register leaves what is known of the lower.
            out.push(kind, size, register, a, b);
        }
        if op.out.kind == CellKind::Memory {
            out.push(
                OpKind::Store,
                size,
                DISCARD,
                Operand::Relative(op.out.value),
                Operand::Register(register, size),
            );
        }
    }

    fn read(&mut self, cell: Cell, out: &mut Lifted) -> Operand {
        let size = cell.size.min(8);
        let known =
            self.constants.iter().find(|known| cell.kind == CellKind::Temporary && known.0 == cell.value);
        let cell = known.map_or(cell, |known| Cell { kind: CellKind::Constant, value: known.1, ..cell });
        match cell.kind {
            CellKind::Constant
                if self.reads_pc && size == 4 && matches!(Address(cell.value) - self.address, 2 | 4 | 8) =>
            {
                Operand::Anchor(cell.value)
            }
            CellKind::Constant => Operand::Number(cell.value & ir::mask(size)),
            CellKind::Memory => {
                let register = self.scratch(Cell { kind: CellKind::Temporary, value: !cell.value, ..cell });
                out.push(OpKind::Load, cell.size, register, Operand::Relative(cell.value), NONE)
            }
            CellKind::Other if Some(cell.value) == self.assumed_clear => NONE,
            CellKind::Temporary | CellKind::Other => Operand::Register(self.scratch(cell), size),
            CellKind::Register | CellKind::Part => {
                let register = cell.value as Register;
                // Nothing is known of a value's size from a copy of a whole vector register.
                let read = if cell.size > 8 {
                    1
                } else if cell.kind == CellKind::Part {
                    8
                } else {
                    cell.size
                };
                let all = self.covered(cell);
                let own = match all.count_ones() {
                    // Only 16-bit x86 has both, and there four bytes count as wide.
                    _ if self.abi.word == 2 => {
                        Reads { any: all, ..Reads::of(register, read.min(4).pow(2)).only(all) }
                    }
                    1 => Reads::of(register, read),
                    _ => Reads { any: all, word: all, wide: all & EVEN, maybe: 0 },
                };
                out.reads |= own.only(!out.writes);
                if register < FLOAT && cell.kind == CellKind::Register {
                    return Operand::Register(register, size);
                }
                if self.abi.word == 2 {
                    let upper = self.scratch(Cell { kind: CellKind::Temporary, value: !cell.value, ..cell });
                    return out.push(
                        OpKind::ShiftRight,
                        1,
                        upper,
                        Operand::Register(register, 2),
                        Operand::Number(8),
                    );
                }
                out.push(OpKind::Unknown, size, PASSING, NONE, NONE)
            }
            _ => NONE,
        }
    }

    /// The numbered registers that a cell is in. On ARM, a double or a vector is in several.
    fn covered(&self, cell: Cell) -> u64 {
        match (self.abi.uppers(1 << cell.value), cell.kind, cell.size) {
            (0, ..) | (_, CellKind::Register, 1) => {}
            (upper, CellKind::Part, _) => return upper,
            (upper, ..) => return upper | 1 << cell.value,
        }
        let count =
            if self.abi.pairs_floats && cell.value >= FLOAT.into() { cell.size.div_ceil(4) } else { 1 };
        ((1 << count) - 1) << cell.value
    }

    /// The number for a temporary or an unnumbered register.
    fn scratch(&mut self, cell: Cell) -> Register {
        if cell.kind == CellKind::Other {
            let fresh = (usize::from(FIRST_OTHER) + self.others.len()).min(usize::from(FIRST_TEMPORARY) - 1);
            return *self.others.entry(cell.value).or_insert(fresh as Register);
        }
        let index = self.temporaries.iter().position(|offset| *offset == cell.value).unwrap_or_else(|| {
            self.temporaries.push(cell.value);
            self.temporaries.len() - 1
        });
        (usize::from(FIRST_TEMPORARY) + index).min(Register::MAX.into()) as Register
    }
}

/// On a processor of 16 bits, a byte that is put in a register leaves the other.
fn write_half(out: &mut Lifted, register: Register, is_upper: bool, value: Operand) {
    let (kept, shift) = if is_upper { (0xff, 8) } else { (0xff00, 0) };
    let moved = out.push(OpKind::ShiftLeft, 2, PASSING, value, Operand::Number(shift));
    let rest = out.push(OpKind::And, 2, DISCARD, Operand::Register(register, 2), Operand::Number(kept));
    out.push(OpKind::Or, 2, register, rest, moved);
}

pub fn calls(ops: &[PcodeOp], callee: Address) -> bool {
    ops.iter().any(|op| op.code == code::CALL && op.a.kind == CellKind::Memory && op.a.value == callee.0)
}

fn is_transfer(op: &PcodeOp) -> bool {
    matches!(op.code, code::BRANCH | code::BRANCHIND | code::RETURN) && op.a.kind != CellKind::Constant
}
