//! Ghidra's descriptions of processors and compilers, compiled at build time and embedded.

static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// # Panics
/// If `build.rs` does not list the file.
pub fn file(name: &str) -> &'static [u8] {
    FILES.iter().find(|(known, _)| *known == name).unwrap_or_else(|| panic!("{name} is not embedded")).1
}
