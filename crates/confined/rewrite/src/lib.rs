//! Writes patches into a copy of a file, and keeps that loadable.
//!
//! What does not fit in the program goes into an annex: a segment of data and one of code, after all others.

mod buffer;
mod elf;
mod firmware;
mod macho;
mod pe;
mod records;

use program::patch::{Annex, Level, Patch, Room};
use program::{Address, Error, Format, Image, Result, Span, Warning};

use crate::buffer::Buffer;

/// A file before any patch.
#[derive(Clone, Copy)]
pub struct Original<'a> {
    pub file: &'a [u8],
    pub image: &'a Image,
    /// How far the image is from where the file says.
    pub shift: u64,
    /// It is a copy of a process's memory.
    pub is_dump: bool,
}

/// Unused bytes after a segment's code, which become part of it when numbers in the headers grow.
struct Slack {
    address: u64,
    offset: u64,
    size: u64,
    /// The offset and width of each number.
    sizes: Vec<(u64, u64)>,
}

/// What is left to do after bytes have been overwritten. Addresses are as the file has them.
#[derive(Default)]
struct Additions {
    /// Where the annex starts.
    start: u64,
    data: Vec<u8>,
    code: Vec<u8>,
    /// Each word with the address that it holds.
    pointers: Vec<(u64, u64)>,
    /// Name, library and slot.
    imports: Vec<(String, Option<String>, u64)>,
    /// Instructions that are gone, and their relocations with them.
    replaced: Vec<Span>,
    warnings: Vec<Warning>,
}

impl Additions {
    fn code_start(&self) -> u64 {
        self.start + Annex::DATA_SIZE
    }

    fn is_empty(&self) -> bool {
        self.data.is_empty() && self.code.is_empty() && self.imports.is_empty()
    }
}

impl Original<'_> {
    pub fn room(&self) -> Room {
        let annex = self.annex_start().map(|start| Annex::at(Address(start) + self.shift));
        let slack = self.slack().map(|it| Span::new(Address(it.address) + self.shift, it.size));
        Room { annex: annex.map_err(|error| error.message), slack }
    }

    fn annex_start(&self) -> Result<u64> {
        let start = match self.image.format {
            _ if self.is_dump => Err(Error::invalid("a copy of memory cannot take a new segment")),
            Format::Elf => elf::annex_start(self.file),
            Format::Pe => pe::annex_start(self.file),
            Format::MachO => macho::annex_start(self),
            format => {
                Err(Error::invalid(format!("a {format} file has no headers to describe a new segment")))
            }
        }?;
        let limit = u64::MAX >> (64 - 8 * self.image.arch.pointer_size());
        let fits = start < limit - 2 * Annex::CODE_SIZE;
        fits.then_some(start).ok_or_else(|| Error::invalid("no addresses are left after the last segment"))
    }

    fn slack(&self) -> Option<Slack> {
        let slack = match self.image.format {
            _ if self.is_dump => None,
            Format::Elf => elf::slack(self.file),
            Format::Pe => pe::slack(self.file),
            _ => None,
        }?;
        let bytes = unpack::headers::slice(self.file, slack.offset, slack.size)?;
        (slack.size > 0 && bytes.iter().all(|byte| *byte == 0)).then_some(slack)
    }

    /// The patched file, and what its user should know.
    pub fn patched(&self, patches: &[Patch]) -> Result<(Vec<u8>, Vec<Warning>)> {
        if self.image.kind.is_unlinked() {
            return Err(
                Error::invalid("an object file cannot be patched").hint("link it, and patch the result")
            );
        }
        let in_file = |rva| self.image.address(rva).0.wrapping_sub(self.shift);
        let mut additions = Additions::default();
        let mut writes = Vec::new();
        for patch in patches {
            writes.extend(patch.writes.iter().map(|it| (in_file(it.rva), it.bytes.clone())));
            for (place, target) in &patch.pointers {
                let (place, target) = (in_file(*place), in_file(*target));
                let arch = self.image.arch;
                writes.push((place, arch.endian().bytes(target, arch.pointer_size().into())));
                additions.pointers.push((place, target));
            }
            let imports =
                patch.imports.iter().map(|it| (it.name.clone(), it.library.clone(), in_file(it.slot)));
            additions.imports.extend(imports);
            let code = patch.writes.iter().filter(|_| patch.level != Level::Bytes);
            additions
                .replaced
                .extend(code.map(|it| Span::new(Address(in_file(it.rva)), it.bytes.len() as u64)));
        }
        additions.replaced = Span::merge(additions.replaced);
        match self.image.format {
            format @ (Format::IntelHex | Format::SRecord) => {
                return Ok((records::patched(self.file, format, &writes), Vec::new()));
            }
            Format::Uf2 => return Ok((firmware::patched_uf2(self.file, &writes), Vec::new())),
            Format::UImage => firmware::check_uimage(self.file)?,
            _ => {}
        }
        let mut file = Buffer::new(self.file.to_vec(), self.image.arch.endian());
        self.write(&mut file, &writes, &mut additions)?;
        match self.image.format {
            _ if self.is_dump => {}
            Format::Elf => elf::extend(&mut file, self.image, &mut additions)?,
            Format::Pe => pe::extend(&mut file, &mut additions)?,
            Format::MachO => macho::extend(&mut file, self, &mut additions)?,
            Format::UImage => firmware::seal_uimage(&mut file.bytes),
            Format::Esp => firmware::seal_esp(&mut file.bytes),
            _ => {}
        }
        Ok((file.bytes, additions.warnings))
    }

    /// Puts each run of bytes in the file, in its slack or in the annex.
    fn write(&self, file: &mut Buffer, writes: &[(u64, Vec<u8>)], additions: &mut Additions) -> Result<()> {
        let (start, slack, mut slack_used) = (self.annex_start().ok(), self.slack(), 0);
        additions.start = start.unwrap_or(0);
        for (address, bytes) in writes {
            let size = bytes.len() as u64;
            let inside = |start: u64, room: u64| {
                address.checked_sub(start).filter(|at| at.saturating_add(size) <= room)
            };
            let place = |part: &mut Vec<u8>, at: u64| {
                part.resize(part.len().max((at + size) as usize), 0);
                part[at as usize..][..bytes.len()].copy_from_slice(bytes);
            };
            if let Some(at) = start.and_then(|start| inside(start, Annex::DATA_SIZE)) {
                place(&mut additions.data, at);
            } else if let Some(at) = start.and_then(|_| inside(additions.code_start(), Annex::CODE_SIZE)) {
                place(&mut additions.code, at);
            } else if let Some((slack, at)) =
                slack.as_ref().and_then(|it| Some((it, inside(it.address, it.size)?)))
            {
                file.write(slack.offset + at, bytes)?;
                slack_used = slack_used.max(at + size);
            } else {
                for (index, byte) in (0..).zip(bytes) {
                    let at = Address(*address) + self.shift + index;
                    let missing = || Error::invalid(format!("the file has no byte for {at}"));
                    file.write(self.image.file_offset(at).ok_or_else(missing)?.0, &[*byte])?;
                }
            }
        }
        slack.iter().flat_map(|it| &it.sizes).try_for_each(|(at, width)| file.add(*at, *width, slack_used))
    }
}
