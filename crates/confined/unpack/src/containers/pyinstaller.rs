//! What PyInstaller adds to its loader, and the archive of modules inside that. Python's own modules are left out.

use std::io::Read;

use flate2::bufread::ZlibDecoder;
use memchr::memmem;
use program::{Endian, Result};

use super::{Container, MAX_MEMBERS, damaged};
use crate::headers::{little, number, slice, text};

const COOKIE: &[u8] = b"MEI\x0c\x0b\x0a\x0b\x0e";
const COOKIE_BYTES: u64 = 88;
const ENTRY_BYTES: u64 = 18;
const STANDARD_MODULES: &str = include_str!("../../data/python_modules.txt");
const LEFT_OUT: &str = "it is a Python program, whose bytecode is only searched for indicators, but for modules that have \
    the names of Python's or PyInstaller's own";

fn big(bytes: &[u8], offset: u64) -> Option<u64> {
    number(bytes, offset, 4, Endian::Big)
}

fn is_standard(module: &str) -> bool {
    let first = module.split('.').next().unwrap_or(module);
    ["pyiboot", "pyimod", "pyi_rth_", "_pyi_", "_sysconfigdata"].iter().any(|it| module.starts_with(it))
        || STANDARD_MODULES.split_whitespace().any(|it| it == first)
}

/// The archive, and its table of contents. The loader has the cookie's first bytes too, but not what follows them.
fn locate(file: &[u8]) -> Option<(&[u8], &[u8])> {
    memmem::rfind_iter(file, COOKIE).take(16).find_map(|cookie| {
        let field = |offset| big(file, cookie as u64 + offset);
        let archive = slice(file, (cookie as u64 + COOKIE_BYTES).checked_sub(field(8)?)?, field(8)?)?;
        Some((archive, slice(archive, field(12)?, field(16)?)?)).filter(|it| !it.1.is_empty())
    })
}

pub fn list<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    let Some((archive, mut table)) = locate(file) else { return Ok(()) };
    all.maker = Some("PyInstaller");
    all.warnings.push(LEFT_OUT.into());
    while !table.is_empty() {
        let read = || {
            let (entry, rest) =
                table.split_at_checked(big(table, 0).filter(|it| *it > ENTRY_BYTES)? as usize)?;
            Some((entry, rest, slice(archive, big(entry, 4)?, big(entry, 8)?)?, big(entry, 12)?))
        };
        let (entry, rest, stored, size) =
            read().ok_or_else(|| damaged("its table of contents is cut short"))?;
        table = rest;
        let name =
            String::from_utf8_lossy(text(entry, ENTRY_BYTES).unwrap_or(&entry[ENTRY_BYTES as usize..]));
        let name = match entry[17] {
            // Options, links and other programs' files.
            b'o' | b'n' | b'd' => continue,
            b'm' | b'M' if is_standard(&name) => continue,
            b's' if name.starts_with("pyi") && is_standard(&name) => continue,
            b's' | b'm' | b'M' => format!("{name}.pyc"),
            _ if name == "base_library.zip" => continue,
            _ => name.into_owned(),
        };
        match entry[16] {
            0 => all.add(name, stored)?,
            _ => all.add_later(name, size, move || ZlibDecoder::new(stored))?,
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Item<'a> {
    Text(&'a [u8]),
    Number(u64),
    Other,
}

/// The strings and numbers in what Python's `marshal` has written, without the lists and tuples around them.
fn items(mut rest: &[u8]) -> Vec<Item<'_>> {
    const IS_SHARED: u8 = 0x80;
    let (mut all, mut shared) = (Vec::new(), Vec::new());
    let mut next = || {
        let (&tag, body) = rest.split_first()?;
        let text = |width| {
            Some((Item::Text(slice(body, width, little(body, 0, width)?)?), width + little(body, 0, width)?))
        };
        let (item, size) = match tag & !IS_SHARED {
            b'z' | b'Z' => text(1)?,
            b'a' | b'A' | b'u' | b't' | b's' => text(4)?,
            b'i' => (Item::Number(little(body, 0, 4)?), 4),
            b'T' | b'F' => (Item::Number(0), 0),
            b'r' => (*shared.get(little(body, 0, 4)? as usize)?, 4),
            b'[' | b'(' => (Item::Other, 4),
            b')' => (Item::Other, 1),
            b'{' | b'0' => (Item::Other, 0),
            _ => return None,
        };
        shared.extend((tag & IS_SHARED != 0).then_some(item));
        rest = body.get(size as usize..)?;
        Some(item)
    };
    all.extend(std::iter::from_fn(&mut next).take(64 * MAX_MEMBERS).filter(|it| !matches!(it, Item::Other)));
    all
}

pub fn list_modules<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    let table =
        big(file, 8).and_then(|at| file.get(at as usize..)).ok_or_else(|| damaged("it has no table"))?;
    all.warnings.push(LEFT_OUT.into());
    for entry in items(table).chunks(4) {
        let &[Item::Text(name), _, Item::Number(start), Item::Number(size)] = entry else {
            return Err(damaged("its table has another form"));
        };
        let (name, mut code) = (String::from_utf8_lossy(name), Vec::new());
        if is_standard(&name) || size == 0 {
            continue;
        }
        let stored = slice(file, start, size).unwrap_or_default();
        match ZlibDecoder::new(stored).take(all.room.saturating_add(1)).read_to_end(&mut code) {
            Ok(_) => all.add(format!("{name}.pyc"), code)?,
            Err(error) => {
                all.reserve(code.len() as u64)?;
                all.refuse(format!("{name}.pyc"), size, damaged(error))?
            }
        }
    }
    Ok(())
}
