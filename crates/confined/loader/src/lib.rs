//! Turns the bytes of an executable into an [`Image`].
//!
//! A loader reads what it can and warns about the rest. It fails only when nothing can be mapped.

mod bpf;
mod builder;
mod debug;
mod early;
mod eh_frame;
mod elf;
mod firmware;
mod go;
mod link;
mod macho;
mod objects;
mod pe;
mod unknown;
mod xtensa;

use program::firmware::{uf2, uimage};
use program::{Declarations, Error, ErrorCode, Hints, Image, Layout, OpenOptions, Result, Warning};

use crate::builder::Builder;
pub use crate::firmware::svd::read as read_svd;
pub use crate::objects::members as archive_members;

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

type IsOne = fn(&[u8]) -> bool;

/// How each format is told, and its loader.
const FORMATS: &[(IsOne, Load)] = &[
    (objects::is_one, objects::load),
    (|it| it.starts_with(elf::MAGIC), elf::load),
    (|it| it.starts_with(b"MZ"), pe::load),
    (pe::terse::is_one, pe::terse::load),
    (|it| matches!(it, [0xcf | 0xce, 0xfa, 0xed, 0xfe, ..]), macho::load),
    (|it| matches!(it, [0xca, 0xfe, 0xba, 0xbe | 0xbf, ..]), macho::load_universal),
    (firmware::records::is_one, firmware::records::load),
    (|it| it.starts_with(uf2::MAGIC), firmware::uf2::load),
    (|it| it.starts_with(uimage::MAGIC), firmware::uimage::load),
    (firmware::esp::is_one, firmware::esp::load),
];

/// Reads a file and applies its relocations to `bytes`.
pub fn load(bytes: &mut [u8], options: &OpenOptions) -> Result<Loaded> {
    let load: Load = match FORMATS.iter().find(|(is_one, _)| is_one(bytes)) {
        _ if options.layout == Some(Layout::Raw) => firmware::load_raw,
        Some((_, load)) => *load,
        None if options.arch.is_some() => firmware::load_raw,
        None if unknown::may_be_firmware(bytes) && firmware::is_recognised(bytes) => firmware::load_raw,
        None => return Err(unknown::explain(bytes)),
    };
    let mut builder = load(bytes, options)?;
    firmware::regions::add(&mut builder, options)?;
    builder.image.code_page = options.code_page.as_deref().map(code_page).transpose()?;
    match builder.image.arch {
        arch if arch.is_xtensa() => xtensa::examine(&mut builder),
        arch if arch.is_small() => firmware::controllers::complete(&mut builder),
        program::Arch::Bpf => bpf::import_helpers(&mut builder),
        _ => {}
    }
    if options.slice.is_some() && builder.image.slice.is_none() {
        return Err(Error::invalid("`slice` was given, but the file holds only one program"));
    }
    if options.layout == Some(Layout::Memory) && builder.image.format != program::Format::Pe {
        return Err(Error::invalid("`layout` is `memory`, but the file is not a PE"));
    }
    let early_tables = std::mem::take(&mut builder.early_tables);
    let (mut loaded, patches) = builder.finish(options)?;
    let bytes = loaded.rewritten.as_deref_mut().unwrap_or(bytes);
    builder::apply(&patches, &loaded.image, bytes);
    loaded.image.early_code = early::list(&loaded.image, bytes, &early_tables);
    Ok(loaded)
}

/// The usual name of a code page, from any of its names or its number under Windows.
fn code_page(given: &str) -> Result<String> {
    let lower = given.trim().to_lowercase();
    let label = match lower.trim_start_matches("cp") {
        "932" => "shift_jis".into(),
        "936" => "gbk".into(),
        "949" => "euc-kr".into(),
        "950" => "big5".into(),
        "874" => "windows-874".into(),
        number if number.bytes().all(|it| it.is_ascii_digit()) => format!("cp{number}"),
        _ => lower,
    };
    let known = encoding_rs::Encoding::for_label(label.as_bytes()).filter(|it| it.is_ascii_compatible());
    known.map(|it| it.name().into()).ok_or_else(|| {
        Error::invalid(format!("there is no code page `{given}`")).hint(
            "give one such as 1251, 936, shift_jis or koi8-r; UTF-8, UTF-16 and UTF-32 are found without it",
        )
    })
}

fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::UnsupportedFile, message)
}

fn unsupported_processor(format: program::Format, name: &str) -> Error {
    let known: Vec<_> = program::Arch::all().map(program::Arch::name).collect();
    unsupported(format!("the {format} file is for an unsupported processor ({name})"))
        .hint(format!("supported: {}", known.join(", ")))
}
