//! Go's and Rust's strings, which lie end to end and are known by a pointer and a length.

use program::plan::CountedString;
use program::{Address, Encoding, Facts, FoundString, Language, Reference, ReferenceKind, Span};

use super::scan::{MIN_CHARACTERS, narrow_length};
use crate::flow::World;
use crate::isa::ir::{Control, Lifted, OpKind, Operand};

/// How many instructions after taking a string's address may set its length.
const REACH: usize = 5;

/// Its standard library names its own source files, for panics.
pub fn is_rust(strings: &[FoundString]) -> bool {
    let paths = ["library/core/src/", "library\\core\\src\\"];
    strings.iter().any(|string| string.size > 20 && paths.iter().any(|path| string.text.contains(path)))
}

/// Go stores a string's length first, and then takes its address and stores that.
fn stored_before(world: &mut World, taking: Address) -> Option<u64> {
    matches!(world.memory.image.language, Language::Go { .. }).then_some(())?;
    let mut lift = |at: Address| {
        let mut lifted = Lifted::default();
        world.decoder.lift(at, &mut lifted).then_some(lifted)
    };
    let stores = |it: &Lifted| it.ops.iter().any(|op| op.kind == OpKind::Store);
    let next = taking + lift(taking)?.length.into();
    lift(next).filter(stores)?;
    (7..=12).find_map(|back| {
        let first = lift(taking.offset(-back))?;
        let second = (first.length == 4 && back % 4 == 0).then(|| lift(taking.offset(4 - back))).flatten();
        first.ops.iter().find_map(|op| match (op.kind, op.a, op.b) {
            (OpKind::Store, _, Operand::Number(number)) if i64::from(first.length) == back => Some(number),
            (OpKind::Copy, Operand::Number(number), _) if second.as_ref().is_some_and(stores) => Some(number),
            _ => None,
        })
    })
}

/// The numbers that go with a pointer: the word after it, or those that the next instructions set.
fn lengths(world: &mut World, reference: &Reference) -> Vec<u64> {
    if reference.kind == ReferenceKind::Pointer {
        return Vec::from_iter(
            world.memory.number(reference.from + u64::from(world.abi.word), world.abi.word),
        );
    }
    let (mut lifted, mut at) = (Lifted::default(), reference.from);
    let mut lengths = Vec::from_iter(stored_before(world, reference.from));
    for _ in 0..=REACH {
        if !world.decoder.lift(at, &mut lifted) || lifted.control != Control::Next {
            break;
        }
        at = at + u64::from(lifted.length);
        lengths.extend(lifted.ops.iter().filter_map(|op| match (op.kind, op.a, op.b) {
            (OpKind::Copy, Operand::Number(number), _) | (OpKind::Store, _, Operand::Number(number)) => {
                Some(number)
            }
            _ => None,
        }));
    }
    lengths
}

fn found(world: &World, span: Span) -> Option<FoundString> {
    let text = str::from_utf8(world.memory.slice(span.start, span.size())?).ok()?;
    let encoding = if text.is_ascii() { Encoding::Ascii } else { Encoding::Utf8 };
    Some(FoundString { address: span.start, size: text.len() as u32, encoding, text: text.into() })
}

/// A format string as Rust compiles it, with `{}` for each argument, and how many bytes it takes. Each
/// piece of text follows its length, each placeholder says which options follow it, and zero ends it.
fn template(bytes: &[u8]) -> Option<(usize, String)> {
    let (mut rest, mut text, mut placeholders) = (bytes, String::new(), 0);
    loop {
        let length = match *rest.split_off_first()? {
            0 => return (placeholders > 0 && text.len() > 2).then_some((bytes.len() - rest.len() - 1, text)),
            0x80 => u16::from_le_bytes(rest.split_off(..2)?.try_into().ok()?).into(),
            length @ ..0x80 => length.into(),
            options @ 0xc0.. => {
                rest.split_off(..usize::from(4 * (options & 1)) + 2 * (options & 0xe).count_ones() as usize)?;
                (text, placeholders) = (text + "{}", placeholders + 1);
                continue;
            }
            _ => return None,
        };
        let piece = rest
            .split_off(..length)
            .filter(|piece| narrow_length(piece) == piece.len() && placeholders < 64)?;
        text.push_str(str::from_utf8(piece).ok()?);
    }
}

/// Cuts text apart, for a language that does not end its strings.
pub fn separate(
    world: &mut World,
    language: Language,
    scanned: Vec<FoundString>,
    references: &[Reference],
) -> Vec<FoundString> {
    let memory = world.memory;
    let is_taken = |it: &&Reference| {
        matches!(it.kind, ReferenceKind::Address | ReferenceKind::Pointer)
            && memory.image.is_constant(it.to)
            && Span::find(&world.areas, it.to, |span| *span).is_none()
            && Span::find(&scanned, it.to, FoundString::span).is_none_or(|string| !string.encoding.is_wide())
    };
    let mut taken: Vec<_> = references.iter().filter(is_taken).collect();
    taken.sort_by_key(|reference| reference.to);
    let (mut groups, mut strings) = (taken.chunk_by(|a, b| a.to == b.to).peekable(), Vec::new());
    while let Some(group) = groups.next() {
        let (start, bytes) = (group[0].to, memory.rest(group[0].to));
        let room = groups.peek().map_or(bytes.len(), |next| bytes.len().min((next[0].to - start) as usize));
        if let Some((size, text)) = template(&bytes[..room]).filter(|_| language == Language::Rust) {
            let encoding = if text.is_ascii() { Encoding::Ascii } else { Encoding::Utf8 };
            strings.push(FoundString { address: start, size: size as u32, encoding, text });
            continue;
        }
        let text = narrow_length(&bytes[..room]) as u64;
        // One character alone is as likely the first byte of a number.
        if text == 0
            || world.starts_pointers(start)
            || (narrow_length(&bytes[..bytes.len().min(8)]) < 2
                && Span::find(&scanned, start, FoundString::span).is_none())
        {
            continue;
        }
        let stated: Vec<_> = group
            .iter()
            .take(8)
            .flat_map(|it| lengths(world, it))
            .filter(|it| (1..=text).contains(it))
            .collect();
        let is_c_string = bytes.get(text as usize) == Some(&0)
            && stated.iter().all(|length| *length < MIN_CHARACTERS as u64);
        let length = match stated.first() {
            _ if stated.contains(&text) => text,
            Some(length) if !is_c_string => *length,
            _ if text >= MIN_CHARACTERS as u64 => text,
            _ => continue,
        };
        strings.extend(found(world, Span::new(start, length)));
    }
    let claimed = Span::merge(strings.iter().map(FoundString::span).collect());
    for string in scanned {
        match &Span::subtract(&[string.span()], &claimed)[..] {
            [whole] if *whole == string.span() => strings.push(string),
            rest => strings.extend(
                rest.iter()
                    .filter(|it| it.size() >= MIN_CHARACTERS as u64 && !string.encoding.is_wide())
                    .filter_map(|span| found(world, *span)),
            ),
        }
    }
    strings.sort_by_key(|string| string.address);
    strings
}

/// The string that code means by taking this address.
pub fn counted_at(world: &World, facts: &Facts, address: Address) -> Option<CountedString> {
    let text_at = |start: Address| {
        let string = facts
            .string_around(start)
            .filter(|it| facts.image.is_constant(start) && !it.encoding.is_wide())?;
        string.text.get((start - string.address) as usize..)
    };
    let through_header = || {
        let length = world.memory.number(address + u64::from(world.abi.word), world.abi.word)?;
        text_at(world.memory.pointer(address)?)
            .filter(|text| text.len() as u64 == length && facts.image.is_constant(address))
    };
    (facts.image.language != Language::C).then_some(())?;
    let (text, is_header) =
        through_header().map(|text| (text, true)).or(text_at(address).map(|text| (text, false)))?;
    Some(CountedString { address, is_header, text: text.into() })
}
