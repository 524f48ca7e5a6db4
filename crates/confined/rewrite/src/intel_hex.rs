//! Changes the digits of an Intel HEX file's records, and leaves the rest of its text as it was saved.

pub fn patched(file: &[u8], writes: &[(u64, Vec<u8>)]) -> Vec<u8> {
    let (first, step) = match file {
        [0xff, 0xfe, ..] => (2, 2),
        [0xfe, 0xff, ..] => (3, 2),
        _ => (0, 1),
    };
    let mut text = Vec::from_iter(file.iter().skip(first).step_by(step).copied());
    let mut upper = 0;
    for line in text.split_mut(|it| *it == b':').skip(1) {
        let digit = |it: u8| char::from(it).to_digit(16);
        let bytes =
            line.chunks_exact(2).map_while(|pair| Some((digit(pair[0])? << 4 | digit(pair[1])?) as u8));
        let mut record = Vec::from_iter(bytes);
        let before = record.clone();
        let half = |high: u8, low: u8| u64::from(u16::from_be_bytes([high, low]));
        match &mut record[..] {
            [_, high, low, 0, data @ .., checksum] => {
                for (address, byte) in (upper + half(*high, *low)..).zip(data) {
                    let new = writes
                        .iter()
                        .rev()
                        .find_map(|(at, bytes)| bytes.get(address.checked_sub(*at)? as usize));
                    let new = new.copied().unwrap_or(*byte);
                    *checksum = checksum.wrapping_add(*byte).wrapping_sub(new);
                    *byte = new;
                }
            }
            [_, _, _, 1, ..] => upper = 0,
            [_, _, _, 2, high, low, _] => upper = half(*high, *low) << 4,
            [_, _, _, 4, high, low, _] => upper = half(*high, *low) << 16,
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
