//! The p-code operations that are no branches, simplified as they are translated.

use ghidra::lifter::{Space, Step};

use super::builder::{Builder, Built};
use crate::float;
use crate::operation::{Code, Operation, Wide, pcode};
use crate::slots::{Slot, WIDE_INPUTS, WIDE_OUTPUT, ZERO, mask};

/// Those that are one of ours when no operand has more than eight bytes.
const NARROW: &[(u8, Code)] = &[
    (pcode::ADD, Code::Add),
    (pcode::SUB, Code::Subtract),
    (pcode::MULT, Code::Multiply),
    (pcode::LEFT, Code::Left),
    (pcode::RIGHT, Code::Right),
    (pcode::SRIGHT, Code::SignedRight),
    (pcode::EQUAL, Code::Equal),
    (pcode::NOT_EQUAL, Code::NotEqual),
    (pcode::LESS, Code::Less),
    (pcode::LESS_EQUAL, Code::LessOrEqual),
    (pcode::SLESS, Code::SignedLess),
    (pcode::SLESS_EQUAL, Code::SignedLessOrEqual),
    (pcode::CARRY, Code::Carry),
    (pcode::SCARRY, Code::SignedCarry),
    (pcode::SBORROW, Code::SignedBorrow),
    (pcode::POPCOUNT, Code::CountOnes),
    (pcode::LZCOUNT, Code::LeadingZeros),
];

impl Builder<'_> {
    pub fn step(&mut self, step: &Step) -> Built<()> {
        let (size, first) = (step.output.size, step.inputs.first()?);
        let values = match step.code {
            pcode::CALLOTHER => return self.user_defined(step),
            pcode::LOAD | pcode::STORE if first.space != Space::Memory => return self.indexed_register(step),
            pcode::LOAD => {
                let address = self.scalar(&step.inputs[1])?;
                self.load(address, size)?
            }
            pcode::STORE => {
                let (address, values) = (self.scalar(&step.inputs[1])?, self.read(&step.inputs[2])?);
                return self.store(address, step.inputs[2].size, &values);
            }
            code => {
                let (a, b) =
                    (self.read(first)?, step.inputs.get(1).map_or(Some(Vec::new()), |it| self.read(it))?);
                self.compute(code, (&a, first.size), (&b, step.inputs.get(1).map_or(0, |it| it.size)), size)?
            }
        };
        self.write(&step.output, &values)
    }

    /// Each input comes with its size.
    pub fn compute(
        &mut self,
        code: u8,
        (a, a_size): (&[Slot], u32),
        (b, b_size): (&[Slot], u32),
        size: u32,
    ) -> Built<Vec<Slot>> {
        let (x, y, above) = (a[0], *b.first().unwrap_or(&ZERO), 64 - 8 * a_size.min(8) as u8);
        let limb_mask = |index: usize| mask(size - 8 * index as u32);
        let whole_bytes = self
            .slots
            .value_of_constant(y)
            .filter(|it| it % 8 == 0 && *it < 8 * u64::from(size))
            .map(|it| it as i32 / 8);
        let one = match code {
            pcode::COPY | pcode::ZEXT => return Some(a.into()),
            pcode::SUBPIECE => return self.bytes_from(a, self.slots.value_of_constant(y)? as i32, size),
            pcode::RIGHT
                if size > 8
                    && let Some(count) = whole_bytes =>
            {
                return self.bytes_from(a, count, size);
            }
            pcode::LEFT
                if size > 8
                    && let Some(count) = whole_bytes =>
            {
                return self.bytes_from(a, -count, size);
            }
            pcode::PIECE => {
                let high = self.bytes_from(a, -(b_size as i32), size)?;
                return self.each(Code::Or, &high, b);
            }
            pcode::AND | pcode::BOOL_AND => return self.each(Code::And, a, b),
            pcode::OR | pcode::BOOL_OR => return self.each(Code::Or, a, b),
            pcode::XOR | pcode::BOOL_XOR => return self.each(Code::Xor, a, b),
            pcode::NOT | pcode::BOOL_NOT => {
                let ones = (0..a.len())
                    .map(|index| self.constant(if code == pcode::NOT { limb_mask(index) } else { 1 }))
                    .collect::<Built<Vec<_>>>()?;
                return self.each(Code::Xor, a, &ones);
            }
            pcode::SEXT => {
                let (top, above, all) = (a.len() - 1, (64 - 8 * a_size % 64) as u8 % 64, self.constant(63)?);
                let limb = |index: usize| match index.cmp(&top) {
                    std::cmp::Ordering::Less => Some(a[index]),
                    std::cmp::Ordering::Equal => {
                        self.pure(Code::SignExtend, a[top], ZERO, above, limb_mask(index))
                    }
                    std::cmp::Ordering::Greater => {
                        self.pure(Code::SignedRight, a[top], all, above, limb_mask(index))
                    }
                };
                return (0..size.div_ceil(8) as usize).map(limb).collect();
            }
            pcode::FLOAT_EQUAL..=pcode::ROUND | pcode::TRUNC_SIGNED.. => {
                return self.floating(code, (a, a_size), b, size);
            }
            _ if a_size.max(b_size).max(size) > 8 => return self.wide(code, &[a, b], a_size, size),
            pcode::NEGATE => self.pure(Code::Subtract, ZERO, x, 0, mask(size))?,
            pcode::DIV..=pcode::SREM => {
                let wide = Wide::new(code, a_size, size);
                self.define(Operation::new(Code::Divide, x, y, wide.pack()), mask(size))?
            }
            _ => self.pure(NARROW.iter().find(|it| it.0 == code)?.1, x, y, above, mask(size))?,
        };
        Some(vec![one])
    }

    fn floating(&mut self, code: u8, (a, a_size): (&[Slot], u32), b: &[Slot], size: u32) -> Built<Vec<Slot>> {
        let (is_float_in, is_float_out) = (
            code != pcode::INT_TO_FLOAT,
            [pcode::INT_TO_FLOAT, pcode::FLOAT_TO_FLOAT, pcode::ROUND_BY_MODE].contains(&code),
        );
        ((!is_float_in || float::is_size(a_size)) && (!is_float_out || float::is_size(size))).then_some(())?;
        let (x, y, sign) = (a[0], *b.first().unwrap_or(&ZERO), 1 << ((8 * a_size - 1) % 64));
        let negated = |builder: &mut Self, value| {
            builder.constant(sign).and_then(|sign| builder.pure(Code::Xor, value, sign, 0, mask(size)))
        };
        let result = match code {
            pcode::FLOAT_TO_FLOAT if a_size == size => return Some(a.into()),
            pcode::TRUNC | pcode::ROUND => return self.rounding(code, (a, a_size), size),
            _ if ![4, 8].contains(&a_size) || code > pcode::FLOAT_SQRT => {
                return self.wide(code, &[a, b], a_size, size);
            }
            pcode::FLOAT_NEG => {
                let result = negated(self, x)?;
                self.products
                    .extend(self.products.get(&x).map(|(a, b, is_negated)| (result, (*a, *b, !is_negated))));
                result
            }
            pcode::FLOAT_ABS => {
                self.constant(sign - 1).and_then(|rest| self.pure(Code::And, x, rest, 0, mask(size)))?
            }
            pcode::FLOAT_ADD | pcode::FLOAT_SUB
                if let Some((left, right, is_negated)) =
                    self.products.get(&y).or(self.products.get(&x)).copied() =>
            {
                let (is_second, is_difference) = (self.products.contains_key(&y), code == pcode::FLOAT_SUB);
                let left =
                    if is_negated != (is_second && is_difference) { negated(self, left)? } else { left };
                let other = if is_second {
                    x
                } else if is_difference {
                    negated(self, y)?
                } else {
                    y
                };
                return self.wide(pcode::FUSED, &[&[left], &[right], &[other]], a_size, size);
            }
            _ => self.pure(if a_size == 8 { Code::Double } else { Code::Single }, x, y, code, mask(size))?,
        };
        if code == pcode::FLOAT_MULT && self.fuses() {
            self.products.insert(result, (x, y, false));
        }
        Some(vec![result])
    }

    pub fn wide(&mut self, code: u8, inputs: &[&[Slot]], input_size: u32, size: u32) -> Built<Vec<Slot>> {
        (size <= 16).then(|| self.widely(Wide::new(code, input_size, size), inputs))?
    }

    pub fn widely(&mut self, wide: Wide, inputs: &[&[Slot]]) -> Built<Vec<Slot>> {
        let size = u32::from(wide.output_size);
        (inputs.iter().all(|it| it.len() <= 2) && (1..=16).contains(&size)).then_some(())?;
        let limbs =
            inputs.iter().filter(|it| !it.is_empty()).flat_map(|it| [it[0], *it.get(1).unwrap_or(&ZERO)]);
        for (value, out) in limbs.zip(WIDE_INPUTS..) {
            self.push(Operation { out, ..Operation::new(Code::Copy, value, ZERO, 0) });
        }
        self.push(Operation::new(Code::Wide, ZERO, ZERO, wide.pack()));
        (0..size.div_ceil(8))
            .map(|limb| {
                self.define(
                    Operation::new(Code::Copy, WIDE_OUTPUT + limb as Slot, ZERO, 0),
                    mask(size - 8 * limb),
                )
            })
            .collect()
    }

    fn each(&mut self, code: Code, a: &[Slot], b: &[Slot]) -> Built<Vec<Slot>> {
        a.iter()
            .zip(b.iter().chain(std::iter::repeat(&ZERO)))
            .map(|(a, b)| self.pure(code, *a, *b, 0, u64::MAX))
            .collect()
    }

    /// `size` bytes of a value from the byte `first` on. What lies outside the value is zero.
    fn bytes_from(&mut self, value: &[Slot], first: i32, size: u32) -> Built<Vec<Slot>> {
        let limb = |low: u32| {
            let (start, own) = (first + low as i32, (size - low).min(8));
            let (index, skipped) = (start.div_euclid(8), start.rem_euclid(8) as u32);
            let at = |index: i32| {
                usize::try_from(index).ok().and_then(|it| value.get(it)).copied().unwrap_or(ZERO)
            };
            let lower = self.extract(at(index), 8 * skipped, own.min(8 - skipped))?;
            match (own + skipped).saturating_sub(8) {
                0 => Some(lower),
                rest => self
                    .extract(at(index + 1), 0, rest)
                    .and_then(|upper| self.insert(lower, upper, 64 - 8 * skipped, rest)),
            }
        };
        (0..size).step_by(8).map(limb).collect()
    }

    /// `shift` is in bits, and `size` in bytes.
    pub fn extract(&mut self, value: Slot, shift: u32, size: u32) -> Built<Slot> {
        let field = mask(size) << shift;
        match self.definition(value).filter(|it| it.code == Code::Insert) {
            Some(it) if it.number & field == 0 => self.extract(it.a, shift, size),
            Some(it) if it.number & field == field => self.extract(it.b, shift - u32::from(it.shift), size),
            _ => self
                .constant(shift.into())
                .and_then(|shift| self.pure(Code::Right, value, shift, 0, mask(size))),
        }
    }

    pub fn insert(&mut self, whole: Slot, part: Slot, shift: u32, size: u32) -> Built<Slot> {
        let field = mask(size) << shift;
        if shift == 0 && self.bits(whole) & !field == 0 {
            return Some(part);
        }
        self.pure(Code::Insert, whole, part, shift as u8, field)
    }

    /// Leaves the operation out if its result is known.
    pub fn pure(&mut self, code: Code, a: Slot, b: Slot, shift: u8, number: u64) -> Built<Slot> {
        let operation = Operation { shift, ..Operation::new(code, a, b, number) };
        let ([x, y], [a_bits, b_bits]) =
            ([a, b].map(|it| self.slots.value_of_constant(it)), [a, b].map(|it| self.bits(it)));
        let bits = match (code, x, y) {
            (_, Some(x), Some(y)) => return self.constant(operation.compute(x, y)),
            (Code::Add | Code::Multiply | Code::And | Code::Or | Code::Xor, Some(_), _) => {
                return self.pure(code, b, a, shift, number);
            }
            (Code::Add | Code::Subtract | Code::Or | Code::Xor | Code::Left | Code::Right, _, Some(0))
            | (Code::Multiply, _, Some(1))
                if a_bits & !number == 0 =>
            {
                return Some(a);
            }
            (Code::And, _, Some(y)) if a_bits & !y == 0 => return Some(a),
            (Code::And | Code::Or, ..) if a == b => return Some(a),
            (Code::NotEqual, _, Some(0)) | (Code::Equal, _, Some(1)) if a_bits <= 1 => return Some(a),
            (Code::Equal, _, Some(0)) | (Code::NotEqual, _, Some(1)) if a_bits <= 1 => {
                return self.constant(1).and_then(|one| self.pure(Code::Xor, a, one, 0, 1));
            }
            (Code::SignExtend, ..) if (a_bits << shift) >> 63 == 0 || shift == 0 => return Some(a),
            (Code::Xor | Code::Subtract, ..) if a == b => 0,
            (Code::Multiply, _, Some(0)) => 0,
            (Code::Subtract, _, Some(y)) => {
                return self
                    .constant(y.wrapping_neg() & number)
                    .and_then(|y| self.pure(Code::Add, a, y, 0, number));
            }
            (Code::And, ..) => a_bits & b_bits,
            (Code::Or | Code::Xor, ..) => a_bits | b_bits,
            (Code::Left | Code::Right, _, Some(y)) => operation.compute(a_bits, y),
            (Code::Insert, ..) => operation.compute(a_bits, b_bits),
            _ if (Code::Equal..=Code::SignedBorrow).contains(&code) => 1,
            _ => number,
        };
        if bits == 0 { Some(ZERO) } else { self.define(operation, bits) }
    }
}
