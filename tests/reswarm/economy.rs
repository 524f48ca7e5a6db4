//! What spares agents turns and input: batches, the brief, compact edits, merging by code, and citations by line.

use std::sync::Barrier;

use fixtures::model::{Asked, Format, Move, ScriptedModel};
use fixtures::{Subject, Target};
use serde_json::json;

use crate::scripted::{annotate, approve, id_of, orchestrator};
use crate::support::{Home, assert_has, assert_in_order, assert_lacks, column, hex, ledger};

const LIST: &str = "#include <stdlib.h>
    #define APART __attribute__((noinline))
    struct item { long weight; char *label; struct item *next; int flags; };
    int total;
    APART long weigh(struct item *it) { long sum = 0; for (; it; it = it->next) sum += it->weight; total++; return sum; }
    APART void mark(struct item *it, char *label) { it->label = label; it->next->flags = total; }
    int main(int count, char **words) { struct item *it = calloc(1, sizeof *it); mark(it, words[1]); return weigh(it); }";

fn entries(asked: &Asked) -> Vec<&str> {
    asked.told[0].split(' ').take_while(|it| it.starts_with("0x")).collect()
}

fn inferred_in(text: &str) -> &str {
    program::text::words(text).find(|it| it.starts_with("struct_")).unwrap()
}

#[test]
fn small_functions_go_in_batches_after_a_brief_and_cost_what_was_estimated() {
    let (home, file) = (Home::new(), fixtures::build(Subject::Zlib, Target::Gcc, "-O2").stripped);
    let model = ScriptedModel::start(Format::Anthropic, |asked| {
        let function = |at: &&str| json!({ "at": at, "is": format!("f_{at}"), "comment": "Does it." });
        match asked.turn {
            _ if asked.has_tool("brief") => Move::call("brief", json!({ "text": "It packs files." })),
            0 => Move::call(
                "annotate",
                json!({ "functions": Vec::from_iter(entries(asked).iter().map(function)) }),
            ),
            _ => Move::Say("done".into()),
        }
    });
    let plan = home.swarm("document", &file, &model, &["--dry-run"]);
    let count = home.swarm("document", &file, &model, &[])["function_count"].as_u64().unwrap() as usize;
    let all = model.asked();
    assert!(all[0].has_tool("brief") && all[0].told[0].contains("# Imports"));
    assert!(all[1..].iter().all(|it| it.told[0].contains("brief: It packs files.") && it.tools.len() == 5));

    // This model gives no prototypes, so each function of a batch is then given out by itself.
    let mut seen = std::collections::BTreeSet::new();
    let first = Vec::from_iter(
        all.iter().filter(|it| it.turn == 0 && entries(it).into_iter().all(|at| seen.insert(at))),
    );
    let sent = first.iter().map(|it| it.body.to_string().len()).sum::<usize>();
    assert!(
        seen.len() == count && 2 * first.len() < count && sent < 5000 * count,
        "{} tasks, {sent} for {count}",
        first.len()
    );
    let estimate = plan["estimate"]["by_model"][0]["input_tokens"].as_f64().unwrap();
    assert!(
        (0.75..1.25).contains(&(4.0 * estimate / sent as f64)),
        "{estimate} tokens for {sent} characters"
    );
}

#[test]
fn two_agents_that_name_one_struct_at_once_make_one_struct_without_a_debate() {
    let (home, both) = (Home::without_batches(), Barrier::new(2));
    let file = home.compile("list", LIST, &["-O1"]);
    let model = ScriptedModel::start(Format::Chat, move |asked| {
        let (record, is_weighing) = (inferred_in(&asked.told[0]), asked.told[0].contains("weigh(struct"));
        let (is, names) = match is_weighing {
            true => ("long weigh(node *list)", format!("{record}=node; .0=weight; .10=node *next")),
            false => (
                "void mark(struct element *it, char *label)",
                format!("{record}=element; .8=label; .10=link; .18=unsigned flags"),
            ),
        };
        both.wait();
        Move::call(
            "annotate",
            json!({ "functions": [{ "at": asked.subject(), "is": is, "comment": "Does it." }], "names": names }),
        )
    });
    let result = home.swarm("document", &file, &model, &["--filter", "/^(weigh|mark)$/"]);
    assert_eq!(
        (&result["documented_count"], &result["debates"], &result["usage"]["turns"]),
        (&json!(2), &json!([]), &json!(2))
    );
    let types = home.open(&file).list("list_types", json!({}));
    let records =
        Vec::from_iter(types.iter().filter(|it| {
            it["origin"] == "agent" && it["definition"].as_str().unwrap().starts_with("struct")
        }));
    assert_eq!(records.len(), 1, "{records:?}");
    assert_in_order(records[0]["definition"].as_str().unwrap(), &["weight;", "label;", "uint32_t flags;"]);
}

#[test]
fn the_compact_form_names_variables_members_globals_and_numbers() {
    let home = Home::new();
    let file = home.compile("list", LIST, &["-O1"]);
    let open = home.open(&file);
    let record = inferred_in(&open.code("weigh")).to_owned();
    let functions = json!([
        { "at": "weigh", "is": "long total_weight(item *first)", "comment": "Adds up.", "names": "v1=sum" },
        { "at": "main", "names": "0x20=ITEM_SIZE, total=unsigned calls" },
    ]);
    let names = format!("{record}=item; .0=weight; .field_10=item *next; .18=enum state state");
    open.call(
        "annotate",
        json!({ "functions": functions, "names": names, "declare": "enum state { NEW, OLD };" }),
    );
    assert_has(
        &open.code("total_weight"),
        &["// Adds up.", "(item *first)", "sum += ", "->weight", "->next", "calls"],
    );
    assert_has(&open.code("main"), &["ITEM_SIZE"]);
    assert_has(&open.refusal("annotate", json!({ "names": "item.0" })).1, &["OLD=NEW"]);

    open.edit(&[("declare", "", None, "struct twin { long weight; char *label; struct twin *next; };")]);
    assert_has(&open.call("score", json!({})).to_string(), &["duplicate_types", "item and twin"]);
    open.rename("twin", "item");
    assert_lacks(&open.call("score", json!({})).to_string(), &["duplicate_types"]);
    assert_has(&open.code("mark"), &["->label"]);
}

#[test]
fn a_type_that_would_make_the_c_wrong_goes_back_to_its_agent() {
    let home = Home::new();
    let file = home.compile("list", LIST, &["-O1"]);
    let model = ScriptedModel::start(Format::Chat, |asked| {
        let is = if asked.turn == 0 { "void mark(void *it)" } else { "void mark(void *it, char *label)" };
        Move::call(
            "annotate",
            json!({ "functions": [{ "at": asked.subject(), "is": is, "comment": "Marks." }] }),
        )
    });
    assert_eq!(home.swarm("document", &file, &model, &["--filter", "/^mark$/"])["documented_count"], 1);
    assert_has(model.asked()[1].last_result(), &["is left out: the C of mark would be wrong"]);
    assert_eq!(home.open(&file).call("check", json!({ "target": "mark" }))["status"], "agrees");
}

#[test]
fn claims_are_cited_by_line_and_only_failed_ones_come_again() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let at = hex(fixture.address_of("find_owner"));
    let model = ScriptedModel::start(Format::Anthropic, move |asked| match asked.turn {
        0 if asked.has_tool("delegate") => orchestrator(asked, &["Look."]),
        _ if asked.has_tool("delegate") => Move::call(
            "answer",
            json!({ "text": "By name.", "claims": [{ "cite": "specialist-1#1" }, { "cite": "specialist-1#2" }] }),
        ),
        _ if asked.has_tool("grade") => approve(),
        0 => Move::Call(vec![
            ("decompile".into(), json!({ "target": at })),
            ("more_tools".into(), json!({ "tool": "list_sections", "arguments": "{}" })),
        ]),
        1 => {
            let number = asked.results[0]
                .lines()
                .find(|it| it.contains("strcmp("))
                .unwrap()
                .split('|')
                .next()
                .unwrap();
            let misquoted = json!([{ "call": id_of(&asked.results[1]), "quote": ".rodatum" }]);
            let claims = json!([{ "claim": "It compares.", "cite": format!("{}:{number}", id_of(&asked.results[0])) }, { "claim": "It has constants.", "evidence": misquoted }]);
            Move::call("report", json!({ "text": "It searches.", "claims": claims }))
        }
        _ => {
            let nearest =
                asked.last_result().split("the nearest is ").nth(1).unwrap().split(',').next().unwrap();
            Move::call("report", json!({ "claims": [{ "claim": "It has constants.", "cite": nearest }] }))
        }
    });
    let answer = home.swarm("ask", &fixture.stripped, &model, &["How?", "-o", "out"]);
    assert_eq!(
        column(answer["findings"].as_array().unwrap(), "claim"),
        ["It compares.", "It has constants."]
    );
    assert_has(&answer["findings"].to_string(), &["strcmp(", ".rodata"]);
    let grading = model.asked().into_iter().find(|it| it.has_tool("grade")).unwrap();
    assert_has(&grading.told[0], &["It searches.", "return"]);
    assert_lacks(&grading.told[0], &[".rodatum"]);
    assert_has(
        &Home::new().printed("verify", home.path("out/answer.json"), &[fixture.stripped.to_str().unwrap()]),
        &["2 of 2"],
    );
}

#[test]
fn specialists_synonyms_and_additions_are_merged_by_code() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let at = hex(fixture.address_of("find_owner"));
    let model = ScriptedModel::start(Format::Chat, move |asked| match (asked.subject(), asked.turn) {
        _ if asked.has_tool("delegate") => orchestrator(asked, &["first", "second"]),
        _ if asked.has_tool("grade") => approve(),
        ("first", 0) => annotate(&[
            ("rename", &at, None, "find_account"),
            ("declare", "", None, "struct pair { int len; char pad[4]; }; enum mode { ON = 1 };"),
        ]),
        (_, 0) => annotate(&[
            ("rename", &at, None, "lookup_acct"),
            ("declare", "", None, "struct pair { unsigned length; int kind; }; enum mode { OFF };"),
        ]),
        _ => Move::call("report", json!({ "text": "Named." })),
    });
    assert_eq!(home.swarm("ask", &fixture.stripped, &model, &["Name it."])["debates"], json!([]));
    assert_has(model.asked().last().unwrap().last_result(), &["stays `find_account`"]);
    assert_has(
        &home.printed("types", &fixture.stripped, &[]),
        &["int32_t len;", "int32_t kind;", "ON = 1", "OFF = 0"],
    );
}

#[test]
fn one_call_reads_several_targets_a_neighbourhood_or_a_typed_table() {
    let home = Home::new();
    let source = format!(
        "{LIST}\nconst char *const suffixes[] = {{ \".gz\", \".tgz\" }};\nchar *base(char *path) {{ return path + 3; }}"
    );
    let file = home.compile("list", &source, &["-O1"]);
    let open = home.open(&file);
    let several = open.call("decompile", json!({ "target": ["weigh", "nothing_such", "mark"] }));
    assert_eq!(
        [&several["items"][0]["name"], &several["items"][1]["error"]["code"], &several["items"][2]["name"]],
        ["weigh", "not_found", "mark"]
    );

    let call = open.list("xrefs", json!({ "target": "mark", "code": true })).remove(0);
    assert_has(call["code"].as_str().unwrap(), &["mark(", "argv[1]"]);
    let around = open.call("decompile", json!({ "target": call["from"], "around": 1 }));
    assert_eq!(around["code"].as_str().unwrap().lines().position(|it| it.contains("mark(")), Some(1));
    assert_in_order(
        &home.printed("search", &file, &["argv[1]", "--kind", "code", "--context", "1"]),
        &["calloc(", "\n> ", "mark(", "weigh("],
    );
    assert_eq!(
        open.call("read_memory", json!({ "target": "suffixes", "type": "char *[2]" }))["value"],
        json!(["\".gz\"", "\".tgz\""])
    );
    assert_eq!(
        open.call("emulate", json!({ "target": "base", "arguments": ["str:../x"] }))["return_text"],
        "x"
    );
}

#[test]
fn the_exported_folder_can_be_searched_and_follows_edits() {
    let home = Home::new();
    let file = home.compile("list", &LIST.replace("words[1]", "\"a \\\"label\\\"\\n\""), &["-O1"]);
    home.printed("export", &file, &["c", "out"]);
    home.open(&file).edit(&[("rename", "weigh", None, "sum_up"), ("comment", "weigh", None, "Adds\nup.")]);
    home.printed("export", &file, &["c", "out"]);
    assert_in_order(&home.read("out/index.txt"), &["_sum_up.c ", "sum_up(", "// Adds up.\n"]);
    assert_has(&home.read("out/calls.txt"), &["main calls sum_up\n", "main calls calloc\n"]);
    assert_has(&home.read("out/strings.txt"), &["\"a \\\"label\\\"\\n\" main\n"]);
}

#[test]
fn a_client_gets_the_script_tool_only_with_the_flag() {
    let home = Home::new();
    let arguments = json!({ "binary": home.compile("list", LIST, &["-O1"]), "code": "print(reswarm.decompile(target='mark')['name'])" });
    assert_eq!(home.serve(&["--allow-python"]).connect().call("script", &arguments).unwrap(), "mark");
    assert!(home.serve(&[]).connect().call("script", &arguments).is_err());
}

#[test]
fn evaluation_scores_types_and_can_keep_its_store() {
    let home = Home::new();
    let file = home.compile("list", LIST, &["-O1", "-g"]);
    let model = ScriptedModel::start(Format::Chat, |asked| match entries(asked)[..] {
        [weigh, mark] if asked.turn == 0 => {
            let functions = json!([{ "at": weigh, "is": "long weigh(node *it)", "comment": "A." }, { "at": mark, "is": "void mark(node *it, void *label)", "comment": "B." }]);
            Move::call(
                "annotate",
                json!({ "functions": functions, "names": format!("{}=node", inferred_in(&asked.told[0])) }),
            )
        }
        _ => Move::Say("done".into()),
    });
    let types = home.swarm("evaluate", &file, &model, &["--keep", "kept"])["types"].take();
    let counts = [
        "prototype_count",
        "right_prototype_count",
        "struct_count",
        "whole_struct_count",
        "member_precision",
    ];
    assert_eq!(counts.map(|it| types[it].as_f64().unwrap()), [2.0, 1.0, 1.0, 1.0, 1.0]);
    let kept = home
        .command()
        .env("RESWARM_HOME", home.path("kept"))
        .args(["call", "list_binaries", "{}"])
        .output()
        .unwrap();
    assert_has(crate::support::text(&kept.stdout), &["program"]);
}
