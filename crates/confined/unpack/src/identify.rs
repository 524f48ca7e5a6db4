//! A file's hashes, and what its headers say about how it was made.

use md5::Md5;
use object::{Object, ObjectSection};
use program::makeup::{Inner, Makeup, Packer, Part, Signer, Stretch, entropy};
use program::{FileOffset, FileRange};
use sha2::{Digest, Sha256};
use yara_x::mods::PE;

use crate::headers::{Directory, Elf, Pe, Region, little, slice};
use crate::{Container, build, embedded, format, packers, toolchain, upx};

const MAX_SECTIONS: usize = 200;
/// With no more imports than this, a program must find the rest of what it needs by itself.
const FEW_IMPORTS: i64 = 12;

/// An overlay that is this large and this dense is compressed or encrypted.
const PAYLOAD_BYTES: u64 = 4096;
const PAYLOAD_ENTROPY: f64 = 7.5;

pub fn identify(file: &[u8], container: &Container) -> Makeup {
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
    (makeup.parts, makeup.warnings) = (container.parts().collect(), container.warnings.clone());
    makeup.installer = container.maker.map(Into::into);
    if program::makeup::is_archive(&makeup.format) {
        return makeup;
    }
    let pe = Pe::of(file);
    if let Some(pe) = &pe {
        describe_pe(file, pe, &mut makeup);
    } else if let Some(elf) = Elf::of(file) {
        makeup.packer = packers::recognise(file, &elf.loads, elf.entry, !elf.has_sections);
        makeup.sections = named_sections(file).unwrap_or_else(|| stretches(file, &elf.loads));
        (makeup.overlay, makeup.build) = (overlay(elf.end, makeup.size), build::of_elf(file));
    } else {
        makeup.sections = named_sections(file).unwrap_or_default();
    }
    if ["pe", "elf", "macho"].contains(&makeup.format.as_str()) {
        makeup.compiler = toolchain::recognise(file, pe.as_ref());
    }
    match upx::recognise(file) {
        // What it holds is compressed, and that makes it look packed.
        _ if container.maker.is_some() => {
            makeup.packer.take_if(|it| it.name == Packer::UNKNOWN);
        }
        // Unpacking keeps the overlay, so what is in that is found afterwards.
        Some((_, size)) => makeup.parts.push(Inner::new(Part::Upx, "unpacked from UPX", size)),
        None => {
            makeup.parts.extend(embedded::find(file, makeup.overlay));
            makeup.warnings.extend(unread_overlay(file, &makeup));
        }
    }
    makeup
}

fn unread_overlay(file: &[u8], makeup: &Makeup) -> Option<String> {
    let overlay = makeup.overlay.filter(|_| makeup.packer.is_none())?;
    let inside = makeup
        .parts
        .iter()
        .filter(|it| matches!(it.part, Part::Range(range) if range.offset >= overlay.offset));
    let left = overlay.size.saturating_sub(inside.map(|it| it.size).sum());
    let is_payload = left >= PAYLOAD_BYTES
        && 2 * left > overlay.size
        && entropy(slice(file, overlay.offset.0, overlay.size)?) >= PAYLOAD_ENTROPY;
    is_payload.then(|| {
        format!(
            "its overlay of {} bytes at file:{} is compressed or encrypted, in a way that is not read",
            overlay.size, overlay.offset
        )
    })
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
    (makeup.imphash, makeup.build) = (imphash(&details), build::of_pe(file, pe, &details));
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
