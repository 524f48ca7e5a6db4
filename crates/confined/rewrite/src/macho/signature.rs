//! An ad hoc code signature: a hash of each page, with no signer. Apple's ARM processors run nothing without one.

use program::{Endian, Result, Warning};
use sha2::{Digest, Sha256};
use unpack::headers::text;

use super::{Program, SIGNATURE};
use crate::buffer::{Buffer, align};

const PAGE_BITS: u64 = 12;
const HASH_SIZE: u64 = 32;
const DIRECTORY_HEADER_SIZE: u64 = 88;

/// The slots of a signature's parts.
const DIRECTORY: u64 = 0;
const ENTITLEMENTS: [u64; 2] = [5, 7];
const SIGNER: u64 = 0x1_0000;

fn parts(signature: &[u8]) -> Result<Vec<(u64, Buffer)>> {
    let whole = Buffer::new(signature.to_vec(), Endian::Big);
    let part = |index: u64| {
        let at = whole.get(16 + 8 * index, 4)?;
        let bytes = whole.slice(at, whole.get(at + 4, 4)?)?;
        Ok((whole.get(12 + 8 * index, 4)?, Buffer::new(bytes.to_vec(), Endian::Big)))
    };
    (0..whole.get(8, 4)?.min(32)).map(part).collect()
}

/// Keeps the identifier and the entitlements of the signature that was there.
pub fn sign(program: &mut Program) -> Result<Option<Warning>> {
    let mut old = Vec::new();
    let command = match program.command(SIGNATURE)? {
        Some(command) => {
            let (offset, size) = (program.file.get(command + 8, 4)?, program.file.get(command + 12, 4)?);
            old = parts(program.file.slice(offset, size)?).unwrap_or_default();
            program.file.bytes.truncate(offset as usize);
            command
        }
        None if program.header_room()? < 16 => return Ok(None),
        None => {
            let at = program.commands_end()?;
            program.add_command(at, &[SIGNATURE as u32, 16, 0, 0].map(u32::to_le_bytes).concat())?;
            at
        }
    };
    let directory = old.iter().find(|it| it.0 == DIRECTORY).map(|it| &it.1);
    let identifier = directory.and_then(|it| text(&it.bytes, it.get(20, 4).ok()?)).unwrap_or(b"patched");
    let kept = Vec::from_iter(old.iter().filter(|it| ENTITLEMENTS.contains(&it.0)));
    let special = kept.iter().map(|it| it.0).max().unwrap_or(0);

    // The header is among the hashed pages, so it has to know the signature's size first.
    let limit = program.file.append(16, &[]);
    let pages = limit.div_ceil(1 << PAGE_BITS);
    let hashes = align(DIRECTORY_HEADER_SIZE + identifier.len() as u64 + 1, 16) + special * HASH_SIZE;
    let directory_size = hashes + pages * HASH_SIZE;
    let first = align(20 + 8 * kept.len() as u64, 8);
    let size = first + directory_size + kept.iter().map(|it| it.1.end()).sum::<u64>();
    program.file.set(command + 8, 8, size << 32 | limit)?;
    program.resize_last(limit + size)?;

    let mut signature = Buffer::new(Vec::new(), Endian::Big);
    signature.push_all(4, &[0xfade_0cc0, size, 1 + kept.len() as u64, DIRECTORY, first]);
    let mut next = first + directory_size;
    for (slot, part) in &kept {
        signature.push_all(4, &[*slot, next]);
        next += part.end();
    }
    signature.append(8, &[]);
    let (code, is_executable) = (program.segment("__TEXT")?, program.file.get(12, 4)? == 2);
    let (version, ad_hoc, sha256) = (0x2_0400, 2, 2);
    let mut directory = Buffer::new(Vec::new(), Endian::Big);
    directory.push_all(4, &[0xfade_0c02, directory_size, version, ad_hoc, hashes, DIRECTORY_HEADER_SIZE]);
    directory.push_all(4, &[special, pages, limit]);
    directory.push_all(1, &[HASH_SIZE, sha256, 0, PAGE_BITS]);
    directory.push_all(4, &[0; 6]);
    directory.push_all(
        8,
        &[program.file.get(code + 40, 8)?, program.file.get(code + 48, 8)?, is_executable.into()],
    );
    directory.append(1, &[identifier, b"\0"].concat());
    directory.append(16, &[]);
    for slot in (1..=special).rev() {
        let hash = kept.iter().find(|it| it.0 == slot).map(|it| Sha256::digest(&it.1.bytes));
        directory.append(1, &hash.unwrap_or_default());
    }
    directory.bytes.extend(program.file.bytes.chunks(1 << PAGE_BITS).flat_map(Sha256::digest));
    signature.append(1, &directory.bytes);
    signature.bytes.extend(kept.iter().flat_map(|it| &it.1.bytes));
    program.file.append(1, &signature.bytes);

    let had_signer = old.iter().any(|it| it.0 == SIGNER && it.1.end() > 8);
    Ok(had_signer
        .then(|| Warning::new("the file's signature was no longer valid, and an ad hoc one has replaced it")))
}
