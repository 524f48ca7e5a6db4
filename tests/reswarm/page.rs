//! The web page, in headless Chromium. Each test sets a store up, and a script in `tests/page` does the clicking.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use fixtures::Target;
use fixtures::fleet::until;
use fixtures::lookalikes::{Lookalike, Packing};
use fixtures::model::{Asked, Format, Move, ScriptedModel};
use fixtures::served::Served;
use serde_json::json;

use crate::scripted::{annotate, approve, cited, documenter, id_of, orchestrator};
use crate::support::{Home, assert_has, hex, ledger};
use crate::transports::node;
use crate::versions::next_ledger;

/// Starts `reswarm ui`, and returns it with the address that it prints.
fn ui(home: &Home, arguments: &[&str]) -> (Served, String) {
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command = home.command();
    command
        .env("PATH", std::env::var_os("PATH").unwrap())
        .arg("ui")
        .args(arguments)
        .stdout(Stdio::from(writer));
    (Served::start(&mut command), BufReader::new(reader).lines().next().unwrap().unwrap())
}

/// With `PAGE_SHOTS` set to a folder, the scripts save screenshots there.
#[track_caller]
fn browse(home: &Home, script: &str, arguments: &[&str]) {
    let mut command = node(home, fixtures::root().join("tests/page").join(script));
    command.env("NODE_PATH", fixtures::target_folder().join("node/node_modules")).args(arguments);
    command.envs(std::env::vars().filter(|it| ["PAGE_SHOTS", "CHROMIUM"].contains(&it.0.as_str())));
    assert_has(&fixtures::run(&mut command), &["passed"]);
}

fn path(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn a_file_leads_to_a_finding_its_evidence_the_code_and_a_rename() {
    let home = Home::new();
    let file =
        Lookalike(Target::Gcc, "-O2 -D_FORTIFY_SOURCE=2", Packing::Plain).make(&home.path("updater é"));
    fixtures::run(
        Command::new("zip")
            .args(["-qj", "bundle.zip"])
            .arg(ledger(Target::Gcc).stripped)
            .current_dir(home.path("")),
    );
    let (_served, url) = ui(&home, &[]);
    browse(&home, "reading.mjs", &[&url, path(&file), path(&home.path("bundle.zip"))]);
    assert_has(&home.printed("history", &file, &[]), &["by user:analyst", "-> call_home"]);
    assert_has(&home.open(&file).code("call_home"), &["// Gives the shell away."]);
}

#[test]
fn the_address_that_the_browser_gets_logs_it_in() {
    let home = Home::new();
    home.printed("info", ledger(Target::Gcc).stripped, &[]);
    let (_served, opened, _) = crate::access::ui_with_browser(&home);
    browse(&home, "login.mjs", &[&opened]);
}

/// Two specialists name one function differently. The second is slow to speak: it waits for the file `gate`.
fn debating_model(home: &Home, at: String, names: [&'static str; 2], words: &'static str) -> ScriptedModel {
    let gate = home.path("gate");
    let propose = move |asked: &Asked, name: &str| {
        let evidence = json!([{ "call": id_of(&asked.results[0]), "quote": "return" }]);
        Move::call(
            "propose",
            json!({ "values": [{ "item": 1, "value": name }], "reasoning": words, "evidence": evidence }),
        )
    };
    ScriptedModel::start(Format::Anthropic, move |asked| match asked {
        _ if asked.has_tool("delegate") => orchestrator(asked, &names),
        _ if asked.has_tool("grade") => approve(),
        _ if asked.has_tool("report") && asked.turn == 0 => {
            annotate(&[("rename", &at, None, asked.subject())])
        }
        _ if asked.has_tool("report") && asked.turn == 1 => Move::call("decompile", json!({ "target": at })),
        _ if asked.has_tool("report") => {
            Move::call("report", cited(words, id_of(&asked.results[1]), &format!("{}(", asked.subject())))
        }
        _ if !asked.has_tool("propose") => documenter(asked),
        _ if asked.turn == 0 => Move::call("decompile", json!({ "target": at })),
        _ if asked.told[0].starts_with("You are specialist-1") || asked.turn == 1 => {
            propose(asked, names[usize::from(asked.told[0].starts_with("You are specialist-2"))])
        }
        _ => {
            until(|| gate.exists());
            propose(asked, names[1])
        }
    })
}

#[test]
fn a_swarm_is_followed_through_a_debate_ruled_on_stopped_and_resumed() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let words = "It adds its second argument to the balance, and refuses an account that is not open.";
    let model = debating_model(&home, hex(fixture.address_of("deposit")), ["credit", "pay_in"], words);
    home.configure("");
    let (_served, url) = ui(&home, &[&[path(&fixture.stripped)], &model.flags()[..]].concat());
    browse(&home, "swarm.mjs", &[&url]);
    let open = home.open(&fixture.stripped);
    assert_has(&open.code("main"), &["add_funds("]);
    assert!(model.asked().iter().any(|it| it.last_result().contains("`add_funds`, by the analyst's ruling")));
    assert_eq!(open.list("list_runs", json!({}))[0]["state"], "undone");
}

#[test]
fn patches_and_versions_show_side_by_side() {
    let (home, old) = (Home::new(), ledger(Target::Gcc).with_symbols);
    let [_, new] = next_ledger(&home);
    home.printed("info", &new, &[]);
    let (_served, url) = ui(&home, &[path(&old)]);
    browse(&home, "versions.mjs", &[&url]);
    assert_has(&home.printed("patches", &old, &[]), &["by user:analyst", "ended by change"]);
}

#[test]
fn a_key_acts_on_the_chosen_place_and_nothing_typed_is_lost() {
    let home = Home::new();
    let [_, new] = next_ledger(&home);
    home.printed("info", &new, &[]);
    let (_served, url) = ui(&home, &[path(&ledger(Target::Gcc).with_symbols)]);
    browse(&home, "editing.mjs", &[&url]);
}

#[test]
fn a_declared_class_leads_to_its_methods() {
    let home = Home::new();
    let (_served, url) = ui(&home, &[path(&fixtures::managed::android(&home.path("app")))]);
    browse(&home, "classes.mjs", &[&url]);
}

#[test]
fn markup_from_a_sample_or_a_model_stays_text() {
    const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";
    let home = Home::new();
    let source = format!(
        "#include <stdio.h>\n#include <stdlib.h>\nint counter asm(\"\\\"{MARKUP}\\\"\");\n\
         int show(int) asm(\"\\\"show</a>{MARKUP}\\\"\");\n\
         __attribute__((noinline)) int show(int n) {{ puts(\"{MARKUP} \\u202e.txt\"); return n ? counter++ : system(\"sh -c 'echo {MARKUP}'\"); }}\n\
         __attribute__((noinline)) static int unnamed(int n) {{ return n + puts(\"{MARKUP}\"); }}\n\
         int main(int n, char **v) {{ puts(\"http://a.example.org/\\\"{MARKUP}\"); puts(\"javascript:alert(3)\"); return show(unnamed(n)); }}"
    );
    let (source, file) = (home.write("markup.c", source), home.path("<img src=x onerror=alert(4)>"));
    fixtures::run(Command::new("gcc").args(["-O1", "-rdynamic", "-o"]).arg(&file).arg(source));
    fixtures::run(
        Command::new("llvm-objcopy-19")
            .args(["--rename-section", ".interp=<img src>", "--strip-symbol", "unnamed"])
            .arg(&file),
    );
    let at = home.open(&file).list("list_functions", json!({ "filter": "sub_" }))[0]["address"].clone();
    let model = debating_model(&home, at.as_str().unwrap().into(), ["first", "second"], MARKUP);
    home.configure("");
    home.write("gate", "");
    // A server with a token of its own asks for it.
    let served = home.serve(&[&model.flags()[..], &["--token", &format!("{MARKUP}:secret")]].concat());
    browse(&home, "markup.mjs", &[&served.url("/"), path(&file), MARKUP]);
}

#[test]
fn the_functions_of_libllvm_scroll_and_filter_without_being_loaded() {
    let home = Home::new();
    let (_served, url) = ui(&home, &[path(&fixtures::libllvm())]);
    browse(&home, "large.mjs", &[&url]);
}
