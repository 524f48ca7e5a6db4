//! UF2: firmware in blocks of 512 bytes, as it is copied to a board that shows itself as a drive.

use program::firmware::uf2::{BLOCK_BYTES, Block};
use program::{Address, Arch, Format, OpenOptions, Result, Warning};

use super::Joined;
use crate::builder::Builder;

/// Families of chips whose firmware does not start with a Cortex-M's vector table.
const FAMILIES: &[(u32, Arch)] = &[
    // The RP2040, and the RP2350 in each of its modes.
    (0xe48b_ff56, Arch::Arm),
    (0xe48b_ff59, Arch::Arm),
    (0xe48b_ff5a, Arch::RiscV32),
    (0xe48b_ff5b, Arch::Arm),
];

pub fn load<'a>(bytes: &'a [u8], options: &OpenOptions) -> Result<Builder<'a>> {
    let blocks = Block::of_main_family(bytes);
    let pieces = blocks.iter().map(|it| (Address(it.address), bytes[it.data.clone()].to_vec()));
    let family = blocks.first().and_then(|it| it.family);
    let arch = FAMILIES.iter().find(|row| Some(row.0) == family).map(|row| row.1);
    let mut builder = Joined::new(pieces.collect()).load((bytes, Format::Uf2), arch, None, options)?;
    let others = bytes.len().div_ceil(BLOCK_BYTES) - blocks.len();
    if others > 0 {
        builder.warn(Warning::new(format!(
            "{others} blocks are left out: they are damaged, or not for this chip's flash"
        )));
    }
    Ok(builder)
}
