//! Fingerprints the source of everything that runs in a worker. Cached facts carry the fingerprint,
//! so a build that could compute different ones never reads them.

mod source_hash;

const SOURCES: &[&str] = &[
    // A newer decoder or reader of debug information can find other facts.
    "../Cargo.lock",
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
    "rewrite/src",
    "unpack/src",
    "worker/src",
];

fn main() {
    source_hash::export("FINGERPRINT", SOURCES);
}
