//! Before compressing code, UPX makes the targets of branches absolute, so that they repeat.
//! This makes them relative again.

#[derive(Clone, Copy)]
pub struct Filter {
    pub id: u8,
    /// The top of each target that was changed, for the filters that leave some alone.
    pub mark: u8,
}

impl Filter {
    /// `start` is the position that the first byte was counted as. Fails for an unknown filter.
    pub fn undo(self, code: &mut [u8], start: u32) -> Option<()> {
        let words = code.len().saturating_sub(1) / 4;
        let mut each_word = |count: usize, is_big: bool, change: &dyn Fn(u32, u32) -> Option<u32>| {
            for (index, bytes) in code.as_chunks_mut::<4>().0.iter_mut().take(count).enumerate() {
                let order = |word: u32| if is_big { word.swap_bytes() } else { word };
                if let Some(word) = change(order(u32::from_le_bytes(*bytes)), index as u32) {
                    *bytes = order(word).to_le_bytes();
                }
            }
        };
        let back =
            |word: u32, by: u32, mask: u32| word & !mask | word.wrapping_sub(by).wrapping_sub(start) & mask;
        match self.id {
            0 => {}
            0x11..=0x16 | 0x24..=0x26 | 0x36 | 0x46 | 0x49 => self.x86(code, start),
            0x50 | 0x51 => each_word(words, self.id == 0x51, &|word, index| {
                (word >> 24 & 0xf == 0xb).then(|| back(word, index, 0xff_ffff))
            }),
            0x52 => each_word(words, false, &|word, index| {
                (word >> 26 & 0x1f == 5).then(|| back(word, index, 0x3ff_ffff))
            }),
            0xd0 => each_word(1 << 20, true, &|word, index| {
                (word >> 22 == 18 << 4 | u32::from(self.mark))
                    .then(|| back(word & !0x3c0_0000, 4 * index, 0x3ff_fffc))
            }),
            _ => return None,
        }
        Some(())
    }

    fn x86(self, code: &mut [u8], start: u32) {
        // The low digit counts through calls, jumps and both.
        let (is_marked, kinds) = (self.id > 0x20, ((self.id & 15) - 1) % 3 + 1);
        let (mut at, mut last_end) = (0, 0);
        while at + 5 < code.len() {
            let is_branch = match code[at] {
                0xe8 => kinds & 1 != 0,
                0xe9 => kinds & 2 != 0,
                0x80..=0x8f => self.id == 0x49 && at != last_end && code[at - 1] == 0x0f,
                _ => false,
            };
            at += 1;
            if !is_branch || (is_marked && code[at] != self.mark) {
                continue;
            }
            let stored = u32::from_be_bytes([code[at], code[at + 1], code[at + 2], code[at + 3]]);
            let target = match self.id {
                _ if is_marked => stored & 0xff_ffff,
                0x11..=0x13 => stored.swap_bytes(),
                _ => stored,
            };
            code[at..at + 4]
                .copy_from_slice(&target.wrapping_sub(at as u32).wrapping_sub(start).to_le_bytes());
            at += 4;
            last_end = at;
        }
    }
}
