//! Fingerprints the source of everything that runs in a worker. Cached facts carry the fingerprint,
//! so a build that could compute different ones never reads them.

mod source_hash;

const SOURCES: &[&str] = &[
    // A newer decoder or reader of debug information can find other facts.
    "../Cargo.lock",
    "base/program",
    "base/capabilities",
    "base/cdecl",
    "base/signatures",
    "confined",
];

fn main() {
    source_hash::export("FINGERPRINT", SOURCES);
}
