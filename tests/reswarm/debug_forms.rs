//! The forms that toolchains give to DWARF.

use std::process::Command;

use serde_json::json;

use crate::support::{Home, assert_has, assert_lacks};

const SOURCE: &str = "struct account { int id; unsigned is_open : 1, tier : 3; unsigned : 2; int debt : 12; long balance; };
    __attribute__((noinline)) long deposit(struct account *acct, long amount) { return acct->balance += amount; }
    int main(int count, char **words) { struct account it = {.id = count}; return deposit(&it, count); }";

/// Runs shell commands in a folder that has `t.c`.
fn built(commands: &str) -> Home {
    let home = Home::new();
    home.write("t.c", SOURCE);
    fixtures::run(Command::new("sh").args(["-ec", commands]).current_dir(home.path("")));
    home
}

fn warnings(home: &Home) -> String {
    home.open(home.path("t")).call("open_binary", json!({}))["warnings"].to_string()
}

const SHARED: &str = "gcc -O1 -g -o t t.c; gcc -O2 -g -o u t.c; dwz -m shared.debug t u";

#[test]
fn every_form_gives_the_same_prototype_and_members() {
    for commands in [
        "gcc -O1 -g -o t t.c",
        "gcc -O1 -gdwarf-2 -o t t.c",
        "powerpc-linux-gnu-gcc -O1 -gdwarf-3 -o t t.c",
        "gcc -O1 -g -fdebug-types-section -o t t.c",
        "g++ -O1 -gdwarf-4 -fdebug-types-section -o t t.c",
        "gcc -O1 -g -gsplit-dwarf -o t t.c",
        "gcc -O1 -gdwarf-4 -gsplit-dwarf -o t t.c",
        "clang-19 -O1 -g -gsplit-dwarf -c t.c; clang-19 -o t t.o; llvm-dwp-19 -e t -o t.dwp; rm t.dwo",
        "gcc -O1 -g -gz=zlib-gnu -c -o t t.c",
        "gcc -O1 -g -gz=zlib -c -o t t.c",
        "i686-linux-gnu-gcc -O1 -g -gz=zlib -c -o t t.c",
        SHARED,
        &format!(
            "{SHARED}; objcopy --only-keep-debug t t.debug; objcopy --strip-all --add-gnu-debuglink=t.debug t"
        ),
    ] {
        let home = built(commands);
        let code = format!("// {commands}\n{}", home.open(home.path("t")).code("deposit"));
        assert_has(&code, &["deposit(account *acct, int", "acct->balance"]);
        let types =
            format!("// {commands}\n{}", home.printed("types", home.path("t"), &["--filter", "account"]));
        assert_has(&types, &["is_open : 1;", "tier : 3;", " : 2;", "debt : 12;"]);
        assert_eq!(warnings(&home), "[]", "{commands}");
    }
}

#[test]
fn a_missing_part_is_named_and_one_of_another_build_is_not_used() {
    let split = "gcc -O1 -g -gsplit-dwarf -o t t.c";
    for (commands, warning) in [
        (format!("{split}; rm *.dwo"), ".dwo files"),
        (format!("{split}; mv t other; sed -i s/balance/total/g t.c; {split}; mv other t"), ".dwo files"),
        (format!("{SHARED}; rm shared.debug"), "shared.debug"),
    ] {
        let home = built(&commands);
        assert_has(&warnings(&home), &[warning]);
        assert_lacks(&home.open(home.path("t")).code("deposit"), &["balance", "total"]);
    }
}

#[test]
fn minidebuginfo_names_a_stripped_programs_functions() {
    let home = built(
        "gcc -O1 -o t t.c; objcopy --only-keep-debug t names; xz names
        objcopy --strip-all --add-section .gnu_debugdata=names.xz t",
    );
    assert_has(&home.open(home.path("t")).code("main"), &["deposit("]);
}

#[test]
fn variables_in_registers_have_their_names() {
    let source = "#include <stdlib.h>
        struct node { struct node *next; int weight; }; void note(long);
        long weigh(struct node *list, int scale) {
          long total = 0;
          for (struct node *item = list->next; item; item = item->next) { note(item->weight); total += item->weight * scale; }
          return total;
        }";
    for compiler in ["gcc", "clang-19", "aarch64-linux-gnu-gcc", "arm-linux-gnueabihf-gcc"] {
        let home = Home::new();
        let flags = ["-O2", "-g", "-shared", "-fPIC", "-o"];
        fixtures::run(Command::new(compiler).arg(home.write("t.c", source)).args(flags).arg(home.path("t")));
        assert_has(
            &home.open(home.path("t")).code("weigh"),
            &["node *item;", "total = 0;", "item->weight", "return total;"],
        );
    }
}
