//! Requests, their answers, and how both are framed: a 32-bit length, then postcard.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::path::PathBuf;

use program::emulation::{Setup, Value};
use program::inspection::{Sought, Statement};
use program::makeup::Part;
use program::{
    Address, Arch, Corrections, DebugLink, Entity, FileOffset, Format, Image, Import, OpenOptions, Role, Span,
};
use sandbox::Confinement;
use serde::{Deserialize, Serialize};

/// The most that either side accepts in one message.
const MAX_FRAME_BYTES: u32 = 1 << 30;

/// Each answer is a `Result` of the type that is named here.
#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    /// Must come first. Answers an [`Outline`].
    Load(OpenOptions),
    /// Answers [`Analysed`].
    Analyse(#[serde(borrow)] Vec<Side<'a>>, Corrections),
    /// Takes encoded facts from an earlier analysis. Answers `()`.
    Adopt(#[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// Answers the references of managed code, in order.
    References,
    /// Starts the decompiler, so that doing so does not count against a function's deadline. Answers `()`.
    Prepare,
    /// Replaces the knowledge that decompiling depends on. Answers `()`.
    Learn(Vec<(Entity, String)>),
    /// Answers the function's [`Digest`].
    Digest(Address),
    /// Answers its [`Digest`] and a `Decompiled`.
    Decompile(Address),
    /// Answers the `Unit` around a managed method.
    Unit(Address),
    /// Answers its `Pcode`.
    Pcode(Address),
    /// Answers its `Vec<Block>`.
    Blocks(Address),
    /// Answers the `Features` of each function.
    Features(Vec<Address>),
    /// Answers a `Vec<Sighting>` for each function.
    FindInCode(Vec<Address>, Sought),
    /// Answers the address and the bytes of at most this many matches of a regular expression, in one segment.
    FindBytes(String, Span, u32),
    /// Answers a `Result<Understood>` for each.
    Understand(Vec<Statement>),
    /// Answers the names of the program's own types.
    TypeNames,
    /// Answers the name and the value of each constant that a system function in the program takes.
    Constants,
    /// Answers a `Defined` for each of the words that is a type and, with the flag, for all that those need.
    Define(Vec<String>, bool),
    /// Answers a `Declared` for each address, under the name beside it.
    Declared(Vec<(Address, String)>),
    /// Answers the `Vec<Instruction>` of the function with this entry.
    ListFunction(Address),
    /// Answers a `Vec<Instruction>` of at most this length.
    ListFrom(Address, u32),
    /// Answers what a [`Side`] for this library holds, for a program that imports these functions.
    Offer(Vec<(String, Address)>),
    /// Answers as many of these bytes of the file as there are.
    ReadFile(FileOffset, u32),
    /// Answers as many of these bytes as are mapped.
    Read(Address, u32),
    /// Answers how the function is called, as a `Shape`.
    Shape(Address),
    /// Answers the names of well-known functions and DLLs.
    SystemNames,
    /// Answers a `Run` for each list of arguments. The sides are the libraries themselves.
    Emulate(Box<Setup>, Vec<Vec<Value>>, #[serde(borrow)] Vec<Side<'a>>),
    /// Answers a `Declared` and a `Shape` for each of these names of system functions.
    SystemFunctions(Vec<String>),
    /// Takes the callers of the function and of those, and answers its `RegisterUse`.
    RegisterUse(Address, BTreeMap<Address, Vec<Address>>),
    /// Answers the address of each word there that the system's loader changes.
    Relocated(Span),
    /// Answers the `PositionDependence` of the x86 instruction there.
    PositionDependence(Address),
    /// This and the next take the place of `Load`. Answers the file's `Room`.
    Room(OpenOptions),
    /// Answers the patched file's bytes, and a `Vec<Warning>`.
    Rewrite(OpenOptions, Vec<program::patch::Patch>),
    /// Answers the program's `Activity`.
    Activity,
    /// Emulates the program, and answers what it has [`Recovered`].
    Unpack,
    /// This and the next three take the place of `Load`, and need no program. Answers the file's `Makeup`.
    Identify,
    /// Answers the bytes of a part, if there are no more than this.
    Extract(Part, u64),
    /// Takes the name and the text of each file of YARA rules, and answers the bytes that `Scan` takes.
    CompileRules(Vec<(String, String)>),
    /// Answers a `Vec<Match>`.
    Scan(#[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// Tries what a worker must not be able to do. Answers [`Probed`].
    Probe(Probe),
}

/// A hash of all that a function's C depends on, the image's bytes aside.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Digest(pub [u8; 16]);

#[derive(Serialize, Deserialize)]
pub struct Recovered {
    pub bytes: Vec<u8>,
    /// The address and the entry of code that is in no format.
    pub place: Option<(Address, Address)>,
}

/// What tells which other files go with a sample.
#[derive(Serialize, Deserialize)]
pub struct Outline {
    pub format: Format,
    pub arch: Arch,
    pub libraries: Vec<String>,
    pub imports: Vec<Import>,
    pub debug_link: Option<DebugLink>,
}

impl Outline {
    pub fn of(image: &Image) -> Self {
        let imports = image.distinct_imports().into_iter().cloned().collect();
        let (libraries, debug_link) = (image.libraries.clone(), image.debug_link.clone());
        Self { format: image.format, arch: image.arch, libraries, imports, debug_link }
    }
}

/// A side file's content or, for a library, its offer.
#[derive(Serialize, Deserialize)]
pub struct Side<'a> {
    pub role: Role,
    pub name: &'a str,
    #[serde(serialize_with = "as_bytes")]
    pub bytes: &'a [u8],
}

/// Far faster than serde's default, which takes one byte at a time.
fn as_bytes<S: serde::Serializer>(bytes: &&[u8], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bytes(bytes)
}

/// Both are left encoded, ready for the cache. The facts are followed by the declarations or, for managed code, by what
/// has been recovered. The parent passes those on without reading.
#[derive(Deserialize)]
pub struct Analysed<'a> {
    pub facts: &'a [u8],
    /// Empty for managed code, which answers [`Request::References`].
    pub references: &'a [u8],
}

#[derive(Serialize, Deserialize)]
pub struct Probe {
    /// A file that the parent can read.
    pub file: PathBuf,
    /// A socket that the parent listens on.
    pub listener: Option<SocketAddr>,
}

/// What a worker managed to do.
#[derive(Debug, Serialize, Deserialize)]
pub struct Probed {
    pub confinement: Confinement,
    pub read_file: bool,
    pub wrote_file: bool,
    pub opened_socket: bool,
    pub started_program: bool,
    pub exceeded_memory: bool,
    pub saw_environment: bool,
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("our types always serialise")
}

fn encoded_size(value: &impl Serialize) -> usize {
    postcard::serialize_with_flavor(value, postcard::ser_flavors::Size::default())
        .expect("our types always serialise")
}

/// Writes the frame of an [`Analysed`] while it is being encoded, so that no copy of its megabytes is made. Bytes are
/// encoded as their count and then themselves, so a value can follow its size in their place.
pub fn write_analysed(
    to: &mut impl Write,
    facts: impl Serialize,
    references: impl Serialize,
) -> io::Result<()> {
    let sizes = (encoded_size(&facts), encoded_size(&references));
    let length = encoded_size(&Ok::<_, ()>(sizes)) + sizes.0 + sizes.1;
    let mut to = io::BufWriter::with_capacity(1 << 16, to);
    to.write_all(&u32::try_from(length).map_err(io::Error::other)?.to_le_bytes())?;
    postcard::to_io(&Ok::<_, ()>((sizes.0, facts, sizes.1, references)), to)
        .map_err(io::Error::other)?
        .flush()
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}

pub fn write_frame(to: &mut impl Write, frame: &[u8]) -> io::Result<()> {
    let length = u32::try_from(frame.len()).map_err(io::Error::other)?;
    // One write wakes the reader once, but a large frame is not worth copying for that.
    let (joined, rest) = frame.split_at(frame.len().min(1 << 16));
    to.write_all(&[&length.to_le_bytes()[..], joined].concat())?;
    to.write_all(rest)?;
    to.flush()
}

pub fn read_frame(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    if length > MAX_FRAME_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut frame = vec![0; length as usize];
    from.read_exact(&mut frame)?;
    Ok(frame)
}
