//! Windows' shortcuts (MS-SHLLINK). Their member is the command that they run.

use program::Result;

use super::{Container, damaged};
use crate::headers::{little, slice, text};

const HEADER_BYTES: u64 = 0x4c;
const HAS_ITEMS: u64 = 1;
const HAS_LINK_INFO: u64 = 2;
const IS_UNICODE: u64 = 0x80;
const ENVIRONMENT_BLOCK: u64 = 0xa000_0001;

fn decode(bytes: &[u8], is_wide: bool) -> String {
    let encoding = if is_wide { encoding_rs::UTF_16LE } else { encoding_rs::WINDOWS_1252 };
    encoding.decode_without_bom_handling(bytes).0.split('\0').next().unwrap_or_default().into()
}

/// The path that a list of the shell's items spells: a drive, then folders and a file.
fn path_of_items(mut items: &[u8]) -> String {
    let mut names = Vec::new();
    while let Some(item) =
        little(items, 0, 2).filter(|it| *it > 3).and_then(|it| items.split_off(..it as usize))
    {
        match item[2] {
            0x20..0x30 => names.push(decode(&item[3..], false).trim_end_matches('\\').into()),
            0x30..0x40 => names.extend(item.get(14..).map(|it| decode(it, item[2] & 4 != 0))),
            _ => {}
        }
    }
    names.join("\\")
}

fn path_of_link_info(info: &[u8]) -> Option<String> {
    let part = |start: u64| Some(decode(text(info, start)?, false));
    let base = match little(info, 8, 4)? & 1 {
        1 => part(little(info, 16, 4)?)?,
        _ => little(info, 20, 4).and_then(|share| part(share + little(info, share + 8, 4)?))? + "\\",
    };
    Some(base + &part(little(info, 24, 4)?).unwrap_or_default())
}

/// One line for each different target that it names, since Windows has its own order among them.
fn commands(file: &[u8]) -> Option<String> {
    let (flags, mut at, mut targets) = (little(file, 0x14, 4)?, HEADER_BYTES, Vec::new());
    if flags & HAS_ITEMS != 0 {
        let size = little(file, at, 2)?;
        targets.push(path_of_items(slice(file, at + 2, size)?));
        at += 2 + size;
    }
    if flags & HAS_LINK_INFO != 0 {
        let size = little(file, at, 4)?;
        targets.extend(path_of_link_info(slice(file, at, size)?));
        at += size;
    }
    let mut strings: [String; 5] = Default::default();
    for (string, _) in strings.iter_mut().zip(2..).filter(|it| flags >> it.1 & 1 == 1) {
        let size = little(file, at, 2)? << u64::from(flags & IS_UNICODE != 0);
        *string = decode(slice(file, at + 2, size)?, flags & IS_UNICODE != 0);
        at += 2 + size;
    }
    while let Some(block) = little(file, at, 4).filter(|it| *it >= 8).and_then(|it| slice(file, at, it)) {
        if little(block, 4, 4) == Some(ENVIRONMENT_BLOCK) && targets.len() < 4 {
            targets.extend(block.get(268..).map(|it| decode(it, true)));
        }
        at += block.len() as u64;
    }
    let [_, relative, _, arguments, icon] = strings;
    targets.retain(|it| !it.is_empty());
    targets.dedup_by(|a, b| a.eq_ignore_ascii_case(b));
    targets.extend(targets.is_empty().then_some(relative));
    let lines = targets.iter().map(|target| format!("{}\n", format!("{target} {}", arguments.trim()).trim()));
    Some(lines.chain((!icon.is_empty()).then(|| format!("rem icon {icon}\n"))).collect())
}

pub fn list<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    all.add("command.cmd", commands(file).ok_or_else(|| damaged("it is cut short"))?.into_bytes())
}
