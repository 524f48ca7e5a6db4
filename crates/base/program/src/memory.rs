//! Bounds-checked reading of a loaded image.

use crate::{Address, Image};

/// An image with the bytes behind it.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub image: &'a Image,
    pub bytes: &'a [u8],
}

impl<'a> Memory<'a> {
    /// The file's bytes from `address` to the end of its segment. Empty where the file has none.
    pub fn rest(&self, address: Address) -> &'a [u8] {
        let bytes = self.image.segment(address).and_then(|segment| {
            let start = usize::try_from(segment.offset.0).ok()?;
            let all = self.bytes.get(start..)?.get(..usize::try_from(segment.file_size).ok()?)?;
            all.get(usize::try_from(address - segment.span.start).ok()?..)
        });
        bytes.unwrap_or_default()
    }

    /// Exactly `size` bytes of the file, from one segment.
    pub fn slice(&self, address: Address, size: u64) -> Option<&'a [u8]> {
        self.rest(address).get(..usize::try_from(size).ok()?)
    }

    /// Fills `buffer` as far as memory is mapped without a break, and says how far that was.
    pub fn read(&self, address: Address, buffer: &mut [u8]) -> usize {
        let mut done = 0;
        while let Some(segment) = self.image.segment(address + done as u64).filter(|_| done < buffer.len()) {
            let at = address + done as u64;
            let count = (segment.span.end - at).min((buffer.len() - done) as u64) as usize;
            let stored = self.rest(at);
            let (copied, zeros) = buffer[done..done + count].split_at_mut(stored.len().min(count));
            copied.copy_from_slice(&stored[..copied.len()]);
            zeros.fill(0);
            done += count;
        }
        done
    }

    /// An unsigned number of up to eight bytes, in the processor's byte order.
    pub fn number(&self, address: Address, size: u8) -> Option<u64> {
        let bytes = self.slice(address, u64::from(size)).filter(|_| size <= 8)?;
        Some(self.image.arch.endian().number(bytes))
    }

    /// As that, for the bits of an instruction.
    pub fn code(&self, address: Address, size: u8) -> Option<u64> {
        Some(self.image.arch.code_endian().number(self.slice(address, size.min(8).into())?))
    }

    pub fn pointer(&self, address: Address) -> Option<Address> {
        self.number(address, self.image.arch.pointer_size()).map(Address)
    }
}
