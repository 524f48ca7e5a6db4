//! What queries and answers hold, and how both are framed: a 32-bit length, then postcard.

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::path::PathBuf;

use program::{Address, Arch, DebugLink, Format, Image, Import, Role};
use sandbox::Confinement;
use serde::{Deserialize, Serialize};

use crate::Query;

/// The most that either side accepts in one message.
const MAX_FRAME_BYTES: u32 = 1 << 30;

/// A frame from the parent: a query's name, and then the query.
#[derive(Clone, Copy)]
pub struct Message<'a>(pub &'a [u8]);

impl<'a> Message<'a> {
    pub fn encode<Q: Query>(query: &Q) -> Vec<u8> {
        encode(&(Q::NAME, query))
    }

    /// `None` if it is another query.
    pub fn decode<Q: Query + Deserialize<'a>>(self) -> Option<Q> {
        let (name, query) = postcard::take_from_bytes::<&str>(self.0).ok()?;
        if name == Q::NAME { decode(query) } else { None }
    }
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
pub fn as_bytes<S: serde::Serializer>(bytes: &&[u8], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bytes(bytes)
}

/// Both are left encoded, ready for the cache. The facts are followed by the declarations or, for managed code, by what
/// has been recovered. The parent passes those on without reading.
#[derive(Deserialize)]
pub struct Analysed<'a> {
    pub facts: &'a [u8],
    /// Empty for managed code, which answers [`crate::query::References`].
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
