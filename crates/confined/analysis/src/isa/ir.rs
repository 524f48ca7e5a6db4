//! A small register-transfer language. It models only what moves addresses, indices and the stack
//! pointer around; any other result is [`OpKind::Unknown`].

use std::ops::{BitOr, BitOrAssign};

use program::processor::SystemCalls;
pub use program::processor::{FLOAT, Register, SCRATCH, bit};
use serde::{Deserialize, Serialize};

pub fn registers(mut set: u64) -> impl Iterator<Item = Register> {
    std::iter::from_fn(move || {
        let next = (set != 0).then(|| set.trailing_zeros() as Register);
        set &= set.wrapping_sub(1);
        next
    })
}

pub fn mask(size: u8) -> u64 {
    if size >= 8 { u64::MAX } else { (1 << (8 * size)) - 1 }
}

pub fn sign_extend(value: u64, size: u8) -> i64 {
    let unused = 64 - 8 * u32::from(size.clamp(1, 8));
    (value << unused) as i64 >> unused
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Number(u64),
    /// A number that the instruction computes from its own address.
    Relative(u64),
    /// Likewise, but only a base that an offset will be added to, such as a page's address.
    Anchor(u64),
    /// The low bytes of a register, and how many.
    Register(Register, u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OpKind {
    Copy,
    /// Extends `a`, whose size is `b`.
    SignExtend,
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Equal,
    /// Unsigned.
    Less,
    /// Reads from address `a`.
    Load,
    /// Writes `b` to address `a`.
    Store,
    Unknown,
}

impl OpKind {
    /// The result of an operation that does not touch memory.
    pub fn apply(self, size: u8, a: u64, b: u64) -> Option<u64> {
        let shift = u32::try_from(b).unwrap_or(u32::MAX);
        let result = match self {
            Self::Copy => a,
            Self::SignExtend => sign_extend(a, b as u8) as u64,
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a.checked_shl(shift).unwrap_or(0),
            Self::ShiftRight => a.checked_shr(shift).unwrap_or(0),
            Self::Equal => (a == b).into(),
            Self::Less => (a < b).into(),
            Self::Load | Self::Store | Self::Unknown => return None,
        };
        Some(result & mask(size))
    }
}

/// `out = a kind b`, cut to `size` bytes and then extended with zeros.
#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub kind: OpKind,
    pub size: u8,
    pub out: Register,
    pub a: Operand,
    pub b: Operand,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Control {
    #[default]
    Next,
    Jump(Operand),
    Call(Operand),
    Return,
    /// Faults or halts.
    Trap,
}

/// Sets of registers that are read, by how much of each is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reads {
    pub any: u64,
    /// Four bytes or more.
    pub word: u64,
    /// Eight bytes or more.
    pub wide: u64,
    /// Passed to something that may or may not look at them.
    pub maybe: u64,
}

impl Reads {
    pub fn of(register: Register, size: u8) -> Self {
        let when = |least| if size >= least { bit(register) } else { 0 };
        Self { any: bit(register), word: when(2), wide: when(5), maybe: 0 }
    }

    pub fn maybe(registers: u64) -> Self {
        Self { maybe: registers, ..Self::default() }
    }

    /// Those that are in the set.
    pub fn only(self, set: u64) -> Self {
        Self { any: self.any & set, word: self.word & set, wide: self.wide & set, maybe: self.maybe & set }
    }

    /// What this says that `other` does not.
    pub fn without(self, other: Self) -> Self {
        Self {
            any: self.any & !other.any,
            word: self.word & !other.word,
            wide: self.wide & !other.wide,
            maybe: self.maybe & !other.maybe,
        }
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// How many bytes of the register are certainly read.
    pub fn size(self, register: Register) -> Option<u8> {
        [(self.wide, 8), (self.word, 4), (self.any, 1)]
            .into_iter()
            .find(|it| it.0 & bit(register) != 0)
            .map(|it| it.1)
    }
}

impl BitOr for Reads {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self {
            any: self.any | other.any,
            word: self.word | other.word,
            wide: self.wide | other.wide,
            maybe: self.maybe | other.maybe,
        }
    }
}

impl BitOrAssign for Reads {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// What is special about an instruction, beyond its operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Plain,
    /// Reads the stack protector's secret from thread-local storage.
    ReadsCanary,
    /// Calls a helper that changes nothing a reader would see, such as a stack probe.
    Helper,
    /// Calls a helper that only puts the return address in this register.
    FetchesAddress(Register),
    /// Calls a helper that checks the stack protector's value.
    ChecksCanary,
    /// Calls or jumps to the address in this register, by way of a dispatcher.
    Dispatches(Register),
    /// Jumps to a thunk that only returns.
    Returns,
    /// Calls a stack probe that also takes this register's value off the stack pointer.
    LowersStack(Register),
    /// Touches the stack only so that the system maps it.
    Probes,
    /// Calls the function of a thread-local descriptor, which changes only the register of results.
    CallsDescriptor,
    SystemCall,
    /// An x86 string instruction with `rep`.
    Repeats,
    /// May make those go downwards.
    SetsDirection,
    /// Loads x87's control word.
    SetsRounding,
    /// Rounds as that word says.
    Rounds,
    /// Starts one of Xtensa's loops, or is the last instruction in one.
    StartsLoop,
    EndsLoop,
    /// Valid, but compilers do not put it in ordinary programs.
    Unlikely,
}

/// What an instruction does with x87's stack of registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct X87 {
    /// How many values must be on it.
    pub needs: u8,
    /// How many more there are afterwards.
    pub adds: i8,
}

#[derive(Clone, Debug, Default)]
pub struct Lifted {
    pub length: u8,
    pub ops: Vec<Op>,
    /// Takes effect after `ops`. A call includes the callee's return.
    pub control: Control,
    /// If present, `control` applies only when this is not zero.
    pub condition: Option<Operand>,
    pub reads: Reads,
    pub writes: u64,
    /// The size of the value that it puts in a floating-point register. Zero, if that is cleared or is as large as what it
    /// is made from.
    pub float_size: u8,
    pub role: Role,
    /// Some of `ops` take effect only under a condition.
    pub predicated: bool,
    /// Whether its `Less` takes its operands with their signs, where the decoder says.
    pub compares_signed: Option<bool>,
    /// Its target is Thumb code and it is not, or the other way round.
    pub switches_mode: bool,
    /// How many bytes of arguments a return takes off the stack.
    pub pops: u16,
    pub x87: X87,
    /// It makes a loop of the instructions after it, up to this address.
    pub loop_end: Option<u64>,
}

impl Lifted {
    /// The last operation that sets a general register.
    pub fn result(&self) -> Option<&Op> {
        self.ops.iter().rfind(|op| op.out < FLOAT && op.kind != OpKind::Store)
    }

    pub fn clear(&mut self) {
        let mut ops = std::mem::take(&mut self.ops);
        ops.clear();
        *self = Self { ops, ..Self::default() };
    }

    /// Makes it a system call, if the image can have any.
    pub fn call_system(&mut self, image: &program::Image) {
        let convention = SystemCalls::of(image).filter(|_| image.kind != program::FileKind::Firmware);
        let Some(SystemCalls { number, result, changes, .. }) = convention else { return };
        let word = image.arch.pointer_size();
        self.ops.clear();
        (self.role, self.control, self.reads) = (Role::SystemCall, Control::Next, Reads::of(number, 4));
        for register in changes.iter().copied().chain([result]) {
            self.push(OpKind::Unknown, word, register, Operand::Number(0), Operand::Number(0));
            self.writes |= bit(register);
        }
    }

    /// Adds an operation, and returns its result.
    pub fn push(&mut self, kind: OpKind, size: u8, out: Register, a: Operand, b: Operand) -> Operand {
        self.ops.push(Op { kind, size, out, a, b });
        Operand::Register(out, size)
    }
}
