//! What Go's function table says of each function's arguments, for its tracebacks and its collector.

use program::composites::{Composite, GoArgument, GoFrame};
use program::{Address, Memory};

/// The numbers of the two among a function's data.
pub const POINTER_MAPS: u8 = 0;
pub const ARGUMENT_LIST: u8 = 5;

/// In the list, any other byte is a word's offset, and its size follows.
const TOO_FAR: u8 = 0xfb;
const AND_MORE: u8 = 0xfc;
const CLOSES: u8 = 0xfd;
const OPENS: u8 = 0xfe;
const ENDS: u8 = 0xff;
const MAX_LIST_BYTES: usize = 256;
const MAX_MAPS: u64 = 256;

pub fn read(memory: Memory, size: u32, [maps, list]: [Option<Address>; 2]) -> GoFrame {
    let word = u32::from(memory.image.arch.pointer_size());
    let mut bytes = list.map_or(&[][..], |it| memory.rest(it)).iter().copied().take(MAX_LIST_BYTES);
    let (mut arguments, mut parts, mut depth) = (Vec::new(), Vec::new(), 0_u8);
    while let Some(byte) = bytes.next() {
        match byte {
            ENDS | AND_MORE | TOO_FAR => break,
            OPENS => depth = depth.saturating_add(1),
            CLOSES => depth = depth.saturating_sub(1),
            offset => parts.extend(bytes.next().map(|size| (u32::from(offset), u32::from(size)))),
        }
        if let (0, Some(first), Some(last)) = (depth, parts.first(), parts.last()) {
            let pointers = Vec::from_iter(parts.iter().map(|it| {
                (it.1 == word).then(|| maps.is_some_and(|maps| is_pointer(memory, maps, it.0 / word)))
            }));
            let kind = match pointers[..] {
                [Some(true), Some(false)] => Some(Composite::String),
                [Some(false), Some(true)] => Some(Composite::Interface),
                [Some(true), Some(false), Some(false)] => Some(Composite::Slice),
                _ => None,
            };
            arguments.push(GoArgument {
                offset: first.0,
                end: last.0 + last.1,
                parts: parts.len() as u8,
                kind,
            });
            parts.clear();
        }
    }
    arguments.retain(|it| it.offset < it.end && it.end <= size);
    GoFrame { size, arguments }
}

/// There are so many maps, each with so many bits. A word has its bit where it is a pointer that is still needed.
fn is_pointer(memory: Memory, maps: Address, word: u32) -> bool {
    let (Some(count), Some(bits), word) =
        (memory.number(maps, 4), memory.number(maps + 4, 4), u64::from(word))
    else {
        return false;
    };
    let byte = |map: u64| memory.number(maps + 8 + map * bits.div_ceil(8) + word / 8, 1);
    word < bits && (0..count.min(MAX_MAPS)).any(|map| byte(map).is_some_and(|it| it >> (word % 8) & 1 == 1))
}
