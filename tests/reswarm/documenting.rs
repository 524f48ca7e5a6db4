//! `document` and `evaluate`: order, shared edits, people's names, stopping, resuming and undoing.

use std::collections::HashSet;
use std::process::{Command, Stdio};
use std::sync::{Barrier, Mutex, mpsc};

use fixtures::model::{Format, Move, ScriptedModel};
use fixtures::{Subject, Target};
use serde_json::json;

use crate::scripted::{annotate, assert_billed, documenter};
use crate::support::{ACCOUNT, Home, assert_has, assert_lacks, column, hex, ledger, lua, number};

#[test]
fn callees_go_first_and_a_persons_work_stays() {
    let (home, fixture) = (Home::without_batches(), ledger(Target::Gcc));
    let [deposit, find, main] = ["deposit", "find_owner", "main"].map(|it| hex(fixture.address_of(it)));
    let open = home.open(&fixture.stripped);
    open.edit(&[("rename", &find, None, "my_lookup"), ("rename", &deposit, Some("a2"), "my_amount")]);
    let model = ScriptedModel::start(Format::Anthropic, documenter);

    let estimate = home.swarm("document", &fixture.stripped, &model, &["--dry-run", "--top-down"]);
    assert_eq!((&estimate["function_count"], &estimate["functions"][0]["name"]), (&json!(3), &json!("main")));
    assert!(estimate["estimate"]["cost_usd"].as_f64().unwrap() > 0.0 && model.asked().is_empty());

    let result = home.swarm("document", &fixture.stripped, &model, &[]);
    assert_eq!(
        (&result["documented_count"], &result["score_after"], &result["usage"]["turns"]),
        (&json!(3), &json!(100), &json!(6))
    );
    let last = &model.asked()[4];
    assert_eq!(last.subject(), main);
    assert_has(&last.told[0], &[&format!("f_{deposit}(struct_"), "my_lookup(", "// Does it."]);
    assert_has(&open.code(&deposit), &["*first, ", " my_amount"]);
    assert!(model.asked().iter().any(|it| it.last_result().contains("stays `my_lookup`")));
    assert_eq!(home.swarm("document", &fixture.stripped, &model, &[])["function_count"], 0);

    open.edit(&[("comment", &find, None, "Mine now.")]);
    let undone = open.call("undo", json!({ "run": result["run"] }));
    assert_eq!(undone["kept"][0]["address"], find);
    assert_lacks(&open.code("main"), &["Does it.", "f_0x"]);
    assert_has(&open.code("my_lookup"), &["Mine now."]);
    assert_eq!(open.list("list_runs", json!({}))[1]["state"], "undone");
}

#[test]
fn weights_rank_what_is_ready_and_filters_narrow_it() {
    let (home, fixture) = (Home::without_batches(), lua());
    let sizes = home.open(&fixture.stripped).list("list_functions", json!({}));
    let first_size = |weights: &str| {
        home.configure(&format!("[weights]\napi_calls = 0\nstrings = 0\ncallers = 0\n{weights}"));
        let plan: serde_json::Value = serde_json::from_str(&home.printed(
            "document",
            &fixture.stripped,
            &["--dry-run", "--json", "--limit", "5"],
        ))
        .unwrap();
        assert!(plan["function_count"] == 5 && plan["estimate"]["cost_usd"].is_null());
        sizes.iter().find(|it| it["address"] == plan["functions"][0]["address"]).unwrap()["size"]
            .as_u64()
            .unwrap()
    };
    assert!(first_size("size = 1") < 100 && first_size("size = -1") >= 100);
    assert_has(
        &home.printed("document", &fixture.stripped, &["--dry-run", "--filter", "/^main$/"]),
        &["1 functions", "cost ?", "--model"],
    );
}

#[test]
fn agents_reuse_a_type_and_debate_a_different_one() {
    let (home, fixture) = (Home::without_batches(), ledger(Target::Gcc));
    let [deposit, find] = ["deposit", "find_owner"].map(|it| hex(fixture.address_of(it)));
    let model = ScriptedModel::start(Format::Gemini, move |asked| {
        let whole = ACCOUNT.split_once("struct account").map(|it| format!("struct account{}", it.1)).unwrap();
        let (at, smaller) = (asked.subject(), ACCOUNT.replace("char owner[24]", "long unknown[3]"));
        match asked.turn {
            _ if asked.has_tool("propose") => Move::call(
                "propose",
                json!({ "values": [{ "item": 1, "value": whole }], "reasoning": "More." }),
            ),
            0 if at == deposit => annotate(&[
                ("declare", "", None, &smaller),
                ("prototype", at, None, "int f(struct account *to, int sum)"),
            ]),
            0 if at == find => annotate(&[
                ("declare", "", None, ACCOUNT),
                ("prototype", at, None, "struct account *f(char *name)"),
            ]),
            _ => Move::Say("done".into()),
        }
    });
    let result = home.swarm("document", &fixture.stripped, &model, &["--agents", "1"]);
    assert_eq!(column(result["debates"][0]["items"].as_array().unwrap(), "key"), ["account"]);
    assert_has(&home.open(&fixture.stripped).code(&hex(fixture.address_of("find_owner"))), &["->owner"]);
    assert_has(&model.asked().last().unwrap().told[0], &["account"]);
    assert_eq!(
        (&result["documented_count"], &result["incomplete"][0]["reason"]),
        (&json!(0), &json!("it has no comment"))
    );
}

#[test]
fn a_stopped_run_resumes_without_paying_twice() {
    let fixture = fixtures::build(Subject::Zlib, Target::Gcc, "-O2");
    for (format, signal) in Format::ALL.into_iter().zip(["-KILL", "-KILL", "-INT", "-KILL"]) {
        let (home, (reached, stalled), (release, released)) =
            (Home::without_batches(), mpsc::channel(), mpsc::channel::<()>());
        let (count, released) = (Mutex::new(0), Mutex::new(released));
        // The tenth request is a function's second, and waits for the signal.
        let model = ScriptedModel::start(format, move |asked| {
            *count.lock().unwrap() += 1;
            if *count.lock().unwrap() == 10 {
                reached.send(()).unwrap();
                released.lock().unwrap().recv().ok();
            }
            documenter(asked)
        });
        let flags = ["--limit", "12", "--agents", "1"];
        let mut command = home.swarm_command("document", &fixture.stripped, &model, &flags);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        stalled.recv().unwrap();
        assert_eq!(home.swarm("document", &fixture.stripped, &model, &flags)["error"]["code"], "conflict");
        fixtures::run(Command::new("sh").arg("-c").arg(format!("kill {signal} {}", child.id())));
        drop(release);
        assert!(!child.wait().unwrap().success());
        let partial =
            home.open(&fixture.stripped).list("search", json!({ "query": "f_0x", "kind": "names" }));
        assert!((1..=5).contains(&partial.len()), "what was done is kept: {partial:?}");

        let result = home.swarm("document", &fixture.stripped, &model, &flags);
        assert_eq!((&result["documented_count"], &result["usage"]["turns"]), (&json!(12), &json!(24)));
        assert_eq!(
            model.asked().len(),
            if signal == "-INT" { 24 } else { 25 },
            "only a turn that was cut short is asked again"
        );
    }
}

#[test]
fn caps_hold_across_agents_and_across_resumes() {
    let fixture = lua();
    for (format, cap, field, most) in [
        (Format::Anthropic, "--max-cost", "cost_usd", 0.15),
        (Format::Chat, "--max-tokens", "total_tokens", 60_000.0),
        (Format::Responses, "--max-turns", "turns", 11.0),
        (Format::Gemini, "--max-turns", "turns", 11.0),
    ] {
        let (home, model) = (Home::without_batches(), ScriptedModel::start(format, documenter));
        let run = |rest: &[&str]| {
            home.swarm(
                "document",
                &fixture.stripped,
                &model,
                &[&["--limit", "30", "--agents", "16"], rest].concat(),
            )
        };
        let stopped = run(&[cap, &most.to_string()]);
        assert_eq!(stopped["error"]["code"], "budget_spent");
        assert!(
            (most * 0.7..=most).contains(&stopped["usage"][field].as_f64().unwrap()),
            "{}",
            stopped["usage"]
        );
        assert_billed(&stopped["usage"], &model);
        let id = stopped["run"].as_str().unwrap();
        for again in [&[cap, &most.to_string()][..], &[], &["--resume", id]] {
            let still = run(again);
            assert_eq!(still["error"]["code"], "budget_spent", "{again:?}");
            assert!(still["usage"][field].as_f64().unwrap() <= most);
        }

        let finished = run(&["--resume", id, cap, &(most * 100.0).to_string()]);
        assert_eq!(finished["documented_count"], 30);
        assert_billed(&finished["usage"], &model);
        let turns = Vec::from_iter(model.asked().into_iter().map(|it| (it.subject().to_owned(), it.turn)));
        assert_eq!(turns.len(), HashSet::<&_>::from_iter(&turns).len(), "a turn was paid for twice");
    }
}

#[test]
fn raising_one_cap_keeps_the_others() {
    let (home, model) = (Home::without_batches(), ScriptedModel::start(Format::Chat, documenter));
    let run = |caps: &[&str]| {
        home.swarm("document", &lua().stripped, &model, &[&["--limit", "30", "--agents", "1"], caps].concat())
    };
    assert_eq!(run(&["--max-turns", "2", "--max-tokens", "90000"])["usage"]["turns"], 2);
    let resumed = run(&["--max-turns", "1000"]);
    assert_has(&resumed["error"].to_string(), &["budget_spent", "tokens"]);
    assert!((30_000..=90_000).contains(&resumed["usage"]["total_tokens"].as_u64().unwrap()));
}

#[test]
fn agents_really_work_at_once() {
    let (home, all) = (Home::without_batches(), Barrier::new(24));
    let model = ScriptedModel::start(Format::Chat, move |asked| {
        (!asked.has_tool("brief")).then(|| all.wait());
        documenter(asked)
    });
    let source = home.write(
        "flat.c",
        String::from_iter((0..24).map(|n| format!("int f{n}(int x) {{ return x * {n} + 7; }}\n"))),
    );
    fixtures::run(Command::new("gcc").args(["-O1", "-shared", "-o"]).arg(home.path("flat.so")).arg(source));
    assert_eq!(
        home.swarm("document", &home.path("flat.so"), &model, &["--agents", "24"])["documented_count"],
        24
    );
}

#[test]
fn evaluation_scores_names_by_their_words() {
    let (home, fixture) = (Home::without_batches(), ledger(Target::Gcc));
    let deposit = fixture.address_of("deposit");
    let model = ScriptedModel::start(Format::Chat, move |asked| {
        assert_lacks(&asked.told[0], &["find_owner", "ledger"]);
        let name = if number(&json!(asked.subject())) == deposit { "Deposit" } else { "findAccountByName" };
        if asked.turn == 0 {
            annotate(&[("rename", asked.subject(), None, name)])
        } else {
            Move::Say("done".into())
        }
    });
    let result = home.swarm("evaluate", &fixture.with_symbols, &model, &[]);
    assert_eq!(
        ["scored_count", "exact_count", "precision", "f1"].map(|it| result[it].as_f64().unwrap()),
        [2.0, 1.0, 0.4, 0.5]
    );
    assert_billed(&result["usage"], &model);
    assert_eq!(home.swarm("evaluate", &fixture.stripped, &model, &[])["error"]["code"], "invalid_argument");
}
