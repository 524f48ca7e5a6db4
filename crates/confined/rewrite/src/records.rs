//! Changes the digits of the records in Intel HEX or in S-records, and leaves the rest of its text as it was saved.

use program::{Endian, Format};

use crate::firmware::byte_for;

pub fn patched(file: &[u8], format: Format, writes: &[(u64, Vec<u8>)]) -> Vec<u8> {
    let (first, step) = match file {
        [0xff, 0xfe, ..] => (2, 2),
        [0xfe, 0xff, ..] => (3, 2),
        _ => (0, 1),
    };
    let mut text = Vec::from_iter(file.iter().skip(first).step_by(step).copied());
    let mut upper = 0;
    let is_intel = format == Format::IntelHex;
    for line in
        text.split_mut(|it| if is_intel { *it == b':' } else { it.eq_ignore_ascii_case(&b'S') }).skip(1)
    {
        // An S-record has its kind in a digit of its own.
        let Some((kind, line)) = line.split_at_mut_checked(usize::from(!is_intel)) else { continue };
        let digit = |it: u8| char::from(it).to_digit(16);
        let bytes =
            line.chunks_exact(2).map_while(|pair| Some((digit(pair[0])? << 4 | digit(pair[1])?) as u8));
        let mut record = Vec::from_iter(bytes);
        let before = record.clone();
        let half = |high: u8, low: u8| u64::from(u16::from_be_bytes([high, low]));
        let overwrite = |start: u64, data: &mut [u8], checksum: &mut u8| {
            for (address, byte) in (start..).zip(data) {
                let new = byte_for(writes, address).unwrap_or(*byte);
                *checksum = checksum.wrapping_add(*byte).wrapping_sub(new);
                *byte = new;
            }
        };
        match (&*kind, &mut record[..]) {
            ([kind @ b'1'..=b'3'], [_, rest @ .., checksum]) => {
                if let Some((address, data)) = rest.split_at_mut_checked(usize::from(kind - b'0') + 1) {
                    overwrite(Endian::Big.number(address), data, checksum);
                }
            }
            ([], [_, high, low, 0, data @ .., checksum]) => {
                overwrite(upper + half(*high, *low), data, checksum)
            }
            ([], [_, _, _, 1, ..]) => upper = 0,
            ([], [_, _, _, 2, high, low, _]) => upper = half(*high, *low) << 4,
            ([], [_, _, _, 4, high, low, _]) => upper = half(*high, *low) << 16,
            _ => {}
        }
        for (index, byte) in record.iter().enumerate().filter(|(index, byte)| before[*index] != **byte) {
            line[2 * index..][..2].copy_from_slice(format!("{byte:02X}").as_bytes());
        }
    }
    let mut file = file.to_vec();
    file.iter_mut().skip(first).step_by(step).zip(text).for_each(|(place, character)| *place = character);
    file
}
