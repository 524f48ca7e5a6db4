//! Intel HEX: firmware as lines of text, each with its address and a checksum.

use ihex::{ReaderError, Record};
use program::{Address, Arch, Error, Format, OpenOptions, Result, Span, Warning};

use crate::builder::Builder;
use crate::raw::{self, Run};

/// The text's characters, whichever way an editor saved it. All that matter are ASCII.
fn characters(bytes: &[u8]) -> impl Iterator<Item = u8> {
    let (text, step) = match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => (rest, 1),
        [0xff, 0xfe, rest @ ..] | [0xfe, 0xff, _, rest @ ..] => (rest, 2),
        _ => (bytes, 1),
    };
    text.iter().step_by(step).copied()
}

pub fn is_one(bytes: &[u8]) -> bool {
    let start: Vec<_> = characters(bytes).take(4096).skip_while(u8::is_ascii_whitespace).take(11).collect();
    matches!(&start[..], [b':', digits @ ..] if digits.len() == 10 && digits.iter().all(u8::is_ascii_hexdigit))
}

pub fn load<'a>(bytes: &'a [u8], options: &OpenOptions) -> Result<Builder<'a>> {
    let text = String::from_utf8_lossy(&characters(bytes).collect::<Vec<_>>()).replace("\r\n", "\n");
    let (mut pieces, mut upper, mut entry, mut has_ended) = (Vec::new(), 0, None, false);
    // DOS ends a text file with Ctrl-Z.
    let lines = text.split(['\n', '\r']).map(|line| line.trim_matches([' ', '\t', '\x1a'])).zip(1..);
    for (line, number) in lines.filter(|(line, _)| !line.is_empty()) {
        let record = Record::from_record_string(line).map_err(|error| damaged(number, &error))?;
        // Files are often joined end to end, so the last record's end is the one that counts.
        has_ended = record == Record::EndOfFile;
        match record {
            Record::Data { offset, value } if !value.is_empty() => {
                pieces.push((Address(upper + u64::from(offset)), value))
            }
            Record::Data { .. } => {}
            Record::EndOfFile => upper = 0,
            Record::ExtendedSegmentAddress(segment) => upper = u64::from(segment) << 4,
            Record::ExtendedLinearAddress(half) => upper = u64::from(half) << 16,
            Record::StartSegmentAddress { cs, ip } => entry = Some((u64::from(cs) << 4) + u64::from(ip)),
            Record::StartLinearAddress(address) => entry = Some(address.into()),
        }
    }
    pieces.sort_by_key(|(address, _)| *address);
    let (decoded, runs) = join(pieces);
    let base = runs.first().ok_or_else(|| crate::unsupported("the Intel HEX file holds no data"))?.span.start;
    let arch = options.arch.or(raw::cortex_m_base(&decoded).map(|_| Arch::Arm));
    let mut builder = raw::start(
        bytes,
        Format::IntelHex,
        arch.ok_or_else(|| raw::needs_arch(Format::IntelHex))?,
        base,
        options,
    );
    if !has_ended {
        builder.warn(Warning::new("the file is cut off: it has no end-of-file record"));
    }
    builder.rewritten = Some(decoded.clone());
    raw::fill(&mut builder, &decoded, &runs)?;
    let entry = entry.map(|entry| builder.place(entry)).filter(|entry| builder.image.is_mapped(*entry));
    if entry.is_some_and(|entry| Some(entry + 1) != builder.image.entry) {
        builder.image.entry = entry;
    }
    Ok(builder)
}

/// Lays sorted pieces end to end. Where two overlap, the later one wins.
fn join(pieces: Vec<(Address, Vec<u8>)>) -> (Vec<u8>, Vec<Run>) {
    let (mut bytes, mut runs) = (Vec::new(), Vec::<Run>::new());
    for (address, piece) in pieces {
        if runs.last().is_none_or(|run| run.span.end < address) {
            runs.push(Run { span: Span::new(address, 0), offset: bytes.len() });
        }
        let Some(run) = runs.last_mut() else { continue };
        let start = run.offset + (address - run.span.start) as usize;
        bytes.resize(bytes.len().max(start + piece.len()), 0);
        bytes[start..start + piece.len()].copy_from_slice(&piece);
        run.span.end = run.span.end.max(address + piece.len() as u64);
    }
    (bytes, runs)
}

fn damaged(line: usize, error: &ReaderError) -> Error {
    crate::unsupported(format!("line {line} of the Intel HEX file is damaged: {error}"))
}
