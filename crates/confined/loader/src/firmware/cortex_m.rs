//! The vector table that a Cortex-M's firmware starts with.

use program::{Address, Span, Symbol, SymbolKind};

use crate::builder::{Builder, records, skip};

/// A Cortex-M's exceptions, in the order of its vector table, after the first stack pointer.
const EXCEPTIONS: &str =
    "Reset NMI HardFault MemManage BusFault UsageFault - - - - SVC DebugMon - PendSV SysTick";
const MAX_VECTORS: usize = 512;
const RAM: std::ops::Range<u64> = 0x2000_0000..0x2100_0000;
const BOOT_STAGE_BYTES: u64 = 0x100;

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    records::<object::U32<object::LittleEndian>>(bytes)
        .iter()
        .map(|word| word.get(object::LittleEndian).into())
}

/// The handlers in a Cortex-M's vector table, if the bytes start with one. Unused ones are zero.
fn handlers_in(bytes: &[u8]) -> Option<Vec<u64>> {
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
pub fn base(bytes: &[u8]) -> Option<Address> {
    let handlers = handlers_in(bytes)?;
    let (lowest, highest) = (handlers.iter().filter(|it| **it != 0).min()?, handlers.iter().max()?);
    let bases = (7..28).rev().map(|bits| lowest >> bits << bits);
    bases.into_iter().find(|base| highest - base < bytes.len() as u64).map(Address)
}

/// Names the handlers, and says whether there is a table. An RP2040 has its second stage of booting before that.
pub fn read_vectors(builder: &mut Builder, all: &[u8]) -> bool {
    let table = |offset: u64| {
        let handlers = handlers_in(skip(all, offset)).filter(|it| builder.image.is_mapped(Address(it[0])))?;
        Some((builder.image.base + offset, skip(all, offset), handlers))
    };
    let Some((base, bytes, mut handlers)) = table(0).or_else(|| table(BOOT_STAGE_BYTES)) else {
        return false;
    };
    while handlers.pop_if(|handler| *handler == 0).is_some() {}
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
    let stack = words(bytes).next().filter(|stack| RAM.contains(stack));
    if let Some(stack) = stack {
        super::regions::map_free(builder, Span { start: Address(RAM.start), end: Address(stack) });
    }
    true
}
