//! Exports and imports.

use std::path::Path;
use std::process::Command;

use fixtures::{Fixture, Subject, Target};
use serde_json::{Value, json};

use crate::support::{ACCOUNT, Home, Open, assert_has, column, hex, ledger, tour};

const AWKWARD: &str =
    "it's \"quoted\" \\\n\"\"\" ''' ${x} `y` \u{1b}[31m é \u{2028}\nimport os; os.abort() \\";

/// Makes a note of most kinds.
fn document(open: &Open, fixture: &Fixture) {
    let [deposit, find] = ["deposit", "find_owner"].map(|it| hex(fixture.address_of(it)));
    let global = open.call("function_context", json!({ "target": find }))["globals"][0]["address"].clone();
    let global = global.as_str().unwrap();
    open.edit(&[
        ("declare", "", None, ACCOUNT),
        ("rename", &deposit, None, "Bank::dépôt"),
        ("prototype", &deposit, None, "int f(account *to, int amount)"),
        ("comment", &deposit, None, AWKWARD),
        ("comment", "main+4", None, AWKWARD),
        ("rename", &find, Some("v1"), "cursor"),
        ("retype", &find, Some("v1"), "account *"),
        ("tag", &find, None, "a \"tag\""),
        ("bookmark", &find, None, "later"),
        ("rename", global, None, "first"),
        ("retype", global, None, "account *"),
        ("returns", "main", None, "no"),
    ]);
}

fn export(open: &Open, format: &str, path: &Path) -> Value {
    open.call("export", json!({ "format": format, "path": path }))
}

#[test]
fn json_comes_back_without_loss_and_a_colleagues_merges() {
    let (ours, theirs, fixture) = (Home::new(), Home::new(), ledger(Target::Gcc));
    let (here, there) = (ours.open(&fixture.stripped), theirs.open(&fixture.stripped));
    document(&here, &fixture);
    let (first, second) = (ours.path("mes notes/é.json"), ours.path("again.json"));
    export(&here, "json", &first);
    there.call("import", json!({ "path": first }));
    export(&there, "json", &second);
    assert_eq!(std::fs::read_to_string(&first).unwrap(), std::fs::read_to_string(&second).unwrap());
    let whole = |home: &Home| home.printed("decompile", &fixture.stripped, &["--all"]);
    assert_eq!(whole(&ours), whole(&theirs));

    there.edit(&[("rename", "first", None, "head"), ("rename", "main", None, "start")]);
    export(&there, "json", &second);
    let merged = here.call("import", json!({ "path": second }));
    let [edits, conflicts] = ["edits", "conflicts"].map(|it| column(merged[it].as_array().unwrap(), "new"));
    assert_eq!((edits, conflicts), (vec!["start"], vec!["head"]));
    assert_eq!(here.call("import", json!({ "path": second, "overwrite": true }))["edit_count"], 1);

    let other = tour(Target::Gcc);
    assert_has(&ours.open(&other.stripped).refusal("import", json!({ "path": first })).1, &["another file"]);
}

#[test]
fn a_malformed_import_says_where_and_an_export_spares_other_files() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    let open = home.open(&fixture.stripped);
    let good = r#"{"entity": "comment", "rva": "0x1000", "value": "fine"}"#;
    let notes = |bad: &str| format!("{{\"version\": 1, \"notes\": [{good},\n{bad}]}}");
    for (text, complaints) in [
        (notes(r#"{"entity": "nmae", "rva": "0x1000", "value": "x"}"#), &["notes[1]", "`name`"][..]),
        (notes(r#"{"entity": "name", "rva": "0x1000", "value": "a b"}"#), &["0x1000", "contains ' '"]),
        (notes(r#"{"entity": "name", "rva": "0x900000", "value": "x"}"#), &["nothing is mapped"]),
        (notes("{"), &["line 2"]),
        (r#"{"version": 99, "notes": []}"#.into(), &["upgrade"]),
        (r#"{"ScriptMethod": [{"Address": "x"}]}"#.into(), &["ScriptMethod[0].Address"]),
        ("{}".into(), &["Il2CppDumper"]),
    ] {
        assert_has(&open.refusal("import", json!({ "path": home.write("bad.json", text) })).1, complaints);
    }
    assert_eq!(open.list("history", json!({})), Vec::<Value>::new());
    let thesis = home.write("thesis.txt", "years of work");
    open.refusal("export", json!({ "format": "json", "path": thesis }));
    assert_eq!(std::fs::read_to_string(thesis).unwrap(), "years of work");
}

#[test]
fn il2cpp_and_flutter_metadata_give_names_and_types() {
    let (home, fixture) = (Home::new(), ledger(Target::Cross("aarch64-linux-gnu")));
    let open = home.open(&fixture.stripped);
    let [deposit, find] = ["deposit", "find_owner"].map(|it| fixture.address_of(it));
    home.write(
        "dump/il2cpp.h",
        "struct MethodInfo { void *methodPointer; };\nstruct Base_Fields { char gap[16]; };\nstruct Bank_Fields : Base_Fields { int32_t state; };\n\
        struct Bank_c { struct Bank_StaticFields* static_fields; };\n\
        struct Bank_o { Bank_c *klass; void *monitor; Bank_Fields fields; };",
    );
    let method = |address, signature| json!({ "Address": address, "Name": "Bank<T>$$Use", "Signature": signature, "TypeSignature": "iii" });
    let script = json!({
        "ScriptMethod": [method(deposit, "int32_t Bank__Use (Bank_o* __this, int32_t amount, const MethodInfo* method);"), method(find, "broken (")],
        "ScriptString": [], "ScriptMetadata": [], "ScriptMetadataMethod": [], "Addresses": [deposit, find],
    });
    let imported = open.call("import", json!({ "path": home.write("dump/script.json", script.to_string()) }));
    assert_eq!(imported["skipped_count"], 1, "{imported}");
    assert_has(&open.code(&hex(deposit)), &["Bank_T_$$Use(", "__this->fields"]);
    assert_has(&open.code(&hex(find)), &[&format!("Bank_T_$$Use_{find:x}(")]);
    open.call("undo", json!({}));

    let metadata = json!({
        "functions": [{ "addr": hex(deposit), "name": "Bank.deposit", "size": 48, "owner": "Bank", "param_count": 1 }],
        "comments": [{ "addr": hex(deposit + 4), "text": "PP[7] \"frozen\"" }],
        "classes": [{ "class_name": "Bank", "instance_size": 56, "fields": [{ "name": "state", "byte_offset": 32 }] }],
        "pointer_size": 4,
    });
    open.call("import", json!({ "path": home.write("flutter_meta.json", metadata.to_string()) }));
    assert_has(&open.code(&hex(deposit)), &["this->state", "// PP[7] \"frozen\""]);
}

#[test]
fn nine_in_ten_exported_functions_compile() {
    let (home, fixture) = (Home::new(), fixtures::build(Subject::Zlib, Target::Gcc, "-O2"));
    let open = home.open(&fixture.stripped);
    open.edit(&[("rename", "main", None, "z::départ"), ("comment", "main", None, AWKWARD)]);
    let count = export(&open, "c", &home.path("source"))["count"].as_u64().unwrap() as usize;
    let files = Vec::from_iter(
        std::fs::read_dir(home.path("source/functions")).unwrap().map(|it| it.unwrap().path()),
    );
    assert!(files.len() == count && count > 140);
    for compiler in ["gcc", "clang-19"] {
        let compiles = |file: &&std::path::PathBuf| {
            Command::new(compiler).arg("-fsyntax-only").arg(file).output().unwrap().status.success()
        };
        let good = Vec::from_iter(files.iter().filter(compiles));
        assert!(good.len() * 10 >= count * 9, "{compiler}: {} of {count}", good.len());
        assert!(good.iter().any(|file| file.to_string_lossy().contains("part.c")));
    }
}

#[test]
fn notes_survive_a_trip_through_the_scripts_for_ida_and_ghidra() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let open = home.open(&fixture.stripped);
    document(&open, &fixture);
    for host in ["ida", "ghidra"] {
        let [to, from, notes] =
            ["to.py", "from.py", "host.reswarm.json"].map(|name| home.path(host).join(name));
        export(&open, host, &to);
        export(&open, &format!("from_{host}"), &from);
        let driver = fixtures::root().join("tests/hosts.py");
        let printed = fixtures::run(
            Command::new(fixtures::python_tool("python")).arg(driver).arg(host).args([&to, &from]),
        );
        assert!(!printed.contains("cannot apply"), "{printed}");

        let colleague = Home::new();
        let back = colleague.open(&fixture.stripped);
        assert_eq!(back.call("import", json!({ "path": notes }))["skipped"], json!([]), "{host}");
        assert_eq!(column(&back.list("search", json!({ "kind": "comments" })), "text"), [AWKWARD; 2]);
        assert_eq!(back.code("Bank::dépôt"), open.code("Bank::dépôt"));
    }
}

#[test]
fn a_declaration_that_only_ghidra_understands_loses_no_other() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let header = "typedef pointer32 ImageBaseOffset32;\ntypedef struct vector<int> vector<int>, *Pvector<int>;\n\
        struct vector<int> { int *first; };\nstruct broken { mystery inside; };\n\
        struct mine { ImageBaseOffset32 start; struct broken *other; pointer next; };";
    let notes = json!({ "version": 1, "tool": "ghidra", "notes": [{ "entity": "type", "value": header }] });
    for path in [home.write("notes.json", notes.to_string()), home.write("types.h", header)] {
        let elsewhere = Home::new();
        let open = elsewhere.open(&fixture.stripped);
        assert_has(
            &open.call("import", json!({ "path": path }))["skipped"].to_string(),
            &["vector", "mystery"],
        );
        assert_has(
            &open.list("search", json!({ "query": "mine", "kind": "types" }))[0].to_string(),
            &["24 bytes"],
        );
    }
}

#[test]
fn ghidra_gets_a_pointer_result_whole_and_what_it_refuses_is_not_counted() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let (open, find) = (home.open(&fixture.stripped), hex(fixture.address_of("find_owner")));
    open.edit(&[
        ("prototype", &find, None, "char *f(char *name)"),
        ("prototype", "main", None, "int f(int refused)"),
    ]);
    let [to, from] = ["to.py", "from.py"].map(|name| home.path(name));
    export(&open, "ghidra", &to);
    export(&open, "from_ghidra", &from);
    let mut driver = Command::new(fixtures::python_tool("python"));
    let printed =
        fixtures::run(driver.arg(fixtures::root().join("tests/hosts.py")).arg("ghidra").args([&to, &from]));
    assert_has(&printed, &["cannot apply the prototype"]);
    assert_has(&home.read("host.reswarm.json").replace(' ', ""), &["char*f(char*name)"]);
}
