//! Says what a file seems to be when it is not a format that we load.

use program::Error;

const LOOKALIKES: &[(&[u8], &str)] = &[
    (b"#!", "a script"),
    (b"PK\x03\x04", "a zip archive"),
    (b"\x1f\x8b", "a gzip archive"),
    (b"\xfd7zXZ", "an xz archive"),
    (b"7z\xbc\xaf", "a 7z archive"),
    (b"!<arch>", "an ar archive"),
    (b"%PDF", "a PDF document"),
    (b"\0asm", "WebAssembly"),
    (b"\xfe\xed\xfa", "a big-endian Mach-O file"),
];

pub fn explain(bytes: &[u8]) -> Error {
    let start = &bytes[..bytes.len().min(512)];
    let is_text = start.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    let known = LOOKALIKES.iter().find(|(magic, _)| bytes.starts_with(magic)).map(|(_, what)| *what);
    let detail = match known.or(is_text.then_some("text")) {
        Some(what) => format!("it looks like {what}"),
        None => {
            let first: Vec<_> = start.iter().take(4).map(|byte| format!("{byte:02x}")).collect();
            format!("it starts with {}", first.join(" "))
        }
    };
    let error = crate::unsupported(format!(
        "not an ELF, PE or Mach-O executable, nor Android's or Java's code ({detail})"
    ));
    if known.is_some() || is_text {
        error
    } else {
        error.hint("for raw firmware, give `arch`, and `base` if you know it")
    }
}
