//! Zip archives as Android and the JVM read them. They trust the central directory alone, and pass over much that stops
//! other readers, which is why malware has it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::Read;

use flate2::bufread::{DeflateDecoder, GzDecoder};
use program::Result;

use crate::headers::{little, slice};

const STORED: u64 = 0;
const DEFLATED: u64 = 8;
const MAX_MEMBERS: usize = 200_000;
const HEAD_BYTES: u64 = 512;

#[derive(Clone)]
pub struct Member<'a> {
    /// Its place in the directory, from zero.
    pub number: u32,
    pub name: String,
    /// As the directory states it. No more is ever read.
    pub size: u64,
    method: u64,
    /// To the end of the file.
    data: &'a [u8],
}

pub struct Package<'a> {
    /// Without folders.
    pub members: Vec<Member<'a>>,
    /// Where the directory and the record that ends it start.
    pub directory: usize,
    pub end: usize,
    /// What no honest archiver writes, each with the first member that has it.
    pub anomalies: Vec<(&'static str, String)>,
}

fn up_to(from: impl Read, limit: u64) -> (Vec<u8>, std::io::Result<usize>) {
    let mut bytes = Vec::with_capacity(limit.min(1 << 16) as usize);
    let ending = from.take(limit).read_to_end(&mut bytes);
    (bytes, ending)
}

/// Takes gzip's format, or the bare stream.
pub fn inflate(bytes: &[u8], limit: u64) -> Result<Vec<u8>> {
    let more = limit.saturating_add(1);
    let (bytes, ending) = if bytes.starts_with(b"\x1f\x8b") {
        up_to(GzDecoder::new(bytes), more)
    } else {
        up_to(DeflateDecoder::new(bytes), more)
    };
    ending.map_err(|error| crate::unsupported(format!("it cannot be inflated: {error}")))?;
    crate::within(bytes.len() as u64, limit).map(|_| bytes)
}

impl<'a> Member<'a> {
    fn first(&self, size: u64) -> Option<Cow<'a, [u8]>> {
        let inflated = || {
            Some(up_to(DeflateDecoder::new(self.data), size).0)
                .filter(|it| it.len() as u64 == size)
                .map(Cow::from)
        };
        match self.method {
            STORED => slice(self.data, 0, size).map(Cow::from),
            DEFLATED => inflated(),
            _ => inflated().or_else(|| slice(self.data, 0, size).map(Cow::from)),
        }
    }

    pub fn read(&self, limit: u64) -> Result<Cow<'a, [u8]>> {
        crate::within(self.size, limit)?;
        self.first(self.size).ok_or_else(|| {
            crate::unsupported(format!("it does not have the {} bytes that the archive states", self.size))
        })
    }

    /// As [`crate::format`] says, with `android_xml` and `android_table` for compiled resources.
    pub fn format(&self) -> &'static str {
        match self.first(self.size.min(HEAD_BYTES)).as_deref() {
            Some([_, _, 8, 0, ..]) if self.name.ends_with(".xml") => "android_xml",
            Some([2, 0, 12, 0, ..]) => "android_table",
            head => head.map_or("unknown", crate::format),
        }
    }

    /// Whether it is a manifest of Android's, in a package or in a bundle's base.
    pub fn is_manifest(&self) -> bool {
        ["AndroidManifest.xml", "base/manifest/AndroidManifest.xml"].contains(&self.name.as_str())
    }

    /// Whether Android loads it as the package's code.
    pub fn is_dex(&self) -> bool {
        let name = self
            .name
            .split_once("/dex/")
            .filter(|it| !it.0.contains('/') && it.0 != "assets")
            .map_or(&*self.name, |it| it.1);
        let number = name.strip_prefix("classes").and_then(|it| it.strip_suffix(".dex"));
        number.is_some_and(|it| it.bytes().all(|it| it.is_ascii_digit())) && self.format() == "dex"
    }
}

/// Where the directory is, and by how much the offsets in it are off.
fn directory(file: &[u8], end: usize) -> Option<(u64, u64)> {
    let wide = end.checked_sub(76).filter(|it| file[*it..].starts_with(b"PK\x06\x06")).map(|it| it as u64);
    let (last, size, stated) = match wide {
        Some(at) => (at, little(file, at + 40, 8)?, little(file, at + 48, 8)?),
        None => (end as u64, little(file, end as u64 + 12, 4)?, little(file, end as u64 + 16, 4)?),
    };
    let start = [Some(stated), last.checked_sub(size)]
        .into_iter()
        .flatten()
        .find(|it| slice(file, *it, 4) == Some(b"PK\x01\x02"))?;
    Some((start, start.wrapping_sub(stated)))
}

impl<'a> Package<'a> {
    /// The archive, if it holds an Android package or Java classes.
    pub fn of(file: &'a [u8]) -> Option<Self> {
        let is_code = |it: &Member| match it.is_manifest() {
            true => it.format() == "android_xml" || it.name.starts_with("base/"),
            false => {
                it.is_dex() || it.name.trim_end_matches('/').ends_with(".class") && it.format() == "class"
            }
        };
        Self::read(file).filter(|it| it.members.iter().any(is_code))
    }

    fn read(file: &'a [u8]) -> Option<Self> {
        let tail = file.starts_with(b"PK").then(|| file.len().saturating_sub(0x1_0000 + 22))?;
        let mut ends = memchr::memmem::rfind_iter(&file[tail..], b"PK\x05\x06").map(|it| tail + it);
        let (end, (mut at, shift)) = ends.find_map(|it| Some((it, directory(file, it)?)))?;
        let (mut package, mut names) = (
            Self { members: Vec::new(), directory: at as usize, end, anomalies: Vec::new() },
            HashSet::new(),
        );
        for number in 0..MAX_MEMBERS as u32 {
            let Some(row) = slice(file, at, 46).filter(|it| it.starts_with(b"PK\x01\x02")) else { break };
            let field = |offset, size| little(row, offset, size).unwrap_or(0);
            let (raw, local) = (
                slice(file, at + 46, field(28, 2))?,
                field(42, 4).wrapping_add(shift).min(file.len() as u64),
            );
            at += 46 + field(28, 2) + field(30, 2) + field(32, 2);
            let start = little(file, local + 26, 2)
                .zip(little(file, local + 28, 2))
                .map(|(name, extra)| local + 30 + name + extra);
            let data = start.and_then(|it| file.get(it as usize..)).unwrap_or_default();
            let member = Member {
                number,
                name: String::from_utf8_lossy(raw).into_owned(),
                size: field(24, 4),
                method: field(10, 2),
                data,
            };
            if raw.ends_with(b"/") && member.size == 0 {
                continue;
            }
            let signs = [
                (field(8, 2) & 1 == 1, "a member is marked as encrypted, which Android ignores"),
                (
                    ![STORED, DEFLATED].contains(&member.method),
                    "a member states a method of compression that Android ignores",
                ),
                (little(file, local + 8, 2) != Some(member.method), "a member's two headers disagree"),
                (
                    member.name.starts_with('/') || member.name.split(['/', '\\']).any(|it| it == ".."),
                    "a member's path climbs out of the archive",
                ),
                (!names.insert(raw) && !raw.starts_with(b"META-INF/"), "two members have one name"),
            ];
            for (_, sign) in signs.into_iter().filter(|it| it.0) {
                package.anomalies.extend(
                    package.anomalies.iter().all(|it| it.0 != sign).then(|| (sign, member.name.clone())),
                );
            }
            package.members.push(member);
        }
        Some(package)
    }
}
