//! What a PC runs in real mode: boot sectors, option ROMs, a BIOS, and DOS's `.COM` files.

use program::{Address, Span, Warning};

use super::Run;

const SEGMENT_BYTES: usize = 0x1_0000;
const SECTOR_BYTES: usize = 512;
const SIGNATURE: [u8; 2] = [0x55, 0xaa];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    BootSector,
    OptionRom,
    Bios,
    Com,
}

impl Kind {
    pub fn of(bytes: &[u8]) -> Self {
        // A PC starts with a jump that lies 16 bytes before the end of its ROM.
        let has_reset =
            matches!(bytes.last_chunk::<16>(), Some([0xea | 0xe9, ..] | [_, _, 0xe9, ..] | [0xfa, 0xe9, ..]));
        match bytes {
            _ if bytes.len().is_multiple_of(SEGMENT_BYTES) && has_reset => Self::Bios,
            [0x55, 0xaa, sectors, 0xe9 | 0xeb, ..] if usize::from(*sectors) * SECTOR_BYTES <= bytes.len() => {
                Self::OptionRom
            }
            _ if bytes.len() == SECTOR_BYTES && bytes.ends_with(&SIGNATURE) => Self::BootSector,
            _ => Self::Com,
        }
    }

    /// Why bytes of this kind are taken for 16-bit code, unless most of a BIOS is not.
    pub fn evidence(self) -> Option<&'static str> {
        match self {
            Self::BootSector => Some("it is a sector that ends with 55 AA, as a boot sector does"),
            Self::OptionRom => Some("it starts with 55 AA and a jump, as an option ROM does"),
            Self::Bios | Self::Com => None,
        }
    }
}

/// The one segment that is read as 16-bit code, and its entry point.
pub fn segment(bytes: &[u8], base: Option<Address>) -> (Run, Address, Option<Warning>) {
    let kind = Kind::of(bytes);
    let (usual, entry) = match kind {
        Kind::BootSector => (0x7c00, 0),
        Kind::OptionRom => (0, 3),
        Kind::Bios => (0, 0xfff0),
        Kind::Com => (0x100, 0),
    };
    let offset = if kind == Kind::Bios { bytes.len() - SEGMENT_BYTES } else { 0 };
    let span = Span::new(base.unwrap_or(Address(usual)), (bytes.len() - offset) as u64);
    let message = match kind {
        Kind::Com if base.is_none() => Some("no `base` was given, so 0x100 is assumed, as for a `.COM` file"),
        Kind::Bios if offset > 0 => Some("only the last 64 KB are read, which are the segment F000"),
        _ => None,
    };
    (Run { span, offset }, span.start + entry, message.map(Warning::new))
}

/// Functions start and end alike in 16 bits and in 32. But they reach their frames through `[bp + N]` or `[ebp + N]`.
pub fn has_16_bit_frames(bytes: &[u8]) -> bool {
    let count = |place: u8| {
        bytes.windows(2).filter(|it| matches!(it[0], 0x89 | 0x8b) && it[1] & 0xc7 == place).count()
    };
    bytes.len() <= SEGMENT_BYTES && count(0x46) > 4 * count(0x45)
}
