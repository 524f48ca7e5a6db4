//! `ask`: specialists, their grader, debates, citations and follow-ups, in every wire format.

use std::io::Write;
use std::process::Stdio;

use fixtures::Target;
use fixtures::model::{Asked, Format, Move, ScriptedModel};
use serde_json::json;

use crate::scripted::{annotate, approve, assert_billed, cited, id_of, orchestrator, propose};
use crate::support::{Home, assert_has, assert_lacks, column, hex, ledger, text};

/// Names the function after its task, reads it, and reports.
fn specialist(asked: &Asked, at: &str, definition: &str) -> Move {
    let name = asked.subject();
    match asked.turn {
        0 => annotate(&[
            ("rename", at, None, name),
            ("comment", at, None, "Adds money."),
            ("declare", "", None, definition),
        ]),
        1 => Move::call("decompile", json!({ "target": at })),
        _ => Move::call("report", cited("It has its name.", id_of(&asked.results[1]), &format!("{name}("))),
    }
}

#[test]
fn a_conflict_ends_in_agreement_and_the_answer_replays() {
    let fixture = ledger(Target::Gcc);
    for format in Format::ALL {
        let (home, at) = (Home::new(), hex(fixture.address_of("deposit")));
        let model = ScriptedModel::start(format, move |asked| match asked {
            _ if asked.has_tool("delegate") => orchestrator(asked, &["credit", "pay_in"]),
            _ if asked.has_tool("grade") => approve(),
            _ if asked.has_tool("report") && asked.subject() == "credit" => {
                specialist(asked, &at, "struct money { int cents; };")
            }
            _ if asked.has_tool("report") => specialist(asked, &at, "struct money { long cents; };"),
            _ if asked.turn == 0 => Move::call("decompile", json!({ "target": at })),
            // The first quote is made up. The type is the other side's, in another spelling.
            _ => {
                let evidence = json!([{ "call": id_of(&asked.results[0]), "quote": if asked.turn == 1 { "withdraw" } else { "Adds  money." } }]);
                propose(&["pay_in", "struct money{long   cents;};"], evidence)
            }
        });
        let answer = home.swarm("ask", &fixture.stripped, &model, &["What does it do?", "-o", "out"]);

        let debate = &answer["debates"][0];
        assert_eq!(
            column(debate["items"].as_array().unwrap(), "settled_by"),
            ["agreement"; 2],
            "the equal comments need none"
        );
        assert_eq!(debate["statements"].as_array().unwrap().len(), 1);
        assert_eq!(debate["statements"][0]["evidence"][0]["quote"], "Adds money.");
        assert!(model.asked().iter().any(|it| it.last_result().contains("does not contain \"withdraw\"")));
        let open = home.open(&fixture.stripped);
        assert_has(&open.code("pay_in"), &["// Adds money."]);
        assert_has(
            &open.list("search", json!({ "query": "money", "kind": "types" }))[0].to_string(),
            &["8 bytes"],
        );
        assert_billed(&answer["usage"], &model);
        assert!(answer["usage"]["cost_usd"].as_f64().unwrap() > 0.0 && answer["usage"]["partial"] == false);
        assert_eq!(answer["profile"]["by_tool"]["annotate"]["calls"], 2);

        // The quote has a name that only its specialist's branch ever had.
        assert_eq!(answer["findings"][0]["evidence"][0]["quote"], "credit(");
        let (elsewhere, path, file) =
            (Home::new(), home.path("out/answer.json"), fixture.stripped.to_str().unwrap());
        assert_has(&elsewhere.printed("verify", &path, &[file]), &["1 of 1 citations verified"]);
        let forged = elsewhere
            .write("forged.json", std::fs::read_to_string(path).unwrap().replace("credit(", "debit("));
        assert_eq!(elsewhere.run("verify", forged, &[file]).status.code(), Some(1));
    }
}

#[test]
fn a_conflict_past_the_round_limit_ends_in_a_ruling() {
    let fixture = ledger(Target::Gcc);
    for format in Format::ALL {
        let (home, at) = (Home::new(), hex(fixture.address_of("deposit")));
        let model = ScriptedModel::start(format, move |asked| match asked {
            _ if asked.has_tool("delegate") => orchestrator(asked, &["credit", "pay_in"]),
            _ if asked.has_tool("grade") => approve(),
            _ if asked.has_tool("report") => specialist(asked, &at, "struct money { int cents; };"),
            _ if asked.told[0].starts_with("You are specialist-1") => propose(&["credit"], json!([])),
            _ if asked.told[0].starts_with("You are specialist-2") => propose(&["pay_in"], json!([])),
            _ => propose(&["add_funds"], json!([])),
        });
        let answer = home.swarm("ask", &fixture.stripped, &model, &["What does it do?"]);
        let debate = &answer["debates"][0];
        let speakers = ["specialist-1", "specialist-2", "specialist-1", "specialist-2", "the orchestrator"];
        assert_eq!(column(debate["statements"].as_array().unwrap(), "agent"), speakers);
        assert_eq!(debate["items"][0]["settled_by"], "ruling");
        assert_has(&home.open(&fixture.stripped).code("main"), &["add_funds("]);
        assert_has(
            model.asked().last().unwrap().last_result(),
            &["`add_funds`, by the orchestrator's ruling"],
        );
        assert_has(
            &home.printed("transcript", &fixture.stripped, &["--filter", "debate"]),
            &["specialist-2 proposes: pay_in"],
        );
    }
}

#[test]
fn only_what_the_grader_approves_is_merged() {
    let fixture = ledger(Target::Gcc);
    for format in Format::ALL {
        let (home, [first, second]) =
            (Home::new(), ["deposit", "find_owner"].map(|it| hex(fixture.address_of(it))));
        let model = ScriptedModel::start(format, move |asked| match asked.subject() {
            _ if asked.has_tool("delegate") => orchestrator(asked, &["mended", "stubborn", "broken"]),
            _ if asked.has_tool("grade") && asked.told[0].contains("mended(") && asked.told.len() > 1 => {
                approve()
            }
            _ if asked.has_tool("grade") => {
                Move::call("grade", json!({ "approved": false, "questions": ["Who calls it?"] }))
            }
            "mended" => specialist(asked, &first, "struct kept { int a; };"),
            "stubborn" => specialist(asked, &second, "struct refused { int a; };"),
            _ if asked.turn == 0 => annotate(&[("comment", "main", None, "Half done.")]),
            _ => Move::Fail(400, "", "not today".into()),
        });
        let answer = home.swarm("ask", &fixture.stripped, &model, &["What does it do?"]);
        let standing = |name: &str| {
            answer["specialists"].as_array().unwrap().iter().find(|it| it["task"] == name).unwrap()["standing"].clone()
        };
        assert_eq!(["mended", "stubborn", "broken"].map(standing), ["approved", "rejected", "failed"]);
        let gradings = Vec::from_iter(model.asked().into_iter().filter(|it| it.has_tool("grade")));
        assert_eq!(gradings.len(), 4, "two rounds each");
        assert!(
            gradings.iter().all(|it| it.told[0].contains("return")),
            "it sees the code around the quotes"
        );
        assert!(
            gradings.iter().filter_map(|it| it.told.get(1)).all(|it| !it.contains("return")),
            "it is not shown that again"
        );
        let main = home.open(&fixture.stripped).code("main");
        assert_has(&main, &["mended("]);
        assert_lacks(&main, &["stubborn", "Half done"]);
    }
}

#[test]
fn a_made_up_quote_is_sent_back_and_then_set_aside() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let model = ScriptedModel::start(Format::Anthropic, |asked| match asked.turn {
        0 => Move::Call(vec![("list_imports".into(), json!({})), ("list_strings".into(), json!({}))]),
        _ => {
            let mut answer = cited("It compares.\x1b[2J", id_of(&asked.results[0]), "strcmp");
            answer["claims"]
                .as_array_mut()
                .unwrap()
                .push(cited("It connects.", id_of(&asked.results[0]), "socket")["claims"][0].take());
            Move::call("answer", answer)
        }
    });
    let printed =
        home.printed("ask", &fixture.stripped, &[&["Does it connect?"][..], &model.flags()].concat());
    assert_has(&printed, &["It compares.\\x1b[2J", "] strcmp", "UNSUPPORTED: It connects.", "4 turns"]);
}

#[test]
fn follow_ups_notes_files_and_the_expert() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let model = ScriptedModel::start(Format::Chat, |asked| match (asked.last_told(), asked.turn) {
        _ if asked.body["model"] == "o3" => Move::Say(format!("Expert on: {}", asked.told[0])),
        (_, 0) if asked.subject() == "First?" => {
            annotate(&[("note", "layout", None, "Accounts form a list.")])
        }
        (_, 1) => Move::call("consult", json!({ "question": "Why a union?" })),
        ("Write it down.", 3) => {
            Move::call("write_file", json!({ "name": "résumé 1.txt", "content": asked.results[1] }))
        }
        (question, _) => Move::call("answer", json!({ "text": format!("On {question}") })),
    });
    let ask = |rest: &[&str]| {
        home.swarm("ask", &fixture.stripped, &model, &[rest, &["--role", "expert=openai/o3"]].concat())
    };
    let first = ask(&["First?", "-o", "my notes"]);
    let second = ask(&["Write it down.", "--continue"]);
    assert_eq!((&second["run"], &second["answer"]), (&first["run"], &json!("On Write it down.")));
    assert_eq!(
        std::fs::read_to_string(home.path("my notes/files/résumé 1.txt")).unwrap(),
        "Expert on: Why a union?"
    );
    assert!(home.path("my notes/answer.json").exists() && home.path("my notes/answer-2.json").exists());
    assert_eq!(
        column(second["usage"]["by_model"].as_array().unwrap(), "model"),
        ["openai/gpt-5-mini", "openai/o3"]
    );
    assert_eq!(model.asked().len(), 6, "the first question is not asked again");

    let mut chat = home.swarm_command("ask", &fixture.stripped, &model, &["Another run?", "-i"]);
    let mut chat = chat.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    chat.stdin.take().unwrap().write_all(b"\r\nAnd then?\r\n").unwrap();
    assert_has(
        text(&chat.wait_with_output().unwrap().stdout),
        &["layout: Accounts form a list.", "On And then?"],
    );
}
