//! The web page, in headless Chromium and Firefox. Each test sets a store up, and a script in `tests/page` does the clicking.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fixtures::fleet::until;
use fixtures::lookalikes::{Lookalike, Packing};
use fixtures::model::{Asked, Format, Move, ScriptedModel};
use fixtures::served::Served;
use fixtures::{Subject, Target};
use serde_json::json;

use crate::scripted::{annotate, approve, cited, documenter, id_of, orchestrator};
use crate::support::{Home, assert_has, hex, ledger};
use crate::transports::node;
use crate::triage_agents::reader;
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

/// `PAGE_SHOTS` names a folder for screenshots, and tests/page/browser.mjs has the other variables.
#[track_caller]
fn browse(home: &Home, browser: &str, script: &str, arguments: &[&str]) {
    let mut command = node(home, fixtures::root().join("tests/page").join(script));
    command.env("NODE_PATH", fixtures::target_folder().join("node/node_modules")).args(arguments);
    command.env("BROWSER", browser).env("HOME", home.path(""));
    command.envs(
        std::env::vars()
            .filter(|it| it.0.starts_with("PAGE_") || ["CHROMIUM", "FIREFOX"].contains(&it.0.as_str())),
    );
    let printed = fixtures::run(&mut command);
    print!("{printed}");
    assert_has(&printed, &["passed"]);
}

/// Makes a test of each function for each browser.
macro_rules! in_both_browsers {
    ($($name:ident),* $(,)?) => {
        mod chromium {
            $(#[test] fn $name() { super::$name("chromium") })*
        }
        mod firefox {
            $(#[test] fn $name() { super::$name("firefox") })*
        }
    };
}

in_both_browsers!(
    a_file_leads_to_a_finding_its_evidence_the_code_and_a_rename,
    the_address_that_the_browser_gets_logs_it_in,
    a_swarm_is_followed_through_a_debate_ruled_on_stopped_and_resumed,
    patches_and_versions_show_side_by_side,
    a_key_acts_on_the_chosen_place,
    nothing_that_was_typed_is_lost,
    each_screen_says_what_is_so,
    a_model_that_hangs_fails_or_saves_nothing_is_shown_so,
    a_whole_job_needs_no_terminal,
    handlers_and_virtual_calls_are_links_and_warnings_stand_at_their_lines,
    a_models_report_and_the_files_inside_an_archive_are_shown,
    a_function_of_five_thousand_lines_is_made_as_it_is_read,
    a_declared_class_leads_to_its_methods,
    markup_from_a_sample_or_a_model_stays_text,
);

fn path(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn a_file_leads_to_a_finding_its_evidence_the_code_and_a_rename(browser: &str) {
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
    browse(&home, browser, "reading.mjs", &[&url, path(&file), path(&home.path("bundle.zip"))]);
    assert_has(&home.printed("history", &file, &[]), &["by user:analyst", "-> call_home"]);
    assert_has(&home.open(&file).code("call_home"), &["// Gives the shell away."]);
}

fn the_address_that_the_browser_gets_logs_it_in(browser: &str) {
    let home = Home::new();
    home.printed("info", ledger(Target::Gcc).stripped, &[]);
    let (_served, opened, _) = crate::access::ui_with_browser(&home);
    browse(&home, browser, "login.mjs", &[&opened]);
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

fn a_swarm_is_followed_through_a_debate_ruled_on_stopped_and_resumed(browser: &str) {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let words = "It adds its second argument to the balance, and refuses an account that is not open.";
    let model = debating_model(&home, hex(fixture.address_of("deposit")), ["credit", "pay_in"], words);
    home.configure("");
    let (_served, url) = ui(&home, &[&[path(&fixture.stripped)], &model.flags()[..]].concat());
    browse(&home, browser, "swarm.mjs", &[&url]);
    let open = home.open(&fixture.stripped);
    assert_has(&open.code("main"), &["add_funds("]);
    assert!(model.asked().iter().any(|it| it.last_result().contains("`add_funds`, by the analyst's ruling")));
    assert_eq!(open.list("list_runs", json!({}))[0]["state"], "undone");
}

fn patches_and_versions_show_side_by_side(browser: &str) {
    let (home, old) = (Home::new(), ledger(Target::Gcc).with_symbols);
    let [_, new] = next_ledger(&home);
    home.printed("info", &new, &[]);
    let (_served, url) = ui(&home, &[path(&old)]);
    browse(&home, browser, "versions.mjs", &[&url]);
    assert_has(&home.printed("patches", &old, &[]), &["by user:analyst", "ended by change"]);
}

/// Each of the script's cases takes a copy of the ledger for itself.
fn try_cases(browser: &str, script: &str, flags: &[&str]) {
    let home = Home::new();
    home.configure("");
    let ledger =
        std::fs::read_to_string(fixtures::root().join("crates/dev/fixtures/programs/ledger.c")).unwrap();
    let source = ledger + "int traps(int n) { __asm__(\"nop; ud2\"); return n; }\n";
    let (file, [_, newer]) = (home.compile("ledger", &source, &["-O1", "-g"]), next_ledger(&home));
    let (_served, url) = ui(&home, flags);
    browse(&home, browser, script, &[&url, path(&file), path(&newer)]);
}

fn a_key_acts_on_the_chosen_place(browser: &str) {
    try_cases(browser, "places.mjs", &[]);
}

fn nothing_that_was_typed_is_lost(browser: &str) {
    try_cases(browser, "keeping.mjs", &[]);
}

fn each_screen_says_what_is_so(browser: &str) {
    try_cases(browser, "telling.mjs", &[]);
}

fn a_model_that_hangs_fails_or_saves_nothing_is_shown_so(browser: &str) {
    let is_over = Arc::new(AtomicBool::new(false));
    let seen = is_over.clone();
    let model = ScriptedModel::start(Format::Anthropic, move |asked| {
        if asked.told[0].contains("Hang.") {
            until(|| seen.load(Relaxed));
        }
        match asked.told[0].contains("Fail.") {
            true => Move::Fail(500, "", "out of order".into()),
            false => Move::Say("I would rather not.".into()),
        }
    });
    try_cases(browser, "models.mjs", &[&model.flags()[..], &["--max-cost", "5"]].concat());
    is_over.store(true, Relaxed);
}

fn a_whole_job_needs_no_terminal(browser: &str) {
    let home = Home::new();
    let file = fixtures::build(Subject::Own("shop.c"), Target::Gcc, "-O1").stripped;
    let (_served, url) = ui(&home, &[]);
    browse(&home, browser, "job.mjs", &[&url, path(&file)]);

    let patched = home.path("shop é-patched");
    std::fs::set_permissions(&patched, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    assert_has(&fixtures::run(Command::new(&patched).arg("0")), &["buying our tEapot"]);
    assert_has(&home.open(&patched).code("sell"), &["->stock"]);
    assert_has(&home.printed("verify", home.path("shop é.report.json"), &[path(&file)]), &["verified"]);
    fixtures::run(Command::new("unzip").arg("-q").arg(home.path("shop é-c.zip")).current_dir(home.path("")));
    assert_has(&home.read("shop é-c/program.h"), &["struct item"]);
}

fn handlers_and_virtual_calls_are_links_and_warnings_stand_at_their_lines(browser: &str) {
    let (home, shapes) = (Home::new(), fixtures::build(Subject::Own("shapes.cc"), Target::Gcc, "-O1"));
    let (_served, url) = ui(&home, &[]);
    browse(
        &home,
        browser,
        "links.mjs",
        &[&url, path(&shapes.with_symbols), path(&ledger(Target::Gcc).with_symbols)],
    );
}

fn a_models_report_and_the_files_inside_an_archive_are_shown(browser: &str) {
    let home = Home::new();
    let model = ScriptedModel::start(Format::Anthropic, reader);
    for (archive, member) in
        [("inner.zip", ledger(Target::Gcc).stripped), ("outer.zip", home.path("inner.zip"))]
    {
        fixtures::run(Command::new("zip").args(["-qj", archive]).arg(member).current_dir(home.path("")));
    }
    let file = Lookalike(Target::Gcc, "-O2", Packing::Plain).plain();
    let (_served, url) = ui(&home, &model.flags());
    browse(&home, browser, "reports.mjs", &[&url, path(&file), path(&home.path("outer.zip"))]);
}

fn a_function_of_five_thousand_lines_is_made_as_it_is_read(browser: &str) {
    let home = Home::new();
    let step = |n: u32| {
        let calls = String::from_iter((0..8).map(|it| format!("note({it}, {n}); ")));
        format!("if (note(9, {n})) {{ {calls} }}\n")
    };
    let steps = String::from_iter((0..520).map(step));
    let source = format!(
        "__attribute__((noipa)) int note(int a, int b) {{ return a * b; }}\nvoid long_one(void) {{ {steps} }}\nint main(void) {{}}"
    );
    let (_served, url) = ui(&home, &[path(&home.compile("long", &source, &["-O0"]))]);
    browse(&home, browser, "long.mjs", &[&url]);
}

fn a_declared_class_leads_to_its_methods(browser: &str) {
    let home = Home::new();
    let (_served, url) = ui(&home, &[path(&fixtures::managed::android(&home.path("app")))]);
    browse(&home, browser, "classes.mjs", &[&url]);
}

fn markup_from_a_sample_or_a_model_stays_text(browser: &str) {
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
    browse(&home, browser, "markup.mjs", &[&served.url("/"), path(&file), MARKUP]);
}

#[test]
fn the_functions_of_libllvm_scroll_and_filter_without_being_loaded() {
    let home = Home::new();
    let (_served, url) = ui(&home, &[path(&fixtures::libllvm())]);
    browse(&home, "chromium", "large.mjs", &[&url]);
}

#[test]
fn every_call_in_debians_make_is_tied_to_its_instruction() {
    let home = Home::new();
    let (_served, url) = ui(&home, &["/usr/bin/make"]);
    browse(&home, "chromium", "whole.mjs", &[&url]);
}
