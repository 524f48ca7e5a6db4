//! Floating point of every size, bit for bit, in software.

use rustc_apfloat::ieee::{Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round};

use crate::operation::{Wide, pcode};

/// As x87's control word numbers them, and one more.
const MODES: [Round; 5] = [
    Round::NearestTiesToEven,
    Round::TowardNegative,
    Round::TowardPositive,
    Round::TowardZero,
    Round::NearestTiesToAway,
];

pub fn is_size(size: u32) -> bool {
    [2, 4, 8, 10, 16].contains(&size)
}

macro_rules! by_size {
    ($size:expr, $type:ident => $body:expr) => {
        match $size {
            2 => by_size!(Half, $type, $body),
            4 => by_size!(Single, $type, $body),
            8 => by_size!(Double, $type, $body),
            10 => by_size!(X87DoubleExtended, $type, $body),
            _ => by_size!(Quad, $type, $body),
        }
    };
    ($real:ty, $type:ident, $body:expr) => {{
        type $type = $real;
        $body
    }};
}

pub fn from_integer(value: i128, size: u8) -> u128 {
    by_size!(size, F => F::from_i128(value).value.to_bits())
}

/// The widest format holds every other's values exactly.
pub fn convert(bits: u128, from: u8, to: u8) -> u128 {
    let exact: Quad = by_size!(from, F => F::from_bits(bits).convert(&mut false).value);
    by_size!(to, F => FloatConvert::<F>::convert(exact, &mut false).value.to_bits())
}

pub fn compute(wide: Wide, inputs: [u128; 3]) -> u128 {
    match wide.code {
        pcode::FLOAT_TO_FLOAT => convert(inputs[0], wide.input_size, wide.output_size),
        _ => by_size!(wide.input_size, F => compute_in::<F>(wide, inputs)),
    }
}

fn compute_in<F: Float>(wide: Wide, [a, b, c]: [u128; 3]) -> u128 {
    let (x, y, width) = (F::from_bits(a), F::from_bits(b), 8 * usize::from(wide.output_size));
    let rounded =
        |mode| convert(x.round_to_integral(mode).value.to_bits(), wide.input_size, wide.output_size);
    match wide.code {
        pcode::FLOAT_EQUAL => (x == y).into(),
        pcode::FLOAT_NOT_EQUAL => (x != y).into(),
        pcode::FLOAT_LESS => (x < y).into(),
        pcode::FLOAT_LESS_EQUAL => (x <= y).into(),
        pcode::FLOAT_NAN => x.is_nan().into(),
        pcode::FLOAT_ADD => (x + y).value.to_bits(),
        pcode::FLOAT_SUB => (x - y).value.to_bits(),
        pcode::FLOAT_MULT => (x * y).value.to_bits(),
        pcode::FLOAT_DIV => (x / y).value.to_bits(),
        pcode::FUSED => x.mul_add(y, F::from_bits(c)).value.to_bits(),
        pcode::FLOAT_NEG => (-x).to_bits(),
        pcode::FLOAT_ABS => x.abs().to_bits(),
        pcode::FLOAT_SQRT => square_root(x).to_bits(),
        pcode::CEIL => rounded(Round::TowardPositive),
        pcode::FLOOR => rounded(Round::TowardNegative),
        pcode::ROUND_BY_MODE => rounded(MODES[b as usize % MODES.len()]),
        pcode::TRUNC_SIGNED => x.to_i128(width).value as u128,
        pcode::TRUNC_UNSIGNED if x.is_negative() => 0,
        pcode::TRUNC_UNSIGNED => x.to_u128(width).value,
        // x86 has one result for all that does not fit.
        _ => Some(x.to_i128(width))
            .filter(|it| !it.status.contains(rustc_apfloat::Status::INVALID_OP))
            .map_or(1 << (width - 1), |it| it.value as u128),
    }
}

/// One bit at a time. The remainder then says whether the result is exact, which is all that rounding needs.
fn square_root<F: Float>(x: F) -> F {
    if !x.is_finite_non_zero() || x.is_negative() {
        return if x.is_negative() && !x.is_zero() { F::NAN } else { x };
    }
    let (precision, half) = (F::PRECISION as i32, x.ilogb().div_euclid(2));
    let pairs = (precision + 1) / 2 + 1;
    let digits = x.scalbn(2 * (pairs - 1 - half)).to_u128(128).value;
    let (mut root, mut rest) = (0_u128, 0_u128);
    for index in 0..precision + 2 {
        rest = rest << 2 | if index < pairs { digits >> (2 * (pairs - 1 - index)) & 3 } else { 0 };
        let fits = rest > root << 2;
        rest -= if fits { root << 2 | 1 } else { 0 };
        root = root << 1 | u128::from(fits);
    }
    F::from_u128(root << 1 | u128::from(rest != 0)).value.scalbn(half - precision - 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn square_roots_agree_with_the_hardware() {
        let mut random = fastrand::Rng::with_seed(1);
        for bits in (0..2000).map(|_| random.u64(..0x7ff0 << 48)).chain([0, 1, 4.0_f64.to_bits()]) {
            assert_eq!(
                square_root(Double::from_bits(bits.into())).to_bits(),
                f64::from_bits(bits).sqrt().to_bits().into(),
                "{bits:#x}"
            );
        }
    }
}
