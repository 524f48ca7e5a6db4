//! Object files of every format, and the static libraries and Rust `.rlib` files that are archives of them.

use object::read::archive::ArchiveFile;
use program::text::shorten;
use program::{Error, Image, OpenOptions, Result, Warning};

use crate::builder::{Builder, MAX_SECTIONS};
use crate::link::{self, Input, Placement};
use crate::{elf, macho, pe};

pub const ARCHIVE: &[u8] = b"!<arch>\n";
const THIN_ARCHIVE: &[u8] = b"!<thin>\n";
/// The slice of a static library that has every member.
const ALL: &str = "all";
const MAX_LIBRARY_SECTIONS: usize = 16 * MAX_SECTIONS;

/// A part of the file.
#[derive(Clone, Copy)]
pub struct Stretch<'a> {
    pub bytes: &'a [u8],
    pub offset: u64,
}

struct Reader {
    is_one: fn(&[u8]) -> bool,
    describe: fn(&[u8], &OpenOptions) -> Result<Image>,
    read: for<'a> fn(&mut Builder<'a>, &mut Input, &'a [u8], u64) -> Result<()>,
}

const READERS: &[Reader] = &[
    Reader { is_one: elf::is_object, describe: elf::describe, read: elf::read_object },
    Reader { is_one: macho::is_object, describe: macho::describe, read: macho::read_object },
    Reader { is_one: pe::object::is_one, describe: pe::object::describe, read: pe::object::read },
];

fn reader(bytes: &[u8]) -> Result<&'static Reader> {
    READERS.iter().find(|it| (it.is_one)(bytes)).ok_or_else(|| crate::unknown::explain(bytes))
}

pub fn is_one(bytes: &[u8]) -> bool {
    bytes.starts_with(ARCHIVE)
        || bytes.starts_with(THIN_ARCHIVE)
        || READERS.iter().any(|it| (it.is_one)(bytes))
}

pub fn load<'a>(bytes: &'a [u8], options: &OpenOptions) -> Result<Builder<'a>> {
    load_part(bytes, Stretch { bytes, offset: 0 }, options.slice.as_deref(), options)
}

/// Links the object that is in a part of the file or, of a library, all members or the one that is named.
pub fn load_part<'a>(
    file: &'a [u8],
    part: Stretch<'a>,
    member: Option<&str>,
    options: &OpenOptions,
) -> Result<Builder<'a>> {
    let Some(mut members) = list(part)? else { return link_all(file, &[(String::new(), part)], options) };
    let chosen = member.unwrap_or(ALL);
    if chosen != ALL {
        let names = Vec::from_iter(members.iter().map(|it| it.0.as_str())).join(", ");
        members.retain(|it| it.0 == chosen);
        if members.is_empty() {
            return Err(Error::invalid(format!("the library has no member `{chosen}`"))
                .hint(format!("choose from {ALL}, {}", shorten(&names, 500))));
        }
    }
    let mut builder = link_all(file, &members, options)?;
    builder.image.slice = Some(chosen.into());
    Ok(builder)
}

fn link_all<'a>(
    file: &'a [u8],
    members: &[(String, Stretch<'a>)],
    options: &OpenOptions,
) -> Result<Builder<'a>> {
    let describe = |part: &Stretch| {
        let reader = reader(part.bytes)?;
        Ok::<_, Error>((reader, (reader.describe)(part.bytes, options)?))
    };
    let about =
        |name: &str, error: Error| if name.is_empty() { error } else { error.about(format!("`{name}`")) };
    let Some((_, image)) = members.iter().find_map(|(_, part)| describe(part).ok()) else {
        let (name, part) =
            members.first().ok_or_else(|| crate::unsupported("the archive has no object file"))?;
        return Err(about(name, describe(part).err().expect("none can be described")));
    };
    let mut builder = Builder::new(file, image, options);
    let (mut input, mut left_out) = (Input { is_library: members.len() > 1, ..Input::default() }, Vec::new());
    for (name, part) in members {
        if builder.is_full(input.sections.len(), MAX_LIBRARY_SECTIONS, "sections") {
            break;
        }
        let read = describe(part).and_then(|(reader, own)| {
            if (own.format, own.arch) != (builder.image.format, builder.image.arch) {
                return Err(crate::unsupported(format!("it is {} for {}", own.format, own.arch)));
            }
            (reader.read)(&mut builder, &mut input, part.bytes, part.offset)
        });
        left_out.extend(read.err().map(|error| about(name, error)));
    }
    if !input
        .sections
        .iter()
        .any(|it| it.size > 0 && it.placement != Placement::Nowhere && !it.name.starts_with(".idata"))
    {
        builder.warn(why_empty(&input, std::mem::take(&mut left_out))?);
    }
    if let Some(first) = left_out.first() {
        let count = left_out.len();
        builder.warn(Warning::new(format!("{count} of the members are left out, such as {}", first.message)));
    }
    link::link(&mut builder, input);
    Ok(builder)
}

/// It is an error unless that is all that the file is meant to be.
fn why_empty(input: &Input, errors: Vec<Error>) -> Result<Warning> {
    let has = |prefix| input.sections.iter().any(|it| it.name.starts_with(prefix));
    Ok(Warning::new(match errors.into_iter().next() {
        _ if has(".idata") => {
            return Err(crate::unsupported("it is an import library, which only names a DLL's functions")
                .hint("open the DLL"));
        }
        Some(error) => return Err(error),
        None if has(".gnu.lto_") => {
            "the file was compiled with `-flto`, so it has no machine code until it is linked"
        }
        None if has(".debug_") => {
            "the file has only debug information, which is read with the program that it belongs to"
        }
        None => "the file has no code and no data",
    }))
}

/// A library's members with their names, or `None` if the bytes are no archive.
fn list(whole: Stretch<'_>) -> Result<Option<Vec<(String, Stretch<'_>)>>> {
    if whole.bytes.starts_with(THIN_ARCHIVE) {
        return Err(crate::unsupported("it is a thin archive, which only names its members")
            .hint("give those instead"));
    }
    if !whole.bytes.starts_with(ARCHIVE) {
        return Ok(None);
    }
    let read = || {
        let members = ArchiveFile::parse(whole.bytes)?.members().map(|member| {
            let member = member?;
            let part =
                Stretch { bytes: member.data(whole.bytes)?, offset: whole.offset + member.file_range().0 };
            Ok((String::from_utf8_lossy(member.name()).into_owned(), part))
        });
        members.collect::<object::Result<Vec<_>>>()
    };
    let mut all = read().map_err(|error| crate::unsupported(format!("the archive is damaged: {error}")))?;
    if all.first().is_some_and(|it| it.0 == "debian-binary") {
        return Err(crate::unsupported("it is a Debian package").hint("`identify` lists what is in it"));
    }
    all.retain(|(name, _)| !name.ends_with(".rmeta"));
    Ok(Some(all))
}

/// A member's name and its bytes.
type Member<'a> = (String, &'a [u8]);

/// Those that have code, or `None` if the file is no archive.
pub fn members(bytes: &[u8]) -> Result<Option<Vec<Member<'_>>>> {
    let all = list(Stretch { bytes, offset: 0 })?;
    Ok(all.map(|all| all.into_iter().map(|(name, part)| (name, part.bytes)).collect()))
}
