//! The source files that Rust's panic locations name.

use std::collections::BTreeSet;

use program::{Address, Reference, Sources};

use crate::flow::Known;

const MAX_PATH_BYTES: u64 = 1024;
const MAX_LINE: u64 = 1 << 20;
const MAX_FILES: usize = 10_000;

/// How the paths of the standard library and of its own dependencies start, in rustup's builds and in Debian's.
const STANDARD: &[&str] = &[
    "/rustc/",
    "/rust/deps/",
    "/cargo/registry/",
    "library/",
    "library\\",
    "/usr/src/rustc-",
    "/build/rustc-",
];

/// The file of the location at this address, if it is one: the path and its length, then a line and a column.
pub fn file_at<'a>(known: &Known<'a>, location: Address) -> Option<&'a str> {
    let (memory, word) = (known.memory, known.abi.word);
    let length =
        memory.number(location + u64::from(word), word).filter(|it| (4..MAX_PATH_BYTES).contains(it))?;
    memory.number(location + 2 * u64::from(word), 4).filter(|line| (1..MAX_LINE).contains(line))?;
    let path = memory.slice(memory.pointer(location)?, length)?;
    str::from_utf8(path).ok().filter(|it| it.ends_with(".rs") && program::text::is_text(it))
}

pub fn is_standard(file: &str) -> bool {
    STANDARD.iter().any(|start| file.starts_with(start))
        || file.replace('\\', "/").contains("/lib/rustlib/src/rust/")
}

/// Cargo unpacks a crate into `registry/src/INDEX/NAME-VERSION`, and a repository into `git/checkouts/NAME-HASH/COMMIT`.
fn crate_of(file: &str) -> Option<(String, Option<String>)> {
    let file = file.replace('\\', "/");
    let folders = |after: &str| Some(file.split_once(after)?.1.split('/'));
    if let Some(folder) = folders("/registry/src/").and_then(|mut it| it.nth(1)) {
        let is_version =
            |at: &usize| folder[at + 1..].split_once('.').is_some_and(|it| it.0.parse::<u64>().is_ok());
        let dash = folder.match_indices('-').map(|it| it.0).find(is_version)?;
        return Some((folder[..dash].into(), Some(folder[dash + 1..].into())));
    }
    let mut rest = folders("/git/checkouts/")?;
    Some((rest.next()?.rsplit_once('-')?.0.into(), rest.next().map(Into::into)))
}

/// `references` are those in data.
pub fn sources(known: &Known, references: &[Reference]) -> Sources {
    let files = references.iter().filter_map(|it| file_at(known, it.from));
    let files = BTreeSet::from_iter(
        BTreeSet::from_iter(files).into_iter().filter(|it| !is_standard(it)).take(MAX_FILES),
    );
    let crates = BTreeSet::from_iter(files.iter().filter_map(|it| crate_of(it)));
    Sources { modules: crates.into_iter().collect(), files: files.into_iter().map(Into::into).collect() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_names_its_crate() {
        for (file, expected) in [
            (
                "/home/me/.cargo/registry/src/index-1949cf/serde_json-1.0.140/src/de.rs",
                Some(("serde_json", "1.0.140")),
            ),
            (
                r"C:\Users\me\.cargo\registry\src\index-6f17\sha-1-0.10.0-rc.2\src\lib.rs",
                Some(("sha-1", "0.10.0-rc.2")),
            ),
            (
                "/root/.cargo/git/checkouts/tokio-util-5ab3c2/8d1f2e0/src/lib.rs",
                Some(("tokio-util", "8d1f2e0")),
            ),
            ("src/main.rs", None),
        ] {
            assert_eq!(super::crate_of(file), expected.map(|it| (it.0.into(), Some(it.1.into()))));
        }
    }
}
