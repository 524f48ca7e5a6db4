//! Tells a file's format by its first bytes.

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
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"7z\xbc\xaf", "7z"),
    (b"Rar!\x1a", "rar"),
    (b"MSCF\0", "cab"),
    (b"!<arch>\ndebian-binary", "deb"),
    (b"!<arch>\n", "ar"),
    (b"\xed\xab\xee\xdb", "rpm"),
    (b"xar!", "xar"),
    (b"hsqs", "squashfs"),
    (b"070701", "cpio"),
    (b"070702", "cpio"),
    (b"070707", "cpio"),
    (b"\x27\x05\x19\x56", "uimage"),
    (b"ITSF", "chm"),
    (b"conectix", "vhd"),
    (b"vhdxfile", "vhd"),
    (b"\0asm", "wasm"),
    (b"%PDF", "pdf"),
    (b"{\\rt", "rtf"),
    (b"\xe4\x52\x5c\x7b\x8c\xd8\xa7\x4d", "onenote"),
    (b"\xd0\xcf\x11\xe0", "ole"),
    (b"L\0\0\0\x01\x14\x02\0", "shortcut"),
    (b"PYZ\0", "pyz"),
    (b"\x89PNG", "image"),
    (b"\xff\xd8\xff", "image"),
    (b"GIF8", "image"),
    (b"\0\0\x01\0", "image"),
    (b"RIFF", "media"),
    (b"OggS", "media"),
    (b"ID3", "media"),
    (b"wOFF", "media"),
    (b"wOF2", "media"),
];
/// Each of these is at an offset, and what comes before it can be anything.
const MARKS: &[(usize, &[u8], &str)] =
    &[(257, b"ustar", "tar"), (0x8001, b"CD001", "iso"), (0x8001, b"BEA01", "iso")];
const MAIL_HEADERS: [&str; 8] =
    ["from", "to", "subject", "date", "received", "return-path", "message-id", "mime-version"];
const MAIL_HEADER_BYTES: usize = 32 << 10;

fn is_mail(file: &[u8]) -> bool {
    let start = String::from_utf8_lossy(&file[..file.len().min(MAIL_HEADER_BYTES)]);
    let lines = start.trim_start_matches('\u{feff}').lines().skip_while(|it| it.starts_with("From "));
    let headers = lines.take_while(|it| !it.is_empty()).filter(|it| !it.starts_with([' ', '\t']));
    let names = headers.map_while(|it| Some(it.split_once(':')?.0).filter(|it| !it.contains(' ')));
    names.filter(|name| MAIL_HEADERS.iter().any(|it| it.eq_ignore_ascii_case(name))).count() >= 2
}

pub fn format(file: &[u8]) -> &'static str {
    let is_plain = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    let magic = MAGICS.iter().find(|(magic, _)| file.starts_with(magic)).map(|it| it.1);
    let mark = MARKS.iter().find(|(at, mark, _)| file.get(*at..).is_some_and(|it| it.starts_with(mark)));
    match (magic, file) {
        // A class file has its version where a universal Mach-O file has its few slices.
        (Some("macho"), [0xca, _, _, _, _, _, _, 45..=u8::MAX, ..]) => "class",
        (Some(name), _) => name,
        _ if let Some(mark) = mark => mark.2,
        (_, [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..]) => "bzip2",
        (_, [_, _, _, _, b'f', b't', b'y', b'p', ..]) => "media",
        // Python's code for a module has no arguments. PyInstaller leaves out the header before it.
        (_, [0xe3 | 0x63, 0, 0, 0, 0, 0, 0, 0, 0, ..]) => "pyc",
        (_, [_, _, b'\r', b'\n', _, 0, 0, 0, _, _, _, _, _, _, _, _, 0xe3 | 0x63, 0, ..]) => "pyc",
        (_, [0xff, 0xfe, rest @ ..] | [0xfe, 0xff, _, rest @ ..])
            if rest.iter().step_by(2).take(16).all(is_plain) =>
        {
            "text"
        }
        _ if !file.iter().take(512).all(is_plain) => "unknown",
        _ if is_mail(file) => "mail",
        _ => "text",
    }
}
