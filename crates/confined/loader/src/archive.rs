//! Static libraries, and Rust's `.rlib` files, which are archives of object files.

use object::read::archive::ArchiveFile;
use program::Result;

/// A member's name and its bytes.
type Member<'a> = (String, &'a [u8]);

/// Those that have code, or `None` if the file is no archive.
pub fn members(bytes: &[u8]) -> Result<Option<Vec<Member<'_>>>> {
    if bytes.starts_with(b"!<thin>\n") {
        return Err(crate::unsupported("it is a thin archive, which only names its members")
            .hint("give those instead"));
    }
    if !bytes.starts_with(b"!<arch>\n") {
        return Ok(None);
    }
    let mut all =
        read(bytes).map_err(|error| crate::unsupported(format!("the archive is damaged: {error}")))?;
    all.retain(|(name, _)| !name.ends_with(".rmeta"));
    Ok(Some(all))
}

fn read(bytes: &[u8]) -> object::Result<Vec<Member<'_>>> {
    let members = ArchiveFile::parse(bytes)?.members();
    members
        .map(|it| it.and_then(|it| Ok((String::from_utf8_lossy(it.name()).into_owned(), it.data(bytes)?))))
        .collect()
}
