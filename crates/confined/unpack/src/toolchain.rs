//! Names the compiler from the marks that it leaves.

use memchr::memmem;

use crate::headers::{Directory, Pe};

/// A mark, and the name that it stands for. Without a name, the text from the mark on says it.
/// Languages come before the C compilers whose start-up code they link.
const MARKS: &[(&[u8], Option<&str>)] = &[
    (b"\xff Go buildinf:", Some("Go")),
    (b"rustc version ", None),
    (b"/rustc/", Some("Rust")),
    (b"Embarcadero Delphi", Some("Delphi")),
    (b"SOFTWARE\\Borland\\Delphi\\RTL", Some("Delphi")),
    (b"MSVBVM60.DLL", Some("Visual Basic 6")),
    (b"fatal.nim", Some("Nim")),
    (b"clang version ", None),
    (b"GCC: (", None),
    (b"Mingw-w64 runtime failure", Some("MinGW")),
];

/// By the linker's version.
const VISUAL_STUDIO: &[((u8, u8), &str)] = &[
    ((14, 50), "2026"),
    ((14, 30), "2022"),
    ((14, 20), "2019"),
    ((14, 10), "2017"),
    ((14, 0), "2015"),
    ((12, 0), "2013"),
    ((11, 0), "2012"),
    ((10, 0), "2010"),
    ((9, 0), "2008"),
    ((8, 0), "2005"),
    ((7, 0), ".NET"),
    ((6, 0), "6"),
];

pub fn recognise(file: &[u8], pe: Option<&Pe>) -> Option<String> {
    if pe.is_some_and(|pe| pe.directory(Directory::Managed).1 > 0) {
        return Some(".NET".into());
    }
    let marked = MARKS.iter().find_map(|(mark, name)| {
        let rest = &file[memmem::find(file, mark)?..];
        let text = || {
            rest.iter()
                .take(80)
                .take_while(|it| (b' '..=b'~').contains(it))
                .map(|it| char::from(*it))
                .collect()
        };
        Some(name.map_or_else(text, String::from))
    });
    marked.or_else(|| {
        let linker = (*pe?.header.get(26)?, *pe?.header.get(27)?);
        memmem::find(file.get(..Pe::start(file)? as usize)?, b"Rich")?;
        let (_, year) = VISUAL_STUDIO.iter().find(|(first, _)| linker >= *first)?;
        Some(format!("Visual Studio {year} (linker {}.{})", linker.0, linker.1))
    })
}
