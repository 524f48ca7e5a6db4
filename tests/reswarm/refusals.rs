//! A provider that refuses, or has been paid enough: nothing is sent again, the cause shows, and the run resumes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use fixtures::Target;
use fixtures::model::{Format, Move, ScriptedModel};
use serde_json::json;

use crate::scripted::documenter;
use crate::support::{Home, assert_has, hex, ledger, lua};

const EXPLANATION: &str = "This looks like work on malware.";
const TEN: [&str; 4] = ["--limit", "10", "--agents", "1"];

/// Documents, but after `good` requests it makes the bad move until the flag that it returns is set.
fn failing(
    format: Format,
    good: usize,
    bad: impl Fn() -> Move + Send + Sync + 'static,
) -> (ScriptedModel, Arc<AtomicBool>) {
    let is_mended = Arc::new(AtomicBool::new(false));
    let (flag, count) = (is_mended.clone(), AtomicUsize::new(0));
    let model = ScriptedModel::start(format, move |asked| {
        if count.fetch_add(1, SeqCst) < good || flag.load(SeqCst) { documenter(asked) } else { bad() }
    });
    (model, is_mended)
}

#[test]
fn three_refusals_in_a_row_stop_the_run_and_none_is_sent_again() {
    let file = lua().stripped;
    for format in Format::ALL {
        let home = Home::without_batches();
        let (model, is_mended) = failing(format, 0, || Move::Refuse(EXPLANATION));
        let stopped = home.swarm("document", &file, &model, &TEN);
        assert_has(&stopped["error"].to_string(), &["3 refusals in a row", EXPLANATION]);
        let refused = Vec::from_iter(model.asked().iter().map(|it| it.subject().to_owned()));
        assert!(refused.len() == 3 && refused[0] != refused[1] && refused[1] != refused[2], "{refused:?}");
        assert_has(&home.printed("transcript", &file, &[]), &[EXPLANATION]);

        is_mended.store(true, SeqCst);
        let resumed = home.swarm("document", &file, &model, &TEN);
        assert_eq!((&resumed["run"], &resumed["documented_count"]), (&stopped["run"], &json!(7)));
        assert!(model.asked()[3..].iter().all(|it| !refused.iter().any(|at| at == it.subject())));
    }
}

#[test]
fn one_refusal_costs_one_function_and_shows_its_category() {
    let (home, fixture) = (Home::without_batches(), ledger(Target::Gcc));
    let deposit = hex(fixture.address_of("deposit"));
    let model = ScriptedModel::start(Format::Anthropic, move |asked| {
        if asked.subject() == deposit { Move::Refuse(EXPLANATION) } else { documenter(asked) }
    });
    let result = home.swarm("document", &fixture.stripped, &model, &[]);
    assert_eq!((&result["documented_count"], model.asked().len()), (&json!(2), 5));
    assert_has(&result["incomplete"][0]["reason"].to_string(), &["(cyber)", EXPLANATION]);

    let before = model.asked().len();
    assert_eq!(Home::new().swarm("document", &fixture.stripped, &model, &[])["documented_count"], 1);
    assert_eq!(model.asked().len() - before, 3, "a batch that is refused is not sent again in parts");
}

#[test]
fn a_refused_question_fails_with_the_reason() {
    let (model, _) = failing(Format::Anthropic, 0, || Move::Refuse(EXPLANATION));
    let answer = Home::new().swarm("ask", &ledger(Target::Gcc).stripped, &model, &["Well?"]);
    assert_has(&answer["error"].to_string(), &[EXPLANATION]);
    assert_eq!(model.asked().len(), 1);
}

#[test]
fn a_spend_limit_or_a_flagged_account_stops_the_run_at_once_and_nothing_is_lost() {
    let file = lua().stripped;
    for (error, cause) in [
        (json!({ "message": "You have reached your specified API usage limits." }), "usage limits"),
        (json!({ "message": "This request was flagged.", "code": "cyber_policy" }), "cyber_policy"),
    ] {
        let home = Home::new();
        let (model, is_mended) = failing(Format::Chat, 3, move || Move::Raw(400, json!({ "error": error })));
        assert_has(
            &home.swarm("document", &file, &model, &TEN)["error"].to_string(),
            &["model_failed", cause],
        );
        assert_eq!(model.asked().len(), 4);
        is_mended.store(true, SeqCst);
        assert_eq!(home.swarm("document", &file, &model, &TEN)["documented_count"], 10);
    }
}

#[test]
fn an_unknown_error_for_task_after_task_stops_the_run_and_resuming_tries_them_again() {
    let (home, file) = (Home::new(), lua().stripped);
    let (model, is_mended) = failing(Format::Anthropic, 2, || Move::Fail(400, "", "Something new.".into()));
    assert_has(&home.swarm("document", &file, &model, &TEN)["error"].to_string(), &["Something new."]);
    assert_eq!(model.asked().len(), 5);
    is_mended.store(true, SeqCst);
    assert_eq!(home.swarm("document", &file, &model, &TEN)["documented_count"], 10);
}

#[test]
fn a_triage_whose_model_refuses_says_so_and_fails() {
    let (home, file) = (Home::new(), crate::triage::UNIX.plain());
    let flagged = json!({ "error": { "message": "This request was flagged.", "code": "cyber_policy" } });
    let (model, _) = failing(Format::Chat, 0, move || Move::Raw(400, flagged.clone()));
    let complaint = home.complaint("analyze", file, &[&["-o", "out"][..], &model.flags()].concat());
    assert_has(&complaint, &["cyber_policy"]);
    assert_has(&home.read("out/report.md"), &["cyber"]);
}
