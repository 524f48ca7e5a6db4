//! Works out from plain bytes which processor they are for, and where they go.

use std::collections::HashSet;

use program::processor::{Mark, Processor};
use program::{Address, Arch};

use super::{cortex_m, text};
use crate::builder::prefix;

/// As much of a file as is looked at.
const MAX_BYTES: u64 = 16 << 20;
/// A processor's signs count if they are so many times what random bytes would have.
const MIN_OVER_CHANCE: f64 = 8.0;
const MIN_HINTING_SIGNS: usize = 3;
/// A base is a multiple of this.
const BASE_ALIGNMENT: u64 = 0x100;
const MIN_STRING_BYTES: usize = 6;
const MAX_STRINGS: usize = 2048;
const MAX_WORDS: usize = 1 << 19;

pub struct GuessedProcessor {
    pub arch: Arch,
    pub evidence: String,
    pub is_clear: bool,
}

pub struct GuessedBase {
    pub base: Address,
    pub evidence: String,
    pub is_clear: bool,
}

/// Whether a guess with so many signs is clear, where the next best has so many.
pub fn is_clear(most: usize, next: usize) -> bool {
    most >= 12 && most >= 3 * next
}

fn count(bytes: &[u8], arch: Arch, marks: &[Mark]) -> usize {
    let own = |mark: &Mark| {
        let places = bytes.windows(mark.size.into()).step_by(mark.alignment.into());
        let by_chance = places.len() as f64 / 2_f64.powi(mark.mask.count_ones() as i32);
        (places.filter(|it| mark.starts(it, arch.endian())).count(), by_chance)
    };
    let (found, by_chance) = marks.iter().map(own).fold((0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    if found as f64 >= MIN_OVER_CHANCE * by_chance { found } else { 0 }
}

/// By a vector table, or else by how many functions begin and end as that processor's do.
pub fn processor(bytes: &[u8], possible: impl Fn(Arch) -> bool) -> Option<GuessedProcessor> {
    if possible(Arch::Arm) && cortex_m::base(bytes).is_some() {
        let evidence = "it starts with a Cortex-M's vector table".into();
        return Some(GuessedProcessor { arch: Arch::Arm, evidence, is_clear: true });
    }
    if let Some(evidence) = super::pc::Kind::of(bytes).evidence().filter(|_| possible(Arch::X86_16)) {
        return Some(GuessedProcessor { arch: Arch::X86_16, evidence: evidence.into(), is_clear: true });
    }
    let bytes = prefix(bytes, MAX_BYTES);
    let signs = |arch: Arch| {
        let Processor { prologues, returns, .. } = Processor::of(arch);
        match count(bytes, arch, prologues) {
            0 => (0, arch),
            begun => (begun.min(count(bytes, arch, returns)), arch),
        }
    };
    let mut all = Vec::from_iter(Arch::all().filter(|it| possible(*it)).map(signs));
    all.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
    let (most, arch) = *all.first().filter(|it| it.0 >= MIN_HINTING_SIGNS)?;
    let next = all.get(1).filter(|it| it.0 > 0);
    let arch = if arch == Arch::X86 && super::pc::has_16_bit_frames(bytes) { Arch::X86_16 } else { arch };
    let others = next.map_or("none as another's".into(), |(count, arch)| format!("{count} as {arch}'s"));
    Some(GuessedProcessor {
        arch,
        evidence: format!("{most} functions begin and end as {arch}'s do, and {others}"),
        is_clear: is_clear(most, next.map_or(0, |it| it.0)),
    })
}

/// By a vector table, or else as the address at which the most of the file's words point to the starts of its strings.
pub fn base(bytes: &[u8], arch: Arch) -> Option<GuessedBase> {
    if let Some(base) = cortex_m::base(bytes).filter(|_| arch == Arch::Arm) {
        let evidence = "the vector table's handlers lie in the file there".into();
        return Some(GuessedBase { base, evidence, is_clear: true });
    }
    let last = arch.last_address().checked_sub(bytes.len() as u64 - 1)?;
    let bytes = prefix(bytes, MAX_BYTES);
    let is_whole = |it: &std::ops::Range<usize>| {
        it.len() >= MIN_STRING_BYTES && it.start > 0 && bytes[it.start - 1] == 0
    };
    let starts = Vec::from_iter(text::strings(bytes).filter(is_whole).map(|it| it.start as u64));
    let starts = Vec::from_iter(starts.iter().copied().step_by(starts.len() / MAX_STRINGS + 1));

    let size = u64::from(arch.pointer_size());
    let words = bytes.chunks_exact(size as usize).map(|it| arch.endian().number(it));
    let mut words = HashSet::<u64>::from_iter(words.take(4 * MAX_WORDS));
    for (instruction, address) in built_addresses(bytes, arch) {
        // With the lower half of an address in it, the instruction itself would seem to point to a string.
        words.remove(&instruction);
        words.extend(address);
    }
    // A table of relocations has every address of a stretch, and would fit any strings.
    let is_lone =
        |word: &u64| !words.contains(&word.wrapping_add(size)) || !words.contains(&word.wrapping_sub(size));
    let mut words = Vec::from_iter(words.iter().copied().filter(is_lone));
    words.sort_unstable_by_key(|it| (it % BASE_ALIGNMENT, *it));

    let mut votes = Vec::new();
    for start in &starts {
        let low = start % BASE_ALIGNMENT;
        let alike = words[words.partition_point(|it| it % BASE_ALIGNMENT < low)..].iter();
        let alike =
            alike.take_while(|it| *it % BASE_ALIGNMENT == low).take(4 * MAX_WORDS / BASE_ALIGNMENT as usize);
        votes.extend(alike.filter_map(|it| it.checked_sub(*start)).filter(|it| *it <= last));
    }
    votes.sort_unstable();
    let mut tally =
        Vec::from_iter(votes.chunk_by(PartialEq::eq).map(|it| (it.len(), it[0])).filter(|it| it.0 > 1));
    tally.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
    let ((most, base), next) = (*tally.first()?, tally.get(1).map_or(1, |it| it.0));
    (most >= MIN_HINTING_SIGNS && 2 * most >= 3 * next).then(|| GuessedBase {
        base: Address(base),
        evidence: format!(
            "words point to {most} of {} strings there, and to at most {next} elsewhere",
            starts.len()
        ),
        is_clear: is_clear(most, next),
    })
}

/// MIPS and PowerPC make an address of two halves. These are the instructions that add a lower one, each with the
/// address if the last upper half for its register is known.
fn built_addresses(bytes: &[u8], arch: Arch) -> Vec<(u64, Option<u64>)> {
    // The opcodes of both kinds, and where each has the register.
    let ((upper, set), (lower, used)): (_, (&[u64], _)) = match arch {
        _ if arch.is_mips() => ((0xf, 16), (&[0x9, 0x19], 21)),
        Arch::PowerPc => ((0xf, 21), (&[0xe], 16)),
        _ => return Vec::new(),
    };
    let (mut uppers, mut all) = ([None; 32], Vec::new());
    for word in bytes.chunks_exact(4).take(4 * MAX_WORDS).map(|it| arch.endian().number(it)) {
        let register = |at: u32| (word >> at & 31) as usize;
        if word >> 26 == upper {
            uppers[register(set)] = Some(i64::from((word << 16) as i32));
        } else if lower.contains(&(word >> 26)) {
            let address =
                uppers[register(used)].map(|it| (it + i64::from(word as i16)) as u64 & arch.last_address());
            all.push((word, address));
        }
    }
    all
}
