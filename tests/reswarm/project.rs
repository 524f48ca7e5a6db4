//! Rules about the project itself.

use std::process::Command;

use serde_json::Value;

use crate::support::Home;

/// A crate may depend only on those in later rows.
const LAYERS: &[&[&str]] = &[
    &["reswarm", "bench"],
    &["server", "fleet"],
    &["compat"],
    &["triage"],
    &["swarm"],
    &["tools"],
    &["dataflow", "debugging", "diff", "exchange", "patching"],
    &["engine"],
    &["worker", "fuzz"],
    &["decompile"],
    &["analysis", "emulator", "rewrite", "managed", "render"],
    &["loader", "ghidra", "cdecl", "store", "debugger", "unpack", "patch"],
    &["toolchain", "signatures", "capabilities"],
    &["program", "sandbox", "agent", "ghidra-core", "ghidra-processors", "fixtures"],
];

/// Libraries whose only use is to read a sample's bytes. `object` is not one: `patch` reads what LLVM has made with it.
const PARSERS: &[&str] = &[
    "iced-x86",
    "gimli",
    "pdb2",
    "yara-x",
    "zip",
    "gobin",
    "lancelot-flirt",
    "x509-parser",
    "cab",
    "cfb",
    "mail-parser",
    "nsis",
    "sevenz-rust2",
    "tar",
    "backhand",
    "cpio_reader",
    "svd-parser",
];

fn is_in(path: &str, layer: &str) -> bool {
    std::path::Path::new(path).starts_with(fixtures::root().join("crates").join(layer))
}

#[test]
fn crates_depend_only_downwards() {
    let metadata = fixtures::run(
        Command::new(env!("CARGO"))
            .args(["metadata", "--no-deps", "--format-version=1"])
            .current_dir(fixtures::root()),
    );
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let layer = |name: &str| {
        LAYERS.iter().position(|row| row.contains(&name)).unwrap_or_else(|| panic!("{name} has no layer"))
    };
    for package in metadata["packages"].as_array().unwrap() {
        let name = package["name"].as_str().unwrap();
        assert_eq!(package["publish"], serde_json::json!([]), "{name} can be published");
        let folder = package["manifest_path"].as_str().unwrap();
        let reads_samples = name == "fuzz" || is_in(folder, "confined") || is_in(folder, "dev");
        for dependency in package["dependencies"].as_array().unwrap() {
            let parser = dependency["name"].as_str().unwrap();
            if (name, parser) == ("tools", "zip") {
                // It only writes one, for a download.
                let mut reading = Command::new("git");
                reading
                    .args(["grep", "-E", "ZipArchive|zip::read"])
                    .current_dir(folder.trim_end_matches("Cargo.toml"));
                assert_eq!(reading.output().unwrap().status.code(), Some(1), "tools reads a zip file");
                continue;
            }
            assert!(reads_samples || !PARSERS.contains(&parser), "{name} has {parser}, and is not confined");
        }
        let own = package["dependencies"].as_array().unwrap().iter().filter(|it| it["path"].is_string());
        for dependency in own {
            let (other, path) = (dependency["name"].as_str().unwrap(), dependency["path"].as_str().unwrap());
            assert!(layer(other) > layer(name), "{name} depends on {other}");
            assert!(
                reads_samples || other == "worker" || !is_in(path, "confined"),
                "{name} reaches past the worker"
            );
        }
    }
}

#[test]
fn the_tool_reference_is_current() {
    let printed = fixtures::run(Home::new().command().arg("tools"));
    let written = std::fs::read_to_string(fixtures::root().join("docs/tools.md")).unwrap();
    assert!(printed == written, "run `cargo run -- tools > docs/tools.md`");
}
