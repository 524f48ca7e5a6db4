//! What a small controller has that no file says: its RAM, its ports and its table of interrupts.

use program::{Address, Arch, FileKind, FileOffset, Permissions, Span, Symbol, SymbolKind, Variant, Warning};

use super::regions::map_free;
use crate::builder::Builder;

/// Where the description of the 8051 has its other address spaces.
const XDATA: u64 = 0x1_0000;
const IDATA: u64 = 0x2_0000;
const SFR: u64 = 0x3_0000;

/// Those that every 8051 or 8052 has.
const SPECIAL_REGISTERS: &[(u64, &str)] = &[
    (0x80, "P0"),
    (0x81, "SP"),
    (0x87, "PCON"),
    (0x88, "TCON"),
    (0x89, "TMOD"),
    (0x8a, "TL0"),
    (0x8b, "TL1"),
    (0x8c, "TH0"),
    (0x8d, "TH1"),
    (0x90, "P1"),
    (0x98, "SCON"),
    (0x99, "SBUF"),
    (0xa0, "P2"),
    (0xa8, "IE"),
    (0xb0, "P3"),
    (0xb8, "IP"),
    (0xc8, "T2CON"),
    (0xd0, "PSW"),
];

const MAX_VECTORS: u64 = 64;
const MSP430_RESET: u64 = 0xfffe;
/// Keil's start-up code clears RAM with `mov r0, #N; clr a; mov @r0, a; djnz r0`.
const KEIL_CLEARS: [u8; 4] = [0xe4, 0xf6, 0xd8, 0xfd];
/// How far into start-up code such things are looked for.
const START_UP_BYTES: usize = 128;

/// That of a raw file. An MSP430's flash ends with its vectors, at the end of its addresses.
pub fn base(bytes: &[u8], arch: Arch) -> (Address, Option<Warning>) {
    if arch != Arch::Msp430 {
        return (Address(0), None);
    }
    let base = Address(0x1_0000_u64.saturating_sub(bytes.len() as u64));
    (
        base,
        Some(Warning::new(format!("the base {base} is a guess: the file then ends with the reset vector"))),
    )
}

pub fn complete(builder: &mut Builder) {
    if builder.image.kind.is_unlinked() {
        return;
    }
    let handlers = match builder.image.arch {
        Arch::Msp430 => msp430(builder),
        Arch::I8051 => i8051(builder),
        Arch::Avr | Arch::Avr6 => avr(builder),
        _ => return,
    };
    builder.image.devices = Span::merge(std::mem::take(&mut builder.image.devices));
    builder.image.kind = FileKind::Firmware;
    name_handlers(builder, &handlers);
}

fn span(start: u64, end: u64) -> Span {
    Span { start: Address(start), end: Address(end) }
}

fn add_device(builder: &mut Builder, span: Span) {
    let own = map_free(builder, span);
    builder.image.devices.extend(own);
}

fn add_name(builder: &mut Builder, address: Address, name: String, kind: SymbolKind) {
    if builder.hints.symbols.iter().all(|it| it.address != address) {
        let size = (kind == SymbolKind::Data).into();
        builder.hints.symbols.push(Symbol { name, address, size, kind, global: true });
    }
}

/// Each with its number. Zero is for a reset.
fn name_handlers(builder: &mut Builder, handlers: &[(u64, Address)]) {
    for &(number, address) in handlers {
        if builder.image.segment(address).is_none_or(|it| !it.permissions.execute) {
            continue;
        }
        let name = match number {
            0 => {
                builder.image.entry = Some(address);
                "Reset_Handler".into()
            }
            _ if handlers.iter().filter(|it| it.1 == address).count() > 1 => "Default_Handler".into(),
            _ => format!("Vector{number}_Handler"),
        };
        builder.hints.entries.push(address);
        add_name(builder, address, name, SymbolKind::Function);
    }
}

/// Its vectors are addresses, and are counted down from the last word of flash.
fn msp430(builder: &mut Builder) -> Vec<(u64, Address)> {
    add_device(builder, span(0, 0x200));
    map_free(builder, span(0x200, 0x1000));
    let vector =
        |number| Some((number, builder.rewritten_memory().pointer(Address(MSP430_RESET - 2 * number))?));
    let vectors = Vec::from_iter((0..16).map_while(vector));
    builder.hints.metadata.push(span(MSP430_RESET + 2 - 2 * vectors.len() as u64, MSP430_RESET + 2));
    Vec::from_iter(vectors.into_iter().filter(|it| it.1.0.is_multiple_of(2)))
}

/// Its vectors are jumps, all of one size, at the start of flash.
fn avr(builder: &mut Builder) -> Vec<(u64, Address)> {
    let (arch, code) = (builder.image.arch, builder.image.segments.iter().find(|it| it.permissions.execute));
    let first = code.map_or(Address(0), |it| it.span.start);
    let word = |at: Address| builder.rewritten_memory().number(at, 2);
    // The lowest bit of `jmp` chooses the upper 128 KB.
    let size = if matches!(word(first), Some(0x940c | 0x940d)) { 4 } else { 2 };
    let target = |at: Address| match word(at)? {
        bits @ (0x940c | 0x940d) if size == 4 => {
            Some(Address(arch.code_address((bits & 1) << 16 | word(at + 2)?)))
        }
        bits @ 0xc000..0xd000 => Some(at.offset(2 + 2 * ((bits << 52) as i64 >> 52))),
        _ => None,
    };
    let mut handlers = Vec::<(u64, Address)>::new();
    for (number, at) in (0..MAX_VECTORS).map(|number| (number, first + size * number)) {
        let Some(to) = target(at).filter(|_| handlers.iter().all(|it| it.1 != at)) else { break };
        handlers.push((number, to));
    }
    builder.hints.metadata.push(Span::new(first, size * handlers.len() as u64));
    (builder.image.base, builder.image.entry) = (Address(0), Some(first));
    if let Some((_, start)) = handlers.first().filter(|_| builder.image.format.is_firmware()) {
        map_initial_data(builder, *start);
    }
    add_device(builder, span(0x20, 0x100));
    map_free(builder, span(0x100, 0x4200));
    add_name(builder, Address(0x5f), "SREG".into(), SymbolKind::Data);
    handlers
}

/// GCC's start-up code copies the variables and the strings from flash: it loads the upper byte of their end, then `X`
/// and `Z`, and compares `r26` in a loop.
fn map_initial_data(builder: &mut Builder, start: Address) -> Option<()> {
    let words = builder.rewritten_memory().rest(start).as_chunks::<2>().0.iter().take(START_UP_BYTES / 2);
    let words = Vec::from_iter(words.map(|it| u64::from(u16::from_le_bytes(*it))));
    let byte = |word: u64| word >> 4 & 0xf0 | word & 15;
    let loads = |run: &[u64]| run.iter().map(|it| it & 0xf0f0).eq([0xe010, 0xe0a0, 0xe0b0, 0xe0e0, 0xe0f0]);
    let run = &words[words.windows(5).position(loads)?..];
    let last = run.iter().find(|it| **it & 0xf0f0 == 0x30a0)?;
    let data = span(byte(run[2]) << 8 | byte(run[1]), byte(run[0]) << 8 | byte(*last));
    let source = Address(builder.image.arch.code_address(0) + (byte(run[4]) << 8 | byte(run[3])));
    let FileOffset(offset) = builder.image.file_offset(source).filter(|_| data.start < data.end)?;
    let size = data.size().min(builder.rewritten_memory().rest(source).len() as u64);
    builder.map(data, FileOffset(offset), size, Permissions { write: true, execute: false });
    builder.hints.metadata.push(Span::new(source, size));
    Some(())
}

/// Each of its vectors is eight bytes of code, which is mostly a jump.
fn i8051(builder: &mut Builder) -> Vec<(u64, Address)> {
    let first = builder.image.base;
    let target = |at: Address| match builder.rewritten_memory().rest(at) {
        [0x02, high, low, ..] => Some(Address(u16::from_be_bytes([*high, *low]).into())),
        _ => None,
    };
    let mut handlers = Vec::from_iter(target(first).map(|to| (0, to)));
    let mut end = first + 3 * handlers.len() as u64;
    for (number, at) in (1..MAX_VECTORS).map(|number| (number, first + (8 * number - 5))) {
        if handlers.iter().any(|it| (first..at + 4).contains(&it.1)) {
            break;
        }
        // One that is not used is empty, or only returns.
        match (target(at), builder.rewritten_memory().number(at, 1)) {
            (Some(to), _) => handlers.push((number, to)),
            (None, Some(0 | 0xff | 0x32)) => {}
            _ => break,
        }
        end = at + 3;
    }
    let start = handlers.first().map_or(first, |it| it.1);
    let is_keil = builder
        .rewritten_memory()
        .rest(start)
        .windows(6)
        .take(START_UP_BYTES)
        .any(|it| it[0] == 0x78 && it[2..] == KEIL_CLEARS);
    builder.image.variant = if is_keil { Variant::Keil } else { Variant::Plain };
    builder.hints.metadata.push(Span { start: first, end: end.min(start.max(first + 3)) });
    // External memory can be RAM or a device's registers, and taking it all for the latter is never wrong.
    add_device(builder, span(XDATA, XDATA + 0x1_0000));
    map_free(builder, span(IDATA, IDATA + 0x100));
    add_device(builder, span(SFR + 0x80, SFR + 0x100));
    for (offset, name) in SPECIAL_REGISTERS {
        add_name(builder, Address(SFR + offset), (*name).into(), SymbolKind::Data);
    }
    handlers
}
