//! PE exports: by name, by ordinal and forwarded.

use object::{LittleEndian as LE, U16, U32, pe};
use program::{Export, Symbol, SymbolKind, Warning};

use super::{File, at, rva};
use crate::builder::{Builder, MAX_IMPORTS, records};

pub fn read<'a>(builder: &mut Builder<'a>, file: &File<'a>) {
    let Some(directory) = file.directory(builder, pe::IMAGE_DIRECTORY_ENTRY_EXPORT) else { return };
    let Some(header) = records::<pe::ImageExportDirectory>(builder.at(directory.start)).first() else {
        return builder.warn(Warning::at(directory.start, "the export table is not in the file"));
    };
    builder.hints.metadata.push(directory);
    let addresses: &[U32<LE>] = table(builder, header.address_of_functions, header.number_of_functions);
    let names: &[U32<LE>] = table(builder, header.address_of_names, header.number_of_names);
    let indices: &[U16<LE>] = table(builder, header.address_of_name_ordinals, header.number_of_names);

    let mut exports = Vec::new();
    let mut has_name = vec![false; addresses.len()];
    for (name, index) in names.iter().zip(indices) {
        let index = usize::from(index.get(LE));
        if let Some(seen) = has_name.get_mut(index) {
            *seen = true;
            exports.push((index, builder.name(at(builder, name.get(LE)))));
        }
    }
    let ordinal = |index: usize| header.base.get(LE).wrapping_add(index as u32);
    let nameless = (0..addresses.len()).filter(|index| !has_name[*index]);
    exports.extend(nameless.map(|index| (index, format!("ordinal_{}", ordinal(index)))));

    for (index, name) in exports.into_iter().filter(|(index, _)| addresses[*index].get(LE) != 0) {
        let address = rva(builder, addresses[index].get(LE));
        let forwarded_to = directory.contains(address).then(|| builder.name(builder.at(address)));
        if let (None, Some(segment)) = (&forwarded_to, builder.image.segment(address)) {
            let kind = if segment.permissions.execute { SymbolKind::Function } else { SymbolKind::Data };
            builder.hints.symbols.push(Symbol { name: name.clone(), address, size: 0, kind, global: true });
        }
        builder.image.exports.push(Export { name, address, ordinal: Some(ordinal(index)), forwarded_to });
    }
}

fn table<'a, T: object::Pod>(builder: &mut Builder<'a>, start: U32<LE>, count: U32<LE>) -> &'a [T] {
    let all = builder.table(at(builder, start.get(LE)), count.get(LE).into(), "export entries");
    builder.capped(all, MAX_IMPORTS, "exports")
}
