//! Turns the bytes of an executable into an [`Image`].
//!
//! A loader reads what it can and warns about the rest. It fails only when nothing can be mapped.

mod archive;
mod builder;
mod debug;
mod eh_frame;
mod elf;
mod go;
mod intel_hex;
mod macho;
mod pe;
mod raw;
mod unknown;

use program::{Declarations, Error, ErrorCode, Hints, Image, Layout, OpenOptions, Result, Warning};

pub use crate::archive::members as archive_members;
use crate::builder::Builder;

pub struct Loaded {
    pub image: Image,
    pub hints: Hints,
    pub warnings: Vec<Warning>,
    /// What the image's offsets count in, if that is not the file itself.
    pub rewritten: Option<Vec<u8>>,
    /// How far the image is from where the file says.
    pub shift: u64,
}

impl Loaded {
    /// Adds what only a first analysis needs: Go's function table, and the debug information in the
    /// file and in `separate`, which are each a file's name and its bytes.
    pub fn read_declarations(&mut self, bytes: &[u8], separate: &[(&str, &[u8])]) -> Declarations {
        let of_go = go::read(self, bytes);
        let declarations = debug::read(self, bytes, separate, of_go.unwrap_or_default());
        builder::tidy(&mut self.hints);
        declarations
    }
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
    let load: Load = match FORMATS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        _ if options.layout == Some(Layout::Raw) => raw::load,
        Some((_, load)) => *load,
        None if intel_hex::is_one(bytes) => intel_hex::load,
        None if options.arch.is_some() => raw::load,
        None => return Err(unknown::explain(bytes)),
    };
    let builder = load(bytes, options)?;
    if options.slice.is_some() && builder.image.slice.is_none() {
        return Err(Error::invalid("`slice` was given, but the file holds only one program"));
    }
    if options.layout == Some(Layout::Memory) && builder.image.format != program::Format::Pe {
        return Err(Error::invalid("`layout` is `memory`, but the file is not a PE"));
    }
    let (mut loaded, patches) = builder.finish(options)?;
    builder::apply(&patches, &loaded.image, loaded.rewritten.as_deref_mut().unwrap_or(bytes));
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
