//! Patches firmware inside its wrapper, and makes the wrapper's checksums right again.

use program::firmware::{esp, uf2, uimage};
use program::{Error, Result};
use sha2::{Digest, Sha256};

/// What the last of the writes to an address puts there.
pub fn byte_for(writes: &[(u64, Vec<u8>)], address: u64) -> Option<u8> {
    writes.iter().rev().find_map(|(at, bytes)| bytes.get(address.checked_sub(*at)? as usize)).copied()
}

pub fn patched_uf2(file: &[u8], writes: &[(u64, Vec<u8>)]) -> Vec<u8> {
    let mut patched = file.to_vec();
    for block in uf2::Block::of_main_family(file) {
        for (address, byte) in (block.address..).zip(&mut patched[block.data]) {
            *byte = byte_for(writes, address).unwrap_or(*byte);
        }
    }
    patched
}

pub fn check_uimage(file: &[u8]) -> Result<()> {
    match uimage::Header::read(file) {
        Some(header) if header.compression == 0 => Ok(()),
        _ => {
            Err(Error::invalid("a compressed uImage cannot be patched")
                .hint("unpack it, and patch the result"))
        }
    }
}

pub fn seal_uimage(file: &mut [u8]) {
    let Some(size) = uimage::Header::read(file).map(|it| it.size as usize) else { return };
    let (header, rest) = file.split_at_mut(uimage::HEADER_BYTES);
    let of_data = crc32fast::hash(&rest[..size.min(rest.len())]);
    header[uimage::DATA_CRC_OFFSET..][..4].copy_from_slice(&of_data.to_be_bytes());
    header[uimage::HEADER_CRC_OFFSET..][..4].fill(0);
    let own = crc32fast::hash(header);
    header[uimage::HEADER_CRC_OFFSET..][..4].copy_from_slice(&own.to_be_bytes());
}

pub fn seal_esp(file: &mut [u8]) {
    let Some(header) = esp::Header::read(file) else { return };
    let checksum = header.checksum(file);
    let Some((sealed, rest)) = file.split_at_mut_checked(header.checksum_offset() + 1) else { return };
    sealed[header.checksum_offset()] = checksum;
    if let Some(digest) = rest.get_mut(..32).filter(|_| header.has_digest) {
        digest.copy_from_slice(&Sha256::digest(sealed));
    }
}
