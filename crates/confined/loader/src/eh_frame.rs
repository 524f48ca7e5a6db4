//! Function extents from DWARF call-frame information (`.eh_frame`).

use gimli::{
    BaseAddresses, CallFrameInstruction as Rule, CieOrFde, EhFrame, EhFrameHdr, EndianSlice, RunTimeEndian,
    UnwindSection,
};
use program::{Address, Endian, ExceptionTable, Span, Unwind, Warning};

use crate::builder::{Builder, MAX_SYMBOLS, prefix};

type Bytes<'a> = EndianSlice<'a, RunTimeEndian>;

fn endian(builder: &Builder) -> RunTimeEndian {
    match builder.image.arch.endian() {
        Endian::Little => RunTimeEndian::Little,
        Endian::Big => RunTimeEndian::Big,
    }
}

/// Where the frames are, going by the `.eh_frame_hdr` at `header`.
pub fn locate(builder: &Builder, header: Address) -> Option<Address> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.0);
    let parsed = EhFrameHdr::new(builder.at(header), endian(builder));
    let parsed = parsed.parse(&bases, builder.image.arch.pointer_size()).ok()?;
    parsed.eh_frame_ptr().direct().ok().map(Address)
}

/// Reads the frames at `start`, up to `size` bytes or the terminator.
pub fn read(builder: &mut Builder, start: Address, size: u64) {
    let mut frames = EhFrame::new(prefix(builder.at(start), size), endian(builder));
    frames.set_address_size(builder.image.arch.pointer_size());
    frames.set_vendor(gimli::Vendor::AArch64);
    let bases = BaseAddresses::default().set_eh_frame(start.0);
    let mut entries = frames.entries(&bases);
    let mut end = start;
    while !builder.is_full(builder.hints.unwind.len(), MAX_SYMBOLS, "unwind entries") {
        let partial = match entries.next() {
            Ok(Some(CieOrFde::Fde(partial))) => partial,
            Ok(Some(CieOrFde::Cie(_))) => continue,
            Ok(None) => break,
            Err(error) => {
                builder.warn(Warning::at(end, format!("the unwind table is damaged from here on: {error}")));
                break;
            }
        };
        end = start + (partial.offset() + partial.entry_len() + 4) as u64;
        if let Ok(entry) = partial.parse(EhFrame::cie_from_offset) {
            let span = Span::new(Address(entry.initial_address()), entry.len());
            let fragment = starts_inside_a_frame(entry.instructions(&frames, &bases));
            builder.hints.unwind.push(Unwind { span, fragment });
            if let Some(gimli::Pointer::Direct(data)) = entry.lsda()
                && builder.image.is_mapped(Address(data))
                && !builder.at(Address(data)).starts_with(&[0; 4])
            {
                builder.hints.exception_tables.push(ExceptionTable { code: span.start, data: Address(data) });
                if builder.image.arch.is_x86() {
                    builder
                        .hints
                        .pushed_arguments
                        .extend(pushed_arguments(span, entry.instructions(&frames, &bases)));
                }
            }
        }
    }
    builder.hints.metadata.push(Span { start, end });
}

/// It ends with a zero, unless it is empty. x86 counts in bytes.
fn pushed_arguments(
    span: Span,
    mut rules: gimli::CallFrameInstructionIter<'_, Bytes<'_>>,
) -> Vec<(Address, u32)> {
    let (mut at, mut sizes) = (span.start, Vec::new());
    while let Ok(Some(rule)) = rules.next() {
        match rule {
            Rule::AdvanceLoc { delta } => at = at + u64::from(delta),
            Rule::ArgsSize { size } if span.contains(at) => sizes.push((at, size as u32)),
            _ => {}
        }
    }
    sizes.extend(sizes.last().map(|_| (span.end.offset(-1), 0)));
    sizes
}

/// A function changes its frame only after an instruction has run. A cold part that a compiler has
/// split off describes a frame before its first one.
fn starts_inside_a_frame(mut rules: gimli::CallFrameInstructionIter<'_, Bytes<'_>>) -> bool {
    while let Ok(Some(rule)) = rules.next() {
        match rule {
            Rule::AdvanceLoc { delta: 1.. } | Rule::SetLoc { .. } => return false,
            Rule::DefCfaOffset { .. } | Rule::DefCfaExpression { .. } | Rule::Offset { .. } => return true,
            Rule::DefCfa { offset: 9..2047, .. } => return true,
            _ => {}
        }
    }
    false
}
