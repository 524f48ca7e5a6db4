//! Reads a chip's description in CMSIS's SVD format, which names its peripherals' registers and its interrupts.

use program::{
    Address, Declarations, Error, FileOffset, Image, Permissions, Qualifiers, Result, Segment, Span, Symbol,
    SymbolKind, Type,
};
use svd_parser::svd::{Device, RegisterInfo};
use svd_parser::{Config, ValidateLevel};

use crate::Loaded;
use crate::debug::table::identifier;

const MAX_REGISTERS: usize = 200_000;
/// Peripherals that are nearer to each other than this are mapped as one.
const PAGE: u64 = 0x1000;

fn parse(bytes: &[u8]) -> Result<Device> {
    let config = Config::default().validate_level(ValidateLevel::Disabled).ignore_enums(true);
    let text = encoding_rs::UTF_8.decode(bytes).0;
    svd_parser::parse_with_config(text.trim_start(), &config.expand(true).expand_properties(true))
        .map_err(|error| crate::unsupported(format!("it is no SVD file, or is damaged: {error:#}")))
}

/// Each register becomes a variable such as `GPIOA_ODR`.
pub fn read(loaded: &mut Loaded, declarations: &mut Declarations, bytes: &[u8]) -> Result<()> {
    let (device, mut registers) = (parse(bytes)?, Vec::new());
    for peripheral in &device.peripherals {
        let own = |it: &RegisterInfo| {
            let size =
                it.properties.size.map(|bits| bits / 8).filter(|it| [1, 2, 8].contains(it)).unwrap_or(4);
            let address = Address(peripheral.base_address) + u64::from(it.address_offset);
            (Span::new(address, size.into()), identifier(&format!("{}_{}", peripheral.name, it.name)))
        };
        registers.extend(peripheral.all_registers().map(|it| own(it)));
        if registers.len() > MAX_REGISTERS {
            return Err(Error::invalid(format!("it has more than {MAX_REGISTERS} registers")));
        }
    }
    // Of those that share a place, as a timer's do in its several modes, the first is taken.
    registers.sort_by_key(|(span, _)| span.start);
    registers.dedup_by(|next, kept| next.0.start < kept.0.end);
    let image = &mut loaded.image;
    let has_bytes = |address| image.file_offset(address).is_some();
    registers.retain(|(span, _)| span.end.0 - 1 <= image.arch.last_address() && !has_bytes(span.start));
    let pages = registers.iter().map(|(span, _)| Span::new(Address(span.start.0 / PAGE * PAGE), PAGE));
    map(image, &Span::merge(pages.collect()));
    for (span, name) in registers {
        let volatile = Qualifiers { is_const: false, is_volatile: true };
        let ty = Type::Qualified(volatile, Box::new(Type::Unsigned(span.size() as u8)));
        declarations.variables.entry(span.start).or_insert(ty);
        let (address, size) = (span.start, span.size());
        loaded.hints.symbols.push(Symbol { name, address, size, kind: SymbolKind::Data, global: true });
    }
    for interrupt in device.peripherals.iter().flat_map(|it| &it.interrupt) {
        let numbered = format!("IRQ{}_Handler", interrupt.value);
        let handlers = loaded.hints.symbols.iter_mut().take_while(|it| it.kind == SymbolKind::Function);
        for handler in handlers.filter(|it| it.name == numbered) {
            handler.name = identifier(&format!("{}_IRQHandler", interrupt.name));
        }
    }
    Ok(())
}

fn map(image: &mut Image, pages: &[Span]) {
    let free = Span::subtract(pages, &Span::merge(image.segments.iter().map(|it| it.span).collect()));
    let permissions = Permissions { write: true, execute: false };
    image.segments.extend(free.iter().map(|span| Segment {
        span: *span,
        offset: FileOffset(0),
        file_size: 0,
        permissions,
    }));
    image.segments.sort_by_key(|it| it.span);
    image.devices = Span::merge([&image.devices[..], &free].concat());
}
