//! Android's packed relocations. After the mark `APS2`, all is signed LEB128: a count, a first offset, and groups whose
//! members can share a step, a kind or an addend.

use gimli::{EndianSlice, LittleEndian, Reader};

const SHARES_INFO: i64 = 1;
const SHARES_STEP: i64 = 2;
const SHARES_ADDEND: i64 = 4;
const HAS_ADDEND: i64 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Relocation {
    pub offset: u64,
    pub info: u64,
    pub addend: i64,
}

/// `None` if the table is damaged, or has more than `most`.
pub fn read(table: &[u8], most: usize, mut each: impl FnMut(Relocation)) -> Option<()> {
    let mut reader = EndianSlice::new(table.strip_prefix(b"APS2")?, LittleEndian);
    let mut next = || reader.read_sleb128().ok();
    let mut left = usize::try_from(next()?).ok().filter(|count| *count <= most)?;
    let mut last = Relocation { offset: next()? as u64, ..Relocation::default() };
    while left > 0 {
        let (size, flags) = (usize::try_from(next()?).ok()?, next()?);
        left = left.checked_sub(size)?;
        let has = |flag: i64| flags & flag != 0;
        let step = if has(SHARES_STEP) { Some(next()?) } else { None };
        let info = if has(SHARES_INFO) { Some(next()?) } else { None };
        last.addend = match (has(HAS_ADDEND), has(SHARES_ADDEND)) {
            (true, true) => last.addend.wrapping_add(next()?),
            (true, false) => last.addend,
            (false, _) => 0,
        };
        for _ in 0..size {
            last.offset = last.offset.wrapping_add_signed(step.or_else(&mut next)?);
            last.info = info.or_else(&mut next)? as u64;
            if has(HAS_ADDEND) && !has(SHARES_ADDEND) {
                last.addend = last.addend.wrapping_add(next()?);
            }
            each(last);
        }
    }
    Some(())
}
