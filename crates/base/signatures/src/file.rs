//! A file of signatures: [`MAGIC`], the format's number in a byte, and then a list of sets in postcard's encoding.
//!
//! A set's anchors can be searched as they lie in the file. The rest is deflated, and read only for a program that has
//! some of those.

use std::io::{Read, Write};

use program::{Arch, Error, ErrorCode, Image, Platform, Result};
use serde::{Deserialize, Serialize};

use crate::Features;
use crate::features::is_system_call;

pub const MAGIC: &[u8] = b"reswarm signatures\n";
const FORMAT: u8 = 1;

const MAX_INFLATED_BYTES: u64 = 256 << 20;
/// Smaller functions have the same shape by chance.
const MIN_ANCHOR_INSTRUCTIONS: u16 = 20;

/// Which programs a set is for. Byte order changes no feature.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Target {
    pub processor: String,
    pub system: String,
}

impl Target {
    pub fn of(image: &Image) -> Self {
        let arch = match image.arch.without_modes() {
            Arch::ArmEb | Arch::ArmBe8 => Arch::Arm,
            Arch::Mipsel => Arch::Mips,
            Arch::Mips64el => Arch::Mips64,
            Arch::PowerPc64le => Arch::PowerPc64,
            other => other,
        };
        let system = match image.platform {
            Platform::Unix => "unix",
            Platform::Windows => "windows",
            Platform::Apple => "apple",
        };
        Self { processor: arch.name().into(), system: system.into() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Set<'f> {
    pub library: String,
    pub target: Target,
    /// How many names it has functions for.
    pub functions: u32,
    /// The shapes of the larger functions, and the marks of the strings. Each list is of sorted little-endian words.
    shapes: &'f [u8],
    strings: &'f [u8],
    deflated: &'f [u8],
}

/// What a set's deflated part holds.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Contents {
    /// With a line feed between them. They are in the order in which a linker puts the functions.
    pub names: String,
    /// Sorted by name.
    pub entries: Vec<Entry>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// How much later its name is than that of the entry before.
    pub name: u32,
    pub features: Features,
    /// The names of the functions that it calls or takes the address of. Sorted.
    pub callees: Vec<u32>,
}

/// A set with the bytes that it is made of.
pub(crate) struct Encoded {
    pub library: String,
    pub target: Target,
    pub functions: u32,
    parts: [Vec<u8>; 3],
}

impl Encoded {
    pub fn new(library: String, target: Target, contents: &Contents) -> Self {
        let words = |mut all: Vec<u32>| {
            all.sort_unstable();
            all.dedup();
            Vec::from_iter(all.into_iter().flat_map(u32::to_le_bytes))
        };
        let features = || contents.entries.iter().map(|it| &it.features);
        let shapes = features().filter(|it| it.instructions >= MIN_ANCHOR_INSTRUCTIONS).map(|it| it.shape);
        let strings = features().flat_map(|it| &it.marks).copied().filter(|it| !is_system_call(*it));
        let mut deflater = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::best());
        let plain = postcard::to_stdvec(contents).expect("our types always serialise");
        let deflated =
            deflater.write_all(&plain).and_then(|()| deflater.finish()).expect("a vector takes all");
        let functions = contents.entries.iter().skip(1).filter(|it| it.name > 0).count() as u32 + 1;
        Self {
            library,
            target,
            functions,
            parts: [words(shapes.collect()), words(strings.collect()), deflated],
        }
    }

    pub fn as_set(&self) -> Set<'_> {
        let Self { library, target, functions, parts: [shapes, strings, deflated] } = self;
        Set {
            library: library.clone(),
            target: target.clone(),
            functions: *functions,
            shapes,
            strings,
            deflated,
        }
    }
}

fn damaged() -> Error {
    Error::new(ErrorCode::UnsupportedFile, "the file of signatures is damaged")
}

pub fn read(file: &[u8]) -> Result<Vec<Set<'_>>> {
    match file.strip_prefix(MAGIC).ok_or_else(damaged)? {
        [FORMAT, sets @ ..] => postcard::from_bytes(sets).map_err(|_| damaged()),
        [format @ (1..), ..] => {
            let message = format!("these signatures have format {format}, and this version reads {FORMAT}");
            Err(Error::new(ErrorCode::UnsupportedFile, message).hint("upgrade reswarm"))
        }
        _ => Err(damaged()),
    }
}

pub fn write(sets: &[Set]) -> Vec<u8> {
    postcard::to_extend(sets, [MAGIC, &[FORMAT]].concat()).expect("our types always serialise")
}

impl Set<'_> {
    /// Those of a program's shapes and strings that it has too. All lists are sorted.
    pub fn anchors_among(&self, [shapes, strings]: &[Vec<u32>; 2]) -> [Vec<u32>; 2] {
        [(self.shapes, shapes), (self.strings, strings)].map(|(own, program)| {
            let (own, value) = (own.as_chunks().0, |word: &[u8; 4]| u32::from_le_bytes(*word));
            if own.len() < program.len() {
                own.iter().map(value).filter(|it| program.binary_search(it).is_ok()).collect()
            } else {
                program.iter().copied().filter(|it| own.binary_search_by_key(it, value).is_ok()).collect()
            }
        })
    }

    /// How many strings it has.
    pub fn string_count(&self) -> usize {
        self.strings.len() / 4
    }

    pub(crate) fn contents(&self) -> Result<Contents> {
        let mut plain = Vec::with_capacity(4 * self.deflated.len());
        let mut inflater = flate2::bufread::DeflateDecoder::new(self.deflated).take(MAX_INFLATED_BYTES);
        inflater.read_to_end(&mut plain).map_err(|_| damaged())?;
        let contents: Contents = postcard::from_bytes(&plain).map_err(|_| damaged())?;
        let count = contents.names.split('\n').count() as u64;
        let last: u64 = contents.entries.iter().map(|it| u64::from(it.name)).sum();
        let has_names = contents.entries.iter().flat_map(|it| &it.callees).all(|it| u64::from(*it) < count);
        if last < count && has_names { Ok(contents) } else { Err(damaged()) }
    }
}
