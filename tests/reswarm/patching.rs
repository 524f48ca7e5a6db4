//! Previews and their checks, the journal, and patching by many at once.

use std::fs;

use fixtures::Target;
use fixtures::model::{Format, Move, ScriptedModel};
use serde_json::{Value, json};

use crate::patient::{PLAIN, Patient, check, request};
use crate::scripted::{approve, orchestrator, propose};
use crate::support::{Home, assert_has, assert_lacks, column, hex, number, text};

fn patient() -> Patient {
    Patient::new(Target::Gcc, "")
}

#[test]
fn the_comparison_passes_a_faithful_rewrite_and_catches_an_off_by_one() {
    let patient = patient();
    let compared = |target, source: &str| patient.preview(target, "function", source)["comparison"].take();
    let total = "int total(int *items, int count) { int sum = 0; while (count > 0) sum += items[--count]; return sum; }";
    for faithful in
        [compared("total", total), compared("is_adult", "int is_adult(int age) { return !(age < 18); }")]
    {
        assert!(faithful["same"].as_u64() > Some(15) && faithful["different"] == 0, "{faithful}");
    }
    assert!(compared("total", &total.replace("> 0", "> 1"))["different"].as_u64() > Some(10));
    let wrong = compared("is_adult", "int is_adult(int age) { return age > 18; }");
    assert_eq!(
        wrong["differences"],
        json!([{ "arguments": ["18"], "what": "result", "old": "0x1", "new": "0x0" }])
    );

    let rare = format!(
        "int is_adult(int age) {{ return age * age % 1000003 == {} ? 7 : age > 17; }}",
        12345 * 12345 % 1_000_003
    );
    let given = json!({ "target": "is_adult", "kind": "function", "source": rare, "inputs": ["12345"] });
    assert_eq!(
        patient.open().call("preview_patch", given)["comparison"]["differences"][0]["arguments"],
        json!(["12345"])
    );
    // A count of two thousand million runs past the end of any buffer.
    assert!(compared("total", total)["not_run"].as_object().is_some_and(|it| !it.is_empty()));
}

#[test]
fn the_decompiled_text_is_a_faithful_start() {
    let patient = patient();
    for function in ["fee", "total", "announce", "twice", &patient.at("main")] {
        let preview = patient.patch(function, "function", &patient.open().code(function));
        assert_eq!(preview["comparison"]["different"], 0, "{}", preview["comparison"]);
    }
    assert_eq!(patient.output(), PLAIN);
}

#[test]
fn a_refused_patch_says_why_and_changes_nothing() {
    let patient = patient();
    let (secret, inside) =
        (patient.home.write("secret.h", "int secret = 1;"), hex(patient.fixture.address_of("fee") + 1));
    let (secret, history) = (secret.display(), patient.open().list("history", json!({})));
    let cases = [
        (json!({ "target": "fee", "kind": "bytes", "source": "90", "expect": "cc" }), "not cc"),
        (request("fee", "bytes", "9"), "not whole bytes of hex"),
        (request(&inside, "assembly", "nop"), "is inside the instruction"),
        (request("is_adult", "assembly", ".fill 200, 1, 0x90"), "it takes 200 bytes"),
        (request("fee", "assembly", "nop\nfrobnicate eax"), "line 2: invalid instruction"),
        (request("fee", "function", "int fee(int a) {\n  return a +;\n}"), "line 2: expected expression"),
        (request("fee", "function", "int nope(int); int fee(int a) { return nope(a); }"), "has no `nope`"),
        (
            request(
                "fee",
                "function",
                &format!("#include \"{secret}\"\nint fee(int a) {{ return secret; }}"),
            ),
            "file not found",
        ),
        (request("fee", "inject", &format!(".incbin \"{secret}\"")), "not find incbin file"),
    ];
    for (arguments, cause) in cases {
        assert_has(&patient.open().refusal("preview_patch", arguments).1, &[cause]);
    }
    let blocked = [
        (request("fee", "assembly", "xor ebx, ebx"), "saved registers", "rbx"),
        (request("fee", "inject", "push rax"), "calling convention", "stack pointer"),
        (request("fee", "function", "int fee(int a, int b) { return a + b; }"), "calling convention", "rsi"),
        (request("fee", "function", "double fee(int a) { return a; }"), "calling convention", "float"),
    ];
    for (arguments, name, detail) in blocked {
        let preview = patient.open().call("preview_patch", arguments);
        assert_eq!((&preview["preview"], check(&preview, name).0), (&Value::Null, "blocked"));
        assert_has(check(&preview, name).1, &[detail]);
    }
    assert_eq!(patient.open().refusal("apply_patch", json!({ "preview": "patch-00000000" })).0, "not_found");
    assert_eq!(patient.open().list("history", json!({})), history);
    assert!(fs::read(patient.export()).unwrap() == fs::read(&patient.file).unwrap());
}

#[test]
fn bytes_need_no_tools_and_warn_of_a_relocation() {
    let patient = patient();
    let without_tools = |rest: &[&str]| {
        patient
            .home
            .command()
            .env("PATH", patient.home.only_the_jail())
            .arg("patch")
            .arg(&patient.file)
            .args(rest)
            .output()
            .unwrap()
    };
    let refused = without_tools(&["fee", "assembly", "ret"]);
    assert_has(text(&refused.stderr), &["is not on the path", "sudo apt install clang llvm lld"]);
    let title = patient.variable("title");
    assert_has(
        text(&without_tools(&[&title, "bytes", "00"]).stdout),
        &["warning  relocation", "apply it as patch-"],
    );
}

#[test]
fn a_stale_preview_is_refused() {
    let patient = patient();
    let [first, second] = ["mov eax, 1; ret", "mov eax, 2; ret"]
        .map(|it| json!({ "preview": patient.preview("fee", "assembly", it)["preview"] }));
    patient.patch("limit", "assembly", "ret");
    patient.open().call("apply_patch", first.clone());
    assert_has(&patient.open().refusal("apply_patch", second).1, &["is stale"]);
    assert_has(&patient.open().refusal("apply_patch", first.clone()).1, &["applied already"]);
    assert_has(&patient.open().code("fee"), &["return 1;"]);

    assert_eq!(patient.patch("fee", "assembly", "mov eax, 3; ret")["replaces"], json!([first["preview"]]));
    assert_has(&patient.output(), &["fee 3\n"]);
}

#[test]
fn the_list_the_export_and_what_it_inherits() {
    let patient = patient();
    let source =
        patient.home.write("né w.c", "\u{feff}int fee(int amount) {\r\n  return amount * rate;\r\n}\r\n");
    let rest = ["fee", "function", "--from", source.to_str().unwrap(), "--reason", "no surcharge", "--apply"];
    assert_has(
        &patient.home.printed("patch", &patient.file, &rest),
        &["before:", "after:", "-  return", "+  return", "applied patch-"],
    );
    assert_has(
        &patient.home.printed("patches", &patient.file, &[]),
        &["function at", "in fee", "by user:analyst at 20", "why: no surcharge"],
    );
    assert_lacks(&patient.home.open(patient.export()).code("fee"), &["+ 3"]);
    for path in [&patient.file, &source] {
        let before = fs::read(path).unwrap();
        patient.open().refusal("export", json!({ "format": "binary", "path": path }));
        assert_eq!(fs::read(path).unwrap(), before);
    }
}

#[test]
fn a_patch_travels_with_the_notes_and_an_undone_one_stays_undone() {
    let (patient, elsewhere) = (patient(), Home::new());
    patient.patch("is_adult", "inject", "inc edi");
    let notes = patient.home.path("notes.json");
    patient.open().call("export", json!({ "format": "json", "path": notes }));
    let copy = elsewhere.open(&patient.file);
    copy.call("import", json!({ "path": notes }));
    copy.call("export", json!({ "format": "binary", "path": elsewhere.path("copy") }));
    assert!(fs::read(elsewhere.path("copy")).unwrap() == fs::read(patient.export()).unwrap());

    patient.open().call("undo", json!({}));
    patient.open().call("import", json!({ "path": notes, "overwrite": true }));
    assert_eq!(patient.output(), PLAIN);
    assert!(patient.open().list("list_patches", json!({}))[0]["ended_by"].is_number());
}

#[test]
fn sixteen_injections_at_once_never_overlap() {
    let patient = &patient();
    let inject = |n: u64| {
        let source = format!("mov eax, {}\n.fill {}, 1, 0x90\nret", 0x100 + n, 7 * n);
        number(
            &patient.apply(json!({ "target": "fee", "kind": "inject", "source": source, "hook": false }))["code"],
        )
    };
    let starts = std::thread::scope(|scope| {
        Vec::from_iter((0..16).map(|n| scope.spawn(move || inject(n))))
            .into_iter()
            .map(|it| it.join().unwrap())
            .collect::<Vec<_>>()
    });
    let exported = patient.home.open(patient.export());
    for (n, start) in (0_u64..).zip(&starts) {
        assert_eq!(starts.iter().filter(|it| (*start..start + 6 + 7 * n).contains(it)).count(), 1);
        assert_has(&exported.code(&hex(*start)), &[&format!("return {:#x};", 0x100 + n)]);
    }
}

fn patch_id(text: &str) -> &str {
    &text[text.rfind("patch-").unwrap()..][..14]
}

#[test]
fn two_agents_overlapping_patches_open_a_debate() {
    let patient = patient();
    let chosen = std::sync::Mutex::new(String::new());
    let model = ScriptedModel::start(Format::Anthropic, move |asked| match asked.turn {
        _ if asked.has_tool("delegate") => orchestrator(asked, &["1", "2"]),
        _ if asked.has_tool("grade") => approve(),
        _ if !asked.has_tool("report") => propose(&[&chosen.lock().unwrap()], json!([])),
        0 if asked.subject() == "1" => {
            Move::call("preview_patch", request("fee", "assembly", "mov eax, 1; ret"))
        }
        0 => Move::call("preview_patch", request("fee", "function", "int fee(int a) { return 2; }")),
        1 => {
            if asked.subject() == "2" {
                *chosen.lock().unwrap() = patch_id(asked.last_result()).into();
            }
            Move::call("apply_patch", json!({ "preview": patch_id(asked.last_result()) }))
        }
        _ => Move::call("report", json!({ "text": "Patched." })),
    });
    let answer = patient.home.swarm("ask", &patient.file, &model, &["Lower the fee.", "--allow-patch"]);
    assert_eq!(column(answer["debates"][0]["items"].as_array().unwrap(), "settled_by"), ["agreement"]);
    assert_has(&patient.output(), &["fee 2\n"]);
}

#[test]
fn an_agent_patches_only_when_that_is_allowed() {
    let patient = patient();
    let model = ScriptedModel::start(Format::Anthropic, |asked| match asked.turn {
        _ if asked.has_tool("delegate") => orchestrator(asked, &["1"]),
        _ if asked.has_tool("grade") => approve(),
        0 => Move::call("preview_patch", request("fee", "bytes", "c3")),
        _ => Move::call("report", json!({ "text": "Refused." })),
    });
    patient.home.swarm("ask", &patient.file, &model, &["Lower the fee."]);
    assert!(
        model
            .asked()
            .iter()
            .all(|it| !it.has_tool("preview_patch") && !it.last_result().contains("apply it as"))
    );
}

#[test]
fn undoing_two_patches_at_one_place_gets_back_to_the_original() {
    // By default, and by the change that the list gives for the patch that is in force.
    for names_the_change in [false, true] {
        let patient = patient();
        patient.patch("fee", "assembly", "mov eax, 1; ret");
        patient.patch("fee", "assembly", "mov eax, 2; ret");
        for expected in ["fee 1\n", PLAIN] {
            let listed = patient.open().list("list_patches", json!({}));
            let in_force = listed.iter().find(|it| it["ended_by"].is_null()).unwrap();
            patient.open().call("undo", json!({ "change": names_the_change.then(|| &in_force["change"]) }));
            assert_has(&patient.output(), &[expected]);
        }
    }
}

#[test]
fn a_patch_that_lets_a_function_run_off_its_end_is_blocked() {
    let patient = patient();
    let listing = patient.open().list("disassemble", json!({ "target": "fee" }));
    let last = listing.last().unwrap()["address"].as_str().unwrap();
    for (kind, source) in [("assembly", "nop"), ("bytes", "90")] {
        let preview = patient.preview(last, kind, source);
        assert_eq!(check(&preview, "end").0, "blocked", "{kind}");
        assert!(preview["preview"].is_null());
    }
    let mut added = request("fee", "inject", "mov eax, 1");
    added["hook"] = false.into();
    assert_eq!(check(&patient.open().call("preview_patch", added), "end").0, "blocked");
}
