//! Says what a file seems to be when it is not a format that we load.

use program::Error;

const LOOKALIKES: &[(&[u8], &str)] = &[
    (b"#!", "a script"),
    (b"PK\x03\x04", "a zip archive"),
    (b"7z\xbc\xaf", "a 7z archive"),
    (b"%PDF", "a PDF document"),
    (b"\xd0\xcf\x11\xe0", "an Office document or an installer"),
    (b"\0asm", "WebAssembly"),
    (b"\xfe\xed\xfa", "a big-endian Mach-O file"),
    (b"\x01\xdf", "AIX's XCOFF"),
    (b"\x01\xf7", "AIX's XCOFF"),
    (b"BC\xc0\xde", "LLVM's bitcode"),
    (b"\xde\xc0\x17\x0b", "LLVM's bitcode"),
    (b"MDMP", "a Windows minidump"),
    (b"\xd0\x0d\xfe\xed", "a device tree, or U-Boot's FIT image"),
];

/// What can be a system's root.
const IMAGES: &[(&[u8], &str)] = &[
    (b"hsqs", "a SquashFS image"),
    (b"sqsh", "a SquashFS image"),
    (b"07070", "a cpio archive"),
    (b"\x1f\x8b", "a gzip archive"),
    (b"\xfd7zXZ", "an xz archive"),
];

/// What the files in an archive or a file system start with, or have in their first bytes.
const PROGRAM_MARKS: &[&[u8]] = &[
    b"\x7fELF\x01\x01\x01\0\0\0\0\0",
    b"\x7fELF\x01\x02\x01\0\0\0\0\0",
    b"\x7fELF\x02\x01\x01\0\0\0\0\0",
    b"program cannot be run in DOS",
];

fn among(list: &[(&[u8], &'static str)], bytes: &[u8]) -> Option<&'static str> {
    list.iter().find(|(magic, _)| bytes.starts_with(magic)).map(|(_, what)| *what)
}

fn lookalike(bytes: &[u8]) -> Option<&'static str> {
    let is_text = bytes.iter().take(512).all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    among(IMAGES, bytes).or(among(LOOKALIKES, bytes)).or(is_text.then_some("text"))
}

/// The code in a file that holds other programs is theirs.
fn holds_programs(bytes: &[u8]) -> bool {
    PROGRAM_MARKS.iter().any(|mark| memchr::memmem::find(bytes, mark).is_some())
}

pub fn may_be_firmware(bytes: &[u8]) -> bool {
    lookalike(bytes).is_none() && !holds_programs(bytes)
}

pub fn explain(bytes: &[u8]) -> Error {
    let first = Vec::from_iter(bytes.iter().take(4).map(|byte| format!("{byte:02x}"))).join(" ");
    let detail =
        lookalike(bytes).map_or(format!("it starts with {first}"), |what| format!("it looks like {what}"));
    let error = crate::unsupported(format!("not a program of any format that we read ({detail})"));
    match lookalike(bytes) {
        Some(_) if among(IMAGES, bytes).is_some() => {
            error.hint("`identify` lists what is in it, and FILE/PATH opens one of those")
        }
        Some(_) => error,
        None if holds_programs(bytes) => {
            error.hint("`identify` lists the programs in it; for raw firmware, give `arch`")
        }
        None => error.hint(format!("for raw firmware, {}", crate::firmware::advice(bytes))),
    }
}
