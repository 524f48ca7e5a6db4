//! Works out from an Xtensa's code how the processor was configured, since no header says so.

use program::processor::{Mark, Processor};
use program::{Address, Endian, Memory, Variant, Warning};

use crate::builder::Builder;

pub fn examine(builder: &mut Builder) {
    let memory =
        Memory { image: &builder.image, bytes: builder.rewritten.as_deref().unwrap_or(builder.bytes) };
    let [entry, plain] = Processor::of(memory.image.arch).prologues else { return };
    let (windowed, others) = (places(memory, entry), places(memory, plain));
    let has_windows = windowed.len() > others.len();
    let firsts = if has_windows { windowed } else { others };
    let literals = Vec::from_iter(firsts.into_iter().filter_map(|it| literal_of(memory, it + 3)));
    let lost = literals.iter().filter(|it| !memory.image.is_mapped(**it)).count();
    if has_windows {
        builder.image.variant = Variant::RegisterWindows;
    }
    if 2 * lost > literals.len() && !builder.image.kind.is_unlinked() {
        builder.warn(Warning::new(
            "the code's constants are not where `l32r` puts them, so the C reads them from wrong addresses: \
            a region is missing, or they count from `LITBASE`, which is not followed",
        ));
    }
}

fn places(memory: Memory, mark: &Mark) -> Vec<Address> {
    let code = memory.image.segments.iter().filter(|it| it.permissions.execute);
    let words = code.flat_map(|it| {
        let start = Address(it.span.start.0.saturating_add(3) & !3);
        (0..).step_by(4).zip(memory.rest(start).chunks(4)).map(move |(offset, word)| (start + offset, word))
    });
    words.filter(|(_, word)| mark.starts(word, memory.image.arch.endian())).map(|it| it.0).collect()
}

/// Where the `l32r` at an address reads, if it is one.
fn literal_of(memory: Memory, address: Address) -> Option<Address> {
    let word = memory.number(address, 3)?;
    let (opcode, distance) = match memory.image.arch.endian() {
        Endian::Little => (word & 15, word >> 8),
        Endian::Big => (word >> 20, word & 0xffff),
    };
    (opcode == 1).then(|| Address((address + 3).0 & !3).offset(4 * (distance as i64 - 0x1_0000)))
}
