//! For build scripts: a hash of source files.

use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

/// Gives the crate an environment variable with the hash of these files and folders, which count from `crates`.
pub fn export(variable: &str, sources: &[&str]) {
    let mut hasher = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION"));
    for source in sources {
        let path = Path::new("../..").join(source);
        println!("cargo::rerun-if-changed={}", path.display());
        add(&mut hasher, &path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
    println!("cargo::rustc-env={variable}={}", hex::encode(&hasher.finalize()[..8]));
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
