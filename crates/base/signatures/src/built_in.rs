//! The sets that come with reswarm. `scripts/signatures.py` makes them.

use program::Image;

use crate::Set;

pub struct BuiltIn {
    pub set: Set<'static>,
    /// How the names of the shared libraries start that a program has in its place.
    shared: &'static [&'static str],
}

const LIBC: &[&str] = &["libc.so", "libc.musl", "ld-musl", "libuClibc"];

macro_rules! table {
    ($name:literal) => {
        include_bytes!(concat!("../tables/", $name, ".sig"))
    };
}

/// A function that several have is the first one's.
static TABLES: &[(&[u8], &[&str])] = &[
    (table!("libgcc"), &[]),
    (table!("glibc"), LIBC),
    (table!("musl"), LIBC),
    (table!("newlib"), LIBC),
    (table!("mingw-w64"), &[]),
    (table!("msvc"), &[]),
    (table!("libstdc++"), &["libstdc++", "libc++", "MSVCP", "msvcp"]),
    (table!("zlib"), &["libz.", "zlib1."]),
    (table!("rust"), &["libstd-"]),
];

pub fn built_in() -> impl Iterator<Item = BuiltIn> {
    TABLES.iter().flat_map(|(bytes, shared)| {
        let sets = crate::read(bytes).expect("a test reads the tables");
        sets.into_iter().map(|set| BuiltIn { set, shared })
    })
}

impl BuiltIn {
    pub fn may_be_in(&self, image: &Image) -> bool {
        !image.libraries.iter().any(|name| self.shared.iter().any(|start| name.starts_with(start)))
    }

    /// A program that imports nothing most likely has one of these.
    pub fn is_c_library(&self) -> bool {
        self.shared == LIBC
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_set_can_be_read_and_together_they_fit_their_room() {
        for it in super::built_in() {
            assert!(
                it.set.contents().unwrap().entries.len() >= it.set.functions as usize,
                "{}",
                it.set.library
            );
        }
        assert!(super::TABLES.iter().all(|it| !crate::read(it.0).unwrap().is_empty()));
        assert!(super::TABLES.iter().map(|it| it.0.len()).sum::<usize>() <= 12_000_000);
    }
}
