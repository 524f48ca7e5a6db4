//! Writes a number as the named constants that it is made of.

use std::cmp::Reverse;

use crate::Constant;

/// Each gives the address of `errno`, in some C library.
pub const ERRNO_FUNCTIONS: &[&str] = &["__errno_location", "__errno", "__error", "_errno"];

/// The names to join with `|`, and last any bits that have none. Empty if no name fits.
pub fn spell(constants: &[Constant], number: u64) -> Vec<String> {
    // The tables have 32 bits, which a negative number extends.
    if let Some(own) = constants.iter().find(|it| it.mask == u64::MAX && it.value == number) {
        return vec![own.name.clone()];
    }
    let number = if number >> 31 == u64::MAX >> 31 { number & u64::from(u32::MAX) } else { number };
    let mut fitting: Vec<_> =
        constants.iter().filter(|it| number & it.mask == it.value && number >> 32 == 0).collect();
    fitting.sort_by_key(|constant| Reverse(constant.mask.count_ones()));
    let mut named = 0;
    fitting.retain(|constant| {
        let adds_bits = constant.mask & !named != 0;
        named |= constant.mask;
        adds_bits
    });
    fitting.sort_by_key(|constant| constant.mask.trailing_zeros());
    let rest = Some(number & !named).filter(|rest| *rest != 0 && !fitting.is_empty());
    fitting
        .iter()
        .map(|constant| constant.name.clone())
        .chain(rest.map(|rest| format!("{rest:#x}")))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn choices_flags_and_combinations_are_named() {
        let table = [
            ("READ", 3, 0),
            ("WRITE", 3, 1),
            ("NEW", 8, 8),
            ("SYNC", 16, 16),
            ("SAFE", 24, 24),
            ("HERE", 0xffff_ffff, 0xffff_ff9c),
        ];
        let constants: Vec<_> =
            table.map(|(name, mask, value)| Constant { name: name.into(), mask, value }).into();
        for (number, names) in
            [(0, "READ"), (9, "WRITE|NEW"), (0x118, "READ|SAFE|0x100"), (-100_i64 as u64, "HERE"), (2, "")]
        {
            assert_eq!(spell(&constants, number).join("|"), names);
        }
    }
}
