//! A file's hashes, and what its headers say about how it was made.

use md5::Md5;
use object::{Object, ObjectSection};
use program::makeup::{Inner, Makeup, Part, Signer, Stretch, entropy};
use program::{FileOffset, FileRange};
use sha2::{Digest, Sha256};
use yara_x::mods::PE;

use crate::headers::{Directory, Elf, Pe, Region, little, slice};
use crate::{archive, embedded, packers, toolchain, upx};

const MAGICS: &[(&[u8], &str)] = &[
    (b"\x7fELF", "elf"),
    (b"MZ", "pe"),
    (b"\xcf\xfa\xed\xfe", "macho"),
    (b"\xce\xfa\xed\xfe", "macho"),
    (b"\xca\xfe\xba\xbe", "macho"),
    (b"\xca\xfe\xba\xbf", "macho"),
    (b"PK\x03\x04", "zip"),
    (b"PK\x05\x06", "zip"),
    (b"dex\n", "dex"),
    (b"#!", "script"),
    (b"\x1f\x8b", "gzip"),
    (b"\xfd7zXZ", "xz"),
    (b"7z\xbc\xaf", "7z"),
    (b"Rar!\x1a", "rar"),
    (b"MSCF", "cab"),
    (b"%PDF", "pdf"),
    (b"\xd0\xcf\x11\xe0", "ole"),
    (b"\x89PNG", "image"),
    (b"\xff\xd8\xff", "image"),
    (b"GIF8", "image"),
];
const MAX_SECTIONS: usize = 200;
/// With no more imports than this, a program must find the rest of what it needs by itself.
const FEW_IMPORTS: i64 = 12;

/// By its first bytes.
pub fn format(file: &[u8]) -> &'static str {
    let is_text = file.iter().take(512).all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    match MAGICS.iter().find(|(magic, _)| file.starts_with(magic)) {
        // A class file has its version where a universal Mach-O file has its few slices.
        Some(([0xca, ..], _)) if file.get(7).is_some_and(|count| *count >= 45) => "class",
        Some((_, name)) => name,
        None if is_text => "text",
        None => "unknown",
    }
}

pub fn identify(file: &[u8]) -> Makeup {
    let mut makeup = Makeup {
        format: format(file).into(),
        size: file.len() as u64,
        sha256: hex::encode(Sha256::digest(file)),
        md5: hex::encode(Md5::digest(file)),
        tlsh: tlsh2::TlshDefaultBuilder::build_from(file)
            .map(|it| String::from_utf8_lossy(&it.hash()).into_owned()),
        ssdeep: fuzzyhash::FuzzyHash::new(file).to_string(),
        entropy: entropy(file),
        ..Makeup::default()
    };
    if makeup.format == "zip" {
        let (members, shortfall) =
            archive::members(file).unwrap_or_else(|error| (Vec::new(), Some(error.message)));
        makeup.parts = members;
        makeup.warnings.extend(shortfall);
        return makeup;
    }
    let pe = Pe::of(file);
    if let Some(pe) = &pe {
        describe_pe(file, pe, &mut makeup);
    } else if let Some(elf) = Elf::of(file) {
        makeup.packer = packers::recognise(file, &elf.loads, elf.entry, !elf.has_sections);
        makeup.sections = named_sections(file).unwrap_or_else(|| stretches(file, &elf.loads));
        makeup.overlay = overlay(elf.end, makeup.size);
    } else {
        makeup.sections = named_sections(file).unwrap_or_default();
    }
    if ["pe", "elf", "macho"].contains(&makeup.format.as_str()) {
        makeup.compiler = toolchain::recognise(file, pe.as_ref());
    }
    makeup.parts = match upx::recognise(file) {
        // Unpacking keeps the overlay, so what is in that is found afterwards.
        Some((_, size)) => vec![Inner { part: Part::Upx, name: "unpacked from UPX".into(), size }],
        None => embedded::find(file),
    };
    makeup
}

fn describe_pe(file: &[u8], pe: &Pe, makeup: &mut Makeup) {
    let details = yara_x::mods::invoke::<PE>(file).unwrap_or_default();
    let is_bare = details.number_of_imported_functions() as i64 <= FEW_IMPORTS
        && pe.directory(Directory::Managed).1 == 0;
    makeup.packer = packers::recognise(file, &pe.sections, pe.entry(), is_bare);
    makeup.sections = stretches(file, &pe.sections);
    let (certificates, size) = pe.directory(Directory::Certificates);
    let is_last = size > 0 && certificates + size >= makeup.size && little(file, certificates, 4).is_some();
    makeup.overlay = overlay(
        pe.end(file).next_multiple_of(if is_last { 8 } else { 1 }),
        if is_last { certificates } else { makeup.size },
    );
    makeup.imphash = imphash(&details);
    let signer = details.signatures.iter().map(|it| Signer {
        subject: it.subject().into(),
        issuer: it.issuer().into(),
        thumbprint: it.thumbprint().into(),
        matches_file: it.verified(),
    });
    makeup.signers = signer.collect();
}

/// The MD5 of `library.function` for each import, in lower case and joined by commas.
fn imphash(details: &PE) -> Option<String> {
    let mut names = Vec::new();
    for import in &details.import_details {
        let library = import.library_name().to_lowercase();
        let stem =
            [".dll", ".sys", ".ocx"].iter().find_map(|it| library.strip_suffix(it)).unwrap_or(&library);
        names.extend(
            import.functions.iter().map(|function| format!("{stem}.{}", function.name().to_lowercase())),
        );
    }
    (!names.is_empty()).then(|| hex::encode(Md5::digest(names.join(","))))
}

fn overlay(start: u64, end: u64) -> Option<FileRange> {
    (0 < start && start < end).then(|| FileRange { offset: FileOffset(start), size: end - start })
}

fn stretch(name: &str, offset: u64, bytes: &[u8]) -> Stretch {
    Stretch {
        name: name.into(),
        offset: FileOffset(offset),
        size: bytes.len() as u64,
        entropy: entropy(bytes),
    }
}

fn stretches(file: &[u8], regions: &[Region]) -> Vec<Stretch> {
    regions.iter().take(MAX_SECTIONS).map(|it| stretch(&it.name, it.offset, it.bytes(file))).collect()
}

fn named_sections(file: &[u8]) -> Option<Vec<Stretch>> {
    let parsed = object::File::parse(file).ok()?;
    let sections = parsed.sections().filter_map(|section| {
        let (offset, size) = section.file_range()?;
        Some(stretch(section.name().ok()?, offset, slice(file, offset, size)?))
    });
    Some(sections.take(MAX_SECTIONS).collect()).filter(|all: &Vec<_>| !all.is_empty())
}
