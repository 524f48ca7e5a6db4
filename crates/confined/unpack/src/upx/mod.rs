//! Undoes UPX. Nothing depends on its section names or its magic, which are often changed.

mod compression;
mod elf;
mod filters;
mod pe;
mod tables;

use program::Result;

use crate::unsupported;

/// The compression method and the unpacked size, if the file has UPX's structures.
pub fn recognise(file: &[u8]) -> Option<(&'static str, u64)> {
    let (method, size) = pe::recognise(file).or_else(|| elf::recognise(file))?;
    Some((compression::name(method)?, size))
}

pub fn unpack(file: &[u8], limit: u64) -> Result<Vec<u8>> {
    let (_, size) = recognise(file).ok_or_else(|| unsupported("it does not have UPX's structures"))?;
    let limit = crate::within(size, limit).map(|_| limit)?;
    let unpacked = if file.starts_with(b"MZ") { pe::unpack(file, limit) } else { elf::unpack(file) };
    unpacked.ok_or_else(|| unsupported("its UPX data is damaged, or of a variant that is not supported"))
}
