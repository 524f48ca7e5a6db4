//! Other people's clients against each transport: the conformance suite, the inspector and the Python client.

use std::process::Command;

use crate::support::{EXECUTABLE, Home, assert_has, lua};

/// The rest of the suite calls tools, prompts and resources that only its own server has.
const SCENARIOS: &str = "server-initialize ping logging-set-level completion-complete tools-list tools-call-error \
    resources-list prompts-list server-sse-multiple-streams dns-rebinding-protection";

/// Runs a script, or a program that `scripts/package.json` installs.
pub fn node(home: &Home, script: impl AsRef<std::path::Path>) -> Command {
    let folder = fixtures::target_folder().join("node");
    let mut node = Command::new(folder.join("bin/node"));
    node.env("PATH", format!("{}:/usr/bin:/bin", folder.join("bin").display()))
        .env("RESWARM_HOME", home.store());
    node.current_dir(home.path("")).arg(folder.join("node_modules/.bin").join(script));
    node
}

#[test]
fn the_conformance_suite_passes() {
    let home = Home::new();
    let server = home.serve(&[]);
    for scenario in SCENARIOS.split(' ') {
        let arguments = ["server", "--url", &server.url("/mcp"), "--scenario", scenario];
        assert_has(&fixtures::run(node(&home, "conformance").args(arguments)), &[" 0 failed"]);
    }
}

#[test]
fn the_inspector_works_over_each_transport() {
    let home = Home::new();
    let server = home.serve(&[]);
    let (streamed, legacy) = (server.url("/mcp"), server.url("/sse"));
    for target in
        [&[EXECUTABLE, "serve"][..], &[&streamed, "--transport", "http"], &[&legacy, "--transport", "sse"]]
    {
        let inspect =
            |rest: &[&str]| fixtures::run(node(&home, "mcp-inspector").arg("--cli").args(target).args(rest));
        assert_has(&inspect(&["--method", "tools/list"]), &["\"name\": \"decompile\""]);
        let binary = format!("binary={}", lua().stripped.display());
        let call = [
            "--method",
            "tools/call",
            "--tool-name",
            "decompile",
            "--tool-arg",
            &binary,
            "--tool-arg",
            "target=main",
        ];
        assert_has(&inspect(&call), &["main(int32_t argc"]);
    }
}

#[test]
fn the_python_client_works_over_both_of_https_transports() {
    let home = Home::new();
    let server = home.serve(&[]);
    crate::mcp::scenario_at(&server.url(""), &home, "transports");
}
