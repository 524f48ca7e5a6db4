//! The images that Espressif's chips boot from: a few segments, each with its address.

use program::firmware::esp::Header;
use program::{Address, Arch, Format, OpenOptions, Permissions, Result, Span, Warning};

use super::Run;
use crate::builder::Builder;

/// The ESP32, the ESP32-S2 and the ESP32-S3. The later ones are RISC-V.
const XTENSA_CHIPS: &[u16] = &[0, 2, 9];
/// Every chip fetches instructions from here on, and has its data below.
const CODE_START: u64 = 0x4000_0000;
/// Where they show flash as data.
const CONSTANTS: [std::ops::Range<u64>; 2] = [0x3c00_0000..0x3e00_0000, 0x3f00_0000..0x3f80_0000];

pub fn is_one(bytes: &[u8]) -> bool {
    Header::read(bytes).is_some()
}

pub fn load<'a>(bytes: &'a [u8], options: &OpenOptions) -> Result<Builder<'a>> {
    let header =
        Header::read(bytes).ok_or_else(|| crate::unsupported("the ESP image's header is damaged"))?;
    let is_xtensa = header.chip.is_none_or(|it| XTENSA_CHIPS.contains(&it));
    let arch = options.arch.unwrap_or(if is_xtensa { Arch::Xtensa } else { Arch::RiscV32 });
    // One at address zero is padding.
    let segments = Vec::from_iter(header.segments.iter().filter(|it| it.0 != 0));
    let base = Address(segments.iter().map(|it| it.0).min().unwrap_or(0));
    let mut builder = super::start(bytes, Format::Esp, arch, base, options);
    builder.image.soft_float = true;
    for (address, range) in segments {
        let (execute, is_constant) =
            (*address >= CODE_START, CONSTANTS.iter().any(|it| it.contains(address)));
        let run = Run { span: Span::new(Address(*address), range.len() as u64), offset: range.start };
        super::map(&mut builder, bytes, &run, Permissions { write: !execute && !is_constant, execute })?;
    }
    if bytes.get(header.checksum_offset()) != Some(&header.checksum(bytes)) {
        builder.warn(Warning::new("the ESP image is damaged or cut off: its checksum is wrong"));
    }
    builder.image.entry = Some(builder.place(header.entry));
    Ok(builder)
}
