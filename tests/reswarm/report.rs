//! `analyze` and `verify`.

use std::fs;

use fixtures::Target;
use serde_json::{Value, json};

use crate::support::{Home, assert_has, assert_lacks, column, text, tour};

#[test]
fn a_report_is_written_in_three_forms_with_its_source() {
    for (target, format) in [(Target::Gcc, "elf"), (Target::Mingw, "pe")] {
        let (home, fixture) = (Home::new(), tour(target));
        let printed = home.printed("analyze", &fixture.stripped, &["-o", "out", "--source", "--json"]);
        let read = |name: &str| fs::read_to_string(home.path("out").join(name)).unwrap();
        let report: Value = serde_json::from_str(&read("report.json")).unwrap();
        assert_eq!(report, serde_json::from_str::<Value>(&printed).unwrap());
        assert_eq!((&report["schema"], &report["sample"]["format"]), (&json!(1), &json!(format)));
        assert!(column(report["sections"].as_array().unwrap(), "name").contains(&".text"));
        assert!(column(report["imports"].as_array().unwrap(), "name").contains(&"qsort"));

        let findings = report["findings"].as_array().unwrap();
        let url = findings.iter().rfind(|it| it["value"] == "https://updates.example.org/tour").unwrap();
        assert_eq!(url["claim"], "URL, used by main");
        assert!(column(findings, "value").contains(&"main"));
        assert_has(&read("source.c"), &["int32_t main(", "switch (a1)"]);

        // One of the sample's paths holds a tag, a table's separator and a terminal control.
        for page in [read("report.md"), read("report.html")] {
            assert_has(&page, &["updates[.]example[.]org", "/tmp/a"]);
            assert_lacks(&page, &["<img", "\x1b"]);
        }
        assert!(
            read("report.md")
                .lines()
                .filter(|line| line.contains("/tmp/a"))
                .all(|row| matches!(row.matches('|').count(), 4..=6))
        );
    }
}

#[test]
fn nothing_is_written_beside_the_input_or_over_it() {
    let (home, bytes) = (Home::new(), fs::read(tour(Target::Gcc).stripped).unwrap());
    let file = home.write("samples/report.md", &bytes);
    assert_has(&home.printed("analyze", &file, &["--source"]), &["Notable strings", "int32_t main("]);
    assert_eq!(fs::read_dir(home.path("samples")).unwrap().count(), 1);
    assert_has(text(&home.run("analyze", &file, &["-o", "samples"]).stderr), &["overwrite the input"]);
    assert!(fs::read(file).unwrap() == bytes);
}

#[test]
fn a_report_verifies_on_an_empty_store_until_it_is_tampered_with() {
    let (home, fixture) = (Home::new(), tour(Target::Gcc));
    home.open(&fixture.stripped).rename("main", "begin_here");
    let report = home.printed("analyze", &fixture.stripped, &["--json", "--base", "0x550000000000"]);
    assert_has(&report, &["\"quote\":\"begin_here\""]);

    let elsewhere = Home::new();
    let verify = |report: &str, sample: &std::path::Path| {
        let output =
            elsewhere.run("verify", elsewhere.write("report.json", report), &[sample.to_str().unwrap()]);
        (output.status.code(), [text(&output.stdout), text(&output.stderr)].concat())
    };
    assert_eq!(verify(&report, &fixture.stripped).0, Some(0));
    for (from, to, complaint) in [
        ("\"quote\":\"begin_here\"", "\"quote\":\"elsewhere\"", "does not contain the quote"),
        ("\"value\":\"https://updates", "\"value\":\"https://evil", "no quote contains the finding's value"),
        ("\"tool\":\"xrefs\"", "\"tool\":\"undo\"", "not replayable"),
    ] {
        let (status, said) = verify(&report.replace(from, to), &fixture.stripped);
        assert_eq!(status, Some(1));
        assert_has(&said, &[complaint]);
    }
    assert_has(&verify(&report, &fixture.with_symbols).1, &["is not the report's sample"]);
}
