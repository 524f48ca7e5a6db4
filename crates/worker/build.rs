//! Fingerprints the source of everything that runs in a worker. Cached facts carry the fingerprint,
//! so a build that could compute different ones never reads them.

use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

const SOURCES: &[&str] = &[
    "program/src",
    "cdecl/src",
    "loader/src",
    "analysis/src",
    "analysis/data",
    "ghidra/src",
    "ghidra/cpp",
    "ghidra-core/build.rs",
    "ghidra-processors/build.rs",
    "emulator/src",
    "managed/src",
    "unpack/src",
    "worker/src",
];

fn main() {
    let mut hasher = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION"));
    for source in SOURCES {
        let path = Path::new("..").join(source);
        println!("cargo::rerun-if-changed={}", path.display());
        add(&mut hasher, &path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
    println!("cargo::rustc-env=FINGERPRINT={}", hex::encode(&hasher.finalize()[..8]));
}

fn add(hasher: &mut Sha256, path: &Path) -> std::io::Result<()> {
    if path.is_file() {
        hasher.update(fs::read(path)?);
        return Ok(());
    }
    let mut entries =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| add(hasher, entry))
}
