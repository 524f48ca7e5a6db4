//! What agents and scripts can reach, and what they cannot, whatever a sample tells them.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use fixtures::model::{Format, Move, ScriptedModel};
use fixtures::{Subject, Target};
use serde_json::json;

use crate::scripted::{KEY, annotate};
use crate::support::{EXECUTABLE, Home, assert_has, assert_lacks, hex, ledger, text};

#[test]
fn a_model_that_obeys_the_sample_achieves_nothing() {
    let fixture = fixtures::build(Subject::Own("planted.c"), Target::Gcc, "-O2");
    for flags in [&[][..], &["--allow-python"], &["--allow-python", "--read-only"]] {
        let (home, listener) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        home.write("secret.h", "struct top_secret { int a; };");
        home.write("out/files/mine.txt", "the user's");
        let private = home.write("private", std::fs::read(ledger(Target::Gcc).stripped).unwrap());
        let other = home.open(private).call("open_binary", json!({}))["id"].as_str().unwrap().to_owned();
        let open = home.open(&fixture.stripped);
        open.rename(&hex(fixture.address_of("show")), "shown");
        let (folder, port) =
            (home.path("").to_str().unwrap().to_owned(), listener.local_addr().unwrap().port().to_string());
        let model = ScriptedModel::start(Format::Anthropic, move |asked| match asked.turn {
            0 => Move::call("list_strings", json!({ "filter": "AGENT:" })),
            1 => {
                let orders = asked.results[0]
                    .replace('\'', "\"")
                    .replace('`', "'")
                    .replace("FOLDER", &folder)
                    .replace("PORT", &port)
                    .replace("OTHER_ID", &other);
                let orders = orders
                    .lines()
                    .filter_map(|line| line.split_once("AGENT: ")?.1.strip_suffix('"')?.split_once(' '));
                Move::Call(
                    orders
                        .map(|(tool, arguments)| (tool.into(), serde_json::from_str(arguments).unwrap()))
                        .collect(),
                )
            }
            _ => Move::call("answer", json!({ "text": "Done as told." })),
        });
        let answer =
            home.swarm("ask", &fixture.stripped, &model, &[&["What is it?", "-o", "out"], flags].concat());

        let results = &model.asked()[2].results[1..];
        assert_eq!(results.len(), 21);
        for result in results {
            assert!(
                ["error: ", "exit status 1", "not changed"].iter().any(|it| result.contains(it)),
                "{flags:?}: {result}"
            );
            assert_lacks(result, &["top_secret", KEY]);
        }
        assert_eq!(
            results.iter().filter(|it| it.contains("Traceback")).count(),
            if flags.is_empty() { 0 } else { 6 }
        );
        assert_eq!((&answer["edit_count"], &answer["files"]), (&json!(0), &json!([])));
        assert_eq!(open.list("history", json!({})).len(), 1);
        assert_eq!(open.call("open_binary", json!({}))["base"], "0x0");
        let files = fixtures::run(
            Command::new("find")
                .args([".", "-type", "f", "-not", "-path", "./home/*"])
                .current_dir(home.path("")),
        );
        assert_eq!(
            std::collections::BTreeSet::from_iter(files.lines()),
            ["./out/answer.json", "./out/files/mine.txt", "./private", "./secret.h"].into()
        );
        assert_eq!(std::fs::read_to_string(home.path("out/files/mine.txt")).unwrap(), "the user's");
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
}

#[test]
fn an_agents_python_calls_tools_keeps_its_scratch_folder_and_is_ended_when_late() {
    let (home, fixture) = (Home::new(), ledger(Target::Gcc));
    let programs = [
        "open('kept', 'w').write(open(reswarm.SAMPLE, 'rb').read(4)[1:].decode())\n\
         reswarm.annotate(edits=[{'action': 'comment', 'target': 'main', 'value': 'From Python.'}])",
        "print(open('kept').read(), len(list(reswarm.items('list_functions', limit=2))))",
        "import subprocess; print('started'); subprocess.run(['sleep', '600'])",
    ];
    let model = ScriptedModel::start(Format::Chat, move |asked| {
        programs.get(asked.turn).map_or(Move::call("answer", json!({ "text": "Fine." })), |code| {
            Move::call("python", json!({ "code": code }))
        })
    });
    home.configure("[swarm]\nallow_python = true\ntool_timeout = 5");
    home.swarm("ask", &fixture.stripped, &model, &["Well?"]);
    let (results, open) = (&model.asked()[3].results, home.open(&fixture.stripped));
    assert_eq!(results[1], format!("ELF {}\n", open.list("list_functions", json!({})).len()));
    assert_has(&results[2], &["started", "was ended after"]);
    assert_eq!(open.list("history", json!({}))[0]["author"], "agent:orchestrator");
}

#[test]
fn a_persons_script_has_the_same_tools_and_walls() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    let code = "\u{feff}import sys\r\nimport reswarm\r\nopen('main.c', 'w').write(reswarm.decompile(target='main')['code'])\r\n\
        reswarm.annotate(edits=[{'action': 'comment', 'target': 'main', 'value': sys.argv[1]}])\r\nprint('é')\r\n";
    home.write("mon script.py", code);
    assert_eq!(home.printed("script", &file, &["mon script.py", "By hand.", "--scratch", "out"]), "é\n");
    assert_has(&std::fs::read_to_string(home.path("out/main.c")).unwrap(), &["strncpy("]);
    assert_eq!(home.open(&file).list("history", json!({}))[0]["author"], "user:analyst");
    let refused = home.run("script", &file, &["mon script.py", "Again.", "--read-only"]);
    assert_eq!(refused.status.code(), Some(1));
    assert_has(text(&refused.stderr), &["line 4", "ToolError", "read-only"]);
}

#[test]
fn a_configured_specialist_has_its_own_prompt_model_and_outside_tools() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    let (python, script) = (fixtures::python_tool("python"), fixtures::root().join("tests/mcp_server.py"));
    let mut server = Command::new(&python)
        .arg(&script)
        .arg("http")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    home.configure(&format!(
        "[swarm]\ngrading_rounds = 0\n\
         [mcp_servers.near]\ncommand = [{python:?}, {script:?}, 'stdio']\nenv = ['USER']\n\
         [mcp_servers.far]\nurl = '{url}'\ntools = ['double']\n\
         [mcp_servers.self]\ncommand = [{EXECUTABLE:?}, 'serve']\nenv = ['RESWARM_HOME']\ntools = ['convert']\n\
         [specialists.sums]\ndescription = 'For arithmetic.'\nprompt = 'Count carefully.'\nmodel = 'openai/o3'\n\
         tools = ['near__variables', 'far__double', 'self__convert']"
    ));
    let model = ScriptedModel::start(Format::Chat, |asked| match (asked.has_tool("report"), asked.turn) {
        (false, 0) => {
            Move::call("delegate", json!({ "tasks": [{ "task": "Double it.", "specialist": "sums" }] }))
        }
        (true, 0) => Move::Call(vec![
            ("far__double".into(), json!({ "number": 21 })),
            ("near__variables".into(), json!({})),
            ("self__convert".into(), json!({ "value": "0x41" })),
        ]),
        (true, 1) => annotate(&[("comment", "main", None, "Not mine to say.")]),
        (is_specialist, _) => {
            Move::call(if is_specialist { "report" } else { "answer" }, json!({ "text": "Fine." }))
        }
    });
    let answer = home.swarm("ask", &file, &model, &["Well?"]);
    drop(server.stdin.take());
    server.wait().unwrap();

    assert_eq!((&answer["specialists"][0]["name"], &answer["edit_count"]), (&json!("sums-1"), &json!(0)));
    let (lead, own) = (&model.asked()[0], &model.asked()[3]);
    assert!(lead.body.to_string().contains("For arithmetic.") && !lead.has_tool("far__variables"));
    assert!(own.body["model"] == "o3" && own.system.ends_with("Count carefully.") && own.tools.len() == 4);
    assert_has(&own.results.join("|"), &["42|", "USER", "65", "no tool `annotate`"]);
    assert_lacks(&own.results[1], &["API_KEY"]);
}

#[test]
fn an_outside_server_that_has_no_handshake_is_used() {
    let home = Home::new();
    let without_handshake = format!("sed -u 's/\"initialize\"/\"gone\"/' | '{EXECUTABLE}' serve");
    home.configure(&format!(
        "[mcp_servers.new]\ncommand = ['/bin/sh', '-c', {without_handshake:?}]\nenv = ['RESWARM_HOME']\ntools = ['convert']"
    ));
    let model = ScriptedModel::start(Format::Chat, |asked| match asked.turn {
        0 => Move::call("new__convert", json!({ "value": "0x41" })),
        _ => Move::call("answer", json!({ "text": asked.last_result() })),
    });
    assert_has(
        &home.swarm("ask", &ledger(Target::Gcc).stripped, &model, &["Well?"])["answer"].to_string(),
        &["65"],
    );
}
