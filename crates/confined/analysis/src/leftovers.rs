//! Lists the bytes among the code that no function claims, with a guess at what each stretch is.

use program::{Address, FoundString, Gap, GapGuess, Span};

use crate::flow::World;
use crate::isa::ir::{Lifted, Role};

/// Less padding than this only aligns a function.
const MIN_PADDING: u64 = 64;
/// How much of a gap is looked at.
const SAMPLE_BYTES: u64 = 4096;
/// In bits a byte. Code has about six.
const HIGH_ENTROPY: f64 = 7.2;

pub fn list(world: &mut World, occupied: &[Span], strings: &[FoundString]) -> Vec<Gap> {
    let mut gaps = Vec::new();
    for whole in Span::subtract(&world.areas, occupied) {
        let before = world.entries.before(whole.start);
        world.enter(before.unwrap_or(whole.start));
        // Erased flash is all ones.
        let erased = world
            .memory
            .rest(whole.start)
            .iter()
            .take(whole.size() as usize)
            .take_while(|byte| **byte == 0xff)
            .count() as u64;
        let start = if erased >= MIN_PADDING {
            whole.start + erased
        } else {
            world.decoder.skip_padding(whole.start).min(whole.end)
        };
        let (padding, rest) = (Span { end: start, ..whole }, Span { start, ..whole });
        gaps.extend(
            (padding.size() >= MIN_PADDING).then_some(Gap { span: padding, guess: GapGuess::Padding }),
        );
        gaps.extend((rest.size() > 0).then(|| Gap { span: rest, guess: guess(world, rest, strings) }));
    }
    gaps
}

fn guess(world: &mut World, gap: Span, strings: &[FoundString]) -> GapGuess {
    let sample = Span::new(gap.start, gap.size().min(SAMPLE_BYTES));
    let later = &strings[strings.partition_point(|string| string.span().end <= sample.start)..];
    let text: u64 = later.iter().map_while(|string| string.span().overlap(sample)).map(Span::size).sum();
    let word = u64::from(world.abi.word);
    let words = (sample.start.0.div_ceil(word)..sample.end.0 / word).map(|index| Address(index * word));
    let pointers = words
        .filter(|at| world.memory.pointer(*at).is_some_and(|to| to.0 > 0x1000 && world.is_plausible(to)))
        .count() as u64;
    match world.memory.slice(sample.start, sample.size()).unwrap_or_default() {
        _ if 2 * text > sample.size() => GapGuess::Text,
        _ if 2 * pointers * word > sample.size() => GapGuess::Pointers,
        bytes if entropy(bytes) > HIGH_ENTROPY => GapGuess::HighEntropy,
        _ if decodes(world, sample) => GapGuess::Code,
        _ => GapGuess::Data,
    }
}

fn entropy(bytes: &[u8]) -> f64 {
    let mut counts = [0_u32; 256];
    bytes.iter().for_each(|byte| counts[usize::from(*byte)] += 1);
    let shares =
        counts.iter().filter(|count| **count > 0).map(|count| f64::from(*count) / bytes.len() as f64);
    shares.map(|share| -share * share.log2()).sum()
}

/// Whether all of it is likely instructions and padding, with a jump, call or return among them.
fn decodes(world: &mut World, sample: Span) -> bool {
    let (mut at, mut lifted, mut transfers) = (sample.start, Lifted::default(), false);
    while at < sample.end {
        if !world.decoder.lift(at, &mut lifted) || lifted.role == Role::Unlikely {
            return false;
        }
        transfers |= lifted.control != crate::isa::ir::Control::Next;
        at = world.decoder.skip_padding(at + u64::from(lifted.length));
    }
    transfers
}
