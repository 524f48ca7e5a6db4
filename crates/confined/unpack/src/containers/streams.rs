//! One compressed file: gzip, xz, bzip2 or zstd.

use std::io::{self, Read};

use program::Result;
use ruzstd::decoding::StreamingDecoder;

use super::{Container, MAX_DICTIONARY_KB, damaged};
use crate::{unsupported, within};

/// One frame after another.
struct Zstd<'a> {
    rest: &'a [u8],
    frame: Option<StreamingDecoder<&'a [u8], ruzstd::decoding::FrameDecoder>>,
}

impl Read for Zstd<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match &mut self.frame {
                None if self.rest.is_empty() => return Ok(0),
                None => self.frame = Some(StreamingDecoder::new(self.rest).map_err(io::Error::other)?),
                Some(frame) => match frame.read(buffer)? {
                    0 if !buffer.is_empty() => (self.rest, self.frame) = (*frame.get_ref(), None),
                    count => return Ok(count),
                },
            }
        }
    }
}

pub fn decoder<'a>(file: &'a [u8], kind: &str) -> Box<dyn Read + 'a> {
    match kind {
        "gzip" => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        "xz" => Box::new(lzma_rust2::XzReader::new_mem_limit(file, true, MAX_DICTIONARY_KB)),
        "bzip2" => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        _ => Box::new(Zstd { rest: file, frame: None }),
    }
}

/// None of them states its size, so it is first unpacked without being kept. What comes before any damage is its member.
pub fn list<'a>(file: &'a [u8], kind: &'static str, all: &mut Container<'a>) -> Result<()> {
    let mut counted = decoder(file, kind).take(all.limit.saturating_add(1));
    let ending = io::copy(&mut counted, &mut io::sink());
    let size = all.limit.saturating_add(1) - counted.limit();
    within(size, all.limit)?;
    let stated =
        flate2::bufread::GzDecoder::new(file).header().and_then(|it| it.filename().map(<[u8]>::to_vec));
    let name = stated.map_or(String::new(), |it| String::from_utf8_lossy(&it).into_owned());
    match ending {
        Err(error) if size == 0 => Err(damaged(error)),
        ending => {
            all.add_later(name, size, move || decoder(file, kind).take(size))?;
            ending
                .map(drop)
                .map_err(|error| unsupported(format!("only {size} bytes can be unpacked: {error}")))
        }
    }
}
