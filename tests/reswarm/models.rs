//! The client against servers that misbehave, and the settings for models.

use std::sync::Mutex;
use std::time::Duration;

use fixtures::Target;
use fixtures::model::{Asked, Format, Move, ScriptedModel};
use serde_json::json;

use crate::scripted::{KEY, assert_billed};
use crate::support::{Home, assert_has, assert_lacks, ledger, lua, text};

/// Makes the moves in turn, and then answers.
fn in_turn(format: Format, moves: Vec<Move>) -> ScriptedModel {
    let moves = Mutex::new(moves.into_iter());
    ScriptedModel::start(format, move |_| {
        moves.lock().unwrap().next().unwrap_or(Move::call("answer", json!({ "text": "Fine." })))
    })
}

#[test]
fn rate_limits_cut_off_replies_and_malformed_calls_are_survived() {
    let fixture = ledger(Target::Gcc);
    for format in Format::ALL {
        let limited = Move::Fail(429, "retry-after: 1\r\n", "slow down".into());
        let wrong = Move::Call(vec![
            ("decompile".into(), json!({ "taget": "main" })),
            ("no_such_tool".into(), json!({})),
        ]);
        let (home, model) = (
            Home::new(),
            in_turn(format, vec![limited, Move::CutOff, Move::HangUp, Move::Malformed("annotate"), wrong]),
        );
        let answer = home.swarm("ask", &fixture.stripped, &model, &["Well?"]);
        assert_eq!((&answer["answer"], &answer["edit_count"]), (&json!("Fine."), &json!(0)));
        assert_billed(&answer["usage"], &model);

        let asked = model.asked();
        assert!(asked[1].time - asked[0].time >= Duration::from_secs(1));
        assert_has(asked[2].last_told(), &["cut off"]);
        assert_eq!(asked[2].body, asked[3].body);
        let heard = [asked[5].told.concat(), asked[5].results.concat()].concat();
        assert_has(
            &heard,
            &[
                if format == Format::Gemini { "malformed" } else { "not a JSON object" },
                "no argument `taget`",
                "no tool `no_such_tool`",
            ],
        );
        assert!(asked.iter().all(|it| it.headers.contains(KEY) && !it.body.to_string().contains(KEY)));
    }
}

#[test]
fn the_prompt_is_marked_for_caching_and_never_rewritten() {
    let (home, model) =
        (Home::new(), in_turn(Format::Anthropic, vec![Move::call("list_imports", json!({}))]));
    home.configure(&format!(
        "[models.'{}']\nthinking = 'high'\nextra = {{ metadata = {{ user_id = 'me' }} }}",
        Format::Anthropic.model()
    ));
    home.swarm("ask", &ledger(Target::Gcc).stripped, &model, &["Well?"]);
    let [first, second] = &model.asked()[..] else { panic!("there are two turns") };
    assert!(
        second.body["system"][0]["cache_control"].is_object()
            && second.body["messages"][2]["content"][0]["cache_control"].is_object()
    );
    assert_eq!(
        (&first.body["tools"], &first.system, &first.told),
        (&second.body["tools"], &second.system, &second.told)
    );
    assert_eq!(
        (&first.body["output_config"]["effort"], &first.body["metadata"]["user_id"]),
        (&json!("high"), &json!("me"))
    );
}

#[test]
fn a_refused_key_stops_the_run_and_is_kept_nowhere() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    let model = in_turn(
        Format::Chat,
        vec![Move::Fail(401, "", format!("bad key {KEY}")), Move::Say(format!("Your key is {KEY}"))],
    );
    let stopped = home.swarm("ask", &file, &model, &["Well?"]);
    assert_has(&stopped["error"].to_string(), &["model_failed", "401", "bad key [key]"]);
    let answer = home.swarm("ask", &file, &model, &["Well?"]);
    assert_eq!((&answer["run"], &answer["answer"]), (&stopped["run"], &json!("Fine.")));
    let grep = std::process::Command::new("grep").args(["-r", KEY]).arg(home.store()).status().unwrap();
    assert_eq!(grep.code(), Some(1));
}

#[test]
fn a_silent_server_times_out() {
    let (home, model) = (
        Home::new(),
        ScriptedModel::start(Format::Chat, |_| {
            loop {
                std::thread::park()
            }
        }),
    );
    home.configure(&format!("[models.'{}']\ntimeout = 0.2\nretries = 1", Format::Chat.model()));
    let stopped = home.swarm("document", &ledger(Target::Gcc).stripped, &model, &["--agents", "1"]);
    assert_has(&stopped["error"].to_string(), &["no reply in 0.2 s", "tried 2 times"]);
}

#[test]
fn a_long_conversation_is_compacted_whether_or_not_its_limit_is_known() {
    const LIMIT: usize = 30_000;
    for setting in [format!("context = {LIMIT}"), String::new()] {
        let (home, reads, is_known) = (Home::new(), Mutex::new(0), !setting.is_empty());
        let model = ScriptedModel::start(Format::Anthropic, move |asked: &Asked| {
            match asked.body.to_string().len() / 4 {
                size if size > LIMIT => {
                    assert!(!is_known);
                    Move::Fail(400, "", "prompt is too long".into())
                }
                _ if asked.tools.is_empty() => Move::Say("I have read many strings.".into()),
                _ if *reads.lock().unwrap() == 14 => Move::call("answer", json!({ "text": asked.told[0] })),
                _ => {
                    *reads.lock().unwrap() += 1;
                    Move::call("list_strings", json!({ "limit": 500 }))
                }
            }
        });
        home.configure(&format!("[models.'{}']\n{setting}", Format::Anthropic.model()));
        let answer = home.swarm("ask", &lua().stripped, &model, &["Which strings?"]);
        assert_has(answer["answer"].as_str().unwrap(), &["Which strings?", "I have read many strings."]);
        assert_billed(&answer["usage"], &model);
    }
}

#[test]
fn a_model_without_a_price_is_marked_until_it_is_given_one() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    let model = ScriptedModel::start(Format::Chat, |asked| match asked.turn {
        _ if asked.body["model"] == "local" => Move::Say("Hard.".into()),
        0 => Move::call("consult", json!({ "question": "Well?" })),
        _ => Move::call("answer", json!({ "text": "Fine." })),
    });
    let settings =
        format!("[roles]\nexpert = 'ollama/local'\n[models.'ollama/local']\nbase_url = '{}'\n", model.url);
    home.configure(&settings);
    let printed = home.printed("ask", &file, &[&["Well?"][..], &model.flags()].concat());
    assert_has(&printed, &["thinking), cost ?", "(partial)"]);
    assert_has(
        &home.swarm("ask", &file, &model, &["Well?", "--max-cost", "1"])["error"].to_string(),
        &["ollama/local has no price"],
    );

    home.configure(&format!("{settings}price = {{ input = 0, output = 1000 }}"));
    let usage = home.swarm("ask", &file, &model, &["Well?", "--max-cost", "100"])["usage"].take();
    assert_eq!((&usage["by_model"][0]["cost_usd"], &usage["partial"]), (&json!(0.07), &json!(false)));
}

#[test]
fn bad_settings_are_all_named_before_anything_is_asked() {
    let (home, file, model) = (Home::new(), ledger(Target::Gcc).stripped, in_turn(Format::Chat, Vec::new()));
    for (command, rest) in [("ask", &["Well?"][..]), ("document", &[])] {
        let output = home.run(command, &file, rest);
        assert_eq!(output.status.code(), Some(1));
        assert_has(
            text(&output.stderr),
            &["no model is configured", "--model", "RESWARM_MODEL", "config.toml"],
        );
    }
    home.configure(
        "[roles]\ngrader = 'gpt-5'\n[specialists.crypto]\ndescription = ''\nprompt = 'Go.'\ntools = ['decompil']\nmodel = 'xai/grok-4'\n\
         [mcp_servers.absent]\ncommand = ['./absent']",
    );
    let error = home.swarm("ask", &file, &model, &["Well?"])["error"].to_string();
    assert_has(
        &error,
        &["`gpt-5` is not PROVIDER/NAME", "XAI_API_KEY", "closest: `decompile`", "cannot start `./absent`"],
    );
    assert_lacks(&error, &[KEY]);
    home.configure("[swarm]\nagnets = 3");
    assert_has(&home.swarm("ask", &file, &model, &["Well?"])["error"].to_string(), &["line 2", "agnets"]);
    assert!(model.asked().is_empty());
}
