//! The headers of firmware's wrappers, which loading, patching and unpacking all read.

pub mod esp;
pub mod uf2;
pub mod uimage;

use crate::Endian;

/// The 32-bit number at an offset.
fn word(bytes: &[u8], offset: usize, endian: Endian) -> Option<u64> {
    Some(endian.number(bytes.get(offset..)?.get(..4)?))
}
