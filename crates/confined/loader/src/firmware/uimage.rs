//! U-Boot's older kind of image: a header of 64 bytes, and a kernel or another program, which may be compressed.

use std::io::Read;

use program::firmware::uimage::{HEADER_BYTES, Header};
use program::{Address, Arch, Format, OpenOptions, Result, Span, Warning};

use super::Run;
use crate::builder::{Builder, prefix, skip};

const MAX_UNPACKED_BYTES: u64 = 256 << 20;
const MAX_DICTIONARY_KB: u32 = 256 << 10;

/// The header's numbers for processors. They do not always tell the byte order or the size of a word.
const PROCESSORS: &[(u8, &[Arch])] = &[
    (2, &[Arch::Arm, Arch::ArmEb]),
    (3, &[Arch::X86]),
    (5, &[Arch::Mips, Arch::Mipsel, Arch::Mips64, Arch::Mips64el]),
    (6, &[Arch::Mips64, Arch::Mips64el]),
    (7, &[Arch::PowerPc, Arch::PowerPc64]),
    (9, &[Arch::Sh4, Arch::Sh4eb]),
    (10, &[Arch::Sparc]),
    (11, &[Arch::Sparc64]),
    (12, &[Arch::M68k]),
    (22, &[Arch::AArch64]),
    (24, &[Arch::X86_64]),
    (25, &[Arch::Xtensa, Arch::XtensaEb]),
    (26, &[Arch::RiscV32, Arch::RiscV64]),
];

pub fn load<'a>(bytes: &'a [u8], options: &OpenOptions) -> Result<Builder<'a>> {
    let header = Header::read(bytes).ok_or_else(|| crate::unsupported("the uImage's header is cut off"))?;
    if let Some(content) = header.other_content() {
        return Err(crate::unsupported(format!("the uImage holds {content}, not a program"))
            .hint("`identify` lists what is in it"));
    }
    let stored = prefix(skip(bytes, HEADER_BYTES as u64), header.size);
    let unpacked = unpack(stored, header.compression)?;
    let code = unpacked.as_deref().unwrap_or(stored);
    let possible = PROCESSORS.iter().find(|row| row.0 == header.processor).map_or(&[][..], |row| row.1);
    if possible.is_empty() && options.arch.is_none() {
        return Err(crate::unsupported_processor(Format::UImage, &format!("number {}", header.processor)));
    }
    let only = if let [only] = possible { Some(*only) } else { None };
    let (arch, doubt) =
        super::processor(code, Format::UImage, options.arch.or(only), |it| possible.contains(&it))?;
    let mut builder = super::start(bytes, Format::UImage, arch, Address(header.load), options);
    doubt.into_iter().for_each(|it| builder.warn(it));
    if crc32fast::hash(stored) != header.data_crc {
        builder.warn(Warning::new("the uImage is damaged or cut off: its checksum is wrong"));
    }
    let offset = if unpacked.is_some() { 0 } else { HEADER_BYTES };
    let run = Run { span: Span::new(Address(header.load), code.len() as u64), offset };
    builder.rewritten.clone_from(&unpacked);
    super::fill(&mut builder, unpacked.as_deref().unwrap_or(bytes), &[run])?;
    let entry = builder.place(header.entry);
    if builder.image.is_mapped(entry) && entry != builder.image.base {
        builder.image.entry = Some(entry);
    }
    if unpacked.is_none() {
        builder.note_overlay(HEADER_BYTES as u64 + header.size);
    }
    Ok(builder)
}

/// `None` if it is not compressed.
fn unpack(stored: &[u8], method: u8) -> Result<Option<Vec<u8>>> {
    let damaged = |error| crate::unsupported(format!("the uImage's compressed data is damaged: {error}"));
    let decoder: Box<dyn Read> = match method {
        0 => return Ok(None),
        1 => Box::new(flate2::bufread::GzDecoder::new(stored)),
        3 => {
            Box::new(lzma_rust2::LzmaReader::new_mem_limit(stored, MAX_DICTIONARY_KB, None).map_err(damaged)?)
        }
        _ => {
            let name = ["bzip2", "", "LZO", "LZ4", "zstd"]
                .get(usize::from(method) - 2)
                .unwrap_or(&"an unknown method");
            return Err(crate::unsupported(format!(
                "the uImage is compressed with {name}, and only gzip and LZMA are read"
            ))
            .hint("unpack what follows its first 64 bytes, and open that"));
        }
    };
    let mut bytes = Vec::new();
    decoder.take(MAX_UNPACKED_BYTES + 1).read_to_end(&mut bytes).map_err(damaged)?;
    if bytes.len() as u64 > MAX_UNPACKED_BYTES {
        return Err(crate::unsupported(format!(
            "the uImage unpacks to more than {MAX_UNPACKED_BYTES} bytes"
        )));
    }
    Ok(Some(bytes))
}
