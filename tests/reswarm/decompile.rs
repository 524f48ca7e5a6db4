//! How the C reads, and that it is the same however it is asked for.

use fixtures::{Subject, Target};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, assert_lacks, column, hex, lua, text, tour};

#[test]
fn the_c_reads_like_its_source() {
    for target in [Target::Gcc, Target::Clang, Target::Mingw] {
        let (home, fixture) = (Home::new(), tour(target));
        let open = home.open(&fixture.stripped);
        let code = |name| open.code(&hex(fixture.address_of(name)));
        let callee = |name| format!("sub_{:x}", fixture.address_of(name));

        let main = code("main");
        assert_has(
            &main,
            &["int32_t main(int32_t argc, char **argv", "qsort(argv, ", "getenv(\"TOUR_DETAILS\")"],
        );
        assert_has(&main, &["puts(\"Grüße aus Köln\");", "L\"Wide greeting\"", "\\033[2J", " * 0.5);"]);
        // Nothing follows a call that never returns, and a tail call is a call.
        assert!(
            main.contains("(\"usage: tour NAME\");\n}") || main.contains("(\"usage: tour NAME\");\n  }"),
            "{main}"
        );
        assert_has(&code("seeded_checksum"), &[&format!("return {}(a1, 0x1505);", callee("checksum"))]);
        assert_has(&code("calculate"), &["switch (a1)", "case 100:", "case 107:", "a2 - a3;"]);

        let greet = code("greet");
        assert_has(&greet, &[" a2, double a3)", "\"hello %s, visit %d, score %f\"", "puts(var_"]);
        assert_lacks(&greet, &["stack_chk", "fs_offset", "if (", "return"]);
        assert_lacks(
            &[main, greet, code("calculate")].concat(),
            &["unknown", "in_", "out_", "frame_", "CONCAT"],
        );
    }
}

#[test]
fn formats_decide_the_arguments() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let open = home.open(&fixture.stripped);
    assert_has(
        &open.code(&hex(fixture.address_of("greet"))),
        &["0x40, \"hello %s, visit %d, score %f\", a1, a2, a3);"],
    );
    assert_has(
        &open.code(&hex(fixture.address_of("give_up"))),
        &["fprintf(stderr, \"giving up: %s\\n\", a1);", "exit(3);"],
    );
}

#[test]
fn a_windows_type_may_be_used_by_value_and_behind_a_pointer() {
    let (home, fixture) = (Home::new(), fixtures::build(Subject::Own("seek.c"), Target::Mingw, "-O2"));
    assert_has(&home.open(&fixture.stripped).code("main"), &["GetFileSizeEx(", "SetFilePointerEx("]);
}

#[test]
fn variables_have_ids_that_say_where_they_live() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let result = home
        .open(&fixture.stripped)
        .call("decompile", json!({ "target": hex(fixture.address_of("greet") + 8) }));
    let variables = result["variables"].as_array().unwrap();
    assert_eq!(column(variables, "id")[..2], ["rdi@entry", "rsi@entry"]);
    assert_eq!(
        variables[0],
        json!({ "id": "rdi@entry", "name": "a1", "type": "char *", "is_parameter": true })
    );
    assert!(
        variables[3]["id"].as_str().unwrap().starts_with("stack-0x") && variables[3]["is_parameter"] == false
    );
}

#[test]
fn all_of_lua_decompiles_to_the_same_text_for_any_jobs_and_order() {
    let fixture = lua();
    let all =
        |jobs| Home::new().printed("decompile", &fixture.stripped, &["--all", "--json", "--jobs", jobs]);
    let (alone, together) = (all("1"), all("3"));
    alone.lines().zip(together.lines()).for_each(|(a, b)| assert_eq!(a, b, "the text depends on --jobs"));
    assert_eq!(alone.len(), together.len());

    let results: Vec<Value> = alone.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    // The C library's start-up code reads its stack as the kernel left it, and has branches that the linker decided.
    let start_up =
        ["_start", "deregister_tm_clones", "register_tm_clones"].map(|it| json!(hex(fixture.address_of(it))));
    let troubled = results.iter().filter(|it| it["warnings"] != json!([])).map(|it| &it["address"]);
    let troubled = Vec::from_iter(troubled.filter(|it| !start_up.contains(it)));
    assert!(results.len() > 700 && troubled.is_empty(), "{troubled:?}");

    // The interpreter's loop is a computed goto in each of its 83 handlers.
    let address = hex(fixture.address_of("luaV_execute"));
    let interpreter = results.iter().find(|it| it["address"] == address).unwrap();
    assert_has(interpreter["code"].as_str().unwrap(), &["case 0:", "case 81:"]);
    // Here it is the first function that its worker sees.
    assert!(
        Home::new().open(&fixture.stripped).call("decompile", json!({ "target": address })) == *interpreter
    );
}

#[test]
fn a_late_function_fails_alone_and_is_not_cached() {
    let (home, fixture) = (Home::new(), lua());
    let (open, address) = (home.open(&fixture.stripped), hex(fixture.address_of("luaV_execute")));
    let (code, message) = open.refusal("decompile", json!({ "target": address, "timeout_s": 0.001 }));
    assert_eq!(code, "timeout");
    assert_has(&message, &["`disassemble`", &address]);

    let page = open.call("decompile", json!({ "target": address, "limit": 10 }));
    let rest = open.call("decompile", json!({ "target": address, "cursor": page["next_cursor"] }));
    assert_eq!(
        [page["code"].as_str().unwrap(), rest["code"].as_str().unwrap()].concat(),
        open.code(&address)
    );
    assert_eq!(rest["next_cursor"], Value::Null);
}

#[test]
fn with_all_each_failure_takes_its_functions_place() {
    let fixture = fixtures::build(Subject::Own("tour.c"), Target::Gcc, "-O2");
    let output =
        Home::new().run("decompile", &fixture.stripped, &["--all", "--json", "--timeout", "0.000001"]);
    let results: Vec<Value> =
        text(&output.stdout).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(output.status.success() && results.len() > 20);
    assert!(results.iter().any(|it| it["address"].is_string() && it["error"]["code"] == "timeout"));
    assert_has(text(&output.stderr), &["could not be decompiled"]);
}

#[test]
fn a_constant_that_the_program_writes_is_not_folded() {
    let source = r#"#include <stdint.h>
        #include <stdio.h>
        #include <sys/mman.h>
        __attribute__((section(".rodata.flags"), used)) const int armed = 0;
        __attribute__((noinline)) void arm(int on) {
          mprotect((void *)((uintptr_t)&armed & ~4095ul), 4096, PROT_READ | PROT_WRITE);
          *(volatile int *)&armed = on;
        }
        __attribute__((noinline)) void check(void) {
          if (*(volatile const int *)&armed) printf("armed with %d", 7); else puts("harmless");
        }
        int main(int count, char **words) { arm(count > 1); check(); }"#;
    let home = Home::new();
    assert_has(&home.open(home.compile("flag", source, &["-O1"])).code("check"), &["armed with", "harmless"]);
}

const COMMANDS: &str = r#"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#define APART __attribute__((noinline, noipa))
APART int run(const char *line) {
  int command = *line;
  switch (command) {
  case 'a': puts("a"); break;
  case 'b': perror("b"); break;
  case 'c': remove("c"); break;
  case 'e': puts(strrchr(line, '/')); break;
  case 'g': return (int)strtoumax(line, 0, 8);
  case 'k': getchar(); break;
  }
  return command;
}
int main(int argc, char **argv) { return run(argv[argc - 1]); }"#;

#[test]
fn a_switch_on_text_has_its_characters() {
    let home = Home::new();
    let code = home.open(home.compile("commands", COMMANDS, &["-O2"])).code("run");
    assert_has(&code, &["case 'a':", "case 'k':", "strrchr(a1, '/')", "strtoumax(a1, NULL, 8)"]);
}

/// gcc keeps `position` in a register through the loop, and stores it afterwards if a flag says that it has changed.
const SKIPPING: &str = r#"
#include <stdio.h>
#include <stdlib.h>
int position, count;
char **items;
__attribute__((noinline)) static char *next(void) {
  while (position < count && !items[position]) ++position;
  return position < count ? items[position++] : 0;
}
__attribute__((noinline)) static void reset(void) { position = count * position / (count + 1); }
int main(int argc, char **argv) {
  items = argv, count = argc;
  reset();
  for (char *item; (item = next());) puts(item);
}"#;

#[test]
fn a_register_that_a_flag_guards_is_no_parameter() {
    let home = Home::new();
    let open = home.open(home.compile("skipping", SKIPPING, &["-O2"]));
    assert_has(&open.code("next"), &["next(void)"]);
    assert_has(&open.code("reset"), &["void reset(void)"]);
    assert_lacks(&open.code("main"), &["warning"]);
}
