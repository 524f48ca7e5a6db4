//! What a function is known by. Stored sets have these hashes, so a change to any is a change of the format.

use serde::{Deserialize, Serialize};

/// How many of a function's numbers are kept.
const MAX_NUMBERS: usize = 8;
/// How much of a string counts. Rust's have no terminator, so more would often reach into the next.
const STRING_BYTES: usize = 12;

/// The hashes are cut so that each takes whole bytes when it is stored.
const SHAPE_BITS: u32 = 28;
const MARK_BITS: u32 = 21;
const NUMBER_BITS: u32 = 14;

/// The marks below this are system calls, and the others strings.
const FIRST_STRING: u32 = 1 << 14;
pub const UNKNOWN_SYSTEM_CALL: u32 = FIRST_STRING - 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Features {
    /// A hash of which registers and stack slots each instruction uses. Linking does not change it.
    pub shape: u32,
    /// A hash of all its numbers. Those of thread-local variables change with each program.
    pub detail: u8,
    pub instructions: u16,
    pub branches: u16,
    /// See [`Numbers`].
    pub numbers: Vec<u16>,
    /// Its strings and system calls. Sorted.
    pub marks: Vec<u32>,
}

impl Features {
    pub fn set_shape(&mut self, hash: u64) {
        self.shape = top(mix(hash, self.instructions.into()), SHAPE_BITS);
    }

    /// The highest hash up to which [`Self::numbers`] has all.
    pub(crate) fn numbers_reach(&self) -> u16 {
        self.numbers.get(MAX_NUMBERS - 1).copied().unwrap_or(u16::MAX)
    }
}

/// Adds a value to a hash. It is the same on every host and in every release, which a library's hasher does not promise.
pub fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(29) ^ value).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn top(hash: u64, bits: u32) -> u32 {
    (mix(hash >> 32, hash) >> (64 - bits)) as u32
}

pub fn of_system_call(number: u64) -> u32 {
    number.min(UNKNOWN_SYSTEM_CALL.into()) as u32
}

pub(crate) fn is_system_call(mark: u32) -> bool {
    mark < FIRST_STRING
}

/// The mark of the text that these bytes start with, if they do.
pub fn of_string(bytes: &[u8]) -> Option<u32> {
    let is_text = |byte: &&u8| matches!(byte, b' '..=b'~' | b'\t' | b'\n' | b'\r');
    let length = bytes.iter().take(STRING_BYTES).take_while(is_text).count();
    // A table of offsets often starts with a letter or two, and a zero.
    let is_one = length >= 6 || (length >= 3 && bytes.get(length) == Some(&0));
    is_one.then(|| (crc32fast::hash(&bytes[..length]) >> (32 - MARK_BITS)).max(FIRST_STRING))
}

/// The lowest hashes of a function's numbers, sorted. Two functions that share most numbers share most of these.
#[derive(Clone, Copy, Debug)]
pub struct Numbers([u16; MAX_NUMBERS]);

impl Default for Numbers {
    fn default() -> Self {
        Self([u16::MAX; MAX_NUMBERS])
    }
}

impl Numbers {
    pub fn add(&mut self, number: u64) {
        let hash = top(mix(0, number), NUMBER_BITS) as u16;
        if hash < self.0[MAX_NUMBERS - 1] && !self.0.contains(&hash) {
            self.0[MAX_NUMBERS - 1] = hash;
            self.0.sort_unstable();
        }
    }

    pub fn to_vec(self) -> Vec<u16> {
        self.0.into_iter().take_while(|it| *it != u16::MAX).collect()
    }
}
