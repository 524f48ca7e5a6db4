//! That `analyze` finds the same behaviour however it is written, and invents none.

use std::collections::BTreeSet;
use std::path::PathBuf;

use fixtures::{Subject, Target};
use serde_json::Value;

use crate::carriers::{URL, shell, starter};
use crate::support::{Home, assert_has, assert_in_order, assert_lacks, column};
use crate::triage::{UNIX, WINDOWS, analyze, assert_verifies, findings};

const MINGW: &str = "x86_64-w64-mingw32-gcc";

fn build(home: &Home, command: &str, name: &str, source: &str) -> PathBuf {
    home.write(name, source);
    let (compiler, flags) = command.split_once(' ').unwrap();
    shell(home, &format!("{compiler} {name} {flags} -o built.exe"));
    home.path("built.exe")
}

fn rules(report: &Value) -> BTreeSet<&str> {
    column(findings(report), "rule").into_iter().collect()
}

fn values<'r>(report: &'r Value, kinds: &[&str]) -> Vec<&'r str> {
    let wanted = findings(report).iter().filter(|it| kinds.iter().any(|kind| it["kind"] == *kind));
    wanted.filter_map(|it| it["value"].as_str()).collect()
}

#[test]
fn the_same_behaviour_gives_the_same_findings_in_c_cxx_and_go() {
    let home = Home::new();
    let expected = BTreeSet::from(["changes-registry", "run-key", "runs-program", "uses-http"]);
    let check = |label: &str, file: PathBuf| {
        let report = analyze(&home, &file, &[]);
        assert_eq!(&rules(&report) - &BTreeSet::from(["resolves-at-run-time"]), expected, "{label}");
        assert_eq!(values(&report, &["network_ioc"]), [URL, "starter.example.org"], "{label}");
        assert_eq!(values(&report, &["hidden_string"]), [""; 0], "{label}");
        assert_verifies(&report, &file, &[]);
    };
    check("C", starter(&home, MINGW, "starter.c"));
    for flags in ["-O2", "-O0", "-O2 -static"] {
        let flags = format!("{flags} -s -lwininet");
        check(
            &flags,
            fixtures::compile("x86_64-w64-mingw32-g++", &flags, "starter.cc", &home.path("cxx.exe")),
        );
    }
    check(
        "Go",
        fixtures::build(Subject::Own("starter.go"), Target::Go("windows", "amd64"), "-ldflags=-s")
            .with_symbols,
    );
}

#[test]
fn a_runtime_gives_no_behaviour_and_no_indicator() {
    let home = Home::new();
    let rust = "fn main() { let _ = std::process::Command::new(\"true\").status(); let _ = std::net::TcpStream::connect(\"a.example.org:80\"); }";
    let lookup = "#include <netdb.h>\nint main(void) { struct addrinfo *it; return getaddrinfo(\"a.example.org\", \"80\", 0, &it); }";
    for (command, name, source, expected) in [
        ("rustc -O -C strip=symbols", "it.rs", rust, &["connects", "runs-program"][..]),
        ("gcc -O1 -s -static", "it.c", lookup, &["resolves-name"]),
    ] {
        let report = analyze(&home, &build(&home, command, name, source), &[]);
        assert_eq!(Vec::from_iter(rules(&report)), expected, "{command}");
        assert_eq!(
            values(&report, &["network_ioc", "host_ioc", "hidden_string"]),
            ["a.example.org"],
            "{command}"
        );
    }
}

#[test]
fn a_write_counts_for_the_key_that_its_handle_was_opened_on() {
    let source = |written: &str| {
        format!(
            r#"#include <windows.h>
            int main(void) {{
              HKEY run, own;
              RegOpenKeyExA(HKEY_CURRENT_USER, "Software\\Microsoft\\Windows\\CurrentVersion\\Run", 0, KEY_ALL_ACCESS, &run);
              RegCreateKeyA(HKEY_CURRENT_USER, "Software\\Starter", &own);
              RegQueryValueExA(run, "Starter", 0, 0, 0, 0);
              return RegSetValueExA({written}, "Starter", 0, REG_SZ, "winver.exe", 11);
            }}"#
        )
    };
    let home = Home::new();
    for (written, is_found) in [("own", false), ("run", true)] {
        let report =
            analyze(&home, &build(&home, &format!("{MINGW} -w -O1 -s"), "it.c", &source(written)), &[]);
        assert_eq!(rules(&report).contains("run-key"), is_found, "{written}");
    }
}

#[test]
fn text_that_is_only_printed_proves_nothing() {
    let source = |stream: &str| {
        format!(
            r#"#include <stdio.h>
            int main(void) {{
              puts("Keep a copy of wallet.dat."); printf("%d miners, such as xmrig\n", 2);
              fputs("Your files have been encrypted, if you asked for that. See https://manual.example.org/keys\n", {stream});
            }}"#
        )
    };
    let home = Home::new();
    let report = analyze(&home, &build(&home, "gcc -O1 -s", "it.c", &source("stderr")), &[]);
    assert_eq!(rules(&report), BTreeSet::new());
    let report = analyze(&home, &build(&home, "gcc -O1 -s", "it.c", &source("fopen(\"note\", \"w\")")), &[]);
    assert!(rules(&report).contains("ransom-note"));
}

#[test]
fn a_formatted_path_is_shown_once_as_its_template() {
    let source = r#"#include <stdio.h>
        #include <windows.h>
        int main(void) {
          char folder[MAX_PATH], path[2 * MAX_PATH];
          GetTempPathA(MAX_PATH, folder);
          for (int attempt = 0; sprintf(path, "%sspool%lu-%d", folder, GetCurrentThreadId(), attempt), !CreateDirectoryA(path, 0);) attempt++;
        }"#;
    let home = Home::new();
    let file = build(&home, &format!("{MINGW} -O1 -s"), "it.c", source);
    let report = analyze(&home, &file, &[]);
    assert_eq!(values(&report, &["host_ioc", "hidden_string"]), [r"%TEMP%\spool%lu-%d"]);
    assert_lacks(&home.printed("analyze", &file, &["--format", "stix"]), &["spool"]);
}

#[test]
fn text_that_is_copied_or_made_of_assumed_values_is_not_hidden() {
    let source = r#"#include <fcntl.h>
        #include <stdio.h>
        #include <unistd.h>
        static char line[80], *end = line;
        __attribute__((noinline)) static void add(const char *text, int count) { while (count--) *end++ = *text++; *end = 0; }
        int main(void) {
          add("/var/spool", 7), add("lockets/yard", 5), add("postmark/inbox", 10), puts("saved");
          open(line, O_RDONLY);
          end = line, add("/tmp/work", 9);
          for (unsigned seed = getpid() * 7919u + 123456789, count = 0; count < 6; count++, seed /= 23) *end++ = 'a' + seed % 23;
          *end = 0, open(line, O_CREAT, 0600);
          end = line;
          for (const char *backwards = "gifnoc/drazziw/bil/rav/", *at = backwards + 23; at > backwards;) add(--at, 1);
          return open(line, O_RDONLY);
        }"#;
    let home = Home::new();
    let report = analyze(&home, &build(&home, "gcc -O1 -s", "it.c", source), &[]);
    assert_eq!(values(&report, &["hidden_string"]), ["/var/lib/wizzard/config"]);
    assert!(values(&report, &["host_ioc"]).contains(&"/tmp/work%s"), "{:?}", values(&report, &["host_ioc"]));
}

#[test]
fn a_raw_blob_is_emulated_from_its_start_and_may_change_itself() {
    let encoded = Vec::from_iter(URL.bytes().chain([0]).map(|it| (it ^ 0xa5).to_string())).join(",");
    let source = format!(
        ".intel_syntax noprefix\n.code32\ncall 1f\n1: pop edi\nadd edi, offset 3f - 1b\nmov ecx, offset 4f - 3f\n\
         2: xor byte ptr [edi], 0xa5\ninc edi\nloop 2b\nmov eax, fs:0x30\nret\n3: .byte {encoded}\n4:\n"
    );
    let home = Home::new();
    home.write("blob.s", source);
    shell(&home, "as --32 blob.s -o blob.o && objcopy -O binary -j .text blob.o blob");
    let report = analyze(&home, &home.path("blob"), &["--arch", "x86"]);
    assert_eq!(values(&report, &["hidden_string"]), [URL]);
    assert!(rules(&report).contains("reads-peb"));
}

#[test]
fn a_users_rule_can_ask_for_order_and_for_bytes() {
    let home = Home::new();
    let rule = |id: &str, all: &str| {
        format!("[[rule]]\nid = '{id}'\nclaim = 'Mine'\nseverity = 'info'\nin_order = true\nall = [{all}]\n")
    };
    let rules_text = [
        rule("forwards", "{ call = 'getpid' }, { call = 'getuid' }"),
        rule("backwards", "{ call = 'getuid' }, { call = 'getpid' }"),
        rule("table", "{ bytes = ['03 01 ?? 01 05'] }"),
        rule("other-table", "{ bytes = ['03 01 04 02'] }"),
    ];
    home.write("mine.toml", rules_text.concat());
    let source = "static const char digits[16] = {3, 1, 4, 1, 5, 9}; int main(int count) { getpid(); getuid(); return digits[count]; }";
    let report = analyze(&home, &build(&home, "gcc -w -O1 -s", "it.c", source), &["--rules", "mine.toml"]);
    assert_eq!(rules(&report), BTreeSet::from(["forwards", "table"]));
}

#[test]
fn the_first_screen_has_the_score_the_build_and_each_reason_with_its_arguments() {
    let home = Home::new();
    home.write("it.rc", "1 VERSIONINFO { BLOCK \"StringFileInfo\" { BLOCK \"040904b0\" { VALUE \"CompanyName\", \"Starter & Co\" } } }");
    let source = fixtures::source("starter.c");
    shell(
        &home,
        &format!(
            "x86_64-w64-mingw32-windres it.rc it.o && SOURCE_DATE_EPOCH=1700000000 {MINGW} -s '{}' it.o -lwininet -o it.exe",
            source.display()
        ),
    );
    let printed = home.printed("analyze", home.path("it.exe"), &[]);
    let screen = Vec::from_iter(printed.lines().take(20)).join("\n");
    assert_in_order(
        &screen,
        &[
            "Suspicious.",
            "7 (suspicious from 6, malicious from 18)",
            "SHA-256",
            "Signer",
            "2023-11-14T22:13:20Z",
            "Starter & Co",
            "Run key",
            "\"Starter\"",
        ],
    );
    assert_has(&printed, &["ASLR, high-entropy ASLR, DEP", "TLS calls"]);
    let wheel = std::fs::read_dir(fixtures::target_folder().join("wheels/win_amd64"))
        .unwrap()
        .flatten()
        .map(|it| it.path());
    let real = wheel.into_iter().find(|it| it.extension().is_some_and(|it| it == "pyd")).unwrap();
    let peer = "import pefile, sys; print(pefile.PE(sys.argv[1]).get_rich_header_hash())";
    let hash = fixtures::run(
        std::process::Command::new(fixtures::target_folder().join("python/bin/python"))
            .args(["-c", peer])
            .arg(&real),
    );
    assert_has(&home.printed("identify", &real, &[]), &[hash.trim()]);
    assert_has(
        &home.printed(
            "identify",
            build(&home, "gcc -Wl,-z,now,-z,execstack -no-pie", "it.c", "int main() {}"),
            &[],
        ),
        &["hardening  full RELRO\n"],
    );
}

#[test]
fn other_systems_get_only_what_can_be_blocked() {
    let home = Home::new();
    let file = starter(&home, MINGW, "starter.c");
    let event: Value = serde_json::from_str(&home.printed("analyze", &file, &["--format", "misp"])).unwrap();
    let attributes = event["Event"]["Attribute"].as_array().unwrap();
    assert_eq!(column(attributes, "type"), ["sha256", "domain", "url"]);
    assert!(attributes.iter().all(|it| it["to_ids"] == true));
    assert_has(&event["Event"]["Tag"].to_string(), &["Registry Run Keys / Startup Folder - T1547.001"]);
    let stix = home.printed("analyze", &file, &["--format", "stix"]);
    assert_has(&stix, &[URL]);
    assert_lacks(&stix, &["windows-registry-key"]);
}

#[test]
fn a_drafted_yara_rule_matches_its_sample_and_not_another() {
    let home = Home::new();
    let file = starter(&home, MINGW, "starter.c");
    let rule = home.printed("analyze", &file, &["--format", "yara"]);
    assert_has(&rule, &[URL]);
    home.write("draft.yar", rule);
    let matches = |file: &PathBuf| values(&analyze(&home, file, &["--yara", "draft.yar"]), &["yara"]).len();
    assert_eq!((matches(&file), matches(&WINDOWS.plain())), (1, 0));
}

#[test]
fn similar_files_of_a_batch_share_a_cluster() {
    let home = Home::new();
    let mut bytes = std::fs::read(UNIX.plain()).unwrap();
    home.write("inbox/a", &bytes);
    home.write("inbox/b", std::fs::read(WINDOWS.plain()).unwrap());
    bytes.extend(b"another build");
    home.write("inbox/c", bytes);
    let table = home.printed("analyze", home.path("inbox"), &["--format", "csv"]);
    assert_eq!(
        Vec::from_iter(table.lines().filter_map(|it| it.rsplit(',').next())),
        ["\"cluster\"", "1", "\"\"", "1"]
    );
}
