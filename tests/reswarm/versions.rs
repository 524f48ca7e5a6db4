//! Matching two versions, showing what changed, and carrying notes over.

use std::path::PathBuf;
use std::process::Command;

use fixtures::{Subject, Target};
use serde_json::{Value, json};

use crate::support::{ACCOUNT, Home, assert_has, assert_lacks, column, hex, ledger, lua, tour};

#[test]
fn lua_5_3_matches_lua_5_4() {
    let (old, new) = (fixtures::build(Subject::OtherLua("5.3"), Target::Gcc, "-O2"), lua());
    let items = Home::new().open(&old.stripped).list("match_functions", json!({ "other": new.stripped }));
    let score = old.score_matches(&new, &items, 0.0);
    assert!(score.precision >= 0.98 && score.recall >= 0.9, "{score:?}");
}

/// `ledger.c` with everything moved, a function added and one changed; with symbols, and stripped.
pub fn next_ledger(home: &Home) -> [PathBuf; 2] {
    let source = std::fs::read_to_string(fixtures::source("ledger.c")).unwrap();
    let added = "char journal[200] = \"x\";\nKEPT void audit(void) { perror(journal); }\nKEPT int deposit(";
    let source = source.replace("KEPT int deposit(", added).replace("> 1999", "> 2024");
    let (source, built) =
        (home.write("next.c", source), ["next-symbols", "next"].map(|name| home.path(name)));
    fixtures::run(Command::new("gcc").arg("-O2").arg(source).arg("-o").arg(&built[0]));
    fixtures::run(Command::new("strip").arg(&built[0]).arg("-o").arg(&built[1]));
    built
}

#[test]
fn a_diff_shows_only_what_changed() {
    let (home, old) = (Home::new(), ledger(Target::Gcc));
    let [_, new] = next_ledger(&home);
    let printed = home.printed("diff", &old.with_symbols, &[new.to_str().unwrap()]);
    assert_has(&printed, &["1 changed, 0 removed and 1 added", "changed: find_owner"]);
    let line = |sign| Vec::from_iter(printed.lines().filter(|line| line.starts_with(sign))).concat();
    assert_eq!(line('-').replace("2000", "0x7e9")[1..], line('+')[1..]);
    assert_has(&printed, &["first_account"]);
}

#[test]
fn notes_are_carried_over_as_one_change_that_overwrites_nothing() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let [symbols, next] = next_ledger(&home);
    let (old, new) = (home.open(&fixture.stripped), home.open(&next));
    let [deposit, find] = ["deposit", "find_owner"].map(|it| hex(fixture.address_of(it)));
    let global = old.call("function_context", json!({ "target": find }))["globals"][0]["address"].clone();
    let call = old.list("xrefs", json!({ "target": "strcmp" }))[0]["from"].clone();
    old.edit(&[
        ("declare", "", None, ACCOUNT),
        ("rename", &deposit, None, "deposit"),
        ("rename", &find, None, "find_owner"),
        ("prototype", &deposit, None, "int f(account *to, int amount)"),
        ("rename", &find, Some("v1"), "cursor"),
        ("retype", &find, Some("v1"), "account *"),
        ("rename", global.as_str().unwrap(), None, "first_account"),
        ("comment", call.as_str().unwrap(), None, "compare \"owners\""),
    ]);
    let address = |name| {
        home.open(&symbols).call("convert", json!({ "value": name }))["address"].as_str().unwrap().to_owned()
    };
    new.rename(&address("deposit"), "credit");
    let (before, apply) = (new.code(&address("find_owner")), |rest: &[&str]| {
        let rest = [&[next.to_str().unwrap(), "--apply", "--json"], rest].concat();
        serde_json::from_str::<Value>(&home.printed("diff", &fixture.stripped, &rest)).unwrap()
    });
    let trial = apply(&["--dry-run"]);
    assert_eq!(new.list("history", json!({})).len(), 1);
    let carried = apply(&[]);
    assert_eq!(carried["edits"], trial["edits"]);
    assert_eq!(column(carried["conflicts"].as_array().unwrap(), "new"), ["deposit"]);
    assert_has(
        &new.code("find_owner"),
        &["account *cursor", "first_account", "cursor->owner", "// compare \"owners\""],
    );
    assert_has(&new.code("credit"), &["to->state"]);
    new.call("undo", json!({}));
    assert_eq!(new.code(&address("find_owner")), before);

    // A pair that is given wins over the one that would be found.
    apply(&["--overwrite", "--pair", &format!("find_owner={}", address("audit"))]);
    assert_has(&new.code("find_owner"), &["perror("]);
    assert_lacks(&new.code("main"), &["credit("]);
}

#[test]
fn a_function_is_looked_up_in_every_stored_binary() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let [symbols, _] = next_ledger(&home);
    for other in [&symbols, &tour(Target::Gcc).with_symbols] {
        home.open(other).call("open_binary", json!({}));
    }
    let found = home
        .open(&fixture.stripped)
        .list("match_functions", json!({ "target": hex(fixture.address_of("deposit")) }));
    assert_eq!(
        (column(&found, "other_name"), column(&found, "other_file_name")),
        (vec!["deposit"], vec!["next-symbols"])
    );
}
