//! Files that hold others: archives, installers, mail and documents. A member's name is only ever shown, and never becomes a path.

mod archives;
mod bundle;
mod compound;
mod filesystems;
mod iso;
mod layers;
mod links;
mod mail;
mod nsis;
mod pyinstaller;
mod shortcut;
mod streams;
mod zip;

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Read;

use program::makeup::{Inner, Part};
use program::{Error, Result};

use crate::{format, unsupported, within};

/// The one that samples are customarily passed around with.
const PASSWORD: &str = "infected";
const MAX_MEMBERS: usize = 10_000;
/// As much as tells a file's format.
const HEAD_BYTES: u64 = 512;
/// The most that a decoder may take for its dictionary.
const MAX_DICTIONARY_KB: u32 = 512 << 10;

enum Content<'a> {
    Known(Cow<'a, [u8]>),
    Later(Box<dyn Fn() -> Result<Vec<u8>> + 'a>),
    Refused(Error),
}

struct Member<'a> {
    number: u32,
    inner: Inner,
    content: Content<'a>,
}

/// What can be unpacked only as a whole is unpacked once, when it is opened.
pub struct Container<'a> {
    /// The installer or the bundler that has made it, if it is a program.
    pub maker: Option<&'static str>,
    /// What has been left out, or is not read.
    pub warnings: Vec<String>,
    members: Vec<Member<'a>>,
    /// Each symbolic link's path, and what it leads to.
    links: Vec<(String, String)>,
    limit: u64,
    /// How many more bytes may be kept.
    room: u64,
}

fn damaged(error: impl Display) -> Error {
    unsupported(format!("it is damaged: {error}"))
}

fn head(reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    // What is wrong with it shows when it is taken out.
    let _ = reader.take(HEAD_BYTES).read_to_end(&mut bytes);
    bytes
}

/// The stated size is what callers have budgeted for, so more than that is never read.
fn read_stated(reader: impl Read, size: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = reader.take(size.saturating_add(1)).read_to_end(&mut bytes);
    read.map_err(|error| unsupported(format!("it is damaged, or has another password: {error}")))?;
    if bytes.len() as u64 > size {
        return Err(unsupported(format!("it is larger than the {size} bytes that the archive states")));
    }
    Ok(bytes)
}

impl<'a> Container<'a> {
    /// No member may have more than `limit` bytes, nor all that are unpacked here together.
    pub fn open(file: &'a [u8], limit: u64) -> Self {
        let mut all = Self {
            maker: None,
            warnings: Vec::new(),
            members: Vec::new(),
            links: Vec::new(),
            limit,
            room: limit,
        };
        let listed = match format(file) {
            "zip" => zip::list(file, &mut all),
            kind @ ("gzip" | "xz" | "bzip2" | "zstd") => streams::list(file, kind, &mut all),
            "tar" => archives::tar(file, &mut all),
            "ar" | "deb" => archives::ar(file, &mut all),
            "squashfs" => filesystems::squashfs(file, &mut all),
            "cpio" => filesystems::cpio(file, &mut all),
            "uimage" => filesystems::uimage(file, &mut all),
            "7z" => archives::seven_zip(file, &mut all),
            "cab" => archives::cabinet(file, &mut all),
            "iso" => iso::list(file, &mut all),
            "ole" => compound::list(file, &mut all),
            "mail" => mail::list(file, &mut all),
            "shortcut" => shortcut::list(file, &mut all),
            "pyz" => pyinstaller::list_modules(file, &mut all),
            "text" | "script" => layers::list(file, &mut all),
            "pe" | "elf" | "macho" => [pyinstaller::list, bundle::list, nsis::list]
                .into_iter()
                .try_for_each(|list| if all.maker.is_none() { list(file, &mut all) } else { Ok(()) }),
            _ => Ok(()),
        };
        all.warnings.extend(listed.err().map(|it| it.message));
        all
    }

    pub fn parts(&self) -> impl Iterator<Item = Inner> {
        self.members.iter().map(|it| it.inner.clone())
    }

    pub fn member(&self, number: u32) -> Result<Vec<u8>> {
        let member = self.members.iter().find(|it| it.number == number);
        let member = member.ok_or_else(|| Error::not_found(format!("the archive has no member {number}")))?;
        within(member.inner.size, self.limit)?;
        match &member.content {
            Content::Known(bytes) => Ok(bytes.to_vec()),
            Content::Later(read) => read(),
            Content::Refused(error) => Err(error.clone()),
        }
    }

    fn push(
        &mut self,
        number: u32,
        name: String,
        size: u64,
        head: &[u8],
        content: Content<'a>,
    ) -> Result<()> {
        if self.members.len() >= MAX_MEMBERS {
            return Err(unsupported(format!("only its first {MAX_MEMBERS} members are listed")));
        }
        let format = (!head.is_empty()).then(|| format(head).into());
        self.members.push(Member {
            number,
            inner: Inner { part: Part::Member(number), name, size, format },
            content,
        });
        Ok(())
    }

    fn add(&mut self, name: impl Into<String>, bytes: impl Into<Cow<'a, [u8]>>) -> Result<()> {
        let bytes = bytes.into();
        let (size, head) = (bytes.len() as u64, head(&*bytes));
        if let Cow::Owned(_) = bytes {
            self.reserve(size)?;
        }
        self.push(self.members.len() as u32, name.into(), size, &head, Content::Known(bytes))
    }

    fn add_later<R: Read>(&mut self, name: String, size: u64, open: impl Fn() -> R + 'a) -> Result<()> {
        let head = head(open());
        let content = Content::Later(Box::new(move || read_stated(open(), size)));
        self.push(self.members.len() as u32, name, size, &head, content)
    }

    fn refuse(&mut self, name: String, size: u64, error: Error) -> Result<()> {
        self.push(self.members.len() as u32, name, size.max(1), &[], Content::Refused(error))
    }

    /// Fails unless so many bytes can still be kept.
    fn check_room(&self, size: u64) -> Result<()> {
        within(size.saturating_add(self.limit - self.room), self.limit).map(drop)
    }

    fn reserve(&mut self, size: u64) -> Result<()> {
        self.check_room(size).map(|()| self.room -= size)
    }
}
