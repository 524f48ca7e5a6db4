//! Hashes the source of all that shapes a report outside a worker, so that no report outlasts a mended analyser.

#[path = "../../confined/worker/source_hash.rs"]
mod source_hash;

fn main() {
    source_hash::export("SOURCE_HASH", &["host", "front/agent", "front/tools", "front/triage"]);
}
