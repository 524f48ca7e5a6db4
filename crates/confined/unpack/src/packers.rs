//! Tells that an executable is packed, and by what.

use memchr::memmem;
use program::makeup::{Packer, entropy};

use crate::headers::Region;

/// Each packer, and the names that it gives to sections.
const SECTION_NAMES: &[(&str, &[&str])] = &[
    ("UPX", &["UPX0", "UPX1"]),
    ("ASPack", &[".aspack"]),
    ("MPRESS", &[".MPRESS1", ".MPRESS2"]),
    ("Petite", &[".petite"]),
    ("PECompact", &["PEC2", "pec1", "PEC2MO"]),
    ("NsPack", &[".nsp0", ".nsp1", "nsp0", "nsp1"]),
    ("Upack", &[".Upack", ".ByDwing"]),
    ("kkrunchy", &["kkrunchy"]),
    ("RLPack", &[".RLPack"]),
    ("Themida", &[".themida", ".winlice", "Themida"]),
    ("VMProtect", &[".vmp0", ".vmp1", ".vmp2"]),
    ("Enigma", &[".enigma1", ".enigma2"]),
    ("Yoda's Protector", &[".yP", ".y0da"]),
];

/// Compiled code stays under this, and compressed or encrypted data is above it.
const DENSE: f64 = 7.2;
const MIN_SIZE: usize = 1024;
/// Code that is this many times smaller than the data beside it may be no more than a stub.
const STUB_RATIO: usize = 8;

/// `is_bare` says that the file has nearly nothing to link it by: few imports, or no section table.
pub fn recognise(file: &[u8], regions: &[Region], entry: u64, is_bare: bool) -> Option<Packer> {
    let packer = |name: &str, reason: String| Some(Packer { name: name.into(), reason });
    if let Some((method, _)) = crate::upx::recognise(file) {
        return packer("UPX", format!("it has UPX's structures, compressed with {method}"));
    }
    for (name, sections) in SECTION_NAMES {
        if let Some(region) = regions.iter().find(|region| sections.contains(&region.name.as_str())) {
            return packer(name, format!("it has a section named {}", region.name));
        }
    }
    if is_bare && memmem::find(&file[..file.len().min(0x400)], b"UPX!").is_some() {
        return packer("UPX", "its header has UPX's mark".into());
    }
    let code_size: usize = regions.iter().filter(|it| it.is_executable).map(|it| it.bytes(file).len()).sum();
    regions.iter().find_map(|region| {
        let bytes = region.bytes(file);
        let is_changed_code = region.is_executable && region.is_writable;
        let is_aside =
            region.name == ".rsrc" || region.name.contains("debug") || region.name.starts_with('/');
        let dwarfs_code = !region.is_executable && bytes.len() >= STUB_RATIO * code_size;
        let is_bulk = (dwarfs_code || is_bare && 2 * bytes.len() > file.len()) && !is_aside && entry != 0;
        let is_suspect = is_changed_code || is_bulk || (region.is_executable && regions.len() > 2 && is_bare);
        let entropy =
            (is_suspect && bytes.len() >= MIN_SIZE).then(|| entropy(bytes)).filter(|it| *it >= DENSE)?;
        let what = if region.is_executable { "executable" } else { "far larger than the code" };
        packer(Packer::UNKNOWN, format!("{} is {what}, and has an entropy of {entropy}", region.name))
    })
}
