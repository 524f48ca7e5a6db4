//! Requests, their answers, and how both are framed: a 32-bit length, then postcard.

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::path::PathBuf;

use program::{Address, OpenOptions};
use sandbox::Confinement;
use serde::{Deserialize, Serialize};

/// The most that either side accepts in one message.
const MAX_FRAME_BYTES: u32 = 1 << 30;

/// Each answer is a `Result` of the type that is named here.
#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    /// Must come first. Answers `()`.
    Load(OpenOptions),
    /// Answers [`Analysed`].
    Analyse,
    /// Takes encoded facts from an earlier analysis. Answers `()`.
    Adopt(&'a [u8]),
    /// Starts the decompiler, so that doing so does not count against a function's deadline. Answers `()`.
    Prepare,
    /// Answers a `Decompiled`.
    Decompile(Address),
    /// Answers the `Vec<Instruction>` of the function with this entry.
    ListFunction(Address),
    /// Answers a `Vec<Instruction>` of at most this length.
    ListFrom(Address, u32),
    /// Answers as many of these bytes as are mapped.
    Read(Address, u32),
    /// Tries what a worker must not be able to do. Answers [`Probed`].
    Probe(Probe),
}

/// Both are left encoded, ready for the cache.
#[derive(Serialize, Deserialize)]
pub struct Analysed<'a> {
    pub facts: &'a [u8],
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

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}

pub fn write_frame(to: &mut impl Write, frame: &[u8]) -> io::Result<()> {
    let length = u32::try_from(frame.len()).map_err(io::Error::other)?;
    to.write_all(&[&length.to_le_bytes()[..], frame].concat())?;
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
