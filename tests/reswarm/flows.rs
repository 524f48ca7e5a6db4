//! `find_flows`, and `trace` through memory.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Home, assert_has, assert_in_order, column};

fn build(home: &Home, compiler: &str) -> PathBuf {
    let mut words = compiler.split(' ');
    let mut command = Command::new(words.next().unwrap());
    fixtures::run(command.args(words).arg(fixtures::source("flows.c")).arg("-o").arg(home.path("flows")));
    home.path("flows")
}

fn find(home: &Home, file: &PathBuf, sources: &str, sinks: &str) -> Value {
    home.open(file).call("find_flows", json!({ "sources": [sources], "sinks": [sinks] }))
}

fn functions(found: &Value) -> BTreeSet<&str> {
    column(found["items"].as_array().unwrap(), "function").into_iter().collect()
}

#[test]
fn the_planted_flows_are_found_among_the_safe_copies() {
    let planted = "field global handler header helper out_parameter result scan string table"
        .split(' ')
        .map(|it| format!("flow_{it}"));
    let planted = Vec::from_iter(planted);
    for compiler in ["gcc -O2", "gcc -O0", "clang-19 -O2", "aarch64-linux-gnu-gcc -O2"] {
        let home = Home::new();
        let found = find(&home, &build(&home, compiler), "network", "copies");
        assert_eq!(Vec::from_iter(functions(&found)), planted, "{compiler}");
    }
}

#[test]
fn a_flow_has_its_path_and_its_guards() {
    let home = Home::new();
    let file = build(&home, "gcc -O2");
    let printed = home.printed("flows", &file, &["--source", "recv", "--sink", "memmove:3"]);
    let steps = [
        "1 flow, among 2 calls",
        "read_length: if (recv(",
        "read_length: *",
        "flow_out_parameter: memmove(",
        "only if true (tests this value):",
        "0x2329",
    ];
    assert_in_order(&printed, &steps);
    assert_eq!(functions(&find(&home, &file, "fgets", "copies")), BTreeSet::from(["safe_file"]));
    assert_eq!(functions(&find(&home, &file, "environment", "copies")), BTreeSet::from(["safe_string"]));
    assert_eq!(functions(&find(&home, &file, "remember:1", "strncpy")), BTreeSet::from(["flow_global"]));

    let refusal =
        home.open(&file).refusal("find_flows", json!({ "sources": ["recvmgs"], "sinks": ["copies"] }));
    assert_has(&refusal.1, &["no function `recvmgs`", "recvmsg"]);
    assert_has(
        &find(&home, &file, "SSL_read", "copies")["warnings"].to_string(),
        &["no function `SSL_read`", "none of the sources"],
    );
}

#[test]
fn a_trace_goes_through_fields_and_out_parameters() {
    let home = Home::new();
    let file = build(&home, "gcc -O2");
    let (open, call) = (home.open(&file), |function: &str, callee: &str| {
        let all = home.open(&file).list("xrefs", json!({ "target": callee }));
        all.iter().find(|it| it["function"] == function).unwrap()["from"].clone()
    });
    let functions = |arguments: Value| {
        BTreeSet::from_iter(
            open.list("trace", arguments).iter().map(|it| it["function"].as_str().unwrap().to_owned()),
        )
    };
    let back =
        |function, callee| functions(json!({ "target": call(function, callee), "argument": 3, "depth": 4 }));
    assert!(back("flow_out_parameter", "memmove").contains("read_length"));
    assert!(back("flow_field", "memcpy").contains("read_length"));
    assert!(!back("safe_field", "memcpy").contains("read_length"));
    let forward =
        functions(json!({ "target": call("remember", "strtol"), "argument": 0, "direction": "forward" }));
    assert!(forward.contains("flow_global") && !forward.contains("safe_global"), "{forward:?}");
}

#[test]
fn a_guard_says_whether_it_tests_the_value_that_is_used() {
    let source = r#"#include <string.h>
        #include <sys/socket.h>
        #define APART __attribute__((noinline))
        char out[4096], in[4096];
        APART void checked(int peer) { unsigned n; recv(peer, &n, 4, 0); if (n > 64) return; memcpy(out, in, n); }
        APART void read_again(int peer) { unsigned n; recv(peer, &n, 4, 0); if (n > 64) return; recv(peer, &n, 4, 0); memcpy(out, in, n); }
        APART void either(int peer, int other) { unsigned all[2], n; recv(peer, all, 8, 0); n = all[0]; if (n > 64) return; if (other) n = all[1]; memcpy(out, in, n); }
        APART void shared(unsigned n) { memcpy(out, in + 1, n); }
        APART void careful(int peer) { unsigned n; recv(peer, &n, 4, 0); if (n <= 64) shared(n); }
        APART void careless(int peer) { unsigned n; recv(peer, &n, 4, 0); shared(n); }
        APART void too_early(int peer) { char text[64] = "hello"; memcpy(out, text, strlen(text)); recv(peer, text, 64, 0); }
        int main(int count) { checked(count), read_again(count), either(count, count > 2), careful(count), careless(count), too_early(count); }"#;
    let home = Home::new();
    let found =
        find(&home, &home.compile("guarded", source, &["-O1", "-w", "-fno-builtin"]), "recv", "memcpy:3");
    let is_covered = |it: &&Value| it["guards"].as_array().unwrap().iter().any(|it| it["covers"] == true);
    assert_eq!(functions(&found), BTreeSet::from(["checked", "either", "read_again", "shared"]));
    assert_eq!(
        Vec::from_iter(
            found["items"].as_array().unwrap().iter().filter(is_covered).map(|it| &it["function"])
        ),
        ["checked"]
    );
}
