//! What p-code is translated into, and the meaning of the operations that only compute.

use crate::slots::{Slot, ZERO};

/// Those up to `Wide` compute `out` from `a` and `b`, and nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    Copy,
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    Left,
    Right,
    SignedRight,
    SignExtend,
    /// `b`, moved left by `shift`, replaces the bits of `a` that `number` has.
    Insert,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    SignedLess,
    SignedLessOrEqual,
    Carry,
    SignedCarry,
    SignedBorrow,
    CountOnes,
    LeadingZeros,
    /// On doubles and on singles, with p-code's number for the operation in `shift`.
    Double,
    Single,

    /// Any other computation, between the slots that are set aside for it. `number` describes it.
    Wide,
    /// On up to eight bytes. `number` describes it as for `Wide`.
    Divide,
    /// At `a + b`, cut to `number`. A store takes its value from `out`. `shift` says whether it is big-endian.
    Load1,
    Load2,
    Load4,
    Load8,
    Store1,
    Store2,
    Store4,
    Store8,

    /// Within a region. `number` has the index to go on from, and above that how many steps the jump adds.
    Jump,
    JumpIfEqual,
    JumpIfNotEqual,
    JumpIfLess,
    JumpIfNotLess,
    /// To the address in `a`. `number` is how many steps that adds.
    Leave,
    Call,
    /// As `Leave`, but only if translated code has been overwritten.
    LeaveIfStale,
    /// `number` is an index among the reasons.
    Stop,
    SaveWindow,
    RestoreWindow,
}

#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub code: Code,
    /// For a signed operation, how many bits are above its inputs.
    pub shift: u8,
    pub out: Slot,
    pub a: Slot,
    pub b: Slot,
    /// For most, the mask of the result.
    pub number: u64,
}

/// Ghidra's numbers for p-code's operations.
pub mod pcode {
    macro_rules! numbers {
        ($($name:ident $number:literal)*) => { $(pub const $name: u8 = $number;)* };
    }
    numbers!(COPY 1 LOAD 2 STORE 3 BRANCH 4 CBRANCH 5 BRANCHIND 6 CALL 7 CALLIND 8 CALLOTHER 9 RETURN 10);
    numbers!(EQUAL 11 NOT_EQUAL 12 SLESS 13 SLESS_EQUAL 14 LESS 15 LESS_EQUAL 16 ZEXT 17 SEXT 18 ADD 19 SUB 20);
    numbers!(CARRY 21 SCARRY 22 SBORROW 23 NEGATE 24 NOT 25 XOR 26 AND 27 OR 28 LEFT 29 RIGHT 30 SRIGHT 31 MULT 32);
    numbers!(DIV 33 SDIV 34 REM 35 SREM 36 BOOL_NOT 37 BOOL_XOR 38 BOOL_AND 39 BOOL_OR 40);
    numbers!(FLOAT_EQUAL 41 FLOAT_NOT_EQUAL 42 FLOAT_LESS 43 FLOAT_LESS_EQUAL 44 FLOAT_NAN 46 FLOAT_ADD 47);
    numbers!(FLOAT_DIV 48 FLOAT_MULT 49 FLOAT_SUB 50 FLOAT_NEG 51 FLOAT_ABS 52 FLOAT_SQRT 53 INT_TO_FLOAT 54);
    numbers!(FLOAT_TO_FLOAT 55 TRUNC 56 CEIL 57 FLOOR 58 ROUND 59 PIECE 62 SUBPIECE 63 POPCOUNT 72 LZCOUNT 73);
    // Ours: conversions to an integer that saturate; rounding by the mode in the second input; a * b + c; see `lanes`.
    numbers!(TRUNC_SIGNED 100 TRUNC_UNSIGNED 101 ROUND_BY_MODE 102 FUSED 103 LANES 104);
}

macro_rules! float {
    ($type:ty, $code:expr, $a:expr, $b:expr) => {{
        let (a, b) = (<$type>::from_bits($a as _), <$type>::from_bits($b as _));
        match $code {
            pcode::FLOAT_ADD => (a + b).to_bits().into(),
            pcode::FLOAT_SUB => (a - b).to_bits().into(),
            pcode::FLOAT_MULT => (a * b).to_bits().into(),
            pcode::FLOAT_DIV => (a / b).to_bits().into(),
            pcode::FLOAT_SQRT => a.sqrt().to_bits().into(),
            pcode::FLOAT_EQUAL => (a == b).into(),
            pcode::FLOAT_NOT_EQUAL => (a != b).into(),
            pcode::FLOAT_LESS => (a < b).into(),
            pcode::FLOAT_LESS_EQUAL => (a <= b).into(),
            _ => a.is_nan().into(),
        }
    }};
}

impl Operation {
    pub fn new(code: Code, a: Slot, b: Slot, number: u64) -> Self {
        Self { code, shift: 0, out: ZERO, a, b, number }
    }

    pub fn is_pure(&self) -> bool {
        self.code < Code::Wide
    }

    /// Whether `out` gets a value.
    pub fn defines(&self) -> bool {
        self.code != Code::Wide && self.code < Code::Store1
    }

    pub fn inputs(&mut self) -> impl Iterator<Item = &mut Slot> {
        let is_store = (Code::Store1..Code::Jump).contains(&self.code);
        [&mut self.a, &mut self.b].into_iter().chain(is_store.then_some(&mut self.out))
    }

    #[inline(always)]
    pub fn compute(&self, a: u64, b: u64) -> u64 {
        let signed = |value: u64| (value << self.shift) as i64;
        match self.code {
            Code::Add => a.wrapping_add(b) & self.number,
            Code::Subtract => a.wrapping_sub(b) & self.number,
            Code::Multiply => a.wrapping_mul(b) & self.number,
            Code::And => a & b,
            Code::Or => a | b,
            Code::Xor => a ^ b,
            Code::Left => a.unbounded_shl(b.min(64) as u32) & self.number,
            Code::Right => a.unbounded_shr(b.min(64) as u32) & self.number,
            Code::SignedRight => (signed(a) >> self.shift >> b.min(63)) as u64 & self.number,
            Code::SignExtend => (signed(a) >> self.shift) as u64 & self.number,
            Code::Insert => a & !self.number | b << self.shift & self.number,
            Code::Equal => (a == b).into(),
            Code::NotEqual => (a != b).into(),
            Code::Less => (a < b).into(),
            Code::LessOrEqual => (a <= b).into(),
            Code::SignedLess => (signed(a) < signed(b)).into(),
            Code::SignedLessOrEqual => (signed(a) <= signed(b)).into(),
            Code::Carry => (a << self.shift).overflowing_add(b << self.shift).1.into(),
            Code::SignedCarry => signed(a).overflowing_add(signed(b)).1.into(),
            Code::SignedBorrow => signed(a).overflowing_sub(signed(b)).1.into(),
            Code::CountOnes => a.count_ones().into(),
            Code::LeadingZeros => (a.leading_zeros() - u32::from(self.shift)).into(),
            Code::Double => float!(f64, self.shift, a, b),
            Code::Single => float!(f32, self.shift, a, b),
            _ => a,
        }
    }
}

/// An operation on up to sixteen bytes, or one that is rare.
#[derive(Clone, Copy)]
pub struct Wide {
    pub code: u8,
    pub input_size: u8,
    pub output_size: u8,
    /// For `LANES`: which operation, and the size of a lane.
    pub kind: u8,
    pub lane: u8,
}

impl Wide {
    pub fn new(code: u8, input_size: u32, output_size: u32) -> Self {
        Self { code, input_size: input_size as u8, output_size: output_size as u8, kind: 0, lane: 0 }
    }

    pub fn pack(self) -> u64 {
        u64::from_le_bytes([self.code, self.input_size, self.output_size, self.kind, self.lane, 0, 0, 0])
    }

    pub fn unpack(number: u64) -> Self {
        let [code, input_size, output_size, kind, lane, ..] = number.to_le_bytes();
        Self { code, input_size, output_size, kind, lane }
    }

    /// `None` for a division by zero.
    pub fn compute(self, [a, b, c]: [u128; 3]) -> Option<u128> {
        let above = 128 - 8 * u32::from(self.input_size);
        let (signed, count) = (|value: u128| (value << above) as i128 >> above, b.min(128) as u32);
        let result = match self.code {
            pcode::EQUAL => (a == b).into(),
            pcode::NOT_EQUAL => (a != b).into(),
            pcode::LESS => (a < b).into(),
            pcode::LESS_EQUAL => (a <= b).into(),
            pcode::SLESS => (signed(a) < signed(b)).into(),
            pcode::SLESS_EQUAL => (signed(a) <= signed(b)).into(),
            pcode::ADD => a.wrapping_add(b),
            pcode::SUB => a.wrapping_sub(b),
            pcode::NEGATE => a.wrapping_neg(),
            pcode::CARRY => (a << above).overflowing_add(b << above).1.into(),
            pcode::SCARRY => (signed(a) << above).overflowing_add(signed(b) << above).1.into(),
            pcode::SBORROW => (signed(a) << above).overflowing_sub(signed(b) << above).1.into(),
            pcode::LEFT => a.unbounded_shl(count),
            pcode::RIGHT => a.unbounded_shr(count),
            pcode::SRIGHT => signed(a).unbounded_shr(count) as u128,
            pcode::MULT => a.wrapping_mul(b),
            pcode::DIV => a.checked_div(b)?,
            pcode::REM => a.checked_rem(b)?,
            pcode::SDIV => (b != 0).then(|| signed(a).wrapping_div(signed(b)))? as u128,
            pcode::SREM => (b != 0).then(|| signed(a).wrapping_rem(signed(b)))? as u128,
            pcode::POPCOUNT => a.count_ones().into(),
            pcode::LZCOUNT => (a.leading_zeros() - above).into(),
            pcode::LANES => crate::lanes::compute(self, [a, b, c]),
            pcode::INT_TO_FLOAT => crate::float::from_integer(signed(a), self.output_size),
            _ => crate::float::compute(self, [a, b, c]),
        };
        Some(result & u128::MAX >> (128 - 8 * u32::from(self.output_size)))
    }
}
