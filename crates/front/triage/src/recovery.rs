//! Takes the files out of a file, and decides whether what comes out is worth a look.

use engine::File;
use program::activity::Kind;
use program::makeup::{Inner, Part, is_program};
use program::{Error, ErrorCode, Result};

use crate::intake::{Item, Technology, is_inert, is_script};
use crate::pipeline::{DEOBFUSCATION, Inquiry};

const MAX_DEPTH: usize = 6;
const MAX_FILES: usize = 256;
const MIN_BYTES: u64 = 64;
const DATA: u8 = 3;
/// The files that are recovered from a sample stay in the store up to this size together, or up to so many times the
/// sample's. The rest are deleted once the report is made, so that a small archive cannot fill the disk for good.
const KEPT_BYTES: u64 = 16 << 20;
const KEPT_TIMES_THE_SAMPLE: u64 = 20;

fn extract(
    inquiry: &Inquiry,
    parent: &Item,
    part: Part,
    name: &str,
    waiting: &[(&Inner, File)],
) -> Result<File> {
    let allowance = KEPT_BYTES.max(inquiry.items[0].makeup.size * KEPT_TIMES_THE_SAMPLE);
    let kept: u64 = inquiry.items[1..].iter().filter(|it| !it.file.is_held()).map(|it| it.makeup.size).sum();
    let kept = waiting.iter().filter(|it| !it.1.is_held()).fold(kept, |all, it| all + it.0.size);
    inquiry.analyzer.engine().extract(&parent.file, part, name, allowance.saturating_sub(kept))
}

/// Why no file of this size may be taken out of the file, after those that are waiting to be added. All recovered files
/// together may be as large as one sample.
fn cap_after(inquiry: &Inquiry, parent: &Item, waiting: &[(&Inner, File)], size: u64) -> Option<String> {
    let limit = inquiry.analyzer.context.engine.settings().max_file_bytes;
    let used = inquiry.items[1..].iter().map(|it| it.makeup.size).chain(waiting.iter().map(|it| it.0.size));
    match used.fold(size, u64::saturating_add) {
        _ if parent.depth >= MAX_DEPTH => Some(format!("files are followed to a depth of {MAX_DEPTH}")),
        _ if inquiry.items.len() + waiting.len() > MAX_FILES => {
            Some(format!("no more than {MAX_FILES} files are recovered"))
        }
        total if total > limit => {
            Some(format!("the recovered files would be larger than {} MB", limit >> 20))
        }
        _ => None,
    }
}

fn cap(inquiry: &Inquiry, parent: &Item, size: u64) -> Option<String> {
    cap_after(inquiry, parent, &[], size)
}

pub fn add(inquiry: &mut Inquiry, item: Item) {
    if inquiry.items.iter().all(|it| it.file.sha256 != item.file.sha256) {
        inquiry.items.push(item.into());
    }
}

/// Programs come first when a cap is reached, then scripts, then what can hold either, and mere data last.
fn rank(inner: &Inner) -> u8 {
    match inner.format.as_deref() {
        Some(format) if is_inert(&inner.name, format) => DATA,
        Some(format) if is_script(&inner.name, format) || format == "shortcut" => 1,
        Some(format) if !is_program(format) => 2,
        _ => 0,
    }
}

/// An archive's members, what UPX has packed, and files that lie plainly inside another, but for mere data.
pub fn parts(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    take_parts(inquiry, item, |rank| rank < DATA);
    Ok(())
}

/// The rest, once no other file has a program left to give.
pub fn data(inquiry: &mut Inquiry, item: &Item) {
    take_parts(inquiry, item, |rank| rank == DATA);
}

fn name_of(item: &Item, inner: &Inner) -> String {
    let own = &item.file.name;
    match inner.part {
        // A compressed file is named as its tools would name it.
        Part::Member(_) if inner.name.is_empty() => match own.rsplit_once('.') {
            Some((stem, "gz" | "xz" | "bz2" | "zst")) => stem.into(),
            _ => format!("{own} (unpacked)"),
        },
        Part::Member(_) if !["text", "script"].contains(&item.makeup.format.as_str()) => inner.name.clone(),
        _ => format!("{own} ({})", inner.name),
    }
}

/// All are taken out before any is opened, so that the worker which has unpacked the archive is still there.
fn take_parts(inquiry: &mut Inquiry, item: &Item, is_wanted: fn(u8) -> bool) {
    let (mut wanted, mut capped, mut waiting, mut failed) =
        (item.parts(), Vec::new(), Vec::new(), Vec::new());
    wanted.retain(|it| it.size > 0 && is_wanted(rank(it)));
    wanted.sort_by_key(|it| rank(it));
    for inner in wanted {
        match cap_after(inquiry, item, &waiting, inner.size) {
            Some(why) => capped.push((&inner.name, why)),
            None if failed.len() >= MAX_FILES => {
                capped.push((&inner.name, "too many others have failed".into()))
            }
            None => match extract(inquiry, item, inner.part, &name_of(item, inner), &waiting) {
                Ok(file) => waiting.push((inner, file)),
                Err(error) => failed.push((inner, error)),
            },
        }
    }
    for (inner, file) in waiting {
        match Item::take_in(inquiry, file, None, item.depth + 1) {
            Ok(mut child) => {
                child.is_message = ["mail", "text", "script"].contains(&item.makeup.format.as_str());
                inquiry.shells.extend(
                    (inner.part == Part::Upx && child.view().is_ok()).then(|| item.file.sha256.clone()),
                );
                add(inquiry, child);
            }
            Err(error) => failed.push((inner, error)),
        }
    }
    for (inner, error) in failed {
        match inner.part {
            // The emulator may still get past a header that has been tampered with.
            Part::Upx => {
                inquiry.limit(DEOBFUSCATION, item, format!("UPX's data cannot be read: {}", error.message))
            }
            _ => inquiry.give_up(
                DEOBFUSCATION,
                item,
                format!("`{}` cannot be taken out: {}", inner.name, error.message),
            ),
        }
    }
    if let Some((first, why)) = capped.first() {
        let first = program::text::shorten(first, 80);
        inquiry.give_up(
            DEOBFUSCATION,
            item,
            format!("{} of its parts were left out, from `{first}` on: {why}", capped.len()),
        );
    }
}

/// Adds a part whose size is not known beforehand.
pub fn take(inquiry: &mut Inquiry, item: &Item, part: Part, name: &str) -> Result<()> {
    let file = extract(inquiry, item, part, name, &[])?;
    let child = Item::take_in(inquiry, file, None, item.depth + 1)?;
    cap(inquiry, item, child.makeup.size)
        .map_or(Ok(()), |why| Err(Error::new(ErrorCode::FileTooLarge, why)))?;
    add(inquiry, child);
    Ok(())
}

fn was_emulated(file: &File) -> bool {
    let recipe = file.options.origin.as_ref().and_then(|it| serde_json::from_str(&it.recipe).ok());
    matches!(recipe, Some(crate::recipes::Recipe::Extract { part: Part::Emulated }))
}

/// Has the emulator run a program that is packed or that unpacks something, and then an agent try.
pub fn by_running(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    let shows_signs = || {
        Ok::<_, Error>(item.view()?.program().activity()?.deeds.iter().any(|it| it.kind == Kind::Unpacking))
    };
    if inquiry.shells.contains(&item.file.sha256) || (item.makeup.packer.is_none() && !shows_signs()?) {
        return Ok(());
    }
    let name = format!("{} (unpacked by emulation)", item.file.name);
    let emulated = match cap(inquiry, item, 0) {
        Some(why) => Err(Error::new(ErrorCode::FileTooLarge, why)),
        None => extract(inquiry, item, Part::Emulated, &name, &[]),
    };
    match emulated
        .and_then(|file| accept(inquiry, item, file))
        .or_else(|error| crate::agents::unpack(inquiry, item).ok_or(error))
    {
        Ok(child) => add(inquiry, child),
        Err(error) if item.makeup.packer.is_some() => {
            inquiry.give_up(DEOBFUSCATION, item, format!("it is still packed: {}", error.message))
        }
        // A program that has unpacked itself still has its stub.
        Err(_) if was_emulated(&item.file) => {}
        Err(error) => inquiry.miss_code(
            DEOBFUSCATION,
            item,
            format!("code that it makes in memory was not recovered: {}", error.message),
        ),
    }
    Ok(())
}

/// Whoever has unpacked it, only this decides whether the result counts.
pub fn accept(inquiry: &Inquiry, parent: &Item, file: File) -> Result<Item> {
    let is_known = inquiry.items.iter().any(|it| it.file.sha256 == file.sha256);
    let item = Item::take_in(inquiry, file, None, parent.depth + 1)?;
    let problem = match item.view().map(|it| it.facts().functions.len()) {
        _ if is_known => "the result is a file that is known already".into(),
        _ if item.makeup.size < MIN_BYTES => format!("the result has only {} bytes", item.makeup.size),
        _ if let Some(why) = cap(inquiry, parent, item.makeup.size) => why,
        _ if item.technology == Technology::Archive && !item.makeup.parts.is_empty() => return Ok(item),
        Ok(0) => "the result has no code".into(),
        Ok(_) => return Ok(item),
        Err(error) => format!("the result is neither an archive nor a program: {}", error.message),
    };
    Err(Error::new(ErrorCode::UnsupportedFile, problem))
}
