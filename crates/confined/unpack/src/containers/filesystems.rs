//! What a small system's root comes in: SquashFS, cpio, and U-Boot's wrapper around either.

use std::io::{Cursor, Read};
use std::rc::Rc;

use backhand::compression::{CompressionAction, Compressor};
use backhand::kind::Kind;
use backhand::{
    BackhandError, FilesystemCompressor, FilesystemReader, InnerNode, MAX_BLOCK_SIZE, SuperBlock,
};
use cpio_reader::Mode;
use program::Result;
use program::firmware::uimage::{HEADER_BYTES, Header};

use super::{Container, Content, MAX_DICTIONARY_KB, damaged, head, read_stated, streams};
use crate::unsupported;

/// The decoders that we have anyway. The crate's own are in C.
struct Decoders;

impl CompressionAction for Decoders {
    type Error = BackhandError;
    type Compressor = Compressor;
    type FilesystemCompressor = FilesystemCompressor;
    type SuperBlock = SuperBlock;

    fn decompress(
        &self,
        bytes: &[u8],
        out: &mut Vec<u8>,
        method: Compressor,
    ) -> std::result::Result<(), BackhandError> {
        let decoder: Box<dyn Read> = match method {
            Compressor::Uncompressed => Box::new(bytes),
            Compressor::Gzip => Box::new(flate2::bufread::ZlibDecoder::new(bytes)),
            Compressor::Lzma => {
                Box::new(lzma_rust2::LzmaReader::new_mem_limit(bytes, MAX_DICTIONARY_KB, None)?)
            }
            Compressor::Xz => streams::decoder(bytes, "xz"),
            Compressor::Zstd => streams::decoder(bytes, "zstd"),
            Compressor::Lzo | Compressor::Lz4 => {
                return Err(BackhandError::UnsupportedCompression(format!("{method:?}")));
            }
        };
        decoder.take(MAX_BLOCK_SIZE.into()).read_to_end(out)?;
        Ok(())
    }

    fn compress(
        &self,
        _: &[u8],
        _: FilesystemCompressor,
        _: u32,
    ) -> std::result::Result<Vec<u8>, BackhandError> {
        Err(BackhandError::MissingCompressor)
    }
}

pub fn squashfs<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    if let Some([version @ 1..=3, 0]) = file.get(28..30) {
        return Err(unsupported(format!("it is of SquashFS {version}, and only 4 is read")));
    }
    let system =
        FilesystemReader::from_reader_with_offset_and_kind(Cursor::new(file), 0, Kind::new_v4(&Decoders));
    let system = Rc::new(system.map_err(|error| match error {
        BackhandError::UnsupportedCompression(name) => {
            unsupported(format!("it is compressed with {}, which is not read", name.to_uppercase()))
        }
        error => damaged(error),
    })?);
    for node in system.files() {
        let name = node.fullpath.to_string_lossy().replace('\\', "/").trim_start_matches('/').to_owned();
        match &node.inner {
            InnerNode::Symlink(it) => all.add_link(name, it.link.to_string_lossy().into()),
            InnerNode::File(own) if own.file_len() > 0 => {
                let (size, start) = (own.file_len() as u64, head(system.file(own).reader()));
                let (system, own) = (system.clone(), own.clone());
                let read = move || read_stated(system.file(&own).reader_checked().map_err(damaged)?, size);
                all.push(all.members.len() as u32, name, size, &start, Content::Later(Box::new(read)))?;
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn cpio<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    const KIND: u32 = 0o170_000;
    // Of a file's hard links, only the last has its bytes.
    let mut waiting = std::collections::HashMap::<u32, Vec<String>>::new();
    for entry in cpio_reader::iter_files(file) {
        let (name, kind) = (entry.name().trim_start_matches("./").to_owned(), entry.mode().bits() & KIND);
        match entry.file() {
            target if kind == Mode::SYMBOLIK_LINK.bits() => {
                all.add_link(name, String::from_utf8_lossy(target).into())
            }
            _ if kind != Mode::REGULAR_FILE.bits() => {}
            [] if entry.nlink() > 1 => waiting.entry(entry.ino()).or_default().push(name),
            [] => {}
            bytes => {
                let others = waiting.remove(&entry.ino()).unwrap_or_default();
                others.into_iter().for_each(|other| all.add_link(other, format!("/{name}")));
                all.add(name, bytes)?;
            }
        }
    }
    match memchr::memmem::rfind(file, b"TRAILER!!!") {
        Some(_) => Ok(()),
        None => Err(unsupported("it is cut off, so its last members are missing")),
    }
}

/// A router's image has its root after the kernel.
pub fn uimage<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    let header = Header::read(file).ok_or_else(|| damaged("its header is cut off"))?;
    let rest = &file[HEADER_BYTES..];
    let (content, rest) = rest.split_at(rest.len().min(header.size as usize));
    if header.other_content().is_some() {
        all.add("content", content)?;
    }
    memchr::memmem::find(rest, b"hsqs").map_or(Ok(()), |start| all.add("root.squashfs", &rest[start..]))
}
