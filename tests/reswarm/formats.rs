//! Dumps, what a PE carries along, and the variants of formats that are named and not read.

use std::fs;
use std::process::Command;

use fixtures::{Subject, Target, compile, run};
use serde_json::json;

use crate::support::{Home, assert_has, assert_lacks, column, hex, number};

#[test]
fn a_pe_dumped_from_memory_reads_like_its_file() {
    let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("system.c"), Target::Mingw, "-O2"));
    let (file, base) = (home.open(&fixture.stripped), 0x7ff6_1234_0000);
    let dump = home.open(home.write("dump.bin", fixtures::dump(&fs::read(&fixture.stripped).unwrap(), base)));
    let (expected, info) = (file.call("open_binary", json!({})), dump.call("open_binary", json!({})));
    assert_eq!(info["base"], hex(base));
    for field in ["function_count", "import_count"] {
        assert_eq!(info[field], expected[field]);
    }
    assert_has(&dump.code("main"), &["CreateFileA(", "\"Software\\\\Example\""]);
}

#[test]
fn resources_and_an_overlay_are_listed_and_can_be_read() {
    let home = Home::new();
    let script =
        home.write("notes.rc", "LANGUAGE 9, 1\nSETTINGS RCDATA { \"colour=blue\" }\n7 PAYLOAD { \"xyz\" }\n");
    let object = home.path("notes.o");
    run(Command::new("x86_64-w64-mingw32-windres").arg(script).arg(&object));
    let program = compile(
        "x86_64-w64-mingw32-gcc",
        &format!("-O2 {}", object.display()),
        "system.c",
        &home.path("notes.exe"),
    );
    let bytes = fs::read(&program).unwrap();
    assert_eq!(home.open(&program).call("open_binary", json!({}))["overlay"], json!(null));

    let open = home.open(home.write("more.exe", [&bytes[..], b"appended"].concat()));
    let resources = open.list("list_resources", json!({}));
    assert_eq!(
        (column(&resources, "type"), column(&resources, "name")),
        (vec!["PAYLOAD", "RCDATA"], vec!["7", "SETTINGS"])
    );
    assert_eq!(resources[0]["language"], 1033);
    let read = |target: String, size: u64| {
        open.call("read_memory", json!({ "target": target, "size": size }))["hex"].take()
    };
    assert_eq!(read(hex(number(&resources[0]["address"])), 3), "78797a");
    assert_eq!(
        open.call("open_binary", json!({}))["overlay"],
        json!({ "offset": hex(bytes.len() as u64), "size": 8 })
    );
    assert_eq!(read(format!("file:{}", bytes.len() + 5), 100), "646564");
}

#[test]
fn code_that_runs_before_the_entry_point_is_named() {
    let home = Home::new();
    let source = home.write(
        "early.c",
        r#"#include <windows.h>
        static void NTAPI early(void *module, DWORD reason, void *rest) { if (reason == 1) DeleteFileA("early.tmp"); }
        __attribute__((section(".CRT$XLB"), used)) PIMAGE_TLS_CALLBACK hook = early;
        int main(void) { return 0; }"#,
    );
    for compiler in ["x86_64-w64-mingw32-gcc", "i686-w64-mingw32-gcc"] {
        let program = home.path(format!("{compiler}.exe"));
        run(Command::new(compiler).args(["-O1", "-s", "-o"]).arg(&program).arg(&source));
        assert_has(&home.printed("info", &program, &[]), &["runs first tls_callback_0"]);
        assert_has(&home.open(&program).code("tls_callback_0"), &["reason == 1", "early.tmp"]);
    }
    let source = r#"int puts(const char *);
        __attribute__((constructor)) static void early(void) { puts("before main"); }
        int main(void) { return 0; }"#;
    let open = home.open(home.compile("early", source, &["-O1", "-s"]));
    let early = open.call("open_binary", json!({}))["early_functions"].clone();
    // The other is the C runtime's own.
    let [_, name] = &early.as_array().unwrap()[..] else { panic!("{early}") };
    assert_has(&open.code(name.as_str().unwrap()), &["initializer_", "before main"]);
}

#[test]
fn a_core_dump_is_called_one() {
    let home = Home::new();
    let mut bytes = fs::read(fixtures::build(Subject::Own("tour.c"), Target::Gcc, "-O2").stripped).unwrap();
    bytes[16] = 4;
    assert_has(&home.printed("info", home.write("core", bytes), &[]), &["ELF core dump"]);
}

#[test]
fn a_variant_that_is_not_decoded_is_named() {
    let home = Home::new();
    for (target, name) in [
        ("arm64ec-windows-msvc", "ARM64EC"),
        ("aarch64_be-linux-gnu", "big-endian aarch64"),
        ("x86_64-linux-gnux32", "x86_64 with 32-bit pointers"),
        ("arm64_32-apple-watchos", "arm64_32"),
        ("s390x-linux-gnu", "IBM Z"),
        ("powerpc64-ibm-aix", "XCOFF"),
        ("x86_64-linux-gnu -flto", "bitcode"),
    ] {
        let object =
            compile("clang-19", &format!("-c --target={target}"), "unlinked.c", &home.path("object"));
        assert_has(&home.complaint("info", object, &[]), &[name]);
    }
}

#[test]
fn strings_are_read_in_utf_32_and_in_a_code_page_that_is_named() {
    let home = Home::new();
    let source = r#"#include <stdio.h>
        #include <wchar.h>
        const int primes[] = {37, 41, 43, 47, 53, 59, 61, 67, 71, 0};
        int main(int count, char **words) { puts(TEXT); return wprintf(L"wide prompt %d\n", primes[count]) + 1; }"#;
    for (charset, given, text) in
        [("CP1251", "1251", "Файл не найден"), ("GBK", "cp936", "密码错误: code 17")]
    {
        let flags = ["-O1", "-s", &format!("-fexec-charset={charset}"), &format!("-DTEXT=\"{text}\"")];
        let open = home.open(home.compile(charset, source, &flags));
        let texts = || column(&open.list("list_strings", json!({})), "text").join("|");
        assert_has(&texts(), &["wide prompt %d"]);
        assert_lacks(&texts(), &[text, "%)+/5"]);
        open.call("open_binary", json!({ "code_page": given }));
        assert_has(&texts(), &[text]);
        assert_has(&open.code("main"), &[&format!("puts(\"{text}\")"), "L\"wide prompt"]);
        assert_eq!(open.call("check", json!({ "target": "main" }))["status"], "agrees");
        assert_has(&open.refusal("open_binary", json!({ "code_page": "utf-16" })).1, &["no code page"]);
    }
}
