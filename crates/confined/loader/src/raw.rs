//! Firmware: bytes with no header, for a processor that the user names.

use program::{
    Address, Arch, Error, FileKind, FileOffset, Format, Image, OpenOptions, Permissions, Platform, Result,
    Span, Symbol, SymbolKind, Warning,
};

use crate::builder::{Builder, records};

/// A Cortex-M's exceptions, in the order of its vector table, after the first stack pointer.
const EXCEPTIONS: &str =
    "Reset NMI HardFault MemManage BusFault UsageFault - - - - SVC DebugMon - PendSV SysTick";
const MAX_VECTORS: usize = 512;
const CORTEX_M_RAM: std::ops::Range<u64> = 0x2000_0000..0x2100_0000;

/// A stretch of the bytes, and where it goes.
pub struct Run {
    pub span: Span,
    pub offset: usize,
}

pub fn load<'a>(bytes: &'a [u8], options: &OpenOptions) -> Result<Builder<'a>> {
    let arch = options.arch.ok_or_else(|| needs_arch(Format::Raw))?;
    let guessed = cortex_m_base(bytes).filter(|_| arch == Arch::Arm && options.base.is_none());
    let base = options.base.or(guessed).unwrap_or_default();
    let mut builder = start(bytes, Format::Raw, arch, base, options);
    if options.base.is_none() {
        builder.warn(Warning::new(format!("no `base` was given, so {base} is assumed")));
    }
    fill(&mut builder, bytes, &[Run { span: Span::new(base, bytes.len() as u64), offset: 0 }])?;
    Ok(builder)
}

pub fn needs_arch(format: Format) -> Error {
    let known: Vec<_> = Arch::all().map(Arch::name).collect();
    crate::unsupported(format!("the {format} file does not say which processor it is for"))
        .hint(format!("give `arch`, one of {}", known.join(", ")))
}

pub fn start<'a>(
    bytes: &'a [u8],
    format: Format,
    arch: Arch,
    base: Address,
    options: &OpenOptions,
) -> Builder<'a> {
    let image = Image { kind: FileKind::Firmware, base, ..Image::new(format, arch, Platform::Unix) };
    Builder::new(bytes, image, options)
}

/// Maps the runs, which are sorted, and finds where execution starts.
pub fn fill(builder: &mut Builder, bytes: &[u8], runs: &[Run]) -> Result<()> {
    let arch = builder.image.arch;
    for run in runs {
        let span = Span::new(builder.place(run.span.start.0), run.span.size());
        if span.size() != run.span.size() || span.end.0 - 1 > u64::MAX >> (64 - 8 * arch.pointer_size()) {
            return Err(Error::invalid(format!(
                "at {}, the file passes the end of {arch}'s addresses",
                span.start
            )));
        }
        builder.map(
            span,
            FileOffset(run.offset as u64),
            span.size(),
            Permissions { write: false, execute: true },
        );
    }
    builder.image.entry = Some(builder.image.base);
    if arch == Arch::Arm {
        read_vectors(builder, &bytes[runs.first().map_or(0, |run| run.offset)..]);
    }
    Ok(())
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    records::<object::U32<object::LittleEndian>>(bytes)
        .iter()
        .map(|word| word.get(object::LittleEndian).into())
}

/// The handlers in a Cortex-M's vector table, if the bytes start with one. Unused ones are zero.
fn cortex_m_handlers(bytes: &[u8]) -> Option<Vec<u64>> {
    let mut words = words(bytes).take(MAX_VECTORS);
    let (stack, reset) = (words.next()?, words.next()?);
    let is_handler = |vector: &u64| vector & 1 == 1 && vector.abs_diff(reset) < bytes.len() as u64;
    // Some vendors keep a checksum among the reserved ones.
    let vectors = [reset]
        .into_iter()
        .chain(words)
        .enumerate()
        .map(|(number, it)| if (6..10).contains(&number) { 0 } else { it });
    let handlers: Vec<_> = vectors.take_while(|vector| *vector == 0 || is_handler(vector)).collect();
    (stack.is_multiple_of(4) && matches!(stack >> 28, 1..=3) && is_handler(&reset) && handlers.len() >= 4)
        .then_some(handlers)
}

/// The roundest address at which every handler lies inside the file.
pub fn cortex_m_base(bytes: &[u8]) -> Option<Address> {
    let handlers = cortex_m_handlers(bytes)?;
    let (lowest, highest) = (handlers.iter().filter(|it| **it != 0).min()?, handlers.iter().max()?);
    let bases = (7..28).rev().map(|bits| lowest >> bits << bits);
    bases.into_iter().find(|base| highest - base < bytes.len() as u64).map(Address)
}

fn read_vectors(builder: &mut Builder, bytes: &[u8]) {
    let handlers = cortex_m_handlers(bytes).filter(|handlers| builder.image.is_mapped(Address(handlers[0])));
    let Some(mut handlers) = handlers else {
        // Nearly every ARM instruction starts with the condition "always", and few Thumb ones do.
        let is_thumb = words(bytes).take(8).filter(|word| word >> 28 == 0xe).count() < 4;
        builder.image.entry = Some(builder.image.base + u64::from(is_thumb));
        return;
    };
    while handlers.pop_if(|handler| *handler == 0).is_some() {}
    let base = builder.image.base;
    builder.image.entry = Some(Address(handlers[0]));
    builder.hints.metadata.push(Span::new(base, 4 * (handlers.len() as u64 + 1)));
    for (number, handler) in handlers.iter().enumerate().filter(|(_, handler)| **handler != 0) {
        let name = match EXCEPTIONS.split(' ').nth(number) {
            _ if number > 0 && handlers.iter().filter(|other| *other == handler).count() > 1 => {
                "Default_Handler".into()
            }
            Some(exception) => format!("{exception}_Handler"),
            None => format!("IRQ{}_Handler", number - 15),
        };
        let address = Address(*handler);
        builder.hints.symbols.push(Symbol {
            name,
            address,
            size: 0,
            kind: SymbolKind::Function,
            global: true,
        });
    }
    // With its RAM mapped, a firmware's variables get names and references.
    let stack = words(bytes).next().filter(|stack| CORTEX_M_RAM.contains(stack));
    let ram = stack.map(|stack| Span { start: Address(CORTEX_M_RAM.start), end: Address(stack) });
    if let Some(ram) =
        ram.filter(|ram| builder.image.segments.iter().all(|it| it.span.overlap(*ram).is_none()))
    {
        builder.map(ram, FileOffset(0), 0, Permissions { write: true, execute: false });
    }
}
