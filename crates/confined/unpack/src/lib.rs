//! What a file is made of, and the files inside it. Nothing here needs the file to be a program.

pub mod android_zip;
mod build;
mod containers;
mod embedded;
mod formats;
pub mod headers;
mod identify;
mod packers;
mod rebuild;
mod texts;
mod toolchain;
mod upx;
pub mod yara;

pub use android_zip::inflate;
pub use containers::Container;
pub use embedded::executable_size;
pub use formats::format;
pub use identify::identify;
use program::makeup::Part;
use program::{Error, ErrorCode, Result};
pub use rebuild::{Dump, rebuild};
pub use texts::strings;

/// Gives the file at `part`, unless it has more than `limit` bytes.
pub fn extract(bytes: &[u8], part: Part, limit: u64) -> Result<Vec<u8>> {
    match part {
        Part::Upx => upx::unpack(bytes, limit),
        Part::Member(index) => Container::open(bytes, limit).member(index),
        Part::Range(range) => headers::slice(bytes, range.offset.0, range.size)
            .map(<[u8]>::to_vec)
            .ok_or_else(|| Error::invalid(format!("{part} is not inside the file's {} bytes", bytes.len()))),
        Part::Deflated(range) => inflate(&extract(bytes, Part::Range(range), limit)?, limit),
        Part::Emulated | Part::De4dot => Err(Error::invalid(format!("only a program has the part {part}"))),
    }
}

fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::UnsupportedFile, message)
}

fn within(size: u64, limit: u64) -> Result<usize> {
    let too_large = || Error::new(ErrorCode::FileTooLarge, format!("it unpacks to more than {limit} bytes"));
    usize::try_from(size).ok().filter(|_| size <= limit).ok_or_else(too_large)
}
