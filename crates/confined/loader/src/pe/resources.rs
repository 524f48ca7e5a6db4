//! PE resources: a tree of types, names and languages.

use object::{LittleEndian as LE, U16, pe};
use program::{Resource, Span};

use super::{File, rva};
use crate::builder::{Builder, prefix, records, skip};

const MAX_ENTRIES: usize = 100_000;
const MAX_NAME_CHARACTERS: usize = 256;
/// Says that an entry's name, or what it leads to, is itself an offset into the tree.
const INDIRECT: u32 = 0x8000_0000;

/// By number, from one.
const KINDS: &str = "CURSOR BITMAP ICON MENU DIALOG STRING FONTDIR FONT ACCELERATOR RCDATA MESSAGETABLE \
    GROUP_CURSOR 13 GROUP_ICON 15 VERSION DLGINCLUDE 18 PLUGPLAY VXD ANICURSOR ANIICON HTML MANIFEST";

pub fn read<'a>(builder: &mut Builder<'a>, file: &File<'a>) {
    let Some(directory) = file.directory(builder, pe::IMAGE_DIRECTORY_ENTRY_RESOURCE) else { return };
    let (tree, mut seen) = (builder.at(directory.start), 0);
    // Tables can be shared, so every entry that is visited counts against the cap.
    let mut below = |builder: &mut Builder, offset: u32| {
        let all = if offset & INDIRECT == 0 { &[][..] } else { entries(tree, offset & !INDIRECT) };
        seen += all.len();
        if builder.is_full(seen, MAX_ENTRIES, "resources") { &[][..] } else { all }
    };
    let leads_to = |entry: &pe::ImageResourceDirectoryEntry| entry.offset_to_data_or_directory.get(LE);
    for kind in below(builder, INDIRECT) {
        let number = kind.name_or_id.get(LE);
        let known = KINDS.split_whitespace().nth(number.wrapping_sub(1) as usize);
        let kind_name = known.map_or_else(|| name(tree, number), str::to_owned);
        for item in below(builder, leads_to(kind)) {
            for language in below(builder, leads_to(item)) {
                let Some(data) =
                    records::<pe::ImageResourceDataEntry>(skip(tree, leads_to(language))).first()
                else {
                    continue;
                };
                let span = Span::new(rva(builder, data.offset_to_data.get(LE)), data.size.get(LE).into());
                builder.image.resources.push(Resource {
                    kind: kind_name.clone(),
                    name: name(tree, item.name_or_id.get(LE)),
                    language: language.name_or_id.get(LE),
                    span,
                });
            }
        }
    }
    if let Some(span) = builder.image.resources.iter().find(|it| it.kind == "VERSION").map(|it| it.span) {
        builder.image.versions = versions(prefix(builder.at(span.start), span.size().min(u16::MAX.into())));
    }
}

/// The numbers that follow keys such as `FileVersion`. A key runs on from its header, so only its end is compared.
fn versions(resource: &[u8]) -> Vec<String> {
    let units = Vec::from_iter(records::<U16<LE>>(resource).iter().map(|it| it.get(LE)));
    let texts = units.split(|it| *it == 0).filter(|it| !it.is_empty());
    let texts = Vec::from_iter(texts.map(String::from_utf16_lossy));
    let values = texts.windows(2).filter(|it| it[0].ends_with("Version")).map(|it| &it[1]);
    values.map(|it| it.chars().take_while(|c| *c == '.' || c.is_ascii_digit()).collect()).collect()
}

fn entries(tree: &[u8], offset: u32) -> &[pe::ImageResourceDirectoryEntry] {
    let table = skip(tree, offset);
    let Some(header) = records::<pe::ImageResourceDirectory>(table).first() else { return &[] };
    let count = usize::from(header.number_of_named_entries.get(LE))
        + usize::from(header.number_of_id_entries.get(LE));
    let all = records(&table[size_of_val(header)..]);
    &all[..count.min(all.len())]
}

fn name(tree: &[u8], name_or_id: u32) -> String {
    match records::<U16<LE>>(skip(tree, name_or_id & !INDIRECT)) {
        [length, text @ ..] if name_or_id & INDIRECT != 0 => {
            let units =
                text.iter().take(usize::from(length.get(LE)).min(MAX_NAME_CHARACTERS)).map(|it| it.get(LE));
            String::from_utf16_lossy(&units.collect::<Vec<_>>())
        }
        _ => name_or_id.to_string(),
    }
}
