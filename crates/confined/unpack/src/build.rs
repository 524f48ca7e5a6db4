//! What a program's headers say about how it was built.

use md5::{Digest, Md5};
use object::elf;
use object::read::elf::{Dyn, ElfFile, FileHeader, ProgramHeader};
use object::{Endianness, Object, ObjectSymbol};
use program::Address;
use program::makeup::{Build, RichHeader};
use yara_x::mods::PE;

use crate::headers::{Directory, Pe, little};

const MAX_TLS_CALLBACKS: u64 = 32;
const MAX_LISTED: usize = 64;
const MAX_VALUE_CHARACTERS: usize = 200;
const PE_FLAGS: [(u32, &str); 5] = [
    (0x40, "ASLR"),
    (0x20, "high-entropy ASLR"),
    (0x100, "DEP"),
    (0x4000, "CFG"),
    (0x80, "forced integrity"),
];
/// The kind of a debug entry which says that the time stamps are a hash.
const REPRODUCIBLE: u64 = 16;

pub fn of_pe(file: &[u8], pe: &Pe, details: &PE) -> Build {
    let (debug, size) = pe.directory(Directory::Debug);
    let entries = pe.at(file, debug).unwrap_or_default().chunks(28).take((size / 28) as usize);
    let is_hash = entries.into_iter().any(|it| little(it, 12, 4) == Some(REPRODUCIBLE));
    let time = jiff::Timestamp::from_second(details.timestamp().into())
        .ok()
        .filter(|_| details.timestamp() != 0 && !is_hash);
    let shown = |text: &str| program::text::shorten(text.trim(), MAX_VALUE_CHARACTERS).into_owned();
    let version =
        details.version_info_list.iter().take(MAX_LISTED).map(|it| (shown(it.key()), shown(it.value())));
    let rich = details.rich_signature.as_ref().map(|rich| RichHeader {
        md5: hex::encode(Md5::digest(rich.clear_data())),
        tools: rich.tools.iter().take(MAX_LISTED).map(|it| (it.toolid(), it.version(), it.times())).collect(),
    });
    Build {
        compiled: time.map(|it| it.to_string()),
        version_information: version.filter(|it| !it.1.is_empty()).collect(),
        rich_header: rich,
        hardening: Some(
            PE_FLAGS
                .iter()
                .filter(|it| details.dll_characteristics() & it.0 != 0)
                .map(|it| it.1.into())
                .collect(),
        ),
        tls_callbacks: tls_callbacks(file, pe, details).unwrap_or_default(),
    }
}

fn tls_callbacks(file: &[u8], pe: &Pe, details: &PE) -> Option<Vec<Address>> {
    let word = if little(pe.header, 24, 2)? == 0x20b { 8 } else { 4 };
    let table = pe.at(file, Some(pe.directory(Directory::Tls).0).filter(|it| *it != 0)?)?;
    let list = pe.at(file, little(table, 3 * word, word)?.checked_sub(details.image_base() as u64)?)?;
    let pointer = |index| little(list, index * word, word).filter(|it| *it != 0).map(Address);
    Some((0..MAX_TLS_CALLBACKS).map_while(pointer).collect())
}

pub fn of_elf(file: &[u8]) -> Build {
    let hardening = match object::File::parse(file) {
        Ok(object::File::Elf32(it)) => Some(elf_hardening(&it)),
        Ok(object::File::Elf64(it)) => Some(elf_hardening(&it)),
        _ => None,
    };
    Build { hardening, ..Build::default() }
}

fn elf_hardening<Elf: FileHeader<Endian = Endianness>>(file: &ElfFile<'_, Elf>) -> Vec<String> {
    let endian = file.endian();
    let segment = |kind| file.elf_program_headers().iter().find(|it| it.p_type(endian) == kind);
    let tags =
        segment(elf::PT_DYNAMIC).and_then(|it| it.dynamic(endian, file.data()).ok()?).unwrap_or_default();
    let binds_now = tags.iter().any(|it| {
        let (tag, value) = (it.d_tag(endian), it.val(endian));
        tag == elf::DT_BIND_NOW
            || (tag == elf::DT_FLAGS && value & 8 != 0)
            || (tag == elf::DT_FLAGS_1 && value & 1 != 0)
    });
    let names = || file.dynamic_symbols().chain(file.symbols()).filter_map(|it| it.name().ok());
    let flags = [
        (file.elf_header().e_type(endian) == elf::ET_DYN, "PIE"),
        (segment(elf::PT_GNU_STACK).is_some_and(|it| !it.p_flags(endian).contains(elf::PF_X)), "NX"),
        (segment(elf::PT_GNU_RELRO).is_some(), if binds_now { "full RELRO" } else { "partial RELRO" }),
        (names().any(|it| it == "__stack_chk_fail"), "stack protector"),
        (names().any(|it| it.starts_with("__") && it.ends_with("_chk")), "FORTIFY"),
    ];
    flags.into_iter().filter(|it| it.0).map(|it| it.1.into()).collect()
}
