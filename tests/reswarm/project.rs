//! Rules about the project itself.

use std::process::Command;

use serde_json::Value;

use crate::support::Home;

/// A crate may depend only on those in later rows.
const LAYERS: &[&[&str]] = &[
    &["reswarm", "bench"],
    &["server", "fleet"],
    &["profiles"],
    &["triage"],
    &["swarm"],
    &["tools"],
    &["engine"],
    &["worker", "fuzz"],
    &["analysis", "emulator", "rewrite", "managed"],
    &["loader", "ghidra", "cdecl", "store", "debugger", "unpack", "patch"],
    &["program", "sandbox", "agent", "ghidra-core", "ghidra-processors", "fixtures"],
];

/// Crates that read a sample's bytes, and so may be used only inside a worker.
const CONFINED: &[&str] = &["analysis", "emulator", "loader", "ghidra", "unpack", "rewrite", "managed"];

/// Libraries whose only use is to read a sample's bytes. `object` is not one: `patch` reads what LLVM has made with it.
const PARSERS: &[&str] =
    &["iced-x86", "gimli", "pdb2", "yara-x", "zip", "gobin", "lancelot-flirt", "x509-parser"];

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
        let reads_samples =
            CONFINED.contains(&name) || ["worker", "bench", "fuzz", "fixtures"].contains(&name);
        for dependency in package["dependencies"].as_array().unwrap() {
            let parser = dependency["name"].as_str().unwrap();
            assert!(reads_samples || !PARSERS.contains(&parser), "{name} has {parser}, and is not confined");
        }
        let own = package["dependencies"].as_array().unwrap().iter().filter(|it| it["path"].is_string());
        for dependency in own.map(|it| it["name"].as_str().unwrap()) {
            assert!(layer(dependency) > layer(name), "{name} depends on {dependency}");
            assert!(
                !CONFINED.contains(&dependency) || layer(name) >= layer("worker"),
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
