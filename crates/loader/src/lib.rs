//! Turns the bytes of an executable into an [`Image`].
//!
//! A loader reads what it can and warns about the rest. It fails only when nothing can be mapped.

mod builder;
mod eh_frame;
mod elf;
mod macho;
mod pe;
mod unknown;

use program::{Error, ErrorCode, Hints, Image, OpenOptions, Result, Warning};

use crate::builder::Builder;

pub struct Loaded {
    pub image: Image,
    pub hints: Hints,
    pub warnings: Vec<Warning>,
}

type Load = for<'a> fn(&'a [u8], &OpenOptions) -> Result<Builder<'a>>;

/// Each format's first bytes, and its loader.
const FORMATS: &[(&[u8], Load)] = &[
    (b"\x7fELF", elf::load),
    (b"MZ", pe::load),
    (b"\xcf\xfa\xed\xfe", macho::load),
    (b"\xce\xfa\xed\xfe", macho::load),
    (b"\xca\xfe\xba\xbe", macho::load_universal),
    (b"\xca\xfe\xba\xbf", macho::load_universal),
];

/// Reads a file and applies its relocations to `bytes`.
pub fn load(bytes: &mut [u8], options: &OpenOptions) -> Result<Loaded> {
    let Some((_, load)) = FORMATS.iter().find(|(magic, _)| bytes.starts_with(magic)) else {
        return Err(unknown::explain(bytes));
    };
    let builder = load(bytes, options)?;
    if options.slice.is_some() && builder.image.slice.is_none() {
        return Err(Error::invalid("`slice` was given, but the file holds only one program"));
    }
    let (loaded, patches) = builder.finish(options)?;
    builder::apply(&patches, &loaded.image, bytes);
    Ok(loaded)
}

fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::UnsupportedFile, message)
}

fn unsupported_processor(format: program::Format, number: impl std::fmt::LowerHex) -> Error {
    let known: Vec<_> = program::Arch::all().map(program::Arch::name).collect();
    unsupported(format!("the {format} file is for an unsupported processor (machine {number:#x})"))
        .hint(format!("supported: {}", known.join(", ")))
}
