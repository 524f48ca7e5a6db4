//! A program with the libraries that it imports from.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use fixtures::{Subject, Target, run};
use serde_json::json;

use crate::support::{Home, assert_has, assert_lacks, column};

const LIBRARY: &str = "#include <stdlib.h>
    struct box { int width, height; };
    int area(struct box *box, int scale) { return box->width * box->height * scale; }
    void quit(void) { exit(9); }";
const PROGRAM: &str = "#include <stdio.h>
    int area(void *, int); void quit(void);
    int main(int count, char **words) { if (count < 2) { quit(); puts(\"never printed\"); } return area(words, 3) + 1; }";

fn link(home: &Home, compiler: &str, library: &str, flags: &[&str]) -> PathBuf {
    let (library, program) = (home.write(library, ""), home.path("program.exe"));
    run(Command::new(compiler)
        .args(["-O1", "-shared", "-fPIC"])
        .args(flags)
        .arg(home.write("library.c", LIBRARY))
        .arg("-o")
        .arg(&library));
    run(Command::new(compiler)
        .args(["-O1", "-s"])
        .arg(home.write("program.c", PROGRAM))
        .arg(&library)
        .arg("-o")
        .arg(&program));
    program
}

#[test]
fn an_import_leads_into_its_library_and_references_lead_back() {
    let home = Home::new();
    let program = link(&home, "gcc", "root/opt/store/libbox.so.1.2", &["-g", "-Wl,-soname,libbox.so.1"]);
    // The first of that name is for another processor, and the second is a link from the root.
    let other = fixtures::build(Subject::Own("tour.c"), Target::Cross("mips-linux-gnu"), "-O2");
    home.write("root/lib/libbox.so.1", fs::read(other.stripped).unwrap());
    fs::create_dir_all(home.path("root/usr/lib")).unwrap();
    symlink("/../opt/store/libbox.so.1.2", home.path("root/usr/lib/libbox.so.1")).unwrap();

    let open = home.open(&program);
    assert_has(&open.code("main"), &["never printed"]);
    open.call("open_binary", json!({ "root": home.path("root") }));
    fs::remove_dir_all(home.path("root")).unwrap();
    let main = open.code("main");
    assert_has(&main, &["area((box *)argv, 3)"]);
    assert_lacks(&main, &["never printed"]);

    let provider = open.list("list_imports", json!({ "filter": "area" }))[0]["provider"].take();
    let definition = open.call("decompile", json!({ "target": "area" }));
    assert_eq!(definition["library"], provider);
    assert_has(definition["code"].as_str().unwrap(), &["box->height"]);
    let users = home.open(provider["binary"].as_str().unwrap()).list("xrefs", json!({ "target": "area" }));
    assert_eq!(column(&users, "function"), ["main"]);
    assert_eq!(users[0]["source"]["binary"], open.call("open_binary", json!({}))["id"]);

    open.call("open_binary", json!({ "root": "" }));
    assert_has(&open.code("main"), &["never printed"]);
}

#[test]
fn a_dll_is_found_in_any_case_and_gives_its_inferred_prototypes() {
    let home = Home::new();
    let open = home.open(link(&home, "x86_64-w64-mingw32-gcc", "box.dll", &["-s"]));
    fs::create_dir_all(home.path("root/Program Files")).unwrap();
    assert_has(
        &open.refusal("open_binary", json!({ "root": home.path("root") })).1,
        &["none of the program's libraries", "box.dll"],
    );
    fs::rename(home.path("box.dll"), home.path("root/Program Files/BOX.DLL")).unwrap();
    open.call("open_binary", json!({ "root": home.path("root") }));
    assert_has(&open.code("main"), &["area(argv, 3)"]);
    assert_has(&open.code("quit"), &["exit(9)"]);
}
