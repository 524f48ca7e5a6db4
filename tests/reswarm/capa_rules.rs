//! Rules in capa's format, on each kind of code. The benchmark compares with capa itself.

use std::path::Path;

use serde_json::Value;

use crate::carriers::shell;
use crate::support::{Home, assert_has, text};
use crate::triage::{UNIX, analyze, assert_verifies, findings, verify};

fn write_rules(home: &Home, rules: &[(&str, &str, &str)]) {
    home.write("règles/.github/workflow.yml", "on: push\n");
    for (name, scope, features) in rules {
        let rule = format!(
            "\u{feff}rule:\n  meta:\n    name: {name}\n    namespace: ours\n    scopes:\n      static: {scope}\n      dynamic: unsupported\n    \
             att&ck:\n      - Defense Evasion::Impair Defenses::Disable or Modify Tools [T1562.001]\n    \
             mbc:\n      - Data::Checksum [C0032]\n  features:\n    - {features}\n"
        );
        home.write(format!("règles/{name}.yml"), rule.replace('\n', "\r\n"));
    }
}

fn capabilities(report: &Value) -> Vec<&str> {
    findings(report)
        .iter()
        .filter(|it| it["kind"] == "capability")
        .filter_map(|it| it["claim"].as_str())
        .collect()
}

fn matching(home: &Home, file: &Path) -> String {
    capabilities(&analyze(home, file, &["--rules", "règles"])).join(" ")
}

#[test]
fn native_code_has_the_same_features_on_each_processor() {
    let source = "#include <stdio.h>
        static const unsigned char table[32] = {0x9a, 0x8b, 0x7c, 0x6d, 0x5e, 0x4f};
        struct job { char pad[0x54]; int size; };
        __attribute__((noipa)) unsigned mix(struct job *job, const unsigned char *key, unsigned sum) {
          for (int i = 0; i < job->size; i++) sum = (sum ^ key[i]) * 0x01000193;
          return sum;
        }
        int main(int count, char **words) { return mix((void *)words, table, count) + remove(\"/tmp/spool.lock\"); }";
    let home = Home::new();
    write_rules(
        &home,
        &[
            (
                "a-hash",
                "function",
                "and: [number: 0x01000193 = prime, offset: 0x54, {basic block: [{and: [{characteristic: nzxor}]}]}]",
            ),
            ("b-call", "basic block", "and: [api: remove, string: '/\\.LOCK$/i']"),
            ("c-table", "function", "bytes: 9a 8b 7c 6d 5e = the table"),
            (
                "d-file",
                "file",
                "and: [import: remove, section: .text, match: a-hash, format: elf, os: linux]",
            ),
            ("e-apart", "function", "and: [api: remove, number: 0x01000193]"),
            ("f-windows", "function", "and: [api: remove, os: windows]"),
        ],
    );
    home.write("it.c", source);
    for triple in "x86_64 i686 aarch64 mips powerpc riscv64 sparc64"
        .split(' ')
        .map(|it| format!("{it}-linux-gnu"))
        .chain(["arm-linux-gnueabihf".into()])
    {
        shell(&home, &format!("{triple}-gcc -O1 -s it.c -o it"));
        assert_eq!(matching(&home, &home.path("it")), "a-hash b-call c-table d-file", "{triple}");
    }
}

#[test]
fn dotnet_has_its_calls_properties_and_classes() {
    let source = r#"using System; using System.IO; using System.Runtime.InteropServices;
        class Tool {
          [DllImport("kernel32.dll")] static extern bool DeleteFileW(string path);
          static void Main() { for (int i = 0; i < 77; i++) File.Delete(Environment.MachineName + "spool.lock"); DeleteFileW(null); new Random(); }
        }"#;
    let home = Home::new();
    write_rules(
        &home,
        &[
            (
                "a-call",
                "function",
                "and: [api: 'System.IO.File::Delete', number: 77, substring: spool, characteristic: loop]",
            ),
            (
                "b-property",
                "instruction",
                "and: [property/read: 'System.Environment::MachineName', class: System.Environment, namespace: System]",
            ),
            (
                "c-native",
                "function",
                "and: [api: kernel32.DeleteFile, characteristic: unmanaged call, api: 'System.Random::ctor']",
            ),
            (
                "d-file",
                "file",
                "and: [format: dotnet, os: windows, function-name: 'Tool::Main', import: kernel32.DeleteFileW]",
            ),
            ("e-write", "function", "property/write: 'System.Environment::MachineName'"),
        ],
    );
    home.write("it.cs", source);
    shell(&home, "mcs it.cs");
    assert_eq!(matching(&home, &home.path("it.exe")), "a-call b-property c-native d-file");
}

#[test]
fn a_capability_sees_hidden_strings_is_cited_and_leaves_the_verdict_alone() {
    let (home, file) = (Home::new(), UNIX.plain());
    let hidden = UNIX.planted().hidden[0];
    write_rules(&home, &[("hides", "function", &format!("string: '{hidden}'"))]);
    let (report, rules) = (analyze(&home, &file, &["--rules", "règles"]), home.path("règles"));
    let found = findings(&report).iter().find(|it| it["kind"] == "capability").unwrap();
    assert_eq!(
        [&found["attack"][0], &found["mbc"][0], &found["rule"]],
        ["T1685", "C0032", "capa:ours/hides"]
    );
    assert_eq!(found["recovered"], true);
    assert_eq!(report["verdict"], analyze(&home, &file, &[])["verdict"]);
    assert_verifies(&report, &file, &["--rules", rules.to_str().unwrap()]);
    assert_has(&verify(&report, &file, &[]).1, &["not replayable", "--rules"]);
    write_rules(&home, &[("bad", "function", "numbr: 1")]);
    assert_has(
        text(&home.run("analyze", &file, &["--rules", "règles"]).stderr),
        &["bad.yml", "no feature `numbr`"],
    );
}
