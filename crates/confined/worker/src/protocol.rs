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
        // Some hold many megabytes, which a growing vector would copy again and again.
        let size = postcard::serialize_with_flavor(&(Q::NAME, query), postcard::ser_flavors::Size::default());
        let room = Vec::with_capacity(size.expect("our types always serialise"));
        postcard::to_extend(&(Q::NAME, query), room).expect("our types always serialise")
    }

    /// `None` if it is another query.
    pub fn decode<Q: Query + Deserialize<'a>>(self) -> Option<Q> {
        let (name, query) = postcard::take_from_bytes::<&str>(self.0).ok()?;
        if name == Q::NAME { decode(query) } else { None }
    }
}

/// A hash of all that a function's C depends on.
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

/// A value that is left encoded, as the cache has it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Encoded<'a>(#[serde(serialize_with = "as_bytes")] pub &'a [u8]);

/// The analysis of a file as it is. Managed code has only facts, and answers [`crate::query::References`].
#[derive(Clone, Copy, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Analysed<'a> {
    /// They are followed by the declarations or, for managed code, by what has been recovered. The parent passes those
    /// on without reading.
    pub facts: Encoded<'a>,
    pub references: Encoded<'a>,
    /// Only a worker reads them.
    pub workings: Encoded<'a>,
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

/// Writes an answer that is so many [`Encoded`] values in a row, without copying their megabytes. Bytes are encoded as
/// their count and then themselves.
pub fn write_parts(to: &mut impl Write, parts: &[Vec<u8>]) -> io::Result<()> {
    let (success, counts) =
        (encode(&Ok::<_, ()>(())), Vec::from_iter(parts.iter().map(|it| encode(&it.len()))));
    let pieces =
        || [&success].into_iter().chain(counts.iter().zip(parts).flat_map(|(count, part)| [count, part]));
    let length = u32::try_from(pieces().map(Vec::len).sum::<usize>()).map_err(io::Error::other)?;
    to.write_all(&length.to_le_bytes())?;
    pieces().try_for_each(|piece| to.write_all(piece))?;
    to.flush()
}

/// Follows each value in the cache, so that damage is noticed.
pub fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(bytes).to_le_bytes()
}

/// A cached value without its checksum, if that is right.
pub fn unsealed(sealed: &[u8]) -> Option<&[u8]> {
    sealed.split_last_chunk().filter(|(bytes, stated)| checksum(bytes) == **stated).map(|(bytes, _)| bytes)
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
