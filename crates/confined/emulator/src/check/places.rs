//! Puts values where a calling convention has them, and takes them from there.

use program::Arch;
use program::calling::Place;

use super::code::Passed;
use super::value::Kind;
use crate::machine::Machine;
use crate::{Flow, float};

impl Passed {
    /// Where the processor may widen a float, it goes by way of a double.
    fn is_converted(&self) -> bool {
        matches!(&self.location[..], [(Place::Register(name), size)] if self.scalar.is_float && (*size == 10 || name.starts_with('f')))
    }

    /// Whether the two are the same value. One NaN is as good as another.
    pub fn agree(&self, a: u128, b: u128) -> bool {
        let as_double = |bits, size| f64::from_bits(float::convert(bits, size, 8) as u64);
        match self.kind {
            Kind::Float(size) if a != b => {
                let (a, b) = (as_double(a, size), as_double(b, size));
                (a.is_nan() && b.is_nan()) || (size > 8 && a.to_bits() == b.to_bits())
            }
            _ => a == b,
        }
    }
}

impl Machine<'_> {
    pub(super) fn take(&mut self, passed: &Passed) -> Flow<u128> {
        if passed.is_converted() {
            return Ok(float::convert(
                self.fetch(&passed.location, passed.scalar)?.into(),
                8,
                passed.scalar.size,
            ));
        }
        let (mut bits, mut done) = (0, 0);
        for part in &passed.location {
            let own = self.fetch(&vec![part.clone()], program::calling::Scalar::integer(part.1))?;
            (bits, done) = (bits | u128::from(own).unbounded_shl(8 * done), done + u32::from(part.1));
        }
        Ok(bits & passed.kind.mask())
    }

    /// A narrow value is extended as the processor does that.
    pub(super) fn give(&mut self, passed: &Passed, bits: u128) -> Flow<()> {
        if passed.is_converted() {
            return self.deliver(
                &passed.location,
                passed.scalar,
                float::convert(bits, passed.scalar.size, 8) as u64,
            );
        }
        let extended = passed.kind.integer().wrap(bits as i128) as u128;
        let mut bits = match self.arch {
            _ if passed.kind.size() > 4 => bits,
            Arch::X86_64 | Arch::AArch64 => extended & 0xffff_ffff,
            Arch::RiscV64 | Arch::Mips64 | Arch::Mips64el | Arch::LoongArch64 => extended as i32 as u128,
            _ => extended,
        };
        for part in &passed.location {
            self.deliver(&vec![part.clone()], program::calling::Scalar::integer(part.1), bits as u64)?;
            bits >>= 8 * part.1;
        }
        Ok(())
    }
}
