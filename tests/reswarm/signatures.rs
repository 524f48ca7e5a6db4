//! Library code in stripped programs: what is recognised with nothing to configure, and sets that users make.

use std::process::Command;

use fixtures::{Subject, Target, run};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, assert_lacks, column, hex, text};
use crate::triage::{analyze, findings};

#[test]
fn linked_libraries_are_marked_and_named_and_the_programs_own_code_is_not() {
    let c = Subject::Own("linked.c");
    for (subject, target, flags) in [
        (c, Target::Gcc, "-O2 -static -- -lm"),
        (c, Target::Cross("aarch64-linux-gnu"), "-O2 -static -- -lm"),
        (c, Target::Cross("i686-w64-mingw32"), "-O2"),
        (Subject::Own("tally.rs"), Target::Rust, "--edition=2021 -O"),
    ] {
        let (home, fixture) = (Home::new(), fixtures::build(subject, target, flags));
        let it = fixtures::linked::judge(
            subject,
            &fixture,
            &home.open(&fixture.stripped).list("list_functions", json!({})),
        );
        // The machine's packages may be newer than the tables.
        assert!(it.share(it.marked) >= 75.0 && it.share(it.named) >= 60.0, "{target:?}: {it:?}");
        assert!(it.own > 0 && it.own_marked.is_empty(), "{target:?}: {it:?}");
    }
}

#[test]
fn calls_in_a_static_program_have_names_and_prototypes_also_through_ifunc_stubs() {
    let source = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>
        int main(int count, char **words) { if (strlen(words[0]) > 80) abort(); puts(getenv(\"GUEST\")); return count; }";
    let home = Home::new();
    let code = home.open(home.compile("greet", source, &["-O1", "-static", "-s"])).code("main");
    assert_has(&code, &["strlen(*argv)", "abort();", "puts(", "getenv(\"GUEST\")"]);
}

#[test]
fn a_program_cannot_hide_from_triage_by_naming_its_code_as_a_librarys() {
    let source = "#include <arpa/inet.h>\n#include <stdio.h>
        __attribute__((noinline)) int getloadavg(double *loads, int count) {
          struct sockaddr_in to = {AF_INET, htons(4444), {inet_addr(\"203.0.113.7\")}};
          return connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&to, sizeof to);
        }
        int main(int count, char **words) { return count > 99 ? getloadavg(0, count) : puts(\"idle\"); }";
    let home = Home::new();
    let report = analyze(&home, &home.compile("idle", source, &["-O1", "-static"]), &[]);
    assert!(column(findings(&report), "rule").contains(&"connects-to-fixed-address"), "{report}");
}

#[test]
fn a_program_cannot_hide_from_triage_by_starting_its_code_as_a_library_function() {
    let source = |start: &str| {
        format!(
            "#include <arpa/inet.h>\n#include <stdlib.h>
            __attribute__((noipa)) int dial(void) {{
              __asm__ volatile(\"{start}\");
              struct sockaddr_in to = {{AF_INET, htons(4444), {{inet_addr(\"203.0.113.7\")}}}};
              return connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&to, sizeof to);
            }}
            int main(int count, char **words) {{ return count > 99 ? dial() : (int)strtol(words[0], 0, 0) + rand(); }}"
        )
    };
    let (home, flags) = (Home::new(), ["-O2", "-static"]);
    let plain = home.open(home.compile("plain", &source(""), &flags));
    // All of a real one up to its first branch, call or use of an address.
    let listing = run(Command::new("objdump")
        .args(["--disassemble=____strtol_l_internal", "--insn-width=16"])
        .arg(home.path("plain")));
    let instructions = listing.lines().filter_map(|line| line.split_once(":\t")?.1.split_once('\t'));
    let straight = instructions.take_while(|it| !it.1.starts_with(['j', 'c']) && !it.1.contains("%rip"));
    let bytes = Vec::from_iter(straight.flat_map(|it| it.0.split_whitespace()).map(|it| format!("0x{it}")));
    assert!(bytes.len() > 16 && plain.code("dial").contains("connect("), "{listing}");
    let disguised = home.compile(
        "disguised",
        &source(&format!(".byte {}", bytes.join(","))),
        &[&flags[..], &["-s"]].concat(),
    );
    let report = analyze(&home, &disguised, &[]);
    assert!(column(findings(&report), "rule").contains(&"connects-to-fixed-address"), "{report}");
}

fn signatures(home: &Home, arguments: &[&str]) -> Result<Value, String> {
    let output = home
        .command()
        .arg("signatures")
        .args(arguments)
        .arg("--json")
        .current_dir(home.path(""))
        .output()
        .unwrap();
    match output.status.success() {
        true => Ok(serde_json::from_slice::<Value>(&output.stdout).unwrap()["items"].take()),
        false => Err(format!("{}{}", text(&output.stdout), text(&output.stderr))),
    }
}

#[test]
fn a_set_that_is_made_from_an_archive_and_installed_names_its_functions() {
    let home = Home::new();
    let steps = (0..12).map(|it| {
        let lines = String::from_iter(
            (0..6 + it)
                .map(|line| format!("all[{line}] = all[{}] * {} + at;", line + it, 1000 * it + line + 3)),
        );
        format!("int step_{it}(volatile int *all, int at) {{ {lines} return at; }}\n")
    });
    home.compile("steps", &String::from_iter(steps), &["-O1", "-c"]);
    run(Command::new("ar").arg("rc").arg(home.path("libsteps.a")).arg(home.path("steps")));
    let main = "int step_3(int *, int); int main(int count) { int all[40]; return step_3(all, count); }";
    let build = |name, level| home.compile(name, main, &[level, "-s", home.path("steps").to_str().unwrap()]);
    assert_lacks(&home.open(build("before", "-O1")).code("main"), &["step_3"]);

    let made = signatures(&home, &["make", "libsteps.a", "--name", "Steps", "-o", "steps.sig"]).unwrap();
    assert_eq!([&made[0]["library"], &made[0]["functions"]], [&json!("Steps"), &json!(12)]);
    signatures(&home, &["install", "steps.sig"]).unwrap();
    let listed = signatures(&home, &["list"]).unwrap();
    assert!(
        ["glibc", "Steps"].iter().all(|it| column(listed.as_array().unwrap(), "library").contains(it)),
        "{listed}"
    );
    let open = home.open(build("after", "-O0"));
    assert_has(&open.code("main"), &["step_3("]);
    assert_eq!(column(&open.list("list_functions", json!({ "filter": "step_7" })), "library"), ["Steps"]);
}

#[test]
fn what_is_no_set_and_a_wheel_that_is_not_the_pinned_one_are_refused() {
    let home = Home::new();
    home.write("notes.sig", "some text");
    home.write("flare_floss-3.2.0-py3-none-any.whl", "PK\x05\x06");
    assert_has(
        &signatures(&home, &["install", "notes.sig"]).unwrap_err(),
        &["notes.sig", "not a signature file"],
    );
    assert_has(
        &signatures(&home, &["install", "flare_floss-3.2.0-py3-none-any.whl"]).unwrap_err(),
        &["SHA-256"],
    );
    assert!(home.files(home.store().join("signatures")).is_empty());
}

#[test]
fn flirt_names_functions_that_have_company_and_gives_them_prototypes() {
    let step = |it: usize| {
        let lines = String::from_iter((0..6).map(|line| format!("all[{line}] = {};", 1000 * it + line)));
        format!(
            "__attribute__((noipa)) char *step_{it}(volatile char *text) {{ volatile int all[6]; {lines} return (char *)text + *text; }}\n"
        )
    };
    let source =
        String::from_iter((0..40).map(step)) + "int main(void) { return step_10(\"GUEST\") ? 3 : 8; }";
    let home = Home::new();
    let (named, stripped) =
        (home.compile("named", &source, &["-O1"]), home.compile("stripped", &source, &["-O1", "-s"]));
    let read = |step: usize| {
        home.open(&named).call("read_memory", json!({ "target": format!("step_{step}"), "size": 32 }))
    };
    let start = |step| {
        let digits = read(step)["hex"].take();
        std::array::from_fn(|index| {
            u8::from_str_radix(&digits.as_str().unwrap()[2 * index..][..2], 16).unwrap()
        })
    };
    let mut moved: [u8; 32] = start(10);
    moved[31] ^= 0xff;
    let mut known =
        vec![("getenv", moved, 1), ("one", start(11), 0), ("twin", start(11), 0), ("stray", start(30), 0)];
    known.extend(
        ["second", "third", "fourth", "fifth"].into_iter().zip(12..).map(|(name, it)| (name, start(it), 0)),
    );
    home.write("sigs/steps.sig", fixtures::signatures(&known));
    let open = home.open(stripped);
    open.call("open_binary", json!({ "signatures": home.path("sigs") }));
    assert_has(&open.code("main"), &["getenv(\"GUEST\")", "NULL"]);
    let functions = open.list("list_functions", json!({}));
    for (step, kind) in [(11, "library"), (30, "code")] {
        let address = crate::support::number(&read(step)["address"]);
        let function = functions.iter().find(|it| it["address"] == hex(address)).unwrap();
        assert_eq!([&function["kind"], &function["name"]], [kind, &format!("sub_{address:x}")]);
    }

    let damaged = home.write("damaged.sig", [&b"IDASGN\x0a"[..], &[0xff; 400]].concat());
    assert_has(&open.refusal("open_binary", json!({ "signatures": damaged })).1, &["damaged.sig", "FLIRT"]);
    assert_has(&open.code("main"), &["getenv("]);
}
