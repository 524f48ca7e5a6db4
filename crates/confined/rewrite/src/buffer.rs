//! Bytes whose numbers are read and written with their bounds checked.

use program::{Endian, Error, ErrorCode, Result};
use unpack::headers;

pub struct Buffer {
    pub bytes: Vec<u8>,
    pub endian: Endian,
}

pub fn damaged(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::UnsupportedFile, format!("the file's headers are too damaged to extend: {what}"))
}

fn outside(offset: u64) -> Error {
    damaged(format_args!("offset {offset:#x} is outside the file"))
}

pub fn number(bytes: &[u8], at: u64, width: u64, endian: Endian) -> Result<u64> {
    headers::number(bytes, at, width, endian).ok_or_else(|| outside(at))
}

/// The next multiple of `alignment`, of which a file may give any.
pub fn align(value: u64, alignment: u64) -> u64 {
    value.checked_next_multiple_of(alignment.max(1)).unwrap_or(u64::MAX)
}

impl Buffer {
    pub fn new(bytes: Vec<u8>, endian: Endian) -> Self {
        Self { bytes, endian }
    }

    pub fn end(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub fn slice(&self, at: u64, size: u64) -> Result<&[u8]> {
        headers::slice(&self.bytes, at, size).ok_or_else(|| outside(at))
    }

    pub fn get(&self, at: u64, width: u64) -> Result<u64> {
        number(&self.bytes, at, width, self.endian)
    }

    pub fn write(&mut self, at: u64, bytes: &[u8]) -> Result<()> {
        self.slice(at, bytes.len() as u64)?;
        self.bytes[at as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    pub fn set(&mut self, at: u64, width: u64, value: u64) -> Result<()> {
        self.write(at, &self.endian.bytes(value, width as usize))
    }

    pub fn add(&mut self, at: u64, width: u64, more: u64) -> Result<()> {
        self.set(at, width, self.get(at, width)?.wrapping_add(more))
    }

    /// Keeps the file offset at `at` right when `size` bytes are inserted at `place`.
    pub fn follow(&mut self, at: u64, width: u64, place: u64, size: u64) -> Result<()> {
        if self.get(at, width)? >= place { self.add(at, width, size) } else { Ok(()) }
    }

    pub fn push(&mut self, width: u64, value: u64) {
        self.bytes.extend(self.endian.bytes(value, width as usize));
    }

    pub fn push_all(&mut self, width: u64, values: &[u64]) {
        values.iter().for_each(|value| self.push(width, *value));
    }

    /// Returns where the bytes start.
    pub fn append(&mut self, alignment: u64, bytes: &[u8]) -> u64 {
        let start = align(self.end(), alignment);
        self.bytes.resize(start as usize, 0);
        self.bytes.extend(bytes);
        start
    }

    pub fn insert(&mut self, at: u64, bytes: &[u8]) -> Result<()> {
        self.slice(at, 0)?;
        self.bytes.splice(at as usize..at as usize, bytes.iter().copied());
        Ok(())
    }
}
