//! The features that any program has as a whole.

use std::sync::LazyLock;

use program::{Address, Arch, Format, Image, Platform};
use regex::bytes::Regex;

use crate::{Kind, Matcher};

static STRINGS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [r"(?-u)[\t -~]{4,}", r"(?-u)(?:[\t -~]\x00){4,}"]
        .map(|it| Regex::new(it).expect("the patterns are valid"))
});

/// Whether a PE file starts here, with all its bytes XORed with any one.
fn starts_pe(bytes: &[u8]) -> bool {
    let key = bytes[0] ^ b'M';
    let header =
        || Some(u32::from_le_bytes(bytes.get(0x3c..)?.first_chunk::<4>()?.map(|it| it ^ key)) as usize);
    bytes.get(1) == Some(&(b'Z' ^ key))
        && header().and_then(|at| bytes.get(at..)).is_some_and(|it| it.starts_with(&[b'P' ^ key, b'E' ^ key]))
}

impl Matcher<'_> {
    /// For [`Self::new`].
    pub fn facts_of(image: &Image) -> Vec<(Kind, &'static str)> {
        let is_android = image.libraries.iter().any(|it| it == "liblog.so" || it == "libandroid.so");
        let system = match image.platform {
            _ if image.arch == Arch::Cil => "any",
            Platform::Windows => "windows",
            Platform::Apple => "macos",
            _ if is_android => "android",
            _ => "linux",
        };
        let arch = match image.arch {
            Arch::X86 => "i386",
            Arch::X86_64 => "amd64",
            Arch::AArch64 => "aarch64",
            Arch::Cil => "any",
            _ => "",
        };
        let formats = [
            (image.format == Format::Pe, "pe"),
            (image.format == Format::Elf, "elf"),
            (image.arch == Arch::Cil, "dotnet"),
        ];
        let formats = formats.into_iter().filter(|it| it.0).map(|it| (Kind::Format, it.1));
        formats.chain([(Kind::Os, system), (Kind::Arch, arch)]).collect()
    }

    /// Their places are offsets.
    pub fn strings_of_file(&mut self, file: &[u8]) {
        for found in STRINGS.iter().flat_map(|it| it.find_iter(file)) {
            self.string(
                &String::from_utf8_lossy(found.as_bytes()).replace('\0', ""),
                Address(found.start() as u64),
            );
        }
    }

    pub fn native_file(&mut self, image: &Image, file: &[u8]) {
        self.strings_of_file(file);
        for at in (1..file.len()).filter(|it| starts_pe(&file[*it..])) {
            self.characteristic("embedded pe", Address(at as u64));
        }
        image.sections.iter().for_each(|it| self.name(Kind::Section, &it.name, it.span.start));
        image
            .imports
            .iter()
            .for_each(|it| self.symbol(Kind::Import, it.library.as_deref(), &it.name, it.slot));
        for export in &image.exports {
            self.name(Kind::Export, &export.name, export.address);
            if let Some((library, name)) = export.forwarded_to.as_ref().and_then(|it| it.rsplit_once('.')) {
                self.name(Kind::Export, &format!("{}.{name}", library.to_lowercase()), export.address);
                self.characteristic("forwarded export", export.address);
            }
        }
    }
}
