//! Every tool of `--profile ida-headless`, against the catalogue in `tests/ida_headless_tools.txt`.

use std::collections::{BTreeMap, BTreeSet};

use fixtures::Target;
use fixtures::served::{Connection, Served, message};
use serde_json::{Value, json};

use crate::support::{ACCOUNT, Home, assert_has, ledger, number, text, tour};

const PROFILE: [&str; 2] = ["--profile", "ida-headless"];

/// For each tool: its arguments, its result's keys, and its items'.
fn catalogue() -> BTreeMap<&'static str, Vec<Vec<&'static str>>> {
    let row = |line: &'static str| {
        let mut cells = line.split('|');
        (cells.next().unwrap().trim(), cells.map(|it| it.split_whitespace().collect()).collect())
    };
    include_str!("../ida_headless_tools.txt").lines().skip(1).map(row).collect()
}

struct Client {
    connection: Connection,
    session: Value,
    called: BTreeSet<String>,
}

impl Client {
    fn new(server: &Served) -> Self {
        Self { connection: server.connect(), session: Value::Null, called: BTreeSet::new() }
    }

    fn open(&mut self, file: &std::path::Path) -> Value {
        let opened = self.call("open_binary", json!({ "path": file }));
        self.session = opened["session_id"].clone();
        opened
    }

    fn try_call(&mut self, tool: &str, mut arguments: Value) -> Result<String, String> {
        arguments["session_id"] = self.session.clone();
        self.connection.call(tool, &arguments)
    }

    /// The result must have the catalogue's keys, and no others.
    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let (text, row) = (self.try_call(tool, arguments).unwrap(), &catalogue()[tool]);
        self.called.insert(tool.into());
        if row[1].is_empty() {
            return text.into();
        }
        let result: Value = serde_json::from_str(&text).unwrap();
        let keys = |value: &Value| {
            BTreeSet::from_iter(value.as_object().unwrap_or_else(|| panic!("{tool}: {text}")).keys().cloned())
        };
        let expected = row[1].iter().filter(|it| it.strip_suffix('?').is_none_or(|it| !result[it].is_null()));
        assert_eq!(keys(&result), expected.map(|it| it.replace('?', "")).collect(), "{tool}");
        if let Some((list, _)) = row[2].first().and_then(|it| it.split_once('.')) {
            let item = result[list].get(0).unwrap_or(&result[list]);
            assert_eq!(
                keys(item),
                row[2].iter().map(|it| it[list.len() + 1..].to_owned()).collect(),
                "{tool}"
            );
        }
        result
    }

    #[track_caller]
    fn at(&mut self, tool: &str, address: u64) -> Value {
        self.call(tool, json!({ "address": address }))
    }

    #[track_caller]
    fn set(&mut self, tool: &str, address: u64, field: &str, value: &str) {
        assert_eq!(self.call(tool, json!({ "address": address, field: value }))["success"], true);
    }
}

#[test]
fn it_lists_the_catalogues_tools_and_arguments() {
    let home = Home::new();
    let server = home.serve(&PROFILE);
    let listing = server.connect().request("POST", "/", &message("tools/list", json!({}))).json();
    let describe = |tool: &Value| {
        let schema = &tool["inputSchema"];
        let mark = |name: &String| {
            if schema["required"].as_array().unwrap().contains(&json!(name)) { "!" } else { "" }
        };
        let all = schema["properties"].as_object().unwrap().iter();
        let all = BTreeSet::from_iter(
            all.map(|(name, it)| format!("{name}:{}{}", it["type"].as_str().unwrap(), mark(name))),
        );
        (tool["name"].as_str().unwrap().to_owned(), all)
    };
    let expected = catalogue()
        .into_iter()
        .map(|(name, row)| (name.into(), row[0].iter().map(|it| (*it).into()).collect()));
    let ours = BTreeMap::from_iter(listing["result"]["tools"].as_array().unwrap().iter().map(describe));
    assert_eq!((ours.len(), ours), (52, expected.collect()));
}

fn reads(client: &mut Client) {
    let fixture = tour(Target::Gcc);
    let (main, greet) = (fixture.address_of("main"), fixture.address_of("greet"));
    assert_eq!(client.open(&fixture.stripped)["auto_running"], false);
    assert_eq!(client.open(&fixture.stripped)["reused"], true);
    assert_eq!(client.call("run_auto_analysis", json!({}))["success"], true);
    assert_eq!(client.call("watch_auto_analysis", json!({}))["auto_running"], false);
    assert_eq!(client.call("get_session_progress", json!({}))["ready"], true);
    let page = client.call("get_functions", json!({ "regex": "^SUB_", "offset": 1, "limit": 2 }));
    assert!(page["count"] == 2 && page["offset"] == 1 && page["total"].as_u64() > Some(5), "{page}");
    assert_has(
        &client.try_call("get_functions", json!({ "regex": "^SUB_", "case_sensitive": true })).unwrap(),
        &["\"total\": 0"],
    );
    assert_eq!(client.call("get_imports", json!({ "module": "libc", "regex": "qsort" }))["total"], 1);
    let hello =
        client.call("get_strings", json!({ "regex": "^hello" }))["strings"][0]["address"].as_u64().unwrap();
    assert_eq!(client.call("get_bytes", json!({ "address": hello, "size": 5 }))["data"], "aGVsbG8=");
    assert_eq!(
        client.call("data_read_string", json!({ "address": hello, "max_length": 7 }))["value"],
        "hello %"
    );
    for (tool, size) in [("data_read_byte", 1), ("get_dword_at", 4), ("get_qword_at", 8)] {
        assert_eq!(
            client.at(tool, hello)["value"],
            u64::from_le_bytes(*b"hello %s") & u64::MAX >> (64 - 8 * size)
        );
    }
    assert_eq!(client.at("get_string_xrefs", hello)["refs"][0]["function_address"], greet);
    assert_eq!(client.at("get_data_refs", hello)["refs"][0]["type"], 1);
    let call = client.at("get_xrefs_to", greet)["xrefs"][0].take();
    let from = call["from"].as_u64().unwrap();
    assert_eq!(
        client.at("get_xrefs_from", from)["xrefs"],
        json!([{ "from": from, "to": from + 5, "type": 21 }, call])
    );
    assert_eq!(
        (&call["type"], client.at("get_instruction_length", from)["length"].take()),
        (&json!(17), json!(5))
    );
    assert_has(client.at("get_disasm", from).as_str().unwrap(), &[&format!("call {greet:#x}")]);
    assert_has(
        client.at("get_function_disasm", main + 1)["disassembly"].as_str().unwrap(),
        &[&format!("\n{from:08X}: call")],
    );
    assert_eq!(client.at("get_function_name", from)["name"], "main");
    let info = client.at("get_function_info", greet);
    assert!(info["num_args"] == 3 && info["frame_size"].as_u64() > Some(64), "{info}");
    assert_eq!(client.at("get_function_info", fixture.address_of("give_up"))["flags"]["no_return"], true);
    assert_eq!(client.call("get_entry_point", json!({}))["address"], fixture.address_of("_start"));
    assert_has(
        &client.call("get_segments", json!({})).to_string(),
        &[r#"".text","class":"CODE","permissions":5,"bitness":2"#, "BSS"],
    );
    assert_eq!(
        client.call("find_binary", json!({ "start": 0, "end": 0, "pattern": "68 65 ? 6C 6F 20" }))["addresses"],
        json!([hello])
    );
    assert_eq!(
        client.call("find_text", json!({ "start": hello, "end": hello + 1, "needle": "VISIT" }))["addresses"],
        json!([hello])
    );
    client.open(&fixtures::wheel_module("win_amd64", "pyd"));
    assert_has(&client.call("get_exports", json!({})).to_string(), &["PyInit_ujson"]);
}

fn writes(client: &mut Client, home: &Home) {
    let fixture = ledger(Target::Gcc);
    let (deposit, open) = (fixture.address_of("deposit"), home.open(&fixture.stripped));
    open.edit(&[("declare", "", None, ACCOUNT)]);
    client.open(&fixture.stripped);
    assert_eq!(client.call("list_structs", json!({ "regex": "^account" }))["structs"][0]["size"], 56);
    let owner = json!({ "name": "owner", "offset": 8, "size": 24, "type": "char [24]" });
    assert_eq!(client.call("get_struct", json!({ "name": "account" }))["members"][1], owner);
    assert_eq!(client.call("list_enums", json!({}))["enums"][0]["name"], "state");
    assert_eq!(
        client.call("get_enum", json!({ "name": "state" }))["members"][1],
        json!({ "name": "FROZEN", "value": 4 })
    );

    client.set("set_name", deposit, "name", "pay_in");
    assert_eq!(
        client.call("get_functions", json!({ "regex": "pay_in" }))["functions"][0]["address"],
        deposit
    );
    client.set("set_function_type", deposit, "prototype", "int __fastcall f(void *to, int sum);");
    client
        .call("rename_lvar", json!({ "function_address": deposit, "lvar_name": "sum", "new_name": "cents" }));
    client.call(
        "set_lvar_type",
        json!({ "function_address": deposit, "lvar_name": "to", "lvar_type": "account *" }),
    );
    client.set("set_func_comment", deposit + 1, "comment", "Adds\nmoney");
    client.set("set_comment", deposit, "comment", "First");
    client.call("set_comment", json!({ "address": deposit, "comment": "Again", "repeatable": true }));
    client.call(
        "set_decompiler_comment",
        json!({ "function_address": deposit, "address": deposit + 4, "comment": "Frozen?" }),
    );
    assert_eq!(
        (client.at("get_func_comment", deposit), client.at("get_comment", deposit)),
        (json!("Adds\nmoney"), json!("First"))
    );
    assert_has(
        client.at("get_decompiled_func", deposit).as_str().unwrap(),
        &["pay_in(account *to, int32_t cents)", "Again", "Frozen?"],
    );
    client.at("delete_name", deposit);
    assert_eq!(client.at("get_name", deposit)["name"], format!("sub_{deposit:x}"));

    let global = number(
        &open.list("xrefs", json!({ "target": format!("{deposit:#x}"), "direction": "from" }))[0]["to"],
    );
    client.set("rename_global", global, "new_name", "visits");
    client.set("set_global_type", global, "type", "enum state");
    assert_eq!(
        client.call("get_globals", json!({ "regex": "visits" }))["globals"],
        json!([{ "address": global, "name": "visits", "type": "state" }])
    );
    assert_has(
        &client.at("get_type_at", global).to_string(),
        &["\"size\":4", "\"is_enum\":true", "\"is_func\":false"],
    );
    client.at("make_function", deposit + 4);
    assert_eq!(client.at("get_function_info", deposit + 4)["start"], deposit + 4);

    let script = json!({ "ScriptMethod": [{ "Address": deposit, "Name": "Bank$$Pay", "Signature": "int f(Bank_o *self);" }],
        "ScriptString": [{ "Address": global, "Value": "left out" }] });
    let files = json!({ "script_path": home.write("a/script.json", script.to_string()), "fields": ["ScriptMethod"],
        "il2cpp_path": home.write("b/types.h", "struct Bank_o { int a; };") });
    assert_has(
        &client.call("import_il2cpp", files).to_string(),
        &["\"functions_named\":1,\"strings_named\":0", "\"signatures_applied\":1"],
    );
    let metadata = json!({ "functions": [{ "addr": format!("{deposit:#x}"), "name": "dart_pay" }], "thr_fields": [{ "offset": 8, "name": "top" }] });
    let imported = client
        .call("import_flutter", json!({ "meta_json_path": home.write("meta.json", metadata.to_string()) }));
    assert_has(&imported.to_string(), &["\"functions_named\":1,\"structs_created\":1"]);
    assert_eq!(client.call("save_database", json!({}))["dirty"], false);
}

#[test]
fn every_tool_answers_as_the_catalogue_says() {
    let home = Home::new();
    let server = home.serve(&PROFILE);
    let mut client = Client::new(&server);
    reads(&mut client);
    writes(&mut client, &home);
    drop(server);

    let server = home.serve(&PROFILE);
    client.connection = server.connect();
    assert_eq!(client.call("list_sessions", json!({}))["count"], 3);
    assert_eq!(client.call("get_functions", json!({ "regex": "dart_pay" }))["total"], 1);
    for (tool, arguments, cause) in [
        ("get_functions", json!({ "offset": -1 }), "must not be negative"),
        ("get_strings", json!({ "limit": 10_001 }), "at most 10000"),
        ("get_strings", json!({ "regex": "(" }), "not a valid regular expression"),
        ("get_bytes", json!({ "address": 0xffff_ffff_8100_0001_u64, "size": 1 }), "0xffffffff81000001"),
        ("set_name", json!({ "address": 1 }), "needs `name`"),
    ] {
        assert_has(&client.try_call(tool, arguments).unwrap_err(), &[cause]);
    }
    client.call("close_binary", json!({}));
    assert_has(&client.try_call("get_segments", json!({})).unwrap_err(), &["Session not found"]);
    assert_eq!(client.called, catalogue().into_keys().map(String::from).collect());
}

#[test]
fn its_file_its_variables_and_its_flags_apply_in_that_order() {
    let (home, files) =
        (Home::new(), [Target::Gcc, Target::Mingw, Target::Clang].map(|it| tour(it).stripped));
    let config = json!({ "port": 0, "max_concurrent_sessions": 1, "database_directory": "dä ta", "auto_save_interval_minutes": 5 });
    home.write("config.json", format!("\u{feff}{config:#}").replace('\n', "\r\n"));
    let old = json!({ "id": "0ld5e551", "binary_path": files[0], "created_at": "2026-02-16T10:00:00.5+01:00",
        "last_activity": "2026-02-16T10:00:00Z", "timeout": 14_400_000_000_000_u64, "has_decompiler": true });
    home.write("dä ta/sessions/0ld5e551.json", old.to_string());
    let start = |variable: &str, flags: &[&str]| {
        Served::start(
            home.command()
                .env("IDA_MCP_MAX_SESSIONS", variable)
                .args(["serve", "--config", "config.json"])
                .args(PROFILE)
                .args(flags),
        )
    };
    let opens = |server: Served, file| server.connect().call("open_binary", &json!({ "path": file })).is_ok();
    assert!(opens(start("", &[]), &files[1]) && !opens(start("", &[]), &files[2]));
    assert!(!opens(start("2", &["--max-sessions", "1", "--session-timeout", "1h30m"]), &files[2]));
    assert!(opens(start("2", &["--worker", "server.py"]), &files[2]));
    assert!(start("", &[]).connect().call("get_entry_point", &json!({ "session_id": "0ld5e551" })).is_ok());
    home.write("config.json", r#"{"max_concurrent_sessions": -1}"#);
    assert_has(text(&home.run("serve", "--profile=ida-headless", &[]).stderr), &["config.json", "-1"]);
}
